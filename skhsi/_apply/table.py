"""Predict for each row of a table of spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.matched_table import MatchedTable
from skhsi._apply.models import predictor_for
from skhsi._apply.predictor import note_negative
from skhsi._utils.log import how_many, note
from skhsi._utils.outputs import PathLike, check_output
from skhsi._utils.text import plain
from skhsi.io import Sheet, read_table, write_table
from skhsi.io._tables.join import Join
from skhsi.io._tables.writer import check_table_output


def predict_table(
    model: Any,
    table: PathLike | Sequence[PathLike] | pd.DataFrame,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    traits: PathLike | pd.DataFrame | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    probabilities: bool = False,
    target_names: Sequence[str] | None = None,
    model_scale: float | None = None,
    max_gap: float | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Predict from a table, matching bands and scale as :func:`predict_image` does.

    Parameters
    ----------
    model : estimator or path
    table : path or DataFrame
        Whatever :func:`skhsi.io.read_table` takes.
    output : path, optional
        A ``.csv`` or ``.xlsx`` file to write the result to. If no column tells the rows apart, it
        starts with each one's place in the table, such as ``line``.
    overwrite : bool, default=False
        Replace a file that is not an earlier table of skhsi.
    id, id_pattern : str, optional
        Average the scans of each identifier first, as in :func:`skhsi.campaigns.from_table`.
        For instrument files, ``id_pattern`` is enough.
    traits, traits_id : optional
        Likewise a sheet that holds the model's covariates, if the table does not.
    probabilities : bool, default=False
        For classes, add a column such as ``probability_oak`` for each, from 0 to 1.
    target_names, model_scale, max_gap : optional
        As in :func:`predict_image`.
    **reading
        The options of :func:`skhsi.io.read_table`.

    Returns
    -------
    DataFrame
        The table's other columns as text, then the predictions and ``unlike_training``. A column
        named like a prediction gets the ending ``_measured``. A data frame's columns and index
        stay as they are, unless its scans are averaged. ``attrs["shifted"]`` says whether the
        spectra as a batch differ from the training set.
    """
    predictor, inputs = predictor_for(model, None, target_names, model_scale)
    predictor = predictor.with_probabilities(probabilities)
    if output is not None:
        check_output(output)
    if traits is not None and not predictor.covariates:
        raise ValueError("`traits` supplies covariates, and this model takes none.")
    scans = read_table(table, **reading)
    join = Join(scans, traits, id, traits_id, id_pattern)
    if output is not None:
        check_table_output(
            output, inputs + scans.files + join.files, overwrite, join.owner.max() + 1
        )
    matched = MatchedTable(predictor, scans, join, max_gap)
    data, rows = matched.table, np.flatnonzero(matched.whole)
    values, unlike = matched.predict(rows)
    result = pd.DataFrame(values, data.columns.index[rows], predictor.names(values.shape[1]))
    if predictor.classes is not None:
        result["class"] = predictor.labels(values)
    spectra = how_many(len(rows), "spectrum", "spectra")
    note_negative(predictor.count_negative(values), spectra)
    if unlike is not None:
        result["unlike_training"] = pd.array(unlike, dtype="Int64")
        verb = "is" if 1 in (unlike.sum(), len(unlike)) else "are"
        note(f"{unlike.sum():,} of {spectra} {verb} unlike the training set.")
    if isinstance(table, pd.DataFrame) and id is None and reading.get("bands_in") != "rows":
        columns = [str(name) in data.columns for name in table.columns]
        others = table.iloc[-len(data.spectra) :, columns]  # Less any second header.
        result = beside(others.set_axis(data.columns.index), result).set_axis(others.index)
    else:
        result = beside(data.columns, result)
    result.attrs["shifted"] = matched.test_batch(rows)
    if output is not None:
        named = [name for name in result.index.names if name is not None and name not in result]
        saved = result.reset_index(named)
        if data.row_names() is None and (kind := data.columns.index.name) not in saved:
            saved.insert(0, kind, data.columns.index)
        write_table(saved, output, overwrite=overwrite)
    return result


def beside(columns: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """A table's columns, renamed where they clash, and then the predictions."""
    predicted = {plain(name) for name in predictions.columns}
    taken = predicted | {plain(name) for name in columns.columns}

    def renamed(name: str) -> str:
        while plain(name) in taken:
            name += "_measured"
        return name

    kept = columns.rename(columns=lambda name: renamed(name) if plain(name) in predicted else name)
    return pd.concat([kept, predictions.reindex(kept.index)], axis=1).reset_index(drop=True)
