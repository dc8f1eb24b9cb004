"""Bruker's OPUS files, through brukeropus."""

from pathlib import Path

import numpy as np
from brukeropus import read_opus as read_blocks

from skhsi._spectral.units import MICRONS, RAMAN, WAVENUMBER, axis_of
from skhsi.io._instruments import scan
from skhsi.io._instruments.scan import Scan, ratio

# A file that was processed holds a result twice, and brukeropus gives the later one the plain key.
_RESULTS = {
    "a": scan.ABSORBANCE,
    "r": scan.REFLECTANCE,
    "t": scan.TRANSMITTANCE,
    "km": scan.KUBELKA_MUNK,
    "logr": scan.ABSORBANCE,
    "atr": scan.ABSORBANCE,
    "ra": scan.INTENSITY,
    "e": scan.INTENSITY,
    "pas": scan.INTENSITY,
    "sm": scan.COUNTS,
}
_UNITS = {"WN": WAVENUMBER, "MI": MICRONS}


def read_opus(path: Path) -> Scan:
    file = read_blocks(path, debug=True)
    if not file:
        raise ValueError("it does not start as an OPUS file does")
    # Else a file that has lost its last result would pass for one that has none.
    if any(block["start"] + block["size"] > len(file.bytes) for block in file.directory.toc):
        raise ValueError("it is cut off")
    key = next((key for key in _RESULTS if key in file.all_data_keys), None)
    if key is None:
        raise ValueError("it holds no sample's spectrum")
    block, quantity = getattr(file, key), _RESULTS[key]
    if block.dxu not in _UNITS:
        raise ValueError(f"its axis is in {block.dxu}, and neither in cm-1 nor in µm")
    axis, values = axis_of(block.x, RAMAN if key == "ra" else _UNITS[block.dxu]), block.y
    if key == "sm" and "rf" in file.data_keys:
        order = np.argsort(file.rf.x)  # The reference has a few more points.
        values = ratio(values, np.interp(block.x, file.rf.x[order], file.rf.y[order]))
        quantity = "sample over reference"  # Either reflectance or transmittance.
    is_ratio = quantity in (scan.REFLECTANCE, scan.TRANSMITTANCE)
    return Scan(axis, values, quantity, 1.0 if is_ratio else None)
