"""The models that an expert would run, tuned on inner folds that respect the same groups."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from skhsi._spectral.transforms import principal_axes
from skhsi._utils.groups import class_strata, inner_folds, linked
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._evaluation.folds import Folds
from skhsi.campaigns._evaluation.pretreatments import (
    Pretreatment,
    autoscaling,
    covariate_columns,
    pretreatments,
)
from skhsi.campaigns._training.samples import TrainingSet

PLS, SVM, LDA = "PLS", "RBF SVM", "PCA-LDA"
_PLS_COMPONENTS = 20
_PCA_COMPONENTS = (2, 4, 7, 10, 15, 20, 30, 45, 70)
_SVM_GRID = list(product((1, 10, 100, 1000), (0.03, 0.1, 0.3, 1, 3)))
_COVARIATE_WEIGHTS = (0.01, 0.1, 1.0)  # A covariate's spread, as a share of the whole spectrum's.
_SEARCH_SAMPLES = 1000

# From training rows, their targets and new rows to a column of predictions for each setting.
_Path = Callable[[Floats, Any, Floats], Any]


def peer_traits(train: TrainingSet, new: TrainingSet, name: str, seed: int) -> Floats:
    """One trait by PLS, with the pretreatment and components that inner folds prefer."""
    train = train.take(np.flatnonzero(train.y[name].notna()))
    search = _Search(train, train.y[name].to_numpy(), new, seed)
    features, count = search.best(pretreatments(train.X), pls_path)
    return pls_path(features[0], search.y, features[1])[:, count]


def peer_classes(train: TrainingSet, new: TrainingSet, seed: int) -> dict[str, Any]:
    """The classes by an RBF SVM on standardised features, and by PCA-LDA after a pretreatment."""
    classes, codes = np.unique(train.y, return_inverse=True)
    search = _Search(train, codes, new, seed, n_folds=3)  # Its fits are slow.
    (F, F_new), setting = search.best([autoscaling(train.X)], _svm_path, _SVM_GRID.index((100, 1)))
    svm = _svm_path(F, codes, F_new, [_SVM_GRID[setting]])[:, 0]
    search = _Search(train, codes, new, seed)
    (F, F_new), count = search.best(pretreatments(train.X, train.spatial is None), lda_path)
    return {SVM: classes[svm], LDA: classes[lda_path(F, codes, F_new)[:, count]]}


def pls_path(X: Floats, y: Floats, X_new: Floats) -> Floats:
    """PLS1 with 1, 2, ... components, by NIPALS. Past the rank of X the last answer repeats."""
    E, E_new, residual = X - X.mean(axis=0), X_new - X.mean(axis=0), y - y.mean()
    steps, rounding = np.zeros((len(X_new), _PLS_COMPONENTS)), 1e-20 * np.sum(E**2)
    rotations, loadings = np.zeros((2, _PLS_COMPONENTS, X.shape[1]))
    for k in range(min(_PLS_COMPONENTS, len(X) - 1, X.shape[1])):
        weight = residual @ E
        # The rotation gives from E the scores that the weight would give from E deflated.
        rotations[k] = weight - (loadings @ weight) @ rotations
        scores = E @ rotations[k]
        if (size := scores @ scores) <= rounding * (weight @ weight):
            break
        loadings[k], slope = scores @ E / size, scores @ residual / size
        residual = residual - slope * scores
        steps[:, k] = slope * (E_new @ rotations[k])
    return y.mean() + np.cumsum(steps, axis=1)


def lda_path(X: Floats, y: Ints, X_new: Floats) -> Ints:
    """Linear discriminant analysis on ever more principal components."""
    present, own, sizes = np.unique(y, return_inverse=True, return_counts=True)
    values, axes = principal_axes(X - X.mean(axis=0))
    whitening = (axes / np.sqrt(values))[:, ::-1][:, : _PCA_COMPONENTS[-1]]
    scores, new = ((rows - X.mean(axis=0)) @ whitening for rows in (X, X_new))
    means = class_strata(own).T @ scores / sizes[:, None]
    pooled = (scores - means[own]).T @ (scores - means[own]) + 1e-8 * np.eye(scores.shape[1])
    pooled /= len(X)
    # The pooled covariance needs well more samples than components.
    most, answers = min(scores.shape[1], max(2 * (len(X) - len(present)) // 3, 1)), []
    for k in np.minimum(_PCA_COMPONENTS, most):
        slopes = np.linalg.solve(pooled[:k, :k], means[:, :k].T)
        offsets = np.log(sizes) - np.sum(means[:, :k].T * slopes, axis=0) / 2
        answers.append(present[np.argmax(new[:, :k] @ slopes + offsets, axis=1)])
    return np.column_stack(answers)


def _svm_path(X: Floats, y: Ints, X_new: Floats, grid: Any = _SVM_GRID) -> Ints:
    return np.column_stack([SVC(C=C, gamma=gamma).fit(X, y).predict(X_new) for C, gamma in grid])


class _Search:
    """The choice of features and of a model's setting, on up to 1,000 training rows."""

    def __init__(
        self, train: TrainingSet, y: Any, new: TrainingSet, seed: int, n_folds: int = 5
    ) -> None:
        self.y, self._has_traits, self._spectra = y, train.has_traits, (train.X, new.X)
        self._covariates = covariate_columns(train.covariates, new.covariates, (len(y), len(new.X)))
        self._rows = rows = np.random.default_rng(seed).permutation(len(y))[:_SEARCH_SAMPLES]
        codes = np.zeros(len(rows), np.intp) if train.has_traits else pd.factorize(y[rows])[0]

        def folds(units: Ints) -> Folds:
            rng = np.random.RandomState(seed)
            return [
                f for f in inner_folds(class_strata(codes), units, n_folds, rng) if len(f.train) > 1
            ]

        # By groups, unless these are too few to leave anything to fit on.
        grouped = [] if train.groups is None else folds(linked(train.groups[rows]))
        self._folds = grouped or folds(np.arange(len(rows)))

    def best(
        self, choices: list[Pretreatment], path: _Path, untested: int = 0
    ) -> tuple[list[Floats], int]:
        """The features of the training and the new rows, and the column of ``path`` to take."""
        X, C, y = self._spectra[0][self._rows], self._covariates[0][self._rows], self.y[self._rows]
        found = []
        for treat in choices:
            spread = np.linalg.norm(treat(X).std(axis=0)) or 1.0
            for weight in _COVARIATE_WEIGHTS if C.size else [0.0]:
                F = np.hstack([treat(X) / spread, weight * C])
                loss = sum(self._loss(path(F[a], y[a], F[b]), y[b, None]) for a, b in self._folds)
                setting = int(np.argmin(loss)) if self._folds else untested
                found.append((np.min(loss), treat, spread, weight, setting))
        _, treat, spread, weight, setting = min(found, key=lambda choice: choice[0])
        pairs = zip(self._spectra, self._covariates, strict=True)
        return [np.hstack([treat(X) / spread, weight * C]) for X, C in pairs], setting

    def _loss(self, predicted: Any, y: Any) -> Floats:
        return np.sum((predicted - y) ** 2 if self._has_traits else predicted != y, axis=0)
