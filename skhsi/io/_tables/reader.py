"""Read a table of spectra from a file of any kind, or from a data frame."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skhsi._spectral.units import axis_of, checked_unit, in_unit
from skhsi._spectral.wavelengths import SHORTEST, Family, bare_axis
from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING, plain
from skhsi._utils.typing import Floats
from skhsi._utils.validation import label_text
from skhsi.io._bands import Bands, positive_scale
from skhsi.io._instruments.folder import read_instruments
from skhsi.io._instruments.formats import format_of
from skhsi.io._kinds import is_instrument_data, is_spectral_library
from skhsi.io._rasters.envi import EnviRaster, Header, header_of
from skhsi.io._rasters.scene import Scene
from skhsi.io._tables.cells import (
    FRAME,
    CellGrid,
    Selection,
    check_table_size,
    frame_cells,
    read_grids,
)
from skhsi.io._tables.header import BandOptions, is_heading, monotonicity, stated_unit
from skhsi.io._tables.layouts import (
    Across,
    Downward,
    find_across,
    find_downward,
    read_across,
    read_downward,
    runs_downward,
)
from skhsi.io._tables.sheet import check_decimal_option
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
from skhsi.io._values import Encoding, Given, is_count

_WIDTHS = re.compile(r"(fwhm|band ?widths?)\b.*")
# With fewer bands than this, a real spectrum can be sorted like wavelengths by chance.
_MIN_BANDS_FOR_SECOND_HEADER = 10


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
        "scan_*". Needed only if the names are ambiguous.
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
    check_decimal_option(decimal)
    if bands_in not in (None, "columns", "rows"):
        raise ValueError(f"bands_in must be 'columns' or 'rows'; got {bands_in!r}.")
    given = Given(wavelengths, fwhm, bad_bands, scale, nodata, checked_unit(unit))
    options = BandOptions(band_columns, given.unit if wavelengths is None else None)
    selection = _checked(Selection(header_row, skip_rows, skip_columns))
    source = Path(path) if isinstance(path, str | os.PathLike) else path
    if isinstance(source, Sequence) or (isinstance(source, Path) and is_instrument_data(source)):
        if selection.names_any or any(o is not None for o in (band_columns, bands_in, byte_order)):
            raise ValueError(
                "Options about lines, columns or byte order do not apply to instrument files."
            )
        table = read_instruments(source if isinstance(source, Path) else list(map(Path, source)))
        table = _decoded(table, _with_files_wavelengths(given, table.bands))
    elif isinstance(source, Path) and is_spectral_library(source):
        if selection.names_any or band_columns is not None:
            raise ValueError(
                f"{path} is a spectral library, so options about lines or columns do not apply."
            )
        table = _read_library(source, given, encoding, byte_order)
    else:
        if byte_order is not None:
            raise ValueError("`byte_order` applies only to ENVI files.")
        if isinstance(source, Path):
            readings = read_grids(source, sheet, encoding, selection)
            table = _read_cells(source, readings, bands_in, options, decimal)
        elif selection.names_any:
            raise ValueError(
                "Options about lines do not apply to a data frame. Select its rows and columns "
                "before passing it."
            )
        else:
            table = _read_frame(source.T if bands_in == "rows" else source, options, decimal)
        if selection.keeps_all_spectra:
            table = _decoded(table, given)
        else:
            table = _without_second_header(table, options.unit)
            bands = table.bands  # As in the header, before the user's options replace them.
            header = None if bands.wavelengths is None else in_unit(bands.wavelengths, bands.unit)
            table = _decoded(table, given)
            table.check_no_summary(table.spectra, header)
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
    bands = replace(table.bands, reflectance_scale=scale)
    bands = bands.corrected(given.wavelengths, given.fwhm, given.bad_bands, given.unit)
    nodata = () if given.nodata is None else (float(given.nodata),)
    encoding = Encoding(bands.good, np.ones(len(bands)), np.zeros(len(bands)), nodata)
    kept, signed = encoding.without_fill(encoding.with_data(table.spectra))
    signed = signed or not len(kept)  # If no spectrum is positive, they cannot all be fill.
    spectra = encoding.decode(table.spectra, np.arange(len(bands)), lambda: signed)
    return replace(table, spectra=spectra, bands=bands)


def _with_files_wavelengths(given: Given, bands: Bands) -> Given:
    """If the user gives a unit but no wavelengths, apply that unit to the file's own numbers."""
    if given.unit is None or given.wavelengths is not None or bands.wavelengths is None:
        return given
    return given._replace(wavelengths=in_unit(bands.wavelengths, bands.unit))


def _checked(selection: Selection) -> Selection:
    header = selection.header_row
    if header is not None and not (isinstance(header, Integral) and header >= 0):
        raise ValueError(f"`header_row` must be a line's number, or 0 for none; got {header!r}.")
    for name in ("skip_rows", "skip_columns"):
        skip = getattr(selection, name)
        if skip is not None and not (np.ndim(skip) == 1 and all(n >= 1 for n in skip)):
            raise ValueError(f"`{name}` must list numbers from 1; got {skip!r}.")
    return selection


def _read_frame(frame: pd.DataFrame, options: BandOptions, decimal: str | None) -> SpectralTable:
    found, others = _frame_bands(frame, options)
    columns, spectra = frame_cells(frame.iloc[:, others]), frame.iloc[:, found.positions]
    bands = Bands.on(found.axis, len(found.positions))
    return SpectralTable(FRAME, columns, decimal, None, _frame_spectra(spectra), bands, [])


def _read_cells(
    path: Path,
    readings: list[CellGrid],
    bands_in: str | None,
    options: BandOptions,
    decimal: str | None,
) -> SpectralTable:
    """Find the table in one of the grids and in one of the two layouts, and read it."""
    if options.band_columns is not None:
        if bands_in == "rows":
            raise ValueError("`band_columns` does not apply to bands that run down the rows.")
        bands_in = "columns"
    headers: list[Across | Downward] = []
    failures = []
    for grid in readings:
        down = None if bands_in == "columns" else find_downward(path, grid, options.unit)
        try:
            across = None if bands_in == "rows" else find_across(grid, options)
        except ValueError as error:
            across = None
            failures.append(error)
            down = down if down and down.has_heading else None
        is_ambiguous = across and down and across.position <= down.position
        if down and is_ambiguous and not runs_downward(path, down):
            down = None
        if found := down or across:
            headers.append(found)
    if not headers:
        raise ValueError(
            f"{path}: {failures[0]}" if failures else f"{path} has {options.what_is_missing()}"
        )
    sheets = [header.grid.sheet for header in headers if header.grid.sheet]
    if len(sheets) > 1:
        raise ValueError(f"{path} has spectra in {', '.join(sheets)}. Choose one with `sheet`.")
    if isinstance(headers[0], Downward):
        return read_downward(path, headers[0], decimal)
    return read_across(path, headers[0], options, decimal)


def _frame_bands(frame: pd.DataFrame, options: BandOptions) -> tuple[Family, list[int]]:
    """Find a data frame's bands, and the positions of its other columns."""
    names = list(map(label_text, frame.columns))
    if (bands := options.bands(names, str(frame.columns.name or ""))) is None:
        raise ValueError(
            "The data frame has no columns that name wavelengths, such as 500, X500 or 0.5 µm, or "
            "lacks those in `band_columns`. If the wavelengths are its index, give "
            "`bands_in='rows'`."
        )
    others = np.delete(np.arange(len(names)), bands.positions).tolist()
    options.check(FRAME, names, bands, others)
    return bands, others


def _frame_spectra(frame: pd.DataFrame) -> Floats:
    """The columns of bands as numbers, with NaN where a value is missing."""
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = frame[name]
            if (text := cells.notna() & pd.to_numeric(cells, errors="coerce").isna()).any():
                raise ValueError(
                    f"The data frame, row {text.idxmax()}, column {name}: "
                    f"{cells[text].iloc[0]!r} is not a number."
                )
    return frame.to_numpy(np.float64, copy=True, na_value=np.nan)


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


def _without_second_header(table: SpectralTable, unit: str | None) -> SpectralTable:
    """Drop any rows right under the header that describe the bands again, and are not spectra.

    Such a row holds the bands' numbers, their widths, or their wavelengths in another unit. If the
    header itself only numbers the bands, the table takes its wavelengths from such a row.
    """
    while len(table.spectra) > 1 and _describes_bands(table):
        row, bands = table.spectra[0], table.bands
        if bands.wavelengths is None and _is_axis(row) and not is_count(row):
            named = unit or stated_unit(*table.columns.iloc[0])
            axis = axis_of(row, named) if named else bare_axis(row)
            bands = Bands.on(axis, len(row))
        note(f"{table.path}, {table.place(0)} describes the bands, and is not taken as a sample.")
        table = replace(table, spectra=table.spectra[1:], columns=table.columns[1:], bands=bands)
    return table


def _describes_bands(table: SpectralTable) -> bool:
    """Whether the table's first row is a second header."""
    row, bands, cells = table.spectra[0], table.bands, list(table.columns.iloc[0])
    if any(_WIDTHS.fullmatch(plain(cell)) for cell in cells[:1]):
        return True
    if not _is_axis(row):
        return False
    # A label such as "nm" marks the row only if it occurs once. A site called NM would recur.
    if any(is_heading(cell) and (table.columns.to_numpy() == cell).sum() == 1 for cell in cells):
        return True
    if len(row) < _MIN_BANDS_FOR_SECOND_HEADER or _is_axis(table.spectra[-1]):
        return False  # The spectra themselves may be sorted like that.
    if is_count(row):
        return True
    unnamed = bool(cells) and cells in ([""] * len(cells), list(table.columns))
    if bands.wavelengths is None:
        steps = np.diff(row)
        even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.9
        return bool(even and (unnamed or row.min() >= SHORTEST))
    # Compare the row with the wavelengths and with the wavenumbers, times a power of ten.
    for axis in (bands.wavelengths, 1e7 / np.maximum(bands.wavelengths, 1)):
        power = 10 ** np.rint(np.log10(np.abs(row).sum() / np.abs(axis).sum()))
        # Any linear function of them could be a Raman shift or an energy, but also a synthetic
        # spectrum. So that is accepted only for a row without a name.
        other = np.polynomial.Polynomial.fit(axis, row, 1)(axis) if unnamed else power * axis
        if np.abs(row - other).max() < 0.01 * np.ptp(row):
            return True
    return False


def _is_axis(row: Floats) -> bool:
    """Whether numbers are sorted, except for a few steps back where detectors overlap."""
    return len(row) > 1 and monotonicity(row) > 0.95
