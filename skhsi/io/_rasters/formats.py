"""The formats of images: how each is recognised, described and opened.

To add a format, write a module with a subclass of ``Raster``, and add a row to ``FORMATS``.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING
from skhsi.io._kinds import TABLE_KINDS
from skhsi.io._rasters import enmap, envi, geotiff, hdf5, png, vrt
from skhsi.io._rasters.raster import GIS_SIDE_FILES, Raster, Request, sidecars

_MAX_NESTING = 4
_SIGNATURE_BYTES = 512


class Format(NamedTuple):
    """One format of images.

    Attributes
    ----------
    name : str
        What messages call it.
    description : str
        Its entry in the list of formats that a user sees after giving an unknown file.
    open : callable
        ``open(data_file, request)`` returns a ``Raster``.
    endings : tuple of str
        In lower case, the endings of the file by which a user names an image.
    signatures : tuple of bytes
        The bytes that a data file may start with. If there are any, they decide whether a file has
        this format, whatever its name. Otherwise the ending decides.
    side_files : tuple of str
        Files that belong to the image, so that no output may replace them. {name} stands for the
        data file's name, and {stem} for that name without its ending.
    data_file_of, header_of : callable, optional
        For a format with a separate header, in which case ``endings`` are the header's.
        ``data_file_of(header, encoding)`` finds the data file, and ``header_of(data_file)`` finds
        the header or returns None. A data file has this format if it has such a header.
    takes_byte_order : bool
        Whether the user may give a byte order.
    can_be_tile : bool
        Whether a VRT mosaic or a folder of covariates may hold it.
    """

    name: str
    description: str
    open: Callable[[Path, Request], Raster]
    endings: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()
    side_files: tuple[str, ...] = ()
    data_file_of: Callable[[Path, str], Path] | None = None
    header_of: Callable[[Path], Path | None] | None = None
    takes_byte_order: bool = False
    can_be_tile: bool = True

    def has_ending(self, path: Path) -> bool:
        return path.name.lower().endswith(self.endings)


# Two formats are made of images in other formats, and so call back into this module.


def _open_vrt(path: Path, request: Request) -> Raster:
    if len(request.mosaics) == _MAX_NESTING:
        raise ValueError(f"{path} lists itself, or mosaics are nested over {_MAX_NESTING} deep.")
    mosaics = (*request.mosaics, path)
    return vrt.VrtRaster(path, lambda tile: _open(request._replace(named=tile, mosaics=mosaics)))


def _open_enmap(image: Path, request: Request) -> Raster:
    others = [kind for kind in FORMATS if kind.open is not _open_enmap]
    return enmap.open_enmap(image, request, lambda: _open_data_file(image, request, others))


#: The first row that fits a file counts. So EnMAP precedes the formats that its images come in,
#: and ENVI is last because a GeoTIFF may have an ENVI header too.
FORMATS = [
    Format(
        name="VRT",
        description="a VRT mosaic (.vrt)",
        open=_open_vrt,
        endings=(".vrt",),
        takes_byte_order=True,
    ),
    Format(
        name="EnMAP",
        description="EnMAP L2A (its folder, zip or -METADATA.XML)",
        open=_open_enmap,
        endings=(enmap.METADATA_ENDING.lower(),),
        data_file_of=enmap.image_of,
        header_of=enmap.metadata_of,
        takes_byte_order=True,
    ),
    Format(
        name="GeoTIFF",
        description="GeoTIFF (.tif)",
        open=geotiff.GeoTiffRaster,
        endings=envi.TIFF_ENDINGS,
        signatures=(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
        side_files=GIS_SIDE_FILES,
    ),
    Format(
        name="NetCDF-4 or HDF5",
        description="NEON reflectance (.h5), EMIT L2A (.nc)",
        open=hdf5.open_product,
        endings=(".h5", ".nc"),
        signatures=(b"\x89HDF\r\n\x1a\n",),
        can_be_tile=False,
    ),
    Format(
        name="PNG",
        description="PNG (.png) for labels and masks",
        open=png.PngRaster,
        endings=(".png",),
        signatures=(b"\x89PNG\r\n\x1a\n",),
        can_be_tile=False,
    ),
    Format(
        name="ENVI",
        description="ENVI with a header (.hdr) beside the data",
        open=envi.open_envi,
        endings=(".hdr",),
        side_files=GIS_SIDE_FILES,
        data_file_of=envi.data_file_of,
        header_of=envi.header_of,
        takes_byte_order=True,
    ),
]


def open_raster(path: PathLike, encoding: str = ENCODING, byte_order: str | None = None) -> Raster:
    """Open an image of any format, by the name of its data file or of its header."""
    return _open(Request(Path(path), encoding, byte_order))


def tiles_in_folder(folder: Path) -> list[Path]:
    """The images in a folder that can be tiles, in the order of their names."""
    endings = {ending for kind in FORMATS if kind.can_be_tile for ending in kind.endings}
    return [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in endings]


def unknown_kind_error(path: Path) -> ValueError:
    """The error for a file that is not a table, an image or a file of plots."""
    images = ", ".join(kind.description for kind in FORMATS)
    return ValueError(
        f"{path} is of no kind that skhsi can read for this purpose. {TABLE_KINDS} An image is one "
        f"of these: {images}. Plots are GeoPackage, shapefiles, GeoJSON or tables."
    )


def _open(request: Request) -> Raster:
    if enmap.is_packed(request.named):
        return enmap.open_packed(request.named, lambda xml: _open(request._replace(named=xml)))
    data_file = request.named
    for kind in FORMATS:
        if kind.data_file_of and kind.has_ending(request.named):
            data_file = kind.data_file_of(request.named, request.encoding)
    return _open_data_file(data_file, request, FORMATS)


def _open_data_file(path: Path, request: Request, formats: Sequence[Format]) -> Raster:
    kind = _format_of(path, request.named, formats)
    if request.mosaics and not (kind and kind.can_be_tile):
        names = ", ".join(sorted(own.name for own in FORMATS if own.can_be_tile))
        raise ValueError(f"{request.mosaics[-1]} lists {path}, but a tile must be one of {names}.")
    if kind is None:
        raise unknown_kind_error(path)
    if request.byte_order is not None and not kind.takes_byte_order:
        raise ValueError(
            f"`byte_order` does not apply to {path}, because a {kind.name} file states its own."
        )
    raster = kind.open(path, request)
    raster.files += sidecars(path, kind.side_files)
    return raster


def _format_of(data_file: Path, named: Path, formats: Sequence[Format]) -> Format | None:
    with data_file.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    has_known_signature = any(start.startswith(kind.signatures) for kind in formats)
    for kind in formats:
        if kind.header_of:
            fits = kind.has_ending(named) or kind.header_of(data_file) is not None
        elif kind.signatures:
            fits = start.startswith(kind.signatures)
            if kind.has_ending(data_file) and not has_known_signature:
                raise ValueError(
                    f"{data_file} is not a {kind.name} file, though its name says so. "
                    "Is it damaged?"
                )
        else:
            fits = kind.has_ending(data_file)
        if fits:
            return kind
    return None
