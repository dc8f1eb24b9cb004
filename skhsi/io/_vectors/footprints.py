"""The pixels of an image that plots cover."""

from itertools import product
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._rasters.raster import Grid, gdal, inside

_SIDE = 128  # Of the square of pixels that is drawn at once.
_POINTS = 20  # Along the side of a pixel, to measure its cover.


def footprints(shapes: Any, grid: Grid, min_cover: float) -> tuple[Ints, Floats]:
    """Each pair of a shape and a pixel: the shape's index, and a row and column in the pixel.

    A polygon takes the pixels of which it covers ``min_cover``, by their centres. A point, or a
    polygon that covers so much of none, takes the pixel that it lies in. ``shapes`` are in pixels.
    """
    shapes = shapes[near(shapes.bounds.to_numpy(), Window(0, 0, grid.width, grid.height))]
    with gdal():
        found = [_positions(shape, grid, min_cover) for shape in shapes]
    index = np.repeat(shapes.index.to_numpy(np.intp), list(map(len, found)))
    return index, np.concatenate([np.empty((0, 2)), *found])


def near(bounds: Floats, window: Window) -> Bools:
    """Which shapes, by their bounds in pixels, may reach into a window."""
    left, top, width, height = window.flatten()
    reaching = (bounds[:, 2:] >= (left, top)) & (bounds[:, :2] < (left + width, top + height))
    return np.asarray(np.isfinite(bounds).all(axis=1) & reaching.all(axis=1))


def drawn(shapes: Any, bounds: Floats, window: Window) -> Bools:
    """Which pixels hold a point, or have their centre in a polygon. ``shapes`` are in pixels."""
    size, corner = (window.height, window.width), Affine.translation(window.col_off, window.row_off)
    if not (chosen := near(bounds, window)).any():
        return np.zeros(size, bool)
    with gdal():
        return rasterize(shapes[chosen], size, transform=corner, dtype="u1") > 0


def in_pixels(shapes: Any, grid: Grid, source: str, name: str) -> Any:
    """A GeoSeries with columns for its x and rows for its y."""
    if not grid.is_placed and (grid.gcps or grid.rpcs):
        raise ValueError(
            f"{name} is placed only by control points or RPCs, so {source} cannot be laid on it. "
            "Warp it to a grid first, as gdalwarp does."
        )
    if not grid.is_placed:
        raise ValueError(f"{name} has no CRS and position, so {source} cannot be placed on it.")
    try:
        moved = shapes.to_crs(grid.crs.to_wkt())
    except RuntimeError:  # The base of pyproj's errors.
        raise ValueError(f"The CRS of {source} cannot be converted to that of {name}.") from None
    with np.errstate(invalid="ignore"):  # A place that the projection cannot reach is infinite.
        placed = moved.affine_transform((~grid.transform).to_shapely())
    return placed.set_crs(None, allow_override=True)


def _positions(shape: Any, grid: Grid, min_cover: float) -> Floats:
    if shape.geom_type.endswith("Polygon"):
        limits = [grid.width, grid.height] * 2
        box = np.clip(np.floor(shape.bounds) + np.array([0, 0, 1, 1]), 0, limits)
        left, top, right, bottom = box.astype(int).tolist()
        parts = []
        for row, column in product(range(top, bottom, _SIDE), range(left, right, _SIDE)):
            window = Window(column, row, min(_SIDE, right - column), min(_SIDE, bottom - row))
            cover = _cover(shape, window)
            parts.append(np.argwhere((cover >= min_cover) & (cover > 0)) + np.array([row, column]))
        if sum(map(len, parts)):
            return np.concatenate(parts) + 0.5
        shape = shape.representative_point()
    points = np.array([(point.y, point.x) for point in getattr(shape, "geoms", [shape])])
    return points[inside(grid, points)]


def _cover(shape: Any, window: Window) -> Floats:
    """The share of each pixel that lies in a polygon."""
    left, top, width, height = window.flatten()
    coarse = Affine.translation(left, top)
    if not rasterize([shape], (height, width), transform=coarse, all_touched=True).any():
        return np.zeros((height, width))
    size, fine = (height * _POINTS, width * _POINTS), coarse @ Affine.scale(1 / _POINTS)
    points = rasterize([shape], size, transform=fine, dtype="u1")
    rows = points.reshape(height, _POINTS, -1).sum(axis=1, dtype="u1")
    return rows.reshape(height, width, _POINTS).sum(axis=2) / _POINTS**2
