"""Training samples from a table of scans."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhsi._compose.replicates import distinct_rows, linked
from skhsi._spectral.units import describe
from skhsi._utils.log import listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools
from skhsi.campaigns._training.bands import seen_like, usable_bands
from skhsi.campaigns._training.groups import replicates
from skhsi.campaigns._training.limits import limited
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.io import Sheet, SpectralTable
from skhsi.io._tables.join import Join
from skhsi.io._tables.reader import as_table


def from_table(
    scans: PathLike | pd.DataFrame | SpectralTable,
    targets: str | Sequence[str],
    *,
    traits: PathLike | pd.DataFrame | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    group: str | None = None,
    classes: bool | None = None,
    like: Any = None,
    drop_water_bands: bool = False,
    max_samples: int | None = None,
    random_state: int = 0,
) -> TrainingSet:
    """Gather samples from a table or a spectral library, and from a lab's sheet.

    Parameters
    ----------
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`
    targets : str or sequence of str
        Columns of traits, or one of classes.
    traits : path, DataFrame, or the result of :func:`skhsi.io.read_sheet`, optional
        The sheet that holds the targets, if ``scans`` does not.
    id : str, optional
        The column of identifiers. Scans with the same one are averaged.
    traits_id : str, optional
        That column's name in ``traits``, if it is another.
    id_pattern : str, optional
        A regular expression whose match in a scan's name, or first group, is the identifier.
    group : str, optional
        A column of either file, such as the site. Its samples are held out together.
    classes : bool, optional
        Whether a numeric target holds classes. By default it does if it has up to 30 whole
        values, which recur twice on average or count from 0 or 1.
    like : path, DataFrame, or an open scene or table, optional
        Train on its good bands, through their Gaussian response and with its noise added.
    drop_water_bands : bool, default=False
    max_samples : int, optional
        Keep a random part. By default 3,000 for classes, and all for traits.
    random_state : int, default=0
    """
    table = as_table(scans)
    table = replace(table, bands=usable_bands(table, drop_water_bands and like is None))
    join = Join(table, traits, id, traits_id, id_pattern)
    names = [targets] if isinstance(targets, str) else list(targets)
    found = join.targets(names, classes)
    _check_no_gaps(table, found.labelled[join.owner] & table.scanned)
    n_scans = int((found.labelled[join.owner] & table.scanned).sum())
    if id is not None:
        table = table.averaged(id, id_pattern)
    if count := (~found.labelled).sum():
        note(f"Left out {count} samples of {table.path} that have no target value.")
    if len(empty := np.flatnonzero(found.labelled & ~table.scanned)):
        places = listed(map(table.place, empty))
        note(f"Left out {len(empty)} samples of {table.path} that have no spectrum: {places}.")
    rows = np.flatnonzero(found.labelled & table.scanned)
    if not len(rows):
        raise ValueError(f"No sample of {table.path} has both a spectrum and a target value.")
    if n_scans > len(rows):
        note(f"Averaged {n_scans:,} scans into {len(rows):,} samples.")
    X, y = table.spectra[rows].compress(table.bands.good, axis=1), found.y(rows)

    groupings, grouped_by = [distinct_rows(X)[1]], "spectrum"
    own = [table.column(name).name for name in names if table.has(name)]
    if repeated := replicates(table.columns.drop(columns=own).iloc[rows], X, y):
        grouped_by, codes = repeated
        groupings.append(codes)
        note(f"Rows with the same {grouped_by} are taken as replicates, and held out together.")
    if group is not None:
        grouped_by = group
        groupings.append(join.groups(group, rows))
    groups = linked(*groupings)
    alone = groups.max() + 1 == len(rows)
    training = TrainingSet(
        X,
        y,
        table.bands,
        table.files + join.files,
        None if alone else groups,
        None if alone else grouped_by,
        None if join.ids is None else join.ids[rows],
    )
    training = limited(training, max_samples, random_state, table.path)
    return training if like is None else seen_like(training, like, drop_water_bands, random_state)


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
