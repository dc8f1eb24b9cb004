"""The log marginal likelihood of the observed cells, and its gradients by blocks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from skhsi._utils.linalg import cholesky
from skhsi._utils.typing import Bools, Floats, Ints

STACKED = 8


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

    Building one task's rows of Σ, and reducing their gradient, are one matrix product each.

    Parameters
    ----------
    observed : ndarray of bool, shape (n, M)
    """

    def __init__(self, observed: Bools) -> None:
        self.cells = cells = Cells(observed)
        self.added = np.zeros(len(cells))
        place = np.cumsum(observed.T).reshape(observed.T.shape).T - 1
        rows, s, t = np.nonzero(np.triu(observed[:, :, None] & observed[:, None, :]))
        # Where the noise enters Σ's upper triangle, and which entry of D stands there.
        self.same_row = place[rows, s], place[rows, t]
        self.same_row_tasks = s * observed.shape[1] + t

    def add_noise(self, added_noise: Floats) -> None:
        """Give each cell this variance beside that of D."""
        self.added = added_noise[self.cells.rows, self.cells.tasks]

    def use(self, grams: Sequence[Floats], further: Sequence[Floats] = ()) -> None:
        """Take the Q kernel matrices, and further ones for which only sums are wanted."""
        self.n_terms, self.stack = len(grams), np.stack([*grams, *further])

    def covariance(self, stacks: Iterable[Floats], B: Floats, mean_variance: float) -> Floats:
        """Σ, of which only the upper triangle is set, from consecutive stacks of the kernels."""
        cells, first = self.cells, 0
        sigma = np.zeros((len(cells), len(cells)))
        for stack in stacks:
            own, first = B[first : first + len(stack)], first + len(stack)
            for s, span, band, later in self._bands(stack):
                blocks = (own[:, s, s:].T @ band).reshape(B.shape[1] - s, -1, stack.shape[2])
                sigma[span, span.start :] += blocks[later[0], :, later[1]].T
        for span in cells.spans:
            sigma[span, span] += mean_variance
        sigma[self.same_row] += B[-1].ravel()[self.same_row_tasks]
        sigma[np.diag_indices_from(sigma)] += self.added
        return sigma

    def solve(self, sigma: Floats, Z: Floats) -> tuple[Floats, Floats, float]:
        """Σ's lower Cholesky factor, Σ⁻¹ z and the log likelihood (Rasmussen and Williams 2.1)."""
        z, factor = Z[self.cells.rows, self.cells.tasks], cholesky(sigma)
        alpha = lapack.dpotrs(factor, z, lower=True)[0] if len(z) else z
        value = -(z @ alpha + len(z) * np.log(2 * np.pi)) / 2 - np.log(np.diag(factor)).sum()
        return factor, alpha, float(value)

    def __call__(self, B: Floats, mean_variance: float, Z: Floats) -> Evidence:
        (n, M), where = Z.shape, self.same_row
        stack = self.stack[: self.n_terms]
        A, alpha, value = self.solve(self.covariance([stack], B, mean_variance), Z)
        if len(alpha):  # A becomes Σ⁻¹ − ααᵀ in the upper triangle, and zero below.
            A = lapack.dpotri(A, lower=True, overwrite_c=True)[0]
            A = blas.dsyr(-1.0, alpha, lower=True, a=A, overwrite_a=True).T
        noise = np.bincount(self.same_row_tasks, A[where], M * M).reshape(M, M) / -2
        np.fill_diagonal(A, np.diag(A) / 2)  # A task's own block is then exactly half there.
        sums = np.zeros((len(self.stack), M, M))
        for s, span, band, later in self._bands(self.stack):
            blocks = np.zeros((M - s, span.stop - span.start, n))
            blocks[later[0], :, later[1]] = A[span, span.start :].T
            sums[:, s, s:] = band @ blocks.reshape(M - s, -1).T / -2
        table = np.zeros_like(Z)
        table[self.cells.rows, self.cells.tasks] = alpha
        sums += sums.transpose(0, 2, 1)
        sums = np.insert(sums, self.n_terms, noise + np.triu(noise, 1).T, axis=0)
        return Evidence(value, sums, table)

    def _bands(self, stack: Floats) -> Iterator[tuple[int, slice, Floats, tuple[Ints, Ints]]]:
        """For each task s: its cells, the kernels' rows for them, and the cells from there on.

        Those are given by their task, counted from s, and their row.
        """
        cells = self.cells
        for s, span in enumerate(cells.spans):
            if len(rows := cells.rows[span]):
                band = stack if len(rows) == stack.shape[1] else stack.take(rows, axis=1)
                later = cells.tasks[span.start :] - s, cells.rows[span.start :]
                yield s, span, band.reshape(len(stack), -1), later


def in_stacks(grams: Iterable[Floats]) -> Iterator[Floats]:
    """Kernel matrices a few at a time, so that many terms take little more memory than few."""
    remaining = iter(grams)
    while some := list(islice(remaining, STACKED)):
        yield np.stack(some)
