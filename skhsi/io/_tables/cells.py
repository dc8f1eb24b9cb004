"""The cells of a text file, a workbook, a Parquet file or a data frame, as rows of text.

A file can often be read in several ways: with each possible separator, or from each sheet. Each way
is a :class:`Grid`. The caller then looks for its table's header in the top rows of every grid.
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

from skhsi._utils.extras import needing
from skhsi.io._kinds import (
    PARQUET,
    UNSUPPORTED_WORKBOOKS,
    WORKBOOKS,
    ending,
    holds_cells,
)
from skhsi.io._rasters.formats import unknown_kind_error
from skhsi.io._tables.header import names_only_axis

#: Each row comes with the number of its line.
Rows: TypeAlias = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 100  # Lines.

#: The most that a table may hold, once unpacked.
MAX_TABLE_BYTES = 256 * 2**20

#: What messages call a data frame.
FRAME = Path("the data frame")


class Part(NamedTuple):
    """What the user says of a file's lines and columns, which count from 1."""

    header_row: int | None = None
    skip_rows: Collection[int] | None = None
    skip_columns: Collection[int] | None = None

    @property
    def leaves_out(self) -> bool:
        """Whether any line or column is named."""
        return self.header_row is not None or any(map(len, self._lists))

    @property
    def keeps_all(self) -> bool:
        """Whether an empty list says that every spectrum is a sample."""
        return not all(map(len, self._lists))

    @property
    def _lists(self) -> list[Collection[int]]:
        return [skip for skip in (self.skip_rows, self.skip_columns) if skip is not None]

    def of(self, rows: Rows) -> Rows:
        """The rows from the header on, with the skipped columns emptied so that none moves."""
        lines, columns = (set(() if skip is None else skip) for skip in self[1:])
        unnamed = self.header_row == 0
        for line, cells in rows:
            if line in lines or line < (self.header_row or 0):
                continue
            both = [(line, cells)]
            if unnamed and any(cells):
                width = max(i for i, cell in enumerate(cells, 1) if cell)
                both, unnamed = [(0, [str(i + 1) for i in range(width)]), *both], False
            for number, row in [] if unnamed else both:
                if columns:
                    row = ["" if i in columns else cell for i, cell in enumerate(row, 1)]
                yield number, row


class Grid:
    """One way to read a file: with one separator, or from one sheet.

    Attributes
    ----------
    top : list
        The first rows, in which the header is sought.
    wide : list of int
        The positions there of rows that are wider than a title. A header that the user names is
        the first.
    failure : ValueError or None
        What cut ``top`` short. It counts only if this is the right way to read the file.
    """

    def __init__(self, separator: str | None, sheet: str | None, rows: Rows, part: Part) -> None:
        self.separator, self.sheet, self.rest = separator, sheet, part.of(rows)
        self.header_is_named = part.header_row is not None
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
        """The heading that spans the bands, if the row above holds nothing else."""
        alone = position > 0 and self.width(position - 1) == 1
        return list(filter(names_only_axis, self.top[position - 1][1])) if alone else []

    def body(self, path: Path, header: int, last: int) -> tuple[list[int], list[list[str]]]:
        """The lines and cells under the row at ``header``. Each must reach the column ``last``."""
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
                    "cut off, or a quote open? If the line is a remark, delete it."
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
        """Whether a short row may have lost more than the empty cells that end it."""
        mark = self.separator
        if mark is None:  # A sheet does not store those.
            return False
        # Between spaces, an empty cell does not show. Two ditto marks quote the cells between.
        return len(row) <= last or mark == " " or any(c[:1] == c[-1:] == mark for c in row)


def check_table_size(path: Path, size: int) -> None:
    """Refuse a file past the limit before it is read."""
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} is too large: the limit for a table is {MAX_TABLE_BYTES / 2**20:,.0f} MB, "
            "once unpacked. Split it."
        )


def grids(path: Path, sheet: str | None, encoding: str, part: Part) -> list[Grid]:
    """Every reading of the file that may hold the table."""
    size, kind = path.stat().st_size, ending(path)
    if kind and not holds_cells(path):
        raise unknown_kind_error(path)
    check_table_size(path, size)
    if kind in UNSUPPORTED_WORKBOOKS:
        raise ValueError(f"{path} is in a format that skhsi does not read. Save it as xlsx or CSV.")
    if kind in WORKBOOKS:
        return _sheets(path, sheet, part)
    if kind in PARQUET:
        return [Grid(None, None, _parquet_rows(path), part)]
    return _text_grids(path, encoding, part)


def _parquet_rows(path: Path) -> Rows:
    """The rows as a CSV file would have them, under a line of names."""
    with needing("files"):  # Not at the top, as it is slow to load.
        from pyarrow import ArrowException, parquet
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


def _sheets(path: Path, wanted: str | None, part: Part) -> list[Grid]:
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
        Grid(None, title, _sheet_rows(values[title], formulas[title]), part) for title in chosen
    ]


def _sheet_rows(values: Any, formulas: Any) -> Rows:
    values.reset_dimensions()  # Some writers state too small a range, which would cut the table.
    formulas.reset_dimensions()
    written = None
    for line, row in enumerate(values.iter_rows(), start=1):
        cells = [_cell_text(cell) for cell in row]
        # A formula that no spreadsheet has calculated yet has no value. It is not an empty cell.
        unknown = [i for i, cell in enumerate(row) if cell.value is None and cell.data_type == "n"]
        if unknown:
            written = written or enumerate(formulas.iter_rows(values_only=True), start=1)
            sources = next(cells for number, cells in written if number == line)
            for column in unknown:
                cells[column] = str(sources[column] or "")
        yield line, cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # 7 is shown as 007.
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else str(value).strip()


def _text_grids(path: Path, encoding: str, part: Part) -> list[Grid]:
    """Semicolons and tabs come first, as decimal commas also split into numbers."""
    text = _decoded_text(path, encoding)
    *readings, spaced = (Grid(mark, None, _text_rows(path, text, mark), part) for mark in ";\t, ")
    # Names and notes hold spaces too.
    if _usual_width(spaced) >= max(map(_usual_width, readings)):
        readings.append(spaced)
    if all(grid.failure for grid in readings):
        raise ValueError(str(max(readings, key=_usual_width).failure))
    quoted = all(line.startswith('"') for line in text.split("\n", 20)[:-1] if line.strip())
    for grid in readings:
        # A decimal comma without quotes also gives each row one more cell.
        if quoted or grid.separator != ",":
            _name_row_names(grid)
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
        raise ValueError(f"{path}, line {start}: {error}. Is a quote open?") from None


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether two of a record's lines would each be a whole row, were it not for its quotes."""
    lines = separator.join(cells).split("\n")
    least = max(width - 1, 1)
    return sum(line.count(separator) >= least for line in lines) > 1


def _usual_width(grid: Grid) -> float:
    return median([len(cells) for _, cells in grid.top if any(cells)] or [0])


def _name_row_names(grid: Grid) -> None:
    """R's write.table starts each row with a name of its own, and gives those no heading."""
    if len(grid.wide) < 2:
        return
    header, *rows = (grid.top[i][1] for i in grid.wide)
    longer = {len(row) for row in rows} == {len(header) + 1} and any(row[-1] for row in rows)
    if longer and len({row[0] for row in rows}) == len(rows):
        header.insert(0, "")


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells as text. A named index, such as the samples' identifiers, is a column too."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = as_text(frame.reset_index(named) if named else frame)
    plain = frame.index.is_unique and frame.index.nlevels == 1
    return cells.set_axis(pd.Index(frame.index if plain else range(len(frame)), name="row"))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Values as a file would hold them."""

    def text(value: Any) -> str:
        if np.ndim(value) == 0 and pd.isna(value):
            return ""
        # One missing value turns a column of integers into floats.
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()

    return frame.astype(object).map(text).astype(object).rename(columns=str)
