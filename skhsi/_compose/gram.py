"""Gram matrices of any scikit-learn kernel, sharing a view's pairs wherever the kernel can."""

import warnings

import numpy as np
from scipy import linalg
from sklearn.gaussian_process.kernels import Kernel, Product, Sum

from skhsi._spectral.pairs import Pairs
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Floats
from skhsi.kernels import IsotropicKernel, Linear


def gram(kernel: Kernel, pairs: Pairs) -> Floats:
    """The kernel's value for each pair, of shape (n, m)."""
    if isinstance(kernel, IsotropicKernel):
        return kernel.gram(pairs)
    if isinstance(kernel, Sum):
        return gram(kernel.k1, pairs) + gram(kernel.k2, pairs)
    if isinstance(kernel, Product):
        return gram(kernel.k1, pairs) * gram(kernel.k2, pairs)
    return np.array(kernel(pairs.X, pairs.Z), dtype=np.float64)


def gram_and_gradients(kernel: Kernel, pairs: Pairs) -> tuple[Floats, list[Floats]]:
    """The Gram matrix of rows with themselves, and its derivative by each entry of ``theta``."""
    if isinstance(kernel, IsotropicKernel):
        K = kernel.gram(pairs)
        fixed = kernel.hyperparameter_length_scale.fixed
        return K, [] if fixed else [kernel.gram_gradient(pairs, K)]
    if isinstance(kernel, Sum | Product):
        K1, gradients1 = gram_and_gradients(kernel.k1, pairs)
        K2, gradients2 = gram_and_gradients(kernel.k2, pairs)
        if isinstance(kernel, Sum):
            return K1 + K2, gradients1 + gradients2
        return K1 * K2, [G * K2 for G in gradients1] + [K1 * G for G in gradients2]
    K, tensor = kernel(pairs.X, eval_gradient=True)
    return K, list(np.moveaxis(tensor, 2, 0))


def checked_gram(name: str, kernel: Kernel, pairs: Pairs) -> Floats:
    """The Gram matrix of training rows with themselves, refused unless it is a valid one."""
    K = gram(kernel, pairs)
    if not np.isfinite(K).all():
        raise ValueError(f"Kernel {name!r} gives NaN or infinite values on the training data.")
    if type(kernel).__module__ == IsotropicKernel.__module__:
        return K  # Positive semi-definite by construction: spare the factorisation.
    size = np.abs(K).max() or 1.0
    if np.abs(K - K.T).max() > 1e-6 * size:
        raise ValueError(f"Kernel {name!r} is not symmetric on the training data.")
    try:
        linalg.cholesky(K + 1e-8 * len(K) * size * np.eye(len(K)), check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            f"Kernel {name!r} is indefinite (not positive semi-definite) on the training data: "
            f"its smallest eigenvalue is {linalg.eigvalsh(K)[0]:.3g}."
        ) from None
    return K


def warn_if_useless(name: str, kernel: Kernel, features: Floats) -> None:
    """Warn of a length scale at which a kernel finds the training rows all unlike, or all alike.

    The first kind fits any training set, so it draws weight, and predicts nothing.
    """
    if not hasattr(kernel, "length_scale") or isinstance(kernel, Linear):
        return
    K = np.abs(gram(kernel, Pairs(thinned(features, 32), features)))
    neighbours = (1e-6 * K.max(axis=1, keepdims=True) < K).sum(axis=1)
    if np.median(neighbours) == 1 and len(features) > 2:
        fault = "most training samples unlike all others: its length scale is too small"
    elif np.ptp(K) < 1e-12 * K.max() and np.ptp(features, axis=0).any():
        fault = "all training samples alike: its length scale is too large"
    else:
        return
    warnings.warn(
        f"Kernel {name!r} finds {fault} for its view. Standardise the view, change the length "
        "scale, or let the fit choose it.",
        stacklevel=5,
    )
