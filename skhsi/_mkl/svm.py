"""One-against-one support vector machines on a Gram matrix whose rows are sorted by class."""

import warnings
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.svm import SVC

from skhsi._utils.typing import Floats, Ints

# scikit-learn lifts libsvm's own limit, and a badly scaled problem then never ends.
_MAX_STEPS = 10_000_000


class SVMs(NamedTuple):
    """The binary SVMs of all pairs of classes.

    Attributes
    ----------
    alpha : ndarray of shape (n, n_classes)
        The multiplier of each sample in the SVM of its own class against each other class.
    intercept : ndarray of shape (n_classes, n_classes)
        That of the SVM for class c against class d. It is antisymmetric.
    """

    alpha: Floats
    intercept: Floats

    @property
    def support(self) -> Ints:
        """The samples that have a multiplier in any SVM."""
        return np.flatnonzero(self.alpha.any(axis=1))


def class_blocks(y: Ints, n_classes: int) -> list[slice]:
    """The rows of each class in sorted ``y``."""
    return [slice(*ends) for ends in pairwise(np.searchsorted(y, np.arange(n_classes + 1)))]


def fit_svms(K: Floats, y: Ints, cost: Floats, tol: float = 1e-3) -> SVMs:
    """Solve every binary problem, with 0 ≤ α ≤ ``cost``. ``K`` is centred in place.

    libsvm keeps kernel values in single precision, which loses those of a wide kernel or of a
    linear one on raw spectra. Centring changes only the intercepts, and that is undone here.
    """
    offset = K.mean(axis=0)
    offset -= offset.mean() / 2
    K -= offset
    K -= offset[:, None]
    svc = SVC(kernel="precomputed", C=1.0, tol=tol, max_iter=_MAX_STEPS, random_state=0)
    with warnings.catch_warnings():
        # With few labels a class, SVC suspects a regression; the caller has checked y.
        warnings.filterwarnings("ignore", "The number of unique classes")
        svc.fit(K, y, sample_weight=cost)
    n_classes = len(svc.classes_)
    others = np.arange(n_classes - 1)
    against = others + (others >= y[svc.support_, None])
    alpha = np.zeros((len(y), n_classes))
    alpha[svc.support_[:, None], against] = np.abs(svc.dual_coef_.T)
    intercept = np.zeros((n_classes, n_classes))
    # SVC's sign favours the first class of a pair, except when there are only two.
    intercept[np.triu_indices(n_classes, 1)] = svc.intercept_ * (-1 if n_classes == 2 else 1)
    intercept -= [offset[rows] @ alpha[rows] for rows in class_blocks(y, n_classes)]
    return SVMs(alpha, intercept - intercept.T)


def margins(K: Floats, y: Ints, svms: SVMs) -> Floats:
    """By [row, c, d], the decision for class c against d. ``K`` has a column for each of ``y``."""
    blocks = class_blocks(y, len(svms.intercept))
    sums = np.stack([K[:, rows] @ svms.alpha[rows] for rows in blocks], axis=1)
    return sums - sums.transpose(0, 2, 1) + svms.intercept


def class_scores(margins: Floats) -> Floats:
    """Each class's votes. As in ``SVC``, its margins add under a third of a vote to break ties."""
    confidence = margins.sum(axis=2)
    return (margins > 0).sum(axis=2) + confidence / (3 * (np.abs(confidence) + 1))


def kernel_margins(grams: Floats, y: Ints, alpha: Floats) -> Floats:
    """By [m, i, d], kernel m's part in the decision at sample i for its own class against d.

    Weighting by ``alpha`` and summing gives q_m = (α∘y)ᵀ K_m (α∘y), over all binary problems.
    """
    parts = np.zeros((len(grams), *alpha.shape))
    for label, rows in enumerate(class_blocks(y, alpha.shape[1])):
        sums = alpha[rows].T @ grams[:, rows]
        parts[:, rows] += sums[:, :, rows].transpose(0, 2, 1)
        parts[:, :, label] -= sums[:, y, np.arange(len(y))]
    return parts


def weight_hessian(K: Floats, y: Ints, cost: Floats, alpha: Floats, parts: Floats) -> Floats:
    """The Hessian of the SVMs' optimal objective by the kernel weights.

    As the weights move, the multipliers strictly inside their bounds adjust to keep their samples
    on the margin. ``K`` is the weighted sum, centred or not, and ``parts`` its kernel margins.
    """
    free = (alpha > 0) & (alpha < cost[:, None] * (1 - 1e-9))
    blocks = class_blocks(y, alpha.shape[1])
    size = np.trace(K) / len(K) or 1.0
    hessian = np.zeros((len(parts), len(parts)))
    for c, d in combinations(range(len(blocks)), 2):
        first = blocks[c].start + np.flatnonzero(free[blocks[c], d])
        second = blocks[d].start + np.flatnonzero(free[blocks[d], c])
        rows = np.concatenate([first, second])
        if len(rows) < 2:
            continue
        # Make the block positive definite. The added constant cancels, because Σ α y = 0, and the
        # small ridge allows for a kernel of low rank.
        block = K[np.ix_(rows, rows)] + size
        block.flat[:: len(rows) + 1] += 1e-8 * size
        factor, failed = linalg.lapack.dpotrf(block, lower=True)
        if failed:  # By rounding. Without this pair's curvature, the weights take another step.
            continue
        decisions = np.hstack([parts[:, first, d], -parts[:, second, c]])
        sides = np.vstack([decisions, np.ones(len(rows))])
        solved = linalg.solve_triangular(factor, sides.T, lower=True, check_finite=False)
        # Project out the direction that would break Σ α y = 0.
        moves, ones = solved[:, :-1], solved[:, -1]
        moves = moves - np.outer(ones, ones @ moves / (ones @ ones))
        hessian += moves.T @ moves
    return hessian
