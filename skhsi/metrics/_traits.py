"""Scores for predictions of traits."""

import warnings
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.utils import check_consistent_length, column_or_1d

from skhsi._utils.typing import Floats
from skhsi._utils.validation import as_traits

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
        is 0, with a warning. NaN in one fold would make a search pick its first candidate.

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
    metric: Any, min_count: int, y_true: Any, y_pred: Any, sample_weight: Any, multioutput: str
) -> Floats:
    """Each trait's score, which is NaN if the trait has fewer than ``min_count`` measured cells."""
    if multioutput not in get_args(_Output):
        raise ValueError(f"multioutput must be one of {get_args(_Output)}; got {multioutput!r}.")
    check_consistent_length(y_true, y_pred, sample_weight)
    truth, predicted = _columns(y_true, "y_true"), _columns(y_pred, "y_pred")
    if truth.shape != predicted.shape:
        raise ValueError(f"y_true has {truth.shape[1]} traits but y_pred has {predicted.shape[1]}.")
    weight = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, float)
    scores = np.full(truth.shape[1], np.nan)
    for task, counted in enumerate(~np.isnan(truth.T) & (weight != 0)):
        if counted.sum() >= min_count:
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


class ValidationScores(NamedTuple):
    """The scores of one trait. An error is predicted minus measured. An undefined score is NaN.

    Attributes
    ----------
    n : int
        The number of measured values.
    r2 : float
        R² = 1 − SS_res / SS_tot.
    rmse : float
    bias : float
        The mean error.
    sep : float
        The standard error of prediction: the errors' standard deviation, with n − 1.
    slope : float
        The slope of the least-squares line of the measured values against the predicted ones.
    rpd, rpiq : float
        RPD = SD / RMSE and RPIQ = IQR / RMSE. SD, with n − 1, and IQR are the standard deviation
        and the interquartile range of the measured values.
    coverage : float
        The share of measured values inside their interval, ends included.
    """

    n: int
    r2: float
    rmse: float
    bias: float
    sep: float
    slope: float
    rpd: float
    rpiq: float
    coverage: float


def validation_scores(
    y_true: ArrayLike, y_pred: ArrayLike, *, interval: tuple[ArrayLike, ArrayLike] | None = None
) -> ValidationScores:
    """R², RMSE, bias, SEP, slope, RPD, RPIQ and coverage of one trait.

    Parameters
    ----------
    y_true : array-like of shape (n,)
        NaN marks what was not measured.
    y_pred : array-like of shape (n,)
    interval : pair of array-like of shape (n,), optional
        The lower and upper ends, as ``predict_interval`` gives them.

    Examples
    --------
    >>> scores = validation_scores([1, 2, 3], [2, 3, 4])
    >>> scores.rmse, scores.bias, scores.sep, scores.rpd
    (1.0, 1.0, 0.0, 1.0)
    """
    given = [y_true, y_pred, *(() if interval is None else interval)]
    check_consistent_length(*given)
    columns = np.array([column_or_1d(as_traits(values, "y")) for values in given])
    columns = columns[:, ~np.isnan(columns[0])]
    measured, predicted, *ends = columns
    if not len(measured):
        raise ValueError("y_true has no measured value.")
    if np.isnan(columns).any():
        raise ValueError("A measured value has NaN for its prediction or interval.")
    n, errors = len(measured), predicted - measured
    rmse = np.sqrt(np.mean(errors**2))
    variance = measured.var() if np.ptp(measured) else np.nan
    bessel = n / (n - 1) if n > 1 else np.nan
    centred = predicted - predicted.mean() if np.ptp(predicted) else np.nan
    iqr = np.ptp(np.quantile(measured, [0.25, 0.75])) if n > 1 else np.nan
    coverage = np.mean((ends[0] <= measured) & (measured <= ends[1])) if ends else np.nan
    with np.errstate(divide="ignore", invalid="ignore"):  # The RMSE may be zero.
        return ValidationScores(
            n=n,
            r2=float(1 - rmse**2 / variance),
            rmse=float(rmse),
            bias=float(errors.mean()),
            sep=float(np.sqrt(errors.var() * bessel)),
            slope=float(np.sum(centred * (measured - measured.mean())) / np.sum(centred**2)),
            rpd=float(np.sqrt(variance * bessel) / rmse),
            rpiq=float(iqr / rmse),
            coverage=float(coverage),
        )
