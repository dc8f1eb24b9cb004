"""An image of spectra, read one window at a time, with its metadata applied to the values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from rasterio.windows import Window

from skhsi._utils.log import how_many
from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands
from skhsi.io._rasters.envi import is_library
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.mosaic import tiles_touching
from skhsi.io._rasters.raster import Raster
from skhsi.io._rasters.references import References
from skhsi.io._values import Given, Metadata, without_blank_bands

_WINDOW_VALUES = 2**22  # 32 MB as float64.
# A very wide image that is stored row by row is walked in panels of this size, so that the
# unfinished tiles of the map being written fit in GDAL's cache.
_PANEL_ROWS, _PANEL_COLUMNS = 256, 4096
# If the patches that sample an image hold fewer spectra than this, the rest is searched too.
_MIN_SAMPLED_SPECTRA = 50
_MAX_MOSAIC_PATCHES = 49


class NoDataError(ValueError):
    """An image holds no spectrum."""


class _Sample(NamedTuple):
    """Spectra from all over an image, and whether real ones may lack a positive value."""

    spectra: Floats
    signed: bool


class Scene:
    """An open image of spectra. Get one from :func:`open_scene`.

    Attributes
    ----------
    path : Path
    files : list of Path
        Every file that belongs to the image.
    grid : Grid
        It has the image's ``height``, ``width``, ``crs`` and ``transform``.
    bands : Bands
    nodata : float or None
        The stored value that is declared to mean no data.
    gain, offset : ndarray of shape (n_bands,)
        :meth:`read` returns stored × gain + offset. Both include the reflectance scale factor. With
        a white reference, that value is then converted to reflectance.
    """

    def __init__(
        self,
        path: Path,
        raster: Raster,
        given: Given,
        white: PathLike | None = None,
        dark: PathLike | None = None,
    ) -> None:
        self.path, self.files, self.grid, self._raster = path, raster.files, raster.grid, raster
        self.bands, self.encoding = Metadata(raster.metadata, raster.count).interpreted(given)
        self.gain, self.offset = self.encoding.gain, self.encoding.offset
        self.nodata = next(iter(self.encoding.nodata), None)
        self._references = None
        if white is not None:
            self._references = References(white, dark, raster, self.bands)
            self.files = self.files + self._references.files
            self.bands = replace(self.bands, reflectance_scale=1.0)
            self.encoding = replace(self.encoding, stored_scale=1.0)

    def read(
        self, window: Window | None = None, bands: ArrayLike | None = None, dtype: Any = np.float64
    ) -> Floats:
        """Read the values in a window, of shape (height, width, n_bands), with NaN for no data.

        Parameters
        ----------
        window : rasterio.windows.Window, optional
            It must lie within the image. By default the whole image is read.
        bands : array-like of int, optional
            The positions of the bands, from 0. By default all are read, including the bad ones.
        dtype : {numpy.float64, numpy.float32}, default=numpy.float64
            float32 is widened if it cannot hold the stored values.
        """
        window = self._checked(window or Window(0, 0, self.grid.width, self.grid.height))
        chosen = np.arange(len(self.bands))[slice(None) if bands is None else np.asarray(bands)]
        if self.is_gap(window):
            return np.full((window.height, window.width, len(chosen)), np.nan, dtype)
        stored, unmasked = self._raster.read(window, chosen)
        values = self.encoding.decode(stored, chosen, lambda: self._sample.signed, dtype)
        values[~unmasked] = np.nan
        if self._references is None:
            return values
        return self._references.reflectance(values, window, chosen)

    def is_gap(self, window: Window) -> bool:
        """Whether a window lies between the tiles of a mosaic, and so need not be read."""
        boxes = self._raster.tile_boxes
        return boxes is not None and not len(tiles_touching(boxes, window))

    def windows(self, depth: int, size: int | None = None, halo: int = 0) -> Iterator[Window]:
        """Windows that cover each pixel once, in an order that reads each stored block once.

        Parameters
        ----------
        depth : int
            The number of values that the caller holds for each pixel. A window holds about 32 MB.
        size : int, optional
            If given, the windows are squares with this many pixels a side instead.
        halo : int, default=0
            The number of pixels that the caller will read around each window.
        """
        height, width = self.grid.height, self.grid.width
        if size is None:
            (panel_rows, panel_columns), (rows, columns) = self._panel_and_window(depth, halo)
        else:
            rows = columns = panel_rows = panel_columns = size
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
        """Up to a few thousand spectra that hold data, from all over the image."""
        if not len(self._sample.spectra):
            raise NoDataError(
                f"{self.path} holds no data. If the file declares the wrong no-data value, give "
                "the right one with `nodata`."
            )
        return self._sample.spectra

    @cached_property
    def usable(self) -> Bands:
        """Like :attr:`bands`, but a band that is empty or constant in :attr:`sample` is bad."""
        return without_blank_bands(self.bands, self.sample)

    def close(self) -> None:
        self._raster.close()
        if self._references is not None:
            self._references.close()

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

    def _panel_and_window(self, depth: int, halo: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """The rows and columns of a panel, which is usually a stored block, and of its windows."""
        n_pixels, width = max(_WINDOW_VALUES // depth, 1), self.grid.width
        block_columns = self._raster.block[1]
        # A window must not be so thin that its halo, which is read again each time, outweighs it.
        widest = max(n_pixels // max(8 * halo, 8), 8 * halo, 1)
        columns = min(block_columns, width, widest)
        rows = max(n_pixels // columns, 4 * halo, 1)
        if block_columns < width:
            return self._raster.block, (rows, columns)
        if width > _PANEL_COLUMNS:
            return (_PANEL_ROWS, _PANEL_COLUMNS), (rows, columns)
        return (rows, block_columns), (rows, columns)

    @cached_property
    def _sample(self) -> _Sample:
        patches = self._sample_patches()
        found = [self._spectra_with_data(patch) for patch in patches]
        sample = _Sample(*self.encoding.without_fill(np.concatenate(found)))
        n_read = sum(patch.height * patch.width for patch in patches)
        if n_read == self.grid.height * self.grid.width:
            return sample
        # A narrow flight line, or a few plots, can slip between the patches.
        for window in self.windows(len(self.bands)):
            if len(sample.spectra) >= _MIN_SAMPLED_SPECTRA:
                break
            if not self.is_gap(window):
                found.append(subsampled(self._spectra_with_data(window), 4096))
                sample = _Sample(*self.encoding.without_fill(np.concatenate(found)))
        return sample

    def _sample_patches(self) -> list[Window]:
        """Patches spread over the image or, if a mosaic has gaps, over its tiles."""
        patches = sample_windows(self.grid.height, self.grid.width, len(self.bands))
        boxes = self._raster.tile_boxes
        if boxes is None or not any(map(self.is_gap, patches)):
            return patches
        in_tiles = [
            Window(left + patch.col_off, top + patch.row_off, patch.width, patch.height)
            for (top, left), (bottom, right) in boxes.tolist()
            if top < bottom and left < right
            for patch in sample_windows(bottom - top, right - left, len(self.bands))
        ]
        return subsampled(in_tiles, _MAX_MOSAIC_PATCHES) or patches

    def _spectra_with_data(self, window: Window) -> Floats:
        bands = np.arange(len(self.bands))
        stored, unmasked = self._raster.read(window, bands)
        if self._references is None:
            return self.encoding.with_data(stored[unmasked])
        counts = self.encoding.decode(stored, bands, signed=lambda: False)
        spectra = self._references.reflectance(counts, window, bands)[unmasked]
        return spectra[np.isfinite(spectra[:, self.bands.good]).any(axis=1)]


def sample_windows(height: int, width: int, n_bands: int) -> list[Window]:
    """Up to 5 × 5 small patches, spread evenly over a grid."""
    side = 16 if n_bands < 1000 else 8

    def starts(length: int) -> list[int]:
        return np.unique(np.linspace(0, (length - 1) // side, 5).astype(int) * side).tolist()

    return [
        Window(left, top, min(side, width - left), min(side, height - top))
        for top in starts(height)
        for left in starts(width)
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
    white: PathLike | None = None,
    dark: PathLike | None = None,
) -> Scene:
    """Open an image: ENVI, GeoTIFF, a VRT mosaic, or the reflectance of NEON, EMIT or EnMAP.

    Each option that is given replaces what the file declares.

    Parameters
    ----------
    path : str or path
        The data file, an ENVI header, or EnMAP's metadata file.
    wavelengths : array-like of shape (n_bands,), optional
        The centres of the bands.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        The unit of the wavelengths and widths. "cm-1" is for wavenumbers, and "raman" for Raman
        shifts.
    fwhm : float or array-like of shape (n_bands,), optional
        The full widths of the bands at half maximum.
    bad_bands : sequence of int, optional
        The numbers, from 1, of the bands not to use.
    scale : float, optional
        The reflectance scale factor: the value of a perfect reflector, after gain and offset.
    nodata : float, optional
        The stored value that means no data.
    byte_order : {"little", "big"}, optional
        The byte order of an ENVI data file.
    white, dark : str or path, optional
        A camera's reference images. The counts are then read as the reflectance (counts − dark) /
        (white − dark), column by column. Without ``dark``, that is zero.
    """
    if white is None and dark is not None:
        raise ValueError("`dark` needs a white reference too. Give it with `white`.")
    if white is not None and scale is not None:
        raise ValueError(
            "`scale` does not apply with `white`, which gives reflectance from 0 to 1."
        )
    raster = open_raster(path, byte_order=byte_order)
    try:
        if is_library(raster.metadata):
            raise ValueError(
                "This is a spectral library, not an image. To read it as a table, name its header."
            )
        given = Given(wavelengths, fwhm, bad_bands, scale, nodata, unit)
        return Scene(Path(path), raster, given, white, dark)
    except OSError:  # A reference is missing.
        raster.close()
        raise
    except ValueError as error:
        raster.close()
        raise ValueError(f"{path}: {error}") from None


def one_for_each(given: Any, count: int, option: str) -> list[Any]:
    """An option's value for each of several images. It may be one for all, or a list in order."""
    values = list(given) if isinstance(given, list | tuple) else [given]
    if len(values) not in (1, count):
        raise ValueError(
            f"`{option}` is given {len(values)} times for {how_many(count, 'image')}. Give it once "
            "for all, or once for each in the same order."
        )
    return values * (count // len(values))


def scene_opener(
    scenes: Sequence[Any], white: Any = None, dark: Any = None, **options: Any
) -> Callable[[PathLike], Scene]:
    """A function that opens any of these scenes with its own references and the shared options."""
    if (white or dark) and any(isinstance(scene, Scene) for scene in scenes):
        raise ValueError("`white` and `dark` do not apply to an open scene. Open it with them.")
    whites, darks = (
        one_for_each(white, len(scenes), "white"),
        one_for_each(dark, len(scenes), "dark"),
    )
    references = {
        Path(scene): {"white": own_white, "dark": own_dark}
        for scene, own_white, own_dark in zip(scenes, whites, darks, strict=True)
        if not isinstance(scene, Scene)
    }
    return lambda path: open_scene(path, **references[Path(path)], **options)
