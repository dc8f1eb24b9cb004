"""An evaluation as one web page, which holds all that it shows and runs nothing."""

import base64
import io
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

from skhsi._utils.log import listed
from skhsi._utils.outputs import PathLike, check_output, check_replaceable, replacing
from skhsi.plots._display import without_formulas
from skhsi.plots._evaluation import evaluation_figure
from skhsi.plots._samples import relevance_figure, spectra_figure

_START = '<!DOCTYPE html>\n<html lang="en">\n<meta name="generator" content="skhsi">\n'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_SUSPECTS = 200
_MEANINGS = {
    "R2": "1 less the squared errors over the measured values' squares about their mean.",
    "RMSE": "The root of the mean squared error, in the trait's unit.",
    "PLS RMSE": "That of PLS from the same samples, with its pretreatment and components chosen "
    "by inner cross-validation.",
    "bias": "The mean error, predicted less measured.",
    "SEP": "The errors' standard deviation: what is left without the bias.",
    "slope": "Of the least-squares line of measured on predicted; ideally 1.",
    "RPD": "The measured values' standard deviation over the RMSE.",
    "RPIQ": "Their interquartile range over the RMSE.",
    "in 90% interval": "The share of measured values inside their interval; ideally 0.9.",
    "overall accuracy": "The share of samples that are right.",
    "95% from": "The overall accuracy's confidence interval runs from here to the next column.",
    "mean class accuracy": "The mean of that share over the classes.",
    "kappa": "The accuracy beyond chance, as a share of the most that is possible.",
}


def check_report_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Refuse, before the work, a report that could not be written after it."""
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The name of a report must end in .html; got {path}.")
    check_replaceable(path, lambda own: own.read_bytes().startswith(_START.encode()), overwrite)


def save_report(
    evaluation: Any, path: PathLike, *, command: str | None = None, overwrite: bool = False
) -> None:
    """Write the scores, notes and suspects, the bands that matter, the data and the method.

    Parameters
    ----------
    evaluation : skhsi.campaigns.Evaluation
    path : path
        An ``.html`` file. It needs no other file, and no network.
    command : str, optional
        What to run to make it again.
    overwrite : bool, default=False
        Replace a file that is not an earlier report of skhsi.
    """
    check_report_output(path, (), overwrite)
    subject = (
        listed(evaluation.scores["trait"].unique()) if evaluation.report is None else "classes"
    )
    title = escape(f"Validation of {subject}")
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    parts = [
        f'{_START}<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>\n{style}</style>\n<main>\n<h1>{title}</h1>",
        *_scores(evaluation),
        *_notes(evaluation),
        *_suspects(evaluation.suspects),
        *_data(evaluation),
        *_method(evaluation.method, command),
        "</main>\n</html>\n",
    ]
    with replacing(path) as partial:
        # A file's name need not be valid Unicode.
        partial.write_bytes("\n".join(parts).encode(errors="replace"))


def _scores(evaluation: Any) -> Iterator[str]:
    yield "<h2>Scores</h2>"
    yield _table(evaluation.scores)
    if evaluation.remark:
        yield f"<p>{escape(evaluation.remark)}</p>"
    if evaluation.subsets is not None:
        yield "<p>Those are over all samples. These are over a part of them:</p>"
        yield _table(evaluation.subsets)
    yield _facts({name: _MEANINGS[name] for name in evaluation.scores if name in _MEANINGS}, "key")
    if (report := evaluation.report) is None:
        yield "<h2>Predicted against measured</h2>"
        caption = "On the line the two are equal."
        if "lower" in evaluation.predictions:
            caption += " Bars are 90% intervals, and red where they miss."
        if 0 < (gross := evaluation.gross).sum() < len(gross):
            caption += " The gross suspects are not shown."
            evaluation = replace(evaluation, predictions=evaluation.predictions[~gross])
        yield _figure(evaluation_figure(evaluation), caption)
        return
    yield "<h2>Confusion matrix</h2>"
    yield _figure(
        evaluation_figure(evaluation), "The samples, by their class and the predicted one."
    )
    yield _table(_by_class(report))


def _by_class(report: Any) -> dict[str, Any]:
    accuracies = {"producer's accuracy": report.producers, "user's accuracy": report.users}
    if report.mapped_area is None:
        counts = np.rint(report.confusion.sum(axis=1)).astype(int)
        return {"class": report.names, "samples": counts} | accuracies
    columns = {"class": report.names, "mapped area": report.mapped_area}
    estimates = {"area": report.areas} | accuracies
    intervals = report.area_intervals, report.producers_intervals, report.users_intervals
    for (name, values), limits in zip(estimates.items(), intervals, strict=True):
        spans = ["–" if np.isnan(low) else f"{_text(low)} to {_text(high)}" for low, high in limits]
        columns |= {name: values, f"{name.split()[0]}, 95% interval": spans}
    return columns


def _notes(evaluation: Any) -> Iterator[str]:
    earlier = () if evaluation.samples is None else evaluation.samples.notes
    if notes := dict.fromkeys([*earlier, *evaluation.notes]):
        yield "<h2>What the run decided or left out</h2>"
        yield f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in notes)}</ul>"


def _suspects(suspects: Any) -> Iterator[str]:
    if suspects is None:
        return
    yield "<h2>Suspects</h2>"
    if not len(suspects):
        yield "<p>Among the samples that were scored, no scan and no lab value stands out.</p>"
        return
    shown = f" These are the first {_MOST_SUSPECTS}." if len(suspects) > _MOST_SUSPECTS else ""
    yield (
        f"<p>Scans and lab values to look at again: {len(suspects)}.{shown} A score is in standard "
        "deviations. The first table of scores counts them all.</p>"
    )
    yield _table(suspects[:_MOST_SUSPECTS].dropna(axis=1, how="all"))


def _data(evaluation: Any) -> Iterator[str]:
    if (samples := evaluation.samples) is not None:
        yield "<h2>The bands that matter</h2>"
        suspects = evaluation.suspects
        junk = suspects.index[suspects["gross"] & (suspects["kind"] == "scan")].tolist()
        sound = samples.take(np.delete(np.arange(len(samples.X)), junk))
        yield _figure(*relevance_figure(evaluation.model, sound))
    yield "<h2>The data</h2>"
    if samples is not None:
        bands = samples.bands
        facts = {
            "files": listed(map(str, samples.files)) or "none",
            "samples": f"{len(samples.X):,}",
            "bands": f"{bands.good.sum():,}; wavelengths {bands.describe(bands.good)}",
        }
        if samples.covariates is not None:
            facts["covariates"] = listed(samples.covariates, 30)
        yield _facts(facts)
    if evaluation.report is None:
        measured = evaluation.predictions.groupby("trait", sort=False)["measured"]
        figures = {"n": "count", "least": "min", "mean": "mean", "greatest": "max", "SD": "std"}
        yield _table(measured.agg(**figures).reset_index())
    if samples is not None:
        caption = "The median spectrum, the middle 90% and the extremes of each band."
        yield _figure(spectra_figure(samples), caption)


def _method(method: Mapping[str, str], command: str | None) -> Iterator[str]:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("skhsi", "scikit-learn", "numpy"))
    yield "<h2>How it was made</h2>"
    made = {"software": libraries, "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    yield _facts({**method, **({"command": command} if command else {}), **made})


def _facts(facts: Mapping[str, str], kind: str = "facts") -> str:
    items = (f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in facts.items())
    return f'<dl class="{kind}">{"".join(items)}</dl>'


def _table(columns: Any) -> str:
    """From a data frame, or a dict of columns."""
    arrays = {name: np.asarray(cells) for name, cells in columns.items()}
    sides = [' class="number"' if cells.dtype.kind in "iuf" else "" for cells in arrays.values()]

    def row(tag: str, cells: Iterable[Any]) -> str:
        pairs = zip(sides, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{side}>{_text(cell)}</{tag}>' for side, cell in pairs)}</tr>"

    body = "\n".join(row("td", cells) for cells in zip(*arrays.values(), strict=True))
    return f'<div class="wide"><table>\n{row("th", arrays)}\n{body}\n</table></div>'


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return "–"
    if isinstance(cell, np.bool_):
        return "yes" if cell else "no"
    is_fraction = isinstance(cell, Real) and not isinstance(cell, Integral)
    if is_fraction:
        return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
    return escape(str(cell))


def _figure(figure: Figure, caption: str) -> str:
    content = io.BytesIO()
    without_formulas(figure)
    figure.savefig(content, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    image = f'<img alt="{escape(caption)}" width="{figure.get_figwidth() * 96:.0f}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>"
