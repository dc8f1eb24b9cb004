"""The bands of a table or an image, and how files with different bands get common ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skhsi._spectral.resampling import SAME, BandWeights, band_weights, spacing
from skhsi._spectral.units import (
    MICRONS,
    NM,
    Axis,
    axis_of,
    check_comparable,
    describe,
    held_widths,
    in_unit,
)
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.typing import Bools, Floats

# No imager's bands are all narrower than 0.2 nm, so smaller widths must be in µm.
_NARROWEST_NM = 0.2
# Interpolation cannot make up for a band spacing that is more than this many times as wide.
_MAX_SPACING_RATIO = 1.5


@dataclass(frozen=True)
class Bands:
    """The bands of a file, in the file's order.

    Attributes
    ----------
    good : ndarray of bool of shape (n_bands,)
        False for the bands that the file or the user marks as bad.
    wavelengths, fwhm : ndarray of shape (n_bands,) or None
        The centres and the full widths at half maximum, in nm. If ``unit`` is "raman" or
        "unknown", they are the file's own numbers instead.
    reflectance_scale : float or None
        The value that a perfect reflector has after reading: 1 for fractions and 100 for percent.
        None if neither the file nor the user declares it.
    listed_by_user : bool
        Whether the user named the bad bands. If so, skhsi does not search for blank bands.
    unit : {"nm", "um", "cm-1", "raman", "unknown"}
        The unit in which the file gave the wavelengths. Messages and plots show them in it.
    scale_by_user : bool
        Whether the user stated the reflectance scale. If so, it is believed however dark the data.
    """

    good: Bools
    wavelengths: Floats | None = None
    fwhm: Floats | None = None
    reflectance_scale: float | None = None
    listed_by_user: bool = False
    unit: str = NM
    scale_by_user: bool = False

    @classmethod
    def on(cls, axis: Axis | None, count: int) -> "Bands":
        """``count`` good bands, with the wavelengths of ``axis`` unless that is None."""
        wavelengths, unit = axis or (None, NM)
        return cls(np.ones(count, bool), wavelengths, unit=unit)

    def __len__(self) -> int:
        return len(self.good)

    def describe(self, chosen: Bools | None = None) -> str:
        """The wavelengths of the chosen bands as text, such as "1350–1450, 2400 nm"."""
        if self.wavelengths is None:
            return "not given"
        return describe(self.wavelengths, self.unit, chosen)

    def describe_good(self) -> str:
        """Every stretch of good bands as text. A stretch also ends where the file skips bands."""
        if self.wavelengths is None:
            return "not given"
        numbers = in_unit(self.wavelengths, self.unit)
        order, steps = np.argsort(numbers), spacing(numbers)
        usual = np.maximum(steps[order][:-1], steps[order][1:])
        skips = np.diff(numbers[order]) > _MAX_SPACING_RATIO * usual
        is_good = self.good[order]
        stretches = np.split(order, 1 + np.flatnonzero(skips | (is_good[:-1] != is_good[1:])))
        *others, last = (stretch for stretch in stretches if self.good[stretch[0]])
        ranges = [
            "–".join(dict.fromkeys(f"{n:g}" for n in numbers[own[[0, -1]]])) for own in others
        ]
        return ", ".join([*ranges, describe(self.wavelengths[last], self.unit)])

    def corrected(
        self,
        wavelengths: ArrayLike | None = None,
        fwhm: ArrayLike | None = None,
        bad_bands: Sequence[int] | None = None,
        unit: str | None = None,
    ) -> "Bands":
        """A copy in which each argument that is given replaces what the file says.

        ``bad_bands`` count from 1, and ``unit`` is the unit of ``wavelengths``.
        """
        bands = self
        if wavelengths is not None:
            axis = axis_of(per_band("wavelengths", wavelengths, len(self)), unit)
            bands = replace(bands, wavelengths=axis.wavelengths, unit=axis.unit)
        if fwhm is not None:
            widths = np.full(len(self), fwhm) if np.ndim(fwhm) == 0 else fwhm
            bands = replace(bands, fwhm=bands._converted_fwhm(per_band("fwhm", widths, len(self))))
        if bad_bands is not None:
            bad, band_numbers = np.asarray(bad_bands), np.arange(len(self)) + 1
            if bad.dtype == bool or not np.isin(bad, band_numbers).all():
                raise ValueError(f"Bad bands must be band numbers from 1 to {len(self)}.")
            bands = replace(bands, good=~np.isin(band_numbers, bad), listed_by_user=True)
        if not bands.good.any():
            raise ValueError("Every band is marked as bad. Correct the list with `bad_bands`.")
        return bands

    def _converted_fwhm(self, fwhm: Floats) -> Floats | None:
        """A file's widths in the unit of :attr:`wavelengths`, or None if they are all zero."""
        if (fwhm < 0).any():
            raise ValueError("A band's FWHM is negative. Give the widths with `fwhm`.")
        if not fwhm.any():
            return None
        if self.wavelengths is not None and self.unit not in (NM, MICRONS):
            return held_widths(fwhm, in_unit(self.wavelengths, self.unit), self.unit)
        # Some headers give the centres in nm and the widths in µm, or the reverse.
        return fwhm * 1000 if np.median(fwhm) < _NARROWEST_NM else fwhm


def per_band(what: str, values: ArrayLike, n_bands: int) -> Floats:
    """Check that there is one finite number for each band. An error calls the values ``what``."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"{what} must be numbers: {error}.") from None
    if numbers.shape != (n_bands,):
        raise ValueError(f"{what} lists {numbers.size} values for {n_bands} bands.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{what} holds NaN or infinity.")
    return numbers


def positive_scale(value: float | str, what: str) -> float:
    """Check that a reflectance scale is a positive number. An error calls it ``what``."""
    scale = float(per_band(what, [value], 1)[0])
    if scale <= 0:
        raise ValueError(f"{what} must be positive; got {value}.")
    return scale


class Spectra(NamedTuple):
    """The spectra of one file, of shape (n, n_bands), and what messages call that file."""

    name: str
    bands: Bands
    values: Floats


def weights_between(
    source: Bands, source_name: str, target: Bands, target_name: str, **options: Any
) -> BandWeights:
    """The matrix that resamples the good bands of ``source`` to all the bands of ``target``.

    Both must have wavelengths, of kinds that can be compared. ``options`` go to ``band_weights``.
    """
    if source.wavelengths is None or target.wavelengths is None:
        lacking, other = source_name, target_name
        if source.wavelengths is not None:
            lacking, other = other, lacking
        raise ValueError(
            f"The bands of {lacking} cannot be matched to those of {other}, because {lacking} does "
            "not give its wavelengths. Supply them with `wavelengths`."
        )
    source_axis = Axis(source.wavelengths, source.unit)
    check_comparable(source_axis, source_name, Axis(target.wavelengths, target.unit), target_name)
    return band_weights(source.wavelengths, target.wavelengths, good=source.good, **options)


def common_bands(
    parts: Sequence[Spectra], min_covered: float, remedy: str
) -> tuple[Bands, list[Any]]:
    """The bands of the first file, marked as bad where any other file lacks them.

    This also returns, for each file, the matrix that interpolates its spectra to those bands, or
    None if it has them already. A file is refused if it covers less than the fraction
    ``min_covered`` of the first file's good bands, or if its bands are much further apart.
    ``remedy`` is the advice that ends the error.
    """
    first, *others = parts
    good, interpolated = first.bands.good.copy(), []
    matrices: list[Any] = [None]
    for other in others:
        if _same_bands(first.bands, other.bands):
            weights, covered = None, other.bands.good
        else:
            weights, covered = _interpolation_weights(first, other, remedy)
            interpolated.append(other.name)
        if covered[first.bands.good].mean() < min_covered:
            raise _mismatch_error(first, other, "cover too few of", remedy)
        good &= covered
        matrices.append(weights)
    if interpolated:
        note(f"Interpolated {listed(interpolated)} to the bands of {first.name}.")
    lost = first.bands.good & ~good
    if lost.any():
        where = "" if first.bands.wavelengths is None else f": {first.bands.describe(lost)}"
        note(f"Left out {how_many(lost.sum(), 'band')} that not every file has{where}.")
    return replace(first.bands, good=good), matrices


def on_common_bands(
    parts: Sequence[Spectra], min_covered: float, remedy: str
) -> tuple[Bands, list[Floats]]:
    """The :func:`common_bands`, and each file's spectra on them.

    The spectra that had to be interpolated are NaN in the bad bands.
    """
    bands, matrices = common_bands(parts, min_covered, remedy)
    return bands, [
        part.values if weights is None else np.where(bands.good, part.values @ weights.T, np.nan)
        for part, weights in zip(parts, matrices, strict=True)
    ]


def _same_bands(one: Bands, other: Bands) -> bool:
    if len(one) != len(other):
        return False
    if one.wavelengths is None or other.wavelengths is None:
        return one.wavelengths is None and other.wavelengths is None
    # The relative tolerance is for the far infrared, where rounding a wavenumber moves its
    # wavelength by more than the absolute tolerance.
    close = np.allclose(one.wavelengths, other.wavelengths, rtol=1e-6, atol=SAME)
    return close and one.unit == other.unit


def _interpolation_weights(first: Spectra, other: Spectra, remedy: str) -> tuple[Any, Bools]:
    """The matrix from the other file's bands to the first's, and which of these it covers."""
    target, source = first.bands.wavelengths, other.bands.wavelengths
    if target is None or source is None:
        advice = "Interpolating needs the wavelengths of both, so give both the same bands."
        raise _mismatch_error(first, other, "cannot be matched to", advice)
    source_spacing = spacing(source)
    weights, covered = weights_between(
        other.bands, other.name, first.bands, first.name, source_fwhm=source_spacing
    )
    shared = covered & first.bands.good
    excess_spacing = weights @ source_spacing - _MAX_SPACING_RATIO * spacing(target)
    if shared.any() and np.median(excess_spacing[shared]) > 0:
        raise _mismatch_error(first, other, "are coarser than", remedy)
    return weights, covered


def _mismatch_error(first: Spectra, other: Spectra, relation: str, remedy: str) -> ValueError:
    def described(part: Spectra) -> str:
        count = how_many(part.bands.good.sum(), "band")
        return f"{part.name} ({count}, wavelengths {part.bands.describe(part.bands.good)})"

    return ValueError(
        f"The bands of {described(other)} {relation} those of {described(first)}. {remedy}"
    )
