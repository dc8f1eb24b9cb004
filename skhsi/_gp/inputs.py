"""What a fit is given: the estimator's parameters, and the training data in numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._utils.validation import position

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
    """

    X: Floats
    y: Floats
    groups: Ints | None
    regular: Bools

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

    def take(self, rows: Any) -> "TrainingData":
        """Some rows, by position or mask."""
        columns = vars(self).values()
        return TrainingData(*(None if own is None else own[rows] for own in columns))  # type: ignore[arg-type]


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
