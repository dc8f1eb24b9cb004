"""The settings of a fit, and how large its model may be within the memory budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skhsi._mkl import constants
from skhsi._mkl.samples import Samples
from skhsi._utils.memory import fits, largest_size
from skhsi._utils.typing import Floats, Ints


@dataclass(frozen=True)
class Settings:
    """The classifier's checked parameters, and a function that reports progress."""

    p: float
    C: float | None  # None if it is to be learned.
    probability: bool
    normalization: str | None
    width_grid: Any
    n_best: int
    tol: float
    max_iter: int
    n_inducing: int | None
    memory_gb: float
    report: Callable[[str], None]


class MemoryUse(NamedTuple):
    """How many float64 values each stage of a fit holds at its peak. Each loss gives its own."""

    exact: float  # The exact model of all samples.
    subsample: Callable[[int], float]  # Learning from a subsample of this many rows.
    sparse: Callable[[int], float]  # The sparse model with this many inducing samples.


class Plan(NamedTuple):
    """The sizes of a fit.

    Attributes
    ----------
    n_subsample : int
        How many rows the views, C and the kernel weights are learned from. The exact model has all.
    n_inducing : int or None
        The most support vectors of a sparse model, or None for the exact model.
    """

    n_subsample: int
    n_inducing: int | None


def make_plan(samples: Samples, n_kernels: int, memory: MemoryUse, settings: Settings) -> Plan:
    """Plan the exact model if it fits and no ``n_inducing`` is given, or else a sparse one."""
    n, n_classes, given = len(samples.y), len(samples.classes), settings.n_inducing
    if given is None and fits(memory.exact, settings.memory_gb):
        return Plan(n, None)
    if given is not None and given < n_classes:
        raise ValueError(f"n_inducing={given} is less than the {n_classes} classes.")
    n_inducing = largest_size(
        min(given or constants.MAX_INDUCING, n),
        given or max(constants.MIN_INDUCING, n_classes),
        memory.sparse,
        settings.memory_gb,
        lambda size: f"A fit of {n:,} samples through {size:,} inducing samples",
        "lower n_inducing or the number of samples",
    )
    size = largest_subsample(
        samples, constants.MAX_SUBSAMPLE, n_kernels, memory.subsample, settings.memory_gb
    )
    return Plan(size, n_inducing)


def smallest_subsample(samples: Samples) -> int:
    """The fewest rows from which kernel weights are learned: five a class, if there are so many."""
    return min(max(constants.MIN_SUBSAMPLE, 5 * len(samples.classes)), len(samples.y))


def largest_subsample(
    samples: Samples, most: int, n_kernels: int, n_values: Callable[[int], float], memory_gb: float
) -> int:
    """How many rows, up to ``most``, the kernel weights can be learned from within the budget."""
    least = smallest_subsample(samples)
    return largest_size(
        min(max(most, least), len(samples.y)),
        least,
        n_values,
        memory_gb,
        lambda size: f"Learning the weights of {n_kernels} kernel(s) from {size:,} samples",
        "use fewer kernels, samples or bands",
    )


def draw_inducing(
    importance: Floats, count: int, rng: np.random.RandomState, required: Sequence[slice] = ()
) -> Ints:
    """Draw up to ``count`` ascending rows without replacement, in proportion to ``importance``.

    Each of the ``required`` runs of rows gets at least one, and a row of infinite importance is
    always drawn.

    Both sparse models take their inducing samples this way, where the model so far errs. The
    regression draws once, because every row has an error and a new basis needs a whole new fit.
    The SVMs draw in rounds, because only rows near a margin count, and those change with the basis.
    """
    keys = importance / rng.standard_exponential(len(importance))
    for rows in required:
        keys[rows.start + keys[rows].argmax()] = np.inf
    return np.sort(np.argsort(-keys, kind="stable")[: min(count, np.sum(keys > 0))])
