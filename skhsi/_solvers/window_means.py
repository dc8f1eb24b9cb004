"""Mean spectra of square windows. No value depends on where a tile starts, not even by rounding.

``spectra`` has shape (height, width, n_bands) and is zero where ``usable`` is False. ``out`` has
shape (height, width, len(sizes), n_bands), and is undefined there.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.ndimage import correlate1d

from skhsi._utils.typing import Bools, Floats

# Distances are taken between means of neighbouring bands, which is quicker and less noisy.
_GUIDE_BANDS = 20
_BLOCK = 2**18


def plain_means(spectra: Floats, usable: Bools, sizes: Sequence[int], out: Floats) -> None:
    """Every pixel that holds data counts alike."""
    for block, size in enumerate(sizes):
        count = np.maximum(_window_sums(usable.astype(np.float64), size), 1)
        np.divide(_window_sums(spectra, size), count[:, :, None], out=out[:, :, block])


def similar_means(spectra: Floats, usable: Bools, sizes: Sequence[int], out: Floats) -> None:
    """A pixel counts by its likeness to the centre: a bilateral filter with a local bandwidth."""
    flat, halo = spectra.reshape(usable.size, spectra.shape[2]), max(sizes) // 2
    guide = _broad_bands(flat)
    numbers = np.where(usable, np.arange(usable.size).reshape(usable.shape), -1)
    numbers = np.pad(numbers, halo, constant_values=-1)
    offsets = np.argwhere(np.ones((2 * halo + 1, 2 * halo + 1)))
    # Nearest first, so that each window is the first size² of them.
    down, right = offsets[np.argsort(np.abs(offsets - halo).max(axis=1), kind="stable")].T
    pixels, step = np.argwhere(usable), max(1, _BLOCK // (len(offsets) * _GUIDE_BANDS))
    for start in range(0, len(pixels), step):
        rows, columns = pixels[start : start + step].T
        around = numbers[rows[:, None] + down, columns[:, None] + right]
        differences = guide.take(around, axis=0)
        differences -= guide[around[:, :1]]
        squares = np.einsum("ijk,ijk->ij", differences, differences)
        squares[around < 0] = np.inf
        for block, size in enumerate(sizes):
            weights, members = (
                _weights(squares[:, : size**2], 2 * size),
                np.maximum(around[:, : size**2], 0),
            )
            parts = weights.ravel(), members.ravel(), np.arange(len(rows) + 1) * size**2
            out[rows, columns, block] = sparse.csr_array(parts, (len(rows), len(flat))) @ flat


def _weights(squares: Floats, n_similar: int) -> Floats:
    """Rows that sum to one, from squared distances that are infinite where there is no pixel."""
    rank = np.minimum(np.isfinite(squares).sum(axis=1, keepdims=True) // 2, n_similar)
    width = np.take_along_axis(np.sort(squares, axis=1), rank, axis=1)
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp(-squares / np.maximum(width, np.finfo(float).tiny))
        weights[weights < 1e-20] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def _broad_bands(spectra: Floats) -> Floats:
    n_bands = spectra.shape[1]
    starts = np.unique(np.arange(_GUIDE_BANDS) * n_bands // _GUIDE_BANDS)
    return np.add.reduceat(spectra, starts, axis=1) / np.diff(starts, append=n_bands)


def _window_sums(values: Floats, size: int) -> Floats:
    # Not a running sum, whose rounding would depend on where the tile starts.
    for axis in (0, 1):
        values = correlate1d(values, np.ones(size), axis=axis, mode="constant")
    return values
