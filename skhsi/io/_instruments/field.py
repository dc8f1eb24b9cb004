"""The files of field spectroradiometers: ASD, Spectra Vista (SVC) and Spectral Evolution.

These need no other library. The text of a ValueError from a reader completes the sentence
"FILE is damaged, or is not in the format NAME (...)".
"""

import re
import struct
from pathlib import Path

import numpy as np

from skhsi._spectral.units import NM, axis_of
from skhsi._utils.typing import Floats
from skhsi.io._instruments.scan import (
    ABSORBANCE,
    COUNTS,
    REFLECTANCE,
    TRANSMITTANCE,
    Scan,
    ratio_scan,
)

_ASD_HEADER_BYTES = 484
# From byte 186: the quantity that the instrument displayed, the first wavelength, the step between
# wavelengths, the number type and the number of bands.
_ASD_FIELDS = struct.Struct("<186xB4xffB4xH")
# The integration time in ms, the gains of the two SWIR detectors, and where these begin in nm.
_ASD_EXPOSURE = struct.Struct("<390xI42x2H4x2f")
# Whether a reference was taken, two time stamps, and the length of a description after them.
_ASD_REFERENCE_HEADER = struct.Struct("<h16xH")
_ASD_NUMBER_TYPES = {0: "<f4", 2: "<f8"}
_ASD_QUANTITIES = {1: REFLECTANCE, 6: TRANSMITTANCE, 8: ABSORBANCE}

# How the names of the columns with a result begin, in our order of preference.
_SED_RESULTS = {
    "reflect": REFLECTANCE,
    "absorb": ABSORBANCE,
    "trans": TRANSMITTANCE,
    "tgt./ref": REFLECTANCE,
}


def read_asd(path: Path) -> Scan:
    """A binary header, the target's counts and, from version 2 on, the reference's counts."""
    content = path.read_bytes()
    displayed, first, step, number_format, count = _ASD_FIELDS.unpack_from(content)
    if content[:2].lower() != b"as" or number_format not in _ASD_NUMBER_TYPES:
        raise ValueError("its header does not describe an ASD file of floating-point numbers")
    axis = axis_of(first + step * np.arange(count), NM)
    target = np.frombuffer(content, _ASD_NUMBER_TYPES[number_format], count, _ASD_HEADER_BYTES)
    counts = Scan(axis, target * _asd_exposure_factors(content, axis.wavelengths), COUNTS)
    if not content[2:3].isdigit():  # Version 1 stores the displayed quantity itself.
        quantity, scale = (
            _ASD_QUANTITIES.get(displayed, COUNTS),
            1.0 if displayed in (1, 6) else None,
        )
        return Scan(axis, target, quantity, scale) if displayed else counts
    start = _ASD_HEADER_BYTES + target.nbytes
    has_reference, description_bytes = _ASD_REFERENCE_HEADER.unpack_from(content, start)
    if not has_reference:  # The file may still hold an earlier reference, which must not be used.
        return counts
    start += _ASD_REFERENCE_HEADER.size + description_bytes
    reference = np.frombuffer(content, target.dtype, count, start)
    return ratio_scan(axis, target, reference, _ASD_QUANTITIES.get(displayed, REFLECTANCE))


def _asd_exposure_factors(content: bytes, nm: Floats) -> Floats:
    """The factors that make raw counts independent of the instrument's settings.

    As in the R packages asdreader and spectrolab, they are 1 / integration time for the first
    detector, and gain / 2048 for the other two.
    """
    ms, *gains, swir1_start, swir2_start = _ASD_EXPOSURE.unpack_from(content)
    factors = np.full(len(nm), 1 / (8.5 if ms in (8, 9) else ms or 1))  # 8.5 ms is stored rounded.
    for gain, start in zip(gains, (swir1_start, swir2_start), strict=True):
        if gain and start:
            factors[nm > start] = gain / 2048
    return factors


def read_sig(path: Path) -> Scan:
    """SVC's text file. Its columns are wavelength, reference, target and their ratio in percent."""
    columns = _columns(_header_and_lines(path, "data=")[1], 4)
    return Scan(axis_of(columns[0], NM), columns[3] / 100, REFLECTANCE, 1.0)


def read_sed(path: Path) -> Scan:
    """Spectral Evolution's text file, whose columns have names.

    The instrument's own result is preferred to target / reference, because it may include a
    correction for the reflectance of the reference panel.
    """
    header, lines = _header_and_lines(path, "Data:")
    names = re.split(r"\s*\t\s*", lines[0].lower())
    columns = dict(zip(names, _columns(lines[1:], len(names)), strict=True))
    stated = re.search(r"^\s*Channels:\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
    if stated and int(stated[1]) != len(lines) - 1:
        raise ValueError(f"it has {len(lines) - 1} of its {stated[1]} channels")
    if "wvl" not in columns:
        raise ValueError("it has no column Wvl")
    axis = axis_of(columns["wvl"], NM)
    for start, quantity in _SED_RESULTS.items():
        for name, values in columns.items():
            if name.startswith(start):
                scale = None if quantity == ABSORBANCE else 1.0
                return Scan(axis, values / (100 if "%" in name else 1), quantity, scale)
    target, reference = (
        [values for name, values in columns.items() if mark in name] for mark in ("(target", "(ref")
    )
    if not target:
        raise ValueError(f"none of its columns holds the target's spectrum: {', '.join(names)}")
    if reference and reference[-1].any():
        return ratio_scan(axis, target[-1], reference[-1], REFLECTANCE)
    return Scan(axis, target[-1], COUNTS)


def _header_and_lines(path: Path, divider: str) -> tuple[str, list[str]]:
    """Split a text file at the line ``divider`` into its header and its non-empty data lines."""
    text = path.read_text("latin-1")  # Any encoding will do, since only comments go beyond ASCII.
    found = re.search(rf"^\s*{divider}[ \t]*\n", text, re.MULTILINE | re.IGNORECASE)
    lines = [line.strip() for line in text[found.end() :].split("\n")] if found else []
    lines = list(filter(None, lines))
    if not found or len(lines) < 3:
        raise ValueError(f"it has no numbers after a line '{divider}'")
    # A file that was cut off within its last number has fewer decimals there, and no line end.
    decimals_before, decimals_last = (len(re.split("[.,]", line)[-1]) for line in lines[-2:])
    if decimals_last < decimals_before and not text[-1].isspace():
        raise ValueError("its last line is cut off")
    return text[: found.start()], lines


def _columns(lines: list[str], count: int) -> Floats:
    """The numbers by column. White space separates them, so a comma is a decimal mark."""
    rows = [line.replace(",", ".").split() for line in lines]
    for line, row in zip(lines, rows, strict=True):
        if len(row) != count:
            raise ValueError(f"the line {line[:60]!r} does not hold {count} numbers")
    return np.array(rows, dtype=np.float64).T
