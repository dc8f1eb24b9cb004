"""Several tiles as one image.

Where tiles overlap, a pixel comes whole from the last tile that has data there. That is GDAL's rule
for VRT files, and :func:`overlay` is the one place that implements it. It has three uses:

- a VRT file lays its tiles on its own grid;
- a folder of covariate images is laid on the grid of a scene;
- the scenes or maps that a user lists stay on their own grids, so that no spectrum is resampled.
  :class:`Tiles` then uses the rule to say which tile stands for each place.

Images without a position, such as a camera's captures, never overlap.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from rasterio import Affine
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._rasters.raster import Grid, bounding_box, inside, reprojected

_GAP = 64  # Between images without a position, so that no pixel of one is near a pixel of another.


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


class Tiles:
    """Images that count as one, though each stays on its own grid.

    A pixel is identified by three integers: its tile, its row and its column. A subclass says in
    :meth:`read` what the pixels hold.

    Parameters
    ----------
    sources : sequence
        Paths, which are opened when they are needed, or images that are already open. Either all
        have a CRS and a position, or none has.
    opener : callable
        It opens a path. The image must have ``files``, ``grid`` and ``close``.

    Attributes
    ----------
    names : list of str
        What messages call each tile.
    name : str
        What messages call all of them together.
    files : list of Path
    grids : list of Grid
    frame : Grid
        The grid of the first tile, extended to hold all the tiles.
    are_separate : bool
        Whether there are several images without a position. The frame holds those side by side.
    """

    kind = "images"

    def __init__(self, sources: Sequence[Any], opener: Callable[[Path], Any]) -> None:
        if not len(sources):
            raise ValueError("No image is given.")
        self._sources, self._open_files = list(sources), OpenFiles(opener)
        self.names = [str(getattr(source, "path", source)) for source in sources]
        self.name = f"the {len(self)} {self.kind}" if len(self) > 1 else self.names[0]
        self.files: list[Path] = []
        self.grids: list[Grid] = []
        try:
            for tile, name in enumerate(self.names):
                self.files += self[tile].files
                self.grids.append(self[tile].grid)
                if self.grids[tile].is_placed != self.grids[0].is_placed:
                    unplaced = self.names[0] if self.grids[tile].is_placed else name
                    raise ValueError(
                        f"{unplaced} has no CRS and position, so it cannot be placed among the "
                        f"other {self.kind}."
                    )
                self._inspect(tile)
        except BaseException:
            self.close()
            raise
        self.frame = first = self.grids[0]
        self.are_separate = len(self) > 1 and not first.is_placed
        if self.are_separate:
            sizes = np.array([(grid.height, grid.width) for grid in self.grids], float)
            rights = np.cumsum(sizes[:, 1] + _GAP) - _GAP
            corners = np.column_stack([np.zeros(len(self)), rights - sizes[:, 1]])
            self._boxes = np.stack([corners, corners + sizes], axis=1)
            self.frame = Grid(int(sizes[:, 0].max()), int(rights[-1]), None, Affine.identity())
            return
        self._boxes = np.round([bounding_box(grid, first) for grid in self.grids], 2)
        if len(self) > 1:
            top, left = np.floor(self._boxes.min(axis=(0, 1))).astype(int).tolist()
            bottom, right = np.ceil(self._boxes.max(axis=(0, 1))).astype(int).tolist()
            self.frame = first.part(Window(left, top, right - left, bottom - top))
            self._boxes -= (top, left)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, tile: int) -> Any:
        """The open image of a tile. Do not keep it, because asking for others may close it."""
        source = self._sources[tile]
        return source if hasattr(source, "grid") else self._open_files[Path(source)]

    def read(self, tile: int, window: Window) -> Floats:
        """A tile's values in a window, of shape (height, width, n_values), with NaN for no data."""
        raise NotImplementedError

    def window_of(self, tile: int, margin: int = 1) -> Window:
        """Where a tile lies in the frame, with a margin of this many pixels around it."""
        (top, left), (bottom, right) = self._boxes[tile][0] - margin, self._boxes[tile][1] + margin
        return Window(left, top, right - left, bottom - top)

    def counted(self, tile: int, positions: Floats) -> Bools:
        """At which of these rows and columns of a tile it is the tile that counts.

        Each place counts in exactly one tile: the last that has data there. If none has, it is the
        first that covers the place, so that the place is still reported once as lacking data.
        """
        if len(self) == 1 or self.are_separate:
            return inside(self.grids[tile], positions)

        def piece(other: int) -> Piece:
            """The positions that a tile covers. Its "value" at each is its own number."""
            there = reprojected(positions, self.grids[tile], self.grids[other])
            covered = inside(self.grids[other], there)
            numbers = np.full((covered.sum(), 1), float(other))
            return Piece(covered, numbers, partial(self._has_data, other, there[covered]))

        touching = tiles_touching(self._boxes, self.window_of(tile, margin=0)).tolist()
        return overlay((len(positions), 1), map(piece, touching))[:, 0] == tile

    def centres(self, pixels: Ints) -> Floats:
        """The rows and columns of these pixels' centres in the frame."""
        centres = pixels[:, 1:].astype(np.float64) + 0.5
        if self.are_separate:
            return centres + self._boxes[pixels[:, 0], 0]
        for tile in np.unique(pixels[:, 0]):
            own = pixels[:, 0] == tile
            centres[own] = reprojected(centres[own], self.grids[tile], self.frame)
        return centres

    def places(self, pixels: Ints) -> NDArray[Any]:
        """Each pixel in words, such as "a.tif, row 3, column 1"."""
        short_names = [Path(name).name for name in self.names]
        names = short_names if len(set(short_names)) == len(self) else self.names
        prefixes = [f"{name}, " for name in names] if len(self) > 1 else [""]
        words = [f"{prefixes[tile]}row {row}, column {col}" for tile, row, col in pixels.tolist()]
        return np.array(words, dtype=object)

    def close(self) -> None:
        self._open_files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _inspect(self, tile: int) -> None:
        """Called once for each tile while it is open, so that a subclass can check or sample it."""

    def _has_data(self, tile: int, positions: Floats, chosen: Bools) -> Bools:
        """Whether a tile has all its values at each of the chosen positions."""
        found = np.zeros(chosen.sum(), bool)
        for window, members, in_window in _by_window(positions[chosen].astype(np.intp)):
            found[members] = ~np.isnan(self.read(tile, window)[in_window].sum(axis=1))
        return found


def by_tile(pixels: Ints, side: int = 32) -> Iterator[tuple[int, Window, Ints, tuple[Ints, Ints]]]:
    """Group the pixels of :class:`Tiles` into windows of at most ``side`` pixels a side.

    For each window this yields its tile, the window, the indices in ``pixels`` of those that it
    holds, and their rows and columns within it.
    """
    for tile in np.unique(pixels[:, 0]).tolist():
        own = np.flatnonzero(pixels[:, 0] == tile)
        for window, members, in_window in _by_window(pixels[own, 1:], side):
            yield tile, window, own[members], in_window


def _by_window(pixels: Ints, side: int = 32) -> Iterator[tuple[Window, Ints, tuple[Ints, Ints]]]:
    """As :func:`by_tile`, for the rows and columns of at least one pixel of a single tile."""
    squares = pixels[:, 0] // side * 2**32 + pixels[:, 1] // side  # One number for each square.
    order = np.argsort(squares, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
        top, left = pixels[members].min(axis=0).tolist()
        rows, columns = (pixels[members] - (top, left)).T
        window = Window(left, top, int(columns.max()) + 1, int(rows.max()) + 1)
        yield window, members, (rows, columns)
