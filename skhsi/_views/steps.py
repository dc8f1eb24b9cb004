"""The steps of a default view that learn from data. Each gives one of the fixed maps.

``fit(F, y, noise)`` takes the features so far and the variance of their noise, which is None until
a step has estimated it. It returns the map, and the noise after it.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin

from skhsi._bands.partition import group_bands
from skhsi._spectral.noise import noise_variance
from skhsi._spectral.transforms import band_scales, principal_axes
from skhsi._utils.pairs import Pairs
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats
from skhsi._views.maps import Affine, Bins, BoundedSNV, Columns, Map, Slope, Whitening, window_ends

_RIDGE = 1e-4  # Of the total variance: keeps a whitening finite where there is next to no noise.
_ROWS_FOR_DISTANCE = 300
_NOISE_MARGIN = 1.5  # Times the largest variance that noise would give an axis.
_MOST_BINS, _BINS = 400, 240


@dataclass(frozen=True)
class Whiten:
    """Scale each principal axis by 1 / √(λ + shrinkage · trace).

    Directions outside the training set's span are kept, as axes with λ = 0, so that a strange
    spectrum stays far from the others. The training rows come out with a mean square norm of 1.

    Its axes are as large as the spectra, so model files hold this rule and learn them again. What
    it computes for given fields must therefore never change.

    Attributes
    ----------
    shrinkage : float or None
        None leaves the axes as they are.
    standardise : bool
        First scale each band to unit variance.
    n_windows : int
        Whiten this many runs of bands apart, and give each the same weight.
    least_scale : float
        Standardise no band by less than this share of the median band's deviation.
    """

    shrinkage: float | None
    standardise: bool = True
    n_windows: int = 1
    least_scale: float = 0.0
    supervised = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, None]:
        centre, scale = F.mean(axis=0), np.ones(F.shape[1])
        if self.standardise:
            scale = band_scales(F)
            scale = np.maximum(scale, self.least_scale * np.median(scale))
        rounding = 1e-24 * np.sum((F / scale) ** 2)
        axes, gains = [], []
        for window in np.split(
            (F - centre) / scale, window_ends(F.shape[1], self.n_windows)[1:-1], axis=1
        ):
            if self.shrinkage is None:
                values, kept = np.array([np.sum(window**2)]), np.ones(1)
                axes.append(np.empty((window.shape[1], 0)))
            else:
                values, vectors = principal_axes(window)
                # The share of each axis's variance that is kept. I − A Aᵀ scales it by √kept.
                kept = 1 / (1 + values / (self.shrinkage * values.sum()))
                axes.append(vectors * np.sqrt(1 - np.sqrt(kept)))
            mean_square = self.n_windows * (values @ kept) / len(F)
            gains.append(float(mean_square**-0.5) if values.sum() > rounding else 0.0)
        return Whitening(centre, scale, axes, gains), None


@dataclass(frozen=True)
class BandGroups:
    """The features of ``BandGroupTransformer(feature="noise_weighted_mean")``, of unit brightness.

    The groups are of nearly equal size. Wavelengths are not used, so that a data frame and its
    array give the same model.
    """

    n_groups: int
    proximity: str
    supervised = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, Floats]:
        # Finer bands are averaged first: the partition takes time with their square.
        bins = Bins(F.shape[1], F.shape[1] if F.shape[1] <= _MOST_BINS else _BINS)
        F = bins(F)
        n_bands = F.shape[1]
        n_groups = min(n_bands, self.n_groups)
        min_size = max(1, round(0.8 * n_bands / n_groups - 0.25))
        groups = group_bands(F, n_groups, self.proximity, "noise_weighted_mean", min_size=min_size)
        weights = groups.components.T
        noise = noise_variance(F) @ weights**2
        # Each group counts equally in the brightness, unless it is mostly noise.
        level = np.mean((F @ weights) ** 2, axis=0) + n_groups * noise
        level[level == 0] = 1
        return Affine(0.0, bins.pull_back(weights) / np.sqrt(level)), noise / level


@dataclass(frozen=True)
class PrincipalComponents:
    """The leading principal scores of the features and, with a ``slope``, of that derivative.

    Each set has up to ``n_components`` scores, divided by √(λ + shrinkage · trace) and then scaled
    to a root mean square of ``length``. Axes whose variance white noise could give are left out.
    The noise's variance follows from the median eigenvalue, and its largest eigenvalue in n rows of
    p features is (1 + √(p / n))² times that (Marchenko and Pastur 1967).
    """

    n_components: int
    shrinkage: float
    length: float
    slope: Slope | None = None
    supervised = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, None]:
        (n, p), centre = F.shape, F.mean(axis=0)
        centred = (F - centre) / np.sqrt(n)
        if np.sum(centred**2) <= 1e-24 * np.mean(F**2) * p:  # The rows differ only by rounding.
            return Affine(centre, np.zeros((p, 1))), None
        values, axes = principal_axes(centred)
        sets, noise_edge = [(values, axes)], 0.0
        if self.slope is not None:
            noise_edge = np.median(values) / max(p / n, 1) * (1 + np.sqrt(p / n)) ** 2
            slope_values, slope_axes = principal_axes(self.slope(centred))
            sets.append((slope_values, self.slope.pull_back(slope_axes)))
        blocks = []
        for values, axes in sets:
            is_signal = values > _NOISE_MARGIN * noise_edge * np.sum(axes**2, axis=0)
            is_signal[-1:] = True  # The leading axis, which comes last.
            kept = np.flatnonzero(is_signal)[::-1][: self.n_components]
            shrunk = values[kept] + self.shrinkage * values.sum()
            blocks.append(axes[:, kept] / np.sqrt(shrunk * np.sum(values[kept] / shrunk)))
        factors = np.hstack(blocks) * self.length
        # An axis has no sign of its own. The skew of its scores gives it one.
        factors[:, np.sum((centred @ factors) ** 3, axis=0) < 0] *= -1
        return Affine(centre, factors), None


@dataclass(frozen=True)
class Standardise:
    """Give each feature zero mean and unit variance."""

    supervised = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, Any]:
        scale = band_scales(F)
        return Affine(F.mean(axis=0), 1 / scale), None if noise is None else noise / scale**2


@dataclass(frozen=True)
class WhitenWithinClasses:
    """Multiply the d features by (S + d·N)^(−1/2): S is their covariance within the classes.

    N is that of their noise. Small differences in the signal then count as much as large ones,
    while all the directions of mere noise together count as one.
    """

    supervised = True

    def fit(self, F: Floats, y: Any, noise: Floats) -> tuple[Map, None]:
        codes = np.unique(y, return_inverse=True)[1]
        means = np.array([F[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
        residuals = F - means[codes]
        scatter = residuals.T @ residuals / len(F)
        ridge = max(_RIDGE * np.trace(scatter), 1e-9)
        variances, axes = linalg.eigh(scatter + np.diag(F.shape[1] * noise + ridge))
        return Affine(0.0, axes / np.sqrt(variances)), None


@dataclass(frozen=True)
class UnitDistance:
    """Scale the features so that the median distance between rows is one.

    If ``supervised``, that is between rows of different classes, with each class counted alike. One
    large, tight class would otherwise make a kernel too narrow for all the others.
    """

    supervised: bool = False

    def fit(self, F: Floats, y: Any, noise: Any) -> tuple[Map, None]:
        if self.supervised:
            codes = np.unique(y, return_inverse=True)[1]
            members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
            n_each = max(1, min(_ROWS_FOR_DISTANCE // len(members), max(map(len, members))))
            rows = np.concatenate([m[np.arange(n_each) * len(m) // n_each] for m in members])
            owner = codes[rows]
        else:
            rows = owner = subsampled(np.arange(len(F)), _ROWS_FOR_DISTANCE)
        squares = Pairs(F[rows]).squared_distance[owner[:, None] != owner]
        apart = squares[squares > 1e-12 * squares.max(initial=0)]
        return Affine(0.0, float(np.median(apart)) ** -0.5 if apart.size else 1.0), None


class Chain(TransformerMixin, BaseEstimator):
    """The transformer behind every default view: steps, one after the other.

    Attributes
    ----------
    maps_ : list of Map
        What each step has learned.
    spectra_ : ndarray or None
        The training rows, if a model file is to hold those in place of the larger maps.
    """

    maps_: list[Map]
    spectra_: Floats | None

    def __init__(self, steps: Sequence[Any]) -> None:
        self.steps = steps

    @classmethod
    def of(cls, maps: Sequence[Map]) -> Self:
        """A chain that has nothing to learn."""
        chain = cls(maps)
        chain.maps_, chain.spectra_ = list(maps), None
        return chain

    def key(self) -> tuple[Any, ...]:
        """A hashable value. Fitted chains with equal keys give the same features."""
        return tuple(map(_key, self.maps_))

    @property
    def supervised(self) -> bool:
        """Whether the features depend on the training labels."""
        return any(step.supervised for step in self.steps)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        spectra = np.asarray(X, dtype=np.float64)
        self.maps_ = []
        self._noise: list[Any] = [None]  # Its variance before each step, and after the last.
        self._learn(spectra, y)
        repeatable = all(isinstance(step, Map | Whiten) for step in self.steps)
        whitens = any(isinstance(step, Whiten) for step in self.steps)
        self.spectra_ = spectra if repeatable and whitens else None
        return self

    def refitted(self, X: Floats, y: Any) -> Self:
        """A copy that keeps the first steps, which saw no label, and learns the rest anew."""
        first = next(position for position, step in enumerate(self.steps) if step.supervised)
        twin = copy(self)
        twin.maps_, twin._noise = self.maps_[:first], self._noise[: first + 1]
        twin._learn(twin.transform(X), y)
        return twin

    def transform(self, X: ArrayLike) -> Floats:
        return self.transform_sharing(np.asarray(X, dtype=np.float64), {})

    def transform_sharing(self, F: Floats, shared: dict[Any, Floats]) -> Floats:
        """Transform, and keep each step's output in ``shared`` for chains that start alike."""
        maps_so_far: tuple[Any, ...] = ()
        for fitted in self.maps_:
            maps_so_far += (_key(fitted),)
            if maps_so_far not in shared:
                shared[maps_so_far] = fitted(F)
            F = shared[maps_so_far]
        return np.ascontiguousarray(F)

    def _learn(self, F: Floats, y: Any) -> None:
        """Fit the steps that have no map yet."""
        for step in self.steps[len(self.maps_) :]:
            fitted, noise = step.fit(F, y, self._noise[-1])
            self.maps_.append(fitted)
            self._noise.append(noise)
            if len(self.maps_) < len(self.steps):
                F = fitted(F)


def _key(fitted: Map) -> Any:
    if isinstance(fitted, BoundedSNV):
        return fitted.centre.tobytes(), fitted.radius
    return fitted.positions.tobytes() if isinstance(fitted, Columns) else fitted
