"""Open an image of either format."""

from pathlib import Path

import numpy as np
from rasterio.windows import Window

from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Floats, Ints
from skhsi.io._metadata import Metadata
from skhsi.io._rasters.envi import EnviRaster, data_of, header_of
from skhsi.io._rasters.geotiff import GeoTiffRaster
from skhsi.io._rasters.raster import Raster
from skhsi.io._values import is_nodata

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_raster(path: PathLike) -> Raster:
    """Open an ENVI image by its header or its data file, or a GeoTIFF."""
    path = Path(path)
    with path.open("rb") as file:
        start = file.read(4)
    if path.suffix.lower() == ".hdr":
        return EnviRaster(path, data_of(path))
    if start in _TIFF_STARTS:
        return GeoTiffRaster(path)
    if path.suffix.lower() not in (".tif", ".tiff") and (header := header_of(path)):
        return EnviRaster(header, path)
    raise ValueError(f"{path} is not a GeoTIFF, and no ENVI header (.hdr) describes it.")


def read_values(raster: Raster, window: Window, bands: Ints) -> Floats:
    """Values that are not spectra, such as labels or a map's, with NaN for no data."""
    stored, shown = raster.read(window, bands)
    shown = shown & ~is_nodata(stored[:, :, 0], Metadata(raster.metadata, raster.count).nodata)
    return np.where(shown[:, :, None], stored, np.nan).astype(np.float64)
