"""Fitting a model: views, then hyperparameters, then the posterior and its errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._compose.folds import inner_folds
from skhsi._compose.gram import checked_gram, gram
from skhsi._compose.replicates import distinct_rows, replicate_groups
from skhsi._compose.terms import Term
from skhsi._compose.tuning import TunableKernels
from skhsi._compose.views import Basis, fit_views
from skhsi._estimators.gp.model import Model
from skhsi._solvers.gp.errors import Errors
from skhsi._solvers.gp.inducing import Batch, choose_inducing, sparse_posterior
from skhsi._solvers.gp.objective import Hyperparameters, Objective
from skhsi._solvers.gp.plan import make_plan
from skhsi._solvers.gp.posterior import Posterior, TrainingFit, group_residuals
from skhsi._solvers.gp.search import choose_rank, optimise
from skhsi._solvers.gp.settings import Settings
from skhsi._solvers.gp.warp import Warp
from skhsi._utils.typing import Floats, Ints

_BATCH_CELLS = 1000
_FOLDS = 10


def fit_model(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints | None,
    settings: Settings,
    rng: np.random.RandomState,
    refit: bool = True,
) -> tuple[Model, int | None]:
    """The model for spectra X and traits y, and the rank that it uses.

    ``refit`` cross-validates the whole fit if a view learns from ``y``.
    """
    # A copy of a row is no second measurement. Taken for one, it would prove the noise zero.
    distinct, origin = distinct_rows(X, y) if settings.bayesian else [np.arange(len(X))] * 2
    X, y, groups = X[distinct], y[distinct], None if groups is None else groups[distinct]
    Y, kernels = y.reshape(len(y), -1), [term.kernel for term in terms]
    n_matrices = sum(1 + kernel.n_dims for kernel in kernels)
    plan = make_plan(
        ~np.isnan(Y), X.shape[1], n_matrices, settings.n_inducing, settings.memory_gb, rng
    )
    views, supervised = fit_views(terms, X[plan.rows], y[plan.rows])
    features = views.transform(X[plan.rows])
    pairs = [views.pairs([F[rows] for F in features]) for rows in plan.parts]
    # Rank and calibration are settled on the first part, which for an exact fit is everything.
    first = plan.rows[plan.parts[0]]
    for term, own in zip(terms, pairs[0], strict=True):
        checked_gram(term.name, term.kernel, own)
    samples = replicate_groups(X[first], Y[first], [F[plan.parts[0]] for F in features])
    units = samples if groups is None else np.unique(groups[first], return_inverse=True)[1]
    grams, unwarped = TunableKernels(kernels, pairs), Warp.standardising(Y)
    if settings.rank == "auto":
        rank = choose_rank(grams, Y[first], units, unwarped, settings, rng)
        settings = replace(settings, rank=rank)
    parts = [Y[plan.rows[rows]] for rows in plan.parts]
    found = optimise(Objective(grams, parts, unwarped, settings), rng)
    kernels = grams.kernels(found.theta)
    posterior, fit = found.posterior(list(map(gram, kernels, pairs[0])), Y[first])
    del grams, pairs

    groupings = [samples] if groups is None else [samples, units]
    residuals = [group_residuals(posterior, each) for each in groupings if settings.bayesian]
    # Rows without a value may have shaped the views, but have no part in the posterior.
    has_value = (~np.isnan(Y)).any(axis=1)
    place = np.where(has_value, np.cumsum(has_value) - 1, -1)
    if plan.n_inducing is None:
        spectra = X[has_value]
        basis = Basis(views, [F[has_value] for F in features], spectra)
    else:
        spectra = X[plan.rows]
        candidates = list(map(gram, kernels, views.pairs(features)))
        inducing = choose_inducing(candidates, found.B, plan.n_inducing)
        del candidates
        basis = Basis(views, [F[inducing] for F in features], spectra[inducing])
        Z = found.warp.forward(Y[has_value])
        posterior, fit = _through_inducing(X[has_value], Z, basis, kernels, found, settings.verbose)
        if residuals and samples.max() + 1 == len(samples):  # No replicates: use every row.
            mean, variance = fit.leave_one_out(others_known=False)
            residuals[0] = (Z - mean) / np.sqrt(variance)
    refitted = held_out = None
    if supervised and refit:
        refitted, predicted = _cross_validated(terms, X[first], y[first], units, settings, rng)
        held_out = np.full((2, 2, has_value.sum(), Y.shape[1]), np.nan)
        held_out[:, :, place[first]] = predicted
    errors = Errors.fit(fit, found.warp, residuals, refitted)
    exact = plan.n_inducing is None
    model = Model(
        spectra,
        Y[has_value],
        place[origin],
        exact,
        basis,
        kernels,
        posterior,
        fit,
        errors,
        held_out,
    )
    return model, settings.rank


def _cross_validated(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints,
    settings: Settings,
    rng: np.random.RandomState,
) -> tuple[Floats, Floats]:
    """Standardised residuals and ``Model.held_out`` by refits: a view cannot leave out a label."""
    Y = y.reshape(len(y), -1)
    residuals, predicted = np.full_like(Y, np.nan), np.full((2, 2, *Y.shape), np.nan)
    strata = np.column_stack([~np.isnan(Y), ~np.isnan(Y).any(axis=1)])
    folds = inner_folds(strata, groups, _FOLDS, np.random.RandomState(0))
    folds = [fold for fold in folds if 2 * len(fold.test) <= len(Y)]
    # With too few groups to hold one out, rows are still better than no test at all.
    folds = folds or inner_folds(strata, np.arange(len(Y)), _FOLDS, np.random.RandomState(0))
    for train, test in folds:
        model, _ = fit_model(terms, X[train], y[train], None, settings, rng, refit=False)
        residuals[test] = model.standardised_errors(X[test], Y[test])
        predicted[:, :, test] = model.without_each_value(X[test], Y[test])
    return residuals, predicted


def _through_inducing(
    X: Floats,
    Z: Floats,
    basis: Basis,
    kernels: list[Kernel],
    found: Hyperparameters,
    verbose: bool,
) -> tuple[Posterior, TrainingFit]:
    """The sparse posterior on a basis of inducing rows."""
    views = basis.views

    def batches() -> Iterator[Batch]:
        for step, rows in enumerate(gen_batches(len(X), _BATCH_CELLS // Z.shape[1] + 1)):
            if verbose and step % 20 == 0:
                print(f"Conditioning on sample {rows.start + 1:,} of {len(X):,}", flush=True)
            features = views.transform(X[rows])
            cross = list(map(gram, kernels, views.pairs(features, basis.features)))
            terms = zip(kernels, views.per_term(features), strict=True)
            yield rows, cross, [kernel.diag(F) for kernel, F in terms]

    grams = list(map(gram, kernels, views.pairs(basis.features)))
    return sparse_posterior(grams, found.B, found.mean_variance, Z, batches)
