"""Galactic's SPC files, through spc-io."""

from pathlib import Path

import numpy as np
from spc_io import SpcRaw

from skhsi._spectral.units import MICRONS, NM, RAMAN, UNKNOWN, WAVENUMBER, axis_of
from skhsi.io._instruments import scan
from skhsi.io._instruments.scan import Scan

_VERSION = b"\x4b"
_UNITS = {"XWAVEN": WAVENUMBER, "XUMETR": MICRONS, "XNMETR": NM, "XRAMANS": RAMAN}
_QUANTITIES = {
    "YABSRB": scan.ABSORBANCE,
    "YLOGDR": scan.ABSORBANCE,
    "YKMONK": scan.KUBELKA_MUNK,
    "YCOUNT": scan.COUNTS,
    "YVALLEY": scan.COUNTS,
    "YTRANS": scan.TRANSMITTANCE,
    "YREFLEC": scan.REFLECTANCE,
}


def read_spc(path: Path) -> Scan:
    with path.open("rb") as file:
        if file.peek(2)[1:2] != _VERSION:
            raise ValueError("only the little-endian SPC format of 1996 is read; export it anew")
        raw = SpcRaw.from_bytes_io(file)
    header, parts = raw.main_header, raw.subs
    if str(header.fytype) == "YIGRAM":
        raise ValueError("it holds an interferogram, and no spectrum")
    if not header.ftflgs.TMULTI:
        parts[0].header.subexp = header.fexp  # Only several spectra have exponents of their own.
    numbers = parts[0].xarray if header.ftflgs.TXYXYS else raw.xarray
    if not all(np.array_equal(part.xarray, parts[0].xarray) for part in parts):
        raise ValueError("its spectra have different axes")
    if numbers is None:
        numbers = np.linspace(header.ffirst, header.flast, header.fnpts)
    axis = axis_of(numbers, _UNITS.get(str(header.fxtype), UNKNOWN))
    values = np.array([part.yarray for part in parts])
    return Scan(axis, values, _QUANTITIES.get(str(header.fytype), scan.INTENSITY))
