"""The pixels to map, by an image or by polygons."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rasterio.windows import Window

from skhsi._utils.typing import Bools
from skhsi.io import Layer, Plots, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.raster import Grid, OutsideError
from skhsi.io._vectors import drawn, in_pixels, near


class Mask(NamedTuple):
    """``kept`` gives the pixels of a window that are to be mapped."""

    kept: Callable[[Window], Bools]
    files: list[Path]


def is_vector(mask: Any) -> bool:
    """Whether a mask is polygons, in a file or not."""
    return is_plots(mask) if isinstance(mask, str | os.PathLike) else hasattr(mask, "geometry")


@contextmanager
def open_mask(mask: Any, grid: Grid, name: str) -> Iterator[Mask]:
    """An image keeps pixels where it is not 0, and polygons those whose centres they hold."""
    if not is_vector(mask):
        with Layer(mask) as image:
            layer = image.on(grid, name)
            yield Mask(lambda window: layer.read(window) != 0, layer.files)
        return
    plots = mask if isinstance(mask, Plots) else read_plots(mask)
    shapes = in_pixels(plots.geometry, grid, str(plots.path), name)
    bounds = shapes.bounds.to_numpy()
    if not near(bounds, Window(0, 0, grid.width, grid.height)).any():
        raise OutsideError(f"{plots.path} lies outside {name}. Check its CRS and position.")
    yield Mask(lambda window: drawn(shapes, bounds, window), plots.files)
