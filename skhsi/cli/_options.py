"""The options that several commands share, how their values are parsed, and how messages name them.

The library names an option by its keyword in backticks, as in `bad_bands` or `encoding='cp1252'`.
The command shows the flag instead.
"""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from skhsi._utils.log import watching
from skhsi.io import is_table
from skhsi.io._values import is_count

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DATA = click.Path(exists=True, path_type=Path)  # Scans may be a folder of instrument files.
OUTPUT = click.Path(dir_okay=False, path_type=Path)
TEXT_OPTIONS = ("sheet", "decimal", "encoding")
TABLE_ONLY = (*TEXT_OPTIONS, "bands_in", "band_columns", "header_row", "skip_rows", "skip_columns")
METADATA = ("wavelengths", "unit", "fwhm", "bad_bands", "scale", "nodata", "byte_order")

REFERENCES = ("white", "dark")
_MAX_LISTED_NUMBER = 10**7
_KEYWORD = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
_IRREGULAR_FLAGS = {
    "`targets`": "--target",
    "`covariates`": "--with",
    "`target_names`": "--target",
    "`classes=True`": "--classes",
    "`classes=False`": "--regression",
}


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator that adds all these options, in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _band_values(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    """Parse --wavelengths or --fwhm: numbers between commas, or the path of a text file."""
    if value is None:
        return None
    try:
        if os.path.isfile(value):
            context.meta.setdefault("inputs", []).append(Path(value))
            return _read_band_file(Path(value), want_fwhm=option.name == "fwhm")
        numbers = [float(item) for item in value.split(",")]
        return numbers[0] if len(numbers) == 1 else numbers
    except (ValueError, IndexError) as error:
        raise click.BadParameter(f"neither numbers nor a file of them ({error}).") from None


def _read_band_file(path: Path, want_fwhm: bool) -> list[float]:
    """Read one line of numbers, or a line for each band with its wavelength and perhaps its FWHM.

    The file may have a header, and a first column of band numbers.
    """
    lines = path.read_text("utf-8-sig").strip().splitlines()
    rows = [re.split(r"\s*[,;\s]\s*", line.strip()) for line in lines if line.strip()]
    has_header = re.search("[a-df-z]", lines[0], re.IGNORECASE)  # An e may be an exponent.
    rows = rows[1:] if has_header else rows
    if len(rows) == 1:
        return [float(item) for item in rows[0]]
    if len({len(row) for row in rows}) > 1:
        raise ValueError("its lines differ in length")
    columns = [list(map(float, column)) for column in zip(*rows, strict=True)]
    if len(columns) > 1 and is_count(np.array(columns[0])):
        del columns[0]
    if len(columns) not in (1, 2):
        raise ValueError("each line must hold one number, or a wavelength and its FWHM")
    if re.match(r"\W*(fwhm|width)", lines[0], re.IGNORECASE):
        columns.reverse()
    # Without a header, "400,02" could be one number or two.
    if all(re.fullmatch(r"\d+,\d+", line.strip()) for line in lines):
        raise ValueError("write decimals with a point, or name the two columns in a first line")
    return columns[-1 if want_fwhm else 0]


def _whole_numbers(context: click.Context, option: click.Parameter, value: str | None) -> Any:
    """Parse whole numbers and ranges such as 104-108,220, or 'none'."""
    if value is None:
        return None
    numbers: list[int] = []
    for item in [] if value.lower() == "none" else value.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", item)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _MAX_LISTED_NUMBER:
            raise click.BadParameter(f"{item!r} is not a number or a range such as 104-108.")
        numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
    return numbers


def _bounds(context: click.Context, option: click.Parameter, items: tuple[str, ...]) -> Any:
    """Parse --bounds into one pair for all traits, or a dict of pairs by trait."""
    pairs = {}
    for item in items:
        trait, _, limits = item.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in limits.split(":"))
        except ValueError:
            raise click.BadParameter(f"{item!r} is not like cover=0:1, cover=0: or 0:1.") from None
        pairs[trait] = low, high
    if len(pairs) < len(items) or ("" in pairs and len(pairs) > 1):
        raise click.BadParameter("give one range for all traits, or at most one for each.")
    return pairs.get("", pairs or None)


def _error_columns(context: click.Context, option: click.Parameter, items: tuple[str, ...]) -> Any:
    """Parse --std into the column of each trait, or the one column of the only trait."""
    columns = {trait: column for trait, _, column in (item.rpartition("=") for item in items)}
    if len(columns) < len(items) or "" in columns.values() or ("" in columns and len(items) > 1):
        raise click.BadParameter("give at most one column for each trait, as in N=N_sd.")
    return columns.get("", columns or None)


std_option = click.option(
    "--std", multiple=True, callback=_error_columns, metavar="TRAIT=COLUMN",
    help="The column of a trait's known standard errors, such as N=N_sd; repeat it for more.",
)  # fmt: skip

text_options = _together(
    click.option("--sheet", help="A workbook's sheet, if several could be meant."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="A table's decimal mark, if ambiguous."
    ),
    click.option(
        "--encoding",
        help="The encoding of a text table, or of a header's names, if not UTF-8, such as cp1252.",
    ),
)

input_options = _together(
    click.option(
        "--wavelengths",
        callback=_band_values,
        metavar="LIST|FILE",
        help="Band centres, if the input lacks them: 400,410,... or a file with a line for each "
        "band.",
    ),
    click.option(
        "--unit",
        metavar="[nm|um|cm-1|raman]",
        help="Their unit, if the input does not give it: cm-1 for wavenumbers, raman for Raman "
        "shifts.  [default: nm or um, by size]",
    ),
    click.option(
        "--fwhm",
        callback=_band_values,
        metavar="LIST|FILE",
        help="Band widths: one for all, a list, or a file (its second column, if it has two).",
    ),
    click.option(
        "--bad-bands",
        callback=_whole_numbers,
        metavar="LIST",
        help="Bands not to use, counted from 1, such as 104-108,220; or 'none'.",
    ),
    click.option(
        "--scale", type=float, help="The value that means 100% reflectance, such as 100 or 10000."
    ),
    click.option("--nodata", type=float, help="The stored value for no data."),
    click.option(
        "--byte-order", type=click.Choice(["little", "big"]), help="For an ENVI header without one."
    ),
    click.option(
        "--white",
        type=FILE,
        multiple=True,
        help="A camera's white reference, which turns counts into reflectance. Give one for all "
        "images, or repeat it for each.",
    ),
    click.option("--dark", type=FILE, multiple=True, help="Its dark reference, in the same way."),
    text_options,
    click.option(
        "--bands-in",
        type=click.Choice(["columns", "rows"]),
        help="Where a table has its bands, if ambiguous.",
    ),
    click.option(
        "--band-columns",
        multiple=True,
        metavar="FIRST:LAST",
        help="A table's columns of bands, if their names leave it open: a range, a name or a "
        "pattern such as 'scan_*'; repeat it for more.",
    ),
    click.option(
        "--header-row",
        type=click.IntRange(0),
        metavar="N",
        help="The line of a table's header, from 1. With 0 its columns are named 1, 2, ...",
    ),
    click.option(
        "--skip-rows",
        callback=_whole_numbers,
        metavar="LIST",
        help="Lines of a table to leave out, such as 2,40-41; 'none' keeps even a row of means.",
    ),
    click.option(
        "--skip-columns",
        callback=_whole_numbers,
        metavar="LIST",
        help="Columns of a table to leave out, counted from 1.",
    ),
)

join_options = _together(
    click.option(
        "--traits", type=FILE, help="A table of lab values or covariates, joined by --id."
    ),
    click.option(
        "--id", metavar="COLUMN", help="The identifiers. Scans that share one are averaged."
    ),
    click.option(
        "--id-pattern",
        metavar="REGEX",
        help="The part of a scan's name that identifies it: '(.*)_' finds leaf7 in leaf7_002.",
    ),
    click.option(
        "--traits-id",
        metavar="COLUMN",
        help="As --id, if the table of --traits names it otherwise.",
    ),
    click.option("--traits-sheet", help="As --sheet, for the table of --traits."),
    click.option(
        "--traits-decimal",
        type=click.Choice([".", ","]),
        help="As --decimal, for the table of --traits.",
    ),
    click.option("--traits-encoding", help="As --encoding, for the table of --traits."),
)

plot_options = _together(
    click.option("--crs", help="The CRS of the plots, if their file lacks it, such as EPSG:4326."),
    click.option("--layer", help="The layer of the plots, if their file has several."),
    click.option(
        "--xy",
        nargs=2,
        metavar="X Y",
        help="The columns of a table of plots that hold coordinates.",
    ),
)

label_options = _together(
    click.option(
        "--labels",
        type=FILE,
        multiple=True,
        help="Points or polygons (GeoPackage, shapefile, GeoJSON, CSV), or an image of classes or "
        "values (GeoTIFF, ENVI, PNG). To train on several captures, repeat it for each.",
    ),
    click.option(
        "--unlabelled",
        type=float,
        metavar="VALUE",
        help="The value for no label in a label image.  [default: its no-data, or "
        "else 0 for classes]",
    ),
    click.option(
        "--min-cover",
        type=click.FloatRange(0, 1),
        metavar="SHARE",
        help="How much of a pixel a polygon, or a class of a finer image, must cover.  "
        "[default: 0.5]",
    ),
    plot_options,
)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N",
    help="Seeds every random choice.  [default: 0]",
)  # fmt: skip

overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace a file that is not an earlier output of skhsi."
)

result_options = _together(
    click.option(
        "--output", "-o", type=OUTPUT, help="Also write the scores to a CSV or xlsx file."
    ),
    click.option(
        "--predictions", type=OUTPUT, help="Write each tested value to a CSV or xlsx file."
    ),
    click.option(
        "--plots",
        "figure",
        type=OUTPUT,
        help="Save predicted against measured, or the confusion matrix, as .png, .pdf or .svg.",
    ),
    click.option("--report", type=OUTPUT, help="Write an .html page of all the results."),
    overwrite_option,
)

matching_options = _together(
    click.option(
        "--model-scale",
        type=float,
        help="The value that meant 100% reflectance in the training data.",
    ),
    click.option(
        "--max-gap", type=float, metavar="NM", help="Interpolate across gaps up to this wide."
    ),
)

scene_options = _together(
    click.option(
        "--bbox", type=float, nargs=4, metavar="XMIN YMIN XMAX YMAX",
        help="Use only this box, in the image's CRS. skhsi info shows the image's own.",
    ),
    click.option(
        "--mask", type=FILE,
        help="Use only the pixels inside these polygons, or where a one-band image is not 0.",
    ),
    plot_options,
    click.option(
        "--min-ndvi", type=float, help="Leave out pixels of lower NDVI; 0.3 keeps vegetation."
    ),
    click.option(
        "--with", "covariates", multiple=True, metavar="IMAGE",
        help="An image, or a folder of its tiles, that the model takes beside the spectrum, as "
        "PATH or NAME=PATH. Repeat it for more.",
    ),
    click.option("--window-size", type=int, help="A window's side in pixels.  [default: 32 MB]"),
    click.option("--jobs", "-j", type=int, help="Windows to predict at once; -1 for all cores."),
    click.option("--progress/--no-progress", default=None, help="Show or hide the progress bar."),
)  # fmt: skip

training_options = _together(
    click.argument("data", type=DATA, nargs=-1, required=True),
    click.option(
        "--target",
        "-t",
        "targets",
        multiple=True,
        metavar="COLUMN",
        help="A column or attribute to predict; repeat it for more traits.",
    ),
    click.option(
        "--classes/--regression",
        default=None,
        help="Take a numeric target as classes, or as a trait.  [default: classes if it has up to "
        "30 whole values, which recur or count from 0 or 1, or is an image of whole numbers]",
    ),
    join_options,
    click.option(
        "--with", "covariates", multiple=True, metavar="COLUMN|IMAGE",
        help="What the model is to take beside the spectrum: a table's column, or for a scene an "
        "image or a folder of its tiles, as PATH or NAME=PATH. Repeat it for more.",
    ),
    click.option(
        "--bounds", multiple=True, callback=_bounds, metavar="TRAIT=LOW:HIGH",
        help="A trait's limits, such as cover=0:1. An empty end is no limit, and 0:1 alone serves "
        "all traits.  [default: no limits]",
    ),
    std_option,
    click.option(
        "--outliers", type=click.Choice(["robust", "keep"]), default="robust",
        help="robust guards the fit against wrong lab values, strange scans and bands of noise; "
        "keep uses every value as it is.  [default: robust]",
    ),
    click.option(
        "--group", metavar="COLUMN",
        help="A column, such as site, to hold out by; 'source' holds out each of several tables.",
    ),
    label_options,
    click.option(
        "--spatial", is_flag=True,
        help="For classes in an image: use each pixel's surroundings, and smooth maps along the "
        "scene's edges as far as that helps on held-out labels.",
    ),
    click.option(
        "--like",
        type=DATA,
        metavar="SCENE",
        help="Train on the good bands of this scene. --wavelengths, --fwhm, --bad-bands, "
        "--scale, --nodata and --byte-order then describe the scene.",
    ),
    click.option("--like-unit", metavar="UNIT", help="As --unit, for that scene."),
    click.option("--drop-water-bands", is_flag=True, help="Leave out 1340-1460 and 1790-1960 nm."),
    click.option(
        "--max-samples",
        type=click.IntRange(4),
        metavar="N",
        help="Train on at most this many random samples.  [default: 3000 pixels, 10000 rows of "
        "classes, or all samples of traits]",
    ),
    seed_option,
    click.option("--verbose", "-v", is_flag=True, help="Show the progress of a long fit."),
    input_options,
)  # fmt: skip


def given(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of these options that were set."""
    return {name: options[name] for name in names if options.get(name) not in (None, ())}


def reader_options(path: Path | list[Path], options: dict[str, Any]) -> dict[str, Any]:
    """The given options that the reader of ``path`` takes. A list stands for instrument files."""
    if isinstance(path, list) or is_table(path):
        refuse("a table", given(options, *REFERENCES))
        return given(options, *TABLE_ONLY, *METADATA)
    refuse("an image", given(options, *TABLE_ONLY))
    references = given(options, *REFERENCES).items()
    return given(options, *METADATA) | {k: v[0] if len(v) == 1 else v for k, v in references}


def refuse(kind: str, options: dict[str, Any]) -> None:
    """Raise an error for any of these options that is set, because it cannot apply to ``kind``."""
    for name, value in options.items():
        if value is not False:
            raise click.UsageError(with_flags(f"`{name}` does not apply to {kind}."))


def covariate_images(options: dict[str, Any]) -> list[tuple[str | None, str]]:
    """The images of --with, each with the name that stands before any equals sign."""
    found: list[tuple[str | None, str]] = []
    for item in options["covariates"]:
        name, sign, path = item.partition("=")
        found.append((name, path) if sign and not Path(item).exists() else (None, item))
    return found


def option_files() -> list[Path]:
    """The files that options such as --wavelengths were read from."""
    return click.get_current_context().meta.get("inputs", [])


def with_flags(message: str) -> str:
    """The message, with flags in place of keywords."""

    def flag(match: re.Match[str]) -> str:
        value = (match[2] or "").strip("'").removeprefix("True")
        if value.startswith("["):
            value = re.sub(r"[][ ]", "", value) or "none"
        value = f"'{value}'" if re.search(r"[\s()*;]|^\W$", value) else value
        return _IRREGULAR_FLAGS.get(match[0], f"--{match[1].replace('_', '-')} {value}".strip())

    return _KEYWORD.sub(flag, message)


def notes_with_flags() -> AbstractContextManager[None]:
    """Have the logger's notes name flags too."""

    def reword(record: logging.LogRecord) -> None:
        record.msg = with_flags(str(record.msg))

    return watching(reword)


@contextmanager
def naming_own_flags(path: Path | None, option: str, keywords: Sequence[str]) -> Iterator[None]:
    """Make errors about an option's file name its own flags: --traits-sheet, not --sheet."""
    try:
        yield
    except ValueError as error:
        if path is None or not re.search(rf"(^|of ){re.escape(str(path))}\W", str(error)):
            raise
        raise ValueError(re.sub(f"`(?={'|'.join(keywords)})", f"`{option}_", str(error))) from None
