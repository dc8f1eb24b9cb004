"""The search for the hyperparameters: L-BFGS on the subsets of a plan, and the choice of a rank."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils.parallel import Parallel, delayed

from skhsi._gp import constants
from skhsi._gp.inputs import Settings, TrainingData
from skhsi._gp.objective import Hyperparameters, Objective
from skhsi._gp.plan import Plan
from skhsi._gp.posterior import TrainingFit
from skhsi._gp.warp import Warp
from skhsi._utils.groups import linked
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import TunableKernels, checked_gram
from skhsi._views.prior import TermPrior
from skhsi._views.terms import Term, term_prior
from skhsi._views.views import Views


class Learned(NamedTuple):
    """The result of the search.

    ``added_noise``, of shape (n, M), is the variance that each cell gets beside its task's noise.
    It is positive for a doubtful value, and for a sample's replicate scans.
    """

    hyperparameters: Hyperparameters
    kernels: list[Kernel]
    rank: int | None
    added_noise: Floats


def learn_hyperparameters(
    terms: Sequence[Term],
    views: Views,
    features: Sequence[Floats],
    data: TrainingData,
    samples: Ints,
    plan: Plan,
    settings: Settings,
    rng: np.random.RandomState,
) -> Learned:
    """Minimise the objective. A robust fit then gives doubtful values more noise, and goes on.

    ``features`` are those of the plan's subsample. ``samples`` numbers the sample behind each row
    of ``data``.
    """
    # The scans of a sample share one lab value. Taken for several, they would prove that the noise
    # is zero, so one scan stands for each sample.
    sample_of_scan = linked(samples[plan.subsample])
    chosen_scans, subsets = _one_scan_of_each(sample_of_scan), plan.subsets
    if settings.rank != "auto" and len(chosen_scans) < len(sample_of_scan):
        subsets = _restricted_to(subsets, chosen_scans)
    rows_of_subsets = [plan.subsample[subset] for subset in subsets]

    pairs = [views.pairs([F[subset] for F in features]) for subset in subsets]
    for term, own in zip(terms, pairs[0], strict=True):
        if term.is_users:
            checked_gram(term.name, term.kernel, Pairs(own.X))
    kernels = [term.kernel for term in terms]
    grams = TunableKernels(kernels, pairs, data.regular[rows_of_subsets[0]])
    prior, unwarped = term_prior(terms), Warp.standardising(data.Y)
    tables = [data.Y[rows] for rows in rows_of_subsets]

    if settings.rank == "auto":
        all_groups = np.arange(len(data)) if data.groups is None else data.groups
        groups = linked(all_groups[rows_of_subsets[0]])
        rank = _choose_rank(grams, prior, tables[0], groups, unwarped, settings, rng)
        settings = replace(settings, rank=rank)

    objective = Objective(grams, prior, tables, unwarped, settings)
    best = _optimise(objective, rng)

    added_noise = np.zeros_like(data.Y)
    if settings.robust:
        for number, (rows, Y) in enumerate(zip(rows_of_subsets, tables, strict=True)):
            _, fit = best.posterior(grams(best.theta, number)[0], Y)
            added_noise[rows] = _noise_of_doubtful_values(fit)
    if added_noise.any():
        objective.add_noise(added_noise[np.concatenate(rows_of_subsets)])
        best = objective.hyperparameters(_descend(objective, best.x, "Refining").x)

    # With k times the noise each, a sample's k scans together count as one measurement.
    n_scans = np.bincount(sample_of_scan)[sample_of_scan, None]
    of_its_sample = added_noise[plan.subsample[chosen_scans[sample_of_scan]]]
    added_noise[plan.subsample] = n_scans * of_its_sample + (n_scans - 1) * best.B[-1].diagonal()
    return Learned(best, grams.kernels(best.theta), settings.rank, added_noise)


def _one_scan_of_each(samples: Ints) -> Ints:
    """Pick one scan of each sample.

    The pick rotates, because rows are sorted by their spectra and the first would be biased.
    """
    n_scans = np.bincount(samples)
    first = np.cumsum(n_scans) - n_scans
    return np.argsort(samples, kind="stable")[first + np.arange(len(n_scans)) % n_scans]


def _restricted_to(subsets: list[Ints], kept: Ints) -> list[Ints]:
    """The subsets' rows that are ``kept``, in as few subsets of no greater size as hold them."""
    rows = np.concatenate(subsets)
    rows = rows[np.isin(rows, kept)]
    return np.array_split(rows, int(np.ceil(len(rows) / max(map(len, subsets)))))


def _noise_of_doubtful_values(fit: TrainingFit) -> Floats:
    """The further noise variance that makes each cell's leave-one-out residual plausible.

    Fitting again with it is one step of reweighted least squares for errors with heavy tails.
    """
    mean, variance = fit.leave_one_out(others_known=False)
    return np.fmax(((fit.Z - mean) / constants.PLAUSIBLE_RESIDUAL) ** 2 - variance, 0)


def _optimise(objective: Objective, rng: np.random.RandomState) -> Hyperparameters:
    """Run L-BFGS from the best of the objective's starts and from random ones. Keep the best."""
    settings = objective.settings
    offered = [np.clip(x, *objective.bounds.T) for x in objective.starts()]
    first = min(offered, key=lambda x: objective(x)[0]) if len(offered) > 1 else offered[0]
    jumps = constants.RESTART_SD * rng.standard_normal((settings.n_restarts, len(first)))
    starts = [first, *np.clip(offered[0] + jumps, *objective.bounds.T)]
    results = Parallel(settings.n_jobs if len(starts) > 1 else 1)(
        delayed(_descend)(objective, x, f"Start {number} of {len(starts)}")
        for number, x in enumerate(starts, start=1)
    )
    best = min(results, key=lambda result: result.fun)
    if best.nit >= constants.MOST_STEPS:
        warnings.warn(
            f"The hyperparameters did not converge in {constants.MOST_STEPS} steps.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return objective.hyperparameters(best.x)


def _descend(objective: Objective, start: Floats, title: str) -> OptimizeResult:
    """One run of L-BFGS, whose progress is reported under this title."""
    settings, n_cells = objective.settings, np.count_nonzero(~np.isnan(objective.Y))
    values: list[float] = []

    def after_each_step(intermediate_result: OptimizeResult) -> None:
        values.append(intermediate_result.fun)
        if len(values) % 10 == 1:
            settings.report(f"{title}, step {len(values)}: objective {values[-1]:.2f}")
        if settings.decouples and len(values) > constants.STALLED_STEPS:
            recent_gain = values[-1 - constants.STALLED_STEPS] - values[-1]
            if recent_gain < constants.STALLED_GAIN_PER_CELL * n_cells:
                raise StopIteration

    tolerance = constants.GRADIENT_TOLERANCE_PER_CELL * int(n_cells)
    if settings.decouples:
        tolerance = constants.SCALED_GRADIENT_TOLERANCE
    return minimize(
        objective.private_copy(),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=objective.bounds,
        callback=after_each_step,
        options={"maxiter": constants.MOST_STEPS, "maxcor": 30, "gtol": tolerance, "ftol": 1e-8},
    )


def _choose_rank(
    grams: TunableKernels,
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
    training = Y.copy()
    for column in training.T:
        own = np.unique(groups[~np.isnan(column)])
        column[np.isin(groups, rng.choice(own, len(own) // 5, replace=False))] = np.nan
    held_out = np.isnan(training) & ~np.isnan(Y)
    if Y.shape[1] <= 2 or not held_out.any():
        return 1
    # Each task counts equally, by the share of its variance that is left unexplained.
    variance = np.where(unwarped.constant, np.inf, unwarped.spread**2)
    weight = 1 / (np.maximum(held_out.sum(axis=0), 1) * variance)

    def error(rank: int) -> float:
        objective = Objective(grams, prior, [training], unwarped, replace(settings, rank=rank))
        best = _optimise(objective, rng)
        matrices, _ = grams(best.theta, 0)
        posterior, _ = best.posterior(matrices, training)
        predicted = best.warp.backward(posterior.mean(matrices))
        return np.sum(weight * (predicted - Y) ** 2, where=held_out)

    return min(range(1, Y.shape[1]), key=error)
