"""Folds that keep what belongs together on one side."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from skhsi._utils.groups import class_strata, linked, outer_folds
from skhsi._utils.log import listed, note
from skhsi._utils.typing import Ints
from skhsi.campaigns._training.groups import block_side
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.model_selection import SpatialBlockKFold

Folds = list[tuple[Ints, Ints]]
_LEAST_BUFFER = 2  # Pixels: a sensor's blur mixes neighbours.


def grouped_folds(training: TrainingSet, n_folds: int, seed: int) -> tuple[Folds, str]:
    """The folds, and in a few words what they hold out."""
    places, groups, name = training.coordinates, training.groups, training.grouped_by
    reach = 0 if training.spatial is None else 2 * training.spatial.halo
    if places is not None and name is None:
        return _blocks(training, places, n_folds, max(_LEAST_BUFFER, reach), seed)
    if groups is not None and (count := len(np.unique(groups))) < n_folds:
        if count < 2:
            raise ValueError(
                f"All samples have the same {name}, or are linked by replicates, so none can be "
                "held out."
            )
        note(f"There are only {count} groups by {name}, so each is a fold.")
    folds = split(
        None if training.has_traits else training.y, len(training.X), groups, n_folds, seed
    )
    if groups is not None and not training.has_traits:
        spread = pd.Series(groups).groupby(training.y).nunique()
        if lone := spread.index[spread == 1].tolist():
            note(
                f"These classes have one {name} each, so they score zero: {listed(map(str, lone))}."
            )
    if places is None or not reach:
        return folds, "random samples" if groups is None else f"by {name}"
    # Spatial features look into the next plot.
    apart = [
        (train[KDTree(places[test]).query(places[train], p=np.inf)[0] > reach], test)
        for train, test in folds
    ]
    return apart, f"by {name}, {reach} pixels apart"


def split(classes: Any, n_samples: int, groups: Ints | None, n_folds: int, seed: int) -> Folds:
    """Up to ``n_folds`` random folds that split no group and spread each class, if given."""
    codes = np.zeros(n_samples, np.intp) if classes is None else pd.factorize(classes)[0]
    units = np.arange(n_samples) if groups is None else linked(groups)
    return list(outer_folds(class_strata(codes), units, n_folds, np.random.RandomState(seed)))


def _blocks(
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
