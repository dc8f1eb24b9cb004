"""What the classifier does not know: sets of classes, doubtful labels, novelty, next samples."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from skhsi._gp.interpretation import most_informative
from skhsi._mkl import constants
from skhsi._mkl.model import RidgeModel, SVMModel, total_gram
from skhsi._mkl.probabilities import HeldOut
from skhsi._mkl.samples import Samples, stratified_rows
from skhsi._spectral.novelty import ClassNovelty
from skhsi._spectral.suspects import Suspect
from skhsi._utils.linalg import cholesky
from skhsi._utils.typing import Bools, Floats, Ints

_LEVELS = np.linspace(0, 1, 501)
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class SetThresholds:
    """Quantiles, at even steps from 0 to 1, of the true class's held-out probability.

    The classes whose probability reaches the quantile at 1 − coverage form the smallest sets of
    that coverage (Sadinle, Lei and Wasserman 2019).
    """

    quantiles: Floats

    @classmethod
    def of(cls, held_out: HeldOut, y: Ints) -> "SetThresholds":
        """The thresholds for samples of the classes ``y``. With none held out, all are zero."""
        own = held_out.probabilities[np.arange(len(held_out.rows)), y[held_out.rows]]
        order, n = np.argsort(own), len(np.unique(held_out.rows))
        weight = held_out.weight[order] / (held_out.weight.sum() or 1.0)
        # As in conformal prediction, a new value is below the k-th of n with chance k / (n + 1).
        levels = (n * (np.cumsum(weight) - weight / 2) + 0.5) / (n + 1)
        return cls(np.interp(_LEVELS, np.append(0, levels), np.append(0, own[order])))

    def sets(self, probabilities: Floats, coverage: float) -> Bools:
        """Which classes each row's set holds. The most probable class is always among them."""
        levels = np.linspace(0, 1, len(self.quantiles))
        inside = probabilities >= np.interp(1 - coverage, levels, self.quantiles)
        inside[np.arange(len(inside)), probabilities.argmax(axis=1)] = True
        return inside


def suspect_labels(held_out: HeldOut, samples: Samples) -> list[Suspect]:
    """The samples that a model without them puts in another class, far more firmly than is usual.

    The margin is the log odds of the given class against its best rival. It is compared with the
    median margin of that class, so classes that overlap are not doubted for overlapping.
    """
    rows, probabilities, _ = held_out.each_once()
    if not len(rows):
        return []
    y, log_p = samples.y[rows], np.log(np.maximum(probabilities, np.finfo(float).tiny))
    is_own = y[:, None] == np.arange(log_p.shape[1])
    rivals = np.where(is_own, -np.inf, log_p)
    margin, rival = log_p[is_own] - rivals.max(axis=1), rivals.argmax(axis=1)
    usual = np.zeros(len(samples.classes))
    for label in np.unique(y):
        usual[label] = np.median(margin[y == label])
    shortfall = usual[y] - margin
    scores = shortfall / (_MAD_TO_SD * np.median(np.abs(shortfall)) or np.inf)
    names = samples.classes.tolist()
    return [
        Suspect(
            int(samples.rows[rows[i]]),
            "label",
            float(scores[i]),
            left_out=False,
            value=names[y[i]],
            expected=names[rival[i]],
        )
        for i in np.flatnonzero((margin < 0) & (scores > constants.LABEL_DEVIATIONS))
    ]


def class_novelty(samples: Samples, rng: np.random.RandomState) -> ClassNovelty | None:
    """The model of novelty within the classes, or None if too few samples can be held out."""
    regular = samples.without_strange_scans()
    subset = regular.subset(stratified_rows(regular.y, constants.MAX_SUBSAMPLE, rng))
    folds = subset.splitting_lone_groups().folds(constants.N_FOLDS, rng)
    if sum(len(fold.test) for fold in folds) < constants.MIN_ROWS_FOR_NOVELTY:
        return None
    return ClassNovelty.fit(subset.X, subset.y, folds)


def rows_to_label(model: RidgeModel | SVMModel, X: Floats, count: int) -> Ints:
    """Choose ``count`` rows, each to remove the most doubt from the others.

    This is the regressor's rule, for a Gaussian process with the model's kernel. A label counts by
    the share of each other row's variance that it removes, times that row's doubt, which is the
    odds of its second class against its first.
    """
    is_repeat = _is_repeat(X, model.support.spectra)
    if len(new := np.flatnonzero(~is_repeat)) <= count:
        return np.argsort(is_repeat, kind="stable")[:count]
    size = max(constants.MAX_CANDIDATES, count)
    rows = new if len(new) <= size else np.random.RandomState(0).choice(new, size, replace=False)
    candidates = np.asarray(X[rows], dtype=np.float64)
    margin = _margins(model, candidates)
    covariance = _posterior_covariance(model, candidates)
    with np.errstate(under="ignore"):
        doubt = np.exp(margin.min() - margin)
        return rows[most_informative(covariance, doubt / covariance.diagonal(), count)]


def _margins(model: RidgeModel | SVMModel, X: Floats) -> Floats:
    """The log odds of each row's best class against its second."""
    if isinstance(model, RidgeModel):
        return np.ptp(np.sort(model.mean_contrasts(X))[:, -2:], axis=1)
    # A class that beats all others has positive margins, and zero against itself. So its second
    # least margin is that against its closest rival. For any other class, that is at most zero.
    least = model.map_margins(X, lambda block: np.sort(block)[:, :, 1].max(axis=1))
    return constants.LOG_ODDS_PER_MARGIN * least


def _posterior_covariance(model: RidgeModel | SVMModel, X: Floats) -> Floats:
    """The covariance of these rows' labels, once the labels of the support are known.

    With K = 1 + the model's kernel + I, which adds an intercept and unit noise, it is
    K_xx − K_xs K_ss⁻¹ K_sx for the rows x and the support s.
    """
    views, n = model.support.views, len(model.support.features[0])
    by_view = zip(model.support.features, views.transform(X), strict=True)
    K = total_gram(model.kernels, views.per_term([np.vstack(both) for both in by_view]))
    K += 1
    K[np.diag_indices_from(K)] += 1
    explained = solve_triangular(cholesky(K[:n, :n]), K[:n, n:], lower=True)
    return K[n:, n:] - explained.T @ explained


def _is_repeat(X: Floats, known: Floats | None) -> Bools:
    """Which rows equal an earlier row, or one of the ``known`` ones."""
    seen = set() if known is None else {hash(row.tobytes()) for row in known}
    is_repeat = np.empty(len(X), dtype=bool)
    for position, row in enumerate(X):
        key = hash(row.astype(np.float64).tobytes())
        is_repeat[position] = key in seen
        seen.add(key)
    return is_repeat
