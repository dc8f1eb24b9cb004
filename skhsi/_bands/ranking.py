"""Backward elimination of features, for classes and for traits."""

import numpy as np
from scipy.special import logsumexp

from skhsi._spectral.transforms import standardised
from skhsi._utils.typing import Floats, Ints

# The ridge penalties that are tried, for each sample, on standardised features.
_PENALTIES = np.logspace(-8, 1, 37)
# The ranking uses this share of the likeliest penalty, since the few features that remain need less
# than all together. Tuned on the tables of the benchmarks.
_SHARE_OF_PENALTY = 0.1
# Whole numbers with more values than this are a trait, whatever the spectra show.
_MOST_CLASS_CODES = 50
# For ``are_unordered``. The ratio is tuned on real tables of classes and of rounded traits.
_UNORDERED_RATIO, _STANDARD_ERRORS, _N_BINS = 0.55, 2.0, 25


def trait_ranking(X: Floats, Y: Floats) -> Ints:
    """The columns of ``X``, best first, for the traits in ``Y``, in which NaN is not measured.

    Backward elimination on Σ_t log S_t, where S_t = min_w ‖y − Xw‖² + λ_t ‖w‖² over the rows that
    have trait t. Without column j, S_t rises by w_j² / P_jj, for P = (XᵀX + λ_t I)⁻¹.
    """
    features, precisions, moments, squares = standardised(X), [], [], []
    for values in Y.T[varying_traits(Y)]:
        rows = ~np.isnan(values)
        Z, y = features[rows] - features[rows].mean(axis=0), values[rows] - values[rows].mean()
        penalty = _SHARE_OF_PENALTY * likeliest_penalty(Z, y)
        precisions.append(np.linalg.inv(Z.T @ Z + penalty * np.eye(Z.shape[1])))
        moments.append(Z.T @ y)
        squares.append(y @ y)
    P, b = np.array(precisions), np.array(moments)
    S = np.maximum(squares - np.einsum("ti,tij,tj->t", b, P, b), 1e-12 * np.array(squares))
    left, dropped = list(range(X.shape[1])), []
    while len(left) > 1:
        without = S[:, None] + np.einsum("tij,tj->ti", P, b) ** 2 / np.einsum("tii->ti", P)
        least_useful = int(np.log(without).sum(axis=0).argmin())
        S, P, b = without[:, least_useful], _without(P, least_useful), np.delete(b, least_useful, 1)
        dropped.append(left.pop(least_useful))
    return np.array(left + dropped[::-1], dtype=np.intp)


def varying_traits(Y: Floats) -> Ints:
    """The traits that have two different values."""
    return np.flatnonzero(np.fmax.reduce(Y) > np.fmin.reduce(Y))


def likeliest_penalty(Z: Floats, y: Floats) -> float:
    """The ridge penalty of the greatest marginal likelihood, for centred ``Z`` and ``y``."""
    U, s, _ = np.linalg.svd(Z, full_matrices=False)
    penalties, projections = len(y) * _PENALTIES, U.T @ y
    shrinkage = penalties[:, None] / (s**2 + penalties[:, None])
    squares = np.sum((y - U @ projections) ** 2) + shrinkage @ projections**2
    deviance = (len(y) - 1) * np.log(squares) - np.log(shrinkage).sum(axis=1)
    return float(penalties[deviance.argmin()])


def are_unordered(X: Floats, y: Floats) -> bool:
    """Whether the spectra show that these whole numbers are codes, and not amounts.

    The samples of neighbouring amounts are alike. Those of neighbouring codes differ about as much
    as any others do. The measure is the squared Mahalanobis distance between the mean spectra of
    two values, minus what chance adds to it. Two values have no order to lose.
    """
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(values) > min(_MOST_CLASS_CODES, len(y) / 2) or len(values) <= 2:
        return len(values) <= 2
    bins = np.array_split(X, min(_N_BINS, X.shape[1]), axis=1)
    Z, dof = standardised(np.column_stack([own.mean(axis=1) for own in bins])), len(y) - len(values)
    means = np.array([Z[codes == code].mean(axis=0) for code in range(len(values))])
    # Whiten by the scatter within the values, on as many axes as its rows can support.
    _, s, axes = np.linalg.svd(Z - means[codes], full_matrices=False)
    n_axes = max(min(Z.shape[1], dof // 3), 1)
    means = means @ axes[:n_axes].T * np.sqrt(dof) / np.maximum(s[:n_axes], 1e-6)
    c, d = np.triu_indices(len(values), 1)
    weight, are_neighbours = 1 / (1 / counts[c] + 1 / counts[d]), d == c + 1
    excess = weight * np.sum((means[c] - means[d]) ** 2, axis=1) - n_axes
    by_chance = _STANDARD_ERRORS * np.sqrt(2 * n_axes * are_neighbours.sum())
    of_neighbours = (excess[are_neighbours].sum() - by_chance) / weight[are_neighbours].sum()
    return bool(of_neighbours > _UNORDERED_RATIO * max(excess.sum() / weight.sum(), 0))


def class_gaussians(X: Floats, y: Ints) -> tuple[Floats, Floats]:
    """Each class's mean and covariance of the standardised features.

    Each class's covariance is shrunk towards the pooled one, and that towards its diagonal. Both
    shrink more when there are few samples for each feature.
    """
    n_samples, n_features = X.shape
    Z, counts = standardised(X), np.bincount(y)
    means = np.array([Z[y == label].mean(axis=0) for label in range(len(counts))])
    residuals = [Z[y == label] - mean for label, mean in enumerate(means)]
    scatters = np.array([R.T @ R for R in residuals])
    pooled = scatters.sum(axis=0) / n_samples
    pooled += np.diag(pooled.diagonal() * (n_features / n_samples) ** 2 / 10 + 1e-6)
    prior_rows = 2 * n_features
    return means, (scatters + prior_rows * pooled) / (counts + prior_rows)[:, None, None]


def class_ranking(X: Floats, y: Ints) -> Ints:
    """The columns of ``X``, best first, for classes that are numbered from zero.

    Backward elimination on Bhattacharyya's bound on the error, Σ_{c<d} √(π_c π_d) exp(−B_cd), for
    normal classes of frequencies π. The inverse covariances give the effect of every removal at
    once, and are updated in place of being computed again.
    """
    means, covariances = class_gaussians(X, y)
    c, d = np.triu_indices(len(means), 1)
    log_counts = np.log(np.bincount(y))
    both = (covariances[c] + covariances[d]) / 2
    own, joint = _inverses(covariances), _inverses(both)  # Precisions of classes and of pairs.
    mean_differences = means[c] - means[d]
    log_own, log_joint = np.linalg.slogdet(covariances)[1], np.linalg.slogdet(both)[1]
    left, dropped = list(range(X.shape[1])), []
    while len(left) > 1:
        # Each array below is indexed by [class or pair of classes, column], and holds what the
        # quantity would be without that column.
        solved, diagonal = (
            np.einsum("pij,pj->pi", joint, mean_differences),
            np.einsum("pii->pi", joint),
        )
        mahalanobis = (
            np.sum(solved * mean_differences, axis=1, keepdims=True) - solved**2 / diagonal
        )
        logs_own = log_own[:, None] + np.log(np.einsum("cii->ci", own))
        logs_joint = log_joint[:, None] + np.log(diagonal)
        distance = mahalanobis / 8 + logs_joint / 2 - (logs_own[c] + logs_own[d]) / 4
        bound = logsumexp((log_counts[c] + log_counts[d])[:, None] / 2 - distance, axis=0)
        least_useful = int(bound.argmin())
        log_own, log_joint = logs_own[:, least_useful], logs_joint[:, least_useful]
        own, joint, mean_differences = (
            _without(own, least_useful),
            _without(joint, least_useful),
            np.delete(mean_differences, least_useful, 1),
        )
        dropped.append(left.pop(least_useful))
    return np.array(left + dropped[::-1], dtype=np.intp)


def _inverses(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def _without(precisions: Floats, j: int) -> Floats:
    """The inverse covariances of all features but the j-th, by Schur's complement."""
    column = precisions[:, :, j]
    rest = precisions - column[:, :, None] * (column / column[:, j, None])[:, None]
    return np.delete(np.delete(rest, j, axis=1), j, axis=2)
