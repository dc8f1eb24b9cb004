"""A posterior arranged for quick prediction. It gives the numbers of :class:`Posterior`.

The default model has dozens of terms, but only M processes. With B_q = A diag(v_q) Aᵀ,

    Σ_q B_q k_q = Σ_r a_r a_rᵀ (Σ_q v_qr k_q),

so variances need only the M mixed kernels in brackets.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from skhsi._gp.posterior import Posterior
from skhsi._gp.task_matrices import Factors
from skhsi._utils.linalg import lower_root, times_lower
from skhsi._utils.typing import Floats
from skhsi._views.precomputed import AffineFunction, KernelExpansion, PrecomputedKernels
from skhsi._views.views import Support

_MOST_ROTATED_CELLS = 2500  # With more, the rotation takes longer than most predictions.


class PrecomputedPosterior:
    """The posterior, evaluated in ``dtype``.

    Attributes
    ----------
    mean : KernelExpansion
        From spectra to the mean on the Gaussian scale.
    posterior : Posterior
        The same posterior, with the mixed kernels as its terms.
    least_sd : ndarray of shape (M,)
        A row with a smaller deviation needs more precision than ``dtype`` has.
    """

    def __init__(
        self,
        support: Support,
        kernels: Sequence[Kernel],
        posterior: Posterior,
        factors: Factors | None,
        dtype: Any,
    ) -> None:
        self.kernels = PrecomputedKernels(support, kernels, dtype)
        self.mean = KernelExpansion(
            self.kernels, lambda q: posterior.alpha @ posterior.B[q], posterior.intercept()
        )
        n_terms, n_tasks = len(kernels), posterior.B.shape[1]
        self._original, self._factors = posterior, factors if n_terms > n_tasks else None
        # The share of each term in each mixed kernel, and each mixed kernel's task matrix.
        self._shares, task_matrices = np.eye(n_terms), posterior.B[:-1]
        if self._factors is not None:
            A, self._shares = self._factors
            task_matrices = A.T[:, :, None] * A.T[:, None]
        B = np.concatenate([task_matrices, posterior.B[-1:]])
        self.posterior = replace(posterior, B=B, root=posterior.root.astype(dtype, copy=False))
        self.least_sd = np.zeros(n_tasks)

    def at(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, and the mixed kernels' ``cross`` and ``diagonals`` for these rows."""
        inputs, nonlinear = self.kernels.inputs(X), self.kernels.nonlinear
        grams = np.empty((len(nonlinear), len(X), len(self.posterior.alpha)), self.kernels.dtype)
        mean = self.mean.of(inputs, self.kernels.grams(inputs, grams))
        cross = np.tensordot(self._shares[nonlinear].T.astype(grams.dtype), grams, 1)
        if self.kernels.linear:
            for K, linear_part in zip(cross, self._linear_parts, strict=True):
                K += linear_part(inputs)
        return mean, cross, self._diagonals(inputs)

    def row_covariances(self, cross: Floats, diagonals: Floats) -> Floats:
        """As :meth:`Posterior.row_covariances`, of what :meth:`at` gives."""
        has_noise_term = len(cross) > len(diagonals)
        if self._rotated_root is None or has_noise_term:
            return self.posterior.row_covariances(cross, diagonals)
        return self.posterior.prior(diagonals) - self._rotated_root.explained_covariances(cross)

    @cached_property
    def _rotated_root(self) -> "RotatedRoot | None":
        if self._factors is None or not RotatedRoot.is_quicker(self._original):
            return None
        return RotatedRoot(self._original, self._factors.A, self.kernels.dtype)

    @cached_property
    def _diagonals(self) -> Callable[[Sequence[Floats]], Floats]:
        return self.kernels.diagonals(self._shares)

    @cached_property
    def _linear_parts(self) -> list[AffineFunction]:
        """For each mixed kernel, the sum of its linear terms."""
        zero = np.zeros(len(self.posterior.alpha))
        return [self.kernels.linear_sum(shares.__getitem__, zero) for shares in self._shares.T]


class RotatedRoot:
    """The posterior's root, applied to each process's kernel in place of each task's covariance.

    For task s, root · k is Σ_r A_sr C_r k_r + c_s, where k_r is the mixed kernel of process r and
    c_s comes from the task's mean. Only inner products of these matter, so they may be rotated
    until the C_r side by side are triangular. One triangular product then serves all tasks, where
    :meth:`Posterior.explained` takes one for each.
    """

    def __init__(self, posterior: Posterior, A: Floats, dtype: Any) -> None:
        cells, root, (n, M) = posterior.cells, posterior.root, posterior.alpha.shape
        C = np.zeros((len(root), M, n))
        for task, span in enumerate(cells.spans):
            C[:, :, cells.rows[span]] += root[:, None, span] * A[task, :, None]
        c = posterior.mean_variance * root @ np.eye(M)[cells.tasks]
        self._A, self._c_with_c = A, c.T @ c
        self._C_with_c = np.tensordot(C, c, (0, 0)).astype(dtype)
        L = lower_root(C.reshape(len(root), -1))
        self._rotated_C = [L[r * n :, r * n : (r + 1) * n].astype(dtype) for r in range(M)]

    @staticmethod
    def is_quicker(posterior: Posterior) -> bool:
        """Whether this way pays. It costs as much for a gap as for a measured cell."""
        size, M = posterior.alpha.size, posterior.alpha.shape[1]
        return size <= _MOST_ROTATED_CELLS and size**2 < M * len(posterior.cells) ** 2

    def explained_covariances(self, cross: Floats) -> Floats:
        """(root · k)ᵀ(root · k) of shape (b, M, M), from mixed kernels of shape (M, b, n)."""
        (M, b, n), A = cross.shape, self._A
        U = [times_lower(C, K) for C, K in zip(self._rotated_C, cross, strict=True)]
        between_processes = np.empty((M, M, b))
        for r, s in zip(*np.triu_indices(M), strict=True):
            # U[s] starts (s − r) n entries later than U[r], since the earlier ones are zero.
            product = np.vecdot(U[r][:, (s - r) * n :], U[s])
            between_processes[r, s] = between_processes[s, r] = product
        with_constant = (cross @ self._C_with_c).transpose(0, 2, 1)
        half = (A @ (A @ between_processes / 2 + with_constant).reshape(M, -1)).reshape(M, M, b).T
        return half + half.transpose(0, 2, 1) + self._c_with_c
