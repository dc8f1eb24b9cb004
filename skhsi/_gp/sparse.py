"""The sparse posterior, whose cost is linear in the number of samples.

Samples are independent given the noise-free values u of all tasks at m inducing rows, but each
keeps its exact M × M covariance (the partially independent training conditional of Quiñonero-
Candela and Rasmussen 2005). So gaps and correlated noise carry over, and the variance that u
cannot explain still widens the intervals. With K_uu = L Lᵀ and V = L⁻¹ K_uf,

    Σ ≈ VᵀV + Λ,   Λ = blockdiag(Σ − VᵀV),   A = I + V Λ⁻¹ Vᵀ.

The whitened inducing values L⁻¹ u have the posterior mean A⁻¹ V Λ⁻¹ z and the covariance A⁻¹. If
the kernels have a rank of m or less, as linear ones on few bands do, this is exact.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._gp.inputs import TrainingData
from skhsi._gp.likelihood import Dense, in_stacks
from skhsi._gp.network import Candidate, Network
from skhsi._gp.objective import Hyperparameters
from skhsi._gp.observations import Observations
from skhsi._gp.plan import batch_rows
from skhsi._gp.posterior import Posterior, TrainingFit, restricted
from skhsi._utils.linalg import cholesky, inverted, times_lower
from skhsi._utils.typing import Floats, Ints
from skhsi._views.grams import summed_gram
from skhsi._views.views import Support

_JITTER = 1e-10


def choose_inducing(offered: Support, kernels: Sequence[Kernel], B: Floats, most: int) -> Ints:
    """Pick rows one by one, each the least explained by those before: a pivoted Cholesky."""
    variances = [np.trace(own) for own in B[:-1]]
    K = 1 + summed_gram(kernels, variances, offered.views.per_term(offered.features))
    _, pivots, rank, _ = lapack.dpstrf(K, tol=_JITTER * np.median(np.diag(K)))
    return pivots[: min(rank, most)] - 1


class _Batch(NamedTuple):
    """Some training rows, and the R with RᵀR = Λ⁻¹ that whitens them."""

    rows: Ints
    R: Floats  # Of shape (b, M, M), and the identity at the gaps.
    RV: Floats  # R Vᵀ, of shape (b, M, m M), and zero at the gaps.


class _Sums(NamedTuple):
    """What some rows contribute to the posterior, for each of k tables z."""

    gram: Floats  # The lower triangle of V Λ⁻¹ Vᵀ.
    projected: Floats  # V Λ⁻¹ z, of shape (m M, k).
    deviance: float  # zᵀ Λ⁻¹ z + log |2π Λ|, for the first table.


class SparseConditioning:
    """Conditions on all of ``data`` through the inducing rows in ``support``, in two passes."""

    def __init__(
        self,
        support: Support,
        kernels: Sequence[Kernel],
        hyperparameters: Hyperparameters,
        data: TrainingData,
        observations: Observations,
        report: Callable[[str], None],
    ) -> None:
        self.support, self.kernels, self.report = support, kernels, report
        self.X, self.regular = data.X, data.regular
        self.observations, self.Z = observations, observations.Z
        self.prior = _inducing_prior(support, kernels, hyperparameters)

    def without_network(self) -> tuple[Posterior, TrainingFit]:
        """The posterior, with a fit that leaves out one row at a time."""
        (n, M), z = self.Z.shape, np.nan_to_num(self.Z)[:, :, None]
        sums = self._sums(np.arange(n), z.__getitem__)
        A_root, mean = _inducing_posterior(sums.gram, sums.projected)
        # Each row's part of Σ⁻¹ z and of Σ⁻¹ = Λ⁻¹ − Λ⁻¹ Vᵀ A⁻¹ V Λ⁻¹.
        alpha, precisions = np.empty((n, M)), np.empty((n, M, M))
        for rows, R, RV in self._batches(np.arange(n), "Leaving out"):
            alpha[rows] = (R.mT @ (R @ z[rows] - RV @ mean))[:, :, 0]
            U = times_lower(A_root, RV)
            precisions[rows] = R.mT @ (np.eye(M) - U @ U.mT) @ R
        value = _log_likelihood(sums.deviance, sums.projected[:, 0], A_root)
        fit = TrainingFit(self.observations, alpha, precisions, value)
        return self._posterior(A_root, mean[:, 0]), fit

    def with_network(self, candidate: Candidate) -> tuple[Posterior, TrainingFit, Network]:
        """The posterior with the network as its prior mean, and that network with its coefficients.

        The fit leaves out a row's whole fold, which keeps replicates and groups together.
        """
        (n, M), folds = self.Z.shape, range(len(candidate.outputs))
        rows_of = [np.flatnonzero(candidate.fold_of_row == fold) for fold in folds]

        def designs(rows: Ints) -> Floats:
            return np.concatenate([candidate.design(fold, self.Z, rows) for fold in folds], axis=2)

        sums = [self._sums(rows, designs) for rows in rows_of]
        gram, projected, deviance = (reduce(add, parts) for parts in zip(*sums, strict=True))

        # Predict each fold from the others, with the perceptron that has not seen it.
        residuals, covariances = np.empty((n, M, 1 + M)), np.empty((n, M, M))
        for fold, own in zip(folds, sums, strict=True):
            of_the_others = np.split(projected - own.projected, len(folds), axis=1)[fold]
            A_root, mean = _inducing_posterior(gram - own.gram, of_the_others)
            for rows, R, RV in self._batches(rows_of[fold], "Leaving out"):
                unwhiten = np.linalg.inv(R)
                residuals[rows] = candidate.design(fold, self.Z, rows) - unwhiten @ (RV @ mean)
                U = times_lower(A_root, RV)
                covariances[rows] = unwhiten @ (np.eye(M) + U @ U.mT) @ unwhiten.mT
        del sums, own
        sd = np.sqrt(np.einsum("itt->it", covariances))
        counted = ~np.isnan(self.Z) & self.regular[:, None]
        network = candidate.with_coefficients(residuals / sd[:, :, None], counted)

        combination = np.append(1, network.coefficients)
        precisions: Any = np.linalg.inv(covariances)
        alpha = np.einsum("ist,it->is", precisions, residuals @ combination)
        of_the_mean = np.mean(np.split(projected, len(folds), axis=1), axis=0)
        A_root, mean = _inducing_posterior(gram, of_the_mean @ combination)
        value = _log_likelihood(deviance, projected[:, 0], A_root)
        fit = TrainingFit(self.observations, alpha, precisions, value)
        return self._posterior(A_root, mean), fit, network

    def _batches(self, rows: Ints, action: str) -> Iterator[_Batch]:
        m, M = self.prior.alpha.shape
        size = batch_rows(m, M, len(self.kernels))
        for step, part in enumerate(gen_batches(len(rows), size)):
            if step % 20 == 0:
                self.report(f"{action} sample {part.start + 1:,} of {len(rows):,}")
            own = rows[part]
            cross, diagonals = self.support.kernels_with(self.kernels, self.X[own])
            V, measured = self.prior.explained(cross), ~np.isnan(self.Z[own])
            noise = self.observations.take(own)
            total = self.prior.prior(diagonals) + noise.own_noise[:, :, None] * np.eye(M)
            total += (noise.noise_scale[:, None, None] - 1) * self.prior.B[-1]
            R = np.linalg.inv(np.linalg.cholesky(restricted(total - V @ V.mT, measured)))
            yield _Batch(own, R, (R * measured[:, None, :]) @ V)

    def _sums(self, rows: Ints, tables: Callable[[Ints], Floats]) -> _Sums:
        """``tables`` gives some rows of the k tables, of shape (b, M, k), with zero at the gaps."""
        size, n_tables = len(self.prior.cells), tables(rows[:1]).shape[2]
        gram, projected = np.zeros((size, size), order="F"), np.zeros((size, n_tables))
        deviance = np.count_nonzero(~np.isnan(self.Z[rows])) * np.log(2 * np.pi)
        for own, R, RV in self._batches(rows, "Conditioning on"):
            measured = ~np.isnan(self.Z[own])
            cells, Rz = RV[measured], (R @ tables(own))[measured]
            gram = blas.dsyrk(1.0, cells.T, 1.0, gram, lower=True, overwrite_c=True)
            projected += cells.T @ Rz
            deviance += np.sum(Rz[:, 0] ** 2) - 2 * np.log(np.einsum("itt->it", R)).sum()
        return _Sums(gram, projected, deviance)

    def _posterior(self, A_root: Floats, mean: Floats) -> Posterior:
        # The data explain Vᵀ (I − A⁻¹) V. Factorising it in reverse order keeps the root
        # triangular.
        explained = np.eye(len(A_root)) * (1 + _JITTER) - A_root.T @ A_root
        root = np.asfortranarray(cholesky(explained[::-1, ::-1])[::-1, ::-1].T @ self.prior.root)
        alpha = (self.prior.root.T @ mean).reshape(self.Z.shape[1], -1).T
        return replace(self.prior, root=root, alpha=alpha)


def _inducing_posterior(gram: Floats, projected: Floats) -> tuple[Floats, Floats]:
    """The root with A⁻¹ = rootᵀ root, and the mean A⁻¹ V Λ⁻¹ z of the whitened inducing values."""
    A_root = inverted(cholesky(gram.T + np.eye(len(gram))))
    return A_root, A_root.T @ (A_root @ projected)


def _log_likelihood(deviance: float, projected: Floats, A_root: Floats) -> float:
    """By Woodbury's identity and the determinant lemma."""
    return float(np.sum((A_root @ projected) ** 2) - deviance) / 2 + np.log(np.diag(A_root)).sum()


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
