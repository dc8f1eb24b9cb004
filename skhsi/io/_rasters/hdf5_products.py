"""Which product an HDF5 file holds."""

from contextlib import ExitStack
from pathlib import Path

import h5py

from skhsi._utils.log import listed
from skhsi.io._rasters.emit import EmitRaster
from skhsi.io._rasters.hdf5 import open_hdf5, reading
from skhsi.io._rasters.neon import NeonRaster


def open_product(path: Path) -> EmitRaster | NeonRaster:
    """It is known by its contents, whatever its name."""
    with ExitStack() as stack, reading(path):
        raster = _product(path, stack.enter_context(open_hdf5(path)))
        stack.pop_all()
    return raster


def _product(path: Path, file: h5py.File) -> EmitRaster | NeonRaster:
    groups = {name: item for name, item in file.items() if isinstance(item, h5py.Group)}
    for site in groups.values():
        if "Reflectance/Reflectance_Data" in site:
            return NeonRaster(path, site["Reflectance"])
        if "Radiance" in site:
            raise ValueError(f"{path} holds NEON's radiance. Use its reflectance product.")
    if "sensor_band_parameters" not in groups:
        raise ValueError(
            f"{path} is neither NEON's reflectance nor EMIT's L2A reflectance. It holds: "
            f"{listed(map(str, file)) or 'nothing'}. predict_cube takes other cubes."
        )
    if "reflectance" not in file:
        cubes = [name for name, item in file.items() if getattr(item, "ndim", 0) == 3]
        raise ValueError(
            f"{path} holds EMIT's {listed(cubes) or 'metadata'}, not reflectance. Use the "
            "granule's L2A_RFL file."
        )
    return EmitRaster(path, file)
