"""The transformer behind every default view: band groups, rescaled so that distances matter."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator, TransformerMixin

from skhsi._estimators.band_groups import BandGroupTransformer
from skhsi._solvers.bands.features import mean_and_scale
from skhsi._spectral.noise import noise_variance
from skhsi._utils.pairs import Pairs, row_squares
from skhsi._utils.typing import Floats, Ints

# Of the total variance: keeps the whitening finite where spectra have next to no noise.
_RIDGE = 1e-4
# Of the usual brightness: keeps the shape of a black pixel finite.
_DARK = 0.01
_ROWS_FOR_WIDTH = 300


class SpectralView(TransformerMixin, BaseEstimator):
    """Band groups, optionally whitened, at a scale where the typical distance is one.

    Whitening multiplies by (S + d·N)^(−1/2), with S the covariance of the d features within the
    classes and N that of their noise. Small differences in the signal then count as much as large
    ones, while all the directions of mere noise together count as one.

    Parameters
    ----------
    n_groups : int
        The most groups, which are of nearly equal size. Within one, bands are weighted by the
        inverse of their noise.
    proximity : str
        As in ``BandGroupTransformer``.
    brightness : {"mixed", "apart", "dropped"}
        Leave it in the groups, or divide them by it and keep its logarithm or not.
    whiten : {None, "within", "discriminant"}
        "discriminant" whitens, and keeps only the directions in which the class means differ.
    block, n_blocks : int
        The columns of ``X`` are ``n_blocks`` spectra side by side, and the view sees one.
    """

    def __init__(
        self,
        n_groups: int,
        proximity: str,
        brightness: str = "mixed",
        whiten: str | None = None,
        block: int = 0,
        n_blocks: int = 1,
    ) -> None:
        self.n_groups = n_groups
        self.proximity = proximity
        self.brightness = brightness
        self.whiten = whiten
        self.block = block
        self.n_blocks = n_blocks

    @property
    def supervised(self) -> bool:
        """Whether the features depend on the training labels."""
        return self.whiten is not None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        spectra = self._spectra(X)
        n_bands = spectra.shape[1]
        n_groups = min(n_bands, self.n_groups)
        size = max(1, round(0.8 * n_bands / n_groups - 0.25))
        groups = BandGroupTransformer(n_groups, self.proximity, min_size=size).fit(spectra)
        noise = noise_variance(spectra)
        # A band that never varies would otherwise pass for the cleanest and take all the weight.
        typical = np.median(noise[noise > 0]) if noise.any() else 1.0
        varies = np.ptp(spectra, axis=0) > 0
        weights = groups.components_ * np.where(varies, 1, 1e-9) / np.maximum(noise, 1e-3 * typical)
        weights /= weights.sum(axis=1, keepdims=True)
        noise = weights**2 @ noise
        # Each group counts equally in the brightness, unless it is mostly noise.
        level = np.mean((spectra @ weights.T) ** 2, axis=0) + n_groups * noise
        level[level == 0] = 1
        self.components_, noise = weights / np.sqrt(level)[:, None], noise / level
        if self.brightness == "apart":
            noise = np.append(noise, noise.mean() / n_groups)
        self.mean_, self.scale_ = mean_and_scale(self._groups(X))
        self.noise_ = noise / self.scale_**2
        return self._fit_projection(X, y)

    def refitted(self, X: Floats, y: Any) -> Self:
        """A copy that keeps the groups, which saw no label, and learns the rest from these rows."""
        return copy(self)._fit_projection(X, y)

    def transform(self, X: ArrayLike) -> Floats:
        return (self._groups(X) - self.mean_) / self.scale_ @ self.projection_

    def _fit_projection(self, X: ArrayLike, y: Any) -> Self:
        Z = (self._groups(X) - self.mean_) / self.scale_
        n_samples, n_features = Z.shape
        projection, codes = np.eye(n_features), None
        if self.supervised:
            codes = np.unique(y, return_inverse=True)[1]
            means = np.array([Z[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
            residuals = Z - means[codes]
            scatter = residuals.T @ residuals / n_samples
            ridge = max(_RIDGE * np.trace(scatter), 1e-9)
            variances, axes = linalg.eigh(scatter + np.diag(n_features * self.noise_ + ridge))
            projection = axes / np.sqrt(variances)
            if self.whiten == "discriminant":
                spread = (means - means.mean(axis=0)) @ projection
                directions = linalg.svd(spread, full_matrices=False)[2]
                projection = projection @ directions[: len(means) - 1].T
        self.projection_ = projection / _median_distance(Z @ projection, codes)
        return self

    def _groups(self, X: ArrayLike) -> Floats:
        Z = self._spectra(X) @ self.components_.T
        if self.brightness == "mixed":
            return Z
        brightness = np.sqrt(row_squares(Z) / Z.shape[1])[:, None] + _DARK
        Z /= brightness
        return np.hstack([Z, np.log(brightness)]) if self.brightness == "apart" else Z

    def _spectra(self, X: ArrayLike) -> Floats:
        return np.hsplit(np.asarray(X, dtype=np.float64), self.n_blocks)[self.block]


def _median_distance(Z: Floats, codes: Ints | None) -> float:
    """Between rows or, given classes, between rows of different classes, each class alike.

    One large, tight class would otherwise make the kernel too narrow for all the others.
    """
    if codes is None:
        rows = owner = np.arange(0, len(Z), -(-len(Z) // _ROWS_FOR_WIDTH))
    else:
        members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
        n_each = max(1, min(_ROWS_FOR_WIDTH // len(members), max(map(len, members))))
        rows = np.concatenate([m[np.arange(n_each) * len(m) // n_each] for m in members])
        owner = codes[rows]
    squares = Pairs(Z[rows]).squared_distance[owner[:, None] != owner]
    apart = squares[squares > 1e-12 * squares.max(initial=0)]
    return float(np.median(apart)) ** 0.5 if apart.size else 1.0
