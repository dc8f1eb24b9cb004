"""Rows of cells, with the table in them not yet located."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from skhsi.io._tables.headings import names_only_axis

#: Each row comes with the number of its line.
Rows: TypeAlias = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 100  # Lines.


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
