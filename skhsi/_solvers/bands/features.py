"""One feature for each group of bands, as a linear combination of them."""

import numpy as np
from scipy import linalg

from skhsi._utils.typing import Floats, Ints

_SHRINKAGE = 1e-3


def representative_weights(dissimilarity: Floats) -> Floats:
    """Weights that sum to one, inverse to each band's dissimilarity to the rest of its group."""
    distance = dissimilarity.sum(axis=1)
    weights = 1 / np.maximum(distance, 1e-12 * distance.max() or 1.0)
    return weights / weights.sum()


def discriminant_direction(X: Floats, y: Ints) -> Floats:
    """Fisher's unit direction of greatest scatter between classes over scatter within them.

    The scatter within is shrunk towards a sphere, the more so the fewer samples there are for
    each band. Bands that tell no classes apart get equal weights.
    """
    n_samples, n_bands = X.shape
    X = X - X.mean(axis=0)
    counts = np.bincount(y)
    means = np.array([X[y == label].mean(axis=0) for label in range(len(counts))])
    residuals = X - means[y]
    between, within = (means.T * counts) @ means, residuals.T @ residuals
    if np.trace(between) <= 1e-20 * np.trace(within):
        return np.full(n_bands, n_bands**-0.5)
    ridge = (_SHRINKAGE * np.trace(within) + 1e-12 * np.trace(between)) / n_bands
    ridge *= 1 + 100 * n_bands / n_samples
    top = [n_bands - 1, n_bands - 1]
    direction = linalg.eigh(between, within + ridge * np.eye(n_bands), subset_by_index=top)[1][:, 0]
    return direction / linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])
