"""Views: the features that each kernel term sees.

A view that is fitted to the labels suits its own training rows better than it will suit new ones.
Judged on those rows it would attract the kernel weights, narrow the intervals and make any margin
look sure. So such views are found out, and judged on features from fits that have not seen the row.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, clone
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import get_tags

from skhsi._utils.groups import Fold
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Bools, Floats
from skhsi._views.grams import gram
from skhsi._views.maps import Columns, window_ends
from skhsi._views.steps import Chain
from skhsi._views.terms import Term


@dataclass(frozen=True)
class Views:
    """The fitted views of some terms.

    Attributes
    ----------
    names : list of str
        For each distinct view, the first term that has it.
    transformers : list
        For each distinct view, a fitted transformer or an array of column indices.
    index : list of int
        For each term, the position of its view in those two lists.
    windows : list of (int, int), optional
        For each term, which window of its view it sees, and of how many.
    """

    names: list[str]
    transformers: list[Any]
    index: list[int]
    windows: Sequence[Sequence[int]] = ()

    def transform(self, X: Floats) -> list[Floats]:
        """The features of ``X`` in each distinct view."""
        features = []
        shared: dict[Any, Floats] = {}
        for name, view in zip(self.names, self.transformers, strict=True):
            is_chain = isinstance(view, Chain)
            features.append(view.transform_sharing(X, shared) if is_chain else features_of(view, X))
            if not np.isfinite(features[-1]).all():
                raise ValueError(f"View {name!r} gives NaN or infinite features.")
        return features

    def per_term(self, features: Sequence[Floats]) -> list[Floats]:
        """Each term's features, given each distinct view's."""
        spans = self.spans([F.shape[1] for F in features])
        return [features[view][:, span] for view, span in zip(self.index, spans, strict=True)]

    def spans(self, sizes: Sequence[int]) -> list[slice]:
        """Each term's part of its view, given how many features each distinct view has."""
        places = self._places()
        return [slice(*window_ends(sizes[v], count)[i : i + 2]) for v, (i, count) in places]

    def pairs(self, left: Sequence[Floats], right: Sequence[Floats] | None = None) -> list[Pairs]:
        """For each term, rows paired with others or with themselves, given their features."""
        others = [None] * len(self.index) if right is None else self.per_term(right)
        shared: dict[Any, Pairs] = {}
        sides = zip(self._places(), self.per_term(left), others, strict=True)
        return [shared.setdefault(place, Pairs(F, Z)) for place, F, Z in sides]

    def grams(
        self,
        kernels: Sequence[Kernel],
        left: Sequence[Floats],
        right: Sequence[Floats] | None = None,
    ) -> Iterator[Floats]:
        """Each term's kernel matrix in turn. A view's distances are freed after its last term."""
        pairs = self.pairs(left, right)
        return (gram(kernel, pairs.pop(0)) for kernel in kernels)

    def _places(self) -> Iterator[tuple[int, Sequence[int]]]:
        """For each term, its view, and which of how many windows of it the term sees."""
        windows = self.windows or [(0, 1)] * len(self.index)
        return zip(self.index, map(tuple, windows), strict=True)

    def forget_spectra(self) -> None:
        """Drop the training rows that the views keep, for a model of inducing samples."""
        for view in self.transformers:
            if isinstance(view, Chain):
                view.spectra_ = None

    def of_terms(self, index: Sequence[int]) -> "Views":
        """Only the views at these positions, for terms that have one each."""
        used = sorted(set(index))
        return Views(
            [self.names[view] for view in used],
            [self.transformers[view] for view in used],
            [used.index(view) for view in index],
        )


class Support(NamedTuple):
    """The rows that a fitted model compares new ones with: their features, and their spectra."""

    views: Views
    features: list[Floats]
    spectra: Floats | None = None

    @classmethod
    def of(cls, views: Views, spectra: Floats) -> "Support":
        return cls(views, views.transform(spectra), spectra)

    def take(self, rows: Any) -> "Support":
        """Some of the rows."""
        spectra = None if self.spectra is None else self.spectra[rows]
        return Support(self.views, [F[rows] for F in self.features], spectra)

    def kernels_with(
        self, kernels: Sequence[Kernel], X: Floats
    ) -> tuple[list[Floats], list[Floats]]:
        """Each term's kernel from these rows to the support, and from each row to itself."""
        features = self.views.transform(X)
        cross = list(self.views.grams(kernels, features, self.features))
        terms = zip(kernels, self.views.per_term(features), strict=True)
        return cross, [kernel.diag(F) for kernel, F in terms]


def fit_views(terms: Sequence[Term], X: Floats, y: Any) -> tuple[Views, set[int]]:
    """Fit each view of resolved terms once. Also returns the positions of those that used ``y``."""
    first: dict[int, Term] = {}
    for term in terms:
        first.setdefault(id(term.transformer), term)
    fitted = [fit_view(name, view, X, y) for name, view, *_ in first.values()]
    views = Views(
        [term.name for term in first.values()],
        [view for view, _ in fitted],
        [list(first).index(id(term.transformer)) for term in terms],
        [(0, 1) if term.window is None else (term.window, term.n_windows) for term in terms],
    )
    return views, {position for position, (_, supervised) in enumerate(fitted) if supervised}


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

    Each fold's features have axes of their own. They are shifted, rotated and scaled to match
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
