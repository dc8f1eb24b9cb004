"""The files that belong to a map: which a run may replace, and which it must remove."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from skhsi._apply.legend import UNLIKE
from skhsi._apply.predictor import PROBABILITY
from skhsi._utils.outputs import check_not_input, check_output, check_replaceable
from skhsi.io._rasters.raster import gdal, sidecars


def unlike_path_of(output: Path) -> Path:
    """The file that marks a map's unlike pixels."""
    return output.with_stem(f"{output.stem}_unlike")


def probabilities_path_of(output: Path) -> Path:
    """The file of each class's probability. A TIFF of so many bands could not keep a palette."""
    return output.with_stem(f"{output.stem}_probabilities")


def is_companion(path: Path) -> bool:
    """Whether a file is a map's marks or its probabilities."""
    tags = _metadata(path)
    if "SKHSI_VERSION" in tags and all(name.startswith(PROBABILITY) for name in tags["names"]):
        return path.stem.endswith("_probabilities")
    return tags.get("names") == UNLIKE.names


def check_map_files(output: Path, inputs: list[Path], overwrite: bool, probabilities: bool) -> None:
    """Refuse a map whose files would replace an input, or anything but an earlier map's."""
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
    """The other files that a run writes or removes, and what each holds."""
    found, path = {unlike_path_of(output): "unlike pixels"}, probabilities_path_of(output)
    return found | {path: "probabilities"} if probabilities or is_companion(path) else found


def _metadata(path: Path) -> dict[str, Any]:
    """The tags and band names of the file itself, whatever lies beside it."""
    try:
        with gdal(), rasterio.open(path.absolute(), driver="GTiff") as dataset:
            return dataset.tags() | {"names": [name or "" for name in dataset.descriptions]}
    except RasterioError:
        return {}


def remove_stale(output: Path, written: Collection[Path]) -> None:
    """An earlier map's statistics, overviews and companions would pass for the new one's."""
    for path in (output, *_companions(output, False)):
        for stale in sidecars(path) + ([] if path in written else [path]):
            stale.unlink(missing_ok=True)
