"""Tables of held-out predictions, and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from skhsi._spectral_model import gives_sets
from skhsi._utils.typing import Bools, Floats
from skhsi.campaigns._baselines import LDA, PLS, SVM, baseline_classes, baseline_trait
from skhsi.campaigns._calibration import accuracy_interval, reliability, score_intervals
from skhsi.campaigns._training_set import TrainingSet, suspects_text, table_text
from skhsi.metrics import AccuracyReport, ValidationScores, accuracy_report, validation_scores

COVERAGE = 0.9
#: Half the width of a normal interval of that coverage, in standard deviations.
REACH = float(norm.ppf((1 + COVERAGE) / 2))


@dataclass(frozen=True)
class Evaluation:
    """How well a model or a map did. ``print`` gives the tables.

    Attributes
    ----------
    scores : DataFrame
        A row for each trait, or for each classifier, over all values that were tested.
    predictions : DataFrame
        A row for each of those values, with its ``id``, ``measured`` and ``predicted``. Traits also
        have ``trait``, and ``lower`` and ``upper`` for the 90% interval. They may have
        ``censored``, which is −1 or +1 where ``measured`` is only a limit, and the stated error
        ``measured_std``. Where classes were sampled, ``weight`` is the number of labelled samples
        that a row stands for in the scores. Classes may also have ``confidence``, ``in_set`` and
        ``set_size`` for the 90% set of classes, and the ``group`` by which intervals allow for
        related samples.
    report : AccuracyReport or None
        For classes: the confusion matrix, and each class's accuracy. After a stratified sample of
        a map, also each class's area, and confidence intervals.
    suspects : DataFrame or None
        The scans and lab values to look at again, as :meth:`TrainingSet.suspects` lists them.
    subsets : DataFrame or None
        The scores of each table if there are several, and the scores without the gross suspects.
    samples : TrainingSet or None
        What was tested, unless that was a map.
    model : estimator or None
        The one that was checked or, after cross-validation, one fitted on all samples.
    method : dict of str
        How the scores came about.
    remark : str
        What the scores describe, if that is not obvious.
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
    def areas(self) -> pd.DataFrame | None:
        """After a stratified sample of a map, a row for each class. Otherwise None.

        It has the class's mapped and estimated area in hectares, and its two accuracies. The
        columns that end in "from" and "to" are the ends of 95% confidence intervals.
        """
        report = self.report
        if report is None or report.mapped_area is None:
            return None
        columns = {"class": report.names, "mapped area (ha)": report.mapped_area}
        for name, estimates, limits in (
            ("area (ha)", report.areas, report.area_intervals),
            ("producer's accuracy", report.producers, report.producers_intervals),
            ("user's accuracy", report.users, report.users_intervals),
        ):
            short = name.split()[0]
            columns |= {name: estimates, f"{short} from": limits[:, 0], f"{short} to": limits[:, 1]}
        return pd.DataFrame(columns)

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

    @property
    def intervals(self) -> pd.DataFrame | None:
        """For classes: the model's further scores and its calibration, with 95% intervals."""
        if self.report is None or self.report.mapped_area is not None:
            return None
        return score_intervals(self.predictions, COVERAGE)

    @property
    def calibration(self) -> pd.DataFrame | None:
        """For a classifier with probabilities: the accuracy in each range of confidence."""
        return reliability(self.predictions) if "confidence" in self.predictions else None

    def __str__(self) -> str:
        tables = self.scores, self.subsets, self.intervals, self.calibration
        parts = [table_text(table) for table in tables if table is not None]
        if self.report is not None:
            parts.append(str(self.report))
        if self.remark:
            parts.append(self.remark)
        if self.suspects is not None and len(self.suspects):
            parts.append(suspects_text(self.suspects))
        return "\n\n".join(parts)


def evaluation_of(
    predictions: pd.DataFrame, samples: TrainingSet, suspects: pd.DataFrame
) -> Evaluation:
    """Score predictions. Their index and that of the suspects hold positions in ``samples``."""
    names = samples.names.iloc[predictions.index].set_axis(predictions.index)
    predictions = pd.concat([names, predictions], axis=1).sort_index(kind="stable")
    scores, report = scores_of(predictions, samples.class_names)
    parts = dict(list(predictions.groupby("source", sort=False))) if "source" in names else {}
    result = Evaluation(
        scores,
        predictions.rename_axis("sample"),
        report,
        suspects,
        samples=samples,
        remark=how_counted(predictions),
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
    """The scores of the model and of the baselines, and for classes the model's accuracy report."""
    if "trait" in predictions:
        return trait_scores(predictions), None
    columns = {"skhsi": "predicted"} | {
        baseline: baseline for baseline in (SVM, LDA) if baseline in predictions
    }
    labels = np.unique(predictions[["measured", *columns.values()]].to_numpy()).tolist()
    names = {label: class_names.get(label, label) for label in labels}
    measured = predictions["measured"].tolist()
    score = partial(accuracy_report, class_names=names, sample_weight=predictions.get("weight"))
    reports = {model: score(measured, predictions[own].tolist()) for model, own in columns.items()}
    rows = [
        {"model": model} | class_scores(own, predictions, columns[model])
        for model, own in reports.items()
    ]
    return pd.DataFrame(rows), reports["skhsi"]


def trait_scores(predictions: pd.DataFrame) -> pd.DataFrame:
    """The scores of each trait, with those of PLS and the intervals' coverage if available.

    Censored values have no error, so they count only in two columns of their own.
    """
    rows = []
    for trait, every in predictions.groupby("trait", sort=False):
        part = every[every["censored"] == 0] if "censored" in every else every
        has_interval = "lower" in part and part["lower"].notna().all()
        interval = (part["lower"], part["upper"]) if has_interval else None
        own = _scores(part, "predicted", interval)
        row = {"trait": trait, "n": own.n, "R2": own.r2, "RMSE": own.rmse}
        if PLS in part:
            baseline = _scores(part, PLS, None)
            row |= {f"{PLS} R2": baseline.r2, f"{PLS} RMSE": baseline.rmse}
        row |= {"bias": own.bias, "SEP": own.sep, "slope": own.slope}
        row |= {"RPD": own.rpd, "RPIQ": own.rpiq}
        if interval:
            row["in 90% interval"] = own.coverage
        if "censored" in every:
            limits = every[every["censored"] != 0]
            row |= {"censored": len(limits), "right side": is_on_stated_side(limits).mean()}
        rows.append(row)
    return pd.DataFrame(rows)


def _scores(part: pd.DataFrame, column: str, interval: Any) -> ValidationScores:
    if part.empty:  # Every value is censored.
        return ValidationScores(0, *[np.nan] * 8)
    return validation_scores(part["measured"], part[column], interval=interval)


def is_on_stated_side(predictions: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows are censored, and are predicted on the stated side of their limit."""
    side = predictions.get("censored", 0)
    return (side != 0) & (side * (predictions["predicted"] - predictions["measured"]) >= 0)


def with_stated(part: pd.DataFrame, stated: Mapping[str, pd.DataFrame], trait: Any) -> pd.DataFrame:
    """One trait's predictions, with what the lab states of each value.

    An interval is that of a measurement without a stated error, so a value's own is added to it.
    """
    if "censored" in stated:
        part = part.assign(censored=stated["censored"][trait].to_numpy(int))
    if "y_std" in stated:
        part = part.assign(measured_std=stated["y_std"][trait].to_numpy())
        for end, sign in ("lower", -1), ("upper", 1):
            if end in part:
                reach = np.hypot(part[end] - part["predicted"], REACH * part["measured_std"])
                part[end] = part[end].mask(
                    part["measured_std"] > 0, part["predicted"] + sign * reach
                )
    return part


def how_counted(predictions: pd.DataFrame) -> str:
    """What a reader of the scores must know about censored values and stated errors."""
    sentences = []
    if "censored" in predictions:
        count = np.count_nonzero(predictions["censored"])
        sentences.append(
            f"Censored values, which are only limits: {count:,} of {len(predictions):,}. They are "
            'left out of n and of every score but "right side", the share of them that are '
            "predicted on the stated side of their limit."
        )
        if PLS in predictions:
            sentences.append("In training, PLS takes half the limit for a value below it.")
    if "measured_std" in predictions:
        count = np.count_nonzero(predictions["measured_std"])
        sentences.append(
            f"Values with a stated error: {count:,} of {len(predictions):,}. They count like the "
            "others, so the RMSE includes their errors, and their intervals are widened by them."
        )
    return " ".join(sentences)


def class_scores(
    report: AccuracyReport, predictions: pd.DataFrame, column: str = "predicted"
) -> dict[str, Any]:
    """The figures of the report on a column of predictions, as a row of scores."""
    is_stratified = report.mapped_area is not None
    limits = report.overall_interval if is_stratified else accuracy_interval(predictions, column)
    return {
        "n": len(predictions),
        "overall accuracy": report.overall,
        **dict(zip(("95% from", "to"), limits, strict=True)),
        "mean class accuracy": report.average,
        "kappa": report.kappa,
    }


def trait_predictions(
    test: TrainingSet, tables: Sequence[Floats], train: TrainingSet | None, seed: int
) -> pd.DataFrame:
    """A row for each measured value of ``test``, indexed by its sample's position.

    ``tables`` are shaped like ``test.y``. They are the predictions, and then the two ends of their
    intervals if there are any. If ``train`` is given, the baseline is fitted to it and added.
    """
    parts = []
    stated = {key: own for key in ("y_std", "censored") if (own := getattr(test, key)) is not None}
    for task, (name, y) in enumerate(test.y.items()):
        part = pd.DataFrame({"trait": name, "measured": y.to_numpy()})
        for column, table in zip(("predicted", "lower", "upper"), tables, strict=False):
            part[column] = table.reshape(len(y), -1)[:, task]
        if train is not None:
            part[PLS] = baseline_trait(train, test, name, seed)
        parts.append(with_stated(part, stated, name))
    return pd.concat(parts).dropna(subset="measured")


def class_predictions(
    test: TrainingSet, predicted: Any, train: TrainingSet | None, seed: int
) -> pd.DataFrame:
    """A row for each sample of ``test``. If ``train`` is given, the baselines are added."""
    baselines = {} if train is None else baseline_classes(train, test, seed)
    weights = {} if test.weights is None else {"weight": test.weights}
    return pd.DataFrame({"measured": test.y, "predicted": predicted} | baselines | weights)


def uncertainty_columns(model: Any, X: Any, measured: Any) -> dict[str, Any]:
    """A classifier's confidence and its sets of classes for some rows, as far as it gives them."""
    columns: dict[str, Any] = {}
    if hasattr(model, "predict_proba"):
        is_predicted = np.asarray(model.predict(X))[:, None] == model.classes_
        columns["confidence"] = model.predict_proba(X)[is_predicted]
    if gives_sets(model):
        sets = model.predict_set(X, COVERAGE)
        # As text, since a class that the model lacks may be text among numbers.
        is_true = np.asarray(measured).astype(str)[:, None] == model.classes_.astype(str)
        columns |= {
            "in_set": (sets & is_true).any(axis=1).astype(int),
            "set_size": sets.sum(axis=1),
        }
    return columns
