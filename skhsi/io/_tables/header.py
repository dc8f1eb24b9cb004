"""Which columns of a header are the bands. A "family" is a set of names like X500, X510, X520."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._spectral.units import MANY_BANDS, Axis, stated_unit
from skhsi._spectral.wavelengths import LONG_COUNT, Family, are_years, families, only_family
from skhsi._utils.log import listed, note
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats, Ints

_MAX_STRAY_COLUMNS = 5


class BandOptions(NamedTuple):
    """The user's options about a table's bands, and the search for the bands that they steer."""

    band_columns: Sequence[str] = ()
    unit: str | None = None

    def bands(self, names: list[str], *headings: str) -> Family | None:
        """Find the bands among a row's cells. The first cell or a heading may give their unit."""
        stated = stated_unit(*names[:1], *headings)
        if not self.band_columns:
            found = families(names, self.unit, stated)
            # Wavelengths beat a short count, such as V1 to V3.
            if found and (found[0].axis or len(found[0].positions) < LONG_COUNT):
                found = [family for family in found if family.axis] or found
            return only_family(found) if found else None
        if not len(positions := self.named_positions(names)):
            return None
        chosen = [names[i] for i in positions]
        # Try the names as they are, and then without their common prefix, whose digits (the 2 in
        # S2_490) are not part of a wavelength. If neither parses, the bands are just numbered.
        agreeing = takewhile(lambda letters: len(set(letters)) == 1, zip(*chosen, strict=False))
        prefix = "".join(letters[0] for letters in agreeing).rstrip("0123456789.,")
        for spelling in chosen, [name.removeprefix(prefix) for name in chosen]:
            found = families(spelling, self.unit, stated)
            axes = [family.axis for family in found if family.axis]
            if sum(len(axis.wavelengths) for axis in axes) == len(chosen):
                order = np.concatenate([f.positions for f in found if f.axis]).argsort()
                joined = np.concatenate([axis.wavelengths for axis in axes])[order]
                return Family(positions, joined, Axis(joined, axes[0].unit), chosen[0])
        return Family(positions, np.arange(1.0, len(chosen) + 1), None, chosen[0])

    def check(self, path: Path, names: list[str], bands: Family, others: list[int]) -> None:
        """Refuse a column that may or may not be a band. ``others`` are those that are not."""
        if self.band_columns:
            return
        for column in others:
            band_neighbours = np.isin([column - 1, column + 1], bands.positions)
            lost_its_name = column > 0 and not names[column]  # A first column is often unnamed.
            if all(band_neighbours) or (any(band_neighbours) and lost_its_name):
                raise ValueError(
                    f"{path}: column {column + 1} stands among the spectra, but its name "
                    f"{names[column]!r} is not a wavelength. Rename it or move it, or leave it "
                    "out of `band_columns`."
                )
        core = _without_strays(bands)
        if len(strays := np.setdiff1d(bands.positions, core)):
            raise ValueError(
                f"{path}: column {names[strays[0]]} is named like a wavelength, but stands apart "
                "from the spectra. Name the first and the last band, as in "
                f"`band_columns='{names[core[0]]}:{names[core[-1]]}'`."
            )
        alike = [
            names[i]
            for family in families(names, self.unit)[1:]
            for i in family.positions
            if i in others
        ]
        if alike:
            note(f"{path}: {listed(alike)} are not taken as bands. `band_columns` can add them.")

    def named_positions(self, names: list[str]) -> Ints:
        """The columns that ``band_columns`` names, or none if one of its items is not there.

        An item is a name, a range FIRST:LAST or a pattern with *.
        """
        own, found = list(map(plain, names)), set()
        for item in map(plain, self.band_columns):
            first, _, last = (end.strip() for end in item.partition(":"))
            if item in own:
                found.add(own.index(item))
            elif last and first in own and last in own[(start := own.index(first)) :]:
                found.update(range(start, own.index(last, start) + 1))
            elif "*" in item and (alike := [i for i, n in enumerate(own) if fnmatchcase(n, item)]):
                found.update(alike)
            else:
                return np.array([], np.intp)
        return np.array(sorted(i for i in found if own[i]), np.intp)


def _without_strays(bands: Family) -> Ints:
    """The bands' positions, without the columns such as 2023 that only look like bands.

    Those have other columns on both sides, or stand at an end beyond a jump in the numbers.
    """
    adjacent = np.diff(bands.positions) == 1
    # If no three bands stand together, they alternate with other columns, and none is isolated.
    kept = np.r_[adjacent, False] | np.r_[False, adjacent] | ~(adjacent[1:] & adjacent[:-1]).any()
    positions, numbers = bands.positions[kept], bands.numbers[kept]
    for _ in range(2):  # Each pass examines one end, and turns the bands round.
        n_strays = _n_strays_at_start(numbers, bands.axis is not None)
        positions, numbers = positions[n_strays:][::-1], numbers[n_strays:][::-1]
    return positions


def _n_strays_at_start(numbers: Floats, are_wavelengths: bool) -> int:
    steps = np.diff(numbers) / (np.median(np.diff(numbers)) or 1)  # In usual steps.
    is_spectrometer = are_wavelengths and len(numbers) >= MANY_BANDS
    for n in range(min(len(numbers) // 2, 30), 0, -1):
        is_jump = steps[n - 1] < 0 or steps[n - 1] > min(50, len(numbers) / 3)
        if is_spectrometer and is_jump and n <= _MAX_STRAY_COLUMNS:
            return n
        if abs(steps[n - 1] - 1) > 1 and are_years(numbers[:n]) and np.ptp(numbers[:n]) < 2 * n:
            return n
    return 0
