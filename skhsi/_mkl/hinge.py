"""A fit under the hinge loss: a plan, the choices on its pilot rows, and the final SVMs."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from skhsi._mkl.calibration import Calibration, calibrate
from skhsi._mkl.expansion import Expansion
from skhsi._mkl.held_out_weights import Weights
from skhsi._mkl.inducing import InducingSVMs, KernelColumns
from skhsi._mkl.kernel_sum import KernelSum
from skhsi._mkl.normalization import NormalizedKernel
from skhsi._mkl.plan import make_plan
from skhsi._mkl.samples import Samples
from skhsi._mkl.settings import Fit, Settings
from skhsi._mkl.solver import Solution
from skhsi._mkl.svm import SVMs
from skhsi._mkl.training import Training
from skhsi._mkl.widths import Candidate, at_widths, select
from skhsi._utils.typing import Floats, Ints
from skhsi._views.terms import Term
from skhsi._views.views import Support, Views

_N_FOLDS = 5
_C_FOR_WIDTHS = 100.0
_BLOCK_ROWS = 256


class Choices(NamedTuple):
    """What the pilot rows decide. ``views`` has an entry in its index for each of ``kernels``."""

    views: Views
    candidates: list[Candidate]
    kernels: list[NormalizedKernel]  # Times their weights.
    width_scores: dict[str, float]
    C: float
    solution: Solution
    calibration: Calibration | None


def fit_hinge(
    terms: Sequence[Term], samples: Samples, settings: Settings, rng: np.random.RandomState
) -> Fit:
    """The exact model if it fits into the budget, or else one of inducing samples."""
    n_widths = 1 if settings.width_grid is None else np.size(settings.width_grid)
    n_kernels = len(terms) * min(settings.n_best, n_widths)
    plan = make_plan(samples, n_kernels, settings.n_inducing, settings.memory_gb, rng)
    held, calibrates = plan.held, settings.probability
    choices = _choose(terms, samples.part(plan.pilot), settings, calibrates and not len(held), rng)
    active = [m for m, kernel in enumerate(choices.kernels) if kernel.factor] or [0]
    views = choices.views.of_terms([choices.views.index[m] for m in active])
    kernels = [choices.kernels[m] for m in active]
    rows, svms = plan.pilot, choices.solution.svms
    if plan.n_inducing is not None:
        large = InducingSVMs(_columns(views, kernels, samples.X), samples.y, settings.report)
        dual_weights = np.zeros(len(samples.y))
        dual_weights[rows] = svms.alpha.sum(axis=1)
        cost = choices.C * samples.cost
        held_margins = large.fit(dual_weights, cost, held, plan.n_inducing, settings.tol, rng)
        if calibrates and len(held):
            calibration, _ = calibrate(held_margins, samples.y[held], samples.cost[held])
            choices = choices._replace(calibration=calibration)
        if not large.converged:
            message = "An SVM on the inducing samples did not converge. Lower C or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        rows, svms = large.result()
    support = rows[svms.support]
    expansion = Expansion(
        Support.of(views, samples.X[support]),
        kernels,
        samples.y[support],
        SVMs(svms.alpha[svms.support], svms.intercept),
        np.argsort(samples.classes),
        choices.calibration,
    )
    triples = [(name, choices.views.transformers[v], k) for name, v, k in choices.candidates]
    weights, _, objective, gap, n_iter = choices.solution
    found = Weights(weights, choices.C, objective, gap, n_iter)
    n_inducing = None if plan.n_inducing is None else len(rows)
    return Fit(expansion, triples, support, n_inducing, found, choices.width_scores)


def _choose(
    terms: Sequence[Term],
    pilot: Samples,
    settings: Settings,
    calibrates: bool,
    rng: np.random.RandomState,
) -> Choices:
    """The views, the widths, C, the kernel weights and, if asked, the calibration."""
    report, p, tol = settings.report, settings.p, settings.tol
    report(f"Fitting {len(terms)} kernel(s) to {len(pilot.y):,} samples")
    views, supervised = pilot.fit_views(terms)
    features, given = views.transform(pilot.X), None if isinstance(settings.C, str) else settings.C
    placed = zip(terms, views.index, strict=True)
    chosen = [Candidate(name, view, clone(kernel)) for (name, _, kernel, *_), view in placed]
    scores: dict[str, float] = {}
    if settings.width_grid is not None:
        rivals = list(at_widths(chosen, np.unique(settings.width_grid)))
        C = given or _C_FOR_WIDTHS / pilot.cost.mean()
        rules = settings.normalization, settings.n_best, rng
        chosen, scores = select(rivals, views, features, supervised, pilot, C, *rules)
    folds = pilot.folds(_N_FOLDS, rng)
    training = Training(chosen, views, features, supervised, pilot, folds, settings.normalization)
    C = float(given or training.cost(p))
    report(f"C = {C:.3g}")
    solution, calibration = training.weights(C, p, tol, settings.max_iter, report), None
    if calibrates:
        report("Calibrating the probabilities")
        calibration = training.calibration(solution.weights, C)
    solution, kernels = training.finish(solution, C, tol)
    views = Views(views.names, views.transformers, [view for _, view, _ in chosen])
    return Choices(views, chosen, kernels, scores, C, solution, calibration)


def _columns(views: Views, kernels: Sequence[NormalizedKernel], X: Floats) -> KernelColumns:
    def blocks(columns: Ints) -> Iterator[tuple[slice, Floats]]:
        kernel = KernelSum(kernels, views.index, views.transform(X[columns]))
        for rows in gen_batches(len(X), _BLOCK_ROWS):
            yield rows, kernel(views.transform(X[rows]))

    return blocks
