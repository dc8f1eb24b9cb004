"""The two layouts of a table of spectra, each with a function that finds it and one that reads it.

- Across: the bands run along the header, and each row is a sample.
- Downward: the wavelengths run down a column and each other column is a scan, as spectrometers
  export them.
"""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhsi._spectral.units import MICRONS, NM, UNKNOWN, unit_in
from skhsi._spectral.wavelengths import SHORTEST, Family, named_bands
from skhsi._utils.log import listed, note
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands
from skhsi.io._tables.cells import CellGrid
from skhsi.io._tables.header import (
    BandOptions,
    is_heading,
    monotonicity,
    names_only_axis,
    stated_unit,
)
from skhsi.io._tables.sheet import decimal_mark, is_missing, is_number, parse_numbers, text_columns
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
from skhsi.io._values import is_count

_ROW_REMEDY = (
    "leave out a row that is not a sample with `skip_rows`, or name the bands with `band_columns`"
)

_COLUMN_REMEDY = "leave out a column that is not a scan with `skip_columns`"


class Across(NamedTuple):
    """A header that names the bands. ``position`` is that of its row in ``grid.top``."""

    grid: CellGrid
    position: int
    bands: Family


def find_across(grid: CellGrid, options: BandOptions) -> Across | None:
    """Find the first row that is about as wide as the table, and names bands."""
    for position in grid.wide[:1] if grid.header_is_named else grid.wide:
        cells = grid.top[position][1]
        bands = options.bands(cells, *grid.title_over(position), *_units_under(grid, position))
        is_users_choice = grid.header_is_named or options.band_columns is not None
        is_first = position == grid.wide[0]
        if bands and (is_users_choice or _are_band_names(bands, cells, is_first)):
            return Across(grid, position, bands)
        if 2 * sum(map(is_number, cells)) > grid.widest and not is_users_choice:
            break  # This row is data already, so no header follows.
    return None


def read_across(
    path: Path, header: Across, options: BandOptions, decimal: str | None
) -> SpectralTable:
    """Read the bands' columns as numbers, and keep the other columns as text."""
    grid, position, found = header
    names, spectral = grid.top[position][1], found.positions.tolist()
    lines, cells = grid.body(path, position, spectral[-1])
    if _units_under(grid, position) and len(cells) > 1:
        lines, cells = lines[1:], cells[1:]
    others = sorted(set(range(len(names))) - set(spectral))
    not_empty = [i for i in others if names[i] or any(row[i] for row in cells)]
    options.check(path, names, found, not_empty)
    mark = decimal or decimal_mark(path, (r[i] for r in cells for i in spectral), grid.separator)

    def spectrum(line: int, row: list[str]) -> Floats:
        where, own = f"{path}, line {line}, column ", [row[i] for i in spectral]
        return parse_numbers(own, mark or ".", lambda i: where + names[spectral[i]], _ROW_REMEDY)

    spectra = np.array([spectrum(line, row) for line, row in zip(lines, cells, strict=True)])
    columns = text_columns(names, lines, cells, without=spectral)
    bands = Bands.on(found.axis, len(spectral))
    return SpectralTable(path, columns, mark, grid.separator, spectra, bands, [path])


def _units_under(grid: CellGrid, position: int) -> list[str]:
    """A list of the unit, such as "nm", that most cells of the next row repeat. It may be empty."""
    cells = [cell for _, row in grid.top[position + 1 : position + 2] for cell in row if cell]
    unit = cells[len(cells) // 2] if cells else ""
    most = 2 * cells.count(unit) > grid.width(position)
    return [unit] if most and is_heading(unit) else []


def _are_band_names(bands: Family, cells: list[str], is_first_row: bool) -> bool:
    """Whether a row that parses as wavelengths is a header, and not a spectrum of raw counts.

    Unlike counts, wavelengths are evenly spaced or in order. A row that comes after another wide
    row, which could be the real header, needs stronger evidence.
    """
    if bands.axis is None or not is_number(cells[bands.positions[0]]):
        return True
    steps = np.diff(np.sort(bands.numbers))
    even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.7 and np.median(steps) > 0
    order = monotonicity(bands.numbers)
    if is_first_row:
        return bool(even or order > 0.5)
    return bool(len(steps) > 1 and (even or (order > 0.9 and len(steps) > 20)))


class Downward(NamedTuple):
    """A column of wavelengths, under the header whose row has ``position`` in ``grid.top``.

    ``unit`` is the unit that the user gave. It overrides ``stated``, the one that the file states.
    """

    grid: CellGrid
    position: int
    column: int
    unit: str | None
    stated: str | None

    @property
    def names(self) -> list[str]:
        return self.grid.top[self.position][1]

    @property
    def has_heading(self) -> bool:
        """Whether the column's name says that it holds wavelengths."""
        return is_heading(self.names[self.column])


def find_downward(path: Path, grid: CellGrid, unit: str | None) -> Downward | None:
    """Find a column of wavelengths: one with a name such as Wavelength, or else the first."""
    if len(grid.wide) < 3 or grid.width(grid.wide[-1]) < 2:
        return None
    position = grid.wide[0]
    names = grid.top[position][1]
    has_heading = (i for i, name in enumerate(names) if is_heading(name))
    for column in [*islice(has_heading, 2), 0] if names else []:
        rows = (grid.top[i][1] for i in grid.wide if i > position)
        cells = ["".join(row[column : column + 1]) for row in rows]
        stated = stated_unit(names[column], cells[0], *grid.title_over(position))
        found = Downward(grid, position, column, unit, stated or unit_in(names[column]))
        try:
            bands = named_bands(cells, unit, found.stated)
        except ValueError as error:
            if names_only_axis(names[column]):
                raise ValueError(f"{path}, column {names[column]}: {error}") from None
            continue
        if bands is None or bands.axis is None:
            continue
        in_order = monotonicity(bands.numbers) > 0.5
        # Labels such as plot500 are more likely to be samples than wavelengths.
        numeric = re.match(r"[-−]?\d", bands.example) or re.search("wave|wv?l|nm", plain(cells[-1]))
        if bands.axis.unit in (NM, MICRONS, UNKNOWN):
            optical = bands.axis.wavelengths.min() >= SHORTEST
        else:
            optical = found.has_heading or not is_count(bands.numbers)
        plausible = in_order and optical and (numeric or found.has_heading)
        if plausible and 2 * len(bands.positions) > len(cells):
            return found
    return None


def runs_downward(path: Path, down: Downward) -> bool:
    """Choose the layout of a table whose header and first column both look like bands.

    Returns True if the wavelengths run down the column, and False if they run along the header. If
    the table does not settle that, the user is asked to.
    """
    scans = [name for i, name in enumerate(down.names) if name and i != down.column]
    across = named_bands(scans)
    if down.grid.top[down.position][0] == 0:  # The header was made up, for header_row=0.
        return True
    if down.has_heading or not down.names[0]:
        if not down.has_heading and (not across or len(across.positions) < len(scans)):
            return False
        if across is None or across.axis is None or across.axis.wavelengths.max() < SHORTEST:
            return True
        if down.has_heading and not down.column and not is_number(across.example):
            return True
    else:
        # Ascending numbers in the column may be identifiers. And V1, V2, ... in the header may
        # number either bands or scans, but B1 or Band_1 is a band.
        identifies = re.search(r"id\b|sample|name", plain(down.names[0]))
        if not across or across.axis or identifies or plain(across.example).startswith("b"):
            return False
    raise ValueError(
        f"{path} may have its wavelengths along the header or down the first column. Say which "
        "with `bands_in='columns'` or `bands_in='rows'`."
    )


def read_downward(path: Path, down: Downward, decimal: str | None) -> SpectralTable:
    """Read each column as a scan. A row above the first wavelength, such as species, is kept."""
    grid, position, column, *units = down
    names = down.names
    if is_number(names[column]) and not grid.header_is_named:
        raise ValueError(
            f"{path} has wavelengths down its rows, but no header to name the scans. Add one, or "
            "have them numbered with `header_row=0`."
        )
    lines, cells = grid.body(path, position, max(i for i, name in enumerate(names) if name))
    scans = [
        i for i in range(len(names)) if i != column and _is_scan(names[i], [r[i] for r in cells])
    ]
    remarks = [i for i in scans if _holds_only_text([row[i] for row in cells])]
    if remarks:
        note(f"Ignored columns of {path} that hold no number: {listed(names[i] for i in remarks)}.")
    if not (scans := [i for i in scans if i not in remarks]):
        raise ValueError(f"{path} lists wavelengths, but no scans beside them.")
    for i in scans:
        # A second column of wavelengths is not a scan. Its name may be numbered: Wavelength.1.
        if not names[i] or names_only_axis(re.sub(r"[\W_]*(?<!cm-)\d+$", "", names[i])):
            raise ValueError(
                f"{path}: column {i + 1} must be a scan with a name; got {names[i]!r}. Name it, or "
                f"leave it out with `skip_columns=[{i + 1}]`."
            )
    found = named_bands((row[column] for row in cells), *units)
    first = found.positions[0] if found else 0
    if len(strays := np.setdiff1d(np.arange(first, len(cells)), found.positions if found else [])):
        row = strays[0]
        raise ValueError(
            f"{path}, line {lines[row]} stands among the spectra, but {cells[row][column]!r} is "
            "not a wavelength. Correct the line, or leave it out with `skip_rows`."
        )
    assert found
    values = [[row[i] for i in scans] for row in cells[first:]]
    mark = decimal or decimal_mark(path, (c for row in values for c in row), grid.separator)

    def band(line: int, row: list[str]) -> np.ndarray:
        where = f"{path}, line {line}, column "
        return parse_numbers(row, mark or ".", lambda i: where + names[scans[i]], _COLUMN_REMEDY)

    spectra = np.column_stack([band(*pair) for pair in zip(lines[first:], values, strict=True)])
    columns = pd.DataFrame(
        [[row[i] for row in (names, *cells[:first])] for i in scans],
        columns=[NAMES, *(cells[i][column] or f"line_{lines[i]}" for i in range(first))],
        index=pd.Index(np.add(scans, 1), name="column"),
        dtype=object,
    )
    bands = Bands.on(found.axis, spectra.shape[1])
    return SpectralTable(path, columns, mark, grid.separator, spectra, bands, [path])


def _holds_only_text(cells: list[str]) -> bool:
    return not all(map(is_missing, cells)) and not any(re.search(r"\d", cell) for cell in cells)


def _is_scan(name: str, cells: list[str]) -> bool:
    """Whether a column is a scan: it is not empty, not the bands' widths and not row numbers."""
    counts = any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))
    return bool(name or any(cells)) and not counts and not plain(name).startswith("fwhm")
