"""The kernel weights: minimise J(θ) subject to θ ≥ 0 and ‖θ‖_p ≤ 1. All use of cvxpy is here.

J is the optimal objective of a model on the kernel Σ θ_m K_m. It is convex, and falls as any weight
rises. Each fit of the model gives a plane below J, and the lowest point of that plane over the ball
bounds the optimum from below (Kloft, Brefeld, Sonnenburg and Zien 2011). Fits alternate with weight
steps until that duality gap closes.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skhsi._utils.typing import Floats

# The multiplicative step multiplies the error by 2 / (p + 1) or less. From here on that is enough.
_MAX_P_FOR_NEWTON = 10
_ACCURACY = 1e-4
_TOLERANCES = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
# Clarabel can stall against the edge of an exponential cone; shorter steps stay clear of it.
_STEP_FRACTIONS = (0.9, 0.7, 0.5)


class Tangent(NamedTuple):
    """The plane ``height − slope · θ``, which touches J at ``theta``, and the model there."""

    theta: Floats
    height: float
    slope: Floats
    model: Any = None

    @property
    def objective(self) -> float:
        """J(theta)."""
        return self.height - float(self.theta @ self.slope)


#: Fits the model at some weights. It gives J's tangent, and a function for J's Hessian there, which
#: is valid until the next fit.
Fitter = Callable[[Floats], tuple[Tangent, Callable[[], Floats]]]


class Solution(NamedTuple):
    """Kernel weights, the model on their weighted sum, and how near the optimum they are."""

    weights: Floats
    model: Any
    objective: float
    gap: float  # Relative to the objective.
    n_iter: int


def equal_weights(n_kernels: int, p: float) -> Floats:
    """The equal weights of unit p-norm."""
    return np.full(n_kernels, n_kernels ** (-1 / p))


def with_prior(fit_at: Fitter, counts: Floats, offset: float) -> Fitter:
    """Add Σ counts_m · log((1 + offset) / (θ_m + offset)) to J.

    Like J, it is convex, positive and falling. It draws weight to the kernels with large counts.
    Its slope at zero is finite, so a kernel can still get exactly no weight.
    """

    def fit_with_prior(theta: Floats) -> tuple[Tangent, Callable[[], Floats]]:
        tangent, hessian = fit_at(theta)
        value, slope = counts @ np.log((1 + offset) / (theta + offset)), counts / (theta + offset)
        height = tangent.height + float(value + theta @ slope)
        total = tangent._replace(height=height, slope=tangent.slope + slope)
        return total, lambda: hessian() + np.diag(slope / (theta + offset))

    return fit_with_prior


def learn_weights(
    fit_at: Fitter,
    start: Floats,
    p: float,
    tol: float,
    max_iter: int,
    report: Callable[[str], None] = lambda _: None,
) -> Solution:
    """Minimise J from the weights ``start``, until the relative duality gap is at most ``tol``."""
    dual_p = np.inf if p == 1 else 1 + 1 / (p - 1)
    tangents: list[Tangent] = []  # The one of least objective comes first.
    theta, lower_bound, hessian = start, -np.inf, None
    while True:
        latest, latest_hessian = fit_at(theta)
        lower_bound = max(lower_bound, latest.height - norm(latest.slope, dual_p))
        # Near the optimum, objectives differ by less than the inner solver's own error.
        improved = not tangents or latest.objective <= tangents[0].objective * (1 + tol / 100)
        tangents.insert(0 if improved else len(tangents), latest)
        best = tangents[0]
        gap = max(1 - lower_bound / best.objective, 0.0)
        report(f"Kernel weights, fit {len(tangents)}: duality gap {gap:.2g}")
        if gap <= tol or len(tangents) >= max_iter:
            return Solution(best.theta, best.model, best.objective, gap, len(tangents))

        # The first step is multiplicative: far from the optimum, a Newton step can overshoot.
        step = None
        if p < _MAX_P_FOR_NEWTON and len(tangents) > 1:
            if improved or hessian is None:
                hessian = latest_hessian()
            heights = np.array([tangent.height for tangent in tangents])
            slopes = np.array([tangent.slope for tangent in tangents])
            unit = best.objective
            step = newton_step(best.theta, hessian / unit, heights / unit, slopes / unit, p)
        if step is None:
            theta = multiplicative_step(latest.theta**2 * latest.slope, p)
        else:
            # A weighted mean of planes also lies below J, and closes the gap where J has a kink.
            theta, shares = step
            lower_bound = max(lower_bound, float(shares @ heights) - norm(shares @ slopes, dual_p))


def norm(values: Floats, p: float) -> float:
    """The p-norm of values that are not negative, without overflow at large p."""
    largest = float(values.max())
    if largest == 0 or p == np.inf:
        return largest
    with np.errstate(under="ignore"):
        return largest * float(np.sum((values / largest) ** p)) ** (1 / p)


def multiplicative_step(norms: Floats, p: float) -> Floats:
    """Minimise Σ norms_m / θ_m subject to θ ≥ 0 and ‖θ‖_p ≤ 1, with norms_m = ‖f_m‖².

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
        # A solver may report success wrongly, so check that each term's derivative is zero.
        answer = np.asarray(log_theta.value)
        if np.abs((log_norms - answer) - p * answer).max() <= _ACCURACY * (p + 1):
            theta[used] = np.exp(answer)
            return theta / norm(theta, p)
    raise RuntimeError(f"cvxpy found no accurate kernel weights for p={p} and norms {norms}.")


def newton_step(
    theta: Floats, hessian: Floats, heights: Floats, slopes: Floats, p: float
) -> tuple[Floats, Floats] | None:
    """Minimise a model of the objective over θ ≥ 0 and ‖θ‖_p ≤ 1.

    The objective lies above every plane ``heights[t] − slopes[t]·θ``. The first plane touches it
    at ``theta`` and has the Hessian there added; the model is the highest of them all, so a step
    that overshot is not repeated. Returns the weights and each plane's share in the optimum, or
    None if the solver fails. The caller verifies both, by a fit and by the dual bound.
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


def _solve(problem: Any, step_fraction: float) -> bool:
    """Solve a cvxpy problem with Clarabel, and say whether it has an answer."""
    import cvxpy as cp

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # Callers verify it.
        try:
            problem.solve(
                cp.CLARABEL, warm_start=False, max_step_fraction=step_fraction, **_TOLERANCES
            )
        except cp.SolverError:
            return False
    return problem.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
