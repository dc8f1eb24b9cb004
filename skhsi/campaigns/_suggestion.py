"""What to measure next: which scanned samples to send to the lab, or where to label a scene."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhsi._apply.predictor import Predictor
from skhsi._apply.scene_run import SceneRun, SceneSet, open_scenes, split_options
from skhsi._apply.table import MatchedTable, with_predictions
from skhsi._apply.windows import position_hashes
from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._bands import usable_bands
from skhsi.campaigns._seen import pixels_trained_on
from skhsi.io import Sheet, SpectralTable
from skhsi.io._reader import as_table
from skhsi.io._tables.join import Join
from skhsi.io._vectors import check_features_output, check_points_output, write_points
from skhsi.model_selection import select_samples

_MIN_CANDIDATES = 2000  # A model chooses among a random sample of the pixels.
_MAX_POINTS = 2000
# Pixels this close are often of one crown or plot. Spare picks take the place of such neighbours.
_LEAST_DISTANCE, _SPARE_PICKS = 4, 50

_ANY_IMAGE = (2**15, 2**24, 2**24 - 3)  # Bounds on the tile, row and column, to number the pixels.


def suggest_first(
    scans: PathLike | pd.DataFrame | SpectralTable,
    n_samples: int = 10,
    *,
    id: str | None = None,
    id_pattern: str | None = None,
) -> pd.DataFrame:
    """List the samples to measure for a first model, by their spectra alone.

    :func:`skhsi.model_selection.select_samples` chooses them. A scan with an empty band, or one
    that looks like a white reference, is never listed.

    Parameters
    ----------
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`
    n_samples : int, default=10
    id, id_pattern : optional
        As in :func:`from_table`.

    Returns
    -------
    DataFrame
        ``rank``, the place in the file, and its other columns. The most useful sample comes first.
    """
    table = as_table(scans)
    table = replace(table, bands=usable_bands(table, drop_water_bands=False))
    table = Join(table, None, id, pattern=id_pattern).averaged(table)
    spectra = table.spectra[:, table.bands.good]
    is_usable = table.scanned & ~np.isnan(spectra).any(axis=1) & ~table.strange
    if not is_usable.any():
        raise ValueError(
            f"Every scan of {table.path} has an empty band. Leave those bands out with `bad_bands`."
        )
    if not is_usable.all():
        places = listed(map(table.place, np.flatnonzero(~is_usable)))
        note(f"Passed over scans that have empty bands or look like a white reference: {places}.")
    if len(rows := np.flatnonzero(is_usable)) < n_samples:
        note(f"{table.path} has only {how_many(len(rows), 'sample')} to choose from.")
    return _ranked(table, rows[select_samples(spectra[rows], min(n_samples, len(rows)))], {})


def suggest(
    model: Any,
    scans: PathLike | pd.DataFrame | SpectralTable,
    n_samples: int = 10,
    *,
    target: str | None = None,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
) -> pd.DataFrame:
    """List the samples whose measurement should most improve a trait's predictions for the rest.

    Each pick allows for the earlier ones, and for other traits known on the same sample. A sample
    is never listed if its trait is known, or if an exact model was trained on it for that trait.

    Parameters
    ----------
    model : estimator or path
        A fitted ``MultitaskGPRegressor``, as ``skhsi fit`` gives for traits.
    scans : path, DataFrame, or the result of :func:`skhsi.io.read_table`
        Up to 10,000 candidates, matched to the model's bands and scale.
    n_samples : int, default=10
    target : str, optional
        The trait, if the model has several.
    traits, id, traits_id, id_pattern : optional
        As in :func:`from_table`.

    Returns
    -------
    DataFrame
        ``rank``, the place in the file, its other columns, and the trait's prediction with its
        standard deviation. The most useful sample comes first.
    """
    predictor = Predictor(model)
    gp = predictor.final
    if not isinstance(gp, MultitaskGPRegressor):
        advice = " For classes, give images, or call its suggest_samples in Python."
        raise ValueError(
            "Suggestions for a table need a model of traits, a MultitaskGPRegressor; got "
            f"{predictor.description}.{advice if isinstance(gp, LpMKLClassifier) else ''}"
        )
    names = predictor.trait_names(2 * len(gp.task_correlations_))
    task = _task(names, target)
    table = as_table(scans)
    join = Join(table, traits, id, traits_id, id_pattern)
    known, is_analysed = _known(join, names)
    matched = MatchedTable(predictor, table, join)
    table, match = matched.table, matched.match
    rows = np.flatnonzero(matched.complete & ~is_analysed[:, task])
    if len(rows) and gp.n_inducing_ is None:
        rows = rows[~gp.was_trained_on(matched.inputs(rows), task)]
    elif len(rows):
        note("A model of this size does not keep its samples. `traits` names the measured ones.")
    if not len(rows):
        raise ValueError(f"Every sample of {table.path} has its {names[task]} already.")
    if len(rows) < n_samples:
        note(f"{names[task]} is unknown for only {how_many(len(rows), 'sample')}.")
    X = matched.inputs(rows)
    picks = gp.suggest_samples(X, min(n_samples, len(rows)), task, known[rows])
    mean, std = (
        part.reshape(len(rows), -1)[picks, task]
        for part in gp.predict(X, return_std=True, y_known=known[rows])
    )
    if match.added_variance is not None:
        std = np.sqrt(std**2 + match.added_variance[task])
    return _ranked(table, rows[picks], {names[task]: mean, f"{names[task]}_std": std})


def _ranked(table: SpectralTable, rows: Ints, predictions: dict[str, Floats]) -> pd.DataFrame:
    """These rows' rank and place in the file, their own columns, and their predictions."""
    columns = table.columns.iloc[rows]
    columns = columns.loc[:, (columns != "").any()]
    added = {"rank": np.arange(1, len(rows) + 1), str(columns.index.name): columns.index}
    result = with_predictions(columns, pd.DataFrame(added | predictions, columns.index))
    own, (rank, place, *predicted) = np.split(np.arange(result.shape[1]), [columns.shape[1]])
    return result.iloc[:, [rank, place, *own, *predicted]]


@own_threads()
def suggest_points(
    model: Any,
    scenes: PathLike | Sequence[PathLike],
    n_points: int = 10,
    output: PathLike | None = None,
    *,
    target: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Any:
    """Choose the pixels of a scene whose labels should improve a model most.

    For a trait, they are those whose values should most reduce its variance over the scene. For
    classes, they are those that tell most about the pixels whose class is in doubt. A pixel that
    the model was trained on, or that lies in a training plot, is never chosen.

    Parameters
    ----------
    model : estimator or path
        A fitted ``LpMKLClassifier`` or ``MultitaskGPRegressor``, as ``skhsi fit`` gives.
    scenes : path or sequence of path
    n_points : int, default=10
    output : path, optional
        A ``.gpkg``, ``.geojson``, ``.csv`` or ``.xlsx`` file to write the points to.
    target : str, optional
        The trait, if the model has several.
    overwrite : bool, default=False
        Replace that file. An earlier one may hold field work, so it is not replaced otherwise.
    **options
        Those of :func:`skhsi.predict_image`. ``mask`` keeps the points where you can reach them.

    Returns
    -------
    GeoDataFrame
        The pixels' centres, the most useful first: ``rank``, the ``image`` if there are several,
        the ``row`` and ``column`` in it, the prediction, and an empty column ``reference`` for the
        label.
    """
    import geopandas

    if not 1 <= n_points <= _MAX_POINTS:
        raise ValueError(f"The number of points must be from 1 to {_MAX_POINTS:,}; got {n_points}.")
    predictor, scene_options = split_options(model, options)
    final, task = predictor.final, {}
    if isinstance(final, MultitaskGPRegressor):
        traits = predictor.trait_names(2 * len(final.task_correlations_))
        task["task"] = position = _task(traits, target)
        shown = {traits[position]: 2 * position, f"{traits[position]}_std": 2 * position + 1}
    elif isinstance(final, LpMKLClassifier) and predictor.gives_probabilities:
        if target is not None:
            raise ValueError("`target` names a trait, and this model predicts classes.")
        shown = {"class": 0, "confidence": 1}
    else:
        raise ValueError(
            "Suggestions need a MultitaskGPRegressor, or an LpMKLClassifier with probabilities; "
            f"got {predictor.description}."
        )
    with open_scenes(scenes, scene_options) as tiles:
        if output is not None:
            inputs = predictor.files + tiles.files + scene_options.files()
            check_features_output(output, inputs, True, tiles.frame.is_placed)
            check_points_output(output, inputs, overwrite)
        candidates = _candidates(predictor, tiles, max(_MIN_CANDIDATES, 2 * n_points))
    if len(candidates.pixels) < n_points:
        note(f"Only {how_many(len(candidates.pixels), 'pixel')} can be suggested.")
        n_points = len(candidates.pixels)
    X, takes_frame = candidates.inputs, hasattr(final, "feature_names_in_")
    n_ranked = min(n_points + _SPARE_PICKS, len(X))
    ranked = final.suggest_samples(X if takes_frame else X.to_numpy(), n_ranked, **task)
    picks = ranked[_apart_first(tiles.centres(candidates.pixels[ranked]))[:n_points]]

    pixels, values = candidates.pixels[picks], candidates.values[picks]
    table = pd.DataFrame({"rank": np.arange(1, len(picks) + 1)})
    if len(tiles) > 1:
        table["image"] = np.array(tiles.names)[pixels[:, 0]]
    table[["row", "column"]] = pixels[:, 1:]
    predictions = pd.DataFrame({name: values[:, column] for name, column in shown.items()})
    if predictor.classes is not None:
        predictions["class"] = predictor.class_labels[values[:, 0].astype(int)].tolist()
    table = with_predictions(table, predictions).assign(reference="")
    frame, crs = tiles.frame, None
    x, y = pixels[:, 2] + 0.5, pixels[:, 1] + 0.5
    if frame.is_placed:
        (x, y), crs = frame.transform @ tuple(tiles.centres(pixels).T[::-1]), frame.crs.to_wkt()
    points = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(x, y), crs=crs)
    if output is not None:
        write_points(points, output, overwrite)
    return points


class _Candidates(NamedTuple):
    """Pixels that may be suggested, with their predictions and the inputs of the model's last step.

    Keeping the first few in the order of :func:`_scattered` gives a random sample, which does not
    depend on the windows or the order in which they are read.
    """

    pixels: Ints
    values: Floats
    inputs: Any = None

    def take(self, rows: Any) -> "_Candidates":
        inputs = None if self.inputs is None else self.inputs.iloc[rows]
        return _Candidates(self.pixels[rows], self.values[rows], inputs)

    def joined(self, other: "_Candidates | None") -> "_Candidates":
        """The candidates of both, in the order of :func:`_scattered`."""
        both = self
        if other is not None:
            pixels = np.concatenate([other.pixels, self.pixels])
            values = np.concatenate([other.values, self.values])
            inputs = None if self.inputs is None else pd.concat([other.inputs, self.inputs])
            both = _Candidates(pixels, values, inputs)
        return both.take(np.argsort(_scattered(both.pixels)))


def _candidates(predictor: Predictor, tiles: SceneSet, count: int) -> _Candidates:
    """A random sample of ``count`` candidates from all the tiles."""
    kept = None
    with closing(tiles.runs(predictor, range(len(tiles)))) as runs:
        for tile, run in runs:
            if (found := _candidates_in(run, tiles, tile, count)) is None:
                continue
            found = found._replace(inputs=pd.DataFrame(run.inputs_at(found.pixels[:, 1:])))
            kept = found.joined(kept).take(slice(count))
    if kept is None:
        raise ValueError(f"No pixel of {tiles.name} is left to suggest.")
    return kept


def _candidates_in(run: SceneRun, tiles: SceneSet, tile: int, count: int) -> _Candidates | None:
    """A random sample of ``count`` candidates from one tile, without their ``inputs``."""
    kept, places = None, run.predictor.record.training_places
    for window, mapped, values, _ in run.results():
        own = tiles.own_pixels(tile, window, mapped)
        pixels = np.insert(
            np.argwhere(own) + np.array([window.row_off, window.col_off]), 0, tile, 1
        )
        values = values[own[mapped]]
        if places is not None and tiles.frame.is_placed and len(pixels):
            is_new = ~pixels_trained_on(places, tiles, pixels)
            pixels, values = pixels[is_new], values[is_new]
        if len(pixels):
            kept = _Candidates(pixels, values).joined(kept).take(slice(count))
    return kept


def _apart_first(places: Floats) -> Ints:
    """An order of the places, in which each that is near an earlier one moves to the end.

    A place that has moved does not displace others. The rest keep their order.
    """
    is_near = np.zeros(len(places), dtype=bool)
    for position, place in enumerate(places):
        if not is_near[position]:
            later = slice(position + 1, None)
            is_near[later] |= np.linalg.norm(places[later] - place, axis=1) < _LEAST_DISTANCE
    return np.argsort(is_near, kind="stable")


def _task(names: list[str], target: str | None) -> int:
    """The position of the target among the model's traits."""
    if target in names:
        return names.index(target)
    found = [i for i, name in enumerate(names) if target is None or plain(name) == plain(target)]
    if len(found) != 1:
        raise ValueError(f"Choose one of the model's traits with `target`: {listed(names, 30)}.")
    return found[0]


def _known(join: Join, names: list[str]) -> tuple[Floats, Bools]:
    """The samples' measured values or NaN, and where the lab gave a value or a limit.

    Both are of shape (n_samples, n_traits).
    """
    known, sides = pd.DataFrame(np.nan, range(join.owner.max() + 1), names), np.zeros(1)
    if given := join.measured(names):
        found = join.targets(given, classes=False).map(lambda own: own.reindex(columns=names))
        known, sides = found.values, np.asarray(found.stated.get("censored", 0))
    return np.where(sides == 0, known, np.nan), known.notna().to_numpy()


def _scattered(pixels: Ints) -> Floats:
    """A number from 0 to 1 for each pixel, which looks random but depends only on its place."""
    return position_hashes(np.ravel_multi_index(pixels.T, _ANY_IMAGE)) / 2.0**64
