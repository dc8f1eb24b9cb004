"""The files that belong to a map: which a run may replace, and which it must remove."""

from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from skhsi._apply.legend import UNLIKE
from skhsi._utils.outputs import check_not_input, check_output, check_replaceable
from skhsi.io._rasters.raster import gdal, sidecars


def unlike_path_of(output: Path) -> Path:
    """The file that marks a map's unlike pixels."""
    return output.with_stem(f"{output.stem}_unlike")


def check_map_files(output: Path, inputs: list[Path], overwrite: bool) -> None:
    """Refuse a map whose files would replace an input, or anything but an earlier map's."""
    unlike_path = unlike_path_of(output)
    for path in (output, unlike_path):
        check_output(path, inputs)
        for sidecar in sidecars(path):
            check_not_input(sidecar, inputs)
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"A map is a GeoTIFF, so its name must end in .tif; got {output}.")
    check_replaceable(output, lambda path: "SKHSI_VERSION" in _metadata(path), overwrite)
    if unlike_path.exists() and _metadata(unlike_path).get("names") != UNLIKE.names:
        raise ValueError(
            f"{unlike_path} would be replaced, and is not an earlier map of unlike pixels. "
            "Move it, or name another output."
        )


def _metadata(path: Path) -> dict[str, Any]:
    """The tags and band names of the file itself, whatever lies beside it."""
    try:
        with gdal(), rasterio.open(path.absolute(), driver="GTiff") as dataset:
            return dataset.tags() | {"names": list(dataset.descriptions)}
    except RasterioError:
        return {}


def remove_stale(output: Path, marks_unlike: bool) -> None:
    """An earlier map's statistics, overviews and marks would pass for the new one's."""
    unlike_path = unlike_path_of(output)
    for path in sidecars(output) + sidecars(unlike_path):
        path.unlink(missing_ok=True)
    if not marks_unlike:
        unlike_path.unlink(missing_ok=True)
