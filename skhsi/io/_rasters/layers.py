"""An image of labels, of covariates or a mask, read on the grid of a scene."""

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
from skhsi.io._rasters.alignment import inside, overlap, pixel_frames, same_grid
from skhsi.io._rasters.raster import Grid, OutsideError
from skhsi.io._rasters.scene import Scene
from skhsi.io._rasters.stored import open_raster, read_values
from skhsi.io._values import Metadata, list_items

#: The share of a pixel that its label must cover.
MIN_COVER = 0.5
_MAX_READ = 2**22  # Pixels of a finer layer at once.
_POINTS_AT_ONCE = 512  # The side of a square of them.
_MOST_POINTS = 32  # Along the side of a scene's pixel.
_NO_CLASS = re.compile("unclassified|unlabell?ed|no.?data")  # The first is ENVI's name for 0.

# From the values at each pixel's points, of shape (n, n_points), to its value and that one's cover.
_Summary = Callable[[Floats], tuple[Floats, Floats]]


class FractionsError(ValueError):
    """An image that was read as classes holds a quantity."""


class Layer:
    """An open image of labels, or a mask. Get one from :func:`open_layer`.

    Where it is finer than the scene, each pixel of the scene is read at a lattice of points.

    Attributes
    ----------
    path : Path
    files : list of Path
    class_colours : dict
        By value, as far as the file gives them.
    """

    def __init__(
        self,
        path: PathLike,
        unlabelled: float | None = None,
        encoding: str = ENCODING,
        one_band: bool = True,
    ) -> None:
        self._raster = raster = open_raster(path, encoding)
        self.path, self.files, self._unlabelled = Path(path), raster.files, unlabelled
        self.grid, self.count, self.class_colours = raster.grid, raster.count, raster.class_colours
        self._onto, self._same, self._points, self._noted = raster.grid, True, 1, False
        if one_band and raster.count != 1:
            raster.close()
            raise ValueError(f"{path} must have one band; it has {raster.count}.")

    def on(self, grid: Grid, name: str) -> Self:
        """The same open file, read on the grid of the image ``name``."""
        layer = copy(self)
        layer._onto, layer._points = grid, 1
        layer._same = same_grid(self.grid, grid, f"{self.path} and {name}")
        if layer._same:
            return layer
        if not overlap(grid, self.grid):
            raise OutsideError(f"{self.path} lies outside {name}. Check its CRS and position.")
        frame = pixel_frames(grid, self.grid, Window(grid.width // 2, grid.height // 2, 1, 1))
        ratio = max(float(np.linalg.norm(side)) for side in frame[1:])
        if ratio > 1.01:
            # One point for each of the layer's pixels is exact, if they divide the scene's.
            points = round(ratio) if abs(ratio - round(ratio)) < 0.01 else np.ceil(2 * ratio)
            layer._points = min(int(points), _MOST_POINTS)
        elif not (self._noted or np.allclose(frame, np.rint(frame), rtol=0, atol=0.01)):
            self._noted = True
            note(f"{self.path} is on another grid than {name}: aligned by nearest neighbour.")
        return layer

    @property
    def class_names(self) -> dict[int, str]:
        """By value, as far as the file gives them."""
        return self._raster.class_names

    @cached_property
    def unlabelled(self) -> float:
        """The value that marks no class: 0, unless the file or the user names another."""
        if self._unlabelled is not None:
            return self._unlabelled
        declared = Metadata(self._raster.metadata, 1).nodata
        named_so = _NO_CLASS.fullmatch(plain(self.class_names.get(0, "")))
        return declared[0] if declared and not named_so else 0.0

    def labels(self, window: Window) -> Floats:
        """The classes that cover half of each pixel of a window of the scene, with NaN for none."""
        classes, cover = self.majority(window)
        return np.where(cover >= MIN_COVER, classes, np.nan)

    def majority(self, window: Window) -> tuple[Floats, Floats]:
        """Each pixel's commonest class or NaN, and the share that it covers, or NaN in a tie."""

        def summary(points: Floats) -> tuple[Floats, Floats]:
            if self._scaling(0) != (1, 0) or (points % 1 > 0).any():
                raise FractionsError(f"{self.path} holds fractions, but classes are whole numbers.")
            return _mode(points)

        return self._summarised(window, 0, self._points, self.unlabelled, summary)

    def mean(self, window: Window, band: int = 0) -> tuple[Floats, Floats]:
        """Each pixel's mean value or NaN, and the share of it that has values. 0 is a value."""
        means, cover = self._summarised(window, band, self._points, self._unlabelled, _mean)
        gain, offset = self._scaling(band)
        return means * gain + offset, cover

    def read(self, window: Window) -> Floats:
        """The values at the centres of a window's pixels; 0 for no data and beyond the edge."""
        return np.nan_to_num(self._at_points(window, 0, 1)[:, :, 0])

    def close(self) -> None:
        self._raster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _scaling(self, band: int) -> tuple[float, float]:
        gains, offsets = (
            list_items(self._raster.metadata.get(f"data {part} values", ""))
            for part in ("gain", "offset")
        )
        return float(gains[band]) if gains else 1.0, float(offsets[band]) if offsets else 0.0

    def _summarised(
        self, window: Window, band: int, n_points: int, blank: float | None, summary: _Summary
    ) -> tuple[Floats, Floats]:
        result, side = (
            np.full((2, window.height, window.width), np.nan),
            _POINTS_AT_ONCE // n_points,
        )
        for top, left in product(range(0, window.height, side), range(0, window.width, side)):
            part = result[:, top : top + side, left : left + side]
            corner = window.col_off + left, window.row_off + top
            points = self._at_points(Window(*corner, part.shape[2], part.shape[1]), band, n_points)
            if blank is not None:
                points[points == blank] = np.nan
            held = ~np.isnan(points).all(axis=2)
            part[:, held] = summary(points[held])
        return result[0], result[1]

    def _at_points(self, window: Window, band: int, n_points: int) -> Floats:
        """The values at a lattice in each pixel, of shape (height, width, n_points²)."""
        if self._same:
            return read_values(self._raster, window, np.array([band]))
        corner, down, across = (
            np.moveaxis(part, 2, 0)[..., None]
            for part in pixel_frames(self._onto, self.grid, window)
        )
        steps = (np.indices((n_points, n_points)).reshape(2, -1) + 0.5) / n_points
        positions = corner + steps[0] * down + steps[1] * across
        held = inside(self.grid, np.moveaxis(positions, 0, -1))
        values = np.full(held.shape, np.nan)
        rows, columns = (part[held].astype(np.intp) for part in positions)
        values[held] = self._at(rows, columns, band)
        return values

    def _at(self, rows: Ints, columns: Ints, band: int) -> Floats:
        if not len(rows):
            return np.empty(0)
        top, left = int(rows.min()), int(columns.min())
        window = Window(left, top, int(columns.max()) - left + 1, int(rows.max()) - top + 1)
        if window.height * window.width <= _MAX_READ:
            values = read_values(self._raster, window, np.array([band]))
            return values[rows - top, columns - left, 0]
        halves = zip(np.array_split(rows, 2), np.array_split(columns, 2), strict=True)
        return np.concatenate([self._at(*half, band) for half in halves])


def open_layer(
    path: PathLike, scene: Scene, *, unlabelled: float | None = None, encoding: str = ENCODING
) -> Layer:
    """Open a label image or a mask for a scene, aligning it if it lies on another grid.

    Parameters
    ----------
    path : str or path
    scene : Scene
    unlabelled : float, optional
        The value that marks no label, besides no-data. For classes it is 0 by default, unless the
        image declares another no-data value.
    encoding : str, default="utf-8-sig"
        That of the class names in an ENVI header.
    """
    layer = Layer(path, unlabelled, encoding)
    try:
        return layer.on(scene.grid, str(scene.path))
    except ValueError:
        layer.close()
        raise


def _mean(points: Floats) -> tuple[Floats, Floats]:
    return np.nanmean(points, axis=1), np.isfinite(points).mean(axis=1)


def _mode(points: Floats) -> tuple[Floats, Floats]:
    ordered, place = np.sort(points, axis=1), np.arange(points.shape[1])
    starts = np.diff(ordered, axis=1, prepend=np.nan) != 0
    runs = (place + 1 - np.maximum.accumulate(starts * place, axis=1)) * np.isfinite(ordered)
    longest = runs.max(axis=1)
    tied = (runs == longest[:, None]).sum(axis=1) > 1
    classes = ordered[np.arange(len(runs)), runs.argmax(axis=1)]
    return classes, np.where(tied, np.nan, longest / len(place))
