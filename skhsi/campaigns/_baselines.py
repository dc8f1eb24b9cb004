"""The baselines that an expert would run: PLS for traits, and an SVM and PCA-LDA for classes.

Each is tuned, together with its pretreatment, on inner folds that respect the training set's
groups.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from sklearn.svm import SVC

from skhsi._spectral.transforms import band_scales, principal_axes, standard_normal_variate
from skhsi._utils.groups import Fold, class_strata, inner_folds, linked
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._training_set import TrainingSet

PLS, SVM, LDA = "PLS", "RBF SVM", "PCA-LDA"
_PLS_COMPONENTS = 20
_PCA_COMPONENTS = (2, 4, 7, 10, 15, 20, 30, 45, 70)
_SVM_GRID = list(product((1, 10, 100, 1000), (0.03, 0.1, 0.3, 1, 3)))
_COVARIATE_WEIGHTS = (0.01, 0.1, 1.0)  # A covariate's spread, relative to the spectrum's.
_SEARCH_SAMPLES = 1000
# It takes training rows, their targets and new rows. It returns the predictions for the new rows,
# with a column for each setting of the model.
_PathFunction = Callable[[Floats, Any, Floats], Any]
_MIN_BANDS = 24  # With fewer bands, SNV and derivatives make no sense.
# Savitzky-Golay derivatives: the order, the smallest window, and the window's share of the bands.
_DERIVATIVES = ((1, 5, 0.01), (1, 11, 0.04), (2, 11, 0.04))
Pretreatment = Callable[[Floats], Floats]


@own_threads()
def baseline_trait(train: TrainingSet, new: TrainingSet, name: str, seed: int) -> Floats:
    """Predict one trait by PLS, with the pretreatment and components that inner folds prefer."""
    train = train.take(np.flatnonzero(train.y[name].notna()))
    search = _Search(train, train.y[name].to_numpy(), new, seed)
    features, count = search.best(_pretreatments(train.X), pls_path)
    return pls_path(features[0], search.y, features[1])[:, count]


@own_threads()
def baseline_classes(train: TrainingSet, new: TrainingSet, seed: int) -> dict[str, Any]:
    """Predict classes by an RBF SVM on standardised features, and by pretreated PCA-LDA."""
    classes, codes = np.unique(train.y, return_inverse=True)
    search = _Search(train, codes, new, seed, n_folds=3)  # Its fits are slow.
    default = _SVM_GRID.index((100, 1))
    (F, F_new), setting = search.best([_autoscaling(train.X)], _svm_path, default)
    svm = _svm_path(F, codes, F_new, [_SVM_GRID[setting]])[:, 0]
    search = _Search(train, codes, new, seed)
    (F, F_new), count = search.best(_pretreatments(train.X, train.spatial is None), lda_path)
    return {SVM: classes[svm], LDA: classes[lda_path(F, codes, F_new)[:, count]]}


def pls_path(X: Floats, y: Floats, X_new: Floats) -> Floats:
    """PLS1 with 1, 2, ... components, by NIPALS. Past the rank of X the last answer repeats."""
    E, E_new, residual = X - X.mean(axis=0), X_new - X.mean(axis=0), y - y.mean()
    steps, rounding = np.zeros((len(X_new), _PLS_COMPONENTS)), 1e-20 * np.sum(E**2)
    rotations, loadings = np.zeros((2, _PLS_COMPONENTS, X.shape[1]))
    for k in range(min(_PLS_COMPONENTS, len(X) - 1, X.shape[1])):
        weight = residual @ E
        # E @ rotation equals (deflated E) @ weight, so E itself need not be deflated.
        rotations[k] = weight - (loadings @ weight) @ rotations
        scores = E @ rotations[k]
        if (size := scores @ scores) <= rounding * (weight @ weight):
            break
        loadings[k], slope = scores @ E / size, scores @ residual / size
        residual = residual - slope * scores
        steps[:, k] = slope * (E_new @ rotations[k])
    return y.mean() + np.cumsum(steps, axis=1)


def lda_path(X: Floats, y: Ints, X_new: Floats) -> Ints:
    """Linear discriminant analysis on each number of principal components in the grid."""
    present, own, sizes = np.unique(y, return_inverse=True, return_counts=True)
    values, axes = principal_axes(X - X.mean(axis=0))
    whitening = (axes / np.sqrt(values))[:, ::-1][:, : _PCA_COMPONENTS[-1]]
    scores, new = ((rows - X.mean(axis=0)) @ whitening for rows in (X, X_new))
    means = class_strata(own).T @ scores / sizes[:, None]
    pooled = (scores - means[own]).T @ (scores - means[own]) + 1e-8 * np.eye(scores.shape[1])
    pooled /= len(X)
    # The pooled covariance needs clearly more samples than components.
    most, answers = min(scores.shape[1], max(2 * (len(X) - len(present)) // 3, 1)), []
    for k in np.minimum(_PCA_COMPONENTS, most):
        slopes = np.linalg.solve(pooled[:k, :k], means[:, :k].T)
        offsets = np.log(sizes) - np.sum(means[:, :k].T * slopes, axis=0) / 2
        answers.append(present[np.argmax(new[:, :k] @ slopes + offsets, axis=1)])
    return np.column_stack(answers)


def _svm_path(X: Floats, y: Ints, X_new: Floats, grid: Any = _SVM_GRID) -> Ints:
    return np.column_stack([SVC(C=C, gamma=gamma).fit(X, y).predict(X_new) for C, gamma in grid])


class _Search:
    """Chooses a pretreatment, the covariates' weight and a model's setting, on up to 1,000 rows."""

    def __init__(
        self, train: TrainingSet, y: Any, new: TrainingSet, seed: int, n_folds: int = 5
    ) -> None:
        self.y, self._has_traits, self._spectra = y, train.has_traits, (train.X, new.X)
        self._covariates = _covariate_columns(
            train.covariates, new.covariates, (len(y), len(new.X))
        )
        self._rows = rows = np.random.default_rng(seed).permutation(len(y))[:_SEARCH_SAMPLES]
        codes = np.zeros(len(rows), np.intp) if train.has_traits else pd.factorize(y[rows])[0]

        def folds(units: Ints) -> list[Fold]:
            rng = np.random.RandomState(seed)
            found = inner_folds(class_strata(codes), units, n_folds, rng)
            return [fold for fold in found if len(fold.train) > 1]

        # Hold out whole groups, unless there are too few to leave anything to fit on.
        grouped = [] if train.groups is None else folds(linked(train.groups[rows]))
        self._folds = grouped or folds(np.arange(len(rows)))

    def best(
        self, choices: list[Pretreatment], path: _PathFunction, default_setting: int = 0
    ) -> tuple[list[Floats], int]:
        """The best features of the training and the new rows, and the best column of ``path``.

        ``default_setting`` is the column to take if there are too few samples for any fold.
        """
        X, C, y = self._spectra[0][self._rows], self._covariates[0][self._rows], self.y[self._rows]
        found = []
        for treat in choices:
            treated = treat(X)
            spread = np.linalg.norm(treated.std(axis=0)) or 1.0
            for weight in _COVARIATE_WEIGHTS if C.size else [0.0]:
                F = np.hstack([treated / spread, weight * C])
                loss = sum(self._loss(path(F[a], y[a], F[b]), y[b, None]) for a, b in self._folds)
                setting = int(np.argmin(loss)) if self._folds else default_setting
                found.append((np.min(loss), treat, spread, weight, setting))
        _, treat, spread, weight, setting = min(found, key=lambda choice: choice[0])
        pairs = zip(self._spectra, self._covariates, strict=True)
        return [np.hstack([treat(X) / spread, weight * C]) for X, C in pairs], setting

    def _loss(self, predicted: Any, y: Any) -> Floats:
        return np.sum((predicted - y) ** 2 if self._has_traits else predicted != y, axis=0)


def _autoscaling(X: Floats) -> Pretreatment:
    """Divide each column by its spread in these rows."""
    scales = band_scales(X)
    return lambda rows: rows / scales


def _pretreatments(X: Floats, is_spectrum: bool = True) -> list[Pretreatment]:
    """The candidates: none, autoscaling, SNV, and three derivatives both without and with SNV."""
    found: list[Pretreatment] = [np.asarray, _autoscaling(X)]
    if is_spectrum and X.shape[1] >= _MIN_BANDS:
        found.append(standard_normal_variate)
        for order, least, share in _DERIVATIVES:
            window = max(least, int(share * X.shape[1]) // 2 * 2 + 1)
            found += [partial(_derivative, order, window, snv) for snv in (False, True)]
    return found


def _covariate_columns(
    train: pd.DataFrame | None, new: pd.DataFrame | None, counts: tuple[int, int]
) -> tuple[Floats, Floats]:
    """The covariates of both sets as numbers.

    Quantities are standardised, with the training mean in any gap. Each category gets a column.
    """
    if train is None or new is None:
        return np.empty((counts[0], 0)), np.empty((counts[1], 0))
    numbers = train.select_dtypes("number")
    mean, spread = numbers.mean(), numbers.std().replace(0, 1)
    known = pd.get_dummies(train).columns

    def encoded(frame: pd.DataFrame) -> Floats:
        frame = frame.copy()
        frame[numbers.columns] = (frame[numbers.columns] - mean) / spread
        return pd.get_dummies(frame).reindex(columns=known).astype(float).fillna(0).to_numpy()

    return encoded(train), encoded(new)


def _derivative(order: int, window: int, snv: bool, X: Floats) -> Floats:
    return savgol_filter(standard_normal_variate(X) if snv else X, window, 2, deriv=order)
