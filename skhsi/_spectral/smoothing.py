"""Gaussian smoothing along the bands, in a time that does not grow with its width."""

from typing import Literal

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from skhsi._utils.typing import Floats

_LEAST_REACH_FOR_FFT = 24


def gaussian_reach(sigma: float) -> int:
    """The bands to each side at which the Gaussian is cut off."""
    return int(4 * sigma + 0.5)


def smoothed(F: Floats, sigma: float, beyond: Literal["edge", "constant"]) -> Floats:
    """Each row, taken to go on ``beyond`` its ends with its last value or with zero."""
    if (reach := gaussian_reach(sigma)) < _LEAST_REACH_FOR_FFT:
        return gaussian_filter1d(F, sigma, axis=1, mode="nearest" if beyond == "edge" else beyond)
    padded = np.pad(F, [(0, 0), (reach, reach)], beyond)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    size = fft.next_fast_len(padded.shape[1], real=True)
    spectrum = fft.rfft(padded, size) * fft.rfft(weights / weights.sum(), size)
    return fft.irfft(spectrum, size)[:, 2 * reach : padded.shape[1]]
