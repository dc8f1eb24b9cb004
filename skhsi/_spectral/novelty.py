"""How far a spectrum, or a batch of them, lies outside a training set.

:class:`Novelty` knows no labels, and serves every model. :class:`ClassNovelty` measures within
known classes, for the classifier and for the detector, which has one class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from skhsi._spectral.noise import low_noise_bands
from skhsi._spectral.transforms import band_scales, principal_axes, standard_normal_variate
from skhsi._utils.groups import Fold
from skhsi._utils.pairs import row_squares
from skhsi._utils.typing import Bools, Floats, Ints

_RIDGE = 1e-3  # As a share of the total variance: smaller directions all count as residual.
_QUANTILE = 0.99
# The ridge is at least this many times the variance of any axis that is dropped, so that dropping
# it changes the distance little. Tuned on the benchmarks' tables.
_RIDGE_OVER_DROPPED = 3.0
_LEAST_BATCH = 10  # Fewer spectra can share a direction by chance.
# A batch shares a direction if its median cosine is above this. Training samples have about 0.
_MIN_COSINE = 0.2
_SEVERAL = 3  # A direction is known if this many training spectra reach as far along it.
_WEAK = 0.05  # An axis of less weight lowers a squared distance by less than this share.
_BLOCK = 512  # Rows that stay in the processor's cache.

# For ClassNovelty, tuned on the benchmarks' tables: the bins of a spectrum, and the ridge as a
# share of the total variance within the classes.
_N_BINS, _CLASS_RIDGE = 48, 1e-4
_MIN_BANDS_FOR_SHAPE = 8
_MIN_SCALE = 0.05  # Of the median feature's deviation: a nearly constant one must not be blown up.
_N_KNOTS = 25
_TAIL_SHARE = 0.2  # The largest held-out values, to which the exponential tail is fitted.


@dataclass(frozen=True)
class Novelty:
    """A regularised Mahalanobis distance over standardised bands.

    It joins Hotelling's T² and the Q residual in one number. Its unit is the distance that 1% of
    the training spectra exceed when each is left out in turn.
    """

    mean: Floats
    scale: Floats
    axes: Floats  # (n_bands, rank): principal axes, times √(λ / (λ + ridge)).
    variances: Floats  # (rank,): of the standardised spectra along each axis.
    limit: float

    @classmethod
    def fit(cls, X: Floats, max_rank: int | None = None) -> "Novelty":
        """Learn from spectra of shape (n, n_bands), and keep up to ``max_rank`` axes."""
        X = without_repeats(np.asarray(X, dtype=np.float64))  # A repeat would vouch for itself.
        n, mean, scale = len(X), X.mean(axis=0), band_scales(X)
        Z = (X - mean) / scale
        values, axes = principal_axes(Z)
        kept = np.arange(len(values))[::-1] < (n if max_rank is None else max_rank)
        ridge = max(_RIDGE * values.sum(), _RIDGE_OVER_DROPPED * values[~kept].max(initial=0))
        ridge = ridge or 1.0
        squares, weights = (Z @ axes) ** 2, values / (values + ridge)
        leverage = squares @ (1 / (values + ridge))
        # Sherman and Morrison's formula, allowing for the mean's shift without the row.
        shift = n / max(n - 1, 1)
        left_out = ridge * shift**2 * leverage / (1 - shift * leverage)
        left_out += squares[:, ~kept] @ weights[~kept]  # What the dropped axes would subtract.
        limit = float(np.quantile(left_out, _QUANTILE, method="weibull")) or np.finfo(float).eps
        return cls(mean, scale, axes[:, kept] * np.sqrt(weights[kept]), values[kept] / n, limit)

    @property
    def loadings(self) -> Floats:
        """L, of shape (n_bands, rank): along the kept axes, the spectra have covariance L Lᵀ."""
        lengths = np.linalg.norm(self.axes, axis=0)
        return self.scale[:, None] * self.axes * (np.sqrt(self.variances) / lengths)

    def residuals(self, X: Floats) -> Floats:
        """Each row minus the mean and minus its part along the kept axes."""
        Z, directions = (X - self.mean) / self.scale, self.axes / np.linalg.norm(self.axes, axis=0)
        return (Z - Z @ directions @ directions.T) * self.scale

    @np.errstate(over="ignore", invalid="ignore")
    def score(self, X: Floats) -> Floats:
        """The distance of each row, of shape (n,). Above 1 means unlike the training spectra."""
        dtype = np.promote_types(X.dtype, np.float32)
        mean, inverse, axes = (a.astype(dtype) for a in (self.mean, 1 / self.scale, self.axes))
        squares = np.empty(len(X))
        for start in range(0, len(X), _BLOCK):
            Z = X[start : start + _BLOCK] - mean
            Z *= inverse
            squares[start : start + _BLOCK] = row_squares(Z) - row_squares(Z @ axes)
        # Squares that overflow leave NaN, and belong to a row that is far out.
        return np.sqrt(
            np.maximum(np.nan_to_num(squares, nan=np.inf, posinf=np.inf), 0) / self.limit
        )

    def is_unlike(self, X: Floats) -> Bools:
        """Which scores exceed 1. The few strong axes give an upper bound that clears most rows."""
        unlike = replace(self, axes=self.axes[:, row_squares(self.axes.T) > _WEAK]).score(X) > 1
        unlike[unlike] = self.score(X[unlike]) > 1
        return unlike

    def is_shifted(self, batch: Floats, training: Floats, sources: Floats) -> bool:
        """Whether a batch departs from the training mean in one direction, which is new.

        Its spectra share a direction if their median cosine, in this metric, is high. The direction
        is not new if several ``training`` spectra lie as far along it as the batch, or if the mean
        of one of their ``sources`` lies at least half as far.
        """
        Z = (without_repeats(batch) - self.mean) / self.scale
        if len(Z) < _LEAST_BATCH:
            return False
        dual = Z - Z @ self.axes @ self.axes.T
        products = Z @ dual.T
        lengths = np.sqrt(np.maximum(np.diag(products), np.finfo(float).tiny))
        cosines = (products / lengths / lengths[:, None])[np.triu_indices(len(Z), 1)]
        direction = (dual / lengths[:, None]).mean(axis=0)
        known, means = ((X - self.mean) / self.scale @ direction for X in (training, sources))
        reach = max(np.sort(known)[-_SEVERAL:][0], 2 * means.max(initial=0))
        return bool(np.median(cosines) > _MIN_COSINE and np.median(Z @ direction) > reach)


@dataclass(frozen=True, eq=False)
class Tail:
    """Turns a statistic into its surprise: −log of the chance that a known sample exceeds it.

    It interpolates between held-out ``values``, and is an exponential tail of this ``scale`` above.
    """

    values: Floats
    surprises: Floats
    scale: float

    @classmethod
    def of(cls, held_out: Floats) -> "Tail":
        """From n ≥ 3 values. A new one exceeds the k-th largest with chance k / (n + 1)."""
        values, n = np.sort(held_out), len(held_out)
        surprises = -np.log(np.arange(n, 0, -1) / (n + 1))
        knots = np.geomspace(surprises[0], surprises[-1], _N_KNOTS)
        n_largest = max(int(_TAIL_SHARE * n), 2)
        scale = values[-n_largest:].mean() - values[-n_largest - 1]
        return cls(np.interp(knots, surprises, values), knots, max(float(scale), 1e-3))

    def __call__(self, x: Floats) -> Floats:
        beyond = np.maximum(x - self.values[-1], 0) / self.scale
        return np.interp(x, self.values, self.surprises) + beyond


@dataclass(frozen=True, eq=False)
class ClassMetric:
    """Mahalanobis distances under the pooled covariance within the classes.

    Features F have the whitened coordinates (F − centre) · whitening. Those are rotated so that the
    class ``means`` differ only in the first n_classes − 1.
    """

    centre: Floats
    whitening: Floats
    means: Floats

    @classmethod
    def fit(cls, blocks: Sequence[Floats], y: Ints) -> "ClassMetric":
        """Learn from the blocks that :func:`_binned` gives. If there are two, add their slopes."""
        F = np.hstack(blocks)
        means = np.array([F[y == label].mean(axis=0) for label in np.unique(y)])
        residuals, centre = F - means[np.unique(y, return_inverse=True)[1]], means.mean(axis=0)
        to_views = np.split(np.eye(F.shape[1]), len(blocks), axis=1)
        if len(blocks) > 1:
            to_views += [np.diff(view) for view in to_views]
        for view in to_views:
            # A little of the total variance keeps a feature finite that is constant in each class.
            features = F @ view
            sd = np.sqrt(np.mean((residuals @ view) ** 2, axis=0) + 0.01 * features.var(axis=0))
            rounding = 1e-9 * np.abs(features).max() or 1.0
            view /= np.maximum(sd, max(_MIN_SCALE * np.median(sd), rounding))
        standardising = np.hstack(to_views)
        values, axes = principal_axes(residuals @ standardising)
        ridge = _CLASS_RIDGE * values.sum()
        axes *= np.sqrt(1 - np.sqrt(ridge / (values + ridge)))
        whitening = standardising - standardising @ axes @ axes.T
        # The slopes are linear in the features, so a square matrix gives the same distances.
        whitening = np.linalg.qr(whitening.T)[1].T
        whitening = whitening @ np.linalg.svd((means - centre) @ whitening)[2].T
        return cls(centre, whitening, ((means - centre) @ whitening)[:, : len(means) - 1])

    def log_distances(self, F: Floats) -> Floats:
        """Log squared distances to the nearest class mean, by [statistic, row].

        The first is in all directions. If there are several classes, the second is in the
        directions along which their means differ.
        """
        Z, rank = (F - self.centre) @ self.whitening, self.means.shape[1]
        nearest = np.argmin(row_squares(self.means) - 2 * Z[:, :rank] @ self.means.T, axis=1)
        Z[:, :rank] -= self.means[nearest]
        squares = [row_squares(Z), row_squares(Z[:, :rank])] if rank else [row_squares(Z)]
        return np.log(np.array(squares) + 1e-12)


@dataclass(frozen=True, eq=False)
class ClassNovelty:
    """How surprising a spectrum would be as a member of the nearest known class.

    Spectra are binned, and joined with their standard normal variate and the slopes of both. The
    distance to the nearest class mean finds a new kind of spectrum. The distance along the axes
    between the classes finds a spectrum that lies between or beyond them. Each distance is turned
    into a surprise, −log P(a known sample lies further out). The two are added, and the sum is
    turned into a surprise as well. All three probabilities are estimated on held-out rows.
    """

    bands: Ints  # The low-noise bands.
    metric: ClassMetric
    tails: list[Tail]  # Of each distance, and last of the sum.

    @classmethod
    def fit(cls, X: Floats, y: Ints, folds: Sequence[Fold]) -> "ClassNovelty":
        """Learn from spectra and their classes. The folds must hold out three rows or more."""
        bands = low_noise_bands(X)
        blocks = _binned(X[:, bands])
        F, held_out = np.hstack(blocks), []
        for train, test in folds:
            metric = ClassMetric.fit([block[train] for block in blocks], y[train])
            held_out.append(metric.log_distances(F[test]))
        distances = np.hstack(held_out)
        tails = [Tail.of(own) for own in distances]
        total = np.sum([tail(own) for tail, own in zip(tails, distances, strict=True)], axis=0)
        return cls(bands, ClassMetric.fit(blocks, y), [*tails, Tail.of(total)])

    @np.errstate(over="ignore", invalid="ignore")
    def surprise(self, X: Floats) -> Floats:
        """−log of the share of known spectra that lie further out. Further columns do not count."""
        total = np.zeros(len(X))
        for rows in gen_batches(len(X), _BLOCK):
            # Unlike an index, take() keeps each row contiguous, which bins several times as fast.
            distances = self.metric.log_distances(np.hstack(_binned(X[rows].take(self.bands, 1))))
            for tail, own in zip(self.tails, distances, strict=False):
                total[rows] += tail(own)
        # Squares that overflow leave NaN, and belong to a row that is far out.
        return np.nan_to_num(self.tails[-1](total), nan=np.inf, posinf=np.inf)


def bin_means(X: Floats) -> Floats:
    """The means of runs of bands, from which :class:`ClassNovelty` works."""
    ends = np.linspace(0, X.shape[1], min(X.shape[1], _N_BINS) + 1).round().astype(int)
    return np.add.reduceat(X, ends[:-1], axis=1, dtype=np.float64) / np.diff(ends)


def _binned(X: Floats) -> list[Floats]:
    """The means of runs of bands and, unless there are very few, their standard normal variate."""
    bins = bin_means(X)
    return [bins] if X.shape[1] < _MIN_BANDS_FOR_SHAPE else [bins, standard_normal_variate(bins)]


def without_repeats(X: Floats) -> Floats:
    """Each distinct row once. On wide rows this is many times quicker than ``np.unique``."""
    return X[list({row.tobytes(): position for position, row in enumerate(X)}.values())]
