"""Fitting a model: views, then hyperparameters, then the posterior and its errors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._compose.folds import inner_folds
from skhsi._compose.gram import warn_if_useless
from skhsi._compose.replicates import distinct_rows, linked, replicate_groups
from skhsi._compose.terms import Term
from skhsi._compose.tuning import n_hyperparameters
from skhsi._compose.views import Basis, fit_views
from skhsi._estimators.gp.model import Model
from skhsi._estimators.gp.search import Search
from skhsi._solvers.gp.errors import Errors, Residuals
from skhsi._solvers.gp.inducing import Batch, choose_inducing, sparse_posterior
from skhsi._solvers.gp.objective import Hyperparameters
from skhsi._solvers.gp.outliers import residual_scores
from skhsi._solvers.gp.plan import make_plan
from skhsi._solvers.gp.posterior import Posterior, TrainingFit, group_residuals
from skhsi._solvers.gp.settings import Settings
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
) -> Model:
    """The model for spectra X and traits y.

    ``refit`` cross-validates the whole fit if a view learns from ``y``.
    """
    # A copy of a row is no second measurement. Taken for one, it would prove the noise zero.
    distinct, origin = distinct_rows(X, y) if settings.bayesian else [np.arange(len(X))] * 2
    X, y, groups = X[distinct], y[distinct], None if groups is None else groups[distinct]
    Y, kernels = y.reshape(len(y), -1), [term.kernel for term in terms]
    n_matrices = len(kernels) + sum(n_hyperparameters(kernels))
    n_features = X.shape[1] * len({id(term.transformer) for term in terms})
    plan = make_plan(~np.isnan(Y), n_features, n_matrices, settings, rng)
    exact, has_value = plan.n_inducing is None, (~np.isnan(Y)).any(axis=1)
    views, supervised = fit_views(terms, X[plan.rows], y[plan.rows])
    features = views.transform(X[plan.rows])
    # The errors are calibrated on an exact posterior: of all rows, or else of the first part.
    within = np.flatnonzero(has_value) if exact else plan.parts[0]
    first, own = plan.rows[within], [F[within] for F in features]
    samples = replicate_groups(X[first], Y[first], own)
    units = samples if groups is None else np.unique(groups[first], return_inverse=True)[1]
    scans = np.arange(len(plan.rows))
    if settings.bayesian:
        scans[within] = len(scans) + distinct_rows(samples, Y[first])[1]
    search = Search(terms, views, features, plan, Y, settings, linked(scans))
    if settings.rank == "auto":
        settings = search.with_rank(
            units[np.searchsorted(within, plan.parts[0])] if exact else units, rng
        )
    found, added = search.run(rng)
    kernels = search.grams.kernels(found.theta)
    del search
    settings.report(f"Conditioning on {len(first):,} samples")
    posterior, fit = found.posterior(views.grams(kernels, own), Y[first], added[within])
    for term, kernel, F in zip(terms, kernels, views.per_term(own), strict=True):
        if term.log_variance is None and not kernel.n_dims:
            warn_if_useless(term.name, kernel, F)

    groupings = [samples] if groups is None else [samples, units]
    residuals = [
        Residuals(group_residuals(posterior, fit, each), each)
        for each in groupings
        if settings.bayesian
    ]
    # Rows without a value may have shaped the views, but have no part in the posterior.
    place = np.where(has_value, np.cumsum(has_value) - 1, -1)
    if plan.n_inducing is None:
        spectra = X[has_value]
        basis = Basis(views, own, spectra)
    else:
        spectra = X[plan.rows]
        inducing = choose_inducing(views.grams(kernels, features), found.B, plan.n_inducing)
        basis = Basis(views, [F[inducing] for F in features], spectra[inducing])
        Z, noise = found.warp.forward(Y[has_value]), np.zeros_like(Y)
        noise[plan.rows] = added
        posterior, fit = _through_inducing(
            X[has_value], Z, noise[has_value], basis, kernels, found, settings.report
        )
        if residuals and samples.max() + 1 == len(samples):  # No replicates: use every row.
            residuals[0] = Residuals(residual_scores(fit), np.arange(len(Z)))
    refitted = held_out = None
    if supervised and refit:
        refitted, predicted = _cross_validated(terms, X[first], y[first], units, settings, rng)
        held_out = np.full((2, 2, has_value.sum(), Y.shape[1]), np.nan)
        held_out[:, :, place[first]] = predicted
    errors = Errors.fit(fit, found.warp, residuals, refitted)
    return Model(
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
        settings.rank,
    )


def _cross_validated(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints,
    settings: Settings,
    rng: np.random.RandomState,
) -> tuple[Residuals, Floats]:
    """Standardised residuals and ``Model.held_out`` by refits: a view cannot leave out a label."""
    Y = y.reshape(len(y), -1)
    residuals, predicted = np.full_like(Y, np.nan), np.full((2, 2, *Y.shape), np.nan)
    strata = np.column_stack([~np.isnan(Y), ~np.isnan(Y).any(axis=1)])
    folds = inner_folds(strata, groups, _FOLDS, np.random.RandomState(0))
    folds = [fold for fold in folds if 2 * len(fold.test) <= len(Y)]
    # With too few groups to hold one out, rows are still better than no test at all.
    folds = folds or inner_folds(strata, np.arange(len(Y)), _FOLDS, np.random.RandomState(0))
    for train, test in folds:
        model = fit_model(terms, X[train], y[train], None, settings, rng, refit=False)
        residuals[test] = model.standardised_errors(X[test], Y[test])
        predicted[:, :, test] = model.without_each_value(X[test], Y[test])
    return Residuals(residuals, groups), predicted


def _through_inducing(
    X: Floats,
    Z: Floats,
    added_noise: Floats,
    basis: Basis,
    kernels: list[Kernel],
    found: Hyperparameters,
    report: Callable[[str], None],
) -> tuple[Posterior, TrainingFit]:
    """The sparse posterior on a basis of inducing rows."""
    views = basis.views

    def batches() -> Iterator[Batch]:
        for step, rows in enumerate(gen_batches(len(X), _BATCH_CELLS // Z.shape[1] + 1)):
            if step % 20 == 0:
                report(f"Conditioning on sample {rows.start + 1:,} of {len(X):,}")
            features = views.transform(X[rows])
            cross = list(views.grams(kernels, features, basis.features))
            terms = zip(kernels, views.per_term(features), strict=True)
            yield rows, cross, [kernel.diag(F) for kernel, F in terms]

    grams, m = views.grams(kernels, basis.features), len(basis.features[0])
    return sparse_posterior(grams, m, found.B, found.mean_variance, Z, added_noise, batches)
