"""What the readers of images have in common."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Ints

MAX_PIXELS = 2 * 10**9
MAX_BANDS = 10_000
MAX_BLOCK_BYTES = 2**29


class OutsideError(ValueError):
    """A bounding box misses an image."""


@dataclass(frozen=True)
class Grid:
    """Where the pixels lie. ``transform`` is the identity for an image that does not say."""

    height: int
    width: int
    crs: Any
    transform: Any
    gcps: Any = None
    rpcs: Any = None

    @classmethod
    def of(cls, dataset: Any, height: int, width: int) -> "Grid":
        points, crs = dataset.gcps
        return cls(height, width, dataset.crs or crs, dataset.transform, points, dataset.rpcs)

    @property
    def is_placed(self) -> bool:
        """Whether each pixel has coordinates in a CRS."""
        return bool(self.crs) and not self.transform.is_identity

    def window(self, bounds: Sequence[float], name: str) -> Window:
        """The pixels that a box touches. Without a transform, x counts columns and y rows."""
        box = np.asarray(bounds, dtype=np.float64)
        if box.shape != (4,) or not (np.isfinite(box).all() and (box[:2] < box[2:]).all()):
            raise ValueError(f"A bounding box is XMIN YMIN XMAX YMAX, in order; got {bounds}.")
        corners = np.round(~self.transform @ tuple(np.meshgrid(box[::2], box[1::2])), 6).reshape(
            2, 4
        )
        size = [self.width, self.height]
        left, top = np.clip(np.floor(corners.min(axis=1)), 0, size).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(axis=1)), 0, size).astype(int).tolist()
        if left == right or top == bottom:
            raise OutsideError(
                f"The bounding box lies outside {name}, whose own, in its CRS, is {self.extent}."
            )
        return Window(left, top, right - left, bottom - top)

    @property
    def extent(self) -> str:
        """The least and greatest coordinates, as a bounding box is written."""
        x, y = self.transform @ tuple(np.meshgrid([0.0, self.width], [0.0, self.height]))
        return " ".join(f"{value:.10g}" for value in (x.min(), y.min(), x.max(), y.max()))

    def part(self, window: Window) -> "Grid":
        """The grid of a window."""
        top, left = window.row_off, window.col_off
        gcps = [
            GroundControlPoint(p.row - top, p.col - left, p.x, p.y, p.z) for p in self.gcps or []
        ]
        rpcs = copy(self.rpcs)
        if rpcs:
            rpcs.line_off, rpcs.samp_off = rpcs.line_off - top, rpcs.samp_off - left
        placed_otherwise = self.transform.is_identity and (gcps or rpcs)
        shift = rasterio.Affine.translation(*((0, 0) if placed_otherwise else (left, top)))
        return Grid(window.height, window.width, self.crs, self.transform @ shift, gcps, rpcs)


class Raster(Protocol):
    """Stored values, and metadata under ENVI's names: text, or a list of it for each band."""

    files: list[Path]
    grid: Grid
    count: int
    metadata: dict[str, Any]
    block: tuple[int, int]
    class_colours: dict[int, tuple[int, ...]]

    @property
    def class_names(self) -> dict[int, str]: ...

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        """Values of shape (height, width, len(bands)), and the pixels that no mask hides."""

    def close(self) -> None: ...


@contextmanager
def gdal(aux_xml: bool = False) -> Iterator[None]:
    """GDAL with a bounded cache. Unless asked, it neither reads nor writes ``.aux.xml`` files."""
    with (
        rasterio.Env(GDAL_PAM_ENABLED=aux_xml, GDAL_CACHEMAX=192 * 2**20),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def check_size(path: Path, height: int, width: int, count: int) -> None:
    """Refuse an image past the limits before anything is allocated for it."""
    if height * width > MAX_PIXELS or count > MAX_BANDS:
        raise ValueError(
            f"{path} has {height:,} × {width:,} pixels and {count:,} bands. The limits are "
            f"{MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands; split it."
        )


def sidecars(path: Path) -> list[Path]:
    """The files beside an image that a GIS lets override it."""
    return [path.with_name(path.name + ending) for ending in (".aux.xml", ".ovr", ".msk")]
