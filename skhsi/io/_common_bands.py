"""Bring the spectra of several files to one set of bands, or refuse a file by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.band_weights import SAME, band_weights, spacing
from skhsi._spectral.units import Axis, check_comparable
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.typing import Bools, Floats
from skhsi.io._bands import Bands

_COARSER = 1.5  # Interpolation cannot make up for steps this many times as wide.


class Spectra(NamedTuple):
    name: str
    bands: Bands
    values: Floats


def on_common_bands(
    parts: Sequence[Spectra], least: float, remedy: str
) -> tuple[Bands, list[Floats]]:
    """The first part's bands, good where every part covers them, and all spectra on them.

    Each part must cover the share ``least`` of them.
    """
    first, *others = parts
    good, matched, interpolated = first.bands.good.copy(), [first.values], []
    for other in others:
        if _same_bands(first.bands, other.bands):
            values, covered = other.values, other.bands.good
        else:
            weights, covered = _weights(first, other, remedy)
            values = np.where(covered, other.values @ weights.T, np.nan)
            interpolated.append(other.name)
        if covered[first.bands.good].mean() < least:
            raise _mismatch(first, other, "cover too few of", remedy)
        good &= covered
        matched.append(values)
    if interpolated:
        note(f"Interpolated {listed(interpolated)} to the bands of {first.name}.")
    if (lost := first.bands.good & ~good).any():
        where = "" if first.bands.wavelengths is None else f": {first.bands.describe(lost)}"
        note(f"Left out {how_many(lost.sum(), 'band')} that not every file has{where}.")
    return replace(first.bands, good=good), matched


def _same_bands(one: Bands, other: Bands) -> bool:
    if one.wavelengths is None or other.wavelengths is None or len(one) != len(other):
        return len(one) == len(other) and one.wavelengths is other.wavelengths
    # Far into the infrared, a rounded wavenumber moves its wavelength by more than SAME.
    close = np.allclose(one.wavelengths, other.wavelengths, rtol=1e-6, atol=SAME)
    return close and one.unit == other.unit


def _weights(first: Spectra, other: Spectra, remedy: str) -> tuple[Any, Bools]:
    target, source = first.bands.wavelengths, other.bands.wavelengths
    if target is None or source is None:
        raise _mismatch(first, other, "cannot be matched to", "Give both the same bands.")
    check_comparable(
        Axis(source, other.bands.unit), other.name, Axis(target, first.bands.unit), first.name
    )
    steps = spacing(source)
    weights, covered = band_weights(source, target, source_fwhm=steps, good=other.bands.good)
    both = covered & first.bands.good
    if both.any() and np.median((weights @ steps)[both] - _COARSER * spacing(target)[both]) > 0:
        raise _mismatch(first, other, "are coarser than", remedy)
    return weights, covered


def _mismatch(first: Spectra, other: Spectra, how: str, remedy: str) -> ValueError:
    theirs, ours = (
        f"{part.name} ({part.bands.good.sum()}, {part.bands.describe(part.bands.good)})"
        for part in (other, first)
    )
    return ValueError(f"The bands of {theirs} {how} those of {ours}. {remedy}")
