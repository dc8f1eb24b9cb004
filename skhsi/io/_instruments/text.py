"""One scan in a text file: two columns of numbers, or named columns of sample, dark and reference.

Any lines may stand above and below the numbers. ECOSTRESS, Ocean Optics, OPUS and AvaSoft write
such files.
"""

import csv
import re
from itertools import groupby, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._spectral.units import DIVIDE, is_heading, names_only_axis, unit_in
from skhsi._spectral.wavelengths import IDENTIFIER, is_axis, named_bands
from skhsi.io._instruments.scan import (
    READINGS,
    REFLECTANCE,
    TRANSMITTANCE,
    Scan,
    UnsupportedError,
    quantity_in,
    scan_of_readings,
    stated_axis,
)
from skhsi.io._tables.numbers import decimal_mark, is_missing, is_number, parse_numbers

_MAX_START_LINES, _MAX_START_CHARACTERS = 1000, 2**17  # The numbers begin within these.
_MAX_ROW_CHARACTERS = 200
_MIN_BANDS = 3
_AFTER_ROW_NUMBERS = re.compile(r'(?i)"?(pixel|index)?"?(?P<separator>[,;\t])(?P<name>[^,;\t]+)')
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[ \xa0\u202f'’](?=\d{3}\b)")
_DEVIATION = re.compile(r"(?i)\b(sd|std|st[d. ]*dev\w*|error|uncertainty)\b")
_STATED_COUNT = r"number of (?:x values|pixels in processed spectrum)"


class _Layout(NamedTuple):
    """Where a scan's numbers begin, counted in lines that are not empty, and what they are."""

    start: int
    separator: str
    names: list[str]


def holds_one_scan(path: Path, encoding: str) -> bool:
    """Whether a text file starts as one scan does, and not as a table of several."""
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            return _layout(_lines(file.read(_MAX_START_CHARACTERS))) is not None
    except (LookupError, UnicodeError):  # The reader of tables explains a wrong encoding.
        return False


def read_text(path: Path, encoding: str, decimal: str | None) -> Scan:
    """The values as they are stored, or the ratio if the file holds only the three readings."""
    text = path.read_text(encoding, errors="replace")  # Only the numbers need to be legible.
    lines = _lines(text)
    if (layout := _layout(lines)) is None:
        raise ValueError("it has no two columns of numbers; if it is UTF-16, give `encoding`")
    start, separator, names = layout
    preamble = "\n".join(lines[:start])
    rows = _rows(lines[start:], layout, _entry(preamble, _STATED_COUNT))
    cells = [cell for row in rows for cell in row]
    try:
        numbers = parse_numbers(
            cells,
            decimal or decimal_mark(Path("a number"), cells, separator),
            lambda i: f"at {rows[i // len(names)][0]}",
            "delete the line",
        )
    except ValueError as error:
        raise UnsupportedError(f"is unclear, {str(error).removeprefix('a number: ')}") from None
    x, *columns = numbers.reshape(len(rows), -1).T
    if len(np.unique(x)) < 0.75 * len(x) or not is_axis(x):
        raise UnsupportedError("repeats its wavelengths. Add a column that names each line's scan")
    x_label = _entry(preamble, r"x[ _-]?(?:units?|axis(?: mode)?)") or names[0]
    axis = stated_axis(x, unit_in(x_label))
    by_reading = {_reading(name): column for name, column in zip(names[1:], columns, strict=True)}
    exposure = re.search(r"(?im)^\W*integration time[^\d\n]*[\d.,e+-]+", preamble)
    if "sample" not in by_reading or len(columns) == 1:
        label = _entry(preamble, r"y[ _-]?(?:units?|axis)") or names[1]
        scan = _labelled(Scan(axis, columns[0], quantity_in(label)), label)
    elif result := next((name for name in names[1:] if not _reading(name)), None):
        scan = _labelled(Scan(axis, by_reading[""], quantity_in(result)), result)
    else:
        scan = scan_of_readings(axis, by_reading, None)
    return scan._replace(exposure=exposure and " ".join(exposure[0].split()))


def _labelled(scan: Scan, label: str) -> Scan:
    """Give a scan the scale of percent, if its label says so."""
    is_percent = scan.quantity in (REFLECTANCE, TRANSMITTANCE) and re.search("(?i)%|percent", label)
    return scan._replace(scale=100.0) if is_percent else scan


def _lines(text: str) -> list[str]:
    """The lines that are not empty, without any column of row numbers before the wavelengths."""
    lines = [line for line in text.split("\n") if line.strip(' \t,;"\x1a')]
    for start, line in enumerate(lines[:_MAX_START_LINES]):
        if (found := _AFTER_ROW_NUMBERS.match(line)) and names_only_axis(found["name"]):
            return lines[:start] + [own.partition(found["separator"])[2] for own in lines[start:]]
    return lines


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells, without any empty ones at its end."""
    line = " ".join(line.split()) if separator == " " else line.rstrip(f"{separator} \x1a")
    if separator != " ":
        line = _THOUSANDS_SPACE.sub("", line[:_MAX_ROW_CHARACTERS])
    reader = csv.reader([line[:_MAX_ROW_CHARACTERS]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)] or [""]


def _is_row(cells: list[str]) -> bool:
    return is_number(cells[0]) and all(is_number(cell) or is_missing(cell) for cell in cells)


def _layout(lines: list[str]) -> _Layout | None:
    """Find the first few lines in a row that hold only numbers, and judge if they are a scan."""
    lines = lines[:_MAX_START_LINES]
    spaced = re.sub(r"\s", " ", text := "".join(lines))
    for separator in (own for own in ";\t, " if own in text or own in spaced):
        split = (_cells(line, separator) for line in lines)
        start = 0
        for are_numbers, group in groupby(split, _is_row):
            rows = list(group)
            width = max(map(len, rows))
            has_empty_column = all("" in row for row in rows)  # Tabs may be doubled.
            if are_numbers and len(rows) >= _MIN_BANDS and width > 1 and not has_empty_column:
                while start and _continues(above := _cells(lines[start - 1], separator), rows):
                    start, rows = start - 1, [above, *rows]
                names = _names(lines[max(start - 3, 0) : start], separator, width)
                layout = _Layout(start, separator, names)
                return layout if _is_one_scan(layout, rows[:50], lines[0]) else None
            start += len(rows)
    return None


def _position(row: list[str]) -> float:
    return float(row[0].replace(",", ".").replace("−", "-"))


def _continues(above: list[str], rows: list[list[str]]) -> bool:
    """Whether a line with a faulty value lies one step before the rows, and so is one of them."""
    if not is_number(above[0]):
        return False
    step, next_step = np.diff([_position(row) for row in (above, *rows[:2])])
    return bool(abs(step - next_step) < abs(next_step) / 2)


def _names(above: list[str], separator: str, width: int) -> list[str]:
    """The columns' names, with their units if those are on a line of their own."""
    split = [_cells(line.lstrip("#% "), separator) for line in above]
    headed = [cells for cells in split if is_heading(cells[0]) and not _is_entry(cells)]
    if separator == " " and width == 2 and headed:  # A name may hold spaces, so take whole lines.
        return [" ".join(word for cells in headed for word in cells)] * 2
    names = [" ".join(filter(None, parts)) for parts in zip_longest(*headed) if any(parts)]
    if not names and split and len(split[-1]) == width:  # Such as "x, Reflectance".
        names = ["", *split[-1][1:]]
    return names + [""] * (width - len(names))


def _is_entry(cells: list[str]) -> bool:
    """Whether a line gives a setting, such as "Wavelength range: VSWIR", and no columns' names."""
    return bool(re.search(r"[:=]", " ".join(cells[:3]))) or any(map(is_number, cells[1:]))


def _is_one_scan(layout: _Layout, rows: list[list[str]], first_line: str) -> bool:
    x = np.array(list(map(_position, rows)))
    if not is_axis(x):
        return False
    if re.match("(?i)fwhm", layout.names[1]):
        return False
    if len(layout.names) == 3 and quantity_in(layout.names[1]):
        return bool(_DEVIATION.search(layout.names[2]))
    if len(layout.names) > 2:
        readings = list(map(_reading, layout.names[1:]))
        results = [name for name in layout.names[1:] if not _reading(name)]
        has_readings = "sample" in readings and not {"dark", "reference"}.isdisjoint(readings)
        return (
            has_readings and len(set(readings)) == len(readings) and all(map(quantity_in, results))
        )
    if layout.start != 1 or layout.names[0]:
        return True
    # Under a plain header, the numbers may also be two bands, or a lab's samples and their values.
    header = _cells(first_line, layout.separator)
    are_samples = not (x % 1).any() and (x.min() < DIVIDE or IDENTIFIER.search(header[0]))
    return len(header) != 2 or not (are_samples or named_bands(header))


def _reading(name: str) -> str:
    """Which of the three readings a column's name stands for, or "" if it is none of them."""
    for reading, words in READINGS.items():
        if re.fullmatch(rf"(?i)({words})( *[\[(].*)?", name):
            return reading
    return ""


def _entry(preamble: str, key: str) -> str:
    """The value of a line such as "X Units: micrometer", or "" if there is none."""
    found = re.search(rf"(?im)^\W*{key}[ \t]*[:=,;\t](.*)", preamble)
    return found[1].strip(' \t,;"') if found else ""


def _rows(lines: list[str], layout: _Layout, stated_count: str) -> list[list[str]]:
    """The cells of the lines up to any footer."""
    width, split = len(layout.names), [_cells(line, layout.separator) for line in lines]
    end = next((i for i, cells in enumerate(split) if not is_number(cells[0])), len(lines))
    # A footer may list some peaks, but not the rest of the scan or another one.
    low, high = sorted([_position(split[0]), _position(split[end - 1])])
    later = [_position(cells) for cells in split[end:] if len(cells) == width and _is_row(cells)]
    is_garbled = end < len(lines) and split[end][0][:1].isdigit() and is_number(split[end][-1])
    if is_garbled or 2 * len(later) > end or not all(low <= x <= high for x in later):
        end += 1
    for line, cells in zip(lines[:end], split, strict=False):
        has_gap = len(cells) < width <= line.count(layout.separator) + 1 and layout.separator != " "
        if not (is_number(cells[0]) and (len(cells) == width or has_gap)):
            raise ValueError(f"the line {line[:60]!r} does not hold {width} numbers")
    if stated_count.isdecimal() and end == len(lines) < int(stated_count):
        raise ValueError(f"it has {end} of its {stated_count} values")
    return [cells + [""] * (width - len(cells)) for cells in split[:end]]
