"""Several tiles as one image.

Where tiles overlap, a pixel comes whole from the last tile that has data there. That is GDAL's rule
for VRT files, and :func:`overlay` is the one place that implements it.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints


class Piece(NamedTuple):
    """What one tile contributes to a canvas of shape (..., n_bands).

    Attributes
    ----------
    index : any NumPy index
        The part of the canvas that the tile covers.
    values : ndarray
        The tile's values there, shaped like ``canvas[index]``.
    has_data : callable
        It takes a mask of the piece's pixels, and says for each chosen pixel whether the tile has
        data there. It is called only where tiles overlap, because it may have to read the file.
    """

    index: Any
    values: Floats
    has_data: Callable[[Bools], Bools]


def overlay(shape: tuple[int, ...], pieces: Iterable[Piece]) -> Floats:
    """Lay the pieces on a canvas of NaN in the order of their tiles, and return the canvas.

    A piece replaces an earlier one only at the pixels where it has data.
    """
    canvas = np.full(shape, np.nan)
    for index, values, has_data in pieces:
        earlier = canvas[index]
        occupied = ~np.isnan(earlier).all(axis=-1)
        if occupied.any():
            keeps_earlier = occupied.copy()
            keeps_earlier[occupied] = ~has_data(occupied)
            values[keeps_earlier] = earlier[keeps_earlier]
        canvas[index] = values
    return canvas


def tiles_touching(boxes: NDArray[Any], window: Window) -> Ints:
    """The tiles whose boxes reach into a window. A box is [[top, left], [bottom, right]]."""
    top, left = window.row_off, window.col_off
    start = np.maximum(boxes[:, 0], (top, left))
    stop = np.minimum(boxes[:, 1], (top + window.height, left + window.width))
    return np.flatnonzero((start < stop).all(axis=1))


class OpenFiles:
    """Opens tiles on demand, and keeps only the ``capacity`` most recently used ones open."""

    def __init__(self, opener: Callable[[Path], Any]) -> None:
        self.capacity = 8
        self._opener = opener
        self._open: dict[Path, Any] = {}  # From the least to the most recently used.

    def __getitem__(self, path: Path) -> Any:
        self._open[path] = self._open.pop(path) if path in self._open else self._opener(path)
        while len(self._open) > self.capacity:
            self._open.pop(next(iter(self._open))).close()
        return self._open[path]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
