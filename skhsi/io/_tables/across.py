"""Tables with the bands along the header and a sample in each row."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._spectral.wavelengths import Family
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands
from skhsi.io._tables.grid import Grid
from skhsi.io._tables.header import Naming
from skhsi.io._tables.headings import is_heading
from skhsi.io._tables.numbers import decimal_mark, is_number, numbers
from skhsi.io._tables.sheet import text_columns
from skhsi.io._tables.spectral_table import SpectralTable

_REMEDY = (
    "leave out a row that is no sample with `skip_rows`, or name the bands with `band_columns`"
)


class Across(NamedTuple):
    """The position of the header among the grid's top rows, and the bands that it names."""

    grid: Grid
    position: int
    bands: Family


def find_across(grid: Grid, naming: Naming) -> Across | None:
    """The first row that names bands and is about as wide as the table."""
    for position in grid.wide[:1] if grid.header_is_named else grid.wide:
        cells = grid.top[position][1]
        bands = naming.bands(cells, *grid.title_over(position), *_units_under(grid, position))
        said = grid.header_is_named or naming.band_columns is not None
        if bands and (said or _are_names(bands, cells, under_names=position > grid.wide[0])):
            return Across(grid, position, bands)
        if 2 * sum(map(is_number, cells)) > grid.widest and not said:
            break
    return None


def read_across(path: Path, header: Across, naming: Naming, decimal: str | None) -> SpectralTable:
    """The columns that are no bands stay text."""
    grid, position, found = header
    names, spectral = grid.top[position][1], found.positions.tolist()
    lines, cells = grid.body(path, position, spectral[-1])
    if _units_under(grid, position) and len(cells) > 1:
        lines, cells = lines[1:], cells[1:]
    others = sorted(set(range(len(names))) - set(spectral))
    naming.check(path, names, found, [i for i in others if names[i] or any(r[i] for r in cells)])
    mark = decimal or decimal_mark(path, (r[i] for r in cells for i in spectral), grid.separator)

    def spectrum(line: int, row: list[str]) -> Floats:
        where, own = f"{path}, line {line}, column ", [row[i] for i in spectral]
        return numbers(own, mark or ".", lambda i: where + names[spectral[i]], _REMEDY)

    spectra = np.array([spectrum(line, row) for line, row in zip(lines, cells, strict=True)])
    columns = text_columns(names, lines, cells, without=spectral)
    bands = Bands.on(found.axis, len(spectral))
    return SpectralTable(path, columns, mark, grid.separator, spectra, bands, [path])


def _units_under(grid: Grid, position: int) -> list[str]:
    """The heading, such as nm, that most cells of the next row consist of, if there is one."""
    cells = [cell for _, row in grid.top[position + 1 : position + 2] for cell in row if cell]
    unit = cells[len(cells) // 2] if cells else ""
    most = 2 * cells.count(unit) > grid.width(position)
    return [unit] if most and is_heading(unit) else []


def _are_names(bands: Family, cells: list[str], under_names: bool) -> bool:
    """A row of counts can look like wavelengths, but is neither evenly spaced nor in order."""
    if bands.axis is None or not is_number(cells[bands.positions[0]]):
        return True
    steps = np.diff(np.sort(bands.numbers))
    even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.7 and np.median(steps) > 0
    order = abs(np.sign(np.diff(bands.numbers)).mean())
    if under_names:
        return bool(len(steps) > 1 and (even or (order > 0.9 and len(steps) > 20)))
    return bool(even or order > 0.5)
