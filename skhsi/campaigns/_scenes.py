"""Training samples from a scene or its tiles, at plots or under a label image."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhsi._apply.covariate_images import CovariateImages
from skhsi._utils.groups import distinct_rows, linked
from skhsi._utils.log import note, with_notes
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import as_list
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
from skhsi.io._tables.join import Join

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
    covariates: Any = None,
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
        Where tiles or flight lines overlap, the last that has data counts.
    labels : path, GeoDataFrame, or the result of ``read_plots`` or ``open_layer``
        Points or polygons in any CRS, or an image of classes or values. In an image, no-data marks
        a pixel without a label. For classes 0 does too, unless another no-data value is declared.
    targets : str or sequence of str
        For plots: attributes that hold traits, or one that holds classes. For an image of values:
        the trait's name, which by default is the file's.
    traits, id, traits_id, id_pattern, group : optional
        For plots, as in :func:`from_table`. Features with the same identifier are one plot.
    classes : bool, optional
        For plots, as in :func:`from_table`. By default an image holds classes if it has only whole
        numbers.
    covariates : path, list of path, or dict of path by name, optional
        Images, or folders of their tiles, whose bands the model is to take covariate_images the
        spectrum. Each is named after its file, and is averaged where it is finer than the scene.
    min_cover : float, default=0.5
        The share of a pixel that a polygon, or a class of a finer label image, must cover. A
        polygon that covers that much of no pixel takes the pixel that it lies in.
    spatial : LocalMeans, optional
        For classes: add the features of each pixel's surroundings.
    like, drop_water_bands, max_samples, random_state : optional
        As in :func:`from_table`. For classes or an image of values, 3,000 pixels are taken by
        default.
    """
    names, seed = as_list(targets), random_state
    check_cover(min_cover)
    covariate_images = CovariateImages.of(covariates)
    if covariate_images.names and spatial is not None:
        raise ValueError("A model takes `spatial` or `covariates`, but not both.")
    with ExitStack() as stack:
        tiles = scene
        if not isinstance(scene, SceneTiles):
            given = scene if isinstance(scene, list | tuple) else [scene]
            tiles = stack.enter_context(SceneTiles(given))
        bands = tiles.settle(drop_water_bands and like is None)
        reader = stack.enter_context(FeatureReader(tiles, covariate_images, spatial))
        if isinstance(labels, str | os.PathLike) and not is_plots(labels):
            labels = stack.enter_context(Layer(labels))
        if isinstance(labels, Layer):
            check_no_join(traits=traits, id=id, group=group)
            census, are_classes = _census(tiles, labels, names, classes, min_cover)
            if are_classes:
                training = _from_class_image(reader, bands, labels, census, max_samples, seed)
            else:
                training = _from_value_image(
                    reader, bands, labels, census, names, max_samples, seed
                )
            files = labels.files
        else:
            plots = labels if isinstance(labels, Plots) else read_plots(labels)
            join = Join(plots, traits, id, traits_id, id_pattern)
            placed = PlacedPlots(plots, join, names, classes, tiles, min_cover)
            training = _from_plots(reader, bands, placed, join, group, max_samples, seed)
            files = plots.files + join.files
    training = replace(training, files=tiles.files + files + covariate_images.files)
    if training.has_traits:
        if spatial is not None:
            raise ValueError("`spatial` applies to classes, and not to a trait.")
        training = within_limits(training, max_samples, seed, files[0])
    return training if like is None else resampled_like(training, like, drop_water_bands, seed)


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
        _samples(reader, bands, features, placed.targets.y(plot)),
        groups=linked(linked(*groupings)[position]),
        grouped_by=group or "plot",
        ids=np.array([placed.name(number) for number in used], dtype=object)[position],
        outlines=placed.outlines(used)[position],
        weights=sample_weights,
    )


def _census(
    tiles: SceneTiles, image: Layer, names: list[str], classes: bool | None, min_cover: float
) -> tuple[Census, bool]:
    """Count the labelled pixels, and say whether they hold classes."""
    if classes is not False:
        try:
            census = census_of(tiles, image, True, min_cover)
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
    return census_of(tiles, image, False, min_cover), False


def _from_class_image(
    reader: FeatureReader,
    bands: Bands,
    image: Layer,
    census: Census,
    max_samples: int | None,
    seed: int,
) -> TrainingSet:
    found = census.draw(class_sizes(census.totals, max_samples, image.path), seed)
    kept, features = reader.at(found.pixels)
    y, present = found.labels[kept].astype(int), sorted(census.totals)
    return replace(
        _samples(reader, bands, features, y),
        groups=linked(found.fields[kept]),
        class_names={c: image.class_names[c] for c in present if c in image.class_names},
        class_colours={c: image.class_colours[c] for c in present if c in image.class_colours},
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
    training = _samples(reader, bands, features, y)
    places = training.coordinates
    assert places is not None
    return replace(training, groups=linked(distinct_rows(places // block_side(places))[1]))


def _samples(reader: FeatureReader, bands: Bands, features: Features, y: Any) -> TrainingSet:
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
    )
