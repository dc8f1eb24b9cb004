"""The map between a trait's own units and the scale on which it is Gaussian.

A trait is centred on its median, divided by its standard deviation, warped by
sinh(asinh(u) − skew) (Jones and Pewsey 2009) and standardised again. The warp acts like a
logarithm on a long tail, but it does not depend on the units or the zero of the trait, and it
is linear far out, so that an extrapolation cannot explode.
"""

from dataclasses import dataclass, replace

import numpy as np

from skhsi._utils.typing import Bools, Floats


@dataclass(frozen=True)
class Warp:
    """One map for each task. Every field has shape (M,).

    A ``constant`` task, whose values are all equal, takes no part in the fit.
    """

    centre: Floats
    spread: Floats
    skew: Floats
    warped_mean: Floats
    warped_sd: Floats
    constant: Bools

    @classmethod
    def standardising(cls, Y: Floats) -> "Warp":
        """The map that only standardises the columns of ``Y``, which may hold NaN."""
        centre, spread = np.nanmedian(Y, axis=0), np.nanstd(Y, axis=0)
        equal, count = spread <= 1e-14 * np.abs(centre), (~np.isnan(Y)).sum(axis=0)
        # Equal values do not prove the next one equal. Only their size hints at the spread.
        spread[equal] = (np.where(centre == 0, 1, np.abs(centre)) / count)[equal]
        zero = np.zeros_like(centre)
        return cls(centre, spread, zero, zero, zero + 1, equal & (count > 1)).with_skew(Y, zero)

    def with_skew(self, Y: Floats, skew: Floats) -> "Warp":
        """The same map with another skew, standardised on ``Y``."""
        warped = np.sinh(self._asinh(Y) - skew)
        mean = _column_mean(warped)
        sd = np.sqrt(_column_mean((warped - mean) ** 2))
        return replace(self, skew=skew, warped_mean=mean, warped_sd=np.where(sd > 0, sd, 1))

    def forward(self, Y: Floats) -> Floats:
        """From trait units to the Gaussian scale. A constant task tells nothing and gives NaN."""
        return (np.sinh(self._asinh(Y) - self.skew) - self.warped_mean) / self.warped_sd

    def backward(self, Z: Floats) -> Floats:
        """From the Gaussian scale to trait units; tasks lie along the last axis."""
        warped = Z * self.warped_sd + self.warped_mean
        unwarped = warped * np.cosh(self.skew) + np.sqrt(1 + warped**2) * np.sinh(self.skew)
        return self.centre + self.spread * unwarped

    def log_jacobian(self, Y: Floats, counted: Bools) -> float:
        """The sum of log dz/dy over the ``counted`` cells of ``Y``."""
        arc = self._asinh(Y)
        slope = np.cosh(arc - self.skew) / (np.cosh(arc) * self.warped_sd * self.spread)
        return float(np.nansum(np.log(slope) * counted))

    def skew_gradient(self, Y: Floats, counted: Bools, by_Z: Floats) -> Floats:
        """The derivative by the skew of f(forward(Y)) + log_jacobian, given f's gradient."""
        shifted, Z = self._asinh(Y) - self.skew, self.forward(Y)
        # Each d_ is a derivative by the skew. The mean and sd of the warped values change too.
        d_warped = -np.cosh(shifted) / self.warped_sd
        d_log_sd = _column_mean(Z * d_warped)
        d_Z = d_warped - _column_mean(d_warped) - Z * d_log_sd
        return np.nansum(by_Z * d_Z - counted * (np.tanh(shifted) + d_log_sd), axis=0)

    def _asinh(self, Y: Floats) -> Floats:
        """asinh(u) of the standardised values u. It is NaN for a constant task."""
        return np.arcsinh((Y - self.centre) / np.where(self.constant, np.nan, self.spread))


def _column_mean(A: Floats) -> Floats:
    return np.nansum(A, axis=0) / np.maximum((~np.isnan(A)).sum(axis=0), 1)
