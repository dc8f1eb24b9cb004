"""A fit under the squared loss: the weights on a sample of the rows, then one regression on all."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches

from skhsi._mkl.discriminant import discriminant
from skhsi._mkl.expansion import Logits
from skhsi._mkl.held_out_weights import Weights, learn_weights
from skhsi._mkl.kernel_sum import KernelSum, weighted
from skhsi._mkl.least_squares import Criterion, Labels, NormalEquations, Ridge
from skhsi._mkl.normalization import NormalizedKernel, normalized_grams
from skhsi._mkl.plan import squared_plan, stratified
from skhsi._mkl.samples import Samples
from skhsi._mkl.settings import Fit, Settings
from skhsi._mkl.weight_step import norm
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import warn_if_useless
from skhsi._views.terms import Term, in_windows, term_prior
from skhsi._views.views import Support, Views, cross_fitted

_N_FOLDS = 5
_BLOCK_ROWS = 512
_ENOUGH_HELD_OUT = 3000
_MOST_C = 1e7  # Beyond this, rounding in the kernels outweighs the noise.
# The default views are whitened, and need no more. Near copies of a row would drive it higher.
_MOST_DEFAULT_C = 50.0


def fit_squared(
    terms: Sequence[Term], samples: Samples, settings: Settings, rng: np.random.RandomState
) -> Fit:
    """The exact model if it fits into the budget, or else one of inducing samples."""
    n_views, terms = len({id(term.transformer) for term in terms}), in_windows(terms)
    plan = squared_plan(samples, len(terms), n_views, settings.n_inducing, settings.memory_gb, rng)
    pilot = samples.part(plan.pilot)
    settings.report(f"Fitting {len(terms)} kernel(s) to {len(pilot.y):,} samples")
    views, supervised = pilot.fit_views(terms)
    features, judged = views.transform(pilot.X), stratified(pilot.y, plan.n_judged, rng)

    def cross_fit(rows: Ints) -> tuple[list[Floats], bool]:
        """Some rows' features, and whether a supervised view is left untested."""
        part, crossed = pilot.part(rows), [F[rows] for F in features]
        folds = part.folds(_N_FOLDS, rng)
        for view in supervised:
            by_fold = part.fold_features(views.transformers[view], folds)
            crossed[view] = cross_fitted(crossed[view], by_fold, folds, part.regular)
        return crossed, bool(supervised and not folds)

    # A view that had learned from further rows would seem better than the others.
    crossed, untested = cross_fit(judged)
    found, kernels = _weights(
        terms, views.per_term(crossed), pilot.part(judged), settings, untested
    )
    settings.report(f"C = {found.C:.3g}")
    kernels = weighted(kernels, found.C * found.weights)

    def ridge(features: Sequence[Floats]) -> Ridge:
        own = views.per_term(features)
        return Ridge(KernelSum(kernels, range(len(own)), own)(own), _labels(pilot))

    if plan.n_inducing is None:
        fit = ridge(crossed if len(judged) == len(pilot.y) else cross_fit(plan.pilot)[0])
        held_out = fit.without_each_row(), fit.without_each_group()
        if supervised:
            del fit
            fit = ridge(features)
        rows, alpha, intercept = plan.pilot, fit.alpha, fit.intercept
        support = Support(views, features, samples.X)
    else:
        del features[:], crossed
        views.forget_spectra()
        rows, alpha, intercept, scores = _large(
            views, kernels, samples, plan.n_inducing, settings, rng
        )
        support, held_out = Support.of(views, samples.X[rows]), (scores, scores)
    W, b = discriminant(*held_out, _labels(samples))
    order = np.argsort(samples.classes)
    logits = Logits(support, kernels, (alpha @ W)[:, order], (intercept @ W + b)[order])
    named = zip(terms, views.index, kernels, strict=True)
    triples = [(term.name, views.transformers[view], own.kernel) for term, view, own in named]
    return Fit(logits, triples, rows, None if plan.n_inducing is None else len(rows), found)


def _weights(
    terms: Sequence[Term],
    features: Sequence[Floats],
    samples: Samples,
    settings: Settings,
    untested: bool,
) -> tuple[Weights, list[NormalizedKernel]]:
    """The weights stay equal if there are supervised views that no fold can put to the test."""
    grams, kernels = np.empty((len(terms), len(samples.y), len(samples.y))), []
    copies = {key: clone(k) for key, k in {id(t.kernel): t.kernel for t in terms}.items()}
    for term, F, K in zip(terms, features, grams, strict=True):
        named = [(term.name, copies[id(term.kernel)])]
        kernels += normalized_grams(named, F, samples.regular_weight, settings.normalization, [K])
        if term.log_variance is None:
            warn_if_useless(term.name, term.kernel, F)
    most_C = _MOST_C if any(term.log_variance is None for term in terms) else _MOST_DEFAULT_C
    C, p = None if isinstance(settings.C, str) else settings.C, np.inf if untested else settings.p
    criterion, rules = Criterion(grams, _labels(samples)), (settings.tol, settings.max_iter)
    found = learn_weights(criterion, term_prior(terms), C or most_C, p, *rules, settings.report)
    weights = found.C * found.weights
    C = C or norm(weights, settings.p)
    found = found._replace(weights=weights / max(C, norm(weights, settings.p)), C=C)
    return found, kernels


def _large(
    views: Views,
    kernels: Sequence[NormalizedKernel],
    samples: Samples,
    n_inducing: int,
    settings: Settings,
    rng: np.random.RandomState,
) -> tuple[Ints, Floats, Floats, Floats]:
    """The inducing rows, their coefficients, the intercept, and some rows' held-out scores."""
    labels, n = _labels(samples), len(samples.y)

    def regression(inducing: Ints) -> tuple[NormalEquations, Callable[[Ints], Iterator]]:
        own = views.per_term(views.transform(samples.X[inducing]))
        kernel = KernelSum(kernels, range(len(own)), own)

        def blocks(rows: Ints) -> Iterator[tuple[Floats, Labels]]:
            for block in gen_batches(len(rows), _BLOCK_ROWS):
                features = views.transform(samples.X[rows[block]])
                yield kernel(views.per_term(features)), labels.at(rows[block])

        settings.report(f"Learning from {n:,} samples through {len(inducing):,} inducing samples")
        equations = NormalEquations(kernel(own), labels.n_classes)
        equations.add(blocks(by_group(np.arange(n))))
        return equations, blocks

    def by_group(rows: Ints) -> Ints:
        return rows[np.argsort(labels.groups[rows], kind="stable")]

    def scores(rows: Ints) -> Floats:
        alpha, intercept = equations.solve()
        return np.vstack([K @ alpha + intercept for K, _ in blocks(rows)])

    # A third of the inducing rows is drawn evenly, and the rest where their model errs.
    inducing = stratified(labels.y, max(n_inducing // 3, labels.n_classes), rng)[:n_inducing]
    equations, blocks = regression(inducing)
    errors = np.sum((scores(np.arange(n)) - labels.indicators) ** 2, axis=1) * labels.cost
    errors[inducing] = np.inf
    inducing = np.sort(np.argsort(-errors / rng.standard_exponential(n))[:n_inducing])
    del equations, blocks
    equations, blocks = regression(inducing)
    alpha, intercept = equations.solve()
    held_out = np.full((n, labels.n_classes), np.nan)
    for _, test in samples.folds(max(_N_FOLDS, n // _ENOUGH_HELD_OUT), rng):
        equations.add(blocks(by_group(test)), -1)
        held_out[test] = scores(test)
        if len(np.unique(labels.groups[~np.isnan(held_out[:, 0])])) >= _ENOUGH_HELD_OUT // 3:
            break
        equations.add(blocks(by_group(test)))
    return inducing, alpha, intercept, held_out


def _labels(samples: Samples) -> Labels:
    cost = samples.cost / samples.cost.mean()
    return Labels(samples.y, cost, samples.groups, len(samples.classes), samples.regular)
