"""The files of a map: their bands and legend, and which files a run may replace or must remove.

Beside ``map.tif`` lie its companions, ``map_unlike.tif`` and ``map_probabilities.tif``.
"""

import colorsys
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError

from skhsi._apply.predictor import PROBABILITY, Predictor, checksum
from skhsi._utils.outputs import check_not_input, check_output, check_replaceable
from skhsi._utils.typing import Floats
from skhsi.io._rasters.maps import MapLayout
from skhsi.io._rasters.raster import gdal, sidecars

UNLIKE = MapLayout(
    ["unlike_training"],
    "uint8",
    255,
    {0: "like the training spectra", 1: "unlike the training spectra"},
    {0: (230, 230, 230), 1: (213, 94, 0)},
)


class Legend:
    """How a model's predictions are stored in a map.

    Traits are float32. Classes are integer codes, and their confidence and probabilities are whole
    percent.

    Attributes
    ----------
    layout : MapLayout
        The bands of the map itself.
    probabilities : MapLayout or None
        The bands of the file of probabilities, if those were asked for.
    names : list of str
        The names of the bands of both.
    """

    def __init__(self, model: Predictor, n_columns: int) -> None:
        self.names = names = model.names(n_columns)
        self.probabilities: MapLayout | None = None
        self._codes = None
        if model.classes is None:
            self.layout = MapLayout(names, "float32", np.nan)
            return
        if per_class := names[2:]:
            units = dict.fromkeys(per_class, "percent")
            self.probabilities = MapLayout(per_class, "uint8", 255, units=units)
        self._codes = _class_codes(model.classes)
        codes, given_colours = self._codes.tolist(), model.record.class_colours
        colours = [
            given_colours.get(label) or _colour(position)
            for position, label in enumerate(model.classes.tolist())
        ]
        dtype = "uint8" if max(codes) < 255 else "uint16"
        self.layout = MapLayout(
            names[:2],
            dtype,
            nodata=np.iinfo(dtype).max,
            class_names=dict(zip(codes, map(str, model.class_labels), strict=True)),
            class_colours=dict(zip(codes, colours, strict=True)),
            units={"confidence": "percent"},
        )

    def encode(self, values: Floats) -> NDArray[Any]:
        """The numbers to store for predictions of shape (n, n_columns), in the same shape."""
        if self._codes is None:
            return values
        codes, percent = self._codes[values[:, 0].astype(int)], np.rint(100 * values[:, 1:])
        return np.column_stack([codes, percent])


def model_tags(predictor: Predictor) -> dict[str, str]:
    """What a map records about the model and the program that made it."""
    tags = {
        "TIFFTAG_SOFTWARE": f"skhsi {version('skhsi')}",
        "SKHSI_VERSION": version("skhsi"),
        "SKHSI_MODEL": predictor.description,
    }
    for path in predictor.files:
        tags |= {"SKHSI_MODEL_FILE": path.name, "SKHSI_MODEL_SHA256": checksum(path)}
    return tags


def _class_codes(classes: NDArray[Any]) -> NDArray[Any]:
    """Classes that are whole numbers keep their values. Others are numbered from 1."""
    if classes.dtype.kind in "biuf" and np.isin(classes, np.arange(2**16 - 1)).all():
        return classes.astype(int)
    return np.arange(1, len(classes) + 1)


def _colour(position: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues apart.
    hue, value = position * 0.618034 % 1, (0.9, 0.65, 0.8)[position % 3]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.7, value))


def unlike_path_of(output: Path) -> Path:
    """The file that marks a map's unlike pixels."""
    return output.with_stem(f"{output.stem}_unlike")


def probabilities_path_of(output: Path) -> Path:
    """The file of each class's probability. A TIFF with so many bands cannot have a palette."""
    return output.with_stem(f"{output.stem}_probabilities")


def is_companion(path: Path) -> bool:
    """Whether a file holds the unlike pixels or the probabilities that belong to a map."""
    tags = _metadata(path)
    if "SKHSI_VERSION" in tags and all(name.startswith(PROBABILITY) for name in tags["names"]):
        return path.stem.endswith("_probabilities")
    return tags.get("names") == UNLIKE.names


def check_map_files(output: Path, inputs: list[Path], overwrite: bool, probabilities: bool) -> None:
    """Refuse a map whose files would replace an input, or any file that is not from a map."""
    companions = _companions(output, probabilities)
    for path in (output, *companions):
        check_output(path, inputs)
        for sidecar in sidecars(path):
            check_not_input(sidecar, inputs)
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"A map is a GeoTIFF, so its name must end in .tif; got {output}.")
    check_replaceable(output, lambda path: "SKHSI_VERSION" in _metadata(path), overwrite)
    for path, kind in companions.items():
        if path.exists() and not is_companion(path):
            raise ValueError(
                f"{path} would be replaced, and is not an earlier map of {kind}. Move it, or name "
                "another output."
            )


def _companions(output: Path, probabilities: bool) -> dict[Path, str]:
    """The companions that a run writes or removes, each with what it holds."""
    found = {unlike_path_of(output): "unlike pixels"}
    if probabilities or is_companion(probabilities_path_of(output)):
        found[probabilities_path_of(output)] = "probabilities"
    return found


def _metadata(path: Path) -> dict[str, Any]:
    """The tags and band names in the file itself, ignoring any side files."""
    try:
        with gdal(), rasterio.open(path.absolute(), driver="GTiff") as dataset:
            return dataset.tags() | {"names": [name or "" for name in dataset.descriptions]}
    except RasterioError:
        return {}


def remove_stale(output: Path, written: Collection[Path]) -> None:
    """Delete an earlier map's side files and companions, which would pass for the new map's."""
    for path in (output, *_companions(output, False)):
        for stale in sidecars(path) + ([] if path in written else [path]):
            stale.unlink(missing_ok=True)
