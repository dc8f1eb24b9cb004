"""A fitted model's kernels between new rows and its basis, arranged for speed.

A default view is a stem, such as some columns or their SNV, followed by affine maps. So all linear
terms on one stem fold into one matrix, and another term needs one product for its features.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import chain, groupby, repeat
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._utils.linalg import lower_root, times_lower
from skhsi._utils.pairs import Distances, Pairs, robust_centre, row_squares
from skhsi._utils.typing import Floats
from skhsi._views.grams import gram
from skhsi._views.maps import AffineMap
from skhsi._views.steps import Chain
from skhsi._views.views import Support, Views
from skhsi.kernels import Linear, follows_profile

_MOST_FOR_MATRIX = 600  # With more features, the maps themselves are quicker than their product.
_CACHED_VALUES, _LEAST_ROWS = 2**17, 128


def precision_for(X: Floats) -> Any:
    """Single precision serves rows that hold no more than that, unless their squares overflow."""
    is_short = X.dtype.kind in "iu" or X.dtype.itemsize <= 4
    fits = is_short and 1e-12 < max(float(X.max()), -float(X.min())) < 1e12
    return np.float32 if fits else np.float64


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows whose arrays, of this width, stay in the processor's cache."""
    return gen_batches(n_rows, max(_CACHED_VALUES // width, _LEAST_ROWS))


@dataclass(frozen=True)
class Folded:
    """An affine function of the stems."""

    matrices: dict[int, Floats]
    offset: Floats

    def __call__(self, stems: Sequence[Floats], /) -> Floats:
        products = (stems[stem] @ matrix for stem, matrix in self.matrices.items())
        total = next(products) if self.matrices else np.zeros((len(stems[0]), len(self.offset)))
        for part in chain(products, [self.offset]):
            total += part
        return total


class PrecomputedKernels:
    """The terms of a basis, evaluated in ``dtype``.

    Attributes
    ----------
    linear, curved : list of int
        The terms that fold, and the others.
    """

    def __init__(self, support: Support, kernels: Sequence[Kernel], dtype: Any) -> None:
        views = support.views
        self.support, self.kernels, self.dtype = support, kernels, dtype
        self.linear = [q for q, kernel in enumerate(kernels) if type(kernel) is Linear]
        self.nonlinear = [q for q in range(len(kernels)) if q not in self.linear]
        self._own = views.per_term(support.features)
        self._spans = views.spans([F.shape[1] for F in support.features])
        stems, self._maps = zip(*map(_split, views.transformers), strict=True)
        keys = [stem.key() if isinstance(stem, Chain) else id(stem) for stem in stems]
        distinct = list(dict.fromkeys(keys))
        self._stem_of = [distinct.index(key) for key in keys]
        firsts = [keys.index(key) for key in distinct]
        self._stems = Views([views.names[v] for v in firsts], [stems[v] for v in firsts], [])
        # Spectra lie close together, far from the origin. Measured from their centre, they keep
        # enough digits in single precision.
        if support.spectra is None:
            self._centres = [self._origin(view) for view in firsts]
        else:
            self._centres = [robust_centre(F) for F in self._stems.transform(support.spectra)]
        self._featuring = cache(self._featuring_of)
        # Another library's transformer may lose too much in single precision.
        self._input = dtype if all(isinstance(stem, Chain) for stem in stems) else np.float64
        self._centres = [centre.astype(self._input) for centre in self._centres]
        self._distances = {
            q: Distances(self._own[q], dtype, kernels[q].rate)
            for q in self.nonlinear
            if follows_profile(kernels[q])
        }

    def stems(self, X: Floats) -> list[Floats]:
        """Each stem's features of these rows, less their centre."""
        found = zip(self._stems.transform(np.asarray(X, self._input)), self._centres, strict=True)
        return [np.subtract(F, centre).astype(self.dtype, copy=False) for F, centre in found]

    def fold(self, weights: Callable[[int], Any], offset: Floats) -> Folded:
        """``offset`` plus Σ K_q · weights(q) over the linear terms. A weight may be a number."""
        by_view: dict[int, Floats] = {}
        for q in self.linear:
            view = self.support.views.index[q]
            empty = np.zeros((self.support.features[view].shape[1], len(offset)))
            own = np.dot(self._own[q].T, weights(q)) / self.kernels[q].length_scale ** 2
            by_view.setdefault(view, empty)[self._spans[q]] += own
        matrices: dict[int, Floats] = {}
        for view, W in by_view.items():
            stem = self._stem_of[view]
            offset = offset + self._at_centre(view) @ W
            matrices[stem] = matrices.get(stem, 0) + self._pulled_back(view, W)
        cast = {stem: matrix.astype(self.dtype) for stem, matrix in matrices.items()}
        return Folded(cast, offset.astype(self.dtype))

    def grams(self, stems: Sequence[Floats], places: Iterable[Floats]) -> Iterator[Floats]:
        """The kernel matrix of each curved term in turn, written into the next of ``places``."""
        features = self._features(stems, self.nonlinear)
        for q, F, K in zip(self.nonlinear, features, places, strict=False):
            if distances := self._distances.get(q):
                values = self.kernels[q].profile(distances.squares(distances.extended(F), out=K))
                if values is not K:
                    K[:] = values
            else:
                K[:] = gram(self.kernels[q], Pairs(F, self._own[q]))
            yield K

    def diagonals(self, shares: Floats) -> Callable[[Sequence[Floats]], Floats]:
        """Σ_q shares[q] · k_q(x, x) as a function of the stems, of shape (n_sums, n_rows)."""
        forms = self._quadratic_forms(shares)
        folded = [*self._distances, *(self.linear if forms else [])]
        varying = [q for q in range(len(shares)) if q not in folded]
        at_zero = [self.kernels[q].profile(np.zeros(1))[0] for q in self._distances]
        constant = (at_zero @ shares[list(self._distances)])[:, None]

        def sums(stems: Sequence[Floats]) -> Floats:
            own = np.empty((len(varying), len(stems[0])))
            for place, q, F in zip(own, varying, self._features(stems, varying), strict=True):
                k = self.kernels[q]
                place[:] = row_squares(F) / k.length_scale**2 if type(k) is Linear else k.diag(F)
            total = constant + shares[varying].T @ own
            for stem, triangles in forms.items():
                x = np.column_stack([stems[stem], np.ones(len(stems[0]), self.dtype)])
                total += [row_squares(times_lower(L, x)) for L in triangles]
            return total

        return sums

    def _quadratic_forms(self, shares: Floats) -> dict[int, Floats]:
        """The linear terms' part as ‖L x‖², where x is a stem and a one, if that is quicker."""
        index = self.support.views.index
        views = {index[q] for q in self.linear}
        stems = {self._stem_of[view] for view in views}
        is_wide = any(len(self._centres[stem]) > _MOST_FOR_MATRIX for stem in stems)
        if is_wide or len(stems) * shares.shape[1] > len(views):
            return {}
        roots: dict[int, list[Floats]] = {stem: [] for stem in stems}
        for view in views:
            offset = self._at_centre(view)
            J = np.vstack([self._pulled_back(view, np.eye(len(offset))), offset])
            weights = np.zeros((shares.shape[1], len(offset), 1))
            for q in (q for q in self.linear if index[q] == view):
                own = shares[q, :, None, None] / self.kernels[q].length_scale ** 2
                weights[:, self._spans[q]] += own
            roots[self._stem_of[view]].append(np.sqrt(weights) * J.T)
        return {
            stem: np.array([lower_root(F) for F in np.hstack(own)], self.dtype)
            for stem, own in roots.items()
        }

    def _features(self, stems: Sequence[Floats], terms: list[int]) -> Iterator[Floats]:
        for view, own in groupby(terms, self.support.views.index.__getitem__):
            F = self._featuring(view)(stems)
            yield from (F[:, self._spans[q]] for q in own)

    def _featuring_of(self, view: int) -> Callable[[Sequence[Floats]], Floats]:
        stem, size = self._stem_of[view], self.support.features[view].shape[1]
        if self._maps[view] and size <= _MOST_FOR_MATRIX:
            matrix = self._pulled_back(view, np.eye(size)).astype(self.dtype)
            return Folded({stem: matrix}, self._at_centre(view).astype(self.dtype))
        return lambda stems: self._mapped(view, stems[stem] + self._centres[stem])

    def _mapped(self, view: int, F: Floats) -> Floats:
        return reduce(lambda F, step: step(F), self._maps[view], F)

    def _at_centre(self, view: int) -> Floats:
        return self._mapped(view, self._centres[self._stem_of[view]][None].astype(float))[0]

    def _pulled_back(self, view: int, W: Floats) -> Floats:
        return reduce(lambda W, step: step.pull_back(W), reversed(self._maps[view]), W)

    def _origin(self, view: int) -> Floats:
        return np.zeros(len(self._pulled_back(view, self.support.features[view][:1].T)))


class KernelExpansion:
    """x ↦ offset + Σ_q k_q(x, basis) · weights(q), with weights of shape (n_basis, n_outputs)."""

    def __init__(
        self, kernels: PrecomputedKernels, weights: Callable[[int], Floats], offset: Floats
    ) -> None:
        self._kernels, self._folded = kernels, kernels.fold(weights, offset)
        self._weights = [weights(q).astype(kernels.dtype) for q in kernels.nonlinear]

    def __call__(self, X: Floats) -> Floats:
        result = np.empty((len(X), len(self._folded.offset)))
        kernels, n = self._kernels, len(self._kernels.support.features[0])
        for rows in blocks(len(X), max(n, X.shape[1])):
            stems, K = kernels.stems(X[rows]), np.empty((len(result[rows]), n), kernels.dtype)
            result[rows] = self.of(stems, kernels.grams(stems, repeat(K)))
        return result

    def of(self, stems: Sequence[Floats], grams: Iterable[Floats]) -> Floats:
        """The same, from some rows' stems and curved kernels."""
        return sum((K @ W for K, W in zip(grams, self._weights, strict=True)), self._folded(stems))


def _split(view: Any) -> tuple[Any, list[Any]]:
    """A fitted view's stem, and the affine maps that follow it."""
    if not isinstance(view, Chain):
        return view, []
    cut = max((i + 1 for i, m in enumerate(view.maps_) if not isinstance(m, AffineMap)), default=0)
    return Chain.of(view.maps_[:cut]), view.maps_[cut:]
