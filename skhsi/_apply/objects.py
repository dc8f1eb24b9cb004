"""One prediction for each field, tree or seed, from the pixels that lie in it."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window
from scipy.ndimage import distance_transform_edt
from scipy.stats import norm

from skhsi._apply.predictor import Predictor, note_negative
from skhsi._apply.scene_run import SceneRun, SceneSet, open_scenes, split_options
from skhsi._apply.table import with_predictions
from skhsi._apply.windows import with_halo
from skhsi._gp.inputs import stated_bounds
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Layer, Plots, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.raster import OutsideError, gdal, reprojected
from skhsi.io._rasters.scene import one_for_each
from skhsi.io._vectors import check_features_output, near, plots_of_each, write_features

_COVERAGE = 0.9

_SHORT_OUTLINE = 64  # In pixels.

# A pixel's weight in its object's class is its squared distance from the boundary, up to this many
# pixels, because those at the boundary are mixed. Tuned on NEON's crowns.
_MAX_DEPTH = 4


class _Members(NamedTuple):
    """Pairs of an object and one of its pixels, which count in row-major order within a window.

    ``depths`` has each pixel's distance from the nearest pixel outside its object.
    """

    objects: Ints
    pixels: Ints
    depths: Floats


@own_threads()
def predict_plots(
    model: Any,
    scenes: PathLike | Sequence[PathLike],
    plots: Any,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Predict for each field, crown or seed in some images. Only the objects' pixels are predicted.

    An object's probabilities are the means of its pixels', in which pixels near its boundary count
    less. A trait is the plain mean of the pixels' predictions. The pixels of one object tend to err
    together, so its standard deviation is the mean of theirs, and does not shrink with their
    number.

    Parameters
    ----------
    model : estimator or path
    scenes : path or sequence of path
        An object may span several tiles. Where they overlap, the last that has data counts.
    plots : path, GeoDataFrame, the result of :func:`skhsi.io.read_plots`, or a list of paths
        Polygons or points, or an image of object numbers in which 0 or no-data is the background.
        Several scenes without a CRS need a list with one such image for each.
    output : path, optional
        A ``.csv``, ``.xlsx``, ``.gpkg`` or ``.geojson`` file to write the result to.
    overwrite : bool, default=False
        Replace a file that is not an earlier table of skhsi.
    **options
        Those of :func:`predict_image`, except ``sets``. ``white`` and ``dark`` may be lists, with
        one for each scene.

    Returns
    -------
    DataFrame or GeoDataFrame
        A row for each object. It starts with the plots' own columns, or with the number and the
        centre of each object in an image. Then come ``pixels``, the number of pixels predicted;
        ``class`` and ``confidence``, or for a trait N, ``N``, ``N_std`` and its 90% interval from
        ``N_lower`` to ``N_upper``; and ``unlike_share``, the share of pixels that are unlike the
        training set.
    """
    predictor, scene_options = split_options(model, options)
    if predictor.sets is not None:
        raise ValueError("`sets` holds for single pixels, and its coverage is unknown for objects.")
    lists_probabilities = predictor.probabilities
    # Pooling an object's pixels takes the place of any smoothing.
    predictor.probabilities, predictor.walker = predictor.gives_probabilities, None
    with ExitStack() as stack:
        tiles = stack.enter_context(open_scenes(scenes, scene_options))
        stack.enter_context(gdal())  # Once, and not for each polygon that is drawn.
        objects = _open_objects(plots, tiles, stack)
        if output is not None:
            inputs = predictor.files + tiles.files + objects.files + scene_options.files()
            check_features_output(output, inputs, overwrite, objects.has_geometry)
        parts, names = [], []
        runs = stack.enter_context(closing(tiles.runs(predictor, objects.tiles)))
        for tile, run in runs:
            found = _sums(run, partial(objects.members, tile), partial(tiles.own_pixels, tile))
            parts += [objects.in_frame(tile, sums) for sums in found]
            names = run.predictor.names(run.n_columns)
    if not parts:
        raise ValueError(f"No object of {objects.name} has a pixel to predict in {tiles.name}.")

    sums = pd.concat(parts)
    sums = sums.groupby(level=list(range(sums.index.nlevels))).sum()
    means = sums[["row", "column", "unlike"]].div(sums["pixels"], axis=0)
    values = sums.drop(columns=[*means, "pixels", "weight"]).div(sums["weight"], axis=0).to_numpy()
    if predictor.classes is None:
        columns = _trait_columns(predictor, names, values)
        note_negative(predictor.count_negative(values), how_many(len(values), "object"))
    else:
        columns = _class_columns(predictor, names, values, lists_probabilities)
    if predictor.marks_unlike:
        columns["unlike_share"] = means["unlike"].to_numpy()
    predictions = pd.DataFrame({"pixels": sums["pixels"].astype(int)} | columns, sums.index)
    result = objects.table(predictions, means[["row", "column"]])
    if output is not None:
        write_features(result, output, "objects")
    return result


def _sums(
    run: SceneRun, members_in: Callable[[Window], _Members], own_pixels: Callable[..., Bools]
) -> list[pd.DataFrame]:
    """For each window, the sums over each object's pixels of all that is to be averaged."""
    pending: dict[tuple[int, ...], _Members] = {}

    def needed(window: Window) -> Bools:
        pending[window.flatten()] = members = members_in(window)
        wanted = np.zeros((window.height, window.width), bool)
        wanted.flat[members.pixels] = True
        return own_pixels(window, wanted)

    parts, predictor = [], run.predictor
    for window, mapped, values, unlike in run.results(needed):
        objects, pixels, depths = pending.pop(window.flatten())
        if not mapped.any():
            continue
        if predictor.gives_probabilities:
            values = values[:, 2:]
        elif predictor.classes is not None:  # Without probabilities, the pixels vote.
            values = values == np.arange(len(predictor.classes))
        is_mapped = mapped.ravel()[pixels]
        objects, pixels, depths = objects[is_mapped], pixels[is_mapped], depths[is_mapped]
        position = (np.cumsum(mapped) - 1)[pixels]  # Among the mapped pixels.
        weights = np.ones(len(pixels))
        if predictor.classes is not None:
            weights = np.minimum(depths, _MAX_DEPTH) ** 2
        pairs = pd.DataFrame(weights[:, None] * values[position]).assign(
            weight=weights,
            pixels=1,
            row=pixels // window.width + window.row_off + 0.5,
            column=pixels % window.width + window.col_off + 0.5,
            unlike=0 if unlike is None else unlike[position],
        )
        parts.append(pairs.groupby(objects).sum())
    if parts:
        run.note_if_shifted()
    return parts


def _class_columns(
    predictor: Predictor, names: list[str], probabilities: Floats, lists_all: bool
) -> dict[str, Any]:
    columns = {"class": predictor.class_labels[probabilities.argmax(axis=1)]}
    if predictor.gives_probabilities:
        columns["confidence"] = probabilities.max(axis=1)
    if lists_all:
        columns |= dict(zip(names[2:], probabilities.T, strict=True))
    return columns


def _trait_columns(predictor: Predictor, names: list[str], values: Floats) -> dict[str, Any]:
    if not predictor.gives_std:
        return dict(zip(names, values.T, strict=True))
    traits = names[::2]
    columns: dict[str, Any] = {}
    trained_names = getattr(predictor.final, "target_names_", range(len(traits)))
    bounds = stated_bounds(getattr(predictor.final, "bounds", None), list(trained_names))
    for trait, mean, std, limits in zip(
        traits, values.T[::2], values.T[1::2], bounds.T, strict=True
    ):
        lower, upper = np.clip(
            mean + norm.ppf((1 + _COVERAGE) / 2) * np.outer([-1, 1], std), *limits
        )
        columns |= {
            trait: mean,
            f"{trait}_std": std,
            f"{trait}_lower": lower,
            f"{trait}_upper": upper,
        }
    return columns


def _open_objects(plots: Any, tiles: SceneSet, stack: ExitStack) -> "_Shapes | _Numbers":
    one_for_each(plots, len(tiles), "plots")
    given = list(plots) if isinstance(plots, list | tuple) else [plots]
    if all(isinstance(item, str | os.PathLike) and not is_plots(item) for item in given):
        return _Numbers([stack.enter_context(Layer(path, unlabelled=0)) for path in given], tiles)
    parts = [item if isinstance(item, Plots) else read_plots(item) for item in given]
    return _Shapes(parts[0] if len(parts) == 1 else plots_of_each(parts, tiles.names), tiles)


class _Shapes:
    """Objects that are polygons or points. They may overlap, and then share pixels.

    A polygon has the pixels whose centres it holds or, if there are none, the one that it lies in.

    Attributes
    ----------
    tiles : dict
        For each tile that may hold objects, their shapes in its pixels, and their bounding boxes.
    """

    def __init__(self, plots: Plots, tiles: SceneSet) -> None:
        self._plots, self.name, self.files = plots, str(plots.path), plots.files
        self.has_geometry = True
        self.tiles: dict[int, tuple[Any, Floats]] = {}
        for tile, shapes in enumerate(plots.on_tiles(tiles)):
            shapes = shapes[np.isfinite(shapes.bounds.to_numpy()).all(axis=1)].copy()
            # A polygon this small may slip between the pixels' centres.
            for index, shape in shapes[
                (shapes.length > 0) & (shapes.length < _SHORT_OUTLINE)
            ].items():
                if not _draw(shape, _box_around(shape.bounds)).any():
                    shapes[index] = shape.representative_point()
            if len(shapes):
                self.tiles[tile] = shapes, shapes.bounds.to_numpy()

    def members(self, tile: int, window: Window) -> _Members:
        shapes, bounds = self.tiles[tile]
        left, top, width, height = window.flatten()
        margin = _MAX_DEPTH
        around = Window(left - margin, top - margin, width + 2 * margin, height + 2 * margin)
        found = [_Members(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        for index, shape in shapes[near(bounds, window)].items():
            box = _box_around(shape.bounds).intersection(around)
            depths = distance_transform_edt(np.pad(_draw(shape, box), 1))[1:-1, 1:-1]
            rows, columns = np.nonzero(depths)
            rows, columns = rows + box.row_off - top, columns + box.col_off - left
            inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            pixels = (rows * width + columns)[inside]
            found.append(_Members(np.full(len(pixels), index), pixels, depths[depths > 0][inside]))
        return _Members(*map(np.concatenate, zip(*found, strict=True)))

    def in_frame(self, tile: int, sums: pd.DataFrame) -> pd.DataFrame:
        return sums

    def table(self, predictions: pd.DataFrame, centres: pd.DataFrame) -> Any:
        """The predictions after each plot's own columns, with its geometry."""
        import geopandas

        plots = self._plots
        own = plots.columns if plots.attributes is None else plots.attributes
        own = own.reset_index(drop=True)
        predictions = predictions.reindex(own.index).fillna({"pixels": 0}).astype({"pixels": int})
        if len(empty := np.flatnonzero(predictions["pixels"] == 0)):
            note(
                f"No prediction for {len(empty):,} of {len(own):,} plots, which lie outside the "
                f"images or have no pixel left: {listed(map(plots.place, empty), 3)}."
            )
        if not len(own.columns):
            own = pd.DataFrame({plots.columns.index.name: plots.columns.index})
        return geopandas.GeoDataFrame(with_predictions(own, predictions), geometry=plots.geometry)


class _Numbers:
    """Objects that are numbered in one image for all the tiles, or in one image for each.

    With an image for each tile, each numbers its own objects.

    Attributes
    ----------
    tiles : dict
        For each tile that may hold objects, the image on its grid.
    """

    def __init__(self, images: list[Layer], tiles: SceneSet) -> None:
        self.name, self._scenes, self._is_shared = str(images[0].path), tiles, len(images) == 1
        self.files = [file for image in images for file in image.files]
        self.has_geometry = tiles.frame.is_placed
        if tiles.are_separate and self._is_shared:
            raise ValueError(
                f"The images have no CRS and position, so {self.name} cannot number the objects of "
                "them all. Give `plots` once for each image, in the same order."
            )
        self.tiles: dict[int, Layer] = {}
        for tile, image in enumerate(one_for_each(images, len(tiles), "plots")):
            try:
                self.tiles[tile] = image.on(tiles.grids[tile], tiles.names[tile])
            except OutsideError:
                if len(tiles) == 1 or not self._is_shared:
                    raise

    def members(self, tile: int, window: Window) -> _Members:
        grid = self._scenes.grids[tile]
        around, inner = with_halo(window, _MAX_DEPTH, grid.height, grid.width)
        numbers = self.tiles[tile].labels(around)
        # A pixel is interior if its four neighbours have its number. NaN equals nothing.
        padded = np.pad(numbers, 1, mode="edge")
        neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
        is_interior = np.all([numbers == neighbour for neighbour in neighbours], axis=0)
        depths: Floats = np.full(numbers.shape, float(_MAX_DEPTH))
        if not is_interior.all():
            depths = 1 + distance_transform_edt(is_interior)
        numbers, depths = numbers[inner].ravel(), depths[inner].ravel()
        pixels = np.flatnonzero(~np.isnan(numbers))
        return _Members(numbers[pixels].astype(np.intp), pixels, depths[pixels])

    def in_frame(self, tile: int, sums: pd.DataFrame) -> pd.DataFrame:
        """One tile's sums, indexed by image and number, with positions that all the tiles share."""
        scenes, counts = self._scenes, sums[["pixels"]].to_numpy()
        if scenes.frame.is_placed:
            centres = sums[["row", "column"]].to_numpy() / counts
            sums[["row", "column"]] = counts * reprojected(
                centres, scenes.grids[tile], scenes.frame
            )
        return pd.concat({0 if self._is_shared else tile: sums})

    def table(self, predictions: pd.DataFrame, centres: pd.DataFrame) -> Any:
        """The predictions after each object's number and centre, which is also its geometry."""
        import geopandas

        frame, index = self._scenes.frame, predictions.index
        own = pd.DataFrame({"object": index.get_level_values(1)}, index)
        if not self._is_shared:
            own.insert(0, "image", np.array(self._scenes.names)[index.get_level_values(0)])
        if not frame.is_placed:
            return with_predictions(own.join(centres.round(1)), predictions)
        x, y = frame.transform @ (centres["column"].to_numpy(), centres["row"].to_numpy())
        table = with_predictions(own.assign(x=x, y=y), predictions)
        points = geopandas.points_from_xy(x, y)
        return geopandas.GeoDataFrame(table, geometry=points, crs=frame.crs.to_wkt())


def _box_around(bounds: Sequence[float]) -> Window:
    """The pixels that a shape's bounding box touches."""
    left, top, right, bottom = np.floor(bounds).astype(int).tolist()
    return Window(left, top, right - left + 1, bottom - top + 1)


def _draw(shape: Any, window: Window) -> Bools:
    corner = Affine.translation(window.col_off, window.row_off)
    return rasterize([shape], (window.height, window.width), transform=corner, dtype="u1") > 0
