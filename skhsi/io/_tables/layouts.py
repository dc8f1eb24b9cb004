"""The layouts of a table of spectra.

- Across: the bands run along the header, and each row is a scan.
- Downward: the wavelengths run down a column, and each other column is a scan.
- Long: each row holds one wavelength of one scan.
"""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhsi._spectral.units import UNKNOWN, is_heading, names_only_axis, stated_unit, unit_in
from skhsi._spectral.wavelengths import (
    IDENTIFIER,
    SHORTEST,
    Family,
    is_axis,
    monotonicity,
    named_bands,
)
from skhsi._utils.log import listed, note
from skhsi._utils.text import plain
from skhsi.io._bands import Bands
from skhsi.io._tables.cells import Body, Grid
from skhsi.io._tables.header import BandOptions
from skhsi.io._tables.numbers import decimal_mark, is_missing, is_number, parse_numbers
from skhsi.io._tables.spectral_table import NAMES, SpectralTable

_MAX_LONG_COLUMNS = 200
_VALUES = re.compile(r"(value|refl|absorb|transm|intens|radian|counts)[a-z]*( ?\W\D*)?")
_MELTED = re.compile(rf"(?i)(variable|name|band) {_VALUES.pattern}")


class Across(NamedTuple):
    """A header that names the bands. ``position`` is that of its row in ``grid.top``."""

    grid: Grid
    position: int
    bands: Family


class Downward(NamedTuple):
    """A column of wavelengths under a header. ``stated`` is the unit that the file states."""

    grid: Grid
    position: int
    column: int
    stated: str | None
    has_heading: bool

    @property
    def cells(self) -> list[str]:
        """The column's name, and its cells in the top rows."""
        return ["".join(row[self.column :][:1]) for row in self.grid.top[self.position :]]


def find_layout(grid: Grid, bands_in: str | None, options: BandOptions) -> Across | Downward | None:
    """Find a table's bands. If they could run either way, the user is asked."""
    down = None if bands_in == "columns" else _find_downward(grid, options.unit)
    if bands_in == "rows":
        return down
    if not down or options.band_columns:  # A single one is a long table's column of values.
        across = _find_across(grid, options)
        return down if down and across and len(across.bands.positions) == 1 else across
    names, name = grid.top[down.position], down.cells[0]
    column = named_bands(down.cells, UNKNOWN)
    is_sorted = column is not None and is_axis(column.numbers)
    if grid.options.header_row == 0:
        return down
    if column and column.positions[0] == 0 and is_sorted:
        raise ValueError(
            "The wavelengths run down the rows, with no header to name the scans. Add one, or have "
            "them numbered with `header_row=0`."
        )
    is_small = column is not None and column.numbers.max() < SHORTEST
    are_ids = is_small and all(map(str.isdecimal, down.cells[1:]))
    if down.has_heading and not (down.column or are_ids or any(map(is_number, names))):
        return down
    across = _find_across(grid, options)
    # Without a heading, the column may hold the samples' numbers, or a trait that sorts them.
    is_other = IDENTIFIER.search(name) or (is_small and plain(name) not in ("", "x"))
    if (across and are_ids) or (not down.has_heading and (is_other or grid.place == "row")):
        return across
    if not across or across.position > down.position:
        return down
    has_axis = across.bands.axis and across.bands.numbers.max() >= SHORTEST
    n_others = len(names) - 1 - len(across.bands.positions)
    if not has_axis and (down.has_heading or not (name or n_others)):
        return down  # The header numbers the scans.
    # V1, V2, ... may number bands or scans. Beside wavelengths, ascending numbers are identifiers.
    are_bands = across.bands.axis or plain(across.bands.example).startswith("b")
    if is_sorted and (down.has_heading or not (n_others or (name and are_bands))):
        raise ValueError(
            "The wavelengths may run along the header or down a column. Say which with "
            "`bands_in='columns'` or `bands_in='rows'`."
        )
    return across


def _find_across(grid: Grid, options: BandOptions) -> Across | None:
    """Find the first row that is about as wide as the table, and names bands."""
    is_users_choice = grid.options.header_row is not None or options.band_columns
    for position in grid.wide:
        cells = grid.top[position]
        bands = options.bands(cells, *grid.title_over(position), *_units_under(grid, position))
        if bands and (is_users_choice or _are_band_names(bands, position == grid.wide[0])):
            return Across(grid, position, bands)
        if 2 * sum(map(is_number, cells)) > max(grid.widths) and not is_users_choice:
            break  # This row is data already, so no header follows.
    return None


def _are_band_names(bands: Family, is_first_row: bool) -> bool:
    """Whether numbers are wavelengths, and not a spectrum of raw counts under another header."""
    if not is_number(bands.example) or (is_first_row and monotonicity(bands.numbers) > 0.5):
        return True
    steps = np.diff(np.sort(bands.numbers))
    are_even = np.isclose(steps, np.median(steps), rtol=0.25).mean() > 0.7 and np.median(steps) > 0
    return bool(len(steps) > 1 and are_even) or (len(steps) > 20 and is_axis(bands.numbers))


def _units_under(grid: Grid, position: int) -> list[str]:
    """A list of the unit, such as "nm", that most cells of the next row repeat. It may be empty."""
    cells = [cell for row in grid.top[position + 1 : position + 2] for cell in row]
    middle = cells[len(cells) // 2 :][:1]
    return [unit for unit in middle if 2 * cells.count(unit) > len(cells) and is_heading(unit)]


def _find_downward(grid: Grid, unit: str | None) -> Downward | None:
    """Find a column of wavelengths: one with a name such as Wavelength, or else the first."""
    if not grid.wide or len(grid.top) < grid.wide[0] + 3 or max(grid.widths) < 2:
        return None
    names = grid.top[position := grid.wide[0]]
    headed = [i for i, name in enumerate(names[:_MAX_LONG_COLUMNS]) if is_heading(name)]
    # pandas's melt and R's pivot_longer call it variable or name, and put the values next to it.
    headed += [i for i, pair in enumerate(pairwise(names)) if _MELTED.fullmatch(" ".join(pair))]
    for column in [*headed[:2], 0]:
        name, *cells = (found := Downward(grid, position, column, None, column in headed)).cells
        stated = stated_unit(name, cells[0], *grid.title_over(position)) or unit_in(name)
        if column in headed and 2 * sum(map(is_number, cells)) > len(cells):
            return found._replace(stated=stated)
        # Labels such as plot500 are more likely to be samples than wavelengths.
        labels = [
            c for c in cells if column in headed or re.match(r"(?i)[-−]?\d|.*(wave|wv?l|nm)", c)
        ]
        with suppress(ValueError):
            bands = named_bands(labels, unit, stated)
            is_column = bands and bands.axis and 2 * len(bands.positions) > len(cells)
            if bands and is_column and (column in headed or monotonicity(bands.numbers) > 0.5):
                return found._replace(stated=stated)
    return None


def read_layout(found: Across | Downward, options: BandOptions) -> SpectralTable:
    """Read the spectra as numbers, and keep the other columns as text."""
    grid, names = found.grid, found.grid.top[found.position]
    if isinstance(found, Across):
        remedy = "leave out a row that is not a sample" + _by(grid, "skip_rows")
        n_units = len(_units_under(grid, found.position))
        body = grid.body(found.position, found.bands.positions.tolist(), n_units, remedy)
        options.check(grid.path, names, found.bands, list(body.text))
        return _table(grid, body, body.named(names), found.bands)
    if len(names) <= _MAX_LONG_COLUMNS:
        body = grid.body(found.position, [])
        if options.band_columns or _is_long(body.text, found.column, names):
            return _read_long(found, body, options)
    return _read_downward(found, options.unit)


def _by(grid: Grid, option: str) -> str:
    return f" with `{option}`" if grid.place == "line" else ""


def _table(grid: Grid, body: Body, columns: pd.DataFrame, bands: Family) -> SpectralTable:
    own, files = Bands.on(bands.axis, body.numbers.shape[1]), [grid.path] * (grid.place == "line")
    return SpectralTable(grid.path, columns, body.decimal, grid.separator, body.numbers, own, files)


def _wavelengths(down: Downward, cells: "pd.Series[str]", unit: str | None) -> Family:
    """The bands that the cells of a column name. Each cell must name one."""
    try:
        if not (found := named_bands(cells, unit, down.stated)):
            raise ValueError("The unit is unclear. Give `unit`, and use no thousands separator.")
    except ValueError as error:
        raise ValueError(f"{down.grid.path}, column {down.column + 1}: {error}") from None
    if len(found.positions) == len(cells):
        return found
    row = np.setdiff1d(np.arange(len(cells)), found.positions)[0]
    raise ValueError(
        f"{down.grid.path}, {down.grid.place} {cells.index[row]} stands among the spectra, but "
        f"{cells.iloc[row]!r} is not a wavelength. Correct it, or leave it out"
        f"{_by(down.grid, 'skip_rows')}."
    )


def _read_downward(down: Downward, unit: str | None) -> SpectralTable:
    """Read each column as a scan. A row above the first wavelength, such as species, is kept."""
    grid, position, column, *_ = down
    names, *rows = (row + [""] * len(grid.top[position]) for row in grid.top[position:])
    first = found.positions[0] if (found := named_bands(down.cells[1:], UNKNOWN)) else 0
    scans, counts = [], [[str(n + i) for i in range(len(rows) - first)] for n in (0, 1)]
    for i, name in enumerate(grid.top[position]):
        cells = [row[i] for row in rows[first:]]
        if i == column or cells in counts or "fwhm" in plain(name) or not (name or any(cells)):
            continue
        if not any(map(is_number, cells)) and not all(map(is_missing, cells)):
            note(f"Ignored a column of {grid.path} that holds no number: {name}.")
        # A second column of wavelengths is not a scan. Its name may be numbered: Wavelength.1.
        elif not name or names_only_axis(re.sub(r"[\W_]*(?<!cm-)\d+$", "", name)):
            option = f"skip_columns={sorted([*grid.options.skip_columns, i + 1])}"
            raise ValueError(
                f"{grid.path}: column {i + 1} must be a scan with a name; got {name!r}. Name it, "
                f"or leave it out{_by(grid, option)}."
            )
        else:
            scans.append(i)
    if not scans:
        raise ValueError(f"{grid.path} lists wavelengths, but no scans beside them.")
    remedy = "leave out a column that is not a scan" + _by(grid, "skip_columns")
    body = grid.body(position, scans, first, remedy)
    columns = pd.DataFrame(
        [[row[i] for row in (names, *rows[:first])] for i in scans],
        pd.Index(np.add(scans, 1), name="column"),
        [NAMES, *(row[column] or f"row_{i}" for i, row in enumerate(rows[:first], 1))],
        dtype=object,
    )
    bands = _wavelengths(down, body.text[column], unit)
    return _table(grid, body._replace(numbers=body.numbers.T.copy()), columns, bands)


def _is_long(text: pd.DataFrame, column: int, names: list[str]) -> bool:
    """Whether the wavelengths recur, or a steady column stands beside a single one of values."""
    others = text.drop(columns=column)
    is_steady = _is_steady(others)
    has_values = (~is_steady).sum() == 1 or any(_VALUES.fullmatch(plain(name)) for name in names)
    names_scans = has_values and (is_steady & (others != "").all()).any()
    return bool(names_scans or text[column].nunique() < 0.75 * len(text))


def _is_steady(text: pd.DataFrame) -> "pd.Series[bool]":
    return (text != text.shift()).iloc[1:].mean() < 0.1


def _read_long(down: Downward, body: Body, options: BandOptions) -> SpectralTable:
    """Gather into one scan the rows that agree in every column that describes the sample."""
    grid, names = down.grid, down.grid.top[down.position]
    labels, text = body.text[down.column], body.text.drop(columns=down.column)
    numbers = _wavelengths(down, labels.drop_duplicates(), options.unit).numbers
    sign = -1 if (np.diff(numbers) < 0).all() else 1  # Wavenumbers often descend.
    distinct, firsts, band = np.unique(sign * numbers, return_index=True, return_inverse=True)
    band = band[pd.factorize(labels)[0]]
    bands = _wavelengths(down, labels.drop_duplicates().iloc[firsts], options.unit)

    # A column that describes the samples has at most about as many values as there are scans.
    n_values, n_scans = text.nunique(), np.bincount(band).max()
    of_bands = (text.groupby(band).nunique().max() == 1) & (n_values > 1) & (n_scans > 1)
    described = ((n_values <= 2 * n_scans) | _is_steady(text)) & ~of_bands
    varying = [i for i in text if not (described[i] or of_bands[i]) and names[i]]
    named = [i for i in text if _VALUES.fullmatch(plain(names[i]))]
    chosen = options.named_positions(names).tolist() or named or varying or [n_values.idxmax()]
    if len(chosen) > 1:
        raise ValueError(
            f"{grid.path} has a row for each wavelength of each scan, and values in "
            f"{listed(names[i] for i in chosen)}. Choose one, as in "
            f"`band_columns='{names[chosen[0]]}'`."
        )
    cells = text[chosen[0]]
    described &= ~text.columns.isin([*named, *chosen])
    if ignored := [names[i] for i in text if not described[i] and names[i] and i != chosen[0]]:
        note(f"Ignored the columns of {grid.path} that vary within a scan: {listed(ignored)}.")
    text = text.loc[:, described]

    # A trait may be written in only one row of its scan. Replicates may follow one another.
    keys = [text[i].to_numpy() for i in text if (text[i] != "").all()] or [np.zeros(len(text))]
    replicate = cells.groupby([*keys, band]).cumcount().to_numpy()
    scan = cells.groupby([*keys, replicate], sort=False).ngroup().to_numpy()
    by_scan = text.mask(text == "").groupby(scan)
    is_faulty = (2 * np.bincount(scan) <= len(distinct)) | (by_scan.nunique() > 1).any(axis=1)
    if (np.diff(scan) < 0).any():
        is_faulty |= np.bincount(scan, replicate) > 0
    places = text.index[np.unique(scan, return_index=True)[1]]
    if is_faulty.any():
        raise ValueError(
            f"{grid.path}: the scan that starts in {grid.place} {places[is_faulty.argmax()]} lacks "
            "most wavelengths, or repeats some. All scans need the same wavelengths, and the "
            f"columns {listed(names[i] for i in text)} must be constant within a scan and tell the "
            "scans apart."
        )
    mark = body.decimal or decimal_mark(grid.path, cells, grid.separator)
    spectra = np.full((len(places), len(distinct)), np.nan)
    spectra[scan, band] = parse_numbers(
        cells, mark, lambda i: f"{grid.path}, {grid.place} {cells.index[i]}"
    )
    body = Body(spectra, by_scan.first().fillna("").set_axis(places).astype(object), mark)
    return _table(grid, body, body.named(names), bands)
