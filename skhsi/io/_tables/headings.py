"""Cells that say what a table's axis is."""

import re

from skhsi._spectral.units import RAMAN, spelled_out, unit_in, words_beside_unit

_QUANTITY = r"wave ?(?:len|num)\w*|wellen\w+|longueur(?: d onde)?|lambda|λ|raman ?shift\w*"
_FILLERS = {"x", "xunits", "shift", "sample", "id"}
_SHORT = r"waves?|wv?l|wn"


def is_heading(cell: str) -> bool:
    """Whether a cell names the axis, perhaps among other words. Wave_500 is one band."""
    words = " ".join(words_beside_unit(cell))
    if re.search(r"\d", spelled_out(cell)):
        return "shift" in words and unit_in(cell) == RAMAN  # It may give the laser's wavelength.
    return bool(re.search(rf"{_QUANTITY}|^(?:{_SHORT})\b", words)) or names_only_axis(cell)


def names_only_axis(cell: str) -> bool:
    """Whether a cell holds nothing but the axis's quantity, its unit or both."""
    words = " ".join(words_beside_unit(cell))
    if re.search(r"\d", spelled_out(cell)):
        return False
    with_unit = unit_in(cell) is not None and set(words.split()) <= _FILLERS
    return with_unit or bool(re.fullmatch(f"{_QUANTITY}|{_SHORT}", words))


def stated_unit(*headings: str) -> str | None:
    """The unit that the headings among these cells give together."""
    return unit_in(" ".join(filter(is_heading, headings)))
