"""How unlike each band is to each other band, over the training pixels."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.spatial.distance import pdist, squareform

from skhsi._spectral.pairs import Pairs
from skhsi._utils.typing import Floats

Proximity: TypeAlias = str | Callable[[Floats, Floats], float]


def _bhattacharyya(bands: Floats) -> Floats:
    """The distance between normal distributions fitted to the values of each band."""
    mean, variance = bands.mean(axis=1), bands.var(axis=1)
    # A constant band would be infinitely far from every other.
    variance = np.maximum(variance, 1e-6 * variance.mean() or 1.0)
    total = variance[:, None] + variance
    spread = np.sqrt(variance)
    distance = (mean[:, None] - mean) ** 2 / (4 * total)
    return distance + np.log1p((spread[:, None] - spread) ** 2 / (2 * np.outer(spread, spread))) / 2


_NAMED: dict[str, Callable[[Floats], Floats]] = {
    "sqeuclidean": lambda bands: Pairs(bands).squared_distance,
    "correlation": lambda bands: Pairs(bands).correlation_distance,
    "spectral_angle": lambda bands: Pairs(bands).angle,
    "bhattacharyya": _bhattacharyya,
    "jeffries_matusita": lambda bands: -2 * np.expm1(-_bhattacharyya(bands)),
}


def dissimilarity(X: Floats, proximity: Proximity | Sequence[Proximity]) -> Floats:
    """The dissimilarity of the columns of ``X``, of shape (n_bands, n_bands).

    Several proximities are each scaled to a mean of one, so that units do not count, and
    then averaged.
    """
    if isinstance(proximity, list | tuple) and proximity:
        parts = [dissimilarity(X, item) for item in proximity]
        return np.mean([part / (part.mean() or 1.0) for part in parts], axis=0)
    if callable(proximity):
        matrix = squareform(pdist(X.T.copy(), proximity))
    elif isinstance(proximity, str) and proximity in _NAMED:
        matrix = _NAMED[proximity](X.T)
    else:
        raise ValueError(
            f"proximity must be one of {list(_NAMED)}, a function of two bands, or a list of "
            f"these; got {proximity!r}."
        )
    if not np.isfinite(matrix).all() or matrix.min() < -1e-12 * max(matrix.max(), 1):
        raise ValueError(f"proximity {proximity!r} gives negative, NaN or infinite values.")
    return np.maximum(matrix, 0)
