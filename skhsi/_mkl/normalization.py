"""Put kernels on a common scale, so that the weights compare their merit and not their size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats
from skhsi._views.grams import checked_gram, gram
from skhsi.kernels import IsotropicKernel

METHODS = ("multiplicative", "spherical", None)
_TILE = 232


@dataclass
class NormalizedKernel:
    """A kernel with the scaling that it was trained under."""

    kernel: Kernel
    factor: float
    spherical: bool

    def between(self, pairs: Pairs) -> Floats:
        """The normalised kernel between new rows and training rows."""
        K = gram(self.kernel, pairs)
        if self.spherical:
            K *= _inverse_roots(self.kernel.diag(pairs.X))[:, None]
            K *= _inverse_roots(self.kernel.diag(pairs.Z))
        K *= self.factor
        return K


def normalized_grams(
    kernels: Sequence[tuple[str, Kernel]],
    features: Floats,
    weight: Floats,
    method: str | None,
    out: Sequence[Floats],
) -> list[NormalizedKernel]:
    """Fill ``out`` with the normalised training Gram matrices of one view's named kernels.

    Returns the kernels that extend them to new rows. Those of skhsi are computed in tiles that
    stay in cache, and on one side of the diagonal.
    """
    tiled, whole = [], Pairs(features)
    for (name, kernel), K in zip(kernels, out, strict=True):
        if type(kernel).__module__ == IsotropicKernel.__module__:
            tiled.append((name, kernel, K))
        else:
            K[:] = checked_gram(name, kernel, whole)
    tiles = [slice(start, start + _TILE) for start in range(0, len(features), _TILE)]
    for rows, columns in combinations_with_replacement(tiles, 2):
        pairs = Pairs(features[rows], None if rows is columns else features[columns])
        for name, kernel, K in tiled:
            tile = checked_gram(name, kernel, pairs)
            K[columns, rows], K[rows, columns] = tile.T, tile
    return [_normalize(k, K, weight, method) for (_, k), K in zip(kernels, out, strict=True)]


def _normalize(kernel: Kernel, K: Floats, weight: Floats, method: str | None) -> NormalizedKernel:
    factor = 1.0
    if method == "spherical":
        scale = _inverse_roots(K.diagonal())
        K *= scale[:, None]
        K *= scale
    elif method == "multiplicative":
        share = weight / weight.sum()
        size = float(share @ K.diagonal())
        variance = size - float(share @ K @ share)
        # A constant kernel has only rounding error to scale up.
        factor = 1 / variance if variance > 1e-13 * size else 0.0
        K *= factor
    return NormalizedKernel(kernel, factor, method == "spherical")


def _inverse_roots(diagonal: Floats) -> Floats:
    # A linear kernel leaves an all-zero spectrum at the origin.
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
