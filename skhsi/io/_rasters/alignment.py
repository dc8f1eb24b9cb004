"""Where the pixels of one grid lie on another."""

import numpy as np
from rasterio.warp import transform as reproject_points
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats
from skhsi.io._rasters.raster import Grid, gdal

_SLACK = 0.01  # Pixels: headers round their coordinates.


def moved(source: Grid, target: Grid, positions: Floats) -> Floats:
    """Rows and columns of one grid, along the last axis, as those of another."""
    if source is target:
        return positions
    x, y = source.transform @ (positions[..., 1], positions[..., 0])
    if source.crs != target.crs and x.size:
        with gdal():
            there = reproject_points(source.crs, target.crs, x.ravel(), y.ravel())
        x, y = np.nan_to_num(np.reshape(there, (2, *x.shape)), posinf=1e15, neginf=-1e15)
    return np.stack((~target.transform @ (x, y))[::-1], axis=-1)


def inside(grid: Grid, positions: Floats) -> Bools:
    """Which of these rows and columns lie on the grid."""
    rows, columns = positions[..., 0], positions[..., 1]
    return (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)


def box_on(source: Grid, target: Grid) -> Floats:
    """The least row and column of a grid on another, and the greatest, of shape (2, 2)."""
    lattice = np.mgrid[:9, :9].reshape(2, -1).T / 8 * (source.height, source.width)
    positions = moved(source, target, lattice)
    return np.array([positions.min(axis=0), positions.max(axis=0)])


def overlap(one: Grid, other: Grid) -> bool:
    """Whether two grids may share more than an edge."""
    least, greatest = box_on(one, other)
    return bool((greatest > _SLACK).all() and (least + _SLACK < (other.height, other.width)).all())


def same_grid(own: Grid, onto: Grid, both: str) -> bool:
    """Whether pixels correspond one to one. Grids that cannot be related are an error."""
    same_size = (own.height, own.width) == (onto.height, onto.width)
    if own.transform.is_identity or onto.transform.is_identity:
        if same_size:
            return True
        raise ValueError(
            f"{both} differ in size ({own.height} × {own.width} and {onto.height} × {onto.width}), "
            "and without a position for both they cannot be aligned."
        )
    corners = np.array([[0.0, onto.width, 0], [0, 0, onto.height]])
    shift = np.abs(~own.transform @ (onto.transform @ tuple(corners)) - corners).max()
    if same_size and shift < _SLACK and (own.crs == onto.crs or not (own.crs and onto.crs)):
        return True
    if bool(own.crs) != bool(onto.crs):
        raise ValueError(f"{both} are on different grids, and one has no CRS to align them by.")
    return False


def pixel_frames(source: Grid, target: Grid, window: Window) -> tuple[Floats, Floats, Floats]:
    """On the target, each pixel's first corner, and its sides down and across."""
    rows, columns = window.toslices()
    lattice = np.mgrid[rows.start : rows.stop + 1, columns.start : columns.stop + 1]
    corners = moved(source, target, np.moveaxis(lattice, 0, -1).astype(float))
    first = corners[:-1, :-1]
    return first, corners[1:, :-1] - first, corners[:-1, 1:] - first
