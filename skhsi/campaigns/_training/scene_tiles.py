"""The tiles of a scene, brought to the bands and the reflectance scale of the first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from skhsi._apply.matching import Match, has_data
from skhsi._apply.scale import common_scale
from skhsi._apply.source import Source
from skhsi._spectral.summary import Levels
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats
from skhsi.campaigns._training.bands import trained_bands
from skhsi.io import Bands, open_scene
from skhsi.io._bands import Spectra, on_common_bands
from skhsi.io._rasters.mosaic import Tiles
from skhsi.io._rasters.scene import NoDataError

# The number of spectra that are sampled from all tiles together, and at least from each.
_SAMPLE_SIZE, _MIN_SAMPLE_PER_TILE = 700, 30
_MIN_COVERED = 0.5  # Each tile must cover this fraction of the first tile's bands.
# Tiles that declare no scale are taken to share one, unless their typical values differ by this
# factor. A lake is not so much darker than a field, while percent are 100 times fractions.
_MAX_BRIGHTNESS_RATIO = 30


class SceneTiles(Tiles):
    """Images of spectra that count as one scene. Call :meth:`settle` before reading.

    ``options`` are those of :func:`open_scene`, and apply to every tile.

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
        super().__init__(sources, partial(open_scene, **options))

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
        reference, identity = sources[0], cache(np.eye)
        # Interpolating the rows of an identity matrix gives the interpolation weights themselves.
        parts = [Spectra(own.name, own.bands, identity(len(own.bands))) for own in sources]
        remedy = "Give images of one instrument, or list the one with the coarser bands first."
        bands, all_weights = on_common_bands(parts, _MIN_COVERED, remedy)
        bands = trained_bands(bands, self._n_blank_bands, reference.name, drop_water_bands)
        samples = []
        for tile, part, weights in zip(self._with_data, parts, all_weights, strict=True):
            if weights is part.values:  # The tile has the common bands already.
                match = Match(np.flatnonzero(bands.good))
            else:
                used = np.flatnonzero(weights[:, bands.good].any(axis=1))
                match = Match(used, weights[used][:, bands.good].T)
            source = self._with_data[tile]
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
