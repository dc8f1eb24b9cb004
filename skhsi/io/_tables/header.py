"""Which columns of a header are the bands, and which cells name the spectral axis.

A "family" is a set of column names that differ only in a number, such as X500, X510 and X520. A
"heading" is a cell that names the axis or its unit, such as "Wavelength (nm)".
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhsi._spectral.units import MANY_BANDS, RAMAN, spelled_out, unit_in, words_beside_unit
from skhsi._spectral.wavelengths import LONG_COUNT, Family, are_years, families, only_family
from skhsi._utils.text import plain
from skhsi._utils.typing import Ints

_FEW = 5  # Columns.
_LEAP = 50  # Steps.

_QUANTITY = r"wave ?(?:len|num)\w*|wellen\w+|longueur(?: d onde)?|lambda|λ|raman ?shift\w*"
_FILLERS = {"x", "xunits", "shift", "sample", "id"}
_SHORT = r"waves?|wv?l|wn"


class Naming(NamedTuple):
    """What the user says of a table's bands."""

    band_columns: str | Sequence[str] | None = None
    unit: str | None = None

    def bands(self, names: list[str], *headings: str) -> Family | None:
        """The bands among these names. The first name, or a heading, may give their unit."""
        stated = stated_unit(*names[:1], *headings)
        if self.band_columns is None:
            return _only(families(names, self.unit, stated))
        if (positions := self._positions(names)) is None:
            return None
        chosen = [names[i] for i in positions]
        # Any digits that all names start with, as in S2_490, are no part of their numbers.
        agreeing = takewhile(lambda letters: len(set(letters)) == 1, zip(*chosen, strict=False))
        shared = "".join(letters[0] for letters in agreeing).rstrip("0123456789.,")
        for spelling in chosen, [name.removeprefix(shared) for name in chosen]:
            for family in families(spelling, self.unit, stated)[:1]:
                if len(family.positions) == len(chosen):
                    return family._replace(positions=positions)
        return Family(positions, np.arange(1.0, len(chosen) + 1), None, chosen[0])

    def check(self, path: Path, names: list[str], bands: Family, others: list[int]) -> None:
        """Refuse a column that may or may not be a band. ``others`` are those that hold any."""
        if self.band_columns is not None:
            return
        spectral = set(bands.positions.tolist())
        for column in others:
            beside = [column - 1 in spectral, column + 1 in spectral]
            # The first column is often an index without a name.
            if all(beside) or (any(beside) and column and not names[column]):
                raise ValueError(
                    f"{path}: column {column + 1} stands among the spectra, but its name "
                    f"{names[column]!r} is not a wavelength. Rename it or move it, or name the "
                    "bands with `band_columns`."
                )
        core = _core(bands)
        if len(strays := np.setdiff1d(bands.positions, core)):
            raise ValueError(
                f"{path}: column {names[strays[0]]} is named like a wavelength, but stands apart "
                "from the spectra. Name the first and the last band, as in "
                f"`band_columns='{names[core[0]]}:{names[core[-1]]}'`."
            )

    def missing(self) -> str:
        """What a table lacks in which no row has the bands."""
        if self.band_columns is not None:
            return f"no row with the columns {', '.join(self._items)}, which `band_columns` names."
        return (
            "no row that names wavelengths, such as 500, X500, Wave_500 or 0.5 µm, or counts "
            "bands, and none run down a column. Name the bands with `band_columns`, their line "
            "with `header_row` (0 for none), and cm-1 with `unit`. Cells need commas, semicolons, "
            "tabs or spaces between them, and numbers no thousands separator."
        )

    @property
    def _items(self) -> list[str]:
        given = self.band_columns
        return [given] if isinstance(given, str) else list(map(str, () if given is None else given))

    def _positions(self, names: list[str]) -> Ints | None:
        """Each item is a name, a range FIRST:LAST or a pattern with *."""
        own, found = list(map(plain, names)), set()
        for item in map(plain, self._items):
            first, _, last = (end.strip() for end in item.partition(":"))
            if item in own:
                found.add(own.index(item))
            elif last and first in own and last in own[(start := own.index(first)) :]:
                found.update(i for i in range(start, own.index(last, start) + 1) if own[i])
            elif "*" in item and (alike := [i for i, n in enumerate(own) if fnmatchcase(n, item)]):
                found.update(i for i in alike if own[i])
            else:
                return None
        return np.array(sorted(found), dtype=np.intp) if found else None


def _only(found: list[Family]) -> Family | None:
    """The family that is the bands. A short count, such as V1 to V3, yields to wavelengths."""
    with_axis = [family for family in found if family.axis]
    if with_axis and (found[0].axis or len(found[0].positions) < LONG_COUNT):
        found = with_axis
    return only_family(found) if found else None


def _core(bands: Family) -> Ints:
    """The positions, less those of a few columns that do not continue the others."""
    beside = np.diff(bands.positions) == 1
    kept = np.append(beside, False) | np.append(False, beside) | ~(beside[1:] & beside[:-1]).any()
    numbers = bands.numbers[kept]
    steps = np.diff(numbers)
    nearby = pd.Series(np.abs(steps)).rolling(7, center=True, min_periods=1).median().to_numpy()
    usual = np.sign(np.median(steps)) * nearby
    rounding = 0 if (numbers % 1).any() else 1
    breaks = np.abs(steps - usual) > np.maximum(np.abs(usual) / 2, rounding)
    # A spectrometer's table may lack some noisy bands near an end, but it does not leap or turn.
    far = np.abs(steps) > np.minimum(_LEAP * np.abs(usual), np.ptp(numbers) / 10)
    dense = bool(bands.axis) and len(numbers) >= MANY_BANDS and breaks.mean() < 0.1
    leaps = dense & (far | (steps * usual < 0))

    def is_stray(run: Ints, leap: bool) -> bool:
        own = numbers[run]
        years = are_years(own) and not are_years(numbers) and 2 * len(run) < len(numbers)
        return years or leap if len(run) <= _FEW else years and np.ptp(own) < len(run)

    runs = np.split(np.arange(len(numbers)), np.flatnonzero(breaks) + 1)
    while len(runs) > 1 and is_stray(runs[0], leaps[runs[0][-1]]):
        del runs[0]
    while len(runs) > 1 and is_stray(runs[-1], leaps[runs[-1][0] - 1]):
        del runs[-1]
    return bands.positions[kept][np.concatenate(runs)]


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
