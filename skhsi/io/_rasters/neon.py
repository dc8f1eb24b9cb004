"""NEON's reflectance tiles and flight lines, laid out as in its Data Skills tutorials."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._bands import per_band
from skhsi.io._rasters.hdf5 import Hdf5Raster, as_text, reading
from skhsi.io._rasters.raster import Grid, gdal

_WATER_VAPOUR = ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers")


class NeonRaster(Hdf5Raster):
    """``group`` is the file's SITE/Reflectance."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        super().__init__(path, group["Reflectance_Data"])
        self.grid, attributes = self._placed(group), self._cube.attrs
        nm = self._member(group, "Metadata/Spectral_Data/Wavelength")
        centres, good = per_band("Wavelength", nm, self.count), np.ones(self.count, int)
        for name in filter(group.attrs.__contains__, _WATER_VAPOUR):
            ends = np.asarray(group.attrs[name], float)
            good[(ends.min() <= centres) & (centres <= ends.max())] = 0
        self.metadata = {
            "wavelength": nm,
            "wavelength units": "nm",
            "fwhm": as_text(group.get("Metadata/Spectral_Data/FWHM", [])),
            "bbl": good.tolist(),
            "reflectance scale factor": self._member(attributes, "Scale_Factor")[0],
            "data ignore value": as_text(attributes.get("Data_Ignore_Value", [])),
        }

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        first = int(bands.min())
        with reading(self._path):
            run = self._cube[*window.toslices(), first : int(bands.max()) + 1]
        return run.take(bands - first, axis=2), np.ones(run.shape[:2], bool)

    def _placed(self, group: h5py.Group) -> Grid:
        """Map_Info is ENVI's map info, which counts pixels from 1, with a rotation at its end."""
        info, code = (
            ",".join(self._member(group, f"Metadata/Coordinate_System/{name}"))
            for name in ("Map_Info", "EPSG Code")
        )
        items = info.split(",")
        try:
            column, row, x, y, across, down = map(float, items[1:7])
            rotations = [float(item.split("=")[-1]) for item in items[11:]]
            with gdal():
                crs = CRS.from_epsg(int(code))
        except ValueError:
            raise ValueError(
                f"{self._path} gives no position with Map_Info {info!r} and EPSG Code {code!r}."
            ) from None
        if any(rotations) or not (across > 0 and down > 0):
            raise ValueError(f"{self._path} is not north up, as NEON's files are: {info!r}.")
        transform = Affine(across, 0, x, 0, -down, y) @ Affine.translation(1 - column, 1 - row)
        return Grid(self._cube.shape[0], self._cube.shape[1], crs, transform)
