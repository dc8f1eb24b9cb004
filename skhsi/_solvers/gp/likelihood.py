"""The log marginal likelihood of the observed cells, and its gradients by blocks."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack

from skhsi._utils.typing import Bools, Floats


class Cells:
    """The observed cells of an (n, M) table, stacked by columns.

    Attributes
    ----------
    rows, tasks : ndarray of shape (N,)
        Where each cell lies in the table.
    spans : list of slice
        For each task, its cells.
    """

    def __init__(self, observed: Bools) -> None:
        self.tasks, self.rows = np.nonzero(observed.T)
        ends = np.cumsum([0, *observed.sum(axis=0)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]

    def __len__(self) -> int:
        return len(self.rows)


class Evidence(NamedTuple):
    """The log likelihood of a table Z, with what its gradients need.

    ``sums`` has shape (k, M, M). For each matrix G among the Q kernels, the identity and any
    further ones, it is the derivative by B of the log likelihood with B ⊗ G added to Σ: half the
    block sums of (ααᵀ − Σ⁻¹) ∘ G. ``alpha`` is Σ⁻¹ z, laid out like Z, with zero in its gaps.
    """

    log_likelihood: float
    sums: Floats
    alpha: Floats


class Dense:
    """The likelihood through a Cholesky factor of Σ, for any terms and any gaps.

    Each matrix is cut into one block for each pair of tasks. Building Σ and reducing a gradient
    are then one matrix-vector product a block.

    Parameters
    ----------
    observed : ndarray of bool, shape (n, M)
    """

    def __init__(self, observed: Bools) -> None:
        self.cells = cells = Cells(observed)
        self.pairs = list(combinations_with_replacement(range(observed.shape[1]), 2))
        place = np.cumsum(observed.T).reshape(observed.T.shape).T - 1
        rows, s, t = np.nonzero(np.triu(observed[:, :, None] & observed[:, None, :]))
        # Where the noise enters Σ's upper triangle, and which entry of D stands there.
        self.same_row = place[rows, s], place[rows, t]
        self.same_row_tasks = s * observed.shape[1] + t
        self.task_rows = [cells.rows[span] for span in cells.spans]

    def use(self, grams: Sequence[Floats], further: Sequence[Floats] = ()) -> None:
        """Take the Q kernel matrices, and further ones for which only sums are wanted."""
        self.n_terms, stack = len(grams), np.stack([*grams, *further])
        n, self.blocks = stack.shape[1], []
        for s, t in self.pairs:
            if s == t:
                rows = self.task_rows[s]
                band = stack if len(rows) == n else stack.take(rows, axis=1)
            columns = self.task_rows[t]
            block = band if len(columns) == n else band.take(columns, axis=2)
            self.blocks.append(block.reshape(len(stack), -1))

    def covariance(self, B: Floats, mean_variance: float) -> Floats:
        """Σ, of shape (N, N). Only its upper triangle is to be read."""
        spans, sigma = self.cells.spans, np.empty((len(self.cells), len(self.cells)))
        for (s, t), block in zip(self.pairs, self.blocks, strict=True):
            part = sigma[spans[s], spans[t]]
            values = B[:-1, s, t] @ block[: self.n_terms]
            if s == t and mean_variance:
                values += mean_variance
            part[:] = values.reshape(part.shape)
        sigma[self.same_row] += B[-1].ravel()[self.same_row_tasks]
        return sigma

    def solve(self, B: Floats, mean_variance: float, Z: Floats) -> tuple[Floats, Floats, float]:
        """Σ's lower Cholesky factor, Σ⁻¹ z and the log likelihood (Rasmussen and Williams 2.1)."""
        z = Z[self.cells.rows, self.cells.tasks]
        factor = cholesky(self.covariance(B, mean_variance))
        alpha = lapack.dpotrs(factor, z, lower=True)[0] if len(z) else z
        value = -(z @ alpha + len(z) * np.log(2 * np.pi)) / 2 - np.log(np.diag(factor)).sum()
        return factor, alpha, float(value)

    def __call__(self, B: Floats, mean_variance: float, Z: Floats) -> Evidence:
        factor, alpha, value = self.solve(B, mean_variance, Z)
        M, spans, where = Z.shape[1], self.cells.spans, self.same_row
        A = factor  # Becomes Σ⁻¹ − ααᵀ in the upper triangle, and zero below.
        if len(alpha):
            A = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            A = blas.dsyr(-1.0, alpha, lower=True, a=A, overwrite_a=True).T
        noise = np.bincount(self.same_row_tasks, A[where], M * M).reshape(M, M) / -2
        np.fill_diagonal(A, np.diag(A) / 2)  # A task's own block is then exactly half there.
        sums = np.empty((len(self.blocks[0]), M, M))
        for (s, t), block in zip(self.pairs, self.blocks, strict=True):
            sums[:, s, t] = sums[:, t, s] = block @ A[spans[s], spans[t]].ravel() / -(1 + (s != t))
        table = np.zeros_like(Z)
        table[self.cells.rows, self.cells.tasks] = alpha
        sums = np.insert(sums, self.n_terms, noise + np.triu(noise, 1).T, axis=0)
        return Evidence(value, sums, table)


def cholesky(sigma: Floats) -> Floats:
    """The lower factor of a covariance matrix, of which the upper triangle is read."""
    diagonal = np.diag(sigma).copy()
    # Rounding can make a nearly noiseless Σ indefinite; the least jitter that mends it is used.
    for jitter in (0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4):
        np.fill_diagonal(sigma, diagonal * (1 + jitter))
        factor, failed = lapack.dpotrf(sigma.T, lower=True)
        if not failed:
            return factor
    raise LinAlgError("The covariance is not positive definite: a kernel is indefinite.")


def inverted(factor: Floats) -> Floats:
    """The inverse of a lower triangular matrix, which is overwritten."""
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] if len(factor) else factor
