"""One binary SVM on a reduced basis, by Newton's method in the primal.

It minimises ½ βᵀKβ + Σ cost_i · loss(sign_i · (design_i · β + b)), in which the loss is the hinge
with its corner rounded (Chapelle 2007; Keerthi, Chapelle and DeCoste 2006): zero from a margin of
one, quadratic for ``ROUNDING`` below that, and then linear.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.optimize import brentq

from skhsi._utils.typing import Bools, Floats, Ints

ROUNDING = 0.5
_MAX_STEPS = 200


class Design:
    """A matrix given as a grid of blocks, to spare a copy, with ones as its last column."""

    def __init__(self, grid: Sequence[Sequence[Floats]]) -> None:
        self.grid = grid
        self.row_ends = np.cumsum([len(row[0]) for row in grid])[:-1]
        self.column_ends = np.cumsum([block.shape[1] for block in grid[0]])

    def times(self, vector: Floats) -> Floats:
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


class SVM(NamedTuple):
    """β followed by b, each row's multiplier between zero and its cost, and whether it is done."""

    coefficients: Floats
    multipliers: Floats
    converged: bool


def fit_svm(
    design: Design, K: Floats, sign: Floats, cost: Floats, start: Floats, tol: float
) -> SVM:
    """Descend from ``start`` until a step would gain less than ``tol`` of the objective."""
    w, slack = start.copy(), 1 - sign * design.times(start)
    # The loss's Hessian and negative gradient. Only rows that change are added or removed.
    hessian, descent = np.zeros((len(w), len(w)), order="F"), np.zeros(len(w))
    nonlinear, multipliers = np.zeros(len(sign)), np.zeros(len(sign))
    for _ in range(_MAX_STEPS):
        now = _multipliers(slack, cost)
        change, multipliers = sign * (now - multipliers), now
        now = ((slack > 0) & (slack < ROUNDING)) * cost / ROUNDING
        entered, nonlinear = now - nonlinear, now
        for rows, values in design.rows((change != 0) | (entered != 0)):
            descent += change[rows] @ values
            for side in (1, -1):
                if (moved := side * entered[rows] > 0).any():
                    part = values[moved] * np.sqrt(side * entered[rows][moved])[:, None]
                    hessian = blas.dsyrk(side, part.T, 1, hessian, lower=True, overwrite_c=True)
        smooth = np.append(K @ w[:-1], 0)
        gradient = smooth - descent
        step = -_solve(hessian, K, gradient, 0.01 * cost.mean())
        corner = np.clip(slack, 0, ROUNDING)
        objective = smooth @ w / 2 + multipliers @ (slack - corner / 2)
        if -gradient @ step <= 2 * tol * objective:
            return SVM(w, multipliers, True)
        rise = sign * design.times(step)
        length = _line_search(smooth @ step, float(step[:-1] @ K @ step[:-1]), slack, rise, cost)
        if length == 0:  # Only rounding error is left.
            return SVM(w, multipliers, True)
        w += length * step
        slack -= length * rise
    return SVM(w, _multipliers(slack, cost), False)


def _multipliers(slack: Floats, cost: Floats) -> Floats:
    return cost * np.clip(slack / ROUNDING, 0, 1)


def _solve(loss_hessian: Floats, K: Floats, gradient: Floats, ridge: float) -> Floats:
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
