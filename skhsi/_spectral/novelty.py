"""How far a spectrum lies outside a training set."""

from dataclasses import dataclass

import numpy as np

from skhsi._utils.pairs import row_squares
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
        U, singular, Vt = np.linalg.svd((X - mean) / scale, full_matrices=False)
        ridge = _RIDGE * (singular @ singular) or 1.0
        share = singular**2 / (singular**2 + ridge)
        leverage = U**2 @ share
        # Sherman and Morrison's formula, allowing for the mean's shift without the row.
        shift = n / max(n - 1, 1)
        left_out = ridge * shift**2 * leverage / (1 - shift * leverage)
        limit = float(np.quantile(left_out, _QUANTILE, method="weibull"))
        return cls(mean, scale, Vt.T * np.sqrt(share), limit or np.finfo(float).eps)

    def score(self, X: Floats) -> Floats:
        """The distance of each row, of shape (n,). Above 1 means unlike the training spectra."""
        Z = (X - self.mean) / self.scale
        return np.sqrt(np.maximum(row_squares(Z) - row_squares(Z @ self.axes), 0) / self.limit)


def band_scales(X: Floats) -> Floats:
    """Each column's standard deviation; a constant column gets that of the typical one."""
    sd = X.std(axis=0)
    varies = sd > 1e-12 * np.abs(X).max(axis=0)
    return np.where(varies, sd, np.median(sd[varies]) if varies.any() else np.abs(X).max() or 1.0)
