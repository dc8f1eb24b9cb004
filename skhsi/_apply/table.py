"""Predict for each sample in a table of spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.matching import has_data, match_source, note_if_shifted
from skhsi._apply.predictor import Prediction, Predictor, note_negative
from skhsi._apply.scale import Source
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike, check_output
from skhsi._utils.sampling import subsampled
from skhsi._utils.text import plain, spelled_as
from skhsi._utils.typing import Floats, Ints
from skhsi.io import Sheet, SpectralTable, read_table, write_table
from skhsi.io._tables.cells import row_labels
from skhsi.io._tables.join import Join
from skhsi.io._tables.writer import check_table_output

_ROWS_AT_ONCE = 2048
# Say so if training samples had this many times as many scans. An occasional rescan stays below it.
_SCAN_RATIO = 1.5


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
    sets: float | None = None,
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
    sets : float, optional
        For classes, a coverage such as 0.9. It adds ``class_set``, the classes that cannot be ruled
        out at that rate, as in ``oak | pine``, and their number, ``set_size``.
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
    predictor = Predictor(
        model,
        target_names=target_names,
        model_scale=model_scale,
        probabilities=probabilities,
        sets=sets,
    )
    if output is not None:
        check_output(output)
    if traits is not None and not predictor.covariates:
        raise ValueError("`traits` supplies covariates, and this model takes none.")
    scans = read_table(table, **reading)
    join = Join(scans, traits, id, traits_id, id_pattern)
    if output is not None:
        inputs = predictor.files + scans.files + join.files
        check_table_output(output, inputs, overwrite, join.owner.max() + 1)

    matched = MatchedTable(predictor, scans, join, max_gap)
    samples, rows = matched.table, np.flatnonzero(matched.complete)
    values, unlike = matched.predict(rows)
    result = pd.DataFrame(values, samples.columns.index[rows], predictor.names(values.shape[1]))
    if predictor.classes is not None:
        result["class"] = predictor.class_labels[values[:, 0].astype(int)]
    if sets is not None:
        n_classes = len(predictor.class_labels)
        result, inside = result.iloc[:, :-n_classes].copy(), values[:, -n_classes:] > 0
        result["class_set"] = [" | ".join(map(str, predictor.class_labels[own])) for own in inside]
        result["set_size"] = pd.array(inside.sum(axis=1), dtype="Int64")
    total = how_many(len(rows), "spectrum", "spectra")
    note_negative(predictor.count_negative(values), total)
    if unlike is not None:
        result["unlike_training"] = pd.array(unlike, dtype="Int64")
        verb = "is" if 1 in (unlike.sum(), len(unlike)) else "are"
        note(f"{unlike.sum():,} of {total} {verb} unlike the training set.")

    has_own_rows = samples.columns.index.name == "row" and reading.get("bands_in") != "rows"
    if isinstance(table, pd.DataFrame) and id is None and has_own_rows:
        # Take the other columns from the frame itself, so that they keep their types and index.
        not_bands = [str(name) in samples.columns for name in table.columns]
        others = table.iloc[row_labels(table).get_indexer(samples.columns.index), not_bands]
        result = with_predictions(others.set_axis(samples.columns.index), result)
        result = result.set_axis(others.index)
    else:
        result = with_predictions(samples.columns, result)
    result.attrs["shifted"] = matched.is_shifted(rows)
    if output is not None:
        _write(result, samples, output, overwrite)
    return result


def _write(result: pd.DataFrame, samples: SpectralTable, path: PathLike, overwrite: bool) -> None:
    """Write the result with any named index, and with each row's place if nothing else names it."""
    index_names = [name for name in result.index.names if name is not None and name not in result]
    table, places = result.reset_index(index_names), samples.columns.index
    if samples.row_names() is None and places.name not in table:
        table.insert(0, places.name, places)
    write_table(table, path, overwrite=overwrite)


def with_predictions(columns: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """A table's columns followed by the predictions. A column that clashes gets "_measured"."""
    predicted = {plain(name) for name in predictions.columns}
    taken = predicted | {plain(name) for name in columns.columns}

    def renamed(name: str) -> str:
        while plain(name) in taken:
            name += "_measured"
        return name

    kept = columns.rename(columns=lambda name: renamed(name) if plain(name) in predicted else name)
    return pd.concat([kept, predictions.reindex(kept.index)], axis=1).reset_index(drop=True)


class MatchedTable:
    """A table's samples at a model's bands and scale, with their covariates.

    The methods take the positions of some samples.

    Attributes
    ----------
    table : SpectralTable
        It has a row for each sample, in which the scans of that sample are averaged.
    predictor : Predictor
    match : Match
    complete : ndarray of bool
        The samples that have every band that the model needs.
    covariates : DataFrame
    """

    def __init__(
        self, predictor: Predictor, scans: SpectralTable, join: Join, max_gap: float | None = None
    ) -> None:
        if predictor.spatial is not None:
            raise ValueError("This model uses each pixel's surroundings, so it needs an image.")
        if lacking := [name for name in predictor.covariates if not join.has(name)]:
            raise ValueError(
                f"Beside the spectrum, the model takes {listed(lacking)}, which "
                f"{(join.lab or scans).path} does not hold. Add such columns, or join a sheet that "
                "has them with `traits`."
            )
        self.table = table = join.averaged(scans)
        _note_fewer_scans(predictor, len(scans.spectra) / len(table.spectra), str(scans.path))
        self.predictor = predictor.for_bands(table.usable)
        self.match = match_source(self.predictor, Source.of(table), max_gap)
        self._spectra = table.spectra[:, self.match.bands]
        self.complete = has_data(self._spectra)
        if len(incomplete := np.flatnonzero(~self.complete)):
            places = listed(map(table.place, incomplete))
            spectra = how_many(len(incomplete), "spectrum", "spectra")
            note(f"No prediction for {spectra} with gaps or only fill: {places}.")
        columns = {
            name: _covariate(join, name, levels) for name, levels in predictor.covariates.items()
        }
        self.covariates = pd.DataFrame(columns, range(len(self.complete)))

    def spectra(self, rows: Ints) -> Floats:
        """What the model's instrument would have measured."""
        return self.match.for_model(self._spectra[rows])

    def inputs(self, rows: Ints) -> Any:
        """What the model's last step takes."""
        return self.predictor.transform(self.spectra(rows), self.covariates.iloc[rows])

    def observed(self, rows: Ints) -> Floats:
        """The spectra at the model's bands and scale, with no detail restored."""
        return self.match.observed(self._spectra[rows])

    def predict(self, rows: Ints) -> Prediction:
        batches = [
            self.match.predict(self.predictor, self._spectra[batch], self.covariates.iloc[batch])
            for batch in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        ]
        values, unlike = zip(*batches, strict=True)
        all_unlike = np.concatenate(unlike) if self.predictor.marks_unlike else None
        return Prediction(np.concatenate(values), all_unlike)

    def is_shifted(self, rows: Ints) -> bool:
        """Whether these samples as a whole differ from the training set, with a note if so."""
        remedy = (
            "Get reference values for five or more of these samples, and fit again with them as a "
            "further table."
        )
        spectra = self._spectra[subsampled(rows, _ROWS_AT_ONCE)]
        return note_if_shifted(self.predictor, self.match, spectra, str(self.table.path), remedy)


def _note_fewer_scans(predictor: Predictor, per_sample: float, name: str) -> None:
    """Say so if the new samples are means of fewer scans than the training samples were."""
    if (record := predictor.record.training_samples) is None:
        return
    trained = record["scans_per_sample"]
    if trained >= _SCAN_RATIO * per_sample:
        note(
            f"The model was fitted on means of {trained:.2g} scans a sample, and {name} gives "
            f"{per_sample:.2g}. Unless its spectra are means already, they are noisier than the "
            "intervals allow for. `id` or `id_pattern` averages the scans of a sample."
        )


def _covariate(join: Join, name: str, levels: list[str] | None) -> "pd.Series[Any]":
    """The values of one covariate, with its categories spelled as they were in training."""
    values = join.covariate(name, numeric=levels is None)
    if count := values.isna().sum():
        note(f"{name} is empty for {count} of {len(values)} samples, so it has no effect on them.")
    if levels is None:
        return values
    known = {own: spelled_as(own, levels) for own in values.dropna().unique()}
    if new := [own for own in known.values() if own not in levels]:
        note(f"The model has learned no effect for {name} {listed(map(repr, new))}.")
    return values.map(known).astype(object)
