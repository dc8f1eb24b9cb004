"""JCAMP-DX, as McDonald and Wilks (1988, Applied Spectroscopy 42, 151–162) define it.

A file is a list of records ``##LABEL=value``. A block of them runs from ``##TITLE`` to ``##END``,
and may hold further blocks. skhsi decodes the numbers itself, because the ``jcamp`` package
misreads valid compressed lines.
"""

import re
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from skhsi._spectral.units import RAMAN, UNKNOWN, WAVENUMBER, unit_in
from skhsi._utils.typing import Floats
from skhsi.io._instruments.scan import (
    INTENSITY,
    READINGS,
    Scan,
    UnsupportedError,
    quantity_in,
    scan_of_readings,
    stated_axis,
)

_Block: TypeAlias = dict[str, str]

# In the compressed forms, a letter stands for a number's sign and first digit, and says its role.
_SQUEEZED = dict(zip("ihgfedcba@ABCDEFGHI", range(-9, 10), strict=True))
_DIFFERENCE = dict(zip("rqponmlkj%JKLMNOPQR", range(-9, 10), strict=True))
_REPEATS = dict(zip("STUVWXYZs", range(1, 10), strict=True))
_DIGITS = r"(?:\d+\.?\d*|\.\d+)"
_PLAIN_NUMBER = re.compile(rf"[+-]?{_DIGITS}(?:[Ee][+-]?\d+)?|\?")
# Among letters, E and e are digits. They start an exponent only before a sign and two digits.
_ANY_NUMBER = re.compile(rf"[+-]?{_DIGITS}(?:[Ee][+-]\d\d+)?|[@%A-Za-s]\d*\.?\d*|\?")
_MAX_POINTS = 2**22


class _Line(NamedTuple):
    """The y values of a line. If it ends in a difference, the next line repeats the last one."""

    values: list[float]
    ends_in_difference: bool


def read_jcamp(path: Path) -> Scan:
    """One spectrum, several on one axis, or the ratio of a sample, a dark and a reference."""
    blocks = _blocks(path.read_text("utf-8-sig", errors="replace"))
    blocks = [block for block in blocks if "XYDATA" in block or "XYPOINTS" in block]
    if not blocks:
        raise UnsupportedError(
            "has no XYDATA or XYPOINTS, and peak tables and NTUPLES are not read"
        )
    scans = list(map(_scan, blocks))
    first = scans[0]
    if not all(np.array_equal(scan.axis.wavelengths, first.axis.wavelengths) for scan in scans):
        raise UnsupportedError("holds spectra on different axes. Save each to a file of its own")
    readings = {_reading(block): scan.values for block, scan in zip(blocks, scans, strict=True)}
    if len(readings) == len(scans) > 1 and "sample" in readings:
        if len({block.get(".ACQUISITIONTIME") for block in blocks}) > 1:
            raise UnsupportedError("has a dark or reference of another integration time")
        return scan_of_readings(first.axis, readings, first.quantity)
    if len({scan.quantity for scan in scans}) > 1:
        raise UnsupportedError("holds different quantities. Save each to a file of its own")
    return first._replace(values=np.array([scan.values for scan in scans]))


def _blocks(text: str) -> list[_Block]:
    """Each block's records. Labels are in upper case, without spaces, dashes, / and _."""
    closed: list[_Block] = []
    opened: list[_Block] = []
    for record in re.split(r"(?m)^[ \t]*##", re.sub(r"\$\$.*", "", text))[1:]:
        label, _, value = record.partition("=")
        label = re.sub(r"[\s/_-]", "", label).upper()
        if label == "TITLE" or not (opened or closed):
            opened.append({})
        if opened and label == "END":
            closed.append(opened.pop())
        elif opened:
            opened[-1][label] = value.strip()
    # Some writers never close the block that links the others.
    if not closed or any(block.get("BLOCKS") != str(len(closed)) for block in opened):
        raise ValueError("it is cut off before ##END")
    return closed


def _reading(block: _Block) -> str:
    """Whether a block is named as a dark or a reference. Otherwise it is the sample."""
    names = f"{block.get('TITLE')}\n{block.get('SAMPLEDESCRIPTION')}"
    for reading in "dark", "reference":
        if re.search(rf"(?im)\b({READINGS[reading]})( spectrum| scan)?$", names):
            return reading
    return "sample"


def _scan(block: _Block) -> Scan:
    def number(label: str, default: str | None = None) -> float:
        if (value := block.get(label) or default) is None:
            raise ValueError(f"it has no ##{label}")
        return float(value.replace(",", "."))

    form, _, table = (block.get("XYDATA") or block["XYPOINTS"]).partition("\n")
    if any("," in block.get(label, "") for label in ("FIRSTX", "LASTX", "FIRSTY")):
        table = re.sub(r"(?<=\d),(?=\d)", ".", table)  # Ocean Optics writes decimal commas.
    lines = [line.strip() for line in table.split("\n") if line.strip()]
    if "++" in form:
        y = _ordinates(lines, int(number("NPOINTS")))
        x = np.linspace(number("FIRSTX"), number("LASTX"), len(y))
    else:
        pairs = [value for line in lines for value in _decoded(line, _PLAIN_NUMBER).values]
        x, y = np.reshape(pairs, (-1, 2)).T
        x = x * number("XFACTOR", "1")
    if len(y) != (count := number("NPOINTS", str(len(y)))):
        raise ValueError(f"it has {len(y)} of its {count:.0f} points")
    unit = unit_in(block.get("XUNITS")) or UNKNOWN
    if unit == WAVENUMBER and "RAMAN" in block.get("DATATYPE", "").upper():
        unit = RAMAN
    label = block.get("YUNITS", INTENSITY).lower()
    return Scan(stated_axis(x, unit), y * number("YFACTOR", "1"), quantity_in(label) or label)


def _ordinates(table: list[str], count: int) -> Floats:
    """Decode a table (X++(Y..Y)), whose lines each hold an x and then several y."""
    # 2E3 is 2000 among plain numbers, but an x of 2 and a y of 53 among compressed ones.
    is_plain = all(
        len(_PLAIN_NUMBER.findall(line)) > 1 and not _PLAIN_NUMBER.sub("", line).strip(" \t,;")
        for line in table
    )
    lines, size = [], 0
    for text in table:
        values, ends_in_difference = _decoded(text, _PLAIN_NUMBER if is_plain else _ANY_NUMBER)
        lines.append(_Line(values[1:], ends_in_difference))
        if (size := size + len(values) - 1) > _MAX_POINTS:
            raise ValueError(f"it has over {_MAX_POINTS:,} points")
    # Some writers repeat the last value after every line, even if it was not a difference.
    always_repeats = size == count + len(lines) - 1
    y: list[float] = []
    is_check = False
    for line in lines:
        # SpectraFile's last line is a check value of 0, as in the official test file SPECFILE.DX.
        is_blank_check = line is lines[-1] and line.values == [0]
        if is_check and abs(line.values[0] - y[-1]) > 1e-6 and not is_blank_check:
            raise ValueError("its compressed values fail their check")
        y += line.values[is_check:]
        is_check = line.ends_in_difference or always_repeats
    return np.array(y)


def _decoded(text: str, pattern: re.Pattern[str]) -> _Line:
    """All numbers of a line, with NaN for "?"."""
    if pattern.sub("", text).strip(" \t,;"):
        raise ValueError(f"the line {text[:60]!r} does not hold numbers")
    values: list[float] = []
    step = None
    for token in pattern.findall(text):
        letter, digits = token[0], token[1:]
        if letter in _REPEATS:  # The count includes the value or difference that it follows.
            for _ in range(min(int(f"{_REPEATS[letter]}{digits}"), _MAX_POINTS - len(values)) - 1):
                values.append(values[-1] + (step or 0))
        elif letter in _DIFFERENCE:
            if len(values) < 2:
                raise ValueError(f"the line {text[:60]!r} starts with a difference")
            step = float(f"{_DIFFERENCE[letter]}{digits}")
            values.append(values[-1] + step)
        else:
            step = None
            values.append(
                np.nan if token == "?" else float(f"{_SQUEEZED.get(letter, letter)}{digits}")
            )
    return _Line(values, step is not None)
