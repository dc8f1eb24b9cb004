"""The sensor noise of each band, estimated from the spectra alone."""

import numpy as np
from scipy import linalg

from skhsi._solvers.bands.features import mean_and_scale
from skhsi._utils.typing import Floats

_COMPONENTS = 4


def noise_variance(X: Floats) -> Floats:
    """The variance of each band's noise, of shape (n_bands,).

    Once the leading principal components are gone, the signal left is smooth along the bands and
    the noise is not, so half the variance of a difference of neighbours estimates it. A band takes
    the lesser of its two differences, so that a noisy neighbour does not count against it.
    """
    n_samples, n_bands = X.shape
    mean, scale = mean_and_scale(X)
    Z = (X - mean) / scale
    variance = Z.var(axis=0) * scale**2
    if n_bands == 1:
        return variance
    if rank := min(_COMPONENTS, n_samples // 4, n_bands // 3):
        tall = Z if n_samples >= n_bands else Z.T
        size = tall.shape[1]
        axes = linalg.eigh(tall.T @ tall, subset_by_index=[size - rank, size - 1])[1]
        tall -= tall @ axes @ axes.T
    steps = np.pad(np.diff(Z * scale, axis=1).var(axis=0) / 2, 1, mode="edge")
    return np.minimum(np.minimum(steps[:-1], steps[1:]), variance)
