"""The fitted decision functions: weighted sums of kernels at the support vectors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils import gen_batches

from skhsi._mkl.calibration import Calibration
from skhsi._mkl.kernel_sum import KernelSum
from skhsi._mkl.normalization import NormalizedKernel
from skhsi._mkl.svm import SVMs, class_scores, margins
from skhsi._utils.memory import Cache
from skhsi._utils.typing import Floats, Ints
from skhsi._views.precomputed import KernelExpansion, PrecomputedKernels, precision_for
from skhsi._views.views import Support

# Values in the largest array of one block of rows.
_BLOCK = 2**19


@dataclass(frozen=True)
class Expansion:
    """Only what prediction needs: the kernels of non-zero weight, at the support vectors.

    ``y`` holds the class of each row of ``basis``, as ``svms`` number them. Results list the
    classes in ``order``.
    """

    support: Support
    kernels: list[NormalizedKernel]
    y: Ints
    svms: SVMs
    order: Ints
    calibration: Calibration | None

    def probabilities(self, X: Floats) -> Floats:
        if self.calibration is None:
            raise NotFittedError("The model was fitted with probability=False; fit it again.")
        return self.map_margins(X, self.calibration.probabilities)

    def decide(self, X: Floats) -> Floats:
        """The margin of the second class if there are two, or else a score for each class."""
        if len(self.order) == 2:
            return self.map_margins(X, lambda block: block[:, 1, 0])
        return self.map_margins(X, class_scores)

    def map_margins(self, X: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the margins by [row, c, d], applied to a block of rows at a time."""
        views, results = self.support.views, []
        kernel = KernelSum(self.kernels, views.index, self.support.features)
        step = max(16, _BLOCK // max(len(self.y), len(self.order) ** 2, X.shape[1]))
        for rows in gen_batches(len(X), step):
            features = views.transform(np.asarray(X[rows], dtype=np.float64))
            block = margins(kernel(features), self.y, self.svms)
            results.append(function(block[:, self.order[:, None], self.order]))
        return np.concatenate(results)


@dataclass(frozen=True)
class Logits:
    """The log probabilities, up to a constant: kernel · coefficients + intercept."""

    support: Support
    kernels: list[NormalizedKernel]
    coefficients: Floats  # (n_basis, n_classes)
    intercept: Floats
    _folded: Cache = field(default_factory=Cache, init=False, repr=False)

    def decide(self, X: Floats) -> Floats:
        """The log odds of the second class if there are two, or else the logits."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def probabilities(self, X: Floats) -> Floats:
        with np.errstate(under="ignore"):
            return softmax(self._logits(X), axis=1)

    def _logits(self, X: Floats) -> Floats:
        return self._folded.get_or(precision_for(X), self._fold)(X)

    def _fold(self, dtype: Any) -> KernelExpansion:
        kernels = PrecomputedKernels(self.support, [term.kernel for term in self.kernels], dtype)
        factors = [term.factor for term in self.kernels]
        return KernelExpansion(kernels, lambda q: factors[q] * self.coefficients, self.intercept)
