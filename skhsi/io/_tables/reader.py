"""Find a table of spectra in a CSV file or a workbook."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skhsi._spectral.wavelengths import BandColumns, band_columns
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands, positive_scale
from skhsi.io._tables.cells import ENCODING, TEXT_TABLES, WORKBOOKS, Grid, body, grids
from skhsi.io._tables.library import names_library, read_library
from skhsi.io._tables.numbers import check_mark, decimal_mark, is_number, numbers
from skhsi.io._tables.sheet import text_columns
from skhsi.io._tables.spectral_table import SpectralTable
from skhsi.io._tables.transposed import Downward, find_downward, read_downward, runs_downward


class _Header(NamedTuple):
    grid: Grid
    position: int
    bands: BandColumns


def is_table(path: PathLike) -> bool:
    """Whether a file is a table or a spectral library, and not an image."""
    endings = (*TEXT_TABLES, *WORKBOOKS, ".xls", ".ods")
    return Path(path).suffix.lower() in endings or names_library(Path(path))


def read_table(
    path: PathLike,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = ENCODING,
    bands_in: str | None = None,
    wavelengths: ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
) -> SpectralTable:
    """Read spectra from a CSV or xlsx file, or from an ENVI spectral library.

    A table has its wavelengths as the names of columns, or down its first column.

    Parameters
    ----------
    path : str or path
    sheet : str, optional
        Needed only if several sheets hold spectra.
    decimal : {".", ","}, optional
        Needed only if the numbers leave it open.
    encoding : str, default="utf-8-sig"
    bands_in : {"columns", "rows"}, optional
        Needed only if the names both ways look like wavelengths.
    wavelengths, fwhm : array-like of shape (n_bands,), optional
        In nm or µm, in place of what the column names say.
    bad_bands : sequence of int, optional
        The numbers, from 1, of the spectral columns not to use.
    scale : float, optional
        The value of a perfect reflector: 100 for percent. A table stays in its unit; a library
        becomes fractions, as an image does.
    """
    path = Path(path)
    check_mark(decimal)
    if bands_in not in (None, "columns", "rows"):
        raise ValueError(f"bands_in must be 'columns' or 'rows'; got {bands_in!r}.")
    given: dict[str, Any] = {"wavelengths": wavelengths, "fwhm": fwhm, "bad_bands": bad_bands}
    if names_library(path):
        table = read_library(path, given | {"scale": scale})
    else:
        found = _only_header(path, grids(path, sheet, encoding), bands_in)
        if isinstance(found, Downward):
            table = read_downward(path, found, decimal)
        else:
            table = _read_across(path, found, decimal)
        table.check_no_summary(table.spectra)
        declared = None if scale is None else positive_scale(scale, "scale")
        table = replace(
            table, bands=replace(table.bands, reflectance_scale=declared).corrected(**given)
        )
    good = table.bands.good & ~np.isnan(table.spectra).all(axis=0)
    if not good.any():
        raise ValueError(f"{path} names wavelengths, but has no values for them.")
    return replace(table, bands=replace(table.bands, good=good))


def _read_across(path: Path, header: _Header, decimal: str | None) -> SpectralTable:
    grid, position, found = header
    names, spectral = grid.top[position][1], found.positions.tolist()
    lines, cells = body(path, grid, position, spectral[-1])
    others = sorted(set(range(len(names))) - set(spectral))
    _check_no_stray_column(
        path, names, spectral, [i for i in others if names[i] or any(row[i] for row in cells)]
    )
    mark = decimal or decimal_mark(path, (r[i] for r in cells for i in spectral), grid.separator)

    def spectrum(line: int, row: list[str]) -> Floats:
        where = f"{path}, line {line}, column "
        return numbers(
            [row[i] for i in spectral], mark or ".", lambda i: where + names[spectral[i]]
        )

    spectra = np.array([spectrum(line, row) for line, row in zip(lines, cells, strict=True)])
    columns = text_columns(names, lines, cells, without=spectral)
    bands = Bands(np.ones(len(spectral), bool), found.wavelengths)
    return SpectralTable(path, columns, mark, grid.separator, spectra, bands, [path])


def _only_header(path: Path, readings: list[Grid], bands_in: str | None) -> _Header | Downward:
    headers: list[_Header | Downward] = []
    failures = []
    for grid in readings:
        down = None if bands_in == "columns" else find_downward(grid)
        try:
            across = None if bands_in == "rows" else _header(grid)
        except ValueError as error:
            across = None
            failures.append(error)
            down = down if down and down.headed else None
        if down and across and across.position <= down.position and not runs_downward(path, down):
            down = None
        if found := down or across:
            headers.append(found)
    if not headers:
        if failures:
            raise ValueError(f"{path}: {failures[-1]}")
        raise ValueError(
            f"{path} has no row that names wavelengths, such as 500, X500, Wave_500 or 0.5 µm, and "
            "none run down a column. Cells need commas, semicolons or tabs between them, and "
            "numbers no thousands separator."
        )
    sheets = [header.grid.sheet for header in headers if header.grid.sheet]
    if len(sheets) > 1:
        raise ValueError(f"{path} has spectra in {', '.join(sheets)}. Choose one with --sheet.")
    # Semicolons and tabs come first, as decimal commas also split into numbers.
    return headers[0]


def _header(grid: Grid) -> _Header | None:
    """The first row that names bands and is about as wide as the table."""
    for position in grid.wide:
        cells = grid.top[position][1]
        bands = band_columns(cells)
        if bands and _are_names(bands, cells, under_names=position > grid.wide[0]):
            return _Header(grid, position, bands)
        if 2 * sum(map(is_number, cells)) > grid.widest:
            break
    return None


def _are_names(bands: BandColumns, cells: list[str], under_names: bool) -> bool:
    """A row of counts can look like wavelengths, but is neither evenly spaced nor in order."""
    if bands.wavelengths is None or not is_number(cells[bands.positions[0]]):
        return True
    steps = np.diff(np.sort(bands.wavelengths))
    even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.7 and np.median(steps) > 0
    order = abs(np.sign(np.diff(bands.wavelengths)).mean())
    if under_names:
        return bool(len(steps) > 1 and (even or (order > 0.9 and len(steps) > 20)))
    return bool(even or order > 0.5)


def _check_no_stray_column(
    path: Path, names: list[str], spectral: list[int], others: list[int]
) -> None:
    for column in others:
        beside = [column - 1 in spectral, column + 1 in spectral]
        # The first column is often an index without a name.
        if all(beside) or (any(beside) and column and not names[column]):
            raise ValueError(
                f"{path}: column {column + 1} stands among the spectra, but its name "
                f"{names[column]!r} is not a wavelength. Rename it or move it."
            )
    runs = np.split(spectral, np.flatnonzero(np.diff(spectral) > 1) + 1)
    for run in runs:
        if len(run) == 1 and max(map(len, runs)) > 2:
            raise ValueError(
                f"{path}: column {names[run[0]]} is named like a wavelength, but stands apart from "
                "the spectra. Move it to them, or rename it."
            )
