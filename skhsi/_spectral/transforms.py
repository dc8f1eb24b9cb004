"""Standard operations on spectra: corrections, smoothing, scaling and principal axes."""

from typing import Literal

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import isotonic_regression

from skhsi._utils.pairs import row_squares
from skhsi._utils.typing import Floats


def standard_normal_variate(X: Floats) -> Floats:
    """(x − mean) / sd for each row x. A flat row becomes zero."""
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


_LEAST_REACH_FOR_FFT = 24


def gaussian_reach(sigma: float) -> int:
    """How many bands the Gaussian filter reaches to each side."""
    return int(4 * sigma + 0.5)


def smoothed(F: Floats, sigma: float, beyond: Literal["edge", "constant"]) -> Floats:
    """Smooth each row by a Gaussian filter of ``sigma`` bands.

    ``beyond`` says how a row is extended: by its end values ("edge") or by zeros ("constant").
    """
    if (reach := gaussian_reach(sigma)) < _LEAST_REACH_FOR_FFT:
        return gaussian_filter1d(F, sigma, axis=1, mode="nearest" if beyond == "edge" else beyond)
    padded = np.pad(F, [(0, 0), (reach, reach)], beyond)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    size = fft.next_fast_len(padded.shape[1], real=True)
    spectrum = fft.rfft(padded, size) * fft.rfft((weights / weights.sum()).astype(F.dtype), size)
    return fft.irfft(spectrum, size)[:, 2 * reach : padded.shape[1]]


def band_scales(X: Floats) -> Floats:
    """Each column's standard deviation; a constant column gets that of the typical one."""
    sd = X.std(axis=0)
    varies = sd > 1e-12 * np.abs(X).max(axis=0)
    return np.where(varies, sd, np.median(sd[varies]) if varies.any() else np.abs(X).max() or 1.0)


def standardised(X: Floats) -> Floats:
    """(x − mean) / sd for each column x, with the sd of :func:`band_scales`."""
    return (X - X.mean(axis=0)) / band_scales(X)


def principal_axes(Z: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ZᵀZ that exceed rounding error, and their eigenvectors as columns.

    Only the smaller of ZᵀZ and ZZᵀ is formed, which is several times quicker than an SVD.
    """
    wide = len(Z) < Z.shape[1]
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    kept = values > 1e-14 * max(values[-1], 0)
    values, vectors = values[kept], vectors[:, kept]
    return values, Z.T @ (vectors / np.sqrt(values)) if wide else vectors
