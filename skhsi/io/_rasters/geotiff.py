"""GeoTIFF images, with their scattered metadata gathered under ENVI's names."""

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
from skhsi.io._rasters.header import Header
from skhsi.io._rasters.raster import MAX_BLOCK_BYTES, Grid, check_size, gdal, sidecars
from skhsi.io._values import PER_BAND_KEYS, SCALING_KEYS, is_nodata, list_items


class GeoTiffRaster:
    """A GeoTIFF as GDAL shows it, with what an ENVI header adds. An alpha band is its mask."""

    def __init__(self, path: Path, header: Header | None = None) -> None:
        self._path, self._header = path, header
        self._class_names = _sidecar_categories(path)
        with gdal(aux_xml=True):
            try:
                # Absolute, so that GDAL cannot take the name for an address or a driver's prefix.
                self._dataset = dataset = rasterio.open(path.absolute(), driver="GTiff")
            except RasterioError:
                raise ValueError(f"{path} is cut off or damaged: it does not open.") from None
            try:
                _check_sidecars(path, dataset)
                self._check(dataset)
                self._describe(dataset)
                if header:
                    self._add(header)
            except ValueError:
                dataset.close()
                raise
        for key in PER_BAND_KEYS:
            if len(items := list_items(self.metadata.get(key, ""))) == dataset.count:
                self.metadata[key] = [items[band - 1] for band in self._bands]

    @property
    def class_names(self) -> dict[int, str]:
        named = self._header.names("class names") if self._header else []
        return self._class_names or dict(enumerate(named))

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        shown = np.ones((window.height, window.width), bool)
        try:
            with gdal(aux_xml=True):
                planes = self._dataset.read(self._bands[bands].tolist(), window=window)
                if self._masked:
                    shown = self._dataset.read_masks(1, window=window) > 0
                for alpha in self._alpha:
                    shown &= self._dataset.read(alpha, window=window) > 0
        except RasterioError:
            raise ValueError(
                f"{self._path} is cut off or damaged near row {window.row_off}."
            ) from None
        if len(set(map(str, self._nodata))) > 1:  # Each band has its own.
            own = [() if self._nodata[band] is None else (self._nodata[band],) for band in bands]
            planes = np.where(list(map(is_nodata, planes, own)), np.nan, planes)
        return np.ascontiguousarray(planes.transpose(1, 2, 0)), shown

    def close(self) -> None:
        self._dataset.close()

    def _describe(self, dataset: Any) -> None:
        self.files = [self._path, *map(Path, dataset.files), *sidecars(self._path)]
        self.grid, self.block = Grid.of(dataset, *dataset.shape), dataset.block_shapes[0]
        # GDAL calls the last of four bands of bytes alpha by default, even the near infrared.
        self._alpha = [
            band
            for band, kind in enumerate(dataset.colorinterp, start=1)
            if kind == ColorInterp.alpha and band > 1 and "wavelength" not in dataset.tags(band)
        ]
        self._bands = np.setdiff1d(dataset.indexes, self._alpha)
        self.count, flags = len(self._bands), dataset.mask_flag_enums[0]
        self._masked = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        self._nodata = [dataset.nodatavals[band - 1] for band in self._bands]
        self.metadata = band_metadata(dataset, self._bands.tolist())
        self._class_names |= {
            int(key[6:]): name
            for key, name in dataset.tags(1).items()
            if key.startswith("CLASS_") and key[6:].isdecimal()
        }
        self.class_colours = palette(dataset)

    def _add(self, header: Header) -> None:
        grid, entries = self.grid, header.entries
        *size, count = (header.integer(key, 1) for key in ("lines", "samples", "bands"))
        if size != [grid.height, grid.width] or count not in (self.count, self._dataset.count):
            raise ValueError(
                f"{header.path} describes {size[0]} × {size[1]} pixels and {count} bands, but "
                f"{self._path} has {grid.height} × {grid.width} and {self.count}. Correct or "
                "delete the header."
            )
        # An entry takes the place of the TIFF's, and of those that go with it.
        if entries.keys() & SCALING_KEYS:
            self.metadata = {k: v for k, v in self.metadata.items() if k not in SCALING_KEYS}
        if "wavelength" in entries:
            self.metadata.pop("wavelength units", None)
        self.metadata |= entries
        self.files.append(header.path)
        self.class_colours = self.class_colours or header.class_colours
        if grid.transform.is_identity and not (grid.gcps or grid.rpcs):
            self.grid = header.grid(grid.height, grid.width)

    def _check(self, dataset: Any) -> None:
        check_size(self._path, dataset.height, dataset.width, dataset.count)
        if dataset.dtypes[0].startswith("complex"):
            raise ValueError(f"{self._path} holds complex numbers, not spectra.")
        rows, columns = dataset.block_shapes[0]
        if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
            raise ValueError(
                f"{self._path} is stored in blocks of over 512 MB, the limit. Rewrite it in "
                "smaller tiles, as 'gdal_translate -co TILED=YES' does."
            )
        last = f"{(dataset.width - 1) // columns}_{(dataset.height - 1) // rows}"
        claimed = sum(
            int(dataset.get_tag_item(f"BLOCK_{part}_{last}", "TIFF", bidx=dataset.count) or 0)
            for part in ("OFFSET", "SIZE")
        )
        if claimed > (held := self._path.stat().st_size):
            raise ValueError(f"{self._path} is cut off: it holds {held:,} of {claimed:,} bytes.")


def _check_sidecars(path: Path, dataset: Any) -> None:
    """GDAL opens overviews and masks with any driver, even one that downloads."""
    if dataset.tags(ns="OVERVIEWS"):
        raise ValueError(
            f"{path} or its .aux.xml names an OVERVIEW_FILE, which may be remote. Remove that."
        )
    names = [f"{path.name}.{ending}".lower() for ending in ("ovr", "msk")]
    for sidecar in path.parent.glob("*.[oOmM][vVsS][rRkK]"):
        if sidecar.name.lower() in names and sidecar.stat().st_size:
            try:
                with rasterio.open(sidecar.absolute(), driver="GTiff") as inner:
                    _check_sidecars(sidecar, inner)
            except RasterioError:
                raise ValueError(f"{sidecar} is damaged, or not a TIFF. Delete it.") from None


def _sidecar_categories(path: Path) -> dict[int, str]:
    """The class names in a sidecar, which rasterio does not pass on."""
    if not (sidecar := sidecars(path)[0]).is_file() or not sidecar.stat().st_size:
        return {}
    try:
        # Other text in it may have any encoding, which GDAL does not mind.
        root = ElementTree.fromstring(sidecar.read_bytes().decode(ENCODING, "replace").lstrip())
    except ElementTree.ParseError as error:  # GDAL would pass over it without a word.
        raise ValueError(f"{sidecar} is cut off or damaged: {error}. Mend or delete it.") from None
    names = categories(root.find("PAMRasterBand[@band='1']"))
    if "\N{REPLACEMENT CHARACTER}" in "".join(names.values()):
        raise ValueError(f"The class names in {sidecar} are not UTF-8 text. Save it as that.")
    return names


def categories(band: ElementTree.Element | None) -> dict[int, str]:
    """The class names in GDAL's XML for a band."""
    found = [] if band is None else band.findall("CategoryNames/Category")
    return {value: name.text for value, name in enumerate(found) if name.text}


def palette(dataset: Any) -> dict[int, tuple[int, ...]]:
    """The colours of the first band's values, if it has any."""
    with suppress(ValueError):
        return {value: rgba[:3] for value, rgba in dataset.colormap(1).items()}
    return {}


def band_metadata(dataset: Any, indexes: list[int]) -> dict[str, Any]:
    """What GDAL knows of these bands, under ENVI's names."""

    def tags(band: int, domain: str | None = None) -> dict[str, str]:
        found = dataset.tags(band, ns=domain)
        return {key.lower().replace("_", " "): value for key, value in found.items()}

    metadata: dict[str, Any] = tags(0, "ENVI") | tags(0)
    bands = [tags(band, "IMAGERY") | tags(band) for band in indexes]
    if any("bbl" in band for band in bands):
        metadata["bbl"] = [band.get("bbl", "1") for band in bands]
    for key in ("wavelength", "fwhm", "central wavelength um", "fwhm um"):
        if values := [band[key] for band in bands if key in band]:
            metadata[key] = values
    for key in ("wavelength units", "reflectance scale factor"):
        if key in bands[0]:
            metadata[key] = bands[0][key]
    # GDAL rounds these two to 1 nm, so they come last.
    if "wavelength" not in metadata and "central wavelength um" in metadata:
        metadata |= {"wavelength": metadata["central wavelength um"], "wavelength units": "um"}
    if "fwhm" not in metadata and "fwhm um" in metadata:
        metadata["fwhm"] = metadata["fwhm um"]
    metadata["band names"] = [name or "" for name in dataset.descriptions]
    metadata["data gain values"] = list(map(str, dataset.scales))
    metadata["data offset values"] = list(map(str, dataset.offsets))
    nodata = {str(dataset.nodatavals[band - 1]) for band in indexes}
    if len(nodata) == 1 and nodata != {"None"}:
        metadata["data ignore value"] = nodata.pop()
    return metadata
