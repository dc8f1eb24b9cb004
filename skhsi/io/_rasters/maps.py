"""The GeoTIFF maps that skhsi makes: write one safely, and read one back for a picture."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.warp import reproject
from rasterio.windows import Window

from skhsi._utils.outputs import PathLike, disk_full
from skhsi.io._rasters.raster import Grid, bounding_box, gdal

_SMALLEST_OVERVIEW = 128  # Pixels along the longer side.


@dataclass(frozen=True)
class MapLayout:
    """The bands of a map. The class names and colours describe the first band."""

    names: list[str]
    dtype: str
    nodata: float
    class_names: dict[int, str] = field(default_factory=dict)
    class_colours: dict[int, tuple[int, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


class Preview(NamedTuple):
    """One band of a map at reduced resolution. ``classes`` has each value's name and colour."""

    values: Any
    name: str
    classes: dict[int, tuple[str, Any]]
    transform: Any


@contextmanager
def map_writer(
    path: Path, shown_as: Path, grid: Grid, layout: MapLayout, tags: dict[str, str] | None = None
) -> Iterator[Callable[[Window, NDArray[Any]], None]]:
    """Yield a function that writes values of shape (n_bands, height, width) to a window.

    GDAL writes its last blocks when the file is closed, and rasterio raises no error if that fails
    on a full disk. So the map is read back and checked. An error calls the file ``shown_as``.
    """
    checksums: list[tuple[Window, int]] = []

    def write(window: Window, values: NDArray[Any]) -> None:
        values = np.ascontiguousarray(values, dtype=layout.dtype)
        dataset.write(values, window=window)
        checksums.append((window, zlib.crc32(values.data)))

    try:
        with gdal():
            with rasterio.open(path, "w", **_creation_options(grid, layout)) as dataset:
                _describe_bands(dataset, layout)
                dataset.update_tags(**tags or {})
                yield write
            # Check before adding overviews, because GDAL crashes if it builds them for a file
            # that is incomplete.
            with rasterio.open(path) as written:
                for window, checksum in checksums:
                    if zlib.crc32(written.read(window=window).data) != checksum:
                        raise disk_full(shown_as)
            _add_overviews(path, shown_as, max(grid.height, grid.width))
    except RasterioError as error:
        raise disk_full(shown_as) from error


def read_preview(path: PathLike, band: str | None, longest_side: int) -> Preview:
    """Read the named band of a map, or its first, with at most ``longest_side`` pixels a side."""
    with gdal(aux_xml=True), rasterio.open(path) as dataset:
        names = dataset.descriptions
        if band is not None and band not in names:
            raise ValueError(f"{path} has no band {band!r}; it has {', '.join(map(str, names))}.")
        index = 1 if band is None else names.index(band) + 1
        step = max(1, max(dataset.shape) / longest_side)
        height, width = (max(1, round(size / step)) for size in dataset.shape)
        values = dataset.read(index, out_shape=(height, width), masked=True)
        labels = {
            int(key.removeprefix("CLASS_")): name
            for key, name in dataset.tags(index).items()
            if key.startswith("CLASS_")
        }
        colours = dataset.colormap(index) if labels else {}
        classes = {code: (labels[code], np.divide(colours[code], 255)) for code in sorted(labels)}
        coarser = Affine.scale(dataset.width / width, dataset.height / height)
        transform = None if dataset.transform.is_identity else dataset.transform @ coarser
    return Preview(values, names[index - 1] or "", classes, transform)


def read_mosaic_preview(
    paths: Sequence[PathLike], band: str, longest_side: int, min_fill: float
) -> Preview | None:
    """Like :func:`read_preview`, for the maps of several tiles as one image.

    It is None if they have no position, or fill less than ``min_fill`` of their bounding box.
    """
    if len(paths) == 1:
        return read_preview(paths[0], band, longest_side)
    grids = []
    for path in paths:
        with gdal(), rasterio.open(path) as dataset:
            grids.append(Grid.of(dataset, *dataset.shape))
    if not all(grid.is_placed for grid in grids):
        return None
    boxes = np.array([bounding_box(grid, grids[0]) for grid in grids])
    (top, left), size = boxes.min(axis=(0, 1)), np.ptp(boxes, axis=(0, 1))
    if np.ptp(boxes, axis=1).prod(axis=1).sum() < min_fill * size.prod():
        return None
    step = max(1, size.max() / longest_side)
    transform = grids[0].transform @ Affine.translation(left, top) @ Affine.scale(step)
    mosaic = np.full(np.maximum(np.rint(size / step), 1).astype(int), np.nan, np.float32)
    for path, grid, box in zip(paths, grids, boxes, strict=True):
        preview = read_preview(path, band, int(np.ceil(np.ptp(box, axis=0).max() / step)))
        with gdal():
            reproject(
                preview.values.astype(np.float32).filled(np.nan),
                mosaic,
                src_transform=preview.transform,
                src_crs=grid.crs,
                src_nodata=np.nan,
                dst_transform=transform,
                dst_crs=grids[0].crs,
                dst_nodata=np.nan,
                init_dest_nodata=False,
            )
    return preview._replace(values=np.ma.masked_invalid(mosaic), transform=transform)


def _add_overviews(path: Path, shown_as: Path, longest_side: int) -> None:
    """Add copies at half the resolution, a quarter and so on, and check that they can be read."""
    factors = [2] if longest_side > 2 else []
    factors += [2**n for n in range(2, 31) if longest_side > _SMALLEST_OVERVIEW * 2**n]
    with rasterio.open(path, "r+") as dataset:
        try:
            # By nearest neighbour, because a mean of classes is not a class.
            dataset.build_overviews(factors, Resampling.nearest)
        except Exception as error:  # rasterio keeps the classes of GDAL's own errors private.
            raise disk_full(shown_as) from error
    with rasterio.open(path) as written:
        if len(written.overviews(1)) != len(factors):
            raise disk_full(shown_as)
    for level in range(len(factors)):
        with rasterio.open(path, overview_level=level) as overview:
            for _, block in overview.block_windows():
                overview.read(window=block)


def _creation_options(grid: Grid, layout: MapLayout) -> dict[str, Any]:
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


def _describe_bands(dataset: Any, layout: MapLayout) -> None:
    dataset.descriptions = layout.names
    dataset.units = [layout.units.get(name, "") for name in layout.names]
    dataset.update_tags(1, **{f"CLASS_{value}": name for value, name in layout.class_names.items()})
    if layout.class_colours:
        dataset.write_colormap(1, layout.class_colours)
