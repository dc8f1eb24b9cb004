"""A one-band image of labels or a mask, read on the grid of a scene."""

import re
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.warp import transform as reproject_points
from rasterio.windows import Window

from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING, plain
from skhsi._utils.typing import Floats
from skhsi.io._metadata import Metadata
from skhsi.io._rasters.raster import Grid, gdal
from skhsi.io._rasters.scene import Scene
from skhsi.io._rasters.stored import open_raster, read_values

_MAX_READ = 2**24  # Pixels of a finer layer under one window.
_NO_CLASS = re.compile("unclassified|unlabell?ed|no.?data")  # The first is ENVI's name for 0.


class Layer:
    """An open label image or mask. Get one from :func:`open_layer`.

    Attributes
    ----------
    files : list of Path
    class_colours : dict
        By value, as far as the file gives them.
    """

    def __init__(
        self,
        path: Path,
        onto: Grid,
        name: str,
        unlabelled: float | None = None,
        encoding: str = ENCODING,
    ) -> None:
        self._raster = raster = open_raster(path, encoding)
        self._onto, self.files, self._unlabelled = onto, raster.files, unlabelled
        self.class_colours = raster.class_colours
        try:
            if raster.count != 1:
                raise ValueError(f"{path} must have one band; it has {raster.count}.")
            self._same = _same_grid(raster.grid, onto, f"{path} and {name}")
            if not self._same:
                self._check_overlap(f"{path} lies outside {name}.")
                note(f"{path} is on another grid than {name}: aligned by nearest neighbour.")
        except ValueError:
            raster.close()
            raise

    @property
    def class_names(self) -> dict[int, str]:
        """By value, as far as the file gives them."""
        return self._raster.class_names

    @cached_property
    def unlabelled(self) -> float:
        """The value that marks no label: 0, unless the file or the user names another."""
        if self._unlabelled is not None:
            return self._unlabelled
        declared = Metadata(self._raster.metadata, 1).nodata
        named_so = _NO_CLASS.fullmatch(plain(self.class_names.get(0, "")))
        return declared[0] if declared and not named_so else 0.0

    def labels(self, window: Window) -> Floats:
        """The classes under a window of the scene, with NaN for none."""
        values = self._aligned(window)
        return np.where(values == self.unlabelled, np.nan, values)

    def read(self, window: Window) -> Floats:
        """The values under a window of the scene; 0 for no data and beyond the layer's edge."""
        return np.nan_to_num(self._aligned(window))

    def close(self) -> None:
        self._raster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _aligned(self, window: Window) -> Floats:
        if self._same:
            return self._values(window)
        rows, columns = np.mgrid[window.toslices()] + 0.5
        columns, rows = self._move(self._onto, self._raster.grid, columns, rows)
        grid = self._raster.grid
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        values = np.full(inside.shape, np.nan)
        values[inside] = self._at(rows[inside].astype(int), columns[inside].astype(int))
        return values

    def _at(self, rows: np.ndarray, columns: np.ndarray) -> Floats:
        if not len(rows):
            return np.empty(0)
        top, left = int(rows.min()), int(columns.min())
        window = Window(left, top, int(columns.max()) - left + 1, int(rows.max()) - top + 1)
        if window.height * window.width <= _MAX_READ:
            return self._values(window)[rows - top, columns - left]
        halves = zip(np.array_split(rows, 2), np.array_split(columns, 2), strict=True)
        return np.concatenate([self._at(*half) for half in halves])

    def _values(self, window: Window) -> Floats:
        return read_values(self._raster, window, np.array([0]))[:, :, 0]

    def _check_overlap(self, message: str) -> None:
        own, onto = self._raster.grid, self._onto
        columns, rows = np.meshgrid(np.linspace(0, onto.width, 9), np.linspace(0, onto.height, 9))
        columns, rows = self._move(onto, own, columns, rows)
        across = columns.max() > 0 and columns.min() < own.width
        if not (across and rows.max() > 0 and rows.min() < own.height):
            raise ValueError(f"{message} Check its CRS and position.")

    @staticmethod
    def _move(source: Grid, target: Grid, columns: Floats, rows: Floats) -> tuple[Floats, Floats]:
        x, y = source.transform @ (columns, rows)
        if source.crs != target.crs:
            with gdal():
                moved = reproject_points(source.crs, target.crs, x.ravel(), y.ravel())
            x, y = np.nan_to_num(np.reshape(moved, (2, *x.shape)), posinf=1e30, neginf=-1e30)
        return ~target.transform @ (x, y)


def open_layer(
    path: PathLike, scene: Scene, *, unlabelled: float | None = None, encoding: str = ENCODING
) -> Layer:
    """Open a label image or a mask for a scene, aligning it if it lies on another grid.

    Parameters
    ----------
    path : str or path
    scene : Scene
    unlabelled : float, optional
        The value that marks no label, besides no-data. By default 0, unless the image declares
        another no-data value.
    encoding : str, default="utf-8-sig"
        That of the class names in an ENVI header.
    """
    return Layer(Path(path), scene.grid, str(scene.path), unlabelled, encoding)


def _same_grid(own: Grid, onto: Grid, both: str) -> bool:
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
    if same_size and shift < 0.01 and (own.crs == onto.crs or not (own.crs and onto.crs)):
        return True
    if bool(own.crs) != bool(onto.crs):
        raise ValueError(f"{both} are on different grids, and one has no CRS to align them by.")
    return False
