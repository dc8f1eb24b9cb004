"""Estimates from a random sample within each class of a map.

The equations are numbered as in Olofsson et al. (2014), Remote Sensing of Environment 148, 42–57.
"""

from typing import NamedTuple

import numpy as np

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
