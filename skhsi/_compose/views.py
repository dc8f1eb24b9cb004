"""Views: the features that each kernel term sees."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skhsi._compose.chain import Chain
from skhsi._compose.maps import Columns
from skhsi._compose.supervision import features_of, fit_view
from skhsi._compose.terms import Term, parse_terms
from skhsi._spectral.pairs import Pairs
from skhsi._utils.random import own_random_state
from skhsi._utils.typing import Floats, Ints, Seed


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
    """

    names: list[str]
    transformers: list[Any]
    index: list[int]

    def transform(self, X: Floats) -> list[Floats]:
        """The features of ``X`` in each distinct view."""
        features = []
        for name, view in zip(self.names, self.transformers, strict=True):
            features.append(features_of(view, X))
            if not np.isfinite(features[-1]).all():
                raise ValueError(f"View {name!r} gives NaN or infinite features.")
        return features

    def per_term(self, per_view: Sequence[Any]) -> list[Any]:
        """Repeat one item for each distinct view into one for each term."""
        return [per_view[position] for position in self.index]

    def pairs(self, left: Sequence[Floats], right: Sequence[Floats] | None = None) -> list[Pairs]:
        """For each term, rows paired with others or with themselves, given their features."""
        others = [None] * len(left) if right is None else right
        return self.per_term([Pairs(F, Z) for F, Z in zip(left, others, strict=True)])

    def of_terms(self, index: Sequence[int]) -> "Views":
        """Only the views at these positions, for terms that have one each."""
        used = sorted(set(index))
        return Views(
            [self.names[view] for view in used],
            [self.transformers[view] for view in used],
            [used.index(view) for view in index],
        )


class Basis(NamedTuple):
    """The rows that a fitted model compares new ones with: their features, and their spectra."""

    views: Views
    features: list[Floats]
    spectra: Floats | None = None

    @classmethod
    def of(cls, views: Views, spectra: Floats) -> "Basis":
        return cls(views, views.transform(spectra), spectra)


def resolve_terms(
    kernels: Any, defaults: Callable[[int], list[Term]], n_columns: int, names: Any, seed: Seed
) -> list[Term]:
    """The terms that ``kernels`` stands for. ``defaults`` gives those for a number of columns.

    Each term's view becomes column positions or a seeded copy of its transformer. Equal views
    become one object. Identity could not say that, as a clone or a grid search copies each apart.
    """
    terms = []
    for name, view, kernel in defaults(n_columns) if kernels is None else parse_terms(kernels):
        transforms = hasattr(view, "fit") and hasattr(view, "transform")
        if transforms and isinstance(kernel, str):
            raise ValueError(f"View {name!r} must be columns, for its kernel to be 'default'.")
        view = clone(view) if transforms else _columns(name, view, n_columns, names)
        if isinstance(kernel, str):
            for own in defaults(len(view)):
                chain = Chain([Columns(view), *own.transformer.steps])
                terms.append(Term(f"{name}:{own.name}", chain, own.kernel))
        else:
            terms.append(Term(name, view, kernel))
    keys, rng = [_fingerprint(term.transformer) for term in terms], own_random_state(seed)
    shared: dict[bytes, Any] = {}
    for key, term in zip(keys, terms, strict=True):
        if key not in shared:
            shared[key] = _seeded(term.transformer, rng)
    return [term._replace(transformer=shared[key]) for key, term in zip(keys, terms, strict=True)]


def fit_views(terms: Sequence[Term], X: Floats, y: Any) -> tuple[Views, set[int]]:
    """Fit each view of resolved terms once. Also returns the positions of those that used ``y``."""
    first: dict[int, Term] = {}
    for term in terms:
        first.setdefault(id(term.transformer), term)
    fitted = [fit_view(name, view, X, y) for name, view, _ in first.values()]
    views = Views(
        [term.name for term in first.values()],
        [view for view, _ in fitted],
        [list(first).index(id(term.transformer)) for term in terms],
    )
    return views, {position for position, (_, supervised) in enumerate(fitted) if supervised}


class _Fingerprinter(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return id(value) if isinstance(value, type | FunctionType | np.ufunc) else None


def _fingerprint(view: Any) -> bytes:
    """Equal for unfitted views of one class and the same parameters."""
    _Fingerprinter(content := io.BytesIO()).dump(view)
    return content.getvalue()


def _seeded(view: Any, rng: np.random.RandomState) -> Any:
    """The view, with a seed wherever it would use the global generator."""
    if isinstance(view, np.ndarray):
        return view
    unset = [key for key, value in view.get_params().items() if value is None]
    if seeds := {key: rng.randint(2**31 - 1) for key in unset if key.endswith("random_state")}:
        view.set_params(**seeds)
    return view


def _columns(name: str, selection: Any, n_columns: int, feature_names: Any) -> Ints:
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
    return columns.copy()
