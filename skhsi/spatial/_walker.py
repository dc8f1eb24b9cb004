"""Smooth class probabilities over an image, without crossing the edges that its spectra show."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, isqrt, sqrt
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Floats
from skhsi.spatial._local_means import checked_cube, zero_filled

# Edges are found in this many components. Tuned on Indian Pines, where 8 to 20 do equally well.
_N_COMPONENTS = 8
# This is added to each probability before its logarithm, so that no pixel can veto a class.
_FLOOR = 1e-3
# The solver takes this many steps for each unit of √(condition number), which leaves an error of
# at most 2 exp(−2 × 2.3) = 2% of what the smoothing changes.
_STEPS_PER_ROOT = 2.3
_MAX_FIT_VALUES = 2**24  # Of a larger cube, ``fit`` reads only a sample.
_TILE_VALUES = 2**24  # Pixels times classes: 64 MB as float32.
_COLUMNS_AT_ONCE = 16

_Slices = tuple[slice, slice]


class RandomWalker(BaseEstimator):
    """Spread class probabilities between neighbouring pixels that have similar spectra.

    With S = log(P + 0.001) for the probabilities P of every pixel, this solves

        (I + λ L) Q = S

    and returns softmax(β Q). L is the Laplacian of the graph that joins each pixel to its four
    neighbours, with the weight exp(−d² / median d²). d is the distance between the two spectra in
    the first 8 minimum-noise-fraction (MNF) components, so little spreads across a boundary.

    The system is solved by a fixed number of Chebyshev steps, each of which looks one pixel
    further. A tile with ``halo`` pixels of context therefore gives the result of the whole image.

    :class:`SpatialClassifier` learns λ and β from labels.

    Parameters
    ----------
    strength : float, default=30
        λ. Within a field, probabilities spread over about √λ pixels. With 0, they do not spread.
    inverse_temperature : float, default=1
        β. A value above 1 makes the result more confident, and changes no class.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_bands)
        The MNF components, scaled so that the median d² in the fitted scene is 1.

    References
    ----------
    Kang, Li, Fang, Li and Benediktsson (2015). Extended random walker-based classification of
    hyperspectral images. They smooth the probabilities themselves, and not their logarithms.

    Examples
    --------
    >>> cube = np.random.default_rng(0).normal(size=(6, 6, 3)) + 50 * (np.arange(6) > 2)[:, None]
    >>> probabilities = np.where(cube[:, :, :1] > 25, [0.2, 0.8], [0.8, 0.2])
    >>> probabilities[2, 1] = 0.3, 0.7  # One wrong pixel.
    >>> RandomWalker().fit(cube).transform(probabilities, cube).argmax(axis=2)[2]
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(self, strength: float = 30.0, *, inverse_temperature: float = 1.0) -> None:
        self.strength = strength
        self.inverse_temperature = inverse_temperature

    @property
    def halo(self) -> int:
        """The pixels of context that a tile needs on each side to match the whole image."""
        if not (isinstance(self.strength, Real) and 0 <= float(self.strength) < np.inf):
            raise ValueError(f"strength must be zero or a positive number; got {self.strength!r}.")
        return _n_steps(self.strength)

    def fit(self, cube: ArrayLike) -> Self:
        """Learn what an edge looks like from a cube of shape (height, width, n_bands).

        A pixel with a NaN, infinite or masked band has no data. No labels are needed.
        """
        cube = checked_cube(cube)
        squares = [inner for inner, _ in tiles(cube.shape[:2], 64, 0)]
        step = ceil(cube.size / _MAX_FIT_VALUES)
        return self._fit_patches([cube[square] for square in squares[::step]])

    def transform(self, probabilities: ArrayLike, cube: ArrayLike) -> Floats:
        """Smooth probabilities of shape (height, width, n_classes) along the edges in a cube.

        A pixel that is NaN in either array passes nothing on, and is NaN in the result.
        """
        check_is_fitted(self)
        cube, probabilities = checked_cube(cube), np.asarray(probabilities)
        if probabilities.ndim != 3 or probabilities.shape[:2] != cube.shape[:2]:
            raise ValueError(
                f"probabilities must have the shape (height, width, n_classes) for a cube of shape "
                f"{cube.shape}; got {probabilities.shape}."
            )
        if cube.shape[2] != self.components_.shape[1]:
            raise ValueError(
                f"The walker was fitted on {self.components_.shape[1]} bands, but the cube has "
                f"{cube.shape[2]}."
            )
        if (probabilities < 0).any():
            raise ValueError("probabilities must not be negative.")
        guide = np.full((*cube.shape[:2], len(self.components_)), np.nan, np.float32)
        for square, _ in tiles(cube.shape[:2], 128, 0):
            spectra, has_data = zero_filled(cube[square])
            guide[square][has_data] = self._guide(spectra[has_data])
        return self._smooth(probabilities, guide).astype(np.float64)

    @own_threads()
    def _fit_patches(self, patches: Sequence[NDArray[Any]]) -> Self:
        """Fit to several cubes. The noise is estimated from the differences between neighbours."""
        n_bands = patches[0].shape[2]
        noise, moments, total = np.zeros((n_bands, n_bands)), np.zeros((n_bands, n_bands)), 0.0
        n_pairs = n_pixels = 0
        for patch in patches:
            spectra, differences = _spectra_and_differences(patch)
            noise += differences.T @ differences
            moments += spectra.T @ spectra
            total += spectra.sum(axis=0)
            n_pairs, n_pixels = n_pairs + len(differences), n_pixels + len(spectra)
        if not noise.any():
            raise ValueError("The cube has no two neighbouring pixels whose spectra differ.")
        covariance = moments / n_pixels - np.outer(total, total) / n_pixels**2
        variances = noise.diagonal() / n_pairs
        # The ridge keeps the noise invertible with constant bands, or fewer pixels than bands.
        noise = noise / n_pairs + np.diag(1e-4 * variances + 1e-8 * variances.mean())
        leading = [max(n_bands - _N_COMPONENTS, 0), n_bands - 1]
        components = linalg.eigh(covariance, noise, subset_by_index=leading)[1].T[::-1]
        squared_distances = np.concatenate(
            [np.sum((_spectra_and_differences(p)[1] @ components.T) ** 2, axis=1) for p in patches]
        )
        # The median is zero in a scene that was enlarged by repeating its pixels.
        typical = max(np.median(squared_distances), 0.1 * squared_distances.mean())
        self.components_ = components / np.sqrt(typical)
        return self

    def _guide(self, spectra: Floats) -> NDArray[np.float32]:
        """The components of some spectra, in which the edges are found."""
        return (spectra @ self.components_.T).astype(np.float32)

    def _tile_side(self, n_classes: int) -> int:
        """The side of the tiles in which an image is smoothed, which bounds the memory."""
        return max(min(isqrt(_TILE_VALUES // n_classes), 1024), 2 * self.halo)

    def _smooth(self, probabilities: NDArray[Any], guide: NDArray[Any]) -> NDArray[np.float32]:
        """As :meth:`transform`, from the :meth:`_guide` of each pixel."""
        result = np.empty(probabilities.shape, np.float32)
        side = self._tile_side(probabilities.shape[2])
        for inner, outer in tiles(result.shape[:2], side, self.halo):
            scores = log_probabilities(probabilities[outer])
            has_data = np.isfinite(scores.sum(axis=2) + guide[outer].sum(axis=2))
            scores[~has_data] = 0
            smoothed = diffuse(laplacian(guide[outer], has_data), scores, self.strength)
            smoothed[~has_data] = np.nan
            smoothed = smoothed[within(inner, outer)]
            result[inner] = softmax(np.float32(self.inverse_temperature) * smoothed, axis=2)
        return result


def log_probabilities(probabilities: NDArray[Any]) -> NDArray[np.float32]:
    """The scores that are smoothed."""
    return np.log(probabilities + _FLOOR, dtype=np.float32)


def laplacian(guide: NDArray[Any], has_data: NDArray[np.bool_]) -> Any:
    """The sparse Laplacian of an image's pixels, in row-major order, with weights exp(−d²)."""
    height, width = has_data.shape
    # The weight between each pixel and the one below it, and the one to its right.
    down, right = np.zeros((2, height, width), np.float32)
    for weights, first, second in (
        (down, np.s_[:-1], np.s_[1:]),
        (right, np.s_[:, :-1], np.s_[:, 1:]),
    ):
        differences = guide[first] - guide[second]
        squared = np.einsum("ijk,ijk->ij", differences, differences)
        # Leaving out the negligible weights also avoids subnormal numbers, which are slow.
        joined = has_data[first] & has_data[second] & (squared < 16)
        weights[first][joined] = np.exp(-squared[joined])
    n = height * width
    adjacency = sparse.dia_array((down.reshape(1, n), [-width]), (n, n)).tocsr()
    adjacency += sparse.dia_array((right.reshape(1, n), [-1]), (n, n)).tocsr()
    adjacency += adjacency.T
    return (sparse.diags_array(adjacency.sum(axis=1)) - adjacency).tocsr()


def diffuse(L: Any, scores: NDArray[np.float32], strength: float) -> NDArray[np.float32]:
    """Solve (I + strength × L) Q = scores, for scores of shape (..., n_columns).

    This is the Chebyshev semi-iteration. The eigenvalues of L lie between 0 and 8, so Richardson's
    iteration Q ← G Q + c has G = (4 λ I − λ L) / (1 + 4 λ), whose spectral radius is at most
    ρ = 4 λ / (1 + 4 λ). The factors ω that accelerate it depend on ρ alone, and not on the image.
    """
    if strength == 0:
        return scores.copy()
    rho = 4 * strength / (1 + 4 * strength)
    G = (rho * (sparse.eye_array(L.shape[0]) - L / 4)).astype(np.float32).tocsr()
    columns = scores.reshape(-1, scores.shape[-1])
    result = np.empty_like(columns)
    for batch in gen_batches(columns.shape[1], _COLUMNS_AT_ONCE):
        previous = columns[:, batch].copy()
        constant = np.float32(1 - rho) * previous
        current, omega = G @ previous + constant, 2.0
        for _ in range(_n_steps(strength) - 1):
            omega = 1 / (1 - rho**2 * omega / 4)
            # following = previous + ω (G current + constant − previous), without temporaries.
            following = G @ current
            following += constant
            following -= previous
            following *= np.float32(omega)
            following += previous
            previous, current = current, following
        result[:, batch] = current
    return result.reshape(scores.shape)


def tiles(shape: Sequence[int], side: int, halo: int) -> Iterator[tuple[_Slices, _Slices]]:
    """Squares that cover an image, each both without and with its halo."""
    height, width = shape
    for top, left in product(range(0, height, side), range(0, width, side)):
        bottom, right = min(top + side, height), min(left + side, width)
        outer = np.s_[max(top - halo, 0) : bottom + halo, max(left - halo, 0) : right + halo]
        yield np.s_[top:bottom, left:right], outer


def within(inner: _Slices, outer: _Slices) -> _Slices:
    """Where the inner part of an image lies within the outer part."""
    rows, columns = (
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
    return rows, columns


def _n_steps(strength: float) -> int:
    return ceil(_STEPS_PER_ROOT * sqrt(1 + 8 * strength)) if strength else 0


def _spectra_and_differences(cube: NDArray[Any]) -> tuple[Floats, Floats]:
    """The spectra that have data, and the difference within each pair of neighbours among them."""
    spectra, has_data = zero_filled(cube)
    down = np.diff(spectra, axis=0)[has_data[1:] & has_data[:-1]]
    right = np.diff(spectra, axis=1)[has_data[:, 1:] & has_data[:, :-1]]
    return spectra[has_data], np.concatenate([down, right])
