"""ASD's binary files: a header, the target's counts and, from version 2 on, the reference's."""

import struct
from pathlib import Path

import numpy as np

from skhsi._spectral.units import NM, axis_of
from skhsi.io._instruments.scan import ABSORBANCE, COUNTS, REFLECTANCE, TRANSMITTANCE, Scan, ratio

_HEADER_BYTES = 484
# From byte 186: what was shown, the first wavelength, the step, the number format and the count.
_FIELDS = struct.Struct("<186xB4xffB4xH")
# Whether a reference was taken, two times, and the length of a description.
_REFERENCE_HEADER = struct.Struct("<h16xH")
_NUMBERS = {0: "<f4", 2: "<f8"}
_SHOWN = {1: REFLECTANCE, 6: TRANSMITTANCE, 8: ABSORBANCE}


def read_asd(path: Path) -> Scan:
    content = path.read_bytes()
    shown, first, step, number_format, count = _FIELDS.unpack_from(content)
    if content[:2].lower() != b"as" or number_format not in _NUMBERS:
        raise ValueError("its header is not that of an ASD file of floats")
    axis = axis_of(first + step * np.arange(count), NM)
    target = np.frombuffer(content, _NUMBERS[number_format], count, _HEADER_BYTES)
    if not content[2:3].isdigit():  # Version 1 stores what was shown.
        return Scan(axis, target, _SHOWN.get(shown, COUNTS), 1.0 if shown in (1, 6) else None)
    start = _HEADER_BYTES + target.nbytes
    taken, described = _REFERENCE_HEADER.unpack_from(content, start)
    if not taken:  # The reference's block may still hold an earlier one.
        return Scan(axis, target, COUNTS)
    start += _REFERENCE_HEADER.size + described
    values = ratio(target, np.frombuffer(content, target.dtype, count, start))
    if (quantity := _SHOWN.get(shown, REFLECTANCE)) == ABSORBANCE:
        return Scan(axis, -np.log10(np.where(values > 0, values, np.nan)), quantity)
    return Scan(axis, values, quantity, 1.0)
