"""SVMs that learn from every row, but are expansions in a bounded number of inducing rows.

The inducing rows are added in rounds, each drawn in proportion to the multipliers of the SVMs
so far. They are thus the rows that would be support vectors, and if there is room for all of
those, nothing is lost. Each binary SVM is solved in the primal.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.optimize import brentq

from skhsi._mkl import constants
from skhsi._mkl.plan import draw_inducing
from skhsi._mkl.svm import SVMs, class_blocks
from skhsi._utils.typing import Bools, Floats, Ints

#: Gives the kernel between all rows and the given ones, as pairs of a slice of rows and its block.
KernelColumns = Callable[[Ints], Iterable[tuple[slice, Floats]]]

_ROUNDS = 5  # The inducing rows are used up in this many rounds, if each finds enough candidates.
_MAX_ROUNDS = 12
_ROUGH_TOL = 3e-3  # For SVMs that only choose the next rows.
_MAX_STEPS = 200  # Of Newton's method.


class _Columns(NamedTuple):
    """The inducing rows that one round added to one class."""

    rows: Ints
    K: Floats  # The kernel between all rows and these, minus each column's mean.
    mean: Floats
    alpha: Floats  # Their coefficients, arranged as in SVMs, but of either sign.


class SparseSVMs:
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
        validation: Ints,
        n_inducing: int,
        tol: float,
        rng: np.random.RandomState,
    ) -> Floats:
        """Fit the SVMs, and return the margins of the ``validation`` rows before those trained.

        ``dual_weights`` holds each row's summed multipliers in a first model, such as that of a
        subsample. The validation rows join only for the last rounds.
        """
        n_classes, training_cost = len(self.blocks), cost.copy()
        training_cost[validation] = 0
        # The validation rows' share of the inducing rows is kept for them.
        reserved = min(n_inducing * len(validation) // len(cost), n_inducing - n_classes)
        room = n_inducing - reserved
        per_round = max(math.ceil(room / _ROUNDS), n_classes)
        for _ in range(_MAX_ROUNDS):
            if not self._add(dual_weights, min(per_round, room - self.chosen.sum()), rng):
                break
            dual_weights = self._solve(training_cost, _ROUGH_TOL)
        validation_margins = self._margins(validation)
        own = validation_margins[np.arange(len(validation)), self.y[validation]]
        # A class's margin against itself is zero, and adds 1 to the sum.
        violations = np.clip(1 - own, 0, 1).sum(axis=1) - 1
        dual_weights[validation] = cost[validation] * violations
        self._add(dual_weights, n_inducing - self.chosen.sum(), rng)
        for _ in range(_ROUNDS):
            dual_weights = self._solve(cost, tol)
            if not self._add(dual_weights, n_inducing - self.chosen.sum(), rng):
                break
        return validation_margins

    def result(self) -> tuple[Ints, SVMs]:
        """The inducing rows, in the order of the classes, and the SVMs on them."""
        parts = [part for own in self.columns for part in own]
        # Undo the centring of the columns.
        shift = np.array([sum(part.mean @ part.alpha for part in own) for own in self.columns])
        svms = SVMs(np.vstack([p.alpha for p in parts]), self.intercept - shift + shift.T)
        return np.concatenate([part.rows for part in parts]), svms

    def _add(self, dual_weights: Floats, count: int, rng: np.random.RandomState) -> bool:
        """Draw up to ``count`` further inducing rows and store their columns. False if none."""
        y, importance = self.y, np.where(self.chosen, 0, dual_weights)
        required = [block for block, own in zip(self.blocks, self.columns, strict=True) if not own]
        new = draw_inducing(importance, count, rng, required)
        if not len(new):
            return False
        self.chosen[new] = True
        parts = {
            c: (at, np.empty((len(y), len(new[at]))))
            for c, at in enumerate(class_blocks(y[new], len(self.blocks)))
            if len(new[at])
        }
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
        """Refit every SVM from its last solution. Returns each row's summed multipliers."""
        dual_weights, self.converged = np.zeros(len(cost)), True
        for c, d in combinations(range(len(self.blocks)), 2):
            first, second = self.blocks[c], self.blocks[d]
            parts, rows = self.columns[c] + self.columns[d], np.r_[first, second]
            # Views of the multipliers, with the sign that they have in this SVM.
            slots = [(part.alpha[:, d], 1) for part in self.columns[c]]
            slots += [(part.alpha[:, c], -1) for part in self.columns[d]]
            support = np.concatenate([part.rows for part in parts])
            design = Design([[part.K[block] for part in parts] for block in (first, second)])
            svm = fit_primal_svm(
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


class Design:
    """A design matrix whose last column is ones. It is held as a grid of blocks, without a copy."""

    def __init__(self, grid: Sequence[Sequence[Floats]]) -> None:
        self.grid = grid
        self.row_ends = np.cumsum([len(row[0]) for row in grid])[:-1]
        self.column_ends = np.cumsum([block.shape[1] for block in grid[0]])

    def times(self, vector: Floats) -> Floats:
        """The matrix times a vector."""
        *parts, constant = np.split(vector, self.column_ends)
        sums = [sum(B @ part for B, part in zip(row, parts, strict=True)) for row in self.grid]
        return np.concatenate(sums) + constant

    def rows(self, wanted: Bools) -> Iterator[tuple[Ints, Floats]]:
        """The numbers of the wanted rows and their values, a few at a time."""
        step = max(256, self.column_ends[-1] // 4)
        parts = zip(self.grid, [0, *self.row_ends], np.split(wanted, self.row_ends), strict=True)
        for row, first, mask in parts:
            found = np.flatnonzero(mask)
            for start in range(0, len(found), step):
                some = found[start : start + step]
                yield first + some, np.hstack([*(B[some] for B in row), np.ones((len(some), 1))])


class PrimalSVM(NamedTuple):
    """One binary SVM on inducing rows."""

    coefficients: Floats  # β, followed by the intercept b.
    multipliers: Floats  # Of each row, between zero and its cost.
    converged: bool


def fit_primal_svm(
    design: Design, K: Floats, sign: Floats, cost: Floats, start: Floats, tol: float
) -> PrimalSVM:
    """Minimise ½ βᵀKβ + Σ cost_i · loss(sign_i · (design_i · β + b)) by Newton's method.

    The loss is the hinge with its corner rounded (Chapelle 2007; Keerthi, Chapelle and DeCoste
    2006): zero from a margin of 1, quadratic just below that, and then linear. The descent begins
    at ``start``, and ends when a step would gain less than ``tol`` of the objective.
    """
    w, slack = start.copy(), 1 - sign * design.times(start)
    # The loss's Hessian and negative gradient. Only rows that change are added or removed.
    hessian, descent = np.zeros((len(w), len(w)), order="F"), np.zeros(len(w))
    curvature, multipliers = np.zeros(len(sign)), np.zeros(len(sign))
    for _ in range(_MAX_STEPS):
        previous_multipliers, previous_curvature = multipliers, curvature
        multipliers = _multipliers(slack, cost)
        in_corner = (slack > 0) & (slack < constants.HINGE_ROUNDING)
        curvature = in_corner * cost / constants.HINGE_ROUNDING
        change = sign * (multipliers - previous_multipliers)
        curvature_change = curvature - previous_curvature
        for rows, values in design.rows((change != 0) | (curvature_change != 0)):
            descent += change[rows] @ values
            for side in (1, -1):
                if (moved := side * curvature_change[rows] > 0).any():
                    part = values[moved] * np.sqrt(side * curvature_change[rows][moved])[:, None]
                    hessian = blas.dsyrk(side, part.T, 1, hessian, lower=True, overwrite_c=True)
        penalty_gradient = np.append(K @ w[:-1], 0)
        gradient = penalty_gradient - descent
        step = -_newton_direction(hessian, K, gradient, 0.01 * cost.mean())
        corner = np.clip(slack, 0, constants.HINGE_ROUNDING)
        objective = penalty_gradient @ w / 2 + multipliers @ (slack - corner / 2)
        if -gradient @ step <= 2 * tol * objective:
            return PrimalSVM(w, multipliers, True)
        rise = sign * design.times(step)
        length = _line_search(
            penalty_gradient @ step, float(step[:-1] @ K @ step[:-1]), slack, rise, cost
        )
        if length == 0:  # Only rounding error is left.
            return PrimalSVM(w, multipliers, True)
        w += length * step
        slack -= length * rise
    return PrimalSVM(w, _multipliers(slack, cost), False)


def _multipliers(slack: Floats, cost: Floats) -> Floats:
    return cost * np.clip(slack / constants.HINGE_ROUNDING, 0, 1)


def _newton_direction(loss_hessian: Floats, K: Floats, gradient: Floats, ridge: float) -> Floats:
    """Newton's equations, damped for a kernel of low rank and for an intercept of no curvature."""
    hessian = np.empty_like(loss_hessian)
    for damping in 10.0 ** np.arange(-12, 1, 2):
        hessian[:] = loss_hessian
        hessian[:-1, :-1] += K.T
        diagonal = np.einsum("ii->i", hessian)
        diagonal[:-1] += damping * (np.abs(diagonal[:-1]).mean() or 1.0)
        diagonal[-1] += ridge
        factor, failed = linalg.lapack.dpotrf(hessian, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return linalg.cho_solve((factor, True), gradient, check_finite=False)
    raise ValueError(
        "The kernels are indefinite (not positive semi-definite) on the training data."
    )


def _line_search(
    slope: float, curvature: float, slack: Floats, rise: Floats, cost: Floats
) -> float:
    """The length of step at which the objective is least."""

    def derivative(length: float) -> float:
        return slope + length * curvature - float(_multipliers(slack - length * rise, cost) @ rise)

    if derivative(0) >= 0:
        return 0
    for longest in (1.5, 1e3):
        if derivative(longest) > 0:
            return brentq(derivative, 0, longest, xtol=1e-14, rtol=1e-3, disp=False)
    return longest
