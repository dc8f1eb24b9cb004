"""Scores for predictions of traits."""

import warnings
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import make_scorer, r2_score
from sklearn.utils import check_consistent_length

from skhsi._estimators.accuracy import AccuracyReport, accuracy_report
from skhsi._utils.targets import as_traits
from skhsi._utils.typing import Floats

__all__ = ["AccuracyReport", "accuracy_report", "masked_r2_score", "masked_r2_scorer"]


def masked_r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Literal["uniform_average", "raw_values"] = "uniform_average",
) -> float | Floats:
    """The coefficient of determination of each trait, over the cells that were measured.

    Parameters
    ----------
    y_true : array-like of shape (n,) or (n, n_tasks)
        NaN marks what was not measured.
    y_pred : array-like of the same shape
    sample_weight : array-like of shape (n,), optional
    multioutput : {"uniform_average", "raw_values"}
        The mean over traits, or a value for each. A trait with fewer than two measured cells
        has no R²: the mean leaves it out, and its raw value is NaN. If no trait has two, the mean
        is 0, with a warning: NaN in one fold would make a search take its first candidate.

    Examples
    --------
    >>> masked_r2_score([1.0, float("nan"), 3.0], [1.0, 7.0, 2.0])
    0.5
    """
    if multioutput not in ("uniform_average", "raw_values"):
        raise ValueError(
            f"multioutput must be 'uniform_average' or 'raw_values'; got {multioutput!r}."
        )
    check_consistent_length(y_true, y_pred, sample_weight)
    truth, predicted = _columns(y_true, "y_true"), _columns(y_pred, "y_pred")
    if truth.shape != predicted.shape:
        raise ValueError(f"y_true has {truth.shape[1]} traits but y_pred has {predicted.shape[1]}.")
    weight = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    scores = np.full(truth.shape[1], np.nan)
    for task, counted in enumerate(~np.isnan(truth.T) & (weight != 0)):
        if counted.sum() >= 2:
            scores[task] = r2_score(
                truth[counted, task], predicted[counted, task], sample_weight=weight[counted]
            )
    if multioutput == "raw_values":
        return scores
    if np.isnan(scores).all():
        message = "R² needs two measured values of a trait, and none has two; it is set to 0."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return 0.0
    return float(np.nanmean(scores))


def _columns(y: ArrayLike, name: str) -> Floats:
    values = as_traits(y, name)
    return values.reshape(len(values), -1)


#: Pass as ``scoring`` in place of ``"r2"``, which is NaN wherever ``y`` has a gap.
masked_r2_scorer = make_scorer(masked_r2_score)
