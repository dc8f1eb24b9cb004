"""What all displays share, and the displays of a model's weights, its predictions and its maps."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral_model import SpectralModel, unwrap
from skhsi._utils import validation
from skhsi._utils.extras import needing
from skhsi._utils.typing import Floats
from skhsi.metrics import masked_r2_score

_MAX_MAP_SIDE = 2000


class Display:
    """A plot that keeps its data, so that it can be drawn again. Subclasses implement ``_draw``."""

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        disable_mathtext(self.ax_)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def disable_mathtext(drawing: Artist) -> None:
    """Show users' names as they are. Matplotlib would parse text between dollar signs as maths."""
    for text in drawing.findobj(Text):
        text.set_parse_math(False)


def find_estimator(model: Any, kind: type) -> tuple[list[Any], Any]:
    """Find the fitted estimator of class ``kind`` inside any searches, pipelines and wrappers.

    Returns the transformers that come before it, and the estimator.
    """
    check_is_fitted(model)
    steps, model, _ = unwrap(model)
    if isinstance(model, SpectralModel):
        inner, model = find_estimator(model, kind)
        steps += inner
    if not isinstance(model, kind):
        raise TypeError(f"This display needs a {kind.__name__}; got {type(model).__name__}.")
    return steps, model


def transformed(steps: list[Any], X: Any) -> Any:
    """Pass ``X`` through the transformers that :func:`unwrap` returned."""
    for step in steps:
        X = step.transform(X)
    return X


def trait_labels(gp: Any) -> list[str]:
    """The names of a regressor's traits, or y1, y2, ... if it was fitted without names."""
    numbered = [f"y{task + 1}" for task in range(len(gp.task_correlations_))]
    return list(getattr(gp, "target_names_", numbered))


@dataclass
class KernelWeightsDisplay(Display):
    """A bar for the weight of each kernel.

    Parameters
    ----------
    weights : ndarray of shape (n_kernels,)
    names : list of str
    """

    weights: Floats
    names: list[str]

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Axes | None = None) -> Self:
        """Show the weights of an :class:`~skhsi.LpMKLClassifier`.

        A term with one kernel for each spectral window, such as ``slope_linear[0]`` and
        ``slope_linear[1]``, gets a single bar with the sum of their weights.
        """
        _, classifier = find_estimator(model, LpMKLClassifier)
        sums: dict[str, float] = {}
        for name, weight in zip(classifier.kernel_names_, classifier.weights_, strict=True):
            term = re.sub(r"\[\d+\]$", "", name)
            sums[term] = sums.get(term, 0.0) + weight
        return cls(np.array(list(sums.values())), list(sums)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.barh(range(len(self.names)), self.weights, tick_label=self.names)
        ax.invert_yaxis()
        ax.set_xlabel("Kernel weight")


@dataclass
class TaskCorrelationDisplay(Display):
    """The learned correlations between traits.

    Parameters
    ----------
    correlations : ndarray of shape (n_tasks, n_tasks)
    names : list of str
    """

    correlations: Floats
    names: list[str]

    @classmethod
    def from_estimator(cls, model: Any, *, ax: Axes | None = None) -> Self:
        """Show the ``task_correlations_`` of a :class:`~skhsi.MultitaskGPRegressor`."""
        _, gp = find_estimator(model, MultitaskGPRegressor)
        return cls(gp.task_correlations_, trait_labels(gp)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        image = ax.imshow(self.correlations, cmap="RdBu_r", vmin=-1, vmax=1)
        ax.figure.colorbar(image, ax=ax, label="Correlation")
        ax.set_xticks(range(len(self.names)), self.names, rotation=45, ha="right")
        ax.set_yticks(range(len(self.names)), self.names)
        for (row, column), value in np.ndenumerate(self.correlations):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size="small")


@dataclass
class PredictionIntervalDisplay(Display):
    """One trait's predictions and their intervals, against its measured values.

    Parameters
    ----------
    measured, predicted, lower, upper : ndarray of shape (n,)
    name : str
    """

    measured: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    name: str = ""

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        task: int | str | None = None,
        coverage: float = 0.9,
        ax: Axes | None = None,
    ) -> Self:
        """Show a :class:`~skhsi.MultitaskGPRegressor`'s predictions for held-out samples.

        ``y`` holds the measured values of all traits, or of one. ``task`` is the name or position
        of the trait to show, by default the first in ``y``. ``coverage`` is that of the intervals.
        """
        steps, gp = find_estimator(model, MultitaskGPRegressor)
        names = trait_labels(gp)
        given = validation.trait_names(y) if hasattr(gp, "target_names_") else None
        first = given[0] if given else 0
        column = validation.position(first if task is None else task, len(names), names)
        if given and names[column] not in given:
            raise ValueError(f"y holds the traits {given}, but not {names[column]!r}.")
        measured = validation.as_traits(y, "y")
        has_several_columns = measured.size > len(measured)
        if given or has_several_columns:
            shape = len(measured), len(names)
            measured = validation.aligned_traits(y, "y", shape, names if given else None)[:, column]
        X = transformed(steps, X)
        tables = [gp.predict(X), *gp.predict_interval(X, coverage)]
        predicted, lower, upper = (table.reshape(len(table), -1)[:, column] for table in tables)
        return cls.from_predictions(
            measured.ravel(), predicted, lower, upper, name=names[column], ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        measured: ArrayLike,
        predicted: ArrayLike,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        name: str = "",
        ax: Axes | None = None,
    ) -> Self:
        """Show arrays of shape (n,). Samples whose measured value is NaN are left out."""
        check_consistent_length(measured, predicted, lower, upper)
        columns = [
            validation.as_traits(values, "y") for values in (measured, predicted, lower, upper)
        ]
        y, mean, low, high = (values[~np.isnan(columns[0])] for values in columns)
        return cls(y, mean, low, high, name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        y = self.measured
        inside = (self.lower <= y) & (y <= self.upper)
        has_interval = bool((self.lower < self.upper).any())
        colours = np.where(inside | (not has_interval), "C0", "C3").tolist()
        within = f", {inside.mean():.0%} within their interval" if has_interval else ""
        ax.vlines(y, self.lower, self.upper, colors=colours, alpha=0.35, linewidth=1)
        ax.scatter(y, self.predicted, c=colours, s=12)
        ax.axline((y.mean(), y.mean()), slope=1, color="0.4", linewidth=1)
        error = np.sqrt(np.mean((self.predicted - y) ** 2))
        ax.set(
            xlabel=f"Measured {self.name}",
            ylabel=f"Predicted {self.name}",
            title=f"R² {masked_r2_score(y, self.predicted):.2f}, RMSE {error:.3g}{within}",
        )


@dataclass
class MapDisplay(Display):
    """A trait with a colour bar, or classes with a legend. No-data stays blank.

    Parameters
    ----------
    values : array of shape (height, width)
        Masked or NaN where there is no data.
    name : str
    classes : dict, optional
        For each class value, its name and its matplotlib colour.
    transform : affine.Affine, optional
        It maps a column and a row to map coordinates.
    limits : pair of float, optional
        The ends of the colour scale. By default, the 1st and the 99th percentile of the values.
    """

    values: Any
    name: str = ""
    classes: dict[int, tuple[str, Any]] = field(default_factory=dict)
    transform: Any = None
    limits: tuple[float, float] | None = None

    @classmethod
    def from_file(
        cls, path: str | os.PathLike, band: str | None = None, *, ax: Axes | None = None
    ) -> Self:
        """Show a band of a map from :func:`~skhsi.predict_image`: the first, or one by name.

        A large map is reduced to 2,000 pixels a side. This needs the ``files`` extra too.
        """
        with needing("files"):
            from skhsi.io._rasters.maps import read_preview
        return cls(*read_preview(path, band, _MAX_MAP_SIDE)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        values = np.ma.masked_invalid(self.values)
        if self.classes:
            picture, key = np.zeros((*values.shape, 4)), []
            for value, (name, colour) in self.classes.items():
                picture[(values == value).filled(False)] = to_rgba(colour)
                key.append(Patch(color=colour, label=name))
            image = ax.imshow(picture, interpolation="nearest")
            names = [name for name, _ in self.classes.values()]
            place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
            ax.legend(key, names, ncols=1 + (len(key) - 1) // 30, fontsize="small", **place)
        else:
            # A few extreme pixels must not use up the whole colour scale.
            low, high = np.percentile(values.compressed(), [1, 99]) if values.count() else (0, 1)
            low, high = self.limits or (low, high)
            image = ax.imshow(values, vmin=low, vmax=high, interpolation="nearest")
            # An arrow says that there are values beyond that end, which a bound rules out.
            any_below = (values < low).filled(False).any()
            any_above = (values > high).filled(False).any()
            if any_below:
                extend = "both" if any_above else "min"
            else:
                extend = "max" if any_above else "neither"
            ax.figure.colorbar(image, ax=ax, extend=extend)
        ax.set_title(self.name)
        if self.transform is not None:
            height, width = values.shape
            to_map = Affine2D(np.reshape(self.transform, (3, 3)))
            image.set(extent=(0, width, height, 0), transform=to_map + ax.transData)
            x, y = to_map.transform([(0, 0), (width, 0), (0, height), (width, height)]).T
            ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
            ax.ticklabel_format(useOffset=False, style="plain")
            ax.locator_params(nbins=4)
