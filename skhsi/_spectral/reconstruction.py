"""Estimate fine spectra from a coarser instrument's bands, as the training spectra relate them.

Interpolation flattens every narrow feature a little, and always the same way. A model that was
fitted at 1 nm reads that as a change in the trait.
"""

from dataclasses import dataclass

import numpy as np

from skhsi._spectral.band_weights import band_weights
from skhsi._spectral.excess_noise import excess_noise
from skhsi._spectral.novelty import Novelty
from skhsi._utils.typing import Floats

# The true response is rarely the nominal one, so the fit must serve narrower and wider ones too.
_WIDTH_FACTORS = (0.0, 0.7, 1.0, 1.3)
# The least noise variance of a band, as a share of the total variance: for leaves at 10 nm, a
# noise of about 0.02% reflectance.
_RIDGE = 1.5e-7


@dataclass(frozen=True)
class Detail:
    """The conditional mean of a fine spectrum given its coarse bands, for Gaussian spectra."""

    centre: Floats  # (n_coarse,)
    slope: Floats  # (n_coarse, n_fine)
    mean: Floats  # (n_fine,)

    @classmethod
    def fit(
        cls, training: Novelty, fine: Floats, coarse: Floats, fwhm: Floats, sample: Floats
    ) -> "Detail":
        """Regress on the training spectra's moments, as bands at ``coarse`` would see them.

        ``sample`` holds coarse spectra on the training scale, which show how noisy they are.
        """
        spread = _covariance_factors(training)
        responses = [
            band_weights(fine, coarse, target_fwhm=fwhm * factor).matrix
            for factor in _WIDTH_FACTORS
        ]
        means = np.array([response @ training.mean for response in responses])
        centre = means.mean(axis=0)
        views = [spread @ response.T for response in responses]
        seen = np.vstack([*views, means - centre])
        gram = seen.T @ seen
        noise = len(views) * excess_noise(sample, views[_WIDTH_FACTORS.index(1)])
        gram[np.diag_indices_from(gram)] += np.maximum(noise, _RIDGE * gram.trace() or 1.0)
        return cls(centre, np.linalg.solve(gram, np.sum(views, axis=0).T @ spread), training.mean)

    def __call__(self, coarse: Floats) -> Floats:
        return (coarse - self.centre) @ self.slope + self.mean


def _covariance_factors(training: Novelty) -> Floats:
    """Rows F such that FᵀF is the covariance of the training spectra."""
    # An axis has squared length λ / (λ + ridge), and the λ sum to the number of bands.
    factors = training.axes / np.sqrt(1 - (training.axes**2).sum(axis=0))
    factors *= np.sqrt(len(factors) / ((factors**2).sum() or 1.0))
    return factors.T * training.scale
