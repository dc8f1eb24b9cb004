"""Whether a fit is exact or sparse, and on which rows it learns its hyperparameters."""

from typing import NamedTuple

import numpy as np

from skhsi._gp.likelihood import STACKED
from skhsi._gp.settings import Settings
from skhsi._utils.memory import fits, require
from skhsi._utils.typing import Bools, Ints

_INDUCING_CELLS = 3000  # Inducing rows times tasks.
_LEAST_INDUCING = 20
_PART_CELLS = 1500
_ROW_CELLS = 4  # A row of a decoupled fit takes about the time of this many cells.
_MOST_PARTS, _MOST_DECOUPLED_PARTS = 8, 5  # The latter hold more rows each.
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
        None for exact inference, whose ``rows`` are all.
    """

    rows: Ints
    parts: list[Ints]
    n_inducing: int | None


def make_plan(
    observed: Bools,
    n_features: int,
    n_matrices: int,
    settings: Settings,
    rng: np.random.RandomState,
) -> Plan:
    """Plan an exact fit if it is within the budget and no ``n_inducing`` is given.

    ``n_features`` counts those of all views, and ``n_matrices`` the kernel terms and their free
    hyperparameters.
    """
    M, counts, memory_gb = observed.shape[1], observed.sum(axis=1), settings.memory_gb
    measured, work = np.flatnonzero(counts), counts
    if settings.decouples:  # The time then goes with the rows, or with the gaps if they are fewer.
        work = np.maximum(M - counts if 2 * counts[measured].mean() >= M else counts, _ROW_CELLS)

    def searching(rows: Ints, parts: list[Ints]) -> float:
        """The views, each part's kernel matrices, and the solver's work on one."""
        n, N = max(map(len, parts)), max(work[rows[part]].sum() for part in parts)
        solver = 3 * M * n**2 + 4 * (N - _ROW_CELLS * n) ** 2 if settings.decouples else 4 * N**2
        return 3 * len(rows) * n_features + n_matrices * (len(parts) + 2.0) * n**2 + solver

    def conditioning(n_rows: int, n_cells: int) -> float:
        """A stack of kernel matrices, and Σ with its factor and inverse."""
        return (2 * min(n_matrices, STACKED) + M + 2) * n_rows**2 + 4.0 * n_cells**2

    def split(rows: Ints, share: float) -> list[Ints]:
        ends, size = np.cumsum(work[rows]), max(int(share * _PART_CELLS), _LEAST_INDUCING * M)
        # A split costs accuracy, and saves little until there are three parts.
        n_parts = 1 if ends[-1] <= 2 * size else int(np.ceil(ends[-1] / size))
        part = (ends - 1) * n_parts // ends[-1]
        most = _MOST_DECOUPLED_PARTS if settings.decouples and share == 1 else _MOST_PARTS
        parts = [np.flatnonzero(part == number) for number in range(min(n_parts, most))]
        return [own[np.argsort(rows[own])] for own in parts]

    everything = np.arange(len(counts))
    if settings.n_inducing is None:
        # An exact fit does not depend on the seed.
        order = _scarce_first(observed, np.random.RandomState(0))[: len(measured)]
        exact = 3 * len(counts) * n_features + conditioning(len(measured), counts.sum())
        for share in (1.0, 0.5, 0.25) if settings.decouples else (len(counts) * M,):
            parts = [order[part] for part in split(order, share)]
            if fits(max(exact, searching(everything, parts)), memory_gb):
                return Plan(everything, parts, None)

    share, order = 1.0, _scarce_first(observed, rng)[: len(measured)]
    while True:  # Shrink every size alike until the fit is within the budget.
        m = settings.n_inducing or max(int(share * _INDUCING_CELLS / M), _LEAST_INDUCING)
        rows = order[: max(int(share * _MOST_ROWS), m)]
        m, parts = min(m, len(rows)), split(rows, share)
        first = conditioning(len(parts[0]), counts[rows[parts[0]]].sum())
        sparse = conditioning(m, m * M) + 3 * (m * M) ** 2 + 5 * len(rows) ** 2
        needed = max(searching(rows, parts), first, sparse) + len(counts) * M * (M + 4)
        if fits(needed, memory_gb) or share < 0.05:
            what = f"A fit of {M} trait(s) through {m:,} inducing samples"
            require(needed, memory_gb, what, "lower n_inducing or the number of traits")
            return Plan(rows, parts, m)
        share *= 0.8


def batch_rows(n_basis: int, n_tasks: int, n_terms: int) -> int:
    """How many rows' kernels with the basis take about the memory of its covariance matrix."""
    return max(n_basis * n_tasks**2 // (n_terms + n_tasks**2), 16)


def _scarce_first(observed: Bools, rng: np.random.RandomState) -> Ints:
    """A random order of the rows whose every beginning holds as much of each task as it can."""
    order = rng.permutation(len(observed))
    turn = np.where(observed[order], np.cumsum(observed[order], axis=0), np.inf).min(axis=1)
    return order[np.argsort(turn, kind="stable")]
