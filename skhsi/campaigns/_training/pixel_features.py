"""The spectra and covariates of chosen pixels of a scene's tiles, or their means over plots."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rasterio.windows import Window

from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.pixels import read_patch
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training.plots import PlacedPlots
from skhsi.campaigns._training.scene_tiles import SceneTiles
from skhsi.io._rasters.mosaic import by_tile


class Features(NamedTuple):
    """A row for each sample: its pixel, what the spectrum gives, and its covariates."""

    pixels: Ints
    X: Floats
    covariates: pd.DataFrame | None


class FeatureReader(ExitStack):
    """Only the windows that hold the wanted pixels are read. Close it after use."""

    def __init__(self, tiles: SceneTiles, beside: CovariateImages, spatial: Any) -> None:
        super().__init__()
        self.tiles, self.beside, self.spatial = tiles, beside, spatial
        self._current: tuple[int, Any] = (-1, None)
        missing = [set(beside.missing_from(grid)) for grid in tiles.grids]
        if outside := set.intersection(*missing):
            raise ValueError(
                f"{listed(sorted(outside))} lies outside {tiles.name}. Check its CRS and position."
            )
        self.name = " or ".join([tiles.name, *(str(image.path) for image in beside.images)])

    def at(self, pixels: Ints) -> tuple[Ints, Features]:
        """The positions of those pixels that have data, row by row, and their features."""
        spatial, parts = self.spatial, []
        for tile, window, members, inner in by_tile(pixels):
            match, halo = self.tiles.matches[tile], 0 if spatial is None else spatial.halo
            patch = read_patch(self.tiles[tile], window, match.bands, halo)
            beside = self._covariates(tile, window)
            position = np.full(beside.shape[:2], -1)
            position[inner] = members
            wanted = (position >= 0) & patch.has_data[patch.inner] & ~np.isnan(beside).any(axis=2)
            X = patch.features(wanted, match, spatial)[0]
            parts.append((position[wanted], np.hstack([X, beside[wanted]])))
        kept, values = map(np.concatenate, zip(*parts, strict=True))
        if len(kept) and (lost := len(pixels) - len(kept)):
            note(f"Left out {how_many(lost, 'labelled pixel')} without data in {self.name}.")
        order = np.lexsort(self.tiles.centres(pixels[kept]).round(2).T[::-1])
        return kept[order], self._features(pixels[kept[order]], values[order])

    def means(self, placed: PlacedPlots) -> tuple[Ints, Features]:
        """The plots that have data, a pixel of each, and their means. The others are left out."""
        plot, values = self.leave_out_empty(placed, placed.remaining)
        order, counts = np.argsort(placed.plot, kind="stable"), np.bincount(placed.plot)
        middles = order[(np.cumsum(counts) - counts + counts // 2)[plot]]
        return plot, self._features(placed.pixels[middles], values)

    def leave_out_empty(self, placed: PlacedPlots, which: Bools) -> tuple[Ints, Floats]:
        """Drop those of these plots that have no data, and give the others with their means."""

        def read(tile: int, window: Window) -> Floats:
            return np.dstack([self.tiles.read(tile, window), self._covariates(tile, window)])

        plot, values = placed.means(read, which)
        placed.leave_out(which & ~placed.among(plot), f"lie on no-data in {self.name}")
        return plot, values

    def _covariates(self, tile: int, window: Window) -> Floats:
        if self._current[0] != tile:
            self.close()
            opened = self.beside.on(self.tiles.grids[tile], self.tiles.names[tile])
            self._current = tile, self.enter_context(opened)
        return self._current[1](window)

    def _features(self, pixels: Ints, values: Floats) -> Features:
        if not len(values):
            raise ValueError(
                f"No labelled pixel has data in every good band of {self.name}. If some bands are "
                "bad, name them with `bad_bands`."
            )
        names = self.beside.names
        X, beside = np.split(values, [values.shape[1] - len(names)], axis=1)
        covariates = pd.DataFrame(beside, columns=names) if names else None
        return Features(pixels, np.ascontiguousarray(X), covariates)
