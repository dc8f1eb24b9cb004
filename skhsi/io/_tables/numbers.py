"""Numbers from the text of cells, with either decimal mark and no guess between them."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from skhsi._utils.typing import Floats

_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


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
