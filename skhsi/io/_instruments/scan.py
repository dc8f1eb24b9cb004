"""What every reader of an instrument file returns, and the steps that several of them share."""

import re
from typing import NamedTuple

import numpy as np

from skhsi._spectral.units import DIVIDE, MICRONS, UNKNOWN, Axis, axis_of
from skhsi._spectral.wavelengths import bare_axis
from skhsi._utils.typing import Floats

REFLECTANCE, TRANSMITTANCE, ABSORBANCE = "reflectance", "transmittance", "absorbance"
KUBELKA_MUNK, INTENSITY, COUNTS = "Kubelka-Munk units", "intensity", "counts"
RATIO = "sample over reference"  # Either reflectance or transmittance.
DERIVATIVE = "a derivative"

# The first pattern that a label holds decides, so that log(1/reflectance) is absorbance.
_QUANTITY_WORDS = {
    r"deriv": DERIVATIVE,
    r"kubelka": KUBELKA_MUNK,
    r"absorb|\babs\b|\blog|^a$": ABSORBANCE,
    r"\brefl|% ?r\b": REFLECTANCE,
    r"transmi|% ?t\b": TRANSMITTANCE,
    r"radiance": "radiance",
    r"\bcounts\b": COUNTS,
    r"arbitrary|intensity": INTENSITY,
}
#: How exports name the three readings from which a ratio is computed.
READINGS = {"sample": "sample|target", "dark": "dark", "reference": "reference|ref|white"}


class Scan(NamedTuple):
    """The spectra of one file.

    Attributes
    ----------
    axis : Axis
    values : ndarray of shape (n_bands,) or (n_spectra, n_bands)
    quantity : str or None
        What was measured, such as reflectance or counts, if the file says.
    scale : float or None
        The value of a perfect reflector, if the file says.
    exposure : str or None
        The integration time as the file states it, if the values may depend on it.
    """

    axis: Axis
    values: Floats
    quantity: str | None
    scale: float | None = None
    exposure: str | None = None


class UnsupportedError(ValueError):
    """A file is sound, but holds nothing that skhsi reads. The text follows the file's name."""


def quantity_in(label: str) -> str | None:
    """The quantity that a label such as "Reflectance (%)" names, if any."""
    label = label.strip().lower()
    return next((own for words, own in _QUANTITY_WORDS.items() if re.search(words, label)), None)


def stated_axis(numbers: Floats, unit: str | None) -> Axis:
    """The axis in a file's unit. If the numbers cannot be in it, `unit` may name another later."""
    try:
        if unit or numbers.max() < DIVIDE:
            return axis_of(numbers, unit or MICRONS)
        return bare_axis(numbers)
    except ValueError:
        return axis_of(numbers, UNKNOWN)


def ratio(target: Floats, reference: Floats) -> Floats:
    """Target / reference, with NaN where the reference is zero."""
    return target / np.where(reference == 0, np.nan, reference)


def ratio_scan(axis: Axis, target: Floats, reference: Floats, quantity: str | None) -> Scan:
    """Target / reference, or −log₁₀ of that if the file's quantity is absorbance."""
    values = ratio(target, reference)
    if quantity == ABSORBANCE:
        return Scan(axis, -np.log10(np.where(values > 0, values, np.nan)), quantity)
    return Scan(axis, values, quantity if quantity in (REFLECTANCE, TRANSMITTANCE) else RATIO, 1.0)


def scan_of_readings(axis: Axis, readings: dict[str, Floats], quantity: str | None) -> Scan:
    """(sample − dark) / (reference − dark), or the counts sample − dark without a reference."""
    dark = readings.get("dark", 0)
    if not np.any(readings.get("reference", 0)):
        return Scan(axis, readings["sample"] - dark, COUNTS)
    return ratio_scan(axis, readings["sample"] - dark, readings["reference"] - dark, quantity)
