"""Statistics that a few wild values do not move."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skhsi._utils.typing import Bools, Floats


def beyond_a_gap(sizes: Floats, least: float, ratio: float, most: int) -> Bools:
    """The largest sizes, if all are above ``least`` and ``ratio`` times any other.

    They are as many as can be, up to ``most``.
    """
    ranked = np.sort(sizes)[::-1][: most + 1]
    gaps = np.flatnonzero(ranked[:-1] > np.maximum(least, ratio * ranked[1:]))
    return sizes >= (ranked[gaps[-1]] if len(gaps) else np.inf)


def running_median(values: Floats, size: int) -> Floats:
    """The median of an odd number of neighbours, mirrored at the ends.

    SciPy's filter corrupts memory in release 1.15, and errs on short input in later ones.
    """
    return np.median(sliding_window_view(np.pad(values, size // 2, "reflect"), size), axis=1)
