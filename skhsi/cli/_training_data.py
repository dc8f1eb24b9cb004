"""Turn options into a training set, plots or a lab's sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from skhsi.campaigns import TrainingSet, from_scene, from_table
from skhsi.campaigns._training.scene_tiles import SceneTiles
from skhsi.cli._messages import about
from skhsi.cli._options import METADATA, TEXT_OPTIONS, covariate_images, given, reading, refuse
from skhsi.io import Layer, Plots, is_table, open_scene, read_plots, read_sheet, read_table
from skhsi.io._kinds import TABLE_KINDS, WORKBOOKS, is_plots
from skhsi.io._tables.reader import table_sources
from skhsi.spatial import LocalMeans

_OF_THE_LIKE = [name for name in METADATA if name != "unit"]
_OF_PLOTS = ("crs", "layer", "xy")


def training_set(options: dict[str, Any]) -> TrainingSet:
    """Read the inputs of ``fit`` and ``evaluate``."""
    if not (like := options["like"]):
        refuse("a fit without --like", given(options, "like_unit"))
        return _samples(options)
    described = reading(like, given(options, *_OF_THE_LIKE) | {"unit": options["like_unit"]})
    if like not in options["data"]:
        click.get_current_context().with_resource(about(like, "like", ["unit"]))
    options = options | dict.fromkeys(_OF_THE_LIKE)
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


def joining(options: dict[str, Any], beside: Path) -> dict[str, Any]:
    """The arguments that join a lab's sheet to the file ``beside``."""
    arguments = given(options, "id", "traits_id", "id_pattern")
    described = {
        k.removeprefix("traits_"): v
        for k, v in given(options, *(f"traits_{name}" for name in TEXT_OPTIONS)).items()
    }
    if options["traits"] is None:
        if stray := given(options, "traits_id", *(f"traits_{name}" for name in TEXT_OPTIONS)):
            raise click.UsageError(f"--{next(iter(stray)).replace('_', '-')} needs --traits.")
        return arguments
    if options["id"] is None:
        raise click.UsageError("--traits needs --id, the column of identifiers in both files.")
    if beside.suffix.lower() not in WORKBOOKS:
        described = given(options, "sheet") | described
    click.get_current_context().with_resource(about(options["traits"], "traits", TEXT_OPTIONS))
    lab = read_sheet(options["traits"], options["traits_id"] or options["id"], **described)
    return arguments | {"traits": lab}


def plots(options: dict[str, Any]) -> Plots:
    """The file of ``--labels``, which the options for text describe."""
    return read_plots(options["labels"], **given(options, *_OF_PLOTS, *TEXT_OPTIONS))


def labels(options: dict[str, Any]) -> Plots | Layer:
    """The plots or the image of ``--labels``, which is open until the command ends."""
    if is_plots(options["labels"]):
        refuse("plots", given(options, "unlabelled"))
        return plots(options)
    refuse("a label image", given(options, *_OF_PLOTS, "sheet", "decimal"))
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
            "a table", given(options, "labels", "unlabelled", "min_cover", "spatial", *_OF_PLOTS)
        )
        tables = [read_table(source, **reading(source, options)) for source in sources]
        return from_table(
            tables, **shared, covariates=options["covariates"], **joining(options, data)
        )
    if any(map(is_table, options["data"])) or (len(sources) > 1 and not options["labels"]):
        image = next(path for path in options["data"] if not is_table(path))
        raise click.UsageError(
            f"{image} is no table. Give only tables, or only images and --labels. {TABLE_KINDS}"
        )
    if not options["labels"]:
        open_scene(data, **reading(data, options)).close()  # It may be no image at all.
        raise click.UsageError("To train on an image, give plots or a label image with --labels.")
    shared |= joining(options, options["labels"]) | given(options, "min_cover")
    shared["spatial"] = LocalMeans() if options["spatial"] else None
    described = reading(data, options | dict.fromkeys(TEXT_OPTIONS))
    with SceneTiles(options["data"], **described) as tiles:
        return from_scene(tiles, labels(options), covariates=covariate_images(options), **shared)
