"""An image of spectra, read a window at a time, with all that its metadata says applied."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from rasterio.windows import Window

from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands
from skhsi.io._rasters.header import is_library
from skhsi.io._rasters.mosaic import MosaicRaster
from skhsi.io._rasters.raster import Raster
from skhsi.io._rasters.stored import open_raster
from skhsi.io._values import Given, Metadata, without_blank_bands

_WINDOW_VALUES = 2**22  # 32 MB as float64.
# A very wide image goes in panels, so that the map's unfinished tiles fit in GDAL's cache.
_PANEL = (256, 4096)
_ENOUGH = 50  # Sampled spectra.


class NoDataError(ValueError):
    """An image holds no spectrum."""


class Scene:
    """An open image. Get one from :func:`open_scene`.

    Attributes
    ----------
    path : Path
    files : list of Path
        Every file that belongs to the image.
    grid : Grid
        Its ``height``, ``width``, ``crs`` and ``transform``.
    bands : Bands
    nodata : float or None
    gain, offset : ndarray of shape (n_bands,)
        What :meth:`read` does to the stored values, the reflectance scale factor included.
    """

    def __init__(self, path: Path, raster: Raster, given: Given) -> None:
        self.path, self.files, self.grid, self._raster = path, raster.files, raster.grid, raster
        self.bands, self.encoding = Metadata(raster.metadata, raster.count).interpreted(given)
        self.gain, self.offset = self.encoding.gain, self.encoding.offset
        self.nodata = next(iter(self.encoding.nodata), None)

    def read(
        self, window: Window | None = None, bands: ArrayLike | None = None, dtype: Any = np.float64
    ) -> Floats:
        """The values in a window, of shape (height, width, n_bands), with NaN for no data.

        The window must lie within the image, and ``bands`` are positions from 0. By default the
        whole image is read, bad bands too.
        ``dtype`` may be float32, which is kept to unless the stored values need more.
        """
        window = self._checked(window or Window(0, 0, self.grid.width, self.grid.height))
        chosen = np.arange(len(self.bands))[slice(None) if bands is None else np.asarray(bands)]
        if self.is_gap(window):
            return np.full((window.height, window.width, len(chosen)), np.nan, dtype)
        stored, shown = self._raster.read(window, chosen)
        values = self.encoding.decode(stored, chosen, lambda: self._sampled[1], dtype)
        values[~shown] = np.nan
        return values

    def is_gap(self, window: Window) -> bool:
        """Whether a window lies between the tiles of a mosaic, and so need not be read."""
        return isinstance(self._raster, MosaicRaster) and not len(self._raster.tiles_in(window))

    def windows(self, depth: int, size: int | None = None, halo: int = 0) -> Iterator[Window]:
        """Windows that cover the image once, in an order that reads each stored block once.

        They are squares of ``size``, or else hold about 32 MB at ``depth`` values a pixel.
        """
        height, width = self.grid.height, self.grid.width
        pixels = max(_WINDOW_VALUES // depth, 1)
        panel_rows, panel_columns = self._raster.block
        if size is not None:
            rows = columns = panel_rows = panel_columns = size
        else:
            # Never so thin that the halo, which is read again for each window, outweighs it.
            columns = min(panel_columns, width, max(pixels // max(8 * halo, 8), 8 * halo, 1))
            rows = max(pixels // columns, 4 * halo, 1)
            if panel_columns >= width > _PANEL[1]:
                panel_rows, panel_columns = _PANEL
            elif panel_columns >= width:
                panel_rows = rows
        for top in range(0, height, panel_rows):
            bottom = min(top + panel_rows, height)
            for left in range(0, width, panel_columns):
                right = min(left + panel_columns, width)
                for row in range(top, bottom, rows):
                    for column in range(left, right, columns):
                        yield Window(
                            column, row, min(columns, right - column), min(rows, bottom - row)
                        )

    @property
    def sample(self) -> Floats:
        """Some thousands of the spectra that hold any data, from all over the image."""
        if not len(sample := self._sampled[0]):
            raise NoDataError(f"{self.path} holds no data. If its no-data is wrong, give `nodata`.")
        return sample

    @cached_property
    def usable(self) -> Bands:
        """:attr:`bands`, less those that are empty or constant throughout :attr:`sample`."""
        return without_blank_bands(self.bands, self.sample)

    def close(self) -> None:
        self._raster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _checked(self, window: Window) -> Window:
        left, top, width, height = sides = window.flatten()
        rows, columns = self.grid.height, self.grid.width
        if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
            raise ValueError(
                f"{window} does not lie within {self.path}, which is {columns} pixels wide and "
                f"{rows} high."
            )
        if any(side % 1 for side in sides):
            raise ValueError(f"{window} cuts through pixels. Round its offsets and lengths.")
        return Window(*map(int, sides))

    @cached_property
    def _sampled(self) -> tuple[Floats, bool]:
        grid = self.grid
        patches = self._patches()
        found = list(map(self._with_data, patches))
        sample, signed = self.encoding.without_fill(np.concatenate(found))
        # A narrow flight line, or a few plots, can slip between the patches.
        whole = sum(patch.height * patch.width for patch in patches) == grid.height * grid.width
        rest = filterfalse(self.is_gap, self.windows(len(self.bands)))
        while len(sample) < _ENOUGH and not whole and (window := next(rest, None)):
            found.append(thinned(self._with_data(window), 4096))
            sample, signed = self.encoding.without_fill(np.concatenate(found))
        return sample, signed

    def _patches(self) -> list[Window]:
        """Those of a mosaic lie in its tiles, which may be few and far between."""
        patches = sample_windows(self.grid.height, self.grid.width, len(self.bands))
        if not (isinstance(self._raster, MosaicRaster) and any(map(self.is_gap, patches))):
            return patches
        inner = [
            Window(left + patch.col_off, top + patch.row_off, patch.width, patch.height)
            for top, left, bottom, right in self._raster.footprints.tolist()
            if top < bottom and left < right
            for patch in sample_windows(bottom - top, right - left, len(self.bands))
        ]
        return [inner[index] for index in thinned(np.arange(len(inner)), 49)] or patches

    def _with_data(self, window: Window) -> Floats:
        stored, shown = self._raster.read(window, np.arange(len(self.bands)))
        return self.encoding.with_data(stored[shown])


def sample_windows(height: int, width: int, n_bands: int) -> list[Window]:
    """Up to 25 small patches, spread evenly over a grid."""
    side = 16 if n_bands < 1000 else 8
    tops, lefts = (
        np.unique(np.linspace(0, (n - 1) // side, 5).astype(int) * side).tolist()
        for n in (height, width)
    )
    return [
        Window(left, top, min(side, width - left), min(side, height - top))
        for top in tops
        for left in lefts
    ]


def open_scene(
    path: PathLike,
    *,
    wavelengths: ArrayLike | None = None,
    unit: str | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
    byte_order: str | None = None,
) -> Scene:
    """Open an image: ENVI, GeoTIFF, a VRT mosaic, or the reflectance of NEON, EMIT or EnMAP.

    Each option takes the place of what the file says.

    Parameters
    ----------
    path : str or path
        The data file, or else ENVI's header or EnMAP's metadata.
    wavelengths : array-like of shape (n_bands,), optional
    unit : {"nm", "um", "cm-1", "raman"}, optional
        That of the wavelengths and widths. "cm-1" is for wavenumbers, and "raman" for Raman shifts.
    fwhm : float or array-like of shape (n_bands,), optional
    bad_bands : sequence of int, optional
        Band numbers, from 1.
    scale : float, optional
        The reflectance scale factor: the value of a perfect reflector, after gain and offset.
    nodata : float, optional
        The stored value that means no data.
    byte_order : {"little", "big"}, optional
        That of an ENVI data file.
    """
    raster = open_raster(path, byte_order=byte_order)
    try:
        if is_library(raster.metadata):
            raise ValueError("This is a spectral library, not an image. Name its header.")
        return Scene(Path(path), raster, Given(wavelengths, fwhm, bad_bands, scale, nodata, unit))
    except ValueError as error:
        raster.close()
        raise ValueError(f"{path}: {error}") from None
