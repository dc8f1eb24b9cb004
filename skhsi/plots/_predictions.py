"""Predicted against measured values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._utils import targets
from skhsi._utils.typing import Floats
from skhsi.metrics import masked_r2_score
from skhsi.plots._display import Display, trait_labels, transformed, unwrap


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
        """Predict held-out samples.

        ``y`` holds all traits, or one. ``task`` is by default the first that it holds.
        """
        steps, gp = unwrap(model, MultitaskGPRegressor)
        names, given = (
            trait_labels(gp),
            targets.trait_names(y) if hasattr(gp, "target_names_") else None,
        )
        first = given[0] if given else 0
        column = targets.position(first if task is None else task, len(names), names)
        if given and names[column] not in given:
            raise ValueError(f"y holds {given}, and not {names[column]!r}.")
        measured = targets.as_traits(y, "y")
        if given or measured.size > len(measured):
            shape = len(measured), len(names)
            measured = targets.aligned_traits(y, "y", shape, names if given else None)[:, column]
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
        """Show values of shape (n,), leaving out those that were not measured."""
        check_consistent_length(measured, predicted, lower, upper)
        columns = [targets.as_traits(values, "y") for values in (measured, predicted, lower, upper)]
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
