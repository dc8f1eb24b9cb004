"""Distances and inner products between spectra: all that an isotropic kernel needs of them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats


class Pairs:
    """Statistics of every pair of a row of ``X`` and a row of ``Z``, each computed once.

    No statistic depends on a hyperparameter, so one instance serves every kernel on a view and
    every step of an optimiser. Callers must not write into the arrays that it returns.

    Parameters
    ----------
    X : array-like of shape (n, n_features)
    Z : array-like of shape (m, n_features), optional
        The training rows. Left out, ``X`` is paired with itself.
    """

    def __init__(self, X: ArrayLike, Z: ArrayLike | None = None) -> None:
        self.X: Floats = np.atleast_2d(np.asarray(X, dtype=np.float64))
        self.Z: Floats | None = None if Z is None else np.atleast_2d(np.asarray(Z, np.float64))
        if self.Z is not None and self.Z.shape[1] != self.X.shape[1]:
            raise ValueError(
                f"Spectra of {self.X.shape[1]} bands cannot be compared with spectra of "
                f"{self.Z.shape[1]} bands."
            )

    @cached_property
    def dot(self) -> Floats:
        """x·z, of shape (n, m)."""
        return self.X @ (self.X if self.Z is None else self.Z).T

    @cached_property
    def squared_norms(self) -> tuple[Floats, Floats]:
        """x·x, of shape (n,), and z·z, of shape (m,)."""
        left = row_squares(self.X)
        return left, left if self.Z is None else row_squares(self.Z)

    @cached_property
    def squared_distance(self) -> Floats:
        """‖x − z‖², of shape (n, m)."""
        return _squared_distance(self.X, self.Z)

    @cached_property
    def correlation_distance(self) -> Floats:
        """1 − Pearson's correlation of x and z, of shape (n, m)."""
        return self._squared_chord(centre=True) / 2

    @cached_property
    def angle(self) -> Floats:
        """The angle between x and z in radians, of shape (n, m)."""
        # The arcsine of the chord keeps the small angles that an arccosine rounds away.
        return 2 * np.arcsin(np.minimum(np.sqrt(self._squared_chord(centre=False)) / 2, 1))

    def _squared_chord(self, centre: bool) -> Floats:
        Z = None if self.Z is None else _directions(self.Z, centre)
        return _squared_distance(_directions(self.X, centre), Z)


def row_squares(X: Floats) -> Floats:
    """The sum of squares of each row."""
    return np.vecdot(X, X)


def robust_centre(X: Floats) -> Floats:
    """A point amid the rows, even if one is a million times too bright: the median of a few."""
    some = np.sort(subsampled(X, 9), axis=0)
    return some[len(some) // 2]


class Distances:
    """``factor`` times the squared distances from any rows to fixed ones, as one matrix product.

    It is (x, ‖x‖², 1) · (−2 z, 1, ‖z‖²). Spectra lie far from the origin and close together, so
    both are first measured from their centre, which avoids the cancellation.
    """

    def __init__(self, Z: Floats, dtype: DTypeLike = np.float64, factor: float = 1.0) -> None:
        self.factor = factor
        self.origin = robust_centre(Z).astype(dtype)
        self.right = np.empty((len(Z), Z.shape[1] + 2), dtype)
        centred = np.subtract(Z, self.origin, out=self.right[:, :-2])
        self.right[:, -2], self.right[:, -1] = 1, row_squares(centred)
        centred *= -2
        self.right *= factor

    def extended(self, X: Floats) -> Floats:
        """Rows in the form that :meth:`squares` takes."""
        left = np.empty((len(X), X.shape[1] + 2), self.right.dtype)
        left[:, -2], left[:, -1] = row_squares(np.subtract(X, self.origin, out=left[:, :-2])), 1
        return left

    def squares(self, left: Floats, out: Any = None) -> Floats:
        """From extended rows to the fixed ones."""
        squares = np.matmul(left, self.right.T, out=out)
        # Rounding may take a square just past zero, to the side opposite the factor's.
        limits = (0, np.inf) if self.factor > 0 else (-np.inf, 0)
        return squares.clip(*limits, out=squares)


def _squared_distance(X: Floats, Z: Floats | None) -> Floats:
    if Z is not None:
        distances = Distances(Z)
        return distances.squares(distances.extended(X))
    centred = X - robust_centre(X)
    distance, squares = centred @ centred.T, row_squares(centred)
    distance *= -2
    distance += squares[:, None] + squares
    np.fill_diagonal(distance, 0)
    return np.abs(distance, out=distance)


def _directions(X: Floats, centre: bool) -> Floats:
    """Unit vectors along the rows, in one more dimension.

    Rows without a direction (all zero, or flat when centred) point along the added axis. They
    are then alike, at right angles to all others, and kernels stay positive semi-definite.
    """
    rounding = 1e-13 * np.sqrt(row_squares(X))
    if centre:
        X = X - X.mean(axis=1, keepdims=True)
    norm = np.sqrt(row_squares(X))
    flat = norm <= rounding
    return np.column_stack([X / np.where(flat, np.inf, norm)[:, None], flat])
