"""xarray cubes, with what the CF conventions and rioxarray declare of them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from skhsi._spectral.units import unit_in
from skhsi._utils.log import note
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.io._metadata import Given, Metadata, split
from skhsi.io._rasters.raster import Grid

NAME = "the cube"
FILL_KEYS = ("_FillValue", "missing_value", "nodata", "nodatavals")
# A coordinate's name or its standard name, by the ENVI entry that it stands for.
_PER_BAND = {
    "wavelength": (
        *("wavelength", "wavelengths", "wl", "wvl", "wavenumber", "wavenumbers", "raman_shift"),
        *("radiation_wavelength", "sensor_band_central_radiation_wavelength"),
    ),
    "fwhm": ("fwhm",),
    "bbl": ("good_wavelengths", "bbl"),
}


class Cube:
    """A cube with its bands last. Nothing of its values is read here.

    Attributes
    ----------
    stored : DataArray
    bands : Bands
    encoding : Encoding
    """

    def __init__(self, cube: Any, band_dim: Any, given: Given) -> None:
        if not isinstance(cube, xr.DataArray) or cube.ndim != 3:
            raise ValueError("cube must be an xarray DataArray with three dimensions.")
        wavelengths = _coordinate(cube, "wavelength")
        if band_dim is None:
            band_dim = "band" if wavelengths is None else wavelengths.dims[0]
        if band_dim not in cube.dims:
            raise ValueError(f"Say with band_dim which of {cube.dims} holds the bands.")
        self._attrs, self._applied = cube.attrs, cube.encoding
        self.stored = cube.transpose(..., band_dim)
        if cube.dtype.kind == "i" and plain(cube.attrs.get("_Unsigned")) == "true":
            self.stored = self.stored.astype(f"u{cube.dtype.itemsize}")
        applied, _ = self._packing(cube.encoding)
        metadata = Metadata(self._entries(given.bad_bands), self.stored.shape[2])
        try:
            self.bands, encoding = metadata.interpreted(given, float(np.median(applied)))
        except ValueError as error:
            raise ValueError(f"The cube: {error}") from None
        nodata = encoding.nodata
        if self.stored.dtype != cube.dtype:
            nodata = tuple(value % 2 ** (8 * cube.dtype.itemsize) for value in nodata)
        self.encoding = replace(encoding, nodata=nodata, valid_range=self._valid_range())

    def grid_mapping(self) -> str | None:
        """The name of the coordinate that holds the CRS."""
        coords = self.stored.coords
        declared = self._attrs.get("grid_mapping") or self._applied.get("grid_mapping")
        if declared in coords:
            return declared
        found = [n for n, c in coords.items() if {"crs_wkt", "grid_mapping_name"} & set(c.attrs)]
        if declared and not found:
            note(
                f"The cube names the grid mapping {declared!r} but does not carry it, so the map "
                "has no CRS. Open it with decode_coords='all'."
            )
        return str(found[0]) if found else None

    @property
    def is_transposed(self) -> bool:
        """Whether x comes before y."""
        first = self.stored[self.stored.dims[0]]
        names = ("x", "lon", "longitude", "easting")
        return plain(first.attrs.get("axis", first.name)) in names

    def geo_transform(self, region: Window) -> Affine | None:
        """GDAL's transform for a part of the cube. None if the pixels are not evenly spaced.

        xarray leaves the attribute as it was when a cube is cut, so the coordinates come first.
        """
        declared = self.stored[self.grid_mapping()].attrs["GeoTransform"]
        origin, dims = Affine.from_gdal(*map(float, declared.split())), self.stored.dims[:2]
        if all(dim in self.stored.coords and self.stored.sizes[dim] > 1 for dim in dims):
            try:
                origin = self.grid().transform
            except ValueError:
                return None
            origin = origin @ Affine.permutation() if self.is_transposed else origin
        start = (region.col_off, region.row_off)[:: -1 if self.is_transposed else 1]
        return origin @ Affine.translation(*start)

    def grid(self) -> Grid:
        """Where the pixels lie. Without coordinates, x counts columns and y rows."""
        height, width, _ = self.stored.shape
        name = self.grid_mapping()
        attrs = self.stored[name].attrs if name else {}
        wkt = attrs.get("crs_wkt", attrs.get("spatial_ref"))
        crs, dims = wkt and CRS.from_wkt(wkt), self.stored.dims[:2]
        if not all(dim in self.stored.coords for dim in dims):
            return Grid(height, width, crs, Affine.identity())
        (top, down), (left, across) = (_start_and_step(self.stored[dim]) for dim in dims)
        if self.is_transposed:
            return Grid(height, width, crs, Affine(0, down, top, across, 0, left))
        return Grid(height, width, crs, Affine(across, 0, left, 0, down, top))

    def _entries(self, bad_bands: Any) -> dict[str, Any]:
        attrs, entries = self._attrs, {}
        for key in _PER_BAND:
            if (coordinate := _coordinate(self.stored, key)) is not None:
                entries[key] = coordinate.to_numpy().tolist()
            elif len(listed := _items(attrs.get(key, ""))) > 1:  # One is the first band's tag.
                entries[key] = self._of_these_bands(listed)
        if "bbl" in attrs and "bbl" not in entries and bad_bands is None:
            note("The cube carries only its first band's bbl. Name the bad bands with `bad_bands`.")
        wavelengths = _coordinate(self.stored, "wavelength")
        name, own = ("", {}) if wavelengths is None else (wavelengths.name, wavelengths.attrs)
        units = str(own.get("units", attrs.get("wavelength_units", "")))
        entries["wavelength units"] = f"{name} {units}" if unit_in(name) else units
        if isinstance(names := attrs.get("long_name"), tuple | list):
            entries["band names"] = self._of_these_bands(list(map(str, names)))
        gain, offset = self._packing(attrs)
        entries["data gain values"], entries["data offset values"] = gain.tolist(), offset.tolist()
        entries["data ignore value"] = [v for key in FILL_KEYS for v in _items(attrs.get(key, ""))]
        if "reflectance_scale_factor" in attrs:
            entries["reflectance scale factor"] = attrs["reflectance_scale_factor"]
        elif plain(attrs.get("units")) in ("%", "percent"):
            entries["reflectance scale factor"] = 100
        return entries

    def _packing(self, declared: dict[Any, Any]) -> tuple[Floats, Floats]:
        """Each band's gain and offset: by CF for all bands alike, or by rioxarray for each."""
        parts = []
        for each, for_all, default in (("scales", "scale_factor", 1), ("offsets", "add_offset", 0)):
            values = _items(declared.get(each, declared.get(for_all, default)))
            values = values * self.stored.shape[2] if len(values) == 1 else values
            parts.append(np.array(self._of_these_bands(values), dtype=np.float64))
        return parts[0], parts[1]

    def _of_these_bands(self, values: list[Any]) -> list[Any]:
        """An attribute still lists all of a file's bands after some were selected or sorted."""
        band = self.stored.coords.get("band")
        if band is None or band.dims != self.stored.dims[2:]:
            return values
        numbers = band.to_numpy()
        counted = np.isin(numbers, np.arange(1, len(values) + 1)).all()
        return [values[int(number) - 1] for number in numbers] if counted else values

    def _valid_range(self) -> tuple[float, float]:
        """In the values as held. CF gives it in packed ones, which xarray may have unpacked."""
        attrs = self._attrs
        ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
        ends = _items(ends) if isinstance(ends, str) else ends
        gain, offset = (float(part[0]) for part in self._packing(self._applied))
        packed = np.dtype(self._applied.get("dtype", self.stored.dtype))
        limits = []
        for end, side in zip(ends, (-1, 1), strict=True):
            if end is None:
                limits.append(side * np.inf)
            elif packed.kind in "iu" and np.asarray(end).dtype.kind == "f" and abs(end) <= 100:
                limits.append(self._stored(float(end), side))
            else:
                # Half a step outward, as unpacking in float32 rounds.
                margin = side / 2 if packed.kind in "iu" else 0
                limits.append((float(end) + margin) * gain + offset)
        return min(limits), max(limits)

    def _stored(self, unpacked: float, side: int) -> float:
        """Many files give a range of floats for packed integers, and mean it unpacked."""
        gain, offset = (float(part[0]) for part in self._packing(self._attrs))
        return (unpacked - offset) / gain + side * 1e-6 * max(abs(unpacked), 1) / abs(gain)


def _coordinate(cube: xr.DataArray, key: str) -> xr.DataArray | None:
    for name, values in cube.coords.items():
        named = {plain(name), values.attrs.get("standard_name")} & set(_PER_BAND[key])
        with_unit = key == "wavelength" and name == "band" and unit_in(values.attrs.get("units"))
        if values.ndim == 1 and (named or with_unit):
            return values
    return None


def _items(value: Any) -> list[Any]:
    return [
        item
        for item in split(value if isinstance(value, str) else np.ravel(value).tolist())
        if item is not None
    ]


def _start_and_step(centres: xr.DataArray) -> tuple[float, float]:
    values = centres.to_numpy().astype(np.float64)
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else 1.0
    if np.abs(values - values[0] - step * np.arange(len(values))).max() > abs(step) / 4:
        raise ValueError(f"The cube's coordinate {centres.name!r} is not evenly spaced.")
    return values[0] - step / 2, step
