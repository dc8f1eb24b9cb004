"""Which samples depend on each other, and so must be held out together."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skhsi._utils.typing import Floats, Ints
from skhsi.io._tables.numbers import is_number
from skhsi.io._tables.sheet import samples_of

_FEWEST_SAMPLES = 5
_ALIKE = 0.3  # A share of the variance.


def connected(count: int, left: Any, right: Any) -> Ints:
    """The group of each of ``count`` things, given pairs of them that belong together."""
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def linked(*groupings: Any) -> Ints:
    """The finest groups that split none of these, numbered in order of appearance."""
    own = np.arange(len(groupings[0]))
    firsts = []
    for grouping in groupings:
        _, first, inverse = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    return pd.factorize(connected(len(own), np.tile(own, len(firsts)), np.concatenate(firsts)))[0]


def copies(X: Floats) -> Ints:
    """Equal for equal spectra."""
    return pd.factorize(np.array([row.tobytes() for row in X], dtype=object))[0]


def replicates(columns: pd.DataFrame, X: Floats, y: Any) -> tuple[str, Ints] | None:
    """What shows rows to be scans of one sample although nothing says so, and their groups.

    That is a column whose values recur, always with the same targets, and are too many to be the
    classes by another name. Without one, it is the traits themselves. Measurements also recur by
    chance, so they count only if those rows' spectra are alike.
    """
    has_traits = isinstance(y, pd.DataFrame)
    values = pd.DataFrame(y).reset_index(drop=True)
    least = max(_FEWEST_SAMPLES, 0 if has_traits else 2 * len(set(y)))
    found = []
    for name, cells in columns.items():
        codes = samples_of(cells.mask(cells == "").to_numpy(), len(cells))
        if least <= codes.max() + 1 < len(X) and values.groupby(codes).nunique().max().max() <= 1:
            names = all(cell and (cell.isdecimal() or not is_number(cell)) for cell in cells)
            found += [(str(name), codes)] * (names or _alike(X, codes))
    if found:
        return min(found, key=lambda pair: pair[1].max())
    codes = values.groupby(list(values.columns), dropna=False).ngroup().to_numpy()
    if has_traits and least <= codes.max() + 1 <= 0.9 * len(X) and _alike(X, codes):
        return "lab result", codes
    return None


def _alike(X: Floats, codes: Ints) -> bool:
    """Whether spectra vary far less within these groups than over all."""
    within = ((X - pd.DataFrame(X).groupby(codes).transform("mean").to_numpy()) ** 2).sum()
    return bool(within / (len(X) - codes.max() - 1) < _ALIKE * X.var(axis=0).sum())
