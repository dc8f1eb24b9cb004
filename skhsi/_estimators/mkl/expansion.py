"""The fitted decision function: a weighted sum of kernels at the support vectors."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from skhsi._compose.views import Views
from skhsi._estimators.mkl.kernel_sum import KernelSum
from skhsi._estimators.mkl.normalization import NormalizedKernel
from skhsi._solvers.mkl.svm import Machines, class_scores, margins
from skhsi._utils.typing import Floats, Ints

# Values in the largest array of one block of rows.
_BLOCK = 2**19


class Expansion:
    """Only what prediction needs: the kernels of non-zero weight, at the support vectors.

    ``view_of`` gives the position in ``views`` of each of the weighted ``kernels``. ``features``
    holds, for each view, those of the rows that ``y`` and ``machines`` describe. Results
    list those machines' classes in ``order``.
    """

    def __init__(
        self,
        views: Views,
        view_of: Sequence[int],
        kernels: Sequence[NormalizedKernel],
        features: Sequence[Floats],
        y: Ints,
        machines: Machines,
        order: Ints,
    ) -> None:
        self.order = order
        alpha, intercept = machines
        support = machines.support
        self.y, self.alpha, self.intercept = y[support], alpha[support], intercept
        active = [m for m, kernel in enumerate(kernels) if kernel.factor] or [0]
        self.kernels = [kernels[m] for m in active]
        used = sorted({view_of[m] for m in active})
        self.views = copy(views)
        self.views.names = [views.names[view] for view in used]
        self.views.transformers = [views.transformers[view] for view in used]
        self.views.training = [features[view][support] for view in used]
        self.views.index = [used.index(view_of[m]) for m in active]

    def decide(self, X: Floats) -> Floats:
        """The margin of the second class if there are two, or else a score for each class."""
        if len(self.intercept) == 2:
            return self.map_margins(X, lambda block: block[:, 1, 0])
        return self.map_margins(X, class_scores)

    def map_margins(self, X: Floats, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the margins by [row, c, d], applied to a block of rows at a time."""
        kernel = KernelSum(self.kernels, self.views.index, self.views.training)
        machines = Machines(self.alpha, self.intercept)
        step = max(16, _BLOCK // max(len(self.y), len(self.intercept) ** 2, X.shape[1]))
        results = []
        for start in range(0, len(X), step):
            features = self.views.transform(np.asarray(X[start : start + step], dtype=np.float64))
            block = margins(kernel(features), self.y, machines)
            results.append(function(block[:, self.order[:, None], self.order]))
        return np.concatenate(results)
