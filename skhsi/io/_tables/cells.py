"""The cells of a text file, a workbook or a Parquet file, as text."""

import io
import re
import zipfile
from datetime import datetime, time
from itertools import chain
from pathlib import Path
from typing import Any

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
from skhsi.io._tables.delimited import text_grids
from skhsi.io._tables.frame import as_text
from skhsi.io._tables.grid import Grid, Part, Rows
from skhsi.io._tables.limits import check_table_size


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
    return text_grids(path, encoding, part)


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
