"""Kernels as functions of their hyperparameters, which is all that an optimiser sees of them."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, Hyperparameter, Kernel, RationalQuadratic

from skhsi._compose.gram import gram_and_gradients
from skhsi._spectral.pairs import Pairs
from skhsi._utils.typing import Floats
from skhsi.kernels import IsotropicKernel, SquaredExponential


class TunableKernels:
    """The ``Grams`` of the GP's objective. Each of ``parts`` holds each term's pairs."""

    def __init__(self, kernels: Sequence[Kernel], parts: Sequence[Sequence[Pairs]]) -> None:
        self._parts = parts
        self._use([_at_typical_scale(k, pairs) for k, pairs in zip(kernels, parts[0], strict=True)])
        self.given = np.concatenate([kernel.theta for kernel in kernels])
        self.typical = np.concatenate([kernel.theta for kernel in self._kernels])
        self.bounds = np.vstack([kernel.bounds.reshape(-1, 2) for kernel in kernels])
        self.term = np.repeat(np.arange(len(kernels)), [kernel.n_dims for kernel in kernels])

    def __call__(self, theta: Floats, part: int) -> tuple[list[Floats], list[Floats]]:
        self._set(theta)
        found = list(map(gram_and_gradients, self._kernels, self._parts[part]))
        return [K for K, _ in found], [G for _, gradients in found for G in gradients]

    def kernels(self, theta: Floats) -> list[Kernel]:
        """Copies of the kernels with these hyperparameters."""
        self._set(theta)
        return clone(self._kernels)

    def private_copy(self) -> Self:
        twin = copy(self)
        twin._use(clone(self._kernels))
        return twin

    def _use(self, kernels: list[Kernel]) -> None:
        self._kernels = kernels
        self._free = [free for kernel in kernels for free in _free_parameters(kernel)]

    def _set(self, theta: Floats) -> None:
        # What Kernel.theta's setter does, without inspecting a signature at every step.
        values = iter(np.exp(theta).tolist())
        for owner, name, free in self._free:
            own = [next(values) for _ in range(free.n_elements)]
            setattr(owner, name, np.array(own) if free.n_elements > 1 else own[0])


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
