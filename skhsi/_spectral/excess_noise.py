"""How much noisier a scene is than the training spectra."""

import numpy as np
from scipy.ndimage import median_filter

from skhsi._utils.typing import Floats

_ORDER = 4
_GAIN = 70  # A fourth difference multiplies white noise's variance by 1 + 16 + 36 + 16 + 1.
_LEAST = 20  # Spectra, and bands.


def excess_noise(spectra: Floats, training_factors: Floats) -> Floats:
    """The variance, in each band, of the white noise that ``spectra`` have and training lacks.

    Spectra are smooth, so what varies in their fourth differences is mostly noise.
    ``training_factors`` are rows F, at the same bands, such that FᵀF is the training covariance.
    """
    if min(spectra.shape) < _LEAST:
        return np.zeros(spectra.shape[1])
    found = np.diff(spectra, _ORDER).var(axis=0)
    expected = (np.diff(training_factors, _ORDER) ** 2).sum(axis=0)
    # The median passes over edges and gaps; the factor 2 over what sampling alone would give.
    found, expected = (median_filter(v, 15, mode="mirror") for v in (found, expected))
    return np.pad(np.maximum(found - 2 * expected, 0) / _GAIN, _ORDER // 2, mode="edge")
