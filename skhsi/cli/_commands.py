"""The commands. Results go to standard output; notes and progress go to standard error."""

import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

import click

from skhsi import campaigns
from skhsi._apply.flight_lines import predict_images
from skhsi._apply.image import predict_image
from skhsi._apply.table import predict_table
from skhsi._persistence import save
from skhsi._persistence.archive import is_model_file
from skhsi._utils.outputs import check_output, check_replaceable
from skhsi.campaigns._evaluation.map_check import model_of
from skhsi.cli import _describe
from skhsi.cli._options import (
    FILE,
    OUTPUT,
    given,
    id_options,
    input_options,
    join_options,
    option_files,
    overwrite_option,
    plot_options,
    reading,
    refuse,
    result_options,
    text_options,
    training_options,
)
from skhsi.cli._results import check_results, result_paths, write_results
from skhsi.cli._training_data import joining, plots, training_set
from skhsi.io import is_table, read_table, write_table
from skhsi.io._kinds import TABLE_KINDS, is_plots
from skhsi.io._rasters.stored import open_raster
from skhsi.io._tables.writer import check_table_output

_DATA_ENDINGS = (".tif", ".tiff", ".hdr", ".img", ".dat", ".bsq", ".bil", ".bip")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="skhsi")
def skhsi() -> None:
    """Learn traits or classes from spectra, and map them.

    \b
      skhsi fit leaves.csv --target N --target LMA --output traits.skhsi
      skhsi predict traits.skhsi scene.hdr --output map.tif

    Tables are text, xlsx or Parquet, with wavelengths along the header or down the first column,
    or ENVI spectral libraries. Images are ENVI or GeoTIFF.
    """


@skhsi.command()
@click.option("--output", "-o", type=OUTPUT, required=True, help="The model file to write.")
@overwrite_option
@training_options
def fit(output: Path, overwrite: bool, **options: Any) -> None:
    """Fit a model to a table of spectra, or to an image and its labels.

    Traits get a multitask Gaussian process, and empty cells are fine. Classes get a
    multiple-kernel classifier.

    \b
      skhsi fit leaves.csv --target N --target LMA --output traits.skhsi
      skhsi fit leaves.csv --target N --like scene.hdr --output traits.skhsi
      skhsi fit scans.csv --traits lab.xlsx --id sample --target N --output traits.skhsi
      skhsi fit scene.hdr --labels plots.gpkg --target crop --output crops.skhsi
      skhsi fit scene.tif --labels truth.tif --output crops.skhsi
    """
    check_output(output)
    training = training_set(options)
    check_output(output, training.files + option_files())
    if is_table(output) or is_plots(output) or output.suffix.lower() in _DATA_ENDINGS:
        raise click.UsageError(f"{output} is named like data. End a model's name in .skhsi.")
    check_replaceable(output, is_model_file, overwrite)
    with redirect_stdout(sys.stderr):
        model = training.fit(random_state=options["seed"], verbose=options["verbose"])
    save(model, output, overwrite=overwrite)
    _print(_describe.model(model))
    click.echo(f"Wrote {output}.")


@skhsi.command()
@training_options
@click.option("--folds", type=click.IntRange(2), default=5, metavar="N", help="[default: 5]")
@click.option(
    "--compare-random", is_flag=True, help="Also show how optimistic ungrouped folds are."
)
@result_options
def evaluate(folds: int, compare_random: bool, **options: Any) -> None:
    """Cross-validate the model that fit would give, beside tuned PLS or a tuned SVM.

    Replicate scans and the pixels of a plot stay in one fold. A label image is held out in blocks.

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
            random_state=options["seed"],
            verbose=options["verbose"],
        )
    write_results(options, evaluation)


@skhsi.command()
@click.argument("map", type=FILE)
@click.option("--labels", type=FILE, required=True, help="Points or polygons.")
@click.option(
    "--target", "-t", "targets", multiple=True, metavar="COLUMN",
    help="Their classes, or a trait that the map has; repeat it for more.",
)  # fmt: skip
@click.option("--model", type=FILE, help="The map's model, if it is not beside the map.")
@plot_options
@join_options
@text_options
@result_options
def check(map: Path, **options: Any) -> None:
    """Check a finished map against plots, leaving out those that its model was trained on.

    \b
      skhsi check crops.tif --labels survey.gpkg --target crop
    """
    paths = result_paths(options)
    labels, model = plots(options), options["model"] or model_of(map)
    with closing(open_raster(map)) as raster:
        inputs = [*raster.files, *labels.files, *filter(None, [model, options["traits"]])]
    check_results(paths, inputs, options["overwrite"])
    joined = joining(options, labels.path)
    write_results(
        options, campaigns.check_map(map, labels, options["targets"], model=model, **joined)
    )


@skhsi.command()
@click.argument("model", type=FILE)
@click.argument("scans", type=FILE)
@click.option("--target", "-t", metavar="TRAIT", help="The trait, if the model has several.")
@click.option(
    "--count", "-n", type=click.IntRange(1), default=10, metavar="N",
    help="How many samples to list.  [default: 10]",
)  # fmt: skip
@click.option("--output", "-o", type=OUTPUT, help="Also write the list to a CSV or xlsx file.")
@overwrite_option
@join_options
@input_options
def suggest(model: Path, scans: Path, output: Path | None, overwrite: bool, **options: Any) -> None:
    """List the scanned samples to send to the lab next, the most useful first.

    \b
      skhsi suggest traits.skhsi scans.csv --id sample --traits lab.xlsx --target N -n 20
    """
    if not is_table(scans):
        raise click.UsageError(f"{scans} is not a table of scans. {TABLE_KINDS}")
    table = read_table(scans, **reading(scans, options))
    if output:
        inputs = [model, *table.files, *filter(None, [options["traits"]]), *option_files()]
        check_table_output(output, inputs, overwrite)
    rows = campaigns.suggest(
        model, table, options["count"], target=options["target"], **joining(options, scans)
    )
    click.echo(rows.to_string(index=False, float_format="{:.4g}".format))
    if output:
        write_table(rows, output, overwrite=overwrite)


@skhsi.command()
@click.argument("model", type=FILE)
@click.argument("data", type=FILE, nargs=-1, required=True)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path), required=True,
    help="For a table .csv or .xlsx; for an image .tif; for several images a folder.",
)  # fmt: skip
@overwrite_option
@click.option(
    "--bbox", "--bounds", type=float, nargs=4, metavar="XMIN YMIN XMAX YMAX",
    help="Map only this box, in the image's CRS. skhsi info shows the image's own.",
)  # fmt: skip
@click.option("--mask", type=FILE, help="A one-band image; pixels where it is 0 are left out.")
@click.option(
    "--min-ndvi", "--ndvi", type=float, help="Leave out pixels of lower NDVI; 0.3 keeps vegetation."
)
@click.option(
    "--model-scale", type=float, help="The value that meant 100% reflectance in the training data."
)
@click.option(
    "--max-gap", type=float, metavar="NM", help="Interpolate across gaps up to this wide."
)
@click.option(
    "--target", "-t", "targets", multiple=True, help="Name the traits of a model that has no names."
)
@click.option("--window-size", type=int, help="A window's side in pixels.  [default: about 32 MB]")
@click.option("--jobs", "-j", type=int, help="Windows to predict at once; -1 for all cores.")
@click.option("--progress/--no-progress", default=None, help="Show or hide the progress bar.")
@id_options
@input_options
def predict(model: Path, data: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Predict for each row of a table, or map images.

    Each trait comes with its standard deviation (N, N_std), and each class with its confidence.
    Spectra unlike the training set are marked: in the column unlike_training, or in map_unlike.tif.

    \b
      skhsi predict traits.skhsi new_leaves.csv --output predictions.csv
      skhsi predict traits.skhsi scene.hdr --min-ndvi 0.3 --output map.tif
      skhsi predict traits.skhsi line1.hdr line2.hdr --output maps
    """
    first, several = data[0], len(data) > 1 or output.is_dir()
    if several and any(map(is_table, data)):
        raise click.UsageError("Give one table and a file as the output, or images and a folder.")
    if not several:
        check_output(output, option_files())
    shared = reading(first, options) | given(options, "model_scale", "max_gap", "overwrite")
    shared["target_names"] = options["targets"] or None
    for_tables = given(options, "id", "id_pattern")
    for_images = given(options, "bbox", "mask", "min_ndvi", "window_size")
    if is_table(first):
        refuse("a table", for_images)
        rows = predict_table(model, first, output, **for_tables, **shared)
        click.echo(f"Wrote {len(rows):,} rows to {output}.")
        return
    refuse("an image", for_tables)
    shared |= for_images | {"n_jobs": options["jobs"], "progress": options["progress"]}
    if several:
        reports = predict_images(model, data, output, **shared)
    else:
        reports = [predict_image(model, first, output, **shared)]
    for report in reports:
        click.echo(f"Wrote {report.path}, with the bands {', '.join(report.band_names)}.")
        click.echo(
            f"Mapped {report.n_mapped:,} pixels. Left out: {report.n_no_data:,} without data, "
            f"{report.n_masked:,} masked, {report.n_not_green:,} by NDVI."
        )


@skhsi.command()
@click.argument("file", type=FILE)
@plot_options
@input_options
def info(file: Path, **options: Any) -> None:
    """Show what skhsi reads in a table, an image, a file of plots or a model file."""
    if is_plots(file) and (not is_table(file) or options["crs"]):
        _print(_describe.plots(plots(options | {"labels": file})))
    else:
        refuse("spectra or a model", given(options, "crs", "layer", "xy"))
        _print(_describe.file(file, reading(file, options)))


def _print(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        click.echo(f"{name + ':':<14}{value}")
