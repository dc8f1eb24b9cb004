"""Kernels as functions of their hyperparameters, which is all that an optimiser sees of them."""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, Hyperparameter, Kernel, RationalQuadratic

from skhsi._compose.gram import gram_and_gradients
from skhsi._spectral.pairs import Pairs
from skhsi._utils.typing import Bools, Floats
from skhsi.kernels import IsotropicKernel, SquaredExponential


class TunableKernels:
    """The ``Grams`` of the GP's objective. Each of ``parts`` holds each term's pairs."""

    def __init__(
        self, kernels: Sequence[Kernel], parts: Sequence[Sequence[Pairs]], regular: Bools
    ) -> None:
        self._parts, self._kernels, self.regular = parts, list(kernels), regular
        counts = n_hyperparameters(kernels)
        self.term = np.repeat(np.arange(len(kernels)), counts)
        self._tuned = [q for q, count in enumerate(counts) if count]
        self._use([_at_typical_scale(kernels[q], parts[0][q]) for q in self._tuned])
        self.given = np.concatenate([[], *(kernels[q].theta for q in self._tuned)])
        self.typical = np.concatenate([[], *(self._kernels[q].theta for q in self._tuned)])
        self.bounds = np.vstack([np.empty((0, 2)), *(kernels[q].bounds for q in self._tuned)])

    def __call__(self, theta: Floats, part: int) -> tuple[list[Floats], list[Floats]]:
        self._set(theta)
        # Pairs keep what they have worked out, which pays only if there are further calls.
        pairs = (own if len(theta) else Pairs(own.X) for own in self._parts[part])
        found = list(map(gram_and_gradients, self._kernels, pairs))
        return [K for K, _ in found], [G for _, gradients in found for G in gradients]

    def kernels(self, theta: Floats) -> list[Kernel]:
        """Copies of the kernels with these hyperparameters."""
        self._set(theta)
        return deepcopy(self._kernels)

    def private_copy(self) -> Self:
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
    """How many each kernel has free. Asking is slow, and the windows of a term share theirs."""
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
