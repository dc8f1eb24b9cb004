"""Views: the features that each kernel term sees."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import get_tags

from skhsi._compose.terms import Term, parse_terms
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints


class Views:
    """The fitted views of some terms. Terms that name the same transformer share one view.

    Parameters
    ----------
    terms : sequence of Term
    X : ndarray of shape (n, n_bands)
    y : ndarray or None
        Passed to each transformer's ``fit``. One that needs it gets the rows without NaN.
    feature_names : ndarray of str, optional
        Lets a view select columns by name.

    Attributes
    ----------
    transformers : list
        For each distinct view, a fitted transformer or an array of column indices.
    training : list of ndarray
        For each distinct view, the features of the training rows.
    index : list of int
        For each term, the position of its view in those two lists.
    """

    def __init__(self, terms: Sequence[Term], X: Floats, y: Any, feature_names: Any = None) -> None:
        self.names: list[str] = []
        self.transformers: list[Any] = []
        self.training: list[Floats] = []
        self.index: list[int] = []
        positions: dict[Any, int] = {}
        for name, view, _ in terms:
            fits = hasattr(view, "fit") and hasattr(view, "transform")
            key = id(view) if fits else _columns(name, view, X.shape[1], feature_names)
            if key not in positions:
                positions[key] = len(self.transformers)
                fitted: Any = clone(view) if fits else np.array(key)
                if fits:
                    rows = _labelled(y) if needs_labels(view) else slice(None)
                    fitted.fit(X[rows].copy(), None if y is None else y[rows])
                features = dense_features(fitted, X) if fits else X[:, fitted]
                self.names.append(name)
                self.transformers.append(fitted)
                self.training.append(_checked(name, features))
            self.index.append(positions[key])

    def transform(self, X: Floats) -> list[Floats]:
        """The features of ``X`` in each distinct view."""
        return [
            _select(X, view)
            if isinstance(view, np.ndarray)
            else _checked(name, dense_features(view, X))
            for name, view in zip(self.names, self.transformers, strict=True)
        ]

    def training_pairs(self) -> list[Pairs]:
        """For each term, the training rows paired with themselves."""
        return self.per_term([Pairs(Z) for Z in self.training])

    def pairs_with_training(self, features: Sequence[Floats]) -> list[Pairs]:
        """For each term, the result of :meth:`transform` paired with the training rows."""
        return self.per_term([Pairs(F, Z) for F, Z in zip(features, self.training, strict=True)])

    def per_term(self, per_view: Sequence[Any]) -> list[Any]:
        """Repeat one item for each distinct view into one for each term."""
        return [per_view[position] for position in self.index]


class OnColumns(TransformerMixin, BaseEstimator):
    """A transformer that sees only some columns."""

    def __init__(self, columns: Ints, transformer: Any) -> None:
        self.columns = columns
        self.transformer = transformer

    def fit(self, X: Floats, y: Any = None) -> Self:
        self.transformer_ = clone(self.transformer).fit(X[:, self.columns], y)
        return self

    def transform(self, X: Floats) -> Floats:
        return self.transformer_.transform(X[:, self.columns])


def resolve_terms(
    kernels: Any, defaults: Callable[[int], list[Term]], n_columns: int, feature_names: Any
) -> list[Term]:
    """The terms that ``kernels`` stands for. ``defaults`` gives those for a number of columns."""
    if kernels is None:
        return defaults(n_columns)
    terms = []
    for term in parse_terms(kernels):
        if not isinstance(term.kernel, str):
            terms.append(term)
            continue
        if hasattr(term.transformer, "fit"):
            raise ValueError(f"View {term.name!r} must be columns, for its kernel to be 'default'.")
        columns = np.array(_columns(term.name, term.transformer, n_columns, feature_names))
        own = defaults(len(columns))
        views = {id(view): OnColumns(columns, view) for _, view, _ in own}
        terms += [Term(f"{term.name}:{name}", views[id(view)], k) for name, view, k in own]
    return terms


def dense_features(transformer: Any, X: Floats) -> Floats:
    """A fitted transformer's features. It gets a copy, as with copy=False it writes into it."""
    features = transformer.transform(X.copy())
    return np.asarray(features.toarray() if sparse.issparse(features) else features, np.float64)


def needs_labels(view: Any) -> bool:
    """Whether a view, or any step inside it, declares that it learns from ``y``."""
    parts = [view, *view.get_params().values()] if isinstance(view, BaseEstimator) else []
    tags = [get_tags(part) for part in parts if isinstance(part, BaseEstimator)]
    return any(tag.target_tags.required or tag.estimator_type == "regressor" for tag in tags)


def _labelled(y: Any) -> Any:
    gaps = y is not None and y.dtype.kind == "f"
    return ~np.isnan(y.reshape(len(y), -1)).any(axis=1) if gaps else slice(None)


def _columns(name: str, selection: Any, n_columns: int, feature_names: Any) -> tuple[int, ...]:
    if isinstance(selection, str) and selection == "passthrough":
        selection = slice(None)
    if not isinstance(selection, slice):
        selection = np.atleast_1d(selection)
        if all(isinstance(item, str) for item in selection):
            known = [] if feature_names is None else list(feature_names)
            if missing := [str(item) for item in selection if item not in known]:
                raise ValueError(f"View {name!r} selects columns that X does not name: {missing}.")
            selection = [known.index(item) for item in selection]
    try:
        columns = np.arange(n_columns)[selection]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"View {name!r} must be a transformer, 'passthrough' or a selection of the "
            f"{n_columns} columns of X: {error}"
        ) from None
    if not columns.size:
        raise ValueError(f"View {name!r} selects no column of X.")
    return tuple(columns.tolist())


def _select(X: Floats, columns: Ints) -> Floats:
    everything = np.array_equal(columns, np.arange(X.shape[1]))
    return X if everything else X.take(columns, axis=1)


def _checked(name: str, features: Floats) -> Floats:
    dense = np.ascontiguousarray(features, dtype=np.float64)
    if not np.isfinite(dense).all():
        raise ValueError(f"View {name!r} gives NaN or infinite features.")
    return dense
