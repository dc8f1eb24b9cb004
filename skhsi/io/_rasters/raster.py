"""What every reader of images provides, and the geometry of pixel grids.

A "position" is a row and a column on a grid, in pixels. It need not be whole: the centre of the
first pixel is (0.5, 0.5). Arrays of positions have the row and the column along their last axis.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.errors import NotGeoreferencedWarning
from rasterio.warp import transform as reproject_points
from rasterio.windows import Window

from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._values import Metadata, is_nodata

MAX_PIXELS = 2 * 10**9
MAX_BANDS = 10_000
MAX_BLOCK_BYTES = 2**29
#: The files in which a GIS keeps an image's corrected metadata, its overviews and its mask.
GIS_SIDE_FILES = ("{name}.aux.xml", "{name}.ovr", "{name}.msk")
_TOLERANCE = 0.01  # In pixels, because headers round their coordinates.


class OutsideError(ValueError):
    """A bounding box or another image does not overlap an image."""


@dataclass(frozen=True)
class Grid:
    """The size of an image, and where its pixels lie on the ground.

    ``transform`` maps a column and a row to x and y. It is the identity if the image has none, in
    which case ground control points (``gcps``) or rational polynomials (``rpcs``) may place it.
    """

    height: int
    width: int
    crs: Any
    transform: Any
    gcps: Any = None
    rpcs: Any = None

    @classmethod
    def of(cls, dataset: Any, height: int, width: int) -> "Grid":
        """A grid of this size at the place of a rasterio dataset."""
        gcps, gcp_crs = dataset.gcps
        return cls(height, width, dataset.crs or gcp_crs, dataset.transform, gcps, dataset.rpcs)

    @property
    def is_placed(self) -> bool:
        """Whether the grid has both a CRS and a transform."""
        return bool(self.crs) and not self.transform.is_identity

    @property
    def extent(self) -> str:
        """The bounding box as text: XMIN YMIN XMAX YMAX."""
        x, y = self.transform @ tuple(np.meshgrid([0.0, self.width], [0.0, self.height]))
        return " ".join(f"{value:.10g}" for value in (x.min(), y.min(), x.max(), y.max()))

    def window(self, bounds: Sequence[float], name: str) -> Window:
        """The pixels that a bounding box touches. ``name`` is the image's, for an error.

        Without a transform, x counts the columns and y the rows.
        """
        box = np.asarray(bounds, dtype=np.float64)
        if box.shape != (4,) or not (np.isfinite(box).all() and (box[:2] < box[2:]).all()):
            raise ValueError(f"A bounding box is XMIN YMIN XMAX YMAX, in order; got {bounds}.")
        x, y = np.meshgrid(box[::2], box[1::2])
        corners = np.round(~self.transform @ (x, y), 6).reshape(2, 4)  # Columns, then rows.
        size = [self.width, self.height]
        left, top = np.clip(np.floor(corners.min(axis=1)), 0, size).astype(int).tolist()
        right, bottom = np.clip(np.ceil(corners.max(axis=1)), 0, size).astype(int).tolist()
        if left == right or top == bottom:
            raise OutsideError(
                f"The bounding box lies outside {name}. In the image's CRS, the image covers "
                f"{self.extent}."
            )
        return Window(left, top, right - left, bottom - top)

    def part(self, window: Window) -> "Grid":
        """The grid of a window of this grid."""
        top, left = window.row_off, window.col_off
        gcps = [
            GroundControlPoint(p.row - top, p.col - left, p.x, p.y, p.z) for p in self.gcps or []
        ]
        rpcs = copy(self.rpcs)
        if rpcs:
            rpcs.line_off, rpcs.samp_off = rpcs.line_off - top, rpcs.samp_off - left
        transform = self.transform
        placed_by_points = transform.is_identity and (gcps or rpcs)
        if not placed_by_points:
            transform = transform @ rasterio.Affine.translation(left, top)
        return Grid(window.height, window.width, self.crs, transform, gcps, rpcs)


class Request(NamedTuple):
    """How the caller asked for an image. A reader gets this beside the path of the data file.

    Attributes
    ----------
    named : Path
        The file that the caller named. It is the data file or its header.
    encoding : str
        The text encoding of a header.
    byte_order : {"little", "big"} or None
        It replaces the byte order in a header.
    mosaics : tuple of Path
        If the image is a tile, the mosaics that it is part of, from the outermost inward.
    """

    named: Path
    encoding: str = ENCODING
    byte_order: str | None = None
    mosaics: tuple[Path, ...] = ()


class Raster(ABC):
    """An open image file, which gives its numbers as they are stored. Each format subclasses it.

    A subclass sets the first four attributes, and implements :meth:`read`.

    Attributes
    ----------
    files : list of Path
        The files that the image is read from. No output may replace them.
    grid : Grid
    count : int
        The number of bands.
    metadata : dict
        What the file declares, under the keys of an ENVI header, as ``Metadata`` takes it.
    block : pair of int
        The rows and columns of the pieces in which the file is best read.
    tile_boxes : ndarray of shape (n_tiles, 2, 2) or None
        For a mosaic, each tile's first row and column, and those past its end. There are no data
        outside these boxes.
    """

    files: list[Path]
    grid: Grid
    count: int
    metadata: dict[str, Any]
    block: tuple[int, int] = (256, 256)
    tile_boxes: Ints | None = None

    @abstractmethod
    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        """Read some bands, which count from 0, within a window.

        Returns the stored numbers, of shape (height, width, len(bands)), and a mask of shape
        (height, width) that is False where the file's own mask hides a pixel.
        """

    @property
    def class_names(self) -> dict[int, str]:
        """For a label image, the name of each value that has one."""
        return {}

    @property
    def class_colours(self) -> dict[int, tuple[int, ...]]:
        """For a label image, the red, green and blue of each value that has a colour."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release any file that stays open between reads."""


def read_values(raster: Raster, window: Window, bands: Ints) -> Floats:
    """Read labels or a map, with NaN for no data. The rules for fill in spectra do not apply."""
    stored, unmasked = raster.read(window, bands)
    nodata = Metadata(raster.metadata, raster.count).nodata
    has_data = unmasked & ~is_nodata(stored[:, :, 0], nodata)
    return np.where(has_data[:, :, None], stored, np.nan).astype(np.float64)


@contextmanager
def gdal(aux_xml: bool = False) -> Iterator[None]:
    """Run GDAL with a bounded cache. It reads and writes .aux.xml files only if ``aux_xml``."""
    with (
        rasterio.Env(GDAL_PAM_ENABLED=aux_xml, GDAL_CACHEMAX=192 * 2**20),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def check_size(path: Path, height: int, width: int, count: int) -> None:
    """Refuse an image that exceeds the limits, before anything is allocated for it."""
    if height * width > MAX_PIXELS or count > MAX_BANDS:
        raise ValueError(
            f"{path} has {height:,} × {width:,} pixels and {count:,} bands. The limits are "
            f"{MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands, so split the image."
        )


def sidecars(path: Path, patterns: Sequence[str] = GIS_SIDE_FILES) -> list[Path]:
    """The paths of a file's side files, whether or not they exist.

    In a pattern, {name} stands for the file's name, and {stem} for that name without its ending.
    """
    return [path.with_name(pattern.format(name=path.name, stem=path.stem)) for pattern in patterns]


def reprojected(positions: Floats, source: Grid, target: Grid) -> Floats:
    """Convert positions on the source grid to positions on the target grid."""
    if source is target:
        return positions
    x, y = source.transform @ (positions[..., 1], positions[..., 0])
    if source.crs != target.crs and x.size:
        with gdal():
            points = reproject_points(source.crs, target.crs, x.ravel(), y.ravel())
        # A place that the target's projection cannot reach is infinite. Put it far outside.
        x, y = np.nan_to_num(np.reshape(points, (2, *x.shape)), posinf=1e15, neginf=-1e15)
    columns, rows = ~target.transform @ (x, y)
    return np.stack([rows, columns], axis=-1)


def inside(grid: Grid, positions: Floats) -> Bools:
    """Which positions lie within the grid."""
    rows, columns = positions[..., 0], positions[..., 1]
    return (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)


def bounding_box(source: Grid, target: Grid) -> Floats:
    """The box that the source grid fills on the target grid: [[top, left], [bottom, right]]."""
    # Straight edges can bend in another projection, so use 9 × 9 points and not only the corners.
    lattice = np.mgrid[:9, :9].reshape(2, -1).T / 8 * (source.height, source.width)
    positions = reprojected(lattice, source, target)
    return np.array([positions.min(axis=0), positions.max(axis=0)])


def overlap(one: Grid, other: Grid) -> bool:
    """Whether the bounding box of one grid shares more than an edge with the other grid."""
    start, stop = bounding_box(one, other)
    size = (other.height, other.width)
    return bool((stop > _TOLERANCE).all() and (start + _TOLERANCE < size).all())


def same_grid(one: Grid, other: Grid, names: str) -> bool:
    """Whether the pixels of two grids correspond one to one.

    If they do not, and the grids cannot be aligned either, the error calls the images ``names``.
    """
    same_size = (one.height, one.width) == (other.height, other.width)
    if one.transform.is_identity or other.transform.is_identity:
        if same_size:
            return True
        raise ValueError(
            f"{names} differ in size ({one.height} × {one.width} and {other.height} × "
            f"{other.width} pixels). They can be aligned only if both have a position on the map."
        )
    corners = np.array([[0.0, other.width, 0], [0, 0, other.height]])
    shift = np.abs(~one.transform @ (other.transform @ tuple(corners)) - corners).max()
    crs_differs = one.crs and other.crs and one.crs != other.crs
    if same_size and shift < _TOLERANCE and not crs_differs:
        return True
    if bool(one.crs) != bool(other.crs):
        raise ValueError(f"{names} are on different grids, and one has no CRS to align them by.")
    return False


def pixel_parallelograms(
    window: Window, source: Grid, target: Grid
) -> tuple[Floats, Floats, Floats]:
    """Where each pixel in a window of the source grid lies on the target grid.

    Returns the position of its top left corner, the vector along its left side and the vector
    along its top side, each of shape (height, width, 2).
    """
    rows, columns = window.toslices()
    lattice = np.mgrid[rows.start : rows.stop + 1, columns.start : columns.stop + 1]
    corners = reprojected(np.moveaxis(lattice, 0, -1).astype(float), source, target)
    top_left = corners[:-1, :-1]
    return top_left, corners[1:, :-1] - top_left, corners[:-1, 1:] - top_left
