"""The formats of spectrometers' files: how each is recognised, and which function reads it.

To add a format, write a function from a path to a :class:`Scan`, and add a row to ``_FORMATS``.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skhsi._spectral.units import Axis
from skhsi._utils.extras import needing
from skhsi._utils.typing import Floats

REFLECTANCE, TRANSMITTANCE, ABSORBANCE = "reflectance", "transmittance", "absorbance"
KUBELKA_MUNK, INTENSITY, COUNTS = "Kubelka-Munk units", "intensity", "counts"


class Scan(NamedTuple):
    """What a reader returns for one file.

    Attributes
    ----------
    axis : Axis
    values : ndarray of shape (n_bands,) or (n_spectra, n_bands)
    quantity : str
        What was measured, such as reflectance or counts.
    scale : float or None
        The value of a perfect reflector, if the format defines it.
    """

    axis: Axis
    values: Floats
    quantity: str
    scale: float | None = None


def ratio(target: Floats, reference: Floats) -> Floats:
    """Target / reference, with NaN where the reference is zero."""
    return target / np.where(reference == 0, np.nan, reference)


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


_TEXT = rb"(\xef\xbb\xbf)?\s*"  # Text may start with a byte-order mark and white space.
_FORMATS = (
    Format("ASD", (".asd",), rb"(ASD|as[d2-9])[^\0]{0,160}\0", "field", "read_asd"),
    Format("SVC", (".sig",), _TEXT + rb"/\*\*\* Spectra Vista SIG", "field", "read_sig"),
    Format("Spectral Evolution", (".sed",), _TEXT + rb"Comment:.*\s+Version:", "field", "read_sed"),
    Format("OPUS", (), rb"\n\n\xfe\xfe", "laboratory", "read_opus"),
    Format("SPC", (".spc",), None, "laboratory", "read_spc"),
    Format(
        "JCAMP-DX",
        (".jdx", ".dx", ".jcm", ".jcamp"),
        _TEXT + b"##TITLE",
        "laboratory",
        "read_jcamp",
    ),
)
INSTRUMENT_KINDS = ", ".join(kind.name for kind in _FORMATS)


def format_of(path: Path) -> Format | None:
    """The format of a file, judged by its ending or else by its first bytes."""
    known = next((kind for kind in _FORMATS if path.suffix.lower() in kind.endings), None)
    if known or not path.is_file():
        return known
    with path.open("rb") as file:
        start = file.read(512)
    return next((kind for kind in _FORMATS if kind.start and re.match(kind.start, start)), None)


def scan_name(path: Path) -> str:
    """The name of a file's scan, which is the file's name without its ending.

    So OPUS's soil.0 and soil.1 are two scans of soil. But old ASD files number different samples
    in their ending, as in leaf.001, and keep it.
    """
    counts_samples = path.suffix[1:].isdecimal() and format_of(path) is _FORMATS[0]
    return path.name if counts_samples else path.stem


def read_scan(path: Path) -> Scan:
    """Read a file's spectra as rows. Any fault in the file raises a ValueError that names it."""
    if (kind := format_of(path)) is None:
        raise ValueError(f"{path} is in none of the instrument formats ({INSTRUMENT_KINDS})")
    with needing("instruments"):
        read = getattr(import_module(f"skhsi.io._instruments.{kind.module}"), kind.reader)
    try:
        scan = read(path)
        values = np.atleast_2d(np.asarray(scan.values, dtype=np.float64))
        if values.shape[1] != len(scan.axis.wavelengths) or not np.isfinite(values).any():
            raise ValueError("its values are missing")
    except OSError:
        raise
    except Exception as error:  # A damaged file can make a library raise any kind of error.
        reason = str(error).rstrip(".")
        raise ValueError(
            f"{path} is damaged, or is not in the format {kind.name} ({reason})"
        ) from None
    return scan._replace(values=values)
