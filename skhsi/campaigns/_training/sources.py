"""The samples of several tables as one training set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.scale import common_scale
from skhsi._apply.source import Source
from skhsi._training_record import named_values
from skhsi._utils.groups import linked
from skhsi._utils.typing import Ints
from skhsi.campaigns._training.groups import recognised
from skhsi.campaigns._training.samples import TrainingSet, labels_of
from skhsi.io import Sheet, SpectralTable
from skhsi.io._bands import Spectra, on_common_bands

_LEAST_COVERED = 0.5  # Of the first table's bands. Losing more is likely not meant.


def source_names(tables: Sequence[SpectralTable]) -> list[str]:
    """Each table's path, with its number where two have the same, as data frames do."""
    said = [table for table in tables if table.quantity]
    if odd := [table for table in said if table.quantity != said[0].quantity]:
        raise ValueError(
            f"{said[0].path} holds {said[0].quantity}, but {odd[0].path} {odd[0].quantity}."
        )
    names = [str(table.path) for table in tables]
    return [f"{name} {i}" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def stacked(parts: Sequence[TrainingSet], names: Sequence[str], declared: bool) -> TrainingSet:
    """On the bands and the scale of the first. Each part's ``X`` has all of its bands.

    ``declared`` says whether the caller named the column of identifiers.
    """
    spectra = [Spectra(name, part.bands, part.X) for name, part in zip(names, parts, strict=True)]
    remedy = "Give that table first, to train on its bands, or cut all to the range they share."
    bands, matched = on_common_bands(spectra, _LEAST_COVERED, remedy)
    matched = [X.compress(bands.good, axis=1) for X in matched]
    first, *others = (
        Source(own.name, own.bands, X) for own, X in zip(spectra, matched, strict=True)
    )
    X = np.vstack([first.sample, *(other.sample * common_scale(first, other) for other in others)])
    files = list(dict.fromkeys(file for part in parts for file in part.files))
    if not others:
        return replace(parts[0], X=X, files=files)

    def joined(field: str) -> Any:
        own = [getattr(part, field) for part in parts]
        if isinstance(own[0], pd.DataFrame):
            return pd.concat(own, ignore_index=True)
        return None if own[0] is None else np.concatenate(own)

    y, covariates = joined("y"), joined("covariates")
    if not parts[0].has_traits:
        spelled_alike(names, "of classes", y)
    for name, cells in [] if covariates is None else covariates.select_dtypes(object).items():
        spelled_alike(names, name, cells)
    sizes = [len(part.X) for part in parts]
    within = joined("groups") + np.repeat(np.cumsum(sizes) - sizes, sizes)
    return TrainingSet(
        X,
        y,
        bands,
        files,
        linked(within, *_across_tables(parts, declared).T),
        next(filter(None, (part.grouped_by for part in parts)), "sample"),
        joined("ids"),
        covariates=covariates,
        sources=np.repeat(np.array(names, dtype=object), sizes),
        places=joined("places"),
        digests=joined("digests"),
        class_column=parts[0].class_column,
    )


def _across_tables(parts: Sequence[TrainingSet], declared: bool) -> Ints:
    """By [row, target]: the row of an earlier table that is the same sample, or else its own."""
    earlier: dict[str, int] = {}  # The first row with each text.
    links, start = [], 0
    for part in parts:
        texts, rows = named_values(part.ids, labels_of(part.y)), start + np.arange(len(part.X))
        first = np.reshape([earlier.get(text, -1) for text in texts.flat], texts.shape)
        same = recognised(part.ids, part.y, first >= 0, declared)
        links.append(np.where(same, first[1], rows[:, None]))
        for (_, row, _), text in np.ndenumerate(texts):
            if text is not None:
                earlier.setdefault(text, start + row)
        start += len(rows)
    return np.vstack(links)


def spelled_alike(tables: Sequence[str], column: str, labels: Any) -> None:
    """Refuse labels that the tables spell differently, as one table's would be."""
    cells = pd.Series(labels, dtype=object, name=column).fillna("").map(str)
    Sheet(Path(" and ".join(tables)), cells.to_frame(), None, None).identifiers(column)
