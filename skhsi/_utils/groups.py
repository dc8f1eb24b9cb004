"""Rows that belong together, and folds that keep them together.

``groups`` numbers each row's group from zero. ``strata``, of shape (n_rows, n_strata), marks what
the folds should share evenly: each row's class, or the traits that it has a value of.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import gen_batches

from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Bools, Floats, Ints

_DISTANCES_AT_ONCE = 2**22
# Values this close, in standard deviations of their trait, count as equal.
_EQUALITY_TOLERANCE = 1e-4
# A trait with at most this many distinct values is coarse, such as a grade or a dose.
_MOST_COARSE_LEVELS = 10
# Rows with equal lab values count as replicates only if this many sets of them are found. Fewer
# sets are more likely to be rare kinds of sample than a campaign of repeated scans.
_FEWEST_REPLICATED = 5


def connected(count: int, left: Any, right: Any) -> Ints:
    """The connected component of each of ``count`` nodes, for edges from ``left`` to ``right``."""
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def linked(*groupings: Any) -> Ints:
    """Merge groupings: rows that share a group in any of them share a group in the result.

    Each grouping holds a label for each row. The result numbers its groups from zero, in order of
    appearance. So with one grouping, this function only renumbers it.

    >>> linked([7, 7, 3, 5], [0, 1, 1, 2])
    array([0, 0, 0, 1])
    """
    own, firsts = np.arange(len(groupings[0])), []
    for grouping in groupings:
        _, first, inverse = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    return connected(len(own), np.tile(own, len(firsts)), np.concatenate(firsts))


def distinct_rows(*tables: Any) -> tuple[Ints, Ints]:
    """Find the distinct rows of some tables that are joined side by side. NaN equals NaN.

    Returns the position of the first copy of each distinct row, in sorted order of the rows, and
    for every row the number of the distinct row that it equals. These are the ``index`` and the
    ``inverse`` of ``np.unique``.
    """
    table = np.nan_to_num(np.column_stack(tables), nan=np.inf)
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    return first, inverse.ravel()


def split_by_value(codes: Ints, Y: Floats) -> Ints:
    """Split groups until the rows of each have equal values in Y, and return the new numbers.

    ``codes`` holds each row's group. Values within a small tolerance are equal, and so are NaNs.
    """
    for y in Y.T:
        measured = y[~np.isnan(y)]
        tolerance = _EQUALITY_TOLERANCE * measured.std() if len(measured) else 0.0
        order = np.lexsort((y, codes))
        differs = (np.diff(y[order]) > tolerance) | np.diff(np.isnan(y[order]))
        starts = differs | (np.diff(codes[order]) != 0)
        codes = np.append(0, np.cumsum(starts))[np.argsort(order)]
    return codes


def without_copies(X: Floats, Y: Floats) -> tuple[Ints, Ints]:
    """As :func:`distinct_rows`, for rows that repeat both a spectrum and its lab values."""
    return distinct_rows(split_by_value(distinct_rows(X)[1], Y))


def declared_samples(groups: Ints | None, Y: Floats) -> Ints:
    """For each row, the number of the sample that it is a scan of, according to ``groups``.

    The groups are samples if every group has a single lab result, and the results are too many to
    be the levels of a coarse trait. Otherwise each row is a sample of its own.
    """
    rows = np.arange(len(Y))
    if groups is None or split_by_value(np.zeros_like(rows), Y).max() < _MOST_COARSE_LEVELS:
        return rows
    for y in Y.T:
        measured = ~np.isnan(y)
        results = split_by_value(groups, y[:, None])[measured]
        if len(np.unique(results)) > len(np.unique(groups[measured])):
            return rows
    return linked(split_by_value(groups, Y))


def likely_replicates(X: Floats, Y: Floats, views: Sequence[Floats] = ()) -> Ints:
    """Guess which rows are scans of one sample, and number those samples.

    ``views`` holds the features of the same rows in any further views.

    Rows look like replicates if they share their spectrum and some lab value, or if they share all
    lab values and most of them are each other's nearest neighbours in some view. Being a guess,
    this may decide what is held out together when errors are estimated, and nothing else.
    """
    rows, spectrum = np.arange(len(X)), distinct_rows(X)[1]
    # A row that is to be linked with no other gets a negative label of its own.
    groupings = [
        np.where(np.isnan(y), -1 - rows, split_by_value(spectrum, y[:, None])) for y in Y.T
    ]
    results = split_by_value(np.zeros_like(rows), Y)
    sizes = np.bincount(results)
    # The rows that share their lab values with another row. Values that over a fifth of all rows
    # share are a level of a coarse trait, and are no sign of replicates.
    tied = np.flatnonzero(((sizes > 1) & (5 * sizes <= len(X)))[results])
    has_tied_neighbour = np.zeros(len(X), dtype=bool)
    for F in [X, *views] if len(tied) else []:
        has_tied_neighbour[tied] |= results[_nearest_neighbours(F, tied)] == results[tied]
    replicated = 2 * np.bincount(results, has_tied_neighbour) > sizes
    if replicated.sum() >= _FEWEST_REPLICATED:
        groupings.append(np.where(replicated[results], results, -1 - rows))
    return linked(*groupings)


def _nearest_neighbours(F: Floats, rows: Ints) -> Ints:
    """For each of ``rows``, the position of its nearest other row in the features F."""
    nearest = np.empty_like(rows)
    for batch in gen_batches(len(rows), _DISTANCES_AT_ONCE // len(F) + 1):
        squares = Pairs(F[rows[batch]], F).squared_distance
        squares[np.arange(len(squares)), rows[batch]] = np.inf
        nearest[batch] = squares.argmin(axis=1)
    return nearest


class Fold(NamedTuple):
    """The positions of a fold's training rows and test rows, both in ascending order."""

    train: Ints
    test: Ints


def class_strata(y: Ints) -> Bools:
    """The indicators of classes that are numbered from zero, of shape (n_rows, n_classes)."""
    return y[:, None] == np.arange(y.max() + 1)


def inner_folds(
    strata: Bools, groups: Ints, n_folds: int, rng: np.random.RandomState, most: int | None = None
) -> list[Fold]:
    """Up to ``n_folds`` stratified folds for validation within a fit, or the first ``most``.

    A group stays in training if a stratum would otherwise be missing there. So the only sample of a
    class is never held out, and there may be no fold at all.
    """
    shares = _shares(strata, groups)
    # Sort the groups by stratum, at random within each, and deal them out to the folds in turn. A
    # group with rows of several strata is sorted under the one of which it holds the largest share.
    order = np.lexsort((rng.random_sample(len(shares)), shares.argmax(axis=1)))
    place, folds = np.argsort(order), []
    for number in range(most or n_folds):
        held = place % n_folds == number
        lost = ~shares[~held].any(axis=0)
        held &= ~shares[:, lost].any(axis=1)
        if held.any():
            folds.append(_holding_out(held[groups]))
    return folds


def outer_folds(
    strata: Bools, groups: Ints, n_folds: int, rng: np.random.RandomState
) -> list[Fold]:
    """Up to ``n_folds`` stratified folds in which every row is tested exactly once.

    The groups are taken in random order. Each goes to the fold that so far holds the smallest share
    of that group's strata or, in a tie, to the emptiest fold.
    """
    shares = _shares(strata, groups)
    held, fold = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), dtype=np.intp)
    for group in rng.permutation(len(shares)):
        fold[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold[group]] += shares[group]
    return [_holding_out(fold[groups] == number) for number in np.unique(fold)]


def _shares(strata: Bools, groups: Ints) -> Floats:
    """The share of each stratum's rows that lie in each group, of shape (n_groups, n_strata)."""
    counts = np.zeros((groups.max() + 1, strata.shape[1]))
    np.add.at(counts, groups, strata)
    return counts / np.maximum(counts.sum(axis=0), 1)


def _holding_out(held: Bools) -> Fold:
    return Fold(np.flatnonzero(~held), np.flatnonzero(held))
