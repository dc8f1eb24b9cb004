"""Join the results from a lab to scans or plots, by identifier."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.typing import Ints
from skhsi.io._tables.sheet import Sheet, read_sheet, samples_of
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
from skhsi.io._tables.targets import Targets, merged, read_targets

_NAMED = 50


class Join:
    """A file of scans or plots, and the sheet that holds their targets, which may be itself.

    Attributes
    ----------
    owner : ndarray of shape (n_rows,)
        The sample that each row of the file belongs to.
    ids : ndarray of shape (n_samples,) or None
    """

    def __init__(
        self,
        table: Sheet,
        lab: PathLike | pd.DataFrame | Sheet | None,
        id: str | None,
        lab_id: str | None = None,
        pattern: str | None = None,
    ) -> None:
        unheaded = isinstance(table, SpectralTable) and table.is_unheaded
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
            self._partner = _partners(table.path, self.ids, self.lab, self._lab_ids)

    def targets(self, names: Sequence[str], classes: bool | None) -> Targets:
        """The targets of each sample, missing for one without a partner."""
        if self.lab is None:
            return read_targets(self._table, names, self._row_ids, classes)
        found = read_targets(self.lab, names, self._lab_ids, classes)
        values = found.values.reindex(self._partner).reset_index(drop=True)
        return replace(found, values=values)

    def has(self, name: str) -> bool:
        """Whether either file has this column."""
        return self._holder(name).has(name)

    def measured(self, names: Sequence[str]) -> list[str]:
        """Those of these targets that have a column with any value."""
        sheet = self.lab or self._table
        return [name for name in names if sheet.has(name) and any(sheet.column(name))]

    def names(self, without: Sequence[str]) -> NDArray[Any]:
        """The identifiers, or else what another column calls each row. None where nothing does."""
        found = self._table.row_names(without) if self.ids is None else self.ids
        return np.full(len(self.owner), None) if found is None else found

    def groups(self, name: str, wanted: Ints) -> NDArray[Any]:
        """The wanted samples' cells in a column of either file. Each must have a value."""
        sheet = self._holder(name)
        values = self._by_sample(sheet, name, sheet.identifiers(name)).iloc[wanted]
        if values.isna().any():
            sample, owner = values.isna().idxmax(), self.owner
            if sheet is self.lab:
                sample, owner = self._partner[sample], samples_of(self._lab_ids, len(self._lab_ids))
            place = sheet.place(int(np.argmax(owner == sample)))
            raise ValueError(f"{sheet.path}, {place} has no {name}, so it is in no group. Fill it.")
        return values.to_numpy(object)

    def covariate(self, name: str, numeric: bool | None = None) -> "pd.Series[Any]":
        """Each sample's number or category, by default whichever most of the cells hold."""
        sheet = self._holder(name)
        return self._by_sample(sheet, name, sheet.covariate(name, numeric))

    def by_owner(self, values: NDArray[Any]) -> NDArray[Any]:
        """For each sample, a list of its rows' values."""
        return pd.Series(values.tolist(), dtype=object).groupby(self.owner).agg(list).to_numpy()

    def averaged(self, scans: SpectralTable) -> SpectralTable:
        """The file's scans, with a row for each sample."""
        return scans if self._id is None else scans.averaged(self._id, self._pattern)

    def _holder(self, name: str) -> Sheet:
        return self._table if self.lab is None or self._table.has(name) else self.lab

    def _by_sample(self, sheet: Sheet, name: str, cells: NDArray[Any]) -> "pd.Series[Any]":
        ids = self._row_ids if sheet is self._table else self._lab_ids
        column = pd.DataFrame({name: cells}, dtype=cells.dtype)
        values = merged(sheet, column, samples_of(ids, len(cells)), ids)[name]
        return (
            values if sheet is self._table else values.reindex(self._partner).reset_index(drop=True)
        )

    @property
    def files(self) -> list[Path]:
        return [] if self.lab is None else [self.lab.path]


def _partners(source: Path, ids: Any, lab: Sheet, lab_ids: Any) -> Ints:
    """For each identifier, its sample in the lab's sheet, or -1."""
    theirs = dict(zip(lab_ids, samples_of(lab_ids, len(lab_ids)).tolist(), strict=True))
    theirs.pop(None, None)
    ours = [name for name in ids if name]
    pairs = {name: name for name in ours if name in theirs}
    # A spreadsheet turns 007 into 7. That is followed only where it can mean nothing else.
    own_count, their_count = Counter(map(_loose, ours)), Counter(map(_loose, theirs))
    alike = {_loose(name): name for name in theirs}
    loose = {
        name: alike[key]
        for name in ours
        if name not in pairs and own_count[key := _loose(name)] == their_count[key] == 1
    }
    if not (pairs := pairs | loose):
        raise ValueError(
            f"No identifier of {source} ({listed(ours, 3)}) is in {lab.path} ({listed(theirs, 3)})."
            " If only a part of each name is the identifier, give `id_pattern`."
        )
    if loose:
        spelled = listed((f"{a} = {b}" for a, b in loose.items()), 5)
        note(f"Joined {how_many(len(loose), 'identifier')} despite case or zeros: {spelled}.")
    joined = set(pairs.values())
    for here, there, lone in (
        (source, lab.path, [name for name in ours if name not in pairs]),
        (lab.path, source, [name for name in theirs if name not in joined]),
    ):
        if lone:
            note(f"In {here} but not in {there} ({len(lone)}): {listed(lone, _NAMED)}.")
    if len(unnamed := np.flatnonzero(pd.isna(lab_ids))):
        note(f"Without an identifier in {lab.path}: {listed(map(lab.place, unnamed))}.")
    return np.array([theirs[pairs[name]] if name in pairs else -1 for name in ids], dtype=np.intp)


def _loose(name: str) -> str:
    return re.sub(r"^0*(\d+?)(\.0)?$", r"\1", plain(name))
