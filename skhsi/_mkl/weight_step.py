"""The convex problems that choose the next kernel weights, solved by cvxpy."""

import warnings
from typing import Any

import numpy as np

from skhsi._utils.typing import Floats

_ACCURACY = 1e-4
_TRUSTED = 3.0
_TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
# Clarabel can stall against the edge of an exponential cone; shorter steps stay clear of it.
_STEP_FRACTIONS = (0.9, 0.7, 0.5)


def norm(values: Floats, p: float) -> float:
    """The p-norm of values that are not negative, without overflow at large p."""
    largest = float(values.max())
    if largest == 0 or p == np.inf:
        return largest
    with np.errstate(under="ignore"):
        return largest * float(np.sum((values / largest) ** p)) ** (1 / p)


def weight_step(norms: Floats, p: float) -> Floats:
    """Minimise Σ norms_m / θ_m subject to θ ≥ 0 and ‖θ‖_p ≤ 1.

    Given to a solver as it stands, the small terms vanish in the tolerance of the large ones.
    But the Lagrangian Σ (norms_m / θ_m + λ θ_m^p / p) is separable, and λ only scales its
    minimiser. So take λ = 1, minimise the sum of the terms' logarithms over log θ, a geometric
    programme in which every weight counts equally, and scale the answer to unit norm.
    """
    import cvxpy as cp

    used = norms > 0
    theta = used.astype(np.float64)
    if p == np.inf or not used.any():
        return theta
    log_norms = np.log(norms[used]) - np.log(norms.max())
    log_theta = cp.Variable(len(log_norms))
    terms = cp.vstack([log_norms - log_theta, p * log_theta - np.log(p)])
    problem = cp.Problem(cp.Minimize(cp.sum(cp.log_sum_exp(terms, axis=0))))
    for fraction in _STEP_FRACTIONS:
        if not _solve(problem, fraction):
            continue
        # Whatever the status says, each term's two slopes must cancel.
        answer = np.asarray(log_theta.value)
        if np.abs((log_norms - answer) - p * answer).max() <= _ACCURACY * (p + 1):
            theta[used] = np.exp(answer)
            return theta / norm(theta, p)
    raise RuntimeError(f"cvxpy found no accurate kernel weights for p={p} and norms {norms}.")


def newton_step(
    theta: Floats, hessian: Floats, heights: Floats, slopes: Floats, p: float
) -> tuple[Floats, Floats] | None:
    """Minimise a model of the SVM objective over θ ≥ 0 and ‖θ‖_p ≤ 1.

    The objective lies above every plane ``heights[t] − slopes[t]·θ``. The first plane touches it
    at ``theta`` and has the Hessian there added; the model is the highest of them all, so a step
    that overshot is not repeated. Returns the weights and each plane's share in the optimum, or
    None if the solver fails. The caller verifies both, by an SVM fit and by the dual bound.
    """
    import cvxpy as cp

    values, vectors = np.linalg.eigh(hessian)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    new, level = cp.Variable(len(theta), nonneg=True), cp.Variable()
    quadratic = np.eye(len(heights))[0] * cp.sum_squares(root @ (new - theta)) / 2
    planes = heights - slopes @ new + quadratic <= level
    size = cp.sum(new) if p == 1 else cp.pnorm(new, p, approx=False)  # type: ignore[arg-type]
    if not _solve(cp.Problem(cp.Minimize(level), [planes, size <= 1]), _STEP_FRACTIONS[0]):
        return None
    answer, shares = np.maximum(np.asarray(new.value), 0), np.maximum(planes.dual_value, 0)
    # An interior-point method only nears zero; a true zero spares the kernel at prediction.
    answer[(answer < 1e-7) & (answer * slopes[0] < 1e-7 * (answer @ slopes[0]))] = 0
    if not (answer.any() and shares.any()):
        return None
    return answer / norm(answer, p), shares / shares.sum()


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


def _solve(problem: Any, step_fraction: float) -> bool:
    import cvxpy as cp

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # Callers verify it.
        try:
            problem.solve(cp.CLARABEL, warm_start=False, max_step_fraction=step_fraction, **_TIGHT)
        except cp.SolverError:
            return False
    return problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
