"""Subsamples of many rows, and the random generators that draw them."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skhsi._utils.typing import Ints, Seed

_MINIMUM_PER_CLASS = 50


def subsampled(rows: Any, most: int) -> Any:
    """Evenly spaced rows, no more than ``most`` of them."""
    return rows[:: max(-(-len(rows) // most), 1)]


def stratified_counts(counts: Ints, size: int) -> Ints:
    """How many rows of each class to take, for a subsample of about ``size`` rows.

    Each class first gets a minimum of up to 50 rows, so that a rare class is not lost. The rest
    of the subsample takes the same fraction of every class's remaining rows.
    """
    if size >= counts.sum():
        return counts
    floor = np.minimum(counts, max(min(_MINIMUM_PER_CLASS, size // len(counts) // 2), 1))
    share = max(size - floor.sum(), 0) / max((counts - floor).sum(), 1)
    return floor + ((counts - floor) * share).astype(int)


def own_random_state(seed: Seed) -> np.random.RandomState:
    """As ``check_random_state``, but None gives a new generator and not NumPy's global one."""
    return np.random.RandomState() if seed is None else check_random_state(seed)
