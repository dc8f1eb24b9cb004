"""Tiles or flight lines as one image, in which each place counts once."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._rasters.raster import Grid, bounding_box, inside, reprojected
from skhsi.io._vectors.footprints import by_window

_MOST_OPEN = 8


class Tiles:
    """Images on grids of their own. Where they overlap, the first that has data counts.

    A pixel is a row of three numbers: its tile, its row and its column.

    Attributes
    ----------
    names : list of str
    name : str
        For all of them, in a message.
    files : list of Path
    grids : list of Grid
    frame : Grid
        The first one's, widened to hold them all.
    """

    kind = "images"

    def __init__(self, sources: Sequence[Any], opener: Callable[[Path], Any]) -> None:
        """A source is a path, which is opened when it is needed, or an open image."""
        if not len(sources):
            raise ValueError("No image is given.")
        self._sources, self._opener = list(sources), opener
        self._open: dict[int, Any] = {}
        self.names = [str(getattr(source, "path", source)) for source in sources]
        more = len(sources) - 1
        self.name = f"the {more + 1} {self.kind}" if more else self.names[0]
        self.files: list[Path] = []
        self.grids: list[Grid] = []
        try:
            for tile, name in enumerate(self.names):
                self.files += self[tile].files
                self.grids.append(self[tile].grid)
                if more and not self.grids[tile].is_placed:
                    raise ValueError(
                        f"{name} has no CRS and position, so it cannot be laid beside the others."
                    )
                self._meet(tile)
        except BaseException:
            self.close()
            raise
        self.frame = first = self.grids[0]
        boxes = np.round([bounding_box(grid, first) for grid in self.grids], 2)
        if more:
            least, greatest = np.floor(boxes.min(axis=(0, 1))), np.ceil(boxes.max(axis=(0, 1)))
            corner, size = (part[::-1].astype(int).tolist() for part in (least, greatest - least))
            self.frame, boxes = first.part(Window(*corner, *size)), boxes - least
        self._boxes = boxes

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, tile: int) -> Any:
        """The open image. Asking for others may close it."""
        if hasattr(source := self._sources[tile], "grid"):
            return source
        self._open[tile] = self._open.pop(tile, None) or self._opener(Path(source))
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return self._open[tile]

    def read(self, tile: int, window: Window) -> Floats:
        """The values, of shape (height, width, depth), with NaN for no data."""
        raise NotImplementedError

    def has_data(self, tile: int, window: Window) -> Bools:
        return ~np.isnan(self.read(tile, window).sum(axis=2))

    def window_of(self, tile: int) -> Window:
        """Where a tile lies in the frame, with a pixel to spare."""
        least, greatest = self._boxes[tile]
        return Window(*(least - 1)[::-1], *(greatest - least + 2)[::-1])

    def counted(self, tile: int, positions: Floats) -> Bools:
        """Which of these rows and columns of a tile no other tile stands for."""
        least, greatest = self._boxes[tile]
        meeting = ((self._boxes[:, 0] < greatest) & (self._boxes[:, 1] > least)).all(axis=1)
        kept, again = np.ones(len(positions), bool), np.zeros(len(positions), bool)
        for other in np.flatnonzero(meeting).tolist():
            there = reprojected(positions, self.grids[tile], self.grids[other])
            shared = kept & inside(self.grids[other], there)
            if other < tile:
                kept[shared] = ~self._has_data_at(other, there[shared])
            elif other > tile:
                again |= shared
        kept[kept & again] = self._has_data_at(tile, positions[kept & again])
        return kept

    def centres(self, pixels: Ints) -> Floats:
        """The rows and columns of these pixels' centres in the frame."""
        found = pixels[:, 1:].astype(np.float64) + 0.5
        for tile in np.unique(pixels[:, 0]):
            own = pixels[:, 0] == tile
            found[own] = reprojected(found[own], self.grids[tile], self.frame)
        return found

    def places(self, pixels: Ints) -> Any:
        """Each pixel in words."""
        short = [Path(name).name for name in self.names]
        names = short if len(set(short)) == len(self) else self.names
        where = [f"{name}, " for name in names] if len(self) > 1 else [""]
        words = [f"{where[tile]}row {row}, column {col}" for tile, row, col in pixels.tolist()]
        return np.array(words, dtype=object)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _meet(self, tile: int) -> None:
        """Take what is needed of a tile, as it is first opened."""

    def _has_data_at(self, tile: int, positions: Floats) -> Bools:
        found = np.zeros(len(positions), bool)
        for window, members, inner in by_window(positions.astype(np.intp)):
            found[members] = self.has_data(tile, window)[inner]
        return found


def by_tile(pixels: Ints, side: int = 32) -> Iterator[tuple[int, Window, Ints, tuple[Ints, Ints]]]:
    """Small windows that hold these pixels: each with its tile, and as in :func:`by_window`."""
    for tile in np.unique(pixels[:, 0]).tolist():
        own = np.flatnonzero(pixels[:, 0] == tile)
        for window, members, inner in by_window(pixels[own, 1:], side):
            yield tile, window, own[members], inner
