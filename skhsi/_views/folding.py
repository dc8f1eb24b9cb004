"""Views of spectra that are an affine function of fewer numbers, as restored fine bands are.

Such a function folds into a view's own affine maps, and passes through its SNV. The view then gives
the same features straight from the few numbers, and never forms the fine spectrum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skhsi._views.maps import AffineMap, BoundedSNV, Columns, Embedding, Map, StandardNormalVariate
from skhsi._views.steps import Chain


def folded_chains(chains: Sequence[Chain], embedding: Embedding) -> list[Chain]:
    """For each fitted chain, one that gives chain(embedding(x)) from x."""
    # Chains that start alike get the very same maps, so that they go on sharing their work.
    known: dict[Any, tuple[list[Map], Embedding]] = {}

    def folded(chain: Chain) -> Chain:
        done, pending = list[Map](), embedding
        for position, step in enumerate(chain.maps_):
            key = chain.key()[: position + 1]
            if key in known:
                pass
            elif isinstance(step, AffineMap | Columns):
                known[key] = done, pending.then(step)
            elif isinstance(step, BoundedSNV | StandardNormalVariate):
                *short_maps, back = _snv_in_subspace(step, pending)
                known[key] = done + short_maps, back
            else:
                return Chain.of([*done, pending, *chain.maps_[position:]])
            done, pending = known[key]
        return Chain.of([*done, pending])

    return list(map(folded, chains))


def _snv_in_subspace(
    snv: BoundedSNV | StandardNormalVariate, embedding: Embedding
) -> tuple[Map, Map, Embedding]:
    """Three maps that equal the SNV of an embedding's p features, with only k between them.

    Those features, the constant spectrum and the SNV's centre all lie in a space of k dimensions.
    Let B be an orthonormal basis of it, of shape (p, k), in which the constant spectrum has equal
    coordinates. Then y = √(k / p) x B has the mean and the standard deviation of x, and so

        SNV(x) = √(p / k) SNV(y) Bᵀ.
    """
    p = len(embedding.offset)
    centres = [snv.centre] if isinstance(snv, BoundedSNV) else []
    basis = np.linalg.qr(np.vstack([np.ones(p), *centres, embedding.offset, embedding.matrix]).T).Q
    k = basis.shape[1]
    rotation = np.linalg.qr(np.ones((k, 1)), mode="complete").Q
    basis = np.sign(basis[0, 0] * rotation[0, 0]) * basis @ rotation.T
    shorten = np.sqrt(k / p) * basis
    if isinstance(snv, BoundedSNV):
        snv = replace(snv, centre=snv.centre @ shorten)
    back = Embedding(np.zeros(k), np.sqrt(p / k) * basis.T, np.zeros(p))
    return embedding.times(shorten), snv, back
