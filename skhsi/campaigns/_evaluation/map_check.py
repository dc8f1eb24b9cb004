"""Check a finished map against plots that its model has not seen."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.stats import norm

from skhsi._apply.models import checksum, predictor_for
from skhsi._utils.log import listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools, Floats
from skhsi.campaigns._evaluation.scores import COVERAGE, Evaluation, class_scores, trait_scores
from skhsi.campaigns._training.plots import PlacedPlots
from skhsi.io import Plots, Sheet, read_plots
from skhsi.io._rasters.raster import Raster
from skhsi.io._rasters.stored import open_raster, read_values
from skhsi.io._tables.join import Join
from skhsi.io._vectors.footprints import by_window, covered, in_pixels
from skhsi.metrics import accuracy_report


def check_map(
    map: PathLike,
    plots: Any,
    targets: str | Sequence[str],
    *,
    model: Any = None,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
) -> Evaluation:
    """Score a map at independent plots: classes pixel by pixel, traits by each plot's mean.

    Parameters
    ----------
    map : path
        As :func:`skhsi.predict_image` wrote it.
    plots : path, GeoDataFrame, or the result of :func:`skhsi.io.read_plots`
    targets : str or sequence of str
        The plots' classes, or traits that are named like the map's bands.
    model : estimator or path, optional
        The map's model. Plots that it was trained on are left out. By default it is the file
        that the map's tags name, if that is beside the map or in the working folder.
    traits, id, traits_id, id_pattern : optional
        As in :func:`from_scene`.
    """
    path, names = Path(map), [targets] if isinstance(targets, str) else list(targets)
    plots = plots if isinstance(plots, Plots) else read_plots(plots)
    with closing(open_raster(path)) as raster:
        join = Join(plots, traits, id, traits_id, id_pattern)
        placed = PlacedPlots(plots, join, names, bool(raster.class_names), raster.grid, str(path))
        trained = _trained_on(placed, raster, model or model_of(path), path)
        placed.report(trained, "the model was trained on")
        wanted = placed.among(placed.plot) & ~trained
        if not wanted.any():
            raise ValueError(
                f"The model of {path} was trained on every plot of {plots.path} in it, so they say "
                "nothing of its accuracy. Use other plots, or skhsi evaluate."
            )
        result = (_classes if raster.class_names else _traits)(placed, wanted, raster, path)
    method = {"test": f"the map {path} at the plots of {plots.path}"}
    return replace(
        result, method=method | {"left out": f"{trained.sum()} plots of its training set"}
    )


def model_of(path: Path) -> Path | None:
    """The model file that a map's tags name, if it is at hand and unchanged."""
    with closing(open_raster(path)) as raster:
        name, digest = (raster.metadata.get(f"skhsi model {key}", "") for key in ("file", "sha256"))
    candidates = (folder / Path(name).name for folder in (path.parent, path.parent / "..", Path()))
    return next((file for file in candidates if file.is_file() and checksum(file) == digest), None)


def _trained_on(placed: PlacedPlots, raster: Raster, model: Any, path: Path) -> Bools:
    import geopandas

    if model is None:
        note(
            f"The model of {path} is not at hand, so make sure that it was not trained on these "
            "plots. `model` checks that."
        )
        return np.zeros(placed.count, bool)
    predictor, files = predictor_for(model, None, None, None)
    digest = raster.metadata.get("skhsi model sha256")
    if files and digest and checksum(files[0]) != digest:
        raise ValueError(
            f"{model} is not the model that made {path}, so its training plots say nothing here. "
            "Name that model, or map again with this one."
        )
    if (places := predictor.training_places) is None:
        return np.zeros(placed.count, bool)
    points = geopandas.GeoSeries.from_xy(*places["xy"].T, crs=places["crs"])
    plots = geopandas.GeoSeries.from_wkt(places["plots"], crs=places["crs"]).explode()
    shapes = pd.concat([points, plots], ignore_index=True)
    shapes = in_pixels(shapes, raster.grid, "the training samples", str(path))
    return placed.among(placed.plot[covered(shapes, placed.pixels)])


def _reader(raster: Raster, bands: list[int]) -> Callable[[Window], Floats]:
    return lambda window: read_values(raster, window, np.array(bands))


def _require_mapped(placed: PlacedPlots, wanted: Bools, mapped: Any, path: Path) -> None:
    if not len(mapped):
        raise ValueError(f"Every plot of {placed.path} lies on no-data in {path}.")
    placed.report(wanted & ~placed.among(mapped), f"lie on no-data in {path}")


def _traits(placed: PlacedPlots, wanted: Bools, raster: Raster, path: Path) -> Evaluation:
    names, values = raster.metadata.get("band names", []), placed.targets.values
    position = {plain(name): i for i, name in enumerate(names)}
    position |= {name: i for i, name in enumerate(names)}
    found = [position.get(name, position.get(plain(name), -1)) for name in values]
    if -1 in found:
        others = listed(filter(None, names), 30) or "bands without names"
        raise ValueError(f"{path} has no band {values.columns[found.index(-1)]!r}, only: {others}.")
    plot, means = placed.means(_reader(raster, list(range(raster.count))), wanted)
    _require_mapped(placed, wanted, plot, path)
    ids, parts = [placed.name(number) for number in plot], []
    for name, band in zip(values, found, strict=True):
        columns = {"id": ids, "trait": name, "measured": values[name].to_numpy()[plot]}
        part = pd.DataFrame(columns | {"predicted": means[:, band]})
        if (spread := position.get(f"{names[band]}_std")) is not None:
            # A plot's pixels share their error, so it does not shrink with their number.
            part["lower"], part["upper"] = norm.interval(COVERAGE, means[:, band], means[:, spread])
        parts.append(part.dropna(subset="measured"))
    predictions = pd.concat(parts, ignore_index=True)
    return Evaluation(trait_scores(predictions), predictions)


def _classes(placed: PlacedPlots, wanted: Bools, raster: Raster, path: Path) -> Evaluation:
    plot, pixels = placed.plot[wanted[placed.plot]], placed.pixels[wanted[placed.plot]]
    codes, read = np.empty(len(plot)), _reader(raster, [0])
    for window, members, inner in by_window(pixels, 256):
        codes[members] = read(window)[inner][:, 0]
    plot, codes = plot[~np.isnan(codes)], codes[~np.isnan(codes)].astype(int)
    _require_mapped(placed, wanted, plot, path)
    # The plots may give a class by its name or by its number.
    legend = raster.class_names
    meaning = {str(code): name for code, name in legend.items()}
    meaning |= {plain(name): name for name in legend.values()}
    used, position = np.unique(plot, return_inverse=True)
    labels = [str(label) for label in placed.targets.y(used)]
    if unknown := sorted({label for label in labels if plain(label) not in meaning}):
        message = f"{path} has no class {listed(unknown)}, only {listed(legend.values(), 30)}."
        if set(unknown) == set(labels):
            raise ValueError(message)
        note(f"{message} Those pixels count as wrong.")
    ids = np.array([placed.name(number) for number in used], dtype=object)[position]
    measured = np.array([meaning.get(plain(label), label) for label in labels])[position]
    found, inverse = np.unique(codes, return_inverse=True)
    predicted = np.array([legend.get(code, str(code)) for code in found.tolist()])[inverse]
    report = accuracy_report(measured, predicted)
    predictions = pd.DataFrame({"id": ids, "measured": measured, "predicted": predicted})
    return Evaluation(
        pd.DataFrame([{"plots": len(used)} | class_scores(report)]), predictions, report
    )
