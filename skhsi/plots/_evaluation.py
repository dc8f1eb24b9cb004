"""The figure of an evaluation."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from skhsi._utils.outputs import PathLike, check_output, check_replaceable, replacing
from skhsi._utils.sampling import thinned
from skhsi.plots._display import without_formulas
from skhsi.plots._predictions import PredictionIntervalDisplay

# Each format's field for the program that made a file.
_MADE_BY = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}
_MOST_POINTS = 20_000
_MARK = "skhsi, with Matplotlib"


def check_figure_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Refuse, before the work, a figure that could not be written after it."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in _MADE_BY:
        raise ValueError(f"The name of a figure must end in .png, .pdf or .svg; got {path}.")
    check_replaceable(path, _is_earlier, overwrite)


def save_evaluation(evaluation: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Save predicted against measured for each trait, or the confusion matrix.

    Parameters
    ----------
    evaluation : skhsi.campaigns.Evaluation
    path : path
        A ``.png``, ``.pdf`` or ``.svg`` file.
    overwrite : bool, default=False
        Replace a file that is not an earlier figure of skhsi.
    """
    check_figure_output(path, (), overwrite)
    figure = evaluation_figure(evaluation)
    without_formulas(figure)
    ending, content = Path(path).suffix.lower(), io.BytesIO()
    figure.savefig(content, format=ending[1:], dpi=150, metadata={_MADE_BY[ending]: _MARK})
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def evaluation_figure(evaluation: Any) -> Figure:
    report = evaluation.report
    return _traits(evaluation.predictions) if report is None else _confusion(report)


def _is_earlier(path: Path) -> bool:
    """A document that includes our figure may repeat its mark, but has another producer."""
    content = path.read_bytes()
    producers = re.findall(rb"/Producer ?\((.{10})", content)
    return _MARK.encode() in content and set(producers) <= {b"Matplotlib"}


def _traits(predictions: Any) -> Figure:
    parts = predictions.groupby("trait", sort=False)
    columns = min(len(parts), 3)
    rows = -(-len(parts) // columns)
    figure = Figure((5.2 * columns, 4.4 * rows), layout="constrained")
    for number, (name, part) in enumerate(parts, start=1):
        part = thinned(part, _MOST_POINTS)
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
        colorbar=False, values_format=".0f",
    )  # fmt: skip
    ax.set(xlabel="Predicted", ylabel="Reference", title=f"Overall accuracy {report.overall:.1%}")
    return figure
