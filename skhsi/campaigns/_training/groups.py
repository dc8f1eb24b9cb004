"""Which samples belong together although nothing says so: replicate scans, and near pixels."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._compose.replicates import likely_replicates as replicate_groups
from skhsi._utils.text import plain
from skhsi._utils.typing import Floats, Ints
from skhsi.io._tables.sheet import are_names, samples_of

_FEWEST_SAMPLES = 5


def replicates(columns: pd.DataFrame, X: Floats, y: Any) -> tuple[str, Ints] | None:
    """What shows rows to be replicates, and their groups.

    That is a column whose values recur, always with the same targets, and are too many to be the
    classes by another name. Without one, it is the traits themselves, by the regressor's own rule.
    Measurements also recur by chance, so they count only if those rows' spectra are alike.
    """
    has_traits = isinstance(y, pd.DataFrame)
    values = pd.DataFrame(y).reset_index(drop=True)
    least = max(_FEWEST_SAMPLES, 0 if has_traits else 2 * len(set(y)))
    found = []
    for name, cells in columns.items():
        codes = samples_of(cells.mask(cells == "").to_numpy(), len(cells))
        if (
            least <= codes.max() + 1 < len(X)
            and values.groupby(codes).nunique().max().max() <= 1
            and are_names(cells)
        ):
            found.append((str(name), codes))
    if found:
        return min(found, key=lambda pair: pair[1].max())
    if has_traits and (codes := replicate_groups(X, y.to_numpy())).max() + 1 <= 0.9 * len(X):
        return "lab result", codes
    return None


def block_side(places: Ints, n_folds: int = 5) -> int:
    """The side that gives about four blocks a fold, or a smaller one where labels are sparse."""
    side = max(int(np.sqrt(np.prod(np.ptp(places, axis=0) + 1.0) / (4 * n_folds))), 1)
    while side > 1 and len(np.unique(places // side, axis=0)) < 2 * n_folds:
        side //= 2
    return side


def named_values(ids: Any, y: Any) -> NDArray[Any]:
    """For each sample and target, a text of both and the value, or None where one is missing.

    Identifiers recur from table to table, but with the same lab value they mean the same sample.
    """

    def text(name: str | None, target: Any, value: Any) -> str | None:
        if not name or pd.isna(value):
            return None
        return plain(
            f"{name}\t{target}\t{format(value, '.6g' if isinstance(value, float) else '')}"
        )

    columns = [
        [text(name, target, value) for name, value in zip(ids, cells, strict=True)]
        for target, cells in pd.DataFrame(y).items()
    ]
    return np.array(columns, dtype=object).T
