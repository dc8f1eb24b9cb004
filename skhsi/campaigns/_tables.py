"""Training samples from one or more tables of scans.

Rows are one sample only if an identifier says so. Equal lab values alone never make them one.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.matching import Match, match_each_other
from skhsi._apply.scale import Source, common_scale
from skhsi._spectral.units import describe
from skhsi._utils.groups import distinct_rows, likely_replicates, linked, split_by_value
from skhsi._utils.log import how_many, listed, note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import as_list, plain
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._bands import resampled_like, usable_bands
from skhsi.campaigns._seen import MAX_COARSE_LEVELS, same_sample_in_earlier_table
from skhsi.campaigns._training_set import DEFAULT_ROWS, TrainingSet, within_limits
from skhsi.io import Sheet, SpectralTable
from skhsi.io._reader import as_table, table_sources
from skhsi.io._tables.join import Join, Targets
from skhsi.io._tables.sheet import are_names, error_columns, samples_of

_MIN_IDENTIFIERS = 5  # A column with fewer distinct names is not taken for identifiers.
_IDENTIFIER_HEADING = re.compile(
    r"id|identifier|name|(sample|specimen|leaf|plant|plot)[ _.-]?(id|name|no|nr|number|code)?"
)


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
    std: str | Mapping[str, str] | None = None,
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
        Columns of traits, or one of classes. A trait's cell may be a limit, such as <0.5 or >100.
    traits : path, DataFrame, or the result of :func:`skhsi.io.read_sheet`, optional
        The sheet that holds the targets, if ``scans`` does not. If there are several tables, it is
        joined to those that lack the targets.
    id : str, optional
        The column of identifiers. Scans with the same one are averaged.
    traits_id : str, optional
        That column's name in ``traits``, if it differs.
    id_pattern : str, optional
        A regular expression whose match in a scan's name, or first group, is the identifier.
    group : str, optional
        A column of either file, such as the site. Its samples are held out together. Unless a file
        has such a column, "source" is the table that a sample is from.
    classes : bool, optional
        Whether a numeric target holds classes. By default it does if it has up to 30 distinct whole
        numbers, and those either occur twice on average or count up from 0 or 1.
    std : dict of str, or str, optional
        For each trait with known errors, the column of its standard errors, as in
        ``{"N": "N_sd"}``. It stands beside the trait. Of several tables, some may lack it.
    covariates : str or sequence of str, optional
        Columns of either file that the model is to take beside the spectrum. One that mostly holds
        numbers is a quantity, and any other holds categories.
    like : path, DataFrame, or an open scene or table, optional
        Train on its good bands, through their Gaussian response and with its noise added.
    drop_water_bands : bool, default=False
    max_samples : int, optional
        Train on at most this many random samples. By default 10,000 for classes, and all for
        traits.
    random_state : int, default=0
    """
    given = table_sources(scans) if isinstance(scans, list | tuple) else [scans]
    if not (tables := list(map(as_table, given))):
        raise ValueError("No table of scans is given.")
    sources = _source_names(tables)
    target_names, covariate_names = as_list(targets), as_list(covariates)
    if both := [name for name in covariate_names if plain(name) in map(plain, target_names)]:
        raise ValueError(f"{both[0]} is a target, so it cannot be one of `covariates` too.")
    std = error_columns(std, target_names)
    have_targets = [all(map(table.has, target_names)) for table in tables]
    parts: list[TrainingSet] = []
    group_labels = []
    for table, source, has_targets in zip(tables, sources, have_targets, strict=True):
        table = replace(table, bands=usable_bands(table, drop_water_bands and like is None))
        sheet_is_for_other_tables = has_targets and not all(have_targets)
        join = Join(table, None if sheet_is_for_other_tables else traits, id, traits_id, id_pattern)
        found = _targets(join, target_names, classes, std, source if len(tables) > 1 else None)
        part, rows = _samples(table, join, found, [*target_names, *covariate_names, *std.values()])
        first_covariates = parts[0].covariates if parts else None
        part = replace(part, covariates=_covariates(join, covariate_names, rows, first_covariates))
        parts.append(part)
        if group is not None:
            by_table = plain(group) == "source" and not join.has(group)
            group_labels += [source] * len(rows) if by_table else list(join.groups(group, rows))
        classes = found.are_classes  # The first table decides this for the others.

    training = _concatenate(parts, sources, ids_are_declared=bool(id or id_pattern))
    for trait, column in std.items():
        if training.y_std is None or not training.y_std[trait].any():
            raise ValueError(f"`std` names {column}, but no value of {trait} has an error there.")
    if pd.isna(training.ids).all():
        training = replace(training, ids=None)
    if group is not None:
        _check_spelling(sources, group, group_labels)
    training = _with_final_groups(training, group, group_labels)
    limit = max_samples or (None if training.has_traits else DEFAULT_ROWS)
    training = within_limits(training, limit, random_state, Path(" and ".join(sources)))
    if like is None:
        return training
    return resampled_like(training, like, drop_water_bands, random_state)


def _with_final_groups(training: TrainingSet, group: str | None, labels: list[Any]) -> TrainingSet:
    """Link the samples that are replicates, have equal spectra, or share a label of ``group``."""
    groupings = [training.groups, distinct_rows(training.X)[1]]
    groups = linked(*groupings) if group is None else linked(*groupings, labels)
    if training.has_traits:
        _note_likely_replicates(training.X, training.measured, groups)
    if groups.max() + 1 == len(groups):  # Every sample is a group of its own.
        return replace(training, groups=None, grouped_by=None)
    return replace(training, groups=groups, grouped_by=group or training.grouped_by or "spectrum")


def _targets(
    join: Join, names: list[str], classes: bool | None, std: dict[str, str], source: str | None
) -> Targets:
    """One table's targets. ``source`` names it if it is one of several, and so may lack traits."""
    present = join.measured(names)
    if source is not None and (
        lacking := [own for own in std.values() if not join.measured([own])]
    ):
        note(f"{source} has no {listed(lacking)}, so its values have no stated error.")
        std = {trait: own for trait, own in std.items() if own not in lacking}
    if source is None or len(present) in (0, len(names)):
        return join.targets(names, classes, std)
    note(f"{source} has no values of {listed(name for name in names if name not in present)}.")
    std = {trait: own for trait, own in std.items() if trait in present}
    return join.targets(present, False, std).map(lambda own: own.reindex(columns=names))


def _samples(
    table: SpectralTable, join: Join, found: Targets, used: list[str]
) -> tuple[TrainingSet, Ints]:
    """The samples that have a spectrum and a target, at all the bands, and their positions.

    ``used`` names the columns of targets and covariates, which cannot serve as identifiers.
    """
    counted = found.labelled[join.owner] & table.scanned
    _check_no_gaps(table, counted)
    digests = join.by_owner(table.digests)
    if join.lab is not None and not counted.all() and (strange := table.strange & ~counted).any():
        places = listed(map(table.place, np.flatnonzero(strange)))
        note(
            f"Ignored scans of {table.path} that have no lab value and look like a white "
            f"reference: {places}."
        )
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
    grouped_by, groups = _identifier_column(others, y) or (None, np.arange(len(X)))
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
        **found.stated_of(rows),
    )
    return samples, rows


def _covariates(
    join: Join, names: list[str], rows: Ints, earlier: pd.DataFrame | None
) -> pd.DataFrame | None:
    """One table's covariates. ``earlier`` has the first table's, which decide what are numbers."""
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
            f"{table.path}, {table.place(row)}: band {band + 1}{at} is empty or fill. Correct it, "
            "delete the scan, or leave the band out with `bad_bands`."
        )


def _source_names(tables: Sequence[SpectralTable]) -> list[str]:
    """Each table's path, numbered if it is not unique. Different quantities are an error."""
    stated = [table for table in tables if table.quantity]
    if others := [table for table in stated if table.quantity != stated[0].quantity]:
        raise ValueError(
            f"{stated[0].path} holds {stated[0].quantity}, but {others[0].path} "
            f"{others[0].quantity}."
        )
    names = [str(table.path) for table in tables]
    return [f"{name} {i}" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def _concatenate(
    parts: Sequence[TrainingSet], names: Sequence[str], ids_are_declared: bool
) -> TrainingSet:
    """The samples of all the tables, on the good bands and the scale of the first.

    Each part's ``X`` still has all of its table's bands.
    """
    sources = [Source(name, part.bands, part.X) for name, part in zip(names, parts, strict=True)]
    remedy = "Give that table first, to train on its bands, or cut all to the range they share."
    bands, matrices = match_each_other(sources, remedy)
    matches = [Match.of(matrix, bands.good) for matrix in matrices]
    first, *others = (
        source._replace(sample=match.observed(source.sample.take(match.bands, axis=1)))
        for source, match in zip(sources, matches, strict=True)
    )
    X = np.vstack([first.sample, *(other.sample * common_scale(first, other) for other in others)])
    files = list(dict.fromkeys(file for part in parts for file in part.files))
    if not others:
        return replace(parts[0], X=X, files=files)

    def joined(field: str) -> Any:
        values = [getattr(part, field) for part in parts]
        if isinstance(values[0], pd.DataFrame):
            return pd.concat(values, ignore_index=True)
        return None if values[0] is None else np.concatenate(values)

    def stated(field: str) -> pd.DataFrame | None:
        """Errors or censoring, with zeros for a table that states none."""
        if all(getattr(part, field) is None for part in parts):
            return None
        tables = [part.stated.get(field, part.y * 0) for part in parts]
        return pd.concat(tables, ignore_index=True).fillna(0)

    y, covariates = joined("y"), joined("covariates")
    if not parts[0].has_traits:
        _check_spelling(names, "of classes", y)
    if covariates is not None:
        for name, cells in covariates.select_dtypes(object).items():
            _check_spelling(names, name, cells)
    sizes = [len(part.X) for part in parts]
    within_tables = joined("groups") + np.repeat(np.cumsum(sizes) - sizes, sizes)
    across_tables = same_sample_in_earlier_table(parts, ids_are_declared)
    return TrainingSet(
        X,
        y,
        bands,
        files,
        groups=linked(within_tables, *across_tables.T),
        grouped_by=next(filter(None, (part.grouped_by for part in parts)), "sample"),
        ids=joined("ids"),
        covariates=covariates,
        sources=np.repeat(np.array(names, dtype=object), sizes),
        places=joined("places"),
        digests=joined("digests"),
        class_column=parts[0].class_column,
        y_std=stated("y_std"),
        censored=stated("censored"),
    )


def _check_spelling(tables: Sequence[str], column: str, labels: Any) -> None:
    """Refuse labels that differ between the tables only in spelling, as within one table."""
    cells = pd.Series(labels, dtype=object, name=column).fillna("").map(str)
    Sheet(Path(" and ".join(tables)), cells.to_frame(), None, None).identifiers(column)


def _identifier_column(columns: pd.DataFrame, y: Any) -> tuple[str, Ints] | None:
    """Find a column that names the sample of each replicate scan, and number those samples.

    In such a column names recur, always with the same targets. But so do the names of treatments or
    grades, which only name the levels of a coarse trait. So one of these must hold too:

    - the column has at least twice as many names as the targets have levels;
    - the targets are traits that are not coarse;
    - the targets are traits, and the column has a heading such as "sample id".

    Of several such columns, this takes the one with the fewest samples.
    """
    has_traits = isinstance(y, pd.DataFrame)
    levels = pd.DataFrame(y).reset_index(drop=True)
    levels = levels.apply(_levels) if has_traits else levels
    n_levels, found = len(levels.drop_duplicates()), []
    for name, cells in columns.items():
        samples = samples_of(cells.mask(cells == "").to_numpy(), len(cells))
        n_names = samples.max() + 1
        if not (_MIN_IDENTIFIERS <= n_names < len(samples) and are_names(cells[cells != ""])):
            continue
        has_identifier_heading = _IDENTIFIER_HEADING.fullmatch(plain(name))
        may_name_samples = n_names >= 2 * n_levels or (
            has_traits and (n_levels > MAX_COARSE_LEVELS or has_identifier_heading)
        )
        if may_name_samples and levels.groupby(samples).nunique().max(axis=None) <= 1:
            found.append((str(name), samples))
    return min(found, key=lambda pair: pair[1].max(), default=None)


def _levels(values: "pd.Series[float]") -> "pd.Series[float]":
    """Number a trait's distinct values. Values that differ only by rounding get the same number."""
    codes = split_by_value(np.zeros(len(values), np.intp), values.to_numpy(float)[:, None])
    return pd.Series(codes).where(values.notna())


def _note_likely_replicates(X: Floats, y: pd.DataFrame, groups: Ints) -> None:
    """Say so if many rows look like scans of the same samples, but are not grouped together."""
    likely = likely_replicates(X, y.to_numpy())
    if linked(groups, likely).max() + 1 <= 0.9 * (groups.max() + 1):
        note(
            f"The {len(X):,} rows look like replicate scans of {likely.max() + 1:,} samples: rows "
            "with equal values have similar spectra. They count as separate samples, so scores may "
            "be optimistic. If they are replicates, name the column of their sample with `id` to "
            "average them, or with `group` to hold them out together."
        )
