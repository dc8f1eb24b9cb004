"""Which format a file has, and its reader."""

import re
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._utils.extras import needing
from skhsi.io._instruments.scan import Scan


class Format(NamedTuple):
    name: str
    endings: tuple[str, ...]
    start: bytes | None  # A regular expression, for files with other endings.
    module: str
    reader: str


_TEXT = rb"(\xef\xbb\xbf)?\s*"
_FORMATS = (
    Format("ASD", (".asd",), rb"(ASD|as[d2-9])[^\0]{0,160}\0", "asd", "read_asd"),
    Format("SVC", (".sig",), _TEXT + rb"/\*\*\* Spectra Vista SIG", "text", "read_sig"),
    Format("Spectral Evolution", (".sed",), _TEXT + rb"Comment:.*\s+Version:", "text", "read_sed"),
    Format("OPUS", (), rb"\n\n\xfe\xfe", "opus", "read_opus"),
    Format("SPC", (".spc",), None, "spc", "read_spc"),
    Format(
        "JCAMP-DX", (".jdx", ".dx", ".jcm", ".jcamp"), _TEXT + b"##TITLE", "jcamp_dx", "read_jcamp"
    ),
)
INSTRUMENT_KINDS = ", ".join(kind.name for kind in _FORMATS)


def format_of(path: Path) -> Format | None:
    """By its ending, or else by how it starts."""
    known = next((kind for kind in _FORMATS if path.suffix.lower() in kind.endings), None)
    if known or not path.is_file():
        return known
    with path.open("rb") as file:
        start = file.read(512)
    return next((kind for kind in _FORMATS if kind.start and re.match(kind.start, start)), None)


def scan_name(path: Path) -> str:
    """Less its ending, by which OPUS counts one sample's scans. Old ASD files count samples so."""
    counts_samples = path.suffix[1:].isdecimal() and format_of(path) is _FORMATS[0]
    return path.name if counts_samples else path.stem


def read_scan(path: Path) -> Scan:
    """The file's spectra as rows. Whatever is wrong with it is a ValueError that names it."""
    if (kind := format_of(path)) is None:
        raise ValueError(f"{path} is of none of the formats {INSTRUMENT_KINDS}")
    with needing("instruments"):
        read = getattr(import_module(f"skhsi.io._instruments.{kind.module}"), kind.reader)
    try:
        scan = read(path)
        values = np.atleast_2d(np.asarray(scan.values, dtype=np.float64))
        if values.shape[1] != len(scan.axis.wavelengths) or not np.isfinite(values).any():
            raise ValueError("its values are missing")
    except OSError:
        raise
    except Exception as error:  # The libraries raise whatever a damaged file runs them into.
        reason = str(error).rstrip(".")
        raise ValueError(f"{path} is damaged, or no {kind.name} spectrum ({reason})") from None
    return scan._replace(values=values)
