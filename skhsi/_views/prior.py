"""What is believed of the terms' variances before any label is seen."""

from typing import NamedTuple

import numpy as np

from skhsi._utils.typing import Floats, Ints

# Standard deviations of the parts of a log variance, chosen to predict well on many real tables.
_SD_ALL = 1.8  # Shared by all terms: how much signal there is.
_SD_TERM = 2.4  # Of a term that is not cut into windows.
_SD_FAMILY, _SD_WINDOW = 0.9, 0.5  # Shared by the windows of one term; a window's own.
_SD_REGION = 1.8  # Shared by the windows of any term that lie close together.
_REGION = 0.08  # How close, as a share of the spectrum.
_NOISE_MEAN, _SD_NOISE = -1.8, 1.8


class TermPrior(NamedTuple):
    """The log variances of the Q terms and, last, the noise are ``mean + root @ normal draws``.

    They are those of kernels of unit spread, for a task of unit variance.
    """

    mean: Floats
    root: Floats

    @classmethod
    def of(cls, mean: Floats, family: Ints, position: Floats) -> "TermPrior":
        """For terms with these means. A window has its term's ``family``, and its centre's
        ``position`` between 0 and 1; that of any other term is NaN.
        """
        is_window = ~np.isnan(position)
        near = np.nan_to_num(np.exp(-np.abs(position[:, None] - position) / _REGION))
        covariance = np.diag(np.append(is_window * _SD_WINDOW**2, _SD_NOISE**2))
        covariance[:-1, :-1] += _SD_ALL**2 + _SD_REGION**2 * near
        own = np.where(is_window, _SD_FAMILY, _SD_TERM) ** 2
        covariance[:-1, :-1] += (family[:, None] == family) * own
        # The symmetric root treats the terms alike, whatever their order.
        values, vectors = np.linalg.eigh(covariance)
        return cls(np.append(mean, _NOISE_MEAN), vectors * np.sqrt(values) @ vectors.T)
