"""Random numbers that leave numpy's global generator alone."""

import numpy as np
from sklearn.utils import check_random_state

from skhsi._utils.typing import Seed


def own_random_state(seed: Seed) -> np.random.RandomState:
    """As ``check_random_state``, but None gives a fresh generator."""
    return np.random.RandomState() if seed is None else check_random_state(seed)
