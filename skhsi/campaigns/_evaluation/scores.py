"""The scores of predictions that were made without the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.typing import Bools
from skhsi.campaigns._evaluation.baselines import LDA, PLS, SVM
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.campaigns._training.suspects import suspects_text, table_text
from skhsi.metrics import AccuracyReport, accuracy_report, validation_scores

COVERAGE = 0.9


@dataclass(frozen=True)
class Evaluation:
    """How well a model or a map did. ``print`` gives the tables.

    Attributes
    ----------
    scores : DataFrame
        A row for each trait, or for each classifier, over all values that were tested.
    predictions : DataFrame
        A row for each of those values, with its ``id``, ``measured`` and ``predicted``. Traits also
        have ``trait``, and ``lower`` and ``upper`` for the 90% interval. Where classes were
        sampled, ``weight`` is the number of labelled samples that a row stands for in the scores.
    report : AccuracyReport or None
        For classes: the confusion matrix, and each class's accuracy. After a stratified sample of
        a map, also each class's area, and confidence intervals.
    suspects : DataFrame or None
        The scans and lab values to look at again, as :meth:`TrainingSet.suspects` lists them.
    subsets : DataFrame or None
        The scores of each of several tables, and those without the gross suspects.
    samples : TrainingSet or None
        What was tested, unless that was a map.
    model : estimator or None
        The one that was checked or, after cross-validation, one fitted on all samples.
    method : dict of str
        How the scores came about.
    remark : str
        What the scores describe, where that is not plain.
    notes : tuple of str
        What the evaluation decided or left out.
    """

    scores: pd.DataFrame
    predictions: pd.DataFrame
    report: AccuracyReport | None = None
    suspects: pd.DataFrame | None = None
    subsets: pd.DataFrame | None = None
    samples: TrainingSet | None = None
    model: Any = None
    method: dict[str, str] = field(default_factory=dict)
    remark: str = ""
    notes: tuple[str, ...] = ()

    @property
    def gross(self) -> Bools:
        """Which rows of ``predictions`` are those of gross suspects."""
        samples = self.predictions.index
        if self.suspects is None:
            return np.zeros(len(samples), bool)
        gross = self.suspects[self.suspects["gross"]]
        wrong = samples.isin(gross.index[gross["kind"] == "scan"])
        if "trait" in self.predictions:
            pairs = pd.MultiIndex.from_arrays([samples, self.predictions["trait"]])
            wrong |= pairs.isin(list(zip(gross.index, gross["trait"], strict=True)))
        return wrong

    def __str__(self) -> str:
        parts = [table_text(table) for table in (self.scores, self.subsets) if table is not None]
        if self.report is not None:
            parts.append(str(self.report))
        if self.remark:
            parts.append(self.remark)
        if self.suspects is not None and len(self.suspects):
            parts.append(suspects_text(self.suspects))
        return "\n\n".join(parts)


def scored(predictions: pd.DataFrame, samples: TrainingSet, suspects: pd.DataFrame) -> Evaluation:
    """The evaluation of predictions whose index, like the suspects', holds positions in samples."""
    names = samples.names.iloc[predictions.index].set_axis(predictions.index)
    predictions = pd.concat([names, predictions], axis=1).sort_index(kind="stable")
    scores, report = scores_of(predictions, samples.class_names)
    parts = dict(list(predictions.groupby("source", sort=False))) if "source" in names else {}
    result = Evaluation(
        scores, predictions.rename_axis("sample"), report, suspects, samples=samples
    )
    if 0 < result.gross.sum() < len(predictions):
        parts["without gross suspects"] = predictions[~result.gross]
    if not parts:
        return result
    tables = {name: scores_of(part, samples.class_names)[0] for name, part in parts.items()}
    subsets = pd.concat(tables, names=["samples"]).reset_index(0).reset_index(drop=True)
    return replace(result, subsets=subsets)


def scores_of(
    predictions: pd.DataFrame, class_names: Mapping[Any, str]
) -> tuple[pd.DataFrame, AccuracyReport | None]:
    """The scores of our predictions and of the peers', and for classes our report."""
    if "trait" in predictions:
        return trait_scores(predictions), None
    columns = {"skhsi": "predicted"} | {peer: peer for peer in (SVM, LDA) if peer in predictions}
    labels = np.unique(predictions[["measured", *columns.values()]].to_numpy()).tolist()
    names = {label: class_names.get(label, label) for label in labels}
    measured = predictions["measured"].tolist()
    score = partial(accuracy_report, class_names=names, sample_weight=predictions.get("weight"))
    reports = {model: score(measured, predictions[own].tolist()) for model, own in columns.items()}
    rows = [{"model": model} | class_scores(own, len(measured)) for model, own in reports.items()]
    return pd.DataFrame(rows), reports["skhsi"]


def trait_scores(predictions: pd.DataFrame) -> pd.DataFrame:
    """A lab's figures for each trait, with PLS's and the intervals' coverage if they are there."""
    rows = []
    for trait, part in predictions.groupby("trait", sort=False):
        interval = (part["lower"], part["upper"]) if part.notna().all().get("lower") else None
        own = validation_scores(part["measured"], part["predicted"], interval=interval)
        row = {"trait": trait, "n": own.n, "R2": own.r2, "RMSE": own.rmse}
        if PLS in part:
            peer = validation_scores(part["measured"], part[PLS])
            row |= {f"{PLS} R2": peer.r2, f"{PLS} RMSE": peer.rmse}
        row |= {"bias": own.bias, "SEP": own.sep, "slope": own.slope}
        row |= {"RPD": own.rpd, "RPIQ": own.rpiq}
        rows.append(row | ({"in 90% interval": own.coverage} if interval else {}))
    return pd.DataFrame(rows)


def class_scores(report: AccuracyReport, n_samples: int) -> dict[str, Any]:
    """A report's figures, as a row of scores."""
    limits = () if report.mapped_area is None else report.overall_interval
    return {
        "n": n_samples,
        "overall accuracy": report.overall,
        **dict(zip(("95% from", "to"), limits, strict=False)),
        "mean class accuracy": report.average,
        "kappa": report.kappa,
    }
