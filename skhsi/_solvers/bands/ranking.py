"""Rank features by how much the classes need them, given the others."""

import numpy as np
from scipy.special import logsumexp

from skhsi._spectral.scaling import standardised
from skhsi._utils.typing import Floats, Ints


def class_gaussians(X: Floats, y: Ints) -> tuple[Floats, Floats]:
    """Each class's mean and covariance of the standardised features.

    A small class borrows from the pooled covariance, and a small data set from its diagonal.
    """
    n_samples, n_features = X.shape
    Z, counts = standardised(X), np.bincount(y)
    means = np.array([Z[y == label].mean(axis=0) for label in range(len(counts))])
    residuals = [Z[y == label] - mean for label, mean in enumerate(means)]
    scatters = np.array([R.T @ R for R in residuals])
    pooled = scatters.sum(axis=0) / n_samples
    pooled += np.diag(pooled.diagonal() * (n_features / n_samples) ** 2 / 10 + 1e-6)
    borrowed = 2 * n_features
    return means, (scatters + borrowed * pooled) / (counts + borrowed)[:, None, None]


def backward_ranking(X: Floats, y: Ints) -> Ints:
    """The columns of ``X``, best first.

    Backward elimination on Bhattacharyya's bound on the error, Σ_{c<d} √(π_c π_d) exp(−B_cd), for
    normal classes of frequencies π. The inverse covariances give the effect of every removal at
    once, and are updated in place of being computed again.
    """
    means, covariances = class_gaussians(X, y)
    c, d = np.triu_indices(len(means), 1)
    log_counts = np.log(np.bincount(y))
    both = (covariances[c] + covariances[d]) / 2
    own, joint, gaps = _inverses(covariances), _inverses(both), means[c] - means[d]
    log_own, log_joint = np.linalg.slogdet(covariances)[1], np.linalg.slogdet(both)[1]
    left, dropped = list(range(X.shape[1])), []
    while len(left) > 1:
        # By [class or pair, column]: each quantity without that column.
        solved, diagonal = np.einsum("pij,pj->pi", joint, gaps), np.einsum("pii->pi", joint)
        mahalanobis = np.sum(solved * gaps, axis=1, keepdims=True) - solved**2 / diagonal
        logs_own = log_own[:, None] + np.log(np.einsum("cii->ci", own))
        logs_joint = log_joint[:, None] + np.log(diagonal)
        distance = mahalanobis / 8 + logs_joint / 2 - (logs_own[c] + logs_own[d]) / 4
        bound = logsumexp((log_counts[c] + log_counts[d])[:, None] / 2 - distance, axis=0)
        worst = int(bound.argmin())
        log_own, log_joint = logs_own[:, worst], logs_joint[:, worst]
        own, joint, gaps = _without(own, worst), _without(joint, worst), np.delete(gaps, worst, 1)
        dropped.append(left.pop(worst))
    return np.array(left + dropped[::-1], dtype=np.intp)


def _inverses(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def _without(precisions: Floats, j: int) -> Floats:
    """The inverse covariances of the other features."""
    column = precisions[:, :, j]
    rest = precisions - column[:, :, None] * (column / column[:, j, None])[:, None]
    return np.delete(np.delete(rest, j, axis=1), j, axis=2)
