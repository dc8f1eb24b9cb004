"""Whether a fit is exact or sparse, and on which rows it learns its hyperparameters.

The likelihood of n rows takes time with n³. So the hyperparameters of a large table maximise the
sum of the exact likelihoods of a few subsets. Memory is counted in float64 values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skhsi._gp import constants
from skhsi._gp.inputs import Settings
from skhsi._gp.likelihood import GRAMS_PER_STACK
from skhsi._gp.network import n_folds
from skhsi._utils.memory import fits, largest_size
from skhsi._utils.typing import Bools, Ints

_LEAST_BATCH_VALUES = 2**19  # Smaller batches would spend their time in Python.


class Plan(NamedTuple):
    """The rows that each stage of a fit uses.

    Attributes
    ----------
    subsample : ndarray
        The rows that shape the views and may become inducing samples. In an exact fit, all rows.
    subsets : list of ndarray
        The subsets whose likelihoods are added up, as positions in ``subsample``.
    n_inducing : int or None
        The most inducing samples, or None for exact inference.
    """

    subsample: Ints
    subsets: list[Ints]
    n_inducing: int | None


def make_plan(
    measured: Bools,
    ordinary: Bools,
    n_features: int,
    n_matrices: int,
    settings: Settings,
    rng: np.random.RandomState,
) -> Plan:
    """Plan an exact fit if it is within the budget and no ``n_inducing`` is given.

    Parameters
    ----------
    measured : ndarray of bool, shape (n, M)
        Which cells have a value. Each row has at least one.
    ordinary : ndarray of bool, shape (n, M)
        Which of those have no noise of their own.
    n_features : int
        The features of all views together.
    n_matrices : int
        The kernel matrices of a search: one for each term and each free hyperparameter.
    """
    costs = _Costs(measured, ordinary, n_features, n_matrices, settings)
    exact = _exact_plan(costs) if settings.n_inducing is None else None
    return exact or _sparse_plan(costs, rng)


def batch_rows(n_support: int, n_tasks: int, n_terms: int) -> int:
    """How many rows' kernels with the support take about the memory of its covariance matrix."""
    n_values = max((n_support * n_tasks) ** 2, _LEAST_BATCH_VALUES)
    return max(n_values // (n_support * (n_terms + n_tasks**2)), 16)


@dataclass(frozen=True)
class _Costs:
    """The time and memory of the stages of a fit. The fields are those of :func:`make_plan`."""

    measured: Bools
    ordinary: Bools
    n_features: int
    n_matrices: int
    settings: Settings

    @property
    def may_have_network(self) -> bool:
        has_enough = len(self.measured) >= constants.LEAST_SAMPLES_FOR_NETWORK
        return has_enough and self.settings.bayesian and self.settings.rank is None

    def work(self, rows: Ints) -> Ints:
        """What each row adds to the time of a likelihood, in cells of a dense fit."""
        n_tasks, n_cells = self.measured.shape[1], self.measured[rows].sum(axis=1)
        if not self.settings.decouples:
            return n_cells
        # The decoupled solver serves if half the cells are ordinary. Any other adds an offset.
        n_others = n_tasks - self.ordinary[rows].sum(axis=1)
        n_offsets = n_others if self.ordinary.mean() >= 0.5 else n_cells
        return np.maximum(n_offsets, constants.CELLS_PER_DECOUPLED_ROW)

    def subsets(self, rows: Ints, scale: float) -> list[Ints]:
        """Positions that cut ``rows`` into subsets of ``scale`` times the usual work."""
        n_tasks, total = self.measured.shape[1], np.cumsum(self.work(rows))
        size = max(int(scale * constants.SUBSET_CELLS), constants.LEAST_INDUCING * n_tasks)
        # A split costs accuracy, and saves little until there are three subsets.
        count = 1 if total[-1] <= 2 * size else int(np.ceil(total[-1] / size))
        subset_of_row = (total - 1) * count // total[-1]
        are_large = self.settings.decouples and scale == 1
        most = constants.MOST_DECOUPLED_SUBSETS if are_large else constants.MOST_SUBSETS
        subsets = [np.flatnonzero(subset_of_row == number) for number in range(min(count, most))]
        return [subset[np.argsort(rows[subset])] for subset in subsets]

    def searching(self, plan: Plan) -> float:
        """The memory of the search: each subset's kernel matrices, and its solver's work."""
        n = max(map(len, plan.subsets))
        work = max(self.work(plan.subsample[subset]).sum() for subset in plan.subsets)
        solver = 4 * work**2
        if self.settings.decouples:
            n_gaps = work - constants.CELLS_PER_DECOUPLED_ROW * n
            solver = 3 * self.measured.shape[1] * n**2 + 4 * n_gaps**2
        grams = self.n_matrices * (len(plan.subsets) + 2.0) * n**2
        return self.features(len(plan.subsample)) + grams + len(plan.subsets) * solver

    def features(self, n_rows: int) -> float:
        """The memory of the views' features, with the copies that making them takes."""
        return 3.0 * n_rows * self.n_features

    def conditioning(self, n_rows: int, n_cells: int) -> float:
        """The memory of an exact posterior: a stack of kernels, and Σ with factor and inverse."""
        n_grams = 2 * min(self.n_matrices, GRAMS_PER_STACK) + self.measured.shape[1] + 2
        return n_grams * n_rows**2 + 4.0 * n_cells**2


def _exact_plan(costs: _Costs) -> Plan | None:
    """The exact plan with the largest subsets that is within the budget, if there is one."""
    n = len(costs.measured)
    conditioning = costs.features(n) + costs.conditioning(n, int(costs.measured.sum()))
    # A fixed generator keeps an exact fit from depending on the seed.
    order = _scarce_first(costs.measured, np.random.RandomState(0))
    # The other models are those of the paper, which maximise the likelihood of the whole table.
    one_subset = costs.measured.size  # At this scale no table is split.
    for scale in (1.0, 0.5, 0.25) if costs.settings.decouples else (one_subset,):
        plan = Plan(np.arange(n), [order[own] for own in costs.subsets(order, scale)], None)
        if fits(max(conditioning, costs.searching(plan)), costs.settings.memory_gb):
            return plan
    return None


def _sparse_plan(costs: _Costs, rng: np.random.RandomState) -> Plan:
    """Shrink the subsample, the subsets and the inducing samples alike, to fit the budget."""
    (n, n_tasks), settings = costs.measured.shape, costs.settings
    order = _scarce_first(costs.measured, rng)

    def plan_of(size: int) -> Plan:
        scale = size / constants.MOST_SUBSAMPLE_ROWS
        usual = max(int(scale * constants.INDUCING_CELLS / n_tasks), constants.LEAST_INDUCING)
        n_inducing = min(settings.n_inducing or usual, n)
        subsample = order[: max(size, n_inducing)]
        return Plan(subsample, costs.subsets(subsample, scale), n_inducing)

    def peak(size: int) -> float:
        plan = plan_of(size)
        m, first = plan.n_inducing or 0, plan.subsample[plan.subsets[0]]
        calibrating = costs.conditioning(len(first), int(costs.measured[first].sum()))
        choosing = 5 * len(plan.subsample) ** 2
        conditioning = costs.conditioning(m, m * n_tasks) + 3 * (m * n_tasks) ** 2
        residuals = n * n_tasks * (n_tasks + 12)
        if costs.may_have_network:  # Each fold's sums, and each row's features and outputs.
            conditioning += n_folds(n) * (m * n_tasks) ** 2
            residuals += n * (3 * n_tasks * (n_tasks + n_folds(n)) + 200)
        return max(costs.searching(plan), calibrating, choosing + conditioning) + residuals

    def described(size: int) -> str:
        return f"A fit of {n_tasks} trait(s) through {plan_of(size).n_inducing:,} inducing samples"

    most, remedy = constants.MOST_SUBSAMPLE_ROWS, "lower n_inducing or the number of traits"
    return plan_of(largest_size(most, most // 25, peak, settings.memory_gb, described, remedy))


def _scarce_first(measured: Bools, rng: np.random.RandomState) -> Ints:
    """A random order of the rows, in which the first k hold as much of each task as they can."""
    order = rng.permutation(len(measured))
    # The i-th row that has a task gets the priority i for it. A row takes its best priority.
    priority = np.where(measured[order], np.cumsum(measured[order], axis=0), np.inf).min(axis=1)
    return order[np.argsort(priority, kind="stable")]
