"""Scores for predictions of traits."""

import warnings
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils import check_consistent_length

from skhsi._estimators.accuracy import AccuracyReport, accuracy_report
from skhsi._estimators.validation import ValidationScores, validation_scores
from skhsi._utils.targets import as_traits
from skhsi._utils.typing import Floats

__all__ = [
    "AccuracyReport",
    "ValidationScores",
    "accuracy_report",
    "masked_mean_absolute_error",
    "masked_r2_score",
    "masked_r2_scorer",
    "masked_root_mean_squared_error",
    "validation_scores",
]

_Output = Literal["uniform_average", "raw_values"]


def masked_r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: _Output = "uniform_average",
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
    scores = _by_trait(r2_score, 2, y_true, y_pred, sample_weight, multioutput)
    if multioutput == "raw_values":
        return scores
    if np.isnan(scores).all():
        message = "R² needs two measured values of a trait, and none has two; it is set to 0."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return 0.0
    return float(np.nanmean(scores))


def masked_root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: _Output = "uniform_average",
) -> float | Floats:
    """The RMSE of each trait, over the cells that were measured.

    The parameters are those of :func:`masked_r2_score`. A trait without a measured cell is left out
    of the mean, which makes sense only for traits of one unit.

    Examples
    --------
    >>> masked_root_mean_squared_error([1.0, float("nan"), 3.0], [2.0, 7.0, 10.0])
    5.0
    """
    scores = _by_trait(root_mean_squared_error, 1, y_true, y_pred, sample_weight, multioutput)
    return scores if multioutput == "raw_values" else _mean_error(scores)


def masked_mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: _Output = "uniform_average",
) -> float | Floats:
    """The MAE of each trait, in the manner of :func:`masked_root_mean_squared_error`."""
    scores = _by_trait(mean_absolute_error, 1, y_true, y_pred, sample_weight, multioutput)
    return scores if multioutput == "raw_values" else _mean_error(scores)


def _by_trait(
    metric: Any, least: int, y_true: Any, y_pred: Any, sample_weight: Any, multioutput: str
) -> Floats:
    """NaN for a trait with fewer than ``least`` measured cells."""
    if multioutput not in get_args(_Output):
        raise ValueError(f"multioutput must be one of {get_args(_Output)}; got {multioutput!r}.")
    check_consistent_length(y_true, y_pred, sample_weight)
    truth, predicted = _columns(y_true, "y_true"), _columns(y_pred, "y_pred")
    if truth.shape != predicted.shape:
        raise ValueError(f"y_true has {truth.shape[1]} traits but y_pred has {predicted.shape[1]}.")
    weight = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    scores = np.full(truth.shape[1], np.nan)
    for task, counted in enumerate(~np.isnan(truth.T) & (weight != 0)):
        if counted.sum() >= least:
            scores[task] = metric(
                truth[counted, task], predicted[counted, task], sample_weight=weight[counted]
            )
    return scores


def _mean_error(errors: Floats) -> float:
    if np.isnan(errors).all():
        raise ValueError("y_true has no measured value.")
    return float(np.nanmean(errors))


def _columns(y: ArrayLike, name: str) -> Floats:
    values = as_traits(y, name)
    return values.reshape(len(values), -1)


#: Pass as ``scoring`` in place of ``"r2"``, which is NaN wherever ``y`` has a gap.
masked_r2_scorer = make_scorer(masked_r2_score)
