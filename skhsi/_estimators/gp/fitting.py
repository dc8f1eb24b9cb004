"""Fitting a model: views, then hyperparameters, then the posterior and its errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from skhsi._compose.gram import checked_gram, gram
from skhsi._compose.replicates import distinct_rows, replicate_groups
from skhsi._compose.terms import Term
from skhsi._compose.views import Views, needs_labels
from skhsi._estimators.gp.model import Model
from skhsi._solvers.gp.errors import Errors
from skhsi._solvers.gp.inducing import Batch, choose_inducing, sparse_posterior
from skhsi._solvers.gp.objective import Hyperparameters, Objective, Part
from skhsi._solvers.gp.plan import make_plan
from skhsi._solvers.gp.posterior import Posterior, TrainingFit, group_residuals
from skhsi._solvers.gp.search import choose_rank, optimise
from skhsi._solvers.gp.settings import Settings
from skhsi._solvers.gp.warp import Warp
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints

_BATCH_CELLS = 1000
_FOLDS = 10


def fit_model(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints | None,
    feature_names: Any,
    settings: Settings,
    rng: np.random.RandomState,
    calibrate: bool = True,
) -> tuple[Model, int | None]:
    """The model for spectra X and traits y, and the rank that it uses."""
    # A copy of a row is no second measurement. Taken for one, it would prove the noise zero.
    distinct, origin = distinct_rows(X, y) if settings.bayesian else [np.arange(len(X))] * 2
    X, y, groups = X[distinct], y[distinct], None if groups is None else groups[distinct]
    Y, kernels = y.reshape(len(y), -1), [term.kernel for term in terms]
    n_matrices = sum(1 + kernel.n_dims for kernel in kernels)
    plan = make_plan(
        ~np.isnan(Y), X.shape[1], n_matrices, settings.n_inducing, settings.memory_gb, rng
    )
    views = Views(terms, X[plan.rows], y[plan.rows], feature_names)
    parts = [
        Part(Y[plan.rows[rows]], views.per_term([Pairs(F[rows]) for F in views.training]))
        for rows in plan.parts
    ]
    # Rank and calibration are settled on the first part, which for an exact fit is everything.
    first, first_rows = parts[0], plan.rows[plan.parts[0]]
    for term, pairs in zip(terms, first.pairs, strict=True):
        checked_gram(term.name, term.kernel, pairs)
    samples = replicate_groups(X[first_rows], first.Y, first.pairs)
    units = samples if groups is None else groups[first_rows]
    straight = Warp.straight(Y)
    if settings.rank == "auto":
        settings = replace(
            settings, rank=choose_rank(kernels, first, units, straight, settings, rng)
        )
    found = optimise(Objective(kernels, parts, straight, settings), rng)
    del parts

    posterior, fit = found.posterior(first)
    calibrate = calibrate and settings.bayesian
    groupings = [samples] if groups is None else [samples, units]
    residuals = [group_residuals(posterior, each) for each in groupings] if calibrate else []
    # Rows without a value may have shaped the views, but have no part in the posterior.
    has_value, exact = (~np.isnan(Y)).sum(axis=1) > 0, plan.n_inducing is None
    measured = np.flatnonzero(has_value)
    if plan.n_inducing is None:
        views.training = [features[measured] for features in views.training]
    else:
        Z = found.warp.forward(Y[measured])
        posterior, fit = _through_inducing(X[measured], Z, views, found, plan.n_inducing, settings)
        if calibrate and len(np.unique(samples)) == len(samples):  # No replicates: use every row.
            mean, variance = fit.leave_one_out(others_known=False)
            residuals[0] = (Z - mean) / np.sqrt(variance)
    if calibrate and any(needs_labels(term.transformer) for term in terms):
        data = X[first_rows], y[first_rows], units
        residuals.append(_refitted_residuals(terms, *data, feature_names, settings, rng))
    errors = Errors.fit(fit, found.warp, residuals)
    origin = np.where(has_value, np.cumsum(has_value) - 1, -1)[origin]
    kept = X[measured if exact else plan.rows]
    model = Model(kept, Y[measured], origin, exact, views, found.kernels, posterior, fit, errors)
    return model, settings.rank


def _refitted_residuals(
    terms: Sequence[Term],
    X: Floats,
    y: Floats,
    groups: Ints,
    feature_names: Any,
    settings: Settings,
    rng: np.random.RandomState,
) -> Floats:
    """Standardised residuals by cross-validation: a view that saw a label cannot leave it out."""
    Y = y.reshape(len(y), -1)
    residuals, folds = np.full_like(Y, np.nan), np.unique(groups, return_inverse=True)[1] % _FOLDS
    for fold in np.unique(folds):
        held = folds == fold
        if not np.isnan(Y[~held]).all(axis=0).any():
            model, _ = fit_model(
                terms, X[~held], y[~held], None, feature_names, settings, rng, calibrate=False
            )
            residuals[held] = model.standardised_errors(X[held], Y[held])
    return residuals


def _through_inducing(
    X: Floats, Z: Floats, views: Views, found: Hyperparameters, most: int, settings: Settings
) -> tuple[Posterior, TrainingFit]:
    """The sparse posterior. Of the views' training rows, only the inducing ones stay."""
    inducing = choose_inducing(
        list(map(gram, found.kernels, views.training_pairs())), found.B, most
    )
    views.training = [features[inducing] for features in views.training]

    def batches() -> Iterator[Batch]:
        for step, rows in enumerate(gen_batches(len(X), _BATCH_CELLS // Z.shape[1] + 1)):
            if settings.verbose and step % 20 == 0:
                print(f"Conditioning on sample {rows.start + 1:,} of {len(X):,}", flush=True)
            features = views.transform(X[rows])
            cross = list(map(gram, found.kernels, views.pairs_with_training(features)))
            terms = zip(found.kernels, views.per_term(features), strict=True)
            yield rows, cross, [kernel.diag(F) for kernel, F in terms]

    grams = list(map(gram, found.kernels, views.training_pairs()))
    return sparse_posterior(grams, found.B, found.mean_variance, Z, batches)
