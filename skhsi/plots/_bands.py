"""Displays along the spectrum."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skhsi._compose.covariates import covariates_of
from skhsi._estimators.band_groups import BandGroupTransformer
from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._estimators.spectral_model import band_names
from skhsi._solvers.bands.partition import stretches
from skhsi._solvers.bands.proximities import dissimilarity
from skhsi._spectral.units import NM, axis_label, axis_of, in_unit, unit_of
from skhsi._spectral.wavelengths import axis_of_all
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import validated
from skhsi.plots._display import Display, trait_labels, transformed, unwrap


@dataclass
class BandGroupsDisplay(Display):
    """Mean spectra over the band groups, which are shaded in turn.

    Parameters
    ----------
    spectra : dict of ndarray of shape (n_bands,)
        By the name that the legend shows.
    labels : ndarray of shape (n_bands,)
    wavelengths : ndarray of shape (n_bands,) or None
        In nm, or Raman shifts.
    unit : {"nm", "um", "cm-1", "raman"}, default="nm"
        The unit to show them in.
    """

    spectra: dict[str, Floats]
    labels: Ints
    wavelengths: Floats | None = None
    unit: str = NM

    @classmethod
    def from_estimator(
        cls,
        groups: BandGroupTransformer,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        wavelengths: ArrayLike | None = None,
        unit: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Show the mean of ``X``, or of each class in ``y``. ``unit`` is the wavelengths'."""
        fitted, spectra = _groups_and_spectra(groups, X)
        classes = np.full(len(spectra), "mean") if y is None else np.asarray(y)
        means = {str(c): spectra[classes == c].mean(axis=0) for c in np.unique(classes)}
        return cls(means, fitted.labels_, *_axis(wavelengths, unit, groups, fitted)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        x = draw_curves(ax, self.spectra, self.wavelengths, self.unit)
        half = np.median(np.abs(np.diff(x))) / 2 if len(x) > 1 else 0.5
        for group in np.unique(self.labels):
            inside, shade = x[self.labels == group], ("0.85", "0.95")[group % 2]
            ax.axvspan(inside.min() - half, inside.max() + half, color=shade, linewidth=0, zorder=0)
        ax.set_ylabel("Mean value")


@dataclass
class ProximityDisplay(Display):
    """The dissimilarity of every pair of bands, with the groups outlined on its diagonal.

    Parameters
    ----------
    dissimilarity : ndarray of shape (n_bands, n_bands)
    labels : ndarray of shape (n_bands,)
    """

    dissimilarity: Floats
    labels: Ints

    @classmethod
    def from_estimator(
        cls, groups: BandGroupTransformer, X: ArrayLike, *, ax: Axes | None = None
    ) -> Self:
        """Measure ``X`` by the transformer's own proximity."""
        groups, spectra = _groups_and_spectra(groups, X)
        return cls(dissimilarity(spectra, groups.proximity), groups.labels_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.figure.colorbar(ax.imshow(self.dissimilarity), ax=ax, label="Dissimilarity")
        _, starts, sizes = np.unique(self.labels, return_index=True, return_counts=True)
        for a, b in zip(starts - 0.5, starts + sizes - 0.5, strict=True):
            ax.plot([a, b, b, a, a], [a, a, b, b, a], color="white", linewidth=1)
        ax.set(xlabel="Band", ylabel="Band")


@dataclass
class BandRelevanceDisplay(Display):
    """How much each wavelength matters for each trait. Above the dashes is more than average.

    Parameters
    ----------
    relevance : dict of ndarray of shape (n_bands,)
        By trait.
    wavelengths, unit
        As in :class:`BandGroupsDisplay`.
    """

    relevance: dict[str, Floats]
    wavelengths: Floats | None = None
    unit: str = NM

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        *,
        wavelengths: ArrayLike | None = None,
        unit: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Show a :class:`~skhsi.MultitaskGPRegressor`'s relevance, over the columns it sees."""
        _, gp = unwrap(model, MultitaskGPRegressor)
        curves = dict(zip(trait_labels(gp), np.atleast_2d(gp.band_relevance()), strict=True))
        return cls(curves, *_axis(wavelengths, unit, model, gp)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        draw_curves(ax, self.relevance, self.wavelengths, self.unit)
        ax.axhline(1, color="0.5", linestyle="--", linewidth=1)
        ax.set(ylabel="Relevance", ylim=(0, None))


def _groups_and_spectra(model: Any, X: ArrayLike) -> tuple[BandGroupTransformer, Floats]:
    steps, groups = unwrap(model, BandGroupTransformer)
    return groups, validated(groups, transformed(steps, X), reset=False)


def _axis(
    given: ArrayLike | None, unit: str | None, model: Any, last: Any
) -> tuple[Floats | None, str]:
    """The axis that is given, or else what the model knows of the columns that ``last`` takes."""
    whole = model.n_features_in_ == last.n_features_in_
    for estimator in [model, last] if whole else [last]:
        if given is None and (held := getattr(estimator, "wavelengths_", None)) is not None:
            if unit is None:
                return held, unit_of(estimator)
            given = in_unit(held, unit_of(estimator))
        given = getattr(estimator, "wavelengths", None) if given is None else given
    if given is None:
        named = model if whole and not covariates_of(last).positions else last
        return axis_of_all(band_names(named), unit) or (None, NM)
    n_bands = len(covariates_of(last).bands(last.n_features_in_))
    if np.shape(given) != (n_bands,):
        raise ValueError(f"{np.size(given)} wavelengths do not fit {n_bands} bands.")
    return axis_of(given, unit)


def draw_curves(
    ax: Axes, curves: dict[str, Floats], wavelengths: Floats | None, unit: str
) -> Floats:
    """Draw lines that break at gaps in the wavelengths, and return each band's position."""
    count = len(next(iter(curves.values())))
    x = np.arange(count, dtype=np.float64) if wavelengths is None else in_unit(wavelengths, unit)
    gaps = np.flatnonzero(np.diff(stretches(x, None))) + 1
    lines = [
        ax.plot(np.insert(x, gaps, np.nan), np.insert(curve, gaps, np.nan), linewidth=1.2)[0]
        for curve in curves.values()
    ]
    ax.legend(lines, list(curves), fontsize="small", ncols=1 + len(lines) // 9)
    ax.set_xlabel("Band" if wavelengths is None else axis_label(unit))
    ax.margins(x=0)
    return x
