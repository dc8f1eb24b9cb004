"""Rows under a header that describe the bands again, and are no spectra."""

import re
from dataclasses import replace

import numpy as np

from skhsi._spectral.units import axis_of
from skhsi._spectral.wavelengths import SHORTEST, bare_axis
from skhsi._utils.log import note
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands
from skhsi.io._tables.headings import is_heading, stated_unit
from skhsi.io._tables.spectral_table import SpectralTable
from skhsi.io._values import is_count

_WIDTHS = re.compile(r"(fwhm|band ?widths?)\b.*")
_NEVER_BY_CHANCE = 10  # Bands.


def without_second_header(table: SpectralTable, unit: str | None) -> SpectralTable:
    """Leave out the first rows that count the bands, or give their widths or another unit.

    Under a header that only counts the bands, a row of wavelengths is taken as such.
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
    row, bands, cells = table.spectra[0], table.bands, list(table.columns.iloc[0])
    if any(_WIDTHS.fullmatch(plain(cell)) for cell in cells[:1]):
        return True
    if not _is_axis(row):
        return False
    # A site called NM recurs.
    if any(is_heading(cell) and (table.columns.to_numpy() == cell).sum() == 1 for cell in cells):
        return True
    if len(row) < _NEVER_BY_CHANCE or _is_axis(table.spectra[-1]):
        return False
    if is_count(row):
        return True
    unnamed = bool(cells) and cells in ([""] * len(cells), list(table.columns))
    if bands.wavelengths is None:
        steps = np.diff(row)
        even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.9
        return bool(even and (unnamed or row.min() >= SHORTEST))
    for axis in (bands.wavelengths, 1e7 / np.maximum(bands.wavelengths, 1)):
        power = 10 ** np.rint(np.log10(np.abs(row).sum() / np.abs(axis).sum()))
        # A Raman shift or an energy follows from the axis too, but so may a made-up spectrum.
        other = np.polynomial.Polynomial.fit(axis, row, 1)(axis) if unnamed else power * axis
        if np.abs(row - other).max() < 0.01 * np.ptp(row):
            return True
    return False


def _is_axis(row: Floats) -> bool:
    """Whether numbers run one way, but for the few steps back between detectors."""
    return len(row) > 1 and bool(abs(np.sign(np.diff(row)).mean()) > 0.95)
