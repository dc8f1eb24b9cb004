"""EnMAP L2A: a GeoTIFF or ENVI image without band metadata, and an XML file that holds them.

The two are named PRODUCT-SPECTRAL_IMAGE.TIF (or similar) and PRODUCT-METADATA.XML.
"""

import re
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


def metadata_of(image: Path) -> Path | None:
    """The metadata file beside an image, if the image is named as EnMAP's are."""
    if product := _product_of(image):
        for ending in (METADATA_ENDING, "-METADATA.xml"):
            if (path := image.with_name(product + ending)).is_file():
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
