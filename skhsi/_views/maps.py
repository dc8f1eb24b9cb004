"""The fixed maps from spectra to features that every default view is a chain of.

Model files hold these, and not the rules by which they were learned. None writes into its input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import multi_dot

from skhsi._spectral.transforms import gaussian_reach, smoothed, standard_normal_variate
from skhsi._utils.pairs import row_squares
from skhsi._utils.typing import Floats, Ints

_LEAST_RADIUS = 0.45  # The distance between two shapes whose correlation is 0.9.


@cache
def window_ends(n_features: int, n_windows: int) -> list[int]:
    """The n_windows + 1 boundaries of windows of nearly equal size."""
    return np.round(np.linspace(0, n_features, n_windows + 1)).astype(int).tolist()


class Map:
    """A step with nothing left to learn."""

    supervised = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple["Map", Any]:
        """This map, and the variance of the noise in its features, given that in ``F``."""
        return self, noise

    def __call__(self, F: Floats) -> Floats:
        raise NotImplementedError


class AffineMap(Map):
    """A map of the form F J + b. A linear function of its output is then one of its input."""

    def pull_back(self, W: Floats) -> Floats:
        """J W: the weights on the input that act like the weights W on the output."""
        raise NotImplementedError

    def astype(self, dtype: Any) -> "AffineMap":
        """The same map, which may compute in this precision."""
        return self


@dataclass(frozen=True, eq=False)
class Columns(Map):
    """Some columns, by position."""

    positions: Ints

    def __call__(self, F: Floats) -> Floats:
        everything = np.array_equal(self.positions, np.arange(F.shape[1]))
        return F if everything else F.take(self.positions, axis=1)


@dataclass(frozen=True, eq=False)
class OneHot(Map):
    """For each column of categories, an indicator of each of its ``n_levels`` and one of any other.

    A column whose entry is None stays as it is.
    """

    n_levels: list[int | None]

    def __call__(self, F: Floats) -> Floats:
        columns = zip(F.T[:, :, None], self.n_levels, strict=True)
        return np.hstack(
            [x if n is None else x == np.arange(-1, n) for x, n in columns], dtype=float
        )


@dataclass(frozen=True)
class StandardNormalVariate(Map):
    """Each row minus its mean, divided by its standard deviation. Older model files hold it."""

    def __call__(self, F: Floats) -> Floats:
        return standard_normal_variate(F)


@dataclass(frozen=True, eq=False)
class BoundedSNV(Map):
    """The standard normal variate, drawn back to the usual shape where it is like no known one.

    The SNV of a blank or a dark scan is noise blown up to unit variance, on which a linear term
    would predict at random. So between one and two times ``radius`` from the ``centre``, in root
    mean square, a shape's departure from the centre fades to zero.
    """

    centre: Floats
    radius: float

    @classmethod
    def around(cls, spectra: Floats) -> "BoundedSNV":
        """The map that is the plain SNV for these spectra, and for all that resemble them."""
        shapes = standard_normal_variate(spectra)
        centre = shapes.mean(axis=0)
        farthest = np.sqrt(row_squares(shapes - centre).max() / len(centre))
        return cls(centre, float(max(1.5 * farthest, _LEAST_RADIUS)))

    def __call__(self, F: Floats) -> Floats:
        shapes, centre = standard_normal_variate(F), self.centre.astype(F.dtype)
        squares = row_squares(shapes) - 2 * (shapes @ centre) + centre @ centre
        far = np.flatnonzero(squares > len(centre) * self.radius**2)
        kept = np.maximum(2 - np.sqrt(squares[far] / len(centre)) / self.radius, 0)
        shapes[far] = centre + kept[:, None] * (shapes[far] - centre)
        return shapes


@dataclass(frozen=True)
class Slope(AffineMap):
    """The first difference, smoothed by a Gaussian whose σ is ``width`` times the bands."""

    width: float

    def __call__(self, F: Floats) -> Floats:
        return smoothed(np.diff(F), self.width * F.shape[1], "edge")

    def pull_back(self, W: Floats) -> Floats:
        # The transpose of the smoothing, in which what falls past an end goes to that end's value,
        # and then the transpose of the difference.
        sigma = self.width * (len(W) + 1)
        reach = gaussian_reach(sigma)
        wide = smoothed(np.pad(W.T, [(0, 0), (reach, reach)]), sigma, "constant").T
        by_step = wide[reach : len(wide) - reach].copy()
        by_step[0] += wide[:reach].sum(axis=0)
        by_step[-1] += wide[len(wide) - reach :].sum(axis=0)
        return -np.diff(by_step, axis=0, prepend=0, append=0)


@dataclass(frozen=True)
class Bins(AffineMap):
    """The means of ``n_bins`` runs of the ``n_features`` features."""

    n_features: int
    n_bins: int

    def __call__(self, F: Floats) -> Floats:
        ends = window_ends(self.n_features, self.n_bins)
        return np.add.reduceat(F, ends[:-1], axis=1) / np.diff(ends)

    def pull_back(self, W: Floats) -> Floats:
        sizes = np.diff(window_ends(self.n_features, self.n_bins))
        return np.repeat(W / sizes[:, None], sizes, axis=0)


@dataclass(frozen=True)
class Shape(Map):
    """Each row divided by its brightness, which is its root mean square plus ``dark``.

    ``with_brightness`` appends the logarithm of the brightness as a further feature.
    """

    dark: float
    with_brightness: bool

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, Any]:
        if self.with_brightness and noise is not None:
            noise = np.append(noise, noise.mean() / len(noise))
        return self, noise

    def __call__(self, F: Floats) -> Floats:
        brightness = np.sqrt(row_squares(F) / F.shape[1])[:, None] + self.dark
        shape = F / brightness
        return np.hstack([shape, np.log(brightness)]) if self.with_brightness else shape


@dataclass(frozen=True, eq=False)
class Affine(AffineMap):
    """(F − centre) times a matrix, or times a factor for each column or for all."""

    centre: Floats | float
    factors: Floats | float

    def __call__(self, F: Floats) -> Floats:
        F = F - self.centre if np.any(self.centre) else F
        return F @ self.factors if np.ndim(self.factors) == 2 else F * self.factors

    def pull_back(self, W: Floats) -> Floats:
        is_matrix = np.ndim(self.factors) == 2
        return np.dot(self.factors, W) if is_matrix else np.reshape(self.factors, (-1, 1)) * W


@dataclass(frozen=True, eq=False)
class Embedding(AffineMap):
    """(F − centre) · matrix + offset, in the precision of F. It exists only during a prediction."""

    centre: Floats
    matrix: Floats
    offset: Floats

    def __call__(self, F: Floats) -> Floats:
        parts = self.centre, self.matrix, self.offset
        centre, matrix, offset = (part.astype(F.dtype, copy=False) for part in parts)
        result = (F - centre) @ matrix
        result += offset
        return result

    def pull_back(self, W: Floats) -> Floats:
        return self.matrix @ W

    def then(self, function: Callable[[Floats], Floats]) -> "Embedding":
        """This map followed by an affine function of its rows."""
        step = np.abs(self.centre).max() or 1.0  # One of the input's size loses no digits.
        images = function(np.vstack([self.offset, self.offset + step * self.matrix]))
        return Embedding(self.centre, (images[1:] - images[0]) / step, images[0])

    def times(self, matrix: Floats) -> "Embedding":
        """This map followed by a matrix."""
        return Embedding(self.centre, self.matrix @ matrix, self.offset @ matrix)


@dataclass(frozen=True, eq=False)
class Whitening(AffineMap):
    """gain · Z (I − A Aᵀ) for consecutive windows Z of (F − centre) / scale.

    Each of ``axes``, A, has a row for each band of its window.
    """

    centre: Floats
    scale: Floats
    axes: list[Floats]
    gains: list[float]

    def __call__(self, F: Floats) -> Floats:
        Z = F - self.centre
        Z /= self.scale
        return self._whitened(Z)

    def pull_back(self, W: Floats) -> Floats:
        return (self._whitened(W.T.copy()) / self.scale).T

    def astype(self, dtype: Any) -> "Whitening":
        axes = [own.astype(dtype, copy=False) for own in self.axes]
        return Whitening(self.centre.astype(dtype), self.scale.astype(dtype), axes, self.gains)

    def _whitened(self, Z: Floats) -> Floats:
        start = 0
        for axes, gain in zip(self.axes, self.gains, strict=True):
            window = Z[:, start : start + len(axes)]
            if axes.size:
                window -= multi_dot([window, axes, axes.T])
            window *= gain
            start += len(axes)
        return Z
