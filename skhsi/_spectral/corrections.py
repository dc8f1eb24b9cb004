"""Corrections that act on each spectrum alone."""

import numpy as np
from scipy.optimize import isotonic_regression

from skhsi._utils.typing import Floats


def standard_normal_variate(X: Floats) -> Floats:
    """Each row less its mean, over its standard deviation. A flat row becomes zero."""
    sd = X.std(axis=1, keepdims=True)
    flat = sd <= 1e-13 * np.abs(X).max(axis=1, keepdims=True)
    return (X - X.mean(axis=1, keepdims=True)) / np.where(flat, np.inf, sd)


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
