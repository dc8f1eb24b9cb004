"""A web page that shows the maps of one run, with their legend, uncertainty and unlike pixels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from skhsi._utils.extras import needing
from skhsi._utils.log import listed
from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import subsampled
from skhsi._utils.text import natural_key
from skhsi.plots._displays import MapDisplay
from skhsi.plots._report import (
    check_report_output,
    html_figure,
    html_list,
    html_table,
    method_section,
    notes_section,
    write_page,
)

_SIDE = 1200  # The longer side of a picture, in pixels.
_MAX_TILES_SIDE_BY_SIDE = 64
_MIN_FILL = 0.2  # Tiles that fill less of their bounding box would be specks in a mosaic.


def save_map_report(
    maps: Any,
    path: PathLike,
    *,
    notes: Iterable[str] = (),
    command: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a web page that shows maps. This needs the ``files`` extra too.

    It shows the classes with their legend and their confidence, or each trait with its standard
    deviation, and then the pixels that are unlike the training set.

    Parameters
    ----------
    maps : MapReport or list of MapReport
        The result of :func:`skhsi.predict_image` or :func:`skhsi.predict_images`.
    path : path
        An ``.html`` file. It needs no other file, and no network.
    notes : sequence of str, optional
        What the run decided or left out.
    command, overwrite : optional
        As in :func:`save_report`.
    """
    check_report_output(path, (), overwrite)
    maps = list(maps) if isinstance(maps, Sequence) else [maps]
    names = maps[0].band_names
    traits = [name for name in names if name not in {f"{other}_std" for other in names}]
    sections = [
        *(_class_sections(maps) if maps[0].class_counts else _trait_sections(maps, traits)),
        *_unlike_section(maps),
        *notes_section(notes),
        *_files_section(maps),
        *method_section({}, command),
    ]
    write_page(path, f"Map of {'classes' if maps[0].class_counts else listed(traits)}", sections)


def _class_sections(maps: list[Any]) -> Iterator[str]:
    paths = [report.path for report in maps]
    yield "<h2>Classes</h2>"
    yield _picture(paths, "class", "The predicted class of each pixel. White was not mapped.")
    counts: Counter[str] = Counter()
    for report in maps:
        counts.update(report.class_counts)
    names = sorted(counts, key=natural_key)
    pixels = np.array([counts[name] for name in names])
    percent = np.round(100 * pixels / pixels.sum(), 1)
    yield html_table({"class": names, "pixels": pixels, "share of the map (%)": percent})
    yield (
        "<p>Counting pixels gives biased areas, because a map's errors do not cancel. For areas "
        "with confidence intervals, draw a sample of the map and check it.</p>"
    )
    if "confidence" in maps[0].band_names:
        yield "<h2>Confidence</h2>"
        caption = "The probability of the predicted class, in percent."
        yield _picture(paths, "confidence", caption, limits=(0, 100))


def _trait_sections(maps: list[Any], traits: list[str]) -> Iterator[str]:
    paths = [report.path for report in maps]
    for trait in traits:
        yield f"<h2>{escape(trait)}</h2>"
        yield _picture(paths, trait, f"The predicted {trait}. White was not mapped.")
        if f"{trait}_std" in maps[0].band_names:
            yield _picture(paths, f"{trait}_std", "The standard deviation of that prediction.")


def _unlike_section(maps: list[Any]) -> Iterator[str]:
    if maps[0].unlike_path is None:
        return
    share = sum(report.n_unlike for report in maps) / sum(report.n_mapped for report in maps)
    yield "<h2>Pixels unlike the training set</h2>"
    caption = (
        f"{share:.1%} of the mapped pixels are unlike the training set. Do not trust the "
        "prediction or its uncertainty there."
    )
    yield _picture([report.unlike_path for report in maps], "unlike_training", caption)


def _files_section(maps: list[Any]) -> Iterator[str]:
    counts = {
        "mapped": "n_mapped",
        "without data": "n_no_data",
        "masked": "n_masked",
        "of too low an NDVI": "n_not_green",
    }
    facts = {"maps": listed((str(report.path) for report in maps), 3)}
    for name, field in counts.items():
        if total := sum(getattr(report, field) for report in maps):
            facts[f"pixels {name}"] = f"{total:,}"
    yield "<h2>The files</h2>"
    yield html_list(facts)


def _picture(
    paths: list[Path], band: str, caption: str, limits: tuple[float, float] | None = None
) -> str:
    """One band of all the maps: as a mosaic if they lie close together, or else side by side."""
    with needing("files"):
        from skhsi.io._rasters.maps import read_mosaic_preview, read_preview

    preview = read_mosaic_preview(paths, band, _SIDE, _MIN_FILL)
    labels = {}
    if preview is None:
        shown = subsampled(sorted(paths, key=natural_key), _MAX_TILES_SIDE_BY_SIDE)
        previews = [read_preview(path, band, _SIDE // ceil(sqrt(len(shown)))) for path in shown]
        values, corners = _side_by_side([own.values for own in previews])
        preview = previews[0]._replace(values=values, transform=None)
        labels = dict(
            zip(corners, (path.stem.rpartition("_map")[0] for path in shown), strict=True)
        )
        which = "The" if len(shown) == len(paths) else f"{len(shown)} of the"
        caption += f" {which} {len(paths)} maps are shown side by side."
    height, width = preview.values.shape
    # The height in inches suits the map's shape, and leaves 0.2 for each line of the legend.
    for_legend = max(1.6, 0.4 + 0.2 * min(len(preview.classes), 30))
    figure = Figure((10, np.clip(0.8 + 7.2 * height / width, for_legend, 8)), layout="compressed")
    ax = figure.add_subplot()
    MapDisplay(*preview, limits=limits).plot(ax)
    ax.set_title("")
    if labels:
        ax.set_axis_off()
    for (top, left), name in labels.items():
        ax.text(left - 0.5, top - 0.5, name[-20:], fontsize=6, va="bottom")
    return html_figure(figure, caption)


def _side_by_side(images: list[Any]) -> tuple[Any, list[tuple[int, int]]]:
    """One masked array that holds the images in a grid, and the top left corner of each."""
    height, width = np.max([image.shape for image in images], axis=0).tolist()
    gap = max(height, width) // 6 + 1
    n_columns = min(ceil(sqrt(len(images) * (height + gap) / (width + gap))), len(images))
    n_rows = ceil(len(images) / n_columns)
    sheet = np.ma.masked_all((n_rows * (height + gap), n_columns * (width + gap)), np.float32)
    corners = []
    for number, image in enumerate(images):
        row, column = divmod(number, n_columns)
        top, left = gap + row * (height + gap), column * (width + gap)
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
        corners.append((top, left))
    return np.ma.masked_invalid(sheet.filled(np.nan)), corners
