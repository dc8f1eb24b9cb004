"""The matrix that turns spectra at one instrument's bands into spectra at another's."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skhsi._utils.robust import running_median
from skhsi._utils.typing import Bools, Floats

#: Wavelengths closer than this, in nm, are one wavelength written with other rounding.
SAME = 0.051
_SIGMAS_PER_FWHM = np.sqrt(8 * np.log(2))


class BandWeights(NamedTuple):
    """``matrix`` has shape (n_target, n_source). Where not ``covered``, a row is a guess."""

    matrix: sparse.csr_array
    covered: Bools


def spacing(wavelengths: Floats) -> Floats:
    """The usual step between bands around each band, which a gap or an overlap does not change."""
    grid, position = np.unique(wavelengths, return_inverse=True)
    if len(grid) < 2:
        return np.zeros(len(wavelengths))
    steps = np.diff(wavelengths)
    # Overlapping detectors interleave when sorted, so prefer the instrument's own order.
    if abs(np.sign(steps).mean()) > 0.5:
        return _usual(np.abs(steps))
    return _usual(np.diff(grid))[position]


def band_weights(
    source: Floats,
    target: Floats,
    *,
    target_fwhm: Floats | None = None,
    source_fwhm: Floats | None = None,
    good: Bools | None = None,
    max_gap: float | None = None,
) -> BandWeights:
    """Weights for linear interpolation or, where a target band is the wider, its Gaussian response.

    Two good neighbours leave a gap if they are over ``max_gap`` apart; by default, over 1.5 usual
    steps. A band reaches half its ``source_fwhm`` into a gap or past the end, and no further.
    """
    usable = np.arange(len(source)) if good is None else np.flatnonzero(good)
    grid, first, node = np.unique(source[usable], return_index=True, return_inverse=True)
    # Bands at the same wavelength are averaged into one node of the grid.
    merge = sparse.csr_array(
        (1 / np.bincount(node)[node], (node, usable)), shape=(len(grid), len(source))
    )
    step = spacing(source)[usable][first]
    width = np.zeros(len(grid)) if source_fwhm is None else source_fwhm[usable][first]
    limit = 1.5 * np.maximum(step[:-1], step[1:]) if max_gap is None else max_gap + SAME
    joined = np.diff(grid) <= limit
    reach = np.maximum(np.minimum(width, step) / 2, 0) + SAME

    weights = sparse.lil_array((len(target), len(grid)))
    covered = np.zeros(len(target), bool)
    run = np.concatenate([[0], np.cumsum(~joined)])
    for band, centre in enumerate(target):
        nearest = int(np.abs(grid - centre).argmin())
        start, stop = np.searchsorted(run, [run[nearest], run[nearest] + 1])
        nodes = grid[start:stop]
        low, high = nodes[0] - reach[start], nodes[-1] + reach[stop - 1]
        fwhm = 0.0 if target_fwhm is None else target_fwhm[band]
        # Gaussian widths add in squares, so only the excess over the source's is to be applied.
        excess = np.sqrt(max(fwhm**2 - width[nearest] ** 2, 0))
        if len(nodes) > 1 and excess >= 1.5 * step[nearest]:
            covered[band] = low <= centre - excess / 2 and centre + excess / 2 <= high
            row = _gaussian(nodes, np.clip(centre, nodes[0], nodes[-1]), excess)
        else:
            covered[band] = low <= centre <= high
            row = _linear(nodes, centre)
        weights[band, start + np.flatnonzero(row)] = row[row != 0]
    return BandWeights(sparse.csr_array(weights) @ merge, covered)


def _usual(steps: Floats) -> Floats:
    usual = running_median(steps, size=7)
    return np.append(usual, usual[-1])


def _linear(nodes: Floats, centre: float) -> Floats:
    row = np.zeros(len(nodes))
    place = float(np.interp(centre, nodes, np.arange(len(nodes))))
    if abs(place - round(place)) < 1e-4:
        row[round(place)] = 1
    else:
        row[int(place) : int(place) + 2] = 1 - place % 1, place % 1
    return row


def _gaussian(nodes: Floats, centre: float, fwhm: float) -> Floats:
    """The response at each node times the stretch that the node stands for, summing to one."""
    z = (nodes - centre) * (_SIGMAS_PER_FWHM / fwhm)
    row = np.where(np.abs(z) < 5, np.exp(-(z**2) / 2) * np.gradient(nodes), 0)
    return row / row.sum()
