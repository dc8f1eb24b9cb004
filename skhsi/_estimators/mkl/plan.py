"""Whether a fit is exact or goes through inducing samples, and on which rows it makes choices."""

from typing import NamedTuple

import numpy as np

from skhsi._estimators.mkl.samples import Samples
from skhsi._utils.memory import fits, require
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.typing import Ints

# Matrices of the size of a Gram matrix that a fit needs beside those of its kernels.
_SCRATCH = 6
_PILOT_ROWS = 100, 3000
_INDUCING = 200, 4000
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
    if n_inducing is not None and n_inducing < n_classes:
        raise ValueError(f"n_inducing={n_inducing} is less than the {n_classes} classes.")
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
    return Plan(everything[_stratified(samples.y[everything], size, rng)], held, m)


def _stratified(y: Ints, size: int, rng: np.random.RandomState) -> Ints:
    """About ``size`` random rows of sorted ``y``."""
    counts = np.bincount(y)
    turn = np.concatenate([rng.permutation(count) for count in counts])
    return np.flatnonzero(turn < stratified_counts(counts, size)[y])
