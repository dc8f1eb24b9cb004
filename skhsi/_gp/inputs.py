"""What a fit is given: the estimator's parameters, and the training data in numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from skhsi._gp import constants
from skhsi._utils.groups import without_copies
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._utils.validation import (
    aligned_traits,
    checked_weights,
    group_codes,
    position,
    require_values,
)

_MOST_OUTSIDE = 0.25  # Noise can take some values past a bound. More suggest another unit.


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters that define a fit, and a function that reports its progress."""

    rank: Any
    noise: Literal["correlated", "independent"]
    inference: Literal["bayesian", "likelihood"]
    outliers: Literal["robust", "keep"]
    warp: bool
    n_restarts: int
    n_inducing: int | None
    memory_gb: float
    n_jobs: int | None
    report: Callable[[str], None]

    @property
    def bayesian(self) -> bool:
        """Whether the fit has priors, and calibrates its intervals."""
        return self.inference == "bayesian"

    @property
    def robust(self) -> bool:
        """Whether outlying values and scans count for less than the others."""
        return self.bayesian and self.outliers == "robust"

    @property
    def decouples(self) -> bool:
        """Whether the tasks and their noise are mixtures of independent processes."""
        return self.bayesian and self.rank is None and self.noise == "correlated"


@dataclass(frozen=True)
class TrainingData:
    """The rows of a training table.

    Attributes
    ----------
    X : ndarray of shape (n, n_columns)
        The spectra, and any covariates in numbers.
    y : ndarray of shape (n,) or (n, M)
        The traits, shaped as the caller gave them and as a user's transformer expects them.
    groups : ndarray of shape (n,) or None
        The caller's groups, as numbers.
    regular : ndarray of bool, shape (n,)
        False for a strange scan. It is learned from, but does not shape the views.
    weights : ndarray of shape (n,)
        The precision of each row's noise, relative to that of a new measurement.
    errors : ndarray of shape (n, M)
        The stated standard error of each value, or 0.
    censored : ndarray of shape (n, M)
        −1 where the true value is below the one in ``y``, +1 where it is above, and otherwise 0.
    """

    X: Floats
    y: Floats
    groups: Ints | None
    regular: Bools
    weights: Floats
    errors: Floats
    censored: Floats

    def __len__(self) -> int:
        return len(self.X)

    @property
    def Y(self) -> Floats:
        """The traits, of shape (n, M)."""
        return self.y.reshape(len(self.y), -1)

    @property
    def measured(self) -> Bools:
        """Which cells have a value, of shape (n, M)."""
        return ~np.isnan(self.Y)

    @property
    def ordinary(self) -> Bools:
        """Which cells have a value that is not censored and has no stated error."""
        return self.measured & (self.censored == 0) & (self.errors == 0)

    def take(self, rows: Any) -> "TrainingData":
        """Some rows, by position or mask."""
        columns = vars(self).values()
        return TrainingData(*(None if own is None else own[rows] for own in columns))  # type: ignore[arg-type]


def training_data(
    X: Floats,
    y: Floats,
    names: list[str] | None,
    groups: Any,
    sample_weight: Any,
    y_std: Any,
    censored: Any,
    merge_copies: bool,
) -> tuple[TrainingData, Ints]:
    """Check the arguments of ``fit``. Also returns each given row's place in the data, or −1.

    A row of no weight is dropped. With ``merge_copies``, k copies of a row become one with k times
    the weight. Taken for k measurements, they would prove that the noise is zero.
    """
    Y = y.reshape(len(y), -1)
    errors = _per_value(y_std, "y_std", Y, names)
    if (errors < 0).any():
        raise ValueError(f"y_std must not be negative; its least value is {errors.min():g}.")
    sides = _per_value(censored, "censored", Y, names)
    is_boolean = censored is not None and np.asarray(censored).dtype == bool
    if is_boolean or not np.isin(sides, (-1, 0, 1)).all():
        raise ValueError(
            "censored must be −1 where the true value is below the one in y, +1 where it is above, "
            "and otherwise 0. True and False do not say which side."
        )
    if errors.any():
        y = np.where(_useless_values(Y, errors), np.nan, Y).reshape(y.shape)
    codes = None if groups is None else group_codes(groups, len(X))
    weights = checked_weights(sample_weight, len(X))
    given = TrainingData(X, y, codes, np.ones(len(X), dtype=bool), weights, errors, sides)

    used = np.flatnonzero(weights)
    data = given if len(used) == len(given) else given.take(used)
    first_copies = merged_row = np.arange(len(data))
    if merge_copies:
        about_values = [own for own in (data.errors, data.censored) if own.any()]
        first_copies, merged_row = without_copies(data.X, np.hstack([data.Y, *about_values]))
    weights = np.bincount(merged_row, data.weights).astype(float)
    data = data.take(first_copies)
    require_values(data.Y, names)
    if (undetected := ~(data.measured & (data.censored == 0)).any(axis=0)).any():
        task = int(undetected.argmax())
        label = repr(names[task]) if names else task
        raise ValueError(f"Every value of task {label} is censored. At least one must be measured.")
    has_value = data.measured.any(axis=1)
    counted = weights[has_value]
    quantile = constants.REFERENCE_WEIGHT_QUANTILE
    reference = np.quantile(counted, quantile, weights=counted, method="inverted_cdf")
    row_of_given = np.full(len(given), -1)
    row_of_given[used] = merged_row
    return replace(data, weights=weights / reference), row_of_given


def _per_value(table: Any, name: str, Y: Floats, names: list[str] | None) -> Floats:
    """An argument that is shaped like ``y``, with 0 where it is not given or ``y`` has a gap."""
    if table is not None and np.ndim(table) == 0:
        raise ValueError(f"{name} must be shaped like y; got the single value {table!r}.")
    aligned = aligned_traits(table, name, (len(Y), Y.shape[1]), names)
    return np.where(np.isnan(Y), 0, np.nan_to_num(aligned))


def _useless_values(Y: Floats, errors: Floats) -> Bools:
    """The values whose stated error dwarfs the spread of their trait."""
    useless = np.zeros(Y.shape, dtype=bool)
    for task, (y, error) in enumerate(zip(Y.T, errors.T, strict=True)):
        if (measured := ~np.isnan(y)).any():
            y, own = y[measured], error[measured]
            limit = np.quantile(own, 0.25, method="higher")
            spread = max(np.std(y[own <= limit]), limit) or np.inf
            useless[:, task] = error > constants.USELESS_ERROR * spread
    return useless


def stated_bounds(bounds: Any, traits: Sequence[str | int]) -> Floats:
    """The ``bounds`` parameter as lower and upper limits of shape (2, M), infinite if unstated."""
    limits = np.outer([-np.inf, np.inf], np.ones(len(traits)))
    if bounds is None:
        return limits
    pairs = bounds if isinstance(bounds, Mapping) else dict.fromkeys(traits, bounds)
    for trait, pair in pairs.items():
        task = position(trait, len(traits), traits, "A key of bounds")
        try:
            low, high = pair
            limits[:, task] = -np.inf if low is None else low, np.inf if high is None else high
        except (TypeError, ValueError):
            limits[:, task] = np.nan
        if not limits[0, task] < limits[1, task]:
            raise ValueError(
                f"bounds must be a pair (low, high) with low < high, or a dict of such pairs by "
                f"trait. None is no limit. Got {pair!r}."
            )
    return limits


def check_within(bounds: Floats, Y: Floats, traits: Sequence[str | int]) -> None:
    """Refuse bounds that many of the training values lie outside."""
    for trait, values, (low, high) in zip(traits, Y.T, bounds.T, strict=True):
        n_outside = np.sum((values < low) | (values > high))
        if n_outside > _MOST_OUTSIDE * np.sum(~np.isnan(values)):
            raise ValueError(
                f"Trait {trait!r} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, with "
                f"{n_outside} values outside its `bounds` of {low:g} to {high:g}."
            )
