"""Turn options into a training set, plots or a lab's sheet."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from skhsi.campaigns import TrainingSet, from_scene, from_table
from skhsi.campaigns._training.bands import (
    at_bands_of,
    usable_bands,
    with_noise_of,
    without_water_bands,
)
from skhsi.campaigns._training.lab import lab_options
from skhsi.cli._options import TEXT_OPTIONS, given, reading, refuse
from skhsi.io import Plots, is_table, open_scene, read_plots, read_sheet, read_table
from skhsi.io._tables.cells import WORKBOOKS
from skhsi.io._vectors.plots import is_plots
from skhsi.spatial import LocalMeans

_OF_THE_LIKE = ("wavelengths", "fwhm", "bad_bands", "scale", "nodata")
_OF_PLOTS = ("crs", "layer", "xy")


def training_set(options: dict[str, Any]) -> TrainingSet:
    """Read the inputs of ``fit`` and ``evaluate``."""
    like, seed = options["like"], options["seed"]
    if not like:
        return _samples(options)
    described = reading(like, given(options, *_OF_THE_LIKE))
    with ExitStack() as stack:
        if is_table(like):
            rows = read_table(like, **described)
            bands, sample, files = rows.bands, rows.spectra, rows.files
        else:
            scene = stack.enter_context(open_scene(like, **described))
            bands, sample, files = usable_bands(scene), scene.sample, scene.files
    bands = without_water_bands(bands) if options["drop_water_bands"] else bands
    training = _samples(options | dict.fromkeys([*_OF_THE_LIKE, "drop_water_bands"]))
    training = with_noise_of(at_bands_of(training, bands, str(like)), sample, str(like), seed)
    return replace(training, files=training.files + files)


def joining(options: dict[str, Any], beside: Path) -> dict[str, Any]:
    """The arguments that join a lab's sheet to the file ``beside``."""
    arguments = given(options, "id", "traits_id", "id_pattern")
    described = {
        k.removeprefix("traits_"): v
        for k, v in given(options, *(f"traits_{name}" for name in TEXT_OPTIONS)).items()
    }
    if options["traits"] is None:
        for name in [*described, *["id"] * ("traits_id" in arguments)]:
            raise click.UsageError(f"--traits-{name} needs --traits.")
        return arguments
    if options["id"] is None:
        raise click.UsageError("--traits needs --id, the column of identifiers in both files.")
    if beside.suffix.lower() not in WORKBOOKS:
        described = given(options, "sheet") | described
    with lab_options():
        lab = read_sheet(options["traits"], options["traits_id"] or options["id"], **described)
    return arguments | {"traits": lab}


def plots(options: dict[str, Any]) -> Plots:
    """The file of ``--labels``, which the options for text describe."""
    if not is_plots(options["labels"]):
        raise click.UsageError("--labels must be a GeoPackage, a shapefile, GeoJSON, CSV or xlsx.")
    return read_plots(options["labels"], **given(options, *_OF_PLOTS, *TEXT_OPTIONS))


def _samples(options: dict[str, Any]) -> TrainingSet:
    data, labels = options["data"], options["labels"]
    shared = given(options, "targets", "group", "classes", "drop_water_bands", "max_samples")
    shared = {"targets": (), "random_state": options["seed"]} | shared
    if is_table(data):
        refuse("a table", given(options, "labels", "spatial", *_OF_PLOTS))
        table = read_table(data, **reading(data, options))
        return from_table(table, **shared, **joining(options, data))
    if not labels:
        raise click.UsageError("To train on an image, give plots or a label image with --labels.")
    shared |= joining(options, labels)
    if is_plots(labels):
        labels, options = plots(options), options | dict.fromkeys(TEXT_OPTIONS)
    else:
        refuse("a label image", given(options, *_OF_PLOTS))
    with open_scene(data, **reading(data, options)) as scene:
        spatial = LocalMeans() if options["spatial"] else None
        return from_scene(scene, labels, spatial=spatial, **shared)
