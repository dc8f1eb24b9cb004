"""What a VRT file says: its grid, its bands, and which part of which file lies where.

GDAL would open any source with any driver, those that download or run code too. So it is given
only the VRT's description, and never sees a source's name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import filterfalse
from math import isnan
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse, tostring

import numpy as np
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window

from skhsi.io._rasters.geotiff import band_metadata, categories, palette
from skhsi.io._rasters.raster import Grid, check_size, gdal

# A virtual file system, a network share, an address, a driver's prefix, or XML in place of a name.
_NOT_LOCAL = re.compile(r"[\\/]vsi|[\\/]{2}|[\w+.-]{2,}:|<|.*://")
_DESCRIBES = {"SRS", "GeoTransform", "GCPList", "Metadata", "Description", "NoDataValue"}
_DESCRIBES |= {"Scale", "Offset", "ColorInterp", "ColorTable", "CategoryNames"}
_DOMAINS = ("", "IMAGERY", "RPC")
_PLAIN = {"SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect"}
_PLAIN |= {"NODATA", "UseMaskBand"}


class Placement(NamedTuple):
    """A part of a file, and where it lies in the mosaic. None stands for the whole file."""

    path: Path
    source: Window | None
    target: Window | None
    nodata: tuple[float, ...]


class Vrt:
    """A parsed VRT, of which no source has been opened.

    Attributes
    ----------
    placements : dict
        For each, in the file's order, pairs of the mosaic's band and the source's, from 0.
    metadata : dict
        What the VRT itself says, under ENVI's names.
    alpha : bool
        Whether its last band is called alpha.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._found = path, dict[tuple[str, bool], Path]()
        self.placements: dict[Placement, list[tuple[int, int]]] = defaultdict(list)
        self.count, self.alpha = 0, False
        try:
            description = self._parsed()
        except (ParseError, LookupError) as error:
            raise ValueError(f"{path} is cut off or damaged, or no VRT: {error}.") from None
        if not self.placements:
            raise ValueError(f"{path} is no VRT mosaic: it lists no source.")
        self.class_names = categories(description.find("VRTRasterBand"))
        try:
            with (
                gdal(),
                MemoryFile(tostring(description, "utf-8")) as file,
                file.open(driver="VRT") as dataset,
            ):
                self.grid = Grid.of(dataset, *dataset.shape)
                self.metadata = band_metadata(dataset, list(dataset.indexes))
                self.class_colours = palette(dataset)
        except RasterioError as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        check_size(path, self.grid.height, self.grid.width, self.count)

    def _parsed(self) -> Element:
        """The description of the mosaic, without its sources."""
        description = Element("VRTDataset")
        for root, child in _children(self._path):
            for name in (*child.iter("SourceFilename"), *child.iter("SourceDataset")):
                self._local(name)
            for element in (root, child):
                if (
                    kind := element.get("subClass", "VRTSourcedRasterBand")
                ) != "VRTSourcedRasterBand":
                    raise self._computed(kind)
            # gdalbuildvrt gathers the tiles' own masks, which apply in any case.
            for mask in child.iterfind(".//VRTRasterBand//SourceBand"):
                if not (mask.text or "").startswith("mask"):
                    raise self._computed("a MaskBand of its own")
            description.attrib = {key: root.get(key, "") for key in ("rasterXSize", "rasterYSize")}
            if child.tag == "VRTRasterBand":
                description.extend(self._band(child))
            elif _describes(child):
                description.append(child)
        return description

    def _band(self, band: Element) -> list[Element]:
        """Note its sources, and return its description."""
        alpha = band.findtext("ColorInterp") == "Alpha"
        if alpha and band.findtext("*/ScaleRatio") == "0":  # It only marks the tiles' extents.
            return []
        for source in band:
            if source.tag.endswith("Source"):
                placed, number = self._source(source)
                self.placements[placed].append((self.count, number - 1))
        self.count, self.alpha = self.count + 1, alpha
        description = Element(band.tag, dataType=band.get("dataType", "Byte"))
        description.extend(list(filter(_describes, band)))
        return [description]

    def _source(self, source: Element) -> tuple[Placement, int]:
        if source.tag not in ("SimpleSource", "ComplexSource"):
            raise self._computed(source.tag)
        if others := [child.tag for child in source if child.tag not in _PLAIN]:
            raise self._computed(others[0])
        path = self._local(source.find("SourceFilename"))
        try:
            part, place = (_rectangle(source.find(tag)) for tag in ("SrcRect", "DstRect"))
            nodata = [float(value.text or "") for value in source.findall("NODATA")]
            number = int(source.findtext("SourceBand", "1"))
        except ValueError as error:
            raise ValueError(f"{self._path} is damaged where it lists {path}: {error}.") from None
        method = source.get("resampling", "nearest")
        if not method.startswith("near") and part and place and not _aligned(part, place):
            raise self._computed(f"{method} resampling")
        return Placement(path, part, place, tuple(filterfalse(isnan, nodata))), number

    def _local(self, element: Element | None) -> Path:
        if element is None or not (name := (element.text or "").strip()):
            raise ValueError(f"{self._path} is damaged: a source has no SourceFilename.")
        key = (name, element.get("relativeToVRT", "0") != "0")
        if key not in self._found:
            if _NOT_LOCAL.match(name):
                raise ValueError(
                    f"{self._path} lists {name!r}, which is not a plain local file. Download or "
                    "unpack the tiles, and build the mosaic of those."
                )
            vrt = self._path.resolve() if self._path.is_symlink() else self._path
            self._found[key] = vrt.parent / name if key[1] else Path(name)
        return self._found[key]

    def _computed(self, what: str) -> ValueError:
        return ValueError(
            f"{self._path} is more than a mosaic of files: it uses {what}. If you trust it, write "
            "it out as a GeoTIFF with gdal_translate."
        )


def _children(path: Path) -> Iterator[tuple[Element, Element]]:
    """The root with one child at a time, since a VRT lists every tile again for every band."""
    unfinished: list[Element] = []
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            if event == "start":
                unfinished.append(element)
                continue
            unfinished.pop()
            if len(unfinished) == 1:
                yield unfinished[0], element
                unfinished[0].remove(element)


def _describes(element: Element) -> bool:
    return element.tag in _DESCRIBES and element.get("domain", "") in _DOMAINS


def _aligned(source: Window, target: Window) -> bool:
    """Whether pixels correspond one to one, so that every way of resampling gives the same."""
    left, top, *growth = np.subtract(target.flatten(), source.flatten())
    return np.allclose([left, top, *growth], [round(left), round(top), 0, 0], rtol=0, atol=1e-3)


def _rectangle(element: Element | None) -> Window | None:
    if element is None:
        return None
    numbers = [float(element.get(key, "")) for key in ("xOff", "yOff", "xSize", "ySize")]
    if not (min(numbers[2:]) > 0 and sum(map(abs, numbers)) < 2**33):
        raise ValueError(f"{element.tag} is no rectangle")
    return Window(*numbers)
