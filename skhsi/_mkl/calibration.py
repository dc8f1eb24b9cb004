"""Class probabilities from the margins of the pairwise SVMs.

If class c beats d with probability σ(a·m_cd), then p_c = 1 / Σ_d exp(−a·m_cd), with m_cc = 0
(Price, Knerr, Personnaz and Dreyfus 1995). A power t on those, before they are made to sum to one,
allows for SVMs that err together. Two numbers for all classes can be learned from few labels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skhsi._mkl.svm import class_scores
from skhsi._utils.typing import Floats, Ints

# A normal prior on log a and log t, which keeps them finite when no held-out sample is wrong.
_PRIOR_MEAN = np.log([3.0, 1.0])
_PRIOR_STD = np.array([1.5, 0.5])


@dataclass
class Calibration:
    """The slope a and the power t."""

    slope: float = float(np.exp(_PRIOR_MEAN[0]))
    power: float = float(np.exp(_PRIOR_MEAN[1]))

    def probabilities(self, margins: Floats) -> Floats:
        """From margins by [row, c, d]. The class that wins the vote is the most probable."""
        logits = self.power * _coupled(margins, self.slope)[0]
        winner = np.arange(len(logits)), class_scores(margins).argmax(axis=1)
        top = logits[winner]
        logits = np.minimum(logits, top[:, None] - 1e-6)
        logits[winner] = top
        with np.errstate(under="ignore"):
            return softmax(logits, axis=1)


def calibrate(margins: Floats, y: Ints, weight: Floats) -> tuple[Calibration, float]:
    """The most probable calibration given held-out margins, and its penalised log loss."""
    weight = weight / weight.mean()
    truth = np.eye(margins.shape[1])[y]

    def loss(logs: Floats) -> tuple[float, Floats]:
        slope, power = np.exp(logs)
        coupled, odds = _coupled(margins, slope)
        log_p = log_softmax(power * coupled, axis=1)
        error = weight[:, None] * (np.exp(log_p) - truth) * power
        by_slope = slope * np.einsum("icd,icd->ic", odds, margins) / odds.sum(axis=2)
        gradient = np.array([np.sum(error * by_slope), np.sum(error * coupled)])
        surprise = (logs - _PRIOR_MEAN) / _PRIOR_STD
        value = surprise @ surprise / 2 - weight @ log_p[np.arange(len(y)), y]
        return value / len(y), (gradient + surprise / _PRIOR_STD) / len(y)

    with np.errstate(under="ignore"):
        best = minimize(
            loss, _PRIOR_MEAN, jac=True, bounds=[(-12, 12), (-3, 3)], options={"gtol": 1e-4}
        )
    return Calibration(*np.exp(best.x).tolist()), float(best.fun)


def _coupled(margins: Floats, slope: float) -> tuple[Floats, Floats]:
    """log p_c by [row, c], and the terms of its sum, scaled so that the largest is one."""
    worst = margins.min(axis=2)
    with np.errstate(under="ignore"):
        odds = np.exp(slope * (worst[:, :, None] - margins))
    return slope * worst - np.log(odds.sum(axis=2)), odds
