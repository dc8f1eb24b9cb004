"""Cross-validate the default model beside those that an expert would run."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from skhsi._spectral.suspects import SuspectWarning
from skhsi._utils.groups import linked
from skhsi._utils.log import note, with_notes
from skhsi._utils.typing import Ints
from skhsi.campaigns._evaluation.folds import Folds, grouped_folds, split
from skhsi.campaigns._evaluation.predictions import class_predictions, trait_predictions
from skhsi.campaigns._evaluation.scores import COVERAGE, Evaluation, scored, scores_of
from skhsi.campaigns._training.samples import TrainingSet

_Fit = Callable[[TrainingSet], Any]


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
    result = scored(
        predictions.set_axis(order[predictions.index]), training, training.suspects(model)
    )
    scores = result.scores.assign(**{"held out": held_out})
    if compare_random and training.groups is None:
        note("No samples belong together, so the folds are random already.")
    elif compare_random:
        classes = None if ordered.has_traits else ordered.y
        random = split(classes, len(ordered.X), None, n_folds, random_state)
        leaky = _predictions(replace(ordered, groups=None), random, fit, random_state, verbose)
        optimistic = scores_of(leaky, {})[0].assign(**{"held out": "random (optimistic)"})
        scores = pd.concat([scores, optimistic], ignore_index=True)
    method = {
        "test": f"cross-validation in {len(folds)} folds",
        "held out": held_out,
        "model": repr(model.estimator),
        "seed": str(random_state),
    }
    remark = ""
    if training.weights is not None:
        remark = (
            f"The {len(training.X):,} samples are weighted by class, so that the scores describe "
            f"all {training.weights.sum():,.0f} labelled ones."
        )
    return replace(result, scores=scores, model=model, method=method, remark=remark)


def _canonical_order(training: TrainingSet) -> Ints:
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
    predict = _traits if training.has_traits else _classes
    parts, bar = [], tqdm(folds, unit="fold", disable=verbose or None, leave=False)
    for number, (train, test) in enumerate(bar, 1):
        if verbose:
            print(f"Fold {number} of {len(folds)}", flush=True)
        part = predict(training.take(train), training.take(test), fit, seed)
        parts.append(part.set_axis(test[part.index]).assign(fold=number))
    return pd.concat(parts)


def _traits(train: TrainingSet, test: TrainingSet, fit: _Fit, seed: int) -> pd.DataFrame:
    if (counts := train.y.count()).min() < 4:
        raise ValueError(f"{counts.idxmin()} has too few values outside a fold to cross-validate.")
    model, X = fit(train), test.features
    tables = [model.predict(X), *model.predict_interval(X, coverage=COVERAGE)]
    return trait_predictions(test, tables, train.screened(model), seed)


def _classes(train: TrainingSet, test: TrainingSet, fit: _Fit, seed: int) -> pd.DataFrame:
    if len(np.unique(train.y)) < 2:
        raise ValueError(
            "Without one of the folds, fewer than two classes are left to train on. Each class "
            f"needs more than one {train.grouped_by or 'sample or block'}, well apart."
        )
    model = fit(train)
    return class_predictions(test, model.predict(test.features), train.screened(model), seed)
