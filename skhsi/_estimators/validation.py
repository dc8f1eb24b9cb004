"""The figures by which a lab reports a calibration."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from skhsi._utils.targets import as_traits


class ValidationScores(NamedTuple):
    """One trait's figures. An error is predicted less measured. One that is undefined is NaN.

    Attributes
    ----------
    n : int
        The number of measured values.
    r2 : float
        1 less the summed squared errors over the measured values' summed squares about their mean.
    rmse : float
    bias : float
        The mean error.
    sep : float
        The standard error of prediction: the errors' standard deviation, with n − 1.
    slope : float
        Of the least-squares line of measured on predicted.
    rpd, rpiq : float
        The measured values' standard deviation, with n − 1, and their interquartile range, each
        over the RMSE.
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
    y, predicted, *ends = columns = columns[:, ~np.isnan(columns[0])]
    if not len(y):
        raise ValueError("y_true has no measured value.")
    if np.isnan(columns).any():
        raise ValueError("A measured value has NaN for its prediction or interval.")
    n, errors = len(y), predicted - y
    rmse, spread = np.sqrt(np.mean(errors**2)), y.var() if np.ptp(y) else np.nan
    unbiased = n / (n - 1) if n > 1 else np.nan
    centred = predicted - predicted.mean() if np.ptp(predicted) else np.nan
    with np.errstate(divide="ignore", invalid="ignore"):  # The RMSE may be zero.
        figures = (
            1 - rmse**2 / spread,
            rmse,
            errors.mean(),
            np.sqrt(errors.var() * unbiased),
            np.sum(centred * (y - y.mean())) / np.sum(centred**2),
            np.sqrt(spread * unbiased) / rmse,
            np.ptp(np.quantile(y, [0.25, 0.75])) / rmse if n > 1 else np.nan,
            np.mean((ends[0] <= y) & (y <= ends[1])) if ends else np.nan,
        )
    return ValidationScores(n, *map(float, figures))
