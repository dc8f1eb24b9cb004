"""ENVI images: a text header, and a flat binary data file beside it.

skhsi reads both itself, because GDAL drops the entries after a very long header line and reads a
cut-off data file as zeros. Only the position on the ground comes from GDAL.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.io import MemoryFile
from rasterio.windows import Window

from skhsi._utils.log import note
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.raster import Grid, Raster, Request, check_size, gdal
from skhsi.io._values import list_items

TIFF_ENDINGS = (".tif", ".tiff")
_ENDINGS = (".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".cube", ".hyspex")
_LIBRARY_ENDINGS = (".sli", ".spl", ".lib")
_PLACEMENT = ("map info", "coordinate system string", "projection info", "geo points", "rpc info")
# "key = {a list that may span lines}" or "key = the rest of the line".
_ENTRY = re.compile(r"^([^=\n{}]+)=[ \t]*(?:\s*\{([^{}]*)\}|([^\n]*))", re.MULTILINE)
_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}


class Header:
    """A parsed ENVI header. ``entries`` has keys in lower case, and values without their braces."""

    def __init__(self, path: Path, encoding: str = ENCODING) -> None:
        try:
            # A description in another encoding does no harm. Names are checked when they are used.
            with path.open(encoding=encoding, errors="replace") as file:
                text = file.read(2**24)
        except (LookupError, UnicodeError):
            raise ValueError(f"{path} cannot be read in the encoding {encoding!r}.") from None
        if not text.lstrip().upper().startswith("ENVI"):
            raise ValueError(
                f"{path} is not an ENVI header, or not UTF-8 text: it does not start with 'ENVI'."
            )
        self.path, self._encoding = path, encoding
        self.entries: dict[str, str] = {}
        without_comments = re.sub(r"(?m)^[ \t]*;.*$", "", text)
        for name, braced, bare in _ENTRY.findall(without_comments):
            key, value = " ".join(name.lower().replace("_", " ").split()), (braced or bare).strip()
            if bare.startswith("{") and key != "description":
                raise ValueError(
                    f"{path}: the list of '{key}' has no closing brace. Is it cut off?"
                )
            if self.entries.setdefault(key, value) != value and key != "description":
                raise ValueError(f"{path} gives '{key}' twice, with different values. Delete one.")

    @property
    def is_library(self) -> bool:
        return is_library(self.entries)

    @property
    def describes_tiff(self) -> bool:
        return "tiff" in self.entries.get("file type", "").lower()

    @property
    def class_names(self) -> dict[int, str]:
        return dict(enumerate(self.names("class names")))

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        levels = [int(v) for v in list_items(self.entries.get("class lookup", "")) if v.isdigit()]
        return {i: tuple(levels[3 * i : 3 * i + 3]) for i in range(len(levels) // 3)}

    def names(self, key: str) -> list[str]:
        """An entry that lists names. It is refused if the wrong encoding has garbled them."""
        if "\N{REPLACEMENT CHARACTER}" in (text := self.entries.get(key, "")):
            raise ValueError(
                f"{self.path}: '{key}' is not {self._encoding.removesuffix('-sig')} text. Save the "
                "header as UTF-8, or name its encoding, as in `encoding='cp1252'`."
            )
        return list_items(text)

    def integer(self, key: str, minimum: int) -> int:
        """An entry that must be a whole number."""
        value = self.entries.get(key, "")
        if not (value.isdecimal() and int(value) >= minimum):
            raise ValueError(
                f"{self.path}: '{key}' must be a whole number of at least {minimum}; got {value!r}."
            )
        return int(value)

    def choice(self, key: str, meanings: dict[str, Any], remedy: str = "") -> Any:
        """The meaning of an entry whose value must be one of the keys of ``meanings``."""
        value = self.entries.get(key)
        if value is None or value.lower() not in meanings:
            problem = f"has no '{key}'" if value is None else f"has '{key} = {value}'"
            raise ValueError(
                f"{self.path} {problem}. It must be one of {', '.join(meanings)}.{remedy}"
            )
        return meanings[value.lower()]

    def data_file(self) -> Path:
        """The file beside the header that it describes. There must be exactly one candidate."""
        endings: tuple[str, ...] = TIFF_ENDINGS if self.describes_tiff else _ENDINGS
        endings = _LIBRARY_ENDINGS if self.is_library else endings
        header = self.path
        names = {(header.stem + ending).lower() for ending in ("", *endings)}
        found = sorted(
            path
            for path in header.parent.iterdir()
            if path.name.lower() in names and path.name.startswith(header.stem) and path.is_file()
        )
        if not found:
            raise FileNotFoundError(
                f"No data file lies beside {header}. If the data file has an unusual ending, name "
                "that file instead of the header."
            )
        if len(found) > 1:
            raise ValueError(f"{header} may describe {found[0]} or {found[1]}. Name the data file.")
        return found[0]

    def grid(self, height: int, width: int) -> Grid:
        """The image's position as GDAL understands it, so that a GIS will agree.

        GDAL is shown a made-up image of one pixel, whose header has only the entries on position.
        """
        lines = ["ENVI", "samples = 1", "lines = 1", "bands = 1", "data type = 1"]
        for key in filter(self.entries.__contains__, _PLACEMENT):
            # GDAL loses a very long line, such as one of many points.
            value = self.entries[key].replace(",", ",\n" if key == "geo points" else ",")
            lines.append(f"{key} = {{{value}}}")
        folder, header = uuid4().hex, "\n".join([*lines, ""]).encode()
        with (
            gdal(),
            MemoryFile(header, dirname=folder, filename="pixel.hdr"),
            MemoryFile(bytes(16), dirname=folder, filename="pixel.img") as pixel,
            pixel.open(driver="ENVI") as dataset,
        ):
            grid = Grid.of(dataset, height, width)
        for key, found in (("map info", None), ("geo points", grid.gcps), ("rpc info", grid.rpcs)):
            if self.entries.get(key) and grid.transform.is_identity and not found:
                raise ValueError(f"{self.path}: '{key}' is incomplete. Correct or delete it.")
        rotation = re.search(r"(?i)rotation\s*=\s*([-+.\d]+)", self.entries.get("map info", ""))
        if rotation and re.search("[1-9]", rotation[1]) and not rotation[0].startswith("rotation="):
            note(
                f"GDAL ignores '{rotation[0]}' in {self.path}, so a GIS shows the scene and its "
                f"map unrotated. Write it as 'rotation={rotation[1]}'."
            )
        # ENVI defines geo points by latitude and longitude, but GDAL gives them no CRS.
        if grid.gcps and not grid.crs and all(abs(p.y) <= 90 for p in grid.gcps):
            return replace(grid, crs=CRS.from_epsg(4326))
        return grid


class EnviRaster(Raster):
    """An ENVI image or spectral library. ``byte_order`` replaces the one in the header."""

    def __init__(self, header: Header, data: Path, byte_order: Any = None) -> None:
        self.files = [data, header.path]
        self._header, entries = header, header.entries
        for key in ("file compression", "major frame offsets", "minor frame offsets"):
            if re.search("[1-9]", entries.get(key, "")):
                raise ValueError(f"{header.path} sets '{key}'. Convert it to plain ENVI first.")
        height, width, self.count = (header.integer(k, 1) for k in ("lines", "samples", "bands"))
        self._offset = header.integer("header offset", 0) if "header offset" in entries else 0
        self._type = np.dtype(header.choice("data type", {str(k): v for k, v in _TYPES.items()}))
        if byte_order not in (None, "little", "big"):
            raise ValueError(f"`byte_order` must be 'little' or 'big'; got {byte_order!r}.")
        if self._type.itemsize > 1:
            remedy = (
                " Put it in the header: 0 is little-endian, and 1 is big-endian. For a file of "
                "spectra, you can instead give `byte_order` as little or big."
            )
            self._type = self._type.newbyteorder(
                byte_order or header.choice("byte order", {"0": "little", "1": "big"}, remedy)
            )
        layouts = {name: name for name in ("bsq", "bil", "bip")}
        self._interleave = header.choice("interleave", layouts) if self.count > 1 else "bsq"
        if header.is_library:  # Each line is a spectrum, and its samples are the bands.
            width, self.count, self._interleave = 1, width, "bip"
        self._check_length(data, height, width)
        check_size(header.path, height, width, self.count)
        self.grid, self.block = header.grid(height, width), (1, width)
        self.metadata = dict(entries)

    @property
    def class_names(self) -> dict[int, str]:
        return self._header.class_names

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        return self._header.class_colours

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        rows, columns = window.toslices()
        height, width = self.grid.height, self.grid.width
        shape = (window.height, window.width)
        # Only the window's rows are memory-mapped, and only briefly, so that memory use stays flat.
        with self.files[0].open("rb") as file:

            def mapped(start: int, *shape: int) -> NDArray[Any]:
                return np.memmap(
                    file, self._type, "r", self._offset + start * self._type.itemsize, shape
                )

            first = rows.start * width
            if self._interleave == "bsq":
                planes = np.empty((len(bands), *shape), self._type)
                for plane, band in zip(planes, bands.tolist(), strict=True):
                    plane[:] = mapped(band * height * width + first, shape[0], width)[:, columns]
                cube = planes.transpose(1, 2, 0)
            elif self._interleave == "bil":
                lines = mapped(first * self.count, shape[0], self.count, width)
                cube = lines[:, bands, columns].transpose(0, 2, 1)
            else:
                cube = mapped(first * self.count, shape[0], width, self.count)[:, columns, bands]
        return np.array(cube, self._type.newbyteorder("="), order="C"), np.ones(shape, bool)

    def _check_length(self, data: Path, height: int, width: int) -> None:
        size = self._type.itemsize
        expected, actual = self._offset + height * width * self.count * size, data.stat().st_size
        # Some writers pad the end of the file. A whole further line or band means a wrong header.
        padding = max(512, min(self.count, height) * width * size)
        if not expected <= actual < expected + padding:
            cause = "The file is cut off, or the" if actual < expected else "The"
            raise ValueError(
                f"{self._header.path} describes {expected:,} bytes, but {data} holds {actual:,}. "
                f"{cause} header's samples, lines, bands or data type are wrong."
            )


def open_envi(data: Path, request: Request) -> EnviRaster:
    """Open a data file with the header that the caller named, or else the one beside it."""
    header = request.named if is_header(request.named) else header_of(data)
    assert header, "A data file is recognised as ENVI by its header."
    return EnviRaster(Header(header, request.encoding), data, request.byte_order)


def is_header(path: Path) -> bool:
    """Whether a file is named as a header is."""
    return path.name.lower().endswith(".hdr")


def is_library(entries: dict[str, Any]) -> bool:
    """Whether a header's entries describe a spectral library."""
    return "library" in entries.get("file type", "").lower()


def header_of(data: Path) -> Path | None:
    """The header beside a data file: scene.img.hdr or else scene.hdr for scene.img."""
    for stem in (data.name, data.stem):
        for ending in (".hdr", ".HDR"):
            if (header := data.with_name(stem + ending)).is_file():
                return header
    return None


def data_file_of(header: Path, encoding: str) -> Path:
    """The data file beside a header."""
    return Header(header, encoding).data_file()
