"""Open an image of either format."""

from pathlib import Path

import numpy as np
from rasterio.windows import Window

from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Floats, Ints
from skhsi.io._kinds import of_no_known_kind
from skhsi.io._metadata import Metadata
from skhsi.io._rasters.envi import EnviRaster
from skhsi.io._rasters.geotiff import GeoTiffRaster
from skhsi.io._rasters.header import TIFF_ENDINGS, Header, header_of
from skhsi.io._rasters.raster import Raster
from skhsi.io._values import is_nodata

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_raster(path: PathLike, encoding: str = ENCODING, byte_order: str | None = None) -> Raster:
    """Open an ENVI image by its header or its data file, or a GeoTIFF, which may have a header."""
    data = path = Path(path)
    header = Header(path, encoding) if path.suffix.lower() == ".hdr" else None
    if header:
        data = header.data_file()
    with data.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_STARTS
    if is_tiff:
        if byte_order is not None:
            raise ValueError(f"`byte_order` does not apply to {data}, as a TIFF gives its own.")
        return GeoTiffRaster(data, header or _header_of_tiff(data, encoding))
    if data.suffix.lower() in TIFF_ENDINGS:
        raise ValueError(f"{data} is not a GeoTIFF, though its name says so. Is it damaged?")
    if header is None and (found := header_of(data)):
        header = Header(found, encoding)
    if header is None:
        raise of_no_known_kind(path)
    return EnviRaster(header, data, byte_order)


def _header_of_tiff(path: Path, encoding: str) -> Header | None:
    """scene.hdr beside scene.tif may be that of the image that it was converted from."""
    if (found := header_of(path)) is None:
        return None
    if found.stem == path.name:
        return Header(found, encoding)
    with found.open("rb") as file:  # Other formats have a .hdr too.
        is_envi = b"ENVI" in file.read(16).upper()
    header = Header(found, encoding) if is_envi else None
    return header if header and header.is_of_tiff else None


def read_values(raster: Raster, window: Window, bands: Ints) -> Floats:
    """Values that are not spectra, such as labels or a map's, with NaN for no data."""
    stored, shown = raster.read(window, bands)
    shown = shown & ~is_nodata(stored[:, :, 0], Metadata(raster.metadata, raster.count).nodata)
    return np.where(shown[:, :, None], stored, np.nan).astype(np.float64)
