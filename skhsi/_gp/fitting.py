"""Fitting a model: views, then hyperparameters, then the posterior and its errors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._gp.errors import Errors, Residuals
from skhsi._gp.inducing import Batch, choose_inducing, sparse_posterior
from skhsi._gp.model import Model
from skhsi._gp.objective import Hyperparameters
from skhsi._gp.outliers import residual_scores
from skhsi._gp.plan import batch_rows, make_plan
from skhsi._gp.posterior import Posterior, TrainingFit, group_residuals
from skhsi._gp.search import Search
from skhsi._gp.settings import Settings
from skhsi._utils.groups import (
    declared_samples,
    inner_folds,
    likely_replicates,
    linked,
    without_copies,
)
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._views.grams import n_hyperparameters, warn_if_useless
from skhsi._views.terms import Term
from skhsi._views.views import Support, fit_views

_FOLDS = 10


def fit_model(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints | None,
    regular: Bools,
    settings: Settings,
    rng: np.random.RandomState,
    refit: bool = True,
) -> Model:
    """The model for spectra X and traits y.

    Only the ``regular`` scans shape the views.
    ``refit`` cross-validates the whole fit if a view learns from ``y``.
    """
    # A copy of a row is no second measurement. Taken for one, it would prove the noise zero.
    distinct = origin = np.arange(len(X))
    if settings.bayesian:
        distinct, origin = without_copies(X, y.reshape(len(y), -1))
    X, y, regular = X[distinct], y[distinct], regular[distinct]
    groups = None if groups is None else groups[distinct]
    Y, kernels = y.reshape(len(y), -1), [term.kernel for term in terms]
    n_matrices = len(kernels) + sum(n_hyperparameters(kernels))
    n_features = X.shape[1] * len({id(term.transformer) for term in terms})
    plan = make_plan(~np.isnan(Y), n_features, n_matrices, settings, rng)
    exact, has_value = plan.n_inducing is None, (~np.isnan(Y)).any(axis=1)
    shaping = plan.rows[regular[plan.rows]]
    views, supervised = fit_views(terms, X[shaping], y[shaping])
    features = views.transform(X[plan.rows])
    # The errors are calibrated on an exact posterior: of all rows, or else of the first part.
    within = np.flatnonzero(has_value) if exact else plan.parts[0]
    first, own = plan.rows[within], [F[within] for F in features]
    declared = declared_samples(groups if settings.bayesian else None, Y)
    scans = linked(declared[plan.rows])
    stated = linked(first if groups is None else groups[first])
    search = Search(terms, views, features, plan, Y, settings, scans, regular[plan.rows])
    if settings.rank == "auto":
        settings = search.with_rank(
            stated[np.searchsorted(within, plan.parts[0])] if exact else stated, rng
        )
    found, added = search.run(rng)
    kernels = search.grams.kernels(found.theta)
    del search
    settings.report(f"Conditioning on {len(first):,} samples")
    posterior, fit = found.posterior(views.grams(kernels, own), Y[first], added[within])
    for term, kernel, F in zip(terms, kernels, views.per_term(own), strict=True):
        if term.log_variance is None and not kernel.n_dims:
            warn_if_useless(term.name, kernel, F)

    samples = linked(declared[first], likely_replicates(X[first], Y[first], own))
    groupings = [linked(declared[first])] + ([] if groups is None else [stated])
    residuals = [
        Residuals(group_residuals(posterior, fit, each), each)
        for each in groupings
        if settings.bayesian
    ]
    guessed = []
    if settings.bayesian and samples.max() < groupings[0].max():
        guessed = [Residuals(group_residuals(posterior, fit, samples), samples)]
    units = linked(stated, samples)
    # Rows without a value may have shaped the views, but have no part in the posterior.
    place = np.where(has_value, np.cumsum(has_value) - 1, -1)
    if plan.n_inducing is None:
        spectra = X[has_value]
        support = Support(views, own, spectra)
    else:
        spectra = X[plan.rows]
        views.forget_spectra()
        samples = linked(declared[has_value])
        inducing = choose_inducing(views.grams(kernels, features), found.B, plan.n_inducing)
        support = Support(views, [F[inducing] for F in features], spectra[inducing])
        Z, noise = found.warp.forward(Y[has_value]), np.zeros_like(Y)
        noise[plan.rows] = added
        posterior, fit = _through_inducing(
            X[has_value], Z, noise[has_value], support, kernels, found, settings.report
        )
        if residuals and samples.max() + 1 == len(samples):  # No replicates: use every row.
            residuals[0] = Residuals(residual_scores(fit), np.arange(len(Z)))
    refitted = held_out = None
    if supervised and refit:
        data = X[first], y[first], units, regular[first]
        refitted, predicted = _cross_validated(terms, *data, settings, rng)
        held_out = np.full((2, 2, has_value.sum(), Y.shape[1]), np.nan)
        held_out[:, :, place[first]] = predicted
    errors = Errors.fit(fit, found.warp, regular[has_value], residuals, refitted)
    if guessed:
        errors = errors.widened_for(guessed[0])
    return Model(
        spectra,
        Y[has_value],
        place[origin],
        samples,
        exact,
        support,
        kernels,
        posterior,
        fit,
        errors,
        held_out,
        settings.rank,
        settings.outliers == "robust",
    )


def _cross_validated(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints,
    regular: Bools,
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
        model = fit_model(terms, X[train], y[train], None, regular[train], settings, rng, False)
        residuals[test] = model.standardised_errors(X[test], Y[test])
        predicted[:, :, test] = model.without_each_value(X[test], Y[test])
    return Residuals(residuals, groups), predicted


def _through_inducing(
    X: Floats,
    Z: Floats,
    added_noise: Floats,
    support: Support,
    kernels: list[Kernel],
    found: Hyperparameters,
    report: Callable[[str], None],
) -> tuple[Posterior, TrainingFit]:
    """The sparse posterior on a basis of inducing rows."""
    views = support.views

    def batches() -> Iterator[Batch]:
        for step, rows in enumerate(gen_batches(len(X), batch_rows(m, Z.shape[1], len(kernels)))):
            if step % 20 == 0:
                report(f"Conditioning on sample {rows.start + 1:,} of {len(X):,}")
            features = views.transform(X[rows])
            cross = list(views.grams(kernels, features, support.features))
            terms = zip(kernels, views.per_term(features), strict=True)
            yield rows, cross, [kernel.diag(F) for kernel, F in terms]

    grams, m = views.grams(kernels, support.features), len(support.features[0])
    return sparse_posterior(grams, m, found.B, found.mean_variance, Z, added_noise, batches)
