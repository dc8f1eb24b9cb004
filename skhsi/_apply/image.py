"""Stream a scene through a model into a map."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window, intersect

from skhsi._apply.batch import PixelBatch, is_shifted
from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.legend import UNLIKE, Legend
from skhsi._apply.map_files import (
    check_map_files,
    probabilities_path_of,
    remove_stale,
    unlike_path_of,
)
from skhsi._apply.masks import Mask, open_mask
from skhsi._apply.matching import Match, match_source
from skhsi._apply.models import Loaded, model_tags, predictor_for
from skhsi._apply.pixels import Greenness, Patch, read_patch
from skhsi._apply.predictor import Predictor, note_negative
from skhsi._apply.source import Source
from skhsi._apply.workers import check_window_size, in_order, n_workers, progress_bar
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike, replacing
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Scene, open_scene
from skhsi.io._rasters.maps import MapLayout, map_writer

_REMEDY = "Check the map at plots, or train on labels from this scene."
_MAX_WINDOW_VALUES = 2**28


@dataclass(frozen=True)
class MapReport:
    """What a run wrote. The four counts of pixels ``n_mapped`` to ``n_not_green`` are disjoint.

    ``unlike_path`` and ``n_unlike`` are None for a model without a summary of its spectra.
    ``shifted`` says whether the mapped pixels as a whole differ from the training set.
    ``n_negative`` counts the negative pixels of each trait that was never negative in training.
    """

    path: Path
    band_names: list[str]
    n_mapped: int
    n_no_data: int
    n_masked: int
    n_not_green: int
    unlike_path: Path | None
    n_unlike: int | None
    shifted: bool = False
    probabilities_path: Path | None = None
    n_negative: dict[str, int] = field(default_factory=dict)

    @property
    def unlike_share(self) -> float | None:
        """The share of mapped pixels that are unlike the training set."""
        return None if self.n_unlike is None else self.n_unlike / self.n_mapped


class _Job(NamedTuple):
    window: Window
    wanted: Bools
    patch: Patch | None = None
    covariates: pd.DataFrame | None = None


def predict_image(
    model: Any,
    scene: PathLike,
    output: PathLike,
    *,
    overwrite: bool = False,
    bbox: Sequence[float] | None = None,
    mask: Any = None,
    min_ndvi: float | None = None,
    covariates: Any = None,
    probabilities: bool = False,
    spatial: Any = None,
    target_names: Sequence[str] | None = None,
    model_scale: float | None = None,
    max_gap: float | None = None,
    wavelengths: ArrayLike | None = None,
    unit: str | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
    byte_order: str | None = None,
    window_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> MapReport:
    """Map a scene of any size with a fitted estimator or pipeline.

    The map has a band for each trait and, if the model gives one, its standard deviation (``N``,
    ``N_std``); or ``class`` and ``confidence``. Beside ``map.tif``, ``map_unlike.tif`` marks the
    pixels whose spectrum or prediction is unlike the training set.

    Parameters
    ----------
    model : estimator or path
        One that knows its wavelengths is matched to the scene by them, any other by band count.
        Unless it is or starts with an estimator of skhsi, it needs ``model_scale``.
    scene : path
        Whatever :func:`skhsi.io.open_scene` takes.
    output : path
        A ``.tif`` file. An earlier map is replaced only when the new one is whole.
    overwrite : bool, default=False
        Replace a file that is not an earlier map of skhsi.
    bbox : (xmin, ymin, xmax, ymax), optional
        Map only this box, in the scene's CRS; for a scene without one, in columns and rows.
    mask : path, GeoDataFrame, or the result of :func:`skhsi.io.read_plots`, optional
        Pixels are left out where a one-band image is 0 or has no data, or outside polygons.
    min_ndvi : float, optional
        Leave out pixels of lower NDVI. 0.3 keeps vegetation.
    covariates : path, list of path, or dict of path by name, optional
        The images that the model takes beside the spectrum, as in
        :func:`skhsi.campaigns.from_scene`. A pixel where one has no data is left out.
    probabilities : bool, default=False
        For classes, also write ``map_probabilities.tif``, with a band for each in percent.
    spatial : LocalMeans, optional
        The spatial features that the model was fitted on, if it does not declare them.
    target_names : sequence of str, optional
        For a model that does not remember them.
    model_scale : float, optional
        The value of a perfect reflector in the training data: 100 for percent.
    max_gap : float, optional
        Allow interpolation between good bands up to this many nm apart.
    wavelengths, unit, fwhm, bad_bands, scale, nodata, byte_order : optional
        In place of the scene's own metadata, as in :func:`skhsi.io.open_scene`.
    window_size : int, optional
        The side of the windows, in pixels. By default each holds about 32 MB.
    n_jobs : int, optional
        The number of windows to predict at once; -1 for one on each core.
    progress : bool, optional
        Whether to show a progress bar. By default on a terminal, and elsewhere after five seconds.

    Returns
    -------
    MapReport
    """
    output, workers = Path(output), n_workers(n_jobs)
    unlike_path, probabilities_path = unlike_path_of(output), probabilities_path_of(output)
    predictor, inputs = predictor_for(model, spatial, target_names, model_scale)
    predictor = predictor.with_probabilities(probabilities)
    beside = CovariateImages.of(covariates).named_as(predictor.covariates)
    tags = model_tags(predictor, inputs) | {"SKHSI_SCENE": Path(scene).name}
    with ExitStack() as stack:
        image = stack.enter_context(
            open_scene(
                scene, wavelengths=wavelengths, unit=unit, fwhm=fwhm, bad_bands=bad_bands,
                scale=scale, nodata=nodata, byte_order=byte_order,
            )
        )  # fmt: skip
        grid, name = image.grid, str(image.path)
        masking = None if mask is None else stack.enter_context(open_mask(mask, grid, name))
        inputs += image.files + beside.files + (masking.files if masking else [])
        check_map_files(output, inputs, overwrite, probabilities)
        source = Source.of(image)._replace(has_covariates=bool(beside.names))
        predictor = predictor.for_bands(image.usable)
        region = Window(0, 0, grid.width, grid.height) if bbox is None else grid.window(bbox, name)
        if outside := beside.missing_from(grid):
            raise ValueError(f"{listed(outside)} lies outside {name}. Check its CRS and position.")
        green = None if min_ndvi is None else Greenness.of(image.usable, min_ndvi, name)
        judged = green.among(source.sample) if green else slice(None)
        match = match_source(predictor, source, max_gap, judged)
        legend = Legend(predictor, predictor.n_columns(len(match.bands)))
        batch = PixelBatch(grid.width, len(match.bands))
        read_beside = stack.enter_context(beside.on(grid, name))
        reader = _Reader(image, match, predictor, masking, green, beside.names, read_beside)
        windows = _windows(image, predictor, match, window_size)
        jobs = (reader.job(w.intersection(region), batch) for w in windows if intersect(w, region))
        counts, negative = reader.counts, Counter[str]()

        # All files are finished and checked before any takes its place.
        targets = [(output, legend.layout)]
        if legend.probabilities:
            targets.append((probabilities_path, legend.probabilities))
        if predictor.marks_unlike:
            targets.append((unlike_path, UNLIKE))
        partials = [stack.enter_context(replacing(path)) for path, _ in targets]
        with ExitStack() as writing:
            writers = [
                writing.enter_context(map_writer(partial, path, grid.part(region), layout, tags))
                for partial, (path, layout) in zip(partials, targets, strict=True)
            ]
            bar = writing.enter_context(progress_bar(region.height * region.width, progress))
            results = in_order(lambda job: _predict(job, predictor, match, legend), jobs, workers)
            for window, planes in writing.enter_context(closing(results)):
                left, top = window.col_off - region.col_off, window.row_off - region.row_off
                for write, values in zip(writers, planes, strict=False):
                    write(Window(left, top, window.width, window.height), values)
                counts["unlike"] += int((planes[-1] == 1).sum())
                negative += predictor.count_negative(planes[0].reshape(len(planes[0]), -1).T)
                bar.update(window.height * window.width)
        if not counts["mapped"]:
            raise ValueError(
                f"No pixel of {name} is left to map: {counts['masked']:,} are masked, "
                f"{counts['no data']:,} have no data and {counts['not green']:,} too low an NDVI."
            )
    remove_stale(output, dict(targets))
    report = MapReport(
        output,
        legend.layout.names,
        counts["mapped"],
        counts["no data"],
        counts["masked"],
        counts["not green"],
        unlike_path if predictor.marks_unlike else None,
        counts["unlike"] if predictor.marks_unlike else None,
        is_shifted(predictor, match, batch.spectra, name, _REMEDY),
        probabilities_path if probabilities else None,
        dict(negative),
    )
    if not isinstance(model, Loaded):  # predict_images gives one note for all its scenes.
        note_negative(negative, how_many(report.n_mapped, "pixel"))
    if report.unlike_share is not None:
        note(
            f"{report.unlike_share:.1%} of the mapped pixels are unlike the training set; "
            f"{unlike_path} marks them."
        )
    return report


def _windows(image: Scene, predictor: Predictor, match: Match, size: Any) -> Iterator[Window]:
    depth = max(len(match.bands), predictor.n_bands or 0, 32) * predictor.n_blocks
    if size is not None:
        check_window_size(size)
        values = min(int(size), image.grid.height) * min(int(size), image.grid.width) * depth
        if values > _MAX_WINDOW_VALUES:
            raise ValueError(
                f"A window of side {size} takes {values / 2**27:.1f} GB; the limit is 2 GB."
            )
    return image.windows(depth, size, predictor.halo)


@dataclass
class _Reader:
    """Reads windows, and counts their pixels by what becomes of them."""

    image: Scene
    match: Match
    predictor: Predictor
    mask: Mask | None
    green: Greenness | None
    covariates: list[str]
    read_covariates: Callable[[Window], Floats]
    counts: Counter[str] = field(default_factory=Counter)

    def job(self, window: Window, batch: PixelBatch) -> _Job:
        wanted = np.ones((window.height, window.width), bool)

        def keep(reason: str, kept: Bools) -> None:
            self.counts[reason] += int((wanted & ~kept).sum())
            wanted[~kept] = False

        if self.mask:
            keep("masked", self.mask.kept(window))
        if self.image.is_gap(window):
            keep("no data", np.zeros_like(wanted))
        if not wanted.any():
            return _Job(window, wanted)
        model = self.predictor
        patch = read_patch(self.image, window, self.match.bands, model.halo, model.dtype)
        keep("no data", patch.has_data[patch.inner])
        if wanted.any():
            beside = self.read_covariates(window)
            keep("no data", ~np.isnan(beside.sum(axis=2)))
        if self.green:
            keep("not green", self.green(self.image.read(window, self.green.bands)))
        if not wanted.any():
            return _Job(window, wanted)
        self.counts["mapped"] += int(wanted.sum())
        batch.add(window, wanted, patch.cube[patch.inner])
        return _Job(window, wanted, patch, pd.DataFrame(beside[wanted], columns=self.covariates))


def _predict(
    job: _Job, predictor: Predictor, match: Match, legend: Legend
) -> tuple[Window, list[NDArray[Any]]]:
    """The planes of the map, of any probabilities, and of the marks."""

    def blank(layout: MapLayout) -> NDArray[Any]:
        return np.full((len(layout.names), *job.wanted.shape), layout.nodata, layout.dtype)

    planes = [blank(layout) for layout in (legend.layout, legend.probabilities, UNLIKE) if layout]
    if job.patch is not None:
        values, unlike = job.patch.predict(job.wanted, predictor, match, job.covariates)
        stored = np.split(legend.encode(values).T, [len(planes[0])])
        for plane, part in zip(planes[:-1], stored, strict=False):
            plane[:, job.wanted] = part
        if unlike is not None:
            planes[-1][0, job.wanted] = unlike
    return job.window, planes
