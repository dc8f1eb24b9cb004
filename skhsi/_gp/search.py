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
from skhsi._gp.observations import Observations
from skhsi._gp.plan import Plan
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

    ``observations`` are those of all rows, with the noise of doubtful values and replicates, and
    the pseudo-values of censored cells. ``imputed`` holds the values that those cells probably
    have.
    """

    hyperparameters: Hyperparameters
    kernels: list[Kernel]
    rank: int | None
    observations: Observations
    imputed: Floats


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
    """Minimise the objective, in turns with the observations that depend on its optimum.

    Those are the pseudo-values of censored cells, stated errors on the warped scale and, in a
    robust fit, the noise of doubtful values.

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
    tables = [data.take(rows) for rows in rows_of_subsets]

    if settings.rank == "auto":
        all_groups = np.arange(len(data)) if data.groups is None else data.groups
        groups = linked(all_groups[rows_of_subsets[0]])
        rank = _choose_rank(grams, prior, tables[0], groups, unwarped, settings, rng)
        settings = replace(settings, rank=rank)

    objective = Objective(grams, prior, tables, unwarped, settings)
    best = _optimise(objective, rng)

    observations = Observations.of(data, best.warp)
    imputed = observations.values.copy()

    def update(rows: Ints, matrices: Sequence[Floats], downweight_outliers: bool) -> None:
        """Overwrite these rows of ``observations`` and ``imputed``, given the present ``best``."""
        own = observations.take(rows).warped(data.take(rows), best.warp)
        own, imputed[rows] = _updated(own, matrices, best, downweight_outliers)
        observations.put(rows, own)

    n_rounds = constants.CENSORING_ROUNDS if data.censored.any() else 1
    for round_number in range(n_rounds):
        downweight_outliers = settings.robust and round_number == n_rounds - 1
        if downweight_outliers or not data.ordinary[data.measured].all():
            for number, rows in enumerate(rows_of_subsets):
                update(rows, grams(best.theta, number)[0], downweight_outliers)
        searched = [observations.take(rows) for rows in rows_of_subsets]
        if any(own.own_noise.any() for own in searched):
            objective.observe(searched)
            best = objective.hyperparameters(_descend(objective, best.x, "Refining").x)
    kernels, observations = grams.kernels(best.theta), observations.warped(data, best.warp)

    # All rows get their final pseudo-values, each from the rows of a subset of the usual size.
    imputed = observations.values.copy()
    if data.censored.any():
        order = np.random.RandomState(0).permutation(len(data))
        n_parts = int(np.ceil(len(data) / max(map(len, plan.subsets))))
        for rows in np.array_split(order, n_parts):
            update(
                rows,
                list(views.grams(kernels, views.transform(data.X[rows]))),
                downweight_outliers=False,
            )

    chosen = plan.subsample[chosen_scans]
    observations = _shared_among_scans(observations, linked(samples), chosen, best.B[-1])
    return Learned(best, kernels, settings.rank, observations, imputed)


def _shared_among_scans(
    observations: Observations, samples: Ints, chosen: Ints, D: Floats
) -> Observations:
    """Give a sample's k scans k times the noise each, so that they count as one measurement.

    All take the pseudo-values and the added noise of the scan that stood for them in the search,
    which is among the ``chosen`` rows, or else of their first.
    """
    _, standing_for, counts = np.unique(samples, return_index=True, return_counts=True)
    standing_for[samples[chosen]] = chosen
    source, n_scans = standing_for[samples], counts[samples, None]
    noise = D.diagonal() + observations.extra_noise(D)
    added_noise = n_scans * observations.added_noise[source] + (n_scans - 1) * noise
    return replace(observations, shift=observations.shift[source], added_noise=added_noise)


def _updated(
    observations: Observations,
    matrices: Sequence[Floats],
    best: Hyperparameters,
    downweight_outliers: bool,
) -> tuple[Observations, Floats]:
    """Some rows' observations with new pseudo-values, and their imputed values.

    With ``downweight_outliers``, a value also gets the further noise that makes its
    leave-one-out residual plausible. Fitting again with it is one step of reweighted least squares.
    """
    imputed = observations.values
    for _ in range(constants.PROPAGATIONS_PER_ROUND if observations.censored.any() else 0):
        prediction = best.posterior(matrices, observations)[1].leave_one_out(others_known=True)
        observations, imputed = (
            observations.propagated(*prediction),
            observations.imputed(*prediction),
        )
    if downweight_outliers:
        mean, variance = best.posterior(matrices, observations)[1].leave_one_out(others_known=False)
        needed = np.fmax(
            ((observations.Z - mean) / constants.PLAUSIBLE_RESIDUAL) ** 2 - variance, 0
        )
        added_noise = np.where(observations.censored == 0, needed, observations.added_noise)
        observations = replace(observations, added_noise=added_noise)
    return observations, imputed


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
    data: TrainingData,
    groups: Ints,
    unwarped: Warp,
    settings: Settings,
    rng: np.random.RandomState,
) -> int:
    """The rank that best predicts each task's values in a held-out fifth of its groups.

    Rank M is not tried: with rank M − 1, a² I + W Wᵀ can already be any covariance matrix.
    """
    Y, training = data.Y, data.Y.copy()
    for column in training.T:
        own = np.unique(groups[~np.isnan(column)])
        column[np.isin(groups, rng.choice(own, len(own) // 5, replace=False))] = np.nan
    held_out = np.isnan(training) & data.measured & (data.censored == 0)
    if Y.shape[1] <= 2 or not held_out.any():
        return 1
    # Each task counts equally, by the share of its variance that is left unexplained.
    variance = np.where(unwarped.constant, np.inf, unwarped.spread**2)
    weight = 1 / (np.maximum(held_out.sum(axis=0), 1) * variance)

    def error(rank: int) -> float:
        kept = replace(data, y=training)
        objective = Objective(grams, prior, [kept], unwarped, replace(settings, rank=rank))
        best = _optimise(objective, rng)
        matrices, _ = grams(best.theta, 0)
        posterior, _ = best.posterior(matrices, Observations.of(kept, best.warp))
        predicted = best.warp.backward(posterior.mean(matrices))
        return np.sum(weight * (predicted - Y) ** 2, where=held_out)

    return min(range(1, Y.shape[1]), key=error)
