"""Features of the training rows from transformers that have not seen their labels.

A view fitted to the labels separates its own training rows better than it will separate new ones.
Judged on those rows it would draw the kernel weights, and make any C look safe and any margin sure.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.base import clone

from skhsi._compose.folds import Fold
from skhsi._compose.steps import SpectralView
from skhsi._compose.views import OnColumns, Views, dense_features
from skhsi._solvers.mkl.samples import Samples
from skhsi._utils.typing import Floats


def supervised_views(views: Views, samples: Samples) -> set[int]:
    """The positions of the views whose features depend on the labels.

    Transformers need not declare it, and pipelines do not, so each is tried on shuffled labels.
    """
    shuffled = np.random.default_rng(0).permutation(samples.classes[samples.y])
    found = set()
    for position, (view, Z) in enumerate(zip(views.transformers, views.training, strict=True)):
        if isinstance(view, SpectralView):
            depends = view.supervised
        elif isinstance(view, np.ndarray):
            depends = False
        else:
            other = dense_features(clone(view).fit(samples.X.copy(), shuffled), samples.X)
            depends = other.shape != Z.shape or np.abs(other - Z).max() > 1e-9 * np.abs(Z).max()
        if depends:
            found.add(position)
    return found


def fold_features(view: Any, samples: Samples, folds: Sequence[Fold]) -> list[Floats]:
    """For each fold, the features of all rows from the view refitted on its training rows."""
    features = []
    for train, _ in folds:
        X, y = samples.X[train], samples.classes[samples.y[train]]
        features.append(dense_features(_refitted(view, X, y), samples.X))
    return features


def _refitted(view: Any, X: Floats, y: Any) -> Any:
    if isinstance(view, OnColumns):
        outer = copy(view)
        outer.transformer_ = _refitted(view.transformer_, X[:, view.columns], y)
        return outer
    return view.refitted(X, y) if isinstance(view, SpectralView) else clone(view).fit(X, y)


def cross_fitted(final: Floats, by_fold: Sequence[Floats], folds: Sequence[Fold]) -> Floats:
    """``final``, with each held-out row's features taken from the fold that held it out.

    Each fold's features have axes of their own. They are shifted, turned and scaled to match
    ``final`` on the fold's training rows (Procrustes' problem).
    """
    result = final.copy()
    for Z, (train, test) in zip(by_fold, folds, strict=True):
        centre = final[train].mean(axis=0)
        source, target = Z - Z[train].mean(axis=0), final[train] - centre
        left, _, right = linalg.svd(source[train].T @ target, full_matrices=False)
        scale = linalg.norm(target) / (linalg.norm(source[train]) or 1.0)
        result[test] = centre + scale * source[test] @ left @ right
    return result
