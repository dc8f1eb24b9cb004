"""Telling a few wild values from the long tail of the rest."""

import numpy as np

from skhsi._utils.typing import Bools, Floats


def beyond_a_gap(sizes: Floats, least: float, ratio: float, most: int) -> Bools:
    """The largest sizes, if all are above ``least`` and ``ratio`` times any other.

    They are as many as can be, up to ``most``.
    """
    ranked = np.sort(sizes)[::-1][: most + 1]
    gaps = np.flatnonzero(ranked[:-1] > np.maximum(least, ratio * ranked[1:]))
    return sizes >= (ranked[gaps[-1]] if len(gaps) else np.inf)
