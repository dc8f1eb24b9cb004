"""Which bands and covariates a model's outputs depend on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats, Ints

# The most windows of bands, rows, and values of a covariate that are tried. They are set by hand,
# to bound the time.
_MOST_WINDOWS, _MOST_ROWS, _MOST_REPLACEMENTS = 100, 128, 16
# A finite difference moves a band by this share of its departure from its mean.
_DIFFERENCE_STEP = 1e-4


class VarianceShares(NamedTuple):
    """Each column's share in the variance of each output of a model.

    Band j contributes c_j = (∂ŷ / ∂x_j) · (x_j − mean of x_j) to the output ŷ of a row. Its share
    is |cov(c_j, ŷ)| over the rows. For a linear model, that is Pratt's measure β_j · cov(x_j, ŷ).
    The derivatives alone would mislead, because a model may have large ones that cancel between
    correlated bands. With over 100 bands, neighbours are varied together in triangular windows.

    A category has no derivative. So a covariate's contribution is the output minus its mean when
    other samples' values replace the covariate. For a linear model, the two definitions agree.

    Attributes
    ----------
    shares : ndarray of shape (n_outputs, n_columns)
        The shares, up to a common factor.
    bands : ndarray of shape (n_blocks, n_bands)
        The columns of the spectrum, and then those of each block of spatial features.
    """

    shares: Floats
    bands: Ints

    @classmethod
    def of(cls, predict: Callable[[Floats], Floats], X: Floats, bands: Ints) -> "VarianceShares":
        """Measure the shares on rows of X. The columns outside ``bands`` are covariates.

        ``predict`` gives outputs of shape (n, n_outputs).
        """
        bands = np.atleast_2d(bands)
        by_brightness = np.argsort(X[:, bands[0]].sum(axis=1))
        rows = X[by_brightness[np.linspace(0, len(X) - 1, min(len(X), _MOST_ROWS)).astype(int)]]
        base, step = predict(rows), _DIFFERENCE_STEP * (rows - rows.mean(axis=0))
        centred = base - base.mean(axis=0)
        shares = np.zeros((base.shape[1], X.shape[1]))

        positions = np.arange(bands.shape[1])
        knots = np.linspace(0, positions[-1], min(len(positions), _MOST_WINDOWS))
        windows = [np.interp(positions, knots, peak) for peak in np.eye(len(knots))]
        for block in bands:
            for window in windows:
                direction = np.zeros(X.shape[1])
                direction[block] = window
                contribution = (predict(rows + step * direction) - base) / _DIFFERENCE_STEP
                share = np.abs(np.sum(contribution * centred, axis=0))
                shares += np.outer(share, direction / window.sum())

        for column in np.setdiff1d(np.arange(X.shape[1]), bands):
            values, replaced = subsampled(np.sort(rows[:, column]), _MOST_REPLACEMENTS), rows.copy()
            contribution = base.copy()
            for value in values:
                replaced[:, column] = value
                contribution -= predict(replaced) / len(values)
            shares[:, column] = np.abs(np.sum(contribution * centred, axis=0))
        return cls(shares, bands)

    def band_relevance(self) -> Floats:
        """The square root of each band's share, of shape (n_outputs, n_bands).

        Like the VIP of PLS, it has a mean square of 1 for each output.
        """
        return np.sqrt(self.bands.shape[1] * _fractions(self.shares[:, self.bands].sum(axis=1)))

    def feature_importances(self) -> Floats:
        """Each column's fraction of the shares, as a mean over the outputs that vary."""
        return _fractions(_fractions(self.shares).sum(axis=0))


def _fractions(shares: Floats) -> Floats:
    """Scale the last axis to a sum of 1. Shares that are all zero stay zero."""
    total = shares.sum(axis=-1, keepdims=True)
    return shares / np.where(total > 0, total, 1)
