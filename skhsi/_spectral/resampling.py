"""From one set of bands to another: interpolation, and the restoring of fine bands."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skhsi._spectral.noise import excess_noise, running_median
from skhsi._utils.typing import Bools, Floats

#: Wavelengths closer than this, in nm, are the same wavelength, rounded differently.
SAME = 0.051
_SIGMAS_PER_FWHM = np.sqrt(8 * np.log(2))
# Neighbouring bands leave a gap if they are more than this many usual steps apart.
_GAP_IN_STEPS = 1.5
# A Gaussian response is applied only if its FWHM spans this many steps. Otherwise too few source
# bands lie under it, and linear interpolation is used.
_MIN_FWHM_IN_STEPS = 1.5


class BandWeights(NamedTuple):
    """A resampling matrix of shape (n_target, n_source), and which target bands it covers.

    A band that is not ``covered`` lies in a gap or beyond an end. Its row only repeats the nearest
    source bands.
    """

    matrix: sparse.csr_array
    covered: Bools


def spacing(wavelengths: Floats) -> Floats:
    """The usual step around each band: a running median, which ignores gaps and overlaps."""
    grid, position = np.unique(wavelengths, return_inverse=True)
    if len(grid) < 2:
        return np.zeros(len(wavelengths))
    steps = np.diff(wavelengths)
    # Overlapping detectors interleave when sorted, so prefer the instrument's own order.
    if abs(np.sign(steps).mean()) > 0.5:
        return _usual_steps(np.abs(steps))
    return _usual_steps(np.diff(grid))[position]


def band_weights(
    source: Floats,
    target: Floats,
    *,
    target_fwhm: Floats | None = None,
    source_fwhm: Floats | None = None,
    good: Bools | None = None,
    max_gap: float | None = None,
) -> BandWeights:
    """The weights that resample spectra from the ``source`` wavelengths to the ``target`` ones.

    A target band is interpolated linearly, unless it is clearly wider than the source's bands. Then
    it is their mean, weighted by a Gaussian response of width √(target_fwhm² − source_fwhm²).

    Only the ``good`` source bands are used, and nothing is interpolated across a gap. Neighbours
    leave a gap if they are over ``max_gap`` apart, by default 1.5 usual steps. A source band covers
    half its width into a gap or past an end, but no more than half a step.
    """
    usable = np.arange(len(source)) if good is None else np.flatnonzero(good)
    grid, first, node = np.unique(source[usable], return_index=True, return_inverse=True)
    # Bands at the same wavelength are averaged into one node of the grid.
    merge = sparse.csr_array(
        (1 / np.bincount(node)[node], (node, usable)), shape=(len(grid), len(source))
    )
    step = spacing(source)[usable][first]
    width = np.zeros(len(grid)) if source_fwhm is None else source_fwhm[usable][first]
    max_step = (
        _GAP_IN_STEPS * np.maximum(step[:-1], step[1:]) if max_gap is None else max_gap + SAME
    )
    joined = np.diff(grid) <= max_step
    reach = np.maximum(np.minimum(width, step) / 2, 0) + SAME

    weights = sparse.lil_array((len(target), len(grid)))
    covered = np.zeros(len(target), bool)
    # Number the stretches between gaps. A target band uses only the stretch that is nearest.
    stretch = np.concatenate([[0], np.cumsum(~joined)])
    for band, centre in enumerate(target):
        nearest = int(np.abs(grid - centre).argmin())
        start, stop = np.searchsorted(stretch, [stretch[nearest], stretch[nearest] + 1])
        nodes = grid[start:stop]
        low, high = nodes[0] - reach[start], nodes[-1] + reach[stop - 1]
        fwhm = 0.0 if target_fwhm is None else target_fwhm[band]
        # The source is blurred by its own width already, and Gaussian widths add in squares.
        excess = np.sqrt(max(fwhm**2 - width[nearest] ** 2, 0))
        if len(nodes) > 1 and excess >= _MIN_FWHM_IN_STEPS * step[nearest]:
            covered[band] = low <= centre - excess / 2 and centre + excess / 2 <= high
            row = _gaussian(nodes, np.clip(centre, nodes[0], nodes[-1]), excess)
        else:
            covered[band] = low <= centre <= high
            row = _linear(nodes, centre)
        weights[band, start + np.flatnonzero(row)] = row[row != 0]
    return BandWeights(sparse.csr_array(weights) @ merge, covered)


def _usual_steps(steps: Floats) -> Floats:
    usual = running_median(steps, size=7)
    return np.append(usual, usual[-1])


def _linear(nodes: Floats, centre: float) -> Floats:
    """The weights of the nodes on both sides of ``centre``, or of the one node that it hits."""
    row = np.zeros(len(nodes))
    place = float(np.interp(centre, nodes, np.arange(len(nodes))))
    if abs(place - round(place)) < 1e-4:
        row[round(place)] = 1
    else:
        row[int(place) : int(place) + 2] = 1 - place % 1, place % 1
    return row


def _gaussian(nodes: Floats, centre: float, fwhm: float) -> Floats:
    """Weights that sum to one: the response at each node, times the width that the node covers."""
    z = (nodes - centre) * (_SIGMAS_PER_FWHM / fwhm)
    row = np.where(np.abs(z) < 5, np.exp(-(z**2) / 2) * np.gradient(nodes), 0)
    return row / row.sum()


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
    response: sparse.csr_array  # (n_coarse, n_fine): what the coarse bands see of a fine spectrum.

    def __call__(self, coarse: Floats) -> Floats:
        centre, slope, mean = (a.astype(coarse.dtype) for a in (self.centre, self.slope, self.mean))
        fine = (coarse - centre) @ slope
        fine += mean
        return fine


def fit_reconstruction(
    training: Floats, fine: Floats, coarse: Floats, fwhm: Floats, sample: Floats
) -> tuple[Reconstruction, Floats]:
    """Regress the training spectra on their own values as resampled to the ``coarse`` bands.

    ``sample`` holds coarse spectra on the training scale, which show how noisy they are. Also
    returns a sample of the errors: training spectra minus their held-out reconstructions.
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
    slope = np.linalg.solve(gram, np.sum(views, axis=0).T) @ spread
    return Reconstruction(centre, slope, mean, responses[_NOMINAL])
