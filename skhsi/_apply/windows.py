"""The work on one window of an image or a cube: its pixels, its masks and its worker."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from rasterio.windows import Window
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from skhsi._apply.matching import Match, has_data
from skhsi._apply.predictor import Prediction, Predictor
from skhsi._spectral.units import check_optical
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Bands, Layer, Plots, Scene, read_plots
from skhsi.io._kinds import is_plots
from skhsi.io._rasters.raster import Grid, OutsideError
from skhsi.io._vectors import drawn, near
from skhsi.spatial._local_means import features_at, zero_filled

# For NDVI, in nm: the centre of each band, and how far the nearest good band may be from it.
_RED, _NEAR_INFRARED = (670.0, 30.0), (800.0, 70.0)
_SAMPLE_SIZE = 500  # Pixels, for the test of whether a scene is shifted.
# 2⁶⁴ divided by the golden ratio. Its multiples spread evenly over the 64-bit integers.
_GOLDEN_HASH = np.uint64(0x9E3779B97F4A7C15)


class Patch(NamedTuple):
    """The spectra of a window and of the halo around it. It holds no file, so a worker can take it.

    ``inner`` is the window's place within ``cube``.
    """

    cube: Floats
    has_data: Bools
    inner: tuple[slice, slice]

    @classmethod
    def of(cls, cube: Floats, inner: tuple[slice, slice]) -> "Patch":
        return cls(cube, has_data(cube), inner)

    def predict(
        self, wanted: Bools, predictor: Predictor, match: Match, covariates: Any = None
    ) -> Prediction:
        """Predict for the wanted pixels of the window. ``covariates`` has a row for each."""
        if predictor.spatial is None:
            return match.predict(predictor, _rows(self.cube[self.inner], wanted), covariates)
        features = self.features(wanted, match, predictor.spatial)
        observed = match.observed(_rows(self.cube[self.inner], wanted))
        return predictor(features, observed, match.added_variance, covariates)

    def features(self, wanted: Bools, match: Match, spatial: Any) -> Floats:
        """The model's features at the wanted pixels of the window."""
        if spatial is None:
            return match.for_model(_rows(self.cube[self.inner], wanted))
        # Masked pixels still count as neighbours, as they did in training.
        height, width, n_bands = self.cube.shape
        cube = match.for_model(self.cube.reshape(-1, n_bands)).reshape(height, width, -1)
        pixels = np.argwhere(wanted) + np.array([part.start for part in self.inner])
        return features_at(spatial, *zero_filled(cube, self.has_data, cube.dtype), pixels)


def _rows(cube: Floats, wanted: Bools) -> Floats:
    """The spectra of the wanted pixels. They are not copied if all are wanted."""
    return cube.reshape(wanted.size, -1) if wanted.all() else cube[wanted]


def with_halo(
    window: Window, halo: int, height: int, width: int
) -> tuple[Window, tuple[slice, slice]]:
    """The window extended by ``halo`` pixels as far as the image allows, and its place in that."""
    rows, columns = window.toslices()
    top, left = max(rows.start - halo, 0), max(columns.start - halo, 0)
    bottom, right = min(rows.stop + halo, height), min(columns.stop + halo, width)
    inner = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    return Window(left, top, right - left, bottom - top), inner


def relative_to(window: Window, outer: Window) -> Window:
    """A window's place within another one that holds it."""
    left, top, width, height = window.flatten()
    return Window(left - outer.col_off, top - outer.row_off, width, height)


def read_patch(scene: Scene, window: Window, bands: Ints, halo: int, dtype: Any = float) -> Patch:
    """Read a window and its halo."""
    outer, inner = with_halo(window, halo, scene.grid.height, scene.grid.width)
    return Patch.of(scene.read(outer, bands, dtype), inner)


@dataclass(frozen=True)
class NdviFilter:
    """Keeps the pixels with NDVI ≥ ``min_ndvi``. It takes the good bands nearest 670 and 800 nm."""

    bands: Ints
    min_ndvi: float

    @classmethod
    def of(cls, bands: Bands, min_ndvi: float, name: str) -> "NdviFilter":
        if not -1 <= min_ndvi <= 1:
            raise ValueError(f"The least NDVI must lie between -1 and 1; got {min_ndvi}.")
        if bands.wavelengths is None:
            raise ValueError(f"NDVI needs the wavelengths of {name}. Give them with `wavelengths`.")
        check_optical(bands.unit, "NDVI", name)
        chosen = []
        for centre, reach in (_RED, _NEAR_INFRARED):
            distance = np.where(bands.good, np.abs(bands.wavelengths - centre), np.inf)
            if distance.min() > reach:
                raise ValueError(f"NDVI needs a good band near {centre:g} nm, and {name} has none.")
            chosen.append(distance.argmin())
        return cls(np.array(chosen), min_ndvi)

    def among(self, sample: Floats) -> Bools | slice:
        """Which of these spectra of all bands are kept. If none is, this selects them all."""
        green = self(sample[:, self.bands])
        return green if green.any() else slice(None)

    def __call__(self, pair: Floats) -> Bools:
        red, infrared = pair[..., 0], pair[..., 1]
        return (infrared + red > 0) & (infrared - red >= self.min_ndvi * (infrared + red))


def is_vector(mask: Any) -> bool:
    """Whether a mask consists of polygons, either in a file or in memory."""
    return is_plots(mask) if isinstance(mask, str | os.PathLike) else hasattr(mask, "geometry")


@contextmanager
def open_mask(mask: Any, grid: Grid, name: str) -> Iterator[Callable[[Window], Bools]]:
    """Yield a function that says which pixels a mask keeps in a window of the scene ``name``.

    An image keeps the pixels where it is not 0. Polygons keep those whose centres they hold.
    """
    if not is_vector(mask):
        with Layer(mask) as image:
            layer = image.on(grid, name)
            yield lambda window: layer.read(window) != 0
        return
    plots = mask if isinstance(mask, Plots) else read_plots(mask)
    shapes = plots.on(grid, name)
    bounds = shapes.bounds.to_numpy()
    if not near(bounds, Window(0, 0, grid.width, grid.height)).any():
        raise OutsideError(f"{plots.path} lies outside {name}. Check its CRS and position.")
    yield lambda window: drawn(shapes, bounds, window)


class PixelSample:
    """An even sample of the mapped pixels, which does not depend on the windows or their order.

    Each pixel's position is hashed, and the pixels with the smallest hashes are kept.
    """

    def __init__(self, width: int, n_bands: int) -> None:
        self._width, self._hashes = width, np.empty(0, np.uint64)
        self.spectra = np.empty((0, n_bands))

    def add(self, window: Window, wanted: Bools, cube: Floats) -> None:
        rows, columns = np.nonzero(wanted)
        positions = (rows + window.row_off) * self._width + columns + window.col_off
        hashes = position_hashes(positions)
        is_full = len(self._hashes) == _SAMPLE_SIZE
        candidates = hashes < self._hashes[-1] if is_full else slice(None)
        hashes = np.concatenate([self._hashes, hashes[candidates]])
        spectra = np.concatenate([self.spectra, cube[rows[candidates], columns[candidates]]])
        smallest = np.argsort(hashes)[:_SAMPLE_SIZE]
        self._hashes, self.spectra = hashes[smallest], spectra[smallest]


def position_hashes(positions: Any) -> Any:
    """A number below 2⁶⁴ for each position. The positions with the smallest are spread evenly."""
    return positions.astype(np.uint64) * _GOLDEN_HASH


def check_window_size(size: Any) -> None:
    """Refuse a ``window_size`` that is not a positive integer."""
    if not (isinstance(size, Integral) and int(size) >= 1):
        raise ValueError(f"window_size must be a positive integer; got {size!r}.")


def in_order(work: Callable[[Any], Any], jobs: Iterable[Any], workers: int) -> Any:
    """Yield the result of each job in order, with only a few jobs in memory at a time.

    ``jobs`` is advanced only by the calling thread, so it may read from open files.
    """
    if workers == 1:
        yield from map(work, jobs)
        return
    # The limit for BLAS holds for the whole process, but that for OpenMP only for one thread.
    pool = ThreadPoolExecutor(workers, initializer=threadpool_limits, initargs=(1, "openmp"))
    with threadpool_limits(1), pool:
        pending: deque[Future[Any]] = deque()
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def n_workers(n_jobs: Any) -> int:
    """The number of workers that ``n_jobs`` stands for."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")
    return effective_n_jobs(n_jobs or 1)


def progress_bar(n_pixels: int, progress: bool | None) -> tqdm:
    """A bar that counts pixels."""
    # In a notebook or a log, the bar appears only in a long run, and is seldom updated.
    quiet = progress is None and not sys.stderr.isatty()
    pace = {"delay": 5, "mininterval": 5} if quiet else {}
    return tqdm(total=n_pixels, unit="px", unit_scale=True, disable=progress is False, **pace)
