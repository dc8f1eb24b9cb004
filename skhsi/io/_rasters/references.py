"""A camera's white and dark references, which turn its counts into reflectance:

    reflectance = (counts − dark) / (white − dark)

A line scanner has one detector for each column and band, each with its own sensitivity and dark
current. So a reference is averaged over its rows, and applied column by column. A reference with
exactly the capture's rows and columns is taken to come from a frame camera, and is applied pixel by
pixel. A reference of one column applies to every pixel.
"""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from skhsi._spectral.resampling import SAME
from skhsi._utils.log import how_many, note
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Floats, Ints
from skhsi.io._bands import Bands
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.raster import Raster
from skhsi.io._values import Given, Metadata, is_nodata

_VALUES_AT_ONCE = 2**22
_FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
_SATURATED_SHARE = 0.01  # A band is saturated if this share of its values is at full scale.


class References(ExitStack):
    """The references of one capture, whose raster and bands are given. Close it after use.

    Attributes
    ----------
    files : list of Path
    """

    def __init__(
        self, white: PathLike, dark: PathLike | None, capture: Raster, bands: Bands
    ) -> None:
        super().__init__()
        with ExitStack() as opened:  # It closes the files if anything below fails.

            def reference(path: PathLike) -> _Reference:
                raster = opened.enter_context(closing(open_raster(path)))
                return _Reference(Path(path), raster, capture, bands)

            self._white, self._dark = reference(white), None if dark is None else reference(dark)
            self.files = self._white.raster.files + (self._dark.raster.files if self._dark else [])
            self._check_contrast(bands)
            self._white.note_saturation(bands)
            self._exposure_ratio = _exposure_ratio(self._white, capture)
            self.push(opened.pop_all())

    def reflectance(self, counts: Floats, window: Window, bands: Ints) -> Floats:
        """Convert the counts in a window. A detector that does not respond gives NaN."""
        dark = 0.0 if self._dark is None else self._dark.read(window, bands).astype(counts.dtype)
        span = (self._white.read(window, bands) - dark) / self._exposure_ratio
        return (counts - dark) / np.where(span > 0, span, np.nan).astype(counts.dtype)

    def _check_contrast(self, bands: Bands) -> None:
        white, dark = self._white, self._dark
        span = white.column_means - (0.0 if dark is None else dark.column_means)
        dead = ~(span[:, bands.good] > 0)
        darkness = "zero" if dark is None else f"the dark reference {dark.path}"
        if dead.mean() > 0.5:
            raise ValueError(
                f"The white reference {white.path} is no brighter than {darkness}. Check `white` "
                "and `dark`: are they swapped?"
            )
        # A band that is dead throughout is left out later as blank, and costs no column.
        dead_columns = dead[:, ~dead.all(axis=0)].any(axis=1)
        if dead_columns.any():
            note(
                f"In {how_many(dead_columns.sum(), 'column')}, {white.path} is no brighter than "
                f"{darkness} in some band, so the capture has no data there. `bad_bands` leaves "
                "such bands out."
            )


class _Reference:
    """One reference image, lined up with a capture.

    ``column_means`` has its mean over the rows for each of the capture's columns and bands.
    """

    def __init__(self, path: Path, raster: Raster, capture: Raster, bands: Bands) -> None:
        self.path, self.raster = path, raster
        if raster.count != capture.count:
            raise ValueError(
                f"It has {capture.count} bands, but the reference {path} has {raster.count}."
            )
        own_bands, self._encoding = Metadata(raster.metadata, raster.count).interpreted(Given())
        _check_same_wavelengths(path, own_bands, Metadata(capture.metadata, capture.count))
        height, width = raster.grid.height, raster.grid.width
        self._is_frame = (height, width) == (capture.grid.height, capture.grid.width)
        columns = _columns_under(capture, raster, path)

        sums, counts = np.zeros((2, width, raster.count))
        self._peak, self._n_at_peak = 0.0, np.zeros(raster.count)
        step, every_band = max(_VALUES_AT_ONCE // sums.size, 1), np.arange(raster.count)
        for top in range(0, height, step):
            values = self._values(Window(0, top, width, min(step, height - top)), every_band)
            sums += np.nansum(values, axis=0)
            counts += np.isfinite(values).sum(axis=0)
            if (peak := np.fmax.reduce(values, axis=None)) > self._peak:
                self._peak, self._n_at_peak = peak, np.zeros(raster.count)
            self._n_at_peak += (values == self._peak).sum(axis=(0, 1))
        self.column_means = (sums / np.where(counts > 0, counts, np.nan))[columns]

    def read(self, window: Window, bands: Ints) -> Floats:
        """The reference for a window of the capture, in a shape that broadcasts to it."""
        if self._is_frame:
            return self._values(window, bands)
        return self.column_means[window.toslices()[1], bands]

    def note_saturation(self, bands: Bands) -> None:
        share = self._n_at_peak / (self.raster.grid.height * self.raster.grid.width)
        saturated = (share > _SATURATED_SHARE) & bands.good
        if self._peak in _FULL_SCALES and saturated.any():
            where = "" if bands.wavelengths is None else f" ({bands.describe(saturated)})"
            note(
                f"The white reference {self.path} is saturated at {self._peak:g} in "
                f"{how_many(saturated.sum(), 'band')}{where}, so the reflectance is too high "
                "there. A model that is fitted with them as `bad_bands` does not use them."
            )

    def _values(self, window: Window, bands: Ints) -> Floats:
        """The counts. The rules for fill do not apply, because a reference may well be flat."""
        stored, unmasked = self.raster.read(window, bands)
        has_data = unmasked[:, :, None] & ~is_nodata(stored, self._encoding.nodata)
        values = stored * self._encoding.gain[bands] + self._encoding.offset[bands]
        return np.where(has_data, values, np.nan)


def _check_same_wavelengths(path: Path, reference: Bands, capture: Metadata) -> None:
    if reference.wavelengths is None or (axis := capture.axis()) is None:
        return
    if np.abs(reference.wavelengths - axis.wavelengths).max() > SAME:
        raise ValueError(f"The reference {path} has other wavelengths. Is it from another camera?")


def _columns_under(capture: Raster, reference: Raster, path: Path) -> Ints:
    """For each column of a capture, which may be cropped, the reference's column."""
    width, reference_width = capture.grid.width, reference.grid.width
    if reference_width == 1:
        return np.zeros(width, np.intp)
    if reference_width == width:
        return np.arange(width)
    first, reference_first = _first_column(capture), _first_column(reference) or 0.0
    start = None if first is None else first - reference_first
    if start is None or start % 1 or not 0 <= start <= reference_width - width:
        raise ValueError(
            f"It has {width} columns and the reference {path} has {reference_width}, and their "
            "positions do not say which belong together. Give the whole capture, or crop the "
            "references to the same columns."
        )
    return int(start) + np.arange(width)


def _first_column(image: Raster) -> float | None:
    """The detector's column at which an image starts, from 0, if the image records that."""
    transform = image.grid.transform
    if not (image.grid.crs or transform.is_identity) and transform[:2] == (1, 0):
        return transform.c
    # ENVI writes this entry, which counts from 1, when it crops an image.
    start = image.metadata.get("x start")
    return None if start is None else float(start) - 1


def _exposure_ratio(white: _Reference, capture: Raster) -> float:
    """The white reference's integration time over the capture's, as Specim's "tint" gives them."""
    of_white, of_capture = (float(own.metadata.get("tint", 0)) for own in (white.raster, capture))
    if not (of_white and of_capture) or np.isclose(of_white, of_capture, rtol=1e-3):
        return 1.0
    ratio = of_white / of_capture
    note(
        f"The white reference {white.path} has an integration time of {of_white:g}, and the "
        f"capture of {of_capture:g}, so the reflectance is multiplied by {ratio:.3g}."
    )
    return ratio
