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
from skhsi._utils.typing import Ints
from skhsi.io._bands import Bands
from skhsi.io._tables.cells import Body, Grid
from skhsi.io._tables.header import BandOptions
from skhsi.io._tables.numbers import decimal_mark, is_missing, is_number, parse_numbers
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
from skhsi.io._values import is_count

_MAX_LONG_COLUMNS = 200
_VALUES = re.compile(r"(value|refl|absorb|transm|intens|radian|counts)[a-z]*( ?\W\D*)?")
# Other labels, such as plot500, are more likely to be samples than wavelengths.
_AXIS_LABEL = re.compile(r"(?i)[-−]?\d|.*(wave|wv?l|nm)")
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
    is_labelled = down.has_heading or (column and _AXIS_LABEL.match(column.example))
    if grid.options.header_row == 0:
        return down if is_labelled else _find_across(grid, options)
    if column and column.positions[0] == 0 and is_sorted and is_labelled:
        raise ValueError(
            "The wavelengths run down the rows, with no header to name the scans. Add one, or have "
            "them numbered with `header_row=0`."
        )
    is_small = column is not None and column.numbers.max() < SHORTEST
    are_ids = is_small and all(map(str.isdecimal, down.cells[1:]))
    numbered = np.array([int(n) if n.isdecimal() else np.nan for n in names[1:]])
    names_scans = is_count(numbered) or not any(map(is_number, names))
    if down.has_heading and names_scans and not (down.column or are_ids):
        return down
    across = _find_across(grid, options)
    is_smooth = column is not None and _is_smoother_down(down, column, across)
    # Without a heading, the column may hold the samples' numbers, or a trait that sorts them.
    steps = np.abs(np.diff(column.numbers)) if column and is_sorted and not is_small else [1]
    is_spaced = len(steps) > 4 and np.ptp(steps) < np.median(steps) / 2 and np.median(steps) != 1
    is_other = IDENTIFIER.search(name) or (is_small and plain(name) not in ("", "x"))
    is_other = (is_other and not is_spaced) or not is_labelled or grid.place == "row"
    if (across and are_ids) or (is_other and not (down.has_heading or is_smooth)):
        return across
    if not across or across.position > down.position or (down.has_heading and is_smooth):
        return down
    has_axis = across.bands.axis and across.bands.numbers.max() >= SHORTEST
    n_others = len(names) - 1 - len(across.bands.positions)
    if not has_axis and (down.has_heading or not (name or n_others or is_other)):
        return down  # The header numbers the scans.
    # V1, V2, ... may number bands or scans. Beside wavelengths, ascending numbers are identifiers.
    are_bands = across.bands.axis or plain(across.bands.example).startswith("b")
    is_like_axis = down.has_heading or is_spaced or not (n_others or (name and are_bands))
    if is_smooth or (is_sorted and is_like_axis):
        raise ValueError(
            "The wavelengths may run along the header or down a column. Say which with "
            "`bands_in='columns'` or `bands_in='rows'`."
        )
    return across


def _is_smoother_down(down: Downward, column: Family, across: Across | None) -> bool:
    """Whether the means of the top rows vary as a spectrum does, and those of the columns do not.

    The measure is mean(successive difference²) / variance: near 0 if smooth, and 2 if random.
    """
    if monotonicity(column.numbers) <= 0.8:
        return False
    names, *top = down.grid.top[down.position :]
    rows = [top[i - 1] + [""] * len(names) for i in column.positions if i]
    beside = np.setdiff1d(across.bands.positions if across else range(len(names)), down.column)
    middle = beside[max(len(beside) // 2 - 150, 0) :][:300].tolist()
    numbers = pd.to_numeric([row[j].replace(",", ".") for row in rows for j in middle], "coerce")
    values = pd.DataFrame(np.reshape(numbers, (len(rows), len(middle))))
    means = values.mean(axis=1), values.mean(axis=0)
    of_rows, of_columns = ((m.diff() ** 2).mean() / (m.var(ddof=0) or np.nan) for m in means)
    return bool(of_rows < 0.3 and of_columns > 3 * of_rows)  # Set on the benchmarks' tables.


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
        with suppress(ValueError):
            bands = named_bands(cells, unit, stated)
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
        codes = pd.DataFrame({i: cells.factorize()[0] for i, cells in body.text.items()})
        if options.band_columns or _is_long(found, body.text, codes):
            return _read_long(found, body, codes, options)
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
        f"{cells.iloc[row]!r} is not a wavelength. Correct it, move it above the first wavelength "
        f"if it describes the samples, or leave it out{_by(down.grid, 'skip_rows')}."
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


def _is_long(down: Downward, text: pd.DataFrame, codes: pd.DataFrame) -> bool:
    """Whether the wavelengths recur, or a steady column stands beside a single one of values.

    ``codes`` numbers the distinct cells of each column of ``text``, as they first occur.
    """
    if codes[down.column].max() + 1 < 0.75 * len(text):
        return True
    is_steady, names = _is_steady(codes.drop(columns=down.column)), down.grid.top[down.position]
    has_values = (~is_steady).sum() == 1 or any(_VALUES.fullmatch(plain(name)) for name in names)
    return has_values and any((text[i] != "").all() for i in is_steady.index[is_steady])


def _is_steady(codes: pd.DataFrame) -> "pd.Series[bool]":
    return pd.Series(np.mean(np.diff(codes, axis=0) != 0, axis=0) < 0.1, codes.columns)


def _first_rows(codes: Ints) -> Ints:
    """Where each code first occurs, given that they first occur in the order 0, 1, 2, ..."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _read_long(
    down: Downward, body: Body, codes: pd.DataFrame, options: BandOptions
) -> SpectralTable:
    """Gather into one scan the rows that agree in every column that describes the sample."""
    grid, names, text = down.grid, down.grid.top[down.position], body.text
    label_rows = _first_rows(label := codes.pop(down.column).to_numpy())
    bands = _wavelengths(down, text[down.column].iloc[label_rows], options.unit)
    sign = -1 if (np.diff(bands.numbers) < 0).all() else 1  # Wavenumbers often descend.
    _, firsts, band = np.unique(sign * bands.numbers, return_index=True, return_inverse=True)
    band, band_rows = band[label], label_rows[firsts]
    if not np.array_equal(band_rows, label_rows):
        bands = _wavelengths(down, text[down.column].iloc[band_rows], options.unit)

    # A column that describes the samples has at most about as many values as there are scans.
    n_values, n_scans = codes.max() + 1, np.bincount(band).max()
    of_bands = (codes == codes.to_numpy()[band_rows][band]).all() & (n_values > 1) & (n_scans > 1)
    described = ((n_values <= 2 * n_scans) | _is_steady(codes)) & ~of_bands
    varying = [i for i in codes if not (described[i] or of_bands[i]) and names[i]]
    named = [i for i in codes if _VALUES.fullmatch(plain(names[i]))]
    chosen = options.named_positions(names).tolist() or named or varying or [n_values.idxmax()]
    if len(chosen) > 1:
        raise ValueError(
            f"{grid.path} has a row for each wavelength of each scan, and values in "
            f"{listed(names[i] for i in chosen)}. Choose one, as in "
            f"`band_columns='{names[chosen[0]]}'`."
        )
    described &= ~codes.columns.isin([*named, *chosen])
    if ignored := [names[i] for i in codes if not described[i] and names[i] and i != chosen[0]]:
        note(f"Ignored the columns of {grid.path} that vary within a scan: {listed(ignored)}.")

    # A trait may be written in only one row of its scan. Replicates may follow one another.
    filled = {i: np.flatnonzero((text[i] != "").to_numpy(bool)) for i in codes if described[i]}
    scan = np.zeros(len(text), np.intp)
    for i in (i for i, rows in filled.items() if len(rows) == len(text)):
        scan = pd.factorize(scan * n_values[i] + codes[i].to_numpy())[0]
    is_repeat, cell = np.zeros(len(text), bool), pd.Series(scan * len(firsts) + band)
    if not cell.is_unique:
        replicate = cell.groupby(cell).cumcount().to_numpy()
        scan, is_repeat = pd.factorize(scan * len(text) + replicate)[0], replicate > 0
    starts, columns = _first_rows(scan), {}
    is_faulty = 2 * np.bincount(scan) <= len(firsts)
    is_faulty[scan[is_repeat]] |= (np.diff(scan) < 0).any()
    for i, rows in filled.items():
        chosen_rows, own = starts.copy(), codes[i].to_numpy()
        chosen_rows[scan[rows]] = rows
        is_faulty[scan[rows][own[rows] != own[chosen_rows][scan[rows]]]] = True
        columns[i] = text[i].array[chosen_rows]
    if is_faulty.any():
        raise ValueError(
            f"{grid.path}: the scan that starts in {grid.place} {text.index[starts[is_faulty][0]]} "
            "lacks most wavelengths, or repeats some. All scans need the same wavelengths, and the "
            f"columns {listed(names[i] for i in filled)} must be constant within a scan and tell "
            "the scans apart."
        )
    cells = text[chosen[0]]
    mark = body.decimal or decimal_mark(grid.path, cells, grid.separator)
    spectra = np.full((len(starts), len(firsts)), np.nan)
    spectra[scan, band] = parse_numbers(
        cells, mark, lambda i: f"{grid.path}, {grid.place} {text.index[i]}"
    )
    body = Body(spectra, pd.DataFrame(columns, text.index[starts]), mark)
    return _table(grid, body, body.named(names), bands)
