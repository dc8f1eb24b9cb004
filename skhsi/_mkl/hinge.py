"""A fit under the hinge loss, which is the paper's ℓp-norm multiple kernel SVM.

The widths, C, the kernel weights and the probabilities are learned in that order. The exact model
learns them from all samples. The sparse model learns them from a subsample, and then its SVMs from
all samples.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import Kernel

from skhsi._mkl import constants
from skhsi._mkl.model import (
    Fit,
    ScaledKernel,
    SummedKernel,
    SVMModel,
    feature_variance,
    normalized_gram,
    without_zero_terms,
)
from skhsi._mkl.plan import MemoryUse, Plan, Settings, make_plan
from skhsi._mkl.probabilities import HeldOut, PairwiseCoupling, fit_coupling
from skhsi._mkl.samples import Samples, stratified_rows
from skhsi._mkl.sparse_svm import SparseSVMs
from skhsi._mkl.svm import SVMs, class_scores, fit_svms, kernel_margins, margins, weight_hessian
from skhsi._mkl.weights import Fitter, Solution, Tangent, equal_weights, learn_weights
from skhsi._utils.groups import Fold
from skhsi._utils.pairs import Pairs
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import warn_if_useless
from skhsi._views.terms import Term
from skhsi._views.views import Support, Views, cross_fitted

# The most margins that one fold keeps. A row has one for each pair of classes.
_MAX_MARGINS = 2**19


class Candidate(NamedTuple):
    """A kernel, and the position of its view among the fitted views."""

    name: str
    view: int
    kernel: Kernel


def fit_hinge(
    terms: Sequence[Term], samples: Samples, settings: Settings, rng: np.random.RandomState
) -> Fit:
    """Fit the exact SVMs if they fit into the budget, or else SVMs on inducing samples."""
    plan = _plan(len(terms), samples, settings)
    rows, validation = _subsample_and_validation(samples, plan, rng)
    subsample = samples.subset(rows)
    settings.report(f"Fitting {len(terms)} kernel(s) to {len(rows):,} samples")
    views, supervised = subsample.fit_views(terms)
    training = _Training(terms, views, supervised, subsample, settings, rng)
    C = settings.C or training.best_C()
    settings.report(f"C = {C:.3g}")
    solution, tested = training.learn_weights(C), None
    if settings.probability and not len(validation):
        settings.report("Calibrating the probabilities")
        own_rows, (held_margins,) = training.held_out_margins(solution.weights, np.array([C]))
        tested = rows[own_rows], held_margins, subsample.cost[own_rows]
    svms, kernels = training.final_svms(solution, C)
    chosen, width_scores = training.chosen, training.width_scores
    del training  # Its Gram matrices make room for the sparse model.

    triples = [(name, views.transformers[view], kernel) for name, view, kernel in chosen]
    views = Views(views.names, views.transformers, [view for _, view, _ in chosen])
    views, kernels = without_zero_terms(views, kernels)
    if plan.n_inducing is not None:

        def columns(inducing: Ints) -> Iterator[tuple[slice, Floats]]:
            kernel = SummedKernel(Support.of(views, samples.X[inducing]), kernels)
            return kernel.in_blocks(samples.X)

        sparse = SparseSVMs(columns, samples.y, settings.report)
        dual_weights, cost = np.zeros(len(samples.y)), C * samples.cost
        dual_weights[rows] = svms.alpha.sum(axis=1)
        held_margins = sparse.fit(
            dual_weights, cost, validation, plan.n_inducing, settings.tol, rng
        )
        if settings.probability and len(validation):
            tested = validation, held_margins, samples.cost[validation]
        if not sparse.converged:
            message = "An SVM on the inducing samples did not converge. Lower C or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        rows, svms = sparse.result()

    coupling, held_out = (None, None) if tested is None else _calibrate(samples.y, *tested)
    support = rows[svms.support]
    model = SVMModel(
        Support.of(views, samples.X[support]),
        kernels,
        samples.y[support],
        SVMs(svms.alpha[svms.support], svms.intercept),
        np.argsort(samples.classes),
        coupling,
    )
    n_inducing = None if plan.n_inducing is None else len(rows)
    return Fit(model, triples, support, n_inducing, C, solution, width_scores, held_out)


def _calibrate(
    y: Ints, rows: Ints, held_margins: Floats, weight: Floats
) -> tuple[PairwiseCoupling, HeldOut]:
    """The coupling that fits the held-out rows, or the prior one if there are none."""
    coupling = fit_coupling(held_margins, y[rows], weight)[0] if len(rows) else PairwiseCoupling()
    return coupling, HeldOut(rows, coupling.probabilities(held_margins), weight)


def _plan(n_terms: int, samples: Samples, settings: Settings) -> Plan:
    n, n_classes = len(samples.y), len(samples.classes)
    n_widths = 1 if settings.width_grid is None else np.size(settings.width_grid)
    n_kernels = n_terms * min(settings.n_best, n_widths)

    def exact(size: int) -> float:
        """Each kernel's Gram matrix and margins, and six more matrices to work in."""
        return (n_kernels + 6) * size**2 + 3 * n_kernels * size * n_classes

    def sparse(m: int) -> float:
        """The kernel between all rows and m, the matrices of a Newton step, and the multipliers."""
        return n * m + 4 * m**2 + 4 * n * n_classes

    return make_plan(samples, n_kernels, MemoryUse(exact(n), exact, sparse), settings)


def _subsample_and_validation(
    samples: Samples, plan: Plan, rng: np.random.RandomState
) -> tuple[Ints, Ints]:
    """The rows of the subsample, and other rows that calibrate a sparse model's probabilities.

    If the second are too few to be useful, there are none, and the subsample's folds calibrate.
    """
    available, validation = np.arange(len(samples.y)), np.arange(0)
    if plan.n_inducing is None:
        return available, validation
    n_folds = max(len(samples.y) // constants.SVM_VALIDATION_ROWS, 10)
    for train, test in samples.folds(n_folds, rng, most=1):
        n_groups = len(np.unique(samples.groups[test]))
        if len(train) >= plan.n_subsample and n_groups >= constants.MIN_SVM_VALIDATION_GROUPS:
            available, validation = train, test
    return available[stratified_rows(samples.y[available], plan.n_subsample, rng)], validation


def svm_fitter(grams: Floats, y: Ints, cost: Floats, tol: float) -> Fitter:
    """The SVMs' optimal objective J(θ) = max_α Σ α − ½ θ · q(α), for rows sorted by class.

    Here q_m = (α∘y)ᵀ K_m (α∘y), summed over the binary SVMs, and ``grams`` holds each K_m.
    """
    K = np.empty(grams.shape[1:])

    def fit_at(theta: Floats) -> tuple[Tangent, Callable[[], Floats]]:
        np.dot(theta, grams.reshape(len(grams), -1), out=K.reshape(-1))
        svms = fit_svms(K, y, cost, _svm_tolerance(tol))
        parts = kernel_margins(grams, y, svms.alpha)
        q = np.maximum(np.tensordot(parts, svms.alpha), 0)
        tangent = Tangent(theta, float(svms.alpha.sum()), q / 2, svms)
        return tangent, lambda: weight_hessian(K, y, cost, svms.alpha, parts)

    return fit_at


def _svm_tolerance(tol: float) -> float:
    """How exact each SVM must be for a duality gap of ``tol``."""
    return float(np.clip(10 * tol, 1e-7, 1e-3))


class _Training:
    """The Gram matrices of a subsample, and what is learned from them.

    ``supervised`` holds the positions of the views that depend on the labels. Their matrices are
    those of cross-fitted features until :meth:`final_svms`, which comes last.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        views: Views,
        supervised: set[int],
        samples: Samples,
        settings: Settings,
        rng: np.random.RandomState,
    ) -> None:
        self.samples, self.settings, self.features = samples, settings, views.transform(samples.X)
        self.supervised = {view: views.transformers[view] for view in sorted(supervised)}
        placed = zip(terms, views.index, strict=True)
        self.chosen = [Candidate(term.name, view, clone(term.kernel)) for term, view in placed]
        self.width_scores: dict[str, float] = {}
        if settings.width_grid is not None:
            self.chosen, self.width_scores = self._select_widths(rng)
        self.folds = samples.folds(constants.N_FOLDS, rng)
        self.by_fold = {
            view: samples.fold_features(transformer, self.folds)
            for view, transformer in self.supervised.items()
        }
        self.grams = np.empty((len(self.chosen), len(samples.y), len(samples.y)))
        self.kernels: dict[int, ScaledKernel] = {}
        for view, F in enumerate(self.features):
            if view in supervised:
                F = cross_fitted(F, self.by_fold[view], self.folds, samples.regular)
            self._store_grams(view, F)

    def best_C(self) -> float:
        """The C of least held-out log loss at equal weights. Accuracy would leave many ties."""
        y, cost, regular = self.samples.y, self.samples.cost, self.samples.regular.astype(float)
        weights = equal_weights(len(self.grams), self.settings.p)
        variance = max(float(weights @ [feature_variance(K, regular) for K in self.grams]), 0.0)
        unit = 1 / ((variance or 1.0) * float(cost.mean()))
        rows, by_C = self.held_out_margins(weights, unit * constants.C_GRID)
        if not len(rows):
            return unit * constants.USUAL_C
        losses = np.array([fit_coupling(held_out, y[rows], cost[rows])[1] for held_out in by_C])
        penalty = constants.C_PENALTY * np.log(constants.C_GRID / constants.USUAL_C) ** 2
        return unit * float(constants.C_GRID[np.argmin(losses + penalty / len(rows))])

    def learn_weights(self, C: float) -> Solution:
        """The kernel weights. They stay equal if no fold can test the supervised views."""
        p, tol, max_iter = self.settings.p, self.settings.tol, self.settings.max_iter
        fitter = svm_fitter(self.grams, self.samples.y, C * self.samples.cost, tol)
        equal = equal_weights(len(self.grams), p)
        if self.supervised and not self.folds:
            plain_sum = learn_weights(fitter, np.ones(len(equal)), np.inf, tol, max_iter)
            return plain_sum._replace(weights=equal)
        return learn_weights(fitter, equal, p, tol, max_iter, self.settings.report)

    def final_svms(self, solution: Solution, C: float) -> tuple[SVMs, list[ScaledKernel]]:
        """The SVMs and weighted kernels that predict, on views that have seen every label."""
        svms = solution.model
        if self.supervised:
            for view in self.supervised:
                self._store_grams(view, self.features[view])
            K, cost = np.tensordot(solution.weights, self.grams, 1), C * self.samples.cost
            svms = fit_svms(K, self.samples.y, cost, _svm_tolerance(self.settings.tol))
        for name, view, kernel in self.chosen:
            warn_if_useless(name, kernel, self.features[view])
        return svms, [self.kernels[m].times(weight) for m, weight in enumerate(solution.weights)]

    def _select_widths(
        self, rng: np.random.RandomState
    ) -> tuple[list[Candidate], dict[str, float]]:
        """The best candidates of each view, best first, and every candidate's held-out accuracy."""
        samples, settings = self.samples, self.settings
        folds = samples.folds(constants.FOLDS_FOR_WIDTHS, rng)
        if not folds:
            raise ValueError("Selecting widths needs a class with two distinct samples or groups.")
        candidates = list(_at_widths(self.chosen, np.unique(settings.width_grid)))
        C = settings.C or constants.C_FOR_WIDTHS / samples.cost.mean()
        K = np.empty((len(samples.y), len(samples.y)))
        merit = {candidate.name: np.zeros(2) for candidate in candidates}
        kept: list[Candidate] = []
        for view, features in enumerate(self.features):
            rivals = [candidate for candidate in candidates if candidate.view == view]
            trials = [(features, folds)]
            if view in self.supervised:
                refitted = samples.fold_features(self.supervised[view], folds)
                trials = [(F, [fold]) for F, fold in zip(refitted, folds, strict=True)]
            for F, own_folds in trials:
                pairs = Pairs(F)
                for rival in rivals:
                    self._gram(rival, pairs, K)
                    merit[rival.name] += sum(_merit(K, samples, C, fold) for fold in own_folds)
            rivals.sort(key=lambda rival: tuple(merit[rival.name]), reverse=True)
            kept += rivals[: settings.n_best]
        tested = sum(samples.cost[fold.test].sum() for fold in folds)
        return kept, {name: float(right / tested) for name, (right, _) in merit.items()}

    def held_out_margins(self, weights: Floats, values_of_C: Floats) -> tuple[Ints, Floats]:
        """The held-out rows, and their margins by [C, row, c, d]. The values of C must ascend."""
        y, n_classes = self.samples.y, len(self.samples.classes)
        rows = [np.empty(0, dtype=np.intp)]
        found = [np.empty((len(values_of_C), 0, n_classes, n_classes))]
        for (train, test), K in self._fold_grams(weights):
            test = subsampled(test, max(20, _MAX_MARGINS // n_classes**2))
            cost, across = self.samples.cost[train], K[np.ix_(test, train)]
            block = np.empty((len(values_of_C), len(test), n_classes, n_classes))
            for position, C in enumerate(values_of_C):
                svms = fit_svms(K[np.ix_(train, train)], y[train], C * cost)
                block[position:] = margins(across, y[train], svms)
                if (svms.alpha.max(axis=1) < 0.999 * C * cost).all():
                    break  # No multiplier is at its bound, so a larger C changes nothing.
            rows.append(test)
            found.append(block)
        return np.concatenate(rows), np.concatenate(found, axis=1)

    def _fold_grams(self, weights: Floats) -> Iterator[tuple[Fold, Floats]]:
        """Each fold with the weighted sum of its own kernels, until enough has been held out.

        Each matrix overwrites the one before.
        """
        unsupervised = [view not in self.supervised for _, view, _ in self.chosen]
        shared = np.tensordot(weights * unsupervised, self.grams, 1)
        K, buffer, n_groups = np.empty_like(shared), np.empty_like(shared), 0
        for number, fold in enumerate(self.folds):
            total = shared
            for candidate, weight in zip(self.chosen, weights, strict=True):
                if candidate.view in self.supervised and weight:
                    self._gram(candidate, Pairs(self.by_fold[candidate.view][number]), K)
                    K *= weight
                    total = np.add(K, total, out=buffer)
            yield fold, total
            n_groups += len(np.unique(self.samples.groups[fold.test]))
            if n_groups >= constants.ENOUGH_VALIDATION_GROUPS:
                return

    def _store_grams(self, view: int, features: Floats) -> None:
        pairs = Pairs(features)
        for m, candidate in enumerate(self.chosen):
            if candidate.view == view:
                self.kernels[m] = self._gram(candidate, pairs, self.grams[m])

    def _gram(self, candidate: Candidate, pairs: Pairs, out: Floats) -> ScaledKernel:
        weight, method = self.samples.regular_weight, self.settings.normalization
        return normalized_gram(candidate.name, candidate.kernel, pairs, weight, method, out)


def _at_widths(candidates: Sequence[Candidate], factors: Floats) -> Iterator[Candidate]:
    """Each candidate with its length scales times each factor, or as it is if it has none."""
    for name, view, kernel in candidates:
        scales = {k: v for k, v in kernel.get_params().items() if k.endswith("length_scale")}
        if not scales:
            yield Candidate(name, view, kernel)
            continue
        for factor in factors:
            scaled = {key: np.multiply(value, factor).tolist() for key, value in scales.items()}
            yield Candidate(f"{name}*{factor:g}", view, clone(kernel).set_params(**scaled))


def _merit(K: Floats, samples: Samples, C: float, fold: Fold) -> Floats:
    """The weight of a fold's correct rows and, to break ties, minus its hinge loss."""
    (train, test), y = fold, samples.y
    svms = fit_svms(K[np.ix_(train, train)], y[train], C * samples.cost[train])
    decisions = margins(K[np.ix_(test, train)], y[train], svms)
    right = class_scores(decisions).argmax(axis=1) == y[test]
    loss = np.maximum(1 - decisions[np.arange(len(test)), y[test]], 0).sum(axis=1)
    return np.array([right, -loss]) @ samples.cost[test]
