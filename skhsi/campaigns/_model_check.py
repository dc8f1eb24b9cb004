"""Validate a model on a table of samples with known values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from skhsi._apply.predictor import Predictor, checksum
from skhsi._apply.table import MatchedTable
from skhsi._spectral.suspects import Suspect, ranked, screen_scans, suspect_scans
from skhsi._training_record import support_spectra
from skhsi._utils.log import how_many, listed, note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import as_list, plain, spelled_as
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import label_text
from skhsi.campaigns._scores import (
    COVERAGE,
    REACH,
    Evaluation,
    class_predictions,
    evaluation_of,
    is_on_stated_side,
    trait_predictions,
    uncertainty_columns,
)
from skhsi.campaigns._seen import samples_trained_on
from skhsi.campaigns._training_set import TrainingSet, suspect_table
from skhsi.io import Bands, Sheet, SpectralTable
from skhsi.io._reader import as_table
from skhsi.io._tables.join import Join, Targets

_SUSPECT_SCORE, _GROSS_SCORE = 3.5, 8.0  # Standard deviations, as in a fit.
_MIN_VALUES = 8  # Fewer errors than this cannot show what size is usual.


@with_notes
def check_model(
    model: Any,
    scans: Any,
    targets: str | Sequence[str] = (),
    *,
    traits: PathLike | pd.DataFrame | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    std: str | Mapping[str, str] | None = None,
    model_scale: float | None = None,
    max_gap: float | None = None,
) -> Evaluation:
    """Score a model on samples with known values, leaving out those that it was trained on.

    Parameters
    ----------
    model : estimator or path
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`
        Matched to the model's bands and scale.
    targets : str or sequence of str, optional
        The columns that hold the known values. By default, those named like the model's traits or
        its classes' column. A model of one trait may be checked against a column of any name.
    traits, id, traits_id, id_pattern, std : optional
        As in :func:`from_table`.
    model_scale, max_gap : optional
        As in :func:`skhsi.predict_image`.
    """
    predictor = Predictor(model, model_scale=model_scale)
    table = as_table(scans)
    join = Join(table, traits, id, traits_id, id_pattern)
    matched = MatchedTable(predictor, table, join, max_gap)
    predictor, given = matched.predictor, as_list(targets)
    if predictor.classes is None:
        names = predictor.trait_names(predictor.n_columns(len(matched.match.bands)))
        columns = _trait_columns(join, names, given, table)
        found = join.targets(list(columns), False, std).map(lambda own: own.rename(columns=columns))
    elif std:
        raise ValueError("The model predicts classes, so `std` does not apply.")
    else:
        found = _classes(join, predictor, given, table)
    rows = np.flatnonzero(found.labelled & matched.complete)
    if not len(rows):
        raise ValueError(f"No sample of {table.path} has both a spectrum and a known value.")
    samples = _samples(matched, table, join, found, rows, [*given, *found.values])
    seen = samples_trained_on(predictor, samples, matched.observed(rows), bool(id or id_pattern))
    if seen.all():
        raise ValueError(
            f"The model was trained on every sample of {table.path}, so they say nothing of its "
            "accuracy. Use other samples, or skhsi evaluate."
        )
    if seen.any():
        known = listed(samples.names["id"][seen])
        note(
            f"Left out {seen.sum()} of {len(seen)} samples that the model was trained on: {known}."
        )
    samples, rows = samples.take(np.flatnonzero(~seen)), rows[~seen]
    values, unlike = matched.predict(rows)
    train = _support_as_training_set(predictor, samples)
    suspects = suspect_scans(screen_scans(samples.X, None if samples.has_traits else samples.y))
    if samples.has_traits:
        tasks = [names.index(name) for name in samples.y]
        tables = [own[:, tasks] for own in _with_interval(matched, rows, values, len(names))]
        predictions = trait_predictions(samples, tables, train, 0)
        suspects += _suspect_values(predictions)
    else:
        predicted = np.asarray(predictor.classes)[values[:, 0].astype(int)]
        predictions = class_predictions(samples, predicted, train, 0)
        if samples.y.dtype.kind == "U":  # A class that the model lacks may be text among numbers.
            predictions = predictions.map(str)
            samples = replace(
                samples, class_names={str(c): n for c, n in samples.class_names.items()}
            )
    if not samples.has_traits:
        own = uncertainty_columns(predictor.final, matched.inputs(rows), samples.y)
        predictions = predictions.assign(**own)
    if unlike is not None:
        predictions["unlike_training"] = unlike[predictions.index].astype(int)
    method = {
        "test": "validation on samples that the model was not trained on",
        "left out": f"{how_many(seen.sum(), 'sample')} of its training set",
        "model": predictor.description,
    }
    for file in predictor.files:
        method["model file"] = f"{file}, SHA-256 {checksum(file)}"
    if unlike is not None:
        method["unlike the training set"] = f"{unlike.sum()} of {len(unlike)} samples"
        shifted = matched.is_shifted(rows)
        method["as a batch"] = "shifted from the training set" if shifted else "no shift found"
    result = evaluation_of(predictions, samples, suspect_table(ranked(suspects), samples.names))
    return replace(result, model=predictor.model, method=method)


def _trait_columns(
    join: Join, names: list[str], given: list[str], table: SpectralTable
) -> dict[str, str]:
    """For each column of known values, the name of the model's trait that it holds."""
    if len(given) == len(names) == 1:
        return {given[0]: names[0]}
    columns = {name: spelled_as(name, names) for name in given or join.measured(names)}
    if strange := [name for name, trait in columns.items() if trait not in names]:
        raise ValueError(f"The model does not predict {listed(strange)}, only {listed(names, 30)}.")
    if not columns:
        raise ValueError(
            f"{(join.lab or table).path} has no values of {listed(names, 30)}. Join a sheet of "
            "them with `traits`, or name their column with `targets`."
        )
    return columns


def _classes(join: Join, predictor: Predictor, given: list[str], table: SpectralTable) -> Targets:
    """The known classes as the model spells them. A table may give them by name or by number."""
    assert predictor.classes is not None
    fitted = (predictor.record.training_samples or {}).get("class_column")
    names = given or join.measured([fitted] if fitted else [])
    if len(names) != 1:
        raise ValueError(
            f"Name the column of {(join.lab or table).path} that holds the classes with `targets`."
        )
    values = join.targets(names, True).values
    own = predictor.classes.tolist()
    meaning = {plain(name): code for code, name in predictor.record.class_names.items()}
    meaning |= {plain(label_text(code)): code for code in own}
    labels = {label: meaning.get(plain(label)) for label in values.iloc[:, 0].dropna().unique()}
    if unknown := [str(label) for label, code in labels.items() if code is None]:
        known = listed((str(predictor.record.class_names.get(code, code)) for code in own), 30)
        message = f"The model has no class {listed(unknown)}, only {known}."
        if len(unknown) == len(labels):
            raise ValueError(message)
        note(f"{message} Those samples count as wrong.")
    return Targets(
        values.map(lambda label: label if labels.get(label) is None else labels[label]), True
    )


def _samples(
    matched: MatchedTable,
    scans: SpectralTable,
    join: Join,
    found: Targets,
    rows: Ints,
    used: list[str],
) -> TrainingSet:
    """The samples to be tested. ``used`` names the columns that cannot be identifiers."""
    predictor, X = matched.predictor, matched.spectra(rows)
    covariates = matched.covariates.iloc[rows].reset_index(drop=True)
    return TrainingSet(
        X,
        found.y(rows),
        Bands(np.ones(X.shape[1], bool), predictor.record.wavelengths, unit=predictor.record.unit),
        scans.files + join.files,
        ids=join.names([*used, *predictor.covariates])[rows],
        class_names=predictor.record.class_names,
        covariates=covariates if predictor.covariates else None,
        places=np.array(list(map(matched.table.place, rows)), dtype=object),
        digests=join.by_owner(scans.digests)[rows],
        **found.stated_of(rows),
    )


def _with_interval(
    matched: MatchedTable, rows: Ints, values: Floats, n_traits: int
) -> list[Floats]:
    """The predictions, followed by the ends of their intervals if the model gives any."""
    if values.shape[1] == n_traits:
        return [values]
    mean, std, final = values[:, ::2], values[:, 1::2], matched.predictor.final
    if matched.match.added_variance is None and hasattr(final, "predict_interval"):
        ends = final.predict_interval(matched.inputs(rows), coverage=COVERAGE)
        return [mean, *(np.reshape(end, mean.shape) for end in ends)]
    reach = REACH * std
    return [mean, mean - reach, mean + reach]


def _suspect_values(predictions: pd.DataFrame) -> list[Suspect]:
    """The errors that are large compared with both their interval and the batch's own scatter.

    The batch's median error is subtracted first, so that a common bias makes no sample suspect.
    A censored value has an error only if its prediction is on the wrong side of the limit.
    """
    suspects = []
    predictions = predictions[~is_on_stated_side(predictions)]
    for trait, part in predictions.groupby("trait", sort=False):
        errors, spread = part["predicted"] - part["measured"], pd.Series(0.0, part.index)
        if "lower" in part:
            spread = (part["upper"] - part["lower"]) / (2 * REACH)
        if len(part) >= _MIN_VALUES:
            errors -= errors.median()
            spread = spread.clip(lower=median_abs_deviation(errors, scale="normal"))
        scores = errors.abs() / spread.where(spread > 0)
        for row, score in scores[scores > _SUSPECT_SCORE].items():
            value, expected = part.loc[row, ["measured", "predicted"]]
            suspects.append(
                Suspect(row, "value", score, False, trait, value, expected, score > _GROSS_SCORE)
            )
    return suspects


def _support_as_training_set(predictor: Predictor, samples: TrainingSet) -> TrainingSet | None:
    """The model's training set for the baselines, if the model keeps all of it as its support."""
    support = (predictor.record.training_samples or {}).get("support")
    if support is None:
        return None
    X, y, covariates = support_spectra(predictor.final), support["y"], support["covariates"]
    assert X is not None
    return TrainingSet(
        X[support["rows"]],
        pd.DataFrame(y) if samples.has_traits else y,
        samples.bands,
        groups=support["groups"],
        covariates=covariates and pd.DataFrame(covariates),
    )
