"""Displays along the spectrum."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skhsi._estimators.band_groups import BandGroupTransformer
from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._solvers.bands.partition import stretches
from skhsi._solvers.bands.proximities import dissimilarity
from skhsi._spectral.wavelengths import band_columns, in_nanometres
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
    """

    spectra: dict[str, Floats]
    labels: Ints
    wavelengths: Floats | None = None

    @classmethod
    def from_estimator(
        cls,
        groups: BandGroupTransformer,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        wavelengths: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Show the mean of ``X``, or of each class in ``y``."""
        groups, spectra = _groups_and_spectra(groups, X)
        classes = np.full(len(spectra), "mean") if y is None else np.asarray(y)
        means = {str(c): spectra[classes == c].mean(axis=0) for c in np.unique(classes)}
        return cls(means, groups.labels_, _wavelengths(wavelengths, groups)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        x = _draw_curves(ax, self.spectra, self.wavelengths)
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
    wavelengths : ndarray of shape (n_bands,) or None
    """

    relevance: dict[str, Floats]
    wavelengths: Floats | None = None

    @classmethod
    def from_estimator(
        cls, model: Any, *, wavelengths: ArrayLike | None = None, ax: Axes | None = None
    ) -> Self:
        """Show a :class:`~skhsi.MultitaskGPRegressor`'s relevance, over the columns it sees."""
        _, gp = unwrap(model, MultitaskGPRegressor)
        curves = dict(zip(trait_labels(gp), np.atleast_2d(gp.band_relevance()), strict=True))
        outer = model if model.n_features_in_ == gp.n_features_in_ else gp
        return cls(curves, _wavelengths(wavelengths, outer)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        _draw_curves(ax, self.relevance, self.wavelengths)
        ax.axhline(1, color="0.5", linestyle="--", linewidth=1)
        ax.set(ylabel="Relevance", ylim=(0, None))


def _groups_and_spectra(model: Any, X: ArrayLike) -> tuple[BandGroupTransformer, Floats]:
    steps, groups = unwrap(model, BandGroupTransformer)
    return groups, validated(groups, transformed(steps, X), reset=False)


def _wavelengths(given: ArrayLike | None, estimator: Any) -> Floats | None:
    """In nm: those given, or else what the estimator knows."""
    known = given
    for name in ("wavelengths_", "wavelengths"):
        known = getattr(estimator, name, None) if known is None else known
    if known is None:
        bands = band_columns(getattr(estimator, "feature_names_in_", []))
        whole = bands and len(bands.positions) == estimator.n_features_in_
        return bands.wavelengths if bands and whole else None
    values = np.asarray(known, dtype=np.float64)
    if values.shape != (estimator.n_features_in_,):
        raise ValueError(f"{values.size} wavelengths do not fit {estimator.n_features_in_} bands.")
    return in_nanometres(values)


def _draw_curves(ax: Axes, curves: dict[str, Floats], wavelengths: Floats | None) -> Floats:
    """Draw lines that break at gaps in the wavelengths, and return each band's position."""
    count = len(next(iter(curves.values())))
    x = np.arange(count, dtype=np.float64) if wavelengths is None else wavelengths
    gaps = np.flatnonzero(np.diff(stretches(x, None))) + 1
    lines = [
        ax.plot(np.insert(x, gaps, np.nan), np.insert(curve, gaps, np.nan), linewidth=1.2)[0]
        for curve in curves.values()
    ]
    ax.legend(lines, list(curves), fontsize="small", ncols=1 + len(lines) // 9)
    ax.set_xlabel("Band" if wavelengths is None else "Wavelength (nm)")
    ax.margins(x=0)
    return x
