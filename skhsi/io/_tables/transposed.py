"""Tables with the wavelengths down the rows and a scan in each column, as spectrometers export."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhsi._spectral.wavelengths import band_columns, plain
from skhsi.io._bands import Bands
from skhsi.io._tables.cells import Grid, body
from skhsi.io._tables.numbers import decimal_mark, is_number, numbers
from skhsi.io._tables.spectral_table import NAMES, SpectralTable

_HEADING = re.compile(r"wave|wellenl|longueur|lambda|λ|^(wv?l|nm|[uμ]m)(?![a-z])")
_SHORTEST = 180  # nm. Numbers below it are more likely to be those of samples.


class Downward(NamedTuple):
    """The position of the header among the grid's top rows, and the column of wavelengths."""

    grid: Grid
    position: int
    column: int

    @property
    def names(self) -> list[str]:
        return self.grid.top[self.position][1]

    @property
    def headed(self) -> bool:
        """Whether the column's name says that it holds wavelengths. Wave_500 is one band."""
        name = plain(self.names[self.column])
        return bool(_HEADING.search(name)) and not re.search(r"\d", name)


def find_downward(grid: Grid) -> Downward | None:
    """The column that wavelengths run down: the first, or one that is named for them."""
    if len(grid.wide) < 3 or grid.width(grid.wide[-1]) < 2:
        return None
    position = grid.wide[0]
    candidates = [Downward(grid, position, i) for i in range(len(grid.top[position][1]))]
    for found in [*islice((c for c in candidates if c.headed), 2), candidates[0]]:
        rows = (grid.top[i][1] for i in grid.wide if i > position)
        cells = ["".join(row[found.column : found.column + 1]) for row in rows]
        try:
            bands = band_columns(cells)
        except ValueError:
            continue
        if bands is None or bands.wavelengths is None:
            continue
        in_order = abs(np.sign(np.diff(bands.wavelengths)).mean()) > 0.5
        bare = cells[bands.positions[0]][0].isdecimal() or _HEADING.search(plain(cells[-1]))
        plausible = in_order and bands.wavelengths.min() >= _SHORTEST and (bare or found.headed)
        if plausible and 2 * len(bands.positions) > len(cells):
            return found
    return None


def runs_downward(path: Path, down: Downward) -> bool:
    """For a table whose header could also name bands, whether it names scans instead."""
    scans = [name for i, name in enumerate(down.names) if name and i != down.column]
    across = band_columns(scans)
    if not down.headed and (down.names[0] or not across or len(across.positions) < len(scans)):
        return False
    if across is None or across.wavelengths is None or across.wavelengths.min() < _SHORTEST:
        return True
    if down.headed and not down.column and not is_number(scans[across.positions[0]]):
        return True
    raise ValueError(
        f"{path} may have its wavelengths along the header or down the first column. Say which "
        "with `bands_in='columns'` or `bands_in='rows'`."
    )


def read_downward(path: Path, down: Downward, decimal: str | None) -> SpectralTable:
    """Rows between the header and the first wavelength, such as species, become columns."""
    grid, position, column = down
    names = down.names
    if is_number(names[column]):
        raise ValueError(f"{path} has wavelengths down its rows, but no header to name the scans.")
    lines, cells = body(path, grid, position, max(i for i, name in enumerate(names) if name))
    scans = [
        i for i in range(len(names)) if i != column and _is_scan(names[i], [r[i] for r in cells])
    ]
    if not scans:
        raise ValueError(f"{path} lists wavelengths, but no scans beside them.")
    for i in scans:
        if not names[i] or _HEADING.fullmatch(re.sub(r"length.*|[\W\d_]", "", plain(names[i]))):
            raise ValueError(
                f"{path}: column {i + 1} must be a scan with a name; got {names[i]!r}. Name it or "
                "delete it."
            )
    found = band_columns(row[column] for row in cells)
    first = found.positions[0] if found else 0
    if len(strays := np.setdiff1d(np.arange(first, len(cells)), found.positions if found else [])):
        row = strays[0]
        raise ValueError(
            f"{path}, line {lines[row]} stands among the spectra, but {cells[row][column]!r} is "
            "not a wavelength. Correct the line, or delete it."
        )
    assert found
    values = [[row[i] for i in scans] for row in cells[first:]]
    mark = decimal or decimal_mark(path, (c for row in values for c in row), grid.separator)

    def band(line: int, row: list[str]) -> np.ndarray:
        return numbers(row, mark or ".", lambda i: f"{path}, line {line}, column {names[scans[i]]}")

    spectra = np.column_stack([band(*pair) for pair in zip(lines[first:], values, strict=True)])
    columns = pd.DataFrame(
        [[row[i] for row in (names, *cells[:first])] for i in scans],
        columns=[NAMES, *(cells[i][column] or f"line_{lines[i]}" for i in range(first))],
        index=pd.Index(np.add(scans, 1), name="column"),
        dtype=object,
    )
    bands = Bands(np.ones(spectra.shape[1], bool), found.wavelengths)
    return SpectralTable(path, columns, mark, grid.separator, spectra, bands, [path])


def _is_scan(name: str, cells: list[str]) -> bool:
    """Not an empty column, the bands' widths, or one that counts the rows."""
    counts = any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))
    return bool(name or any(cells)) and not counts and not plain(name).startswith("fwhm")
