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
from skhsi._utils.typing import Floats, Ints

# Up to this many columns at an end of the bands are strays, if they are years or lie beyond a jump.
_MAX_STRAY_COLUMNS = 5
# A step is a jump if it exceeds this many usual steps, or a tenth of the whole range.
_JUMP_IN_STEPS = 50

_QUANTITY = r"wave ?(?:len|num)\w*|wellen\w+|longueur(?: d onde)?|lambda|λ|raman ?shift\w*"
_ABBREVIATION = r"waves?|wv?l|wn"
# Words that may stand beside a unit in a heading, as in "x / cm-1".
_FILLERS = {"x", "xunits", "shift", "sample", "id"}


class BandOptions(NamedTuple):
    """The user's options about a table's bands, and the search for the bands that they steer."""

    band_columns: str | Sequence[str] | None = None
    unit: str | None = None

    def bands(self, names: list[str], *headings: str) -> Family | None:
        """Find the bands among a row's cells. The first cell or a heading may give their unit."""
        stated = stated_unit(*names[:1], *headings)
        if self.band_columns is None:
            return _chosen_family(families(names, self.unit, stated))
        if (positions := self._named_positions(names)) is None:
            return None
        chosen = [names[i] for i in positions]
        # Try the names as they are, and then without their common prefix, whose digits (the 2 in
        # S2_490) are not part of a wavelength. If neither parses, the bands are just numbered.
        agreeing = takewhile(lambda letters: len(set(letters)) == 1, zip(*chosen, strict=False))
        shared = "".join(letters[0] for letters in agreeing).rstrip("0123456789.,")
        for spelling in chosen, [name.removeprefix(shared) for name in chosen]:
            for family in families(spelling, self.unit, stated)[:1]:
                if len(family.positions) == len(chosen):
                    return family._replace(positions=positions)
        return Family(positions, np.arange(1.0, len(chosen) + 1), None, chosen[0])

    def check(self, path: Path, names: list[str], bands: Family, others: list[int]) -> None:
        """Refuse a column that may or may not be a band.

        ``others`` are the positions of the columns that are not bands, and are not wholly empty.
        """
        if self.band_columns is not None:
            return
        spectral = set(bands.positions.tolist())
        for column in others:
            band_neighbours = [column - 1 in spectral, column + 1 in spectral]
            lost_its_name = column > 0 and not names[column]  # A first column is often unnamed.
            if all(band_neighbours) or (any(band_neighbours) and lost_its_name):
                raise ValueError(
                    f"{path}: column {column + 1} stands among the spectra, but its name "
                    f"{names[column]!r} is not a wavelength. Rename it or move it, or name the "
                    "bands with `band_columns`."
                )
        core = _without_strays(bands)
        if len(strays := np.setdiff1d(bands.positions, core)):
            raise ValueError(
                f"{path}: column {names[strays[0]]} is named like a wavelength, but stands apart "
                "from the spectra. Name the first and the last band, as in "
                f"`band_columns='{names[core[0]]}:{names[core[-1]]}'`."
            )

    def what_is_missing(self) -> str:
        """The end of the sentence "FILE has ...", for a table in which no bands were found."""
        if self.band_columns is not None:
            return f"no row with the columns {', '.join(self._items)}, which `band_columns` names."
        return (
            "no row that names wavelengths (such as 500, X500, Wave_500 or 0.5 µm) or numbers the "
            "bands, and no column of wavelengths. You can name the bands with `band_columns`, the "
            "header's line with `header_row` (0 if there is none), and a unit such as cm-1 with "
            "`unit`. Cells must be separated by commas, semicolons, tabs or spaces, and numbers "
            "must have no thousands separator."
        )

    @property
    def _items(self) -> list[str]:
        given = self.band_columns
        return [given] if isinstance(given, str) else list(map(str, () if given is None else given))

    def _named_positions(self, names: list[str]) -> Ints | None:
        """The columns that ``band_columns`` names, or None if one of its items is not there.

        An item is a name, a range FIRST:LAST or a pattern with *.
        """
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


def _chosen_family(found: list[Family]) -> Family | None:
    """Choose the family that is the bands. Wavelengths beat a short count, such as V1 to V3."""
    with_axis = [family for family in found if family.axis]
    if with_axis and (found[0].axis or len(found[0].positions) < LONG_COUNT):
        found = with_axis
    return only_family(found) if found else None


def _without_strays(bands: Family) -> Ints:
    """The bands' positions, without any strays: columns such as 2023 that only look like bands."""
    adjacent = np.diff(bands.positions) == 1
    has_neighbour = np.append(adjacent, False) | np.append(False, adjacent)
    # If no three bands stand together, they alternate with other columns, and none is isolated.
    are_scattered = ~(adjacent[1:] & adjacent[:-1]).any()
    kept = has_neighbour | are_scattered

    # Split the remaining numbers into runs, wherever a step differs from the usual one nearby.
    numbers = bands.numbers[kept]
    steps = np.diff(numbers)
    nearby = pd.Series(np.abs(steps)).rolling(7, center=True, min_periods=1).median().to_numpy()
    usual = np.sign(np.median(steps)) * nearby
    rounding = 0 if (numbers % 1).any() else 1
    breaks = np.abs(steps - usual) > np.maximum(np.abs(usual) / 2, rounding)
    runs = np.split(np.arange(len(numbers)), np.flatnonzero(breaks) + 1)

    # A spectrometer's table may lack some noisy bands near an end, but its wavelengths do not jump
    # far or turn back. Those of a sensor with a few irregular bands may.
    is_spectrometer = bool(bands.axis) and len(numbers) >= MANY_BANDS and breaks.mean() < 0.1
    far = np.abs(steps) > np.minimum(_JUMP_IN_STEPS * np.abs(usual), np.ptp(numbers) / 10)
    jumps = is_spectrometer & (far | (steps * usual < 0))

    def is_stray(run: Ints, beyond_jump: bool) -> bool:
        own = numbers[run]
        years = are_years(own) and not are_years(numbers) and 2 * len(run) < len(numbers)
        if len(run) <= _MAX_STRAY_COLUMNS:
            return years or beyond_jump
        return years and np.ptp(own) < len(run)  # Consecutive years.

    while len(runs) > 1 and is_stray(runs[0], jumps[runs[0][-1]]):
        del runs[0]
    while len(runs) > 1 and is_stray(runs[-1], jumps[runs[-1][0] - 1]):
        del runs[-1]
    return bands.positions[kept][np.concatenate(runs)]


def monotonicity(numbers: Floats) -> float:
    """|fraction of steps up − fraction of steps down|: 1 for sorted numbers, near 0 for noise."""
    return float(abs(np.sign(np.diff(numbers)).mean()))


def is_heading(cell: str) -> bool:
    """Whether a cell names the axis, perhaps among other words. Wave_500 does not: it is a band."""
    words = " ".join(words_beside_unit(cell))
    if re.search(r"\d", spelled_out(cell)):
        # Only a Raman heading may hold a number, which is the laser's wavelength.
        return "shift" in words and unit_in(cell) == RAMAN
    return bool(re.search(rf"{_QUANTITY}|^(?:{_ABBREVIATION})\b", words)) or names_only_axis(cell)


def names_only_axis(cell: str) -> bool:
    """Whether a cell holds nothing but the axis's quantity, its unit or both."""
    words = " ".join(words_beside_unit(cell))
    if re.search(r"\d", spelled_out(cell)):
        return False
    with_unit = unit_in(cell) is not None and set(words.split()) <= _FILLERS
    return with_unit or bool(re.fullmatch(f"{_QUANTITY}|{_ABBREVIATION}", words))


def stated_unit(*headings: str) -> str | None:
    """The unit that the headings among these cells state, when they are read together."""
    return unit_in(" ".join(filter(is_heading, headings)))
