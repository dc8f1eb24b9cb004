"""GDAL's VRT mosaics: an XML file that says which part of which tile lies where.

skhsi parses the file and reads the tiles itself, for two reasons. GDAL would open a source with any
driver, even one that downloads or runs code. And a VRT keeps little of its tiles' metadata, so each
tile is read as it would be alone. GDAL is only shown the VRT's description, without any source.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse, tostring

import numpy as np
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._rasters.geotiff import gdal_class_names, gdal_metadata, gdal_palette
from skhsi.io._rasters.mosaic import OpenFiles, Piece, overlay, tiles_touching
from skhsi.io._rasters.raster import Grid, Raster, check_size, gdal
from skhsi.io._values import PER_BAND_KEYS, SCALING_KEYS, Metadata, is_flat, is_nodata, list_items

# A virtual file system, a network share, a driver's prefix, XML in place of a name, or a URL.
_NOT_LOCAL = re.compile(r"[\\/]vsi|[\\/]{2}|[\w+.-]{2,}:|<|.*://")
# The elements and metadata domains that only describe the mosaic, and are safe to show to GDAL.
_DESCRIPTION_TAGS = {"SRS", "GeoTransform", "GCPList", "Metadata", "Description", "NoDataValue"}
_DESCRIPTION_TAGS |= {"Scale", "Offset", "ColorInterp", "ColorTable", "CategoryNames"}
_DESCRIPTION_DOMAINS = ("", "IMAGERY", "RPC")
# The elements of a source that only copies pixels. Any other would compute new values.
_SOURCE_TAGS = {"SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect"}
_SOURCE_TAGS |= {"NODATA", "UseMaskBand"}

# An open tile keeps one of its blocks in memory. All those blocks may hold this many values.
_MAX_CACHED_VALUES = 2**25
# Where tiles overlap, this many evenly spaced bands tell data from fill. They are the same
# whichever bands are asked for, so that all bands of a pixel come from one tile.
_N_PROBE_BANDS = 16
_WAVELENGTH_RTOL = 5e-4  # Tiles must agree to this: a quarter of a nanometre at 500 nm.
_NEUTRAL_SCALING = {"data gain values": "1", "data offset values": "0"}


class _Source(NamedTuple):
    """A window of a file, and the window of the mosaic that it fills. None is the whole file."""

    path: Path
    source: Window | None
    target: Window | None
    nodata: tuple[float, ...]


class _Tile(NamedTuple):
    """A source, with what its file declares.

    ``bands`` holds the tile's band for each band of the mosaic, or −1 where it supplies none.
    """

    path: Path
    source: Window
    target: Window
    nodata: tuple[float, ...]
    shape: tuple[int, int]
    bands: Ints
    metadata: Metadata
    class_names: dict[int, str]


class VrtRaster(Raster):
    """A VRT mosaic. A tile on another grid is resampled by nearest neighbour."""

    def __init__(self, path: Path, open_tile: Callable[[Path], Raster]) -> None:
        vrt = _VrtFile(path)
        self._path, self._open_tile = path, open_tile
        self._rasters = OpenFiles(self._open_listed)
        self.files, self.grid, self._class_colours = [path], vrt.grid, vrt.class_colours
        try:
            self._tiles = [self._add_tile(vrt, *item) for item in vrt.sources.items()]
            # A tile's alpha band is applied as its mask, so the tile does not supply it as a band.
            alpha_is_mask = vrt.ends_with_alpha and all(tile.bands[-1] < 0 for tile in self._tiles)
            self.count = vrt.count - alpha_is_mask
            of_tiles = _metadata_of_tiles(self._tiles, self.count)
            self.metadata = _overridden(of_tiles, Metadata(vrt.metadata, vrt.count), self.count)
            self._class_names = vrt.class_names or _class_names_of_tiles(self._tiles)
            rows, columns = self._rasters[self._tiles[0].path].block
        except (ValueError, OSError):
            self.close()
            raise
        self.block = (max(rows, 256), min(max(columns, 256), 4096))
        # A tile covers the pixels whose centres lie in its target window.
        corners = np.array([tile.target.toranges() for tile in self._tiles]).transpose(0, 2, 1)
        size = (self.grid.height, self.grid.width)
        self.tile_boxes: Ints = np.clip(np.ceil(corners - 0.5), 0, size).astype(int)

    @property
    def class_names(self) -> dict[int, str]:
        return self._class_names

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        return self._class_colours

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        covered = np.zeros((window.height, window.width), bool)

        def pieces() -> Iterator[Piece]:
            for number in tiles_touching(self.tile_boxes, window):
                if piece := self._piece(self._tiles[number], window, bands):
                    covered[piece.index[:2]] = True
                    yield piece

        values = overlay((window.height, window.width, len(bands)), pieces())
        return values, covered

    def close(self) -> None:
        self._rasters.close()

    def _open_listed(self, path: Path) -> Raster:
        if not path.is_file():
            raise FileNotFoundError(
                f"{self._path} lists {path}, which is not there. Restore it, or build the mosaic "
                "again."
            )
        raster = self._open_tile(path)
        block_values = raster.block[0] * raster.block[1] * raster.count
        self._rasters.capacity = int(np.clip(_MAX_CACHED_VALUES // block_values, 4, 16))
        return raster

    def _add_tile(self, vrt: "_VrtFile", source: _Source, pairs: list[tuple[int, int]]) -> _Tile:
        """Open a source's file, and take note of its metadata, its side files and its colours."""
        raster, bands = self._rasters[source.path], np.full(vrt.count, -1)
        for band, tile_band in pairs:
            if 0 <= tile_band < raster.count:
                bands[band] = tile_band
            elif not (vrt.ends_with_alpha and band == vrt.count - 1):
                raise ValueError(
                    f"{self._path} takes band {tile_band + 1} of {source.path}, which has "
                    f"{raster.count}."
                )
        self.files += raster.files
        self._class_colours = raster.class_colours | self._class_colours
        metadata = Metadata(raster.metadata, raster.count)
        whole = Window(0, 0, raster.grid.width, raster.grid.height)
        return _Tile(
            path=source.path,
            source=source.source or whole,
            target=source.target or whole,
            nodata=metadata.nodata + source.nodata,
            shape=(raster.grid.height, raster.grid.width),
            bands=bands,
            metadata=metadata,
            class_names=raster.class_names,
        )

    def _piece(self, tile: _Tile, window: Window, bands: Ints) -> Piece | None:
        """What a tile contributes to these bands of a window, if anything."""
        rows, tile_rows = _nearest_pixels(window, tile, axis=0)
        columns, tile_columns = _nearest_pixels(window, tile, axis=1)
        supplied = tile.bands[bands] >= 0
        if not (len(tile_rows) and len(tile_columns) and supplied.any()):
            return None

        def has_data(pixels: Bools) -> Bools:
            own = tile.bands[tile.bands >= 0]
            probes = own[np.unique(np.linspace(0, len(own) - 1, _N_PROBE_BANDS).astype(int))]
            spectra = self._read_tile(tile, tile_rows, tile_columns, probes)[pixels]
            return ~(np.isnan(spectra).all(axis=1) | is_flat(spectra))

        planes = slice(None) if supplied.all() else supplied  # A slice avoids copying the canvas.
        values = self._read_tile(tile, tile_rows, tile_columns, tile.bands[bands[supplied]])
        return Piece((rows, columns, planes), values, has_data)

    def _read_tile(self, tile: _Tile, rows: Ints, columns: Ints, bands: Ints) -> Floats:
        """A tile's stored numbers at these rows and columns, with NaN for no data."""
        top, left = int(rows[0]), int(columns[0])
        window = Window(left, top, int(columns[-1]) - left + 1, int(rows[-1]) - top + 1)
        if len(rows) > 1 and window.height * window.width > 2 * len(rows) * len(columns):
            # The tile is finer than the mosaic. Split its larger window, to bound the memory.
            halves = np.array_split(rows, 2)
            return np.concatenate([self._read_tile(tile, half, columns, bands) for half in halves])
        stored, unmasked = self._rasters[tile.path].read(window, bands)
        chosen = np.ix_(rows - top, columns - left)
        stored, unmasked = stored[chosen], unmasked[chosen]
        values = stored.astype(np.float64)
        values[is_nodata(stored, tile.nodata) | ~unmasked[:, :, None]] = np.nan
        return values


def _nearest_pixels(window: Window, tile: _Tile, axis: int) -> tuple[slice, Ints]:
    """Along one axis, the window's pixels that a tile covers, and the tile's pixels under them."""
    source_start, source_stop = tile.source.toranges()[axis]
    start, stop = tile.target.toranges()[axis]
    centres = np.arange(*window.toranges()[axis]) + 0.5
    offsets = (centres - start) * (source_stop - source_start) / (stop - start)
    in_tile = np.floor(source_start + offsets + 1e-9)
    covered = np.flatnonzero(
        (start <= centres) & (centres < stop) & (in_tile >= 0) & (in_tile < tile.shape[axis])
    )
    span = slice(covered[0], covered[-1] + 1) if len(covered) else slice(0)
    return span, in_tile[covered].astype(int)


# The mosaic's metadata, from those of its tiles and of the VRT file.


def _metadata_of_tiles(tiles: list[_Tile], n_bands: int) -> dict[str, Any]:
    """Merge the tiles' entries, and check that the tiles agree in wavelengths and scaling."""
    entries: dict[str, Any] = {}
    for tile in reversed(tiles):
        entries |= tile.metadata.entries
    for key in PER_BAND_KEYS:
        entries.pop(key, None)
        if items := _merged_by_band(key, tiles, n_bands):
            entries[key] = items
    if len({str(tile.metadata.nodata) for tile in tiles}) > 1:
        entries.pop("data ignore value")  # Each tile's own is applied as it is read.
    _check_agreement(Metadata(entries, n_bands), tiles)
    return entries


def _merged_by_band(key: str, tiles: list[_Tile], n_bands: int) -> list[Any]:
    """Each band's item from the first tile that has one. But a band is bad if any tile says so."""
    items: dict[int, Any] = {}
    for tile in tiles:
        own = list_items(tile.metadata.entries.get(key, ""))
        if len(own) == tile.metadata.n_bands:
            for band in np.flatnonzero(tile.bands >= 0).tolist():
                item = own[tile.bands[band]]
                if band not in items or (key == "bbl" and float(item) == 0):
                    items[band] = item
        elif own and key != "band names":
            raise ValueError(f"{tile.path}: '{key}' does not list one value for each band.")
    default = (_NEUTRAL_SCALING | {"bbl": "1", "band names": ""}).get(key)
    complete = [items.get(band, default) for band in range(n_bands)]
    return complete if items and None not in complete else []


def _check_agreement(mosaic: Metadata, tiles: list[_Tile]) -> None:
    scaling, wavelengths = np.array(mosaic.scaling()), _wavelengths(mosaic)
    for tile in tiles:
        bands = np.flatnonzero(tile.bands >= 0)
        tile_bands = tile.bands[bands]
        shifts = np.abs(_wavelengths(tile.metadata)[tile_bands] - wavelengths[bands])
        if (shifts > _WAVELENGTH_RTOL * np.abs(wavelengths[bands])).any():
            raise _disagreement_error(tile, "its wavelengths")
        tile_scaling = np.array(tile.metadata.scaling())
        if not np.allclose(tile_scaling[:, tile_bands], scaling[:, bands], atol=0):
            raise _disagreement_error(tile, "its gains, offsets or reflectance scale")


def _disagreement_error(tile: _Tile, what: str) -> ValueError:
    return ValueError(
        f"{tile.path} differs from another tile in {what}, so they cannot be read as one mosaic. "
        "Give the tiles as separate scenes."
    )


def _wavelengths(metadata: Metadata) -> Floats:
    """NaN if they are missing or unusable. That is no error yet, as the user may give others."""
    with suppress(ValueError):
        if axis := metadata.axis():
            return axis.wavelengths
    return np.full(metadata.n_bands, np.nan)


def _overridden(of_tiles: dict[str, Any], vrt: Metadata, n_bands: int) -> dict[str, Any]:
    """Let the VRT's own entries replace those of the tiles.

    But GDAL copies some of a tile's metadata into a VRT, and loses the rest. Such a copy must not
    replace the tile's more exact or more complete original.
    """
    stated = {key: value for key, value in vrt.entries.items() if any(value)}
    for key in stated.keys() & PER_BAND_KEYS:
        if len(items := list_items(stated[key])) in (n_bands, vrt.n_bands):
            stated[key] = items[:n_bands]
        elif key in of_tiles:  # A copied list of all the tile's bands, of which the VRT takes some.
            del stated[key]

    scaling = {key: np.array(stated.pop(key), float) for key in _NEUTRAL_SCALING}

    def is_vrts_own(key: str) -> bool:
        neutral = _NEUTRAL_SCALING[key]
        if (scaling[key] == float(neutral)).all():
            return False
        return not np.allclose(scaling[key], np.array(of_tiles.get(key, neutral), float), atol=0)

    if any(map(is_vrts_own, scaling)):
        of_tiles = {key: value for key, value in of_tiles.items() if key not in SCALING_KEYS}
        stated |= {key: values.tolist() for key, values in scaling.items()}

    # Widths and wavelengths that come from GDAL's IMAGERY tags are rounded copies.
    if "fwhm" in of_tiles and stated.get("fwhm") == stated.get("fwhm um"):
        stated.pop("fwhm", None)
    if "wavelength" in of_tiles and stated.get("wavelength") == stated.get("central wavelength um"):
        stated = {key: value for key, value in stated.items() if not key.startswith("wavelength")}
    if stated.get("wavelength") not in (None, of_tiles.get("wavelength")):
        stated.setdefault("wavelength units", "")  # The tiles' unit is not that of other numbers.
    if "bbl" in of_tiles and "bbl" in stated:
        stated["bbl"] = np.array([stated["bbl"], of_tiles["bbl"]], float).min(axis=0).tolist()
    return of_tiles | stated


def _class_names_of_tiles(tiles: list[_Tile]) -> dict[int, str]:
    names: dict[int, str] = {}
    for tile in tiles:
        for value, name in tile.class_names.items():
            if names.setdefault(value, name) != name:
                raise ValueError(
                    f"The label {value} means {name!r} in {tile.path}, but {names[value]!r} in "
                    "another tile of the mosaic."
                )
    return names


# Parsing the XML.


class _VrtFile:
    """A parsed VRT file. None of its sources is opened here.

    Attributes
    ----------
    sources : dict
        For each source, in the file's order, a list of (the mosaic's band, the source's band).
        Both count from 0.
    grid, count, metadata, class_names, class_colours
        What the VRT itself declares, as for a ``Raster``.
    ends_with_alpha : bool
        Whether the last band is declared to be alpha.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._resolved: dict[tuple[str, bool], Path] = {}  # Each name recurs for every band.
        self.sources: dict[_Source, list[tuple[int, int]]] = defaultdict(list)
        self.count, self.ends_with_alpha = 0, False
        try:
            description = self._parse()
        except (ParseError, LookupError) as error:
            raise ValueError(f"{path} is cut off, damaged or not a VRT file: {error}.") from None
        if not self.sources:
            raise ValueError(f"{path} is not a VRT mosaic: it lists no source.")
        self.class_names = gdal_class_names(description.find("VRTRasterBand"))
        try:
            with (
                gdal(),
                MemoryFile(tostring(description, "utf-8")) as file,
                file.open(driver="VRT") as dataset,
            ):
                self.grid = Grid.of(dataset, *dataset.shape)
                self.metadata = gdal_metadata(dataset, list(dataset.indexes))
                self.class_colours = gdal_palette(dataset)
        except RasterioError as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        check_size(path, self.grid.height, self.grid.width, self.count)

    def _parse(self) -> Element:
        """Collect the sources, and return a VRT that has the same description but no source."""
        description = Element("VRTDataset")
        for root, child in _children_of_root(self._path):
            self._check_only_copies(root, child)
            description.attrib = {key: root.get(key, "") for key in ("rasterXSize", "rasterYSize")}
            if child.tag == "VRTRasterBand":
                description.extend(self._parse_band(child))
            elif _is_description(child):
                description.append(child)
        return description

    def _check_only_copies(self, root: Element, child: Element) -> None:
        for name in (*child.iter("SourceFilename"), *child.iter("SourceDataset")):
            self._local_path(name)
        for element in (root, child):
            subclass = element.get("subClass", "VRTSourcedRasterBand")
            if subclass != "VRTSourcedRasterBand":
                raise self._unsupported_error(subclass)
        # gdalbuildvrt's mask band only gathers the tiles' masks, which are applied in any case.
        for mask_source in child.iterfind(".//VRTRasterBand//SourceBand"):
            if not (mask_source.text or "").startswith("mask"):
                raise self._unsupported_error("a MaskBand of its own")

    def _parse_band(self, band: Element) -> list[Element]:
        """Collect a band's sources, and return its description, or nothing to skip the band."""
        is_alpha = band.findtext("ColorInterp") == "Alpha"
        if is_alpha and band.findtext("*/ScaleRatio") == "0":  # It only marks the tiles' extents.
            return []
        for element in band:
            if element.tag.endswith("Source"):
                source, source_band = self._parse_source(element)
                self.sources[source].append((self.count, source_band - 1))
        self.count, self.ends_with_alpha = self.count + 1, is_alpha
        description = Element(band.tag, dataType=band.get("dataType", "Byte"))
        description.extend(list(filter(_is_description, band)))
        return [description]

    def _parse_source(self, element: Element) -> tuple[_Source, int]:
        """The source, and the number of its band, from 1."""
        if element.tag not in ("SimpleSource", "ComplexSource"):
            raise self._unsupported_error(element.tag)
        for child in element:
            if child.tag not in _SOURCE_TAGS:
                raise self._unsupported_error(child.tag)
        path = self._local_path(element.find("SourceFilename"))
        try:
            source, target = (_rectangle(element.find(tag)) for tag in ("SrcRect", "DstRect"))
            nodata = [float(value.text or "") for value in element.findall("NODATA")]
            band = int(element.findtext("SourceBand", "1"))
        except ValueError as error:
            raise ValueError(f"{self._path} is damaged where it lists {path}: {error}.") from None
        method = element.get("resampling", "nearest")
        if not method.startswith("near") and source and target and not _aligned(source, target):
            raise self._unsupported_error(f"{method} resampling")
        return _Source(path, source, target, tuple(v for v in nodata if not isnan(v))), band

    def _local_path(self, element: Element | None) -> Path:
        """The file that a SourceFilename names. Anything but a plain local file is refused."""
        if element is None or not (name := (element.text or "").strip()):
            raise ValueError(f"{self._path} is damaged: a source has no SourceFilename.")
        is_relative = element.get("relativeToVRT", "0") != "0"
        if (name, is_relative) not in self._resolved:
            if _NOT_LOCAL.match(name):
                raise ValueError(
                    f"{self._path} lists {name!r}, which is not a plain local file. Download or "
                    "unpack the tiles, and build the mosaic from those files."
                )
            vrt = self._path.resolve() if self._path.is_symlink() else self._path
            self._resolved[name, is_relative] = vrt.parent / name if is_relative else Path(name)
        return self._resolved[name, is_relative]

    def _unsupported_error(self, feature: str) -> ValueError:
        return ValueError(
            f"{self._path} uses {feature}, but skhsi reads only VRT files that copy pixels from "
            "tiles. If you trust the file, convert it to a GeoTIFF with gdal_translate."
        )


def _children_of_root(path: Path) -> Iterator[tuple[Element, Element]]:
    """Yield the root element with one child at a time, and forget each child afterwards.

    A VRT lists every tile again for every band, so its whole tree can be very large.
    """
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


def _is_description(element: Element) -> bool:
    return element.tag in _DESCRIPTION_TAGS and element.get("domain", "") in _DESCRIPTION_DOMAINS


def _aligned(source: Window, target: Window) -> bool:
    """Whether pixels correspond one to one, so that every way of resampling gives the same."""
    left, top, *growth = np.subtract(target.flatten(), source.flatten())
    return np.allclose([left, top, *growth], [round(left), round(top), 0, 0], rtol=0, atol=1e-3)


def _rectangle(element: Element | None) -> Window | None:
    if element is None:
        return None
    numbers = [float(element.get(key, "")) for key in ("xOff", "yOff", "xSize", "ySize")]
    if not (min(numbers[2:]) > 0 and sum(map(abs, numbers)) < 2**33):
        raise ValueError(f"its {element.tag} is empty or far too large")
    return Window(*numbers)
