"""The cells of a CSV file or a workbook, as text, with the table in them not yet located."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl

#: The most text that a table may hold; for a workbook, once unpacked.
MAX_TABLE_BYTES = 256 * 2**20
WORKBOOKS = (".xlsx", ".xlsm")
TEXT_TABLES = (".csv", ".tsv", ".txt")
ENCODING = "utf-8-sig"
_HEADER_WITHIN = 100  # Lines.


class Grid:
    """One way to read a file: with one separator, or from one sheet. Rows come with their line.

    The header is sought in ``top``. ``wide`` are the positions there of rows wider than a title.
    """

    def __init__(
        self, separator: str | None, sheet: str | None, rows: Iterator[tuple[int, list[str]]]
    ) -> None:
        self.separator, self.sheet = separator, sheet
        self.top, self.rest = list(islice(rows, _HEADER_WITHIN)), rows
        self.widest = max(map(self.width, range(len(self.top))), default=0)
        self.wide = [i for i in range(len(self.top)) if 2 * self.width(i) > self.widest]

    def width(self, position: int) -> int:
        """The number of cells that are not empty in a row of ``top``."""
        return sum(map(bool, self.top[position][1]))


def grids(path: Path, sheet: str | None, encoding: str) -> list[Grid]:
    """Every reading of the file that may hold the table."""
    check_table_size(path, path.stat().st_size)
    if path.suffix.lower() in WORKBOOKS:
        return _sheets(path, sheet)
    if path.suffix.lower() in (".xls", ".ods"):
        raise ValueError(f"{path} is in a format that skhsi does not read. Save it as xlsx or CSV.")
    try:
        text = path.read_bytes().decode(encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or name "
            "its encoding, as in `encoding='cp1252'` or `encoding='utf-16'`."
        ) from None
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding.") from None
    readings, failures = [], []
    for separator in ";\t,":
        try:
            readings.append(Grid(separator, None, _lines(path, text, separator)))
        except ValueError as error:  # With the wrong separator, a line is one overlong cell.
            failures.append(error)
    if not readings:
        raise failures[-1]
    return readings


def body(path: Path, grid: Grid, header: int, last: int) -> tuple[list[int], list[list[str]]]:
    """The lines and cells under the row at ``header``. Each must reach the column ``last``."""
    names, lines, cells = grid.top[header][1], [], []
    # A sheet does not store the empty cells that end a row, but a CSV file has their separators.
    least = 0 if grid.sheet else last + 1
    for line, row in chain(grid.top[header + 1 :], grid.rest):
        if any(row[len(names) :]):
            raise ValueError(
                f"{path}, line {line} has {len(row)} cells, but the header has {len(names)}. "
                "Is a column name missing, or does a value hold the separator without quotes?"
            )
        if any(row) and len(row) < least:
            raise ValueError(
                f"{path}, line {line} ends after {len(row)} of {len(names)} cells. Is the file cut "
                "off? If the line is a remark, delete it."
            )
        if row == names:
            raise ValueError(f"{path}, line {line} repeats the header. Delete that line.")
        if any(row):
            lines.append(line)
            cells.append(row + [""] * (len(names) - len(row)))
    if not cells:
        raise ValueError(f"{path} has a header but no rows of data.")
    return lines, cells


def check_table_size(path: Path, size: int) -> None:
    """Refuse a file past the limit before it is read."""
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} holds {size / 2**20:,.0f} MB, and the limit for a table is "
            f"{MAX_TABLE_BYTES / 2**20:,.0f} MB. Split it."
        )


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}. Is a quote open?") from None


def _sheets(path: Path, wanted: str | None) -> list[Grid]:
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
    return [Grid(None, title, _sheet_rows(values[title], formulas[title])) for title in chosen]


def _sheet_rows(values: Any, formulas: Any) -> Iterator[tuple[int, list[str]]]:
    values.reset_dimensions()  # Some writers state too small a range, which would cut the table.
    formulas.reset_dimensions()
    written = None
    for line, row in enumerate(values.iter_rows(), start=1):
        cells = [_text(cell) for cell in row]
        # A formula that no spreadsheet has calculated yet has no value. It is not an empty cell.
        unknown = [i for i, cell in enumerate(row) if cell.value is None and cell.data_type == "n"]
        if unknown:
            written = written or enumerate(formulas.iter_rows(values_only=True), start=1)
            sources = next(cells for number, cells in written if number == line)
            for column in unknown:
                cells[column] = str(sources[column] or "")
        yield line, cells


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # 7 is shown as 007.
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else str(value).strip()
