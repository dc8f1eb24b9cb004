"""How a vector of free parameters gives the task matrices and the noise, and its prior.

Both models assume tasks of unit variance and kernels of unit spread. Their parameters are
scaled so that a step of one changes the likelihood about equally in every direction.
"""

from collections.abc import Callable

import numpy as np

from skhsi._utils.typing import Floats

#: Turns the gradient by a function's result into the gradient by its argument.
Pullback = Callable[[Floats], Floats]

_START_NOISE = 0.3  # Standard deviation, as a share of the task's.
_STEP = 0.25  # Change in a log standard deviation, for a step of one.


def scaled_correlations(
    log_sd: Floats, coupling: Floats
) -> tuple[Floats, Callable[[Floats], tuple[Floats, Floats]]]:
    """Covariance matrices from unconstrained numbers, treating all tasks alike.

    The correlation matrix is exp(Z) scaled to a unit diagonal, where the symmetric Z has
    ``coupling`` off its diagonal. For two tasks the coupling is Fisher's z.

    Parameters
    ----------
    log_sd : ndarray of shape (k, M)
    coupling : ndarray of shape (k, M (M − 1) / 2)

    Returns
    -------
    B : ndarray of shape (k, M, M)
    pullback : callable
        From the gradient by B to those by ``log_sd`` and ``coupling``.
    """
    k, M = log_sd.shape
    i, j = np.triu_indices(M, 1)
    Z = np.zeros((k, M, M))
    Z[:, i, j] = Z[:, j, i] = coupling
    values, V = np.linalg.eigh(Z)
    Vt = V.transpose(0, 2, 1)
    C = (V * np.exp(values)[:, None, :]) @ Vt
    diagonal = np.einsum("kii->ki", C)
    scale = np.exp(log_sd) / np.sqrt(diagonal)
    outer = scale[:, :, None] * scale[:, None, :]
    B = C * outer

    def pullback(by_B: Floats) -> tuple[Floats, Floats]:
        by_log_sd = 2 * (by_B * B).sum(axis=2)
        by_C = by_B * outer - (by_log_sd / diagonal / 2)[:, :, None] * np.eye(M)
        # In the eigenbasis, exp's derivative is its divided differences (Daleckii and Krein).
        gap = np.maximum(np.abs(values[:, :, None] - values[:, None, :]), 1e-300)
        top = np.maximum(values[:, :, None], values[:, None, :])
        by_Z = V @ ((Vt @ by_C @ V) * np.exp(top) * (-np.expm1(-gap) / gap)) @ Vt
        return by_log_sd, 2 * by_Z[:, i, j]

    return B, pullback


class FullRank:
    """Full-rank task matrices that are drawn towards each other.

    A term's log standard deviation for a task is the sum of a part for the term, one for the task
    and one of its own. The noise has no part for the task, so a task can be all noise without
    dragging the others along. A term's couplings are a part that all terms share, with a sparse
    prior, plus one of its own. A few labels thus move the few shared parameters, and many move the
    rest.
    """

    _SD_TERM, _SD_TASK, _SD_OWN = 2.0, 1.0, 0.5  # Priors on log standard deviations.
    _SD_OWN_NOISE = 1.0
    _SD_COUPLING = 0.3  # Prior on a term's own couplings.
    _SPARSITY, _ROUNDING = 4.0, 0.1  # Rate of the shared couplings' Laplace prior; its tip's width.
    _NOISE_SHARE = 0.5  # The noise takes this much of the shared couplings.
    _COUPLING_STEP = 0.15

    def __init__(self, n_terms: int, n_tasks: int, correlated_noise: bool) -> None:
        k, M, pairs = n_terms + 1, n_tasks, n_tasks * (n_tasks - 1) // 2
        self.centre = np.log(np.append(np.full(n_terms, k**-0.5), _START_NOISE))[:, None]
        self.coupled = np.append(np.ones(n_terms), correlated_noise)[:, None]
        self.share = np.append(np.ones(n_terms), self._NOISE_SHARE)[:, None]
        self.signal = np.append(np.ones(n_terms), 0)[:, None]
        sizes = [k, M, k * M, k * pairs, pairs]
        self.cuts = np.cumsum(sizes)[:-1]
        self.step = np.repeat([_STEP] * 3 + [self._COUPLING_STEP] * 2, sizes)
        self.sd = np.repeat(
            [self._SD_TERM, self._SD_TASK, self._SD_OWN, self._SD_COUPLING], sizes[:-1]
        )
        self.sd[self.cuts[2] - M : self.cuts[2]] = self._SD_OWN_NOISE
        self.limit = np.repeat([8.0, 8.0, 8.0, 4.0, 4.0], sizes) / self.step

    def start(self, correlation: Floats) -> Floats:
        """Unrelated tasks, with all terms equal: the prior's mode."""
        return np.zeros(len(self.step))

    def matrices(self, x: Floats) -> tuple[Floats, Pullback]:
        """B, of shape (Q + 1, M, M), and its pullback."""
        term, task, own, coupling, shared = np.split(x * self.step, self.cuts)
        k = len(term)
        B, inner = scaled_correlations(
            self.centre + term[:, None] + self.signal * task + own.reshape(k, -1),
            self.coupled * (self.share * shared + coupling.reshape(k, -1)),
        )

        def pullback(by_B: Floats) -> Floats:
            by_sd, by_coupling = inner(by_B)
            by_coupling = by_coupling * self.coupled
            by_shared = (by_coupling * self.share).sum(axis=0)
            parts = [by_sd.sum(axis=1), by_sd[:-1].sum(axis=0), by_sd, by_coupling, by_shared]
            return np.concatenate(parts, axis=None) * self.step

        return B, pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        normal, shared = np.split(x * self.step, self.cuts[-1:])
        size = np.hypot(shared, self._ROUNDING)
        value = np.sum((normal / self.sd) ** 2) / 2 + self._SPARSITY * size.sum()
        return value, np.append(normal / self.sd**2, self._SPARSITY * shared / size) * self.step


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
        noise, inner = scaled_correlations(
            np.log(_START_NOISE) + log_sd[None], self.coupled * coupling[None]
        )

        def pullback(by_B: Floats) -> Floats:
            by_sd, by_coupling = inner(by_B[-1:])
            by_a = 2 * a * np.einsum("qii->q", by_B[:-1])
            parts = [by_a, 2 * by_B[:-1] @ W, by_sd, self.coupled * by_coupling]
            return np.concatenate(parts, axis=None) * _STEP

        return np.concatenate([signal, noise]), pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        scaled = x * _STEP / self.sd
        return scaled @ scaled / 2, scaled * _STEP / self.sd
