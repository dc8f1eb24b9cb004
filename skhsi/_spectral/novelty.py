"""How far a spectrum, or a batch of them, lies outside a training set."""

from dataclasses import dataclass, replace

import numpy as np

from skhsi._spectral.transforms import band_scales, principal_axes
from skhsi._utils.pairs import row_squares
from skhsi._utils.typing import Bools, Floats

_RIDGE = 1e-3  # As a share of the total variance: smaller directions all count as residual.
_QUANTILE = 0.99
# The ridge is at least this many times the variance of any axis that is dropped, so that dropping
# it changes the distance little. Tuned on the benchmarks' tables.
_RIDGE_OVER_DROPPED = 3.0
_LEAST_BATCH = 10  # Fewer spectra can depart alike by chance.
_ALIKE = 0.2  # A cosine. Samples of the training population have about 0.
_SEVERAL = 3
_WEAK = 0.05  # An axis of less weight lowers a squared distance by less than this share.
_BLOCK = 512  # Rows that stay in the processor's cache.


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

        Its spectra share a direction if their median cosine, in this metric, is high. That is no
        news if several ``training`` spectra lie as far out as the batch, or if the mean of one of
        their ``sources`` lies halfway.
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
        return bool(np.median(cosines) > _ALIKE and np.median(Z @ direction) > reach)


def without_repeats(X: Floats) -> Floats:
    """Each distinct row once. On wide rows this is many times quicker than ``np.unique``."""
    return X[list({row.tobytes(): position for position, row in enumerate(X)}.values())]
