"""The traits or classes of each sample, from the file of scans or plots, or from a lab's sheet.

A "sample" is all the rows of a file that share an identifier, such as the replicate scans of one
leaf. A row without an identifier is a sample of its own.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.typing import Ints
from skhsi.io._tables.numbers import is_number
from skhsi.io._tables.sheet import Sheet, error_columns, read_sheet, samples_of
from skhsi.io._tables.spectral_table import NAMES, SpectralTable

# A column with more distinct whole numbers than this is a trait, and not the codes of classes.
_MAX_CLASS_CODES = 30


@dataclass(frozen=True)
class Targets:
    """Traits or classes. ``values`` has a row for each sample, and a column for each target.

    ``stated`` holds ``y_std`` and ``censored`` in the same shape, as far as the lab gives them.
    """

    values: pd.DataFrame
    are_classes: bool
    stated: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def labelled(self) -> Any:
        """Which samples have a value for at least one target."""
        return self.values.notna().any(axis=1).to_numpy()

    def y(self, samples: Ints) -> Any:
        """The targets of these samples: a data frame of traits, or an array of classes."""
        chosen = self.values.iloc[samples].reset_index(drop=True)
        return np.array(chosen.iloc[:, 0].tolist()) if self.are_classes else chosen

    def stated_of(self, samples: Ints) -> dict[str, Any]:
        """The rows of ``stated`` for these samples."""
        return {key: own.iloc[samples].reset_index(drop=True) for key, own in self.stated.items()}

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Targets":
        """The targets with the same change to the rows or columns of each of their tables."""
        stated = {key: change(own).fillna(0) for key, own in self.stated.items()}
        return replace(self, values=change(self.values), stated=stated)


def _read_targets(
    sheet: Sheet, names: Sequence[str], ids: Any, classes: bool | None, std: Mapping[str, str]
) -> Targets:
    """Read the named columns, and merge the rows of each sample.

    If ``classes`` is None, text and whole numbers that look like codes are taken as classes.
    """
    if not names:
        columns = listed(sheet.columns.columns, 30) or "there is none"
        raise ValueError(f"Name a column of {sheet.path} to predict with `targets`: {columns}.")
    if len({sheet.column(name).name for name in names}) < len(names):
        raise ValueError(f"A target is named twice: {', '.join(names)}.")
    for name in names:
        if not any(sheet.column(name)):
            raise ValueError(f"{sheet.path}: column {name} has no values.")
    owner = samples_of(ids, len(sheet.columns))
    chosen = [name for name in names if classes or not sheet.holds_numbers(name)]
    if classes is None:
        may_be_codes = len(names) == 1 and not std
        classes = bool(chosen) or (may_be_codes and _are_class_codes(sheet, names[0], owner))
    if classes and len(names) > 1:
        raise ValueError(f"{chosen[0]} holds classes, so it must be the only target.")
    if classes and std:
        raise ValueError(f"{chosen[0]} holds classes, so `std` does not apply.")
    if classes:
        labels = pd.DataFrame({names[0]: sheet.classes(names[0])}, dtype=object)
        return Targets(_merged(sheet, labels, owner, ids), True)
    read = sheet.lab_values(names, std)
    values, stated = _merged(sheet, read["y"], owner, ids), {}
    if std:
        errors = read["y_std"].where(read["y"].notna())
        by_column = {std[trait]: errors[trait] for trait in std}
        _merged(sheet, pd.DataFrame(by_column), owner, ids)  # Refuses errors that conflict.
        stated["y_std"] = errors.groupby(owner).first().fillna(0).reset_index(drop=True)
    if "censored" in read:
        sides = _merged(sheet, read["censored"].where(read["y"].notna()), owner, ids)
        stated["censored"] = sides = sides.fillna(0)
        each = listed(f"{n:,} of {name}" for name, n in (sides != 0).sum().items() if n)
        note(f"Values with < or > in {sheet.path} are taken as limits (censored): {each}.")
    return Targets(values, False, stated)


def _merged(sheet: Sheet, values: pd.DataFrame, owner: Ints, ids: Any) -> pd.DataFrame:
    """Merge each sample's rows into one. They may repeat a value or omit it, but not disagree."""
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


def _are_class_codes(sheet: Sheet, name: str, owner: Ints) -> bool:
    """Whether a column of numbers holds the codes of classes.

    It does if it has only a few distinct whole numbers, and they either occur twice on average or
    count up from 0 or 1.
    """
    cells = sheet.column(name)
    if len({plain(cell) for cell in cells if is_number(cell)}) > 2 * _MAX_CLASS_CODES:
        return False
    try:
        read = sheet.lab_values(name)
    except ValueError as error:
        raise ValueError(f"{error} If {name} holds classes, give `classes=True`.") from None
    values = read["y"][name].groupby(owner).first().dropna()
    codes = np.unique(values)
    if "censored" in read or (codes % 1).any() or not 2 <= len(codes) <= _MAX_CLASS_CODES:
        return False
    if len(values) < 2 * len(codes) and not (codes[0] in (0, 1) and (np.diff(codes) == 1).all()):
        note(f"{name} is taken as a trait. If its whole numbers are classes, give `classes=True`.")
        return False
    note(f"{name} is taken as {len(codes)} classes. If it is a quantity, give `classes=False`.")
    return True


class Join:
    """A file of scans or plots, joined by identifier to a lab's sheet if there is one.

    ``id`` and ``lab_id`` name the columns of identifiers in the two. ``pattern`` is a regular
    expression that picks the identifier out of each cell in the column ``id``.

    Attributes
    ----------
    owner : ndarray of shape (n_rows,)
        The sample that each row of the file belongs to.
    ids : ndarray of shape (n_samples,) or None
        Each sample's identifier.
    lab : Sheet or None
    """

    def __init__(
        self,
        table: Sheet,
        lab: PathLike | pd.DataFrame | Sheet | None,
        id: str | None,
        lab_id: str | None = None,
        pattern: str | None = None,
    ) -> None:
        unheaded = isinstance(table, SpectralTable) and table.names_lack_heading
        if id is None and lab is None and pattern and unheaded:
            id = NAMES
        if id is None and (lab is not None or pattern):
            raise ValueError(
                f"Name the column that identifies the samples of {table.path} with `id`."
            )
        self._table, self._id, self._pattern = table, id, pattern
        self._row_ids = None if id is None else table.identifiers(id, pattern)
        self.owner = samples_of(self._row_ids, len(table.columns))
        first = np.unique(self.owner, return_index=True)[1]
        self.ids = None if self._row_ids is None else self._row_ids[first]
        self.lab = None
        if lab is not None and id is not None:
            self.lab = lab if isinstance(lab, Sheet) else read_sheet(lab, lab_id or id)
            self._lab_ids = self.lab.identifiers(lab_id or id)
            self._lab_sample = _lab_samples(table.path, self.ids, self.lab, self._lab_ids)

    def targets(self, names: Sequence[str], classes: bool | None, std: Any = None) -> Targets:
        """The targets of each sample. They are missing for a sample that is not in the sheet."""
        std = error_columns(std, names)
        if self.lab is None:
            return _read_targets(self._table, names, self._row_ids, classes, std)
        found = _read_targets(self.lab, names, self._lab_ids, classes, std)
        return found.map(lambda own: own.reindex(self._lab_sample).reset_index(drop=True))

    def has(self, name: str) -> bool:
        """Whether either file has this column."""
        return self._sheet_with(name).has(name)

    def measured(self, names: Sequence[str]) -> list[str]:
        """Those of these targets that have a column with any value."""
        sheet = self.lab or self._table
        return [name for name in names if sheet.has(name) and any(sheet.column(name))]

    def names(self, without: Sequence[str]) -> NDArray[Any]:
        """A name for each sample: its identifier, or else its cell in a column of unique names.

        The columns ``without`` are not considered. If there is no such column, the names are None.
        """
        found = self._table.row_names(without) if self.ids is None else self.ids
        return np.full(len(self.owner), None) if found is None else found

    def groups(self, name: str, wanted: Ints) -> NDArray[Any]:
        """The wanted samples' cells in a column of either file. Each must have a value."""
        sheet = self._sheet_with(name)
        values = self._by_sample(sheet, name, sheet.identifiers(name)).iloc[wanted]
        if values.isna().any():
            sample, owner = values.isna().idxmax(), self.owner
            if sheet is self.lab:
                sample, owner = (
                    self._lab_sample[sample],
                    samples_of(self._lab_ids, len(self._lab_ids)),
                )
            place = sheet.place(int(np.argmax(owner == sample)))
            raise ValueError(f"{sheet.path}, {place} has no {name}, so it is in no group. Fill it.")
        return values.to_numpy(object)

    def covariate(self, name: str, numeric: bool | None = None) -> "pd.Series[Any]":
        """Each sample's number or category, by default whichever most of the cells hold."""
        sheet = self._sheet_with(name)
        return self._by_sample(sheet, name, sheet.covariate(name, numeric))

    def by_owner(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each sample, a list of its rows' values."""
        return pd.Series(values.tolist(), dtype=object).groupby(self.owner).agg(list).to_numpy()

    def averaged(self, scans: SpectralTable) -> SpectralTable:
        """The file's scans, with a row for each sample."""
        return scans if self._id is None else scans.averaged(self._id, self._pattern)

    def _sheet_with(self, name: str) -> Sheet:
        """Where to look for a column: in the file of scans if it is there, or in the lab's."""
        return self._table if self.lab is None or self._table.has(name) else self.lab

    def _by_sample(self, sheet: Sheet, name: str, cells: NDArray[Any]) -> "pd.Series[Any]":
        ids = self._row_ids if sheet is self._table else self._lab_ids
        column = pd.DataFrame({name: cells}, dtype=cells.dtype)
        values = _merged(sheet, column, samples_of(ids, len(cells)), ids)[name]
        return (
            values
            if sheet is self._table
            else values.reindex(self._lab_sample).reset_index(drop=True)
        )

    @property
    def files(self) -> list[Path]:
        return [] if self.lab is None else [self.lab.path]


def _lab_samples(source: Path, ids: Any, lab: Sheet, lab_ids: Any) -> Ints:
    """For each identifier, the number of its sample in the lab's sheet, or −1 if it has none."""
    theirs = dict(zip(lab_ids, samples_of(lab_ids, len(lab_ids)).tolist(), strict=True))
    theirs.pop(None, None)
    ours = [name for name in ids if name]
    pairs = {name: name for name in ours if name in theirs}
    # A spreadsheet turns 007 into 7. So also match identifiers that differ only in leading zeros or
    # letter case, provided that the match is unique in both files.
    own_count, their_count = Counter(map(_normalised, ours)), Counter(map(_normalised, theirs))
    alike = {_normalised(name): name for name in theirs}
    loose = {
        name: alike[key]
        for name in ours
        if name not in pairs and own_count[key := _normalised(name)] == their_count[key] == 1
    }
    if not (pairs := pairs | loose):
        raise ValueError(
            f"No identifier of {source} ({listed(ours, 3)}) is in {lab.path} ({listed(theirs, 3)})."
            " If only a part of each name is the identifier, give `id_pattern`."
        )
    if loose:
        spelled = listed((f"{a} = {b}" for a, b in loose.items()), 5)
        count = how_many(len(loose), "identifier")
        note(f"Joined {count} despite differences in letter case or zeros: {spelled}.")
    joined = set(pairs.values())
    for here, there, unmatched in (
        (source, lab.path, [name for name in ours if name not in pairs]),
        (lab.path, source, [name for name in theirs if name not in joined]),
    ):
        if unmatched:
            names = listed(unmatched)
            note(f"In {here} but not in {there} ({len(unmatched)}): {names}.")
    if len(unnamed := np.flatnonzero(pd.isna(lab_ids))):
        places = listed(map(lab.place, unnamed))
        note(f"Ignored the rows without an identifier in {lab.path}: {places}.")
    return np.array([theirs[pairs[name]] if name in pairs else -1 for name in ids], dtype=np.intp)


def _normalised(name: str) -> str:
    """An identifier in lower case and, if it is a number, without leading zeros or a final .0."""
    return re.sub(r"^0*(\d+?)(\.0)?$", r"\1", plain(name))
