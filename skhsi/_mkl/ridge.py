"""Kernel ridge regression on indicators of the classes, and its scores for held-out rows.

The indicators Y, of shape (n, n_classes), are modelled with a free intercept and the covariance
K + Λ, which all classes share, so one factorisation serves them all. Λ is the noise: its diagonal
is 1 / cost, and rows of one class in one group are correlated.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.special import log_softmax

from skhsi._gp.leave_out import leave_out
from skhsi._mkl import constants
from skhsi._mkl.samples import Samples
from skhsi._mkl.weights import Fitter, Tangent
from skhsi._utils.linalg import cholesky, inverse
from skhsi._utils.typing import Bools, Floats, Ints

_JITTER = 1e-8  # Of the mean diagonal: lets the Gram matrix of similar inducing rows be factored.


class Labels(NamedTuple):
    """What the regression needs of the samples, as :class:`Samples` defines it."""

    y: Ints
    cost: Floats
    groups: Ints
    n_in_group: Ints
    n_classes: int
    regular: Bools

    @classmethod
    def of(cls, samples: Samples) -> "Labels":
        """The samples' labels, with costs whose mean is 1."""
        cost = samples.cost / samples.cost.mean()
        return cls(
            samples.y,
            cost,
            samples.groups,
            samples.n_in_group,
            len(samples.classes),
            samples.regular,
        )

    def at(self, rows: Ints) -> "Labels":
        """The labels of some rows."""
        return Labels(
            self.y[rows],
            self.cost[rows],
            self.groups[rows],
            self.n_in_group[rows],
            self.n_classes,
            self.regular[rows],
        )

    @property
    def indicators(self) -> Floats:
        """Y, of shape (n, n_classes)."""
        return np.eye(self.n_classes)[self.y]

    @property
    def can_be_left_out(self) -> Bools:
        """The rows whose leave-one-out score tests the model: regular, and not alone in a class."""
        return self.regular & (np.bincount(self.y)[self.y] > 1)

    @property
    def noise(self) -> Floats:
        """Λ, of shape (n, n)."""
        class_in_group = self.groups * self.n_classes + self.y
        correlation = np.minimum(
            constants.GROUP_CORRELATION, constants.MAX_DESIGN_EFFECT / self.n_in_group
        )
        noise = correlation * (class_in_group[:, None] == class_in_group)
        np.fill_diagonal(noise, 1)
        noise *= self.cost**-0.5
        noise *= self.cost[:, None] ** -0.5
        return noise


class Ridge:
    """The exact regression for a Gram matrix K, which is overwritten.

    Attributes
    ----------
    precision : ndarray of shape (n, n)
        P, which is (K + Λ)⁻¹ with the intercept projected out.
    alpha : ndarray of shape (n, n_classes)
        P Y. The scores of new rows are their kernel times ``alpha``, plus ``intercept``.
    intercept : ndarray of shape (n_classes,)
    log_determinant : float
        That of K + Λ, with the intercept integrated out.
    """

    def __init__(self, K: Floats, labels: Labels) -> None:
        K += labels.noise
        self.labels, Y = labels, labels.indicators
        P, self.log_determinant = inverse(K)
        sums = P.sum(axis=0)
        self.intercept = sums @ Y / sums.sum()
        self.log_determinant += np.log(sums.sum())
        # P − s sᵀ / Σs, in place, which spares another n × n matrix.
        self.precision = blas.dger(-1 / sums.sum(), sums, sums, a=P.T, overwrite_a=True).T
        self.alpha = self.precision @ Y

    def leave_one_out_residuals(self) -> Floats:
        """Each row's indicators minus their prediction from all other rows."""
        return leave_out(self.precision.diagonal()[:, None, None], self.alpha[:, None])[0][:, 0]

    def without_each_row(self) -> Floats:
        """The scores that the model of all other rows would give each row as a new spectrum.

        The leave-one-out prediction also uses the noise that a row shares with its group, which a
        new spectrum does not have. That group correction is subtracted.
        """
        residuals, shared_noise = self.leave_one_out_residuals(), self.labels.noise
        np.fill_diagonal(shared_noise, 0)
        own_part = np.einsum("ij,ij->i", shared_noise, self.precision)[:, None] * residuals
        group_correction = shared_noise @ self.alpha - own_part
        return self.labels.indicators - residuals - group_correction

    def without_each_group(self) -> Floats:
        """The scores with each row's group left out. NaN if the group holds all of some class."""
        y, groups, n_classes = self.labels.y, self.labels.groups, self.labels.n_classes
        cell = groups * n_classes + y
        is_whole_class = np.bincount(cell)[cell] == np.bincount(y)[y]
        # The size of each row's group, or zero if that must stay.
        sizes = (np.bincount(groups) * (np.bincount(groups, is_whole_class) == 0))[groups]
        residuals, order = np.full_like(self.alpha, np.nan), np.argsort(groups, kind="stable")
        for size in np.unique(sizes[sizes > 0]):  # Groups of one size are solved in one call.
            rows = order[sizes[order] == size].reshape(-1, size)
            blocks = self.precision[rows[:, :, None], rows[:, None]]
            residuals[rows] = leave_out(blocks, self.alpha[rows])[0]
        return self.labels.indicators - residuals


class HeldOutCriterion:
    """How badly the regression on Σ w_m K_m predicts, as a function of log w.

    It is the log loss of the leave-one-out scores, plus a share of the negative log marginal
    likelihood. The first aims at accuracy but is noisy, and the second steadies it.
    """

    def __init__(self, grams: Floats, labels: Labels) -> None:
        self.grams, self.labels = grams, labels
        self.likelihood_weight = constants.LIKELIHOOD_WEIGHT / np.sqrt(labels.n_classes - 1)
        self.row_weight = labels.can_be_left_out * labels.cost / labels.cost.mean()

    def __call__(self, log_weights: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        """The value, the gradient, and a function that gives an approximate Hessian."""
        weights, Y = np.exp(log_weights), self.labels.indicators
        ridge = Ridge(np.tensordot(weights, self.grams, 1), self.labels)
        P, alpha, n = ridge.precision, ridge.alpha, len(Y)

        # The likelihood, with a common factor on K + Λ at its best value. The indicators sum to 1,
        # so they are n_classes − 1 outputs.
        n_outputs, misfit = self.labels.n_classes - 1, np.sum(alpha * Y)
        inverse_factor = (n - 1) * n_outputs / misfit
        likelihood = n_outputs * ((n - 1) * np.log(misfit) + ridge.log_determinant) / 2
        by_K = self.likelihood_weight * (n_outputs * P - inverse_factor * alpha @ alpha.T) / 2

        # The log loss. Its gradient is that of Rasmussen and Williams 2006, equation 5.13.
        residuals = ridge.leave_one_out_residuals()
        log_p = log_softmax(constants.INVERSE_TEMPERATURE * (Y - residuals), axis=1)
        log_loss = -self.row_weight @ log_p[np.arange(n), self.labels.y]
        by_score = constants.INVERSE_TEMPERATURE * self.row_weight[:, None] * (np.exp(log_p) - Y)
        by_score /= P.diagonal()[:, None]
        by_K += P @ (by_score @ alpha.T - np.sum(by_score * residuals, axis=1)[:, None] * P)

        def average_information() -> Floats:
            """Of the likelihood alone (Gilmour, Thompson and Cullis 1995)."""
            parts = weights[:, None, None] * (self.grams @ alpha)  # Each kernel's part of a score.
            flat = parts.reshape(len(weights), -1)
            along_alpha = flat @ alpha.ravel()
            products = flat @ (P @ parts).reshape(flat.shape).T
            products -= np.outer(along_alpha, along_alpha) / misfit
            return self.likelihood_weight * inverse_factor * products / 2

        gradient = weights * np.tensordot(self.grams, by_K)
        return float(self.likelihood_weight * likelihood + log_loss), gradient, average_information


def ridge_fitter(grams: Floats, labels: Labels, C: float) -> Fitter:
    """The regression's optimal objective as a function of the kernel weights.

    J(θ) = ½ C tr(Yᵀ P Y), for the kernel C Σ θ_m K_m. Its slope by θ_m is −½ C² tr(αᵀ K_m α).
    """

    def fit_at(theta: Floats) -> tuple[Tangent, Callable[[], Floats]]:
        ridge = Ridge(np.tensordot(C * theta, grams, 1), labels)
        parts = C * (grams @ ridge.alpha)
        slope = C * np.maximum(np.tensordot(parts, ridge.alpha), 0) / 2
        objective = C * np.sum(ridge.alpha * labels.indicators) / 2

        def hessian() -> Floats:
            return C * np.tensordot(parts, ridge.precision @ parts, axes=((1, 2), (1, 2)))

        return Tangent(theta, float(objective + theta @ slope), slope), hessian

    return fit_at


class SparseRidge:
    """The same regression as an expansion in m inducing rows (the subset of regressors).

    It holds the normal equations, which are m × m however many rows it learns from.
    """

    def __init__(self, inducing_gram: Floats, n_classes: int) -> None:
        m, size = len(inducing_gram), inducing_gram.diagonal().mean() or 1.0
        self.root = cholesky(inducing_gram + _JITTER * size * np.eye(m))
        self.products = np.zeros((m + 1, m + 1), order="F")
        self.targets = np.zeros((m + 1, n_classes))

    def add(self, blocks: Iterable[tuple[Floats, Labels]], sign: float = 1.0) -> None:
        """Add rows to the equations, or remove them with a ``sign`` of −1.

        Each block holds some rows' kernel with the inducing rows, and their labels. Noise is
        correlated only within a block.
        """
        for K, labels in blocks:
            both = np.column_stack([K, np.ones(len(K)), labels.indicators])
            both = linalg.solve_triangular(cholesky(labels.noise), both, lower=True)
            design, Y = np.split(both, [len(self.products)], axis=1)
            self.products = blas.dsyrk(sign, design.T, 1.0, self.products, overwrite_c=True)
            self.targets += sign * design.T @ Y

    def solve(self) -> tuple[Floats, Floats]:
        """The coefficients of the inducing rows, and the intercept."""
        # In the basis that whitens the inducing Gram matrix, the penalty is the identity.
        root = linalg.block_diag(self.root, 1.0)
        A = self.products + np.triu(self.products, 1).T
        A = linalg.solve_triangular(root, A, lower=True, overwrite_b=True)
        A = linalg.solve_triangular(root, A.T, lower=True, overwrite_b=True)
        A[np.diag_indices(len(self.root))] += 1
        whitened = linalg.solve_triangular(root, self.targets, lower=True)
        solved = linalg.cho_solve((cholesky(A), True), whitened)
        solved = linalg.solve_triangular(root, solved, lower=True, trans="T")
        return solved[:-1], solved[-1]
