"""What a header, a GeoTIFF's tags or a cube's attributes say of the bands and the values."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.units import Axis, axis_of, checked_unit, unit_in
from skhsi._spectral.wavelengths import axis_of_all, bare_axis
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands, per_band, positive_scale
from skhsi.io._values import Encoding

_GAINS = tuple(
    f"{kind} {part} values" for kind in ("data", "data reflectance") for part in ("gain", "offset")
)
SCALING = ("reflectance scale factor", *_GAINS)
PER_BAND = ("wavelength", "fwhm", "bbl", "band names", *_GAINS)
_LARGEST_REFLECTANCE_GAIN = 0.02


class Given(NamedTuple):
    """What the user supplies in place of a source's own metadata."""

    wavelengths: Any = None
    fwhm: Any = None
    bad_bands: Any = None
    scale: float | None = None
    nodata: float | None = None
    unit: str | None = None


class Metadata(NamedTuple):
    """Entries under ENVI's names: text, or a list with an item for each of the bands."""

    entries: dict[str, Any]
    n_bands: int

    def interpreted(self, given: Given, applied_gain: float = 1.0) -> tuple[Bands, Encoding]:
        """``applied_gain`` is one that another reader has applied to the values already."""
        # What the user supplies is not read at all, so an option also mends a broken entry.
        gain, offset = self.scaling(given.scale)
        scaled = given.scale is not None or self.entries.get("reflectance scale factor") is not None
        flags = self._numbers("bbl", "bad_bands") if given.bad_bands is None else None
        widths = self._numbers("fwhm", "fwhm") if given.fwhm is None else given.fwhm
        axis = self.axis(given.unit) if given.wavelengths is None else None
        # GeoTIFF has no reflectance scale factor, and says the same with a gain such as 0.0001.
        small = (gain * applied_gain < _LARGEST_REFLECTANCE_GAIN).all()
        bands = replace(
            Bands.on(axis, self.n_bands),
            good=np.ones(self.n_bands, bool) if flags is None else flags != 0,
            reflectance_scale=1.0 if scaled or self._kind != "data" or small else None,
        ).corrected(given.wavelengths, widths, given.bad_bands, given.unit)
        nodata = self.nodata if given.nodata is None else (float(given.nodata),)
        stored_scale = 1 / (float(np.median(gain)) * applied_gain or 1.0)
        return bands, Encoding(bands.good, gain, offset, nodata, stored_scale=stored_scale)

    def scaling(self, scale: Any = None) -> tuple[Floats, Floats]:
        """Each band's gain and offset, divided by the reflectance scale factor."""
        gain, offset = (self._numbers(f"{self._kind} {part} values") for part in ("gain", "offset"))
        scale = self.entries.get("reflectance scale factor") if scale is None else scale
        divisor = 1.0 if scale is None else positive_scale(scale, "The reflectance scale factor")
        return (
            (np.ones(self.n_bands) if gain is None else gain) / divisor,
            (np.zeros(self.n_bands) if offset is None else offset) / divisor,
        )

    def axis(self, given_unit: str | None = None) -> Axis | None:
        """The bands' positions, from their wavelengths or else from their names."""
        values = self._numbers("wavelength", "wavelengths")
        stated = plain(self.entries.get("wavelength units", ""))
        if values is None or (stated == "index" and not given_unit):
            return _axis_in(self._list("band names"), self.n_bands, given_unit)
        unit = checked_unit(given_unit) or unit_in(stated)
        if unit is None and is_count(values):
            return None
        try:
            if unit is None and stated not in ("", "unknown"):
                raise ValueError(f"Wavelengths in {stated!r} are not in nm, µm or cm-1.")
            return axis_of(values, unit) if unit else bare_axis(values)
        except ValueError as error:
            raise ValueError(f"{error} Correct that with `unit` or `wavelengths`.") from None

    @property
    def nodata(self) -> tuple[float, ...]:
        """The stored values that are declared to mean no data."""
        try:
            return tuple(map(float, self._list("data ignore value")))
        except ValueError:
            raise ValueError(
                f"No-data is {self.entries['data ignore value']!r}, not a number."
            ) from None

    @property
    def _kind(self) -> str:
        return "data reflectance" if self._list("data reflectance gain values") else "data"

    def _list(self, key: str) -> list[Any]:
        return split(self.entries.get(key, ""))

    def _numbers(self, key: str, option: str | None = None) -> Floats | None:
        try:
            values = self._list(key)
            return per_band(f"'{key}'", values, self.n_bands) if values else None
        except ValueError as error:
            remedy = f"Correct the file, or give `{option}`." if option else "Correct the file."
            raise ValueError(f"{error} {remedy}") from None


def split(value: str | list[Any]) -> list[Any]:
    """The items of a header's list."""
    if isinstance(value, list):
        return value
    value = value.strip("{} \t\n").removesuffix(",")
    return [item.strip() for item in value.split(",")] if value else []


def is_count(values: Floats) -> bool:
    """Whether these are the numbers of bands, from 0 or 1."""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _axis_in(names: list[str], n_bands: int, unit: str | None) -> Axis | None:
    """GDAL turns wavelengths into names such as "500 Nanometers" or "Band 1 (500 Nanometers)"."""
    inner = [re.sub(r"^.*\((\d[^()]*)\)$", r"\1", name) for name in names]
    # "Band 101" is a band's number, in a subset that starts there.
    inner = [re.sub(r"(?i)^b(and)?[ _]*\d+$", "", name) for name in inner]
    return axis_of_all(inner, unit) if len(names) == n_bands else None
