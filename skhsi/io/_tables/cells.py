"""The cells of a text file, a workbook, a Parquet file or a data frame.

A file can often be read in several ways: with each separator, or from each sheet. Each way is a
:class:`Grid`. The caller seeks the header in the top rows of each, and then reads one grid's body.
"""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime, time
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

from skhsi._spectral.units import names_only_axis
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Floats
from skhsi._utils.validation import label_text
from skhsi.io._kinds import PARQUET, UNSUPPORTED_WORKBOOKS, WORKBOOKS, ending, holds_cells
from skhsi.io._rasters.formats import unknown_kind_error
from skhsi.io._tables.numbers import decimal_mark, parse_numbers
from skhsi.io._tables.writer import unescaped

#: Each row of cells comes with the number of its line in the file.
Rows: TypeAlias = Iterator[tuple[int, list[str]]]
#: Some lines' numbers, and a function that gives their cells in some columns, row after row.
Blocks: TypeAlias = Iterator[tuple[Any, Callable[[list[int]], Any]]]

MAX_TABLE_BYTES = 256 * 2**20  # After any decompression.
_TOP_LINES, _TOP_CELLS = 100, 40_000  # The header is sought within these.
_BLOCK_CELLS, _BLOCK_CHARACTERS = 400_000, 2 * 10**6


class Options(NamedTuple):
    """The user's options about a table, as in ``read_table``. Lines and columns count from 1."""

    sheet: str | None = None
    decimal: str | None = None
    encoding: str = ENCODING
    header_row: int | None = None
    skip_rows: Collection[int] = ()
    skip_columns: Collection[int] = ()


class Body(NamedTuple):
    """The rows under a header: some columns as numbers, and the others as text.

    ``text`` holds Arrow strings. It labels its columns by their positions, and leaves out those
    without name or value.
    """

    numbers: Floats
    text: pd.DataFrame
    decimal: str | None

    def named(self, names: list[str]) -> pd.DataFrame:
        text = self.text.astype(object)
        for i in (i for i, cells in self.text.items() if cells.str.startswith("'").any()):
            text[i] = text[i].map(unescaped).astype(object)
        return text.rename(columns=lambda i: unescaped(names[i]) or f"column_{i + 1}")


class Grid:
    """One way to split a file into rows of cells. ``rows()`` yields them from the first line on.

    Attributes
    ----------
    lines, top : list of int, list of list of str
        The line numbers and the cells of the first rows, in which the header is sought.
    widths : list of int
        The number of filled cells in each of those.
    wide : list of int
        The positions in ``top`` of the rows over half as wide as the widest, which are no titles.
    """

    place = "line"

    def __init__(
        self, path: Path, rows: Callable[[], Rows], options: Options, separator: str | None = None
    ) -> None:
        self.path, self._rows, self.options, self.separator = path, rows, options, separator
        self.lines: list[int] = []
        self.top: list[list[str]] = []
        self.widths: list[int] = []
        self.failure: ValueError | None = None
        try:
            for line, row in islice(self._kept(rows(), options.header_row or 0), _TOP_LINES):
                self.lines.append(line)
                self.top.append(row)
                self.widths.append(sum(map(bool, row)))
                if sum(self.widths) > _TOP_CELLS and len(self.top) > 10:
                    break
        except ValueError as error:  # It may come from the wrong separator.
            self.failure = error
        self.wide = [i for i, width in enumerate(self.widths) if 2 * width > max(self.widths)]
        if options.header_row == 0 and self.wide:  # Make up a header that numbers the columns.
            first = self.wide[0]
            numbers = range(1, np.flatnonzero(self.top[first])[-1] + 2)
            names = ["" if n in options.skip_columns else str(n) for n in numbers]
            self.lines[:first], self.top[:first] = [self.lines[first] - 1], [names]
        if options.header_row is not None and self.top:
            self.wide = [0]

    def title_over(self, position: int) -> list[str]:
        """A heading such as "Wavelength (nm)", if it is the only cell in the row above."""
        is_alone = position > 0 and self.widths[position - 1] == 1
        return list(filter(names_only_axis, self.top[position - 1])) if is_alone else []

    def body(self, header: int, numeric: list[int], n_skipped: int = 0, remedy: str = "") -> Body:
        """Read the rows under ``top[header]``, except for the next ``n_skipped`` of ``top``.

        The columns at the positions ``numeric`` become numbers, block by block. ``remedy`` is the
        advice for a cell that is not one.
        """
        names, mark = self.top[header], self.options.decimal
        others = [i for i in range(len(names)) if i + 1 not in self.options.skip_columns]
        text: dict[int, list[Any]] = {i: [] for i in sorted(set(others) - set(numeric))}
        lines, numbers = list[pd.Index](), bytearray()  # Bytes can grow in place.

        def where(i: int) -> str:
            row, column = divmod(i, len(numeric))
            return f"{self.path}, {self.place} {own[row]}, column {names[numeric[column]]}"

        for own, cells in self._blocks(names, self.lines[header + n_skipped] + 1, numeric):
            if not isinstance(values := cells(numeric), np.ndarray):
                mark = mark or decimal_mark(self.path, values, self.separator)
                values = parse_numbers(values, mark, where, remedy)
            numbers += values.tobytes()
            for i, parts in text.items():
                parts.append(pc.utf8_trim_whitespace(pa.array(cells([i]), pa.string())))
            lines.append(pd.Index(own))
        if not sum(map(len, lines)):
            raise ValueError(f"{self.path} has a header but no rows of data.")
        index = lines[0].append(lines[1:]).rename(self.place)
        columns = {i: pd.arrays.ArrowExtensionArray(pa.chunked_array(text[i])) for i in text}
        filled = {i: own for i, own in columns.items() if names[i] or (own != "").any()}
        frame = pd.DataFrame(filled, index)
        return Body(np.frombuffer(numbers).reshape(len(index), -1), frame, mark)

    def _blocks(self, names: list[str], start: int, numeric: list[int]) -> Blocks:
        return self._checked_blocks(self._kept(self._rows(), start), names, numeric)

    def _kept(self, rows: Rows, start: int) -> Rows:
        """The filled rows from a line on. Skipped columns are emptied, so that no other moves."""
        for line, row in rows:
            for column in self.options.skip_columns:
                row[column - 1 : column] = [""] * (column <= len(row))
            if line >= start and line not in self.options.skip_rows and any(row):
                yield line, row

    def _checked_blocks(self, rows: Rows, names: list[str], numeric: list[int]) -> Blocks:
        last = max(numeric or np.flatnonzero(names).tolist())  # Each row must reach this column.
        while block := dict(islice(rows, _BLOCK_CELLS // len(names) + 1)):
            for line, row in block.items():
                if any(row[len(names) :]):
                    raise ValueError(
                        f"{self.path}, line {line} has {len(row)} cells, but the header has "
                        f"{len(names)}. Is a column name missing, or does a value hold the "
                        "separator without quotes?"
                    )
                if len(row) < len(names) and self._lacks_cells(row, last):
                    raise ValueError(
                        f"{self.path}, line {line} ends after {len(row)} of {len(names)} cells. Is "
                        "the file cut off, or a quote left open? If it is a remark, delete it."
                    )
                if row == names:
                    raise ValueError(f"{self.path}, line {line} repeats the header. Delete it.")
                row[len(names) :] = [""] * (len(names) - len(row))
            yield list(block), lambda columns: [row[i] for row in block.values() for i in columns]

    def _lacks_cells(self, row: list[str], last: int) -> bool:
        """Whether a short row may have lost more than some empty cells at its end."""
        if self.separator is None:  # A workbook does not store the empty cells at the end of a row.
            return False
        # Two ditto marks (") in a row act as quotes, and merge the cells between them into one. An
        # empty cell between spaces cannot be seen, and may be anywhere.
        has_merged_cells = any(cell[:1] == cell[-1:] == self.separator for cell in row)
        return len(row) <= last or has_merged_cells or self.separator == " "


class _TextGrid(Grid):
    """Delimited text. Arrow splits it as long as each line is one whole row, and ``csv`` after."""

    separator: str

    def __init__(self, path: Path, options: Options, separator: str) -> None:
        super().__init__(path, lambda: self._split(self._lines(), 0), options, separator)
        self.usual_width = median(map(len, self.top or [[]]))
        # R's write.table starts each row with a unique name, for which the header has no cell.
        # Between unquoted commas, an extra cell may come from a decimal comma instead.
        if len(self.wide) > 1 and (separator != "," or next(self._lines()).startswith('"')):
            header, *rows = (self.top[i] for i in self.wide)
            longer = {len(row) for row in rows} == {len(header) + 1} and any(r[-1] for r in rows)
            if longer and len({row[0] for row in rows}) == len(rows):
                header.insert(0, "")

    def _lines(self, n_single: float = np.inf) -> Iterator[str]:
        """The first ``n_single`` lines one by one, and then blocks of whole lines."""
        encoding, opened = self.options.encoding, gzip.open if _is_gzip(self.path) else open
        try:
            with opened(self.path, "rt", encoding=encoding) as file:
                while text := file.read(_BLOCK_CHARACTERS * (n_single <= 0)) + file.readline():
                    if self.separator == " ":
                        rows = (line.removeprefix("# ").split() for line in io.StringIO(text))
                        text = "".join(" ".join(row) + "\n" for row in rows)
                    yield text if text.endswith("\n") else text + "\n"
                    n_single -= 1
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', "
                "or name its encoding, as in `encoding='cp1252'` or `encoding='utf-16'`."
            ) from None

    def _split(self, lines: Iterable[str], n_before: int) -> Rows:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        start, width = n_before + 1, 0
        try:
            for cells in reader:
                end = n_before + reader.line_num
                if end > start and self._swallows_rows(cells, max(width, len(cells), 2)):
                    raise ValueError(
                        f"{self.path}, line {start} opens a quote that takes in the rows up to "
                        f'line {end}. If the " is a ditto mark, write out what it stands for.'
                    )
                yield end, [cell.strip() for cell in cells]
                start, width = end + 1, len(cells) or width
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {start}: {error}. Is a quote left open?") from None

    def _swallows_rows(self, cells: list[str], width: int) -> bool:
        """Whether a record spans two or more lines that would each be a whole row."""
        lines = self.separator.join(cells).split("\n")
        return sum(line.count(self.separator) >= width - 1 for line in lines) > 1

    def _blocks(self, names: list[str], start: int, numeric: list[int]) -> Blocks:
        blocks, blank = self._lines(start - 1), f'{self.separator} "\n'
        above = [f"\n{line}" for line in islice(blocks, start - 1) if line.strip(blank)]
        for text in blocks:
            numbers = np.arange(start, end := start + text.count("\n"))
            kept = f"\n{text}"
            if self.options.skip_rows or re.search(f"\n[{blank[:-1]}]*\n", kept):
                lines = np.array(list(io.StringIO(text)), object)
                is_kept = np.array([bool(line.strip(blank)) for line in lines])
                is_kept &= ~np.isin(numbers, list(self.options.skip_rows))
                kept, numbers = "".join(["\n", *lines[is_kept]]), numbers[is_kept]
            cells = _split_whole_rows(kept, self.separator, len(numbers), len(names))
            if cells is None or any(line in kept for line in above):
                rest = chain.from_iterable(map(io.StringIO, chain([text], blocks)))
                yield from self._checked_blocks(
                    self._kept(self._split(rest, start - 1), start), names, numeric
                )
                return
            yield numbers, cells
            start = end


def _split_whole_rows(text: str, separator: str, n_rows: int, width: int) -> Any:
    """Split lines as for ``Blocks``. Returns None unless each is plainly a row of this width."""
    if '"' in text and (text.count('"') % 2 or (' "' in text and separator != " ")):
        return None
    content, names = text.encode(), list(map(str, range(width)))
    try:
        table = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pa.csv.ParseOptions(delimiter=separator),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if not 0 < len(table) == n_rows:
        return None
    own = table.combine_chunks().to_batches()[0].columns

    def cells(columns: list[int]) -> Any:
        if len(columns) < 2:
            return own[columns[0]] if columns else []
        by_row = np.arange(len(columns) * n_rows).reshape(-1, n_rows).T.ravel()
        return pa.concat_arrays([own[i] for i in columns]).take(by_row)

    return cells


class FrameGrid(Grid):
    """A data frame, whose names are line 1. Its columns of numbers never become text."""

    def __init__(self, frame: pd.DataFrame, options: Options, path: Path | None = None) -> None:
        named = [name for name in frame.index.names if name is not None and name not in frame]
        self._frame = frame.reset_index(named) if named else frame
        self.place = "line" if path else "row"
        self._labels = pd.RangeIndex(2, len(frame) + 2) if path else row_labels(frame)
        names = list(map(label_text, self._frame.columns))

        def rows() -> Rows:
            top = self._frame.iloc[:_TOP_LINES].to_numpy(object)
            return enumerate(chain([names], (as_text(row).tolist() for row in top)), start=1)

        options = options if options.header_row else options._replace(header_row=1)
        super().__init__(path or Path("the data frame"), rows, options)

    def title_over(self, position: int) -> list[str]:
        return [str(self._frame.columns.name)]

    def _blocks(self, names: list[str], start: int, numeric: list[int]) -> Blocks:
        def cells(columns: list[int]) -> Any:
            if columns is not numeric:
                return _column_text(rows.iloc[:, columns[0]])
            part = rows.iloc[:, columns]
            if all(kind.kind in "iuf" for kind in set(part.dtypes)):
                return part.to_numpy(np.float64, na_value=np.nan)
            return as_text(part.to_numpy(object)).ravel().tolist()

        lines = np.arange(start, len(self._frame) + 2)
        lines = lines[~np.isin(lines, list(self.options.skip_rows))]
        size = _BLOCK_CELLS // len(names) + 1
        for first in range(0, len(lines), size):
            rows = self._frame.iloc[positions := lines[first : first + size] - 2]
            yield self._labels[positions], cells


def row_labels(frame: pd.DataFrame) -> pd.Index:
    """What messages call a frame's rows: their labels if these are unique, or their positions."""
    index = frame.index
    return index if index.is_unique and index.nlevels == 1 else pd.RangeIndex(len(index))


def as_text(values: NDArray[Any]) -> NDArray[Any]:
    """An array of objects as a CSV file would hold them."""
    # A missing value turns a column of integers into floats, so write 7.0 as 7 again.
    text = [
        str(v).removesuffix(".0") if isinstance(v, float) else str(v).strip() for v in values.flat
    ]
    return np.where(pd.isna(values), "", np.array(text, object).reshape(values.shape))


def _column_text(column: "pd.Series[Any]") -> Any:
    """As :func:`as_text`. Arrow is faster, but writes large floats with an exponent."""
    is_small = column.dtype == np.float64 and column.abs().max() < 1e9
    if is_small or column.dtype.kind in "iu" or isinstance(column.dtype, pd.StringDtype):
        return pa.table([column], ["text"])[0].cast(pa.string()).fill_null("").combine_chunks()
    return as_text(column.to_numpy(object))


def as_frame(source: Any) -> pd.DataFrame:
    """A pandas frame, from one of any library that exports to Arrow, such as polars."""
    return source if isinstance(source, pd.DataFrame) else pa.table(source).to_pandas()


def check_table_size(path: Path, size: int) -> None:
    """Refuse a table of ``size`` bytes that exceeds the limit, before it is read."""
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} is too large: the limit for a table is {MAX_TABLE_BYTES / 2**20:,.0f} MB, "
            "once unpacked. Split it."
        )


def read_grids(source: Any, options: Options) -> Sequence[Grid]:
    """Every way of splitting a file or a data frame into cells that may hold the table."""
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {options.decimal!r}.")
    if not isinstance(source, Path):
        return [FrameGrid(as_frame(source), options)]
    size, kind = source.stat().st_size, ending(source)
    if kind and not holds_cells(source):
        raise unknown_kind_error(source)
    check_table_size(source, size)
    if kind in UNSUPPORTED_WORKBOOKS:
        raise ValueError(f"skhsi does not read the format of {source}. Save it as xlsx or CSV.")
    if kind in PARQUET:
        return [FrameGrid(_parquet_frame(source), options, source)]
    return (_workbook_grids if kind in WORKBOOKS else _text_grids)(source, options)


def _parquet_frame(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        try:
            stored = pa.parquet.ParquetFile(file)
            check_table_size(path, 8 * stored.metadata.num_rows * stored.metadata.num_columns)
            schema = stored.schema_arrow  # Reading all columns at once takes twice the memory.
            parts = (stored.read(schema.names[i : i + 50]) for i in range(0, len(schema), 50))
            frame = pa.table([c for part in parts for c in part.columns], schema=schema).to_pandas()
            pa.default_memory_pool().release_unused()
        except (pa.ArrowException, OSError):
            raise ValueError(f"{path} is cut off, damaged or not a Parquet file.") from None
    return frame if frame.index.dtype.kind == "i" else frame.reset_index(allow_duplicates=True)


def _workbook_grids(path: Path, options: Options) -> list[Grid]:
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            check_table_size(path, sum(member.file_size for member in archive.infolist()))
        values = openpyxl.load_workbook(content, read_only=True, data_only=True)
        formulas = openpyxl.load_workbook(content, read_only=True)
    except (zipfile.BadZipFile, KeyError):
        raise ValueError(f"{path} is cut off, protected by a password or not a workbook.") from None
    titles = [sheet.title for sheet in values.worksheets]
    chosen = [title for title in titles if (options.sheet or title).lower() == title.lower()]
    if not chosen:
        raise ValueError(f"{path} has no sheet {options.sheet!r}, only {', '.join(titles)}.")
    return [
        Grid(path, partial(_sheet_rows, values[own], formulas[own]), options._replace(sheet=own))
        for own in chosen
    ]


def _sheet_rows(values: Any, formulas: Any) -> Rows:
    values.reset_dimensions()  # Some writers state too small a range, which would cut the table.
    formulas.reset_dimensions()
    formula_rows = enumerate(formulas.iter_rows(values_only=True), start=1)
    for line, row in enumerate(values.iter_rows(), start=1):
        cells = [_cell_text(cell) for cell in row]
        # A formula that was never calculated has no value. Its text keeps it from passing as a gap.
        unknown = [i for i, cell in enumerate(row) if cell.value is None and cell.data_type == "n"]
        if unknown:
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


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _text_grids(path: Path, options: Options) -> list[_TextGrid]:
    """A grid for each separator. Commas come late, because they may be decimal marks."""
    try:
        if _is_gzip(path):
            with gzip.open(path) as file:
                check_table_size(path, file.seek(MAX_TABLE_BYTES + 1))
        grids = [_TextGrid(path, options._replace(sheet=None), mark) for mark in ";\t, "]
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError(f"{path} is cut off, damaged or not compressed with gzip.") from None
    except LookupError:
        raise ValueError(f"{options.encoding!r} is not the name of an encoding.") from None
    # Names and notes hold spaces too, so a space is a separator only if no other gives more cells.
    if grids[-1].usual_width < max(grid.usual_width for grid in grids):
        del grids[-1]
    if all(grid.failure for grid in grids):
        raise ValueError(str(max(grids, key=lambda grid: grid.usual_width).failure))
    return grids
