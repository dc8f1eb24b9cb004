"""The figure of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.metrics import ConfusionMatrixDisplay

from skhsi._utils.outputs import PathLike, replacing
from skhsi.plots._predictions import PredictionIntervalDisplay


def check_figure_name(path: PathLike) -> None:
    """Refuse a name that promises a format other than those written here."""
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"The name of a figure must end in .png, .pdf or .svg; got {path}.")


def save_evaluation(evaluation: Any, path: PathLike) -> None:
    """Save predicted against measured for each trait, or the confusion matrix.

    Parameters
    ----------
    evaluation : skhsi.campaigns.Evaluation
    path : path
        A ``.png``, ``.pdf`` or ``.svg`` file.
    """
    check_figure_name(path)
    report = evaluation.report
    figure = _traits(evaluation.predictions) if report is None else _confusion(report)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    with replacing(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:].lower(), dpi=150)


def _traits(predictions: Any) -> Figure:
    parts = predictions.groupby("trait", sort=False)
    columns = min(len(parts), 3)
    rows = -(-len(parts) // columns)
    figure = Figure((5.2 * columns, 4.4 * rows), layout="constrained")
    for number, (name, part) in enumerate(parts, start=1):
        ends = (part.get(end, part["predicted"]) for end in ("lower", "upper"))
        ax = figure.add_subplot(rows, columns, number)
        PredictionIntervalDisplay.from_predictions(
            part["measured"], part["predicted"], *ends, name=name, ax=ax
        )
    return figure


def _confusion(report: Any) -> Figure:
    side = float(np.clip(3 + 0.45 * len(report.names), 5, 20))
    figure = Figure((side, side), layout="constrained")
    ax = figure.add_subplot()
    ConfusionMatrixDisplay(report.confusion, display_labels=report.names).plot(
        include_values=len(report.names) <= 40, cmap="Blues", xticks_rotation="vertical", ax=ax,
        colorbar=False, values_format="d",
    )  # fmt: skip
    ax.set(xlabel="Predicted", ylabel="Reference", title=f"Overall accuracy {report.overall:.1%}")
    return figure
