"""The targets in a sheet: traits or classes, one row for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.log import listed, note
from skhsi._utils.text import plain
from skhsi._utils.typing import Ints
from skhsi.io._tables.numbers import is_number
from skhsi.io._tables.sheet import Sheet, samples_of

_MOST_CODES = 30


@dataclass(frozen=True)
class Targets:
    """``values`` has a row for each sample, and a column for each target."""

    values: pd.DataFrame
    are_classes: bool

    @property
    def labelled(self) -> Any:
        return self.values.notna().any(axis=1).to_numpy()

    def y(self, samples: Ints) -> Any:
        """A data frame of traits, or an array of classes."""
        chosen = self.values.iloc[samples].reset_index(drop=True)
        return np.array(chosen.iloc[:, 0].tolist()) if self.are_classes else chosen


def read_targets(sheet: Sheet, names: Sequence[str], ids: Any, classes: bool | None) -> Targets:
    """Read the columns, and merge the rows of each identifier. Rows that disagree are an error."""
    if not names:
        columns = listed(sheet.columns.columns, 30) or "there is none"
        raise ValueError(f"Name a column of {sheet.path} to predict with `targets`: {columns}.")
    if len({sheet.column(name).name for name in names}) < len(names):
        raise ValueError(f"A target is named twice: {', '.join(names)}.")
    for name in names:
        if not any(sheet.column(name)):
            raise ValueError(f"{sheet.path}: column {name} has no values.")
    owner = samples_of(ids, len(sheet.columns))
    if classes is None:
        chosen = [name for name in names if not sheet.holds_numbers(name)]
        classes = bool(chosen) or (len(names) == 1 and _are_codes(sheet, names[0], owner))
    else:
        chosen = list(names)
    if classes and len(names) > 1:
        raise ValueError(f"{chosen[0]} holds classes, so it must be the only target.")
    values = (
        pd.DataFrame({names[0]: sheet.classes(names[0])}, dtype=object)
        if classes
        else sheet.traits(names)
    )
    return Targets(merged(sheet, values, owner, ids), classes)


def merged(sheet: Sheet, values: pd.DataFrame, owner: Ints, ids: Any) -> pd.DataFrame:
    """One row for each sample. Its rows may repeat a value or leave it out, but not differ."""
    by_sample = values.groupby(owner)
    conflicts = np.argwhere(by_sample.nunique().to_numpy() > 1)
    if len(conflicts):
        sample, column = conflicts[0]
        name = values.columns[column]
        rows = np.flatnonzero((owner == sample) & values[name].notna().to_numpy())
        cells = [f"{sheet.column(name).iloc[row]} ({sheet.place(row)})" for row in rows]
        others = {ids[np.argmax(owner == other)] for other in conflicts[:, 0]} - {ids[rows[0]]}
        raise ValueError(
            f"{sheet.path} has conflicting values of {name} for {ids[rows[0]]!r}: {listed(cells)}. "
            "Keep one, or their mean."
            + (f" These conflict too: {listed(sorted(others))}." if others else "")
        )
    return by_sample.first().reset_index(drop=True)


def _are_codes(sheet: Sheet, name: str, owner: Ints) -> bool:
    """Few whole numbers are classes if they recur, or if they count from 0 or 1."""
    cells = sheet.column(name)
    if len({plain(cell) for cell in cells if is_number(cell)}) > 2 * _MOST_CODES:
        return False
    try:
        values = sheet.traits([name])[name].groupby(owner).first().dropna()
    except ValueError as error:
        raise ValueError(f"{error} If {name} holds classes, give `classes=True`.") from None
    codes = np.unique(values)
    if (codes % 1).any() or not 2 <= len(codes) <= _MOST_CODES:
        return False
    if len(values) < 2 * len(codes) and not (codes[0] in (0, 1) and (np.diff(codes) == 1).all()):
        note(f"{name} is taken as a trait. If its whole numbers are classes, give `classes=True`.")
        return False
    note(f"{name} is taken as {len(codes)} classes. If it is a quantity, give `classes=False`.")
    return True
