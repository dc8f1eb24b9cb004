"""Features from a pixel's surroundings, and training samples from a labelled cube."""

from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.ndimage import correlate1d
from sklearn.base import BaseEstimator

from skhsi._utils.typing import Bools, Floats, Ints

_TILE = 128  # ``cube_to_samples`` reads squares with this many pixels a side.
# Distances are measured on this many broad bands, which is quicker and less noisy than on all.
_N_BROAD_BANDS = 20
_VALUES_AT_ONCE = 2**19


class LocalMeans(BaseEstimator):
    """Each pixel's spectrum, followed by the mean spectra of square windows around it.

    A window's mean is Σ w x / Σ w over the pixels in it that hold data, so neither no-data nor
    anything beyond the image's edge enters it. There is nothing to fit.

    Parameters
    ----------
    sizes : sequence of odd int, default=(3, 5, 11)
        The side of each window, in pixels.
    preserve_edges : bool, default=True
        Weight each pixel by w = exp(−d² / h²), so that a mean stays on its own side of a boundary.
        d is the pixel's spectral distance from the centre. h is the distance of the window's
        (2 × size)th most similar pixel, or the median distance if that is smaller. If False, w = 1.

    Examples
    --------
    >>> cube = np.array([[[1.0], [3.0], [np.nan], [8.0]]])
    >>> LocalMeans([3], preserve_edges=False).transform(cube)[0]
    array([[ 1.,  2.],
           [ 3.,  2.],
           [nan, nan],
           [ 8.,  8.]])
    >>> step = np.array([[[1.0], [1.0], [9.0], [9.0]]])
    >>> LocalMeans([3]).transform(step)[0, :, 1]
    array([1., 1., 9., 9.])
    """

    def __init__(self, sizes: Sequence[int] = (3, 5, 11), *, preserve_edges: bool = True) -> None:
        self.sizes = sizes
        self.preserve_edges = preserve_edges

    @property
    def halo(self) -> int:
        """The pixels of context that a tile needs on each side to match the whole cube."""
        return max(self._checked_sizes()) // 2

    @property
    def block_names(self) -> list[str]:
        """A name for each block of ``n_bands`` columns that :meth:`transform` gives."""
        return ["spectra", *(f"mean{size}" for size in self._checked_sizes())]

    @property
    def n_blocks(self) -> int:
        """The number of those blocks."""
        return len(self.block_names)

    def transform(self, cube: ArrayLike, valid: ArrayLike | None = None) -> Floats:
        """The features of a cube of shape (height, width, n_bands).

        A pixel is no-data if any of its bands is NaN, infinite or masked, or if it is False in
        ``valid``, of shape (height, width).

        Returns
        -------
        ndarray of shape (height, width, n_blocks * n_bands)
            NaN at no-data pixels. It is float32 if the cube is, and otherwise float64.
        """
        cube = checked_cube(cube)
        dtype = np.float32 if cube.dtype == np.float32 else np.float64
        spectra, usable = zero_filled(cube, _checked_mask(valid, cube), dtype)
        features = np.full((*usable.shape, self.n_blocks * cube.shape[2]), np.nan, dtype)
        features[usable] = features_at(self, spectra, usable, np.argwhere(usable))
        return features

    def _checked_sizes(self) -> list[int]:
        sizes = list(self.sizes) if np.ndim(self.sizes) == 1 else []
        odd = all(isinstance(size, Integral) and size >= 3 and size % 2 for size in sizes)
        if not (sizes and odd and len(set(sizes)) == len(sizes)):
            raise ValueError(
                f"sizes must list distinct odd integers of at least 3; got {self.sizes!r}."
            )
        return [int(size) for size in sizes]


def cube_to_samples(
    cube: ArrayLike,
    labels: ArrayLike,
    spatial: LocalMeans | None = None,
    valid: ArrayLike | None = None,
    unlabelled: Any = 0,
) -> tuple[Floats, NDArray[Any], Ints]:
    """The labelled pixels of a cube that hold data, in row-major order.

    Only the tiles that hold labels are read, so the cube may be a memory map of any size.

    Parameters
    ----------
    cube : array-like of shape (height, width, n_bands)
        A pixel with a NaN, infinite or masked band is no-data.
    labels : array-like of shape (height, width)
    spatial : LocalMeans, optional
        Adds its features, to which unlabelled pixels contribute too.
    valid : array-like of bool, of shape (height, width), optional
        False marks further no-data.
    unlabelled : scalar or None, default=0
        The label that means none. NaN and masked labels always do.

    Returns
    -------
    X : ndarray of shape (n, n_bands), or (n, spatial.n_blocks * n_bands)
    y : ndarray of shape (n,)
    coordinates : ndarray of shape (n, 2)
        The row and column of each pixel.

    Examples
    --------
    >>> X, y, coordinates = cube_to_samples(np.ones((2, 2, 5)), [[0, 4], [7, 0]], LocalMeans([3]))
    >>> X.shape, y.tolist(), coordinates.tolist()
    ((2, 10), [4, 7], [[0, 1], [1, 0]])
    """
    cube = checked_cube(cube)
    valid = _checked_mask(valid, cube)
    image = np.asanyarray(labels)
    classes = np.asarray(np.ma.getdata(image))
    _check_covers("labels", classes, cube)
    wanted = valid & ~np.ma.getmaskarray(image) & (classes != unlabelled) & (classes == classes)
    coordinates = np.argwhere(wanted)
    halo, n_blocks = (0, 1) if spatial is None else (spatial.halo, spatial.n_blocks)
    X = np.empty((len(coordinates), n_blocks * cube.shape[2]))
    found = np.zeros(len(X), dtype=bool)
    order = np.flatnonzero(wanted)
    for top, left in product(range(0, cube.shape[0], _TILE), range(0, cube.shape[1], _TILE)):
        pixels = np.argwhere(wanted[top : top + _TILE, left : left + _TILE]) + np.array([top, left])
        if not len(pixels):
            continue
        start, stop = np.maximum(pixels.min(axis=0) - halo, 0), pixels.max(axis=0) + halo + 1
        window = np.s_[start[0] : stop[0], start[1] : stop[1]]
        spectra, usable = zero_filled(cube[window], valid[window])
        pixels = pixels[usable[tuple((pixels - start).T)]]
        rows = np.searchsorted(order, np.ravel_multi_index(pixels.T, wanted.shape))
        X[rows], found[rows] = features_at(spatial, spectra, usable, pixels - start), True
    if not found.any():
        raise ValueError(
            f"No pixel has both a label and data in every band ({len(X)} are labelled and valid)."
        )
    return X[found], classes[wanted][found], coordinates[found]


def features_at(spatial: LocalMeans | None, spectra: Floats, usable: Bools, pixels: Ints) -> Floats:
    """The features at some rows and columns that hold data, from :func:`zero_filled`."""
    if spatial is None:
        return spectra[tuple(pixels.T)]
    sizes, n_bands = spatial._checked_sizes(), spectra.shape[2]
    features = np.empty((len(pixels), len(sizes) + 1, n_bands), spectra.dtype)
    features[:, 0] = spectra[tuple(pixels.T)]
    means = _bilateral_means if spatial.preserve_edges else _plain_means
    means(spectra, usable, pixels, sizes, out=features[:, 1:])
    return features.reshape(len(pixels), (len(sizes) + 1) * n_bands)


def zero_filled(
    cube: NDArray[Any], valid: Bools | bool = True, dtype: Any = np.float64
) -> tuple[Floats, Bools]:
    """A copy of the cube with zeros at its no-data pixels, and which pixels hold data."""
    spectra = np.array(np.ma.getdata(cube), dtype=dtype, order="C")
    usable = np.asarray(valid & np.isfinite(spectra).all(axis=2))
    if np.ma.is_masked(cube):
        usable &= ~np.ma.getmaskarray(cube).any(axis=2)
    spectra[~usable] = 0
    return spectra, usable


def checked_cube(cube: ArrayLike) -> NDArray[Any]:
    """The cube as an array of three dimensions. A masked array or a memory map stays one."""
    array = np.asanyarray(cube)
    if array.ndim != 3:
        raise ValueError(f"cube must have shape (height, width, n_bands); got {array.shape}.")
    return array


def _checked_mask(valid: ArrayLike | None, cube: NDArray[Any]) -> Bools:
    mask = np.ones(cube.shape[:2], dtype=bool) if valid is None else np.asarray(valid, dtype=bool)
    _check_covers("valid", mask, cube)
    return mask


def _check_covers(name: str, image: NDArray[Any], cube: NDArray[Any]) -> None:
    if image.shape != cube.shape[:2]:
        raise ValueError(
            f"{name} must have the cube's height and width, {cube.shape[:2]}; got {image.shape}. "
            "The cube's bands must be its last axis."
        )


def _plain_means(
    spectra: Floats, usable: Bools, pixels: Ints, sizes: Sequence[int], out: Floats
) -> None:
    """Write the pixels' unweighted means to ``out``, of shape (n_pixels, len(sizes), n_bands)."""
    for block, size in enumerate(sizes):
        count = _window_sums(usable.astype(np.float64), size)[tuple(pixels.T)]
        out[:, block] = _window_sums(spectra, size)[tuple(pixels.T)] / count[:, None]


def _bilateral_means(
    spectra: Floats, usable: Bools, pixels: Ints, sizes: Sequence[int], out: Floats
) -> None:
    """Like :func:`_plain_means`, but each pixel is weighted by its similarity to the centre."""
    flat, halo = spectra.reshape(usable.size, spectra.shape[2]), max(sizes) // 2
    broad = _broad_bands(flat)
    # Each pixel's row in ``flat``, with −1 for no data and for a margin around the image.
    index = np.where(usable, np.arange(usable.size).reshape(usable.shape), -1)
    index = np.pad(index, halo, constant_values=-1)
    # Sort the offsets from the centre outward, so that each window is the first size² of them.
    offsets = np.argwhere(np.ones((2 * halo + 1, 2 * halo + 1)))
    down, right = offsets[np.argsort(np.abs(offsets - halo).max(axis=1), kind="stable")].T
    step = max(1, _VALUES_AT_ONCE // (len(offsets) * _N_BROAD_BANDS))
    for start in range(0, len(pixels), step):
        rows, columns = pixels[start : start + step].T
        neighbours = index[rows[:, None] + down, columns[:, None] + right]
        # By [offset, pixel, band], because the subtraction then runs over long stretches.
        differences = broad.take(neighbours.T, axis=0)
        differences -= broad[neighbours[:, 0]]
        squared_distances = np.einsum("ijk,ijk->ji", differences, differences, order="C")
        squared_distances[neighbours < 0] = np.inf
        for block, size in enumerate(sizes):
            weights = _bilateral_weights(squared_distances[:, : size**2], 2 * size)
            members = np.maximum(neighbours[:, : size**2], 0)
            row_starts = np.arange(len(rows) + 1) * size**2
            averaging = sparse.csr_array(
                (weights.ravel(), members.ravel(), row_starts), (len(rows), len(flat))
            )
            out[start : start + step, block] = averaging @ flat


def _bilateral_weights(squares: Floats, n_similar: int) -> Floats:
    """Weights that sum to 1 in each row. A squared distance is infinite where there is no pixel."""
    rank = np.minimum(np.isfinite(squares).sum(axis=1, keepdims=True) // 2, n_similar)
    width = np.take_along_axis(np.sort(squares, axis=1), rank, axis=1)
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp(-squares / np.maximum(width, np.finfo(width.dtype).tiny))
        weights[weights < 1e-20] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def _broad_bands(spectra: Floats) -> Floats:
    n_bands = spectra.shape[1]
    starts = np.unique(np.arange(_N_BROAD_BANDS) * n_bands // _N_BROAD_BANDS)
    widths = np.diff(starts, append=n_bands).astype(spectra.dtype)
    return np.add.reduceat(spectra, starts, axis=1) / widths


def _window_sums(values: Floats, size: int) -> Floats:
    # A running sum would be quicker, but its rounding would depend on where the tile starts.
    for axis in (0, 1):
        values = correlate1d(values, np.ones(size), axis=axis, mode="constant")
    return values
