"""From regression scores to the log probabilities of the classes.

Taking the largest score masks a class that lies between others. Linear discriminant analysis of the
scores does not (Hastie, Tibshirani and Buja 1994). Here it is fitted to held-out scores, and a
logistic regression then corrects it, as they are not Gaussian.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skhsi._mkl.least_squares import Labels
from skhsi._utils.typing import Floats, Ints

_PRIOR_ROWS = 3.0  # With this few rows a class, nothing but the largest score counts.
_LEAST_SLOPE, _LEAST_SHARE = 0.05, 0.3
_SD_WEIGHT, _SD_BIAS = 0.7, 0.3  # Priors on the changes that the logistic regression makes.
_OPTIMISM = 18  # Rows. The kernel weights and the axes have seen the held-out scores.


def discriminant(by_row: Floats, by_group: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """W and b such that the logits are scores · W + b.

    The boundaries come from ``by_row``, and the confidence from ``by_group``, in which no score has
    seen the row's group. Both hold NaN for a row that was not held out.
    """
    share = np.bincount(labels.y, labels.cost) / labels.cost.sum()
    has_classmate = np.bincount(labels.y)[labels.y] > 1
    rows = np.flatnonzero(~np.isnan(by_row[:, 0]) & has_classmate & labels.regular)
    tested = np.flatnonzero(~np.isnan(by_group[:, 0]) & labels.regular)
    W = _axes(by_row[rows] - share, labels.y[rows], share)
    free = np.append(np.full(len(share), _SD_WEIGHT), _SD_BIAS)
    W = _logistic(W, by_row[rows] - share, labels.at(rows), free)
    W = _logistic(W, by_group[tested] - share, labels.at(tested), 0 * free)
    W *= len(labels.y) / (len(labels.y) + _OPTIMISM)
    return W[:-1], W[-1] - share @ W[:-1]


def _logistic(W: Floats, scores: Floats, labels: Labels, sd: Floats) -> Floats:
    """The most probable t W + Δ, where log t is standard normal and Δ's rows have this ``sd``."""
    design, Y = np.column_stack([scores, np.ones(len(scores))]), labels.indicators

    def changed(x: Floats) -> Floats:
        return np.exp(x[0]) * W + sd[:, None] * x[1:].reshape(W.shape)

    def loss(x: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(design @ changed(x), axis=1)
        by_W = design.T @ (labels.cost[:, None] * (np.exp(log_p) - Y))
        gradient = np.append(np.exp(x[0]) * np.sum(by_W * W), sd[:, None] * by_W)
        return x @ x / 2 - labels.cost @ np.sum(Y * log_p, axis=1), x + gradient

    bounds = [(-12, 4)] + [(None, None)] * W.size
    with np.errstate(under="ignore"):
        return changed(minimize(loss, np.zeros(1 + W.size), jac=True, bounds=bounds, tol=1e-10).x)


def _axes(scores: Floats, y: Ints, share: Floats) -> Floats:
    """Discriminant analysis, drawn towards classes that are all equally far apart.

    The scores are centred. The last row of the result is the intercept.
    """
    C = len(share)
    counts, shrinkage = np.bincount(y, minlength=C), min(_PRIOR_ROWS * C / max(len(y), 1), 1)
    means = np.eye(C)[y].T @ scores / np.maximum(counts, 1)[:, None]
    residuals = scores - means[y]
    # The covariance of scores and indicators is symmetric, and positive unless by chance.
    slope = max(means.trace() / ((1 - share)[counts > 0].sum() or 1.0), _LEAST_SLOPE)
    means = np.where(counts[:, None] > 0, means, slope * (np.eye(C) - share))
    root = np.sqrt(share)
    scaled = root[:, None] * means / root
    values, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    values = np.maximum((1 - shrinkage) * values + shrinkage * slope, _LEAST_SHARE * slope)
    across = np.eye(C) - np.outer(root, root)
    means = across @ (vectors * values) @ vectors.T @ across * root / root[:, None]
    within = residuals.T @ residuals / max(len(y) - int((counts > 0).sum()), 1)
    size = within.trace() / (C - 1) + 0.1 / C / (len(y) + 1)
    W = np.linalg.solve((1 - shrinkage) * within + (shrinkage + 1e-3) * size * np.eye(C), means.T)
    return np.vstack([W, np.log(share) - np.sum(means.T * W, axis=0) / 2])
