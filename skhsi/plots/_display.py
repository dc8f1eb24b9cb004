"""What all displays share."""

from typing import Any, Self

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text
from sklearn.utils.validation import check_is_fitted

from skhsi._estimators import wrappers
from skhsi._estimators.spectral_model import SpectralModel


class Display:
    """A drawing that keeps its data."""

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or in a new figure."""
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        without_formulas(self.ax_)
        return self

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def without_formulas(drawing: Artist) -> None:
    """Names are the user's text, even between dollar signs."""
    for text in drawing.findobj(Text):
        text.set_parse_math(False)


def unwrap(model: Any, kind: type) -> tuple[list[Any], Any]:
    """The fitted estimator at the end of any searches, pipelines and wrappers, after its steps."""
    check_is_fitted(model)
    steps, model, _ = wrappers.unwrap(model)
    if isinstance(model, SpectralModel):
        inner, model = unwrap(model, kind)
        steps += inner
    if not isinstance(model, kind):
        raise TypeError(f"This display needs a {kind.__name__}; got {type(model).__name__}.")
    return steps, model


def transformed(steps: list[Any], X: Any) -> Any:
    """``X`` as the estimator after these steps receives it."""
    for step in steps:
        X = step.transform(X)
    return X


def trait_labels(gp: Any) -> list[str]:
    """The names of a regressor's traits."""
    numbered = [f"y{task + 1}" for task in range(len(gp.task_correlations_))]
    return list(getattr(gp, "target_names_", numbered))
