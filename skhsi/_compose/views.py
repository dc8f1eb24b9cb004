"""Views: the features that each kernel term sees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from skhsi._compose.chain import Chain
from skhsi._compose.gram import gram
from skhsi._compose.maps import window_ends
from skhsi._compose.supervision import features_of, fit_view
from skhsi._compose.terms import Term
from skhsi._spectral.pairs import Pairs
from skhsi._utils.typing import Floats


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
        done: dict[Any, Floats] = {}
        for name, view in zip(self.names, self.transformers, strict=True):
            is_chain = isinstance(view, Chain)
            features.append(view.sharing(X, done) if is_chain else features_of(view, X))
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
        """Each term's kernel matrix in turn. Nothing is kept that no later one needs."""
        pairs = self.pairs(left, right)
        return (gram(kernel, pairs.pop(0)) for kernel in kernels)

    def _places(self) -> Iterator[tuple[int, Sequence[int]]]:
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


class Basis(NamedTuple):
    """The rows that a fitted model compares new ones with: their features, and their spectra."""

    views: Views
    features: list[Floats]
    spectra: Floats | None = None

    @classmethod
    def of(cls, views: Views, spectra: Floats) -> "Basis":
        return cls(views, views.transform(spectra), spectra)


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
