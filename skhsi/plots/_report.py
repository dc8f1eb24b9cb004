"""Save an evaluation as one figure, or as a report.

A report is a single web page. It embeds its images and its style, and runs no script. All text from
the user's files is escaped, and a content security policy stops the page from loading anything.
"""

import base64
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from html import escape
from importlib.metadata import version
from importlib.resources import files
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from skhsi._utils.log import how_many, listed
from skhsi._utils.outputs import PathLike, check_output, check_replaceable, replacing
from skhsi._utils.sampling import subsampled
from skhsi.plots._bands import relevance_figure, spectra_figure
from skhsi.plots._displays import PredictionIntervalDisplay, disable_mathtext

# For each format of figure, the metadata field that names the program which made the file.
_CREATOR_FIELDS = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}
_MAX_POINTS = 20_000
_CREATOR = "skhsi, with Matplotlib"

_PAGE_START = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="skhsi">\n'
_CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_SUSPECTS = 200
_DEFINITIONS = {
    "R2": "R² = 1 − SS_res / SS_tot: one minus the sum of squared errors, divided by the sum of "
    "squared deviations of the measured values from their mean. 1 is perfect, and 0 is no better "
    "than predicting the mean.",
    "RMSE": "Root mean squared error, in the unit of the trait.",
    "PLS R2": "R² of partial least squares (PLS) regression on the same samples, for comparison.",
    "PLS RMSE": "RMSE of that PLS regression. Its pretreatment and its number of components were "
    "chosen by an inner cross-validation.",
    "bias": "Mean of predicted minus measured.",
    "SEP": "Standard error of prediction: the standard deviation of the errors, which excludes the "
    "bias.",
    "slope": "Slope of the least-squares line of measured against predicted values. Ideally 1.",
    "RPD": "Ratio of performance to deviation: the standard deviation of the measured values, "
    "divided by the RMSE.",
    "RPIQ": "Ratio of performance to interquartile range: the interquartile range of the measured "
    "values, divided by the RMSE.",
    "in 90% interval": "Fraction of the measured values that lie inside their 90% prediction "
    "interval. Ideally 0.9.",
    "censored": "Number of values that are only known to lie below or above a limit.",
    "right side": "Fraction of those that are predicted on the stated side of their limit.",
    "overall accuracy": "Fraction of the samples that were classified correctly.",
    "95% from": 'This column and "to" are the ends of the 95% confidence interval of the overall '
    "accuracy.",
    "mean class accuracy": "Fraction of each class that was classified correctly, averaged over "
    "the classes.",
    "kappa": "Cohen's kappa = (accuracy − chance accuracy) / (1 − chance accuracy). 1 is perfect, "
    "and 0 is no better than chance.",
    "confidence minus accuracy": "Mean probability of the predicted class, minus the overall "
    "accuracy. Ideally 0. It is positive if the model is too sure.",
    "in 90% set": "Fraction of the samples whose true class is in their 90% set. Ideally "
    "0.9, or the accuracy if that is higher.",
    "classes in a set": "Mean size of those sets.",
    "producer's accuracy": "Fraction of the true members of a class that were predicted as that "
    "class (recall).",
    "user's accuracy": "Fraction of the predictions of a class that are correct (precision).",
    "mapped area": "Area that the map gives to the class.",
    "area": "Estimate of the true area of the class, corrected for the errors of the map.",
    "score": "Distance from what is expected, in standard deviations.",
    "gross": "Whether it should be checked first: a lab value that is far from what is expected, "
    "or a scan that looks like a white reference, a dark scan or a saturated one. A rare surface, "
    "such as water, can look so too.",
    "left_out": "Whether the model was fitted without it.",
}


def check_figure_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Check that a figure can be written to this path, before the work of the evaluation."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in _CREATOR_FIELDS:
        raise ValueError(f"The name of a figure must end in .png, .pdf or .svg; got {path}.")
    check_replaceable(path, _is_earlier_figure, overwrite)


def save_evaluation(evaluation: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Save a plot of predicted against measured values for each trait, or the confusion matrix.

    Parameters
    ----------
    evaluation : skhsi.campaigns.Evaluation
    path : path
        A ``.png``, ``.pdf`` or ``.svg`` file.
    overwrite : bool, default=False
        Whether to replace an existing file even if it is not an earlier figure of skhsi.
    """
    check_figure_output(path, (), overwrite)
    figure = _evaluation_figure(evaluation)
    disable_mathtext(figure)
    ending, content = Path(path).suffix.lower(), io.BytesIO()
    figure.savefig(
        content, format=ending[1:], dpi=150, metadata={_CREATOR_FIELDS[ending]: _CREATOR}
    )
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def _evaluation_figure(evaluation: Any) -> Figure:
    report = evaluation.report
    return _traits_figure(evaluation.predictions) if report is None else _confusion_figure(report)


def _is_earlier_figure(path: Path) -> bool:
    """Whether skhsi made a file.

    A user's PDF that includes our figure may name skhsi as a creator too, but then its producer is
    not only Matplotlib.
    """
    content = path.read_bytes()
    producers = re.findall(rb"/Producer ?\((.{10})", content)
    return _CREATOR.encode() in content and set(producers) <= {b"Matplotlib"}


def _traits_figure(predictions: Any) -> Figure:
    parts = predictions.groupby("trait", sort=False)
    columns = min(len(parts), 3)
    rows = int(np.ceil(len(parts) / columns))
    figure = Figure((5.2 * columns, 4.4 * rows), layout="constrained")
    for number, (name, part) in enumerate(parts, start=1):
        part = subsampled(part, _MAX_POINTS)
        ax = figure.add_subplot(
            rows, columns, number, xlabel=f"Measured {name}", ylabel=f"Predicted {name}"
        )
        if len(own := _uncensored(part)):
            # A model without intervals gets ones of zero width, which are not drawn.
            ends = (own.get(end, own["predicted"]) for end in ("lower", "upper"))
            PredictionIntervalDisplay.from_predictions(
                own["measured"], own["predicted"], *ends, name=name, ax=ax
            )
        if len(own) < len(part):
            for side, marker, label in (-1, "<", "below this limit"), (1, ">", "above this limit"):
                if len(limits := part[part["censored"] == side]):
                    places = limits["measured"], limits["predicted"]
                    ax.scatter(*places, s=16, c="0.45", marker=marker, label=label)
            ax.legend()
    return figure


def _uncensored(predictions: Any) -> Any:
    return predictions[predictions["censored"] == 0] if "censored" in predictions else predictions


def _confusion_figure(report: Any) -> Figure:
    side = float(np.clip(3 + 0.45 * len(report.names), 5, 20))
    figure = Figure((side, side), layout="constrained")
    ax = figure.add_subplot()
    ConfusionMatrixDisplay(report.confusion, display_labels=report.names).plot(
        include_values=len(report.names) <= 40, cmap="Blues", xticks_rotation="vertical", ax=ax,
        colorbar=False, values_format=".0f",
    )  # fmt: skip
    ax.set(xlabel="Predicted", ylabel="Reference", title=f"Overall accuracy {report.overall:.1%}")
    return figure


def check_report_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Check that a report can be written to this path, before the work of the evaluation."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The name of a report must end in .html; got {path}.")
    check_replaceable(
        path, lambda own: own.read_bytes().startswith(_PAGE_START.encode()), overwrite
    )


def save_report(
    evaluation: Any, path: PathLike, *, command: str | None = None, overwrite: bool = False
) -> None:
    """Write an evaluation as a web page.

    It shows the scores, the notes of the run, the suspect samples, the relevance of the bands, a
    summary of the data, and the method.

    Parameters
    ----------
    evaluation : skhsi.campaigns.Evaluation
    path : path
        An ``.html`` file. It needs no other file, and no network.
    command : str, optional
        A command that would make the report again. It is shown in the report.
    overwrite : bool, default=False
        Whether to replace an existing file even if it is not an earlier report of skhsi.
    """
    check_report_output(path, (), overwrite)
    subject = (
        listed(evaluation.scores["trait"].unique()) if evaluation.report is None else "classes"
    )
    sample_notes = () if evaluation.samples is None else evaluation.samples.notes
    sections = [
        *_scores_section(evaluation),
        *notes_section([*sample_notes, *evaluation.notes]),
        *_suspects_section(evaluation.suspects),
        *_data_section(evaluation),
        *method_section(evaluation.method, command),
    ]
    write_page(path, f"Validation of {subject}", sections)


def write_page(path: PathLike, title: str, sections: Iterable[str]) -> None:
    """Write a page of this title. The sections must be HTML already."""
    title, style = escape(title), files(__package__).joinpath("report.css").read_text("utf-8")
    parts = [
        f'{_PAGE_START}<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>\n{style}</style>\n<main>\n<h1>{title}</h1>",
        *sections,
        "</main>\n</html>\n",
    ]
    with replacing(path) as partial:
        # A file's name need not be valid Unicode.
        partial.write_bytes("\n".join(parts).encode(errors="replace"))


def _scores_section(evaluation: Any) -> Iterator[str]:
    yield "<h2>Scores</h2>"
    yield html_table(evaluation.scores)
    if evaluation.remark:
        yield f"<p>{escape(evaluation.remark)}</p>"
    if evaluation.subsets is not None:
        yield "<p>The scores above are for all samples. These are for subsets of them:</p>"
        yield html_table(evaluation.subsets)
    yield _definitions(evaluation.scores)
    if (report := evaluation.report) is None:
        yield "<h2>Predicted against measured</h2>"
        caption = "The diagonal line marks perfect predictions."
        if "lower" in evaluation.predictions:
            caption += " Bars are 90% prediction intervals, in red if they miss the measured value."
        if 0 < (gross := evaluation.gross).sum() < len(gross):
            caption += " The suspects that are marked as gross below are not shown."
            evaluation = replace(evaluation, predictions=evaluation.predictions[~gross])
        yield html_figure(_evaluation_figure(evaluation), caption)
        return
    yield "<h2>Confusion matrix</h2>"
    yield html_figure(
        _evaluation_figure(evaluation), "Rows are the true classes, and columns the predicted ones."
    )
    by_class = _by_class(report)
    yield html_table(by_class)
    yield _definitions(by_class)
    yield from _calibration_section(evaluation)


def _calibration_section(evaluation: Any) -> Iterator[str]:
    if (intervals := evaluation.intervals) is None:
        return
    yield "<h2>How sure the scores and the model are</h2>"
    yield html_table(intervals)
    yield _definitions(intervals["figure"])
    if (table := evaluation.calibration) is None:
        return
    figure = Figure((5.2, 4.4), layout="constrained")
    ax = figure.add_subplot(xlabel="Mean confidence", ylabel="Accuracy")
    ax.plot([0, 1], [0, 1], color="grey")
    ax.vlines(table["mean confidence"], table["95% from"], table["to"])
    ax.plot(table["mean confidence"], table["accuracy"], "o")
    yield html_figure(
        figure,
        "The accuracy in each range of confidence, with its 95% interval. Below the diagonal the "
        "model is too sure, and above it too unsure.",
    )
    yield html_table(table)


def _by_class(report: Any) -> dict[str, Any]:
    """The columns of each class's accuracies and, for a sampled map, its areas and intervals."""
    accuracies = {"producer's accuracy": report.producers, "user's accuracy": report.users}
    if report.mapped_area is None:
        counts = np.rint(report.confusion.sum(axis=1)).astype(int)
        return {"class": report.names, "samples": counts} | accuracies
    columns = {"class": report.names, "mapped area": report.mapped_area}
    estimates = {"area": report.areas} | accuracies
    intervals = report.area_intervals, report.producers_intervals, report.users_intervals
    for (name, values), limits in zip(estimates.items(), intervals, strict=True):
        spans = [
            "–" if np.isnan(low) else f"{_html_text(low)} to {_html_text(high)}"
            for low, high in limits
        ]
        columns |= {name: values, f"{name.split()[0]}, 95% interval": spans}
    return columns


def notes_section(notes: Iterable[str]) -> Iterator[str]:
    if distinct := dict.fromkeys(notes):
        yield "<h2>What the run decided or left out</h2>"
        yield f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in distinct)}</ul>"


def _suspects_section(suspects: Any) -> Iterator[str]:
    if suspects is None:
        return
    yield "<h2>Suspect scans, lab values and labels</h2>"
    if not len(suspects):
        yield "<p>Among the samples that were scored, no scan, lab value or label stands out.</p>"
        return
    shown = f" These are the first {_MAX_SUSPECTS}." if len(suspects) > _MAX_SUSPECTS else ""
    yield (
        f"<p>Found {how_many(len(suspects), 'suspect')} to check.{shown} The first table of "
        "scores includes every sample, even a suspect one.</p>"
    )
    yield html_table(suspects[:_MAX_SUSPECTS].dropna(axis=1, how="all"))
    yield _definitions(suspects)


def _data_section(evaluation: Any) -> Iterator[str]:
    if (samples := evaluation.samples) is not None:
        yield "<h2>The bands that matter</h2>"
        suspects = evaluation.suspects
        invalid = suspects.index[suspects["gross"] & (suspects["kind"] == "scan")].tolist()
        valid = samples.take(np.delete(np.arange(len(samples.X)), invalid))
        yield html_figure(*relevance_figure(evaluation.model, valid))
    has_traits = evaluation.report is None  # Only classes have an accuracy report.
    if samples is not None or has_traits:
        yield "<h2>The data</h2>"
    if samples is not None:
        bands = samples.bands
        facts = {
            "files": listed(_existing_files(samples.files)) or "none",
            "samples": f"{len(samples.X):,}",
            "bands": f"{bands.good.sum():,}; wavelengths {bands.describe_good()}",
        }
        if samples.covariates is not None:
            facts["covariates"] = listed(samples.covariates, 30)
        yield html_list(facts)
    if has_traits:
        measured = _uncensored(evaluation.predictions).groupby("trait", sort=False)["measured"]
        figures = {"n": "count", "minimum": "min", "mean": "mean", "maximum": "max", "SD": "std"}
        yield html_table(measured.agg(**figures).reset_index())
    if samples is not None:
        caption = "The spectra: the median, 5% and 95% quantiles and extremes of each band."
        yield html_figure(spectra_figure(samples), caption)


def _existing_files(paths: Iterable[PathLike]) -> list[str]:
    """Each file once. A training set also names side files that an image may not have."""
    names: dict[Path, str] = {}
    for path in map(Path, paths):
        if path.exists():
            names.setdefault(path.resolve(), str(path))
    return list(names.values())


def method_section(method: Mapping[str, str], command: str | None) -> Iterator[str]:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("skhsi", "scikit-learn", "numpy"))
    yield "<h2>Method</h2>"
    made = {"software": libraries, "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    yield html_list({**method, **({"command": command} if command else {}), **made})


def _definitions(columns: Iterable[str]) -> str:
    """The key under a table, which explains its columns."""
    return html_list({name: _DEFINITIONS[name] for name in columns if name in _DEFINITIONS}, "key")


def html_list(facts: Mapping[str, str], kind: str = "facts") -> str:
    items = (f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in facts.items())
    return f'<dl class="{kind}">{"".join(items)}</dl>'


def html_table(columns: Any) -> str:
    """A table from a data frame, or from a dict of columns. Numbers are aligned to the right."""
    arrays = {name: np.asarray(cells) for name, cells in columns.items()}
    sides = [' class="number"' if cells.dtype.kind in "iuf" else "" for cells in arrays.values()]

    def row(tag: str, cells: Iterable[Any]) -> str:
        pairs = zip(sides, cells, strict=True)
        inner = "".join(f"<{tag}{side}>{_html_text(cell)}</{tag}>" for side, cell in pairs)
        return f"<tr>{inner}</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*arrays.values(), strict=True))
    return f'<div class="wide"><table>\n{row("th", arrays)}\n{body}\n</table></div>'


def _html_text(cell: Any) -> str:
    if cell is None or cell != cell:  # Only NaN differs from itself.
        return "–"
    if isinstance(cell, np.bool_):
        return "yes" if cell else "no"
    is_fraction = isinstance(cell, Real) and not isinstance(cell, Integral)
    if is_fraction:
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return escape(str(cell))


def html_figure(figure: Figure, caption: str) -> str:
    content = io.BytesIO()
    disable_mathtext(figure)
    figure.savefig(content, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    image = f'<img alt="{escape(caption)}" width="{figure.get_figwidth() * 96:.0f}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"
