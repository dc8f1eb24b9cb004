"""Which rows are one sample, by their identifiers, and which pixels are held out together.

Equal lab values alone never make rows one sample.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from skhsi._training_record import value_text
from skhsi._utils.groups import likely_replicates, linked, split_by_value
from skhsi._utils.log import note
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._tables.sheet import are_names, samples_of

_FEWEST_SAMPLES = 5
_MOST_LEVELS = 20  # A trait with no more distinct values than this is coarse.
_IDENTIFIER_HEADING = re.compile(
    r"id|identifier|name|(sample|specimen|leaf|plant|plot)[ _.-]?(id|name|no|nr|number|code)?"
)
_AGREEMENT = 0.8  # Two classes agree half of the time by chance.
_PRECISE = re.compile(r"-?[0.]*[1-9]\.?(\d\.?){2,3}[1-9]")  # Four or more significant digits.


def identifier_column(columns: pd.DataFrame, y: Any) -> tuple[str, Ints] | None:
    """The column that names the samples of replicate scans, and each row's sample.

    Its names recur, always with the same targets. So do those of a treatment or a grade, which only
    name the levels of a coarse trait. The column must therefore be headed like an identifier, or
    have twice as many names as there are levels, or go with traits that are not coarse.
    """
    has_traits = isinstance(y, pd.DataFrame)
    levels = pd.DataFrame(y).reset_index(drop=True)
    levels = levels.apply(_levels) if has_traits else levels
    n_levels, found = len(levels.drop_duplicates()), []
    for name, cells in columns.items():
        codes = samples_of(cells.mask(cells == "").to_numpy(), len(cells))
        n_names = codes.max() + 1
        if not (_FEWEST_SAMPLES <= n_names < len(codes) and are_names(cells[cells != ""])):
            continue
        names_samples = n_names >= 2 * n_levels or (
            has_traits and (n_levels > _MOST_LEVELS or _IDENTIFIER_HEADING.fullmatch(plain(name)))
        )
        if names_samples and levels.groupby(codes).nunique().max(axis=None) <= 1:
            found.append((str(name), codes))
    return min(found, key=lambda pair: pair[1].max(), default=None)


def _levels(values: "pd.Series[float]") -> "pd.Series[float]":
    """Number a trait's distinct values. Those that differ only by rounding are one."""
    codes = split_by_value(np.zeros(len(values), np.intp), values.to_numpy(float)[:, None])
    return pd.Series(codes).where(values.notna())


def note_likely_replicates(X: Floats, y: pd.DataFrame, groups: Ints) -> None:
    """Say so if many rows look like scans of one sample, and nothing puts them together."""
    likely = likely_replicates(X, y.to_numpy())
    if linked(groups, likely).max() + 1 <= 0.9 * (groups.max() + 1):
        note(
            f"The {len(X):,} rows look like replicate scans of {likely.max() + 1:,} samples: rows "
            "with equal values have similar spectra. They count as separate samples, so scores may "
            "be optimistic. If they are replicates, name the column of their sample with `id` to "
            "average them, or with `group` to hold them out together."
        )


def recognised(ids: Any, y: Any, known: Bools, declared: bool) -> Bools:
    """By [sample, target]: whether the name and the value show a sample that is known already.

    ``known`` says which of these samples' ``named_values`` the known samples have too. ``declared``
    says whether the caller named the column of ``ids``.

    Names such as 1, 2, 3 recur from batch to batch, and so do zeros and grades. So names count only
    if nearly all namesakes agree in their values. Row numbers that the caller did not name also
    need a trait that is not coarse. Otherwise only a precise value that occurs once counts.
    """
    has_namesake, agrees = known
    if not agrees.any():
        return agrees
    values = pd.DataFrame(y).map(value_text)
    # Each distinct value has one vote, or many zeros would outvote the values that disagree.
    votes = [
        pd.Series(agrees[rows, target]).groupby(values.to_numpy()[rows, target]).mean()
        for target, rows in enumerate(has_namesake.T)
    ]
    is_coarse = max(map(len, votes)) <= _MOST_LEVELS
    mere_numbers = is_coarse and _count_rows(ids) and not declared
    if np.concatenate(votes).mean() > _AGREEMENT and not mere_numbers:
        return agrees
    precise = values.map(_PRECISE.match).notna()
    return agrees & (precise & ~values.apply(pd.Series.duplicated, keep=False)).to_numpy()


def _count_rows(ids: Any) -> bool:
    """Whether the names are whole numbers that start from 0 or 1."""
    names = [str(name) for name in ids if name]
    return all(name.isdecimal() for name in names) and min(map(int, names)) <= 1


def block_side(places: Ints, n_folds: int = 5) -> int:
    """The side that gives about four blocks a fold, or a smaller one where labels are sparse."""
    side = max(int(np.sqrt(np.prod(np.ptp(places, axis=0) + 1.0) / (4 * n_folds))), 1)
    while side > 1 and len(np.unique(places // side, axis=0)) < 2 * n_folds:
        side //= 2
    return side
