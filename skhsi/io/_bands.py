"""What is known about the bands of a table or an image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from skhsi._spectral.units import MICRONS, NM, Axis, axis_of, describe, held_widths, in_unit
from skhsi._utils.typing import Bools, Floats


@dataclass(frozen=True)
class Bands:
    """The bands of a file, in the file's order.

    Attributes
    ----------
    good : ndarray of bool of shape (n_bands,)
        False for the bands that the file or the user marks as bad.
    wavelengths, fwhm : ndarray of shape (n_bands,) or None
        In nm, unless ``unit`` is "raman" or "unknown". Then they are the file's own numbers.
    reflectance_scale : float or None
        The value, as read, of a perfect reflector; None if nothing declares it.
    listed_by_user : bool
        Whether the user named the bad bands, so that no further ones are sought.
    unit : {"nm", "um", "cm-1", "raman", "unknown"}
        The unit that the wavelengths came in, and are shown in.
    """

    good: Bools
    wavelengths: Floats | None = None
    fwhm: Floats | None = None
    reflectance_scale: float | None = None
    listed_by_user: bool = False
    unit: str = NM

    @classmethod
    def on(cls, axis: Axis | None, count: int) -> "Bands":
        """Good bands, at the positions of an axis if there is one."""
        wavelengths, unit = axis or (None, NM)
        return cls(np.ones(count, bool), wavelengths, unit=unit)

    def __len__(self) -> int:
        return len(self.good)

    def describe(self, chosen: Bools | None = None) -> str:
        """The runs of the chosen wavelengths, in their own unit."""
        if self.wavelengths is None:
            return "not given"
        return describe(self.wavelengths, self.unit, chosen)

    def corrected(
        self,
        wavelengths: ArrayLike | None = None,
        fwhm: ArrayLike | None = None,
        bad_bands: Sequence[int] | None = None,
        unit: str | None = None,
    ) -> "Bands":
        """These bands with what the user supplies. ``bad_bands`` count from 1.

        ``unit`` is that of ``wavelengths``.
        """
        bands = self
        if wavelengths is not None:
            axis = axis_of(per_band("wavelengths", wavelengths, len(self)), unit)
            bands = replace(bands, wavelengths=axis.wavelengths, unit=axis.unit)
        if fwhm is not None:
            widths = np.full(len(self), fwhm) if np.ndim(fwhm) == 0 else fwhm
            bands = replace(bands, fwhm=bands._held(per_band("fwhm", widths, len(self))))
        if bad_bands is not None:
            numbers = np.asarray(bad_bands)
            if numbers.dtype == bool or not np.isin(numbers, np.arange(len(self)) + 1).all():
                raise ValueError(f"Bad bands must be band numbers from 1 to {len(self)}.")
            good = ~np.isin(np.arange(len(self)) + 1, numbers)
            bands = replace(bands, good=good, listed_by_user=True)
        if not bands.good.any():
            raise ValueError("Every band is marked as bad. Correct the list with `bad_bands`.")
        return bands

    def _held(self, fwhm: Floats) -> Floats | None:
        if (fwhm < 0).any():
            raise ValueError("A band's FWHM is negative. Give the widths with `fwhm`.")
        if not fwhm.any():
            return None
        if self.wavelengths is not None and self.unit not in (NM, MICRONS):
            return held_widths(fwhm, in_unit(self.wavelengths, self.unit), self.unit)
        # Headers mix nm and µm, but no imager's bands are all narrower than 0.2 nm.
        return fwhm * 1000 if np.median(fwhm) < 0.2 else fwhm


def per_band(what: str, values: ArrayLike, n_bands: int) -> Floats:
    """One finite number for each band, or an error that names ``what``."""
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
    """A reflectance scale as a number."""
    scale = float(per_band(what, [value], 1)[0])
    if scale <= 0:
        raise ValueError(f"{what} must be positive; got {value}.")
    return scale
