"""From a window of a scene to the features of its pixels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from skhsi._apply.matching import Match
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Bands, Scene

_RED, _NEAR_INFRARED = (670.0, 30.0), (800.0, 70.0)  # In nm: the centre, and how far a band may be.


class Patch(NamedTuple):
    """A window's spectra with their halo. It is plain data, which any worker can take."""

    cube: Floats
    has_data: Bools
    inner: tuple[slice, slice]

    def features(self, wanted: Bools, match: Match, spatial: Any) -> tuple[Floats, Floats]:
        """What the model takes at the wanted pixels of the window, and what was observed there."""
        spectra = self.cube[self.inner][wanted]
        observed = match.observed(spectra)
        if spatial is None:
            return observed if match.detail is None else match.for_model(spectra), observed
        # Masked pixels still count as neighbours, as they did in training.
        height, width, n_bands = self.cube.shape
        cube = match.for_model(self.cube.reshape(-1, n_bands)).reshape(height, width, -1)
        return spatial.transform(cube, self.has_data)[self.inner][wanted], observed


def read_patch(scene: Scene, window: Window, bands: Ints, halo: int) -> Patch:
    """Read a window and up to ``halo`` pixels around it."""
    rows, columns = window.toslices()
    top, left = max(rows.start - halo, 0), max(columns.start - halo, 0)
    bottom = min(rows.stop + halo, scene.grid.height)
    right = min(columns.stop + halo, scene.grid.width)
    cube = scene.read(Window(left, top, right - left, bottom - top), bands)
    inner = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    return Patch(cube, ~np.any(np.isnan(cube), axis=2), inner)


@dataclass(frozen=True)
class Greenness:
    """The test NDVI ≥ ``least``, on the good bands nearest to 670 and 800 nm."""

    bands: Ints
    least: float

    @classmethod
    def of(cls, bands: Bands, least: float, name: str) -> "Greenness":
        if not -1 <= least <= 1:
            raise ValueError(f"The least NDVI must lie between -1 and 1; got {least}.")
        if bands.wavelengths is None:
            raise ValueError(f"NDVI needs the wavelengths of {name}. Give them with --wavelengths.")
        chosen = []
        for centre, reach in (_RED, _NEAR_INFRARED):
            distance = np.where(bands.good, np.abs(bands.wavelengths - centre), np.inf)
            if distance.min() > reach:
                raise ValueError(f"NDVI needs a good band near {centre:g} nm, and {name} has none.")
            chosen.append(distance.argmin())
        return cls(np.array(chosen), least)

    def __call__(self, pair: Floats) -> Bools:
        red, infrared = pair[..., 0], pair[..., 1]
        return (infrared + red > 0) & (infrared - red >= self.least * (infrared + red))
