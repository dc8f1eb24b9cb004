"""Read spectra as a table: from cells, from a spectral library or from instrument files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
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
from skhsi.io._bands import positive_scale
from skhsi.io._instruments.folder import read_instruments
from skhsi.io._instruments.formats import format_of
from skhsi.io._kinds import holds_cells, is_instrument_data, is_spectral_library
from skhsi.io._rasters.envi import EnviRaster, Header, header_of
from skhsi.io._rasters.scene import Scene
from skhsi.io._tables.cells import Options, check_table_size
from skhsi.io._tables.header import BandOptions
from skhsi.io._tables.reader import check_no_summary, read_cells, without_second_header
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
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

    A table is text, xlsx or Parquet. Its wavelengths name the columns, or run down a column: once,
    beside a column for each scan, or once for each scan.

    Parameters
    ----------
    path : str, path, or pandas or polars DataFrame
        For instrument files, it is one file, a list of them, or their folder.
    sheet : str, optional
        The sheet of a workbook. Needed only if several sheets hold spectra.
    decimal : {".", ","}, optional
        The decimal mark. Needed only if the numbers are ambiguous, such as 1.234.
    encoding : str, default="utf-8-sig"
        The encoding of a text file, or of a library's header.
    bands_in : {"columns", "rows"}, optional
        Whether each band is a column or a row. Needed only if both the header and the first column
        look like wavelengths.
    band_columns : str or sequence of str, optional
        The columns that are bands: names, ranges such as "X350:X2500", or patterns such as
        "scan_*". In a long table, the column of values. Needed only if it is ambiguous.
    header_row : int, optional
        The line of the header, from 1. With 0 there is none, and the columns are named 1, 2, ...
    skip_rows, skip_columns : sequence of int, optional
        The lines and columns, from 1, to leave out. An empty list turns off the search for summary
        rows, so that every spectrum is taken as a sample, even one that is the mean of others.
    wavelengths, fwhm : array-like of shape (n_bands,), optional
        The centres and widths of the bands. They replace what the file says.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        The unit of the wavelengths, which replaces the one in the file. "cm-1" is for wavenumbers,
        and "raman" for Raman shifts.
    bad_bands : sequence of int, optional
        The numbers, from 1, of the spectral columns not to use.
    scale : float, optional
        The value of a perfect reflector: 100 for percent. A table's values are not changed by it,
        but a library's are divided by it, as an image's are.
    nodata : float, optional
        A value that means no data, besides the usual ones such as −9999.
    byte_order : {"little", "big"}, optional
        The byte order of a library, which replaces the one in its header.
    """
    if bands_in not in (None, "columns", "rows"):
        raise ValueError(f"bands_in must be 'columns' or 'rows'; got {bands_in!r}.")
    if header_row is not None and not (isinstance(header_row, Integral) and header_row >= 0):
        raise ValueError(f"`header_row` must be a line, or 0 for none; got {header_row!r}.")
    skips = _listed("skip_rows", skip_rows), _listed("skip_columns", skip_columns)
    options = Options(sheet, decimal, encoding, header_row, *skips)
    given = Given(wavelengths, fwhm, bad_bands, scale, nodata, checked_unit(unit))
    items = [] if band_columns is None else list(map(str, np.atleast_1d(band_columns)))
    source: Any = Path(path) if isinstance(path, str | os.PathLike) else path
    is_file, selects = isinstance(source, Path), header_row is not None or any(skips)
    is_library = is_file and is_spectral_library(source)
    is_scans = isinstance(source, Sequence) or (is_file and is_instrument_data(source, encoding))
    if selects or items or bands_in:
        is_scans = False  # These options say that a text file is a table, and not one scan.
        if is_library or isinstance(source, Sequence) or (is_file and not holds_cells(source)):
            raise ValueError(f"Options about lines or columns do not apply to {path}.")
    if selects and not is_file:
        raise ValueError("Options about lines do not apply to a data frame. Select its rows first.")
    if is_library:
        table = _read_library(source, given, encoding, byte_order)
    elif byte_order is not None:
        raise ValueError("`byte_order` applies only to ENVI files.")
    elif is_scans:
        table = read_instruments(source if is_file else list(map(Path, source)), encoding, decimal)
        if unit and wavelengths is None and table.bands.wavelengths is not None:
            given = given._replace(wavelengths=in_unit(table.bands.wavelengths, table.bands.unit))
        table = _decoded(table, given)
    else:
        bands = BandOptions(items, given.unit if wavelengths is None else None)
        table = read_cells(source, options, bands_in, bands)
        if any(skip is not None and not len(skip) for skip in (skip_rows, skip_columns)):
            table = _decoded(table, given)
        else:
            table = _decoded(without_second_header(table, bands.unit), given)
            check_no_summary(table, options)
    good = table.bands.good & ~np.isnan(table.spectra).all(axis=0)
    if not good.any():
        raise ValueError(f"{table.path} names wavelengths, but has no values for them.")
    return replace(table, bands=replace(table.bands, good=good))


def table_sources(given: Sequence[Any]) -> list[Any]:
    """Group the user's inputs into one source for each table.

    All single instrument files, as a shell lists them for scans/*.sig, make one table together.
    """
    is_scan_file = [
        isinstance(s, str | os.PathLike) and format_of(Path(s)) is not None for s in given
    ]
    sources = [source for source, single in zip(given, is_scan_file, strict=True) if not single]
    if files := list(compress(given, is_scan_file)):
        sources.insert(is_scan_file.index(True), files if len(files) > 1 else files[0])
    return sources


def as_table(source: Any) -> SpectralTable:
    """Read a source, unless it is a table already."""
    return source if isinstance(source, SpectralTable) else read_table(source)


def _decoded(table: SpectralTable, given: Given) -> SpectralTable:
    """Apply the user's options to the table's bands, and turn its fill into NaN."""
    own = table.bands.reflectance_scale
    scale = own if given.scale is None else positive_scale(given.scale, "scale")
    bands = replace(table.bands, reflectance_scale=scale, scale_by_user=given.scale is not None)
    bands = bands.corrected(given.wavelengths, given.fwhm, given.bad_bands, given.unit)
    nodata = () if given.nodata is None else (float(given.nodata),)
    encoding = Encoding(bands.good, np.ones(len(bands)), np.zeros(len(bands)), nodata)

    @cache
    def is_signed() -> bool:
        kept, signed = encoding.without_fill(encoding.with_data(table.spectra))
        return signed or not len(kept)  # If no spectrum is positive, they cannot all be fill.

    for block in np.array_split(table.spectra, table.spectra.size // 200_000 + 1):
        block[:] = encoding.decode(block, np.arange(len(bands)), is_signed)
    return replace(table, bands=bands)


def _listed(name: str, numbers: Any) -> set[int]:
    if numbers is not None and not (np.ndim(numbers) == 1 and all(n >= 1 for n in numbers)):
        raise ValueError(f"`{name}` must list numbers from 1; got {numbers!r}.")
    return set(map(int, () if numbers is None else numbers))


def _read_library(path: Path, given: Given, encoding: str, byte_order: str | None) -> SpectralTable:
    """Read an ENVI library as an image one pixel wide, so that the rules for images apply."""
    named_header = path.suffix.lower() == ".hdr"
    found = path if named_header else header_of(path)
    header = found and Header(found, encoding)
    data = header.data_file() if header and named_header else path
    check_table_size(path, data.stat().st_size)
    if not (header and header.is_library):
        raise ValueError(f"No header with 'file type = ENVI Spectral Library' lies beside {path}.")
    raster = EnviRaster(header, data, byte_order)
    scene = Scene(path, raster, given)
    count = raster.grid.height
    names = header.names("spectra names") or [""] * count
    if len(names) != count:
        raise ValueError(
            f"{header.path} has {len(names)} spectra names for {count} spectra. Does a name hold "
            "a comma?"
        )
    columns = pd.DataFrame(
        {NAMES: names}, pd.RangeIndex(1, count + 1, name="spectrum"), dtype=object
    )
    return SpectralTable(path, columns, ".", None, scene.read()[:, 0], scene.bands, raster.files)
