"""Open an image of either format, and tell which of its stored values mean no data."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools
from skhsi.io._rasters.envi import EnviRaster, data_of, header_of
from skhsi.io._rasters.geotiff import GeoTiffRaster
from skhsi.io._rasters.raster import Raster

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
FILL_VALUES = (-9999, -32767, -32768)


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


def nodata_of(raster: Raster) -> float | None:
    """The stored value that a file declares to mean no data."""
    value = raster.metadata.get("data ignore value")
    try:
        return float(value) if value else None
    except ValueError:
        raise ValueError(f"{raster.files[0]}: no-data is {value!r}, not a number.") from None


def equals_nodata(stored: NDArray[Any], nodata: float) -> Bools:
    """Compare in the stored type: a header rounds the lowest float32 to a few digits."""
    if stored.dtype.kind == "f" and abs(nodata) > 1e30:
        return stored * np.sign(nodata) > 1e30
    return stored == (stored.dtype.type(nodata) if stored.dtype.kind == "f" else nodata)
