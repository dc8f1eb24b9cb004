"""The units of a spectral axis.

Wavelengths and wavenumbers are both stored in nm, and are shown in the unit that they came in. A
Raman shift cannot be converted without the laser's wavelength, so it is stored in cm⁻¹. Numbers of
unknown unit are stored as they are.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skhsi._utils.text import plain
from skhsi._utils.typing import Floats

NM, MICRONS, WAVENUMBER, RAMAN, UNKNOWN = "nm", "um", "cm-1", "raman", "unknown"
#: A wavelength without a unit is in µm below this, and in nm from here on. Few spectra reach
#: below 100 nm or above 100 µm.
DIVIDE = 100
#: A sensor with fewer bands than this is multispectral, and may have thermal bands past 3,000 nm.
MANY_BANDS = 20
# Spectrometers that report nm usually end near 2,500. Larger numbers are as likely to be in cm⁻¹.
_SURELY_NM = 3000
# Only this many characters of a name are examined. While a table's separator is being sought, its
# whole line can be one name.
_LONGEST_NAME = 120

# The spellings of cm⁻¹: cm-1, cm^-1, cm^{-1}, cm.1 (as R writes it), 1/cm and /cm.
_PER_CM = re.compile(
    r"(?:(?:/\s?)?cm\s?(?:\^[{(]?)?[-−–.]\s?1[})]?|(?:(?<![\d.,])1\s?)?/\s?cm)(?![\d^])"
)
_SYMBOLS = {
    WAVENUMBER: "percm",
    NM: r"nm|nanomet(?:er|re)s?",
    MICRONS: r"[uμ]m|microns?|micromet(?:er|re)s?",
}
_SHOWN = {NM: "nm", MICRONS: "µm", WAVENUMBER: "cm-1", RAMAN: "cm-1", UNKNOWN: ""}
_QUANTITIES = {WAVENUMBER: "Wavenumber", RAMAN: "Raman shift", UNKNOWN: "Position"}
_AXIS_NAME = r"wave ?(?:len|num)\w*|wellen\w+|longueur(?: d onde)?|lambda|λ|raman ?shift\w*"
_ABBREVIATION = r"waves?|wv?l|wn"
# Words that may stand beside a unit in a heading, as in "x / cm-1".
_FILLERS = {"x", "xunits", "shift", "sample", "id"}


class Axis(NamedTuple):
    """The bands' positions, in nm if they can be converted, and the unit to show them in."""

    wavelengths: Floats
    unit: str


def spelled_out(text: Any) -> str:
    """Normalised text in which cm⁻¹ is spelled "percm", so that its 1 is not read as a number."""
    return _PER_CM.sub(" percm ", plain(str(text)[:_LONGEST_NAME])).strip()


def words_beside_unit(text: str) -> list[str]:
    """The words of a text, except those that name a unit."""
    return [word for word in _words(text) if not re.fullmatch("|".join(_SYMBOLS.values()), word)]


def unit_in(text: Any) -> str | None:
    """The unit that a heading names, if any.

    A unit's symbol overrides the quantity's name, since people mix up wavelength and wavenumber.

    >>> unit_in("Raman shift (1/cm)"), unit_in("Wavelength [cm⁻¹]"), unit_in("Wavelength")
    ('raman', 'cm-1', None)
    """
    words = _words(text)
    symbol = next(
        (unit for unit, form in _SYMBOLS.items() if any(re.fullmatch(form, w) for w in words)), None
    )
    joined = "".join(words)
    if "ramanshift" in joined or ("raman" in words and symbol in (None, WAVENUMBER)):
        return RAMAN
    if symbol == WAVENUMBER and "shift" in words:
        return RAMAN
    return symbol or (WAVENUMBER if re.search("wavenumber|wellenzahl|^wn$", joined) else None)


def is_heading(cell: str) -> bool:
    """Whether a cell names the axis, as "Wavelength (nm)" does. Wave_500 does not: it is a band."""
    if re.search(r"\d", text := spelled_out(cell)):
        # Only a Raman heading may hold a number, which is the laser's wavelength.
        return "shift" in text and unit_in(cell) == RAMAN
    words = " ".join(words_beside_unit(cell))
    return bool(re.search(rf"{_AXIS_NAME}|^(?:{_ABBREVIATION})\b", words)) or names_only_axis(cell)


def names_only_axis(cell: str) -> bool:
    """Whether a cell holds nothing but the axis's quantity, its unit or both."""
    if re.search(r"\d", spelled_out(cell)):
        return False
    words = " ".join(words_beside_unit(cell))
    with_unit = unit_in(cell) is not None and set(words.split()) <= _FILLERS
    return with_unit or bool(re.fullmatch(f"{_AXIS_NAME}|{_ABBREVIATION}", words))


def stated_unit(*headings: str) -> str | None:
    """The unit that these cells state together. Only cells that name the axis are read."""
    return unit_in(" ".join(filter(is_heading, headings)))


def checked_unit(unit: str | None) -> str | None:
    """Check a unit that the user gives, and return its standard spelling."""
    if unit is None or unit == UNKNOWN:
        return unit
    if (found := unit_in(unit)) is None:
        raise ValueError(f"`unit` must be nm, um, cm-1 or raman; got {unit!r}.")
    return found


def axis_of(values: ArrayLike, unit: str | None = None) -> Axis:
    """Convert numbers to an axis. Without a unit, they are in µm if below 100, and else in nm."""
    numbers, unit = np.asarray(values, dtype=np.float64), checked_unit(unit)
    if unit in (RAMAN, UNKNOWN):
        if not np.isfinite(numbers).all():
            raise ValueError("The bands' positions hold NaN or infinity.")
        return Axis(numbers, unit)
    if unit != WAVENUMBER:
        return Axis(np.round(numbers * nanometres_per_unit(numbers, unit), 6), unit or NM)
    if not ((numbers > 0) & (numbers <= 1e7 / DIVIDE)).all():
        raise ValueError(
            f"Wavenumbers from {numbers.min():g} to {numbers.max():g} cm-1 are outside the optical "
            "range. For Raman shifts, give `unit='raman'`."
        )
    return Axis(np.round(1e7 / numbers, 6), unit)


def could_be_wavenumbers(numbers: Floats) -> bool:
    """Whether numbers without a unit are as likely to be in cm⁻¹ as in nm."""
    return len(numbers) >= MANY_BANDS and bool(numbers.max() > _SURELY_NM)


def nanometres_per_unit(values: Floats, unit: str | None = None) -> float:
    """The factor that turns wavelengths in nm or µm into nm. Without a unit, their size decides."""
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError("Wavelengths must be positive numbers.")
    span = f"{values.min():g} to {values.max():g}"
    if values.min() < DIVIDE <= values.max():
        # An axis with a stated unit may cross 100. A gap of a factor of two suggests mixed units.
        if unit and np.diff(np.log(np.sort(values))).max() < np.log(2):
            return 1000.0 if unit == MICRONS else 1.0
        raise ValueError(f"Wavelengths from {span} are neither all nm nor all µm.")
    factor, by_size = (1000.0, MICRONS) if values.max() < DIVIDE else (1.0, NM)
    if unit not in (None, by_size):
        raise ValueError(f"Wavelengths from {span} {unit} are outside the optical range.")
    return factor


def in_unit(wavelengths: Floats, unit: str) -> Floats:
    """Convert an axis's wavelengths back to the unit that they came in."""
    if unit == WAVENUMBER:
        return 1e7 / wavelengths
    return wavelengths / 1000 if unit == MICRONS else wavelengths


def held_widths(widths: Floats, numbers: Floats, unit: str) -> Floats:
    """Convert the widths of bands to the unit in which :func:`axis_of` stores their positions.

    ``numbers`` are the positions of the bands. They and the ``widths`` are given in ``unit``.
    For wavenumbers ν, λ = 10⁷ / ν, and so Δλ = 10⁷ Δν / ν².
    """
    if unit == WAVENUMBER:
        return widths * 1e7 / numbers**2
    return widths if unit in (RAMAN, UNKNOWN) else widths * nanometres_per_unit(numbers)


def unit_of(estimator: Any) -> str:
    """The unit to show a fitted estimator's wavelengths in. It is nm if it records none."""
    return getattr(estimator, "unit_", NM)


def check_optical(unit: str, purpose: str, name: str) -> None:
    """Refuse Raman shifts or an unknown unit, where ``purpose`` needs true wavelengths."""
    if unit == RAMAN:
        raise ValueError(f"{purpose} needs wavelengths, but {name} has Raman shifts.")
    if unit == UNKNOWN:
        raise ValueError(
            f"{purpose} needs wavelengths, but the bands of {name} may be in nm or cm-1. Say which "
            "with `unit`."
        )


def check_comparable(one: Axis, name: str, other: Axis, other_name: str) -> None:
    """Refuse two axes whose units cannot be converted into each other."""
    units = {one.unit, other.unit}
    if len(units) == 1 or units <= {NM, MICRONS, WAVENUMBER}:
        return
    # Numbers without a unit that reach past 3,000 may well be nm, if an axis in nm does so too.
    if units == {NM, UNKNOWN} and all(could_be_wavenumbers(a.wavelengths) for a in (one, other)):
        return
    raise ValueError(
        f"The bands of {name} ({describe(*one)}) cannot be compared with those of {other_name} "
        f"({describe(*other)}). Say what each file's numbers are with `unit`: nm, cm-1 or raman."
    )


def amount(value: float, unit: str) -> str:
    """A step or a width as text, such as "10 nm"."""
    return f"{value:.3g} {_SHOWN[unit]}".strip()


def axis_label(unit: str) -> str:
    """The label of a plot's x axis, such as "Wavelength (nm)"."""
    symbol = _SHOWN[unit].replace("-1", "⁻¹") or "unit not given"
    return f"{_QUANTITIES.get(unit, 'Wavelength')} ({symbol})"


def describe(wavelengths: Floats, unit: str, chosen: Any = None) -> str:
    """The bands as text, with a range for adjacent ones, as in "1350–1450, 2400 nm".

    ``chosen`` is a mask of the bands to describe. By default all are described.
    """
    numbers = in_unit(wavelengths, unit)
    order = np.argsort(numbers, kind="stable")
    marked = np.ones(len(order), bool) if chosen is None else np.asarray(chosen)[order]
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    ends = [(numbers[order[start]], numbers[order[stop - 1]]) for start, stop in edges]
    runs = [f"{low:g}" if low == high else f"{low:g}–{high:g}" for low, high in ends]
    ending = {RAMAN: "cm-1 of Raman shift", UNKNOWN: "in a unit not given"}.get(unit, _SHOWN[unit])
    return f"{', '.join([*runs[:6], '...'] if len(runs) > 6 else runs)} {ending}"


def _words(text: Any) -> list[str]:
    return re.findall(r"[^\W\d_]+", spelled_out(text))
