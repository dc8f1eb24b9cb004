"""What is believed of the terms' variances before any label is seen."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.typing import Floats, Ints

# A log variance is the sum of these independent parts. Their standard deviations, like the means in
# ``defaults``, were tuned for the error on the real tables of the benchmarks.
_SD_OF_ALL_TERMS = 1.8  # Shared by all terms: how much signal there is.
_SD_OF_A_TERM = 2.4  # Of a term that is not cut into windows.
_SD_OF_A_WINDOWED_TERM = 0.9  # Shared by the windows of one term.
_SD_OF_A_WINDOW = 0.5
_SD_OF_A_REGION = 1.8  # Shared by the windows of any term that lie close together in the spectrum.
_REGION_WIDTH = 0.08  # The share of the spectrum over which that correlation falls to 1 / e.
_NOISE_MEAN, _NOISE_SD = -1.8, 1.8


class TermPrior(NamedTuple):
    """The log variances of the Q terms and, last, of the noise are ``mean + root @ normal draws``.

    They are those of kernels of unit spread, for a task of unit variance.
    """

    mean: Floats
    root: Floats

    @classmethod
    def of(cls, mean: Floats, family: Ints, position: Floats) -> "TermPrior":
        """The prior for terms with these mean log variances.

        The windows of one term have the same ``family``. ``position`` is a window's centre, from 0
        to 1 along the spectrum, and NaN for a term that is no window.
        """
        is_window = ~np.isnan(position)
        nearness = np.nan_to_num(np.exp(-np.abs(position[:, None] - position) / _REGION_WIDTH))
        family_variance = np.where(is_window, _SD_OF_A_WINDOWED_TERM, _SD_OF_A_TERM) ** 2
        covariance = np.diag(np.append(is_window * _SD_OF_A_WINDOW**2, _NOISE_SD**2))
        covariance[:-1, :-1] += _SD_OF_ALL_TERMS**2 + _SD_OF_A_REGION**2 * nearness
        covariance[:-1, :-1] += (family[:, None] == family) * family_variance
        # The symmetric root treats the terms alike, whatever their order.
        values, vectors = np.linalg.eigh(covariance)
        return cls(np.append(mean, _NOISE_MEAN), vectors * np.sqrt(values) @ vectors.T)
