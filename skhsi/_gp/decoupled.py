"""The likelihood of tasks that are mixtures of independent processes, in O(M n³).

If every B_q and D is A diag(v_q) Aᵀ, the columns of Z A⁻ᵀ are independent, with the covariances
Σ_r = Σ_q v_qr K_q + v_r I (Bruinsma et al. 2020). Whatever spoils that is of low rank, and enters
by Woodbury's identity as an unknown offset: each task's mean, each cell with added noise, and each
gap, whose offset has an infinite variance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from skhsi._utils.linalg import inverse
from skhsi._utils.typing import Bools, Floats


class MixedEvidence(NamedTuple):
    """The log likelihood, and its gradients.

    ``sums``, of shape (k, M), is that by v for the Q kernels, the identity and any further
    matrices. ``alpha`` is Σ⁻¹ z, laid out like Z.
    """

    log_likelihood: float
    sums: Floats
    alpha: Floats
    by_mixing: Floats


class Decoupled:
    """Equal to :class:`~skhsi._gp.likelihood.Dense`, and quicker while gaps are few."""

    def __init__(self, observed: Bools) -> None:
        self.observed = observed
        self.add_noise(np.zeros(observed.shape))

    def add_noise(self, added_noise: Floats) -> None:
        """Give each cell this variance beside that of D."""
        observed, (n, M) = self.observed, self.observed.shape
        rows, tasks = np.nonzero(~observed | (added_noise > 0))
        self.precision = 1 / np.where(observed, added_noise, np.inf)[rows, tasks]
        self.rows, place = np.unique(rows, return_inverse=True)
        # An offset lies along a column of E, which picks one of those rows or, last, all rows.
        self.E = np.column_stack([np.arange(n)[:, None] == self.rows, np.ones(n)])
        self.column = np.append(place, np.full(M, len(self.rows)))
        self.task = np.append(tasks, np.arange(M))
        self.by_column = csr_array(np.arange(self.E.shape[1])[:, None] == self.column, dtype=float)
        self.tasks = np.eye(M)[self.task]

    def use(self, grams: Sequence[Floats], further: Sequence[Floats] = ()) -> None:
        """Take the Q kernel matrices, and further ones for which only sums are wanted."""
        self.n_terms, n = len(grams), len(self.E)
        self.packed = np.empty((len(grams) + len(further), n * (n + 1) // 2))
        for row, K in zip(self.packed, [*grams, *further], strict=True):
            row[:] = _packed(K.T)

    def __call__(self, A: Floats, v: Floats, mean_variance: float, Z: Floats) -> MixedEvidence:
        (n, M), W, E = Z.shape, np.linalg.inv(A), self.E
        value = n * np.linalg.slogdet(W)[1] - (~np.isnan(Z)).sum() * np.log(2 * np.pi) / 2
        P = np.empty((M, n, n))
        for r, packed in enumerate(v[:-1].T @ self.packed[: self.n_terms]):
            sigma = lapack.dtpttr(n, packed, uplo="L")[0].T
            sigma.flat[:: n + 1] += v[-1, r]
            P[r], log_determinant = inverse(sigma)
            value -= log_determinant / 2

        # The offsets have the precision S and the mean β.
        PE = np.concatenate([P[:, :, self.rows], P.sum(axis=2, keepdims=True)], axis=2)
        G = np.concatenate([PE[:, self.rows], PE.sum(axis=1, keepdims=True)], axis=1)
        w, G = W[:, self.task], G[:, self.column]
        prior = np.append(self.precision, np.full(M, 1 / mean_variance))
        S = np.diag(prior)
        for r in range(M):
            part = (G[r].T * w[r])[self.column]
            S += np.multiply(part, w[r][:, None], out=part)
        covariance, log_determinant = inverse(S)
        Z = np.nan_to_num(Z)
        beta = covariance @ np.sum(w * ((W @ Z.T)[:, None] @ PE)[:, 0, self.column], axis=0)
        R = Z - E @ (self.by_column @ (beta[:, None] * self.tasks))
        F = W @ R.T
        alpha = (P @ F[:, :, None])[:, :, 0]
        value -= (np.sum(F * alpha) + prior @ beta**2 + log_determinant) / 2
        value += np.log(prior[prior > 0]).sum() / 2

        by_W, noise = n * A.T - alpha @ R, np.empty(M)
        weights = np.empty((M, self.packed.shape[1]))
        for r in range(M):
            summed = (self.by_column @ (covariance * w[r][:, None])).T
            by_W[r] -= np.vecdot(summed, G[r]) @ self.tasks
            by_sigma = PE[r] @ (self.by_column @ (summed * w[r][:, None])) @ PE[r].T
            by_sigma += np.outer(alpha[r], alpha[r])
            by_sigma -= P[r]
            by_sigma.flat[:: n + 1] /= 2  # Packed, each other entry stands for two.
            weights[r], noise[r] = _packed(by_sigma.T), by_sigma.trace()
        sums = np.insert((weights @ self.packed.T).T, self.n_terms, noise, axis=0)
        return MixedEvidence(float(value), sums, alpha.T @ W, -W.T @ by_W @ W.T)


def _packed(K: Floats) -> Floats:
    return lapack.dtrttp(K, uplo="L")[0]
