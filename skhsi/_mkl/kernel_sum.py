"""The weighted sum of the kernels, in tiles that stay in the processor's cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skhsi._mkl.normalization import NormalizedKernel
from skhsi._utils.pairs import Distances, Pairs
from skhsi._utils.typing import Floats
from skhsi.kernels import Linear, follows_profile

_TILE_ROWS, _TILE_COLUMNS = 64, 512


class KernelSum:
    """Σ kernels between any rows and fixed ones, whose features in each view are ``columns``.

    ``view_of`` gives the position in ``columns`` of each of ``kernels``.
    """

    def __init__(
        self, kernels: Sequence[NormalizedKernel], view_of: Sequence[int], columns: Sequence[Floats]
    ) -> None:
        self.columns = columns
        self.radial: dict[int, list[NormalizedKernel]] = {}
        self.others: dict[int, list[NormalizedKernel]] = {}
        self.linear: list[tuple[int, float]] = []  # Side by side, their features are one product.
        for kernel, view in zip(kernels, view_of, strict=True):
            if kernel.factor and type(kernel.kernel) is Linear and not kernel.spherical:
                self.linear.append((view, kernel.factor / kernel.kernel.length_scale**2))
            elif kernel.factor:
                kind = (
                    self.radial
                    if follows_profile(kernel.kernel) and not kernel.spherical
                    else self.others
                )
                kind.setdefault(view, []).append(kernel)
        self.scaled = np.hstack([columns[0][:, :0], *(f * columns[v] for v, f in self.linear)])
        self.distances = {view: Distances(columns[view]) for view in self.radial}

    def __call__(self, features: Sequence[Floats]) -> Floats:
        """Of shape (n_rows, n_columns), from the rows' features in each view."""
        K = np.hstack([features[0][:, :0], *(features[v] for v, _ in self.linear)]) @ self.scaled.T
        left = {view: own.extended(features[view]) for view, own in self.distances.items()}
        for columns in _slices(K.shape[1], _TILE_COLUMNS):
            for rows in _slices(len(K), _TILE_ROWS):
                total = np.zeros_like(K[rows, columns])
                for view, kernels in self.radial.items():
                    squares = self.distances[view].squares(left[view][rows], columns)
                    for kernel in kernels:
                        values = kernel.kernel.profile(squares * kernel.kernel.rate)
                        total += np.multiply(values, kernel.factor, out=values)
                K[rows, columns] += total
            for view, kernels in self.others.items():
                for rows in _slices(len(K), 4 * _TILE_ROWS):
                    pairs = Pairs(features[view][rows], self.columns[view][columns])
                    for kernel in kernels:
                        K[rows, columns] += kernel.between(pairs)
        return K


def weighted(kernels: Sequence[NormalizedKernel], weights: Floats) -> list[NormalizedKernel]:
    """Each kernel times its weight."""
    return [replace(k, factor=k.factor * w) for k, w in zip(kernels, weights, strict=True)]


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
