"""A VRT mosaic, whose tiles are each read as they would be alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._rasters.mosaic_metadata import TileMetadata, common_names, merged
from skhsi.io._rasters.raster import Raster
from skhsi.io._rasters.vrt import Placement, Vrt
from skhsi.io._values import Metadata, is_flat, is_nodata

_OPEN_VALUES = 2**25  # An open tile keeps one of its blocks, unpacked.
_PROBES = 16  # Bands that tell data from fill where tiles overlap, whichever bands are asked for.


class _Tile(NamedTuple):
    path: Path
    source: Window
    target: Window
    shape: tuple[int, int]
    nodata: tuple[float, ...]
    bands: Ints  # The tile's band for each of the mosaic's, or −1.


class MosaicRaster:
    """Each pixel comes from the last listed tile that has data there, by nearest neighbour.

    Attributes
    ----------
    footprints : ndarray of shape (n_tiles, 4)
        The top, left, bottom and right of each tile. There are no data outside them.
    """

    def __init__(self, path: Path, open_tile: Callable[[Path], Raster]) -> None:
        vrt = Vrt(path)
        self._path, self._open_tile, self._open = path, open_tile, dict[Path, Raster]()
        self.files, self.grid, self.class_colours = [path], vrt.grid, vrt.class_colours
        self._tiles: list[_Tile] = []
        try:
            found = [self._add(vrt, *item) for item in vrt.placements.items()]
            # The tiles' own alpha band is their mask, and not among their bands.
            self.count = vrt.count - (vrt.alpha and all(t.bands[-1] < 0 for t in self._tiles))
            self.metadata = merged(Metadata(vrt.metadata, vrt.count), found, self.count)
            self.class_names = vrt.class_names or common_names(found)
            rows, columns = self._raster(self._tiles[0].path).block
        except (ValueError, OSError):
            self.close()
            raise
        self.block = (max(rows, 256), min(max(columns, 256), 4096))
        corners = np.array([tile.target.toranges() for tile in self._tiles]).transpose(0, 2, 1)
        size = (self.grid.height, self.grid.width)
        self.footprints = np.clip(np.ceil(corners - 0.5), 0, size).astype(int).reshape(-1, 4)

    def tiles_in(self, window: Window) -> Ints:
        """The positions in :attr:`footprints` of the tiles that a window touches."""
        start, stop = np.transpose(window.toranges())
        shared = np.maximum(self.footprints[:, :2], start) < np.minimum(
            self.footprints[:, 2:], stop
        )
        return np.flatnonzero(shared.all(axis=1))

    def read(self, window: Window, bands: Ints) -> tuple[NDArray[Any], Bools]:
        values = np.full((window.height, window.width, len(bands)), np.nan)
        shown, touched = np.zeros(values.shape[:2], bool), self.tiles_in(window)
        for tile in (self._tiles[index] for index in touched):
            rows, own_rows = _nearest(window, tile, 0)
            columns, own_columns = _nearest(window, tile, 1)
            held = tile.bands[bands] >= 0
            if not (len(own_rows) and len(own_columns) and held.any()):
                continue
            planes: Any = slice(None) if held.all() else held
            new = self._values(tile, own_rows, own_columns, tile.bands[bands[held]])
            if shown[rows, columns].any():
                own = tile.bands[tile.bands >= 0]
                probes = own[np.unique(np.linspace(0, len(own) - 1, _PROBES).astype(int))]
                probed = self._values(tile, own_rows, own_columns, probes)
                old = values[rows, columns, planes]
                keep = (np.isnan(probed).all(axis=2) | is_flat(probed)) & ~np.isnan(old).all(axis=2)
                new[keep] = old[keep]
            values[rows, columns, planes] = new
            shown[rows, columns] = True
        return values, shown

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _add(self, vrt: Vrt, placed: Placement, pairs: list[tuple[int, int]]) -> TileMetadata:
        raster, bands = self._raster(placed.path), np.full(vrt.count, -1)
        for band, own in pairs:
            if 0 <= own < raster.count:
                bands[band] = own
            elif not (vrt.alpha and band == vrt.count - 1):
                raise ValueError(
                    f"{self._path} takes band {own + 1} of {placed.path}, which has {raster.count}."
                )
        metadata, shape = (
            Metadata(raster.metadata, raster.count),
            (raster.grid.height, raster.grid.width),
        )
        whole = Window(0, 0, shape[1], shape[0])
        source, target = placed.source or whole, placed.target or whole
        nodata = metadata.nodata + placed.nodata
        self._tiles.append(_Tile(placed.path, source, target, shape, nodata, bands))
        self.files += raster.files
        self.class_colours = raster.class_colours | self.class_colours
        return TileMetadata(placed.path, metadata, bands, raster.class_names)

    def _raster(self, path: Path) -> Raster:
        """The tiles that were used last stay open."""
        if path not in self._open and not path.is_file():
            raise FileNotFoundError(
                f"{self._path} lists {path}, which is not there. Restore it, or build the mosaic "
                "again."
            )
        self._open[path] = self._open.pop(path) if path in self._open else self._open_tile(path)
        raster = self._open[path]
        most = np.clip(_OPEN_VALUES // (raster.block[0] * raster.block[1] * raster.count), 4, 16)
        while len(self._open) > most:
            self._open.pop(next(iter(self._open))).close()
        return raster

    def _values(self, tile: _Tile, rows: Ints, columns: Ints, bands: Ints) -> Floats:
        """A tile's stored values at these rows and columns, with NaN for no data."""
        top, left = int(rows[0]), int(columns[0])
        window = Window(left, top, int(columns[-1]) - left + 1, int(rows[-1]) - top + 1)
        if len(rows) > 1 and window.height * window.width > 2 * len(rows) * len(columns):
            halves = np.array_split(rows, 2)  # The tile is finer, and its window much larger.
            return np.concatenate([self._values(tile, half, columns, bands) for half in halves])
        stored, shown = self._raster(tile.path).read(window, bands)
        chosen = np.ix_(rows - top, columns - left)
        stored, shown = stored[chosen], shown[chosen]
        values = stored.astype(np.float64)
        values[is_nodata(stored, tile.nodata) | ~shown[:, :, None]] = np.nan
        return values


def _nearest(window: Window, tile: _Tile, axis: int) -> tuple[slice, Ints]:
    """Along an axis, the window's pixels whose centres lie in a tile, and the tile's under them."""
    (first, last), (start, stop) = tile.source.toranges()[axis], tile.target.toranges()[axis]
    centres = np.arange(*window.toranges()[axis]) + 0.5
    own = np.floor(first + (centres - start) * (last - first) / (stop - start) + 1e-9)
    inside = np.flatnonzero(
        (start <= centres) & (centres < stop) & (own >= 0) & (own < tile.shape[axis])
    )
    return slice(*(inside[[0, -1]] + [0, 1] if len(inside) else [0])), own[inside].astype(int)
