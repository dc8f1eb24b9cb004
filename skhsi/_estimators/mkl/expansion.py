"""The fitted decision function: a weighted sum of kernels at the support vectors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from skhsi._compose.views import Basis
from skhsi._estimators.mkl.kernel_sum import KernelSum
from skhsi._estimators.mkl.normalization import NormalizedKernel
from skhsi._solvers.mkl.svm import SVMs, class_scores, margins
from skhsi._utils.typing import Floats, Ints

# Values in the largest array of one block of rows.
_BLOCK = 2**19


@dataclass(frozen=True)
class Expansion:
    """Only what prediction needs: the kernels of non-zero weight, at the support vectors.

    ``y`` holds the class of each row of ``basis``, as ``svms`` number them. Results list the
    classes in ``order``.
    """

    basis: Basis
    kernels: list[NormalizedKernel]
    y: Ints
    svms: SVMs
    order: Ints

    def decide(self, X: Floats) -> Floats:
        """The margin of the second class if there are two, or else a score for each class."""
        if len(self.order) == 2:
            return self.map_margins(X, lambda block: block[:, 1, 0])
        return self.map_margins(X, class_scores)

    def map_margins(self, X: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the margins by [row, c, d], applied to a block of rows at a time."""
        views, results = self.basis.views, []
        kernel = KernelSum(self.kernels, views.index, self.basis.features)
        step = max(16, _BLOCK // max(len(self.y), len(self.order) ** 2, X.shape[1]))
        for rows in gen_batches(len(X), step):
            features = views.transform(np.asarray(X[rows], dtype=np.float64))
            block = margins(kernel(features), self.y, self.svms)
            results.append(function(block[:, self.order[:, None], self.order]))
        return np.concatenate(results)
