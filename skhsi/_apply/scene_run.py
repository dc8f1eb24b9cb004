"""The loop over a scene's windows, which every kind of output shares."""

import os
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from rasterio.windows import Window, intersect

from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.matching import match_source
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
)
from skhsi._utils.log import listed
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Layer, Plots, Scene, open_scene, read_plots

_MAX_WINDOW_VALUES = 2**28  # 2 GB as float64.
_MODEL_OPTIONS = ("spatial", "target_names", "model_scale", "probabilities")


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

    def open(self, scene: PathLike) -> Scene:
        return open_scene(
            scene,
            wavelengths=self.wavelengths,
            unit=self.unit,
            fwhm=self.fwhm,
            bad_bands=self.bad_bands,
            scale=self.scale,
            nodata=self.nodata,
            byte_order=self.byte_order,
        )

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

    def results(self) -> Generator[WindowResult, None, None]:
        """Predict every window of the region."""
        region, options = self.region, self._options
        jobs = map(self._read, self._windows())
        results = in_order(self._predict, jobs, n_workers(options.n_jobs))
        with progress_bar(region.height * region.width, options.progress) as bar, closing(results):
            for result in results:
                if result.unlike is not None:
                    self.counts["unlike"] += int(result.unlike.sum())
                self.n_negative += self.predictor.count_negative(result.values)
                yield result
                bar.update(result.mapped.size)

    def check_some_pixels_mapped(self) -> None:
        counts = self.counts
        if not counts["mapped"]:
            raise ValueError(
                f"No pixel of {self.name} is left to map: {counts['masked']:,} are masked, "
                f"{counts['no data']:,} have no data and {counts['not green']:,} too low an NDVI."
            )

    def _windows(self) -> Iterator[Window]:
        predictor, grid, size = self.predictor, self.scene.grid, self._options.window_size
        depth = max(len(self.match.bands), predictor.n_bands or 0, 32) * predictor.n_blocks
        if size is not None:
            check_window_size(size)
            n_values = min(int(size), grid.height) * min(int(size), grid.width) * depth
            if n_values > _MAX_WINDOW_VALUES:
                raise ValueError(
                    f"A window of side {size} takes {n_values / 2**27:.1f} GB; the limit is 2 GB."
                )
        windows = self.scene.windows(depth, size, predictor.halo)
        return (w.intersection(self.region) for w in windows if intersect(w, self.region))

    def _read(self, window: Window) -> _Job:
        """Read a window, and count each pixel that is left out under the first reason for that."""
        wanted = np.ones((window.height, window.width), bool)

        def leave_out(reason: str, kept: Bools) -> None:
            self.counts[reason] += int((wanted & ~kept).sum())
            wanted[~kept] = False

        if self._mask:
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
        self.counts["mapped"] += int(wanted.sum())
        self.sample.add(window, wanted, patch.cube[patch.inner])
        names = self._options.covariates.names
        return _Job(window, wanted, patch, pd.DataFrame(covariates[wanted], columns=names))

    def _predict(self, job: _Job) -> WindowResult:
        if job.patch is None:
            unlike = np.empty(0, bool) if self.predictor.marks_unlike else None
            return WindowResult(job.window, job.wanted, np.empty((0, self.n_columns)), unlike)
        prediction = job.patch.predict(job.wanted, self.predictor, self.match, job.covariates)
        return WindowResult(job.window, job.wanted, *prediction)
