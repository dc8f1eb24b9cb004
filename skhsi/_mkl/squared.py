"""A fit under the squared loss: the kernel weights from a subsample, then a ridge regression."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.utils import gen_batches

from skhsi._mkl import constants
from skhsi._mkl.model import (
    Fit,
    RidgeModel,
    ScaledKernel,
    SummedKernel,
    normalized_gram,
    total_gram,
    without_zero_terms,
)
from skhsi._mkl.plan import (
    MemoryUse,
    Plan,
    Settings,
    draw_inducing,
    largest_subsample,
    make_plan,
    smallest_subsample,
)
from skhsi._mkl.probabilities import HeldOutScores, fit_confidence, fit_discriminant
from skhsi._mkl.ridge import HeldOutCriterion, Labels, Ridge, SparseRidge, ridge_fitter
from skhsi._mkl.samples import Samples, stratified_rows
from skhsi._mkl.weights import Solution, equal_weights, learn_weights, norm, with_prior
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import warn_if_useless
from skhsi._views.prior import TermPrior
from skhsi._views.terms import Term, in_windows, term_prior
from skhsi._views.views import Support, Views, cross_fitted

_BLOCK_ROWS = 512
_LIMIT_PENALTY = 100.0  # Exceeding the most signal by a tenth costs half a nat.
_GRADIENT_TOL = 0.1  # The variances are then within a small fraction of a nat of their optimum.


class _Regression(NamedTuple):
    """A regression on the class indicators, and the scores of the rows that were held out."""

    rows: Ints  # The support's positions among the samples.
    alpha: Floats
    intercept: Floats
    scores: HeldOutScores


def fit_squared(
    terms: Sequence[Term], samples: Samples, settings: Settings, rng: np.random.RandomState
) -> Fit:
    """Fit the views, the kernel weights, the regression and the probabilities, in that order."""
    terms = in_windows([term._replace(kernel=clone(term.kernel)) for term in terms])
    plan, n_for_weights = _plan(terms, samples, settings)
    subsample = samples
    if plan.n_inducing is not None:
        subsample = samples.subset(stratified_rows(samples.y, plan.n_subsample, rng))
    settings.report(f"Fitting {len(terms)} kernel(s) to {len(subsample.y):,} samples")
    views, supervised = subsample.fit_views(terms)

    # The supervised views are cross-fitted on the weights' own rows. A view that had learned from
    # further rows would seem better than the others.
    for_weights = subsample.subset(stratified_rows(subsample.y, n_for_weights, rng))
    crossed, all_tested = _cross_fit(views, supervised, for_weights, rng)
    weighting = _Weighting(terms, views.per_term(crossed), for_weights, settings)
    C, solution = weighting.solve() if all_tested else weighting.equal()
    is_small = for_weights is samples and len(samples.y) <= constants.MAX_ROWS_FOR_NESTING
    nested_scores = weighting.nested_scores(rng) if is_small else None
    kernels = [k.times(C * w) for k, w in zip(weighting.kernels, solution.weights, strict=True)]
    del weighting  # Its Gram matrices make room for the regression.
    settings.report(f"C = {C:.3g}")
    placed = zip(terms, views.index, strict=True)
    triples = [(term.name, views.transformers[view], term.kernel) for term, view in placed]

    if plan.n_inducing is None:
        if for_weights is not samples:
            crossed, _ = _cross_fit(views, supervised, samples, rng)
        regression = _exact_regression(views, kernels, samples, crossed, bool(supervised))
    else:
        del crossed, subsample
        views.forget_spectra()
        regression = _sparse_regression(views, kernels, samples, plan.n_inducing, settings, rng)

    # The logits are linear in the scores, so the discriminant is folded into the coefficients.
    labels, order = Labels.of(samples), np.argsort(samples.classes)
    W, b = fit_discriminant(regression.scores.by_row, labels)
    logits = HeldOutScores(*(scores @ W + b for scores in nested_scores or regression.scores))
    factor, held_out = fit_confidence(logits, labels)
    coefficients = factor * regression.alpha @ W
    intercept = factor * (regression.intercept @ W + b)
    views, kernels = without_zero_terms(views, kernels)
    support = Support.of(views, samples.X[regression.rows])
    model = RidgeModel(support, kernels, coefficients[:, order], intercept[order])
    n_inducing = None if plan.n_inducing is None else len(regression.rows)
    return Fit(model, triples, regression.rows, n_inducing, C, solution, {}, held_out)


def _plan(terms: Sequence[Term], samples: Samples, settings: Settings) -> tuple[Plan, int]:
    """The plan, and how many rows of its subsample the kernel weights are learned from."""
    (n, n_columns), n_classes, n_kernels = samples.X.shape, len(samples.classes), len(terms)
    n_views = len({id(term.transformer) for term in terms})
    per_row = (3 * n_views + 2) * n_columns + 8 * n_classes  # Features, scores and their copies.

    def for_weights(size: int) -> float:
        """Each kernel's Gram matrix and scores, and eight more matrices to work in."""
        return (n_kernels + 8) * size**2 + 3 * n_kernels * size * n_classes

    memory = MemoryUse(
        exact=4.5 * n**2 + n * per_row + for_weights(smallest_subsample(samples)),
        subsample=lambda size: 2 * size * per_row,
        sparse=lambda m: 7.0 * m**2 + (m + _BLOCK_ROWS) * (per_row + 2048) + 4 * n * n_classes,
    )
    plan = make_plan(samples, n_kernels, memory, settings)
    n_for_weights = largest_subsample(
        samples,
        constants.ROWS_FOR_WEIGHTS,
        n_kernels,
        lambda size: for_weights(size) + plan.n_subsample * per_row,
        settings.memory_gb,
    )
    return plan, n_for_weights


def _cross_fit(
    views: Views, supervised: set[int], samples: Samples, rng: np.random.RandomState
) -> tuple[list[Floats], bool]:
    """Each view's features, from fits that did not see the row's label.

    Also returns False if there are supervised views but no row can be held out.
    """
    # A class of one group could never be held out whole, so its rows are held out apart.
    folds = samples.splitting_lone_groups().folds(constants.N_FOLDS, rng)
    features = views.transform(samples.X)
    for view in supervised:
        by_fold = samples.fold_features(views.transformers[view], folds)
        features[view] = cross_fitted(features[view], by_fold, folds, samples.regular)
    return features, bool(folds or not supervised)


class _Weighting:
    """The normalised Gram matrices of some samples, from which C and the weights are learned.

    Held-out scores first say how much variance each kernel deserves. Those variances set C, and a
    prior in the convex problem for the weights.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        features: Sequence[Floats],
        samples: Samples,
        settings: Settings,
    ) -> None:
        self.samples, self.labels, self.settings = samples, Labels.of(samples), settings
        self.grams = np.empty((len(terms), len(samples.y), len(samples.y)))
        self.kernels: list[ScaledKernel] = []
        weight, method = samples.regular_weight, settings.normalization
        for term, F, K in zip(terms, features, self.grams, strict=True):
            self.kernels.append(
                normalized_gram(term.name, term.kernel, Pairs(F), weight, method, K)
            )
            if term.is_users:
                warn_if_useless(term.name, term.kernel, F)
        all_default = not any(term.is_users for term in terms)
        self.max_signal = constants.MAX_DEFAULT_SIGNAL if all_default else constants.MAX_SIGNAL
        prior = term_prior(terms)
        spread = np.interp(len(samples.y), constants.ROWS_FOR_SPREADS, constants.PRIOR_SPREADS)
        self.prior = prior._replace(root=spread * prior.root)

    def solve(self) -> tuple[float, Solution]:
        """C, and the weights that solve the convex problem."""
        settings = self.settings
        C, start = self._by_prior_alone(self.grams, self.labels)
        fitter = ridge_fitter(self.grams, self.labels, C)
        # The prior's counts are in proportion to startᵖ, so on the ℓp sphere the prior alone is
        # least near ``start``. They are scaled to the regression's objective, to balance the two.
        relevance = start**settings.p if settings.p < np.inf else start / len(start)
        counts = constants.PRIOR_STRENGTH * fitter(start)[0].objective * relevance
        fitter = with_prior(fitter, counts, constants.PRIOR_OFFSET / len(start))
        rules = settings.p, settings.tol, settings.max_iter
        return C, learn_weights(fitter, start, *rules, settings.report)

    def equal(self) -> tuple[float, Solution]:
        """C and equal weights, for supervised views that no fold could test."""
        C, start = self._by_prior_alone(self.grams, self.labels)
        equal = equal_weights(len(start), self.settings.p)
        C = self.settings.C or C * start.sum() / equal.sum()
        tangent, _ = ridge_fitter(self.grams, self.labels, C)(equal)
        return C, Solution(equal, None, tangent.objective, 0.0, 1)

    def nested_scores(self, rng: np.random.RandomState) -> HeldOutScores | None:
        """Held-out scores under weights that did not see the row, or None if there is no fold.

        Many weights can be fitted to few rows, whose plain held-out scores then look too good. The
        weights of the prior alone stand in for the solution, which they are close to.
        """
        folds = self.samples.folds(constants.N_FOLDS, rng)
        if not folds:
            return None
        by_row, by_group = np.full((2, len(self.labels.y), self.labels.n_classes), np.nan)
        for train, test in folds:
            C, weights = self._by_prior_alone(
                self.grams[:, train[:, None], train], self.labels.at(train)
            )
            ridge = Ridge(np.tensordot(C * weights, self.grams, 1), self.labels)
            by_row[test] = ridge.without_each_row()[test]
            by_group[test] = ridge.without_each_group()[test]
        return HeldOutScores(by_row, by_group)

    def _by_prior_alone(self, grams: Floats, labels: Labels) -> tuple[float, Floats]:
        """C, and the weights of unit norm that the prior alone would give."""
        variances = learn_variances(HeldOutCriterion(grams, labels), self.prior, self.max_signal)
        weights = (variances / variances.max()) ** (constants.RELEVANCE_EXPONENT / self.settings.p)
        weights /= norm(weights, self.settings.p)
        least = min(
            constants.MIN_SIGNAL_PER_ROW * labels.n_in_group.mean(), constants.MAX_MIN_SIGNAL
        )
        return self.settings.C or max(variances.sum(), least) / weights.sum(), weights


def learn_variances(criterion: HeldOutCriterion, prior: TermPrior, max_signal: float) -> Floats:
    """Each kernel's variance, relative to the noise, that minimises the criterion plus the prior.

    The log variances are ``mean + root @ u``, where u has a standard normal prior. A quadratic
    penalty holds the logarithm of their sum near or below that of ``max_signal``.
    """
    # The prior's last entry is the noise. Subtracting it makes the others relative to the noise.
    mean, root = (part[:-1] - part[-1] for part in prior)

    def objective(u: Floats) -> tuple[float, Floats]:
        logs = mean + root @ u
        value, gradient, _ = criterion(logs)
        excess = max(logsumexp(logs) - np.log(max_signal), 0)
        value += _LIMIT_PENALTY * excess**2 / 2
        gradient += _LIMIT_PENALTY * excess * softmax(logs)
        return float(value + u @ u / 2), root.T @ gradient + u

    # In the variables z, the Hessian at the start is about the identity. The search then takes few
    # steps, and half the squared gradient is about the gain that is left, in nats.
    hessian = root.T @ criterion(mean)[2]() @ root + np.eye(root.shape[1])
    to_u = np.linalg.inv(np.linalg.cholesky(hessian)).T

    def preconditioned(z: Floats) -> tuple[float, Floats]:
        value, gradient = objective(to_u @ z)
        return value, gradient @ to_u

    options = {"gtol": _GRADIENT_TOL, "maxiter": 100}
    best = minimize(
        preconditioned, np.zeros(len(to_u)), jac=True, method="L-BFGS-B", options=options
    )
    return np.exp(mean + root @ to_u @ best.x)


def _exact_regression(
    views: Views,
    kernels: Sequence[ScaledKernel],
    samples: Samples,
    crossed: Sequence[Floats],
    is_supervised: bool,
) -> _Regression:
    """Hold rows out with the ``crossed`` features, and predict with views that saw every label."""
    labels = Labels.of(samples)
    ridge = Ridge(total_gram(kernels, views.per_term(crossed)), labels)
    held_out = HeldOutScores(ridge.without_each_row(), ridge.without_each_group())
    if is_supervised:
        del ridge
        ridge = Ridge(total_gram(kernels, views.per_term(views.transform(samples.X))), labels)
    return _Regression(np.arange(len(samples.y)), ridge.alpha, ridge.intercept, held_out)


class _InducingRegression:
    """A sparse ridge regression of all samples on the ``inducing`` ones."""

    def __init__(
        self, views: Views, kernels: Sequence[ScaledKernel], samples: Samples, inducing: Ints
    ) -> None:
        self.X, self.labels = samples.X, Labels.of(samples)
        self.kernel = SummedKernel(Support.of(views, samples.X[inducing]), kernels)
        self.ridge = SparseRidge(self.kernel(samples.X[inducing]), self.labels.n_classes)
        self.add(np.arange(len(samples.y)))

    def add(self, rows: Ints, sign: float = 1.0) -> None:
        """Learn from these rows, or forget them with a ``sign`` of −1."""
        # Rows of one group go into one block, since they share noise.
        self.ridge.add(
            self._blocks(rows[np.argsort(self.labels.groups[rows], kind="stable")]), sign
        )

    def scores(self, rows: Ints) -> Floats:
        """The present regression's scores for these rows."""
        alpha, intercept = self.ridge.solve()
        return np.vstack([K @ alpha + intercept for K, _ in self._blocks(rows)])

    def _blocks(self, rows: Ints) -> Iterator[tuple[Floats, Labels]]:
        for block in gen_batches(len(rows), _BLOCK_ROWS):
            yield self.kernel(self.X[rows[block]]), self.labels.at(rows[block])


def _sparse_regression(
    views: Views,
    kernels: Sequence[ScaledKernel],
    samples: Samples,
    n_inducing: int,
    settings: Settings,
    rng: np.random.RandomState,
) -> _Regression:
    """A third of the inducing samples is drawn evenly, and the rest where their model errs."""
    labels, n = Labels.of(samples), len(samples.y)
    settings.report(f"Choosing {n_inducing:,} inducing samples")
    even = stratified_rows(labels.y, max(n_inducing // 3, labels.n_classes), rng)[:n_inducing]
    scores = _InducingRegression(views, kernels, samples, even).scores(np.arange(n))
    errors = labels.cost * np.sum((scores - labels.indicators) ** 2, axis=1)
    errors[even] = np.inf
    inducing = draw_inducing(errors, n_inducing, rng)

    settings.report(f"Learning from {n:,} samples through {len(inducing):,} inducing samples")
    regression = _InducingRegression(views, kernels, samples, inducing)
    alpha, intercept = regression.ridge.solve()
    held_out, n_groups = np.full((n, labels.n_classes), np.nan), 0
    for _, test in samples.folds(max(constants.N_FOLDS, n // constants.RIDGE_VALIDATION_ROWS), rng):
        regression.add(test, -1)
        held_out[test] = regression.scores(test)
        n_groups += len(np.unique(labels.groups[test]))
        if n_groups >= constants.ENOUGH_VALIDATION_GROUPS:
            break
        regression.add(test)
    return _Regression(inducing, alpha, intercept, HeldOutScores(held_out, held_out))
