"""Choose each view's kernels and widths by the cross-validated accuracy of an SVM."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel

from skhsi._mkl.normalization import normalized_grams
from skhsi._mkl.samples import Samples
from skhsi._mkl.svm import class_scores, fit_svms, margins
from skhsi._utils.groups import Fold
from skhsi._utils.typing import Floats
from skhsi._views.views import Views

_N_FOLDS = 3


class Candidate(NamedTuple):
    """A kernel on one of the fitted views."""

    name: str
    view: int
    kernel: Kernel


def at_widths(candidates: Sequence[Candidate], factors: Floats) -> Iterator[Candidate]:
    """Each candidate with its length scales times each factor, or as it is if it has none."""
    for name, view, kernel in candidates:
        scales = {k: v for k, v in kernel.get_params().items() if k.endswith("length_scale")}
        if not scales:
            yield Candidate(name, view, kernel)
            continue
        for factor in factors:
            scaled = {key: np.multiply(value, factor).tolist() for key, value in scales.items()}
            yield Candidate(f"{name}*{factor:g}", view, clone(kernel).set_params(**scaled))


def select(
    candidates: Sequence[Candidate],
    views: Views,
    features: Sequence[Floats],
    supervised: set[int],
    samples: Samples,
    C: float,
    normalization: str | None,
    n_best: int,
    rng: np.random.RandomState,
) -> tuple[list[Candidate], dict[str, float]]:
    """The best candidates of each view, best first, and every candidate's accuracy by name."""
    folds = samples.folds(_N_FOLDS, rng)
    if not folds:
        raise ValueError("Selecting widths needs a class with two distinct samples or groups.")
    tested = sum(samples.cost[fold.test].sum() for fold in folds)
    K = np.empty((len(samples.y), len(samples.y)))
    kept: list[Candidate] = []
    scores: dict[str, float] = {}
    for view, Z in enumerate(features):
        trials = [(Z, folds)]
        if view in supervised:
            refitted = samples.fold_features(views.transformers[view], folds)
            trials = [(F, [fold]) for F, fold in zip(refitted, folds, strict=True)]
        rivals = [candidate for candidate in candidates if candidate.view == view]
        merit = {name: np.zeros(2) for name, _, _ in rivals}
        for F, own_folds in trials:
            for name, _, kernel in rivals:
                normalized_grams([(name, kernel)], F, samples.regular_weight, normalization, [K])
                for fold in own_folds:
                    merit[name] += _held_out_merit(K, samples, C, fold)
        scores |= {name: float(value[0] / tested) for name, value in merit.items()}
        kept += sorted(rivals, key=lambda rival: tuple(merit[rival.name]), reverse=True)[:n_best]
    return kept, scores


def _held_out_merit(K: Floats, samples: Samples, C: float, fold: Fold) -> Floats:
    """The weight classified rightly, and minus the hinge loss to break the ties of few samples."""
    (train, test), y = fold, samples.y
    svms = fit_svms(K[np.ix_(train, train)], y[train], C * samples.cost[train])
    decisions = margins(K[np.ix_(test, train)], y[train], svms)
    right = class_scores(decisions).argmax(axis=1) == y[test]
    loss = np.maximum(1 - decisions[np.arange(len(test)), y[test]], 0).sum(axis=1)
    return np.array([right, -loss]) @ samples.cost[test]
