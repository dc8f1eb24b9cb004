"""The reflectance products that come as HDF5: NEON's, and EMIT's, whose NetCDF-4 is HDF5 too."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from skhsi._utils.log import listed
from skhsi._utils.typing import Bools, Ints
from skhsi.io._bands import per_band
from skhsi.io._rasters.raster import MAX_BLOCK_BYTES, Grid, Raster, Request, check_size, gdal

_CACHE_BYTES = 2**27
_BLOCK_SIDE = 128  # The chunks under a square with this many pixels a side fit in the cache.
_NEON_WATER_VAPOUR = ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers")
# A window of the map may lie diagonally across EMIT's whole swath. So it is read in strips of this
# many stored rows, to bound the memory.
_EMIT_STRIP_ROWS = 32


def open_product(path: Path, request: Request) -> Raster:
    """Open an HDF5 file as the product that its contents show it to be."""
    with ExitStack() as close_on_error, _naming_damage(path):
        file = h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=100_003)
        raster = _product(path, close_on_error.enter_context(file))
        close_on_error.pop_all()
    return raster


class _Hdf5Raster(Raster):
    """A product whose spectra are an HDF5 dataset of shape (rows, columns, bands)."""

    def __init__(self, path: Path, cube: h5py.Dataset) -> None:
        if cube.ndim != 3 or cube.dtype.kind not in "iuf":
            raise ValueError(f"{path}: {cube.name} is not an array of rows, columns and bands.")
        check_size(path, *cube.shape)
        chunk = cube.chunks or (1, 1, 1)
        if np.prod(chunk) * cube.dtype.itemsize > MAX_BLOCK_BYTES:
            raise ValueError(
                f"{path} is stored in chunks that exceed the limit of 512 MB. Rewrite it in "
                "smaller chunks, as h5repack does."
            )
        self._path, self._cube, self._file = path, cube, cube.file
        self.files, self.count = [path], cube.shape[2]
        # Round the block up to whole chunks.
        rows, columns = (int(np.ceil(_BLOCK_SIDE / side)) * side for side in chunk[:2])
        self.block = (rows, columns)

    def close(self) -> None:
        self._file.close()

    def _required(self, holder: Any, name: str) -> list[str]:
        """The items of a dataset or an attribute that the product must have, as text."""
        if name not in holder:
            raise ValueError(f"{self._path} has no '{name}', which this product must have.")
        return _as_text(holder[name])


class _NeonRaster(_Hdf5Raster):
    """A NEON reflectance tile or flight line, laid out as in NEON's Data Skills tutorials.

    ``group`` is the file's group SITE/Reflectance.
    """

    def __init__(self, path: Path, group: h5py.Group) -> None:
        super().__init__(path, group["Reflectance_Data"])
        self.grid, attributes = self._read_grid(group), self._cube.attrs
        wavelengths = self._required(group, "Metadata/Spectral_Data/Wavelength")
        centres, good = per_band("Wavelength", wavelengths, self.count), np.ones(self.count, int)
        for name in _NEON_WATER_VAPOUR:
            if name in group.attrs:
                ends = np.asarray(group.attrs[name], float)
                good[(ends.min() <= centres) & (centres <= ends.max())] = 0
        self.metadata = {
            "wavelength": wavelengths,
            "wavelength units": "nm",
            "fwhm": _as_text(group.get("Metadata/Spectral_Data/FWHM", [])),
            "bbl": good.tolist(),
            "reflectance scale factor": self._required(attributes, "Scale_Factor")[0],
            "data ignore value": _as_text(attributes.get("Data_Ignore_Value", [])),
        }

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        first, last = int(bands.min()), int(bands.max())
        with _naming_damage(self._path):
            stored = self._cube[*window.toslices(), first : last + 1]
        return stored.take(bands - first, axis=2), np.ones(stored.shape[:2], bool)

    def _read_grid(self, group: h5py.Group) -> Grid:
        """Map_Info is ENVI's map info: it counts pixels from 1, and ends with the rotation."""
        info, code = (
            ",".join(self._required(group, f"Metadata/Coordinate_System/{name}"))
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
                f"{self._path} has no position that can be read: its Map_Info is {info!r}, and its "
                f"EPSG Code is {code!r}."
            ) from None
        if any(rotations) or not (across > 0 and down > 0):
            raise ValueError(
                f"{self._path} is rotated or mirrored, but NEON's files are read only if they are "
                f"north up. Its Map_Info is {info!r}."
            )
        transform = Affine(across, 0, x, 0, -down, y) @ Affine.translation(1 - column, 1 - row)
        return Grid(self._cube.shape[0], self._cube.shape[1], crs, transform)


class _EmitRaster(_Hdf5Raster):
    """An EMIT L2A granule on its map grid, laid out as JPL's emit-sds-l2a writes it.

    The spectra are stored as the instrument saw them. For each pixel of the map grid, the geometry
    lookup table (GLT) gives the stored row and column, counted from 1, or 0 outside the swath.
    """

    def __init__(self, path: Path, file: h5py.File) -> None:
        super().__init__(path, file["reflectance"])
        rows, columns = self._lookup = [file.get(f"location/glt_{axis}") for axis in "yx"]
        if rows is None or columns is None or rows.ndim != 2 or rows.shape != columns.shape:
            raise ValueError(
                f"{path} has no lookup table (location/glt_x and glt_y) to place its pixels by."
            )
        check_size(path, rows.shape[0], rows.shape[1], self.count)
        numbers = self._required(file.attrs, "geotransform")
        wkt = self._required(file.attrs, "spatial_ref")
        try:
            with gdal():
                crs, transform = CRS.from_wkt(wkt[0]), Affine.from_gdal(*map(float, numbers))
        except (TypeError, ValueError):
            raise ValueError(f"{path}: its geotransform or spatial_ref is damaged.") from None
        self.grid = Grid(rows.shape[0], rows.shape[1], crs, transform)
        self.metadata = {
            "wavelength": self._required(file, "sensor_band_parameters/wavelengths"),
            "wavelength units": "nm",
            "fwhm": _as_text(file.get("sensor_band_parameters/fwhm", [])),
            "bbl": np.ravel(file.get("sensor_band_parameters/good_wavelengths", [])).tolist(),
            "reflectance scale factor": "1",
            "data ignore value": _as_text(self._cube.attrs.get("_FillValue", [])),
        }

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        with _naming_damage(self._path):
            rows, columns = (table[window.toslices()] for table in self._lookup)
            in_swath = (rows > 0) & (columns > 0)
            rows, columns = rows[in_swath].astype(int) - 1, columns[in_swath].astype(int) - 1
            if (rows >= self._cube.shape[0]).any() or (columns >= self._cube.shape[1]).any():
                raise ValueError(
                    f"The lookup table of {self._path} points outside its spectra. Were the "
                    "spectra cropped without updating the table?"
                )
            spectra = np.zeros((in_swath.size, len(bands)), self._cube.dtype)
            pixels, strips = np.flatnonzero(in_swath), rows // _EMIT_STRIP_ROWS
            for strip in np.unique(strips):
                own = strips == strip
                top, left = rows[own].min(), columns[own].min()
                box = self._cube[top : rows[own].max() + 1, left : columns[own].max() + 1]
                spectra[pixels[own]] = box[rows[own] - top, columns[own] - left].take(bands, axis=1)
        return spectra.reshape(*in_swath.shape, len(bands)), in_swath


def _product(path: Path, file: h5py.File) -> Raster:
    groups = {name: item for name, item in file.items() if isinstance(item, h5py.Group)}
    for site in groups.values():
        if "Reflectance/Reflectance_Data" in site:
            return _NeonRaster(path, site["Reflectance"])
        if "Radiance" in site:
            raise ValueError(f"{path} holds NEON's radiance. Use NEON's reflectance product.")
    if "sensor_band_parameters" not in groups:
        raise ValueError(
            f"{path} is neither NEON's reflectance nor EMIT's L2A reflectance. It holds: "
            f"{listed(map(str, file)) or 'nothing'}. To map another product, open it with xarray "
            "and pass it to skhsi.predict_cube."
        )
    if "reflectance" not in file:
        cubes = [name for name, item in file.items() if getattr(item, "ndim", 0) == 3]
        raise ValueError(
            f"{path} holds EMIT's {listed(cubes) or 'metadata'}, not reflectance. Use the "
            "granule's L2A_RFL file."
        )
    return _EmitRaster(path, file)


def _as_text(values: Any) -> list[str]:
    """The items of a dataset or an attribute, which may be an array or a single value."""
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in np.ravel(values)
    ]


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    """Turn the errors that h5py raises for a damaged file into one that names the file."""
    try:
        yield
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is cut off or damaged, or is being written: {error}.") from None
