"""Cross-validate the default model beside the one that users run today."""

from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from skhsi._compose.replicates import linked
from skhsi._utils.log import note
from skhsi._utils.typing import Ints
from skhsi.campaigns._evaluation.baselines import pls_predictions, tuned_svm
from skhsi.campaigns._evaluation.folds import Folds, grouped_folds, split
from skhsi.campaigns._evaluation.scores import COVERAGE, Evaluation, class_scores, trait_scores
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.metrics import accuracy_report


def evaluate(
    training: TrainingSet,
    *,
    n_folds: int = 5,
    compare_random: bool = False,
    random_state: int = 0,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate the default model, beside tuned PLS or a tuned RBF SVM on the same folds.

    No group is split, and a label image is held out in blocks with a buffer. The folds do not
    depend on the order of the samples.

    Parameters
    ----------
    training : TrainingSet
    n_folds : int, default=5
        With fewer groups than this, each group is a fold.
    compare_random : bool, default=False
        Add the scores of folds that ignore the groups, to show how optimistic those are.
    random_state : int, default=0
    verbose : bool, default=False
        Print the progress of each fold's fit.
    """
    if not 2 <= n_folds <= len(training.X):
        raise ValueError(f"{len(training.X)} samples cannot be split into {n_folds} folds.")
    order = _canonical_order(training)
    training = training.take(order)
    if training.groups is not None:
        training = replace(training, groups=linked(training.groups))
    result = _run(training, *grouped_folds(training, n_folds, random_state), random_state, verbose)
    scores, predictions = result.scores, result.predictions
    if compare_random and training.groups is None:
        note("No samples belong together, so the folds are random already.")
    elif compare_random:
        classes = None if training.has_traits else training.y
        folds = split(classes, len(training.X), None, n_folds, random_state)
        ungrouped = replace(training, groups=None)
        leaky = _run(ungrouped, folds, "random (optimistic)", random_state, verbose)
        scores = pd.concat([scores, leaky.scores], ignore_index=True)
    if training.ids is not None:
        predictions.insert(0, "id", training.ids[predictions.index])
    predictions.index = pd.Index(order[predictions.index], name="sample")
    return Evaluation(scores, predictions.sort_index(kind="stable"), result.report)


def _canonical_order(training: TrainingSet) -> Ints:
    if training.coordinates is not None:
        return np.lexsort((training.X.sum(axis=1), *training.coordinates.T[::-1]))
    targets = training.y.to_numpy().T if training.has_traits else [training.y]
    return np.lexsort((training.X.sum(axis=1), *targets))


def _run(
    training: TrainingSet, folds: Folds, held_out: str, seed: int, verbose: bool
) -> Evaluation:
    predict = _traits if training.has_traits else _classes
    parts, bar = [], tqdm(folds, unit="fold", disable=verbose or None, leave=False)
    for number, (train, test) in enumerate(bar, 1):
        if verbose:
            print(f"Fold {number} of {len(folds)}", flush=True)
        part = predict(training.take(train), training.take(test), test, seed, verbose)
        parts.append(part.assign(fold=number))
    predictions = pd.concat(parts)
    if training.has_traits:
        scores, report = trait_scores(predictions), None
    else:
        names = {c: training.class_names.get(c, c) for c in np.unique(training.y).tolist()}
        report, svm = (
            accuracy_report(
                predictions["measured"].tolist(), predictions[column].tolist(), class_names=names
            )
            for column in ("predicted", "RBF SVM")
        )
        scores = pd.DataFrame(
            [{"model": "skhsi"} | class_scores(report), {"model": "RBF SVM"} | class_scores(svm)]
        )
    return Evaluation(scores.assign(**{"held out": held_out}), predictions, report)


def _traits(
    train: TrainingSet, test: TrainingSet, rows: Ints, seed: int, verbose: bool
) -> pd.DataFrame:
    if (counts := train.y.count()).min() < 4:
        raise ValueError(f"{counts.idxmin()} has too few values outside a fold to cross-validate.")
    model = train.fit(random_state=seed, verbose=verbose)
    tables = [model.predict(test.X), *model.predict_interval(test.X, coverage=COVERAGE)]
    parts = []
    for task, (name, y) in enumerate(train.y.items()):
        known = train.take(np.flatnonzero(y.notna()))
        part = pd.DataFrame({"trait": name, "measured": test.y[name].to_numpy()}, index=rows)
        for column, table in zip(("predicted", "lower", "upper"), tables, strict=True):
            part[column] = table.reshape(len(rows), -1)[:, task]
        part["PLS"] = pls_predictions(known.X, y.dropna().to_numpy(), known.groups, test.X, seed)
        parts.append(part)
    return pd.concat(parts).dropna(subset="measured")


def _classes(
    train: TrainingSet, test: TrainingSet, rows: Ints, seed: int, verbose: bool
) -> pd.DataFrame:
    if len(np.unique(train.y)) < 2:
        raise ValueError(
            "Without one of the folds, fewer than two classes are left to train on. Each class "
            f"needs more than one {train.grouped_by or 'sample or block'}, well apart."
        )
    ours = train.fit(random_state=seed, verbose=verbose)
    svm = tuned_svm(train.X, train.y, train.groups, seed)
    columns = {
        "measured": test.y,
        "predicted": ours.predict(test.X),
        "RBF SVM": svm.predict(test.X),
    }
    return pd.DataFrame(columns, index=rows)
