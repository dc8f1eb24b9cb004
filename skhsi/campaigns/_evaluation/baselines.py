"""The models that users run today, tuned on inner folds that respect the same groups."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skhsi._compose.folds import class_strata, inner_folds
from skhsi._compose.replicates import linked
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._evaluation.folds import Folds

_MOST_COMPONENTS = 20
_SEARCH_SAMPLES = 1000


def pls_predictions(X: Floats, y: Floats, groups: Ints | None, X_new: Floats, seed: int) -> Floats:
    """PLS with the scaling and the number of components that inner cross-validation prefers."""
    splits = _inner_folds(None, len(y), groups, 5, seed)
    most = min(_MOST_COMPONENTS, X.shape[1], min(len(train) for train, _ in splits) - 1)

    def path(rows: Any, new: Floats, scale: bool) -> Floats:
        """Predictions with 1 to ``most`` components, all read from one fit."""
        scaler = StandardScaler(with_std=scale).fit(X[rows])
        with warnings.catch_warnings(action="ignore"):  # The components can run out early.
            model = PLSRegression(most, scale=False).fit(scaler.transform(X[rows]), y[rows])
        steps = model.transform(scaler.transform(new)) * model.y_loadings_[0]
        return y[rows].mean() + np.cumsum(steps, axis=1)

    errors = [
        sum(((path(a, X[b], scale) - y[b, None]) ** 2).sum(axis=0) for a, b in splits)
        for scale in (False, True)
    ]
    scale, count = divmod(int(np.nanargmin(errors)), most)
    return path(slice(None), X_new, bool(scale))[:, count]


def tuned_svm(X: Floats, y: Any, groups: Ints | None, seed: int) -> Any:
    """An RBF SVM on standardised features, with C and the width searched on up to 1,000 rows."""
    svm = make_pipeline(StandardScaler(), SVC(C=100))
    grid = {
        "svc__C": [1, 10, 100, 1000],
        "svc__gamma": np.array([0.03, 0.1, 0.3, 1, 3]) / X.shape[1],
    }
    rows = np.random.default_rng(seed).permutation(len(y))[:_SEARCH_SAMPLES]
    inner = _inner_folds(y[rows], len(rows), None if groups is None else groups[rows], 3, seed)
    if inner:
        search = GridSearchCV(svm, grid, cv=inner, refit=False).fit(X[rows], y[rows])
        svm.set_params(**search.best_params_)
    return svm.fit(X, y)


def _inner_folds(classes: Any, count: int, groups: Ints | None, n_folds: int, seed: int) -> Folds:
    """Folds that leave enough to fit on: by groups, unless these are too few for that."""
    codes = np.zeros(count, np.intp) if classes is None else pd.factorize(classes)[0]

    def folds(units: Ints) -> Folds:
        found = inner_folds(class_strata(codes), units, n_folds, np.random.RandomState(seed))
        return [fold for fold in found if len(fold.train) > 1]

    return (folds(linked(groups)) if groups is not None else []) or folds(np.arange(count))
