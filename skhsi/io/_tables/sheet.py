"""Named columns of text, as in a lab's sheet, and how they become numbers, classes or identifiers.

Every cell stays text until a column is asked for as something else, so that 007 is not turned into
7. Numbers may have either decimal mark, but one that could be read in two ways is refused.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._utils.log import listed
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING, plain
from skhsi._utils.typing import Floats, Ints
from skhsi.io._tables.cells import FRAME, Selection, frame_cells, read_grids
from skhsi.io._tables.summaries import summary_rows
from skhsi.io._tables.writer import unescaped
from skhsi.io._values import HUGE

# Cells that are not plain numbers, but are no class names either: <0.01, 1.5 mg, $2.50, 12%.
_QUANTITY = re.compile(r"[<>≤≥]=?\s*[.,]?\d|[^\w\s]?\s*\d*[.,]\d|\d+\s*%")
_TRUTH = {"false": "0", "true": "1"}
_DITTO = ('"', "''", "”", "〃")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,14})([.,]0{1,2})?")

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
# Such as 1.234 or 1,234, whose mark may be a decimal mark or a thousands separator.
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Sheet:
    """Named columns of text. Get a sheet from :func:`read_sheet`.

    Attributes
    ----------
    columns : DataFrame
        Its index says where each row is in the file, such as on which line.
    decimal : str or None
        The decimal mark. If None, it is inferred from the columns that are read as numbers.
    separator : str or None
        The separator of a text file.
    """

    path: Path
    columns: pd.DataFrame
    decimal: str | None
    separator: str | None

    def has(self, name: str) -> bool:
        """Whether there is a column of this name, in any letter case."""
        return plain(name) in map(plain, self.columns.columns)

    def column(self, name: str) -> "pd.Series[str]":
        """The column of this name. If no name matches exactly, letter case is ignored."""
        names = list(self.columns.columns)
        found = [i for i, own in enumerate(names) if own == name]
        found = found or [i for i, own in enumerate(names) if plain(own) == plain(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns, apart from any spectra, are: "
                f"{', '.join(names[:30]) or 'nothing'}."
            )
        return self.columns.iloc[:, found[0]]

    def place(self, row: int | np.integer) -> str:
        """Where the row at this position is in the file, as in "line 7"."""
        return f"{self.columns.index.name} {self.columns.index[row]}"

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds any number or quantity, and so cannot be a list of names."""
        return any(map(_is_quantity, self.column(name)))

    def traits(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as numbers, with NaN where not measured. Any other text is an error."""
        cells = {name: list(self.column(name)) for name in names}
        every = (cell for column in cells.values() for cell in column)
        mark = self.decimal or decimal_mark(self.path, every, self.separator) or "."

        def where(name: str) -> Callable[[int], str]:
            return lambda row: f"{self.path}, {self.place(row)}, column {name}"

        values = {name: parse_numbers(cells[name], mark, where(name)) for name in names}
        for name, column in values.items():
            if (fill := np.isinf(column) | (column == -9999)).any():
                row = int(fill.argmax())
                raise ValueError(
                    f"{where(name)(row)}: {cells[name][row]!r} is not a measurement. Empty the "
                    "cell if nothing was measured."
                )
            column[np.abs(column) > HUGE] = np.nan
        return pd.DataFrame(values, index=self.columns.index)

    def classes(self, name: str) -> NDArray[Any]:
        """A column as labels, with None where empty. If all are whole numbers, they are ints."""
        cells = self._normalised_cells(name)
        # "None" and "null" mean a missing trait, but people do use them as names of classes.
        labels = [None if is_missing(c) and c.lower() not in ("none", "null") else c for c in cells]
        whole = {label: _WHOLE.fullmatch(label) for label in labels if label}
        if all(whole.values()):
            codes = {label: int(match[1]) for label, match in whole.items() if match}
            return np.array([codes[label] if label else None for label in labels], dtype=object)
        self._check_spelling(labels, name, "class")
        return np.array(labels, dtype=object)

    def covariate(self, name: str, numeric: bool | None = None) -> NDArray[Any]:
        """A column as numbers or as categories, by default whichever most of its cells hold."""
        cells = self.column(name)
        if numeric is None:
            counted = [_is_quantity(cell) for cell in cells if not is_missing(cell)]
            numeric = 2 * sum(counted) > len(counted)
        if not numeric:
            labels = self.classes(name)
            return np.array([None if c is None else str(c) for c in labels], dtype=object)
        as_numbers = cells.map(lambda cell: _TRUTH.get(cell.lower(), cell)).to_frame(name)
        return replace(self, columns=as_numbers).traits([name])[name].to_numpy()

    def row_names(self, without: Sequence[str] = ()) -> NDArray[Any] | None:
        """The first column that tells all rows apart and holds no measurements, if there is one."""
        for name, cells in self.columns.items():
            if are_names(cells) and cells.is_unique and plain(name) not in map(plain, without):
                return cells.to_numpy(object)
        return None

    def identifiers(self, name: str, pattern: str | None = None) -> NDArray[Any]:
        """A column as text, None where it is empty.

        If the regular expression ``pattern`` is given, the identifier is the part of the cell that
        its first group matches or, if it has no group, that the whole pattern matches.
        """
        cells = self._normalised_cells(name)
        try:
            search = re.compile(pattern or "(?s).+").search
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
        found = []
        for row, cell in enumerate(cells):
            match = search(cell)
            if cell and not match:
                raise ValueError(
                    f"{self.path}, {self.place(row)}: {cell!r} does not match the pattern "
                    f"{pattern!r}."
                )
            found.append((match[min(match.re.groups, 1)] or None) if match else None)
        self._check_spelling(found, name, "identifier")
        return np.array(found, dtype=object)

    def check_no_summary(self, values: Floats, header: Floats | None = None) -> None:
        """Refuse rows whose values are a statistic of other rows, such as their mean.

        ``header`` holds the numbers that head the columns, if they are numbers.
        """
        header = np.zeros(values.shape[1]) if header is None else header
        if found := summary_rows(values, self.columns, header):
            raise ValueError(
                f"{self.path}, {self.place(found[0])} is a total or a mean of other samples, or a "
                f"similar statistic, and not a sample itself. {self._removal_advice(found)}"
            )

    def _removal_advice(self, rows: list[int]) -> str:
        """Tell the user how to leave out these rows."""
        return f"Delete {listed(map(self.place, rows))}."

    def _normalised_cells(self, name: str) -> list[str]:
        """A column's cells in one Unicode form, since macOS writes é as two characters."""
        cells = self.column(name)
        if (ditto := cells.isin(_DITTO).to_numpy()).any():
            raise ValueError(
                f"{self.path}, {self.place(ditto.argmax())}, column {name} has a ditto mark. Write "
                "out what it stands for."
            )
        return [unicodedata.normalize("NFC", cell) for cell in cells]

    def _check_spelling(self, labels: Sequence[str | None], name: str, what: str) -> None:
        """Refuse two labels that differ only in case, spacing or a final full stop."""
        spellings: dict[str, str] = {}
        for label in filter(None, labels):
            key = " ".join(plain(label).rstrip(".").split())
            if (first := spellings.setdefault(key, label)) != label:
                raise ValueError(
                    f"{self.path}, column {name}: are {first!r} and {label!r} the same {what}? "
                    "If so, spell them alike. If not, make them differ by more than case or "
                    "punctuation."
                )


def read_sheet(
    path: PathLike | pd.DataFrame,
    column: str | Sequence[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = ENCODING,
) -> Sheet:
    """Read a table without spectra, such as the results from a lab.

    Parameters
    ----------
    path : str, path or DataFrame
    column : str or sequence of str
        The name of a column, by which the header's row is found. If several names are given, the
        table must have at least one of them.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    if isinstance(path, pd.DataFrame):
        return Sheet(FRAME, frame_cells(path), decimal, None)
    path, wanted = Path(path), [column] if isinstance(column, str) else list(column)
    check_decimal_option(decimal)
    keys, readings = set(map(plain, wanted)), read_grids(path, sheet, encoding, Selection())
    found = []
    for grid in readings:
        # A line above the table, such as "Sample, leaves", is narrower than the header.
        named = [i for i, (_, cells) in enumerate(grid.top) if keys & set(map(plain, cells))]
        if named:
            found.append((grid, max(named, key=grid.width)))
    if not found:
        first = [(grid.width(i), grid.top[i][1]) for grid in readings for i in grid.wide[:1]]
        names = ", ".join(filter(None, max(first, default=(0, []))[1][:30])) or "nothing"
        raise ValueError(f"{path} has no column {' or '.join(map(repr, wanted))}, only: {names}.")
    if len(sheets := [grid.sheet for grid, _ in found if grid.sheet]) > 1:
        raise ValueError(
            f"{path} has that column in several sheets: {', '.join(sheets)}. Choose one "
            "with `sheet`."
        )
    grid, position = max(found, key=lambda pair: pair[0].width(pair[1]))
    header = grid.top[position][1]
    lines, cells = grid.body(path, position, max(i for i, name in enumerate(header) if name))
    return Sheet(path, text_columns(header, lines, cells), decimal, grid.separator)


def samples_of(ids: Any, n_rows: int) -> Ints:
    """Each row's sample, numbered as they appear. A row without an identifier is a sample."""
    own = np.arange(n_rows)
    return own if ids is None else pd.factorize(np.where(pd.isna(ids), own, ids))[0]


def are_names(cells: Iterable[str]) -> bool:
    """Whether each cell is text or a whole number, as identifiers are and measurements are not."""
    return all(cell and (cell.isdecimal() or not is_number(cell)) for cell in cells)


def _is_quantity(cell: str) -> bool:
    return is_number(cell) or bool(_QUANTITY.match(cell))


def text_columns(
    names: list[str], lines: list[int], cells: list[list[str]], without: Sequence[int] = ()
) -> pd.DataFrame:
    """The columns that have a name or a value, except those at the positions ``without``."""
    kept = sorted(set(range(len(names))) - set(without))
    kept = [i for i in kept if names[i] or any(row[i] for row in cells)]
    return pd.DataFrame(
        [[unescaped(row[i]) for i in kept] for row in cells],
        columns=[unescaped(names[i]) or f"column_{i + 1}" for i in kept],
        index=pd.Index(lines, name="line"),
        dtype=object,
    )


def is_missing(cell: str) -> bool:
    """Whether a cell says that nothing was measured."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def check_decimal_option(decimal: str | None) -> None:
    """Refuse a value of ``decimal`` that is not a decimal mark."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")


def decimal_mark(path: Path, cells: Iterable[str], separator: str | None) -> str | None:
    """Infer the decimal mark from these cells. Returns None if no number has a mark.

    One number that cannot have a thousands separator settles it. If all look like 1.234, the mark
    must be the usual one for the file's separator (a comma with semicolons, and else a point), and
    no cell may be a whole number of three digits, such as 987. Otherwise the user is asked.
    """
    doubtful, hundreds = None, False
    for cell in cells:
        mark = "," if "," in cell else "." if "." in cell else None
        if mark is None:
            hundreds |= len(cell) == 3 and cell.isdecimal()
        elif not is_number(cell):
            continue
        elif (mark == "." and separator in (",", None)) or not _THOUSANDS.fullmatch(cell):
            return mark
        else:
            doubtful = doubtful or (cell, mark)
    if doubtful is None:
        return None
    cell, mark = doubtful
    if hundreds or (mark == ",") != (separator == ";"):
        raise ValueError(
            f"{path}: {cell} may be a decimal or a number in the thousands. Remove any thousands "
            f"separators, or give `decimal='{mark}'` if it is a decimal."
        )
    return mark


def parse_numbers(
    cells: Sequence[str],
    mark: str,
    where: Callable[[int], str],
    remedy: str = "delete the row if it is not a sample",
) -> Floats:
    """The cells as numbers, with NaN where missing.

    For an error, ``where(i)`` says where cell i is in the file, and ``remedy`` ends the advice.
    """
    values = _parse_all_at_once(cells, mark)
    if values is None:
        values = np.array(
            [_parse_number(cell, mark, partial(where, i), remedy) for i, cell in enumerate(cells)]
        )
    return values


def _parse_all_at_once(cells: Sequence[str], mark: str) -> Floats | None:
    """A path three times as fast for cells that are all plain numbers. Otherwise it gives None."""
    if not re.fullmatch(f"[-+0-9eE{mark}]*", "".join(cells)):
        return None
    try:
        return np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], np.float64)
    except ValueError:
        return None


def _parse_number(cell: str, mark: str, where: Callable[[], str], remedy: str) -> float:
    if is_missing(cell):
        return np.nan
    if not is_number(cell):
        raise ValueError(
            f"{where()}: {cell!r} is not a number. Correct the cell, empty it if nothing was "
            f"measured, or {remedy}."
        )
    if ("." if mark == "," else ",") in cell:
        raise ValueError(
            f"{where()}: {cell!r} is ambiguous, as the decimal mark elsewhere is {mark!r}. Use one "
            "decimal mark and no thousands separator."
        )
    return float(cell.replace(",", "."))
