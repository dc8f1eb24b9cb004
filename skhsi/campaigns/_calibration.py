"""How sure the scores of classes are, and whether a classifier's confidence can be believed.

The functions take the table of predictions of an :class:`Evaluation`. They use its columns
``weight``, ``group``, ``confidence``, ``in_set`` and ``set_size``, where it has them.
"""

import numpy as np
import pandas as pd
from scipy.stats import t as student

from skhsi._utils.typing import Bools, Floats

_CONFIDENCE_EDGES = np.array([0, 0.4, 0.6, 0.8, 0.9, 0.97, 1])
_COLUMNS = ["estimate", "95% from", "to"]


def share_with_interval(hits: Bools, weight: Floats, groups: np.ndarray) -> list[float]:
    """The weighted share of hits, and the ends of its 95% interval, which need two groups.

    It is Wilson's interval for the number of independent samples that would give the same variance
    as these groups do (Korn and Graubard 1998).
    """
    codes, weight = pd.factorize(groups)[0], weight / weight.sum()
    share, n_groups = float(np.average(hits, weights=weight)), codes.max() + 1
    if n_groups < 2:
        return [share, np.nan, np.nan]
    variance = np.sum(np.bincount(codes, weight * (hits - share)) ** 2) * n_groups / (n_groups - 1)
    if hits.all() or not hits.any():  # Nothing shows how alike the rows of a group are.
        n = 1 / np.sum(np.bincount(codes, weight) ** 2)
    else:
        n = share * (1 - share) / max(variance, share * (1 - share) * np.sum(weight**2))
    z_squared = student.ppf(0.975, n_groups - 1) ** 2
    centre = (share + z_squared / (2 * n)) / (1 + z_squared / n)
    reach = np.sqrt(z_squared * (n * share * (1 - share) + z_squared / 4)) / (n + z_squared)
    return [share, max(centre - reach, 0.0), min(centre + reach, 1.0)]


def accuracy_interval(predictions: pd.DataFrame, column: str = "predicted") -> list[float]:
    """The ends of the 95% interval of the overall accuracy of one column of predictions."""
    return share_with_interval(*_hits_weights_groups(predictions, column))[1:]


def score_intervals(predictions: pd.DataFrame, coverage: float) -> pd.DataFrame:
    """The scores beside the overall accuracy, with their 95% intervals where they have any."""
    hits, weight, groups = _hits_weights_groups(predictions)
    measured, predicted = (predictions[name].astype(str) for name in ("measured", "predicted"))
    shares = pd.Series(weight / weight.sum(), predictions.index)
    true_shares, predicted_shares = (
        shares.groupby(own.to_numpy()).sum() for own in (measured, predicted)
    )
    balanced = weight / true_shares[measured].to_numpy()
    rows = {"mean class accuracy": share_with_interval(hits, balanced, groups)}
    accuracy = np.array(share_with_interval(hits, weight, groups))
    if (chance := (true_shares * predicted_shares).sum()) < 1 - 1e-9:
        rows["kappa"] = list((accuracy - chance) / (1 - chance))
    if "confidence" in predictions:
        confidence = np.average(predictions["confidence"], weights=weight)
        rows["confidence minus accuracy"] = list(confidence - accuracy[[0, 2, 1]])
    if "in_set" in predictions:
        in_set = predictions["in_set"].to_numpy(bool)
        rows[f"in {coverage:.0%} set"] = share_with_interval(in_set, weight, groups)
        size = np.average(predictions["set_size"], weights=weight)
        rows["classes in a set"] = [size, np.nan, np.nan]
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS).reset_index(names="figure")


def reliability(predictions: pd.DataFrame) -> pd.DataFrame:
    """For each range of confidence, its mean and the accuracy, which should be equal."""
    hits, weight, groups = _hits_weights_groups(predictions)
    confidence, rows = predictions["confidence"].to_numpy(float), []
    ranges = np.digitize(confidence, _CONFIDENCE_EDGES[1:-1])
    for number in np.unique(ranges):
        own, (low, high) = ranges == number, _CONFIDENCE_EDGES[number : number + 2]
        mean = np.average(confidence[own], weights=weight[own])
        accuracy = share_with_interval(hits[own], weight[own], groups[own])
        rows.append([f"{low:g} to {high:g}", own.sum(), mean, *accuracy])
    columns = ["confidence", "n", "mean confidence", "accuracy", *_COLUMNS[1:]]
    return pd.DataFrame(rows, columns=columns)


def _hits_weights_groups(
    predictions: pd.DataFrame, column: str = "predicted"
) -> tuple[Bools, Floats, np.ndarray]:
    n = len(predictions)
    return (
        predictions["measured"].to_numpy(object) == predictions[column].to_numpy(object),
        np.asarray(predictions.get("weight", np.ones(n)), dtype=float),
        np.asarray(predictions.get("group", np.arange(n))),
    )
