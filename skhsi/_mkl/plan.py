"""Whether a fit is exact or goes through inducing samples, and on which rows it makes choices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skhsi._mkl.samples import Samples
from skhsi._utils.memory import fits, require
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.typing import Ints

# Matrices of the size of a Gram matrix that a fit needs beside those of its kernels.
_SCRATCH = 6
_PILOT_ROWS = 100, 3000
_INDUCING = 200, 4000
_JUDGED_ROWS = 600
_HELD_ROWS = 2000
_LEAST_HELD_GROUPS = 500


class Plan(NamedTuple):
    """Ascending row numbers, and the size of the final model.

    Attributes
    ----------
    pilot : ndarray
        The rows from which the views, widths, C and kernel weights are learned.
    held : ndarray
        Rows that calibrate the probabilities. If there are none, the pilot's folds do.
    n_inducing : int or None
        None for the exact model, whose pilot is every row.
    """

    pilot: Ints
    held: Ints
    n_inducing: int | None


def make_plan(
    samples: Samples,
    n_kernels: int,
    n_inducing: int | None,
    memory_gb: float,
    rng: np.random.RandomState,
) -> Plan:
    """Plan an exact fit if it is within the budget and no ``n_inducing`` is given."""
    n, n_classes = len(samples.y), len(samples.classes)
    everything, nothing = np.arange(n), np.arange(0)

    def exact(n_rows: int) -> float:
        return (n_kernels + _SCRATCH) * n_rows**2 + 3 * n_kernels * n_rows * n_classes

    def reduced(m: int) -> float:
        """The kernel between all rows and m, the matrices of a Newton step, and the multipliers."""
        return n * m + 4 * m**2 + 4 * n * n_classes

    if n_inducing is None and fits(exact(n), memory_gb):
        return Plan(everything, nothing, None)
    _check_inducing(n_inducing, n_classes)
    m, size = min(n_inducing or _INDUCING[1], n), min(_PILOT_ROWS[1], n)
    while n_inducing is None and m > max(_INDUCING[0], n_classes):
        if fits(reduced(m), memory_gb):
            break
        m = max(int(0.98 * m), n_classes)
    what = f"A fit of {n:,} samples through {m:,} inducing samples"
    require(reduced(m), memory_gb, what, "lower n_inducing or the number of samples")
    while size > max(_PILOT_ROWS[0], 5 * n_classes) and not fits(exact(size), memory_gb):
        size = int(0.98 * size)
    what = f"Learning the weights of {n_kernels} kernel(s) from {size:,} samples"
    require(exact(size), memory_gb, what, "use fewer kernels")

    held = nothing
    if folds := samples.folds(max(n // _HELD_ROWS, 10), rng, most=1):
        train, test = folds[0]
        if len(train) >= size and len(np.unique(samples.groups[test])) >= _LEAST_HELD_GROUPS:
            everything, held = train, test
    return Plan(everything[stratified(samples.y[everything], size, rng)], held, m)


class SquaredPlan(NamedTuple):
    """As :class:`Plan`. The kernel weights are judged on ``n_judged`` of the pilot rows."""

    pilot: Ints
    n_judged: int
    n_inducing: int | None


def squared_plan(
    samples: Samples,
    n_kernels: int,
    n_views: int,
    n_inducing: int | None,
    memory_gb: float,
    rng: np.random.RandomState,
) -> SquaredPlan:
    """The same for the squared loss."""
    (n, n_columns), n_classes = samples.X.shape, len(samples.classes)
    per_row = (3 * n_views + 2) * n_columns + 8 * n_classes  # Features, and copies of them.

    def judging(size: int) -> float:
        return (n_kernels + _SCRATCH + 2) * size**2 + 3 * n_kernels * size * n_classes

    def reduced(m: int) -> float:
        return 7.0 * m**2 + (m + 512) * (per_row + 2048) + 4 * n * n_classes

    def largest(most: int, least: int, values: Callable[[int], float], what: str) -> int:
        size = min(most, n)
        while size > least and not fits(values(size), memory_gb):
            size = int(0.95 * size)
        require(values(size), memory_gb, what.format(size), "use fewer kernels, samples or bands")
        return size

    least = max(_PILOT_ROWS[0], 5 * n_classes)
    what = f"Learning the weights of {n_kernels} kernel(s) from {{:,}} samples"
    exact = n_inducing is None and fits(
        4.5 * n**2 + n * per_row + judging(min(n, least)), memory_gb
    )
    size = n if exact else largest(_PILOT_ROWS[1], least, lambda k: 2 * k * per_row, what)
    n_judged = largest(max(_JUDGED_ROWS, least), least, lambda k: judging(k) + size * per_row, what)
    if exact:
        return SquaredPlan(np.arange(n), n_judged, None)
    _check_inducing(n_inducing, n_classes)
    what, fewest = (
        f"A fit of {n:,} samples through {{:,}} inducing samples",
        max(_INDUCING[0], n_classes),
    )
    m = largest(n_inducing or _INDUCING[1], n_inducing or fewest, reduced, what)
    return SquaredPlan(stratified(samples.y, size, rng), n_judged, m)


def _check_inducing(n_inducing: int | None, n_classes: int) -> None:
    if n_inducing is not None and n_inducing < n_classes:
        raise ValueError(f"n_inducing={n_inducing} is less than the {n_classes} classes.")


def stratified(y: Ints, size: int, rng: np.random.RandomState) -> Ints:
    """About ``size`` random rows of sorted ``y``."""
    counts = np.bincount(y)
    turn = np.concatenate([rng.permutation(count) for count in counts])
    return np.flatnonzero(turn < stratified_counts(counts, size)[y])
