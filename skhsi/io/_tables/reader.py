"""Find a table of spectra in a CSV file or a workbook."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skhsi._spectral.wavelengths import BandColumns, band_columns
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands, positive_scale
from skhsi.io._metadata import Given
from skhsi.io._tables.cells import ENCODING, TEXT_TABLES, WORKBOOKS, Grid, body, grids
from skhsi.io._tables.frame import FRAME, frame_bands, frame_cells, frame_spectra
from skhsi.io._tables.library import names_library, read_library
from skhsi.io._tables.numbers import check_mark, decimal_mark, is_number, numbers
from skhsi.io._tables.sheet import text_columns
from skhsi.io._tables.spectral_table import SpectralTable
from skhsi.io._tables.transposed import Downward, find_downward, read_downward, runs_downward
from skhsi.io._values import Encoding


class _Header(NamedTuple):
    grid: Grid
    position: int
    bands: BandColumns


def is_table(path: PathLike) -> bool:
    """Whether a file is a table or a spectral library, and not an image."""
    endings = (*TEXT_TABLES, *WORKBOOKS, ".xls", ".ods")
    return Path(path).suffix.lower() in endings or names_library(Path(path))


def read_table(
    path: PathLike | pd.DataFrame,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = ENCODING,
    bands_in: str | None = None,
    wavelengths: ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
) -> SpectralTable:
    """Read spectra from a CSV or xlsx file, an ENVI spectral library or a data frame.

    A table has its wavelengths as the names of columns, or down its first column.

    Parameters
    ----------
    path : str, path or DataFrame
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
    nodata : float, optional
        A value that means no data, besides the usual ones such as −9999.
    """
    check_mark(decimal)
    if bands_in not in (None, "columns", "rows"):
        raise ValueError(f"bands_in must be 'columns' or 'rows'; got {bands_in!r}.")
    given = Given(wavelengths, fwhm, bad_bands, scale, nodata)
    if isinstance(path, pd.DataFrame):
        table = _decoded(_read_frame(path.T if bands_in == "rows" else path, decimal), given)
    elif names_library(path := Path(path)):
        table = read_library(path, given)
    elif isinstance(found := _only_header(path, grids(path, sheet, encoding), bands_in), Downward):
        table = _decoded(read_downward(path, found, decimal), given)
    else:
        table = _decoded(_read_across(path, found, decimal), given)
    good = table.bands.good & ~np.isnan(table.spectra).all(axis=0)
    if not good.any():
        raise ValueError(f"{table.path} names wavelengths, but has no values for them.")
    return replace(table, bands=replace(table.bands, good=good))


def as_table(source: PathLike | pd.DataFrame | SpectralTable) -> SpectralTable:
    """A table that is read already, or the result of reading it."""
    return source if isinstance(source, SpectralTable) else read_table(source)


def _decoded(table: SpectralTable, given: Given) -> SpectralTable:
    """The table with what the user supplies, and with NaN for its fill."""
    scale = None if given.scale is None else positive_scale(given.scale, "scale")
    bands = replace(table.bands, reflectance_scale=scale).corrected(*given[:3])
    nodata = () if given.nodata is None else (float(given.nodata),)
    encoding = Encoding(bands.good, np.ones(len(bands)), np.zeros(len(bands)), nodata)
    kept, signed = encoding.without_fill(encoding.with_data(table.spectra))
    signed = signed or not len(kept)  # Nobody makes a table of fill alone.
    spectra = encoding.decode(table.spectra, np.arange(len(bands)), lambda: signed)
    table.check_no_summary(spectra)
    return replace(table, spectra=spectra, bands=bands)


def _read_frame(frame: pd.DataFrame, decimal: str | None) -> SpectralTable:
    positions, wavelengths = frame_bands(frame)
    others = np.delete(np.arange(frame.shape[1]), positions).tolist()
    _check_no_stray_column(FRAME, list(map(str, frame.columns)), positions.tolist(), others)
    columns, spectra = frame_cells(frame.iloc[:, others]), frame_spectra(frame.iloc[:, positions])
    bands = Bands(np.ones(len(positions), bool), wavelengths)
    return SpectralTable(FRAME, columns, decimal, None, spectra, bands, [])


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
        raise ValueError(f"{path} has spectra in {', '.join(sheets)}. Choose one with `sheet`.")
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
