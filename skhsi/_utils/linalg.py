"""Factors and inverses of covariance matrices."""

import math
from itertools import pairwise

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack

from skhsi._utils.threads import blas_threads
from skhsi._utils.typing import Floats

_PANEL = 48
# SciPy's LAPACK holds Python's global lock, so threads cannot invert matrices side by side with it.
# Between these sizes a matrix is inverted by halves, with NumPy's products, which release the lock
# and are about as quick.
_LEAST_FOR_HALVES, _LEAST_FOR_LAPACK = 96, 1000


def cholesky(sigma: Floats) -> Floats:
    """The lower factor of a covariance matrix, of which the upper triangle is read."""
    diagonal = np.diag(sigma).copy()
    # Rounding can make a nearly noiseless Σ indefinite; the least jitter that mends it is used.
    for jitter in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
        np.fill_diagonal(sigma, diagonal * (1 + jitter))
        with blas_threads(len(sigma)):
            factor, failed = lapack.dpotrf(sigma.T, lower=True)
        if not failed:
            return factor
    raise LinAlgError("The covariance is not positive definite: a kernel is indefinite.")


def inverted(factor: Floats) -> Floats:
    """The inverse of a lower triangular matrix, which is overwritten."""
    if _LEAST_FOR_HALVES <= len(factor) < _LEAST_FOR_LAPACK:
        # [[A, 0], [C, D]]⁻¹ = [[A⁻¹, 0], [−D⁻¹ C A⁻¹, D⁻¹]]
        first, second = slice(len(factor) // 2), slice(len(factor) // 2, None)
        factor[first, first] = inverted(factor[first, first])
        factor[second, second] = inverted(factor[second, second])
        factor[second, first] = (
            factor[second, second] @ -factor[second, first] @ factor[first, first]
        )
        return factor
    with blas_threads(len(factor)):
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] if len(factor) else factor


def inverse(sigma: Floats) -> tuple[Floats, float]:
    """The inverse and the log determinant of a covariance, of which the upper triangle is read."""
    factor = cholesky(sigma)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    if len(sigma) < _LEAST_FOR_LAPACK:
        root = inverted(factor)
        return root.T @ root, log_determinant
    with blas_threads(len(sigma)):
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
    """L times each vector along the last axis. L is zero above its diagonal, and may be tall."""
    # Panels skip most of the zeros. SciPy's dtrmm would skip all, but keeps other threads waiting.
    (height, n), shape = L.shape, vectors.shape[:-1]
    flat, width = vectors.reshape(math.prod(shape), n), max(_PANEL, n // 12)
    product = np.empty((len(flat), height), flat.dtype)
    starts = range(0, max(n - width // 2, 1), width)
    for start, stop in pairwise([*starts, height]):
        np.matmul(flat[:, :stop], L[start:stop, :stop].T, out=product[:, start:stop])
    return product.reshape(*shape, height)


def lower_root(F: Floats) -> Floats:
    """A square, lower triangular L with LᵀL = FᵀF."""
    tall = np.pad(F, [(0, max(F.shape[1] - len(F), 0)), (0, 0)])
    return np.flip(np.linalg.qr(tall[:, ::-1], mode="r"))
