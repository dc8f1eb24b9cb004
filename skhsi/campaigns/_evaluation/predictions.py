"""Held-out predictions as a table, beside the measured values and the peers' predictions.

The index holds positions in the tested samples. Without ``train`` there are no peers.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from skhsi._utils.typing import Floats
from skhsi.campaigns._evaluation.baselines import PLS, peer_classes, peer_traits
from skhsi.campaigns._training.samples import TrainingSet


def trait_predictions(
    test: TrainingSet, tables: Sequence[Floats], train: TrainingSet | None, seed: int
) -> pd.DataFrame:
    """``tables`` are shaped like ``test.y``: the predictions, and any intervals' two ends."""
    parts = []
    for task, (name, y) in enumerate(test.y.items()):
        part = pd.DataFrame({"trait": name, "measured": y.to_numpy()})
        for column, table in zip(("predicted", "lower", "upper"), tables, strict=False):
            part[column] = table.reshape(len(y), -1)[:, task]
        if train is not None:
            part[PLS] = peer_traits(train, test, name, seed)
        parts.append(part)
    return pd.concat(parts).dropna(subset="measured")


def class_predictions(
    test: TrainingSet, predicted: Any, train: TrainingSet | None, seed: int
) -> pd.DataFrame:
    peers = {} if train is None else peer_classes(train, test, seed)
    weights = {} if test.weights is None else {"weight": test.weights}
    return pd.DataFrame({"measured": test.y, "predicted": predicted} | peers | weights)
