"""Read training samples from the tiles of a scene, on the bands and the scale of the first tile."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rasterio.windows import Window

from skhsi._apply.covariate_images import CovariateImages
from skhsi._apply.matching import Match, has_data, match_each_other
from skhsi._apply.scale import Source, common_scale
from skhsi._apply.windows import read_patch
from skhsi._spectral.summary import Levels
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._bands import trained_bands
from skhsi.campaigns._labels import PlacedPlots
from skhsi.io import Bands
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._rasters.scene import NoDataError, scene_opener
from skhsi.spatial._classifier import LabelledPatch, read_patches

# The number of spectra that are sampled from all tiles together, and at least from each.
_SAMPLE_SIZE, _MIN_SAMPLE_PER_TILE = 700, 30
# Tiles that declare no scale are taken to share one, unless their typical values differ by this
# factor. A lake is not so much darker than a field, while percent are 100 times fractions.
_MAX_BRIGHTNESS_RATIO = 30


class SceneTiles(Tiles):
    """Images of spectra that count as one scene. Call :meth:`settle` before reading.

    ``options`` are those of :func:`open_scene`, and apply to every tile. ``white`` and
    ``dark`` may also be lists, with a reference for each tile.

    Attributes
    ----------
    matches : dict of Match
        For each tile, how its spectra are converted to the common bands and scale.
    sample : ndarray of shape (n, n_good_bands)
        Converted spectra from all the tiles.
    """

    def __init__(self, sources: Sequence[Any], **options: Any) -> None:
        self._with_data: dict[int, Source] = {}  # The bands and a sample of each tile with data.
        self._n_blank_bands = 0
        self.matches: dict[int, Match] = {}
        super().__init__(sources, scene_opener(sources, **options))

    def settle(self, drop_water_bands: bool) -> Bands:
        """Work out :attr:`matches` and :attr:`sample`, and return the common bands.

        Those are the bands of the first tile with data. They are good if every tile has them.
        """
        if not self._with_data:
            raise ValueError(
                f"None of {self.name} holds data. If they declare the wrong no-data value, give "
                "the right one with `nodata`."
            )
        sources = list(self._with_data.values())
        reference = sources[0]
        remedy = "Give images of one instrument, or list the one with the coarser bands first."
        bands, matrices = match_each_other(sources, remedy)
        bands = trained_bands(bands, self._n_blank_bands, reference.name, drop_water_bands)
        samples = []
        for (tile, source), matrix in zip(self._with_data.items(), matrices, strict=True):
            match = Match.of(matrix, bands.good)
            spectra = match.observed(source.sample[:, match.bands])
            source = source._replace(sample=spectra[has_data(spectra)])
            # The first tile whose sample has complete spectra sets the scale.
            if not self.matches or not len(reference.sample):
                reference = source
            self.matches[tile] = replace(match, factor=_scale_factor(reference, source))
            samples.append(source.sample * self.matches[tile].factor)
        self.sample = subsampled(np.concatenate(samples), 2 * _SAMPLE_SIZE)
        for tile in set(range(len(self))) - set(self._with_data):
            # An empty tile reads as no data in any band, so take its first band throughout.
            self.matches[tile] = Match(np.zeros(bands.good.sum(), np.intp))
        return bands

    def read(self, tile: int, window: Window) -> Floats:
        match = self.matches[tile]
        cube = self[tile].read(window, match.bands)
        cube[~has_data(cube)] = np.nan
        return match.observed(cube)

    def _inspect(self, tile: int) -> None:
        scene = self[tile]
        try:
            source = Source.of(scene)
        except NoDataError:
            if len(self) == 1:
                raise
            return
        size = max(_SAMPLE_SIZE // len(self), _MIN_SAMPLE_PER_TILE)
        sample = subsampled(source.sample, size).copy()  # A view would keep the whole sample alive.
        self._with_data[tile] = source._replace(bands=scene.usable, sample=sample)
        if len(self._with_data) == 1:
            self._n_blank_bands = int((scene.bands.good & ~scene.usable.good).sum())


def _scale_factor(reference: Source, other: Source) -> float:
    """What a tile's values must be multiplied by, to be on the scale of the reference tile."""
    if other is reference or not len(other.sample):
        return 1.0
    declared = reference.bands.reflectance_scale
    ratio = Levels.of(other.sample).typical / Levels.of(reference.sample).typical
    similarly_bright = 1 / _MAX_BRIGHTNESS_RATIO < ratio < _MAX_BRIGHTNESS_RATIO
    if other.bands.reflectance_scale == declared and (declared or similarly_bright):
        return 1.0
    return common_scale(reference, other)


class Features(NamedTuple):
    """For each sample: its pixel, its spectrum with any local means, and its covariates."""

    pixels: Ints
    X: Floats
    covariates: pd.DataFrame | None


class FeatureReader(ExitStack):
    """Reads the features of pixels or plots from the windows that hold them. Close it after use."""

    def __init__(self, tiles: SceneTiles, covariates: CovariateImages, spatial: Any) -> None:
        super().__init__()
        self.tiles, self.covariates, self.spatial = tiles, covariates, spatial
        # The tile for which the covariates are open, and the function that reads them.
        self._current: tuple[int, Any] = (-1, None)
        missing = [set(covariates.missing_from(grid)) for grid in tiles.grids]
        if outside := set.intersection(*missing):
            raise ValueError(
                f"{listed(sorted(outside))} lies outside {tiles.name}. Check its CRS and position."
            )
        self.name = " or ".join([tiles.name, *(str(image.path) for image in covariates.images)])

    def at(self, pixels: Ints) -> tuple[Ints, Features]:
        """The positions of the ``pixels`` that have data, in reading order, and their features."""
        halo, parts = 0 if self.spatial is None else self.spatial.halo, []
        for tile, window, members, in_window in by_tile(pixels):
            match = self.tiles.matches[tile]
            patch = read_patch(self.tiles[tile], window, match.bands, halo)
            covariates = self._covariates(tile, window)
            position = np.full((window.height, window.width), -1)
            position[in_window] = members
            has_covariates = ~np.isnan(covariates).any(axis=2)
            wanted = (position >= 0) & patch.has_data[patch.inner] & has_covariates
            X = patch.features(wanted, match, self.spatial)
            parts.append((position[wanted], np.hstack([X, covariates[wanted]])))
        kept, values = map(np.concatenate, zip(*parts, strict=True))
        if len(kept) and (lost := len(pixels) - len(kept)):
            note(f"Left out {how_many(lost, 'labelled pixel')} without data in {self.name}.")
        rows, columns = self.tiles.centres(pixels[kept]).round(2).T
        order = np.lexsort((columns, rows))
        return kept[order], self._features(pixels[kept[order]], values[order])

    def surroundings(self, pixels: Ints, seed: int) -> list[LabelledPatch] | None:
        """Patches of the scene around these pixels, if the model is to use spatial features."""
        if self.spatial is None:
            return None

        def read(tile: int, rows: slice, columns: slice) -> Floats:
            return self.tiles.read(tile, Window.from_slices(rows, columns))

        shapes = [(grid.height, grid.width) for grid in self.tiles.grids]
        n_bands = self.tiles.sample.shape[1]
        return read_patches(read, pixels, shapes, n_bands, np.random.RandomState(seed))

    def means(self, placed: PlacedPlots) -> tuple[Ints, Features]:
        """The plots that have data, and each one's mean features at its middle pixel."""
        plot, values = self.leave_out_empty(placed, placed.remaining)
        order, counts = np.argsort(placed.plot, kind="stable"), np.bincount(placed.plot)
        middles = order[(np.cumsum(counts) - counts + counts // 2)[plot]]
        return plot, self._features(placed.pixels[middles], values)

    def leave_out_empty(self, placed: PlacedPlots, which: Bools) -> tuple[Ints, Floats]:
        """Leave out the marked plots that have no data. Returns the others, and their means."""

        def read(tile: int, window: Window) -> Floats:
            return np.dstack([self.tiles.read(tile, window), self._covariates(tile, window)])

        plot, values = placed.means(read, which)
        placed.leave_out(which & ~placed.mask_of(plot), f"lie on no-data in {self.name}")
        return plot, values

    def _covariates(self, tile: int, window: Window) -> Floats:
        if self._current[0] != tile:
            self.close()
            opened = self.covariates.on(self.tiles.grids[tile], self.tiles.names[tile])
            self._current = tile, self.enter_context(opened)
        return self._current[1](window)

    def _features(self, pixels: Ints, values: Floats) -> Features:
        if not len(values):
            raise ValueError(
                f"No labelled pixel has data in every good band of {self.name}. If some bands are "
                "bad, name them with `bad_bands`."
            )
        names = self.covariates.names
        X, covariate_values = np.split(values, [values.shape[1] - len(names)], axis=1)
        covariates = pd.DataFrame(covariate_values, columns=names) if names else None
        return Features(pixels, np.ascontiguousarray(X), covariates)
