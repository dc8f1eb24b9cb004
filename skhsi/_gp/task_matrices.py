"""How a vector of free parameters gives the task matrices and the noise, and that vector's prior.

Both models assume tasks and kernels of unit variance. Their parameters are scaled so
that a step of one changes the likelihood about equally in every direction, which L-BFGS needs.

Gradients are found in reverse: a function returns its result with a pullback, which turns the
gradient by that result into the gradient by the function's argument. ``by_A`` is a gradient by A.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm, expm_frechet

from skhsi._gp import constants
from skhsi._utils.linalg import inverse
from skhsi._utils.typing import Floats
from skhsi._views.prior import TermPrior

Pullback = Callable[[Floats], Floats]


class Factors(NamedTuple):
    """B_q = A diag(v_q) Aᵀ: the tasks are mixtures, by A, of processes with the variances v.

    ``A`` has shape (M, M), and ``v`` has a row for each q.
    """

    A: Floats
    v: Floats


def mixing_matrix(
    log_sd: Floats, symmetric: Floats, skew_symmetric: Floats
) -> tuple[Floats, Callable[[Floats], list[Floats]]]:
    """A matrix A from unconstrained numbers, treating all tasks alike, and its pullback.

    A is the matrix exponential exp(G / 2), with its rows scaled to the lengths exp(``log_sd``). The
    generator G has a zero diagonal, and its two parts have M (M − 1) / 2 numbers each. The
    symmetric part correlates the tasks: for two of them it is Fisher's z of A Aᵀ. The
    skew-symmetric part rotates the processes.
    """
    half_G = np.zeros((len(log_sd), len(log_sd)))
    i, j = np.triu_indices_from(half_G, 1)
    half_G[i, j], half_G[j, i] = (symmetric + skew_symmetric) / 2, (symmetric - skew_symmetric) / 2
    unscaled = expm(half_G)
    length, sd = np.linalg.norm(unscaled, axis=1, keepdims=True), np.exp(log_sd)[:, None]
    A = unscaled / length * sd

    def pullback(by_A: Floats) -> list[Floats]:
        by_log_sd = np.sum(by_A * A, axis=1)
        by_unscaled = (by_A * sd - by_log_sd[:, None] * unscaled / length) / length
        by_G = expm_frechet(half_G.T, by_unscaled, compute_expm=False, check_finite=False) / 2
        return [by_log_sd, by_G[i, j] + by_G[j, i], by_G[i, j] - by_G[j, i]]

    return A, pullback


class Mixing:
    """The default: the tasks are mixtures, by one matrix, of as many independent processes.

    This is the linear model of coregionalisation. Process r gives term q the variance

        log v_qr = prior mean_q + (a part that all processes share)_q + (a part of its own)_qr,

    and likewise for the noise. A few labels thus move the shared parameters, and many move the
    rest. The correlations in the mixing matrix have a Laplace prior, so that unrelated tasks stay
    apart. All other parameters are standard normal.

    Many tasks on few samples have mixtures that the spectra fit almost perfectly by chance. So each
    task past those that the samples support narrows the mixing matrix's prior. It also adds one
    degree of freedom to a prior for uncorrelated errors, as an inverse Wishart prior would.

    Parameters
    ----------
    prior : TermPrior
    shape : (n, M)
    correlated_noise : bool
    noise_shares : ndarray of shape (Q,)
        The share of each term's variance that counts as error in that last prior.
    """

    _CORRELATION_STEP = 0.2  # The generator's symmetric part, for a parameter of one.
    _MOST_LOG_VARIANCE = 20.0

    def __init__(
        self, prior: TermPrior, shape: tuple[int, int], correlated_noise: bool, noise_shares: Floats
    ) -> None:
        n_variances, (n, M) = len(prior.mean), shape
        self.prior, self.correlated_noise = prior, correlated_noise
        self.noise_shares = np.append(noise_shares, 1)

        n_supported = max(constants.ALWAYS_SUPPORTED_TASKS, n / constants.SAMPLES_PER_TASK)
        self.prior_dof = max(M - n_supported, 0)
        narrowing = min(n_supported / M, 1) ** constants.MIXING_PRIOR_POWER
        self.scale_step = constants.MIXING_SCALE_SD
        self.correlation_step = narrowing * self._CORRELATION_STEP
        self.rotation_step = narrowing * constants.MIXING_ROTATION_SD

        shared = np.full((n_variances, 1), constants.SHARED_TERM_VARIANCE)
        shared[-1] = constants.SHARED_NOISE_VARIANCE
        self.shared_root = np.sqrt(shared) * prior.root
        self.own_root = np.sqrt(1 - shared) * prior.root

        # The parameters: shared and own log variances, and A's scales, rotations and correlations.
        n_pairs = M * (M - 1) // 2
        sizes = [n_variances, n_variances * M, M, n_pairs, n_pairs]
        self.cuts = np.cumsum(sizes)[:-1]
        self.limits = np.repeat([12.0, 12.0, 20.0, 20.0, 10.0], sizes)

    def start(self, correlation: Floats) -> Floats:
        """The prior's mode, at which the tasks are unrelated."""
        return np.zeros(len(self.limits))

    def factors(self, x: Floats) -> tuple[Factors, Callable[[Floats, Floats], Floats]]:
        """A and v, with the noise in v's last row, and the pullback from both their gradients."""
        shared, own, scale, rotation, correlation = np.split(x, self.cuts)
        A, pull_back_A = mixing_matrix(
            self.scale_step * scale,
            self.correlation_step * correlation,
            self.rotation_step * rotation,
        )
        common = self.prior.mean + self.shared_root @ shared
        log_v = common[:, None] + self.own_root @ own.reshape(-1, len(A))
        v = np.exp(np.minimum(log_v, self._MOST_LOG_VARIANCE))

        def pullback(by_A: Floats, by_v: Floats) -> Floats:
            by_log_v = by_v * v * (log_v < self._MOST_LOG_VARIANCE)
            by_scale, by_correlation, by_rotation = pull_back_A(by_A)
            parts = [
                self.shared_root.T @ by_log_v.sum(axis=1),
                self.own_root.T @ by_log_v,
                self.scale_step * by_scale,
                self.rotation_step * by_rotation,
                self.correlation_step * by_correlation,
            ]
            return np.concatenate(parts, axis=None)

        return Factors(A, v), pullback

    def matrices(self, x: Floats) -> tuple[Floats, Pullback]:
        """B, of shape (Q + 1, M, M), and its pullback."""
        (A, v), pull_back_factors = self.factors(x)
        mask = np.ones((len(v), *A.shape))
        if not self.correlated_noise:
            mask[-1] = np.eye(len(A))

        def pullback(by_B: Floats) -> Floats:
            product = (by_B * mask) @ A
            by_A, by_v = 2 * np.sum(product * v[:, None], axis=0), np.sum(product * A, axis=1)
            return pull_back_factors(by_A, by_v)

        return (A * v[:, None]) @ A.T * mask, pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        normal, correlation = np.split(x, self.cuts[-1:])
        rate, step = constants.CORRELATION_RATE, self._CORRELATION_STEP
        rounded_size = np.hypot(correlation * step, constants.CORRELATION_ROUNDING)
        value = normal @ normal / 2 + rate * rounded_size.sum()
        gradient = np.append(normal, rate * step**2 * correlation / rounded_size)
        if self.prior_dof:
            (A, v), pullback = self.factors(x)
            scaled = A * (self.noise_shares @ v)
            misfit, by_errors = _misfit_of_uncorrelated_errors(scaled @ A.T)
            by_v = np.outer(self.noise_shares, np.sum(by_errors @ A * A, axis=0))
            value += self.prior_dof * misfit
            gradient += self.prior_dof * pullback(2 * by_errors @ scaled, by_v)
        return value, gradient


def _misfit_of_uncorrelated_errors(C: Floats) -> tuple[float, Floats]:
    """½ (log |C| − log |S| + tr C⁻¹ S) with S = diag(C), and its gradient.

    Up to a constant, it is the Kullback-Leibler divergence of N(0, C) from N(0, S).
    """
    (P, log_determinant), variances = inverse(C.copy()), C.diagonal()
    value = log_determinant - np.log(variances).sum() + variances @ P.diagonal()
    return value / 2, (P - P * variances @ P + np.diag(P.diagonal() - 1 / variances)) / 2


class LowRank:
    """The paper's B_q = a_q² I + W_q W_qᵀ, with W_q of shape (M, rank) (Gewali and Monteiro)."""

    _STEP = 0.25  # The change in a factor or a log standard deviation, for a parameter of one.
    _START_NOISE_SD = 0.3

    def __init__(self, n_terms: int, n_tasks: int, correlated_noise: bool, rank: int) -> None:
        self.shape = (n_terms, n_tasks, rank)
        self.correlated_noise = correlated_noise
        # The parameters: the a_q, the W_q, and the noise's log deviations and correlations.
        sizes = [n_terms, n_terms * n_tasks * rank, n_tasks, n_tasks * (n_tasks - 1) // 2]
        self.cuts = np.cumsum(sizes)[:-1]
        noise_sds = constants.LOG_NOISE_SD, constants.NOISE_CORRELATION_SD
        self.prior_sd = np.repeat([constants.FACTOR_SD, constants.FACTOR_SD, *noise_sds], sizes)
        self.limits = np.repeat([1e4, 1e4, 10.0, 5.0], sizes) / self._STEP

    def start(self, correlation: Floats) -> Floats:
        """Factors along the tasks' principal axes. At zero they would have no gradient."""
        n_terms, _, rank = self.shape
        values, vectors = np.linalg.eigh(correlation)
        W = vectors[:, -rank:] * np.sqrt(np.maximum(values[-rank:], 0.1))
        factors = np.append(np.full(n_terms, 0.5), np.tile(W.ravel(), n_terms)) / n_terms**0.5
        return np.pad(factors, (0, len(self.limits) - len(factors))) / self._STEP

    def matrices(self, x: Floats) -> tuple[Floats, Pullback]:
        """B, of shape (Q + 1, M, M), and its pullback."""
        a, factors, log_sd, correlation = np.split(x * self._STEP, self.cuts)
        W = factors.reshape(self.shape)
        signal = a[:, None, None] ** 2 * np.eye(len(log_sd)) + W @ W.transpose(0, 2, 1)
        noise_root, pull_back_root = mixing_matrix(
            np.log(self._START_NOISE_SD) + log_sd,
            self.correlated_noise * correlation,
            np.zeros_like(correlation),
        )

        def pullback(by_B: Floats) -> Floats:
            by_log_sd, by_correlation, _ = pull_back_root(2 * by_B[-1] @ noise_root)
            by_a = 2 * a * np.einsum("qii->q", by_B[:-1])
            parts = [by_a, 2 * by_B[:-1] @ W, by_log_sd, self.correlated_noise * by_correlation]
            return np.concatenate(parts, axis=None) * self._STEP

        return np.concatenate([signal, [noise_root @ noise_root.T]]), pullback

    def penalty(self, x: Floats) -> tuple[float, Floats]:
        """The negative log prior, and its gradient."""
        standardised = x * self._STEP / self.prior_sd
        return standardised @ standardised / 2, standardised * self._STEP / self.prior_sd
