"""The fitted models: a weighted sum of normalised kernels, at the support vectors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._mkl.probabilities import HeldOut, PairwiseCoupling
from skhsi._mkl.svm import SVMs, class_scores, margins
from skhsi._mkl.weights import Solution
from skhsi._utils.memory import Cache
from skhsi._utils.pairs import Pairs
from skhsi._utils.threads import for_blocks
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import checked_gram, summed_gram
from skhsi._views.precomputed import KernelExpansion, PrecomputedKernels, precision_for
from skhsi._views.views import Support, Views

NORMALIZATIONS = ("multiplicative", "spherical", None)
_BLOCK_VALUES = 2**18  # In the largest array of one block of rows.


@dataclass(frozen=True)
class ScaledKernel:
    """A kernel times a ``factor``. If ``spherical``, it is first scaled to a unit diagonal."""

    kernel: Kernel
    factor: float
    spherical: bool

    def times(self, weight: float) -> "ScaledKernel":
        """This kernel with a further factor."""
        return replace(self, factor=self.factor * weight)

    @property
    def without_factor(self) -> Any:
        """The kernel that ``factor`` multiplies."""
        return self._with_unit_diagonal if self.spherical else self.kernel

    def _with_unit_diagonal(self, X: Floats, Z: Floats) -> Floats:
        left, right = _inverse_roots(self.kernel.diag(X)), _inverse_roots(self.kernel.diag(Z))
        return left[:, None] * self.kernel(X, Z) * right


def normalized_gram(
    name: str, kernel: Kernel, pairs: Pairs, weight: Floats, method: str | None, out: Floats
) -> ScaledKernel:
    """Write a kernel's normalised Gram matrix into ``out``, and return the kernel so scaled.

    On a common scale, the weights compare the kernels' merit and not their size. "multiplicative"
    gives the rows, with their ``weight``, unit variance in the kernel's feature space.
    """
    K, factor = checked_gram(name, kernel, pairs), 1.0
    if method == "spherical":
        scale = _inverse_roots(K.diagonal())
        K *= scale[:, None]
        K *= scale
    elif method == "multiplicative":
        variance = feature_variance(K, weight)
        # A constant kernel has only rounding error to scale up.
        is_constant = variance <= 1e-13 * np.average(K.diagonal(), weights=weight)
        factor = 0.0 if is_constant else 1 / variance
    np.multiply(K, factor, out=out)
    return ScaledKernel(kernel, factor, method == "spherical")


def feature_variance(K: Floats, weight: Floats) -> float:
    """The total variance of weighted rows in the feature space of their Gram matrix."""
    share = weight / weight.sum()
    return float(share @ K.diagonal() - share @ K @ share)


def _inverse_roots(diagonal: Floats) -> Floats:
    # A linear kernel leaves an all-zero spectrum at the origin.
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


def without_zero_terms(
    views: Views, kernels: Sequence[ScaledKernel]
) -> tuple[Views, list[ScaledKernel]]:
    """The kernels that count, and the views that those need. At least one kernel is kept."""
    kept = [m for m, kernel in enumerate(kernels) if kernel.factor] or [0]
    windows = [views.windows[m] for m in kept] if views.windows else ()
    needed = views.of_terms([views.index[m] for m in kept])
    return replace(needed, windows=windows), [kernels[m] for m in kept]


def total_gram(kernels: Sequence[ScaledKernel], features: Sequence[Floats]) -> Floats:
    """The sum of scaled kernels between some rows and themselves, given each term's features.

    Unlike :class:`SummedKernel` it needs no spectra, which cross-fitted features do not have.
    """
    unscaled = [term.without_factor for term in kernels]
    return summed_gram(unscaled, [term.factor for term in kernels], features)


class SummedKernel:
    """The sum of scaled kernels between any spectra and a support, in double precision."""

    def __init__(self, support: Support, kernels: Sequence[ScaledKernel]) -> None:
        self._factors, self._n = [term.factor for term in kernels], len(support.features[0])
        unscaled = [term.without_factor for term in kernels]
        self._terms = PrecomputedKernels(support, unscaled, np.float64)
        self._linear_sum = self._terms.linear_sum(self._factors.__getitem__, np.zeros(self._n))

    def __call__(self, X: Floats) -> Floats:
        """The kernel matrix, of shape (n_rows, n_support)."""
        inputs = self._terms.inputs(X)
        total = self._linear_sum(inputs)
        grams = self._terms.grams(inputs, repeat(np.empty_like(total)))
        for m, K in zip(self._terms.nonlinear, grams, strict=True):
            K *= self._factors[m]
            total += K
        return total

    def blocks(self, X: Floats, width: int = 0) -> Iterator[slice]:
        """Slices of rows to take at a time. The caller needs ``width`` values for each row."""
        return gen_batches(len(X), max(16, _BLOCK_VALUES // max(self._n, width, X.shape[1])))

    def in_blocks(self, X: Floats) -> Iterator[tuple[slice, Floats]]:
        """Slices of rows with their kernel."""
        return ((rows, self(X[rows])) for rows in self.blocks(X))


@dataclass(frozen=True)
class RidgeModel:
    """The squared loss's model. Its logits are K(x, support) · coefficients + intercept."""

    support: Support
    kernels: list[ScaledKernel]
    coefficients: Floats  # (n_support, n_classes)
    intercept: Floats
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def decide(self, X: Floats) -> Floats:
        """The log odds of the second class if there are two, or else the logits."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def probabilities(self, X: Floats) -> Floats:
        """Of shape (n_rows, n_classes)."""
        with np.errstate(under="ignore"):
            return softmax(self._logits(X), axis=1)

    def mean_contrasts(self, X: Floats) -> Floats:
        """Each class's mean log odds against the classes, of shape (n_rows, n_classes)."""
        logits = self._logits(X)
        return logits - logits.mean(axis=1, keepdims=True)

    def _logits(self, X: Floats) -> Floats:
        return self._cache.get_or(precision_for(X), self._precomputed)(X)

    def _precomputed(self, dtype: Any) -> KernelExpansion:
        terms = PrecomputedKernels(self.support, [term.kernel for term in self.kernels], dtype)
        factors = [term.factor for term in self.kernels]
        return KernelExpansion(terms, lambda m: factors[m] * self.coefficients, self.intercept)


@dataclass(frozen=True)
class SVMModel:
    """The hinge loss's model: an SVM for each pair of classes.

    ``y`` holds the class of each support vector, as ``svms`` number them. Results list the classes
    in ``order``.
    """

    support: Support
    kernels: list[ScaledKernel]
    y: Ints
    svms: SVMs
    order: Ints
    coupling: PairwiseCoupling | None
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def decide(self, X: Floats) -> Floats:
        """The margin of the second class if there are two, or else a score for each class."""
        if len(self.order) == 2:
            return self.map_margins(X, lambda block: block[:, 1, 0])
        return self.map_margins(X, class_scores)

    def probabilities(self, X: Floats) -> Floats:
        """Of shape (n_rows, n_classes)."""
        if self.coupling is None:
            raise NotFittedError("The model was fitted with probability=False; fit it again.")
        return self.map_margins(X, self.coupling.probabilities)

    def mean_contrasts(self, X: Floats) -> Floats:
        """Each class's mean margin against the classes. Unlike its votes, that is smooth in X."""
        return self.map_margins(X, lambda block: block.mean(axis=2))

    def map_margins(self, X: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the margins by [row, c, d], applied to a block of rows at a time."""
        kernel = self._cache.get_or("sum", lambda _: SummedKernel(self.support, self.kernels))

        def of_block(rows: slice) -> Floats:
            block = margins(kernel(X[rows]), self.y, self.svms)
            return function(block[:, self.order[:, None], self.order])

        return np.concatenate(for_blocks(of_block, kernel.blocks(X, len(self.order) ** 2)))


class Fit(NamedTuple):
    """What a fit gives under either loss: the model, and the classifier's other attributes."""

    model: RidgeModel | SVMModel
    kernels: list[tuple[str, Any, Kernel]]  # Names, fitted transformers and kernels.
    support: Ints  # Positions among the samples.
    n_inducing: int | None
    C: float
    solution: Solution
    width_scores: dict[str, float]
    held_out: HeldOut | None  # None if no probabilities were calibrated.
