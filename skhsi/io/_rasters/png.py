"""PNG images, as masks and labels that were painted in an image editor."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.geotiff import gdal_palette
from skhsi.io._rasters.raster import Grid, Raster, Request, gdal

_MAX_PIXELS = 10**8  # A PNG cannot be read in windows, so it is held in memory.
_MAX_COLOURS = 30


class PngRaster(Raster):
    """A PNG as one band of labels. A pixel that is more than half transparent has no data.

    The labels are its grey values or its palette's indices. In an image of other colours, each
    colour is a class, whose number is 0xRRGGBB and whose name is "#rrggbb". Black is then 0.
    """

    def __init__(self, path: Path, request: Request) -> None:
        content = path.read_bytes()
        if b"IEND" not in content:  # GDAL would fill the missing rows without an error.
            raise ValueError(f"{path} is cut off or damaged: it has no end.")
        try:
            # From memory, so that GDAL looks for no side file.
            with gdal(), MemoryFile(content) as file, file.open(driver="PNG") as dataset:
                if dataset.height * dataset.width > _MAX_PIXELS:
                    raise ValueError(f"{path} has over {_MAX_PIXELS:,} pixels. Save it as a TIFF.")
                planes, self._colours = dataset.read(), gdal_palette(dataset)
                self._opaque = dataset.read_masks(1) > 127
                self.grid = Grid.of(dataset, *dataset.shape)
        except RasterioError:
            raise ValueError(f"{path} is cut off or damaged: it does not open.") from None
        self.files, self.count, self.metadata = [path], 1, {}
        self._labels = planes[0]
        self._names: dict[int, str] = {}
        if len(planes) >= 3 and ((planes[1:3] != planes[0]) & self._opaque).any():
            self._read_colours(path, planes[:3] >> 8 * (planes.itemsize - 1))

    @property
    def class_names(self) -> dict[int, str]:
        return self._names

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        return self._colours

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        part = window.toslices()
        return self._labels[part][:, :, None][:, :, bands], self._opaque[part]

    def _read_colours(self, path: Path, rgb: NDArray[Any]) -> None:
        red, green, blue = rgb.astype(np.int32)
        self._labels = red << 16 | green << 8 | blue
        found = np.unique(self._labels[self._opaque]).tolist()
        if len(found) > _MAX_COLOURS:
            raise ValueError(
                f"{path} has {len(found):,} colours, and each colour of a mask is a class. Paint "
                "with a hard pencil that does not blend edges, on a black or transparent layer."
            )
        self._names = {code: f"#{code:06x}" for code in found if code}
        self._colours = {code: tuple(code.to_bytes(3)) for code in found}
