"""Factors and inverses of covariance matrices."""

import math

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack

from skhsi._utils.typing import Floats

_PANEL = 64


def cholesky(sigma: Floats) -> Floats:
    """The lower factor of a covariance matrix, of which the upper triangle is read."""
    diagonal = np.diag(sigma).copy()
    # Rounding can make a nearly noiseless Σ indefinite; the least jitter that mends it is used.
    for jitter in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
        np.fill_diagonal(sigma, diagonal * (1 + jitter))
        factor, failed = lapack.dpotrf(sigma.T, lower=True)
        if not failed:
            return factor
    raise LinAlgError("The covariance is not positive definite: a kernel is indefinite.")


def inverted(factor: Floats) -> Floats:
    """The inverse of a lower triangular matrix, which is overwritten."""
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] if len(factor) else factor


def inverse(sigma: Floats) -> tuple[Floats, float]:
    """The inverse and the log determinant of a covariance, of which the upper triangle is read."""
    factor = cholesky(sigma)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    half = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    half.flat[:: len(half) + 1] /= 2
    return half + half.T, log_determinant


def correlated(covariance: Floats, count: int, rng: np.random.RandomState) -> Floats:
    """Gaussian draws, of shape (count, n). The covariance may be singular, and is overwritten."""
    factor, pivots, rank, _ = lapack.dpstrf(covariance.T, lower=True, overwrite_a=True)
    draws = rng.standard_normal((count, len(factor)))
    draws[:, rank:] = 0
    return blas.dtrmm(1.0, factor, draws.T, lower=True, overwrite_b=True)[np.argsort(pivots)].T


def times_lower(L: Floats, vectors: Floats) -> Floats:
    """A lower triangular L times each vector along the last axis."""
    # Panels skip most of the zeros. SciPy's dtrmm would skip all, but keeps other threads waiting.
    flat = vectors.reshape(math.prod(vectors.shape[:-1]), len(L))
    product, width = np.empty_like(flat), max(_PANEL, len(L) // 12)
    for stop in range(len(L), 0, -width):
        panel = slice(max(stop - width, 0), stop)
        np.matmul(flat[:, :stop], L[panel, :stop].T, out=product[:, panel])
    return product.reshape(vectors.shape)


def lower_root(F: Floats) -> Floats:
    """A square, lower triangular L with LᵀL = FᵀF."""
    tall = np.pad(F, [(0, max(F.shape[1] - len(F), 0)), (0, 0)])
    return np.flip(np.linalg.qr(tall[:, ::-1], mode="r"))
