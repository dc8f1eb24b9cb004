"""JCAMP-DX files, through jcamp."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import jcamp

from skhsi._spectral.units import RAMAN, UNKNOWN, WAVENUMBER, axis_of, unit_in
from skhsi.io._instruments import scan
from skhsi.io._instruments.scan import Scan

_QUANTITIES = {
    "absorbance": scan.ABSORBANCE,
    "log": scan.ABSORBANCE,
    "reflect": scan.REFLECTANCE,
    "transmi": scan.TRANSMITTANCE,
    "kubelka": scan.KUBELKA_MUNK,
    "count": scan.COUNTS,
    "arbitrary": scan.INTENSITY,
}


def read_jcamp(path: Path) -> Scan:
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    # jcamp takes a comment at the end of a line for a part of its value.
    lines = [line.partition("$$")[0].strip() for line in re.split(r"[\r\n]", text)]
    if not any(line.upper().startswith("##END") for line in [*filter(None, lines)][-2:]):
        raise ValueError("it is cut off before ##END")
    with redirect_stdout(io.StringIO()) as printed:  # Its only word on a failed check.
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
    named = str(block.get("yunits", scan.INTENSITY)).lower()
    quantity = next((own for word, own in _QUANTITIES.items() if word in named), named)
    return Scan(axis_of(block["x"], unit), block["y"], quantity)
