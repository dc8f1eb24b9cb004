"""What a fitted model still knows of its training spectra, if only by chance."""

from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import Normalizer

from skhsi._apply.scale import Levels
from skhsi._estimators.wrappers import unwrap
from skhsi._spectral.novelty import Novelty
from skhsi._utils.typing import Floats
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover

# The attributes in which scikit-learn's estimators keep training rows, or their means.
_TRAINING_ROWS = (
    *("X_train_", "X_fit_", "_fit_X", "support_vectors_"),
    *("means_", "theta_", "centroids_", "cluster_centers_", "center_", "X_offset_"),
)
# Each of their ``estimators_`` is fitted on the input as it is.
_COMMITTEES = (
    *(MultiOutputRegressor, OneVsOneClassifier, OneVsRestClassifier),
    *(StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor),
)


def changes_bands(step: Any) -> bool:
    """Whether a step only resamples bands or drops them."""
    return isinstance(step, SpectralResampler | WaterBandRemover)


def ignores_scale(steps: list[Any]) -> bool:
    """Whether each spectrum is divided by its own size before anything is learned from it."""
    first = next(step for step in steps if not _is_linear(step))
    return isinstance(first, SNV | ContinuumRemoval | Normalizer)


def remembered(estimator: Any, n_bands: int | None = None) -> Novelty | None:
    """The distribution of the training spectra, which skhsi's own estimators keep."""
    held = (item for item in getattr(estimator, "__dict__", {}).values() if type(item) is Novelty)
    return next((item for item in held if n_bands in (None, len(item.mean))), None)


def training_levels(training: Novelty | None, first: Any, n_bands: int | None) -> Levels | None:
    """From a model's memory of its spectra, or from what its first step happens to keep."""
    if training is not None:
        typical = float(np.hypot(training.mean, training.scale).mean())
        spread = 2 * float(training.scale.mean())
        return Levels(max(typical - spread, typical / 5), typical, typical + spread)
    spectra = _kept_spectra(first)
    if spectra is None or not _are_positive(spectra := spectra[:, :n_bands]):
        return None
    return Levels.of(spectra)


def inner_levels(steps: list[Any]) -> Levels | None:
    """From any estimator inside that learns from spectra still in their own unit."""
    step = next(step for step in steps if not _is_linear(step) or _differentiates(step))
    for member in _members(step):
        inner, last, _ = unwrap(member)
        if levels := inner_levels([*inner, last]):
            return levels
    return training_levels(remembered(step), step, None)


def derivative_ratio(steps: list[Any], X: Any) -> float | None:
    """For steps that begin with a derivative: its size for spectra X, over that in training."""
    count = next(position for position, step in enumerate(steps) if not _is_linear(step))
    if not (any(map(_differentiates, steps[:count])) and _are_positive(np.asarray(X))):
        return None
    training = remembered(steps[count])
    kept = _kept_spectra(steps[count]) if training is None else training.mean[None]
    if kept is None or not kept.any():
        return None
    for step in steps[:count]:
        X = step.transform(X)
    # Of the mean spectra, in which noise has no part.
    new, trained = (np.abs(np.asarray(rows).mean(axis=0)).mean() for rows in (X, kept))
    return float(new / trained)


def _is_linear(step: Any) -> bool:
    return changes_bands(step) or isinstance(step, SavitzkyGolay)


def _differentiates(step: Any) -> bool:
    return isinstance(step, SavitzkyGolay) and step.deriv > 0


def _are_positive(spectra: Floats) -> bool:
    """The mean of spectra that cross zero says nothing of their size."""
    return bool(spectra.size and (spectra > 0).mean() > 0.9)


def _members(step: Any) -> list[Any]:
    if isinstance(step, TransformedTargetRegressor):
        return [step.regressor_]
    if isinstance(step, _COMMITTEES):
        return list(step.estimators_)
    return [part.estimator for part in getattr(step, "calibrated_classifiers_", [])]


def _kept_spectra(step: Any) -> Floats | None:
    if isinstance(step, PLSRegression):
        return step.inverse_transform(np.zeros((1, step.x_loadings_.shape[1])))
    if hasattr(step, "data_min_"):
        return np.array([(step.data_min_ + step.data_max_) / 2])
    members = getattr(step, "estimators_", [])
    members = list(members.flat if isinstance(members, np.ndarray) else members)[:20]
    if trees := [tree.tree_ for tree in [step, *members] if hasattr(tree, "tree_")]:
        return np.concatenate([tree.threshold[tree.feature >= 0] for tree in trees])[None]
    # A band-group transformer's mean is that of its features.
    names = (*_TRAINING_ROWS, *["mean_"] * (not hasattr(step, "labels_")))
    row = (getattr(step, "n_features_in_", 0),)
    for kept in (getattr(step, name, None) for name in names):
        if isinstance(kept, np.ndarray) and kept.ndim <= 2 and kept.shape[-1:] == row:
            return np.atleast_2d(kept)
    return None
