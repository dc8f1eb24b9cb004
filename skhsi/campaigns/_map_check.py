"""Check a finished map against plots, or a reference image, that its model has not seen."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.log import listed, note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.text import as_list, natural_key, plain
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._labels import PlacedPlots, census_of
from skhsi.campaigns._maps import Maps, has_strata, is_sample_of
from skhsi.campaigns._scenes import check_cover, check_no_join
from skhsi.campaigns._scores import (
    REACH,
    Evaluation,
    class_scores,
    how_counted,
    trait_scores,
    with_stated,
)
from skhsi.campaigns._training_set import MAX_CLASSES, score_weights
from skhsi.io import Layer, Plots, Sheet, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.layers import MIN_COVER
from skhsi.io._tables.join import Join
from skhsi.metrics import accuracy_report

# Of a reference image, at most this many pixels are compared. Their sampling error is negligible.
_MAX_PIXELS = 10**6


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
    std: str | Mapping[str, str] | None = None,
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
    min_cover, traits, id, traits_id, id_pattern, std : optional
        As in :func:`from_scene`.
    """
    names = as_list(targets)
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
            check_no_join(traits=traits, id=id, std=std)
            return _against_image(maps, plots, names, classes, model, min_cover)
        plots = plots if isinstance(plots, Plots) else read_plots(plots)
        join = Join(plots, traits, id, traits_id, id_pattern)
        placed = PlacedPlots(plots, join, names, classes, maps, min_cover, std)
        mapped = placed.means(maps.read, placed.remaining)[0]
        if not len(mapped):
            raise ValueError(f"Every plot of {plots.path} lies on no-data in {maps.name}.")
        placed.leave_out(~placed.mask_of(mapped), f"lie on no-data in {maps.name}")
        if classes:
            result = _classes_at_plots(maps, placed, plots, model, stratified)
        else:
            _leave_out_trained(maps, placed, model)
            plot, means = placed.means(maps.read, placed.remaining)
            measured = placed.targets.y(plot).set_axis([placed.name(number) for number in plot])
            result = _trait_evaluation(maps, measured, means, placed.targets.stated_of(plot))
    reasons = "; ".join(f"{count} that {reason}" for reason, count in placed.left_out.items())
    method = {"test": f"{maps.title} at the plots of {plots.path}"}
    method["left out"] = f"of {placed.count} plots, {reasons or 'none'}"
    return replace(result, method=method)


def _leave_out_trained(maps: Maps, placed: PlacedPlots, model: Any) -> None:
    trained = placed.mask_of(placed.plot[maps.trained_on(placed.pixels, model)])
    placed.leave_out(trained, "the model was trained on")
    if not placed.remaining.any():
        raise ValueError(
            f"The model of {maps.name} was trained on every plot of {placed.path} in it, so they "
            "say nothing of its accuracy. Use other plots, or skhsi evaluate."
        )


def _classes_at_plots(
    maps: Maps, placed: PlacedPlots, plots: Plots, model: Any, stratified: bool | None
) -> Evaluation:
    are_points = placed.are_points
    if stratified and not are_points:
        raise ValueError(f"A stratified sample is of single points, and {plots.path} has others.")
    totals, drawn_from_map = None, False
    if stratified or (stratified is None and has_strata(plots)):
        totals = maps.census().totals
        codes = maps.at(placed.pixels)[:, 0]
        mapped = [maps.name_of(int(code)) for code in codes[~np.isnan(codes)]]
        sizes = {maps.name_of(code): total for code, total in totals.items()}
        drawn_from_map = (
            are_points
            and has_strata(plots)
            and is_sample_of(plots, placed.first[placed.plot], mapped, sizes)
        )
    if totals and not drawn_from_map and has_strata(plots):
        message = f"The strata of {plots.path} are not those of {maps.name}"
        if stratified:
            raise ValueError(f"{message}. Check the maps that it was drawn from, all of them.")
        note(f"{message}, so there are no areas and no intervals.")
        totals = None
    # A sample that was drawn from the map represents all of it, including the training plots.
    if not drawn_from_map:
        _leave_out_trained(maps, placed, model)
    if not totals:
        placed.resolve_overlaps()
    values = maps.at(placed.pixels)
    is_mapped = ~np.isnan(values[:, 0])
    plot = placed.plot[is_mapped]
    placed.leave_out(~placed.mask_of(plot), "have no mapped pixel of their own")
    if not len(plot):
        raise ValueError(f"No plot of {plots.path} has a pixel of its own in {maps.name}.")
    used, position = np.unique(plot, return_inverse=True)
    labels = np.array([str(label) for label in placed.targets.y(used)])[position]
    result = _class_evaluation(maps, labels, values[is_mapped], position, totals=totals)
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
    if not classes and len(names := names or list(_trait_bands(maps))) != 1:
        raise ValueError(f"Name the one trait that {image.path} holds with `targets`.")
    census = census_of(maps, [image], classes, min_cover)
    if len(census.totals) > MAX_CLASSES:
        raise ValueError(f"{image.path} has over {MAX_CLASSES} classes, the limit.")
    sizes = stratified_counts(np.array(list(census.totals.values())), _MAX_PIXELS)
    found = census.draw(dict(zip(census.totals, sizes.tolist(), strict=True)), 0)
    values = maps.at(found.pixels)
    mapped = ~np.isnan(values).any(axis=1)
    trained = mapped & maps.trained_on(found.pixels, model)
    kept, total = mapped & ~trained, census.totals.total() + census.n_mixed
    n_unmapped, n_trained = (round(found.weights[which].sum()) for which in (~mapped, trained))
    left_out = (
        f"of {total:,} pixels, {census.n_mixed:,} that are too mixed; {n_unmapped:,} that are not "
        f"mapped; {n_trained:,} that the model was trained on"
    )
    if not kept.any():
        raise ValueError(f"No pixel of {image.path} is left to compare. Left out: {left_out}.")
    if n_unmapped or n_trained:
        note(f"Left out: {left_out}.")
    labels = found.labels[kept]
    if classes:
        codes, inverse = np.unique(labels.astype(int), return_inverse=True)
        named = np.array([image.class_names.get(code, str(code)) for code in codes.tolist()])
        weights = score_weights(labels, found.weights[kept])
        result = _class_evaluation(maps, named[inverse], values[kept], found.fields[kept], weights)
        result.scores.insert(0, "model", "skhsi" if maps.legend else "map")
    else:
        result = _trait_evaluation(maps, pd.DataFrame({names[0]: labels}), values[kept], {})
        result = replace(result, predictions=result.predictions.drop(columns="id"))
    remark = f"These figures describe the pixels that {image.path} labels."
    if trained.any():
        remark = (
            f"These figures describe the pixels of {image.path} that the model was not trained on. "
            "Some lie beside training pixels, so the figures are optimistic for new ground."
        )
    method = {"test": f"{maps.title} against {image.path}", "left out": left_out}
    return replace(result, remark=remark, method=method)


def _trait_bands(maps: Maps) -> list[str]:
    """The names of the bands that are not standard deviations."""
    names = maps.band_names
    return [name for name in names if name not in {f"{other}_std" for other in names}]


def _trait_evaluation(
    maps: Maps, measured: pd.DataFrame, values: Floats, stated: dict[str, pd.DataFrame]
) -> Evaluation:
    """Score a map's ``values``. ``measured`` has a column for each trait, and is indexed by id."""
    names, parts = maps.band_names, []
    position = {plain(name): i for i, name in enumerate(names)}
    position |= {name: i for i, name in enumerate(names)}
    for name, known in measured.items():
        if (band := position.get(name, position.get(plain(name)))) is None:
            others = listed(filter(None, names), 30) or "bands without names"
            raise ValueError(f"{maps.names[0]} has no band {name!r}, only: {others}.")
        columns = {"id": known.index, "trait": name, "measured": known.to_numpy()}
        part = pd.DataFrame(columns | {"predicted": values[:, band]})
        if (spread := position.get(f"{names[band]}_std")) is not None:
            # A plot's pixels share their error, so it does not shrink with their number.
            reach = REACH * values[:, spread]
            part["lower"], part["upper"] = values[:, band] - reach, values[:, band] + reach
        parts.append(with_stated(part, stated, name).dropna(subset="measured"))
    predictions = pd.concat(parts, ignore_index=True)
    return Evaluation(trait_scores(predictions), predictions, remark=how_counted(predictions))


def _class_evaluation(
    maps: Maps,
    labels: Any,
    values: Floats,
    groups: Ints,
    weights: Floats | None = None,
    totals: Mapping[int, int] | None = None,
) -> Evaluation:
    """Score a map's pixels against ``labels``, which are text. ``groups`` are plots or fields.

    If ``totals`` gives each class's number of pixels, they are taken as a stratified sample.
    """
    found, inverse = np.unique(values[:, 0].astype(int), return_inverse=True)
    predicted = np.array([maps.name_of(code) for code in found.tolist()])[inverse]
    measured = _as_in_legend(maps, labels)
    predictions = pd.DataFrame({"measured": measured, "predicted": predicted})
    if weights is not None:
        predictions["weight"] = weights
    if totals is None:
        if "confidence" in maps.band_names:
            predictions["confidence"] = values[:, maps.band_names.index("confidence")] / 100
        predictions["group"] = groups
        report = accuracy_report(measured, predicted, sample_weight=weights)
    else:
        size = maps.pixel_hectares()
        areas = {maps.name_of(code): total * size for code, total in totals.items()}
        # A standard error needs two samples. A class of one pixel has none, so count that twice.
        repeats = np.array([1 + (totals[code] == 1) for code in found.tolist()])[inverse]
        report = accuracy_report(
            measured.repeat(repeats), predicted.repeat(repeats), mapped_area=areas
        )
    return Evaluation(pd.DataFrame([class_scores(report, predictions)]), predictions, report)


def _as_in_legend(maps: Maps, labels: Any) -> Any:
    """The labels as the map's legend spells them.

    A label is a class's name. It may also be its number, if that number is the user's own: one from
    the label image that the model was trained on, or from a map that another program made.
    """
    given, inverse = np.unique(labels, return_inverse=True)
    given, legend = given.tolist(), maps.legend
    are_numbers = all(label.lstrip("-").isdecimal() for label in given)
    if not legend and not are_numbers:
        raise ValueError(f"{maps.names[0]} does not name its classes, so give them by number.")
    by_name = {plain(name): name for name in legend.values()}
    by_number = {} if maps.codes_are_arbitrary else {str(c): name for c, name in legend.items()}
    meaning = by_number | by_name
    if legend and (unknown := [label for label in given if plain(label) not in meaning]):
        message = f"{maps.names[0]} has no class {listed(unknown)}, only "
        message += f"{listed(legend.values(), 30)}."
        if unknown != given:
            note(f"{message} Those pixels count as wrong.")
        elif are_numbers and maps.codes_are_arbitrary:
            raise ValueError(
                f"{message} Nothing says which number means which class. Give the classes by name "
                "or, for a reference image, give it a legend, such as ENVI's class names."
            )
        else:
            raise ValueError(message)
    if numbered := [label for label in given if label in by_number and label not in by_name]:
        pairs = listed((f"{n} = {meaning[n]}" for n in sorted(numbered, key=natural_key)), 30)
        note(f"The known classes are numbers, which are taken as the map's own: {pairs}.")
    return np.array([meaning.get(plain(label), label) for label in given])[inverse]
