"""Find a table of spectra among the cells of a file or a data frame, and keep only its samples."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from skhsi._spectral.units import axis_of, is_heading, stated_unit
from skhsi._spectral.wavelengths import bare_axis, is_axis
from skhsi._utils.log import listed, note
from skhsi.io._bands import Bands
from skhsi.io._tables.cells import Options, as_frame, read_grids
from skhsi.io._tables.header import BandOptions
from skhsi.io._tables.layouts import find_layout, read_layout
from skhsi.io._tables.spectral_table import SpectralTable
from skhsi.io._tables.summaries import is_second_header, summary_rows
from skhsi.io._values import is_count


def read_cells(
    source: Any, options: Options, bands_in: str | None, bands: BandOptions
) -> SpectralTable:
    """Find the table in one of a source's grids, and read it."""
    if bands_in == "rows" and not isinstance(source, Path):
        source = as_frame(source)
        if not any(is_heading(str(name)) for name in source):  # The index holds the wavelengths.
            source, bands_in = source.T, "columns"
    grids, layouts, failures = read_grids(source, options), [], []
    for grid in grids:
        try:
            layouts.append(find_layout(grid, bands_in, bands))
        except ValueError as error:
            failures.append(error)
        if any(layouts) and grid.separator:
            break
    path, found = grids[0].path, list(filter(None, layouts))
    if len(sheets := [own.grid.options.sheet for own in found if own.grid.options.sheet]) > 1:
        raise ValueError(f"{path} has spectra in {', '.join(sheets)}. Choose one with `sheet`.")
    if found:
        return read_layout(found[0], bands)
    if failures:
        raise ValueError(f"{path}: {failures[0]}")
    if bands.band_columns:
        raise ValueError(f"{path} has no row with the columns {', '.join(bands.band_columns)}.")
    of_text = " Give the header's line with `header_row` (0 for none). Use no thousands separator."
    raise ValueError(
        f"{path} has no row that names wavelengths (such as 500, X500 or 0.5 µm) or numbers the "
        "bands, and no column named Wavelength. You can name the bands with `band_columns`, and a "
        "unit such as cm-1 with `unit`. If the wavelengths run down the rows, give "
        f"`bands_in='rows'`.{of_text if isinstance(source, Path) else ''}"
    )


def without_second_header(table: SpectralTable, unit: str | None) -> SpectralTable:
    """Drop the rows that describe the bands again. They give the wavelengths of counted bands."""
    while len(table.spectra) > 1:
        row, bands = table.spectra[0], table.bands
        if not is_second_header(table.spectra, table.columns, bands.wavelengths):
            break
        if bands.wavelengths is None and is_axis(row) and not is_count(row):
            named = unit or stated_unit(*table.columns.iloc[0])
            bands = Bands.on(axis_of(row, named) if named else bare_axis(row), len(row))
        note(f"{table.path}, {table.place(0)} describes the bands, and is not taken as a sample.")
        table = replace(table, spectra=table.spectra[1:], columns=table.columns[1:], bands=bands)
    return table


def check_no_summary(table: SpectralTable, options: Options) -> None:
    """Refuse the rows that are statistics of others, and say how to leave them out."""
    if not (rows := summary_rows(table.spectra, table.columns)):
        return
    index = table.columns.index
    option = "skip_columns" if index.name == "column" else "skip_rows"
    advice = f"Delete {listed(map(table.place, rows))}."
    if index.name in ("line", "column"):
        skipped = sorted([*getattr(options, option), *index[rows].tolist()])
        advice = f"Leave out the statistics with `{option}={skipped}`."
    raise ValueError(
        f"{table.path}, {table.place(rows[0])} is a total or a mean of other samples, or a similar "
        f"statistic. {advice} If it is a sample after all, give "
        f"`{'skip_columns' if options.skip_rows else 'skip_rows'}=[]`."
    )
