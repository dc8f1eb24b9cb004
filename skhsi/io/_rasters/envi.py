"""ENVI images. GDAL places them on the ground, but loses too much of a header to read them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.header import Header
from skhsi.io._rasters.raster import check_size, sidecars

_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}


class EnviRaster:
    """A flat binary cube and its header. ``byte_order`` takes the place of the header's."""

    def __init__(self, header: Header, data: Path, byte_order: Any = None) -> None:
        self.files = [data, header.path, *sidecars(data)]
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
            remedy = " Add it or, for spectra, give `byte_order`: little for 0, and big for 1."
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
        self.metadata: dict[str, Any] = dict(entries)
        self.class_colours = header.class_colours

    @property
    def class_names(self) -> dict[int, str]:
        return dict(enumerate(self._header.names("class names")))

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

    def _check_length(self, data: Path, height: int, width: int) -> None:
        size = self._type.itemsize
        claimed, held = self._offset + height * width * self.count * size, data.stat().st_size
        # Some writers pad the end. A whole further line or band means a wrong header.
        padding = max(512, min(self.count, height) * width * size)
        if not claimed <= held < claimed + padding:
            cause = "The file is cut off, or the" if held < claimed else "The"
            raise ValueError(
                f"{self._header.path} describes {claimed:,} bytes, but {data} holds {held:,}. "
                f"{cause} header's samples, lines, bands or data type are wrong."
            )
