"""From stored numbers to measurements, by the same rules for a table, an image and a cube.

A reader gathers what its file declares as :class:`Metadata`. Together with the user's options
(:class:`Given`), that yields the bands and an :class:`Encoding`, which decodes the stored numbers.

"Fill" is what a file stores where it has no measurement. Files often fail to declare their fill
value, so these are taken as fill too:

- the usual fill values, such as −9999 (:func:`is_nodata`);
- a spectrum with the same value in every band (:func:`is_flat`);
- a spectrum without any positive value, unless the data are signed, as derivatives and logarithms
  are (:meth:`Encoding.without_fill`).
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skhsi._spectral.units import Axis, axis_of, checked_unit, unit_in
from skhsi._spectral.wavelengths import axis_of_all, bare_axis
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._bands import Bands, per_band, positive_scale

FILL_VALUES = (-9999, -32767, -32768)
#: Only fill is larger in magnitude, such as the minimum of float32 or USGS's −1.23e34,
#: even after it was averaged with data.
HUGE = 1e20
_SATURATED = (255, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
# This many real measurements, along a spectrum or within a band, are never all equal by chance.
_NEVER_EQUAL_BY_CHANCE = 10
# A gain below this, such as 0.0001, is taken to turn integers into reflectance from 0 to 1.
_LARGEST_REFLECTANCE_GAIN = 0.02

_GAIN_AND_OFFSET_KEYS = (
    "data gain values",
    "data offset values",
    "data reflectance gain values",
    "data reflectance offset values",
)
#: The metadata entries that rescale the stored values.
SCALING_KEYS = ("reflectance scale factor", *_GAIN_AND_OFFSET_KEYS)
#: The metadata entries that list one item for each band.
PER_BAND_KEYS = ("wavelength", "fwhm", "bbl", "band names", *_GAIN_AND_OFFSET_KEYS)


class Given(NamedTuple):
    """The user's options, each of which replaces what a file declares. None keeps the file's."""

    wavelengths: Any = None
    fwhm: Any = None
    bad_bands: Any = None
    scale: float | None = None
    nodata: float | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Encoding:
    """How measurements are stored: value = stored × gain + offset.

    Attributes
    ----------
    good : ndarray of bool of shape (n_bands,)
        The bands that are examined to tell a spectrum from fill.
    gain, offset : ndarray of shape (n_bands,)
    nodata : tuple of float
        The stored values that are declared to mean no data.
    valid_range : pair of float
        Stored values outside it mean no data.
    stored_scale : float
        1 / gain for a typical band: what the numbers in the original file are divided by.
    """

    good: Bools
    gain: Floats
    offset: Floats
    nodata: tuple[float, ...] = ()
    valid_range: tuple[float, float] = (-np.inf, np.inf)
    stored_scale: float = 1.0

    def decode(
        self, stored: NDArray[Any], bands: Ints, signed: Callable[[], bool], dtype: Any = np.float64
    ) -> Floats:
        """Turn stored numbers of shape (..., len(bands)) into values, with NaN for no data.

        ``signed()`` says whether the data are signed, so that a spectrum without a positive value
        is real. That can be costly to find out, so it is called only if there is such a spectrum.
        ``dtype`` is widened if it cannot hold the stored numbers.
        """
        # Each step that is skipped or sliced below saves a sixth or more of the reading time.
        values = stored.astype(np.promote_types(stored.dtype, dtype), order="C")
        values[is_nodata(stored, self.nodata)] = np.nan
        if np.isfinite(self.valid_range).any():
            low, high = self.valid_range
            values[(values < low) | (values > high)] = np.nan
        good = self.good[bands]
        examined: Any = slice(None) if good.all() else good
        values[is_flat(values[..., examined])] = np.nan
        values *= self.gain[bands].astype(values.dtype)
        if self.offset.any():
            values += self.offset[bands]
        if good.sum() > 2:
            non_positive = _is_non_positive(values[..., examined])
            if non_positive.any() and not signed():
                values[non_positive] = np.nan
        return values

    def with_data(self, stored: NDArray[Any]) -> Floats:
        """Decode spectra of all bands, and return those that may hold data, as rows.

        Spectra without a positive value are kept for :meth:`without_fill` to judge, but only one
        copy of each, so that fill does not crowd out the data in a sample.
        """
        bands = np.arange(len(self.good))
        spectra = self.decode(stored.reshape(-1, len(bands)), bands, signed=lambda: True)
        values = spectra[:, self.good]
        stored_as_zero = values == self.offset[self.good]
        kept = (np.isfinite(values) & ~stored_as_zero).any(axis=1)
        non_positive = np.flatnonzero(_is_non_positive(values))
        first_copies = np.unique(np.nansum(values[non_positive], axis=1), return_index=True)[1]
        kept[np.delete(non_positive, first_copies)] = False
        return spectra[kept]

    def without_fill(self, sample: Floats) -> tuple[Floats, bool]:
        """Drop the fill from a sample of :meth:`with_data`, and say whether the data are signed.

        Negative fill that was multiplied by a gain is no longer −9999 or flat, but it still has no
        positive value. Real spectra can be like that too. The data count as signed if at least
        three such spectra differ, or if over a quarter of the other spectra's values are negative.
        """
        values = sample[:, self.good]
        non_positive = _is_non_positive(values) & (values.shape[1] > 2)
        n_distinct = len(np.unique(np.nansum(values[non_positive], axis=1)))
        others = values[~non_positive]
        signed = n_distinct > 2 or bool(np.sum(others < 0) > 0.25 * others.size)
        return (sample if signed else sample[~non_positive]), signed

    def range_is_stale(self, stored: NDArray[Any]) -> bool:
        """Whether the valid range excludes most measurements, and so must be in another unit."""
        unrestricted = replace(self, valid_range=(-np.inf, np.inf))
        n_measured = np.isfinite(unrestricted.with_data(stored)).sum()
        n_in_range = np.isfinite(self.with_data(stored)).sum()
        return bool(2 * n_in_range < n_measured)


class Metadata(NamedTuple):
    """What a header, a GeoTIFF's tags or a cube's attributes say about the bands and the values.

    Every format uses the keys of an ENVI header for its ``entries``, such as "wavelength" or
    "data ignore value". An entry is text, or a list with one item for each band.
    """

    entries: dict[str, Any]
    n_bands: int

    def interpreted(self, given: Given, applied_gain: float = 1.0) -> tuple[Bands, Encoding]:
        """The bands and the encoding that these entries declare, corrected by the user's options.

        An entry that an option replaces is not parsed at all, so the option also mends a broken
        entry. ``applied_gain`` is a gain that another library, such as xarray, has already applied.
        """
        gain, offset = self.scaling(given.scale)
        good_flags = self._numbers("bbl", "bad_bands") if given.bad_bands is None else None
        widths = self._numbers("fwhm", "fwhm") if given.fwhm is None else given.fwhm
        axis = self.axis(given.unit) if given.wavelengths is None else None
        decodes_to_reflectance = (
            given.scale is not None
            or self.entries.get("reflectance scale factor") is not None
            or self._has_reflectance_gains
            # GeoTIFF has no reflectance scale factor, and says the same with a small gain.
            or (gain * applied_gain < _LARGEST_REFLECTANCE_GAIN).all()
        )
        bands = replace(
            Bands.on(axis, self.n_bands),
            good=np.ones(self.n_bands, bool) if good_flags is None else good_flags != 0,
            reflectance_scale=1.0 if decodes_to_reflectance else None,
            scale_by_user=given.scale is not None,
        ).corrected(given.wavelengths, widths, given.bad_bands, given.unit)
        nodata = self.nodata if given.nodata is None else (float(given.nodata),)
        stored_scale = 1 / (float(np.median(gain)) * applied_gain or 1.0)
        return bands, Encoding(bands.good, gain, offset, nodata, stored_scale=stored_scale)

    def scaling(self, scale: Any = None) -> tuple[Floats, Floats]:
        """Each band's gain and offset, both divided by the reflectance scale factor.

        ``scale`` replaces the file's own reflectance scale factor.
        """
        prefix = "data reflectance" if self._has_reflectance_gains else "data"
        gain = self._numbers(f"{prefix} gain values")
        offset = self._numbers(f"{prefix} offset values")
        scale = self.entries.get("reflectance scale factor") if scale is None else scale
        divisor = 1.0 if scale is None else positive_scale(scale, "The reflectance scale factor")
        return (
            (np.ones(self.n_bands) if gain is None else gain) / divisor,
            (np.zeros(self.n_bands) if offset is None else offset) / divisor,
        )

    def axis(self, given_unit: str | None = None) -> Axis | None:
        """The spectral axis, from the listed wavelengths or else from the bands' names."""
        values = self._numbers("wavelength", "wavelengths")
        stated_unit = plain(self.entries.get("wavelength units", ""))
        if values is None or (stated_unit == "index" and not given_unit):
            return _axis_from_names(self._list("band names"), self.n_bands, given_unit)
        unit = checked_unit(given_unit) or unit_in(stated_unit)
        if unit is None and is_count(values):
            return None
        try:
            if unit is None and stated_unit not in ("", "unknown"):
                raise ValueError(f"The wavelengths' unit {stated_unit!r} is not nm, µm or cm-1.")
            return axis_of(values, unit) if unit else bare_axis(values)
        except ValueError as error:
            raise ValueError(f"{error} Correct that with `unit` or `wavelengths`.") from None

    @property
    def nodata(self) -> tuple[float, ...]:
        """The stored values that are declared to mean no data."""
        try:
            return tuple(map(float, self._list("data ignore value")))
        except ValueError:
            declared = self.entries["data ignore value"]
            raise ValueError(f"The declared no-data value {declared!r} is not a number.") from None

    @property
    def _has_reflectance_gains(self) -> bool:
        return bool(self._list("data reflectance gain values"))

    def _list(self, key: str) -> list[Any]:
        return list_items(self.entries.get(key, ""))

    def _numbers(self, key: str, option: str | None = None) -> Floats | None:
        """An entry with a number for each band. ``option`` is the keyword that can replace it."""
        try:
            values = self._list(key)
            return per_band(f"'{key}'", values, self.n_bands) if values else None
        except ValueError as error:
            remedy = f"Correct the file, or give `{option}`." if option else "Correct the file."
            raise ValueError(f"{error} {remedy}") from None


def list_items(entry: str | list[Any]) -> list[Any]:
    """The items of a metadata entry, which may be a list or ENVI's text form "{a, b, c}"."""
    if isinstance(entry, list):
        return entry
    entry = entry.strip("{} \t\n").removesuffix(",")
    return [item.strip() for item in entry.split(",")] if entry else []


def is_count(values: Floats) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..., as band numbers are."""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def is_nodata(stored: NDArray[Any], declared: tuple[float, ...]) -> Bools:
    """Which stored numbers are a declared no-data value, a usual fill value, NaN or huge."""
    missing = np.zeros(stored.shape, bool)
    are_floats = stored.dtype.kind == "f"
    for value in declared:
        if not are_floats:
            missing |= stored == value
        elif not abs(value) > HUGE:  # A huge value may not fit the type, and is caught below.
            # Compare in the stored type, because a header rounds a float32 to a few digits.
            missing |= stored == stored.dtype.type(value)
    # Most windows hold no fill, and their extremes show that in half the time of a search.
    if stored.size and not (stored.min() > FILL_VALUES[0] and float(stored.max()) < HUGE):
        missing |= np.isin(stored, FILL_VALUES)
        if are_floats:
            missing |= ~(np.abs(stored) < np.float64(HUGE))
    return missing


def is_flat(spectra: Floats) -> Bools:
    """Which spectra have the same value in every band, and so are fill or saturated.

    With under ten bands that can happen by chance, so the value must also be zero, negative or the
    maximum of an integer type. With one or two bands, no spectrum counts as flat.
    """
    n_bands = spectra.shape[-1]
    if n_bands <= 2:
        return np.zeros(spectra.shape[:-1], bool)
    # Comparing two bands rules out most spectra, so that only the rest are searched in full.
    first, middle = spectra[..., 0], spectra[..., n_bands // 2]
    flat = np.asarray(~((first < middle) | (first > middle)))
    candidates = spectra[flat]
    low, high = np.fmin.reduce(candidates, axis=-1), np.fmax.reduce(candidates, axis=-1)
    not_by_chance = (n_bands >= _NEVER_EQUAL_BY_CHANCE) | (high <= 0) | np.isin(high, _SATURATED)
    flat[flat] = (low == high) & not_by_chance
    return flat


def without_blank_bands(bands: Bands, sample: Floats) -> Bands:
    """Mark as bad the bands that are empty or constant throughout a sample of the spectra.

    Such bands are often not declared, because converting a file drops its list of bad bands. A
    list of bad bands that the user gave is left as it is.
    """
    if bands.listed_by_user or not len(sample):
        return bands
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    constant = low == high
    n_distinct_spectra = len(np.unique(np.nansum(sample, axis=1)))
    if n_distinct_spectra < _NEVER_EQUAL_BY_CHANCE:
        # A few spectra can agree in a band by chance. So the band must also be zero, or have the
        # same negative value as a neighbouring band.
        equals_next = np.diff(low) == 0
        equals_neighbour = np.append(equals_next, False) | np.append(False, equals_next)
        constant &= (low == 0) | ((low < 0) & equals_neighbour)
    return replace(bands, good=bands.good & ~(constant | np.isnan(low)))


def _is_non_positive(spectra: Floats) -> Bools:
    """Which spectra have values, but no positive one."""
    # The middle band rules out most spectra, so that only the rest are searched in full.
    middle = spectra.shape[-1] // 2
    found = np.asarray(~(spectra[..., middle : middle + 1] > 0).any(axis=-1))
    found[found] = np.fmax.reduce(spectra[found], axis=-1, initial=np.nan) <= 0
    return found


def _axis_from_names(names: list[str], n_bands: int, unit: str | None) -> Axis | None:
    """Parse band names that GDAL made of wavelengths: "500 Nanometers" or "Band 1 (500 nm)"."""
    names = [re.sub(r"^.*\((\d[^()]*)\)$", r"\1", name) for name in names]
    # "Band 101" is not a wavelength but a band's number, in a subset that starts there.
    names = [re.sub(r"(?i)^b(and)?[ _]*\d+$", "", name) for name in names]
    return axis_of_all(names, unit) if len(names) == n_bands else None
