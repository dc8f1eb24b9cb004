"""Machines that learn from every row, but are expansions in a bounded number of inducing rows.

The inducing rows are added in rounds, each drawn in proportion to the multipliers of the machines
so far. They are thus the rows that would be support vectors, and if there is room for all of
those, nothing is lost.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skhsi._compose.views import Views
from skhsi._estimators.mkl.kernel_sum import KernelSum
from skhsi._estimators.mkl.normalization import NormalizedKernel
from skhsi._solvers.mkl.primal import Design, fit_machine
from skhsi._solvers.mkl.samples import Samples
from skhsi._solvers.mkl.svm import Machines, class_blocks
from skhsi._utils.typing import Floats, Ints

_ROUNDS = 5  # In which the inducing rows are used up, if each finds enough of them.
_MOST_ROUNDS = 12
_ROUGH = 3e-3  # The tolerance of machines that only choose the next rows.
_BLOCK_ROWS = 256


class _Columns(NamedTuple):
    """The inducing rows that one round added to one class."""

    rows: Ints
    K: Floats  # Between all rows and these, less each column's mean.
    mean: Floats
    alpha: Floats  # As in Machines, but of either sign.


class InducingMachines:
    """The machines of all pairs of classes, each on the inducing rows of its two classes."""

    def __init__(
        self,
        views: Views,
        view_of: Sequence[int],
        kernels: Sequence[NormalizedKernel],
        samples: Samples,
        report: Callable[[str], None],
    ) -> None:
        self.views, self.view_of, self.kernels = views, view_of, kernels
        self.samples, self.report = samples, report
        n_classes = len(samples.classes)
        self.blocks = class_blocks(samples.y, n_classes)
        self.columns: list[list[_Columns]] = [[] for _ in self.blocks]
        self.intercept = np.zeros((n_classes, n_classes))  # For the centred columns.
        self.chosen = np.zeros(len(samples.y), dtype=bool)
        self.converged = True

    def fit(
        self,
        need: Floats,
        cost: Floats,
        held: Ints,
        n_inducing: int,
        tol: float,
        rng: np.random.RandomState,
    ) -> Floats:
        """Fit, starting from the rows of most ``need``.

        The ``held`` rows join only for the last rounds. Returns their margins before that.
        """
        early = cost.copy()
        early[held] = 0
        room = n_inducing - min(n_inducing * len(held) // len(cost), n_inducing - len(self.blocks))
        step = max(-(-room // _ROUNDS), len(self.blocks))
        for _ in range(_MOST_ROUNDS):
            if not self._add(need, min(step, room - self.chosen.sum()), rng):
                break
            need = self._solve(early, _ROUGH)
        held_margins = self._margins(held)
        own = held_margins[np.arange(len(held)), self.samples.y[held]]
        need[held] = cost[held] * (np.clip(1 - own, 0, 1).sum(axis=1) - 1)
        self._add(need, n_inducing - self.chosen.sum(), rng)
        for _ in range(_ROUNDS):
            need = self._solve(cost, tol)
            if not self._add(need, n_inducing - self.chosen.sum(), rng):
                break
        return held_margins

    def result(self) -> tuple[Ints, Machines]:
        """The inducing rows, in the order of the classes, and the machines on them."""
        parts = [part for own in self.columns for part in own]
        shift = np.array([sum(part.mean @ part.alpha for part in own) for own in self.columns])
        machines = Machines(np.vstack([p.alpha for p in parts]), self.intercept - shift + shift.T)
        return np.concatenate([part.rows for part in parts]), machines

    def _add(self, need: Floats, count: int, rng: np.random.RandomState) -> bool:
        """Draw up to ``count`` further inducing rows, and compute their columns."""
        X, y = self.samples.X, self.samples.y
        keys = np.where(self.chosen, 0, need) / rng.standard_exponential(len(y))
        for own, rows in zip(self.columns, self.blocks, strict=True):
            if not own:
                keys[rows.start + keys[rows].argmax()] = np.inf
        new = np.sort(np.argsort(-keys, kind="stable")[: min(count, np.sum(keys > 0))])
        if not len(new):
            return False
        self.chosen[new] = True
        kernel = KernelSum(self.kernels, self.view_of, self.views.transform(X[new]))
        by_class = enumerate(class_blocks(y[new], len(self.blocks)))
        parts = {c: (at, np.empty((len(y), len(new[at])))) for c, at in by_class if len(new[at])}
        for start in range(0, len(y), _BLOCK_ROWS):
            block = kernel(self.views.transform(X[start : start + _BLOCK_ROWS]))
            for at, K in parts.values():
                K[start : start + _BLOCK_ROWS] = block[:, at]
        for c, (at, K) in parts.items():
            mean = K.mean(axis=0)
            if not np.isfinite(mean).all():
                raise ValueError("A kernel gives NaN or infinite values on the training data.")
            K -= mean
            alpha = np.zeros((len(mean), len(self.blocks)))
            self.columns[c].append(_Columns(new[at], K, mean, alpha))
        return True

    def _solve(self, cost: Floats, tol: float) -> Floats:
        """Refit every machine from where it stands. Returns each row's summed multipliers."""
        need, self.converged = np.zeros(len(cost)), True
        for c, d in combinations(range(len(self.blocks)), 2):
            first, second = self.blocks[c], self.blocks[d]
            parts, rows = self.columns[c] + self.columns[d], np.r_[first, second]
            # Views of the multipliers, with the sign that they have in this machine.
            slots = [(part.alpha[:, d], 1) for part in self.columns[c]]
            slots += [(part.alpha[:, c], -1) for part in self.columns[d]]
            basis = np.concatenate([part.rows for part in parts])
            design = Design([[part.K[block] for part in parts] for block in (first, second)])
            machine = fit_machine(
                design,
                np.hstack([part.K[basis] + part.mean for part in parts]),
                np.where(rows < first.stop, 1.0, -1.0),
                cost[rows],
                np.concatenate([*(sign * slot for slot, sign in slots), [self.intercept[c, d]]]),
                tol,
            )
            *pieces, (intercept,) = np.split(machine.coefficients, design.column_ends)
            for (slot, sign), piece in zip(slots, pieces, strict=True):
                slot[:] = sign * piece
            self.intercept[c, d], self.intercept[d, c] = intercept, -intercept
            need[rows] += machine.multipliers
            self.converged &= machine.converged
        self.report(
            f"{self.chosen.sum():,} inducing samples: {np.count_nonzero(need):,} of "
            f"{np.count_nonzero(cost):,} samples lie within a margin"
        )
        return need

    def _margins(self, rows: Ints) -> Floats:
        pull = np.stack([sum(p.K[rows] @ p.alpha for p in own) for own in self.columns], axis=1)
        return pull - pull.transpose(0, 2, 1) + self.intercept
