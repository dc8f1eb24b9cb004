"""Prediction for tasks that mix independent processes, where every B_q is A diag(u_q) Aᵀ."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, eigh

from skhsi._gp.posterior import Posterior
from skhsi._utils.linalg import lower_root, times_lower
from skhsi._utils.typing import Floats

_MOST_CELLS = 2500  # With more, the factorisation takes longer than most predictions.


def independent_processes(B: Floats) -> tuple[Floats, Floats] | None:
    """The shares u ≥ 0, of shape (Q, M), and A. None if the B_q have no such form, or are few.

    The processes are the axes that make every B_q diagonal, which two unrelated sums give.
    """
    if len(B) > B.shape[1]:
        unit = B / np.maximum(np.linalg.norm(B, axis=(1, 2), keepdims=True), 1e-300)
        sums = np.tensordot(np.sin(np.arange(len(B)) + 1), unit, 1), unit.sum(axis=0)
        with suppress(LinAlgError):
            W = eigh(*sums)[1]
            if np.abs(W.T @ unit @ W * (1 - np.eye(len(W)))).max() < 1e-9:
                return np.abs(np.sum(B @ W * W, axis=1)), sums[1] @ W
    return None


class ProcessCovariances:
    """What the data explain of the covariance between a row's tasks, given each process's kernel.

    For task s, root · k is Σ_r A_sr C_r k_r + c_s. Rotated so that the C_r side by side are
    triangular, one pass serves all tasks, where :meth:`Posterior.explained` takes one for each.
    """

    def __init__(self, posterior: Posterior, A: Floats, dtype: Any) -> None:
        cells, root, (n, M) = posterior.cells, posterior.root, posterior.alpha.shape
        C = np.zeros((len(root), M, n))
        for task, span in enumerate(cells.spans):
            C[:, :, cells.rows[span]] += root[:, None, span] * A[task, :, None]
        c = posterior.mean_variance * root @ np.eye(M)[cells.tasks]
        self._A, self._constant = A, c.T @ c
        self._with_constant = np.tensordot(C, c, (0, 0)).astype(dtype)
        L = lower_root(C.reshape(len(root), -1))
        self._columns = [L[r * n :, r * n : (r + 1) * n].astype(dtype) for r in range(M)]

    @staticmethod
    def pays(posterior: Posterior) -> bool:
        """Whether this is the quicker way. It costs as much for a gap as for a value."""
        size, M = posterior.alpha.size, posterior.alpha.shape[1]
        return size <= _MOST_CELLS and size**2 < M * len(posterior.cells) ** 2

    def __call__(self, cross: Floats) -> Floats:
        """From the kernels, of shape (M, b, n), to covariances of shape (b, M, M)."""
        (M, b, n), A = cross.shape, self._A
        U = [times_lower(L, K) for L, K in zip(self._columns, cross, strict=True)]
        G = np.empty((M, M, b))
        for r, s in zip(*np.triu_indices(M), strict=True):
            G[r, s] = G[s, r] = np.vecdot(U[r][:, (s - r) * n :], U[s])
        half = (A @ G / 2 + (cross @ self._with_constant).transpose(0, 2, 1)).reshape(M, -1)
        half = (A @ half).reshape(M, M, b).T
        return half + half.transpose(0, 2, 1) + self._constant
