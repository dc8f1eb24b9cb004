"""GeoTIFF images, with their scattered metadata gathered under ENVI's names."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.raster import Grid, check_size, gdal, sidecars

_MAX_BLOCK_BYTES = 2**29


class GeoTiffRaster:
    """A GeoTIFF, read through rasterio."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with gdal():
            try:
                # Absolute, so that GDAL cannot take the name for an address or a driver's prefix.
                self._dataset = dataset = rasterio.open(path.absolute(), driver="GTiff")
            except RasterioError:
                raise ValueError(f"{path} is cut off or damaged: it does not open.") from None
            try:
                self._check(dataset)
            except ValueError:
                dataset.close()
                raise
            self.files = [path, *map(Path, dataset.files), *sidecars(path)]
            self.grid, self.count = Grid.of(dataset, *dataset.shape), dataset.count
            self.block = dataset.block_shapes[0]
            self.metadata = _metadata(dataset)
            self._masked = MaskFlags.per_dataset in dataset.mask_flag_enums[0]
            self.class_names = {
                int(key[6:]): name
                for key, name in dataset.tags(1).items()
                if key.startswith("CLASS_") and key[6:].isdecimal()
            }
            self.class_colours: dict[int, tuple[int, ...]] = {}
            with suppress(ValueError):  # It has no palette.
                self.class_colours = {k: rgba[:3] for k, rgba in dataset.colormap(1).items()}

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        shown = np.ones((window.height, window.width), bool)
        try:
            with gdal():
                planes = self._dataset.read((bands + 1).tolist(), window=window)
                if self._masked:
                    shown = self._dataset.read_masks(1, window=window) > 0
        except RasterioError:
            raise ValueError(
                f"{self._path} is cut off or damaged near row {window.row_off}."
            ) from None
        return np.ascontiguousarray(planes.transpose(1, 2, 0)), shown

    def close(self) -> None:
        self._dataset.close()

    def _check(self, dataset: Any) -> None:
        check_size(self._path, dataset.height, dataset.width, dataset.count)
        if dataset.dtypes[0].startswith("complex"):
            raise ValueError(f"{self._path} holds complex numbers, not spectra.")
        rows, columns = dataset.block_shapes[0]
        if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > _MAX_BLOCK_BYTES:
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


def _metadata(dataset: Any) -> dict[str, Any]:
    def tags(band: int, domain: str | None = None) -> dict[str, str]:
        found = dataset.tags(band, ns=domain)
        return {key.lower().replace("_", " "): value for key, value in found.items()}

    metadata: dict[str, Any] = tags(0, "ENVI") | tags(0)
    bands = [tags(band, "IMAGERY") | tags(band) for band in dataset.indexes]
    for key in ("wavelength", "fwhm", "bbl", "central wavelength um", "fwhm um"):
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
    if ColorInterp.alpha in dataset.colorinterp and "bbl" not in metadata:
        metadata["bbl"] = [str(int(kind != ColorInterp.alpha)) for kind in dataset.colorinterp]
    metadata["band names"] = [name or "" for name in dataset.descriptions]
    metadata["data gain values"] = list(map(str, dataset.scales))
    metadata["data offset values"] = list(map(str, dataset.offsets))
    if dataset.nodata is not None:
        metadata["data ignore value"] = str(dataset.nodata)
    return metadata
