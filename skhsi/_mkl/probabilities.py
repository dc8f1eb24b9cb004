"""From a model's raw outputs to class probabilities, learned on held-out rows.

Under the squared loss, taking the largest score would mask a class that lies between others. Linear
discriminant analysis of the scores does not (Hastie, Tibshirani and Buja 1994). A logistic
regression then corrects it, because the scores are not Gaussian.

Under the hinge loss, the margins of the pairwise SVMs are coupled.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skhsi._mkl import constants
from skhsi._mkl.ridge import Labels
from skhsi._mkl.svm import class_scores
from skhsi._utils.typing import Floats, Ints


def fit_discriminant(by_row: Floats, by_group: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """W and b such that the logits are scores · W + b.

    The class boundaries come from the scores ``by_row``, for which each row was left out alone. The
    confidence comes from ``by_group``, for which its whole group was. Both hold NaN for a row that
    was not held out.
    """
    frequencies = np.bincount(labels.y, labels.cost) / labels.cost.sum()
    rows = np.flatnonzero(~np.isnan(by_row[:, 0]) & labels.can_be_left_out)
    tested = np.flatnonzero(~np.isnan(by_group[:, 0]) & labels.regular)
    W = _linear_discriminant(by_row[rows] - frequencies, labels.y[rows], frequencies)
    sd = np.append(np.full(labels.n_classes, constants.WEIGHT_SD), constants.INTERCEPT_SD)
    W = _logistic_correction(W, by_row[rows] - frequencies, labels.at(rows), sd)
    W = _logistic_correction(W, by_group[tested] - frequencies, labels.at(tested), 0 * sd)
    W *= len(labels.y) / (len(labels.y) + constants.SHRINKAGE_ROWS)
    return W[:-1], W[-1] - frequencies @ W[:-1]


def _linear_discriminant(scores: Floats, y: Ints, frequencies: Floats) -> Floats:
    """Discriminant analysis of centred scores, shrunk towards classes that are equally far apart.

    The result has a row for each score, and a last one for the intercept.
    """
    n_classes = len(frequencies)
    identity, counts = np.eye(n_classes), np.bincount(y, minlength=n_classes)
    shrinkage = min(constants.PRIOR_ROWS_PER_CLASS * n_classes / max(len(y), 1), 1)
    means = identity[y].T @ scores / np.maximum(counts, 1)[:, None]
    residuals = scores - means[y]

    # Equally distant classes have the mean scores slope · (indicator − frequencies). A class
    # without held-out rows is given those.
    slope = max(means.trace() / ((1 - frequencies)[counts > 0].sum() or 1.0), constants.MIN_SLOPE)
    means = np.where(counts[:, None] > 0, means, slope * (identity - frequencies))

    # The covariance of scores and indicators is symmetric and positive, except by chance. Make it
    # so, and shrink its eigenvalues towards the common slope.
    root = np.sqrt(frequencies)
    scaled = root[:, None] * means / root
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    values = (1 - shrinkage) * values + shrinkage * slope
    values = np.maximum(values, constants.MIN_SLOPE_SHARE * slope)
    centring = identity - np.outer(root, root)
    means = centring @ (vectors * values) @ vectors.T @ centring * root / root[:, None]

    # The small terms keep the covariance invertible: centred scores sum to zero, and may not vary.
    within = residuals.T @ residuals / max(len(y) - int((counts > 0).sum()), 1)
    variance = within.trace() / (n_classes - 1) + 0.1 / n_classes / (len(y) + 1)
    within = (1 - shrinkage) * within + (shrinkage + 1e-3) * variance * identity
    W = np.linalg.solve(within, means.T)
    return np.vstack([W, np.log(frequencies) - np.sum(means.T * W, axis=0) / 2])


def _logistic_correction(W: Floats, scores: Floats, labels: Labels, sd: Floats) -> Floats:
    """The most probable t W + Δ, where log t is standard normal and Δ's rows have this ``sd``."""
    design, Y = np.column_stack([scores, np.ones(len(scores))]), labels.indicators

    def corrected(x: Floats) -> Floats:
        return np.exp(x[0]) * W + sd[:, None] * x[1:].reshape(W.shape)

    def loss(x: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(design @ corrected(x), axis=1)
        by_W = design.T @ (labels.cost[:, None] * (np.exp(log_p) - Y))
        gradient = np.append(np.exp(x[0]) * np.sum(by_W * W), sd[:, None] * by_W)
        return x @ x / 2 - labels.cost @ np.sum(Y * log_p, axis=1), x + gradient

    bounds = [(-12, 4)] + [(None, None)] * W.size
    with np.errstate(under="ignore"):
        best = minimize(loss, np.zeros(1 + W.size), jac=True, bounds=bounds, tol=1e-10)
    return corrected(best.x)


@dataclass
class PairwiseCoupling:
    """Probabilities p_c ∝ (Σ_d exp(−slope · m_cd))^(−power), from the margins m, with m_cc = 0.

    With a power of 1, that follows if class c beats class d with probability σ(slope · m_cd)
    (Price, Knerr, Personnaz and Dreyfus 1995). The power allows for SVMs that err together. Two
    numbers for all classes can be learned from few labels.
    """

    slope: float = float(np.exp(constants.COUPLING_MEAN[0]))
    power: float = float(np.exp(constants.COUPLING_MEAN[1]))

    def probabilities(self, margins: Floats) -> Floats:
        """From margins by [row, c, d]. The class that wins the vote is made the most probable."""
        logits = self.power * _coupled(margins, self.slope)[0]
        winner = np.arange(len(logits)), class_scores(margins).argmax(axis=1)
        top = logits[winner]
        logits = np.minimum(logits, top[:, None] - 1e-6)
        logits[winner] = top
        with np.errstate(under="ignore"):
            return softmax(logits, axis=1)


def fit_coupling(margins: Floats, y: Ints, weight: Floats) -> tuple[PairwiseCoupling, float]:
    """The most probable coupling given held-out margins, and its penalised log loss."""
    weight = weight / weight.mean()
    truth = np.eye(margins.shape[1])[y]

    def loss(logs: Floats) -> tuple[float, Floats]:
        slope, power = np.exp(logs)
        coupled, odds = _coupled(margins, slope)
        log_p = log_softmax(power * coupled, axis=1)
        error = weight[:, None] * (np.exp(log_p) - truth) * power
        by_slope = slope * np.einsum("icd,icd->ic", odds, margins) / odds.sum(axis=2)
        gradient = np.array([np.sum(error * by_slope), np.sum(error * coupled)])
        z = (logs - constants.COUPLING_MEAN) / constants.COUPLING_SD
        value = z @ z / 2 - weight @ log_p[np.arange(len(y)), y]
        return value / len(y), (gradient + z / constants.COUPLING_SD) / len(y)

    with np.errstate(under="ignore"):
        best = minimize(
            loss,
            constants.COUPLING_MEAN,
            jac=True,
            bounds=[(-12, 12), (-3, 3)],
            options={"gtol": 1e-4},
        )
    return PairwiseCoupling(*np.exp(best.x).tolist()), float(best.fun)


def _coupled(margins: Floats, slope: float) -> tuple[Floats, Floats]:
    """−log Σ_d exp(−slope · m_cd) by [row, c], and the terms of each sum over their largest."""
    worst = margins.min(axis=2)
    with np.errstate(under="ignore"):
        odds = np.exp(slope * (worst[:, :, None] - margins))
    return slope * worst - np.log(odds.sum(axis=2)), odds
