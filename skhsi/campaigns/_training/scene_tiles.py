"""The tiles of a scene, on one set of bands and one scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from skhsi._apply.matching import Match, has_data
from skhsi._apply.scale import common_scale
from skhsi._apply.source import Source
from skhsi._spectral.levels import Levels
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Floats
from skhsi.campaigns._training.bands import trained_bands
from skhsi.campaigns._training.tiles import Tiles
from skhsi.io import Bands, open_scene
from skhsi.io._bands import Spectra, on_common_bands
from skhsi.io._rasters.scene import NoDataError

_SAMPLED, _OF_A_TILE = 700, 30  # Spectra to keep in all, and at the least.
_LEAST_COVERED = 0.5  # Of the first tile's bands.
_ONE_SCALE = 30  # A lake is not this many times darker than a field, and percent are 100 times.


class SceneTiles(Tiles):
    """``described`` holds the options of :func:`open_scene`, for every tile.

    Call :meth:`settle` before reading. It also gathers ``sample``, spectra from all the tiles.
    """

    def __init__(self, sources: Sequence[Any], **described: Any) -> None:
        self._held: dict[int, Source] = {}
        self._blank = 0
        self.matches: dict[int, Match] = {}
        super().__init__(sources, partial(open_scene, **described))

    def settle(self, drop_water_bands: bool) -> Bands:
        """Match each tile to the first one's scale and bands. Those are good if all have them."""
        if not self._held:
            raise ValueError(f"None of {self.name} holds data. If that is wrong, give `nodata`.")
        first, identity = next(iter(self._held.values())), cache(np.eye)
        # What becomes of a unit spectrum for each band are the weights.
        parts = [Spectra(s.name, s.bands, identity(len(s.bands))) for s in self._held.values()]
        remedy = "Give images of one instrument, or the coarser one first."
        bands, weights = on_common_bands(parts, _LEAST_COVERED, remedy)
        bands = trained_bands(bands, self._blank, first.name, drop_water_bands)
        samples = []
        for (tile, source), part, own in zip(self._held.items(), parts, weights, strict=True):
            match = Match(np.flatnonzero(bands.good))
            if own is not part.values:
                used = np.flatnonzero(own[:, bands.good].any(axis=1))
                match = Match(used, own[used][:, bands.good].T)
            source = source._replace(sample=match.observed(source.sample[:, match.bands]))
            source = source._replace(sample=source.sample[has_data(source.sample)])
            if not (self.matches and len(first.sample)):
                first = source
            self.matches[tile] = replace(match, factor=_factor(first, source))
            samples.append(source.sample * self.matches[tile].factor)
        self.sample = thinned(np.concatenate(samples), 2 * _SAMPLED)
        for tile in set(range(len(self))) - set(self._held):  # Any of its bands reads as no data.
            self.matches[tile] = Match(np.zeros(bands.good.sum(), np.intp))
        return bands

    def read(self, tile: int, window: Window) -> Floats:
        match = self.matches[tile]
        cube = self[tile].read(window, match.bands)
        cube[~has_data(cube)] = np.nan
        return match.observed(cube)

    def _meet(self, tile: int) -> None:
        scene = self[tile]
        try:
            source = Source.of(scene)
        except NoDataError:
            if len(self) == 1:
                raise
            return
        sample = thinned(source.sample, max(_SAMPLED // len(self), _OF_A_TILE)).copy()
        self._held[tile] = source._replace(bands=scene.usable, sample=sample)
        if len(self._held) == 1:
            self._blank = int((scene.bands.good & ~scene.usable.good).sum())


def _factor(first: Source, other: Source) -> float:
    if other is first or not len(other.sample):
        return 1.0
    scales = first.bands.reflectance_scale, other.bands.reflectance_scale
    ratio = Levels.of(other.sample).typical / Levels.of(first.sample).typical
    if scales[0] == scales[1] and (scales[0] or 1 / _ONE_SCALE < ratio < _ONE_SCALE):
        return 1.0
    return common_scale(first, other)
