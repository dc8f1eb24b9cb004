"""Kernels for spectra.

Each is a scikit-learn :class:`~sklearn.gaussian_process.kernels.Kernel`: it adds and multiplies
with others, and works in ``GaussianProcessRegressor``, ``SVC`` and ``KernelRidge``. All take

length_scale : float, default=1.0
    ℓ in the kernel's formula.
length_scale_bounds : pair of floats or "fixed", default=(1e-8, 1e8)
    The range within which a Gaussian process may tune it.
"""

import math
from abc import abstractmethod
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel

from skhsi._utils.pairs import Pairs, row_squares
from skhsi._utils.typing import Floats

__all__ = [
    "Correlation",
    "IsotropicKernel",
    "Linear",
    "Matern32",
    "NeuralNetwork",
    "SpectralAngle",
    "SquaredExponential",
]

_LN2 = math.log(2)  # Powers of two take half the time of those of e.


class IsotropicKernel(Kernel):
    """Base of the kernels that have one length scale and see spectra only through pairs."""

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

    @abstractmethod
    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        """The derivative of ``gram`` by the logarithm of the length scale."""

    @abstractmethod
    def typical_length_scale(self, pairs: Pairs) -> float:
        """A length scale at which these pairs are neither all alike nor all unlike."""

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
        return np.ones(len(Pairs(X).X))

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
    """Base of the kernels that depend on the Euclidean distance alone."""

    @property
    @abstractmethod
    def rate(self) -> float:
        """The factor on a squared distance that :meth:`profile` expects."""

    @abstractmethod
    def profile(self, scaled: Floats) -> Floats:
        """The kernel's value at each squared distance times :attr:`rate`. May overwrite them."""

    def gram(self, pairs: Pairs) -> Floats:
        return self.profile(pairs.squared_distance * self.rate)

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _typical(pairs.squared_distance) ** 0.5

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

    @property
    def rate(self) -> float:
        return -1 / (2 * self._scale**2 * _LN2)

    def profile(self, scaled: Floats) -> Floats:
        return _power_of_two(scaled)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.squared_distance / self._scale**2


class Matern32(RadialKernel):
    """Matérn's kernel of smoothness 3/2, (1 + r) exp(−r) with r = √3 ‖x − z‖ / ℓ.

    It equals scikit-learn's ``Matern(nu=1.5)``, and is faster on many bands.
    """

    @property
    def rate(self) -> float:
        return 3 / (self._scale * _LN2) ** 2

    def profile(self, scaled: Floats) -> Floats:
        r = np.sqrt(np.clip(scaled, 0, _most_halvings(scaled) ** 2, out=scaled), out=scaled)
        growth = np.exp2(r)
        r *= _LN2
        r += 1
        r /= growth
        return r

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        squares = pairs.squared_distance * (3 / self._scale**2)
        return gram * squares / (1 + np.sqrt(squares))


class Correlation(IsotropicKernel):
    """exp(−(1 − corr(x, z)) / 2ℓ²), which is blind to a spectrum's gain and offset.

    A flat spectrum counts as correlated with other flat spectra, and with nothing else.
    """

    def gram(self, pairs: Pairs) -> Floats:
        return _decay(pairs.correlation_distance, 2 * self._scale**2)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.correlation_distance / self._scale**2

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _typical(pairs.correlation_distance) ** 0.5


class SpectralAngle(IsotropicKernel):
    """exp(−angle(x, z) / ℓ), with the angle in radians, which is blind to a spectrum's gain.

    The angle is not squared, since that kernel would be indefinite. An all-zero spectrum is at
    right angles to every spectrum but its like.
    """

    def gram(self, pairs: Pairs) -> Floats:
        return _decay(pairs.angle, self._scale)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        return gram * pairs.angle / self._scale

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _typical(pairs.angle)


class NeuralNetwork(IsotropicKernel):
    """The arcsine kernel, asin((1 + x·z) / √((ℓ² + 1 + x·x)(ℓ² + 1 + z·z)))."""

    def gram(self, pairs: Pairs) -> Floats:
        left, right = self._denominators(pairs)
        sine = pairs.dot + 1
        sine *= (left**-0.5)[:, None]
        sine *= right**-0.5
        if self._scale**2 < 1e-9 * max(left.max(), right.max()):  # Rounding may then pass 1.
            np.clip(sine, -1, 1, out=sine)
        return np.arcsin(sine, out=sine)

    def gram_gradient(self, pairs: Pairs, gram: Floats) -> Floats:
        left, right = self._denominators(pairs)
        gradient = np.tan(gram)
        gradient *= np.add.outer(-(self._scale**2) / left, -(self._scale**2) / right)
        return gradient

    def typical_length_scale(self, pairs: Pairs) -> float:
        return _typical(1 + pairs.squared_norms[0]) ** 0.5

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
        return _typical(pairs.squared_norms[0]) ** 0.5

    def diag(self, X: ArrayLike) -> Floats:
        return row_squares(Pairs(X).X) / self._scale**2


def _decay(distance: Floats, width: float) -> Floats:
    return _power_of_two(distance * (-1 / (width * _LN2)))


def _power_of_two(exponent: Floats) -> Floats:
    return np.exp2(np.clip(exponent, -_most_halvings(exponent), 0, out=exponent), out=exponent)


def _most_halvings(values: Floats) -> int:
    """Values that underflow are many times slower to compute, and to multiply later."""
    return 300 if values.itemsize == 8 else 60


def _typical(values: Floats) -> float:
    """The median of the values that are more than rounding error, or 1 if there is none."""
    positive = values[values > 1e-12 * values.max()]
    return float(np.median(positive)) if positive.size else 1.0
