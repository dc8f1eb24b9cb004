"""Kernel ridge regression on indicators of the classes, and how well it does on held-out rows.

The scores have a free intercept, and the covariance K + Λ. Λ holds each row's noise, which falls as
its cost rises. Rows of one class in one group share a part of it, so that what sets a field or a
plant apart from the rest of its class is not learned as the class.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.special import log_softmax

from skhsi._utils.linalg import cholesky, inverse
from skhsi._utils.typing import Bools, Floats, Ints

_GROUP_SHARE = 0.3
_SHARPNESS = 6.0  # Turns held-out scores into logits, for judging the kernel weights.
_EVIDENCE = 0.35  # The weight of the likelihood beside their log loss, for two classes.
_JITTER = 1e-8


class Labels(NamedTuple):
    """Each row's class, cost and group, with classes and groups numbered from zero."""

    y: Ints
    cost: Floats
    groups: Ints
    n_classes: int
    regular: Bools  # False for a strange scan, whose held-out scores say nothing of the model.

    def at(self, rows: Ints) -> "Labels":
        return Labels(
            self.y[rows], self.cost[rows], self.groups[rows], self.n_classes, self.regular[rows]
        )

    @property
    def indicators(self) -> Floats:
        return np.eye(self.n_classes)[self.y]

    @property
    def noise(self) -> Floats:
        """Λ."""
        fields = self.groups * self.n_classes + self.y
        noise = _GROUP_SHARE * (fields[:, None] == fields)
        np.fill_diagonal(noise, 1)
        noise *= self.cost**-0.5
        noise *= self.cost[:, None] ** -0.5
        return noise


class Ridge:
    """The solution for a Gram matrix, which is overwritten. The scores are K · alpha + intercept.

    ``P`` is (K + Λ)⁻¹ with the intercept projected out.
    """

    def __init__(self, K: Floats, labels: Labels) -> None:
        K += labels.noise
        self.labels, Y = labels, labels.indicators
        P, self.log_determinant = inverse(K)
        ones = P.sum(axis=0)
        self.intercept = ones @ Y / ones.sum()
        self.log_determinant += np.log(ones.sum())
        self.P = blas.dger(-1 / ones.sum(), ones, ones, a=P.T, overwrite_a=True).T
        self.alpha = self.P @ Y

    def without_each_row(self) -> Floats:
        """The leave-one-out scores, less what the rest of a row's group lends it through Λ."""
        residuals, lent = self.alpha / self.P.diagonal()[:, None], self.labels.noise
        np.fill_diagonal(lent, 0)
        lent = lent @ self.alpha - np.einsum("ij,ij->i", lent, self.P)[:, None] * residuals
        return self.labels.indicators - residuals - lent

    def without_each_group(self) -> Floats:
        """The scores with each row's group left out. NaN if that is all there is of some class."""
        y, _, groups, n_classes, _ = self.labels
        scores, counts = np.full_like(self.alpha, np.nan), np.bincount(y, minlength=n_classes)
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if (np.bincount(y[rows], minlength=n_classes) < counts)[y[rows]].all():
                scores[rows] = -np.linalg.solve(self.P[np.ix_(rows, rows)], self.alpha[rows])
        return scores + self.labels.indicators


class Criterion:
    """What the kernel weights minimise, as a function of their logarithms.

    It is the log loss of the leave-one-out scores plus the negative log marginal likelihood. The
    first aims at what matters but is noisy, and the second steadies it. The classes' indicators
    are far from independent Gaussians, so the likelihood counts for less than in full.
    """

    def __init__(self, grams: Floats, labels: Labels) -> None:
        self.grams, self.labels = grams, labels
        self.flat = grams.reshape(len(grams), -1)
        self.share = _EVIDENCE / np.sqrt(labels.n_classes - 1)
        # The only row of a class cannot be foretold.
        tested = labels.regular & (np.bincount(labels.y)[labels.y] > 1)
        self.weight = tested * labels.cost / labels.cost.mean()

    def __call__(self, log_weights: Floats) -> tuple[float, Floats, Callable[[], Floats]]:
        """The value, the gradient, and what gives the likelihood's average information."""
        weights, Y = np.exp(log_weights), self.labels.indicators
        (n, n_classes), ridge = Y.shape, Ridge(np.tensordot(weights, self.grams, 1), self.labels)
        P, A, diagonal = ridge.P, ridge.alpha, ridge.P.diagonal()[:, None]
        # The scale of the covariance takes its best value.
        dof, misfit = n_classes - 1, np.sum(A * Y)
        precision = (n - 1) * dof / misfit
        value = self.share * dof * ((n - 1) * np.log(misfit) + ridge.log_determinant) / 2
        by_K = self.share * (dof * P - precision * A @ A.T) / 2

        log_p = log_softmax(_SHARPNESS * (Y - A / diagonal), axis=1)
        value -= self.weight @ log_p[np.arange(n), self.labels.y]
        E = _SHARPNESS * self.weight[:, None] * (np.exp(log_p) - Y) / diagonal
        by_K += P @ (E @ A.T - np.sum(E * A / diagonal, axis=1)[:, None] * P)

        def information() -> Floats:
            moved = (self.grams.reshape(-1, n) @ A).reshape(len(weights), n, n_classes)
            moved *= weights[:, None, None]
            flat = moved.reshape(len(weights), -1)
            along = flat @ A.ravel()
            products = flat @ (P @ moved).reshape(flat.shape).T - np.outer(along, along) / misfit
            return self.share * precision * products / 2

        return float(value), weights * (self.flat @ by_K.ravel()), information


class NormalEquations:
    """The same regression as an expansion in m inducing rows (the subset of regressors).

    It holds m × m numbers, however many rows it learns from.
    """

    def __init__(self, inducing_gram: Floats, n_classes: int) -> None:
        m, size = len(inducing_gram), inducing_gram.diagonal().mean() or 1.0
        self.root = cholesky(inducing_gram + _JITTER * size * np.eye(m))
        self.products = np.zeros((m + 1, m + 1), order="F")
        self.targets = np.zeros((m + 1, n_classes))

    def add(self, blocks: Iterable[tuple[Floats, Labels]], sign: float = 1.0) -> None:
        """Learn, or unlearn, some rows: their kernel with the inducing rows, and their labels."""
        for K, labels in blocks:
            both = np.column_stack([K, np.ones(len(K)), labels.indicators])
            both = linalg.solve_triangular(cholesky(labels.noise), both, lower=True)
            design, Y = np.split(both, [len(self.products)], axis=1)
            self.products = blas.dsyrk(sign, design.T, 1.0, self.products, overwrite_c=True)
            self.targets += sign * design.T @ Y

    def solve(self) -> tuple[Floats, Floats]:
        """The coefficients of the inducing rows, and the intercept."""
        root = linalg.block_diag(self.root, 1.0)
        A = self.products + np.triu(self.products, 1).T
        A = linalg.solve_triangular(root, A, lower=True, overwrite_b=True)
        A = linalg.solve_triangular(root, A.T, lower=True, overwrite_b=True)
        A[np.diag_indices(len(self.root))] += 1
        whitened = linalg.solve_triangular(root, self.targets, lower=True)
        solved = linalg.cho_solve((cholesky(A), True), whitened)
        solved = linalg.solve_triangular(root, solved, lower=True, trans="T")
        return solved[:-1], solved[-1]
