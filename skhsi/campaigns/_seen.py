"""Whether a sample is one that a model was trained on, so that it must not be scored.

A model holds no identifier, and need not hold its spectra. So there are four kinds of evidence:

- the spectrum is a training spectrum, apart from rounding;
- one of the sample's scans is a training scan;
- a training sample has the same name and the same value;
- the pixel lies at a training sample, or in a training plot.

The same rule for names and values also links a sample that stands in several training tables.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.predictor import Predictor
from skhsi._spectral.fingerprints import Fingerprints, rounding_of
from skhsi._training_record import is_recorded, named_values, support_spectra, value_text
from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._views.covariates import covariates_of
from skhsi.campaigns._training_set import TrainingSet, labels_of
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._vectors import drawn, in_pixels, near

#: A trait with no more distinct values than this is coarse, such as a grade or a dose.
MAX_COARSE_LEVELS = 20
# Names are trusted if this share of namesakes agree. Two classes agree half of the time by chance.
_MIN_AGREEMENT = 0.8
_PRECISE = re.compile(r"-?[0.]*[1-9]\.?(\d\.?){2,3}[1-9]")  # Four or more significant digits.


def samples_trained_on(
    predictor: Predictor, samples: TrainingSet, observed: Floats, ids_are_declared: bool
) -> Bools:
    """Which samples of a table the model was trained on.

    ``observed`` has their spectra at the model's bands. ``ids_are_declared`` says whether the
    caller named the column of identifiers.
    """
    seen, knows_every_spectrum = _has_training_spectrum(predictor, samples, observed)
    record = predictor.record.training_samples
    if record is None:
        if not knows_every_spectrum:
            note(
                "This model does not know all its training spectra, so make sure that none is here."
            )
        return seen
    seen |= [is_recorded(record, scans).any() for scans in samples.digests]
    # Names such as oak_1 recur from batch to batch, always with the same class.
    if samples.has_traits or ids_are_declared:
        known = is_recorded(record, named_values(samples.ids, labels_of(samples.y)))
        seen |= _same_name_and_value(samples, known, ids_are_declared).any(axis=1)
    return seen


def pixels_trained_on(places: dict[str, Any], tiles: Tiles, pixels: Ints) -> Bools:
    """Which pixels lie at a model's ``training_places_``: at its samples, or in its plots."""
    import geopandas

    points = geopandas.GeoSeries.from_xy(*places["xy"].T, crs=places["crs"])
    plots = geopandas.GeoSeries.from_wkt(places["plots"], crs=places["crs"]).explode()
    shapes, source = pd.concat([points, plots], ignore_index=True), "the training samples"
    bounds_in_frame = in_pixels(shapes, tiles.frame, source, tiles.name).bounds.to_numpy()
    found = np.zeros(len(pixels), bool)
    for tile in np.unique(pixels[:, 0]).tolist():
        in_tile = np.flatnonzero(pixels[:, 0] == tile)
        nearby = shapes[near(bounds_in_frame, tiles.window_of(tile))]
        nearby = in_pixels(nearby, tiles.grids[tile], source, tiles.names[tile])
        bounds = nearby.bounds.to_numpy()
        for _, window, members, in_window in by_tile(pixels[in_tile], 1024):
            found[in_tile[members]] = drawn(nearby, bounds, window)[in_window]
    return found


def same_sample_in_earlier_table(tables: Sequence[TrainingSet], ids_are_declared: bool) -> Ints:
    """For each row of the stacked tables and each target, a row that is the same sample.

    That is a row of an earlier table if there is one, and otherwise the row itself.
    """
    first_row_with: dict[str, int] = {}
    links, start = [], 0
    for table in tables:
        texts = named_values(table.ids, labels_of(table.y))
        earlier = np.reshape([first_row_with.get(text, -1) for text in texts.flat], texts.shape)
        same = _same_name_and_value(table, earlier >= 0, ids_are_declared)
        rows = start + np.arange(len(table.X))
        links.append(np.where(same, earlier[1], rows[:, None]))
        for (_, row, _), text in np.ndenumerate(texts):
            if text is not None:
                first_row_with.setdefault(text, start + row)
        start += len(rows)
    return np.vstack(links)


def _same_name_and_value(samples: TrainingSet, known: Bools, ids_are_declared: bool) -> Bools:
    """For each sample and target, whether its name and value show it to be a known sample.

    ``known`` says which of the samples' ``named_values`` occur among the known samples.

    Names such as 1, 2, 3 recur from batch to batch, and so do zeros and grades, so a name and a
    value can both agree by chance. Agreement therefore counts only if nearly all namesakes agree.
    If the names are mere row numbers that the caller did not declare, some trait must also not be
    coarse. Failing that, a sample counts only if its value is precise and occurs just once.
    """
    has_namesake, agrees = known
    if not agrees.any():
        return agrees
    values = pd.DataFrame(samples.y).map(value_text)
    # Each distinct value has one vote. Otherwise many zeros would outvote the values that disagree.
    votes = [
        pd.Series(agrees[rows, target]).groupby(values.to_numpy()[rows, target]).mean()
        for target, rows in enumerate(has_namesake.T)
    ]
    is_coarse = max(map(len, votes)) <= MAX_COARSE_LEVELS
    may_agree_by_chance = is_coarse and _are_row_numbers(samples.ids) and not ids_are_declared
    if np.concatenate(votes).mean() > _MIN_AGREEMENT and not may_agree_by_chance:
        return agrees
    is_precise = values.map(_PRECISE.match).notna()
    is_unique = ~values.apply(pd.Series.duplicated, keep=False)
    return agrees & (is_precise & is_unique).to_numpy()


def _are_row_numbers(ids: Any) -> bool:
    """Whether the names are whole numbers that start from 0 or 1."""
    names = [str(name) for name in ids if name]
    return all(name.isdecimal() for name in names) and min(map(int, names)) <= 1


def _has_training_spectrum(
    predictor: Predictor, samples: TrainingSet, observed: Floats
) -> tuple[Bools, bool]:
    """Which samples have a training spectrum, and whether the model knows all of those."""
    final, fingerprints = predictor.final, predictor.record.fingerprints
    if fingerprints is not None:
        knows_all = len(fingerprints.bits) == predictor.record.n_samples
        return fingerprints.match(predictor.after_band_steps(observed)), knows_all
    if (support := support_spectra(final)) is None:
        return np.zeros(len(observed), dtype=bool), False

    def transformed(spectra: Floats) -> Floats:
        X = np.asarray(predictor.transform(spectra, samples.covariates))
        return covariates_of(final).spectra(X).astype(float)

    # The support holds the output of the earlier steps, which can magnify rounding. Measure that.
    noise = np.random.default_rng(0).normal(0, rounding_of(observed), observed.shape)
    spectra = transformed(observed)
    rounding = np.median(np.sqrt(np.mean((transformed(observed + noise) - spectra) ** 2, axis=1)))
    # Even an exact classifier's support may lack some of its samples.
    knows_all = predictor.classes is None and final.n_inducing_ is None
    return Fingerprints.of(support, rounding).match(spectra), knows_all
