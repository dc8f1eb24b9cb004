"""The kernels and views that ``kernels=None`` stands for.

An isotropic kernel on raw spectra sees little but brightness. These views bring up the small
directions that carry the chemistry, each in its own way, and the likelihood weighs them.
"""

from typing import Any, Self

import numpy as np
from numpy.linalg import multi_dot
from scipy.ndimage import gaussian_filter1d
from sklearn.base import BaseEstimator, TransformerMixin

from skhsi._compose.terms import Term
from skhsi._spectral.corrections import standard_normal_variate
from skhsi._spectral.novelty import band_scales
from skhsi._utils.typing import Floats
from skhsi.kernels import Linear, Matern32

_LEAST_BANDS = 24  # With fewer, neighbouring columns say little about slopes or windows.


class WhitenedView(TransformerMixin, BaseEstimator):
    """Spectra with each principal axis scaled by 1 / √(λ + shrinkage · trace).

    Directions outside the training set's span are kept, as axes with λ = 0, so that a strange
    spectrum stays far from the others. The training rows come out with a mean square norm of 1.

    Parameters
    ----------
    shrinkage : float
    snv : bool
        First correct for scatter.
    slope : float or None
        Then take the first difference, smoothed by a Gaussian whose σ is this share of the bands.
    standardise : bool
        Then scale each band to unit variance.
    n_windows : int
        Whiten this many runs of bands apart, and give each the same weight.
    """

    def __init__(
        self,
        shrinkage: float,
        snv: bool = False,
        slope: float | None = None,
        standardise: bool = True,
        n_windows: int = 1,
    ) -> None:
        self.shrinkage = shrinkage
        self.snv = snv
        self.slope = slope
        self.standardise = standardise
        self.n_windows = n_windows

    def fit(self, X: Floats, y: Any = None) -> Self:
        """Find the axes of each window."""
        F = self._filtered(X)
        self.mean_ = F.mean(axis=0)
        self.scale_ = band_scales(F) if self.standardise else np.ones(F.shape[1])
        if X.shape[1] >= _LEAST_BANDS:  # A nearly dead band must not be blown up.
            self.scale_ = np.maximum(self.scale_, 0.05 * np.median(self.scale_))
        self.axes_, self.gains_ = [], []
        rounding = 1e-24 * np.sum((F / self.scale_) ** 2)
        for window in self._windows(self._standardised(F)):
            _, singular, Vt = np.linalg.svd(window, full_matrices=False)
            trace = singular @ singular
            kept = 1 / (1 + singular**2 / (self.shrinkage * trace or 1))
            self.axes_.append(Vt.T * np.sqrt(1 - np.sqrt(kept)))
            size = self.n_windows * (singular**2 @ kept) / len(X)
            self.gains_.append(size**-0.5 if trace > rounding else 0.0)
        return self

    def transform(self, X: Floats) -> Floats:
        """The whitened spectra."""
        F = self._standardised(self._filtered(X))
        for window, axes, gain in zip(self._windows(F), self.axes_, self.gains_, strict=True):
            window -= multi_dot([window, axes, axes.T])
            window *= gain
        return F

    def _standardised(self, F: Floats) -> Floats:
        F = F - self.mean_
        return np.divide(F, self.scale_, out=F) if self.standardise else F

    def _filtered(self, X: Floats) -> Floats:
        F = standard_normal_variate(X) if self.snv else X
        if self.slope is None:
            return F
        return gaussian_filter1d(np.diff(F), self.slope * X.shape[1], axis=1, mode="nearest")

    def _windows(self, F: Floats) -> list[Floats]:
        # Cuts that mirror each other make the order of the bands irrelevant, up to one band.
        cuts = np.round(np.linspace(0, F.shape[1], self.n_windows + 1)[1:-1]).astype(int)
        return np.split(F, cuts, axis=1)


def default_terms(n_bands: int) -> list[Term]:
    """Linear and Matérn terms. Their views have unit size, so no length scale needs tuning."""
    linear, smooth = Linear(1.0, "fixed"), Matern32(2.0, "fixed")
    bands = WhitenedView(3e-4)
    if n_bands < _LEAST_BANDS:
        broad = WhitenedView(3e-2)
        return [
            Term("broad_linear", broad, linear),
            Term("fine_linear", bands, linear),
            Term("bands_smooth", bands, smooth),
        ]
    slope = WhitenedView(1e-2, slope=0.002, standardise=False)
    return [
        Term("broad_linear", WhitenedView(3e-2, standardise=False), linear),
        Term("fine_linear", WhitenedView(1e-4, standardise=False), linear),
        Term("windows_linear", WhitenedView(3e-3, n_windows=min(12, n_bands // 8)), linear),
        Term("bands_smooth", bands, smooth),
        Term("slope_linear", slope, linear),
        Term("slope_smooth", slope, smooth),
        Term("shape_linear", WhitenedView(3e-2, snv=True, slope=0.006), linear),
    ]
