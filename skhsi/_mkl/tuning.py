"""Choose C and calibrate the probabilities, by the margins of held-out training rows."""

from collections.abc import Iterable

import numpy as np

from skhsi._mkl.calibration import Calibration, calibrate
from skhsi._mkl.svm import fit_svms, margins
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats, Ints

# For a kernel of unit variance and samples of unit mean weight.
_COSTS = 2.0 ** np.arange(-1, 10, 2)
_USUAL_COST = 32.0
# Of one fold. A row has a margin for each pair of classes, so many classes leave room for few rows.
_MOST_MARGINS = 2**19

#: Each fold's training and held-out rows, with the Gram matrix of all rows that it is to use.
FoldGrams = Iterable[tuple[tuple[Ints, Ints], Floats]]


def choose_cost(fold_grams: FoldGrams, y: Ints, weight: Floats, variance: float) -> float:
    """The C of least held-out log loss, which unlike accuracy tells close rivals apart.

    ``variance`` is that of the kernel in its feature space.
    """
    unit = 1 / ((variance or 1.0) * float(weight.mean()))
    rows, by_cost = _held_out_margins(fold_grams, y, weight, unit * _COSTS)
    if not len(rows):
        return unit * _USUAL_COST
    losses = np.array([calibrate(m, y[rows], weight[rows])[1] for m in by_cost])
    # A prior of about three nats for one step from the usual cost: leaving it takes evidence.
    losses += 1.5 * np.log(_COSTS / _USUAL_COST) ** 2 / len(rows)
    return unit * float(_COSTS[losses.argmin()])


def held_out_calibration(fold_grams: FoldGrams, y: Ints, weight: Floats, C: float) -> Calibration:
    """The calibration that fits the held-out rows, or the prior one if there are none."""
    rows, (held_out,) = _held_out_margins(fold_grams, y, weight, np.array([C]))
    if not len(rows):
        return Calibration()
    return calibrate(held_out, y[rows], weight[rows])[0]


def _held_out_margins(
    fold_grams: FoldGrams, y: Ints, weight: Floats, costs: Floats
) -> tuple[Ints, Floats]:
    """The held-out rows, and their margins by [cost, row, c, d]. ``costs`` ascend."""
    n_classes = y[-1] + 1
    rows, found = [np.empty(0, dtype=np.intp)], [np.empty((len(costs), 0, n_classes, n_classes))]
    for (train, held), K in fold_grams:
        test = subsampled(held, max(20, _MOST_MARGINS // n_classes**2))
        own, cost, across = y[train], weight[train], K[np.ix_(test, train)]
        block = np.empty((len(costs), len(test), n_classes, n_classes))
        for position, C in enumerate(costs):
            svms = fit_svms(K[np.ix_(train, train)], own, C * cost)
            block[position:] = margins(across, own, svms)
            if (svms.alpha.max(axis=1) < 0.999 * C * cost).all():
                break  # No multiplier is at its bound, so a larger C changes nothing.
        rows.append(test)
        found.append(block)
    return np.concatenate(rows), np.concatenate(found, axis=1)
