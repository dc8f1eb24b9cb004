"""Stream a scene through a model into a map."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window, intersect

from skhsi._apply.legend import UNLIKE, Legend
from skhsi._apply.map_files import check_map_files, remove_stale, unlike_path_of
from skhsi._apply.matching import Match, match_source
from skhsi._apply.models import model_tags, predictor_for
from skhsi._apply.pixels import Greenness, Patch, read_patch
from skhsi._apply.predictor import Predictor
from skhsi._apply.source import Source
from skhsi._apply.workers import check_window_size, in_order, n_workers, progress_bar
from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike, replacing
from skhsi._utils.typing import Bools
from skhsi.io import Layer, Scene, open_layer, open_scene
from skhsi.io._rasters.map_writer import MapLayout, map_writer

_MAX_WINDOW_VALUES = 2**28


@dataclass(frozen=True)
class MapReport:
    """What a run wrote. The four counts of pixels ``n_mapped`` to ``n_not_green`` are disjoint.

    ``unlike_path`` and ``n_unlike`` are None for a model that keeps no training spectra.
    """

    path: Path
    band_names: list[str]
    n_mapped: int
    n_no_data: int
    n_masked: int
    n_not_green: int
    unlike_path: Path | None
    n_unlike: int | None

    @property
    def unlike_share(self) -> float | None:
        """The share of mapped pixels that are unlike the training set."""
        return None if self.n_unlike is None else self.n_unlike / self.n_mapped


class _Job(NamedTuple):
    window: Window
    wanted: Bools
    patch: Patch | None


def predict_image(
    model: Any,
    scene: PathLike,
    output: PathLike,
    *,
    overwrite: bool = False,
    bbox: Sequence[float] | None = None,
    mask: PathLike | None = None,
    min_ndvi: float | None = None,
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
        An ENVI header or data file, or a GeoTIFF.
    output : path
        A ``.tif`` file. An earlier map is replaced only when the new one is whole.
    overwrite : bool, default=False
        Replace a file that is not an earlier map of skhsi.
    bbox : (xmin, ymin, xmax, ymax), optional
        Map only this box, in the scene's CRS; for a scene without one, in columns and rows.
    mask : path, optional
        A one-band image. Pixels where it is 0 or has no data are left out.
    min_ndvi : float, optional
        Leave out pixels of lower NDVI. 0.3 keeps vegetation.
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
    unlike_path = unlike_path_of(output)
    predictor, inputs = predictor_for(model, spatial, target_names, model_scale)
    tags = model_tags(predictor, inputs) | {"SKHSI_SCENE": Path(scene).name}
    with ExitStack() as stack:
        image = stack.enter_context(
            open_scene(
                scene, wavelengths=wavelengths, unit=unit, fwhm=fwhm, bad_bands=bad_bands,
                scale=scale, nodata=nodata, byte_order=byte_order,
            )
        )  # fmt: skip
        layer = None if mask is None else stack.enter_context(open_layer(mask, image))
        inputs += image.files + (layer.files if layer else [])
        check_map_files(output, inputs, overwrite)
        source, grid, predictor = Source.of(image), image.grid, predictor.for_bands(image.usable)
        name = source.name
        region = Window(0, 0, grid.width, grid.height) if bbox is None else grid.window(bbox, name)
        green = None if min_ndvi is None else Greenness.of(image.usable, min_ndvi, name)
        judged = green.among(source.sample) if green else slice(None)
        match = match_source(predictor, source, max_gap, judged)
        legend = Legend(predictor, predictor.n_columns(len(match.bands)))
        counts: Counter[str] = Counter()
        windows = _windows(image, predictor, match, window_size)
        windows = (w.intersection(region) for w in windows if intersect(w, region))
        jobs = (_read(image, w, predictor, match, layer, green, counts) for w in windows)

        # Both files are finished and checked before either takes its place.
        targets = [(output, legend.layout)]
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
                counts["unlike"] += int((planes[1] == 1).sum())
                bar.update(window.height * window.width)
        if not counts["mapped"]:
            raise ValueError(
                f"No pixel of {name} is left to map: {counts['masked']:,} are masked, "
                f"{counts['no data']:,} have no data and {counts['not green']:,} too low an NDVI."
            )
    remove_stale(output, predictor.marks_unlike)
    report = MapReport(
        output,
        legend.layout.names,
        counts["mapped"],
        counts["no data"],
        counts["masked"],
        counts["not green"],
        unlike_path if predictor.marks_unlike else None,
        counts["unlike"] if predictor.marks_unlike else None,
    )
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


def _read(
    image: Scene,
    window: Window,
    predictor: Predictor,
    match: Match,
    layer: Layer | None,
    green: Greenness | None,
    counts: Counter[str],
) -> _Job:
    wanted = np.ones((window.height, window.width), bool)

    def keep(reason: str, kept: Bools) -> None:
        counts[reason] += int((wanted & ~kept).sum())
        wanted[~kept] = False

    if layer:
        keep("masked", layer.read(window) != 0)
    if not wanted.any():
        return _Job(window, wanted, None)
    patch = read_patch(image, window, match.bands, predictor.halo)
    keep("no data", patch.has_data[patch.inner])
    if green:
        keep("not green", green(image.read(window, green.bands)))
    counts["mapped"] += int(wanted.sum())
    return _Job(window, wanted, patch if wanted.any() else None)


def _predict(
    job: _Job, predictor: Predictor, match: Match, legend: Legend
) -> tuple[Window, list[NDArray[Any]]]:
    def blank(layout: MapLayout) -> NDArray[Any]:
        return np.full((len(layout.names), *job.wanted.shape), layout.nodata, layout.dtype)

    planes, marks = blank(legend.layout), blank(UNLIKE)
    if job.patch is not None:
        values, unlike = job.patch.predict(job.wanted, predictor, match)
        planes[:, job.wanted] = legend.encode(values).T
        if unlike is not None:
            marks[0, job.wanted] = unlike
    return job.window, [planes, marks]
