"""GeoTIFF images. Their metadata are gathered from tags and side files, under ENVI's keys."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.envi import Header, header_of, is_header
from skhsi.io._rasters.raster import MAX_BLOCK_BYTES, Grid, Raster, Request, check_size, gdal
from skhsi.io._values import PER_BAND_KEYS, SCALING_KEYS, is_nodata, list_items


class GeoTiffRaster(Raster):
    """A GeoTIFF as GDAL shows it, corrected by an ENVI header if it has one.

    An alpha band serves as a mask, and is not counted among the bands.
    """

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._header = path, _envi_header(path, request)
        self._class_names = _class_names_in_aux_xml(path)
        with gdal(aux_xml=True):
            try:
                # Absolute, so that GDAL cannot take the name for a URL or a driver's prefix.
                self._dataset = dataset = rasterio.open(path.absolute(), driver="GTiff")
            except RasterioError:
                raise ValueError(f"{path} is cut off or damaged: it does not open.") from None
            try:
                _check_overviews_and_masks(path, dataset)
                _check_storage(path, dataset)
                self._read_description(dataset)
                if self._header:
                    self._apply_header(self._header)
            except ValueError:
                dataset.close()
                raise
        for key in PER_BAND_KEYS:  # Drop the items of any alpha band.
            if len(items := list_items(self.metadata.get(key, ""))) == dataset.count:
                self.metadata[key] = [items[band - 1] for band in self._bands]

    @property
    def class_names(self) -> dict[int, str]:
        in_header = self._header.class_names if self._header else {}
        return self._class_names or in_header

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        return self._palette or (self._header.class_colours if self._header else {})

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        unmasked = np.ones((window.height, window.width), bool)
        try:
            with gdal(aux_xml=True):
                planes = self._dataset.read(self._bands[bands].tolist(), window=window)
                if self._has_mask:
                    unmasked = self._dataset.read_masks(1, window=window) > 0
                for alpha in self._alpha_bands:
                    unmasked &= self._dataset.read(alpha, window=window) > 0
        except RasterioError:
            raise ValueError(
                f"{self._path} is cut off or damaged near row {window.row_off}."
            ) from None
        # The metadata hold a no-data value only if all bands share it. Otherwise apply each band's.
        if len(set(map(str, self._nodata))) > 1:
            nodata = [() if self._nodata[band] is None else (self._nodata[band],) for band in bands]
            planes = np.where(list(map(is_nodata, planes, nodata)), np.nan, planes)
        return np.ascontiguousarray(planes.transpose(1, 2, 0)), unmasked

    def close(self) -> None:
        self._dataset.close()

    def _read_description(self, dataset: Any) -> None:
        self.files = [self._path, *map(Path, dataset.files)]
        self.grid, self.block = Grid.of(dataset, *dataset.shape), dataset.block_shapes[0]
        # By default GDAL calls the fourth band of an 8-bit image alpha, even if it is the near
        # infrared. So a band with a wavelength is never taken as alpha.
        self._alpha_bands = [
            band
            for band, kind in enumerate(dataset.colorinterp, start=1)
            if kind == ColorInterp.alpha and band > 1 and "wavelength" not in dataset.tags(band)
        ]
        self._bands = np.setdiff1d(dataset.indexes, self._alpha_bands)  # GDAL's numbers, from 1.
        self.count = len(self._bands)
        mask_flags = dataset.mask_flag_enums[0]
        self._has_mask = MaskFlags.per_dataset in mask_flags and MaskFlags.alpha not in mask_flags
        self._nodata = [dataset.nodatavals[band - 1] for band in self._bands]
        self.metadata = gdal_metadata(dataset, self._bands.tolist())
        for key, name in dataset.tags(1).items():
            prefix, _, value = key.partition("_")
            if prefix == "CLASS" and value.isdecimal():
                self._class_names[int(value)] = name
        self._palette = gdal_palette(dataset)

    def _apply_header(self, header: Header) -> None:
        """Let the header's entries replace the TIFF's, except for a position that the TIFF has."""
        grid, entries = self.grid, header.entries
        height, width, count = (header.integer(key, 1) for key in ("lines", "samples", "bands"))
        same_size = (height, width) == (grid.height, grid.width)
        if not same_size or count not in (self.count, self._dataset.count):
            raise ValueError(
                f"{header.path} describes {height} × {width} pixels and {count} bands, but "
                f"{self._path} has {grid.height} × {grid.width} pixels and {self.count} bands. "
                "Correct or delete the header."
            )
        # Entries that belong together are replaced together, or a gain could be applied twice.
        if entries.keys() & SCALING_KEYS:
            self.metadata = {k: v for k, v in self.metadata.items() if k not in SCALING_KEYS}
        if "wavelength" in entries:
            self.metadata.pop("wavelength units", None)
        self.metadata |= entries
        self.files.append(header.path)
        if grid.transform.is_identity and not (grid.gcps or grid.rpcs):
            self.grid = header.grid(grid.height, grid.width)


def gdal_metadata(dataset: Any, bands: list[int]) -> dict[str, Any]:
    """What a rasterio dataset says about these bands, which count from 1, under ENVI's keys."""

    def tags(band: int, domain: str | None = None) -> dict[str, str]:
        found = dataset.tags(band, ns=domain)
        return {key.lower().replace("_", " "): value for key, value in found.items()}

    metadata: dict[str, Any] = tags(0, "ENVI") | tags(0)  # Band 0 is the whole dataset.
    band_tags = [tags(band, "IMAGERY") | tags(band) for band in bands]
    if any("bbl" in own for own in band_tags):
        metadata["bbl"] = [own.get("bbl", "1") for own in band_tags]
    for key in ("wavelength", "fwhm", "central wavelength um", "fwhm um"):
        if values := [own[key] for own in band_tags if key in own]:
            metadata[key] = values
    for key in ("wavelength units", "reflectance scale factor"):
        if key in band_tags[0]:
            metadata[key] = band_tags[0][key]
    # GDAL rounds its IMAGERY tags to 1 nm, so they are only a last resort.
    if "wavelength" not in metadata and "central wavelength um" in metadata:
        metadata |= {"wavelength": metadata["central wavelength um"], "wavelength units": "um"}
    if "fwhm" not in metadata and "fwhm um" in metadata:
        metadata["fwhm"] = metadata["fwhm um"]
    metadata["band names"] = [name or "" for name in dataset.descriptions]
    metadata["data gain values"] = list(map(str, dataset.scales))
    metadata["data offset values"] = list(map(str, dataset.offsets))
    nodata = {str(dataset.nodatavals[band - 1]) for band in bands}
    if len(nodata) == 1 and nodata != {"None"}:
        metadata["data ignore value"] = nodata.pop()
    return metadata


def gdal_palette(dataset: Any) -> dict[int, tuple[int, ...]]:
    """The colour of each value of a rasterio dataset's first band, if it has a palette."""
    with suppress(ValueError):
        return {value: rgba[:3] for value, rgba in dataset.colormap(1).items()}
    return {}


def gdal_class_names(band: ElementTree.Element | None) -> dict[int, str]:
    """The class names in GDAL's XML element for a band."""
    found = [] if band is None else band.findall("CategoryNames/Category")
    return {value: name.text for value, name in enumerate(found) if name.text}


def _envi_header(tiff: Path, request: Request) -> Header | None:
    """The ENVI header that describes a TIFF, if there is one.

    scene.tif.hdr always does. But scene.hdr may belong to the ENVI image that scene.tif was
    converted from, so it counts only if the caller named it or if its file type is TIFF.
    """
    if is_header(request.named):
        return Header(request.named, request.encoding)
    if (path := header_of(tiff)) is None:
        return None
    if path.stem == tiff.name:
        return Header(path, request.encoding)
    with path.open("rb") as file:  # Other formats have a .hdr too.
        if b"ENVI" not in file.read(16).upper():
            return None
    header = Header(path, request.encoding)
    return header if header.describes_tiff else None


def _check_storage(path: Path, dataset: Any) -> None:
    """Refuse a file that is too large, complex or cut off."""
    check_size(path, dataset.height, dataset.width, dataset.count)
    if dataset.dtypes[0].startswith("complex"):
        raise ValueError(f"{path} holds complex numbers, not spectra.")
    rows, columns = dataset.block_shapes[0]
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
        raise ValueError(
            f"{path} is stored in blocks that exceed the limit of 512 MB. Rewrite it in smaller "
            "tiles, as 'gdal_translate -co TILED=YES' does."
        )
    last_block = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
    end_of_last_block = sum(
        int(dataset.get_tag_item(f"BLOCK_{part}_{last_block}", "TIFF", bidx=dataset.count) or 0)
        for part in ("OFFSET", "SIZE")
    )
    if end_of_last_block > (size := path.stat().st_size):
        raise ValueError(f"{path} is cut off: it holds {size:,} of {end_of_last_block:,} bytes.")


def _check_overviews_and_masks(path: Path, dataset: Any) -> None:
    """Accept only local TIFFs, since GDAL would open these with any driver, even a web client."""
    if dataset.tags(ns="OVERVIEWS"):
        raise ValueError(
            f"{path} or its .aux.xml names an OVERVIEW_FILE, which could make GDAL download a "
            "file. Remove that entry."
        )
    names = [f"{path.name}.{ending}".lower() for ending in ("ovr", "msk")]
    for side_file in path.parent.glob("*.[oOmM][vVsS][rRkK]"):  # .ovr or .msk, in any letter case.
        if side_file.name.lower() in names and side_file.stat().st_size:
            try:
                with rasterio.open(side_file.absolute(), driver="GTiff") as inner:
                    _check_overviews_and_masks(side_file, inner)
            except RasterioError:
                raise ValueError(f"{side_file} is damaged, or not a TIFF. Delete it.") from None


def _class_names_in_aux_xml(tiff: Path) -> dict[int, str]:
    """GDAL reads these, but rasterio does not pass them on."""
    path = tiff.with_name(f"{tiff.name}.aux.xml")
    if not path.is_file() or not path.stat().st_size:
        return {}
    try:
        # Text other than the names may be in any encoding, which GDAL does not mind.
        root = ElementTree.fromstring(path.read_bytes().decode(ENCODING, "replace").lstrip())
    except ElementTree.ParseError as error:  # GDAL would silently ignore the whole file.
        raise ValueError(f"{path} is cut off or damaged: {error}. Repair or delete it.") from None
    names = gdal_class_names(root.find("PAMRasterBand[@band='1']"))
    if "\N{REPLACEMENT CHARACTER}" in "".join(names.values()):
        raise ValueError(f"The class names in {path} are not UTF-8 text. Save the file as UTF-8.")
    return names
