"""The scores of predictions that were made without the answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from skhsi.metrics import AccuracyReport

COVERAGE = 0.9


@dataclass(frozen=True)
class Evaluation:
    """How well a model or a map did. ``print`` gives the tables.

    Attributes
    ----------
    scores : DataFrame
        A row for each trait, or for each classifier.
    predictions : DataFrame
        A row for each value that was tested, with ``measured`` and ``predicted``. Traits also have
        ``trait``, and ``lower`` and ``upper`` for the 90% interval.
    report : AccuracyReport or None
        For classes: the confusion matrix, and each class's accuracy.
    """

    scores: pd.DataFrame
    predictions: pd.DataFrame
    report: AccuracyReport | None = None

    def __str__(self) -> str:
        table = self.scores.to_string(index=False, float_format="{:.4g}".format)
        return table if self.report is None else f"{table}\n\n{self.report}"


def trait_scores(predictions: pd.DataFrame) -> pd.DataFrame:
    """R² and RMSE for each trait, of PLS too if it is there, and the intervals' coverage."""
    rows = []
    for trait, part in predictions.groupby("trait", sort=False):
        y, row = part["measured"], {"trait": trait, "n": len(part)}
        for prefix, column in (("", "predicted"), ("PLS ", "PLS")):
            if column in part:
                row[f"{prefix}R2"] = r2_score(y, part[column]) if len(y) > 1 else np.nan
                row[f"{prefix}RMSE"] = np.sqrt(((part[column] - y) ** 2).mean())
        row["bias"] = (part["predicted"] - y).mean()
        if "lower" in part:
            row["in 90% interval"] = y.between(part["lower"], part["upper"]).mean()
        rows.append(row)
    return pd.DataFrame(rows)


def class_scores(report: AccuracyReport) -> dict[str, Any]:
    """A report's figures, as a row of scores."""
    return {
        "n": int(report.confusion.sum()),
        "overall accuracy": report.overall,
        "mean class accuracy": report.average,
        "kappa": report.kappa,
    }
