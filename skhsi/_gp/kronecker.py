"""The likelihood for one kernel term and a table without gaps, in O(n³ + M³)."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh

from skhsi._gp.likelihood import Evidence
from skhsi._utils.typing import Floats


class Kronecker:
    """Stands in for :class:`~skhsi._gp.likelihood.Dense` where Σ₀ = B ⊗ K + D ⊗ I.

    With K = V Λ Vᵀ, WᵀDW = I and WᵀBW = S, the matrix (W ⊗ V)ᵀ Σ₀ (W ⊗ V) = S ⊗ Λ + I is diagonal
    (Rakitsch et al. 2013). The prior on the means adds a term of rank M, by Woodbury's identity.
    """

    def use(self, grams: Sequence[Floats], further: Sequence[Floats] = ()) -> None:
        """Take the kernel matrix, and further ones for which only sums are wanted."""
        values, self.V = eigh(grams[0], driver="evd")
        self.values, self.ones = np.maximum(values, 0), self.V.sum(axis=0)
        self.further = [self.V.T @ G @ self.V for G in further]

    def __call__(self, B: Floats, mean_variance: float, Z: Floats) -> Evidence:
        n, M = Z.shape
        S, W = eigh(B[0], B[1])
        H = 1 / (np.outer(self.values, np.maximum(S, 0)) + 1)  # The diagonal of the inverse.
        rotated, G = self.V.T @ Z @ W, H * self.ones[:, None]
        prior = mean_variance * W.T @ W
        capacitance = np.eye(M) + prior * (self.ones @ G)
        C = np.linalg.solve(capacitance, prior)  # The posterior covariance of the means.
        A = H * rotated - G * (C @ np.sum(G * rotated, axis=0))
        log_determinant = n * np.linalg.slogdet(B[1])[1] - np.log(H).sum()
        log_determinant += np.linalg.slogdet(capacitance)[1]
        value = -(np.sum(A * rotated) + log_determinant + Z.size * np.log(2 * np.pi)) / 2

        both = np.hstack([A, G])
        products = [(d, both * d[:, None]) for d in (self.values, np.ones(n))]
        products += [(np.diag(F), F @ both) for F in self.further]
        sums = [
            W @ (A.T @ product[:, :M] - np.diag(diagonal @ H) + C * (G.T @ product[:, M:])) @ W.T
            for diagonal, product in products
        ]
        return Evidence(float(value), np.array(sums) / 2, self.V @ A @ W.T)
