"""Check a finished map against plots, or a reference image, that its model has not seen."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.log import note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.text import plain
from skhsi.campaigns._evaluation.map_sample import has_strata, is_sample_of
from skhsi.campaigns._evaluation.map_scores import class_evaluation, trait_bands, trait_evaluation
from skhsi.campaigns._evaluation.maps import Maps
from skhsi.campaigns._evaluation.scores import Evaluation
from skhsi.campaigns._training.label_image import census_of
from skhsi.campaigns._training.limits import MAX_CLASSES, whole_weights
from skhsi.campaigns._training.plots import PlacedPlots
from skhsi.campaigns._training.scenes import check_cover, check_no_join
from skhsi.io import Layer, Plots, Sheet, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.layers import MIN_COVER
from skhsi.io._tables.join import Join

_MOST_PIXELS = 10**6  # Of a reference image. A sample of this size leaves no error to speak of.


@with_notes
def check_map(
    map: PathLike | Sequence[PathLike],
    plots: Any,
    targets: str | Sequence[str] = (),
    *,
    model: Any = None,
    stratified: bool | None = None,
    min_cover: float = MIN_COVER,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
) -> Evaluation:
    """Score a map at independent plots: classes pixel by pixel, traits by each plot's mean.

    Parameters
    ----------
    map : path, or list of path
        As :func:`skhsi.predict_image` wrote it; or the maps of several tiles, or their folder.
    plots : path, GeoDataFrame, or the result of ``read_plots`` or ``open_layer``
        Points, polygons, or a reference image, which is compared pixel by pixel.
    targets : str or sequence of str, optional
        The plots' classes, or traits that are named like the map's bands. For a reference image,
        the trait that it holds, if the map has several.
    model : estimator or path, optional
        The map's model. Plots that it was trained on are left out. By default it is the file
        that the map's tags name, if that is beside the map or in the working folder.
    stratified : bool, optional
        Whether the plots are points drawn at random, from the whole map or within each of its
        classes. The report then estimates the map's accuracies and areas in hectares, with
        intervals. By default only a sample of this map from :func:`sample_map` counts as one.
    min_cover, traits, id, traits_id, id_pattern : optional
        As in :func:`from_scene`.
    """
    names = [targets] if isinstance(targets, str) else list(targets)
    check_cover(min_cover)
    with ExitStack() as stack:
        maps = stack.enter_context(Maps(map))
        are_bands = names and {plain(name) for name in names} <= {plain(n) for n in maps.band_names}
        classes = bool(maps.legend) or (maps.holds_integers and not are_bands)
        if isinstance(plots, str | os.PathLike) and not is_plots(plots):
            plots = stack.enter_context(Layer(plots))
        if stratified and (isinstance(plots, Layer) or not classes):
            raise ValueError("`stratified=True` applies to points on a map of classes.")
        if isinstance(plots, Layer):
            check_no_join(traits=traits, id=id)
            return _against_image(maps, plots, names, classes, model, min_cover)
        plots = plots if isinstance(plots, Plots) else read_plots(plots)
        join = Join(plots, traits, id, traits_id, id_pattern)
        placed = PlacedPlots(plots, join, names, classes, maps, min_cover)
        mapped = placed.means(maps.read, placed.remaining)[0]
        if not len(mapped):
            raise ValueError(f"Every plot of {plots.path} lies on no-data in {maps.name}.")
        placed.leave_out(~placed.among(mapped), f"lie on no-data in {maps.name}")
        if classes:
            result = _classes(maps, placed, plots, model, stratified)
        else:
            _leave_out_trained(maps, placed, model)
            plot, means = placed.means(maps.read, placed.remaining)
            measured = placed.targets.y(plot).set_axis([placed.name(number) for number in plot])
            result = trait_evaluation(maps, measured, means)
    reasons = "; ".join(f"{count} that {reason}" for reason, count in placed.left_out.items())
    method = {"test": f"{maps.title} at the plots of {plots.path}"}
    method["left out"] = f"of {placed.count} plots, {reasons or 'none'}"
    return replace(result, method=method)


def _leave_out_trained(maps: Maps, placed: PlacedPlots, model: Any) -> None:
    trained = placed.among(placed.plot[maps.trained_on(placed.pixels, model)])
    placed.leave_out(trained, "the model was trained on")
    if not placed.remaining.any():
        raise ValueError(
            f"The model of {maps.name} was trained on every plot of {placed.path} in it, so they "
            "say nothing of its accuracy. Use other plots, or skhsi evaluate."
        )


def _classes(
    maps: Maps, placed: PlacedPlots, plots: Plots, model: Any, stratified: bool | None
) -> Evaluation:
    are_points = placed.are_points
    if stratified and not are_points:
        raise ValueError(f"A stratified sample is of single points, and {plots.path} has others.")
    totals, drawn_here = None, False
    if stratified or (stratified is None and has_strata(plots)):
        totals = maps.census().totals
        mapped = [maps.name_of(int(code)) for code in maps.at(placed.pixels)[:, 0] if code == code]
        sizes = {maps.name_of(code): total for code, total in totals.items()}
        drawn_here = are_points and has_strata(plots)
        drawn_here = drawn_here and is_sample_of(plots, placed.first[placed.plot], mapped, sizes)
    if totals and not drawn_here and has_strata(plots):
        message = f"The strata of {plots.path} are not those of {maps.name}"
        if stratified:
            raise ValueError(f"{message}. Check the maps that it was drawn from, all of them.")
        note(f"{message}, so there are no areas and no intervals.")
        totals = None
    # A sample that was drawn after the map stands for all of it, the training plots included.
    if not drawn_here:
        _leave_out_trained(maps, placed, model)
    if not totals:
        placed.settle_overlaps()
    values = maps.at(placed.pixels)[:, 0]
    plot, codes = placed.plot[~np.isnan(values)], values[~np.isnan(values)]
    placed.leave_out(~placed.among(plot), "have no mapped pixel of their own")
    if not len(plot):
        raise ValueError(f"No plot of {plots.path} has a pixel of its own in {maps.name}.")
    used, position = np.unique(plot, return_inverse=True)
    labels = np.array([str(label) for label in placed.targets.y(used)])[position]
    result = class_evaluation(maps, labels, codes, totals=totals)
    ids = np.array([placed.name(number) for number in used], dtype=object)[position]
    result.predictions.insert(0, "id", ids)
    result.scores.insert(0, "plots", len(used))
    if not totals:
        return replace(result, remark="These figures describe the plots, and not the whole map.")
    remark = "Areas are in hectares. All figures are stratified estimates for the whole map"
    if lost := placed.count - len(used):
        remark += f", provided that the {lost} points left out are like the others"
    return replace(result, remark=f"{remark}.")


def _against_image(
    maps: Maps, image: Layer, names: list[str], classes: bool, model: Any, min_cover: float
) -> Evaluation:
    if classes and names:
        raise ValueError("`targets` does not apply to a reference image of classes.")
    if not classes and len(names := names or list(trait_bands(maps))) != 1:
        raise ValueError(f"Name the one trait that {image.path} holds with `targets`.")
    census = census_of(maps, image, classes, min_cover)
    if len(census.totals) > MAX_CLASSES:
        raise ValueError(f"{image.path} has over {MAX_CLASSES} classes, the limit.")
    sizes = stratified_counts(np.array(list(census.totals.values())), _MOST_PIXELS)
    found = census.draw(dict(zip(census.totals, sizes.tolist(), strict=True)), 0)
    values = maps.at(found.pixels)
    mapped = ~np.isnan(values).any(axis=1)
    trained = mapped & maps.trained_on(found.pixels, model)
    kept, total = mapped & ~trained, census.totals.total() + census.n_mixed
    counts = [census.n_mixed, *(round(found.weights[own].sum()) for own in (~mapped, trained))]
    left_out = (
        f"of {total:,} pixels, {counts[0]:,} that are too mixed; {counts[1]:,} that are not "
        f"mapped; {counts[2]:,} that the model was trained on"
    )
    if not kept.any():
        raise ValueError(f"No pixel of {image.path} is left to compare. Left out: {left_out}.")
    if any(counts[1:]):
        note(f"Left out: {left_out}.")
    labels = found.labels[kept]
    if classes:
        codes, inverse = np.unique(labels.astype(int), return_inverse=True)
        named = np.array([image.class_names.get(code, str(code)) for code in codes.tolist()])
        weights = whole_weights(labels, found.weights[kept])
        result = class_evaluation(maps, named[inverse], values[kept, 0], weights=weights)
        result.scores.insert(0, "model", "skhsi" if maps.legend else "map")
    else:
        result = trait_evaluation(maps, pd.DataFrame({names[0]: labels}), values[kept])
        result = replace(result, predictions=result.predictions.drop(columns="id"))
    remark = f"These figures describe the pixels that {image.path} labels."
    if trained.any():
        remark = (
            f"These figures describe the pixels of {image.path} that the model was not trained on. "
            "Some lie beside training pixels, so the figures are optimistic for new ground."
        )
    method = {"test": f"{maps.title} against {image.path}", "left out": left_out}
    return replace(result, remark=remark, method=method)
