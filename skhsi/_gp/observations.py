"""The training values on the Gaussian scale, each with the noise that is known of it.

Row i has the noise covariance

    noise_scale_i · D + diag(stated_noise_i + added_noise_i).

A censored value is only known to lie past a limit, so its likelihood is Φ(±(f − limit) / σ), as in
a Tobit model. Expectation propagation (Minka 2001; Rasmussen and Williams 2006, section 3.6)
replaces that by a Gaussian: a pseudo-value with added noise. All other code then sees ordinary
values.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from skhsi._gp import constants
from skhsi._gp.inputs import TrainingData
from skhsi._gp.warp import Warp
from skhsi._utils.typing import Floats

# A pseudo-value with this much noise has no effect. The cap keeps the variance finite, so that a
# leave-one-out prediction can subtract it again.
_MOST_SITE_VARIANCE = 1e4


@dataclass(frozen=True)
class Observations:
    """Every field has shape (n, M), except ``noise_scale``, which has shape (n,).

    Attributes
    ----------
    values : ndarray
        The warped values, or limits, with NaN at the gaps.
    censored : ndarray
        −1 where the true value is below the limit, +1 where it is above, and otherwise 0.
    shift : ndarray
        A censored cell's pseudo-value minus its limit.
    noise_scale : ndarray
        The inverse of the row's weight.
    stated_noise : ndarray
        The variance of the error that the caller has stated.
    added_noise : ndarray
        A variance that only the fit uses: of a doubtful value, a replicate or a pseudo-value.
    """

    values: Floats
    censored: Floats
    shift: Floats
    noise_scale: Floats
    stated_noise: Floats
    added_noise: Floats

    @classmethod
    def plain(cls, Z: Floats) -> "Observations":
        """Values of which nothing else is known."""
        censored, shift, stated, added = np.zeros((4, *Z.shape))
        return cls(Z, censored, shift, np.ones(len(Z)), stated, added)

    @classmethod
    def of(cls, data: TrainingData, warp: Warp) -> "Observations":
        """The training values. A censored one starts at its limit, with a wide error."""
        first = replace(
            cls.plain(data.Y),
            censored=data.censored,
            noise_scale=1 / data.weights,
            added_noise=np.abs(data.censored) * constants.FIRST_SITE_VARIANCE,
        )
        return first.warped(data, warp)

    def warped(self, data: TrainingData, warp: Warp) -> "Observations":
        """The same under another warp. A stated error goes through its secant over ± that error."""
        above, below = warp.forward(data.Y + data.errors), warp.forward(data.Y - data.errors)
        stated_noise = np.nan_to_num((above - below) / 2) ** 2
        return replace(self, values=warp.forward(data.Y), stated_noise=stated_noise)

    @property
    def Z(self) -> Floats:
        """What the posterior is conditioned on."""
        return self.values + self.shift

    @property
    def own_noise(self) -> Floats:
        """The variance that each cell has beside its part of noise_scale · D."""
        return self.stated_noise + self.added_noise

    def take(self, rows: Any) -> "Observations":
        """Some rows."""
        return Observations(*(own[rows] for own in vars(self).values()))

    def put(self, rows: Any, part: "Observations") -> None:
        """Overwrite some rows."""
        for own, new in zip(vars(self).values(), vars(part).values(), strict=True):
            own[rows] = new

    def extra_noise(self, D: Floats) -> Floats:
        """The variance by which each cell's stated noise exceeds that of a new measurement.

        It is negative for a weight above 1.
        """
        return self.stated_noise + np.outer(self.noise_scale - 1, D.diagonal())

    def standardised(self, mean: Floats, variance: Floats) -> Floats:
        """Each value's residual from this prediction, in standard deviations.

        A censored cell gets the root mean square of the residuals that its limit allows.
        """
        residuals = (self.values - mean) / np.sqrt(variance)
        tail_mean, tail_variance = _truncated_normal_moments(self.censored * residuals)
        expected = self.censored * np.sqrt(tail_mean**2 + tail_variance)
        return np.where(self.censored == 0, residuals, expected)

    def imputed(self, mean: Floats, variance: Floats) -> Floats:
        """The values, with each limit replaced by the expected value past it."""
        sd = np.sqrt(variance)
        tail_mean, _ = _truncated_normal_moments(self.censored * (self.values - mean) / sd)
        return np.where(self.censored == 0, self.values, mean + self.censored * sd * tail_mean)

    def propagated(self, mean: Floats, variance: Floats) -> "Observations":
        """One damped step of expectation propagation.

        ``mean`` and ``variance`` are each measurement's cavity distribution, with its noise. The
        new pseudo-value and its noise match the moments of the cavity truncated at the limit.
        """
        cells = (self.censored != 0) & ~np.isnan(self.values)
        side, limit, sd = self.censored[cells], self.values[cells], np.sqrt(variance[cells])
        tail_mean, tail_variance = _truncated_normal_moments(side * (limit - mean[cells]) / sd)
        precision = (1 / tail_variance - 1) / sd**2
        # The natural parameters: the precision, and that times the pseudo-value minus the limit.
        precision_shift = precision * (mean[cells] - limit) + side * tail_mean / (
            tail_variance * sd
        )
        old_precision, step = 1 / self.added_noise[cells], constants.PROPAGATION_STEP
        precision = step * precision + (1 - step) * old_precision
        precision_shift = step * precision_shift + (1 - step) * old_precision * self.shift[cells]
        shift, added_noise = self.shift.copy(), self.added_noise.copy()
        added_noise[cells] = 1 / np.maximum(precision, 1 / _MOST_SITE_VARIANCE)
        shift[cells] = precision_shift * added_noise[cells]
        return replace(self, shift=shift, added_noise=added_noise)


def _truncated_normal_moments(a: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of a standard normal variable, given that it exceeds ``a``."""
    mean = np.exp(-(a**2) / 2 - log_ndtr(-a)) / np.sqrt(2 * np.pi)
    return mean, np.clip(1 - mean * (mean - a), 1e-6, 1)
