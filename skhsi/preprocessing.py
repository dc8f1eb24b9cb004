"""Transformers that correct each spectrum on its own, and so cannot leak between samples."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.signal import savgol_filter
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar

from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.transforms import continuum, standard_normal_variate
from skhsi._utils.typing import Floats
from skhsi._utils.validation import input_names, validated
from skhsi._views.covariates import feature_names

__all__ = ["SNV", "ContinuumRemoval", "SavitzkyGolay"]


class _RowWise(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Check the parameters, and keep statistics of ``X`` for maps, but none of its spectra."""
        spectra = validated(self, X)
        self._correct(spectra[:1])
        self.training_summary_ = TrainingSummary.of(spectra)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Correct spectra of shape (n, n_bands)."""
        return self._correct(validated(self, X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The names of the input's columns."""
        return feature_names(self, input_names(self, input_features))

    def _correct(self, X: Floats) -> Floats:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class SNV(_RowWise):
    """The standard normal variate: each spectrum less its mean, over its standard deviation.

    It removes the gain and offset that scattering adds. A flat spectrum becomes zero.

    References
    ----------
    Barnes, Dhanoa and Lister 1989.

    Examples
    --------
    >>> SNV().fit_transform([[1, 3], [10, 50]])
    array([[-1.,  1.],
           [-1.,  1.]])
    """

    def _correct(self, X: Floats) -> Floats:
        return standard_normal_variate(X)


class SavitzkyGolay(_RowWise):
    """Smoothing or derivatives by local polynomials, through :func:`scipy.signal.savgol_filter`.

    Bands are taken as evenly spaced, and a derivative is per band.

    Parameters
    ----------
    window_length : int or None, default=None
        An odd number of bands. None takes 11, or all there is room for in a shorter spectrum.
    polyorder : int, default=2
        The degree of the polynomials.
    deriv : int, default=0
        The order of the derivative; 0 only smooths.

    References
    ----------
    Savitzky and Golay 1964.

    Examples
    --------
    >>> SavitzkyGolay(3, deriv=1).fit_transform([[1, 4, 9, 16]]).round(6)
    array([[2., 4., 6., 8.]])
    """

    def __init__(
        self, window_length: int | None = None, polyorder: int = 2, deriv: int = 0
    ) -> None:
        self.window_length = window_length
        self.polyorder = polyorder
        self.deriv = deriv

    def _correct(self, X: Floats) -> Floats:
        n_bands, window, degree = X.shape[1], self.window_length, self.polyorder
        check_scalar(degree, "polyorder", Integral, min_val=0)
        if window is None:
            window = min(11, n_bands - 1 + n_bands % 2)
            degree = min(degree, window - 1)
        check_scalar(window, "window_length", Integral, min_val=degree + 1)
        check_scalar(self.deriv, "deriv", Integral, min_val=0, max_val=degree)
        if window % 2 == 0 or window > n_bands:
            raise ValueError(
                f"window_length must be odd and fit into X, which has {n_bands} feature(s); "
                f"got {window}."
            )
        return savgol_filter(X, window, degree, self.deriv, axis=1)


class ContinuumRemoval(_RowWise):
    """Each reflectance spectrum divided by its upper convex hull.

    Shoulders become 1, and absorption features dip below. Where the hull is not positive, as in
    an all-zero pixel, the result is 1.

    Parameters
    ----------
    wavelengths : array-like of shape (n_bands,), optional
        In any order. Left out, the bands are taken as evenly spaced.

    References
    ----------
    Clark and Roush 1984.

    Examples
    --------
    >>> ContinuumRemoval().fit_transform([[0.2, 0.15, 0.4]]).round(6)
    array([[1. , 0.5, 1. ]])
    """

    def __init__(self, wavelengths: ArrayLike | None = None) -> None:
        self.wavelengths = wavelengths

    def _correct(self, X: Floats) -> Floats:
        given = np.arange(X.shape[1]) if self.wavelengths is None else self.wavelengths
        wavelengths = np.asarray(given, dtype=np.float64)
        if wavelengths.shape != X.shape[1:] or not np.isfinite(wavelengths).all():
            raise ValueError(f"wavelengths must be {X.shape[1]} finite numbers, one for each band.")
        hull = continuum(X, wavelengths)
        return np.divide(X, hull, out=np.ones_like(X), where=hull > 0)
