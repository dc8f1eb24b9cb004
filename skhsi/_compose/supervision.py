"""Views that learn from ``y``: finding them, and features from fits that have not seen a row.

A view fitted to the labels suits its own training rows better than it will suit new ones. Judged on
those rows it would draw the kernel weights, narrow the intervals and make any margin look sure.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from skhsi._compose.chain import Chain
from skhsi._compose.folds import Fold
from skhsi._compose.maps import Columns
from skhsi._utils.typing import Bools, Floats


def features_of(view: Any, X: Floats) -> Floats:
    """The features of a fitted view, as a dense array."""
    if isinstance(view, np.ndarray):
        return Columns(view)(X)
    features = view.transform(_input(view, X))
    dense = features.toarray() if sparse.issparse(features) else features
    return np.ascontiguousarray(dense, dtype=np.float64)


def fit_view(name: str, view: Any, X: Floats, y: Any) -> tuple[Any, bool]:
    """A fitted copy of a view, and whether it learns from ``y``.

    One that does is fitted to the rows where ``y`` has no NaN. Transformers need not declare it,
    and pipelines do not, so each is also tried on shuffled labels.
    """
    if isinstance(view, np.ndarray):
        return view, False
    gaps = np.isnan(y) if y.dtype.kind == "f" else np.zeros(y.shape, dtype=bool)
    if isinstance(view, Chain):  # It may keep its rows, so it sees only those of the support.
        labelled = ~gaps.reshape(len(y), -1).all(axis=1)
        return _fitted(view, X[labelled], y[labelled]), view.supervised
    if not _declares_supervision(view):
        filled = np.where(gaps, np.nanmean(y, axis=0), y) if gaps.any() else y
        draws = np.random.get_state()  # noqa: NPY002
        fitted = _fitted(view, X, filled)
        np.random.set_state(draws)  # noqa: NPY002 - so that only the labels differ in the next fit
        supervised = _depends_on_labels(fitted, view, X, filled)
        if not (supervised and gaps.any()):
            return fitted, supervised
    complete = ~gaps.reshape(len(y), -1).any(axis=1)
    if not complete.any():
        raise ValueError(f"View {name!r} learns from y, but no row has a value of every trait.")
    return _fitted(view, X[complete], y[complete]), True


def fold_features(view: Any, X: Floats, y: Any, folds: Sequence[Fold]) -> list[Floats]:
    """For each fold, the features of all rows from the view refitted on its training rows."""
    features = []
    for train, _ in folds:
        rows = X[train], y[train]
        refitted = view.refitted(*rows) if isinstance(view, Chain) else _fitted(view, *rows)
        features.append(features_of(refitted, X))
    return features


def cross_fitted(
    final: Floats, by_fold: Sequence[Floats], folds: Sequence[Fold], regular: Bools
) -> Floats:
    """``final``, with each held-out row's features taken from the fold that held it out.

    Each fold's features have axes of their own. They are shifted, turned and scaled to match
    ``final`` on the fold's ``regular`` training rows (Procrustes' problem).
    """
    result = final.copy()
    for Z, (train, test) in zip(by_fold, folds, strict=True):
        train = train[regular[train]]
        centre = final[train].mean(axis=0)
        source, target = Z - Z[train].mean(axis=0), final[train] - centre
        left, _, right = linalg.svd(source[train].T @ target, full_matrices=False)
        scale = linalg.norm(target) / (linalg.norm(source[train]) or 1.0)
        result[test] = centre + scale * source[test] @ left @ right
    return result


def _fitted(view: Any, X: Floats, y: Any) -> Any:
    fitted = clone(view)
    fitted.fit(_input(view, X), y.copy())
    return fitted


def _input(view: Any, X: Floats) -> Floats:
    """A copy for other people's transformers, which with copy=False write into their input."""
    return X if isinstance(view, Chain) else X.copy()


def _declares_supervision(view: Any) -> bool:
    parts = [view, *view.get_params().values()]
    tags = [get_tags(part) for part in parts if isinstance(part, BaseEstimator)]
    return any(tag.target_tags.required or tag.estimator_type == "regressor" for tag in tags)


def _depends_on_labels(fitted: Any, view: Any, X: Floats, y: Any) -> bool:
    features, rng = features_of(fitted, X), np.random.default_rng(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            other = features_of(_fitted(view, X, rng.permutation(y)), X)
    except ValueError:  # It found nothing to keep in labels that mean nothing.
        return True
    rounding = 1e-9 * np.abs(features).max(initial=0)
    return other.shape != features.shape or not np.allclose(other, features, 0, rounding, True)
