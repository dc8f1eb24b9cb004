"""The partition of bands into contiguous groups of least dissimilarity, and the groups' features.

A group costs the sum of its pairs' dissimilarities divided by its size. For squared Euclidean
distance, that is the squared error of replacing its bands by their mean.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg
from scipy.spatial.distance import pdist, squareform

from skhsi._spectral.noise import noise_variance, running_median
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats, Ints

_GAP_IN_STEPS = 2.5  # A step this many times the usual one is a gap in the wavelengths.
_MAX_AUTOMATIC_GROUPS = 50
_SHRINKAGE = 1e-3  # Of the scatter within classes, when there are many samples for each band.


def stretches(wavelengths: Floats, max_gap: float | None) -> Ints:
    """Number the runs of bands that no gap interrupts, giving each band its run's number.

    Without ``max_gap``, a gap is a step much longer than those around it, whatever the unit. The
    direction is ignored, so the short step back between overlapping detectors is no gap.
    """
    steps = np.abs(np.diff(wavelengths))
    limit: float | Floats = np.inf if max_gap is None else max_gap
    if max_gap is None and steps.any():
        nearby = running_median(steps, size=9)
        limit = _GAP_IN_STEPS * np.maximum(nearby, np.median(steps[steps > 0]))
    return np.concatenate([[0], np.cumsum(steps > limit)])


def partition(
    dissimilarity: Floats,
    stretch: Ints,
    n_groups: int | None,
    min_size: int | None,
    max_size: int | None,
) -> Ints:
    """The group of each band in the best partition, numbered in band order.

    No group spans two values of ``stretch``. ``n_groups`` and ``min_size`` are chosen automatically
    if they are None.
    """
    n_bands, lengths = len(stretch), np.bincount(stretch)
    max_size = min(max_size or n_bands, n_bands)
    if min_size is None:
        smallest = np.minimum(_automatic_min_size(lengths, n_groups, max_size), lengths)
    else:
        smallest = np.full_like(lengths, min_size)
    counts = _possible_counts(lengths, smallest, max_size)
    if not counts or (n_groups is not None and n_groups not in counts):
        raise ValueError(
            f"Cannot split {n_bands} bands into {n_groups or 'any number of'} groups of "
            f"{smallest.min()} to {max_size} bands"
            + (f" without crossing the {len(lengths) - 1} wavelength gap(s)" if stretch[-1] else "")
            + (f": n_groups must be from {counts[0]} to {counts[-1]}." if counts else ".")
        )
    most = n_groups or max(counts[0], min(counts[-1], n_bands // 2, _MAX_AUTOMATIC_GROUPS))
    totals, starts = _best_partitions(_costs(dissimilarity, stretch, smallest, max_size), most)
    labels = np.empty(n_bands, dtype=np.intp)
    stop = n_bands
    for group in reversed(range(n_groups or _automatic_count(totals, n_bands))):
        start = starts[group, stop - 1]
        labels[start:stop] = group
        stop = start
    return labels


def _possible_counts(lengths: Ints, smallest: Ints, max_size: int) -> range:
    """The numbers of groups into which stretches of these lengths can be cut."""
    fewest, most = -(-lengths // max_size), lengths // smallest
    return range(fewest.sum(), most.sum() + 1) if (fewest <= most).all() else range(0)


def _automatic_min_size(lengths: Ints, n_groups: int | None, max_size: int) -> int:
    """The fewest bands in a group. Without such a floor, each noisy band would take a group."""
    n_bands = int(lengths.sum())
    if n_groups:
        wanted = round(n_bands / n_groups / 3)
    else:
        wanted = max(min(3, n_bands // 10), n_bands // 40)
    for size in range(wanted, 1, -1):
        counts = _possible_counts(lengths, np.minimum(size, lengths), max_size)
        if counts and (n_groups is None or n_groups in counts):
            return size
    return 1


def _costs(dissimilarity: Floats, stretch: Ints, smallest: Ints, max_size: int) -> Floats:
    """The cost of each group by its [last, first] band, infinite where it is not allowed."""
    # Sum over the pairs within each group, by additions only. Differences of running totals would
    # lose a small group's cost to rounding.
    up_to_last = np.tril(dissimilarity, -1).cumsum(axis=0)
    within = up_to_last[:, ::-1].cumsum(axis=1)[:, ::-1]
    band = np.arange(len(stretch))
    size = band[:, None] - band + 1
    allowed = (size >= smallest[stretch]) & (size <= max_size) & (stretch[:, None] == stretch)
    return np.divide(within, size, out=np.full(size.shape, np.inf), where=allowed)


def _best_partitions(costs: Floats, most: int) -> tuple[Floats, Ints]:
    """Dynamic programming over 1 to ``most`` groups.

    Returns the least cost of all bands for each count, and by [count − 1, band] where the last
    group starts in the best partition that ends at that band.
    """
    n_bands = len(costs)
    totals, starts = np.empty(most), np.empty((most, n_bands), dtype=np.intp)
    before = np.full(n_bands + 1, np.inf)  # The least cost of the bands before each one.
    before[0] = 0
    for count in range(most):
        candidates = costs + before[:-1]
        starts[count] = candidates.argmin(axis=1)
        before[0], before[1:] = np.inf, candidates[np.arange(n_bands), starts[count]]
        totals[count] = before[-1]
    return totals, starts


def _automatic_count(totals: Floats, n_bands: int) -> int:
    """The number k of groups that minimises log(cost_k / (n_bands − k)) + penalty · k.

    A further group must thus lower the cost per merged band by a share of ``penalty``.
    """
    penalty = max(0.01, 2 / n_bands)  # Splitting mere noise gains less than 2 / n_bands.
    counts = np.arange(1, len(totals) + 1)
    rounding = 1e-6 * totals[np.isfinite(totals)].max() or 1.0
    residual = np.maximum(totals, rounding) / np.maximum(n_bands - counts, 1)
    return int(counts[np.argmin(np.log(residual) + penalty * counts)])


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

    Several proximities are each scaled to a mean of one, so that their units do not matter,
    and then averaged.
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


FEATURES = ("mean", "weighted_mean", "noise_weighted_mean", "discriminant")


class Grouping(NamedTuple):
    """The group of each band, and each group's feature as weights of shape (n_groups, n_bands)."""

    labels: Ints
    components: Floats


def group_bands(
    X: Floats,
    n_groups: int | None,
    proximity: Proximity | Sequence[Proximity],
    feature: str,
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    stretch: Ints | None = None,
    classes: Ints | None = None,
) -> Grouping:
    """Group the bands of ``X`` as :class:`~skhsi.BandGroupTransformer` describes.

    ``stretch`` comes from :func:`stretches`. The discriminant needs ``classes``, numbered from 0.
    """
    n_bands, dissimilarities = X.shape[1], dissimilarity(X, proximity)
    stretch = np.zeros(n_bands, dtype=np.intp) if stretch is None else stretch
    labels = partition(dissimilarities, stretch, n_groups, min_size, max_size)
    weight = _inverse_noise(X) if feature == "noise_weighted_mean" else np.ones(n_bands)
    components = np.zeros((labels[-1] + 1, n_bands))
    for group, component in enumerate(components):
        bands = slice(*np.searchsorted(labels, [group, group + 1]))
        if feature == "discriminant" and classes is not None:
            component[bands] = discriminant_direction(X[:, bands], classes)
        elif feature == "weighted_mean":
            component[bands] = representative_weights(dissimilarities[bands, bands])
        else:
            component[bands] = weight[bands] / weight[bands].sum()
    return Grouping(labels, components)


def _inverse_noise(X: Floats) -> Floats:
    """The inverse of each band's noise variance, up to 1,000 times that of the median band."""
    noise = noise_variance(X)
    typical = np.median(noise[noise > 0]) if noise.any() else 1.0
    # A band that never varies would otherwise pass for the cleanest and take all the weight.
    return np.where(np.ptp(X, axis=0) > 0, 1, 1e-9) / np.maximum(noise, 1e-3 * typical)


def representative_weights(dissimilarity: Floats) -> Floats:
    """Weights that sum to one, inverse to each band's dissimilarity to the rest of its group."""
    distance = dissimilarity.sum(axis=1)
    weights = 1 / np.maximum(distance, 1e-12 * distance.max() or 1.0)
    return weights / weights.sum()


def discriminant_direction(X: Floats, y: Ints) -> Floats:
    """Fisher's unit direction of greatest scatter between classes over scatter within them.

    The scatter within classes is shrunk towards the identity, more strongly when there are few
    samples for each band. If the class means do not differ, the bands get equal weights.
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
    _, vectors = linalg.eigh(between, within + ridge * np.eye(n_bands), subset_by_index=top)
    direction = vectors[:, 0] / linalg.norm(vectors)
    return direction * np.sign(direction[np.abs(direction).argmax()])  # Its largest is positive.
