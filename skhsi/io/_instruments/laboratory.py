"""The files of laboratory spectrometers: Bruker's OPUS and Galactic's SPC.

They are parsed by the libraries of the ``instruments`` extra. The text of a ValueError from a
reader completes the sentence "FILE is damaged, or is not in the format NAME (...)".
"""

from pathlib import Path

import numpy as np
from brukeropus import read_opus as read_blocks
from spc_io import SpcRaw

from skhsi._spectral.units import MICRONS, NM, RAMAN, UNKNOWN, WAVENUMBER
from skhsi.io._instruments.scan import (
    ABSORBANCE,
    COUNTS,
    DERIVATIVE,
    INTENSITY,
    KUBELKA_MUNK,
    RATIO,
    REFLECTANCE,
    TRANSMITTANCE,
    Scan,
    UnsupportedError,
    ratio,
    stated_axis,
)

# brukeropus's keys for the spectra in a file, in our order of preference. If a file holds a result
# both before and after processing, the processed one comes first.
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


def read_opus(path: Path) -> Scan:
    file = read_blocks(path, debug=True)
    if not file:
        raise ValueError("it does not start as an OPUS file does")
    # Without this check, a file that has lost its last result would seem never to have had it.
    if any(block["start"] + block["size"] > len(file.bytes) for block in file.directory.toc):
        raise ValueError("it is cut off")
    # The fifth field of a block's type is the order of its derivative, which its key leaves out.
    found = [
        (data.block.type[4] > 0, rank, key, data)
        for rank, key in enumerate(_OPUS_QUANTITIES)
        for data in file.iter_all_data()
        if data.block.get_data_key() == key
    ]
    if not found:
        raise UnsupportedError("holds no spectrum of a sample")
    is_derivative, _, key, block = min(found, key=lambda entry: entry[:2])
    if block.dxu not in _OPUS_UNITS:
        raise UnsupportedError(f"has its axis in {block.dxu}, and not in cm-1 or µm")
    axis = stated_axis(block.x, RAMAN if key == "ra" else _OPUS_UNITS[block.dxu])
    if is_derivative:
        return Scan(axis, block.y, f"{DERIVATIVE} of order {block.block.type[4]}")
    if key == "sm" and "rf" in file.data_keys:
        order = np.argsort(file.rf.x)  # The reference has a few more points.
        reference = np.interp(block.x, file.rf.x[order], file.rf.y[order])
        return Scan(axis, ratio(block.y, reference), RATIO)
    quantity = _OPUS_QUANTITIES[key]
    return Scan(axis, block.y, quantity, 1.0 if quantity in (REFLECTANCE, TRANSMITTANCE) else None)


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
    axis = stated_axis(np.asarray(numbers, float), _SPC_UNITS.get(str(header.fxtype), UNKNOWN))
    values = np.array([part.yarray for part in parts])
    return Scan(axis, values, _SPC_QUANTITIES.get(str(header.fytype), INTENSITY))
