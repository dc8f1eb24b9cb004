"""How a vector of free parameters gives the task matrices and the noise, and its prior.

Both models assume tasks of unit variance and kernels of unit spread. Their parameters are
scaled so that a step of one changes the likelihood about equally in every direction.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, expm_frechet

from skhsi._utils.linalg import inverse
from skhsi._utils.typing import Floats
from skhsi._views.prior import TermPrior

#: Turns the gradient by a function's result into the gradient by its argument.
Pullback = Callable[[Floats], Floats]

_START_NOISE = 0.3  # Standard deviation, as a share of the task's.
_STEP = 0.25  # Change in a log standard deviation, for a step of one.


def mixing_matrix(
    log_sd: Floats, coupling: Floats, turn: Floats
) -> tuple[Floats, Callable[[Floats], list[Floats]]]:
    """A matrix A from unconstrained numbers, treating all tasks alike, and its pullback.

    A is exp(G / 2) with its rows scaled to the lengths exp(``log_sd``). G has a symmetric part,
    ``coupling``, and an antisymmetric one, ``turn``, each of M (M − 1) / 2 numbers. Without the
    latter and for two tasks, the coupling is Fisher's z of the covariance A Aᵀ.
    """
    G = np.zeros((len(log_sd), len(log_sd)))
    i, j = np.triu_indices_from(G, 1)
    G[i, j], G[j, i] = (coupling + turn) / 2, (coupling - turn) / 2
    raw = expm(G)
    length, sd = np.linalg.norm(raw, axis=1, keepdims=True), np.exp(log_sd)[:, None]
    A = raw / length * sd

    def pullback(by_A: Floats) -> list[Floats]:
        by_log_sd = np.sum(by_A * A, axis=1)
        by_raw = (by_A * sd - by_log_sd[:, None] * raw / length) / length
        by_G = expm_frechet(G.T, by_raw, compute_expm=False, check_finite=False) / 2
        return [by_log_sd, by_G[i, j] + by_G[j, i], by_G[i, j] - by_G[j, i]]

    return A, pullback


class Factors(NamedTuple):
    """B_q = A diag(v_q) Aᵀ, with the pullback from the gradients by A and by v."""

    A: Floats
    v: Floats
    pullback: Callable[[Floats, Floats], Floats]


class Mixing:
    """The tasks are mixtures, by one matrix, of as many independent processes.

    This is the linear model of coregionalisation. Each process weighs the terms and the noise in
    its own way: its log variances are their prior means, plus a part that all processes share, plus
    one of its own. A few labels thus move the shared parameters, and many move the rest. The
    couplings in the mixing matrix have a sparse prior, so that unrelated tasks stay apart.

    Many tasks on few samples have mixtures that the spectra fit all but perfectly by chance. So
    each task past those that the samples can carry narrows the mixing matrix's prior, and adds an
    imagined sample with uncorrelated errors, as an inverse Wishart prior does. ``whiteness`` is the
    share of each term's variance that counts as such error.
    """

    _SHARED, _SHARED_NOISE = 0.4, 0.3  # Of the prior variance of a log variance.
    _SD_SCALE, _SD_TURN = 0.2, 0.2
    _SPARSITY, _ROUNDING = 4.0, 0.3  # Rate of the couplings' Laplace prior; its tip's width.
    _COUPLING_STEP = 0.2
    _MOST_LOG_VARIANCE = 20.0
    _FEW_TASKS, _SAMPLES_A_TASK = 4, 10

    def __init__(
        self, prior: TermPrior, shape: tuple[int, int], correlated_noise: bool, whiteness: Floats
    ) -> None:
        k, (n, M) = len(prior.mean), shape
        pairs, carried = M * (M - 1) // 2, max(self._FEW_TASKS, n / self._SAMPLES_A_TASK)
        self.prior, self.correlated_noise = prior, correlated_noise
        self.whiteness = np.append(whiteness, 1)
        self.n_imagined = max(M - carried, 0)
        freedom = min(carried / M, 1) ** 0.7
        shared = np.append(np.full(k - 1, self._SHARED), self._SHARED_NOISE)[:, None]
        self.shared, self.own = np.sqrt(shared) * prior.root, np.sqrt(1 - shared) * prior.root
        sizes = [k, k * M, M, pairs, pairs]
        self.cuts = np.cumsum(sizes)[:-1]
        self.steps = self._SD_SCALE, freedom * self._COUPLING_STEP, freedom * self._SD_TURN
        self.limit = np.repeat([12.0, 12.0, 20.0, 20.0, 10.0], sizes)

    def start(self, correlation: Floats) -> Floats:
        """Unrelated tasks: the prior's mode."""
        return np.zeros(len(self.limit))

    def factors(self, x: Floats) -> Factors:
        """A, of shape (M, M), and v, of shape (Q + 1, M)."""
        shared, own, scale, turn, coupling = np.split(x, self.cuts)
        a, b, c = self.steps
        A, inner = mixing_matrix(a * scale, b * coupling, c * turn)
        logs = (self.prior.mean + self.shared @ shared)[:, None] + self.own @ own.reshape(
            -1, len(A)
        )
        v = np.exp(np.minimum(logs, self._MOST_LOG_VARIANCE))

        def pullback(by_A: Floats, by_v: Floats) -> Floats:
            by_logs = by_v * v * (logs < self._MOST_LOG_VARIANCE)
            by_scale, by_coupling, by_turn = inner(by_A)
            by_terms = [self.shared.T @ by_logs.sum(axis=1), self.own.T @ by_logs]
            return np.concatenate([*by_terms, a * by_scale, c * by_turn, b * by_coupling], None)

        return Factors(A, v, pullback)

    def matrices(self, x: Floats) -> tuple[Floats, Pullback]:
        """B, of shape (Q + 1, M, M), and its pullback."""
        A, v, inner = self.factors(x)
        kept = np.ones((len(v), *A.shape))
        kept[-1] = 1 if self.correlated_noise else np.eye(len(A))

        def pullback(by_B: Floats) -> Floats:
            product = (by_B * kept) @ A
            return inner(2 * np.sum(product * v[:, None], axis=0), np.sum(product * A, axis=1))

        return (A * v[:, None]) @ A.T * kept, pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        normal, coupling = np.split(x, self.cuts[-1:])
        size = np.hypot(coupling * self._COUPLING_STEP, self._ROUNDING)
        by_coupling = self._SPARSITY * self._COUPLING_STEP**2 * coupling / size
        value = normal @ normal / 2 + self._SPARSITY * size.sum()
        gradient = np.append(normal, by_coupling)
        if self.n_imagined:
            A, v, pullback = self.factors(x)
            scaled = A * (self.whiteness @ v)
            misfit, by_C = _uncorrelated_misfit(scaled @ A.T)
            by_v = np.outer(self.whiteness, np.sum(by_C @ A * A, axis=0))
            value += self.n_imagined * misfit
            gradient += self.n_imagined * pullback(2 * by_C @ scaled, by_v)
        return value, gradient


def _uncorrelated_misfit(D: Floats) -> tuple[float, Floats]:
    """The expected negative log density, under D, of uncorrelated errors; and its gradient."""
    (P, log_determinant), variances = inverse(D.copy()), D.diagonal()
    value = log_determinant - np.log(variances).sum() + variances @ P.diagonal()
    return value / 2, (P - P * variances @ P + np.diag(P.diagonal() - 1 / variances)) / 2


class LowRank:
    """B_q = a_q² I + W_q W_qᵀ, with W_q of shape (M, rank) (Gewali and Monteiro)."""

    _SD_FACTOR, _SD_NOISE, _SD_COUPLING = 2.0, 1.5, 0.3

    def __init__(self, n_terms: int, n_tasks: int, correlated_noise: bool, rank: int) -> None:
        self.shape = (n_terms, n_tasks, rank)
        self.coupled = float(correlated_noise)
        sizes = [n_terms, n_terms * n_tasks * rank, n_tasks, n_tasks * (n_tasks - 1) // 2]
        self.cuts = np.cumsum(sizes)[:-1]
        self.sd = np.repeat([self._SD_FACTOR] * 2 + [self._SD_NOISE, self._SD_COUPLING], sizes)
        self.limit = np.repeat([1e4, 1e4, 10.0, 5.0], sizes) / _STEP

    def start(self, correlation: Floats) -> Floats:
        """Factors along the tasks' principal axes. At zero they would have no gradient."""
        n_terms, _, rank = self.shape
        values, vectors = np.linalg.eigh(correlation)
        W = vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:], 0.1))
        factors = np.append(np.full(n_terms, 0.5), np.tile(W.ravel(), n_terms)) / n_terms**0.5
        return np.pad(factors, (0, len(self.sd) - len(factors))) / _STEP

    def matrices(self, x: Floats) -> tuple[Floats, Pullback]:
        """B, of shape (Q + 1, M, M), and its pullback."""
        a, factors, log_sd, coupling = np.split(x * _STEP, self.cuts)
        W = factors.reshape(self.shape)
        signal = a[:, None, None] ** 2 * np.eye(len(log_sd)) + W @ W.transpose(0, 2, 1)
        A, inner = mixing_matrix(
            np.log(_START_NOISE) + log_sd, self.coupled * coupling, 0 * coupling
        )

        def pullback(by_B: Floats) -> Floats:
            by_sd, by_coupling, _ = inner(2 * by_B[-1] @ A)
            by_a = 2 * a * np.einsum("qii->q", by_B[:-1])
            parts = [by_a, 2 * by_B[:-1] @ W, by_sd, self.coupled * by_coupling]
            return np.concatenate(parts, axis=None) * _STEP

        return np.concatenate([signal, [A @ A.T]]), pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        scaled = x * _STEP / self.sd
        return scaled @ scaled / 2, scaled * _STEP / self.sd
