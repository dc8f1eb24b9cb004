"""Estimate fine spectra from a coarser instrument's bands, as the training spectra relate them.

Interpolation flattens every narrow feature a little, and always the same way. A model that was
fitted at 1 nm reads that as a change in the trait.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhsi._spectral.band_weights import band_weights
from skhsi._spectral.noise import excess_noise
from skhsi._utils.typing import Floats

# The true response is rarely the nominal one, so the fit must serve narrower and wider ones too.
_WIDTH_FACTORS = (0.0, 0.7, 1.0, 1.3)
_NOMINAL = _WIDTH_FACTORS.index(1)
# The least noise variance of a band, as a share of the total variance: for leaves at 10 nm, a
# noise of about 0.02% reflectance.
_RIDGE = 1.5e-7
_N_FOLDS, _N_ERRORS = 10, 500


@dataclass(frozen=True)
class Reconstruction:
    """The conditional mean of a fine spectrum given its coarse bands, for Gaussian spectra."""

    centre: Floats  # (n_coarse,)
    slope: Floats  # (n_coarse, n_fine)
    mean: Floats  # (n_fine,)

    def __call__(self, coarse: Floats) -> Floats:
        centre, slope, mean = (a.astype(coarse.dtype) for a in (self.centre, self.slope, self.mean))
        fine = (coarse - centre) @ slope
        fine += mean
        return fine


def fit_reconstruction(
    training: Floats, fine: Floats, coarse: Floats, fwhm: Floats, sample: Floats
) -> tuple[Reconstruction, Floats]:
    """Regress the training spectra on what bands at ``coarse`` would see of them.

    ``sample`` holds coarse spectra on the training scale, which show how noisy they are. Also
    returns a sample of the errors: training spectra less their cross-validated reconstructions.
    """
    training, rng = np.unique(training, axis=0), np.random.default_rng(0)
    responses = [
        band_weights(fine, coarse, target_fwhm=fwhm * factor).matrix for factor in _WIDTH_FACTORS
    ]
    seen = training @ responses[_NOMINAL].T
    noise = excess_noise(sample, seen)
    whole, errors = _regression(training, responses, noise @ noise), []
    if (n_folds := min(_N_FOLDS, len(training))) == 1:
        return whole, np.zeros_like(training)
    for fold in np.array_split(rng.permutation(len(training)), n_folds):
        rest = _regression(np.delete(training, fold, axis=0), responses, noise @ noise)
        rows = np.resize(fold, _N_ERRORS // n_folds)
        noisy = seen[rows] + rng.standard_normal(seen[rows].shape) @ noise
        errors.append(training[rows] - rest(noisy))
    return whole, np.vstack(errors)


def _regression(training: Floats, responses: list[Any], noise: Floats) -> Reconstruction:
    mean = training.mean(axis=0)
    spread = (training - mean) / np.sqrt(len(training))
    means = np.array([response @ mean for response in responses])
    centre = means.mean(axis=0)
    views = [spread @ response.T for response in responses]
    seen = np.vstack([*views, means - centre])
    gram = seen.T @ seen
    gram[np.diag_indices_from(gram)] += _RIDGE * gram.trace() or 1.0
    gram += len(views) * noise
    return Reconstruction(centre, np.linalg.solve(gram, np.sum(views, axis=0).T) @ spread, mean)
