"""From a window of a scene to the features of its pixels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from skhsi._apply.matching import Match, has_data
from skhsi._apply.predictor import Prediction, Predictor
from skhsi._spectral.units import check_optical
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Bands, Scene

_RED, _NEAR_INFRARED = (670.0, 30.0), (800.0, 70.0)  # In nm: the centre, and how far a band may be.


class Patch(NamedTuple):
    """A window's spectra with their halo. It is plain data, which any worker can take."""

    cube: Floats
    has_data: Bools
    inner: tuple[slice, slice]

    @classmethod
    def of(cls, cube: Floats, inner: tuple[slice, slice]) -> "Patch":
        return cls(cube, has_data(cube), inner)

    def predict(
        self, wanted: Bools, predictor: Predictor, match: Match, covariates: Any = None
    ) -> Prediction:
        """For the wanted pixels of the window, whose covariates are a data frame."""
        features, observed = self.features(wanted, match, predictor.spatial)
        return predictor(features, observed, match.added_variance, covariates)

    def features(self, wanted: Bools, match: Match, spatial: Any) -> tuple[Floats, Floats]:
        """What the model takes at the wanted pixels of the window, and what was observed there."""
        inner = self.cube[self.inner]
        spectra = inner.reshape(wanted.size, -1) if wanted.all() else inner[wanted]
        observed = match.observed(spectra)
        if spatial is None:
            return observed if match.reconstruction is None else match.for_model(spectra), observed
        # Masked pixels still count as neighbours, as they did in training.
        height, width, n_bands = self.cube.shape
        cube = match.for_model(self.cube.reshape(-1, n_bands)).reshape(height, width, -1)
        features = spatial.transform(cube, self.has_data)[self.inner][wanted]
        return features.astype(cube.dtype, copy=False), observed


def with_halo(
    window: Window, halo: int, height: int, width: int
) -> tuple[Window, tuple[slice, slice]]:
    """The window and up to ``halo`` pixels of a grid around it, and its own place in that."""
    rows, columns = window.toslices()
    top, left = max(rows.start - halo, 0), max(columns.start - halo, 0)
    bottom, right = min(rows.stop + halo, height), min(columns.stop + halo, width)
    inner = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    return Window(left, top, right - left, bottom - top), inner


def read_patch(scene: Scene, window: Window, bands: Ints, halo: int, dtype: Any = float) -> Patch:
    """Read a window and its halo."""
    outer, inner = with_halo(window, halo, scene.grid.height, scene.grid.width)
    return Patch.of(scene.read(outer, bands, dtype), inner)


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
            raise ValueError(f"NDVI needs the wavelengths of {name}. Give them with `wavelengths`.")
        check_optical(bands.unit, "NDVI", name)
        chosen = []
        for centre, reach in (_RED, _NEAR_INFRARED):
            distance = np.where(bands.good, np.abs(bands.wavelengths - centre), np.inf)
            if distance.min() > reach:
                raise ValueError(f"NDVI needs a good band near {centre:g} nm, and {name} has none.")
            chosen.append(distance.argmin())
        return cls(np.array(chosen), least)

    def among(self, sample: Floats) -> Bools | slice:
        """The green ones of some spectra of all bands, or all of them if none is."""
        green = self(sample[:, self.bands])
        return green if green.any() else slice(None)

    def __call__(self, pair: Floats) -> Bools:
        red, infrared = pair[..., 0], pair[..., 1]
        return (infrared + red > 0) & (infrared - red >= self.least * (infrared + red))
