"""The text files of Spectra Vista (.sig) and Spectral Evolution (.sed): a header, then columns."""

import re
from pathlib import Path

import numpy as np

from skhsi._spectral.units import NM, axis_of
from skhsi._utils.typing import Floats
from skhsi.io._instruments.scan import ABSORBANCE, COUNTS, REFLECTANCE, TRANSMITTANCE, Scan, ratio

_RESULTS = {"reflect": REFLECTANCE, "tgt./ref": REFLECTANCE, "trans": TRANSMITTANCE}


def read_sig(path: Path) -> Scan:
    """Its columns are the wavelength, the reference, the target and their ratio in percent."""
    columns = _columns(_parts(path, "data=")[1], 4)
    return Scan(axis_of(columns[0], NM), columns[3] / 100, REFLECTANCE, 1.0)


def read_sed(path: Path) -> Scan:
    """The instrument's own result comes first, as it may allow for the panel's reflectance."""
    header, lines = _parts(path, "Data:")
    names = re.split(r"\s*\t\s*", lines[0].lower())
    columns = dict(zip(names, _columns(lines[1:], len(names)), strict=True))
    stated = re.search(r"^\s*Channels:\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
    if stated and int(stated[1]) != len(lines) - 1:
        raise ValueError(f"it has {len(lines) - 1} of its {stated[1]} channels")
    if "wvl" not in columns:
        raise ValueError("it has no column Wvl")
    axis = axis_of(columns["wvl"], NM)
    for name, values in columns.items():
        if name.startswith("absorb"):
            return Scan(axis, values, ABSORBANCE)
        for start, quantity in _RESULTS.items():
            if name.startswith(start):
                return Scan(axis, values / (100 if "%" in name else 1), quantity, 1.0)
    target, reference = (
        [values for name, values in columns.items() if mark in name] for mark in ("(target", "(ref")
    )
    if not target:
        raise ValueError(f"none of its columns is the target's: {', '.join(names)}")
    if reference and reference[-1].any():
        return Scan(axis, ratio(target[-1], reference[-1]), REFLECTANCE, 1.0)
    return Scan(axis, target[-1], COUNTS)


def _parts(path: Path, divider: str) -> tuple[str, list[str]]:
    """The header, and the lines after it. Only comments hold anything but ASCII."""
    text = path.read_text("latin-1")
    found = re.search(rf"^\s*{divider}[ \t]*\n", text, re.MULTILINE | re.IGNORECASE)
    lines = [line.strip() for line in text[found.end() :].split("\n")] if found else []
    lines = list(filter(None, lines))
    if not found or len(lines) < 3:
        raise ValueError(f"it has no numbers after a line '{divider}'")
    last, before = (len(re.split("[.,]", line)[-1]) for line in lines[:-3:-1])
    if last < before and not text[-1].isspace():
        raise ValueError("its last line is cut off")
    return text[: found.start()], lines


def _columns(lines: list[str], count: int) -> Floats:
    """White space parts the numbers, so a comma is a decimal mark."""
    rows = [line.replace(",", ".").split() for line in lines]
    for line, row in zip(lines, rows, strict=True):
        if len(row) != count:
            raise ValueError(f"the line {line[:60]!r} does not hold {count} numbers")
    return np.array(rows, dtype=np.float64).T
