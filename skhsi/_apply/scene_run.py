"""The loop over a scene's windows, which every kind of output shares."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from rasterio.windows import Window, intersect

from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.matching import match_source, note_if_shifted
from skhsi._apply.predictor import Predictor
from skhsi._apply.scale import Source
from skhsi._apply.windows import (
    NdviFilter,
    Patch,
    PixelSample,
    check_window_size,
    in_order,
    is_vector,
    n_workers,
    open_mask,
    progress_bar,
    read_patch,
    relative_to,
    with_halo,
)
from skhsi._utils.log import listed, notes_summarised
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Layer, Plots, Scene, read_plots
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._rasters.raster import OutsideError
from skhsi.io._rasters.scene import NoDataError, scene_opener

_MAX_WINDOW_VALUES = 2**28  # 2 GB as float64.
_MODEL_OPTIONS = ("spatial", "target_names", "model_scale", "probabilities", "sets")

_READER_OPTIONS = (
    "wavelengths", "unit", "fwhm", "bad_bands", "scale", "nodata", "byte_order", "white", "dark",
)  # fmt: skip


@dataclass(frozen=True)
class SceneOptions:
    """The options of :func:`skhsi.predict_image` that say how to read a scene, and which part."""

    bbox: Sequence[float] | None = None
    mask: Any = None
    min_ndvi: float | None = None
    covariates: Any = None
    max_gap: float | None = None
    wavelengths: Any = None
    unit: str | None = None
    fwhm: Any = None
    bad_bands: Sequence[int] | None = None
    scale: float | None = None
    nodata: float | None = None
    byte_order: str | None = None
    white: Any = None
    dark: Any = None
    window_size: int | None = None
    n_jobs: int | None = None
    progress: bool | None = None

    def for_model(self, predictor: Predictor) -> Self:
        """Check the options, and read what all the scenes share: polygons and covariates' names."""
        n_workers(self.n_jobs)
        mask = self.mask
        if is_vector(mask) and not isinstance(mask, Plots):
            mask = read_plots(mask)
        covariates = CovariateImages.of(self.covariates).named_as(predictor.covariates)
        return replace(self, mask=mask, covariates=covariates)

    def opener(self, scenes: Sequence[PathLike]) -> Callable[[PathLike], Scene]:
        """A function that opens any of these scenes."""
        return scene_opener(scenes, **{name: getattr(self, name) for name in _READER_OPTIONS})

    def files(self) -> list[Path]:
        """The files that the options name, which no output may replace."""
        files = list(self.covariates.files)
        if isinstance(self.mask, Plots):
            files += self.mask.files
        elif isinstance(self.mask, str | os.PathLike):
            with Layer(self.mask) as image:
                files += image.files
        return files


def split_options(model: Any, options: dict[str, Any]) -> tuple[Predictor, SceneOptions]:
    """Sort keywords of :func:`skhsi.predict_image` into the model's and the scene's."""
    predictor = Predictor(model, **{k: v for k, v in options.items() if k in _MODEL_OPTIONS})
    scene_options = SceneOptions(**{k: v for k, v in options.items() if k not in _MODEL_OPTIONS})
    return predictor, scene_options.for_model(predictor)


class WindowResult(NamedTuple):
    """The predictions in one window. ``values`` and ``unlike`` have a row for each mapped pixel."""

    window: Window
    mapped: Bools
    values: Floats
    unlike: Bools | None


class _Job(NamedTuple):
    """What a worker needs to predict one window. ``patch`` is None if no pixel is wanted."""

    window: Window
    wanted: Bools
    patch: Patch | None = None
    covariates: pd.DataFrame | None = None


class SceneRun(ExitStack):
    """One model applied to one open scene. Close it after use.

    The bands and the scale are matched when it is made, so any refusal comes before the work.

    Attributes
    ----------
    predictor : Predictor
        The model, adapted to the scene's bands.
    match : Match
    n_columns : int
        The number of values in a prediction.
    region : Window
        The part of the scene to map.
    counts : Counter
        The pixels so far that were "mapped", "masked", "no data" or "not green". Of the mapped
        pixels, it also counts those that are "unlike" the training set.
    class_counts : ndarray of shape (n_classes,)
        The pixels so far of each class. It is empty for a regressor.
    n_negative : Counter
        As :meth:`Predictor.count_negative` gives it.
    sample : PixelSample
    """

    def __init__(self, predictor: Predictor, scene: Scene, options: SceneOptions) -> None:
        super().__init__()
        self.scene, self.name, self._options = scene, str(scene.path), options
        grid, covariates = scene.grid, options.covariates
        with ExitStack() as opened:  # It closes the mask if anything below fails.
            self._mask = None
            if options.mask is not None:
                self._mask = opened.enter_context(open_mask(options.mask, grid, self.name))
            source = Source.of(scene)._replace(has_covariates=bool(covariates.names))
            self.predictor = predictor.for_bands(scene.usable)
            self.region = Window(0, 0, grid.width, grid.height)
            if options.bbox is not None:
                self.region = grid.window(options.bbox, self.name)
            if outside := covariates.missing_from(grid):
                raise ValueError(
                    f"{listed(outside)} lies outside {self.name}. Check its CRS and position."
                )
            self._ndvi_filter = None
            typical: Bools | slice = slice(None)
            if options.min_ndvi is not None:
                self._ndvi_filter = NdviFilter.of(scene.usable, options.min_ndvi, self.name)
                typical = self._ndvi_filter.among(source.sample)
            self.match = match_source(self.predictor, source, options.max_gap, typical)
            self.n_columns = self.predictor.n_columns(len(self.match.bands))
            self._read_covariates = opened.enter_context(covariates.on(grid, self.name))
            self.push(opened.pop_all())
        self.sample = PixelSample(grid.width, len(self.match.bands))
        self.counts, self.n_negative = Counter[str](), Counter[str]()
        self.class_counts = np.zeros(
            0 if predictor.classes is None else len(predictor.classes), int
        )

    def results(
        self, needed: Callable[[Window], Bools] | None = None
    ) -> Generator[WindowResult, None, None]:
        """Predict every window of the region. ``needed`` acts as a further mask."""
        region, self._needed = self.region, needed
        with progress_bar(region.height * region.width, self._options.progress) as bar:
            if self.predictor.walker is None:
                results = self._predictions(region, region, bar)
            else:
                results = self._smoothed_predictions(bar)
            with closing(results):
                for result in results:
                    if result.unlike is not None:
                        self.counts["unlike"] += int(result.unlike.sum())
                    if n_classes := len(self.class_counts):
                        positions = result.values[:, 0].astype(int)
                        self.class_counts += np.bincount(positions, minlength=n_classes)
                    self.n_negative += self.predictor.count_negative(result.values)
                    yield result

    def inputs_at(self, pixels: Ints) -> Any:
        """The input of the model's last step at these rows and columns, which must have data."""
        predictor, names = self.predictor, self._options.covariates.names
        order, features, covariates = [], [], []
        for _, window, members, in_window in by_tile(np.insert(pixels, 0, 0, axis=1)):
            position = np.full((window.height, window.width), -1)
            position[in_window] = members
            wanted = position >= 0
            patch = read_patch(self.scene, window, self.match.bands, predictor.halo)
            order.append(position[wanted])
            features.append(patch.features(wanted, self.match, predictor.spatial))
            covariates.append(self._read_covariates(window)[wanted])
        as_given = np.argsort(np.concatenate(order))
        frame = pd.DataFrame(np.vstack(covariates)[as_given], columns=names)
        return predictor.transform(np.vstack(features)[as_given], frame)

    def note_if_shifted(self) -> bool:
        """Whether the mapped pixels differ as a whole from the training set. If so, say so."""
        remedy = "Check the map at plots, or train on labels from this scene."
        return note_if_shifted(self.predictor, self.match, self.sample.spectra, self.name, remedy)

    def check_some_pixels_mapped(self) -> None:
        counts = self.counts
        if not counts["mapped"]:
            raise ValueError(
                f"No pixel of {self.name} is left to map: {counts['masked']:,} are masked, "
                f"{counts['no data']:,} have no data and {counts['not green']:,} too low an NDVI."
            )

    def _predictions(
        self, area: Window, counted: Window, bar: Any
    ) -> Generator[WindowResult, None, None]:
        """Predict the windows of an area. Its pixels outside ``counted`` are only context."""
        jobs = (self._read(window, counted) for window in self._windows(area))
        with closing(in_order(self._predict, jobs, n_workers(self._options.n_jobs))) as results:
            for result in results:
                yield result
                bar.update(int(_inside(result.window, counted).sum()))

    def _smoothed_predictions(self, bar: Any) -> Generator[WindowResult, None, None]:
        """Predict large tiles with the walker's halo around them, so that they leave no seams."""
        predictor, grid, region = self.predictor, self.scene.grid, self.region
        side = predictor.walker._tile_side(len(predictor.class_labels))
        for top, left in product(*(range(s.start, s.stop, side) for s in region.toslices())):
            tile = Window(left, top, side, side).intersection(region)
            area, inner = with_halo(tile, predictor.walker.halo, grid.height, grid.width)
            shape = (area.height, area.width)
            inputs = np.full((*shape, predictor.n_walker_inputs), np.nan, np.float32)
            unlike = np.zeros(shape, bool)
            with closing(self._predictions(area, tile, bar)) as results:
                for result in results:
                    if result.mapped.any():
                        part = relative_to(result.window, area).toslices()
                        inputs[part][result.mapped] = result.values
                        unlike[part][result.mapped] = result.unlike
            mapped = ~np.isnan(inputs[inner][:, :, 0])
            values = np.empty((0, self.n_columns))
            if mapped.any():
                values = predictor.smoothed(inputs)[inner][mapped]
            yield WindowResult(tile, mapped, values, unlike[inner][mapped])

    def _windows(self, area: Window) -> Iterator[Window]:
        predictor, grid, size = self.predictor, self.scene.grid, self._options.window_size
        depth = max(self.match.depth(predictor), 32 * predictor.n_blocks)
        if size is not None:
            check_window_size(size)
            n_values = min(int(size), grid.height) * min(int(size), grid.width) * depth
            if n_values > _MAX_WINDOW_VALUES:
                raise ValueError(
                    f"A window of side {size} takes {n_values / 2**27:.1f} GB; the limit is 2 GB."
                )
        windows = self.scene.windows(depth, size, predictor.halo)
        return (window.intersection(area) for window in windows if intersect(window, area))

    def _read(self, window: Window, counted: Window) -> _Job:
        """Read a window, and count each pixel that is left out under the first reason for that."""
        wanted, is_counted = np.ones((window.height, window.width), bool), _inside(window, counted)

        def leave_out(reason: str, kept: Bools) -> None:
            self.counts[reason] += int((wanted & ~kept & is_counted).sum())
            wanted[~kept] = False

        if self._needed:
            leave_out("masked", self._needed(window))
        if self._mask and wanted.any():
            leave_out("masked", self._mask(window))
        if self.scene.is_gap(window):
            leave_out("no data", np.zeros_like(wanted))
        if not wanted.any():
            return _Job(window, wanted)
        predictor = self.predictor
        patch = read_patch(self.scene, window, self.match.bands, predictor.halo, predictor.dtype)
        leave_out("no data", patch.has_data[patch.inner])
        if not wanted.any():
            return _Job(window, wanted)
        covariates = self._read_covariates(window)
        leave_out("no data", ~np.isnan(covariates.sum(axis=2)))
        if self._ndvi_filter:
            red_and_infrared = self.scene.read(window, self._ndvi_filter.bands)
            leave_out("not green", self._ndvi_filter(red_and_infrared))
        if not wanted.any():
            return _Job(window, wanted)
        self.counts["mapped"] += int((wanted & is_counted).sum())
        self.sample.add(window, wanted & is_counted, patch.cube[patch.inner])
        names = self._options.covariates.names
        return _Job(window, wanted, patch, pd.DataFrame(covariates[wanted], columns=names))

    def _predict(self, job: _Job) -> WindowResult:
        if job.patch is None:
            unlike = np.empty(0, bool) if self.predictor.marks_unlike else None
            return WindowResult(job.window, job.wanted, np.empty((0, self.n_columns)), unlike)
        prediction = job.patch.predict(job.wanted, self.predictor, self.match, job.covariates)
        return WindowResult(job.window, job.wanted, *prediction)


class SceneSet(Tiles):
    """One or more scenes that count as one image, for results that may span several of them."""

    def __init__(self, paths: Sequence[PathLike], options: SceneOptions) -> None:
        self._options = options
        super().__init__(paths, options.opener(paths))

    def read(self, tile: int, window: Window) -> Floats:
        """Only the middle good band, which is enough to tell where a tile has data."""
        good = np.flatnonzero(self[tile].bands.good)
        return self[tile].read(window, good)[:, :, len(good) // 2, None]

    def runs(
        self, predictor: Predictor, tiles: Iterable[int]
    ) -> Generator[tuple[int, SceneRun], None, None]:
        """A run for each of these tiles, unless it is empty or lies outside the box or the mask."""
        for tile in tiles:
            # Opened anew, because looking into its neighbours may close the shared one.
            with self._options.opener(self.names)(self.names[tile]) as scene:
                try:
                    run = SceneRun(predictor, scene, self._options)
                except (OutsideError, NoDataError):
                    if len(self) == 1:
                        raise
                    continue
                with run:
                    yield tile, run

    def own_pixels(self, tile: int, window: Window, wanted: Bools) -> Bools:
        """Which of the wanted pixels count in this tile, and not in another that overlaps it."""
        own = wanted.copy()
        if own.any():
            centres = np.argwhere(wanted) + np.array([window.row_off, window.col_off]) + 0.5
            own[wanted] = self.counted(tile, centres)
        return own


@contextmanager
def open_scenes(scenes: PathLike | Sequence[PathLike], options: SceneOptions) -> Iterator[SceneSet]:
    """Yield the scenes as one image. Each note is given once, however often a tile is opened."""
    paths = [scenes] if isinstance(scenes, str | os.PathLike) else list(scenes)
    with notes_summarised(list(map(str, paths))), SceneSet(paths, options) as tiles:
        yield tiles


def _inside(window: Window, other: Window) -> Bools:
    """Which pixels of a window lie in another window."""
    rows, columns = np.ogrid[: window.height, : window.width]
    rows, columns = rows + window.row_off - other.row_off, columns + window.col_off - other.col_off
    return (rows >= 0) & (rows < other.height) & (columns >= 0) & (columns < other.width)
