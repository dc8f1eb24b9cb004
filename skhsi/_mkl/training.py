"""The steps of a fit, in order: C, the kernel weights, the calibration, the final SVMs."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from skhsi._mkl.calibration import Calibration
from skhsi._mkl.kernel_sum import weighted
from skhsi._mkl.normalization import NormalizedKernel, normalized_grams
from skhsi._mkl.samples import Samples
from skhsi._mkl.solver import Solution, equal_weights, solve, svm_tolerance
from skhsi._mkl.svm import fit_svms
from skhsi._mkl.tuning import choose_cost, held_out_calibration
from skhsi._mkl.widths import Candidate
from skhsi._utils.groups import Fold
from skhsi._utils.typing import Floats
from skhsi._views.grams import warn_if_useless
from skhsi._views.views import Views, cross_fitted

# Held-out groups (or samples) enough to choose C and two numbers of calibration.
_ENOUGH_HELD_OUT = 1000


class Training:
    """The Gram matrices of one fit, and what is learned from them.

    ``supervised`` holds the positions of the views that depend on the labels. Their matrices are
    those of cross-fitted features until :meth:`finish`, which comes last.
    """

    def __init__(
        self,
        chosen: Sequence[Candidate],
        views: Views,
        features: Sequence[Floats],
        supervised: set[int],
        samples: Samples,
        folds: Sequence[Fold],
        normalization: str | None,
    ) -> None:
        self.chosen, self.features, self.samples = chosen, features, samples
        self.folds, self.normalization = folds, normalization
        self.by_fold = {
            view: samples.fold_features(views.transformers[view], folds)
            for view in sorted(supervised)
        }
        self.grams = np.empty((len(chosen), len(samples.y), len(samples.y)))
        self.kernels: dict[int, NormalizedKernel] = {}
        for view, F in enumerate(features):
            if view in supervised:
                F = cross_fitted(F, self.by_fold[view], folds, samples.regular)
            self._store_grams(view, F)

    def cost(self, p: float) -> float:
        """The best C for the kernels at equal weights."""
        weights = equal_weights(len(self.grams), p)
        share = self.samples.regular / self.samples.regular.sum()
        variances = [share @ K.diagonal() - share @ K @ share for K in self.grams]
        variance = max(float(weights @ variances), 0.0)
        return choose_cost(self._fold_grams(weights), self.samples.y, self.samples.cost, variance)

    def weights(
        self, C: float, p: float, tol: float, max_iter: int, report: Callable[[str], None]
    ) -> Solution:
        """The kernel weights. They stay equal if supervised views cannot be put to any test."""
        cost = C * self.samples.cost
        if self.by_fold and not self.folds:
            solution = solve(self.grams, self.samples.y, cost, np.inf, tol, max_iter)
            return solution._replace(weights=equal_weights(len(self.grams), p))
        return solve(self.grams, self.samples.y, cost, p, tol, max_iter, report)

    def calibration(self, weights: Floats, C: float) -> Calibration:
        """The calibration of the SVMs with these weights."""
        return held_out_calibration(self._fold_grams(weights), self.samples.y, self.samples.cost, C)

    def finish(
        self, solution: Solution, C: float, tol: float
    ) -> tuple[Solution, list[NormalizedKernel]]:
        """The SVMs and weighted kernels that predict, on views that have seen every label."""
        for view in self.by_fold:
            self._store_grams(view, self.features[view])
        if self.by_fold:
            K, cost = np.tensordot(solution.weights, self.grams, 1), C * self.samples.cost
            svms = fit_svms(K, self.samples.y, cost, svm_tolerance(tol))
            solution = solution._replace(svms=svms)
        for name, view, kernel in self.chosen:
            warn_if_useless(name, kernel, self.features[view])
        return solution, weighted([self.kernels[m] for m in sorted(self.kernels)], solution.weights)

    def _store_grams(self, view: int, features: Floats) -> None:
        own = [m for m, candidate in enumerate(self.chosen) if candidate.view == view]
        kernels = self._fill(own, features, [self.grams[m] for m in own])
        self.kernels.update(zip(own, kernels, strict=True))

    def _fill(
        self, which: list[int], features: Floats, out: list[Floats]
    ) -> list[NormalizedKernel]:
        named = [(self.chosen[m].name, self.chosen[m].kernel) for m in which]
        return normalized_grams(
            named, features, self.samples.regular_weight, self.normalization, out
        )

    def _fold_grams(self, weights: Floats) -> Iterator[tuple[Fold, Floats]]:
        """Each fold with the weighted sum of its own kernels, until enough has been held out.

        Each matrix overwrites the one before.
        """
        unsupervised = [view not in self.by_fold for _, view, _ in self.chosen]
        shared = np.tensordot(weights * unsupervised, self.grams, 1)
        K, own, held_out = np.empty_like(shared), np.empty_like(shared), 0
        for number, fold in enumerate(self.folds):
            total = shared
            for m, (_, view, _) in enumerate(self.chosen):
                if view in self.by_fold and weights[m]:
                    self._fill([m], self.by_fold[view][number], [K])
                    K *= weights[m]
                    total = np.add(K, total, out=own)
            yield fold, total
            held_out += len(np.unique(self.samples.groups[fold.test]))
            if held_out >= _ENOUGH_HELD_OUT:
                return
