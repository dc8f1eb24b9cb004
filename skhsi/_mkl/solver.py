"""Alternate between the SVM and the kernel weights until the duality gap closes.

The SVMs' optimal objective J(θ) = max_α Σ α − ½ θ·q(α) is convex in θ. Each fit gives a plane
below it, and the lowest point of that plane over ‖θ‖_p ≤ 1 bounds the optimum from below
(Kloft, Brefeld, Sonnenburg and Zien 2011).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skhsi._mkl.svm import SVMs, fit_svms, kernel_margins, weight_hessian
from skhsi._mkl.weight_step import newton_step, norm, weight_step
from skhsi._utils.typing import Floats, Ints

# The plain step shrinks the error by 2 / (p + 1) or better: from here on that is quick enough.
_PLAIN_FROM_P = 10


class Solution(NamedTuple):
    """Kernel weights, the SVMs on their weighted sum, and how near the optimum they are."""

    weights: Floats
    svms: SVMs
    objective: float
    gap: float  # Relative to the objective.
    n_iter: int


class _Fit(NamedTuple):
    theta: Floats
    svms: SVMs
    height: float  # Σ α
    slope: Floats  # q / 2

    @property
    def objective(self) -> float:
        return self.height - float(self.theta @ self.slope)


def equal_weights(n_kernels: int, p: float) -> Floats:
    """The equal weights of unit p-norm."""
    return np.full(n_kernels, n_kernels ** (-1 / p))


def svm_tolerance(tol: float) -> float:
    """How exact each SVM must be for a duality gap of ``tol``."""
    return float(np.clip(10 * tol, 1e-7, 1e-3))


def solve(
    grams: Floats,
    y: Ints,
    cost: Floats,
    p: float,
    tol: float,
    max_iter: int,
    report: Callable[[str], None] = lambda _: None,
) -> Solution:
    """Learn the weights of ``grams``, of shape (n_kernels, n, n), with rows sorted by class."""
    dual_p = np.inf if p == 1 else 1 + 1 / (p - 1)
    theta = equal_weights(len(grams), p)
    K = np.empty(grams.shape[1:])
    fits: list[_Fit] = []  # The best comes first.
    bound, hessian = -np.inf, None
    while True:
        np.dot(theta, grams.reshape(len(grams), -1), out=K.reshape(-1))
        svms = fit_svms(K, y, cost, svm_tolerance(tol))
        parts = kernel_margins(grams, y, svms.alpha)
        slope = np.maximum(np.tensordot(parts, svms.alpha), 0) / 2
        fit = _Fit(theta, svms, float(svms.alpha.sum()), slope)
        bound = max(bound, fit.height - norm(slope, dual_p))
        # Near the optimum, objectives differ by less than the SVM's own error.
        improved = not fits or fit.objective <= fits[0].objective * (1 + tol / 100)
        fits.insert(0 if improved else len(fits), fit)
        best = fits[0]
        gap = max(1 - bound / best.objective, 0.0)
        report(f"Kernel weights, SVM fit {len(fits)}: duality gap {gap:.2g}")
        if gap <= tol or len(fits) >= max_iter:
            return Solution(best.theta, best.svms, best.objective, gap, len(fits))

        # The plain step cannot overshoot, so it leaves the start, where a Newton step can.
        step = None
        if p < _PLAIN_FROM_P and len(fits) > 1:
            if improved or hessian is None:
                hessian = weight_hessian(K, y, cost, svms.alpha, parts)
            heights, slopes = np.array([f.height for f in fits]), np.array([f.slope for f in fits])
            unit = best.objective
            step = newton_step(best.theta, hessian / unit, heights / unit, slopes / unit, p)
        if step is None:
            theta = weight_step(fit.theta**2 * fit.slope, p)
        else:
            # A blend of planes is a bound too, and closes the gap where J has a kink.
            theta, shares = step
            bound = max(bound, float(shares @ heights) - norm(shares @ slopes, dual_p))
