"""One fit, from top to bottom: views, hyperparameters, posterior and calibrated errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skhsi._gp import constants
from skhsi._gp.inputs import Settings, TrainingData
from skhsi._gp.model import Model
from skhsi._gp.network import Candidate, Network, train_network
from skhsi._gp.plan import Plan, make_plan
from skhsi._gp.posterior import (
    Posterior,
    TrainingFit,
    fold_residuals,
    group_residuals,
    with_network,
)
from skhsi._gp.predictive import PredictiveDistribution, Residuals
from skhsi._gp.search import Learned, learn_hyperparameters
from skhsi._gp.sparse import SparseConditioning, choose_inducing
from skhsi._utils.groups import (
    Fold,
    declared_samples,
    inner_folds,
    likely_replicates,
    linked,
)
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import n_hyperparameters, warn_if_useless
from skhsi._views.steps import Chain
from skhsi._views.terms import Term
from skhsi._views.views import Support, Views, cross_fitted, features_of, fit_view, fit_views


def fit_model(
    terms: Sequence[Term],
    given: TrainingData,
    settings: Settings,
    rng: np.random.RandomState,
    network_inputs: Sequence[Chain] = (),
    cross_validate: bool = True,
) -> Model:
    """Fit the Gaussian process with these kernel terms.

    With enough samples, a network learns a prior mean from any ``network_inputs``.
    If a view learns from ``y``, the errors are calibrated on refits, unless ``cross_validate`` is
    False, as it is in those refits.
    """
    # 1. Keep the rows that have a value, and size the work.
    has_value = given.measured.any(axis=1)
    data = given if has_value.all() else given.take(has_value)
    samples = declared_samples(data.groups if settings.bayesian else None, data.Y)
    n_features = data.X.shape[1] * len({id(term.transformer) for term in terms})
    n_matrices = len(terms) + sum(n_hyperparameters([term.kernel for term in terms]))
    plan = make_plan(data.measured, data.ordinary, n_features, n_matrices, settings, rng)
    is_exact = plan.n_inducing is None

    # 2. Fit the views. Rows without a value can inform a user's own transformer.
    shaping = given if is_exact else data.take(plan.subsample)
    views, supervised = fit_views(terms, shaping.X[shaping.regular], shaping.y[shaping.regular])
    features = views.transform(data.X[plan.subsample])

    # 3. Learn the task matrices, the length scales and the warp.
    honest = _cross_fitted(terms, views, supervised, features, data.take(plan.subsample))
    learned = learn_hyperparameters(terms, views, honest, data, samples, plan, settings, rng)
    kernels, hyperparameters = learned.kernels, learned.hyperparameters
    settings = replace(settings, rank=learned.rank)

    # 4. Train the network, if there are enough samples. Held-out rows will weigh it.
    observations, D = learned.observations, hyperparameters.B[-1]
    weights = D.diagonal() / (D.diagonal() + observations.extra_noise(D))
    # The traits' prior covariance on an average row is Σ_q mean(k_q(x, x)) B_q + D.
    variances = [k.diag(F).mean() for k, F in zip(kernels, views.per_term(features), strict=True)]
    between_traits = np.tensordot([*variances, 1], hyperparameters.B, 1)
    candidate = train_network(
        network_inputs, data, learned.imputed, weights, samples, between_traits, settings.report
    )

    # 5. Condition exactly: on all rows or, for a sparse model, on the first subset. Only an exact
    # posterior can leave out any group, so this one gives residuals that scale the errors.
    positions = slice(None) if is_exact else plan.subsets[0]
    exact_rows, exact_features = plan.subsample[positions], [F[positions] for F in features]
    exact_data = data.take(exact_rows)
    settings.report(f"Conditioning on {len(exact_rows):,} samples")
    exact, exact_fit = hyperparameters.posterior(
        views.grams(kernels, exact_features), observations.take(exact_rows)
    )
    for term, kernel, F in zip(terms, kernels, views.per_term(exact_features), strict=True):
        if term.is_users and not kernel.n_dims:
            warn_if_useless(term.name, kernel, F)
    units = _LeaveOutSets.of(exact_data, samples[exact_rows], exact_features)

    # 6. A sparse model conditions on all rows through inducing samples. Either weighs the network.
    if is_exact:
        support, network = Support(views, features, data.X), None
        if candidate is not None:
            counted = ~np.isnan(observations.Z) & data.regular[:, None]
            network = candidate.with_coefficients(
                fold_residuals(exact, exact_fit, candidate), counted
            )
    else:
        views.forget_spectra()
        offered = Support(views, features, data.X[plan.subsample])
        support, posterior, fit, network = _sparse(
            offered, learned, data, candidate, plan, settings
        )
    if candidate is not None and network is not None:
        on_these_rows = candidate.take(exact_rows)
        exact, exact_fit = with_network(exact, exact_fit, on_these_rows, network.coefficients)
    if is_exact:
        posterior, fit = exact, exact_fit

    # 7. Calibrate the errors on the residuals of rows that are left out.
    residuals, by_replicates = (
        units.residuals(exact, exact_fit) if settings.bayesian else ([], None)
    )
    if residuals and not is_exact:
        # The sparse model's own residuals replace those, if they leave out whole samples.
        if candidate is not None and candidate.keeps_groups:  # Its folds have left out all units.
            groups = samples if data.groups is None else data.groups
            residuals, by_replicates = [Residuals(fit.standardised_residuals(), groups)], None
        elif candidate is not None or _are_all_different(samples):
            residuals[0] = Residuals(fit.standardised_residuals(), samples)
    by_refits = refit_predictions = None
    if supervised and cross_validate:  # A view that has seen y cannot leave it out in closed form.
        together = linked(units.groups, units.replicates)
        by_refits, predictions = _cross_validate(terms, exact_data, together, settings, rng)
        refit_predictions = np.full((2, 2, *data.Y.shape), np.nan)
        refit_predictions[:, :, exact_rows] = predictions
    predictive = PredictiveDistribution.calibrated(
        fit, hyperparameters, data.regular, residuals, by_refits
    )
    if by_replicates is not None:
        predictive = predictive.widened_for(by_replicates)

    return Model(
        network=network if network is not None and network.coefficients.any() else None,
        support=support,
        kernels=kernels,
        factors=hyperparameters.factors,
        posterior=posterior,
        predictive=predictive,
        spectra=data.X[plan.subsample],
        Y=data.Y,
        fit=fit,
        row_of_given=np.where(has_value, np.cumsum(has_value) - 1, -1),
        replicates=units.replicates if is_exact else linked(samples),
        refit_predictions=refit_predictions,
        is_exact=is_exact,
        is_robust=settings.outliers == "robust",
        rank=settings.rank,
    )


def _cross_fitted(
    terms: Sequence[Term],
    views: Views,
    supervised: set[int],
    features: list[Floats],
    data: TrainingData,
) -> list[Floats]:
    """The features of these rows, each from a fit of its view that has not seen the row's traits.

    On its own training rows, a view that overfits would attract the variance of the true terms.
    """
    features = list(features)
    for view in supervised:
        name, transformer, *_ = terms[views.index.index(view)]
        units = np.arange(len(data)) if data.groups is None else linked(data.groups)
        folds, by_fold = [], []
        for fold in _folds(data, units, constants.CROSS_FITTING_FOLDS):
            train = fold.train[data.regular[fold.train]]
            try:
                refitted, _ = fit_view(name, transformer, data.X[train], data.y[train])
            except ValueError:  # It needs more rows, as a PLS of many components does.
                continue
            folds.append(fold)
            by_fold.append(features_of(refitted, data.X))
        features[view] = cross_fitted(features[view], by_fold, folds, data.regular)
    return features


def _folds(data: TrainingData, groups: Ints, n_folds: int) -> list[Fold]:
    """Folds of whole groups, whose training rows hold every trait."""
    strata = np.column_stack([data.measured, data.measured.all(axis=1)])

    def folds_of(units: Ints) -> list[Fold]:
        return inner_folds(strata, units, n_folds, np.random.RandomState(0))

    folds = [fold for fold in folds_of(groups) if 2 * len(fold.test) <= len(data)]
    # With too few groups to hold one out, rows are still better than no test.
    return folds or folds_of(np.arange(len(data)))


def _sparse(
    offered: Support,
    learned: Learned,
    data: TrainingData,
    candidate: Candidate | None,
    plan: Plan,
    settings: Settings,
) -> tuple[Support, Posterior, TrainingFit, Network | None]:
    """Choose inducing samples among the ``offered`` rows, and condition through them."""
    assert plan.n_inducing is not None
    kernels, hyperparameters = learned.kernels, learned.hyperparameters
    inducing = choose_inducing(offered, kernels, hyperparameters.B, plan.n_inducing)

    def condition_on(rows: Ints) -> SparseConditioning:
        parts = kernels, hyperparameters, data, learned.observations, settings.report
        return SparseConditioning(offered.take(rows), *parts)

    if candidate is None:
        conditioning = condition_on(inducing)
        return conditioning.support, *conditioning.without_network(), None
    # If the network explains nearly everything, a few inducing samples are enough. Try those first.
    n_few = max(int(constants.FIRST_INDUCING_SHARE * plan.n_inducing), constants.LEAST_INDUCING)
    if settings.n_inducing is None and len(data) > constants.MOST_SUBSAMPLE_ROWS:
        conditioning = condition_on(inducing[:n_few])
        posterior, fit, network = conditioning.with_network(candidate)
        if (network.coefficients[network.is_learned] >= constants.DOMINANT_COEFFICIENT).all():
            return conditioning.support, posterior, fit, network
    conditioning = condition_on(inducing)
    return conditioning.support, *conditioning.with_network(candidate)


class _LeaveOutSets(NamedTuple):
    """Three ways to number rows that are left out together.

    Attributes
    ----------
    samples : ndarray
        The samples that the caller has declared. Without any, each row is one.
    groups : ndarray
        The caller's groups. Without any, each row is one.
    replicates : ndarray
        The declared samples, joined where rows look like scans of one sample. That is a guess.
    """

    samples: Ints
    groups: Ints
    replicates: Ints

    @classmethod
    def of(cls, data: TrainingData, samples: Ints, features: Sequence[Floats]) -> "_LeaveOutSets":
        groups = np.arange(len(data)) if data.groups is None else linked(data.groups)
        guessed = likely_replicates(data.X, data.Y, features)
        return cls(linked(samples), groups, linked(samples, guessed))

    def residuals(
        self, posterior: Posterior, fit: TrainingFit
    ) -> tuple[list[Residuals], Residuals | None]:
        """The residuals of left-out samples and groups, and of guessed replicates if there are any.

        The last are kept apart, because a guess may widen an interval but not move a prediction.
        """

        def leaving_out(units: Ints) -> Residuals:
            return Residuals(group_residuals(posterior, fit, units), units)

        stated = [leaving_out(self.samples)]
        if not _are_all_different(self.groups):
            stated.append(leaving_out(self.groups))
        has_guesses = self.replicates.max() < self.samples.max()
        return stated, leaving_out(self.replicates) if has_guesses else None


def _are_all_different(numbers: Ints) -> bool:
    return len(np.unique(numbers)) == len(numbers)


def _cross_validate(
    terms: Sequence[Term],
    data: TrainingData,
    groups: Ints,
    settings: Settings,
    rng: np.random.RandomState,
) -> tuple[Residuals, Floats]:
    """Refit without each fold, for standardised residuals and ``Model.refit_predictions``."""
    X, Y = data.X, data.Y
    residuals, predictions = np.full_like(Y, np.nan), np.full((2, 2, *Y.shape), np.nan)
    for train, test in _folds(data, groups, constants.N_REFITS):
        training = replace(data.take(train), groups=None)
        model = fit_model(terms, training, settings, rng, cross_validate=False)
        residuals[test] = model.standardised_errors(data.take(test))
        predictions[:, :, test] = model.predict_each_value(X[test], Y[test])
    return Residuals(residuals, groups), predictions
