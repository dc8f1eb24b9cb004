"""Read what the options name: a training set, a lab's sheet, plots or a label image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from skhsi.campaigns import TrainingSet, from_scene, from_table
from skhsi.campaigns._tiles import SceneTiles
from skhsi.cli._options import (
    METADATA,
    TEXT_OPTIONS,
    covariate_images,
    given,
    naming_own_flags,
    reader_options,
    refuse,
)
from skhsi.io import Layer, Plots, is_table, open_scene, read_plots, read_sheet, read_table
from skhsi.io._kinds import TABLE_KINDS, WORKBOOKS, is_plots
from skhsi.io._reader import table_sources
from skhsi.spatial import LocalMeans

# With --like, these options describe its file and not the training data.
_OPTIONS_OF_LIKE = [name for name in METADATA if name != "unit"]
_PLOT_OPTIONS = ("crs", "layer", "xy")


def training_set(options: dict[str, Any]) -> TrainingSet:
    """Read the inputs of ``fit`` and ``evaluate``."""
    if not (like := options["like"]):
        refuse("a fit without --like", given(options, "like_unit"))
        return _samples(options)
    described = reader_options(
        like, given(options, *_OPTIONS_OF_LIKE) | {"unit": options["like_unit"]}
    )
    if like not in options["data"]:
        click.get_current_context().with_resource(naming_own_flags(like, "like", ["unit"]))
    options = options | dict.fromkeys(_OPTIONS_OF_LIKE)
    if is_table(like):
        return _samples(options | {"like": read_table(like, **described)})
    with open_scene(like, **described) as scene:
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


def read_given_plots(options: dict[str, Any]) -> Plots:
    """The plots of --labels. The options for text tables, such as --sheet, apply to them."""
    return read_plots(options["labels"], **given(options, *_PLOT_OPTIONS, *TEXT_OPTIONS))


def read_labels(options: dict[str, Any]) -> Plots | Layer:
    """The plots or the image of ``--labels``, which is open until the command ends."""
    if is_plots(options["labels"]):
        refuse("plots", given(options, "unlabelled"))
        return read_given_plots(options)
    refuse("a label image", given(options, *_PLOT_OPTIONS, "sheet", "decimal"))
    layer = Layer(options["labels"], **given(options, "unlabelled", "encoding"))
    return click.get_current_context().with_resource(layer)


def _samples(options: dict[str, Any]) -> TrainingSet:
    sources = table_sources(options["data"])
    data = options["data"][0]
    shared = given(
        options, "targets", "group", "classes", "like", "drop_water_bands", "max_samples"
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
        open_scene(
            data, **reader_options(data, options)
        ).close()  # If it is no image either, say that first.
        raise click.UsageError("To train on an image, give plots or a label image with --labels.")
    shared |= join_arguments(options, options["labels"]) | given(options, "min_cover")
    shared["spatial"] = LocalMeans() if options["spatial"] else None
    described = reader_options(data, options | dict.fromkeys(TEXT_OPTIONS))
    with SceneTiles(options["data"], **described) as tiles:
        return from_scene(
            tiles, read_labels(options), covariates=covariate_images(options), **shared
        )
