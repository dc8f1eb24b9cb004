"""Whether a fit is exact or sparse, and on which rows it learns its hyperparameters."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.memory import fits, require
from skhsi._utils.typing import Bools, Ints

_INDUCING_CELLS = 3000  # Inducing rows times tasks.
_LEAST_INDUCING = 20
_PART_CELLS = 1500
_MOST_PARTS = 8
_MOST_ROWS = 3000


class Plan(NamedTuple):
    """Hyperparameters maximise the sum of the exact likelihoods of ``parts``.

    Attributes
    ----------
    rows : ndarray
        The rows that the views are fitted to. They are also the candidates for inducing rows.
    parts : list of ndarray
        Positions in ``rows``.
    n_inducing : int or None
        None for exact inference, which has one part with every row that has a value.
    """

    rows: Ints
    parts: list[Ints]
    n_inducing: int | None


def make_plan(
    observed: Bools,
    n_bands: int,
    n_matrices: int,
    n_inducing: int | None,
    memory_gb: float,
    rng: np.random.RandomState,
) -> Plan:
    """Plan an exact fit if it is within the budget and no ``n_inducing`` is given.

    ``n_matrices`` counts the kernel terms and their free hyperparameters.
    """
    M, counts = observed.shape[1], observed.sum(axis=1)
    measured, n_cells = np.flatnonzero(counts), int(counts.sum())

    def values(n_rows: int, n_measured: int, n_cells: int, n_parts: int = 1) -> float:
        """The views, the kernel matrices and their blocks, and Σ with its factor and inverse."""
        blocks = n_parts * n_matrices * n_cells**2 * (1 + 1 / M) / 2
        return n_matrices * (3 * n_rows * n_bands + 4 * n_measured**2) + blocks + 4 * n_cells**2

    if n_inducing is None and fits(values(len(counts), len(measured), n_cells), memory_gb):
        return Plan(np.arange(len(counts)), [measured], None)

    order = _scarce_first(observed, rng)[: len(measured)]
    share = 1.0
    while True:  # Shrink every size alike until the fit is within the budget.
        m = n_inducing or max(int(share * _INDUCING_CELLS / M), _LEAST_INDUCING)
        rows = order[: max(int(share * _MOST_ROWS), m)]
        m, part_cells = min(m, len(rows)), max(int(share * _PART_CELLS), _LEAST_INDUCING * M)
        ends = np.cumsum(counts[rows])
        # A split costs accuracy, and saves little until there are three parts.
        n_parts = 1 if ends[-1] <= 2 * part_cells else int(np.ceil(ends[-1] / part_cells))
        part = (ends - 1) * n_parts // ends[-1]
        parts = [np.flatnonzero(part == number) for number in range(min(n_parts, _MOST_PARTS))]
        searching = values(len(rows), len(rows), ends[-1] // n_parts, len(parts))
        needed = max(searching, (n_matrices + 6) * (m * M) ** 2) + len(counts) * M * (M + 4)
        if fits(needed, memory_gb) or share < 0.05:
            what = f"A fit of {M} trait(s) through {m:,} inducing samples"
            require(needed, memory_gb, what, "lower n_inducing or the number of traits")
            return Plan(rows, parts, m)
        share *= 0.8


def _scarce_first(observed: Bools, rng: np.random.RandomState) -> Ints:
    """A random order of the rows whose every beginning holds as much of each task as it can."""
    order = rng.permutation(len(observed))
    turn = np.where(observed[order], np.cumsum(observed[order], axis=0), np.inf).min(axis=1)
    return order[np.argsort(turn, kind="stable")]
