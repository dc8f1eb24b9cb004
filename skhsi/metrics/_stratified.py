"""Estimates from a random sample within each class of a map.

The equations are numbered as in Olofsson et al. (2014), Remote Sensing of Environment 148, 42–57.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from skhsi._utils.typing import Floats, Ints


class StratifiedEstimates(NamedTuple):
    """Shares of the map by [reference, mapped], the classes' areas, and standard errors."""

    proportions: Floats
    areas: Floats
    area_errors: Floats
    overall_error: float
    producers_errors: Floats
    users_errors: Floats


def stratified_estimates(counts: Ints, mapped_area: Floats) -> StratifiedEstimates:
    """``counts`` is by [reference, mapped]. A class with an area has at least two samples."""
    total, sizes = mapped_area.sum(), counts.sum(axis=0)
    weights, shares = mapped_area / total, counts / np.maximum(sizes, 1)
    share_variances = shares * (1 - shares) / np.maximum(sizes - 1, 1)
    proportions, variances = weights * shares, weights**2 * share_variances  # Eq. 4.
    reference = proportions.sum(axis=1)  # Eq. 9.
    right = variances.diagonal()
    omitted = (variances - np.diag(right)).sum(axis=1)
    present = np.where(reference > 0, reference, np.nan)
    found = proportions.diagonal() / present
    return StratifiedEstimates(
        proportions,
        areas=total * reference,
        area_errors=total * np.sqrt(right + omitted),  # Eqs. 10 and 11.
        overall_error=float(np.sqrt(right.sum())),  # Eq. 5.
        producers_errors=np.sqrt((1 - found) ** 2 * right + found**2 * omitted) / present,  # Eq. 7.
        users_errors=np.where(sizes > 0, np.sqrt(share_variances.diagonal()), np.nan),  # Eq. 6.
    )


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
