"""Training samples from a scene or its tiles, at plots or under a label image."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.covariate_images import CovariateImages
from skhsi._utils.groups import distinct_rows, linked
from skhsi._utils.log import note, notes_summarised, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import as_list, plain
from skhsi.campaigns._bands import resampled_like
from skhsi.campaigns._labels import Census, PlacedPlots, census_of
from skhsi.campaigns._tiles import FeatureReader, Features, SceneTiles
from skhsi.campaigns._training_set import (
    DEFAULT_PIXELS,
    MAX_CLASSES,
    TrainingSet,
    block_side,
    class_sizes,
    note_subsample,
    score_weights,
    stratified_rows,
    within_limits,
)
from skhsi.io import Bands, Layer, Plots, Sheet, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.layers import MIN_COVER, FractionsError
from skhsi.io._rasters.scene import one_for_each
from skhsi.io._tables.join import Join
from skhsi.io._vectors import plots_of_each
from skhsi.spatial import LocalMeans

# An image with more distinct whole numbers than this, and no legend, may hold a quantity.
_USUAL_CLASSES = 30


@with_notes
def from_scene(
    scene: Any,
    labels: Any,
    targets: str | Sequence[str] = (),
    *,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    group: str | None = None,
    classes: bool | None = None,
    std: str | Mapping[str, str] | None = None,
    covariates: Any = None,
    white: Any = None,
    dark: Any = None,
    min_cover: float = MIN_COVER,
    spatial: Any = None,
    like: Any = None,
    drop_water_bands: bool = False,
    max_samples: int | None = None,
    random_state: int = 0,
) -> TrainingSet:
    """Gather samples from a scene. Only the windows that hold them are read.

    Each labelled pixel is a sample. The exception is traits at plots: then each plot is one sample,
    with the mean spectrum of its pixels.

    Parameters
    ----------
    scene : path, or the result of :func:`skhsi.io.open_scene`, or a list of them
        Where tiles or flight lines overlap, the last that has data counts. Images without a CRS,
        such as a camera's captures, never overlap.
    labels : path, GeoDataFrame, or the result of ``read_plots`` or ``open_layer``
        Points or polygons in any CRS, or an image of classes or values. In an image, no-data marks
        a pixel without a label. For classes 0 does too, unless another no-data value is declared.
        For several images, this may be a list with the labels of each. On an image without a CRS,
        plots are in pixel coordinates.
    targets : str or sequence of str
        For plots: attributes that hold traits, or one that holds classes. For an image of values:
        the trait's name, which by default is the file's.
    traits, id, traits_id, id_pattern, group, std : optional
        For plots, as in :func:`from_table`. Features with the same identifier are one plot.
    classes : bool, optional
        For plots, as in :func:`from_table`. By default an image holds classes if it has only whole
        numbers.
    covariates : path, list of path, or dict of path by name, optional
        Images, or folders of their tiles, whose bands the model is to take beside the
        spectrum. Each is named after its file, and is averaged where it is finer than the scene.
    white, dark : path or list of path, optional
        A camera's references, as in :func:`skhsi.io.open_scene`: for all images, or for each.
    min_cover : float, default=0.5
        The share of a pixel that a polygon, or a class of a finer label image, must cover. A
        polygon that covers that much of no pixel takes the pixel that it lies in.
    spatial : LocalMeans or True, optional
        For classes: add the features of each pixel's surroundings. A fit then also learns how much
        to smooth a map. True means ``LocalMeans()``, which the default classifier leaves out again
        if they do not help on held-out labels.
    like, drop_water_bands, max_samples, random_state : optional
        As in :func:`from_table`. For classes or an image of values, 3,000 pixels are taken by
        default.
    """
    names, seed = as_list(targets), random_state
    check_cover(min_cover)
    means_are_optional = spatial is True
    spatial = LocalMeans() if means_are_optional else spatial or None
    covariate_images = CovariateImages.of(covariates)
    if covariate_images.names and spatial is not None:
        raise ValueError("A model takes `spatial` or `covariates`, but not both.")
    with ExitStack() as stack:
        tiles = scene
        if not isinstance(scene, SceneTiles):
            given = scene if isinstance(scene, list | tuple) else [scene]
            tiles = stack.enter_context(SceneTiles(given, white=white, dark=dark))
        stack.enter_context(notes_summarised(tiles.names))
        bands = tiles.settle(drop_water_bands and like is None)
        reader = stack.enter_context(FeatureReader(tiles, covariate_images, spatial))
        labels = _open_labels(labels, tiles, stack)
        if not isinstance(labels, Plots):
            check_no_join(traits=traits, id=id, group=group, std=std)
            census, are_classes = _census(tiles, labels, names, classes, min_cover)
            if are_classes:
                training = _from_class_image(reader, bands, labels, census, max_samples, seed)
            else:
                image = labels[0]
                training = _from_value_image(reader, bands, image, census, names, max_samples, seed)
            label_files = [file for image in labels for file in image.files]
        else:
            plots = labels
            join = Join(plots, traits, id, traits_id, id_pattern)
            placed = PlacedPlots(plots, join, names, classes, tiles, min_cover, std)
            training = _from_plots(reader, bands, placed, join, group, max_samples, seed)
            label_files = plots.files + join.files
    files = tiles.files + label_files + covariate_images.files
    training = replace(training, files=files, means_are_optional=means_are_optional)
    if training.has_traits:
        if spatial is not None:
            raise ValueError("`spatial` applies to classes, and not to a trait.")
        training = within_limits(training, max_samples, seed, label_files[0])
    return training if like is None else resampled_like(training, like, drop_water_bands, seed)


def _open_labels(labels: Any, tiles: SceneTiles, stack: ExitStack) -> Plots | list[Layer]:
    """One set of plots, or else the label images: one for all the tiles, or one for each."""
    one_for_each(labels, len(tiles), "labels")
    opened: list[Any] = []
    for item in labels if isinstance(labels, list | tuple) else [labels]:
        if isinstance(item, str | os.PathLike) and not is_plots(item):
            item = stack.enter_context(Layer(item))
        opened.append(item if isinstance(item, Layer | Plots) else read_plots(item))
    if all(isinstance(item, Layer) for item in opened):
        return opened
    if len(opened) == 1:
        return opened[0]
    if not all(isinstance(item, Plots) for item in opened):
        raise ValueError("`labels` must be all plots, or all label images.")
    return plots_of_each(opened, tiles.names)


def _shared_legend(
    images: list[Layer], classes: list[int]
) -> tuple[dict[int, str], dict[int, Any]]:
    """The names and colours of these classes. The images must not name a number differently."""
    names: dict[int, str] = {}
    colours: dict[int, Any] = {}
    for image in images:
        for code in set(classes) & set(image.class_names):
            name = image.class_names[code]
            if plain(names.setdefault(code, name)) != plain(name):
                raise ValueError(
                    f"Class {code} is {name} in {image.path}, but {names[code]} in an earlier "
                    "label image. Number the classes alike."
                )
        colours = {c: image.class_colours[c] for c in classes if c in image.class_colours} | colours
    return dict(sorted(names.items())), colours


def check_cover(min_cover: float) -> None:
    """Refuse a ``min_cover`` outside 0 to 1."""
    if not 0 <= min_cover <= 1:
        raise ValueError(f"`min_cover` is a share of a pixel, from 0 to 1; got {min_cover}.")


def check_no_join(**options: Any) -> None:
    """Refuse the options that name columns, which a label image does not have."""
    for option, value in options.items():
        if value is not None:
            raise ValueError(f"`{option}` does not apply to a label image, only to plots.")


def _from_plots(
    reader: FeatureReader,
    bands: Bands,
    placed: PlacedPlots,
    join: Join,
    group: str | None,
    max_samples: int | None,
    seed: int,
) -> TrainingSet:
    placed.resolve_overlaps()
    if placed.targets.are_classes:
        codes = pd.factorize(placed.targets.values.iloc[:, 0])[0][placed.plot]
        chosen, weights = stratified_rows(codes, max_samples, seed, placed.path)
        kept, features = reader.at(placed.pixels[chosen])
        plot = placed.plot[chosen[kept]]
        sample_weights = score_weights(codes[chosen[kept]], weights[kept])
        # A plot without a sample either lies on no-data, which is reported, or was just not drawn.
        reader.leave_out_empty(placed, placed.remaining & ~placed.mask_of(plot))
    else:
        plot, features = reader.means(placed)
        sample_weights = None
    used, position = np.unique(plot, return_inverse=True)
    groupings = [placed.overlaps[used]] + ([join.groups(group, used)] if group else [])
    return replace(
        _samples(reader, bands, features, placed.targets.y(plot), seed),
        groups=linked(linked(*groupings)[position]),
        grouped_by=group or "plot",
        ids=np.array([placed.name(number) for number in used], dtype=object)[position],
        outlines=placed.outlines(used)[position],
        weights=sample_weights,
        **placed.targets.stated_of(plot),
    )


def _census(
    tiles: SceneTiles, images: list[Layer], names: list[str], classes: bool | None, min_cover: float
) -> tuple[Census, bool]:
    """Count the labelled pixels, and say whether they hold classes."""
    image = images[0]
    if classes is not False:
        try:
            census = census_of(tiles, images, True, min_cover)
        except FractionsError:
            if classes:
                raise
            note(f"{image.path} holds fractions, so it is taken as a trait.")
        else:
            hint, count = "If it holds a quantity, give `classes=False`.", len(census.totals)
            if names:
                raise ValueError(f"`targets` does not apply to a label image of classes. {hint}")
            if count > MAX_CLASSES:
                raise ValueError(f"{image.path} has over {MAX_CLASSES} classes, the limit. {hint}")
            if count > _USUAL_CLASSES and not (classes or image.class_names or image.class_colours):
                note(f"{image.path} is taken as {count} classes. {hint}")
            return census, True
    if len(names) > 1:
        raise ValueError(f"{image.path} holds one trait, but `targets` names {len(names)}.")
    return census_of(tiles, images, False, min_cover), False


def _from_class_image(
    reader: FeatureReader,
    bands: Bands,
    images: list[Layer],
    census: Census,
    max_samples: int | None,
    seed: int,
) -> TrainingSet:
    found = census.draw(class_sizes(census.totals, max_samples, images[0].path), seed)
    kept, features = reader.at(found.pixels)
    y = found.labels[kept].astype(int)
    class_names, class_colours = _shared_legend(images, sorted(census.totals))
    return replace(
        _samples(reader, bands, features, y, seed),
        groups=linked(found.fields[kept]),
        class_names=class_names,
        class_colours=class_colours,
        weights=score_weights(y, found.weights[kept]),
    )


def _from_value_image(
    reader: FeatureReader,
    bands: Bands,
    image: Layer,
    census: Census,
    names: list[str],
    max_samples: int | None,
    seed: int,
) -> TrainingSet:
    size = min(max_samples or DEFAULT_PIXELS, census.totals[0])
    note_subsample(size, census.totals[0])
    found = census.draw({0: size}, seed)
    kept, features = reader.at(found.pixels)
    if (share := np.mean(found.labels[kept] == 0)) > 0.5 and not image.unlabelled:
        note(
            f"{share:.0%} of the pixels of {image.path} are 0, which counts as a value. If it "
            "marks no label, open it with `unlabelled=0`."
        )
    y = pd.DataFrame({names[0] if names else image.path.stem: found.labels[kept]})
    training = _samples(reader, bands, features, y, seed)
    places = training.coordinates
    assert places is not None
    return replace(training, groups=linked(distinct_rows(places // block_side(places))[1]))


def _samples(
    reader: FeatureReader, bands: Bands, features: Features, y: Any, seed: int
) -> TrainingSet:
    tiles = reader.tiles
    centres = tiles.centres(features.pixels)
    return TrainingSet(
        features.X,
        y,
        bands,
        coordinates=np.floor(centres).astype(np.intp),
        grid=tiles.frame,
        spatial=reader.spatial,
        covariates=features.covariates,
        places=tiles.places(features.pixels),
        centres=centres,
        scene_sample=tiles.sample,
        surroundings=reader.surroundings(features.pixels, seed),
    )
