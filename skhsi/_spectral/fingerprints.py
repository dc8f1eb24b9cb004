"""Digests of spectra that tolerate rounding, by which a model recognises its training spectra."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from sklearn.utils import gen_batches

from skhsi._utils.typing import Bools, Floats

# The rounding error of a value in a file is assumed to be the lesser of these shares of the
# spectra's level and of their standard deviation, but no less than the precision of float32.
_LEVEL_SHARE, _SPREAD_SHARE = 3e-4, 0.02
_FLOAT32_PRECISION = 1e-7
_N_BITS = 128
# The step is five times the rounding error. The worst rounding then flips 12 of the bits on
# average, and fingerprints match if at most 24 differ. Unrelated spectra differ in 64 ± 6 bits,
# and in 24 or fewer with a probability of 2e-13.
_STEP_IN_ROUNDING_ERRORS, _MOST_FLIPPED = 5.0, 24
_PAIRS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Bit j of a spectrum x is ⌊x · r_j / step⌋ mod 2, for a random direction r_j.

    The step is larger than a rounding error, so a rounded copy of a spectrum has mostly the same
    bits. It is far smaller than the differences between spectra, so the bits say nothing of what a
    spectrum looks like.

    Attributes
    ----------
    salt : int
        The seed of the directions.
    step : float
    bits : ndarray of uint8, of shape (n, 16)
    """

    salt: int
    step: float
    bits: np.ndarray

    @classmethod
    def of(cls, X: Floats, rounding: float) -> "Fingerprints":
        """Digest spectra without gaps, whose copies may differ by ``rounding`` in each band."""
        salt, step = salt_of(X) % 2**32, float(_STEP_IN_ROUNDING_ERRORS * rounding) or 1.0
        return cls(salt, step, _bits(X, salt, step))

    def match(self, X: Floats) -> Bools:
        """Which rows equal one of the digested spectra, apart from rounding."""
        known, new = self.bits.view(np.uint64), _bits(X, self.salt, self.step).view(np.uint64)
        found = np.zeros(len(X), dtype=bool)
        for rows in gen_batches(len(X), _PAIRS_AT_ONCE // len(known) + 1):
            flipped = np.bitwise_count(new[rows, None] ^ known).sum(axis=2)
            found[rows] = flipped.min(axis=1) <= _MOST_FLIPPED
        return found


def rounding_of(X: Floats) -> float:
    """The largest rounding error that writing these spectra to a file is assumed to cause."""
    level, spread = np.median(np.abs(X).mean(axis=1)), X.std(axis=0).mean()
    return float(np.clip(_SPREAD_SHARE * spread, _FLOAT32_PRECISION * level, _LEVEL_SHARE * level))


def salt_of(X: Floats) -> int:
    """A hash of the training spectra. It differs between training sets, and repeats with a fit."""
    return int.from_bytes(blake2b(X.sum(axis=1).tobytes(), digest_size=8).digest())


def _bits(X: Floats, salt: int, step: float) -> np.ndarray:
    # NumPy never changes the stream of RandomState, which model files rely on here.
    directions = np.random.RandomState(salt).standard_normal((X.shape[1], _N_BITS))
    return np.packbits(X @ directions / (step * np.sqrt(X.shape[1])) % 2 >= 1, axis=1)
