"""The files of laboratory spectrometers: Bruker's OPUS, Galactic's SPC and JCAMP-DX.

They are parsed by the libraries of the ``instruments`` extra. The text of a ValueError from a
reader completes the sentence "FILE is damaged, or is not in the format NAME (...)".
"""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import jcamp
import numpy as np
from brukeropus import read_opus as read_blocks
from spc_io import SpcRaw

from skhsi._spectral.units import MICRONS, NM, RAMAN, UNKNOWN, WAVENUMBER, axis_of, unit_in
from skhsi.io._instruments.formats import (
    ABSORBANCE,
    COUNTS,
    INTENSITY,
    KUBELKA_MUNK,
    REFLECTANCE,
    TRANSMITTANCE,
    Scan,
    ratio,
)

# brukeropus's keys for the spectra in a file, in our order of preference. If a file holds a result
# both before and after processing, the key stands for the processed one.
_OPUS_QUANTITIES = {
    "a": ABSORBANCE,
    "r": REFLECTANCE,
    "t": TRANSMITTANCE,
    "km": KUBELKA_MUNK,
    "logr": ABSORBANCE,
    "atr": ABSORBANCE,
    "ra": INTENSITY,
    "e": INTENSITY,
    "pas": INTENSITY,
    "sm": COUNTS,
}
_OPUS_UNITS = {"WN": WAVENUMBER, "MI": MICRONS}

_SPC_VERSION = b"\x4b"
_SPC_UNITS = {"XWAVEN": WAVENUMBER, "XUMETR": MICRONS, "XNMETR": NM, "XRAMANS": RAMAN}
_SPC_QUANTITIES = {
    "YABSRB": ABSORBANCE,
    "YLOGDR": ABSORBANCE,
    "YKMONK": KUBELKA_MUNK,
    "YCOUNT": COUNTS,
    "YVALLEY": COUNTS,
    "YTRANS": TRANSMITTANCE,
    "YREFLEC": REFLECTANCE,
}

_JCAMP_QUANTITIES = {
    "absorbance": ABSORBANCE,
    "log": ABSORBANCE,
    "reflect": REFLECTANCE,
    "transmi": TRANSMITTANCE,
    "kubelka": KUBELKA_MUNK,
    "count": COUNTS,
    "arbitrary": INTENSITY,
}


def read_opus(path: Path) -> Scan:
    file = read_blocks(path, debug=True)
    if not file:
        raise ValueError("it does not start as an OPUS file does")
    # Without this check, a file that has lost its last result would seem never to have had it.
    if any(block["start"] + block["size"] > len(file.bytes) for block in file.directory.toc):
        raise ValueError("it is cut off")
    key = next((key for key in _OPUS_QUANTITIES if key in file.all_data_keys), None)
    if key is None:
        raise ValueError("it holds no spectrum of a sample")
    block, quantity = getattr(file, key), _OPUS_QUANTITIES[key]
    if block.dxu not in _OPUS_UNITS:
        raise ValueError(f"its axis is in {block.dxu}, but must be in cm-1 or µm")
    axis, values = axis_of(block.x, RAMAN if key == "ra" else _OPUS_UNITS[block.dxu]), block.y
    if key == "sm" and "rf" in file.data_keys:
        order = np.argsort(file.rf.x)  # The reference has a few more points.
        values = ratio(values, np.interp(block.x, file.rf.x[order], file.rf.y[order]))
        quantity = "sample over reference"  # Either reflectance or transmittance.
    is_ratio = quantity in (REFLECTANCE, TRANSMITTANCE)
    return Scan(axis, values, quantity, 1.0 if is_ratio else None)


def read_spc(path: Path) -> Scan:
    with path.open("rb") as file:
        if file.peek(2)[1:2] != _SPC_VERSION:
            raise ValueError("only the little-endian SPC format of 1996 is read; export it again")
        raw = SpcRaw.from_bytes_io(file)
    header, parts = raw.main_header, raw.subs
    if str(header.fytype) == "YIGRAM":
        raise ValueError("it holds an interferogram, not a spectrum")
    if not header.ftflgs.TMULTI:
        # A single spectrum is scaled by the main header's exponent, not by its own.
        parts[0].header.subexp = header.fexp
    numbers = parts[0].xarray if header.ftflgs.TXYXYS else raw.xarray
    if not all(np.array_equal(part.xarray, parts[0].xarray) for part in parts):
        raise ValueError("its spectra have different axes")
    if numbers is None:
        numbers = np.linspace(header.ffirst, header.flast, header.fnpts)
    axis = axis_of(numbers, _SPC_UNITS.get(str(header.fxtype), UNKNOWN))
    values = np.array([part.yarray for part in parts])
    return Scan(axis, values, _SPC_QUANTITIES.get(str(header.fytype), INTENSITY))


def read_jcamp(path: Path) -> Scan:
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    # Remove comments, because jcamp takes one at the end of a line for part of the value.
    lines = [line.partition("$$")[0].strip() for line in re.split(r"[\r\n]", text)]
    if not any(line.upper().startswith("##END") for line in [*filter(None, lines)][-2:]):
        raise ValueError("it is cut off before ##END")
    with redirect_stdout(io.StringIO()) as printed:  # jcamp only prints that a check failed.
        file = jcamp.read(lines)
    blocks = [b for b in file.get("children", [file]) if "xydata" in b or "xypoints" in b]
    if len(blocks) != 1:
        raise ValueError(f"it holds {len(blocks)} blocks of XYDATA; save one spectrum to a file")
    block = blocks[0]
    if "Y-Check" in printed.getvalue():
        raise ValueError("its compressed values fail their check")
    if len(block["y"]) != (count := block.get("npoints", len(block["x"]))):
        raise ValueError(f"it has {len(block['y'])} of its {count} points")
    kind = str(block.get("data type", block.get("datatype"))).lower()
    unit = unit_in(block.get("xunits")) or UNKNOWN
    if "raman" in kind and unit == WAVENUMBER:
        unit = RAMAN
    named = str(block.get("yunits", INTENSITY)).lower()
    quantity = next((own for word, own in _JCAMP_QUANTITIES.items() if word in named), named)
    return Scan(axis_of(block["x"], unit), block["y"], quantity)
