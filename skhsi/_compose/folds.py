"""The folds of the training data on which the classifier makes its own choices."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.typing import Ints


class Fold(NamedTuple):
    """Ascending row numbers. Every class is among the training rows."""

    train: Ints
    test: Ints


def inner_folds(
    y: Ints, groups: Ints, n_folds: int, rng: np.random.RandomState, most: int | None = None
) -> list[Fold]:
    """Up to ``n_folds`` stratified folds that split no group, or the first ``most`` of them.

    ``y`` and ``groups`` number their values from zero. A group stays in training if a class would
    otherwise be missing there, so the only sample of a class is never held out, and there may be
    no fold at all.
    """
    counts = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(counts, (groups, y), 1)
    # A mixed group stands for the class of which it holds the largest share.
    main_class = (counts / counts.sum(axis=0)).argmax(axis=1)
    place = np.empty(len(counts), dtype=np.intp)
    place[np.lexsort((rng.random_sample(len(counts)), main_class))] = np.arange(len(counts))
    folds = []
    for number in range(most or n_folds):
        held = place % n_folds == number
        lost = counts[~held].sum(axis=0) == 0
        held &= ~counts[:, lost].any(axis=1)
        if held.any():
            folds.append(Fold(np.flatnonzero(~held[groups]), np.flatnonzero(held[groups])))
    return folds
