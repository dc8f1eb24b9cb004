"""An image of labels, of covariates or of a mask, resampled to the grid of a scene.

Each pixel of the scene is sampled at a square lattice of points. If the image is no finer than the
scene, that is one point at the centre. The points are then summarised by their commonest class or
their mean. A pixel's "cover" is the fraction of its points that have that class, or any value.
"""

import re
from collections.abc import Callable
from copy import copy
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.windows import Window

from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING, plain
from skhsi._utils.typing import Floats, Ints
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.raster import (
    Grid,
    OutsideError,
    inside,
    overlap,
    pixel_parallelograms,
    read_values,
    same_grid,
)
from skhsi.io._rasters.scene import Scene
from skhsi.io._values import Metadata, list_items

#: The fraction of a pixel that its label must cover.
MIN_COVER = 0.5
_MAX_POINTS_PER_SIDE = 32  # Along the side of one pixel of the scene.
# To bound the memory: the side of the square of points that is sampled at once, and the number of
# the image's pixels that are read at once.
_BATCH_SIDE = 512
_MAX_PIXELS_READ = 2**22
_NAMES_OF_NO_CLASS = re.compile("unclassified|unlabell?ed|no.?data")  # ENVI calls 0 Unclassified.

# It turns the values at the pixels' points, of shape (n_pixels, n_points), into each pixel's value
# and cover.
_Summary = Callable[[Floats], tuple[Floats, Floats]]


class FractionsError(ValueError):
    """An image that was read as classes holds fractional values."""


class Layer:
    """An open label image or mask. Get one from :func:`open_layer`.

    Its methods take windows of the scene, and resample the image if it lies on another grid.

    Attributes
    ----------
    path : Path
    files : list of Path
        Every file that belongs to the image.
    class_colours : dict
        The red, green and blue of each label for which the file gives a colour.
    """

    def __init__(
        self,
        path: PathLike,
        unlabelled: float | None = None,
        encoding: str = ENCODING,
        one_band: bool = True,
    ) -> None:
        self._raster = raster = open_raster(path, encoding)
        self.path, self.files, self._given_unlabelled = Path(path), raster.files, unlabelled
        self.grid, self.count, self.class_colours = raster.grid, raster.count, raster.class_colours
        self._scene_grid, self._on_same_grid, self._points_per_side = raster.grid, True, 1
        self._noted_alignment = False
        if one_band and raster.count != 1:
            raster.close()
            raise ValueError(f"{path} must have one band; it has {raster.count}.")

    def on(self, grid: Grid, name: str) -> Self:
        """A layer that reads the same open file on a scene's grid. ``name`` is the scene's."""
        layer = copy(self)
        layer._scene_grid, layer._points_per_side = grid, 1
        layer._on_same_grid = same_grid(self.grid, grid, f"{self.path} and {name}")
        if layer._on_same_grid:
            return layer
        if not overlap(grid, self.grid):
            raise OutsideError(f"{self.path} lies outside {name}. Check its CRS and position.")
        middle_pixel = Window(grid.width // 2, grid.height // 2, 1, 1)
        corner, down, across = pixel_parallelograms(middle_pixel, grid, self.grid)
        # The side of a pixel of the scene, measured in pixels of this image.
        ratio = float(max(np.linalg.norm(down), np.linalg.norm(across)))
        if ratio > 1.01:
            # If the ratio is whole, one point for each pixel is exact. Otherwise take two.
            n_points = round(ratio) if abs(ratio - round(ratio)) < 0.01 else np.ceil(2 * ratio)
            layer._points_per_side = min(int(n_points), _MAX_POINTS_PER_SIDE)
            return layer
        geometry = np.array([corner, down, across])
        pixels_coincide = np.allclose(geometry, np.rint(geometry), rtol=0, atol=0.01)
        if not (pixels_coincide or self._noted_alignment):
            self._noted_alignment = True
            note(f"{self.path} is on another grid than {name}: aligned by nearest neighbour.")
        return layer

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each label for which the file gives one."""
        return self._raster.class_names

    @cached_property
    def unlabelled(self) -> float:
        """The value that marks a pixel without a class.

        It is the one that the user gave, or else the file's no-data value, or else 0. It is also 0
        if the file gives 0 a name such as Unclassified.
        """
        if self._given_unlabelled is not None:
            return self._given_unlabelled
        declared = Metadata(self._raster.metadata, 1).nodata
        zero_is_no_class = _NAMES_OF_NO_CLASS.fullmatch(plain(self.class_names.get(0, "")))
        return declared[0] if declared and not zero_is_no_class else 0.0

    def labels(self, window: Window) -> Floats:
        """The class that covers at least half of each pixel, or NaN if none does."""
        classes, cover = self.majority(window)
        return np.where(cover >= MIN_COVER, classes, np.nan)

    def majority(self, window: Window) -> tuple[Floats, Floats]:
        """Each pixel's commonest class, and the fraction of the pixel that it covers.

        Both are NaN for a pixel without a label. The fraction is also NaN if two classes tie.
        """

        def commonest(points: Floats) -> tuple[Floats, Floats]:
            if self._gain_and_offset(0) != (1, 0) or (points % 1 > 0).any():
                raise FractionsError(f"{self.path} holds fractions, but classes are whole numbers.")
            return _mode_and_cover(points)

        return self._summarised(window, 0, self.unlabelled, commonest)

    def mean(self, window: Window, band: int = 0) -> tuple[Floats, Floats]:
        """Each pixel's mean value, and the fraction of the pixel that has values.

        Both are NaN for a pixel without any value. Unlike for classes, 0 is an ordinary value.
        """
        means, cover = self._summarised(window, band, self._given_unlabelled, _mean_and_cover)
        gain, offset = self._gain_and_offset(band)
        return means * gain + offset, cover

    def read(self, window: Window) -> Floats:
        """The value at the centre of each pixel, with 0 for no data and beyond the image's edge."""
        return np.nan_to_num(self._values_at_points(window, band=0, points_per_side=1)[:, :, 0])

    def close(self) -> None:
        self._raster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _gain_and_offset(self, band: int) -> tuple[float, float]:
        gains = list_items(self._raster.metadata.get("data gain values", ""))
        offsets = list_items(self._raster.metadata.get("data offset values", ""))
        return float(gains[band]) if gains else 1.0, float(offsets[band]) if offsets else 0.0

    def _summarised(
        self, window: Window, band: int, ignored: float | None, summary: _Summary
    ) -> tuple[Floats, Floats]:
        """Each pixel's value and cover. Points with the value ``ignored`` count as no data."""
        values_and_cover = np.full((2, window.height, window.width), np.nan)
        side = _BATCH_SIDE // self._points_per_side
        for top, left in product(range(0, window.height, side), range(0, window.width, side)):
            part = values_and_cover[:, top : top + side, left : left + side]
            _, height, width = part.shape
            batch = Window(window.col_off + left, window.row_off + top, width, height)
            points = self._values_at_points(batch, band, self._points_per_side)
            if ignored is not None:
                points[points == ignored] = np.nan
            has_value = ~np.isnan(points).all(axis=2)
            part[:, has_value] = summary(points[has_value])
        return values_and_cover[0], values_and_cover[1]

    def _values_at_points(self, window: Window, band: int, points_per_side: int) -> Floats:
        """The values at the points of each pixel, of shape (height, width, points_per_side²)."""
        if self._on_same_grid:
            return read_values(self._raster, window, np.array([band]))
        # These three have the shape (2, height, width, 1), with rows before columns.
        corner, down, across = (
            np.moveaxis(part, 2, 0)[..., None]
            for part in pixel_parallelograms(window, self._scene_grid, self.grid)
        )
        lattice = np.indices((points_per_side, points_per_side)).reshape(2, -1)
        fraction_down, fraction_across = (lattice + 0.5) / points_per_side
        positions = corner + fraction_down * down + fraction_across * across
        in_image = inside(self.grid, np.moveaxis(positions, 0, -1))
        rows, columns = (part[in_image].astype(np.intp) for part in positions)
        values = np.full(in_image.shape, np.nan)
        values[in_image] = self._values_at(rows, columns, band)
        return values

    def _values_at(self, rows: Ints, columns: Ints, band: int) -> Floats:
        """The values of these pixels of the image itself."""
        if not len(rows):
            return np.empty(0)
        top, left = int(rows.min()), int(columns.min())
        window = Window(left, top, int(columns.max()) - left + 1, int(rows.max()) - top + 1)
        if window.height * window.width <= _MAX_PIXELS_READ:
            values = read_values(self._raster, window, np.array([band]))
            return values[rows - top, columns - left, 0]
        halves = zip(np.array_split(rows, 2), np.array_split(columns, 2), strict=True)
        return np.concatenate([self._values_at(*half, band) for half in halves])


def open_layer(
    path: PathLike, scene: Scene, *, unlabelled: float | None = None, encoding: str = ENCODING
) -> Layer:
    """Open a label image or a mask for a scene, aligning it if it lies on another grid.

    Parameters
    ----------
    path : str or path
    scene : Scene
    unlabelled : float, optional
        A value that marks a pixel without a label, as no-data does. For classes it is 0 by default,
        unless the image declares another no-data value.
    encoding : str, default="utf-8-sig"
        The encoding of the class names in an ENVI header.
    """
    layer = Layer(path, unlabelled, encoding)
    try:
        return layer.on(scene.grid, str(scene.path))
    except ValueError:
        layer.close()
        raise


def _mean_and_cover(points: Floats) -> tuple[Floats, Floats]:
    return np.nanmean(points, axis=1), np.isfinite(points).mean(axis=1)


def _mode_and_cover(points: Floats) -> tuple[Floats, Floats]:
    """Sort each row, so that its commonest value is its longest run of equal values."""
    n_pixels, n_points = points.shape
    ordered, position = np.sort(points, axis=1), np.arange(n_points)
    starts_run = np.diff(ordered, axis=1, prepend=np.nan) != 0
    start_of_run = np.maximum.accumulate(starts_run * position, axis=1)
    run_length_so_far = (position + 1 - start_of_run) * np.isfinite(ordered)
    longest = run_length_so_far.max(axis=1)
    tied = (run_length_so_far == longest[:, None]).sum(axis=1) > 1
    mode = ordered[np.arange(n_pixels), run_length_so_far.argmax(axis=1)]
    return mode, np.where(tied, np.nan, longest / n_points)
