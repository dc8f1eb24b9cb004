"""Kernel weights that minimise a held-out criterion, by quasi-Newton steps in cvxpy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skhsi._mkl.ridge import HeldOutCriterion
from skhsi._mkl.weights import _STEP_FRACTIONS, _solve, norm
from skhsi._utils.typing import Floats
from skhsi._views.prior import TermPrior

_TRUSTED = 3.0
_USUAL_P = 1.3  # At which the prior has the spread that it was chosen with.
_LEAST_SIZE = 1000  # The gap is relative to this many rows, or to more if there are more.


class Weights(NamedTuple):
    """θ, with ‖θ‖_p = 1, and the factor C on it."""

    weights: Floats
    C: float
    objective: float
    gap: float  # What a further step promises, for each row.
    n_iter: int


def learn_weights(
    criterion: HeldOutCriterion,
    prior: TermPrior,
    most_C: float,
    p: float,
    tol: float,
    max_iter: int,
    report: Callable[[str], None],
) -> Weights:
    """Minimise the criterion and a Gaussian prior over log Cθ, with ‖θ‖_p = 1 and C ≤ ``most_C``.

    The prior's spread about equal weights goes with 1 / p, as that of log θ does under the hinge
    loss. The logarithms are ``mean + root @ u``, where u has a standard normal prior.
    """
    mean, root = (part[:-1] - part[-1] for part in prior)  # Relative to the noise.
    equal = np.log(np.exp(mean).mean())
    mean = equal + (mean - equal) * _USUAL_P / p
    root = root.mean(axis=0) + (root - root.mean(axis=0)) * _USUAL_P / p
    limit = np.log(most_C)
    mean -= max(np.log(norm(np.exp(mean), p)) - limit, 0)

    def at(u: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        value, gradient, information = criterion(mean + root @ u)
        return float(value + u @ u / 2), root.T @ gradient + u, information

    u = np.zeros(root.shape[1])
    value, gradient, information = at(u)
    hessian, n_iter, gap = root.T @ information() @ root + np.eye(len(u)), 1, np.inf
    while n_iter < max_iter:
        step = log_weight_step(gradient, hessian, mean + root @ u, root, p, limit)
        promise = -step @ (gradient + hessian @ step / 2)
        gap = max(promise, 0) / max(len(criterion.row_weight), _LEAST_SIZE)
        report(f"Kernel weights, fit {n_iter}: gap {gap:.2g}")
        if gap <= tol:
            break
        while n_iter < max_iter:
            (new, new_gradient, _), n_iter = at(u + step), n_iter + 1
            if new <= value + 1e-4 * step @ gradient or -step @ gradient < 1e-9:
                hessian = _updated(hessian, step, new_gradient - gradient)
                u, value, gradient = u + step, new, new_gradient
                break
            step /= 3
    weights = np.exp(mean + root @ u)
    C = norm(weights, p)
    return Weights(weights / C, C, value, gap, n_iter)


def _updated(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = hessian @ step
    curvature = step @ expected
    if step @ change < 0.2 * curvature:
        share = 0.8 * curvature / (curvature - step @ change)
        change = share * change + (1 - share) * expected
    return (
        hessian
        + np.outer(change, change) / (step @ change)
        - np.outer(expected, expected) / curvature
    )


def log_weight_step(
    gradient: Floats, hessian: Floats, logs: Floats, root: Floats, p: float, limit: float
) -> Floats:
    """The step s that minimises a quadratic model, subject to log ‖exp(logs + root s)‖_p ≤ limit.

    No logarithm moves further than the model can be trusted. The caller verifies the step.
    """
    import cvxpy as cp

    # In these variables the model is a distance, which spares the solver a dense matrix.
    to_step = np.linalg.inv(np.linalg.cholesky(hessian)).T
    scaled = cp.Variable(len(gradient))
    change = root @ to_step @ scaled
    constraints = [cp.norm_inf(change) <= _TRUSTED]
    if np.log(norm(np.exp(logs), p)) + _TRUSTED > limit:
        size = cp.max(logs + change) if p == np.inf else cp.log_sum_exp(p * (logs + change)) / p
        constraints.append(size <= limit)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(scaled + gradient @ to_step)), constraints)
    for fraction in _STEP_FRACTIONS:
        if _solve(problem, fraction):
            return to_step @ np.asarray(scaled.value)
    raise RuntimeError(f"cvxpy found no step for the kernel weights at p={p}.")
