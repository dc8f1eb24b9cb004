"""Folds that split no group.

``groups`` numbers each row's group from zero. ``strata``, of shape (n_rows, n_strata), marks what
the folds should share evenly: each row's class, or the traits that it has a value of.
"""

from typing import NamedTuple

import numpy as np

from skhsi._utils.typing import Bools, Floats, Ints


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
