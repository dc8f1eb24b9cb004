"""An image of spectra, read a window at a time, with all that its metadata says applied."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window

from skhsi._spectral.wavelengths import band_columns, in_nanometres
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools, Floats
from skhsi.io._bands import Bands, per_band, positive_scale, widths_in_nm
from skhsi.io._rasters.envi import is_library, split
from skhsi.io._rasters.raster import Raster
from skhsi.io._rasters.stored import FILL_VALUES, equals_nodata, nodata_of, open_raster

_WINDOW_VALUES = 2**22  # 32 MB as float64.
# A very wide image goes in panels, so that the map's unfinished tiles fit in GDAL's cache.
_PANEL = (256, 4096)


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

    def __init__(self, path: Path, raster: Raster, given: dict[str, Any]) -> None:
        self.path, self.files, self.grid, self._raster = path, raster.files, raster.grid, raster
        self.nodata = nodata_of(raster) if given["nodata"] is None else float(given["nodata"])
        kind = "data reflectance" if self._list("data reflectance gain values") else "data"
        gain, offset = (self._numbers(f"{kind} {part} values") for part in ("gain", "offset"))
        scale = raster.metadata.get("reflectance scale factor")
        scale = scale if given["scale"] is None else given["scale"]
        divisor = 1.0 if scale is None else positive_scale(scale, "The reflectance scale factor")
        self.gain = (np.ones(raster.count) if gain is None else gain) / divisor
        self.offset = (np.zeros(raster.count) if offset is None else offset) / divisor
        # What the user supplies is not read at all, so an option also mends a broken entry.
        flags = self._numbers("bbl", "--bad-bands") if given["bad_bands"] is None else None
        widths = self._numbers("fwhm", "--fwhm") if given["fwhm"] is None else None
        self.bands = Bands(
            np.ones(raster.count, bool) if flags is None else flags != 0,
            self._wavelengths() if given["wavelengths"] is None else None,
            None if widths is None else widths_in_nm(widths),
        ).corrected(given["wavelengths"], given["fwhm"], given["bad_bands"])
        self._bad_bands_given = given["bad_bands"] is not None
        # GeoTIFF has no reflectance scale factor, and says the same with a gain such as 0.0001.
        if scale is not None or kind != "data" or (self.gain < 0.02).all():
            self.bands = replace(self.bands, reflectance_scale=1.0)

    def read(self, window: Window | None = None, bands: ArrayLike | None = None) -> Floats:
        """The values in a window, of shape (height, width, n_bands), with NaN for no data.

        ``bands`` are positions from 0. By default the whole image is read, bad bands too.
        """
        window = window or Window(0, 0, self.grid.width, self.grid.height)
        chosen = np.arange(len(self.bands))[slice(None) if bands is None else np.asarray(bands)]
        stored, shown = self._raster.read(window, chosen)
        missing = self._missing(stored)
        values = stored.astype(np.float64)
        values[missing | ~shown[:, :, None]] = np.nan
        if (self.gain != 1).any() or self.offset.any():
            values *= self.gain[chosen]
            values += self.offset[chosen]
        return values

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

    @cached_property
    def sample(self) -> Floats:
        """Some thousands of the spectra that hold any data, from all over the image."""
        height, width = self.grid.height, self.grid.width
        side = 16 if len(self.bands) < 1000 else 8
        tops, lefts = (
            np.unique(np.linspace(0, (n - 1) // side, 5).astype(int) * side).tolist()
            for n in (height, width)
        )
        patches = [
            Window(left, top, min(side, width - left), min(side, height - top))
            for top in tops
            for left in lefts
        ]
        found = [self._with_data(patch) for patch in patches]
        # A narrow flight line, or a few plots, can slip between the patches.
        rest = self.windows(len(self.bands))
        while sum(map(len, found)) < 50 and (window := next(rest, None)):
            spectra = self._with_data(window)
            found.append(spectra[:: len(spectra) // 4096 + 1])
        if not sum(map(len, found)):
            raise ValueError(f"{self.path} holds no data. If its no-data is wrong, give --nodata.")
        return np.concatenate(found)

    @cached_property
    def usable(self) -> Bands:
        """:attr:`bands`, less those without signal: a conversion drops the list that names them."""
        if self._bad_bands_given:
            return self.bands
        blank = (np.isnan(self.sample) | (self.sample == self.offset)).all(axis=0)
        return replace(self.bands, good=self.bands.good & ~blank)

    def close(self) -> None:
        self._raster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _with_data(self, window: Window) -> Floats:
        spectra = self.read(window).reshape(-1, len(self.bands))
        good = spectra[:, self.bands.good]
        return spectra[(np.isfinite(good) & (good != self.offset[self.bands.good])).any(axis=1)]

    def _missing(self, stored: NDArray[Any]) -> Bools:
        missing = ~np.isfinite(stored)
        if self.nodata is not None:
            missing |= equals_nodata(stored, self.nodata)
        # Fill that nothing declares: values that no sensor gives, and spectra flat at an extreme.
        low, high = stored.min(axis=2), stored.max(axis=2)
        if stored.dtype.kind != "u" and not low.min() > FILL_VALUES[0]:
            missing |= np.isin(stored, FILL_VALUES) | (stored < -1e30)
        if stored.shape[2] > 2:
            top = np.iinfo(stored.dtype).max if stored.dtype.kind in "iu" else 1e30
            missing[(low == high) & ((high <= 0) | (low >= top))] = True
        return missing

    def _list(self, key: str) -> list[str]:
        return split(self._raster.metadata.get(key, ""))

    def _numbers(self, key: str, option: str | None = None) -> Floats | None:
        try:
            values = self._list(key)
            return per_band(f"'{key}'", values, self._raster.count) if values else None
        except ValueError as error:
            remedy = f"Correct the file, or give {option}." if option else "Correct the file."
            raise ValueError(f"{error} {remedy}") from None

    def _wavelengths(self) -> Floats | None:
        values = self._numbers("wavelength", "--wavelengths")
        unit = self._raster.metadata.get("wavelength units", "")
        if values is None or unit.lower() == "index":
            return _wavelengths_in(self._list("band names"), self._raster.count)
        if not unit.lower().startswith(("n", "m", "µ", "μ", "um")) and is_count(values):
            return None
        try:
            return in_nanometres(values, unit)
        except ValueError as error:
            raise ValueError(f"{error} Give them with --wavelengths.") from None


def open_scene(
    path: PathLike,
    *,
    wavelengths: ArrayLike | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
) -> Scene:
    """Open an ENVI image, by its header or its data file, or a GeoTIFF.

    Each option takes the place of what the file says.

    Parameters
    ----------
    path : str or path
    wavelengths : array-like of shape (n_bands,), optional
        In nm or µm.
    fwhm : float or array-like of shape (n_bands,), optional
    bad_bands : sequence of int, optional
        Band numbers, from 1.
    scale : float, optional
        The reflectance scale factor: the value of a perfect reflector, after gain and offset.
    nodata : float, optional
        The stored value that means no data.
    """
    given = {"wavelengths": wavelengths, "fwhm": fwhm, "bad_bands": bad_bands}
    raster = open_raster(path)
    try:
        if is_library(raster.metadata):
            raise ValueError("This is a spectral library, not an image. Name its header.")
        return Scene(Path(path), raster, given | {"scale": scale, "nodata": nodata})
    except ValueError as error:
        raster.close()
        raise ValueError(f"{path}: {error}") from None


def is_count(values: Floats) -> bool:
    """Whether these are the numbers of bands, from 0 or 1."""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _wavelengths_in(names: list[str], n_bands: int) -> Floats | None:
    """GDAL turns wavelengths into names such as "500 Nanometers" or "Band 1 (500 Nanometers)"."""
    inner = [re.sub(r"^.*\((\d[^()]*)\)$", r"\1", name) for name in names]
    # "Band 101" is a band's number, in a subset that starts there.
    found = band_columns(re.sub(r"(?i)^b(and)?[ _]*\d+$", "", name) for name in inner)
    return found.wavelengths if found and len(found.positions) == n_bands else None
