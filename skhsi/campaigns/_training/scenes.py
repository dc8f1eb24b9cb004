"""Training samples from a scene, at plots or under a label image."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from skhsi._apply.matching import Match
from skhsi._apply.pixels import read_patch
from skhsi._compose.replicates import linked
from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training.bands import seen_like, usable_bands
from skhsi.campaigns._training.label_image import labelled_pixels
from skhsi.campaigns._training.limits import chosen_rows, limited
from skhsi.campaigns._training.plots import PlacedPlots
from skhsi.campaigns._training.samples import TrainingSet
from skhsi.io import Bands, Layer, Plots, Scene, Sheet, open_layer, open_scene, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._tables.join import Join
from skhsi.io._vectors.footprints import by_window


def from_scene(
    scene: PathLike | Scene,
    labels: Any,
    targets: str | Sequence[str] = (),
    *,
    traits: PathLike | Sheet | None = None,
    id: str | None = None,
    traits_id: str | None = None,
    id_pattern: str | None = None,
    group: str | None = None,
    classes: bool | None = None,
    spatial: Any = None,
    like: Any = None,
    drop_water_bands: bool = False,
    max_samples: int | None = None,
    random_state: int = 0,
) -> TrainingSet:
    """Gather samples from a scene. Only the windows that hold them are read.

    For classes each pixel is a sample. For traits each plot is one, with its mean spectrum.

    Parameters
    ----------
    scene : path, or the result of :func:`skhsi.io.open_scene`
    labels : path, GeoDataFrame, or the result of ``read_plots`` or ``open_layer``
        Points or polygons in any CRS, or an image of classes. In that, no-data marks no label, and
        so does 0 unless the image declares another no-data value.
    targets : str or sequence of str
        For plots: attributes that hold traits, or one that holds classes.
    traits, id, traits_id, id_pattern, group, classes : optional
        For plots, as in :func:`from_table`. Features with the same identifier are one plot.
    spatial : LocalMeans, optional
        For classes: add the features of each pixel's surroundings.
    like, drop_water_bands, max_samples, random_state : optional
        As in :func:`from_table`.
    """
    names = [targets] if isinstance(targets, str) else list(targets)

    def finished(training: TrainingSet) -> TrainingSet:
        return (
            training if like is None else seen_like(training, like, drop_water_bands, random_state)
        )

    with ExitStack() as stack:
        image = scene if isinstance(scene, Scene) else stack.enter_context(open_scene(scene))
        bands = usable_bands(image, drop_water_bands and like is None)
        if isinstance(labels, str | os.PathLike) and not is_plots(labels):
            labels = stack.enter_context(open_layer(labels, image))
        if isinstance(labels, Layer):
            given = {"targets": names, "traits": traits is not None, "id": id, "group": group}
            for option, value in (given | {"classes=False": classes is False}).items():
                if value:
                    raise ValueError(f"`{option}` does not apply to a label image, only to plots.")
            return finished(_under(image, bands, labels, spatial, max_samples, random_state))
        plots = labels if isinstance(labels, Plots) else read_plots(labels)
        join = Join(plots, traits, id, traits_id, id_pattern)
        placed = PlacedPlots(plots, join, names, classes, image.grid, str(image.path))
        if placed.targets.are_classes:
            plot, pixels, X = _pixels_of(placed, image, bands, spatial, max_samples, random_state)
        elif spatial is None:
            plot, pixels, X = _means_of(placed, image, bands, placed.among(placed.plot))
            _require_data(len(plot), image)
        else:
            raise ValueError("`spatial` applies to classes. A trait uses its plot's mean spectrum.")
    used, position = np.unique(plot, return_inverse=True)
    groupings = [placed.overlaps[used]] + ([join.groups(group, used)] if group else [])
    training = TrainingSet(
        X,
        placed.targets.y(plot),
        bands,
        image.files + plots.files + join.files,
        linked(linked(*groupings)[position]),
        group or "plot",
        np.array([placed.name(number) for number in used], dtype=object)[position],
        pixels,
        image.grid,
        spatial,
        placed.outlines(used)[position],
    )
    if training.has_traits:
        training = limited(training, max_samples, random_state, plots.path)
    return finished(training)


def _pixels_of(
    placed: PlacedPlots,
    scene: Scene,
    bands: Bands,
    spatial: Any,
    max_samples: int | None,
    seed: int,
) -> tuple[Ints, Ints, Floats]:
    """The plot, the place and the features of each chosen pixel."""
    chosen = chosen_rows(placed.class_codes[placed.plot], max_samples, seed, placed.path)
    kept, X = _features(scene, bands, placed.pixels[chosen], spatial)
    plot = placed.plot[chosen[kept]]
    # This reports the plots on no-data, and not those that the random choice passed over.
    _means_of(placed, scene, bands, placed.among(placed.plot) & ~placed.among(plot))
    return plot, placed.pixels[chosen[kept]], X


def _means_of(
    placed: PlacedPlots, scene: Scene, bands: Bands, which: Bools
) -> tuple[Ints, Ints, Floats]:
    """Those of these plots that have data, a pixel of each, and their mean spectra."""
    plot, X = placed.means(lambda window: scene.read(window, np.flatnonzero(bands.good)), which)
    placed.report(which & ~placed.among(plot), f"lie on no-data in {scene.path}")
    order, counts = np.argsort(placed.plot, kind="stable"), np.bincount(placed.plot)
    return plot, placed.pixels[order[(np.cumsum(counts) - counts + counts // 2)[plot]]], X


def _under(
    scene: Scene, bands: Bands, labels: Layer, spatial: Any, max_samples: int | None, seed: int
) -> TrainingSet:
    pixels, y, fields = labelled_pixels(scene, labels, max_samples, seed)
    kept, X = _features(scene, bands, pixels, spatial)
    present = np.unique(y).tolist()
    return TrainingSet(
        X,
        y[kept],
        bands,
        scene.files + labels.files,
        linked(fields[kept]),
        coordinates=pixels[kept],
        grid=scene.grid,
        spatial=spatial,
        class_names={c: labels.class_names[c] for c in present if c in labels.class_names},
        class_colours={c: labels.class_colours[c] for c in present if c in labels.class_colours},
    )


def _features(scene: Scene, bands: Bands, pixels: Ints, spatial: Any) -> tuple[Ints, Floats]:
    """The positions of the pixels that have data, row by row, and their features."""
    match, parts = Match(np.flatnonzero(bands.good)), []
    for window, members, inner in by_window(pixels):
        patch = read_patch(scene, window, match.bands, 0 if spatial is None else spatial.halo)
        position = np.full((window.height, window.width), -1)
        position[inner] = members
        wanted = (position >= 0) & patch.has_data[patch.inner]
        parts.append((position[wanted], patch.features(wanted, match, spatial)[0]))
    kept, X = map(np.concatenate, zip(*parts, strict=True))
    _require_data(len(kept), scene)
    if lost := len(pixels) - len(kept):
        note(f"Left out {lost:,} labelled pixels that have no data.")
    order = np.lexsort(pixels[kept].T[::-1])
    return kept[order], X[order]


def _require_data(count: int, scene: Scene) -> None:
    if not count:
        raise ValueError(
            f"No labelled pixel of {scene.path} has data in every good band. If some bands are "
            "bad, name them with `bad_bands`."
        )
