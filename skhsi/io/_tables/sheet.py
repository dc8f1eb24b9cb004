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
from skhsi.io._tables.cells import FRAME, Part, frame_cells, grids
from skhsi.io._tables.summaries import summary_rows
from skhsi.io._tables.writer import unescaped
from skhsi.io._values import HUGE

# Not numbers, but no class either: <0.01, 1.5 mg, $2.50, 12%.
_QUANTITY = re.compile(r"[<>≤≥]=?\s*[.,]?\d|[^\w\s]?\s*\d*[.,]\d|\d+\s*%")
_TRUTH = {"false": "0", "true": "1"}
_DITTO = ('"', "''", "”", "〃")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,14})([.,]0{1,2})?")

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Sheet:
    """Columns of text. Get one from :func:`read_sheet`.

    Attributes
    ----------
    columns : DataFrame
        Its index says where each row is in the file, such as on which line.
    decimal : str or None
        The decimal mark; None leaves it to the columns that are read as numbers.
    """

    path: Path
    columns: pd.DataFrame
    decimal: str | None
    separator: str | None

    def has(self, name: str) -> bool:
        """Whether there is a column of this name, in any letter case."""
        return plain(name) in map(plain, self.columns.columns)

    def column(self, name: str) -> "pd.Series[str]":
        """The column of this name, in any letter case unless that is ambiguous."""
        names = list(self.columns.columns)
        found = [i for i, own in enumerate(names) if own == name]
        found = found or [i for i, own in enumerate(names) if plain(own) == plain(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            raise ValueError(
                f"{self.path} has no column {name!r}. To choose from it has: "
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
        """These columns as numbers, NaN where not measured. Any other text is an error."""
        cells = {name: list(self.column(name)) for name in names}
        every = (cell for column in cells.values() for cell in column)
        mark = self.decimal or decimal_mark(self.path, every, self.separator) or "."

        def where(name: str) -> Callable[[int], str]:
            return lambda row: f"{self.path}, {self.place(row)}, column {name}"

        values = {name: numbers(cells[name], mark, where(name)) for name in names}
        for name, column in values.items():
            if (fill := np.isinf(column) | (column == -9999)).any():
                row = int(fill.argmax())
                raise ValueError(
                    f"{where(name)(row)}: {cells[name][row]!r} is no measurement. Empty the cell."
                )
            column[np.abs(column) > HUGE] = np.nan
        return pd.DataFrame(values, index=self.columns.index)

    def classes(self, name: str) -> NDArray[Any]:
        """A column as labels, None where there is none. Whole numbers become integers."""
        cells = self._composed(name)
        # "None" and "null" are classes that people do use.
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

        ``pattern`` is a regular expression whose match, or first group, is the identifier.
        """
        cells = self._composed(name)
        try:
            search = re.compile(pattern or "(?s).+").search
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
        found = []
        for row, cell in enumerate(cells):
            match = search(cell)
            if cell and not match:
                raise ValueError(f"{self.path}, {self.place(row)}: {cell!r} lacks {pattern!r}.")
            found.append((match[min(match.re.groups, 1)] or None) if match else None)
        self._check_spelling(found, name, "thing")
        return np.array(found, dtype=object)

    def check_no_summary(self, values: Floats, header: Floats | None = None) -> None:
        """Refuse rows whose values are a statistic of the others', such as their mean."""
        header = np.zeros(values.shape[1]) if header is None else header
        if found := summary_rows(values, self.columns, header):
            raise ValueError(
                f"{self.path}, {self.place(found[0])} is a total or a mean of others, or another "
                f"statistic, and not a sample. {self._without(found)}"
            )

    def _without(self, rows: list[int]) -> str:
        """How to be rid of these rows."""
        return f"Delete {listed(map(self.place, rows))}."

    def _composed(self, name: str) -> list[str]:
        """A Mac writes é as two characters."""
        cells = self.column(name)
        if (ditto := cells.isin(_DITTO).to_numpy()).any():
            raise ValueError(
                f"{self.path}, {self.place(ditto.argmax())}, column {name} has a ditto mark. Write "
                "out what it stands for."
            )
        return [unicodedata.normalize("NFC", cell) for cell in cells]

    def _check_spelling(self, labels: Sequence[str | None], name: str, what: str) -> None:
        spellings: dict[str, str] = {}
        for label in filter(None, labels):
            key = " ".join(plain(label).rstrip(".").split())
            if (first := spellings.setdefault(key, label)) != label:
                raise ValueError(
                    f"{self.path}, column {name}: are {first!r} and {label!r} one {what}? "
                    "Spell them alike, or make them differ by more than case or punctuation."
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
        The name of a column, or several of which one is there. The header is the row that has it.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    if isinstance(path, pd.DataFrame):
        return Sheet(FRAME, frame_cells(path), decimal, None)
    path, wanted = Path(path), [column] if isinstance(column, str) else list(column)
    check_mark(decimal)
    keys, readings = set(map(plain, wanted)), grids(path, sheet, encoding, Part())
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
        raise ValueError(f"{path} has such a table in {', '.join(sheets)}. Choose with `sheet`.")
    grid, position = max(found, key=lambda pair: pair[0].width(pair[1]))
    header = grid.top[position][1]
    lines, cells = grid.body(path, position, max(i for i, name in enumerate(header) if name))
    return Sheet(path, text_columns(header, lines, cells), decimal, grid.separator)


def samples_of(ids: Any, n_rows: int) -> Ints:
    """Number the samples in order of appearance. A row without an identifier is its own."""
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


def check_mark(decimal: str | None) -> None:
    """Refuse what is no decimal mark."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")


def decimal_mark(path: Path, cells: Iterable[str], separator: str | None) -> str | None:
    """The mark that these cells prove to be the decimal one, or None if none has a mark."""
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


def numbers(
    cells: Sequence[str],
    mark: str,
    where: Callable[[int], str],
    remedy: str = "delete the row if it is not a sample",
) -> Floats:
    """The cells as numbers, NaN where missing. ``where`` names the cell at a position."""
    values = _all_at_once(cells, mark)
    if values is None:
        values = np.array(
            [_number(cell, mark, partial(where, i), remedy) for i, cell in enumerate(cells)]
        )
    return values


def _all_at_once(cells: Sequence[str], mark: str) -> Floats | None:
    """Several times faster, for cells that are all plain numbers."""
    if not re.fullmatch(f"[-+0-9eE{mark}]*", "".join(cells)):
        return None
    try:
        return np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], np.float64)
    except ValueError:
        return None


def _number(cell: str, mark: str, where: Callable[[], str], remedy: str) -> float:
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
