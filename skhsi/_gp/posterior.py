"""The posterior of new measurements on the Gaussian scale, and of training values left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from scipy.linalg import lapack

from skhsi._gp.leave_out import leave_out
from skhsi._gp.likelihood import Cells, Dense, in_stacks
from skhsi._gp.network import Candidate
from skhsi._gp.observations import Observations
from skhsi._utils.linalg import inverted, times_lower
from skhsi._utils.threads import blas_threads
from skhsi._utils.typing import Bools, Floats, Ints

Kernels = Sequence[Floats] | Floats


@dataclass(frozen=True)
class Posterior:
    """A multitask Gaussian process given data, exact or sparse.

    Either rests on N cells in the n rows of its support: the measured cells, or the inducing ones.
    If k is a new cell's covariance with those, that cell has

        mean = k · alpha,    variance = prior variance − ‖root · k‖².

    In the methods, ``cross`` holds each kernel between b new rows and the support, in Q arrays of
    shape (b, n). One more array may follow, for the noise: 1 where both rows are the same sample.
    ``diagonals`` holds each kernel between a new row and itself, in Q arrays of shape (b,).

    Attributes
    ----------
    B : ndarray of shape (Q + 1, M, M)
    mean_variance : float
    cells : Cells
    root : ndarray of shape (N, N)
        Lower triangular. In an exact posterior it is the inverse of Σ's Cholesky factor.
    alpha : ndarray of shape (n, M)
        Laid out like the support's table, with zero in its gaps.
    """

    B: Floats
    mean_variance: float
    cells: Cells
    root: Floats
    alpha: Floats

    def mean(self, cross: Sequence[Floats]) -> Floats:
        """The mean, of shape (b, M)."""
        terms = zip(cross, self.alpha @ self.B, strict=False)
        return sum((K @ weights for K, weights in terms), self.intercept())

    def intercept(self) -> Floats:
        """The constant in the mean, of shape (M,)."""
        return self.mean_variance * self.alpha.sum(axis=0)

    def prior(self, diagonals: Kernels) -> Floats:
        """The prior covariance between the tasks of each row, of shape (b, M, M)."""
        constant = self.B[-1] + self.mean_variance * np.eye(self.B.shape[1])
        return np.tensordot(np.transpose(diagonals), self.B[:-1], 1) + constant

    def explained(self, cross: Kernels) -> Floats:
        """root · k for each new cell, of shape (b, M, N)."""
        cells, M = self.cells, self.B.shape[1]
        stack = np.asarray(cross)
        k = np.empty((M, stack.shape[1], len(cells)), self.root.dtype)
        for task, span in enumerate(cells.spans):
            rows, B = cells.rows[span], self.B[: len(stack), task].astype(self.root.dtype)
            columns = stack if len(rows) == stack.shape[2] else stack.take(rows, axis=2)
            k[:, :, span] = np.tensordot(B.T, columns, 1)
            k[task, :, span] += self.mean_variance
        return times_lower(self.root, k).transpose(1, 0, 2)

    def row_covariances(self, cross: Kernels, diagonals: Kernels) -> Floats:
        """The covariance between the tasks of each row, of shape (b, M, M)."""
        V = self.explained(cross)
        return self.prior(diagonals) - np.vecdot(V[:, :, None], V[:, None])

    def prior_between(self, grams: Iterable[Floats], weights: Floats, rows: slice) -> Floats:
        """The prior covariance of k weighted sums of each row's tasks.

        ``weights`` has shape (b, k, M), and ``grams`` holds each kernel from ``rows`` to all b
        rows. The result has shape (len(rows), k, b, k).
        """
        b, k, M = weights.shape
        same_row = np.arange(b)[rows, None] == np.arange(b)
        total, flat = np.zeros((len(same_row), k, b, k)), weights.reshape(b * k, M)
        # The noise and the tasks' means are two more terms.
        kernels = chain(grams, [same_row, np.ones((1, 1))])
        for K, B in zip(kernels, [*self.B, self.mean_variance * np.eye(M)], strict=True):
            total += (weights[rows] @ B @ flat.T).reshape(total.shape) * K[:, None, :, None]
        return total


@dataclass(frozen=True)
class TrainingFit:
    """The statistics of the training table from which leave-one-out predictions follow.

    Attributes
    ----------
    observations : Observations
    alpha : ndarray of shape (n, M)
        Σ⁻¹ z, laid out like Z. With a network, row i is that of Σ⁻¹ (z − β h), where h is
        the perceptron that was trained without row i.
    precisions : ndarray of shape (n, M, M)
        The block of Σ⁻¹ for each row's cells, filled up with the identity at its gaps.
    log_likelihood : float
    """

    observations: Observations
    alpha: Floats
    precisions: Floats
    log_likelihood: float

    @property
    def Z(self) -> Floats:
        """The table that the model is conditioned on, of shape (n, M)."""
        return self.observations.Z

    def leave_one_out(self, others_known: bool) -> tuple[Floats, Floats]:
        """The mean and variance of each measured cell given the rest, and NaN at other cells.

        The rest excludes the cell's whole row, unless ``others_known``.
        """
        precisions = self.precisions * np.eye(self.Z.shape[1]) if others_known else self.precisions
        residuals, covariances = leave_out(precisions, self.alpha[:, :, None])
        mean = self.Z - residuals[:, :, 0]
        variance = self.without_added_noise(np.einsum("itt->it", covariances))
        return mean, np.where(np.isnan(mean), np.nan, variance)

    def standardised_residuals(self) -> Floats:
        """Each cell's residual with its row left out, in standard deviations."""
        return self.observations.standardised(*self.leave_one_out(others_known=False))

    def without_added_noise(self, variance: Floats) -> Floats:
        """The cells' variances minus their added noise, which a new measurement would not have."""
        return np.maximum(variance - self.observations.added_noise, 1e-9 * variance)


def exact_posterior(
    grams: Iterable[Floats],
    B: Floats,
    mean_variance: float,
    observations: Observations,
) -> tuple[Posterior, TrainingFit]:
    """Condition on every cell that has a value."""
    Z = observations.Z
    solver = Dense(~np.isnan(Z))
    solver.set_noise(observations.own_noise, observations.noise_scale)
    factor, solved, value = solver.solve(solver.covariance(in_stacks(grams), B, mean_variance), Z)
    cells, root, alpha = solver.cells, inverted(factor), np.zeros_like(Z)
    alpha[cells.rows, cells.tasks] = solved
    precisions = np.tile(np.eye(Z.shape[1]), (len(Z), 1, 1))
    if len(cells):
        i, j = solver.same_row
        rows, s, t = cells.rows[i], cells.tasks[i], cells.tasks[j]
        with blas_threads(len(root)):
            lower_precision = lapack.dlauum(root, lower=True)[0]  # Σ⁻¹ = rootᵀ root.
        precisions[rows, s, t] = precisions[rows, t, s] = lower_precision[j, i]
    posterior = Posterior(B, mean_variance, cells, root, alpha)
    return posterior, TrainingFit(observations, alpha, precisions, value)


def with_network(
    posterior: Posterior, fit: TrainingFit, candidate: Candidate, coefficients: Floats
) -> tuple[Posterior, TrainingFit]:
    """An exact posterior of Z, turned into that of Z minus the network's prior mean.

    A row that is left out is then predicted with the perceptron that has not seen it.
    """
    by_fold = [
        _solved(posterior, candidate.design(fold, fit.Z) @ np.append(1, coefficients))
        for fold in range(len(candidate.outputs))
    ]
    held_out = np.array(by_fold)[candidate.fold_of_row, np.arange(len(fit.Z))]
    return replace(posterior, alpha=np.mean(by_fold, axis=0)), replace(fit, alpha=held_out)


def fold_residuals(posterior: Posterior, fit: TrainingFit, candidate: Candidate) -> Floats:
    """Each cell's standardised residual with its fold left out, as a linear function of (1, β)."""
    cells, M = posterior.cells, fit.Z.shape[1]
    residuals = np.zeros((*fit.Z.shape, 1 + M))
    for fold in range(len(candidate.outputs)):
        inside = candidate.fold_of_row[cells.rows] == fold
        where, columns = (cells.rows[inside], cells.tasks[inside]), posterior.root[:, inside]
        alpha = _solved(posterior, candidate.design(fold, fit.Z))
        own, covariance = leave_out(columns.T @ columns, alpha[where])
        residuals[where] = own / np.sqrt(np.diag(covariance))[:, None]
    return residuals


def _solved(posterior: Posterior, table: Floats) -> Floats:
    """Σ⁻¹ times the measured cells of a table of shape (n, M, ...), laid out like that table."""
    where, solved = (posterior.cells.rows, posterior.cells.tasks), np.zeros_like(table)
    solved[where] = posterior.root.T @ (posterior.root @ table[where])
    return solved


def leave_groups_out(
    posterior: Posterior, fit: TrainingFit, groups: Ints, others_known: bool
) -> tuple[Floats, Floats]:
    """:meth:`TrainingFit.leave_one_out` for all rows of a group at once, in an exact posterior."""
    cells, M = posterior.cells, fit.Z.shape[1]
    residuals, variance = np.full((2, *fit.Z.shape), np.nan)
    set_of_cell = groups[cells.rows] * M + (cells.tasks if others_known else 0)
    for number in np.unique(set_of_cell):
        inside = set_of_cell == number
        where, columns = (cells.rows[inside], cells.tasks[inside]), posterior.root[:, inside]
        own, covariance = leave_out(columns.T @ columns, fit.alpha[where][:, None])
        residuals[where], variance[where] = own[:, 0], np.diag(covariance)
    return fit.Z - residuals, fit.without_added_noise(variance)


def group_residuals(posterior: Posterior, fit: TrainingFit, groups: Ints) -> Floats:
    """Each cell's standardised residual with its row's group left out, of shape (n, M).

    It is NaN at the gaps, and where a group holds most of a task: what is left then says little.
    """
    mean, variance = leave_groups_out(posterior, fit, groups, others_known=False)
    counts = np.transpose([np.bincount(groups, measured) for measured in ~np.isnan(fit.Z.T)])
    holds_most = 2 * counts[groups] > counts.sum(axis=0)
    return np.where(holds_most, np.nan, fit.observations.standardised(mean, variance))


def restricted(matrices: Floats, chosen: Bools) -> Floats:
    """Each M × M matrix cut down to its chosen tasks, and filled up with the identity."""
    return np.where(chosen[:, :, None] & chosen[:, None, :], matrices, np.eye(chosen.shape[1]))


def conditioning_gain(covariances: Floats, known: Bools) -> Floats:
    """For each row, the G such that knowing some tasks moves the mean by G (z − mean).

    The covariance C becomes (I − G) C (I − G)ᵀ. ``covariances`` and the result have shape
    (b, M, M). ``known`` has shape (b, M), and G is zero in the columns of the other tasks.
    """
    with_known = np.where(known[:, :, None], covariances, 0)
    gain: Any = np.linalg.solve(restricted(covariances, known), with_known)
    return gain.transpose(0, 2, 1)
