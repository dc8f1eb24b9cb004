"""The displays whose x axis is the spectrum, and a report's figures of that kind."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from skhsi._bands.partition import dissimilarity, stretches
from skhsi._bands.transformer import BandGroupTransformer
from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._spectral.transforms import standardised
from skhsi._spectral.units import NM, axis_label, axis_of, in_unit, unit_of
from skhsi._spectral.wavelengths import axis_of_all
from skhsi._spectral_model import band_names, unwrap
from skhsi._utils.groups import class_strata
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import validated
from skhsi._views.covariates import covariates_of
from skhsi.plots._displays import Display, find_estimator, trait_labels, transformed

_REPORT_FIGURE_SIZE = (9.5, 3.4)


@dataclass
class BandGroupsDisplay(Display):
    """Mean spectra, drawn over the band groups, which are shaded in alternating greys.

    Parameters
    ----------
    spectra : dict of ndarray of shape (n_bands,)
        The spectra, by the names that the legend shows.
    labels : ndarray of shape (n_bands,)
        The group of each band.
    wavelengths : ndarray of shape (n_bands,) or None
        In nm, unless they are Raman shifts.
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
        """Show the mean spectrum of ``X`` or, if ``y`` is given, that of each class.

        ``wavelengths``, in ``unit``, replace those that the transformer knows.
        """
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
        The group of each band.
    """

    dissimilarity: Floats
    labels: Ints

    @classmethod
    def from_estimator(
        cls, groups: BandGroupTransformer, X: ArrayLike, *, ax: Axes | None = None
    ) -> Self:
        """Compute the dissimilarity of the bands of ``X``, by the transformer's ``proximity``."""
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
    """How much each band matters for each trait. The dashed line at 1 marks an average band.

    Parameters
    ----------
    relevance : dict of ndarray of shape (n_bands,)
        Each trait's relevance, by the trait's name.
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
        """Show the ``band_relevance()`` of a :class:`~skhsi.MultitaskGPRegressor`.

        In a pipeline, the bands are the columns that the regressor receives from the steps before
        it. ``wavelengths``, in ``unit``, replace those that the model knows.
        """
        _, gp = find_estimator(model, MultitaskGPRegressor)
        curves = dict(zip(trait_labels(gp), np.atleast_2d(gp.band_relevance()), strict=True))
        return cls(curves, *_axis(wavelengths, unit, model, gp)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        draw_curves(ax, self.relevance, self.wavelengths, self.unit)
        ax.axhline(1, color="0.5", linestyle="--", linewidth=1)
        ax.set(ylabel="Relevance", ylim=(0, None))


def _groups_and_spectra(model: Any, X: ArrayLike) -> tuple[BandGroupTransformer, Floats]:
    steps, groups = find_estimator(model, BandGroupTransformer)
    return groups, validated(groups, transformed(steps, X), reset=False)


def _axis(
    given: ArrayLike | None, unit: str | None, model: Any, last: Any
) -> tuple[Floats | None, str]:
    """The wavelengths and unit of the bands that ``last``, the final step of ``model``, receives.

    They are the ones that are given, or else an estimator's own, or else parsed from column names.
    """
    # What the whole model knows of its bands applies only if its steps keep their number.
    same_bands = model.n_features_in_ == last.n_features_in_
    for estimator in [model, last] if same_bands else [last]:
        if given is None and (fitted := getattr(estimator, "wavelengths_", None)) is not None:
            if unit is None:
                return fitted, unit_of(estimator)
            given = in_unit(fitted, unit_of(estimator))
        given = getattr(estimator, "wavelengths", None) if given is None else given
    if given is None:
        named = model if same_bands and not covariates_of(last).positions else last
        return axis_of_all(band_names(named), unit) or (None, NM)
    n_bands = len(covariates_of(last).bands(last.n_features_in_))
    if np.shape(given) != (n_bands,):
        raise ValueError(f"{np.size(given)} wavelengths are given for {n_bands} bands.")
    return axis_of(given, unit)


def draw_curves(
    ax: Axes, curves: dict[str, Floats], wavelengths: Floats | None, unit: str
) -> Floats:
    """Draw curves that break at gaps in the wavelengths, and return each band's x coordinate."""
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


def spectra_figure(samples: Any) -> Figure:
    """The minimum, the maximum and three quantiles of each band of a training set."""
    spectra, wavelengths = _spectra_and_wavelengths(samples)
    least, low, median, high, most = np.quantile(spectra, [0, 0.05, 0.5, 0.95, 1], axis=0)
    curves = {"maximum": most, "95%": high, "median": median, "5%": low, "minimum": least}
    figure = Figure(_REPORT_FIGURE_SIZE, layout="constrained")
    ax = figure.add_subplot(ylabel="Value")
    ax.set_prop_cycle(color=["0.7", "#7fb1d6", "#12496e", "#7fb1d6", "0.7"])
    draw_curves(ax, curves, wavelengths, samples.bands.unit)
    return figure


def relevance_figure(model: Any, samples: Any) -> tuple[Figure, str]:
    """A figure of how much each band matters, and its caption.

    Only skhsi's regressor, without steps before it, gives the relevance of the original bands. For
    any other model the figure shows each band's correlation with the target.
    """
    figure = Figure(_REPORT_FIGURE_SIZE, layout="constrained")
    ax, (steps, final, _) = figure.add_subplot(), unwrap(model)
    average = "Bands above the dashed line matter more than the average band."
    if isinstance(final, MultitaskGPRegressor) and not steps:
        BandRelevanceDisplay.from_estimator(model, ax=ax)
        return figure, (
            "The square root of each band's share in the variance of the model's predictions, "
            f"scaled like the VIP scores of PLS. {average}"
        )
    spectra, wavelengths = _spectra_and_wavelengths(samples)
    if samples.has_traits:
        curves = {
            name: _band_correlations(spectra[y.notna()], y.dropna().to_numpy()[:, None])
            for name, y in samples.y.items()
        }
    else:
        classes = class_strata(np.unique(samples.y, return_inverse=True)[1])
        curves = {"classes": _band_correlations(spectra, classes.astype(float))}
    BandRelevanceDisplay(curves, wavelengths, samples.bands.unit).plot(ax)
    return figure, (
        "The strength of the correlation between each band alone and the target, relative to that "
        f"of the average band. It describes the data, and not the model. {average}"
    )


def _spectra_and_wavelengths(samples: Any) -> tuple[Floats, Floats | None]:
    """A training set's good bands, without the spatial features that may follow them in X."""
    good, wavelengths = samples.bands.good, samples.bands.wavelengths
    return samples.X[:, : good.sum()], None if wavelengths is None else wavelengths[good]


def _band_correlations(spectra: Floats, targets: Floats) -> Floats:
    """Each band's multiple correlation with the targets, scaled to a mean square of 1."""
    if not len(spectra):
        return np.zeros(spectra.shape[1])
    centred = targets - targets.mean(axis=0)
    squares = np.sum((centred @ np.linalg.lstsq(centred, standardised(spectra))[0]) ** 2, axis=0)
    return np.sqrt(squares / (squares.mean() or 1.0))
