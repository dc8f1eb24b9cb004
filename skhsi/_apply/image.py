"""Map scenes of any size, one window at a time."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skhsi._apply.map_files import (
    UNLIKE,
    Legend,
    check_map_files,
    model_tags,
    probabilities_path_of,
    remove_stale,
    sets_path_of,
    unlike_path_of,
)
from skhsi._apply.predictor import Predictor, note_negative
from skhsi._apply.scene_run import SceneOptions, SceneRun, WindowResult, split_options
from skhsi._apply.windows import relative_to
from skhsi._utils.log import how_many, listed, note, notes_summarised
from skhsi._utils.outputs import PathLike, replacing
from skhsi._utils.threads import own_threads
from skhsi.io import Scene
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.maps import MapLayout, map_writer
from skhsi.io._rasters.raster import OutsideError

_MAX_REASONS = 3  # An error about many scenes explains only so many of their failures.


@dataclass(frozen=True)
class MapReport:
    """What a run wrote. Each pixel is in one of the four counts, ``n_mapped`` to ``n_not_green``.

    ``unlike_path`` and ``n_unlike`` are None for a model without a summary of its spectra.
    ``shifted`` says whether the mapped pixels as a whole differ from the training set.
    ``n_negative`` counts the negative pixels of each trait that was never negative in training.
    ``class_counts`` has the number of pixels of each class, by its name.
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
    sets_path: Path | None = None
    class_counts: dict[str, int] = field(default_factory=dict)

    @property
    def unlike_share(self) -> float | None:
        """The share of mapped pixels that are unlike the training set."""
        return None if self.n_unlike is None else self.n_unlike / self.n_mapped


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
    sets: float | None = None,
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
    white: PathLike | None = None,
    dark: PathLike | None = None,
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
        If it knows its wavelengths, the scene's bands are matched to them. Otherwise the numbers of
        bands must agree. It needs ``model_scale`` unless its first step is an estimator of skhsi.
    scene : path
        Whatever :func:`skhsi.io.open_scene` takes.
    output : path
        A ``.tif`` file. An earlier map is replaced only when the new one is complete.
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
    sets : float, optional
        For classes, a coverage such as 0.9. Also write ``map_sets.tif``, with a band for each class
        that is 1 where the class cannot be ruled out at that rate.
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
    white, dark : path, optional
        A camera's references, which turn its counts into reflectance, as there.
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
    predictor = Predictor(
        model,
        spatial=spatial,
        target_names=target_names,
        model_scale=model_scale,
        probabilities=probabilities,
        sets=sets,
    )
    options = SceneOptions(
        bbox=bbox,
        mask=mask,
        min_ndvi=min_ndvi,
        covariates=covariates,
        max_gap=max_gap,
        wavelengths=wavelengths,
        unit=unit,
        fwhm=fwhm,
        bad_bands=bad_bands,
        scale=scale,
        nodata=nodata,
        byte_order=byte_order,
        white=white,
        dark=dark,
        window_size=window_size,
        n_jobs=n_jobs,
        progress=progress,
    )
    options = options.for_model(predictor)
    with options.opener([scene])(scene) as image:
        report = _write_map(predictor, image, Path(output), options, overwrite)
    _note_totals([report])
    return report


@own_threads()
def _write_map(
    predictor: Predictor, image: Scene, output: Path, options: SceneOptions, overwrite: bool
) -> MapReport:
    unlike_path, probabilities_path = unlike_path_of(output), probabilities_path_of(output)
    tags = model_tags(predictor) | {"SKHSI_SCENE": image.path.name}
    with ExitStack() as stack:
        inputs = predictor.files + image.files + options.files()
        check_map_files(output, inputs, overwrite, predictor)
        run = stack.enter_context(SceneRun(predictor, image, options))
        legend = Legend(run.predictor, run.n_columns)
        layouts = {output: legend.layout}
        if legend.probabilities:
            layouts[probabilities_path] = legend.probabilities
        if legend.sets:
            layouts[sets_path_of(output)] = legend.sets
        if predictor.marks_unlike:
            layouts[unlike_path] = UNLIKE
        # All the files are finished and checked before any of them replaces an earlier one.
        partials = {path: stack.enter_context(replacing(path)) for path in layouts}
        grid, region = image.grid.part(run.region), run.region
        with ExitStack() as writing:
            writers = [
                writing.enter_context(map_writer(partials[path], path, grid, layout, tags))
                for path, layout in layouts.items()
            ]
            for result in writing.enter_context(closing(run.results())):
                in_map = relative_to(result.window, region)
                planes = _planes(result, legend, list(layouts.values()))
                for write, values in zip(writers, planes, strict=True):
                    write(in_map, values)
        run.check_some_pixels_mapped()
    remove_stale(output, layouts)
    counts = run.counts
    class_names = legend.layout.class_names.values()
    return MapReport(
        path=output,
        band_names=legend.layout.names,
        n_mapped=counts["mapped"],
        n_no_data=counts["no data"],
        n_masked=counts["masked"],
        n_not_green=counts["not green"],
        unlike_path=unlike_path if predictor.marks_unlike else None,
        n_unlike=counts["unlike"] if predictor.marks_unlike else None,
        shifted=run.note_if_shifted(),
        probabilities_path=probabilities_path if legend.probabilities else None,
        n_negative=dict(run.n_negative),
        sets_path=sets_path_of(output) if legend.sets else None,
        class_counts=dict(zip(class_names, run.class_counts.tolist(), strict=True)),
    )


def _note_totals(reports: list[MapReport]) -> None:
    """Say how many pixels of all the maps together are negative, or unlike the training set."""
    n_mapped = sum(report.n_mapped for report in reports)
    n_negative = sum((Counter(report.n_negative) for report in reports), Counter[str]())
    note_negative(n_negative, how_many(n_mapped, "pixel"))
    if reports and reports[0].unlike_path:
        share = sum(report.n_unlike or 0 for report in reports) / n_mapped
        where = reports[0].unlike_path if len(reports) == 1 else "a file beside each map"
        note(f"{share:.1%} of the mapped pixels are unlike the training set; {where} marks them.")


def _planes(result: WindowResult, legend: Legend, layouts: list[MapLayout]) -> list[NDArray[Any]]:
    """What to write to each file for one window, of shape (n_bands, height, width)."""
    columns = legend.encode(result.values)
    if result.unlike is not None:
        columns = np.column_stack([columns, result.unlike])
    planes, start = [], 0
    for layout in layouts:
        n_bands = len(layout.names)
        plane = np.full((n_bands, *result.mapped.shape), layout.nodata, layout.dtype)
        plane[:, result.mapped] = columns[:, start : start + n_bands].T
        planes.append(plane)
        start += n_bands
    return planes


def predict_images(
    model: Any, scenes: Sequence[PathLike], folder: PathLike, **options: Any
) -> list[MapReport]:
    """Map flight lines into a folder: ``line1.hdr`` gives ``line1_map.tif``.

    A scene that cannot be mapped does not stop the others, and is named in an error at the end.
    A scene that lies outside ``bbox`` or ``mask`` is skipped.

    Parameters
    ----------
    model : estimator or path
    scenes : sequence of path
    folder : path
        It is made if it does not exist.
    **options
        Those of :func:`predict_image`, for every scene. ``white`` and ``dark`` may also be lists,
        with a reference for each scene.
    """
    folder, outputs = Path(folder), _map_paths(scenes, Path(folder))
    if folder.suffix.lower() in (".tif", ".tiff"):
        raise ValueError(f"For several scenes the output is a folder; got {folder}.")
    overwrite = options.pop("overwrite", False)
    predictor, scene_options = split_options(model, options)
    inputs = predictor.files + scene_options.files() + list(map(Path, scenes))
    open_image = scene_options.opener(scenes)
    references = np.hstack([scene_options.white, scene_options.dark], dtype=object).tolist()
    for path in dict.fromkeys([*scenes, *filter(None, references)]):
        # A file that does not open is reported below, when its scene's turn comes.
        order = scene_options.byte_order
        with suppress(ValueError, OSError), closing(open_raster(path, byte_order=order)) as raster:
            inputs += raster.files
    folder.mkdir(exist_ok=True)
    for output in outputs.values():
        check_map_files(output, inputs, overwrite, predictor)

    reports, failures, skipped = [], {}, {}
    with notes_summarised(list(map(str, outputs))):
        for scene, output in outputs.items():
            try:
                with open_image(scene) as image:
                    reports.append(_write_map(predictor, image, output, scene_options, overwrite))
            except OutsideError as error:
                skipped[str(scene)] = str(error)
            except (ValueError, FileNotFoundError) as error:
                failures[str(scene)] = f"{scene}: {str(error).removeprefix(f'{scene}: ')}"
    _note_totals(reports)
    if failures or not reports:
        reasons = " ".join(list(failures.values())[:_MAX_REASONS] or list(skipped.values())[:1])
        if others := list(failures)[_MAX_REASONS:]:
            reasons += f" These failed too: {listed(others)}."
        raise ValueError(f"Mapped {len(reports)} of {len(outputs)} scenes. {reasons}")
    if skipped:
        names = listed(skipped, 3)
        note(f"Skipped {how_many(len(skipped), 'scene')} outside the box or the mask: {names}.")
    return reports


def _map_paths(scenes: Sequence[PathLike], folder: Path) -> dict[Path, Path]:
    """The path of each scene's map. Names that differ only in case count as the same."""
    by_name: dict[str, Path] = {}
    for scene in map(Path, scenes):
        first = by_name.setdefault(scene.stem.casefold(), scene)
        if first is not scene:
            raise ValueError(
                f"{first} and {scene} would give maps of one name. Map them in separate runs."
            )
    return {scene: folder / f"{scene.stem}_map.tif" for scene in by_name.values()}
