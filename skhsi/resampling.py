"""Bring spectra to another instrument's bands, and drop the bands that water vapour absorbs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhsi._spectral.resampling import band_weights
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.units import (
    RAMAN,
    Axis,
    axis_of,
    check_optical,
    describe,
    held_widths,
    unit_of,
)
from skhsi._spectral.wavelengths import axis_of_all
from skhsi._utils.typing import Bools, Floats
from skhsi._utils.validation import input_names, label_text, validated
from skhsi._views.covariates import feature_names

__all__ = ["WATER_BANDS", "SpectralResampler", "WaterBandRemover"]

#: The ranges, in nm, in which the atmosphere lets too little sunlight through.
WATER_BANDS = ((1340.0, 1460.0), (1790.0, 1960.0))


class SpectralResampler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Resample spectra linearly, or through the Gaussian response of each new band.

    With a width, band j is ∫ x(λ) g_j(λ) dλ / ∫ g_j(λ) dλ, where
    g_j(λ) = exp(−4 ln 2 (λ − λ_j)² / FWHM_j²). A target outside the source's range, or in one of
    its gaps, is an error.

    Parameters
    ----------
    target : array-like of shape (n_target,)
        The new wavelengths, in any order.
    fwhm : float or array-like of shape (n_target,), optional
        Their full widths at half maximum, in the same unit. Without it, and for a band narrower
        than 1.5 steps of the source, interpolation is linear.
    wavelengths : array-like of shape (n_bands,), optional
        The wavelengths of ``X``, in any order, or the first and last of evenly spaced ones. By
        default its column names give them.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        That of ``target``, ``fwhm`` and ``wavelengths``. By default they are in nm or µm, by their
        size, and column names are in the unit that they give. Raman shifts stay Raman shifts.
    max_gap : float, optional
        The widest step, in nm or of Raman shift, to interpolate across. By default 1.5 times the
        steps nearby.

    Attributes
    ----------
    wavelengths_, target_ : ndarray
        The source and target wavelengths in nm, or Raman shifts.
    unit_ : str
        The unit that the wavelengths of ``X`` came in.
    fwhm_ : ndarray or None
        As ``target_``.
    weights_ : sparse array of shape (n_target, n_bands)
    training_summary_, output_summary_ : TrainingSummary
        Statistics of the training spectra before and after this step, by which a pipeline that
        starts here can make a map. They hold none of the spectra.

    Examples
    --------
    >>> SpectralResampler([505, 515], wavelengths=[520, 510, 500]).fit_transform([[5, 3, 1]])
    array([[2., 4.]])
    """

    def __init__(
        self,
        target: ArrayLike,
        *,
        fwhm: ArrayLike | None = None,
        wavelengths: ArrayLike | None = None,
        unit: str | None = None,
        max_gap: float | None = None,
    ) -> None:
        self.target = target
        self.fwhm = fwhm
        self.wavelengths = wavelengths
        self.unit = unit
        self.max_gap = max_gap

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Work out the weights, which depend on the bands of ``X`` and not on its values."""
        spectra = validated(self, X)
        source, unit = _axis_of(self)
        numbers = np.asarray(self.target, dtype=np.float64)
        if numbers.ndim != 1 or not numbers.size:
            raise ValueError(f"target must list wavelengths; got {self.target!r}.")
        target, shown = axis_of(numbers, RAMAN if unit == RAMAN else self.unit)
        fwhm = None if self.fwhm is None else np.asarray(self.fwhm, dtype=np.float64)
        if fwhm is not None:
            if fwhm.shape not in ((), target.shape) or not (np.isfinite(fwhm) & (fwhm > 0)).all():
                raise ValueError("fwhm must be one positive width, or one for each target.")
            fwhm = held_widths(np.full(target.shape, fwhm), numbers, shown)
        weights, covered = band_weights(source, target, target_fwhm=fwhm, max_gap=self.max_gap)
        if not covered.all():
            raise ValueError(
                f"The {len(source)} feature(s) of X ({describe(source, unit)}) do not cover "
                f"{describe(target, shown, ~covered)}. Drop those targets or, to interpolate "
                "across a gap, set max_gap."
            )
        self.wavelengths_, self.target_, self.weights_ = source, target, weights
        self.unit_, self.fwhm_, self.training_summary_ = unit, fwhm, TrainingSummary.of(spectra)
        self.output_summary_ = TrainingSummary.of(self._at_new_bands(spectra))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The spectra at the target wavelengths, of shape (n_samples, n_target)."""
        check_is_fitted(self)
        return self._at_new_bands(validated(self, X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The target wavelengths in nm, or names such as "1600 raman"."""
        input_names(self, input_features)  # Checks them.
        ending = " raman" if unit_of(self) == RAMAN else ""
        names = [label_text(value) + ending for value in self.target_]
        return feature_names(self, np.array(names, dtype=object))

    def _at_new_bands(self, spectra: Floats) -> Floats:
        return spectra @ self.weights_.T


class WaterBandRemover(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Drop the bands within some ranges of wavelength, by default those of water vapour.

    Parameters
    ----------
    ranges : sequence of (low, high), default=WATER_BANDS
        In nm, ends included. The dropped bands may hold NaN.
    wavelengths : array-like of shape (n_bands,), optional
        The wavelengths of ``X``, or the first and last of evenly spaced ones. By default its
        column names give them.
    unit : {"nm", "um", "cm-1"}, optional
        That of those wavelengths, if it is not nm or µm and no column name gives it.

    Attributes
    ----------
    wavelengths_ : ndarray of shape (n_bands,)
        In nm.
    unit_ : str
        The unit that they came in.
    kept_ : ndarray of bool of shape (n_bands,)
    training_summary_, output_summary_ : TrainingSummary
        Statistics of the training spectra before and after this step, by which a pipeline that
        starts here can make a map. They hold none of the spectra.

    Examples
    --------
    >>> WaterBandRemover(wavelengths=[1300, 1400, 1500]).fit_transform([[1, 2, 3]])
    array([[1., 3.]])
    """

    def __init__(
        self,
        ranges: Sequence[tuple[float, float]] = WATER_BANDS,
        *,
        wavelengths: ArrayLike | None = None,
        unit: str | None = None,
    ) -> None:
        self.ranges = ranges
        self.wavelengths = wavelengths
        self.unit = unit

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the bands to keep, whatever the values of ``X``."""
        spectra = validated(self, X, ensure_all_finite=False)
        wavelengths, unit = _axis_of(self)
        check_optical(unit, "Dropping water bands", "X")
        kept = ~within(wavelengths, self.ranges)
        if not kept.any():
            raise ValueError(
                f"Every band ({describe(wavelengths, unit)}) lies within {self.ranges} nm."
            )
        self.wavelengths_, self.unit_, self.kept_ = wavelengths, unit, kept
        self.training_summary_ = TrainingSummary.of(spectra)
        self.output_summary_ = TrainingSummary.of(self._at_new_bands(spectra))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The kept bands of ``X``."""
        check_is_fitted(self)
        return self._at_new_bands(validated(self, X, reset=False, ensure_all_finite=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The names of the kept bands."""
        return feature_names(self, input_names(self, input_features)[self.kept_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _at_new_bands(self, spectra: Floats) -> Floats:
        return spectra[:, self.kept_]


def within(wavelengths: Floats, ranges: Sequence[tuple[float, float]]) -> Bools:
    """Which wavelengths lie in any of the ranges, ends included."""
    ends = np.asarray(ranges, dtype=np.float64)
    if ends.size and (ends.ndim != 2 or ends.shape[1] != 2 or (ends < 100).any()):
        raise ValueError(f"ranges must be pairs of wavelengths in nm; got {ranges!r}.")
    low, high = np.sort(ends.reshape(-1, 2)).T[:, :, None]
    return np.any((low <= wavelengths) & (wavelengths <= high), axis=0)


def _axis_of(transformer: Any) -> Axis:
    n_bands = transformer.n_features_in_
    if transformer.wavelengths is None:
        axis = axis_of_all(getattr(transformer, "feature_names_in_", []), transformer.unit)
        if axis is None:
            raise ValueError("Set wavelengths, or name every column of X by its wavelength.")
        return axis
    wavelengths = np.asarray(transformer.wavelengths, dtype=np.float64)
    if wavelengths.shape == (2,):
        wavelengths = np.linspace(wavelengths[0], wavelengths[1], n_bands)
    if wavelengths.shape != (n_bands,):
        raise ValueError(f"X has {n_bands} bands, but wavelengths has shape {wavelengths.shape}.")
    return axis_of(wavelengths, transformer.unit)
