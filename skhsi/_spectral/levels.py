"""How large the values of some spectra are, which tells what scale they could be on."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.typing import Floats

# Shade, water and canopies differ from leaves by up to this; most units differ by ten or more.
TOLERANCE = 4.0
MOST_REFLECTANCE = 1.5
_PAST_PERCENT = 110.0


class Levels(NamedTuple):
    """The mean absolute value of a dark, a typical and a bright spectrum, and the typical peak."""

    dark: float
    typical: float
    bright: float
    peak: float
    are_bytes: bool | None  # Whole numbers from 0 to 255. None if that is not known.

    @classmethod
    def of(cls, spectra: Floats) -> "Levels":
        means = np.abs(spectra).mean(axis=1)
        dark, typical, bright = np.quantile(means, [0.02, 0.5, 0.98]).tolist()
        peak = np.quantile(np.median(spectra, axis=0), 0.98)
        are_bytes = 0 <= spectra.min() <= spectra.max() <= 255 and not (spectra % 1).any()
        return cls(dark, typical, bright, float(peak), bool(are_bytes))

    def compatible(self, new: "Levels", factor: float, tolerance: float = TOLERANCE) -> bool:
        """Whether new spectra times ``factor`` could be on this scale."""
        not_too_bright = new.typical * factor <= self.bright * tolerance
        return not_too_bright and new.bright * factor >= self.dark / tolerance

    def prefers(self, new: "Levels", rival: float, factor: float) -> bool:
        """Whether new spectra are nearer to these times ``rival`` than times ``factor``."""
        return (new.typical**2 * rival * factor < self.typical**2) == (rival > factor)

    @property
    def could_be_percent(self) -> bool:
        return MOST_REFLECTANCE < self.typical <= 100

    @property
    def could_be_bytes(self) -> bool:
        """Whether values that could be percent are as likely to run from 0 to 255."""
        return bool(self.are_bytes) or self.peak > _PAST_PERCENT

    def __str__(self) -> str:
        return f"about {self.typical:.3g}"
