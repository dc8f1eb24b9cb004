"""The posterior of new measurements, on the Gaussian scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.linalg import lapack

from skhsi._gp.likelihood import Cells, Dense, in_stacks
from skhsi._utils.linalg import inverted, times_lower
from skhsi._utils.typing import Bools, Floats, Ints

Kernels = Sequence[Floats] | Floats


@dataclass(frozen=True)
class Posterior:
    """A multitask Gaussian process given data, exact or sparse.

    Either rests on N basis cells in n basis rows: the observed cells, or the inducing ones. In the
    methods, ``cross`` holds each kernel between b new rows and the basis rows, in Q arrays of
    shape (b, n). One more may follow, for the noise: 1 where both are the same sample.

    Attributes
    ----------
    B : ndarray of shape (Q + 1, M, M)
    mean_variance : float
    cells : Cells
    root : ndarray of shape (N, N)
        Lower triangular. With k a new cell's covariance with the basis, the data explain
        ‖root · k‖² of its variance.
    alpha : ndarray of shape (n, M)
        The mean is k · alpha.
    """

    B: Floats
    mean_variance: float
    cells: Cells
    root: Floats
    alpha: Floats

    def mean(self, cross: Sequence[Floats]) -> Floats:
        """The mean, of shape (b, M)."""
        return sum((K @ W for K, W in zip(cross, self.weights(), strict=False)), self.intercept())

    def weights(self) -> Floats:
        """What each of ``cross`` is multiplied by in the mean, of shape (Q + 1, n, M)."""
        return self.alpha @ self.B

    def intercept(self) -> Floats:
        """The constant in the mean, of shape (M,)."""
        return self.mean_variance * self.alpha.sum(axis=0)

    def prior(self, diagonals: Kernels) -> Floats:
        """The prior covariance between the tasks of each row, of shape (b, M, M).

        ``diagonals`` holds each kernel between a new row and itself, in Q arrays of shape (b,).
        """
        constant = self.B[-1] + self.mean_variance * np.eye(self.B.shape[1])
        return np.tensordot(np.transpose(diagonals), self.B[:-1], 1) + constant

    def explained(self, cross: Kernels) -> Floats:
        """root · k for each new cell, of shape (b, M, N)."""
        cells, M = self.cells, self.B.shape[1]
        stack = np.asarray(cross)
        covariance = np.empty((M, stack.shape[1], len(cells)), self.root.dtype)
        for task, span in enumerate(cells.spans):
            rows, B = cells.rows[span], self.B[: len(stack), task].astype(self.root.dtype)
            columns = stack if len(rows) == stack.shape[2] else stack.take(rows, axis=2)
            covariance[:, :, span] = np.tensordot(B.T, columns, 1)
            covariance[task, :, span] += self.mean_variance
        return times_lower(self.root, covariance).transpose(1, 0, 2)

    def row_covariances(self, cross: Kernels, diagonals: Kernels) -> Floats:
        """The covariance between the tasks of each row, of shape (b, M, M)."""
        V = self.explained(cross)
        return self.prior(diagonals) - np.vecdot(V[:, :, None], V[:, None])

    def prior_between(self, grams: Iterable[Floats], mix: Floats, rows: slice) -> Floats:
        """The prior covariance of k linear combinations of each row's tasks.

        ``mix`` has shape (b, k, M), and ``grams`` holds each kernel from ``rows`` to all b rows.
        The result has shape (len(rows), k, b, k).
        """
        b, k, M = mix.shape
        same = np.arange(b)[rows, None] == np.arange(b)
        total, flat = np.zeros((len(same), k, b, k)), mix.reshape(b * k, M)
        matrices = [*self.B, self.mean_variance * np.eye(M)]
        for K, B in zip(chain(grams, [same, np.ones((1, 1))]), matrices, strict=True):
            total += (mix[rows] @ B @ flat.T).reshape(total.shape) * K[:, None, :, None]
        return total


@dataclass(frozen=True)
class TrainingFit:
    """How the model meets its training table Z, of shape (n, M).

    ``alpha`` is Σ⁻¹ z, laid out like Z. ``precisions``, of shape (n, M, M), holds the block of Σ⁻¹
    for each row's cells, filled up with the identity at its gaps.
    """

    Z: Floats
    alpha: Floats
    precisions: Floats
    log_likelihood: float
    added_noise: Floats | None = None  # The variance of each cell's own noise, if any has some.

    def leave_one_out(self, others_known: bool) -> tuple[Floats, Floats]:
        """The mean and variance of each observed cell given the rest, NaN at other cells.

        The rest excludes the cell's whole row, unless ``others_known``. With P = Σ⁻¹, cells I
        have the covariance (P_II)⁻¹ and the residual (P_II)⁻¹ α_I (Rasmussen and Williams, 5.12).
        """
        kept = np.eye(self.Z.shape[1]) if others_known else 1
        covariances = np.linalg.inv(self.precisions * kept)
        mean = self.Z - np.einsum("ist,it->is", covariances, self.alpha)
        variance = self.as_new(np.einsum("itt->it", covariances))
        return mean, np.where(np.isnan(mean), np.nan, variance)

    def as_new(self, variance: Floats) -> Floats:
        """The cells' variances less their own noise, which a new measurement would not have."""
        added = 0 if self.added_noise is None else self.added_noise
        return np.maximum(variance - added, 1e-9 * variance)


def exact_posterior(
    grams: Iterable[Floats],
    B: Floats,
    mean_variance: float,
    Z: Floats,
    added_noise: Floats | None = None,
) -> tuple[Posterior, TrainingFit]:
    """Condition on every cell of Z that is not NaN."""
    solver = Dense(~np.isnan(Z))
    if added_noise is not None:
        solver.add_noise(added_noise)
    factor, solved, value = solver.solve(solver.covariance(in_stacks(grams), B, mean_variance), Z)
    cells, root, alpha = solver.cells, inverted(factor), np.zeros_like(Z)
    alpha[cells.rows, cells.tasks] = solved
    precisions = np.tile(np.eye(Z.shape[1]), (len(Z), 1, 1))
    if len(cells):
        i, j = solver.same_row
        rows, s, t = cells.rows[i], cells.tasks[i], cells.tasks[j]
        precisions[rows, s, t] = precisions[rows, t, s] = lapack.dlauum(root, lower=True)[0][j, i]
    posterior = Posterior(B, mean_variance, cells, root, alpha)
    return posterior, TrainingFit(Z, alpha, precisions, value, added_noise)


def leave_groups_out(
    posterior: Posterior, fit: TrainingFit, groups: Ints, others_known: bool
) -> tuple[Floats, Floats]:
    """:meth:`TrainingFit.leave_one_out` for all rows of a group at once, in an exact posterior."""
    cells, (residuals, variance) = posterior.cells, np.full((2, *fit.Z.shape), np.nan)
    units = groups[cells.rows] * fit.Z.shape[1] + (cells.tasks if others_known else 0)
    for unit in np.unique(units):
        mine = units == unit
        where, columns = (cells.rows[mine], cells.tasks[mine]), posterior.root[:, mine]
        covariance = np.linalg.inv(columns.T @ columns)
        residuals[where], variance[where] = covariance @ posterior.alpha[where], np.diag(covariance)
    return fit.Z - residuals, fit.as_new(variance)


def group_residuals(posterior: Posterior, fit: TrainingFit, groups: Ints) -> Floats:
    """Each cell's standardised residual with its row's group left out, of shape (n, M).

    It is NaN at the gaps, and where a group holds most of a task: what is left then says little.
    """
    mean, variance = leave_groups_out(posterior, fit, groups, others_known=False)
    counts = np.transpose([np.bincount(groups, seen) for seen in ~np.isnan(fit.Z.T)])
    return np.where(2 * counts[groups] > counts.sum(axis=0), np.nan, (fit.Z - mean) / variance**0.5)


def among(matrices: Floats, chosen: Bools) -> Floats:
    """Each M × M matrix cut down to its chosen tasks, and filled up with the identity."""
    return np.where(chosen[:, :, None] & chosen[:, None, :], matrices, np.eye(chosen.shape[1]))


def conditioning_gain(covariances: Floats, known: Bools) -> Floats:
    """For each row, the G such that knowing some tasks moves the mean by G (z − mean).

    The covariance C becomes (I − G) C (I − G)ᵀ. ``covariances`` and the result have shape
    (b, M, M); ``known`` has shape (b, M), and G is zero in the columns of the other tasks.
    """
    with_known = np.where(known[:, :, None], covariances, 0)
    gain: Any = np.linalg.solve(among(covariances, known), with_known)
    return gain.transpose(0, 2, 1)
