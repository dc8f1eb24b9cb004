"""The metadata of EnMAP L2A, which DLR delivers in an XML file beside a bare image."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from skhsi.io._rasters.header import TIFF_ENDINGS
from skhsi.io._rasters.raster import Raster
from skhsi.io._values import SCALING_KEYS, list_items

_METADATA = "-METADATA.XML"
_IMAGE = r"-SPECTRAL_IMAGE(_COG|_VNIR|_SWIR)?\.\w+"
_OF_EACH_BAND = {
    "wavelength": "wavelengthCenterOfBand",
    "fwhm": "FWHMOfBand",
    "data gain values": "GainOfBand",
    "data offset values": "OffsetOfBand",
}


class EnmapMetadata:
    """``entries`` has ENVI's names."""

    def __init__(self, path: Path) -> None:
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(f"{path} is cut off or damaged: {error}.") from None
        if (level := root.findtext("base/level", "L2A").strip()) != "L2A":
            raise ValueError(f"{path} is of EnMAP's level {level}, not reflectance. Order L2A.")
        if not (bands := root.findall("specific/bandCharacterisation/bandID")):
            raise ValueError(f"{path} is not EnMAP's metadata: it has no bandCharacterisation.")
        self.path, self._count = path, len(bands)
        self.entries: dict[str, Any] = {"wavelength units": "nm"}
        for key, tag in _OF_EACH_BAND.items():
            self.entries[key] = [band.findtext(tag, "").strip() for band in bands]
            if "" in self.entries[key]:
                raise ValueError(f"{path} has no {tag} for band {self.entries[key].index('') + 1}.")
        self._background = list_items(root.findtext("specific/backgroundValue", ""))

    def image(self) -> Path:
        """The one image beside it that it describes."""
        product = self.path.name[: -len(_METADATA)]
        found = sorted(
            path
            for path in self.path.parent.iterdir()
            if _product_of(path) == product
            and path.suffix.lower() in (*TIFF_ENDINGS, ".bsq", ".bil", ".bip")
        )
        if not found:
            raise FileNotFoundError(
                f"No {product}-SPECTRAL_IMAGE in GeoTIFF, BSQ, BIL or BIP lies beside {self.path}."
            )
        if len(found) > 1:
            raise ValueError(f"{self.path} may describe {found[0]} or {found[1]}. Name the image.")
        return found[0]

    def add_to(self, raster: Raster) -> None:
        """Put the entries in place of the image's own, so that no gain is applied twice."""
        if raster.count != self._count:
            raster.close()
            raise ValueError(
                f"{self.path} describes {self._count} bands, but {raster.files[0]} has "
                f"{raster.count}. If the image was edited, give it another name."
            )
        nodata = [*list_items(raster.metadata.get("data ignore value", "")), *self._background]
        kept = {key: value for key, value in raster.metadata.items() if key not in SCALING_KEYS}
        raster.metadata = kept | self.entries | {"data ignore value": nodata}
        raster.files.append(self.path)


def names_enmap(path: Path) -> bool:
    """Whether a path is named as a product's metadata is."""
    return path.name.upper().endswith(_METADATA)


def enmap_metadata_of(image: Path) -> Path | None:
    """The metadata that belong to an image."""
    if product := _product_of(image):
        for ending in (_METADATA, "-METADATA.xml"):
            if (path := image.with_name(product + ending)).is_file():
                return path
    return None


def _product_of(image: Path) -> str | None:
    found = re.fullmatch(f"(.+){_IMAGE}", image.name)
    return found[1] if found else None
