"""95% confidence intervals from a random sample within each class of a map.

An estimate ± 1.96 standard errors is too narrow for a rare class: a large stratum in whose sample
the class was not met adds nothing to the standard error, yet may hold much of it. So each share of
a stratum gets its Jeffreys interval, and these are combined by the method of variance estimates
recovery (MOVER; Zou, Huang and Zhang 2009).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from skhsi._utils.typing import Floats, Ints

_TAIL = 0.025


class StratifiedIntervals(NamedTuple):
    """The lower and the upper limit lie along the last axis."""

    areas: Floats
    overall: Floats
    producers: Floats
    users: Floats


def stratified_intervals(counts: Ints, mapped_area: Floats) -> StratifiedIntervals:
    """``counts`` is by [reference, mapped]."""
    sizes = counts.sum(axis=0)
    shares = counts / np.maximum(sizes, 1)
    low, high = (betaincinv(counts + 0.5, sizes - counts + 0.5, p) for p in (_TAIL, 1 - _TAIL))
    limits = np.array([np.where(counts == 0, 0, low), shares, np.where(counts == sizes, 1, high)])
    cells = limits * mapped_area
    right = cells.diagonal(axis1=1, axis2=2)
    omitted = _summed(cells * (1 - np.eye(len(sizes))))
    areas = _summed(cells)
    producers = np.column_stack([_least_share(right, omitted), 1 - _least_share(omitted, right)])
    return StratifiedIntervals(
        areas=areas[::2].T,
        overall=_summed(right)[::2] / mapped_area.sum(),
        producers=np.where(areas[1, :, None] > 0, producers, np.nan),
        users=np.where(sizes[:, None] > 0, limits[::2].diagonal(axis1=1, axis2=2).T, np.nan),
    )


def _summed(terms: Floats) -> Floats:
    """The lower limit, estimate and upper limit of a sum, from those of its independent terms."""
    below, above = np.linalg.norm(np.diff(terms, axis=0), axis=-1)
    total = terms[1].sum(axis=-1)
    return np.array([np.maximum(total - below, 0), total, total + above])


def _least_share(part: Floats, rest: Floats) -> Floats:
    """The lower limit of a / (a + b), from the ratio r at which that of a − r b is zero."""
    (a_low, a, _), (_, b, b_high) = part, rest
    numerator = a_low * (2 * a - a_low)
    discriminant = (a * b) ** 2 - numerator * b_high * (2 * b - b_high)
    whole = numerator + a * b + np.sqrt(np.maximum(discriminant, 0))
    return numerator / np.where(whole > 0, whole, 1)
