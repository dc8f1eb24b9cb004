"""The formats of spectrometers' files: how each is recognised, and which function reads it.

To add a format, write a function from a path to a :class:`Scan`, and add a row to ``_FORMATS``.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._utils.extras import needing
from skhsi._utils.text import ENCODING
from skhsi.io._instruments.scan import Scan, UnsupportedError
from skhsi.io._instruments.text import holds_one_scan
from skhsi.io._values import is_nodata

#: The endings of text that may hold a table or one scan.
TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".prn", ".dat", ".asc")


class Format(NamedTuple):
    """One format of instrument files.

    ``start`` is a regular expression for the first bytes, which recognises a file with any other
    ending. ``reader`` names a function in ``module``, which is imported only when it is needed.
    """

    name: str
    endings: tuple[str, ...]
    start: bytes | None
    module: str
    reader: str


_BLANK = rb"(\xef\xbb\xbf)?\s*"  # Text may start with a byte-order mark and white space.
TEXT = Format("two-column text", (".dpt", ".ttt", ".trt", ".tat"), None, "text", "read_text")
_FORMATS = (
    Format("ASD", (".asd",), rb"(ASD|as[d2-9])[^\0]{0,160}\0", "field", "read_asd"),
    Format("SVC", (".sig",), _BLANK + rb"/\*\*\* Spectra Vista SIG", "field", "read_sig"),
    Format(
        "Spectral Evolution", (".sed",), _BLANK + rb"Comment:.*\s+Version:", "field", "read_sed"
    ),
    Format("OPUS", (), rb"\n\n\xfe\xfe", "laboratory", "read_opus"),
    Format("SPC", (".spc",), None, "laboratory", "read_spc"),
    Format(
        "JCAMP-DX", (".jdx", ".dx", ".jcm", ".jcamp"), _BLANK + b"##TITLE", "jcamp", "read_jcamp"
    ),
    TEXT,
)
INSTRUMENT_KINDS = ", ".join(kind.name for kind in _FORMATS)


def format_of(path: Path, encoding: str = ENCODING) -> Format | None:
    """The format of a file, judged by its ending or else by how it starts."""
    ending = path.suffix.lower()
    known = next((kind for kind in _FORMATS if ending in kind.endings), None)
    if known or not path.is_file():
        return known
    with path.open("rb") as file:
        start = file.read(512)
    known = next((kind for kind in _FORMATS if kind.start and re.match(kind.start, start)), None)
    may_be_text = ending in ("", *TEXT_ENDINGS) or ending[1:].isdecimal()
    return known or (TEXT if may_be_text and holds_one_scan(path, encoding) else None)


def scan_name(path: Path) -> str:
    """The name of a file's scan, which is the file's name without its ending.

    So OPUS's soil.0 and soil.1 are two scans of soil. But old ASD files number different samples
    in their ending, as in leaf.001, and keep it.
    """
    counts_samples = path.suffix[1:].isdecimal() and format_of(path) is _FORMATS[0]
    return path.name if counts_samples else path.stem


def read_scan(path: Path, encoding: str, decimal: str | None) -> Scan:
    """Read a file's spectra as rows. Any fault in the file raises a ValueError that names it."""
    if (kind := format_of(path, encoding)) is None:
        raise ValueError(f"{path} is in none of the instrument formats ({INSTRUMENT_KINDS})")
    with needing("instruments"):
        read = getattr(import_module(f"skhsi.io._instruments.{kind.module}"), kind.reader)
    try:
        scan = read(path, encoding, decimal) if kind is TEXT else read(path)
        values = np.atleast_2d(np.asarray(scan.values, dtype=np.float64))
        if values.shape[1] != len(scan.axis.wavelengths) or not np.isfinite(values).any():
            raise ValueError("its values are missing")
    except OSError:
        raise
    except UnsupportedError as error:
        raise ValueError(f"{path} {str(error).rstrip('.')}") from None
    except Exception as error:  # A damaged file can make a library raise any kind of error.
        reason = str(error).rstrip(".")
        raise ValueError(
            f"{path} is damaged, or is not in the format {kind.name} ({reason})"
        ) from None
    # Fill must be gone before spectra are interpolated.
    return scan._replace(values=np.where(is_nodata(values, ()), np.nan, values))
