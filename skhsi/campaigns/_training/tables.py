"""Training samples from tables of scans."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skhsi._spectral.units import describe
from skhsi._utils.groups import distinct_rows, linked
from skhsi._utils.log import how_many, listed, note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools, Ints
from skhsi.campaigns._training.bands import seen_like, usable_bands
from skhsi.campaigns._training.groups import identifier_column, note_likely_replicates
from skhsi.campaigns._training.limits import DEFAULT_ROWS, limited
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.campaigns._training.sources import source_names, spelled_alike, stacked
from skhsi.io import Sheet, SpectralTable
from skhsi.io._tables.join import Join, Targets
from skhsi.io._tables.reader import as_table, table_sources


@with_notes
def from_table(
    scans: Any,
    targets: str | Sequence[str],
    *,
    traits: PathLike | pd.DataFrame | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    group: str | None = None,
    classes: bool | None = None,
    covariates: str | Sequence[str] = (),
    like: Any = None,
    drop_water_bands: bool = False,
    max_samples: int | None = None,
    random_state: int = 0,
) -> TrainingSet:
    """Gather samples from tables, spectral libraries or instrument files, and from a lab's sheet.

    Parameters
    ----------
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`, or a list of them
        Several are brought to the bands and the scale of the first.
    targets : str or sequence of str
        Columns of traits, or one of classes.
    traits : path, DataFrame, or the result of :func:`skhsi.io.read_sheet`, optional
        The sheet that holds the targets, if ``scans`` does not. Of several tables, it serves those
        that lack them.
    id : str, optional
        The column of identifiers. Scans with the same one are averaged.
    traits_id : str, optional
        That column's name in ``traits``, if it is another.
    id_pattern : str, optional
        A regular expression whose match in a scan's name, or first group, is the identifier.
    group : str, optional
        A column of either file, such as the site. Its samples are held out together. Unless a file
        has such a column, "source" is the table that a sample is from.
    classes : bool, optional
        Whether a numeric target holds classes. By default it does if it has up to 30 whole
        values, which recur twice on average or count from 0 or 1.
    covariates : str or sequence of str, optional
        Columns of either file that the model is to take beside the spectrum. One that mostly holds
        numbers is a quantity, and any other holds categories.
    like : path, DataFrame, or an open scene or table, optional
        Train on its good bands, through their Gaussian response and with its noise added.
    drop_water_bands : bool, default=False
    max_samples : int, optional
        Keep a random part. By default 10,000 for classes, and all for traits.
    random_state : int, default=0
    """
    given = table_sources(scans) if isinstance(scans, list | tuple) else [scans]
    if not (tables := list(map(as_table, given))):
        raise ValueError("No table of scans is given.")
    sources, names, further = source_names(tables), _as_list(targets), _as_list(covariates)
    if both := [name for name in further if plain(name) in map(plain, names)]:
        raise ValueError(f"{both[0]} is a target, so it cannot be one of `covariates` too.")
    complete = [all(map(table.has, names)) for table in tables]
    parts: list[TrainingSet] = []
    labels = []
    for table, source, has_own in zip(tables, sources, complete, strict=True):
        table = replace(table, bands=usable_bands(table, drop_water_bands and like is None))
        lab = None if has_own and not all(complete) else traits
        join = Join(table, lab, id, traits_id, id_pattern)
        found = _targets(join, names, classes, source if len(tables) > 1 else None)
        part, rows = _samples(table, join, found, [*names, *further])
        beside = _covariates(join, further, rows, parts[0].covariates if parts else None)
        parts.append(replace(part, covariates=beside))
        if group is not None:
            by_table = plain(group) == "source" and not join.has(group)
            labels += [source] * len(rows) if by_table else list(join.groups(group, rows))
        classes = found.are_classes
    training = stacked(parts, sources, declared=bool(id or id_pattern))
    groupings: list[Any] = [training.groups, distinct_rows(training.X)[1]]
    grouped_by = training.grouped_by
    if pd.isna(training.ids).all():
        training = replace(training, ids=None)
    if group is not None:
        spelled_alike(sources, group, labels)
        groupings, grouped_by = [*groupings, labels], group
    groups = linked(*groupings)
    if training.has_traits:
        note_likely_replicates(training.X, training.y, groups)
    if groups.max() + 1 == len(groups):
        training = replace(training, groups=None, grouped_by=None)
    else:
        training = replace(training, groups=groups, grouped_by=grouped_by or "spectrum")
    most = max_samples or (None if training.has_traits else DEFAULT_ROWS)
    training = limited(training, most, random_state, Path(" and ".join(sources)))
    return training if like is None else seen_like(training, like, drop_water_bands, random_state)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _targets(join: Join, names: list[str], classes: bool | None, among: str | None) -> Targets:
    """``among`` names one of several tables, which may lack some of the traits."""
    held = join.measured(names)
    if among is None or len(held) in (0, len(names)):
        return join.targets(names, classes)
    note(f"{among} has no values of {listed(name for name in names if name not in held)}.")
    return Targets(join.targets(held, False).values.reindex(columns=names), False)


def _samples(
    table: SpectralTable, join: Join, found: Targets, used: list[str]
) -> tuple[TrainingSet, Ints]:
    """The samples that have a spectrum and a target, at all bands, and which of all they are."""
    counted = found.labelled[join.owner] & table.scanned
    _check_no_gaps(table, counted)
    digests = join.by_owner(table.digests)
    if join.lab is not None and not counted.all() and (spare := table.strange & ~counted).any():
        places = listed(map(table.place, np.flatnonzero(spare)))
        note(f"Like no other scan of {table.path}, as a white reference is, and unused: {places}.")
    table = join.averaged(table)
    if count := (~found.labelled).sum():
        note(f"Left out {how_many(count, 'sample')} of {table.path} without a target value.")
    if len(empty := np.flatnonzero(found.labelled & ~table.scanned)):
        unscanned, places = how_many(len(empty), "sample"), listed(map(table.place, empty))
        note(f"Left out {unscanned} of {table.path} without a spectrum: {places}.")
    rows = np.flatnonzero(found.labelled & table.scanned)
    if not len(rows):
        raise ValueError(f"No sample of {table.path} has both a spectrum and a target value.")
    if counted.sum() > len(rows):
        note(f"Averaged {counted.sum():,} scans into {how_many(len(rows), 'sample')}.")
    X, y = table.spectra[rows], found.y(rows)
    own = [table.column(name).name for name in found.values if table.has(name)]
    others = table.columns.drop(columns=own).iloc[rows]
    grouped_by, groups = identifier_column(others, y) or (None, np.arange(len(X)))
    if grouped_by:
        note(f"Rows with the same {grouped_by} are taken as replicates, and held out together.")
    samples = TrainingSet(
        X,
        y,
        table.bands,
        table.files + join.files,
        linked(groups),
        grouped_by,
        join.names(used)[rows],
        places=np.array(list(map(table.place, rows)), dtype=object),
        digests=digests[rows],
        class_column=used[0] if found.are_classes else None,
    )
    return samples, rows


def _covariates(
    join: Join, names: list[str], rows: Ints, earlier: pd.DataFrame | None
) -> pd.DataFrame | None:
    """The first table settles which of them are numbers."""
    columns = {}
    for name in names:
        numeric = None if earlier is None else earlier[name].dtype == float
        columns[name] = values = join.covariate(name, numeric).iloc[rows].reset_index(drop=True)
        if earlier is None and not values.count():
            raise ValueError(f"No sample has a value of the covariate {name}.")
        if earlier is None:
            kind = "numbers" if values.dtype == float else f"{values.nunique()} categories"
            note(f"The covariate {name} is taken as {kind}.")
    return pd.DataFrame(columns) if names else None


def _check_no_gaps(table: SpectralTable, used: Bools) -> None:
    gaps = np.isnan(table.spectra) & table.bands.good & used[:, None]
    if gaps.any():
        row, band = np.argwhere(gaps)[0]
        known = table.bands.wavelengths
        at = "" if known is None else f" ({describe(known[[band]], table.bands.unit)})"
        raise ValueError(
            f"{table.path}, {table.place(row)}: band {band + 1}{at} is empty or fill. Mend it, "
            "delete the scan, or leave the band out with `bad_bands`."
        )
