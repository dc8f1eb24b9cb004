"""EMIT's L2A reflectance, laid out as JPL's emit-sds-l2a writes it.

The spectra are stored as the instrument saw them. For each pixel of a map grid, the geometry lookup
table (GLT) gives the row and the column of its spectrum, from 1, or 0 outside the swath.
"""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.hdf5 import Hdf5Raster, as_text, reading
from skhsi.io._rasters.raster import Grid, check_size, gdal

_SLAB = 32  # Stored rows read at once, since a window may lie askew across the whole swath.


class EmitRaster(Hdf5Raster):
    """The granule on the grid of its lookup table."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        super().__init__(path, file["reflectance"])
        rows, columns = self._lookup = [file.get(f"location/glt_{axis}") for axis in "yx"]
        if rows is None or columns is None or rows.ndim != 2 or rows.shape != columns.shape:
            raise ValueError(
                f"{path} has no lookup table (location/glt_x and glt_y) to place its pixels by."
            )
        check_size(path, rows.shape[0], rows.shape[1], self.count)
        numbers, wkt = (self._member(file.attrs, name) for name in ("geotransform", "spatial_ref"))
        try:
            with gdal():
                crs, transform = CRS.from_wkt(wkt[0]), Affine.from_gdal(*map(float, numbers))
        except (TypeError, ValueError):
            raise ValueError(f"{path}: its geotransform or spatial_ref is damaged.") from None
        self.grid = Grid(rows.shape[0], rows.shape[1], crs, transform)
        self.metadata = {
            "wavelength": self._member(file, "sensor_band_parameters/wavelengths"),
            "wavelength units": "nm",
            "fwhm": as_text(file.get("sensor_band_parameters/fwhm", [])),
            "bbl": np.ravel(file.get("sensor_band_parameters/good_wavelengths", [])).tolist(),
            "reflectance scale factor": "1",
            "data ignore value": as_text(self._cube.attrs.get("_FillValue", [])),
        }

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        with reading(self._path):
            rows, columns = (table[window.toslices()] for table in self._lookup)
            shown = (rows > 0) & (columns > 0)
            rows, columns = rows[shown].astype(int) - 1, columns[shown].astype(int) - 1
            if (rows >= self._cube.shape[0]).any() or (columns >= self._cube.shape[1]).any():
                raise ValueError(
                    f"The lookup table of {self._path} points outside its spectra. Were they "
                    "cropped without it?"
                )
            spectra = np.zeros((shown.size, len(bands)), self._cube.dtype)
            pixels, slabs = np.flatnonzero(shown), rows // _SLAB
            for slab in np.unique(slabs):
                down, across = rows[slabs == slab], columns[slabs == slab]
                box = self._cube[down.min() : down.max() + 1, across.min() : across.max() + 1]
                found = box[down - down.min(), across - across.min()]
                spectra[pixels[slabs == slab]] = found.take(bands, axis=1)
        return spectra.reshape(*shown.shape, len(bands)), shown
