"""The pixels of an image that plots cover."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints
from skhsi.io._rasters.raster import Grid, gdal
from skhsi.io._vectors.plots import Plots

MAX_PLOT_PIXELS = 10**7
_DRAWN_AT_ONCE = 1024  # The side of a square of pixels.


def footprints(plots: Plots, grid: Grid, name: str) -> tuple[Ints, Ints]:
    """Each pair of a plot and a pixel: the plot's position, and the pixel's row and column.

    A polygon covers the pixels whose centres it holds. A point, or a polygon too small to hold a
    centre, covers the pixel that it lies in.
    """
    shapes = in_pixels(plots.geometry, grid, f"{plots.path}", name)
    limits = np.array([grid.width, grid.height] * 2)
    bounds = shapes.bounds.to_numpy()
    near = np.isfinite(bounds).all(axis=1) & (bounds[:, 2:] >= 0).all(axis=1)
    near &= (bounds[:, :2] < limits[:2]).all(axis=1)
    boxes = np.clip(np.floor(bounds[near]) + np.array([0, 0, 1, 1]), 0, limits).astype(int)
    area = np.minimum(shapes[near].area, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).sum()
    if area > MAX_PLOT_PIXELS:
        raise ValueError(
            f"{plots.path} covers about {area:,.0f} pixels of {name}; the limit is "
            f"{MAX_PLOT_PIXELS:,}. Use fewer or smaller plots."
        )
    with gdal():
        found = [_pixels(shape, box) for shape, box in zip(shapes[near], boxes, strict=True)]
    if not sum(map(len, found)):
        raise ValueError(
            f"No plot of {plots.path} lies in {name}. Check their CRS ({plots.geometry.crs.name}), "
            "and that x and y are not swapped."
        )
    return np.repeat(np.flatnonzero(near), list(map(len, found))), np.concatenate(found)


def covered(shapes: Any, pixels: Ints) -> Bools:
    """Which pixels hold a point, or have their centre in a polygon. ``shapes`` are in pixels."""
    found, bounds = np.zeros(len(pixels), bool), shapes.bounds.to_numpy()
    finite = np.isfinite(bounds).all(axis=1)
    with gdal():
        for window, members, inner in by_window(pixels, _DRAWN_AT_ONCE):
            left, top, width, height = window.flatten()
            near = finite & (bounds[:, 2:] >= (left, top)).all(axis=1)
            near &= (bounds[:, :2] < (left + width, top + height)).all(axis=1)
            if near.any():
                corner = Affine.translation(left, top)
                drawn = rasterize(shapes[near], (height, width), transform=corner, dtype="u1")
                found[members] = drawn[inner]
    return found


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


def by_window(pixels: Ints, side: int = 32) -> Iterator[tuple[Window, Ints, tuple[Ints, Ints]]]:
    """Small windows that hold these pixels: each with their positions, and their place in it."""
    if not len(pixels):
        return
    tiles = pixels[:, 0] // side * 2**32 + pixels[:, 1] // side
    order = np.argsort(tiles, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        corner = pixels[members].min(axis=0)
        rows, columns = (pixels[members] - corner).T
        window = Window(int(corner[1]), int(corner[0]), int(columns.max()) + 1, int(rows.max()) + 1)
        yield window, members, (rows, columns)


def _pixels(shape: Any, box: Ints) -> Ints:
    left, top, right, bottom = box.tolist()
    if shape.geom_type.endswith("Polygon"):
        parts = []
        for row in range(top, bottom, _DRAWN_AT_ONCE):
            for column in range(left, right, _DRAWN_AT_ONCE):
                size = min(_DRAWN_AT_ONCE, bottom - row), min(_DRAWN_AT_ONCE, right - column)
                drawn = rasterize(
                    [shape], size, transform=Affine.translation(column, row), dtype="u1"
                )
                parts.append(np.argwhere(drawn) + np.array([row, column]))
        if sum(map(len, parts)):
            return np.concatenate(parts)
        shape = shape.representative_point()
    points = np.floor([(point.y, point.x) for point in getattr(shape, "geoms", [shape])])
    inside = ((points >= (top, left)) & (points < (bottom, right))).all(axis=1)
    return np.unique(points[inside].astype(np.intp), axis=0)
