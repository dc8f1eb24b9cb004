"""From stored numbers to measurements: the same rules for a table, an image and a cube."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._bands import Bands

FILL_VALUES = (-9999, -32767, -32768)
HUGE = 1e30  # Only fill is larger, such as float32's least value or USGS's −1.23e34.
_SATURATED = (255, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
_NEVER_BY_CHANCE = 10  # This many measurements, along a spectrum or a band, are never all equal.


@dataclass(frozen=True)
class Encoding:
    """A value is stored × gain + offset. ``nodata`` and ``valid_range`` are in stored values.

    Attributes
    ----------
    good : ndarray of bool
        The bands that count in telling a spectrum from fill.
    stored_scale : float
        What the values of the original file are divided by.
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
        """The values of these bands, which lie along the last axis, with NaN for no data.

        ``signed`` says whether the source has real spectra without a positive value. It is asked
        only if there is such a spectrum. ``dtype`` is widened if it cannot hold the stored values.
        """
        values = stored.astype(np.promote_types(stored.dtype, dtype), order="C")
        if (missing := is_nodata(stored, self.nodata)).any():
            values[missing] = np.nan
        low, high = self.valid_range
        if np.isfinite(self.valid_range).any():
            values[(values < low) | (values > high)] = np.nan
        good = self.good[bands]
        counted: Any = slice(None) if good.all() else good
        values[is_flat(values[..., counted])] = np.nan
        if (self.gain != 1).any():
            values *= self.gain[bands].astype(values.dtype)
        if self.offset.any():
            values += self.offset[bands]
        if (
            good.sum() > 2
            and (negative := _is_negative(values[..., counted])).any()
            and not signed()
        ):
            values[negative] = np.nan
        return values

    def with_data(self, stored: NDArray[Any]) -> Floats:
        """The spectra among these, of all bands, that may hold data. Those of fill come once."""
        bands = np.arange(len(self.good))
        spectra = self.decode(stored.reshape(-1, len(bands)), bands, lambda: True)
        good = spectra[:, self.good]
        held = (np.isfinite(good) & (good != self.offset[self.good])).any(axis=1)
        negative = _is_negative(good)
        first = np.unique(np.nansum(good[negative], axis=1), return_index=True)[1]
        held[np.delete(np.flatnonzero(negative), first)] = False
        return spectra[held]

    def range_is_stale(self, stored: NDArray[Any]) -> bool:
        """Whether most measurements lie outside the valid range, which so has another unit."""
        plain = replace(self, valid_range=(-np.inf, np.inf))
        everything = np.isfinite(plain.with_data(stored)).sum()
        return bool(2 * np.isfinite(self.with_data(stored)).sum() < everything)

    def without_fill(self, sample: Floats) -> tuple[Floats, bool]:
        """A sample from :meth:`with_data` less its fill, and whether the source is signed.

        Fill that a gain has scaled is a spectrum without a positive value. Such spectra are real
        where several differ, or where the others go below zero too, as derivatives do.
        """
        good = sample[:, self.good]
        negative = _is_negative(good) & (good.shape[1] > 2)
        distinct = len(np.unique(np.nansum(good[negative], axis=1)))
        others = good[~negative]
        signed = distinct > 2 or bool(np.sum(others < 0) > 0.25 * others.size)
        return (sample if signed else sample[~negative]), signed


def is_nodata(stored: NDArray[Any], declared: tuple[float, ...]) -> Bools:
    """The declared values, and those that no sensor gives."""
    missing = np.zeros(stored.shape, bool)
    floats = stored.dtype.kind == "f"
    for value in declared:
        if not (floats and abs(value) > HUGE):
            # In the stored type, as a header rounds a float32 to a few digits.
            missing |= stored == (stored.dtype.type(value) if floats else value)
    if stored.size and not (stored.min() > FILL_VALUES[0] and float(stored.max()) < HUGE):
        missing |= np.isin(stored, FILL_VALUES)
        if floats:
            missing |= ~(np.abs(stored) < np.float64(HUGE))
    return missing


def is_flat(spectra: Floats) -> Bools:
    """Fill or saturation: one value in every band. With few bands, it must also be an extreme."""
    if spectra.shape[-1] <= 2:
        return np.zeros(spectra.shape[:-1], bool)
    # Two bands rule out most spectra, and only the rest are searched.
    first, middle = spectra[..., 0], spectra[..., spectra.shape[-1] // 2]
    flat = np.asarray(~((first < middle) | (first > middle)))
    rest, many = spectra[flat], spectra.shape[-1] >= _NEVER_BY_CHANCE
    low, high = np.fmin.reduce(rest, axis=-1), np.fmax.reduce(rest, axis=-1)
    flat[flat] = (low == high) & (many | (high <= 0) | np.isin(high, _SATURATED))
    return flat


def without_blank_bands(bands: Bands, sample: Floats) -> Bands:
    """The bands, less those that are empty or constant throughout a sample of their spectra.

    A conversion drops the list that names such bands. The user's own list stands as it is.
    """
    if bands.listed_by_user or not len(sample):
        return bands
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    constant = low == high
    if len(np.unique(np.nansum(sample, axis=1))) < _NEVER_BY_CHANCE:
        # Few spectra can agree by chance, but not on zero, nor on one negative value in a run.
        run = np.diff(low) == 0
        constant &= (low == 0) | (low < 0) & (np.append(run, False) | np.append(False, run))
    return replace(bands, good=bands.good & ~(constant | np.isnan(low)))


def _is_negative(spectra: Floats) -> Bools:
    middle = spectra.shape[-1] // 2
    negative = np.asarray(~(spectra[..., middle : middle + 1] > 0).any(axis=-1))
    negative[negative] = np.fmax.reduce(spectra[negative], axis=-1, initial=np.nan) <= 0
    return negative
