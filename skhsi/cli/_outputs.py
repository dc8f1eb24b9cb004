"""What the commands print and write: facts about files, summaries of maps, and evaluations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from skhsi._apply.image import MapReport
from skhsi._apply.predictor import Predictor
from skhsi._persistence import load, read_manifest
from skhsi._spectral.units import Axis, amount, in_unit
from skhsi._spectral_model import unwrap
from skhsi._utils.log import how_many
from skhsi._utils.outputs import check_output
from skhsi._utils.text import natural_key
from skhsi._utils.typing import Floats
from skhsi.campaigns import Evaluation
from skhsi.cli._options import given, option_files
from skhsi.io import Bands, Plots, Sheet, is_table, read_table, write_table
from skhsi.io._rasters import enmap
from skhsi.io._rasters.envi import header_of
from skhsi.io._rasters.scene import scene_opener
from skhsi.io._tables.writer import check_table_output


def _is_model(path: Path) -> bool:
    """Whether a file is named like a model, or is a zip archive other than an image."""
    if enmap.is_packed(path):
        return False
    with path.open("rb") as opened:
        return path.suffix.lower() == ".skhsi" or (opened.read(2) == b"PK" and not header_of(path))


def file_facts(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """The facts about a table, an image or a model, whichever the file is."""
    if is_table(path):
        table = read_table(path, **options)
        facts = {"table": how_many(len(table.spectra), "sample")}
        facts |= _bands(table.usable, table.spectra)
        if table.quantity:
            facts["quantity"] = table.quantity
        return facts | {"columns": _filled(table) or "none beside the spectra"}
    if _is_model(path):
        manifest = read_manifest(path)
        written = ", ".join(f"{name} {number}" for name, number in manifest["versions"].items())
        return model_facts(load(path)) | {
            "format": f"version {manifest['format_version']}; {written}"
        }
    with scene_opener([path], **options)(path) as scene:
        grid = scene.grid
        placed = ", ".join(f"{value:.10g}" for value in tuple(grid.transform)[:6])
        otherwise = f"{len(grid.gcps)} control points" if grid.gcps else "RPCs" if grid.rpcs else ""
        return {
            "image": f"{how_many(grid.height, 'row')}, {how_many(grid.width, 'column')}",
            **_bands(scene.usable, scene.sample),
            "no-data": "not declared" if scene.nodata is None else f"{scene.nodata:g}",
            "CRS": grid.crs or "none",
            "transform": placed if not grid.transform.is_identity else otherwise or "none",
            "extent": grid.extent,
        }


def plot_facts(found: Plots) -> dict[str, Any]:
    """The facts about points or polygons."""
    kinds = found.geometry.geom_type.value_counts().items()
    return {
        "plots": ", ".join(f"{kind} ({count:,})" for kind, count in kinds),
        "CRS": found.geometry.crs.name if found.geometry.crs else "none",
        "extent": " ".join(f"{value:.10g}" for value in found.geometry.total_bounds),
        "columns": _filled(found) or "none",
    }


def model_facts(model: Any) -> dict[str, Any]:
    """The facts about a fitted model."""
    facts: dict[str, Any] = {"model": unwrap(model).description}
    if not hasattr(model, "predict"):
        return facts
    predictor = Predictor(model)
    record = predictor.record
    if predictor.classes is not None:
        labels = dict(zip(predictor.classes.tolist(), predictor.class_labels, strict=True))
        facts["classes"] = ", ".join(str(labels[c]) for c in sorted(labels, key=natural_key))
    elif record.target_names is not None:
        facts["traits"] = ", ".join(record.target_names)
    if record.covariate_names:
        facts["covariates"] = ", ".join(record.covariate_names)
    if record.n_samples is not None:
        facts["samples"] = record.n_samples
    wavelengths = "wavelengths unknown"
    if record.wavelengths is not None:
        axis = Axis(record.wavelengths, record.unit)
        wavelengths = Bands.on(axis, len(record.wavelengths)).describe_good()
    facts["bands"] = f"{predictor.n_bands}, {wavelengths}"
    if predictor.spatial is not None:
        facts["spatial"] = predictor.spatial
    if record.walker is not None:
        facts["smoothing"] = f"strength {record.walker.strength:g}"
    if record.summary:
        facts["values"] = record.summary.levels
    return facts | {"scale": _scale(record.reflectance_scale)}


def write_maps_summary(reports: Sequence[MapReport], options: dict[str, Any]) -> None:
    """Print what ``predict`` wrote, and write its report if that was asked for."""
    click.echo(_maps_summary(reports))
    if path := options["report"]:
        from skhsi.plots import save_map_report

        run = click.get_current_context()
        notes, overwrite = run.meta["notes"], options["overwrite"]
        save_map_report(reports, path, notes=notes, command=run.obj, overwrite=overwrite)
        click.echo(f"Wrote {path}.")


def _maps_summary(reports: Sequence[MapReport]) -> str:
    """What ``predict`` wrote, with the pixels of all its maps together."""
    first, counts = reports[0], ("n_mapped", "n_no_data", "n_masked", "n_not_green")
    written = first.path if len(reports) == 1 else f"{len(reports):,} maps to {first.path.parent}"
    lines = [f"Wrote {written}, with the bands {', '.join(first.band_names)}."]
    for path in filter(None, (first.probabilities_path, first.sets_path)):
        beside = path if len(reports) == 1 else "a file beside each map"
        lines.append(f"Wrote {beside}, with a band for each class.")
    mapped, no_data, masked, not_green = (sum(getattr(r, n) for r in reports) for n in counts)
    lines.append(
        f"Mapped {how_many(mapped, 'pixel')}. Left out: {no_data:,} without data, "
        f"{masked:,} masked, {not_green:,} by NDVI."
    )
    return "\n".join(lines)


def _filled(sheet: Sheet) -> str:
    """Each column's name, with its number of filled cells."""
    return ", ".join(f"{name} ({(cells != '').sum()})" for name, cells in sheet.columns.items())


def _bands(bands: Bands, spectra: Floats) -> dict[str, Any]:
    facts: dict[str, Any] = {"bands": f"{len(bands)}, of which {bands.good.sum()} good"}
    facts["wavelengths"] = bands.describe_good()
    if (widths := bands.fwhm) is not None:
        if bands.wavelengths is not None:
            low, high = (in_unit(bands.wavelengths + s * widths / 2, bands.unit) for s in (-1, 1))
            widths = np.abs(high - low)
        facts["FWHM"] = f"{widths.min():.3g} to {amount(widths.max(), bands.unit)}"
    values = spectra[:, bands.good]
    low, middle, high = np.nanquantile(values, [0, 0.5, 1])
    facts["values"] = f"{low:.4g} to {high:.4g}, median {middle:.4g}"
    return facts | {"scale": _scale(bands.reflectance_scale)}


def _scale(scale: float | None) -> str:
    return "not declared" if scale is None else f"{scale:g} is 100% reflectance"


def result_paths(options: dict[str, Any]) -> dict[str, Path]:
    """The paths of the results that were asked for, by option. Each is checked for writing."""
    paths = given(options, "output", "predictions", "figure", "report")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise click.UsageError("Two outputs have the same name.")
    for path in paths.values():
        check_output(path)
    return paths


def check_results(paths: dict[str, Path], inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before the work, outputs that could not be written after it."""
    inputs = inputs + option_files()
    for name, path in paths.items():
        if name == "figure":
            from skhsi.plots._report import check_figure_output

            check_figure_output(path, inputs, overwrite)
        elif name == "report":
            from skhsi.plots._report import check_report_output

            check_report_output(path, inputs, overwrite)
        else:
            check_table_output(path, inputs, overwrite)


def write_results(options: dict[str, Any], evaluation: Evaluation) -> None:
    """Print the evaluation, and write the files that were asked for."""
    click.echo(evaluation)
    scores = evaluation.scores
    if evaluation.areas is not None:  # The scores of the whole map, and then a row for each class.
        whole_numbers = dict.fromkeys(scores.select_dtypes(int), "Int64")
        scores = pd.concat([scores.astype(whole_numbers), evaluation.areas], ignore_index=True)
    for name, table in (("output", scores), ("predictions", evaluation.predictions)):
        if options[name]:
            write_table(table, options[name], overwrite=options["overwrite"])
    if options["figure"]:
        from skhsi.plots import save_evaluation

        save_evaluation(evaluation, options["figure"], overwrite=options["overwrite"])
    if options["report"]:
        from skhsi.plots import save_report

        run = click.get_current_context()
        noted = replace(evaluation, notes=tuple(run.meta["notes"]))  # Those of the readers too.
        save_report(noted, options["report"], command=run.obj, overwrite=options["overwrite"])
