"""The cells of a text file, by each separator that it may have."""

import csv
import gzip
import io
import zlib
from pathlib import Path
from statistics import median

from skhsi.io._tables.grid import Grid, Part, Rows
from skhsi.io._tables.limits import MAX_TABLE_BYTES, check_table_size


def text_grids(path: Path, encoding: str, part: Part) -> list[Grid]:
    """Semicolons and tabs come first, as decimal commas also split into numbers."""
    text = _text(path, encoding)
    *readings, spaced = (Grid(mark, None, _lines(path, text, mark), part) for mark in ";\t, ")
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


def _text(path: Path, encoding: str) -> str:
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


def _lines(path: Path, text: str, separator: str) -> Rows:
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
