"""SVMs that learn from every row, but are expansions in a bounded number of inducing rows.

The inducing rows are added in rounds, each drawn in proportion to the multipliers of the SVMs
so far. They are thus the rows that would be support vectors, and if there is room for all of
those, nothing is lost.
"""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skhsi._mkl.primal import Design, fit_svm
from skhsi._mkl.svm import SVMs, class_blocks
from skhsi._utils.typing import Floats, Ints

#: Gives the kernel between all rows and some, as slices of all rows and their blocks.
KernelColumns = Callable[[Ints], Iterable[tuple[slice, Floats]]]

_ROUNDS = 5  # In which the inducing rows are used up, if each finds enough of them.
_MOST_ROUNDS = 12
_ROUGH = 3e-3  # The tolerance of SVMs that only choose the next rows.


class _Columns(NamedTuple):
    """The inducing rows that one round added to one class."""

    rows: Ints
    K: Floats  # Between all rows and these, less each column's mean.
    mean: Floats
    alpha: Floats  # As in SVMs, but of either sign.


class InducingSVMs:
    """The SVMs of all pairs of classes, each on the inducing rows of its two classes."""

    def __init__(self, kernel: KernelColumns, y: Ints, report: Callable[[str], None]) -> None:
        self.kernel, self.y, self.report = kernel, y, report
        n_classes = y[-1] + 1
        self.blocks = class_blocks(self.y, n_classes)
        self.columns: list[list[_Columns]] = [[] for _ in self.blocks]
        self.intercept = np.zeros((n_classes, n_classes))  # For the centred columns.
        self.chosen = np.zeros(len(self.y), dtype=bool)
        self.converged = True

    def fit(
        self,
        dual_weights: Floats,
        cost: Floats,
        held: Ints,
        n_inducing: int,
        tol: float,
        rng: np.random.RandomState,
    ) -> Floats:
        """Fit, starting from the rows of largest ``dual_weights``.

        The ``held`` rows join only for the last rounds. Returns their margins before that.
        """
        early = cost.copy()
        early[held] = 0
        room = n_inducing - min(n_inducing * len(held) // len(cost), n_inducing - len(self.blocks))
        step = max(-(-room // _ROUNDS), len(self.blocks))
        for _ in range(_MOST_ROUNDS):
            if not self._add(dual_weights, min(step, room - self.chosen.sum()), rng):
                break
            dual_weights = self._solve(early, _ROUGH)
        held_margins = self._margins(held)
        own = held_margins[np.arange(len(held)), self.y[held]]
        dual_weights[held] = cost[held] * (np.clip(1 - own, 0, 1).sum(axis=1) - 1)
        self._add(dual_weights, n_inducing - self.chosen.sum(), rng)
        for _ in range(_ROUNDS):
            dual_weights = self._solve(cost, tol)
            if not self._add(dual_weights, n_inducing - self.chosen.sum(), rng):
                break
        return held_margins

    def result(self) -> tuple[Ints, SVMs]:
        """The inducing rows, in the order of the classes, and the SVMs on them."""
        parts = [part for own in self.columns for part in own]
        shift = np.array([sum(part.mean @ part.alpha for part in own) for own in self.columns])
        svms = SVMs(np.vstack([p.alpha for p in parts]), self.intercept - shift + shift.T)
        return np.concatenate([part.rows for part in parts]), svms

    def _add(self, dual_weights: Floats, count: int, rng: np.random.RandomState) -> bool:
        """Draw up to ``count`` further inducing rows, and compute their columns."""
        y = self.y
        keys = np.where(self.chosen, 0, dual_weights) / rng.standard_exponential(len(y))
        for own, rows in zip(self.columns, self.blocks, strict=True):
            if not own:
                keys[rows.start + keys[rows].argmax()] = np.inf
        new = np.sort(np.argsort(-keys, kind="stable")[: min(count, np.sum(keys > 0))])
        if not len(new):
            return False
        self.chosen[new] = True
        by_class = enumerate(class_blocks(y[new], len(self.blocks)))
        parts = {c: (at, np.empty((len(y), len(new[at])))) for c, at in by_class if len(new[at])}
        for rows, block in self.kernel(new):
            for at, K in parts.values():
                K[rows] = block[:, at]
        for c, (at, K) in parts.items():
            mean = K.mean(axis=0)
            if not np.isfinite(mean).all():
                raise ValueError("A kernel gives NaN or infinite values on the training data.")
            K -= mean
            alpha = np.zeros((len(mean), len(self.blocks)))
            self.columns[c].append(_Columns(new[at], K, mean, alpha))
        return True

    def _solve(self, cost: Floats, tol: float) -> Floats:
        """Refit every SVM from where it stands. Returns each row's dual weight."""
        dual_weights, self.converged = np.zeros(len(cost)), True
        for c, d in combinations(range(len(self.blocks)), 2):
            first, second = self.blocks[c], self.blocks[d]
            parts, rows = self.columns[c] + self.columns[d], np.r_[first, second]
            # Views of the multipliers, with the sign that they have in this SVM.
            slots = [(part.alpha[:, d], 1) for part in self.columns[c]]
            slots += [(part.alpha[:, c], -1) for part in self.columns[d]]
            support = np.concatenate([part.rows for part in parts])
            design = Design([[part.K[block] for part in parts] for block in (first, second)])
            svm = fit_svm(
                design,
                np.hstack([part.K[support] + part.mean for part in parts]),
                np.where(rows < first.stop, 1.0, -1.0),
                cost[rows],
                np.concatenate([*(sign * slot for slot, sign in slots), [self.intercept[c, d]]]),
                tol,
            )
            *pieces, (intercept,) = np.split(svm.coefficients, design.column_ends)
            for (slot, sign), piece in zip(slots, pieces, strict=True):
                slot[:] = sign * piece
            self.intercept[c, d], self.intercept[d, c] = intercept, -intercept
            dual_weights[rows] += svm.multipliers
            self.converged &= svm.converged
        self.report(
            f"{self.chosen.sum():,} inducing samples: {np.count_nonzero(dual_weights):,} of "
            f"{np.count_nonzero(cost):,} samples lie within a margin"
        )
        return dual_weights

    def _margins(self, rows: Ints) -> Floats:
        sums = np.stack([sum(p.K[rows] @ p.alpha for p in own) for own in self.columns], axis=1)
        return sums - sums.transpose(0, 2, 1) + self.intercept
