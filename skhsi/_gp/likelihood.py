"""The log marginal likelihood of the measured cells, and its gradients.

    log p(z) = −½ (zᵀ Σ⁻¹ z + log |Σ| + N log 2π),    ∂ log p / ∂Σ = ½ (ααᵀ − Σ⁻¹),    α = Σ⁻¹ z

(Rasmussen and Williams 2006, equations 2.30 and 5.9). :class:`Dense` computes it for any model.
:class:`Kronecker` and :class:`Decoupled` give the same numbers sooner where Σ has a special form.

A solver first gets its kernel matrices through ``use``, and is then called with the task matrices.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigh, lapack
from scipy.sparse import csr_array

from skhsi._utils.linalg import cholesky, inverse
from skhsi._utils.typing import Bools, Floats, Ints

GRAMS_PER_STACK = 8


class Cells:
    """The measured cells of an (n, M) table, stacked by columns.

    Attributes
    ----------
    rows, tasks : ndarray of shape (N,)
        Where each cell lies in the table.
    spans : list of slice
        For each task, its cells.
    """

    def __init__(self, measured: Bools) -> None:
        self.tasks, self.rows = np.nonzero(measured.T)
        ends = np.cumsum([0, *measured.sum(axis=0)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]

    def __len__(self) -> int:
        return len(self.rows)


class Evidence(NamedTuple):
    """The log likelihood of a table Z, and its gradients.

    Attributes
    ----------
    log_likelihood : float
    by_B : ndarray of shape (k, M, M)
        For each matrix G among the Q kernels, the identity and the kernels' derivatives: the
        gradient by B of the log likelihood, if B ⊗ G is added to Σ. Entry (s, t) is the sum of
        ½ (ααᵀ − Σ⁻¹) ∘ G over the block of tasks s and t.
    alpha : ndarray of shape (n, M)
        Σ⁻¹ z, laid out like Z, with zero in its gaps.
    """

    log_likelihood: float
    by_B: Floats
    alpha: Floats


class Dense:
    """The likelihood through a Cholesky factor of Σ, for any terms and any gaps, in O(N³).

    Building one task's rows of Σ, and reducing their gradient, are one matrix product each.

    Parameters
    ----------
    measured : ndarray of bool, shape (n, M)
    """

    def __init__(self, measured: Bools) -> None:
        self.cells = Cells(measured)
        self.set_noise(np.zeros(measured.shape), np.ones(len(measured)))
        cell_number = np.cumsum(measured.T).reshape(measured.T.shape).T - 1
        rows, s, t = np.nonzero(np.triu(measured[:, :, None] & measured[:, None, :]))
        # Where the noise enters Σ's upper triangle, and which entry of the flat D stands there.
        self.same_row = cell_number[rows, s], cell_number[rows, t]
        self.same_row_tasks = s * measured.shape[1] + t

    def set_noise(self, own_noise: Floats, noise_scale: Floats) -> None:
        """Give row i the noise covariance noise_scale_i · D + diag(own_noise_i)."""
        self.own_noise = own_noise[self.cells.rows, self.cells.tasks]
        self.noise_scale = noise_scale[self.cells.rows]

    def use(self, grams: Sequence[Floats], derivatives: Sequence[Floats] = ()) -> None:
        """Take the Q kernel matrices, and their derivatives by the kernels' hyperparameters."""
        self.n_terms, self.stack = len(grams), np.stack([*grams, *derivatives])

    def covariance(self, stacks: Iterable[Floats], B: Floats, mean_variance: float) -> Floats:
        """Σ, of which only the upper triangle is set, from consecutive stacks of the kernels."""
        cells, first_term, M = self.cells, 0, B.shape[1]
        sigma = np.zeros((len(cells), len(cells)))
        for stack in stacks:
            own_B = B[first_term : first_term + len(stack)]
            first_term += len(stack)
            for s, span, kernel_rows, (later_tasks, later_rows) in self._by_task(stack):
                blocks = (own_B[:, s, s:].T @ kernel_rows).reshape(M - s, -1, stack.shape[2])
                sigma[span, span.start :] += blocks[later_tasks, :, later_rows].T
        for span in cells.spans:
            sigma[span, span] += mean_variance
        sigma[self.same_row] += (
            B[-1].ravel()[self.same_row_tasks] * self.noise_scale[self.same_row[0]]
        )
        sigma[np.diag_indices_from(sigma)] += self.own_noise
        return sigma

    def solve(self, sigma: Floats, Z: Floats) -> tuple[Floats, Floats, float]:
        """Σ's lower Cholesky factor, α, and the log likelihood (Rasmussen and Williams 2.1)."""
        z, factor = Z[self.cells.rows, self.cells.tasks], cholesky(sigma)
        alpha = lapack.dpotrs(factor, z, lower=True)[0] if len(z) else z
        value = -(z @ alpha + len(z) * np.log(2 * np.pi)) / 2 - np.log(np.diag(factor)).sum()
        return factor, alpha, float(value)

    def __call__(self, B: Floats, mean_variance: float, Z: Floats) -> Evidence:
        n, M = Z.shape
        kernels = self.stack[: self.n_terms]
        W, alpha, value = self.solve(self.covariance([kernels], B, mean_variance), Z)
        if len(alpha):  # In place, W becomes Σ⁻¹ − ααᵀ in the upper triangle, and zero below.
            W = lapack.dpotri(W, lower=True, overwrite_c=True)[0]
            W = blas.dsyr(-1.0, alpha, lower=True, a=W, overwrite_a=True).T
        within_rows = W[self.same_row] * self.noise_scale[self.same_row[0]]
        by_noise = np.bincount(self.same_row_tasks, within_rows, M * M).reshape(M, M) / -2
        by_noise += np.triu(by_noise, 1).T

        # With half its diagonal, the upper triangle is half of W. Adding the transpose restores it.
        np.fill_diagonal(W, np.diag(W) / 2)
        by_B = np.zeros((len(self.stack), M, M))
        for s, span, kernel_rows, (later_tasks, later_rows) in self._by_task(self.stack):
            blocks = np.zeros((M - s, span.stop - span.start, n))
            blocks[later_tasks, :, later_rows] = W[span, span.start :].T
            by_B[:, s, s:] = kernel_rows @ blocks.reshape(M - s, -1).T / -2
        by_B += by_B.transpose(0, 2, 1)

        alpha_table = np.zeros_like(Z)
        alpha_table[self.cells.rows, self.cells.tasks] = alpha
        return Evidence(value, np.insert(by_B, self.n_terms, by_noise, axis=0), alpha_table)

    def _by_task(self, stack: Floats) -> Iterator[tuple[int, slice, Floats, tuple[Ints, Ints]]]:
        """Go through the rows of Σ's upper triangle, one task at a time.

        Yields the task s; its cells; each kernel's rows for those cells, flattened; and the cells
        of tasks s and later, as their task minus s and their row in the table.
        """
        cells = self.cells
        for s, span in enumerate(cells.spans):
            if len(rows := cells.rows[span]):
                kernel_rows = stack if len(rows) == stack.shape[1] else stack.take(rows, axis=1)
                later_cells = cells.tasks[span.start :] - s, cells.rows[span.start :]
                yield s, span, kernel_rows.reshape(len(stack), -1), later_cells


def in_stacks(grams: Iterable[Floats]) -> Iterator[Floats]:
    """Kernel matrices a few at a time, so that many terms take little more memory than few."""
    remaining = iter(grams)
    while some := list(islice(remaining, GRAMS_PER_STACK)):
        yield np.stack(some)


class Kronecker:
    """The likelihood for one kernel term and a table without gaps, in O(n³ + M³).

    Apart from the tasks' means, Σ is then B ⊗ K + D ⊗ I. With K = V Λ Vᵀ, WᵀDW = I and WᵀBW = S,
    the rotation W ⊗ V makes that diagonal: S ⊗ Λ + I (Rakitsch et al. 2013). The prior on the means
    adds a term of rank M, which Woodbury's identity handles.
    """

    def use(self, grams: Sequence[Floats], derivatives: Sequence[Floats] = ()) -> None:
        """Take the kernel matrix, and its derivatives by the kernel's hyperparameters."""
        eigenvalues, self.V = eigh(grams[0], driver="evd")
        self.eigenvalues, self.rotated_ones = np.maximum(eigenvalues, 0), self.V.sum(axis=0)
        self.derivatives = [self.V.T @ G @ self.V for G in derivatives]

    def __call__(self, B: Floats, mean_variance: float, Z: Floats) -> Evidence:
        n, M = Z.shape
        S, W = eigh(B[0], B[1])
        # From here on all is rotated. H holds the diagonal of (S ⊗ Λ + I)⁻¹, and G is that inverse
        # applied to the constant.
        H = 1 / (np.outer(self.eigenvalues, np.maximum(S, 0)) + 1)
        rotated_Z, G = self.V.T @ Z @ W, H * self.rotated_ones[:, None]
        prior_of_means = mean_variance * W.T @ W
        capacitance = np.eye(M) + prior_of_means * (self.rotated_ones @ G)
        posterior_of_means = np.linalg.solve(capacitance, prior_of_means)
        alpha = H * rotated_Z - G * (posterior_of_means @ np.sum(G * rotated_Z, axis=0))
        log_determinant = n * np.linalg.slogdet(B[1])[1] - np.log(H).sum()
        log_determinant += np.linalg.slogdet(capacitance)[1]
        value = -(np.sum(alpha * rotated_Z) + log_determinant + Z.size * np.log(2 * np.pi)) / 2

        def gradient(diagonal: Floats, times_alpha: Floats, times_G: Floats) -> Floats:
            """For a rotated matrix, given its diagonal and its products with alpha and G."""
            inverse_part = np.diag(diagonal @ H) - posterior_of_means * (G.T @ times_G)
            return W @ (alpha.T @ times_alpha - inverse_part) @ W.T / 2

        diagonals = self.eigenvalues, np.ones(n)  # Those of the kernel and of the noise.
        by_B = [gradient(d, alpha * d[:, None], G * d[:, None]) for d in diagonals]
        by_B += [gradient(np.diag(F), F @ alpha, F @ G) for F in self.derivatives]
        return Evidence(float(value), np.array(by_B), self.V @ alpha @ W.T)


class MixedEvidence(NamedTuple):
    """As :class:`Evidence`, with gradients by the factors v, of shape (k, M), and A."""

    log_likelihood: float
    by_v: Floats
    alpha: Floats
    by_A: Floats


class Decoupled:
    """The likelihood of tasks that are mixtures of independent processes, in O(M n³).

    If every B_q and D is A diag(v_q) Aᵀ, the columns of Z A⁻ᵀ are independent, with the covariances
    Σ_r = Σ_q v_qr K_q + v_r I (Bruinsma et al. 2020). Whatever spoils that is of low rank, and
    enters by Woodbury's identity as an unknown offset: each task's mean, each cell with its own
    noise, and each gap, whose offset has an infinite variance. It is quick while those are few.
    """

    def __init__(self, measured: Bools) -> None:
        self.measured = measured
        self.set_noise(np.zeros(measured.shape), np.ones(len(measured)))

    def set_noise(self, own_noise: Floats, noise_scale: Floats) -> None:
        """As :meth:`Dense.set_noise`. It lists the offsets."""
        self.noise_scale = noise_scale
        measured, (n, M) = self.measured, self.measured.shape
        rows, tasks = np.nonzero(~measured | (own_noise > 0))
        self.cell_precisions = 1 / np.where(measured, own_noise, np.inf)[rows, tasks]
        self.offset_rows, place = np.unique(rows, return_inverse=True)
        # An offset moves one task along a column of E. That column picks one row or, last, all.
        self.E = np.column_stack([np.arange(n)[:, None] == self.offset_rows, np.ones(n)])
        self.column = np.append(place, np.full(M, len(self.offset_rows)))
        self.task = np.append(tasks, np.arange(M))
        self.task_indicators = np.eye(M)[self.task]
        is_own_column = np.arange(self.E.shape[1])[:, None] == self.column
        self.sum_by_column = csr_array(is_own_column, dtype=float)

    def use(self, grams: Sequence[Floats], derivatives: Sequence[Floats] = ()) -> None:
        """Take the Q kernel matrices and their derivatives. Only one triangle of each is kept."""
        self.n_terms, n = len(grams), len(self.E)
        self.triangles = np.empty((len(grams) + len(derivatives), n * (n + 1) // 2))
        for row, K in zip(self.triangles, [*grams, *derivatives], strict=True):
            row[:] = _triangle(K)

    def __call__(self, A: Floats, v: Floats, mean_variance: float, Z: Floats) -> MixedEvidence:
        (n, M), W, rows = Z.shape, np.linalg.inv(A), self.offset_rows
        value = n * np.linalg.slogdet(W)[1] - (~np.isnan(Z)).sum() * np.log(2 * np.pi) / 2

        # Each process's precision P_r = Σ_r⁻¹.
        P = np.empty((M, n, n))
        for r, triangle in enumerate(v[:-1].T @ self.triangles[: self.n_terms]):
            sigma = lapack.dtpttr(n, triangle, uplo="L")[0].T
            sigma.flat[:: n + 1] += v[-1, r] * self.noise_scale
            P[r], log_determinant = inverse(sigma)
            value -= log_determinant / 2

        # The offsets' posterior. Offset i moves process r by w[r, i] along its column of E.
        PE = np.concatenate([P[:, :, rows], P.sum(axis=2, keepdims=True)], axis=2)
        EPE = np.concatenate([PE[:, rows], PE.sum(axis=1, keepdims=True)], axis=1)[:, self.column]
        w = W[:, self.task]
        prior_precision = np.append(self.cell_precisions, np.full(M, 1 / mean_variance))
        precision = np.diag(prior_precision)
        for r in range(M):
            part = (EPE[r].T * w[r])[self.column]
            precision += np.multiply(part, w[r][:, None], out=part)
        covariance, log_determinant = inverse(precision)
        Z = np.nan_to_num(Z)
        projections = ((W @ Z.T)[:, None] @ PE)[:, 0, self.column]
        offsets = covariance @ np.sum(w * projections, axis=0)

        # With the offsets taken off, the processes are independent.
        rest = Z - self.E @ (self.sum_by_column @ (offsets[:, None] * self.task_indicators))
        processes = W @ rest.T
        alpha = (P @ processes[:, :, None])[:, :, 0]
        value -= (np.sum(processes * alpha) + prior_precision @ offsets**2 + log_determinant) / 2
        value += np.log(prior_precision[prior_precision > 0]).sum() / 2

        # The gradient by Σ_r is ½ (α_r α_rᵀ − P_r + the offsets' uncertainty seen through P_r).
        by_W, by_noise = n * A.T - alpha @ rest, np.empty(M)
        by_triangles = np.empty((M, self.triangles.shape[1]))
        for r in range(M):
            half = (self.sum_by_column @ (covariance * w[r][:, None])).T
            by_W[r] -= np.vecdot(half, EPE[r]) @ self.task_indicators
            by_sigma = PE[r] @ (self.sum_by_column @ (half * w[r][:, None])) @ PE[r].T
            by_sigma += np.outer(alpha[r], alpha[r])
            by_sigma -= P[r]
            by_sigma.flat[:: n + 1] /= 2  # In a triangle, each other entry stands for two.
            by_triangles[r], by_noise[r] = (
                _triangle(by_sigma),
                by_sigma.diagonal() @ self.noise_scale,
            )
        by_v = np.insert((by_triangles @ self.triangles.T).T, self.n_terms, by_noise, axis=0)
        return MixedEvidence(float(value), by_v, alpha.T @ W, -W.T @ by_W @ W.T)


def _triangle(K: Floats) -> Floats:
    """One triangle of a symmetric matrix, in LAPACK's packed form."""
    return lapack.dtrttp(K.T, uplo="L")[0]
