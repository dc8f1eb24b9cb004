"""Read the metadata of an xarray cube, as the CF conventions and rioxarray declare it.

CF calls stored integers "packed", and the values after gain and offset "unpacked". Until a cube is
unpacked, its gain and offset are in ``attrs``. When xarray unpacks it, they move to ``encoding``.
"""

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
from skhsi.io._rasters.raster import Grid
from skhsi.io._values import Given, Metadata, list_items

#: What messages call a cube.
NAME = "the cube"
#: The attributes that declare a no-data value.
FILL_KEYS = ("_FillValue", "missing_value", "nodata", "nodatavals")
# For each ENVI entry, the names and CF standard names of the coordinates that hold it.
_COORDINATE_NAMES = {
    "wavelength": (
        *("wavelength", "wavelengths", "wl", "wvl", "wavenumber", "wavenumbers", "raman_shift"),
        *("radiation_wavelength", "sensor_band_central_radiation_wavelength"),
    ),
    "fwhm": ("fwhm",),
    "bbl": ("good_wavelengths", "bbl"),
}


class Cube:
    """A cube with its bands and its encoding. None of its values is read here.

    Attributes
    ----------
    stored : DataArray
        The cube, transposed so that its bands come last.
    bands : Bands
    encoding : Encoding
        What remains to be done to ``stored``, after any unpacking by xarray.
    """

    def __init__(self, cube: Any, band_dim: Any, given: Given) -> None:
        if not isinstance(cube, xr.DataArray) or cube.ndim != 3:
            raise ValueError("cube must be an xarray DataArray with three dimensions.")
        wavelengths = _coordinate(cube, "wavelength")
        if band_dim is None:
            band_dim = "band" if wavelengths is None else wavelengths.dims[0]
        if band_dim not in cube.dims:
            raise ValueError(f"Say with band_dim which of {cube.dims} holds the bands.")
        self._attrs, self._xarray_encoding = cube.attrs, cube.encoding
        self.stored = cube.transpose(..., band_dim)
        # Classic NetCDF has no unsigned integers, and marks signed ones that stand for them.
        is_unsigned = cube.dtype.kind == "i" and plain(cube.attrs.get("_Unsigned")) == "true"
        if is_unsigned:
            self.stored = self.stored.astype(f"u{cube.dtype.itemsize}")
        applied_gain, _ = self._gain_and_offset(cube.encoding)
        metadata = Metadata(self._envi_entries(given.bad_bands), self.stored.shape[2])
        try:
            self.bands, encoding = metadata.interpreted(given, float(np.median(applied_gain)))
        except ValueError as error:
            raise ValueError(f"The cube: {error}") from None
        nodata = encoding.nodata
        if is_unsigned:
            nodata = tuple(value % 2 ** (8 * cube.dtype.itemsize) for value in nodata)
        self.encoding = replace(encoding, nodata=nodata, valid_range=self._valid_range())

    def grid_mapping(self) -> str | None:
        """The name of the coordinate that holds the CRS."""
        coords = self.stored.coords
        declared = self._attrs.get("grid_mapping") or self._xarray_encoding.get("grid_mapping")
        if declared in coords:
            return declared
        for name, coordinate in coords.items():
            if "crs_wkt" in coordinate.attrs or "grid_mapping_name" in coordinate.attrs:
                return str(name)
        if declared:
            note(
                f"The cube names the grid mapping {declared!r} but has no such coordinate, so the "
                "map has no CRS. Open the cube with decode_coords='all'."
            )
        return None

    @property
    def is_transposed(self) -> bool:
        """Whether the dimension of x comes before that of y."""
        first = self.stored[self.stored.dims[0]]
        names_of_x = ("x", "lon", "longitude", "easting")
        return plain(first.attrs.get("axis", first.name)) in names_of_x

    def geo_transform(self, region: Window) -> Affine | None:
        """GDAL's transform for a part of the cube, or None if the pixels are not evenly spaced.

        It is computed from the coordinates where possible, because xarray does not update the
        GeoTransform attribute when a cube is sliced.
        """
        declared = self.stored[self.grid_mapping()].attrs["GeoTransform"]
        transform, dims = Affine.from_gdal(*map(float, declared.split())), self.stored.dims[:2]
        if all(dim in self.stored.coords and self.stored.sizes[dim] > 1 for dim in dims):
            try:
                transform = self.grid().transform
            except ValueError:
                return None
            if self.is_transposed:
                transform = transform @ Affine.permutation()
        if self.is_transposed:
            return transform @ Affine.translation(region.row_off, region.col_off)
        return transform @ Affine.translation(region.col_off, region.row_off)

    def grid(self) -> Grid:
        """Where the pixels lie. Without coordinates, x counts the columns and y the rows."""
        height, width, _ = self.stored.shape
        name = self.grid_mapping()
        attrs = self.stored[name].attrs if name else {}
        wkt = attrs.get("crs_wkt", attrs.get("spatial_ref"))
        crs, dims = wkt and CRS.from_wkt(wkt), self.stored.dims[:2]
        if not all(dim in self.stored.coords for dim in dims):
            return Grid(height, width, crs, Affine.identity())
        (top, down), (left, across) = (_edge_and_step(self.stored[dim]) for dim in dims)
        if self.is_transposed:
            return Grid(height, width, crs, Affine(0, down, top, across, 0, left))
        return Grid(height, width, crs, Affine(across, 0, left, 0, down, top))

    def _envi_entries(self, bad_bands: Any) -> dict[str, Any]:
        """The cube's coordinates and attributes under the keys of an ENVI header."""
        attrs, entries = self._attrs, {}
        for key in _COORDINATE_NAMES:
            coordinate, items = _coordinate(self.stored, key), _attribute_items(attrs.get(key, ""))
            if coordinate is not None:
                entries[key] = coordinate.to_numpy().tolist()
            elif len(items) > 1:  # A single item is the first band's tag, copied by rioxarray.
                entries[key] = self._for_selected_bands(items)
        if "bbl" in attrs and "bbl" not in entries and bad_bands is None:
            note(
                "The cube's bad band list (bbl) has a value for its first band only, and is "
                "ignored. Name the bad bands with `bad_bands`."
            )
        entries["wavelength units"] = self._wavelength_units()
        if isinstance(names := attrs.get("long_name"), tuple | list):
            entries["band names"] = self._for_selected_bands(list(map(str, names)))
        gain, offset = self._gain_and_offset(attrs)
        entries["data gain values"], entries["data offset values"] = gain.tolist(), offset.tolist()
        entries["data ignore value"] = [
            value for key in FILL_KEYS for value in _attribute_items(attrs.get(key, ""))
        ]
        if "reflectance_scale_factor" in attrs:
            entries["reflectance scale factor"] = attrs["reflectance_scale_factor"]
        elif plain(attrs.get("units")) in ("%", "percent"):
            entries["reflectance scale factor"] = 100
        return entries

    def _wavelength_units(self) -> str:
        """The declared units, preceded by the coordinate name if that is like raman_shift."""
        units = self._attrs.get("wavelength_units", "")
        coordinate = _coordinate(self.stored, "wavelength")
        if coordinate is None:
            return str(units)
        units = coordinate.attrs.get("units", units)
        return f"{coordinate.name} {units}" if unit_in(coordinate.name) else str(units)

    def _gain_and_offset(self, declared: dict[Any, Any]) -> tuple[Floats, Floats]:
        """Each band's gain and offset. rioxarray lists them by band, and CF has one for all."""

        def by_band(rioxarray_key: str, cf_key: str, default: float) -> Floats:
            values = _attribute_items(declared.get(rioxarray_key, declared.get(cf_key, default)))
            if len(values) == 1:
                values = values * self.stored.shape[2]
            return np.array(self._for_selected_bands(values), dtype=np.float64)

        return by_band("scales", "scale_factor", 1), by_band("offsets", "add_offset", 0)

    def _for_selected_bands(self, values: list[Any]) -> list[Any]:
        """Pick an attribute's items by the cube's band numbers.

        An attribute still lists all the bands of the file after some were selected or sorted.
        """
        band = self.stored.coords.get("band")
        if band is None or band.dims != self.stored.dims[2:]:
            return values
        numbers = band.to_numpy()
        are_band_numbers = np.isin(numbers, np.arange(1, len(values) + 1)).all()
        return [values[int(number) - 1] for number in numbers] if are_band_numbers else values

    def _valid_range(self) -> tuple[float, float]:
        """The declared valid range, on the scale of :attr:`stored`."""
        attrs = self._attrs
        ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
        low, high = _attribute_items(ends) if isinstance(ends, str) else ends
        limits = self._valid_limit(low, outward=-1), self._valid_limit(high, outward=1)
        return min(limits), max(limits)

    def _valid_limit(self, declared: Any, outward: int) -> float:
        """One end of the valid range. It is moved a little outward, because unpacking rounds."""
        if declared is None:
            return outward * np.inf
        is_packed = np.dtype(self._xarray_encoding.get("dtype", self.stored.dtype)).kind in "iu"
        if is_packed and np.asarray(declared).dtype.kind == "f" and abs(declared) <= 100:
            # Against the CF conventions, many files give a range such as 0.0 to 1.0 in unpacked
            # values. Pack it, if the cube is still packed.
            gain, offset = (float(part[0]) for part in self._gain_and_offset(self._attrs))
            limit = float(declared)
            return (limit - offset) / gain + outward * 1e-6 * max(abs(limit), 1) / abs(gain)
        # The limit is in packed values. Unpack it, if xarray has unpacked the cube.
        gain, offset = (float(part[0]) for part in self._gain_and_offset(self._xarray_encoding))
        margin = outward / 2 if is_packed else 0
        return (float(declared) + margin) * gain + offset


def _coordinate(cube: xr.DataArray, key: str) -> xr.DataArray | None:
    """The coordinate that holds the ENVI entry ``key``, if there is one."""
    for name, values in cube.coords.items():
        named = {plain(name), values.attrs.get("standard_name")} & set(_COORDINATE_NAMES[key])
        with_unit = key == "wavelength" and name == "band" and unit_in(values.attrs.get("units"))
        if values.ndim == 1 and (named or with_unit):
            return values
    return None


def _attribute_items(attribute: Any) -> list[Any]:
    """An attribute as a list, whether it is a number, an array or the text of an ENVI list."""
    items = list_items(attribute) if isinstance(attribute, str) else np.ravel(attribute).tolist()
    return [item for item in items if item is not None]


def _edge_and_step(centres: xr.DataArray) -> tuple[float, float]:
    """The outer edge of the first pixel and the pixel size, from the pixels' centres."""
    values = centres.to_numpy().astype(np.float64)
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else 1.0
    if np.abs(values - values[0] - step * np.arange(len(values))).max() > abs(step) / 4:
        raise ValueError(f"The cube's coordinate {centres.name!r} is not evenly spaced.")
    return values[0] - step / 2, step
