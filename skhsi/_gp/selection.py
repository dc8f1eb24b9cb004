"""Which samples to measure next."""

import numpy as np

from skhsi._utils.typing import Floats, Ints


def most_informative(covariance: Floats, weight: Floats, count: int) -> Ints:
    """Pick rows one by one, each to remove the most variance from the others.

    Measuring row c lowers the variance of row j by C_jc² / C_cc, whatever the result, so a whole
    batch can be planned ahead. Its own variance is left out, or noise alone would attract a pick.

    Parameters
    ----------
    covariance : ndarray of shape (n, n)
        Of a measurement on each candidate. It is overwritten.
    weight : ndarray of shape (n,)
        How much each row's variance counts.
    count : int
    """
    chosen: list[int] = []
    for _ in range(count):
        variance = np.maximum(np.diag(covariance), 1e-12)
        drop = np.einsum("j,jc,jc->c", weight, covariance, covariance) / variance
        drop -= weight * variance
        drop[chosen] = -np.inf
        best = int(np.argmax(drop))
        chosen.append(best)
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.array(chosen, dtype=np.intp)
