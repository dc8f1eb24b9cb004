"""The cells of a text file, a workbook, a Parquet file or a data frame, as rows of text.

A file can often be read in several ways: with each possible separator, or from each sheet. Each way
is a :class:`CellGrid`. The caller then looks for the table's header in the top rows of each.
"""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import openpyxl
import pandas as pd
from pyarrow import ArrowException, parquet

from skhsi.io._kinds import (
    PARQUET,
    UNSUPPORTED_WORKBOOKS,
    WORKBOOKS,
    ending,
    holds_cells,
)
from skhsi.io._rasters.formats import unknown_kind_error
from skhsi.io._tables.header import names_only_axis

#: Each row of cells comes with the number of its line in the file.
Rows: TypeAlias = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 100  # The header is sought in this many lines.
#: The largest size of a table, after any decompression.
MAX_TABLE_BYTES = 256 * 2**20

#: What messages call a data frame.
FRAME = Path("the data frame")


class Selection(NamedTuple):
    """The user's options that select a file's lines and columns, all of which count from 1."""

    header_row: int | None = None
    skip_rows: Collection[int] | None = None
    skip_columns: Collection[int] | None = None

    @property
    def names_any(self) -> bool:
        """Whether the options name any line or column."""
        return self.header_row is not None or any(map(len, self._skip_lists))

    @property
    def keeps_all_spectra(self) -> bool:
        """Whether the user gave an empty list to skip, which says that no row is a summary."""
        return not all(map(len, self._skip_lists))

    @property
    def _skip_lists(self) -> list[Collection[int]]:
        return [skip for skip in (self.skip_rows, self.skip_columns) if skip is not None]

    def apply(self, rows: Rows) -> Rows:
        """The rows from the header on. Skipped columns are emptied, so that no other one moves."""
        skipped_lines = set(() if self.skip_rows is None else self.skip_rows)
        skipped_columns = set(() if self.skip_columns is None else self.skip_columns)

        def emptied(cells: list[str]) -> list[str]:
            if not skipped_columns:
                return cells
            return ["" if i in skipped_columns else cell for i, cell in enumerate(cells, 1)]

        needs_header = self.header_row == 0
        for line, cells in rows:
            if line in skipped_lines or line < (self.header_row or 0):
                continue
            if needs_header:
                if not any(cells):
                    continue
                # The file has no header, so make up a line 0 that numbers the columns.
                width = max(i for i, cell in enumerate(cells, 1) if cell)
                yield 0, emptied([str(i + 1) for i in range(width)])
                needs_header = False
            yield line, emptied(cells)


class CellGrid:
    """One way to split a file into rows of cells: with one separator, or from one sheet.

    Attributes
    ----------
    top : list of (int, list of str)
        The line numbers and cells of the first rows, in which the header is sought.
    rest : iterator
        The remaining rows, which are parsed only if the table is found in this grid.
    widest : int
        The largest number of filled cells in a row of ``top``.
    wide : list of int
        The positions in ``top`` of the rows that have over half that many, and so are not titles.
        If the user named the header's line, that row is the first of them.
    failure : ValueError or None
        An error that cut ``top`` short. It is raised only if the table is found in this grid.
    """

    def __init__(
        self, separator: str | None, sheet: str | None, rows: Rows, selection: Selection
    ) -> None:
        self.separator, self.sheet, self.rest = separator, sheet, selection.apply(rows)
        self.header_is_named = selection.header_row is not None
        self.top: list[tuple[int, list[str]]] = []
        self.failure: ValueError | None = None
        try:
            self.top.extend(islice(self.rest, _HEADER_WITHIN))
        except ValueError as error:
            self.failure = error
        self.widest = max(map(self.width, range(len(self.top))), default=0)
        self.wide = [
            i
            for i in range(len(self.top))
            if 2 * self.width(i) > self.widest or (self.header_is_named and i == 0)
        ]

    def width(self, position: int) -> int:
        """The number of cells that are not empty in a row of ``top``."""
        return sum(map(bool, self.top[position][1]))

    def title_over(self, position: int) -> list[str]:
        """A heading such as "Wavelength (nm)", if it is the only cell in the row above."""
        alone = position > 0 and self.width(position - 1) == 1
        return list(filter(names_only_axis, self.top[position - 1][1])) if alone else []

    def body(self, path: Path, header: int, last: int) -> tuple[list[int], list[list[str]]]:
        """The line numbers and the cells of the non-empty rows under the header.

        ``header`` is a position in ``top``. Each row must reach at least to the column ``last``,
        and is padded with empty cells to the width of the header.
        """
        if self.failure:
            raise self.failure
        names, lines, cells = self.top[header][1], [], []
        for line, row in chain(self.top[header + 1 :], self.rest):
            if any(row[len(names) :]):
                raise ValueError(
                    f"{path}, line {line} has {len(row)} cells, but the header has {len(names)}. "
                    "Is a column name missing, or does a value hold the separator without quotes?"
                )
            if any(row) and len(row) < len(names) and self._lacks_cells(row, last):
                raise ValueError(
                    f"{path}, line {line} ends after {len(row)} of {len(names)} cells. Is the file "
                    "cut off, or a quote left open? If the line is a remark, delete it."
                )
            if row == names:
                raise ValueError(f"{path}, line {line} repeats the header. Delete that line.")
            if any(row):
                lines.append(line)
                cells.append(row + [""] * (len(names) - len(row)))
        if not cells:
            raise ValueError(f"{path} has a header but no rows of data.")
        return lines, cells

    def _lacks_cells(self, row: list[str], last: int) -> bool:
        """Whether a short row may have lost more than some empty cells at its end."""
        separator = self.separator
        if separator is None:  # A workbook does not store the empty cells at the end of a row.
            return False
        if separator == " ":  # An empty cell between spaces cannot be seen, and may be anywhere.
            return True
        # Two ditto marks (") in a row act as quotes, and merge the cells between them into one.
        has_merged_cells = any(cell[:1] == cell[-1:] == separator for cell in row)
        return len(row) <= last or has_merged_cells


def check_table_size(path: Path, size: int) -> None:
    """Refuse a table of ``size`` bytes that exceeds the limit, before it is read."""
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} is too large: the limit for a table is {MAX_TABLE_BYTES / 2**20:,.0f} MB, "
            "once unpacked. Split it."
        )


def read_grids(
    path: Path, sheet: str | None, encoding: str, selection: Selection
) -> list[CellGrid]:
    """Every way of splitting the file into cells that may hold the table."""
    size, kind = path.stat().st_size, ending(path)
    if kind and not holds_cells(path):
        raise unknown_kind_error(path)
    check_table_size(path, size)
    if kind in UNSUPPORTED_WORKBOOKS:
        raise ValueError(f"{path} is in a format that skhsi does not read. Save it as xlsx or CSV.")
    if kind in WORKBOOKS:
        return _workbook_grids(path, sheet, selection)
    if kind in PARQUET:
        return [CellGrid(None, None, _parquet_rows(path), selection)]
    return _text_grids(path, encoding, selection)


def _parquet_rows(path: Path) -> Rows:
    """The rows as a CSV file would hold them, with the columns' names as line 1."""
    with path.open("rb") as file:
        try:
            stored = parquet.ParquetFile(file)
            check_table_size(path, 8 * stored.metadata.num_rows * stored.metadata.num_columns)
            frame = stored.read().to_pandas()
        except (ArrowException, OSError):
            raise ValueError(f"{path} is cut off, damaged or not a Parquet file.") from None
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    cells = as_text(frame)
    return enumerate(chain([list(cells.columns)], map(list, cells.to_numpy())), start=1)


def _workbook_grids(path: Path, wanted: str | None, selection: Selection) -> list[CellGrid]:
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            check_table_size(path, sum(member.file_size for member in archive.infolist()))
        values = openpyxl.load_workbook(content, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(content, read_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise ValueError(f"{path} is cut off, protected by a password or not a workbook.") from None
    titles = [sheet.title for sheet in values.worksheets]
    chosen = [title for title in titles if wanted is None or title.lower() == wanted.lower()]
    if not chosen:
        raise ValueError(f"{path} has no sheet {wanted!r}, only {', '.join(titles)}.")
    return [
        CellGrid(None, title, _sheet_rows(values[title], formulas[title]), selection)
        for title in chosen
    ]


def _sheet_rows(values: Any, formulas: Any) -> Rows:
    values.reset_dimensions()  # Some writers state too small a range, which would cut the table.
    formulas.reset_dimensions()
    formula_rows = None
    for line, row in enumerate(values.iter_rows(), start=1):
        cells = [_cell_text(cell) for cell in row]
        # A formula that no spreadsheet has calculated yet has no value. Give its text, so that it
        # is refused as a number instead of being taken for an empty cell.
        unknown = [i for i, cell in enumerate(row) if cell.value is None and cell.data_type == "n"]
        if unknown:
            formula_rows = formula_rows or enumerate(formulas.iter_rows(values_only=True), start=1)
            sources = next(cells for number, cells in formula_rows if number == line)
            for column in unknown:
                cells[column] = str(sources[column] or "")
        yield line, cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # The sheet shows 7 as 007.
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else str(value).strip()


def _text_grids(path: Path, encoding: str, selection: Selection) -> list[CellGrid]:
    """A grid for each separator, in order of preference.

    Semicolons and tabs come before commas, because a file with decimal commas also yields numbers
    when it is split at its commas.
    """
    text = _decoded_text(path, encoding)
    *readings, spaced = (
        CellGrid(mark, None, _text_rows(path, text, mark), selection) for mark in ";\t, "
    )
    # Names and notes hold spaces too, so a space is a separator only if no other gives more cells.
    if _usual_width(spaced) >= max(map(_usual_width, readings)):
        readings.append(spaced)
    if all(grid.failure for grid in readings):
        raise ValueError(str(max(readings, key=_usual_width).failure))
    quoted = all(line.startswith('"') for line in text.split("\n", 20)[:-1] if line.strip())
    for grid in readings:
        # In comma-separated text without quotes, a row's extra cell may come from a decimal comma
        # instead of a row name.
        if quoted or grid.separator != ",":
            _add_cell_over_row_names(grid)
    return readings


def _decoded_text(path: Path, encoding: str) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError(f"{path} is cut off, damaged or not compressed with gzip.") from None
    check_table_size(path, len(content))
    try:
        return content.decode(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or name "
            "its encoding, as in `encoding='cp1252'` or `encoding='utf-16'`."
        ) from None
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding.") from None


def _text_rows(path: Path, text: str, separator: str) -> Rows:
    lines = io.StringIO(text, newline=None)
    spaced = (line.strip().removeprefix("# ").replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(
        spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    start, width = 1, 0
    try:
        for cells in reader:
            if reader.line_num > start and _swallows_rows(cells, separator, max(width, len(cells))):
                raise ValueError(
                    f"{path}, line {start} opens a quote that takes in the rows up to line "
                    f'{reader.line_num}. If the " is a ditto mark, write out what it stands for.'
                )
            yield reader.line_num, [cell.strip() for cell in cells]
            start, width = reader.line_num + 1, len(cells) or width
    except csv.Error as error:
        raise ValueError(f"{path}, line {start}: {error}. Is a quote left open?") from None


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether a record spans two or more lines that would each be a whole row without quotes."""
    lines = separator.join(cells).split("\n")
    min_separators = max(width - 1, 1)
    return sum(line.count(separator) >= min_separators for line in lines) > 1


def _usual_width(grid: CellGrid) -> float:
    return median([len(cells) for _, cells in grid.top if any(cells)] or [0])


def _add_cell_over_row_names(grid: CellGrid) -> None:
    """Add an empty first cell to the header of a file from R's write.table.

    Such a file starts each row with a unique name, for which the header has no cell.
    """
    if len(grid.wide) < 2:
        return
    header, *rows = (grid.top[i][1] for i in grid.wide)
    longer = {len(row) for row in rows} == {len(header) + 1} and any(row[-1] for row in rows)
    if longer and len({row[0] for row in rows}) == len(rows):
        header.insert(0, "")


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A data frame's cells as text. A named index, such as identifiers, becomes a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = as_text(frame.reset_index(named) if named else frame)
    keeps_index = frame.index.is_unique and frame.index.nlevels == 1
    return cells.set_axis(pd.Index(frame.index if keeps_index else range(len(frame)), name="row"))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """A data frame's values and column names as text, as a CSV file would hold them."""

    def text(value: Any) -> str:
        if np.ndim(value) == 0 and pd.isna(value):
            return ""
        # A missing value turns a column of integers into floats, so write 7.0 as 7 again.
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()

    return frame.astype(object).map(text).astype(object).rename(columns=str)
