"""Displays of what a model has learned."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._estimators.mkl.classifier import LpMKLClassifier
from skhsi._utils.typing import Floats
from skhsi.plots._display import Display, trait_labels, unwrap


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

        The windows of a term, such as ``slope_linear[3]``, are summed into one bar.
        """
        _, classifier = unwrap(model, LpMKLClassifier)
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
        _, gp = unwrap(model, MultitaskGPRegressor)
        return cls(gp.task_correlations_, trait_labels(gp)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        image = ax.imshow(self.correlations, cmap="RdBu_r", vmin=-1, vmax=1)
        ax.figure.colorbar(image, ax=ax, label="Correlation")
        ax.set_xticks(range(len(self.names)), self.names, rotation=45, ha="right")
        ax.set_yticks(range(len(self.names)), self.names)
        for (row, column), value in np.ndenumerate(self.correlations):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size="small")
