"""The weighted sum of the kernels, in tiles that stay in the processor's cache."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skhsi._estimators.mkl.normalization import NormalizedKernel
from skhsi._utils.pairs import Pairs, row_squares
from skhsi._utils.typing import Floats
from skhsi.kernels import Matern32, SquaredExponential

_TILE_ROWS, _TILE_COLUMNS = 64, 512


class KernelSum:
    """Σ kernels between any rows and fixed ones, whose features in each view are ``columns``.

    ``view_of`` gives the position in ``columns`` of each of ``kernels``.
    """

    def __init__(
        self, kernels: Sequence[NormalizedKernel], view_of: Sequence[int], columns: Sequence[Floats]
    ) -> None:
        self.n_columns = len(columns[0])
        self.radial: dict[int, _Radial] = {}
        self.others: dict[int, tuple[Floats, list[NormalizedKernel]]] = {}
        for view, Z in enumerate(columns):
            own = [k for k, at in zip(kernels, view_of, strict=True) if at == view and k.factor]
            if radial := [k for k in own if _is_radial(k)]:
                self.radial[view] = _Radial(radial, Z)
            if others := [k for k in own if not _is_radial(k)]:
                self.others[view] = Z, others

    def __call__(self, features: Sequence[Floats]) -> Floats:
        """Of shape (n_rows, n_columns), from the rows' features in each view."""
        K = np.empty((len(features[0]), self.n_columns))
        left = {view: radial.rows(features[view]) for view, radial in self.radial.items()}
        for columns in _slices(self.n_columns, _TILE_COLUMNS):
            buffers = np.empty((4, _TILE_ROWS, columns.stop - columns.start))
            for rows in _slices(len(K), _TILE_ROWS):
                total, *scratch = buffers[:, : rows.stop - rows.start]
                total.fill(0)
                for view, radial in self.radial.items():
                    radial.add(left[view][rows], columns, total, *scratch)
                K[rows, columns] = total
            for view, (Z, kernels) in self.others.items():
                for rows in _slices(len(K), 4 * _TILE_ROWS):
                    pairs = Pairs(features[view][rows], Z[columns])
                    for kernel in kernels:
                        K[rows, columns] += kernel.between(pairs)
        return K


def weighted(kernels: Sequence[NormalizedKernel], weights: Floats) -> list[NormalizedKernel]:
    """Each kernel times its weight."""
    return [replace(k, factor=k.factor * w) for k, w in zip(kernels, weights, strict=True)]


class _Radial:
    """The Matérn and squared-exponential kernels of one view, in few passes and in place."""

    def __init__(self, kernels: Sequence[NormalizedKernel], Z: Floats) -> None:
        self.matern = [type(k.kernel) is Matern32 for k in kernels]
        self.log_factors = [np.log(k.factor) for k in kernels]
        squares = np.array([k.kernel.length_scale for k in kernels], dtype=np.float64) ** 2
        rates = np.where(self.matern, 3, 0.5) / squares
        # Distances are taken about the mean, against cancellation, and in the last kernel's unit.
        self.origin, self.unit, self.rates = Z.mean(axis=0), rates[-1] ** 0.5, rates / rates[-1]
        Z = (Z - self.origin) * self.unit
        self.right = np.vstack([-2 * Z.T, np.ones(len(Z)), row_squares(Z)])

    def rows(self, X: Floats) -> Floats:
        """The rows in the form whose product with ``right`` is their squared distances."""
        X = (X - self.origin) * self.unit
        return np.column_stack([X, row_squares(X), np.ones(len(X))])

    def add(
        self, left: Floats, columns: slice, total: Floats, squares: Floats, own: Floats, out: Floats
    ) -> None:
        """Add to ``total``. The three arrays after it are scratch of the same shape."""
        np.abs(np.matmul(left, self.right[:, columns], out=squares), out=squares)
        for m, (matern, log_factor) in enumerate(zip(self.matern, self.log_factors, strict=True)):
            last = m == len(self.rates) - 1
            r = squares if last else np.multiply(squares, self.rates[m], out=own)
            if matern:
                np.sqrt(r, out=r)
            np.exp(np.subtract(log_factor, r, out=out), out=out)
            if matern:
                r += 1
                out *= r
            total += out


def _is_radial(kernel: NormalizedKernel) -> bool:
    return type(kernel.kernel) in (Matern32, SquaredExponential)


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
