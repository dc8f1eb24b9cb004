"""What the reader of each format gives."""

from typing import NamedTuple

import numpy as np

from skhsi._spectral.units import Axis
from skhsi._utils.typing import Floats

REFLECTANCE, TRANSMITTANCE, ABSORBANCE = "reflectance", "transmittance", "absorbance"
KUBELKA_MUNK, INTENSITY, COUNTS = "Kubelka-Munk units", "intensity", "counts"


class Scan(NamedTuple):
    """One file's spectra, of shape (n_bands,) or (n, n_bands).

    ``scale`` is the value of a perfect reflector, if the format settles it.
    """

    axis: Axis
    values: Floats
    quantity: str
    scale: float | None = None


def ratio(target: Floats, reference: Floats) -> Floats:
    """Target over reference, and NaN where the reference saw nothing."""
    return target / np.where(reference == 0, np.nan, reference)
