"""ENVI images. GDAL places them on the ground, but loses too much of a header to read them."""

import re
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from rasterio.io import MemoryFile
from rasterio.windows import Window

from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Ints
from skhsi.io._metadata import split
from skhsi.io._rasters.raster import Grid, check_size, gdal, sidecars

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_DATA_ENDINGS = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".cube")
_PLACEMENT = ("map info", "coordinate system string", "projection info", "geo points")
_ENTRY = re.compile(r"^([^=\n{}]+)=[ \t]*(?:\s*\{([^{}]*)\}|([^\n]*))", re.MULTILINE)


def parse_header(path: Path) -> dict[str, str]:
    """The header's entries, with keys in lower case and values without their braces."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(2**24)
    if not text.lstrip().upper().startswith("ENVI"):
        raise ValueError(f"{path} is not an ENVI header: it does not start with 'ENVI'.")
    entries: dict[str, str] = {}
    for name, braced, bare in _ENTRY.findall(re.sub(r"(?m)^[ \t]*;.*$", "", text)):
        key, value = " ".join(name.lower().replace("_", " ").split()), (braced or bare).strip()
        if bare.startswith("{") and key != "description":
            raise ValueError(f"{path}: the list of '{key}' has no closing brace. Is it cut off?")
        if entries.setdefault(key, value) != value and key != "description":
            raise ValueError(f"{path} gives '{key}' twice, with different values. Delete one.")
    return entries


def is_library(entries: dict[str, Any]) -> bool:
    """Whether a header describes a spectral library."""
    return "library" in entries.get("file type", "").lower()


def header_of(path: Path) -> Path | None:
    """The header that belongs to a data file."""
    for stem in (path.name, path.stem):
        for ending in (".hdr", ".HDR"):
            if (header := path.with_name(stem + ending)).is_file():
                return header
    return None


def data_of(header: Path) -> Path:
    """The data file that belongs to a header."""
    endings = ("", ".sli", ".spl", ".lib") if is_library(parse_header(header)) else _DATA_ENDINGS
    names = {(header.stem + ending).lower() for ending in endings}
    found = sorted(
        path
        for path in header.parent.iterdir()
        if path.name.lower() in names and path.name.startswith(header.stem) and path.is_file()
    )
    if not found:
        raise FileNotFoundError(
            f"No data file lies beside {header}. If it has an unusual ending, name it instead."
        )
    if len(found) > 1:
        raise ValueError(f"{header} may describe {found[0]} or {found[1]}. Name the data file.")
    return found[0]


class EnviRaster:
    """A flat binary cube and its header."""

    def __init__(self, header: Path, data: Path) -> None:
        self.files = [data, header, *sidecars(data)]
        self._header, self._entries = header, parse_header(header)
        entries = self._entries
        for key in ("file compression", "major frame offsets", "minor frame offsets"):
            if re.search("[1-9]", entries.get(key, "")):
                raise ValueError(f"{header} sets '{key}'. Convert the image to plain ENVI first.")
        height, width, self.count = (self._integer(key, 1) for key in ("lines", "samples", "bands"))
        self._offset = self._integer("header offset", 0) if "header offset" in entries else 0
        self._type = np.dtype(self._choice("data type", {str(k): v for k, v in _TYPES.items()}))
        if self._type.itemsize > 1:
            self._type = self._type.newbyteorder(self._choice("byte order", {"0": "<", "1": ">"}))
        layouts = {name: name for name in ("bsq", "bil", "bip")}
        self._interleave = self._choice("interleave", layouts) if self.count > 1 else "bsq"
        if is_library(entries):  # Each line is a spectrum, and its samples are the bands.
            width, self.count, self._interleave = 1, width, "bip"
        self._check_length(data, height, width)
        check_size(header, height, width, self.count)
        self.grid, self.block = self._grid(height, width), (1, width)
        self.metadata: dict[str, Any] = dict(entries)
        self.class_names = dict(enumerate(split(entries.get("class names", ""))))
        levels = [int(v) for v in split(entries.get("class lookup", "")) if v.isdigit()]
        self.class_colours = {i: tuple(levels[3 * i : 3 * i + 3]) for i in range(len(levels) // 3)}

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        rows, columns = window.toslices()
        height, width = self.grid.height, self.grid.width
        shape = (window.height, window.width)
        # Only the window's rows are mapped, and only briefly, so that memory use stays flat.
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

    def close(self) -> None:
        """Nothing stays open between reads."""

    def _integer(self, key: str, least: int) -> int:
        value = self._entries.get(key, "")
        if not (value.isdecimal() and int(value) >= least):
            raise ValueError(f"{self._header}: '{key}' must be a whole number; got {value!r}.")
        return int(value)

    def _choice(self, key: str, meanings: dict[str, Any]) -> Any:
        value = self._entries.get(key)
        if value is None or value.lower() not in meanings:
            problem = f"has no '{key}'" if value is None else f"has '{key} = {value}'"
            raise ValueError(f"{self._header} {problem}. It must be one of {', '.join(meanings)}.")
        return meanings[value.lower()]

    def _check_length(self, data: Path, height: int, width: int) -> None:
        size = self._type.itemsize
        claimed, held = self._offset + height * width * self.count * size, data.stat().st_size
        # Some writers pad the end. A whole further line or band means a wrong header.
        padding = max(512, min(self.count, height) * width * size)
        if not claimed <= held < claimed + padding:
            cause = "The file is cut off, or the" if held < claimed else "The"
            raise ValueError(
                f"{self._header} describes {claimed:,} bytes, but {data} holds {held:,}. {cause} "
                "header's samples, lines, bands or data type are wrong."
            )

    def _grid(self, height: int, width: int) -> Grid:
        """Ask GDAL about a one-pixel image at the same place, so that a GIS will agree."""
        lines = ["ENVI", "samples = 1", "lines = 1", "bands = 1", "data type = 1"]
        for key in filter(self._entries.__contains__, _PLACEMENT):
            lines.append(f"{key} = {{{self._entries[key]}}}")
        folder, header = uuid4().hex, "\n".join([*lines, ""]).encode()
        with (
            gdal(),
            MemoryFile(header, dirname=folder, filename="pixel.hdr"),
            MemoryFile(bytes(16), dirname=folder, filename="pixel.img") as pixel,
            pixel.open(driver="ENVI") as dataset,
        ):
            grid = Grid.of(dataset, height, width)
        place = self._entries.get("map info")
        if place and grid.transform.is_identity:
            raise ValueError(f"{self._header}: 'map info' is incomplete. Correct or delete it.")
        rotation = re.search(r"rotation\s*=\s*([-+.\d]+)", place or "", re.IGNORECASE)
        if rotation and re.search("[1-9]", rotation[1]) and not rotation[0].startswith("rotation="):
            note(
                f"GDAL ignores '{rotation[0]}' in {self._header}, so a GIS shows the scene and its "
                f"map unrotated. Write it as 'rotation={rotation[1]}'."
            )
        return grid
