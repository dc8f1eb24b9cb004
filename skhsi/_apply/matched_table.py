"""A table's samples as a model takes them."""

from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.batch import is_shifted
from skhsi._apply.matching import has_data, match_source
from skhsi._apply.predictor import Prediction, Predictor
from skhsi._apply.source import Source
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.sampling import subsampled
from skhsi._utils.text import spelled_as
from skhsi._utils.typing import Floats, Ints
from skhsi.io import SpectralTable
from skhsi.io._tables.join import Join

_ROWS_AT_ONCE = 2048
_FEWER_SCANS = 1.5  # One scan for two counts, but not the odd rescan.


class MatchedTable:
    """The spectra at the model's bands and scale, with their covariates.

    Attributes
    ----------
    table : SpectralTable
        With a row for each sample.
    predictor : Predictor
    match : Match
    whole : ndarray of bool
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
        self.whole = has_data(self._spectra)
        if len(gappy := np.flatnonzero(~self.whole)):
            places = listed(map(table.place, gappy))
            spectra = how_many(len(gappy), "spectrum", "spectra")
            note(f"No prediction for {spectra} with gaps or only fill: {places}.")
        columns = {name: _covariate(join, name, own) for name, own in predictor.covariates.items()}
        self.covariates = pd.DataFrame(columns, range(len(self.whole)))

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
        values, unlike = zip(
            *(
                self.predictor(
                    self.spectra(some),
                    self.observed(some),
                    self.match.added_variance,
                    self.covariates.iloc[some],
                )
                for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
            ),
            strict=True,
        )
        marks = np.concatenate(unlike) if self.predictor.marks_unlike else None
        return Prediction(np.concatenate(values), marks)

    def test_batch(self, rows: Ints) -> bool:
        """Whether these samples as a whole differ from the training set, with a note if so."""
        remedy = (
            "Get reference values for five or more of these samples, and fit again with them as a "
            "further table."
        )
        spectra = self._spectra[subsampled(rows, _ROWS_AT_ONCE)]
        return is_shifted(self.predictor, self.match, spectra, str(self.table.path), remedy)


def _note_fewer_scans(predictor: Predictor, per_sample: float, name: str) -> None:
    if (record := predictor.training_samples) is None:
        return
    trained = record["scans_per_sample"]
    if trained >= _FEWER_SCANS * per_sample:
        note(
            f"The model was fitted on means of {trained:.2g} scans a sample, and {name} gives "
            f"{per_sample:.2g}. Unless its spectra are means already, they are noisier than the "
            "intervals allow for. `id` or `id_pattern` averages the scans of a sample."
        )


def _covariate(join: Join, name: str, levels: list[str] | None) -> "pd.Series[Any]":
    """A column, with its categories spelled as in training."""
    values = join.covariate(name, numeric=levels is None)
    if count := values.isna().sum():
        note(f"{name} is empty for {count} of {len(values)} samples, so it has no effect on them.")
    if levels is None:
        return values
    known = {own: spelled_as(own, levels) for own in values.dropna().unique()}
    if new := [own for own in known.values() if own not in levels]:
        note(f"The model has learned no effect for {name} {listed(map(repr, new))}.")
    return values.map(known).astype(object)
