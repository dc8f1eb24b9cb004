"""Finding the rows that repeat a sample. Left in, one of them would give away another's value."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints


def distinct_rows(X: Floats, y: Floats) -> list[Ints]:
    """The position of each distinct row of spectrum and traits, and which of them each row is."""
    table = np.column_stack([X, np.nan_to_num(y, nan=np.inf)])
    return list(np.unique(table, axis=0, return_index=True, return_inverse=True)[1:])


def replicate_groups(X: Floats, Y: Floats, views: Sequence[Pairs]) -> Ints:
    """Number the samples behind the rows.

    Rows are one sample if they share their spectrum and some lab value. They are replicate scans
    if they share all lab values, and most of them are nearest to each other in some view. Values
    that more than a fifth of all rows share are levels of a coarse trait, and no such sign.
    """
    spectrum, values = (
        np.unique(np.nan_to_num(table, nan=np.inf), axis=0, return_inverse=True)[1]
        for table in (X, Y)
    )
    near = np.zeros(len(X), dtype=bool)
    for pairs in {Pairs(X), *views}:
        nearest = np.argmin(pairs.squared_distance + np.diag(np.full(len(X), np.inf)), axis=1)
        near |= values[nearest] == values
    sizes = np.bincount(values)
    scans = (2 * np.bincount(values, near) > sizes) & (5 * sizes <= len(X))
    repeated = (spectrum[:, None] == spectrum) & (Y[:, None] == Y).any(axis=2)
    linked = repeated | (values[:, None] == values) & scans[values]
    return connected_components(linked, directed=False)[1]
