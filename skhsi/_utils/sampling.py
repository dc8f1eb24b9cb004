"""Taking a part of many rows."""

from typing import Any

import numpy as np

from skhsi._utils.typing import Ints

_KEPT_OF_A_RARE_CLASS = 50


def thinned(rows: Any, most: int) -> Any:
    """Evenly spaced rows, no more than ``most`` of them."""
    return rows[:: max(-(-len(rows) // most), 1)]


def stratified_counts(counts: Ints, size: int) -> Ints:
    """How many of each class make about ``size``: an equal share, but more of a rare class."""
    if size >= counts.sum():
        return counts
    floor = np.minimum(counts, max(min(_KEPT_OF_A_RARE_CLASS, size // len(counts) // 2), 1))
    share = max(size - floor.sum(), 0) / max((counts - floor).sum(), 1)
    return floor + ((counts - floor) * share).astype(int)
