"""Open an image of any format."""

from pathlib import Path

import numpy as np
from rasterio.windows import Window

from skhsi._utils.extras import needing
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Floats, Ints
from skhsi.io._kinds import of_no_known_kind
from skhsi.io._rasters.enmap import EnmapMetadata, enmap_metadata_of, names_enmap
from skhsi.io._rasters.envi import EnviRaster
from skhsi.io._rasters.geotiff import GeoTiffRaster
from skhsi.io._rasters.header import TIFF_ENDINGS, Header, header_of
from skhsi.io._rasters.mosaic import MosaicRaster
from skhsi.io._rasters.raster import Raster
from skhsi.io._values import Metadata, is_nodata

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HDF5_START = b"\x89HDF\r\n\x1a\n"
_NAMED_AS = dict.fromkeys(TIFF_ENDINGS, "a GeoTIFF") | {".h5": "HDF5", ".nc": "NetCDF-4"}
_MAX_NESTING = 4


def open_raster(path: PathLike, encoding: str = ENCODING, byte_order: str | None = None) -> Raster:
    """Open an image by its data file, its ENVI header or EnMAP's metadata, or a VRT mosaic."""
    return _open(Path(path), encoding, byte_order, ())


def _open(path: Path, encoding: str, byte_order: str | None, mosaics: tuple[Path, ...]) -> Raster:
    """``mosaics`` are those that the image is a tile of, from the outermost."""
    if path.suffix.lower() == ".vrt":
        if len(mosaics) == _MAX_NESTING:
            raise ValueError(f"{path} lists itself, or mosaics nest over {_MAX_NESTING} deep.")
        return MosaicRaster(path, lambda tile: _open(tile, encoding, byte_order, (*mosaics, path)))
    header = Header(path, encoding) if path.suffix.lower() == ".hdr" else None
    enmap = EnmapMetadata(path) if names_enmap(path) else None
    data = header.data_file() if header else enmap.image() if enmap else path
    if enmap is None and (found := enmap_metadata_of(data)):
        enmap = EnmapMetadata(found)
    raster = _open_data(data, header, encoding, byte_order, mosaics)
    if enmap:
        enmap.add_to(raster)
    return raster


def _open_data(
    data: Path,
    header: Header | None,
    encoding: str,
    byte_order: str | None,
    mosaics: tuple[Path, ...],
) -> Raster:
    with data.open("rb") as file:
        start = file.read(8)
    if byte_order is not None and start.startswith((*_TIFF_STARTS, _HDF5_START)):
        kind = "HDF5" if start == _HDF5_START else "a TIFF"
        raise ValueError(f"`byte_order` does not apply to {data}, as {kind} gives its own.")
    if start.startswith(_TIFF_STARTS):
        return GeoTiffRaster(data, header or _header_of_tiff(data, encoding))
    if start == _HDF5_START and not mosaics:
        with needing("files"):
            from skhsi.io._rasters.hdf5_products import open_product
        return open_product(data)
    if start != _HDF5_START and (named := _NAMED_AS.get(data.suffix.lower())):
        raise ValueError(f"{data} is not {named}, though its name says so. Is it damaged?")
    if header is None and (found := header_of(data)):
        header = Header(found, encoding)
    if header is None and mosaics:
        raise ValueError(f"{mosaics[-1]} lists {data}, but a tile must be GeoTIFF, ENVI or VRT.")
    if header is None:
        raise of_no_known_kind(data)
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
