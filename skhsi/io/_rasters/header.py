"""ENVI headers, and the data files that they belong to."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from rasterio.crs import CRS
from rasterio.io import MemoryFile

from skhsi._utils.log import note
from skhsi._utils.text import ENCODING
from skhsi.io._rasters.raster import Grid, gdal
from skhsi.io._values import list_items

TIFF_ENDINGS = (".tif", ".tiff")
DATA_ENDINGS = (".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".cube", ".hyspex")
_PLACEMENT = ("map info", "coordinate system string", "projection info", "geo points", "rpc info")
_ENTRY = re.compile(r"^([^=\n{}]+)=[ \t]*(?:\s*\{([^{}]*)\}|([^\n]*))", re.MULTILINE)


class Header:
    """``entries`` has keys in lower case, and values without their braces."""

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
        for name, braced, bare in _ENTRY.findall(re.sub(r"(?m)^[ \t]*;.*$", "", text)):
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
    def is_of_tiff(self) -> bool:
        return "tiff" in self.entries.get("file type", "").lower()

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        levels = [int(v) for v in list_items(self.entries.get("class lookup", "")) if v.isdigit()]
        return {i: tuple(levels[3 * i : 3 * i + 3]) for i in range(len(levels) // 3)}

    def names(self, key: str) -> list[str]:
        """A list of names, none of which is garbled."""
        if "\N{REPLACEMENT CHARACTER}" in (text := self.entries.get(key, "")):
            raise ValueError(
                f"{self.path}: '{key}' is not {self._encoding.removesuffix('-sig')} text. Save the "
                "header as UTF-8, or name its encoding, as in `encoding='cp1252'`."
            )
        return list_items(text)

    def integer(self, key: str, least: int) -> int:
        value = self.entries.get(key, "")
        if not (value.isdecimal() and int(value) >= least):
            raise ValueError(f"{self.path}: '{key}' must be a whole number; got {value!r}.")
        return int(value)

    def choice(self, key: str, meanings: dict[str, Any], remedy: str = "") -> Any:
        value = self.entries.get(key)
        if value is None or value.lower() not in meanings:
            problem = f"has no '{key}'" if value is None else f"has '{key} = {value}'"
            raise ValueError(
                f"{self.path} {problem}. It must be one of {', '.join(meanings)}.{remedy}"
            )
        return meanings[value.lower()]

    def data_file(self) -> Path:
        """The one file beside the header that it may describe."""
        endings: tuple[str, ...] = TIFF_ENDINGS if self.is_of_tiff else DATA_ENDINGS
        endings = (".sli", ".spl", ".lib") if self.is_library else endings
        header = self.path
        names = {(header.stem + ending).lower() for ending in ("", *endings)}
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

    def grid(self, height: int, width: int) -> Grid:
        """Ask GDAL about a one-pixel image at the same place, so that a GIS will agree."""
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
        # ENVI defines geo points by latitude and longitude, and GDAL gives them no CRS.
        if grid.gcps and not grid.crs and all(abs(p.y) <= 90 for p in grid.gcps):
            return replace(grid, crs=CRS.from_epsg(4326))
        return grid


def is_library(entries: dict[str, Any]) -> bool:
    """Whether a header's entries describe a spectral library."""
    return "library" in entries.get("file type", "").lower()


def header_of(path: Path) -> Path | None:
    """The header that belongs to a data file."""
    for stem in (path.name, path.stem):
        for ending in (".hdr", ".HDR"):
            if (header := path.with_name(stem + ending)).is_file():
                return header
    return None
