"""Finding the rows that repeat a sample. Left in, one of them would give away another's value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import gen_batches

from skhsi._spectral.pairs import Pairs, row_squares
from skhsi._utils.typing import Bools, Floats, Ints

_DISTANCES_AT_ONCE = 2**22
_ALIKE = 0.3  # Of the squared distance between samples: how far replicate scans may differ.


def connected(count: int, left: Any, right: Any) -> Ints:
    """The group of each of ``count`` things, given pairs of them that belong together."""
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def linked(*groupings: Any) -> Ints:
    """The finest groups that split none of these, numbered in order of appearance."""
    own, firsts = np.arange(len(groupings[0])), []
    for grouping in groupings:
        _, first, inverse = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    return connected(len(own), np.tile(own, len(firsts)), np.concatenate(firsts))


def distinct_rows(*tables: Any) -> tuple[Ints, Ints]:
    """Of tables side by side: where each distinct row first stands, and which each row is."""
    table = np.nan_to_num(np.column_stack(tables), nan=np.inf)
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return first, inverse.ravel()


def replicate_groups(X: Floats, Y: Floats, views: Sequence[Floats] = ()) -> Ints:
    """Number the samples behind the rows.

    Rows are one sample if they share their spectrum and some lab value, or if they share all lab
    values and are :func:`replicate_scans`.
    """
    spectrum, own = distinct_rows(X)[1], np.arange(len(X))
    values = distinct_rows(Y)[1]
    groupings = [np.where(replicate_scans(values, [X, *views]), values, -1 - own)]
    groupings += [np.where(np.isnan(y), -1 - own, distinct_rows(spectrum, y)[1]) for y in Y.T]
    return linked(*groupings)


def replicate_scans(codes: Ints, views: Sequence[Floats]) -> Bools:
    """Which rows are scans of one sample with the others of their code.

    They are if most of them are nearest to each other in some view, or if most rows have such
    partners and differ far less from them than from others. A code that over a fifth of all rows
    share is a level of a coarse trait, and no such sign.
    """
    sizes = np.bincount(codes)
    possible = (sizes > 1) & (5 * sizes <= len(codes))
    rows, near = np.flatnonzero(possible[codes]), np.zeros(len(codes), dtype=bool)
    if not len(rows):
        return near
    if 2 * len(rows) > len(codes) and _within_share(views[0][rows], codes[rows]) < _ALIKE:
        return possible[codes]
    for batch in gen_batches(len(rows), _DISTANCES_AT_ONCE // len(codes) + 1):
        some = rows[batch]
        for F in views:
            squares = Pairs(F[some], F).squared_distance
            squares[np.arange(len(some)), some] = np.inf
            near[some] |= codes[squares.argmin(axis=1)] == codes[some]
    return (2 * np.bincount(codes, near) > sizes)[codes]


def _within_share(X: Floats, codes: Ints) -> float:
    """How much rows of one code differ, as a share of how much those of the next code do.

    Where a rounded trait shapes the spectra, its neighbouring values are as alike as equal ones.
    """
    order = np.argsort(codes, kind="stable")
    squares, same = row_squares(np.diff(X[order], axis=0)), np.diff(codes[order]) == 0
    return float(squares[same].mean() / (squares[~same].mean() or 1.0))
