"""The search for hyperparameters, and for the rank of the task matrices."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.parallel import Parallel, delayed

from skhsi._gp.objective import Grams, Hyperparameters, Objective
from skhsi._gp.settings import Settings
from skhsi._gp.warp import Warp
from skhsi._utils.typing import Floats, Ints
from skhsi._views.prior import TermPrior

_MOST_STEPS = 1000
_FLAT = 1e-4  # The gradient that counts as zero, for each observed cell.
# Where every parameter is scaled by its prior, a gradient this small leaves each within a fraction
# of a standard deviation of the optimum. Going further predicts no better.
_SETTLED = 0.2
# Nor does it once this many steps together gain so little for each cell.
_PATIENCE, _STALLED = 10, 3e-3


def optimise(objective: Objective, rng: np.random.RandomState) -> Hyperparameters:
    """Run L-BFGS from the best plain start and from random ones, and keep the best optimum."""
    plain = [np.clip(x, *objective.bounds.T) for x in objective.starts()]
    first = min(plain, key=lambda x: objective(x)[0]) if len(plain) > 1 else plain[0]
    random = plain[0] + 1.5 * rng.standard_normal((objective.settings.n_restarts, len(first)))
    starts = [first, *np.clip(random, *objective.bounds.T)]
    results = Parallel(objective.settings.n_jobs if len(starts) > 1 else 1)(
        delayed(_descend)(objective, x, f"Start {number} of {len(starts)}")
        for number, x in enumerate(starts, start=1)
    )
    best = min(results, key=lambda result: result.fun)
    if best.nit >= _MOST_STEPS:
        warnings.warn(
            f"The hyperparameters were still moving after {_MOST_STEPS} steps.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return objective.hyperparameters(best.x)


def refine(objective: Objective, found: Hyperparameters) -> Hyperparameters:
    """Go on from the optimum of a similar objective."""
    return objective.hyperparameters(_descend(objective, found.x, "Refining").x)


def _descend(objective: Objective, start: Floats, title: str) -> OptimizeResult:
    values: list[float] = []
    n_cells = np.count_nonzero(~np.isnan(objective.Y))

    def watch(intermediate_result: OptimizeResult) -> None:
        values.append(intermediate_result.fun)
        if len(values) % 10 == 1:
            objective.settings.report(f"{title}, step {len(values)}: objective {values[-1]:.2f}")
        judged = objective.settings.decouples and len(values) > _PATIENCE
        if judged and values[-1 - _PATIENCE] - values[-1] < _STALLED * n_cells:
            raise StopIteration

    flat = _SETTLED if objective.settings.decouples else _FLAT * n_cells
    options = {"maxiter": _MOST_STEPS, "maxcor": 30, "gtol": flat, "ftol": 1e-8}
    return minimize(
        objective.private_copy(),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds,
        callback=watch,
        options=options,
    )


def choose_rank(
    grams: Grams,
    prior: TermPrior,
    Y: Floats,
    groups: Ints,
    unwarped: Warp,
    settings: Settings,
    rng: np.random.RandomState,
) -> int:
    """The rank that best predicts each task's values in a held-out fifth of its groups.

    Rank M is not tried: with rank M − 1, a² I + W Wᵀ can already be any covariance matrix.
    """
    kept = Y.copy()
    for column in kept.T:
        own = np.unique(groups[~np.isnan(column)])
        column[np.isin(groups, rng.choice(own, len(own) // 5, replace=False))] = np.nan
    held = np.isnan(kept) & ~np.isnan(Y)
    if Y.shape[1] <= 2 or not held.any():
        return 1
    # Each task counts equally, by the share of its variance that is left unexplained.
    variance = np.where(unwarped.constant, np.inf, unwarped.spread**2)
    weight = 1 / (np.maximum(held.sum(axis=0), 1) * variance)

    def error(rank: int) -> float:
        objective = Objective(grams, prior, [kept], unwarped, replace(settings, rank=rank))
        found = optimise(objective, rng)
        matrices = grams(found.theta, 0)[0]
        mean = found.posterior(matrices, kept)[0].mean(matrices)
        return np.sum(weight * (found.warp.backward(mean) - Y) ** 2, where=held)

    return min(range(1, Y.shape[1]), key=error)
