"""Corrections that act on each spectrum alone."""

import numpy as np
from scipy.optimize import isotonic_regression

from skhsi._spectral.pairs import row_squares
from skhsi._utils.typing import Floats


def standard_normal_variate(X: Floats) -> Floats:
    """Each row less its mean, over its standard deviation. A flat row becomes zero."""
    mean = X.mean(axis=1, keepdims=True)
    centred = X - mean
    sd = np.sqrt(row_squares(centred)[:, None] / X.shape[1])
    centred /= np.where(sd <= 450 * np.finfo(sd.dtype).eps * np.abs(mean), np.inf, sd)
    return centred


def continuum(X: Floats, wavelengths: Floats) -> Floats:
    """Each row's upper convex hull, at wavelengths that may be in any order and may repeat."""
    order = np.argsort(wavelengths, kind="stable")
    knots, starts, knot_of_band = np.unique(
        wavelengths[order], return_index=True, return_inverse=True
    )
    peaks = np.maximum.reduceat(X[:, order], starts, axis=1)
    steps = np.diff(knots)
    hull = peaks.copy()
    if not len(steps):
        return hull[:, knot_of_band]
    # The hull's slopes are the closest falling sequence to the spectrum's own.
    for row, slopes in zip(hull, np.diff(peaks, axis=1) / steps, strict=True):
        corners = isotonic_regression(slopes, weights=steps, increasing=False).blocks
        row[:] = np.interp(knots, knots[corners], row[corners])
    return hull[:, knot_of_band[np.argsort(order)]]
