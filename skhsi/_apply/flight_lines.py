"""Map several scenes in one call."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.image import MapReport, predict_image
from skhsi._apply.map_files import check_map_files
from skhsi._apply.masks import is_vector
from skhsi._apply.models import Loaded, predictor_for
from skhsi._apply.predictor import note_negative
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.outputs import PathLike
from skhsi.io import Plots, read_plots
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.raster import OutsideError

_MOST_REASONS = 5


def predict_images(
    model: Any, scenes: Sequence[PathLike], folder: PathLike, **options: Any
) -> list[MapReport]:
    """Map flight lines into a folder: ``line1.hdr`` gives ``line1_map.tif``.

    A scene that cannot be mapped does not stop the others, and is named in an error at the end.
    One that ``bbox`` or ``mask`` misses is passed over.

    Parameters
    ----------
    model : estimator or path
    scenes : sequence of path
    folder : path
        It is made if it does not exist.
    **options
        Those of :func:`predict_image`, for every scene.
    """
    folder, jobs = Path(folder), _outputs(scenes, Path(folder))
    if folder.suffix.lower() in (".tif", ".tiff"):
        raise ValueError(f"For several scenes the output is a folder; got {folder}.")
    model = Loaded.of(model)
    predictor, inputs = predictor_for(model, options.get("spatial"), None, None)
    predictor = predictor.with_probabilities(options.get("probabilities", False))
    beside = CovariateImages.of(options.get("covariates")).named_as(predictor.covariates)
    options["covariates"], mask = beside, options.get("mask")
    inputs += beside.files + [Path(p) for p in [*scenes, mask] if isinstance(p, str | os.PathLike)]
    if is_vector(mask):
        options["mask"] = plots = mask if isinstance(mask, Plots) else read_plots(mask)
        inputs += plots.files
    order = options.get("byte_order")
    for scene in scenes:
        with suppress(ValueError, OSError), closing(open_raster(scene, byte_order=order)) as raster:
            inputs += raster.files
    folder.mkdir(exist_ok=True)
    for output in jobs.values():
        check_map_files(output, inputs, options.get("overwrite", False), predictor.probabilities)
    reports, failed, failures, missed = [], [], [], []
    for scene, output in jobs.items():
        try:
            reports.append(predict_image(model, scene, output, **options))
        except OutsideError as error:
            missed.append(str(error))
        except (ValueError, FileNotFoundError) as error:
            failed.append(scene)
            failures.append(f"{scene}: {str(error).removeprefix(f'{scene}: ')}")
    negative = sum((Counter(report.n_negative) for report in reports), Counter[str]())
    note_negative(negative, how_many(sum(report.n_mapped for report in reports), "pixel"))
    if failures or not reports:
        reasons = " ".join((failures or missed[:1])[:_MOST_REASONS])
        if rest := [str(scene) for scene in failed[_MOST_REASONS:]]:
            reasons += f" These failed too: {listed(rest, 50)}."
        raise ValueError(f"Mapped {len(reports)} of {len(jobs)} scenes. {reasons}")
    for message in missed:
        note(message)
    return reports


def _outputs(scenes: Sequence[PathLike], folder: Path) -> dict[Path, Path]:
    by_name: dict[str, Path] = {}
    for scene in map(Path, scenes):
        if (first := by_name.setdefault(scene.stem.casefold(), scene)) is not scene:
            raise ValueError(f"{first} and {scene} would give maps of one name. Map them apart.")
    return {scene: folder / f"{scene.stem}_map.tif" for scene in by_name.values()}
