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
_TIE = 1e-4  # Values this close, in standard deviations of their trait, count as equal.
_MOST_LEVELS = 10  # A trait with no more distinct values is coarse, such as a grade or a dose.
_FEWEST_REPLICATED = 5  # Samples. Fewer sets of alike rows are rare kinds of sample.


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


def split_by_value(codes: Ints, Y: Floats) -> Ints:
    """Split the sets of rows that share a code, until the rows of each have equal values in Y."""
    for y in Y.T:
        measured = y[~np.isnan(y)]
        tolerance = _TIE * measured.std() if len(measured) else 0.0
        order = np.lexsort((y, codes))
        differs = (np.diff(y[order]) > tolerance) | np.diff(np.isnan(y[order]))
        starts = differs | (np.diff(codes[order]) != 0)
        codes = np.append(0, np.cumsum(starts))[np.argsort(order)]
    return codes


def without_copies(X: Floats, Y: Floats) -> tuple[Ints, Ints]:
    """As :func:`distinct_rows`, for rows that repeat both a spectrum and its lab values."""
    return distinct_rows(split_by_value(distinct_rows(X)[1], Y))


def declared_samples(groups: Ints | None, Y: Floats) -> Ints:
    """Number the samples behind the rows, as far as the caller's ``groups`` tell them.

    The groups are samples if every group has a single lab result, and the results are too many to
    be the levels of a coarse trait. Otherwise each row is a sample of its own.
    """
    rows = np.arange(len(Y))
    if groups is None or split_by_value(np.zeros_like(rows), Y).max() < _MOST_LEVELS:
        return rows
    for y in Y.T:
        measured = ~np.isnan(y)
        results = split_by_value(groups, y[:, None])[measured]
        if len(np.unique(results)) > len(np.unique(groups[measured])):
            return rows
    return linked(split_by_value(groups, Y))


def likely_replicates(X: Floats, Y: Floats, views: Sequence[Floats] = ()) -> Ints:
    """Guess which rows are scans of one sample, and number those samples.

    Rows look like replicates if they share their spectrum and some lab value, or if they share all
    lab values and most of them are each other's nearest neighbours in some view. Being a guess,
    this may decide what is held out together when errors are estimated, and nothing else.
    """
    rows, spectrum = np.arange(len(X)), distinct_rows(X)[1]
    groupings = [
        np.where(np.isnan(y), -1 - rows, split_by_value(spectrum, y[:, None])) for y in Y.T
    ]
    results = split_by_value(np.zeros_like(rows), Y)
    sizes = np.bincount(results)
    # A result that over a fifth of the rows share is a level of a coarse trait.
    tied = np.flatnonzero(((sizes > 1) & (5 * sizes <= len(X)))[results])
    has_tied_neighbour = np.zeros(len(X), dtype=bool)
    for F in [X, *views] if len(tied) else []:
        has_tied_neighbour[tied] |= results[_nearest_neighbours(F, tied)] == results[tied]
    replicated = 2 * np.bincount(results, has_tied_neighbour) > sizes
    if replicated.sum() >= _FEWEST_REPLICATED:
        groupings.append(np.where(replicated[results], results, -1 - rows))
    return linked(*groupings)


def _nearest_neighbours(F: Floats, rows: Ints) -> Ints:
    """The nearest other row to each of these."""
    nearest = np.empty_like(rows)
    for batch in gen_batches(len(rows), _DISTANCES_AT_ONCE // len(F) + 1):
        squares = Pairs(F[rows[batch]], F).squared_distance
        squares[np.arange(len(squares)), rows[batch]] = np.inf
        nearest[batch] = squares.argmin(axis=1)
    return nearest


class Fold(NamedTuple):
    """Ascending row numbers."""

    train: Ints
    test: Ints


def class_strata(y: Ints) -> Bools:
    """The strata of classes that are numbered from zero."""
    return y[:, None] == np.arange(y.max() + 1)


def inner_folds(
    strata: Bools, groups: Ints, n_folds: int, rng: np.random.RandomState, most: int | None = None
) -> list[Fold]:
    """Up to ``n_folds`` folds on which a fit makes its choices, or the first ``most`` of them.

    A group stays in training if a stratum would otherwise be missing there. So the only sample of a
    class is never held out, and there may be no fold at all.
    """
    shares = _shares(strata, groups)
    # A mixed group stands for the stratum of which it holds the largest share.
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
    """Up to ``n_folds`` folds that test every row once, to report an accuracy.

    Each group in turn goes to the fold that so far has least of its strata.
    """
    shares = _shares(strata, groups)
    held, fold = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), dtype=np.intp)
    for group in rng.permutation(len(shares)):
        fold[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold[group]] += shares[group]
    return [_holding_out(fold[groups] == number) for number in np.unique(fold)]


def _shares(strata: Bools, groups: Ints) -> Floats:
    """By [group, stratum], the share of the stratum's rows that lie in the group."""
    counts = np.zeros((groups.max() + 1, strata.shape[1]))
    np.add.at(counts, groups, strata)
    return counts / np.maximum(counts.sum(axis=0), 1)


def _holding_out(held: Bools) -> Fold:
    return Fold(np.flatnonzero(~held), np.flatnonzero(held))
