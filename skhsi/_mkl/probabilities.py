"""From a model's raw outputs to class probabilities, learned on held-out rows.

Under the squared loss, taking the largest score would mask a class that lies between others. Linear
discriminant analysis of the scores does not (Hastie, Tibshirani and Buja 1994). A logistic
regression then corrects it, because the scores are not Gaussian. One temperature, which moves no
boundary between classes, makes the confidence hold for new groups.

Under the hinge loss, the margins of the pairwise SVMs are coupled.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from skhsi._mkl import constants
from skhsi._mkl.ridge import Labels
from skhsi._mkl.svm import class_scores
from skhsi._utils.typing import Floats, Ints


class HeldOut(NamedTuple):
    """Probabilities that samples got from models that had not seen them.

    A sample may be listed twice, with its weight divided: first as it scored without its group, and
    then as it scored without itself alone.
    """

    rows: Ints  # Positions among the samples.
    probabilities: Floats  # (n_rows, n_classes), in the samples' order of the classes.
    weight: Floats

    def each_once(self) -> "HeldOut":
        """Only the first entry of each sample."""
        first = np.unique(self.rows, return_index=True)[1]
        return HeldOut(self.rows[first], self.probabilities[first], self.weight[first])


class HeldOutScores(NamedTuple):
    """A regression's scores with each row left out alone, and with its group. NaN if it was not."""

    by_row: Floats
    by_group: Floats


def fit_discriminant(scores: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """W and b such that the logits are scores · W + b, from leave-one-out scores or NaN."""
    frequencies = np.bincount(labels.y, labels.cost) / labels.cost.sum()
    rows = np.flatnonzero(~np.isnan(scores[:, 0]) & labels.can_be_left_out)
    centred = scores[rows] - frequencies
    W = _linear_discriminant(centred, labels.y[rows], frequencies)
    W = _logistic_correction(W, centred, labels.at(rows))
    return W[:-1], W[-1] - frequencies @ W[:-1]


def fit_confidence(logits: HeldOutScores, labels: Labels) -> tuple[float, HeldOut]:
    """The factor on the logits at which the held-out confidence equals the held-out accuracy.

    The factor of least log loss would be too small: a few confident errors, on classes of one or
    two groups, would flatten the probabilities of all rows.
    """
    rows, Z, weight = _held_out_logits(logits, labels)
    total = weight.sum() + constants.GUESSED_ROWS
    is_right = Z.argmax(axis=1) == labels.y[rows]
    accuracy = (weight @ is_right + constants.GUESSED_ROWS / labels.n_classes) / total
    variance = (accuracy * (1 - accuracy) + 1e-3) / total

    def loss(log_factor: float) -> float:
        confidence = softmax(np.exp(log_factor) * Z, axis=1).max(axis=1)
        excess = weight @ (confidence - accuracy) / total
        return excess**2 / variance + constants.TEMPERATURE_PRECISION * log_factor**2

    with np.errstate(under="ignore"):
        factor = float(np.exp(minimize_scalar(loss, bounds=(-6, 3)).x))
        return factor, HeldOut(rows, softmax(factor * Z, axis=1), weight)


def _held_out_logits(logits: HeldOutScores, labels: Labels) -> tuple[Ints, Floats, Floats]:
    """Rows, their held-out logits and weights, which together stand for samples of new groups.

    Scores without the row's group are too pessimistic, as the model then lacks a part of that
    class. Scores without the row alone are too optimistic. So both count, as in Efron's .632 rule.
    """
    y, counts = labels.y, np.bincount(labels.y)
    by_row = labels.can_be_left_out & ~np.isnan(logits.by_row[:, 0])
    by_group = by_row & ~np.isnan(logits.by_group[:, 0])
    kappa = 0.0
    if by_group.any():
        chance = np.sum((counts / len(y)) ** 2)
        accuracy = np.mean(logits.by_group[by_group].argmax(axis=1) == y[by_group])
        kappa = (accuracy - chance) / (1 - chance)
    row_share = constants.ROW_SHARE_BY_SKILL * np.clip(kappa / constants.FULL_SKILL, 0, 1)
    row_share += constants.ROW_SHARE_BY_SIZE * np.minimum(labels.n_in_group / counts[y], 0.5)

    # A new group more often belongs to a class that has many groups.
    groups_per_row = np.bincount(y, 1 / labels.n_in_group) / counts
    weight = labels.cost * np.sqrt(groups_per_row)[y]
    weight /= weight.mean()
    return (
        np.concatenate([np.flatnonzero(by_group), np.flatnonzero(by_row)]),
        np.vstack([logits.by_group[by_group], logits.by_row[by_row]]),
        np.concatenate([(weight * (1 - row_share))[by_group], (weight * row_share)[by_row]]),
    )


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


def _logistic_correction(W: Floats, scores: Floats, labels: Labels) -> Floats:
    """The most probable t W + Δ, under normal priors on log t and on Δ."""
    sd = np.append(np.full(labels.n_classes, constants.WEIGHT_SD), constants.INTERCEPT_SD)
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
