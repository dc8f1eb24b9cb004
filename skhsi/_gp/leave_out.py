"""Cross-validation in closed form, for any model whose values have a Gaussian covariance Σ.

With the precision P = Σ⁻¹ and α = P z, a set I of values that is predicted from all the others has

    residuals    z_I − ẑ_I = (P_II)⁻¹ α_I
    covariance               (P_II)⁻¹

(Rasmussen and Williams 2006, equation 5.12, for a set in place of one value). The regressor and the
classifier's ridge regression both use it.
"""

from typing import Any

import numpy as np

from skhsi._utils.typing import Floats


def leave_out(precision: Floats, alpha: Floats) -> tuple[Floats, Floats]:
    """The residuals and the covariance of a set of k values that is left out.

    Parameters
    ----------
    precision : ndarray of shape (..., k, k)
        P_II. Leading axes run over several sets, each of which is left out on its own.
    alpha : ndarray of shape (..., k, n_outputs)
        α_I, for outputs that share one covariance.

    Returns
    -------
    residuals : ndarray of shape (..., k, n_outputs)
    covariance : ndarray of shape (..., k, k)
    """
    covariance: Any = np.linalg.inv(precision)
    return covariance @ alpha, covariance
