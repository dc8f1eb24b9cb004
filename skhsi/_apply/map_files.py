"""The files of a map: their bands and legend, and which files a run may replace or must remove.

Beside ``map.tif`` lie its companions, ``map_unlike.tif``, ``map_probabilities.tif`` and
``map_sets.tif``.
"""

from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from scipy.spatial.distance import cdist

from skhsi._apply.predictor import IN_SET, PROBABILITY, Predictor, checksum
from skhsi._utils.outputs import check_not_input, check_output, check_replaceable
from skhsi._utils.text import natural_key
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

#: A map has this tag if its codes are the class numbers that the model was trained on.
OWN_NUMBERS_TAG = "SKHSI_TRAINING_NUMBERS"
# Okabe and Ito's colours, which remain distinct to the colour-blind.
_FIRST_COLOURS = [
    (230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (0, 114, 178), (213, 94, 0),
    (204, 121, 167),
]  # fmt: skip


class Legend:
    """How a model's predictions are stored in a map.

    Traits are float32. Classes are integer codes, and their confidence and probabilities are whole
    percent.

    Attributes
    ----------
    layout : MapLayout
        The bands of the map itself.
    probabilities, sets : MapLayout or None
        The bands of the files of probabilities and of sets of classes, if those were asked for.
    names : list of str
        The names of the bands of all three.
    """

    def __init__(self, model: Predictor, n_columns: int) -> None:
        self.names = names = model.names(n_columns)
        self.probabilities: MapLayout | None = None
        self.sets: MapLayout | None = None
        self._codes = None
        if model.classes is None:
            self.layout = MapLayout(names, "float32", np.nan)
            return
        if in_set := [name for name in names if name.startswith(IN_SET)]:
            self.sets = MapLayout(in_set, "uint8", 255)
        if per_class := [name for name in names if name.startswith(PROBABILITY)]:
            units = dict.fromkeys(per_class, "percent")
            self.probabilities = MapLayout(per_class, "uint8", 255, units=units)
        self._codes = _class_codes(model.classes)
        codes = self._codes.tolist()
        colours = _class_colours(model.classes.tolist(), model.record.class_colours)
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
        if self.sets is not None:  # These stay 0 and 1.
            percent[:, -len(self.sets.names) :] /= 100
        return np.column_stack([codes, percent])


def model_tags(predictor: Predictor) -> dict[str, str]:
    """What a map records about the model and the program that made it."""
    tags = {
        "TIFFTAG_SOFTWARE": f"skhsi {version('skhsi')}",
        "SKHSI_VERSION": version("skhsi"),
        "SKHSI_MODEL": predictor.description,
    }
    if predictor.classes is not None and _are_codes(predictor.classes):
        tags[OWN_NUMBERS_TAG] = "yes"
    for path in predictor.files:
        tags |= {"SKHSI_MODEL_FILE": path.name, "SKHSI_MODEL_SHA256": checksum(path)}
    return tags


def _are_codes(classes: NDArray[Any]) -> bool:
    return classes.dtype.kind in "biuf" and bool(np.isin(classes, np.arange(2**16 - 1)).all())


def _class_codes(classes: NDArray[Any]) -> NDArray[Any]:
    """Classes that are whole numbers keep their values. Others are numbered from 1, in order."""
    if _are_codes(classes):
        return classes.astype(int)
    order = sorted(range(len(classes)), key=lambda position: natural_key(classes[position]))
    return 1 + np.argsort(order)


def _class_colours(classes: list[Any], given: Mapping[Any, tuple[int, ...]]) -> list[Any]:
    """A colour for each class. It keeps its given colour, unless an earlier class has that too.

    Past the first few, each is the colour that looks least like those before it (Glasbey's method).
    """
    colours: dict[Any, tuple[int, ...]] = {}
    for label in classes:
        if label in given and tuple(given[label]) not in colours.values():
            colours[label] = tuple(given[label])
    preferred = [] if colours else list(_FIRST_COLOURS)
    candidates = np.indices((18, 18, 18)).reshape(3, -1).T * 15
    appearance = _oklab(candidates)
    # Stay away from white, which is the background, and from colours too dark to tell apart.
    usable = (appearance[:, 0] > 0.35) & (appearance[:, 0] < 0.92)
    candidates, appearance = candidates[usable], appearance[usable]
    for label in (label for label in classes if label not in colours):
        if preferred:
            colours[label] = preferred.pop(0)
            continue
        distances = cdist(appearance, _oklab(np.array(list(colours.values()))[:, :3])).min(axis=1)
        colours[label] = tuple(candidates[distances.argmax()].tolist())
    return [colours[label] for label in classes]


def _oklab(rgb: NDArray[Any]) -> Floats:
    """sRGB from 0 to 255 in Ottosson's Oklab space, where distance follows what the eye sees."""
    linear = np.where(rgb <= 10, rgb / 255 / 12.92, ((rgb / 255 + 0.055) / 1.055) ** 2.4)
    to_cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
    to_lab = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return np.cbrt(linear @ np.transpose(to_cones)) @ np.transpose(to_lab)


def unlike_path_of(output: Path) -> Path:
    """The file that marks a map's unlike pixels."""
    return output.with_stem(f"{output.stem}_unlike")


def probabilities_path_of(output: Path) -> Path:
    """The file of each class's probability. A TIFF with so many bands cannot have a palette."""
    return output.with_stem(f"{output.stem}_probabilities")


def sets_path_of(output: Path) -> Path:
    """The file that says, with a band for each class, whether it is in each pixel's set."""
    return output.with_stem(f"{output.stem}_sets")


def is_companion(path: Path) -> bool:
    """Whether a file holds the unlike pixels, probabilities or sets that belong to a map."""
    tags = _metadata(path)
    for start, ending in ((PROBABILITY, "_probabilities"), (IN_SET, "_sets")):
        is_own = "SKHSI_VERSION" in tags and all(name.startswith(start) for name in tags["names"])
        if is_own:
            return path.stem.endswith(ending)
    return tags.get("names") == UNLIKE.names


def check_map_files(output: Path, inputs: list[Path], overwrite: bool, model: Predictor) -> None:
    """Refuse a map whose files would replace an input, or any file that is not from a map."""
    companions = _companions(output, model.probabilities, model.sets is not None)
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


def _companions(output: Path, probabilities: bool, sets: bool) -> dict[Path, str]:
    """The companions that a run writes or removes, each with what it holds."""
    found = {unlike_path_of(output): "unlike pixels"}
    if probabilities or is_companion(probabilities_path_of(output)):
        found[probabilities_path_of(output)] = "probabilities"
    if sets or is_companion(sets_path_of(output)):
        found[sets_path_of(output)] = "sets"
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
    for path in (output, *_companions(output, False, False)):
        for stale in sidecars(path) + ([] if path in written else [path]):
            stale.unlink(missing_ok=True)
