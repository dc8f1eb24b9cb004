"""Write a map as a tiled, compressed GeoTIFF, and make sure that all of it reached the disk."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from skhsi._utils.outputs import disk_full
from skhsi.io._rasters.raster import Grid, gdal

_SMALLEST_OVERVIEW = 128  # Pixels along the longer side.


@dataclass(frozen=True)
class MapLayout:
    """The bands of a map. Class names and colours describe the first."""

    names: list[str]
    dtype: str
    nodata: float
    class_names: dict[int, str] = field(default_factory=dict)
    class_colours: dict[int, tuple[int, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


@contextmanager
def map_writer(
    path: Path, shown_as: Path, grid: Grid, layout: MapLayout, tags: dict[str, str] | None = None
) -> Iterator[Callable[[Window, NDArray[Any]], None]]:
    """Yield a function that writes values of shape (n_bands, height, width) to a window."""
    failure = disk_full(shown_as)
    longest = max(grid.height, grid.width)
    factors = [2**n for n in range(1, 31) if longest > (_SMALLEST_OVERVIEW << n if n > 1 else 2)]
    written: list[tuple[Window, int]] = []

    def write(window: Window, values: NDArray[Any]) -> None:
        values = np.ascontiguousarray(values, dtype=layout.dtype)
        dataset.write(values, window=window)
        written.append((window, zlib.crc32(values.data)))

    try:
        with gdal():
            with rasterio.open(path, "w", **_profile(grid, layout)) as dataset:
                _describe(dataset, layout)
                dataset.update_tags(**tags or {})
                yield write
            # GDAL writes its last blocks on closing, where rasterio raises no error. This comes
            # before the overviews, as building those on a file that is not whole crashes GDAL.
            with rasterio.open(path) as check:
                if any(zlib.crc32(check.read(window=w).data) != sum_ for w, sum_ in written):
                    raise failure
            with rasterio.open(path, "r+") as dataset:
                try:
                    # Nearest neighbours, as a mean of classes is no class.
                    dataset.build_overviews(factors, Resampling.nearest)
                except Exception as error:  # GDAL's own, whose classes rasterio keeps private.
                    raise failure from error
            with rasterio.open(path) as check:
                if len(check.overviews(1)) != len(factors):
                    raise failure
            for level in range(len(factors)):
                with rasterio.open(path, overview_level=level) as overview:
                    for _, block in overview.block_windows():
                        overview.read(window=block)
    except RasterioError as error:
        raise failure from error


def _profile(grid: Grid, layout: MapLayout) -> dict[str, Any]:
    profile = {
        "driver": "GTiff",
        "height": grid.height,
        "width": grid.width,
        "count": len(layout.names),
        "dtype": layout.dtype,
        "nodata": layout.nodata,
        "crs": grid.crs,
        "rpcs": grid.rpcs,
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 3 if layout.dtype == "float32" else 1,
        "interleave": "band",
        "bigtiff": "if_safer",
        "photometric": "palette" if layout.class_colours else "minisblack",
    }
    if grid.transform.is_identity:
        # rasterio needs a CRS for control points, if only an empty one.
        return profile | {"gcps": grid.gcps, "crs": grid.crs or (CRS() if grid.gcps else None)}
    return profile | {"transform": grid.transform}


def _describe(dataset: Any, layout: MapLayout) -> None:
    dataset.descriptions = layout.names
    dataset.units = [layout.units.get(name, "") for name in layout.names]
    dataset.update_tags(1, **{f"CLASS_{value}": name for value, name in layout.class_names.items()})
    if layout.class_colours:
        dataset.write_colormap(1, layout.class_colours)
