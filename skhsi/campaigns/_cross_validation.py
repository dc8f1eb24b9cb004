"""Cross-validate the default model beside the baselines, on folds that split no group."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from tqdm import tqdm

from skhsi._spectral.suspects import SuspectWarning
from skhsi._utils.groups import class_strata, linked, outer_folds
from skhsi._utils.log import listed, note, with_notes
from skhsi._utils.typing import Ints
from skhsi.campaigns._scores import (
    COVERAGE,
    Evaluation,
    class_predictions,
    evaluation_of,
    scores_of,
    trait_predictions,
    uncertainty_columns,
)
from skhsi.campaigns._training_set import TrainingSet, block_side
from skhsi.model_selection import SpatialBlockKFold

_Fit = Callable[[TrainingSet], Any]
Folds = list[tuple[Ints, Ints]]
_MIN_BUFFER = 2  # In pixels, because a sensor's blur mixes neighbouring pixels.


@with_notes
def evaluate(
    training: TrainingSet,
    *,
    n_folds: int = 5,
    compare_random: bool = False,
    bounds: Any = None,
    outliers: str = "robust",
    random_state: int = 0,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate the default model, beside PLS, or an SVM and PCA-LDA, on the same folds.

    No group is split, and a label image is held out in blocks with a buffer. The folds do not
    depend on the order of the samples. The suspects are those of one more fit, on all samples.
    Where only some of the labelled samples were taken, each is weighted to stand for the rest.

    Parameters
    ----------
    training : TrainingSet
    n_folds : int, default=5
        With fewer groups than this, each group is a fold.
    compare_random : bool, default=False
        Add the scores of folds that ignore the groups, to show how optimistic those are.
    bounds : pair or dict of pairs, optional
        The limits of traits, as in :class:`~skhsi.MultitaskGPRegressor`.
    outliers : {"robust", "keep"}, default="robust"
        As in that regressor and in :class:`~skhsi.LpMKLClassifier`.
    random_state : int, default=0
    verbose : bool, default=False
        Print the progress of each fold's fit.
    """
    if not 2 <= n_folds <= len(training.X):
        raise ValueError(f"{len(training.X)} samples cannot be split into {n_folds} folds.")
    training = replace(training, surroundings=None)
    order = _canonical_order(training)
    ordered = training.take(order)
    if ordered.groups is not None:
        ordered = replace(ordered, groups=linked(ordered.groups))
    folds, held_out = grouped_folds(ordered, n_folds, random_state)
    fit = partial(
        _fit_quietly, bounds=bounds, outliers=outliers, random_state=random_state, verbose=verbose
    )
    predictions = _predictions(ordered, folds, fit, random_state, verbose)
    model = fit(training)
    result = evaluation_of(
        predictions.set_axis(order[predictions.index]), training, training.suspects(model)
    )
    scores = result.scores.assign(**{"held out": held_out})
    if compare_random and training.groups is None:
        note("No samples belong together, so the folds are random already.")
    elif compare_random:
        classes = None if ordered.has_traits else ordered.y
        random = _random_folds(classes, len(ordered.X), None, n_folds, random_state)
        leaky = _predictions(replace(ordered, groups=None), random, fit, random_state, verbose)
        optimistic = scores_of(leaky, {})[0].assign(**{"held out": "random (optimistic)"})
        scores = pd.concat([scores, optimistic], ignore_index=True)
    method = {
        "test": f"cross-validation in {len(folds)} folds",
        "held out": held_out,
        "model": repr(model.estimator),
        "seed": str(random_state),
    }
    remark = result.remark
    if training.weights is not None:
        remark = (
            f"The {len(training.X):,} samples are weighted by class, so that the scores describe "
            f"all {training.weights.sum():,.0f} labelled ones."
        )
    if training.spatial is not None:
        remark += (
            " These scores are with the local means, and before any smoothing. A fit says how much "
            "its further choices add on held-out labels."
        )
    return replace(result, scores=scores, model=model, method=method, remark=remark.strip())


def _canonical_order(training: TrainingSet) -> Ints:
    """An order of the samples that does not depend on the order in which they were given."""
    if training.coordinates is not None:
        return np.lexsort((training.X.sum(axis=1), *training.coordinates.T[::-1]))
    if not training.has_traits:
        return np.lexsort((training.X.sum(axis=1), training.y))
    # Traits only break ties, so that a slight change in them does not reorder the samples. The sum
    # is weighted, as the plain sums of normalised spectra are all equal.
    sums = np.sum(training.X * np.arange(1, training.X.shape[1] + 1), axis=1)
    return np.lexsort((*training.y.to_numpy().T, sums))


def _fit_quietly(training: TrainingSet, **settings: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=SuspectWarning):  # The result has them.
        return training.fit(**settings)


def _predictions(
    training: TrainingSet, folds: Folds, fit: _Fit, seed: int, verbose: bool
) -> pd.DataFrame:
    predict = _predict_traits if training.has_traits else _predict_classes
    parts, bar = [], tqdm(folds, unit="fold", disable=verbose or None, leave=False)
    for number, (train, test) in enumerate(bar, 1):
        if verbose:
            print(f"Fold {number} of {len(folds)}", flush=True)
        part = predict(training.take(train), training.take(test), fit, seed)
        parts.append(part.set_axis(test[part.index]).assign(fold=number))
    return pd.concat(parts)


def _predict_traits(train: TrainingSet, test: TrainingSet, fit: _Fit, seed: int) -> pd.DataFrame:
    if (counts := train.y.count()).min() < 4 or not (counts := train.measured.count()).all():
        raise ValueError(f"{counts.idxmin()} has too few values outside a fold to cross-validate.")
    model, X = fit(train), test.features
    tables = [model.predict(X), *model.predict_interval(X, coverage=COVERAGE)]
    return trait_predictions(test, tables, train.screened(model), seed)


def _predict_classes(train: TrainingSet, test: TrainingSet, fit: _Fit, seed: int) -> pd.DataFrame:
    if len(np.unique(train.y)) < 2:
        raise ValueError(
            "Without one of the folds, fewer than two classes are left to train on. Each class "
            f"needs more than one {train.grouped_by or 'sample or block'}, well apart."
        )
    model, X = fit(train), test.features
    table = class_predictions(test, model.predict(X), train.screened(model), seed)
    groups = {} if test.groups is None else {"group": test.groups}
    return table.assign(**uncertainty_columns(model, X, test.y), **groups)


def grouped_folds(training: TrainingSet, n_folds: int, seed: int) -> tuple[Folds, str]:
    """The folds, and a few words that say what they hold out."""
    places, groups, name = training.coordinates, training.groups, training.grouped_by
    reach = 0 if training.spatial is None else 2 * training.spatial.halo
    if places is not None and name is None:
        return _block_folds(training, places, n_folds, max(_MIN_BUFFER, reach), seed)
    if groups is not None and (count := len(np.unique(groups))) < n_folds:
        if count < 2:
            raise ValueError(
                f"All samples have the same {name}, or are linked by replicates, so none can be "
                "held out."
            )
        note(f"There are only {count} groups by {name}, so each is a fold.")
    classes = None if training.has_traits else training.y
    folds = _random_folds(classes, len(training.X), groups, n_folds, seed)
    if groups is not None and not training.has_traits:
        n_groups = pd.Series(groups).groupby(training.y).nunique()
        if lone := listed(map(str, n_groups.index[n_groups == 1])):
            note(f"These classes have one {name} each, so they score zero: {lone}.")
    if places is None or not reach:
        return folds, "random samples" if groups is None else f"by {name}"
    # Local means reach into the next plot, so drop the training pixels that are near a test pixel.
    apart = [
        (train[KDTree(places[test]).query(places[train], p=np.inf)[0] > reach], test)
        for train, test in folds
    ]
    return apart, f"by {name}, {reach} pixels apart"


def _random_folds(
    classes: Any, n_samples: int, groups: Ints | None, n_folds: int, seed: int
) -> Folds:
    """Up to ``n_folds`` random folds that split no group and spread each class, if given."""
    codes = np.zeros(n_samples, np.intp) if classes is None else pd.factorize(classes)[0]
    units = np.arange(n_samples) if groups is None else linked(groups)
    return list(outer_folds(class_strata(codes), units, n_folds, np.random.RandomState(seed)))


def _block_folds(
    training: TrainingSet, places: Ints, n_folds: int, buffer: int, seed: int
) -> tuple[Folds, str]:
    side = block_side(places, n_folds)
    blocks = SpatialBlockKFold(n_folds, block_size=side, buffer=buffer, random_state=seed)
    try:
        folds = list(blocks.split(training.X, None if training.has_traits else training.y, places))
    except ValueError:
        raise ValueError(
            f"The labelled pixels lie too close together for {n_folds} folds of blocks that keep "
            f"{buffer} pixels between training and test."
        ) from None
    return folds, f"blocks of {side} pixels, {buffer} apart"
