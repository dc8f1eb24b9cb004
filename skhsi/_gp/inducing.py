"""The sparse posterior, whose cost is linear in the number of samples.

Samples are independent given the noise-free values u of all tasks at m inducing rows, but each
keeps its exact M × M covariance (the partially independent training conditional of Quiñonero-
Candela and Rasmussen 2005). So gaps and correlated noise carry over, and the variance that u
cannot explain still widens the intervals. With K_uu = L Lᵀ and V = L⁻¹ K_uf,

    Σ ≈ VᵀV + Λ,   Λ = blockdiag(Σ − VᵀV),   A = I + V Λ⁻¹ Vᵀ.

If the kernels have a rank of m or less, as linear ones on few bands do, this is Woodbury's
identity, and exact.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from skhsi._gp.likelihood import Dense, in_stacks
from skhsi._gp.posterior import Posterior, TrainingFit, among
from skhsi._utils.linalg import cholesky, inverted, times_lower
from skhsi._utils.typing import Floats, Ints

#: Some training rows, each kernel between them and the inducing rows, and each one's diagonal.
Batch = tuple[slice, list[Floats], list[Floats]]

_JITTER = 1e-10


def choose_inducing(grams: Iterable[Floats], B: Floats, most: int) -> Ints:
    """Pick rows one by one, each the least explained by those before: a pivoted Cholesky."""
    K: Any = 1 + sum(np.trace(b) * G for G, b in zip(grams, B, strict=False))
    _, pivots, rank, _ = lapack.dpstrf(K, tol=_JITTER * np.median(np.diag(K)))
    return pivots[: min(rank, most)] - 1


def sparse_posterior(
    grams: Iterable[Floats],
    n_inducing: int,
    B: Floats,
    mean_variance: float,
    Z: Floats,
    added_noise: Floats,
    batches: Callable[[], Iterable[Batch]],
) -> tuple[Posterior, TrainingFit]:
    """Condition on Z through the inducing rows, whose kernel matrices are ``grams``.

    ``batches`` goes through the training rows, and is called twice.
    """
    (n, M), observed = Z.shape, ~np.isnan(Z)
    prior = _inducing_prior(grams, n_inducing, B, mean_variance)
    size = len(prior.cells)

    def whitened() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """For each batch, R with RᵀR = Λ⁻¹, then R Vᵀ and R z."""
        for rows, cross, diagonals in batches():
            V = prior.explained(cross)
            total = prior.prior(diagonals) + added_noise[rows, :, None] * np.eye(M)
            unexplained = among(total - V @ V.transpose(0, 2, 1), observed[rows])
            R = np.linalg.inv(np.linalg.cholesky(unexplained))
            z = np.einsum("ist,it->is", R, np.nan_to_num(Z[rows]))
            yield rows, R, (R * observed[rows, None, :]) @ V, z

    A, projected, twice_negative = np.eye(size, order="F"), np.zeros(size), 0.0
    for rows, R, W, z in whitened():
        A = blas.dsyrk(1.0, W[observed[rows]].T, 1.0, A, lower=True, overwrite_c=True)
        projected += np.tensordot(z, W, 2)
        twice_negative += np.sum(z**2) - 2 * np.log(np.einsum("itt->it", R)).sum()
    A_root = inverted(cholesky(A.T))  # A⁻¹ = A_rootᵀ A_root.
    weights = A_root.T @ (A_root @ projected)
    twice_negative += observed.sum() * np.log(2 * np.pi) - projected @ weights
    twice_negative -= 2 * np.log(np.diag(A_root)).sum()

    residuals, precisions = np.empty((n, M)), np.empty((n, M, M))
    for rows, R, W, z in whitened():
        residuals[rows] = np.einsum("ist,is->it", R, z - W @ weights)
        U = times_lower(A_root, W)
        precisions[rows] = R.transpose(0, 2, 1) @ (np.eye(M) - U @ U.transpose(0, 2, 1)) @ R

    # The data explain Vᵀ (I − A⁻¹) V. Factorising it in reverse keeps the root triangular.
    A = np.eye(size) * (1 + _JITTER) - A_root.T @ A_root
    root = np.asfortranarray(cholesky(A[::-1, ::-1])[::-1, ::-1].T @ prior.root)
    alpha = (prior.root.T @ weights).reshape(M, -1).T
    fit = TrainingFit(Z, residuals, precisions, float(-twice_negative / 2), added_noise)
    return replace(prior, root=root, alpha=alpha), fit


def _inducing_prior(grams: Iterable[Floats], m: int, B: Floats, mean_variance: float) -> Posterior:
    """The process given u = 0, so that its ``explained`` is V."""
    shape = m, B.shape[1]
    solver = Dense(np.ones(shape, dtype=bool))
    K = solver.covariance(in_stacks(grams), np.concatenate([B[:-1], 0 * B[-1:]]), mean_variance)
    np.fill_diagonal(K, np.diag(K) * (1 + _JITTER) + _JITTER)
    return Posterior(B, mean_variance, solver.cells, inverted(cholesky(K)), np.zeros(shape))
