"""A posterior arranged for prediction, with its many terms mixed into a few kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from skhsi._gp.posterior import Posterior
from skhsi._gp.processes import ProcessCovariances, independent_processes
from skhsi._utils.typing import Floats
from skhsi._views.precomputed import Folded, KernelExpansion, PrecomputedKernels
from skhsi._views.views import Support


class FoldedPosterior:
    """Σ_q B_q k_q as Σ_r E_r (Σ_q u_qr k_q). With the default task model, r runs over the tasks.

    Attributes
    ----------
    mean : KernelExpansion
        From spectra to the mean on the Gaussian scale.
    posterior : Posterior
        Of the mixed kernels.
    least_sd : ndarray of shape (M,)
        A row with a smaller deviation needs more precision.
    """

    def __init__(
        self, support: Support, kernels: Sequence[Kernel], posterior: Posterior, dtype: Any
    ) -> None:
        self.kernels = PrecomputedKernels(support, kernels, dtype)
        self.mean = KernelExpansion(
            self.kernels, lambda q: posterior.alpha @ posterior.B[q], posterior.intercept()
        )
        E, self._exact = posterior.B[:-1], posterior
        self._shares: Floats = np.eye(len(E))
        self._A: Floats | None = None
        if found := independent_processes(E):
            self._shares, self._A = found
            E = self._A.T[:, :, None] * self._A.T[:, None]
        B, root = np.concatenate([E, posterior.B[-1:]]), posterior.root.astype(dtype, copy=False)
        self.posterior, self.least_sd = replace(posterior, B=B, root=root), np.zeros(B.shape[1])

    def at(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, and the mixed kernels from these rows to the basis and to themselves."""
        stems, nonlinear = self.kernels.stems(X), self.kernels.nonlinear
        grams = np.empty((len(nonlinear), len(X), len(self.posterior.alpha)), self.kernels.dtype)
        mean = self.mean.of(stems, self.kernels.grams(stems, grams))
        cross = np.tensordot(self._shares[nonlinear].T.astype(grams.dtype), grams, 1)
        if self.kernels.linear:
            for K, linear in zip(cross, self._linear, strict=True):
                K += linear(stems)
        return mean, cross, self._diagonals(stems)

    def row_covariances(self, cross: Floats, diagonals: Floats) -> Floats:
        """As :meth:`Posterior.row_covariances`, of what :meth:`at` gives."""
        if self._by_process is None or len(cross) > len(diagonals):
            return self.posterior.row_covariances(cross, diagonals)
        return self.posterior.prior(diagonals) - self._by_process(cross)

    @cached_property
    def _by_process(self) -> ProcessCovariances | None:
        if self._A is None or not ProcessCovariances.pays(self._exact):
            return None
        return ProcessCovariances(self._exact, self._A, self.kernels.dtype)

    @cached_property
    def _diagonals(self) -> Callable[[Sequence[Floats]], Floats]:
        return self.kernels.diagonals(self._shares)

    @cached_property
    def _linear(self) -> list[Folded]:
        n = len(self.posterior.alpha)
        return [self.kernels.fold(u.__getitem__, np.zeros(n)) for u in self._shares.T]
