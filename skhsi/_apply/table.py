"""Predict for each row of a table of spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.matching import Match, has_data, match_source
from skhsi._apply.models import predictor_for
from skhsi._apply.predictor import Predictor
from skhsi._apply.source import Source
from skhsi._utils.log import listed, note
from skhsi._utils.outputs import PathLike, check_output
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools
from skhsi.io import SpectralTable, read_table, write_table
from skhsi.io._tables.writer import check_table_output

_ROWS_AT_ONCE = 2048


def predict_table(
    model: Any,
    table: PathLike | pd.DataFrame,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    id: str | None = None,
    id_pattern: str | None = None,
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
    output : path, optional
        A ``.csv`` or ``.xlsx`` file to write the result to.
    overwrite : bool, default=False
        Replace a file that is not an earlier table of skhsi.
    id, id_pattern : str, optional
        Average the scans of each identifier first, as in :func:`skhsi.campaigns.from_table`.
    target_names, model_scale, max_gap : optional
        As in :func:`predict_image`.
    **reading
        The options of :func:`skhsi.io.read_table`.

    Returns
    -------
    DataFrame
        The table's other columns as text, then the predictions and ``unlike_training``. A column
        named like a prediction gets the ending ``_measured``. A data frame's columns and index
        stay as they are, unless its scans are averaged.
    """
    predictor, inputs = predictor_for(model, None, target_names, model_scale)
    if output is not None:
        check_output(output)
    data = read_table(table, **reading)
    if id_pattern and id is None:
        raise ValueError("`id_pattern` needs `id`.")
    data = data if id is None else data.averaged(id, id_pattern)
    if output is not None:
        check_table_output(output, inputs + data.files, overwrite, len(data.spectra))
    predictor = predictor.for_bands(data.usable)
    match, whole = match_table(predictor, data, max_gap)
    spectra = data.spectra[:, match.bands]
    parts = [
        predictor(match.for_model(rows), match.observed(rows), match.added_variance)
        for rows in np.array_split(spectra[whole], whole.sum() // _ROWS_AT_ONCE + 1)
    ]
    values = np.concatenate([part.values for part in parts])
    result = pd.DataFrame(values, data.columns.index[whole], predictor.names(values.shape[1]))
    if predictor.classes is not None:
        labels = predictor.classes[values[:, 0].astype(int)].tolist()
        result["class"] = np.array([predictor.class_names.get(c, c) for c in labels], dtype=object)
    if predictor.marks_unlike:
        unlike = np.concatenate([np.asarray(part.unlike) for part in parts])
        result["unlike_training"] = pd.array(unlike, dtype="Int64")
        note(f"{unlike.sum()} of {len(unlike)} spectra are unlike the training spectra.")
    if isinstance(table, pd.DataFrame) and id is None and reading.get("bands_in") != "rows":
        columns = [str(name) in data.columns for name in table.columns]
        others = table.iloc[-len(data.spectra) :, columns]  # Less any second header.
        result = beside(others.set_axis(data.columns.index), result).set_axis(others.index)
    else:
        result = beside(data.columns, result)
    if output is not None:
        named = [name for name in result.index.names if name is not None and name not in result]
        write_table(result.reset_index(named), output, overwrite=overwrite)
    return result


def match_table(
    predictor: Predictor, table: SpectralTable, max_gap: float | None
) -> tuple[Match, Bools]:
    """How a table's spectra become the model's, and which rows have all that it needs."""
    if predictor.spatial is not None:
        raise ValueError("This model uses each pixel's surroundings, so it needs an image.")
    match = match_source(predictor, Source.of(table), max_gap)
    whole = has_data(table.spectra[:, match.bands])
    if not whole.all():
        places = listed(map(table.place, np.flatnonzero(~whole)))
        note(f"No prediction for {(~whole).sum()} spectra with gaps or only fill: {places}.")
    return match, whole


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
