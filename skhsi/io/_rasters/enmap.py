"""EnMAP L2A: a GeoTIFF or ENVI image without band metadata, and an XML file that holds them.

The two are named PRODUCT-SPECTRAL_IMAGE.TIF (or similar) and PRODUCT-METADATA.XML. They are
delivered in a folder, or in a zip archive of that folder.
"""

import re
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from skhsi.io._rasters.envi import TIFF_ENDINGS
from skhsi.io._rasters.raster import Raster, Request
from skhsi.io._values import SCALING_KEYS, list_items

METADATA_ENDING = "-METADATA.XML"
_IMAGE_NAME = re.compile(r"(?P<product>.+)-SPECTRAL_IMAGE(_COG|_VNIR|_SWIR)?\.\w+")
_IMAGE_ENDINGS = (*TIFF_ENDINGS, ".bsq", ".bil", ".bip")
_MAX_UNPACKED_BYTES = 2**32  # A real product has about 600 MB.
# For each ENVI entry, the XML element that holds it for one band.
_BAND_ELEMENTS = {
    "wavelength": "wavelengthCenterOfBand",
    "fwhm": "FWHMOfBand",
    "data gain values": "GainOfBand",
    "data offset values": "OffsetOfBand",
}


def open_enmap(image: Path, request: Request, open_image: Callable[[], Raster]) -> Raster:
    """Open the image by ``open_image``, and give it the metadata from the XML file."""
    is_named = request.named.name.upper().endswith(METADATA_ENDING)
    path = request.named if is_named else metadata_of(image)
    assert path, "An image is recognised as EnMAP's by its metadata."
    entries = _read_entries(path)
    raster, n_bands = open_image(), len(entries["wavelength"])
    if raster.count != n_bands:
        raster.close()
        raise ValueError(
            f"{path} describes {n_bands} bands, but {image} has {raster.count}. If the image was "
            "edited, rename it so that it is read without these metadata."
        )
    own_nodata = list_items(raster.metadata.get("data ignore value", ""))
    entries["data ignore value"] = own_nodata + entries["data ignore value"]
    # Drop any scaling that the image declares itself, or a gain would be applied twice.
    kept = {key: value for key, value in raster.metadata.items() if key not in SCALING_KEYS}
    raster.metadata = kept | entries
    raster.files.append(path)
    return raster


def is_packed(path: Path) -> bool:
    """Whether a path is the folder or the zip archive of a product."""
    return bool(_metadata_within(path))


def open_packed(path: Path, open_metadata: Callable[[Path], Raster]) -> Raster:
    """Open a product's folder or archive by calling ``open_metadata`` on its metadata file.

    An archive's image is unpacked into a temporary folder, which lasts as long as the raster.
    """
    name, *others = _metadata_within(path)
    if others:
        raise ValueError(f"{path} holds several products, such as {name}. Name the folder of one.")
    if path.is_dir():
        return open_metadata(path / name)
    folder = tempfile.mkdtemp(prefix="skhsi-")
    try:
        raster = open_metadata(_unpack(path, name, folder))
    except BaseException as error:
        shutil.rmtree(folder)
        if isinstance(error, ValueError | FileNotFoundError):
            raise type(error)(str(error).replace(folder, str(path))) from None
        raise
    weakref.finalize(raster, shutil.rmtree, folder, ignore_errors=True)
    raster.files = [path]
    return raster


def _metadata_within(path: Path) -> list[str]:
    """The names of the metadata files in an archive, a folder, or a folder of such folders."""
    if path.is_dir():
        has_files = any(entry.is_file() for entry in path.glob("[!.]*"))
        found = path.glob("*-METADATA.*" if has_files else "*/*-METADATA.*")
        return sorted(str(file.relative_to(path)) for file in found if _is_metadata(file))
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if _is_metadata(zipfile.Path(archive, name))]


def _unpack(path: Path, metadata: str, folder: str) -> Path:
    """Unpack the metadata file and its image, and return the path of the former."""
    image = metadata[: -len(METADATA_ENDING)] + "-SPECTRAL_IMAGE"
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.startswith(image)]
        if sum(member.file_size for member in members) > _MAX_UNPACKED_BYTES:
            raise ValueError(f"{path} holds over 4 GB. Unpack it, and name its folder.")
        try:
            archive.extractall(folder, members)
            return Path(archive.extract(metadata, folder))
        except (zipfile.BadZipFile, zlib.error):
            raise ValueError(f"{path} is damaged. Download it again.") from None


def _is_metadata(path: Path | zipfile.Path) -> bool:
    """Whether a file is EnMAP's metadata. DESIS names its own alike, but has another root element.

    The mission's name suffices, so that damaged metadata are reported and not passed over.
    """
    name = path.name.upper()
    if name.startswith(".") or not (name.endswith(METADATA_ENDING) and path.is_file()):
        return False
    with path.open("rb") as file:
        return name.startswith("ENMAP") or b"<level_X" in file.read(4096)


def metadata_of(image: Path) -> Path | None:
    """EnMAP's metadata file beside an image, if there is one."""
    if product := _product_of(image):
        for ending in (METADATA_ENDING, "-METADATA.xml"):
            if _is_metadata(path := image.with_name(product + ending)):
                return path
    return None


def image_of(metadata: Path, encoding: str) -> Path:
    """The image beside a metadata file. ``encoding`` is ignored, because XML declares its own."""
    _read_entries(metadata)  # A wrong or damaged file is a better reason than a missing image.
    product = metadata.name[: -len(METADATA_ENDING)]
    found = sorted(
        path
        for path in metadata.parent.iterdir()
        if _product_of(path) == product and path.suffix.lower() in _IMAGE_ENDINGS
    )
    if not found:
        raise FileNotFoundError(
            f"No {product}-SPECTRAL_IMAGE in GeoTIFF, BSQ, BIL or BIP lies beside {metadata}."
        )
    if len(found) > 1:
        raise ValueError(f"{metadata} may describe {found[0]} or {found[1]}. Name the image.")
    return found[0]


def _product_of(image: Path) -> str | None:
    found = _IMAGE_NAME.fullmatch(image.name)
    return found["product"] if found else None


def _read_entries(path: Path) -> dict[str, Any]:
    """What a metadata file declares, under ENVI's keys."""
    if path.is_file() and not _is_metadata(path):
        raise ValueError(f"{path} is not EnMAP's metadata. Name the image instead.")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}.") from None
    if (level := root.findtext("base/level", "L2A").strip()) != "L2A":
        raise ValueError(f"{path} describes EnMAP's level {level}, not reflectance. Order L2A.")
    if not (bands := root.findall("specific/bandCharacterisation/bandID")):
        raise ValueError(f"{path} is not EnMAP's metadata: it has no bandCharacterisation.")
    entries: dict[str, Any] = {"wavelength units": "nm"}
    for key, element in _BAND_ELEMENTS.items():
        entries[key] = [band.findtext(element, "").strip() for band in bands]
        if "" in entries[key]:
            raise ValueError(f"{path} has no {element} for band {entries[key].index('') + 1}.")
    entries["data ignore value"] = list_items(root.findtext("specific/backgroundValue", ""))
    return entries
