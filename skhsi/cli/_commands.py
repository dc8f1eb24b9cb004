"""The commands. Results go to standard output; notes and progress go to standard error."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from skhsi import campaigns
from skhsi._apply.image import predict_image, predict_images
from skhsi._apply.objects import predict_plots
from skhsi._apply.table import predict_table
from skhsi._persistence import save
from skhsi._persistence.archive import is_model_file
from skhsi._utils.log import how_many, kept_notes
from skhsi._utils.outputs import check_output, check_replaceable
from skhsi._utils.text import natural_key
from skhsi.campaigns import Evaluation
from skhsi.campaigns._maps import Maps, model_of
from skhsi.campaigns._training_set import suspects_text
from skhsi.cli._help import Command
from skhsi.cli._inputs import (
    join_arguments,
    one_table,
    read_given_plots,
    read_labels,
    scene_arguments,
    training_set,
)
from skhsi.cli._options import (
    DATA,
    FILE,
    METADATA,
    OUTPUT,
    REFERENCES,
    TABLE_ONLY,
    TEXT_OPTIONS,
    given,
    input_options,
    join_options,
    label_options,
    matching_options,
    option_files,
    overwrite_option,
    plot_options,
    reader_options,
    refuse,
    result_options,
    scene_options,
    seed_option,
    std_option,
    training_options,
)
from skhsi.cli._outputs import (
    check_results,
    file_facts,
    model_facts,
    plot_facts,
    result_paths,
    write_maps_summary,
    write_results,
)
from skhsi.io import is_table, read_table, write_table
from skhsi.io._kinds import is_plots
from skhsi.io._reader import table_sources
from skhsi.io._tables.writer import check_table_output
from skhsi.io._vectors import TABLE_ENDINGS

_DATA_ENDINGS = (".tif", ".tiff", ".hdr", ".img", ".dat", ".bsq", ".bil", ".bip", ".vrt")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="skhsi")
def skhsi() -> None:
    """Learn traits or classes from spectra, and map them.

    \b
      skhsi fit leaves.csv --target N --target LMA --output traits.skhsi
      skhsi predict traits.skhsi scene.hdr --output map.tif

    Tables are text, xlsx or Parquet, with wavelengths along the header or down the first column,
    ENVI spectral libraries, or folders of instrument files. Images are ENVI, GeoTIFF, VRT mosaics,
    or the reflectance products of NEON, EMIT and EnMAP.
    """
    run = click.get_current_context()
    run.meta["notes"] = run.with_resource(kept_notes())


@skhsi.command(cls=Command, main=["targets", "output", "labels", "traits", "id", "group"])
@click.option("--output", "-o", type=OUTPUT, required=True, help="The model file to write.")
@overwrite_option
@training_options
def fit(output: Path, overwrite: bool, **options: Any) -> None:
    """Fit a model to tables of spectra, or to images and their labels.

    Traits get a multitask Gaussian process, which takes empty cells and limits such as <0.5.
    Classes get a multiple-kernel classifier.

    \b
      skhsi fit leaves.csv --target N --target LMA --output traits.skhsi
      skhsi fit old.csv new.csv --target N --with species --output traits.skhsi
      skhsi fit leaves.csv --target N --like scene.hdr --output traits.skhsi
      skhsi fit scans.csv --traits lab.xlsx --id sample --target N --output traits.skhsi
      skhsi fit scene.hdr --labels plots.gpkg --target crop --output crops.skhsi
      skhsi fit scene.tif --labels truth.tif --output crops.skhsi
      skhsi fit tiles/*.tif --labels crowns.shp --target taxon --with height.tif -o trees.skhsi
    """
    check_output(output)
    training = training_set(options)
    check_output(output, training.files + option_files())
    if is_table(output) or is_plots(output) or output.suffix.lower() in _DATA_ENDINGS:
        raise click.UsageError(f"{output} is named like data. End a model's name in .skhsi.")
    check_replaceable(output, is_model_file, overwrite)
    with redirect_stdout(sys.stderr):
        model = training.fit(
            bounds=options["bounds"],
            outliers=options["outliers"],
            random_state=options["seed"],
            verbose=options["verbose"],
        )
    save(model, output, overwrite=overwrite)
    _print(model_facts(model))
    if len(suspects := training.suspects(model)):
        click.echo(f"\n{suspects_text(suspects)}\n")
    click.echo(f"Wrote {output}.")


@skhsi.command(cls=Command, main=["targets", "labels", "traits", "id", "group", "report"])
@training_options
@click.option("--folds", type=click.IntRange(2), default=5, metavar="N", help="[default: 5]")
@click.option(
    "--compare-random", is_flag=True, help="Also show how optimistic ungrouped folds are."
)
@result_options
def evaluate(folds: int, compare_random: bool, **options: Any) -> None:
    """Cross-validate the model that fit would give, beside PLS, or an SVM and PCA-LDA.

    Scans with one identifier stay in one fold, as do the pixels of a plot. A label image is held
    out in blocks.

    \b
      skhsi evaluate leaves.csv --target N --target LMA --group site
      skhsi evaluate scene.hdr --labels plots.gpkg --target crop --plots confusion.png
    """
    paths = result_paths(options)
    training = training_set(options)
    check_results(paths, training.files, options["overwrite"])
    with redirect_stdout(sys.stderr):
        evaluation = campaigns.evaluate(
            training,
            n_folds=folds,
            compare_random=compare_random,
            bounds=options["bounds"],
            outliers=options["outliers"],
            random_state=options["seed"],
            verbose=options["verbose"],
        )
    write_results(options, evaluation)


@skhsi.command(cls=Command, main=["labels", "targets", "traits", "id", "report"])
@click.argument("file", type=DATA, metavar="MODEL|MAP")
@click.argument("others", type=DATA, nargs=-1, metavar="[TABLE|MAP...]")
@click.option(
    "--target", "-t", "targets", multiple=True, metavar="COLUMN",
    help="The known classes, or a trait; repeat it for more.  [default: for a model, its own]",
)  # fmt: skip
@click.option("--model", type=FILE, help="A map's model, if it is not beside the map.")
@label_options
@click.option(
    "--stratified/--not-stratified", default=None,
    help="Whether the points were drawn at random within the map's classes, which gives areas and "
    "confidence intervals.  [default: only if skhsi sample drew them from this map]",
)  # fmt: skip
@std_option
@join_options
@matching_options
@input_options
@result_options
def check(file: Path, others: tuple[Path, ...], **options: Any) -> None:
    """Validate a model on samples with known values, or maps at plots or on a reference image.

    Samples and plots that the model was trained on are left out.

    \b
      skhsi check traits.skhsi validation.csv --report report.html
      skhsi check crops.tif --labels survey.gpkg --target crop
      skhsi check maps --labels reference.tif
    """
    is_model = file.is_file() and is_model_file(file)
    if options["labels"] and not is_model:
        write_results(options, _check_maps([file, *others], options))
    elif others and file.is_file():
        write_results(options, _check_model(file, others, options))
    else:
        raise click.UsageError("Give a model and a table, or a map and its plots with --labels.")


def _check_model(model: Path, scans: tuple[Path, ...], options: dict[str, Any]) -> Evaluation:
    of_maps = "labels", "model", "crs", "layer", "xy", "unlabelled", "min_cover", "stratified"
    refuse("a model and a table", given(options, *of_maps))
    paths, source = result_paths(options), one_table(scans)
    table = read_table(source, **reader_options(source, options))
    inputs = [model, *table.files, *filter(None, [options["traits"]])]
    check_results(paths, inputs, options["overwrite"])
    arguments = join_arguments(options, table.path) | given(
        options, "std", "model_scale", "max_gap"
    )
    return campaigns.check_model(model, table, options["targets"], **arguments)


def _check_maps(maps: list[Path], options: dict[str, Any]) -> Evaluation:
    of_spectra = [name for name in (*TABLE_ONLY, *METADATA) if name not in TEXT_OPTIONS]
    refuse("a map", given(options, "model_scale", "max_gap", *of_spectra, *REFERENCES))
    if len(options["labels"]) > 1:
        raise click.UsageError("Check maps against one file of --labels at a time.")
    paths = result_paths(options)
    with Maps(maps) as opened:
        known = read_labels(options["labels"][0], options)
        model = options["model"] or model_of(Path(opened.names[0]))
    inputs = [*opened.files, *known.files, *filter(None, [model, options["traits"]])]
    check_results(paths, inputs, options["overwrite"])
    arguments = join_arguments(options, known.path) | given(
        options, "std", "stratified", "min_cover"
    )
    return campaigns.check_map(maps, known, options["targets"], model=model, **arguments)


@skhsi.command(cls=Command, main=["count", "output"])
@click.argument("maps", type=DATA, nargs=-1, required=True)
@click.option(
    "--count", "-n", type=click.IntRange(1), default=500, metavar="N",
    help="How many points to draw.  [default: 500]",
)  # fmt: skip
@click.option(
    "--output", "-o", type=OUTPUT, required=True, help="A .gpkg, .geojson, .csv or .xlsx file."
)
@click.option("--overwrite", is_flag=True, help="Replace that file, even an earlier sample.")
@seed_option
def sample(maps: tuple[Path, ...], count: int, output: Path, overwrite: bool, seed: int) -> None:
    """Draw a stratified random sample of points from a map of classes.

    Fill in the column reference, and check then estimates each class's area and accuracy.

    \b
      skhsi sample crops.tif --count 500 --output points.gpkg
      skhsi check crops.tif --labels points.gpkg --target reference
    """
    points = campaigns.sample_map(maps, count, output, overwrite=overwrite, random_state=seed)
    strata = points.groupby("stratum")["stratum_px"].agg(pixels="first", points="size")
    strata = strata.loc[sorted(strata.index, key=natural_key)]
    click.echo(strata.reset_index().to_string(index=False))
    crs = " --crs EPSG:4326" if output.suffix.lower() in TABLE_ENDINGS else ""
    click.echo(
        f"Wrote {len(points):,} points to {output}. Once the column reference holds their true "
        f"classes, check the map with --labels {output} --target reference{crs}."
    )


@skhsi.command(cls=Command, main=["count", "target", "id", "output"])
@click.argument("files", type=DATA, nargs=-1, required=True, metavar="[MODEL] DATA...")
@click.option("--target", "-t", metavar="TRAIT", help="The trait, if the model has several.")
@click.option(
    "--count", "-n", type=click.IntRange(1), default=10, metavar="N",
    help="How many samples or points to list.  [default: 10]",
)  # fmt: skip
@click.option(
    "--output", "-o", type=OUTPUT,
    help="Also write the list to a .csv or .xlsx file or, for a scene, a .gpkg or .geojson file.",
)  # fmt: skip
@overwrite_option
@scene_options
@matching_options
@join_options
@input_options
def suggest(files: tuple[Path, ...], output: Path | None, overwrite: bool, **options: Any) -> None:
    """List the scans to send to the lab next, or the places to label, the most useful first.

    Without a model, it chooses the first scans to send, by their spectra alone.

    \b
      skhsi suggest scans.csv --count 40
      skhsi suggest traits.skhsi scans.csv --id sample --traits lab.xlsx --target N -n 20
      skhsi suggest crops.skhsi scene.hdr --count 40 --output visit.gpkg
    """
    # A first file that is neither scans nor alone can only be a model, if perhaps a damaged one.
    is_model = files[0].is_file() and is_model_file(files[0])
    has_model = is_model or (len(files) > 1 and files[0].is_file() and not is_table(files[0]))
    models, data = files[:has_model], files[has_model:]
    if not data or not (models or all(map(is_table, data))):
        raise click.UsageError("Give a table of scans, or a model and then scans or images.")
    if not models:
        refuse("a choice without a model", given(options, "target", "traits"))
    count, target = options["count"], options["target"]
    for_images = scene_arguments(options) | given(options, "model_scale", "max_gap")
    if output:
        check_output(output, option_files())
    if any(map(is_table, data)):
        refuse("a table", for_images)
        source = one_table(data)
        table = read_table(source, **reader_options(source, options))
        if output:
            inputs = [*models, *table.files, *filter(None, [options["traits"]])]
            check_table_output(output, inputs, overwrite)
        joined = join_arguments(options, table.path)
        if models:
            rows = campaigns.suggest(models[0], table, count, target=target, **joined)
        else:
            rows = campaigns.suggest_first(table, count, **joined)
        if output:
            write_table(rows, output, overwrite=overwrite)
    else:
        refuse("an image", join_arguments(options, data[0]))
        for_images |= reader_options(data[0], options)
        for_images |= {"n_jobs": options["jobs"], "progress": options["progress"]}
        points = campaigns.suggest_points(
            models[0], data, count, output, target=target, overwrite=overwrite, **for_images
        )
        rows = points.drop(columns=["geometry", "reference"])
    click.echo(rows.to_string(index=False, float_format="{:.4g}".format))


@skhsi.command(cls=Command, main=["output", "plots", "mask", "min_ndvi", "jobs", "report"])
@click.argument("model", type=FILE)
@click.argument("data", type=DATA, nargs=-1, required=True)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), required=True,
    help="For a table .csv or .xlsx; for an image .tif; for several images a folder. With --plots "
    ".csv, .xlsx, .gpkg or .geojson.",
)  # fmt: skip
@overwrite_option
@click.option(
    "--plots", type=FILE, multiple=True,
    help="Write a row for each of these polygons or points, or for each object in an image of "
    "object numbers. For several captures, repeat it for each.",
)  # fmt: skip
@click.option("--report", type=OUTPUT, help="Also write an .html page that shows the maps.")
@click.option("--probabilities", is_flag=True, help="Also write the probability of each class.")
@click.option(
    "--sets", type=float, metavar="COVERAGE",
    help="Also write the classes that cannot be ruled out at this rate, such as 0.9.",
)  # fmt: skip
@scene_options
@matching_options
@click.option(
    "--target", "-t", "targets", multiple=True, help="Name the traits of a model that has no names."
)
@join_options
@input_options
def predict(model: Path, data: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Predict for each row of a table, for each pixel of images, or for each object in them.

    Each trait comes with its standard deviation (N, N_std), and each class with its confidence.
    A spectrum or a prediction that is unlike the training set is marked: in the column
    unlike_training, or in map_unlike.tif. A table or a scene is also tested as a whole.

    \b
      skhsi predict traits.skhsi new_leaves.csv --output predictions.csv
      skhsi predict traits.skhsi scene.hdr --min-ndvi 0.3 --output map.tif
      skhsi predict traits.skhsi line1.hdr line2.hdr --output maps --report maps.html
      skhsi predict traits.skhsi tiles/*.tif --plots plots.gpkg --output per_plot.gpkg
    """
    first, *others = table_sources(data)
    several = bool(others) or output.is_dir()
    if several and any(map(is_table, data)):
        raise click.UsageError("Give one table and a file as the output, or images and a folder.")
    if options["plots"] or not several:
        check_output(output, option_files())
    shared = reader_options(first, options)
    shared |= given(options, "model_scale", "max_gap", "overwrite", "probabilities", "sets")
    shared["target_names"] = options["targets"] or None
    for_tables = join_arguments(options, data[0])
    for_images = scene_arguments(options)
    if is_table(data[0]):
        refuse("a table", for_images | given(options, "report"))
        rows = predict_table(model, first, output, **for_tables, **shared)
        click.echo(f"Wrote {how_many(len(rows), 'row')} to {output}.")
        return
    refuse("an image", for_tables)
    shared |= for_images | {"n_jobs": options["jobs"], "progress": options["progress"]}
    if options["plots"]:
        refuse("a run with --plots, which makes no map", given(options, "report", "sets"))
        rows = predict_plots(model, data, output=output, **shared)
        click.echo(f"Wrote {how_many(len(rows), 'row')} to {output}.")
        return
    check_results(given(options, "report"), [model, *data], options["overwrite"])
    if several:
        reports = predict_images(model, data, output, **shared)
    else:
        reports = [predict_image(model, first, output, **shared)]
    write_maps_summary(reports, options)


@skhsi.command(cls=Command)
@click.argument("file", type=DATA)
@plot_options
@input_options
def info(file: Path, **options: Any) -> None:
    """Show what skhsi reads in a table, instrument files, an image, plots or a model file."""
    if is_plots(file) and (not is_table(file) or options["crs"]):
        _print(plot_facts(read_given_plots(file, options)))
    else:
        refuse("spectra or a model", given(options, "crs", "layer", "xy"))
        _print(file_facts(file, reader_options(file, options)))


def _print(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        click.echo(f"{name + ':':<14}{value}")
