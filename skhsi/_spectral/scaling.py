"""Bring bands, or features made of them, to a common scale."""

import numpy as np

from skhsi._utils.typing import Floats


def band_scales(X: Floats) -> Floats:
    """Each column's standard deviation; a constant column gets that of the typical one."""
    sd = X.std(axis=0)
    varies = sd > 1e-12 * np.abs(X).max(axis=0)
    return np.where(varies, sd, np.median(sd[varies]) if varies.any() else np.abs(X).max() or 1.0)


def standardised(X: Floats) -> Floats:
    """Each column less its mean, over its scale."""
    return (X - X.mean(axis=0)) / band_scales(X)


def principal_axes(Z: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ZᵀZ that are more than rounding, and its eigenvectors as columns.

    Only the smaller of ZᵀZ and ZZᵀ is formed, which is several times quicker than an SVD.
    """
    wide = len(Z) < Z.shape[1]
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    kept = values > 1e-14 * max(values[-1], 0)
    values, vectors = values[kept], vectors[:, kept]
    return values, Z.T @ (vectors / np.sqrt(values)) if wide else vectors
