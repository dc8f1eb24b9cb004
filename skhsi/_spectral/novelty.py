"""How far a spectrum lies outside a training set."""

from dataclasses import dataclass

import numpy as np

from skhsi._spectral.pairs import row_squares
from skhsi._spectral.scaling import band_scales, principal_axes
from skhsi._utils.typing import Floats

_RIDGE = 1e-3  # As a share of the total variance: smaller directions all count as residual.
_QUANTILE = 0.99


@dataclass(frozen=True)
class Novelty:
    """A regularised Mahalanobis distance over standardised bands.

    It joins Hotelling's T² and the Q residual in one number. Its unit is the distance that 1% of
    the training spectra exceed when each is left out in turn.
    """

    mean: Floats
    scale: Floats
    axes: Floats  # (n_bands, rank): principal axes, times √(λ / (λ + ridge)).
    limit: float

    @classmethod
    def fit(cls, X: Floats) -> "Novelty":
        """Learn from spectra of shape (n, n_bands)."""
        X = np.unique(np.asarray(X, dtype=np.float64), axis=0)  # A repeat would vouch for itself.
        n, mean, scale = len(X), X.mean(axis=0), band_scales(X)
        Z = (X - mean) / scale
        values, axes = principal_axes(Z)
        ridge = _RIDGE * values.sum() or 1.0
        leverage = (Z @ axes) ** 2 @ (1 / (values + ridge))
        # Sherman and Morrison's formula, allowing for the mean's shift without the row.
        shift = n / max(n - 1, 1)
        left_out = ridge * shift**2 * leverage / (1 - shift * leverage)
        limit = float(np.quantile(left_out, _QUANTILE, method="weibull"))
        return cls(
            mean, scale, axes * np.sqrt(values / (values + ridge)), limit or np.finfo(float).eps
        )

    def score(self, X: Floats) -> Floats:
        """The distance of each row, of shape (n,). Above 1 means unlike the training spectra."""
        Z = (X - self.mean) / self.scale
        return np.sqrt(np.maximum(row_squares(Z) - row_squares(Z @ self.axes), 0) / self.limit)
