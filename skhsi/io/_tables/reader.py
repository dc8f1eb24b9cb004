"""Read a table of spectra from whichever kind of file, or from a data frame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skhsi._spectral.units import checked_unit, in_unit
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING
from skhsi.io._bands import Bands, positive_scale
from skhsi.io._instruments.folder import read_instruments
from skhsi.io._instruments.formats import format_of
from skhsi.io._kinds import is_instrument_data, is_spectral_library
from skhsi.io._tables.across import Across, find_across, read_across
from skhsi.io._tables.cells import grids
from skhsi.io._tables.frame import FRAME, frame_bands, frame_cells, frame_spectra
from skhsi.io._tables.grid import Grid, Part
from skhsi.io._tables.header import Naming
from skhsi.io._tables.library import read_library
from skhsi.io._tables.numbers import check_mark
from skhsi.io._tables.second_header import without_second_header
from skhsi.io._tables.spectral_table import SpectralTable
from skhsi.io._tables.transposed import Downward, find_downward, read_downward, runs_downward
from skhsi.io._values import Encoding, Given


def read_table(
    path: PathLike | Sequence[PathLike] | pd.DataFrame,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = ENCODING,
    bands_in: str | None = None,
    band_columns: str | Sequence[str] | None = None,
    header_row: int | None = None,
    skip_rows: Sequence[int] | None = None,
    skip_columns: Sequence[int] | None = None,
    wavelengths: ArrayLike | None = None,
    unit: str | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
    byte_order: str | None = None,
) -> SpectralTable:
    """Read spectra from a table, an ENVI spectral library, instrument files or a data frame.

    A table is text, xlsx or Parquet, and has its wavelengths as the names of columns, or down its
    first column.

    Parameters
    ----------
    path : str, path or DataFrame
        For instrument files: one, a list of them, or their folder.
    sheet : str, optional
        Needed only if several sheets hold spectra.
    decimal : {".", ","}, optional
        Needed only if the numbers leave it open.
    encoding : str, default="utf-8-sig"
    bands_in : {"columns", "rows"}, optional
        Needed only if the names both ways look like wavelengths.
    band_columns : str or sequence of str, optional
        The columns that are bands: names, ranges such as "X350:X2500", or patterns such as
        "scan_*". Needed only if their names leave it open.
    header_row : int, optional
        The line of the header, from 1. With 0 there is none, and the columns are named 1, 2, ...
    skip_rows, skip_columns : sequence of int, optional
        The lines and columns, from 1, to leave out. An empty list takes every spectrum as a
        sample, even one that is the mean of others.
    wavelengths, fwhm : array-like of shape (n_bands,), optional
        In place of what the column names say.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        That of the wavelengths, in place of what the file says. "cm-1" is for wavenumbers, and
        "raman" for Raman shifts.
    bad_bands : sequence of int, optional
        The numbers, from 1, of the spectral columns not to use.
    scale : float, optional
        The value of a perfect reflector: 100 for percent. A table stays in its unit; a library
        becomes fractions, as an image does.
    nodata : float, optional
        A value that means no data, besides the usual ones such as −9999.
    byte_order : {"little", "big"}, optional
        That of a library, in place of what its header says.
    """
    check_mark(decimal)
    if bands_in not in (None, "columns", "rows"):
        raise ValueError(f"bands_in must be 'columns' or 'rows'; got {bands_in!r}.")
    given = Given(wavelengths, fwhm, bad_bands, scale, nodata, checked_unit(unit))
    naming = Naming(band_columns, given.unit if wavelengths is None else None)
    part = _checked(Part(header_row, skip_rows, skip_columns))
    source = Path(path) if isinstance(path, str | os.PathLike) else path
    if isinstance(source, Sequence) or (isinstance(source, Path) and is_instrument_data(source)):
        if part.leaves_out or any(o is not None for o in (band_columns, bands_in, byte_order)):
            raise ValueError("Instrument files have no lines, columns or byte order to name.")
        table = read_instruments(source if isinstance(source, Path) else list(map(Path, source)))
        table = _decoded(table, _with_own_axis(given, table.bands))
    elif isinstance(source, Path) and is_spectral_library(source):
        if part.leaves_out or band_columns is not None:
            raise ValueError(f"{path} is a spectral library, and has no lines or columns to name.")
        table = read_library(source, given, encoding, byte_order)
    else:
        if byte_order is not None:
            raise ValueError("`byte_order` applies only to ENVI files.")
        if isinstance(source, Path):
            readings = grids(source, sheet, encoding, part)
            table = _read_cells(source, readings, bands_in, naming, decimal)
        elif part.leaves_out:
            raise ValueError("A data frame has no lines to name. Select its rows and columns.")
        else:
            table = _read_frame(source.T if bands_in == "rows" else source, naming, decimal)
        if part.keeps_all:
            table = _decoded(table, given)
        else:
            table = without_second_header(table, naming.unit)
            own = table.bands
            header = None if own.wavelengths is None else in_unit(own.wavelengths, own.unit)
            table = _decoded(table, given)
            table.check_no_summary(table.spectra, header)
    good = table.bands.good & ~np.isnan(table.spectra).all(axis=0)
    if not good.any():
        raise ValueError(f"{table.path} names wavelengths, but has no values for them.")
    return replace(table, bands=replace(table.bands, good=good))


def table_sources(given: Sequence[Any]) -> list[Any]:
    """Each source of a table. Single instrument files, as a shell lists them, make one together."""
    loose = [isinstance(s, str | os.PathLike) and format_of(Path(s)) is not None for s in given]
    sources = [source for source, single in zip(given, loose, strict=True) if not single]
    if files := list(compress(given, loose)):
        sources.insert(loose.index(True), files if len(files) > 1 else files[0])
    return sources


def as_table(source: Any) -> SpectralTable:
    """A table that is read already, or the result of reading it."""
    return source if isinstance(source, SpectralTable) else read_table(source)


def _decoded(table: SpectralTable, given: Given) -> SpectralTable:
    """The table with what the user supplies, and with NaN for its fill."""
    own = table.bands.reflectance_scale
    scale = own if given.scale is None else positive_scale(given.scale, "scale")
    bands = replace(table.bands, reflectance_scale=scale).corrected(*given[:3], given.unit)
    nodata = () if given.nodata is None else (float(given.nodata),)
    encoding = Encoding(bands.good, np.ones(len(bands)), np.zeros(len(bands)), nodata)
    kept, signed = encoding.without_fill(encoding.with_data(table.spectra))
    signed = signed or not len(kept)  # Nobody makes a table of fill alone.
    spectra = encoding.decode(table.spectra, np.arange(len(bands)), lambda: signed)
    return replace(table, spectra=spectra, bands=bands)


def _with_own_axis(given: Given, bands: Bands) -> Given:
    """A unit that the user gives is that of the file's own numbers."""
    if given.unit is None or given.wavelengths is not None or bands.wavelengths is None:
        return given
    return given._replace(wavelengths=in_unit(bands.wavelengths, bands.unit))


def _checked(part: Part) -> Part:
    header = part.header_row
    if header is not None and not (isinstance(header, Integral) and header >= 0):
        raise ValueError(f"`header_row` must be a line's number, or 0 for none; got {header!r}.")
    for name in ("skip_rows", "skip_columns"):
        skip = getattr(part, name)
        if skip is not None and not (np.ndim(skip) == 1 and all(n >= 1 for n in skip)):
            raise ValueError(f"`{name}` must list numbers from 1; got {skip!r}.")
    return part


def _read_frame(frame: pd.DataFrame, naming: Naming, decimal: str | None) -> SpectralTable:
    found, others = frame_bands(frame, naming)
    columns, spectra = frame_cells(frame.iloc[:, others]), frame.iloc[:, found.positions]
    bands = Bands.on(found.axis, len(found.positions))
    return SpectralTable(FRAME, columns, decimal, None, frame_spectra(spectra), bands, [])


def _read_cells(
    path: Path, readings: list[Grid], bands_in: str | None, naming: Naming, decimal: str | None
) -> SpectralTable:
    if naming.band_columns is not None:
        if bands_in == "rows":
            raise ValueError("`band_columns` does not apply to bands that run down the rows.")
        bands_in = "columns"
    headers: list[Across | Downward] = []
    failures = []
    for grid in readings:
        down = None if bands_in == "columns" else find_downward(path, grid, naming.unit)
        try:
            across = None if bands_in == "rows" else find_across(grid, naming)
        except ValueError as error:
            across = None
            failures.append(error)
            down = down if down and down.headed else None
        if down and across and across.position <= down.position and not runs_downward(path, down):
            down = None
        if found := down or across:
            headers.append(found)
    if not headers:
        raise ValueError(f"{path}: {failures[0]}" if failures else f"{path} has {naming.missing()}")
    sheets = [header.grid.sheet for header in headers if header.grid.sheet]
    if len(sheets) > 1:
        raise ValueError(f"{path} has spectra in {', '.join(sheets)}. Choose one with `sheet`.")
    if isinstance(headers[0], Downward):
        return read_downward(path, headers[0], decimal)
    return read_across(path, headers[0], naming, decimal)
