"""The kernels between new rows and a model's support, arranged for quick prediction.

A default view is a non-linear prefix, such as some columns or their SNV, followed by affine maps.
Many views share a prefix, whose output is called an input here. So

- all linear terms on one input collapse into one matrix, and
- any other term needs one matrix product for its features, and one for its distances.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, repeat
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._utils.linalg import lower_root, times_lower
from skhsi._utils.pairs import Distances, Pairs, robust_centre, row_squares
from skhsi._utils.threads import for_blocks
from skhsi._utils.typing import Floats
from skhsi._views.grams import gram
from skhsi._views.maps import AffineMap, Embedding
from skhsi._views.steps import Chain
from skhsi._views.views import Support, Views
from skhsi.kernels import Linear, follows_profile

_MOST_FOR_MATRIX = 600  # With more features, the maps themselves are quicker than their product.
_VALUES_IN_CACHE, _LEAST_ROWS = 2**17, 128


def precision_for(X: Floats) -> Any:
    """Single precision for float32 or integer rows, unless their squares would overflow it."""
    is_short = X.dtype.kind in "iu" or X.dtype.itemsize <= 4
    is_in_range = is_short and 1e-12 < max(float(X.max()), -float(X.min())) < 1e12
    return np.float32 if is_in_range else np.float64


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows whose arrays, of this width, stay in the processor's cache."""
    return gen_batches(n_rows, max(_VALUES_IN_CACHE // width, _LEAST_ROWS))


@dataclass(frozen=True)
class AffineFunction:
    """offset + Σ_i inputs[i] · matrices[i], over the inputs that have a matrix."""

    matrices: dict[int, Floats]
    offset: Floats

    def __call__(self, inputs: Sequence[Floats], /) -> Floats:
        if not self.matrices:
            return np.tile(self.offset, (len(inputs[0]), 1))
        products = (inputs[number] @ matrix for number, matrix in self.matrices.items())
        total = next(products)
        for product in products:
            total += product
        total += self.offset
        return total


class PrecomputedKernels:
    """The kernel terms of a model, evaluated in ``dtype``.

    Attributes
    ----------
    linear, nonlinear : list of int
        The terms whose kernel is :class:`~skhsi.kernels.Linear`, and the others.
    """

    def __init__(self, support: Support, kernels: Sequence[Kernel], dtype: Any) -> None:
        views = support.views
        self.support, self.kernels, self.dtype = support, kernels, dtype
        self.linear = [q for q, kernel in enumerate(kernels) if type(kernel) is Linear]
        self.nonlinear = [q for q in range(len(kernels)) if q not in self.linear]
        self._term_features = views.per_term(support.features)
        self._term_spans = views.spans([F.shape[1] for F in support.features])

        # Find the distinct prefixes, and for each view its input and the affine maps that follow.
        prefixes, self._affine_maps = zip(*map(_split, views.transformers), strict=True)
        keys = [own.key() if isinstance(own, Chain) else id(own) for own in prefixes]
        distinct = list(dict.fromkeys(keys))
        self._input_of_view = [distinct.index(key) for key in keys]
        first_views = [keys.index(key) for key in distinct]
        self._prefixes = Views(
            [views.names[view] for view in first_views],
            [prefixes[view] for view in first_views],
            index=[],
        )

        # Spectra lie close together, far from the origin. Measured from their centre, they keep
        # enough digits in single precision. Another library's transformer may not.
        are_ours = all(isinstance(prefix, Chain) for prefix in prefixes)
        self._prefix_dtype = dtype if are_ours else np.float64
        if support.spectra is None:  # A file of format 1 may hold only the features.
            centres = [np.zeros(self._input_width(view)) for view in first_views]
        else:
            centres = [robust_centre(F) for F in self._prefixes.transform(support.spectra)]
        self._centres = [centre.astype(self._prefix_dtype) for centre in centres]

        self._feature_function = cache(self._make_feature_function)
        self._distances = {
            q: Distances(self._term_features[q], dtype, kernels[q].rate)
            for q in self.nonlinear
            if follows_profile(kernels[q])
        }

    def inputs(self, X: Floats) -> list[Floats]:
        """The output of each distinct prefix for these rows, minus its centre."""
        outputs = self._prefixes.transform(np.asarray(X, self._prefix_dtype))
        centred = map(np.subtract, outputs, self._centres)
        return [F.astype(self.dtype, copy=False) for F in centred]

    def linear_sum(self, weights: Callable[[int], Any], offset: Floats) -> AffineFunction:
        """``offset`` plus Σ_q K_q · weights(q) over the linear terms. A weight may be a number."""
        on_features: dict[int, Floats] = {}
        for q in self.linear:
            view = self.support.views.index[q]
            if view not in on_features:
                on_features[view] = np.zeros((self.support.features[view].shape[1], len(offset)))
            own = np.dot(self._term_features[q].T, weights(q)) / self.kernels[q].length_scale ** 2
            on_features[view][self._term_spans[q]] += own
        on_inputs: dict[int, Floats] = {}
        for view, W in on_features.items():
            number = self._input_of_view[view]
            offset = offset + self._features_at_centre(view) @ W
            on_inputs[number] = on_inputs.get(number, 0) + self._pulled_back(view, W)
        matrices = {number: matrix.astype(self.dtype) for number, matrix in on_inputs.items()}
        return AffineFunction(matrices, offset.astype(self.dtype))

    def grams(self, inputs: Sequence[Floats], outputs: Iterable[Floats]) -> Iterator[Floats]:
        """The kernel matrix of each non-linear term in turn, written into the next output."""
        features = self._features(inputs, self.nonlinear)
        for q, F, K in zip(self.nonlinear, features, outputs, strict=False):
            if distances := self._distances.get(q):
                values = self.kernels[q].profile(distances.squares(distances.extended(F), out=K))
                if values is not K:
                    K[:] = values
            else:
                K[:] = gram(self.kernels[q], Pairs(F, self._term_features[q]))
            yield K

    def diagonals(self, shares: Floats) -> Callable[[Sequence[Floats]], Floats]:
        """Σ_q shares[q, r] · k_q(x, x) as a function of the inputs, of shape (n_sums, n_rows)."""
        forms, radial = self._quadratic_forms(shares), list(self._distances)
        at_zero_distance = [self.kernels[q].profile(np.zeros(1))[0] for q in radial]
        constant = (at_zero_distance @ shares[radial])[:, None]
        covered = radial + self.linear if forms else radial
        others = [q for q in range(len(shares)) if q not in covered]

        def sums(inputs: Sequence[Floats]) -> Floats:
            own = np.empty((len(others), len(inputs[0])))
            for row, q, F in zip(own, others, self._features(inputs, others), strict=True):
                k = self.kernels[q]
                row[:] = row_squares(F) / k.length_scale**2 if q in self.linear else k.diag(F)
            total = constant + shares[others].T @ own
            for number, roots in forms.items():
                x = np.column_stack([inputs[number], np.ones(len(inputs[0]), self.dtype)])
                total += [row_squares(times_lower(L, x)) for L in roots]
            return total

        return sums

    def _quadratic_forms(self, shares: Floats) -> dict[int, Floats]:
        """For each input and sum, the L with ‖L (input, 1)‖² = the linear terms' part of k(x, x).

        It is empty if computing the terms' features is quicker.
        """
        view_of_term, n_sums = self.support.views.index, shares.shape[1]
        views = {view_of_term[q] for q in self.linear}
        numbers = {self._input_of_view[view] for view in views}
        widths = [len(self._centres[number]) for number in numbers]
        n_features = sum(self.support.features[view].shape[1] for view in views)
        if max(widths, default=0) > _MOST_FOR_MATRIX or n_sums * sum(widths) > n_features:
            return {}
        factors: dict[int, list[Floats]] = {number: [] for number in numbers}
        for view in views:
            offset = self._features_at_centre(view)
            to_features = np.vstack([self._matrix(view), offset])
            weights = np.zeros((n_sums, len(offset), 1))
            for q in (q for q in self.linear if view_of_term[q] == view):
                own = shares[q, :, None, None] / self.kernels[q].length_scale ** 2
                weights[:, self._term_spans[q]] += own
            factors[self._input_of_view[view]].append(np.sqrt(weights) * to_features.T)
        return {
            number: np.array([lower_root(F) for F in np.hstack(own)], self.dtype)
            for number, own in factors.items()
        }

    def _features(self, inputs: Sequence[Floats], terms: list[int]) -> Iterator[Floats]:
        """Each term's features. The windows of one view stand together, and share its work."""
        for view, its_terms in groupby(terms, self.support.views.index.__getitem__):
            F = self._feature_function(view)(inputs)
            yield from (F[:, self._term_spans[q]] for q in its_terms)

    def _make_feature_function(self, view: int) -> Callable[[Sequence[Floats]], Floats]:
        number, width = self._input_of_view[view], self.support.features[view].shape[1]
        if self._affine_maps[view] and width <= _MOST_FOR_MATRIX:
            matrix = self._matrix(view).astype(self.dtype)
            offset = self._features_at_centre(view).astype(self.dtype)
            return AffineFunction({number: matrix}, offset)
        maps = [step.astype(self.dtype) for step in self._affine_maps[view]]
        return lambda inputs: _through(maps, inputs[number] + self._centres[number])

    def _pulled_back(self, view: int, W: Floats) -> Floats:
        """Weights on a view's features, as weights on its input."""
        for step in reversed(self._affine_maps[view]):
            W = step.pull_back(W)
        return W

    def _matrix(self, view: int) -> Floats:
        """The product of a view's affine maps, of shape (n_inputs, n_features)."""
        maps = self._affine_maps[view]
        if len(maps) == 1 and isinstance(maps[0], Embedding):
            return maps[0].matrix
        return self._pulled_back(view, np.eye(self.support.features[view].shape[1]))

    def _features_at_centre(self, view: int) -> Floats:
        centre = self._centres[self._input_of_view[view]]
        return _through(self._affine_maps[view], centre[None].astype(float))[0]

    def _input_width(self, view: int) -> int:
        return len(self._pulled_back(view, self.support.features[view][:1].T))


class KernelExpansion:
    """x ↦ offset + Σ_q k_q(x, support) · weights(q). Weights are (n_support, n_outputs)."""

    def __init__(
        self, kernels: PrecomputedKernels, weights: Callable[[int], Floats], offset: Floats
    ) -> None:
        self._kernels, self._linear_part = kernels, kernels.linear_sum(weights, offset)
        self._weights = [weights(q).astype(kernels.dtype) for q in kernels.nonlinear]

    def __call__(self, X: Floats) -> Floats:
        result = np.empty((len(X), len(self._linear_part.offset)))
        kernels, n_support = self._kernels, len(self._kernels.support.features[0])

        def fill(rows: slice) -> None:
            inputs = kernels.inputs(X[rows])
            scratch = np.empty((len(inputs[0]), n_support), kernels.dtype)
            result[rows] = self.of(inputs, kernels.grams(inputs, repeat(scratch)))

        for_blocks(fill, blocks(len(X), max(n_support, X.shape[1])))
        return result

    def of(self, inputs: Sequence[Floats], grams: Iterable[Floats]) -> Floats:
        """The same, from some rows' inputs and non-linear kernel matrices."""
        products = (K @ W for K, W in zip(grams, self._weights, strict=True))
        return sum(products, self._linear_part(inputs))


def _through(maps: Sequence[AffineMap], F: Floats) -> Floats:
    for step in maps:
        F = step(F)
    return F


def _split(view: Any) -> tuple[Any, list[Any]]:
    """A fitted view's non-linear prefix, and the affine maps that follow it."""
    if not isinstance(view, Chain):
        return view, []
    cut = len(view.maps_)
    while cut and isinstance(view.maps_[cut - 1], AffineMap):
        cut -= 1
    return Chain.of(view.maps_[:cut]), view.maps_[cut:]
