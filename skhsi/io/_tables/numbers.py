"""How the text of cells becomes numbers, with either decimal mark but never by a guess."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skhsi._utils.typing import Floats

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
# Such as 1.234 or 1,234, whose mark may be a decimal mark or a thousands separator.
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?", re.ASCII)


def is_missing(cell: str) -> bool:
    """Whether a cell says that nothing was measured."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def decimal_mark(path: Path, cells: Any, separator: str | None) -> str | None:
    """Infer the decimal mark from an array of text. Returns None if no number has a mark.

    One number that cannot have a thousands separator settles it. If all look like 1.234, the mark
    must be the usual one for the file's separator (a comma with semicolons, and else a point), and
    no cell may be a whole number of three digits, such as 987. Otherwise the user is asked.
    """
    cells, doubtful = pa.array(cells, pa.string()), None
    parts = (cells[start : start + 10_000] for start in range(0, len(cells), 10_000))
    marked = (cell for own in parts for cell in own.filter(pc.match_substring_regex(own, "[.,]")))
    for cell in filter(is_number, (cell.as_py().strip() for cell in marked)):
        mark = "," if "," in cell else "."
        if (mark == "." and separator in (",", None)) or not _THOUSANDS.fullmatch(cell):
            return mark
        doubtful = doubtful or (cell, mark)
    if doubtful is None:
        return None
    cell, mark = doubtful
    has_hundreds = pc.any(pc.match_substring_regex(cells, r"^ *\d{3} *$")).as_py()
    if has_hundreds or (mark == ",") != (separator == ";"):
        raise ValueError(
            f"{path}: {cell} may be a decimal or a number in the thousands. Remove any thousands "
            f"separators, or give `decimal='{mark}'` if it is a decimal."
        )
    return mark


def parse_numbers(
    cells: Any,
    mark: str | None,
    where: Callable[[int], str],
    remedy: str = "delete the row if it is not a sample",
) -> Floats:
    """An array of text as numbers, with NaN where missing.

    For an error, ``where(i)`` says where cell i is in the file, and ``remedy`` ends the advice.
    """
    cells, other_mark = pa.array(cells, pa.string()), "." if mark == "," else ","
    if mark != "," or not pc.any(pc.match_substring(cells, ".")).as_py():
        text = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        with suppress(pa.ArrowInvalid):
            text[:10_000].cast(pa.float64())  # A cast that fails is slow, so fail early.
            return np.array(text.cast(pa.float64()))
        text = pc.utf8_ltrim(pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-"), "+")
        missing = pc.is_in(pc.ascii_lower(text), pa.array(_MISSING))
        with suppress(pa.ArrowInvalid):
            return np.array(pc.if_else(missing, "nan", text).cast(pa.float64()))
    i, cell = next(
        (i, cell)
        for i, cell in enumerate(map(str.strip, cells.to_pylist()))
        if other_mark in cell or not (is_missing(cell) or is_number(cell))
    )
    if is_number(cell):
        raise ValueError(
            f"{where(i)}: {cell!r} is ambiguous, as the decimal mark elsewhere is {mark!r}. Use "
            "one decimal mark and no thousands separator."
        )
    raise ValueError(
        f"{where(i)}: {cell!r} is not a number. Correct the cell, empty it if nothing was "
        f"measured, or {remedy}."
    )
