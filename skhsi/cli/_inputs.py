"""Read what the options name: a training set, a lab's sheet, plots or a label image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from skhsi.campaigns import TrainingSet, from_scene, from_table
from skhsi.campaigns._tiles import SceneTiles
from skhsi.cli._options import (
    METADATA,
    REFERENCES,
    TEXT_OPTIONS,
    covariate_images,
    given,
    naming_own_flags,
    reader_options,
    refuse,
)
from skhsi.io import Layer, Plots, is_table, read_plots, read_sheet, read_table
from skhsi.io._kinds import TABLE_KINDS, WORKBOOKS, is_plots
from skhsi.io._rasters.scene import scene_opener
from skhsi.io._reader import table_sources

# With --like, these options describe its file and not the training data.
_OPTIONS_OF_LIKE = [name for name in METADATA if name != "unit"]
_PLOT_OPTIONS = ("crs", "layer", "xy")


def training_set(options: dict[str, Any]) -> TrainingSet:
    """Read the inputs of ``fit`` and ``evaluate``."""
    if not (like := options["like"]):
        refuse("a fit without --like", given(options, "like_unit"))
        return _samples(options)
    # The references describe the training images if there are any, and otherwise this scene.
    of_like = _OPTIONS_OF_LIKE + ([] if options["labels"] else list(REFERENCES))
    described = reader_options(like, given(options, *of_like) | {"unit": options["like_unit"]})
    if like not in options["data"]:
        click.get_current_context().with_resource(naming_own_flags(like, "like", ["unit"]))
    options = options | dict.fromkeys(of_like)
    if is_table(like):
        return _samples(options | {"like": read_table(like, **described)})
    with scene_opener([like], **described)(like) as scene:
        return _samples(options | {"like": scene})


def one_table(paths: Sequence[Path]) -> Path | list[Path]:
    """A table, a folder, or the instrument files that make one."""
    first, *others = table_sources(paths)
    if others:
        raise click.UsageError("Give one table, one folder, or only instrument files.")
    if not is_table(paths[0]):
        raise click.UsageError(f"{first} is not a table of scans. {TABLE_KINDS}")
    return first


def join_arguments(options: dict[str, Any], scans: Path) -> dict[str, Any]:
    """The arguments that join the sheet of --traits to the file ``scans``."""
    arguments = given(options, "id", "traits_id", "id_pattern")
    sheet_options = given(options, *(f"traits_{name}" for name in TEXT_OPTIONS))
    described = {name.removeprefix("traits_"): value for name, value in sheet_options.items()}
    if options["traits"] is None:
        if stray := given(options, "traits_id") | sheet_options:
            raise click.UsageError(f"--{next(iter(stray)).replace('_', '-')} needs --traits.")
        return arguments
    if options["id"] is None:
        raise click.UsageError("--traits needs --id, the column of identifiers in both files.")
    if scans.suffix.lower() not in WORKBOOKS:  # Then --sheet can only mean the lab's workbook.
        described = given(options, "sheet") | described
    click.get_current_context().with_resource(
        naming_own_flags(options["traits"], "traits", TEXT_OPTIONS)
    )
    lab = read_sheet(options["traits"], options["traits_id"] or options["id"], **described)
    return arguments | {"traits": lab}


def scene_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The given options that apply only to images, as arguments. Any polygons are read."""
    arguments = given(options, "bbox", "mask", "min_ndvi", "window_size")
    if options["covariates"]:
        arguments["covariates"] = covariate_images(options)
    vectors = [
        path for path in (options["mask"], *options.get("plots", ())) if path and is_plots(path)
    ]
    if not vectors:
        refuse("a run without polygons as its --mask or --plots", given(options, *_PLOT_OPTIONS))
    read = {path: read_plots(path, **given(options, *_PLOT_OPTIONS)) for path in vectors}
    if options["mask"] in read:
        arguments["mask"] = read[options["mask"]]
    if options.get("plots"):
        arguments["plots"] = [read.get(path, path) for path in options["plots"]]
    return arguments


def read_given_plots(path: Path, options: dict[str, Any]) -> Plots:
    """A file of plots. The options for text tables, such as --sheet, apply to it."""
    return read_plots(path, **given(options, *_PLOT_OPTIONS, *TEXT_OPTIONS))


def read_labels(path: Path, options: dict[str, Any]) -> Plots | Layer:
    """A file of plots, or a label image, which stays open until the command ends."""
    if is_plots(path):
        refuse("plots", given(options, "unlabelled"))
        return read_given_plots(path, options)
    refuse("a label image", given(options, *_PLOT_OPTIONS, "sheet", "decimal"))
    layer = Layer(path, **given(options, "unlabelled", "encoding"))
    return click.get_current_context().with_resource(layer)


def _samples(options: dict[str, Any]) -> TrainingSet:
    sources = table_sources(options["data"])
    data = options["data"][0]
    shared = given(
        options, "targets", "group", "classes", "std", "like", "drop_water_bands", "max_samples"
    )
    shared = {"targets": (), "random_state": options["seed"]} | shared
    if all(map(is_table, options["data"])):
        refuse(
            "a table",
            given(options, "labels", "unlabelled", "min_cover", "spatial", *_PLOT_OPTIONS),
        )
        tables = [read_table(source, **reader_options(source, options)) for source in sources]
        return from_table(
            tables, **shared, covariates=options["covariates"], **join_arguments(options, data)
        )
    if any(map(is_table, options["data"])) or (len(sources) > 1 and not options["labels"]):
        image = next(path for path in options["data"] if not is_table(path))
        raise click.UsageError(
            f"{image} is no table. Give only tables, or only images and --labels. {TABLE_KINDS}"
        )
    if not options["labels"]:
        # If it is not an image either, say that first.
        scene_opener([data], **reader_options(data, options))(data).close()
        raise click.UsageError("To train on an image, give plots or a label image with --labels.")
    shared |= join_arguments(options, options["labels"][0]) | given(options, "min_cover")
    shared["spatial"] = options["spatial"]
    described = reader_options(data, options | dict.fromkeys(TEXT_OPTIONS))
    with SceneTiles(options["data"], **described) as tiles:
        labels = [read_labels(path, options) for path in options["labels"]]
        return from_scene(tiles, labels, covariates=covariate_images(options), **shared)
