"""Gram matrices of any scikit-learn kernel, sharing a view's pairs wherever the kernel can."""

import warnings
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import clone
from sklearn.gaussian_process.kernels import (
    RBF,
    Hyperparameter,
    Kernel,
    Product,
    RationalQuadratic,
    Sum,
)
from sklearn.utils import gen_batches

from skhsi._utils.pairs import Pairs
from skhsi._utils.sampling import subsampled
from skhsi._utils.threads import for_blocks
from skhsi._utils.typing import Bools, Floats
from skhsi.kernels import IsotropicKernel, Linear, SquaredExponential

_BLOCK_ROWS = 128


def gram(kernel: Kernel, pairs: Pairs) -> Floats:
    """The kernel's value for each pair, of shape (n, m)."""
    if isinstance(kernel, IsotropicKernel):
        return kernel.gram(pairs)
    if isinstance(kernel, Sum):
        return gram(kernel.k1, pairs) + gram(kernel.k2, pairs)
    if isinstance(kernel, Product):
        return gram(kernel.k1, pairs) * gram(kernel.k2, pairs)
    return np.array(kernel(pairs.X, pairs.Z), dtype=np.float64)


def summed_gram(
    kernels: Sequence[Kernel], weights: Sequence[float], features: Sequence[Floats]
) -> Floats:
    """Σ_q weight_q K_q of some rows with themselves, given each term's features."""
    terms, n = list(zip(kernels, weights, features, strict=True)), len(features[0])
    # Side by side, the many linear terms take one matrix product.
    linear = [np.sqrt(w) / k.length_scale * F for k, w, F in terms if type(k) is Linear]
    joined = np.hstack([np.empty((n, 0)), *linear])
    K = joined @ joined.T

    def add_the_others(rows: slice) -> None:
        for kernel, weight, F in terms:
            if weight and type(kernel) is not Linear:
                K[rows] += weight * gram(kernel, Pairs(F[rows], F))

    for_blocks(add_the_others, gen_batches(n, _BLOCK_ROWS))
    return K


def gram_and_gradients(kernel: Kernel, pairs: Pairs) -> tuple[Floats, list[Floats]]:
    """The Gram matrix of rows with themselves, and its derivative by each entry of ``theta``."""
    if isinstance(kernel, IsotropicKernel):
        K = kernel.gram(pairs)
        fixed = kernel.hyperparameter_length_scale.fixed
        return K, [] if fixed else [kernel.gram_gradient(pairs, K)]
    if isinstance(kernel, Sum | Product):
        K1, gradients1 = gram_and_gradients(kernel.k1, pairs)
        K2, gradients2 = gram_and_gradients(kernel.k2, pairs)
        if isinstance(kernel, Sum):
            return K1 + K2, gradients1 + gradients2
        return K1 * K2, [G * K2 for G in gradients1] + [K1 * G for G in gradients2]
    K, tensor = kernel(pairs.X, eval_gradient=True)
    return K, list(np.moveaxis(tensor, 2, 0))


def checked_gram(name: str, kernel: Kernel, pairs: Pairs) -> Floats:
    """The Gram matrix of training rows with themselves, refused unless it is a valid one."""
    K = gram(kernel, pairs)
    if not np.isfinite(K).all():
        raise ValueError(f"Kernel {name!r} gives NaN or infinite values on the training data.")
    if type(kernel).__module__ == IsotropicKernel.__module__:
        return K  # Our own kernels are positive semi-definite by construction.
    size = np.abs(K).max() or 1.0
    if np.abs(K - K.T).max() > 1e-6 * size:
        raise ValueError(f"Kernel {name!r} is not symmetric on the training data.")
    try:
        linalg.cholesky(K + 1e-8 * len(K) * size * np.eye(len(K)), check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            f"Kernel {name!r} is indefinite (not positive semi-definite) on the training data: "
            f"its smallest eigenvalue is {linalg.eigvalsh(K)[0]:.3g}."
        ) from None
    return K


def warn_if_useless(name: str, kernel: Kernel, features: Floats) -> None:
    """Warn of a length scale at which a kernel finds the training rows all unlike, or all alike.

    A kernel of the first kind fits any training set, so it attracts weight but predicts nothing.
    """
    if not hasattr(kernel, "length_scale") or isinstance(kernel, Linear):
        return
    K = np.abs(gram(kernel, Pairs(subsampled(features, 32), features)))
    neighbours = (1e-6 * K.max(axis=1, keepdims=True) < K).sum(axis=1)
    if np.median(neighbours) == 1 and len(features) > 2:
        fault = "most training samples unlike all others: its length scale is too small"
    elif np.ptp(K) < 1e-12 * K.max() and np.ptp(features, axis=0).any():
        fault = "all training samples alike: its length scale is too large"
    else:
        return
    warnings.warn(
        f"Kernel {name!r} finds {fault} for its view. Standardise the view, change the length "
        "scale, or let the fit choose it.",
        stacklevel=5,
    )


class TunableKernels:
    """The kernel matrices of some subsets of the rows, as functions of the hyperparameters.

    ``theta`` holds the logarithms of all kernels' free hyperparameters, one kernel after another.

    Parameters
    ----------
    kernels : sequence of Kernel
    subsets : sequence of sequences of Pairs
        For each subset, each term's pairs of rows.
    regular : ndarray of bool
        The rows of the first subset that are no strange scans, and so show a kernel's usual size.

    Attributes
    ----------
    given, typical : ndarray
        ``theta`` as the kernels came, and with length scales that suit the data.
    bounds : ndarray of shape (len(theta), 2)
    term : ndarray of int
        The kernel that each entry of ``theta`` belongs to.
    """

    def __init__(
        self, kernels: Sequence[Kernel], subsets: Sequence[Sequence[Pairs]], regular: Bools
    ) -> None:
        self._subsets, self._kernels, self.regular = subsets, list(kernels), regular
        counts = n_hyperparameters(kernels)
        self.term = np.repeat(np.arange(len(kernels)), counts)
        self._tuned = [q for q, count in enumerate(counts) if count]
        self._use([_at_typical_scale(kernels[q], subsets[0][q]) for q in self._tuned])
        self.given = np.concatenate([[], *(kernels[q].theta for q in self._tuned)])
        self.typical = np.concatenate([[], *(self._kernels[q].theta for q in self._tuned)])
        self.bounds = np.vstack([np.empty((0, 2)), *(kernels[q].bounds for q in self._tuned)])

    def __call__(self, theta: Floats, subset: int) -> tuple[list[Floats], list[Floats]]:
        """A subset's kernel matrices, and the derivative of its own matrix by each entry."""
        self._set(theta)
        # Pairs keep what they have worked out, which pays only if there are further calls.
        pairs = (own if len(theta) else Pairs(own.X) for own in self._subsets[subset])
        found = list(map(gram_and_gradients, self._kernels, pairs))
        return [K for K, _ in found], [G for _, gradients in found for G in gradients]

    def kernels(self, theta: Floats) -> list[Kernel]:
        """Copies of the kernels with these hyperparameters."""
        self._set(theta)
        return deepcopy(self._kernels)

    def private_copy(self) -> Self:
        """A copy that another thread may call."""
        twin = copy(self)
        twin._use([clone(self._kernels[q]) for q in self._tuned])
        return twin

    def _use(self, tuned: list[Kernel]) -> None:
        own = dict(zip(self._tuned, tuned, strict=True))
        self._kernels = [own.get(q, kernel) for q, kernel in enumerate(self._kernels)]
        self._free = [free for kernel in tuned for free in _free_parameters(kernel)]

    def _set(self, theta: Floats) -> None:
        # What Kernel.theta's setter does, without inspecting a signature at every step.
        values = iter(np.exp(theta).tolist())
        for owner, name, free in self._free:
            own = [next(values) for _ in range(free.n_elements)]
            setattr(owner, name, np.array(own) if free.n_elements > 1 else own[0])


def n_hyperparameters(kernels: Sequence[Kernel]) -> list[int]:
    """The number of free hyperparameters of each kernel.

    ``n_dims`` is slow, so a kernel that the windows of a term share is asked only once.
    """
    counts = {key: kernel.n_dims for key, kernel in {id(k): k for k in kernels}.items()}
    return [counts[id(kernel)] for kernel in kernels]


def _free_parameters(kernel: Kernel) -> Iterator[tuple[Any, str, Hyperparameter]]:
    """In the order of ``theta``: the part of the kernel that owns each, and its name there."""
    parts = {"": kernel, **kernel.get_params()}
    for free in kernel.hyperparameters:
        if not free.fixed:
            path, _, name = free.name.rpartition("__")
            yield parts[path], name, free


def _at_typical_scale(kernel: Kernel, pairs: Pairs) -> Kernel:
    """A copy whose free length scales suit the data."""
    kernel = clone(kernel)
    for owner, name, free in _free_parameters(kernel):
        if name == "length_scale" and isinstance(owner, IsotropicKernel | RBF | RationalQuadratic):
            like = owner if isinstance(owner, IsotropicKernel) else SquaredExponential()
            typical = np.clip(like.typical_length_scale(pairs), *free.bounds.T)
            owner.length_scale = typical if free.n_elements > 1 else float(typical[0])
    return kernel
