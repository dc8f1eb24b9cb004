"""Kernels for spectra.

Each is a scikit-learn :class:`~sklearn.gaussian_process.kernels.Kernel`: it adds and multiplies
with others, and works in ``GaussianProcessRegressor``, ``SVC`` and ``KernelRidge``. All take

length_scale : float, default=1.0
    ℓ in the kernel's formula.
length_scale_bounds : pair of floats or "fixed", default=(1e-8, 1e8)
    The range within which a Gaussian process may tune it.

A kernel of your own is one method: ``profile`` of a :class:`RadialKernel`, or ``gram`` of an
:class:`IsotropicKernel`.
"""

import math
from abc import abstractmethod
from copy import copy
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel
from sklearn.utils import gen_batches

from skhsi._utils.pairs import Pairs, row_squares
from skhsi._utils.typing import Floats

__all__ = [
    "Correlation",
    "IsotropicKernel",
    "Linear",
    "Matern32",
    "NeuralNetwork",
    "Pairs",
    "RadialKernel",
    "SpectralAngle",
    "SquaredExponential",
]

_DIFFERENCE_STEP = 1e-5  # In the logarithm of the length scale.


class IsotropicKernel(Kernel):
    """Base of the kernels that have one length scale and see spectra only through :class:`Pairs`.

    A subclass needs only :meth:`gram`. Override the other methods to make it quicker.
    """

    def __init__(
        self,
        length_scale: float = 1.0,
        length_scale_bounds: tuple[float, float] | str = (1e-8, 1e8),
    ) -> None:
        self.length_scale = length_scale
        self.length_scale_bounds = length_scale_bounds

    @property
    def hyperparameter_length_scale(self) -> Hyperparameter:
        return Hyperparameter("length_scale", "numeric", self.length_scale_bounds)

    @abstractmethod
    def gram(self, pairs: Pairs) -> Floats:
        """The kernel's value for each pair, as a new array."""

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        """The derivative of ``gram`` by the logarithm of the length scale.

        The default is a central difference.
        """
        longer, shorter = copy(self), copy(self)
        longer.length_scale = self._scale * math.exp(_DIFFERENCE_STEP)
        shorter.length_scale = self._scale * math.exp(-_DIFFERENCE_STEP)
        return (longer.gram(pairs) - shorter.gram(pairs)) / (2 * _DIFFERENCE_STEP)

    def typical_length_scale(self, pairs: Pairs) -> float:
        """A length scale at which the kernel's values for these pairs vary widely.

        Tuning starts there. The default is the median distance.
        """
        return _median_of_nonzero(pairs.squared_distance) ** 0.5

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """Return k(X, Y) and, if asked, its gradient by ``theta``, of shape (n, n, n_dims)."""
        if eval_gradient and Y is not None:
            raise ValueError("The gradient can only be evaluated when Y is None.")
        pairs = Pairs(X, Y)
        gram = self.gram(pairs)
        if not eval_gradient:
            return gram
        if self.hyperparameter_length_scale.fixed:
            return gram, np.empty((*gram.shape, 0))
        return gram, self.gram_gradient(pairs, gram)[:, :, None]

    def diag(self, X: ArrayLike) -> Floats:
        """Return k(x, x) for each row."""
        rows = Pairs(X).X
        batches = gen_batches(len(rows), 32)
        return np.concatenate([self.gram(Pairs(rows[batch])).diagonal() for batch in batches])

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        value = self.length_scale
        shown = f"{value:.3g}" if isinstance(value, Real) else repr(value)
        return f"{type(self).__name__}(length_scale={shown})"

    @property
    def _scale(self) -> float:
        # Checked on use, since set_params bypasses the constructor.
        if not isinstance(self.length_scale, Real) or not 0 < self.length_scale < np.inf:
            raise ValueError(
                f"The length_scale of {type(self).__name__} must be one positive, finite number; "
                f"got {self.length_scale!r}."
            )
        return float(self.length_scale)


class RadialKernel(IsotropicKernel):
    """Base of the kernels that depend on the Euclidean distance alone.

    A subclass needs only :meth:`profile`, and predicts as quickly as the built-in kernels.

    Examples
    --------
    >>> class Cauchy(RadialKernel):
    ...     def profile(self, squares):
    ...         return 1 / (1 + squares)
    >>> Cauchy(5.0)([[0, 0]], [[3, 4]])
    array([[0.5]])
    """

    @abstractmethod
    def profile(self, squares: Floats) -> Floats:
        """The kernel's value at each ‖x − z‖² / ℓ², which is never negative.

        It may overwrite ``squares``, and must return the values.
        """

    @property
    def rate(self) -> float:
        """The factor on ‖x − z‖² that :meth:`profile` expects: 1 / ℓ², unless overridden."""
        return 1 / self._scale**2

    def gram(self, pairs: Pairs) -> Floats:
        return self.profile(pairs.squared_distance * self.rate)

    def diag(self, X: ArrayLike) -> Floats:
        """Return k(x, x) for each row."""
        return self.profile(np.zeros(len(Pairs(X).X)))

    def is_stationary(self) -> bool:
        return True


def follows_profile(kernel: Kernel) -> bool:
    """Whether a kernel's ``profile`` alone gives its values, with no ``gram`` of its own."""
    return getattr(type(kernel), "gram", None) is RadialKernel.gram


class SquaredExponential(RadialKernel):
    """The RBF kernel, exp(−‖x − z‖² / 2ℓ²).

    Examples
    --------
    >>> SquaredExponential(5.0)([[0, 0]], [[3, 4]]).round(3)
    array([[0.607]])
    """

    def profile(self, squares: Floats) -> Floats:
        squares *= 0.5
        return _exp_of_minus(squares)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.squared_distance / self._scale**2


class Matern32(RadialKernel):
    """Matérn's kernel of smoothness 3/2, (1 + r) exp(−r) with r = √3 ‖x − z‖ / ℓ.

    It equals scikit-learn's ``Matern(nu=1.5)``, and is faster on many bands.
    """

    @property
    def rate(self) -> float:
        return 3 / self._scale**2

    def profile(self, squares: Floats) -> Floats:
        """Here ``squares`` holds r², because ``rate`` includes the factor of 3."""
        r = np.sqrt(squares.clip(0, _largest_exponent(squares) ** 2, out=squares), out=squares)
        growth = np.exp(r)
        r += 1
        r /= growth
        return r

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        squares = pairs.squared_distance * (3 / self._scale**2)
        return gram * squares / (1 + np.sqrt(squares))


class Correlation(IsotropicKernel):
    """exp(−(1 − corr(x, z)) / 2ℓ²), which ignores a spectrum's gain and offset.

    A flat spectrum counts as correlated with other flat spectra, and with nothing else.
    """

    def gram(self, pairs: Pairs) -> Floats:
        return _exp_of_minus(pairs.correlation_distance / (2 * self._scale**2))

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.correlation_distance / self._scale**2

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _median_of_nonzero(pairs.correlation_distance) ** 0.5

    def diag(self, X: ArrayLike) -> Floats:
        return np.ones(len(Pairs(X).X))


class SpectralAngle(IsotropicKernel):
    """exp(−angle(x, z) / ℓ), with the angle in radians. It ignores a spectrum's gain.

    The angle is not squared, since that kernel would be indefinite. An all-zero spectrum is at
    right angles to every other spectrum, unless that is all zero too.
    """

    def gram(self, pairs: Pairs) -> Floats:
        return _exp_of_minus(pairs.angle / self._scale)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.angle / self._scale

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _median_of_nonzero(pairs.angle)

    def diag(self, X: ArrayLike) -> Floats:
        return np.ones(len(Pairs(X).X))


class NeuralNetwork(IsotropicKernel):
    """The arcsine kernel, asin((1 + x·z) / √((ℓ² + 1 + x·x)(ℓ² + 1 + z·z)))."""

    def gram(self, pairs: Pairs) -> Floats:
        left, right = self._denominators(pairs)
        sine = pairs.dot + 1
        sine *= (left**-0.5)[:, None]
        sine *= right**-0.5
        if self._scale**2 < 1e-9 * max(left.max(), right.max()):  # Rounding may then exceed 1.
            np.clip(sine, -1, 1, out=sine)
        return np.arcsin(sine, out=sine)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        left, right = self._denominators(pairs)
        gradient = np.tan(gram)
        gradient *= np.add.outer(-(self._scale**2) / left, -(self._scale**2) / right)
        return gradient

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _median_of_nonzero(1 + pairs.squared_norms[0]) ** 0.5

    def diag(self, X: ArrayLike) -> Floats:
        square = 1 + row_squares(Pairs(X).X)
        return np.arcsin(square / (self._scale**2 + square))

    def _denominators(self, pairs: Pairs) -> tuple[Floats, Floats]:
        left, right = pairs.squared_norms
        return self._scale**2 + 1 + left, self._scale**2 + 1 + right


class Linear(IsotropicKernel):
    """x·z / ℓ². Add a number for an intercept: ``Linear() + 1``."""

    def gram(self, pairs: Pairs) -> Floats:
        return pairs.dot / self._scale**2

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return -2 * gram

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _median_of_nonzero(pairs.squared_norms[0]) ** 0.5

    def diag(self, X: ArrayLike) -> Floats:
        return row_squares(Pairs(X).X) / self._scale**2


def _exp_of_minus(x: Floats) -> Floats:
    """exp(−x), in place."""
    return np.exp(np.negative(x.clip(0, _largest_exponent(x), out=x), out=x), out=x)


def _largest_exponent(x: Floats) -> float:
    """The largest x for which exp(−x) is computed. Values near underflow are far slower to use."""
    return 200.0 if x.itemsize == 8 else 40.0


def _median_of_nonzero(values: Floats) -> float:
    """The median of the values that are more than rounding error, or 1 if there is none."""
    positive = values[values > 1e-12 * values.max()]
    return float(np.median(positive)) if positive.size else 1.0
