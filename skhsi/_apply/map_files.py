"""The files that belong to a map: which a run may replace, and which it must remove."""

from contextlib import closing
from pathlib import Path

from skhsi._apply.legend import UNLIKE
from skhsi._utils.outputs import check_output
from skhsi.io._rasters.raster import sidecars
from skhsi.io._rasters.stored import open_raster


def unlike_path_of(output: Path) -> Path:
    """The file that marks a map's unlike pixels."""
    return output.with_stem(f"{output.stem}_unlike")


def check_map_files(output: Path, inputs: list[Path]) -> None:
    """Refuse a map whose files would replace an input, or anything but an earlier map's."""
    unlike_path = unlike_path_of(output)
    for path in (output, unlike_path):
        for written in (path, *sidecars(path)):
            check_output(written, inputs)
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"A map is a GeoTIFF, so its name must end in .tif; got {output}.")
    if unlike_path.exists() and not _is_unlike_map(unlike_path):
        raise ValueError(
            f"{unlike_path} would be replaced, and is not an earlier map of unlike pixels. "
            "Move it, or name another output."
        )


def _is_unlike_map(path: Path) -> bool:
    try:
        with closing(open_raster(path)) as raster:
            return raster.metadata["band names"] == UNLIKE.names
    except (ValueError, KeyError):
        return False


def remove_stale(output: Path, marks_unlike: bool) -> None:
    """An earlier map's statistics, overviews and marks would pass for the new one's."""
    unlike_path = unlike_path_of(output)
    for path in sidecars(output) + sidecars(unlike_path):
        path.unlink(missing_ok=True)
    if not marks_unlike:
        unlike_path.unlink(missing_ok=True)
