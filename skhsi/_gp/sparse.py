"""The sparse posterior, whose cost is linear in the number of samples.

Samples are independent given the noise-free values u of all tasks at m inducing rows, but each
keeps its exact M × M covariance (the partially independent training conditional of Quiñonero-
Candela and Rasmussen 2005). So gaps and correlated noise carry over, and the variance that u
cannot explain still widens the intervals. With K_uu = L Lᵀ and V = L⁻¹ K_uf,

    Σ ≈ VᵀV + Λ,   Λ = blockdiag(Σ − VᵀV),   A = I + V Λ⁻¹ Vᵀ.

The whitened inducing values L⁻¹ u have the posterior mean A⁻¹ V Λ⁻¹ z and the covariance A⁻¹. If
the kernels have a rank of m or less, as linear ones on few bands do, this is exact.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._gp.inputs import TrainingData
from skhsi._gp.likelihood import Dense, in_stacks
from skhsi._gp.objective import Hyperparameters
from skhsi._gp.plan import batch_rows
from skhsi._gp.posterior import Posterior, TrainingFit, restricted
from skhsi._utils.linalg import cholesky, inverted, times_lower
from skhsi._utils.typing import Floats, Ints
from skhsi._views.views import Support

_JITTER = 1e-10


def choose_inducing(grams: Iterable[Floats], B: Floats, most: int) -> Ints:
    """Pick rows one by one, each the least explained by those before: a pivoted Cholesky."""
    K: Any = 1 + sum(np.trace(b) * G for G, b in zip(grams, B, strict=False))
    _, pivots, rank, _ = lapack.dpstrf(K, tol=_JITTER * np.median(np.diag(K)))
    return pivots[: min(rank, most)] - 1


class _Batch(NamedTuple):
    """Some training rows, whitened by the R with RᵀR = Λ⁻¹. Gaps are zero in ``RV`` and ``Rz``."""

    rows: slice
    R: Floats  # Of shape (b, M, M).
    RV: Floats  # R Vᵀ, of shape (b, M, m M).
    Rz: Floats  # Of shape (b, M).


def sparse_posterior(
    support: Support,
    kernels: Sequence[Kernel],
    hyperparameters: Hyperparameters,
    data: TrainingData,
    added_noise: Floats,
    report: Callable[[str], None],
) -> tuple[Posterior, TrainingFit]:
    """Condition on all of ``data`` through the inducing rows in ``support``."""
    Z = hyperparameters.warp.forward(data.Y)
    (n, M), measured = Z.shape, ~np.isnan(Z)
    prior = _inducing_prior(support, kernels, hyperparameters)
    size = len(prior.cells)

    def batches() -> Iterator[_Batch]:
        for step, rows in enumerate(gen_batches(n, batch_rows(len(prior.alpha), M, len(kernels)))):
            if step % 20 == 0:
                report(f"Conditioning on sample {rows.start + 1:,} of {n:,}")
            cross, diagonals = support.kernels_with(kernels, data.X[rows])
            V = prior.explained(cross)
            total = prior.prior(diagonals) + added_noise[rows, :, None] * np.eye(M)
            unexplained = restricted(total - V @ V.transpose(0, 2, 1), measured[rows])
            R = np.linalg.inv(np.linalg.cholesky(unexplained))
            Rz = np.einsum("ist,it->is", R, np.nan_to_num(Z[rows]))
            yield _Batch(rows, R, (R * measured[rows, None, :]) @ V, Rz)

    # The first pass sums A, V Λ⁻¹ z, and the deviance −2 log p(z).
    A, projected, deviance = np.eye(size, order="F"), np.zeros(size), 0.0
    for rows, R, RV, Rz in batches():
        A = blas.dsyrk(1.0, RV[measured[rows]].T, 1.0, A, lower=True, overwrite_c=True)
        projected += np.tensordot(Rz, RV, 2)
        deviance += np.sum(Rz**2) - 2 * np.log(np.einsum("itt->it", R)).sum()
    A_root = inverted(cholesky(A.T))  # A⁻¹ = A_rootᵀ A_root.
    inducing_mean = A_root.T @ (A_root @ projected)
    deviance += measured.sum() * np.log(2 * np.pi) - projected @ inducing_mean
    deviance -= 2 * np.log(np.diag(A_root)).sum()

    # The second gives each row's part of Σ⁻¹ z and of Σ⁻¹ = Λ⁻¹ − Λ⁻¹ Vᵀ A⁻¹ V Λ⁻¹.
    alpha, precisions = np.empty((n, M)), np.empty((n, M, M))
    for rows, R, RV, Rz in batches():
        alpha[rows] = np.einsum("ist,is->it", R, Rz - RV @ inducing_mean)
        U = times_lower(A_root, RV)
        precisions[rows] = R.transpose(0, 2, 1) @ (np.eye(M) - U @ U.transpose(0, 2, 1)) @ R

    # The data explain Vᵀ (I − A⁻¹) V. Factorising it in reverse order keeps the root triangular.
    A = np.eye(size) * (1 + _JITTER) - A_root.T @ A_root
    root = np.asfortranarray(cholesky(A[::-1, ::-1])[::-1, ::-1].T @ prior.root)
    weights = (prior.root.T @ inducing_mean).reshape(M, -1).T
    fit = TrainingFit(Z, alpha, precisions, float(-deviance / 2), added_noise)
    return replace(prior, root=root, alpha=weights), fit


def _inducing_prior(
    support: Support, kernels: Sequence[Kernel], hyperparameters: Hyperparameters
) -> Posterior:
    """The process given u = 0. Its ``root`` is L⁻¹, so that its ``explained`` is Vᵀ."""
    B, mean_variance = hyperparameters.B, hyperparameters.mean_variance
    shape = len(support.features[0]), B.shape[1]
    solver, noiseless = Dense(np.ones(shape, dtype=bool)), np.concatenate([B[:-1], 0 * B[-1:]])
    grams = support.views.grams(kernels, support.features)
    K = solver.covariance(in_stacks(grams), noiseless, mean_variance)
    np.fill_diagonal(K, np.diag(K) * (1 + _JITTER) + _JITTER)
    return Posterior(B, mean_variance, solver.cells, inverted(cholesky(K)), np.zeros(shape))
