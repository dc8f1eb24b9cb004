"""Finished maps, read as one: their values, their classes' areas and their model's training."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from skhsi._apply.map_files import is_companion
from skhsi._apply.models import checksum, predictor_for
from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training.label_image import Census
from skhsi.campaigns._training.limits import MAX_CLASSES
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._rasters.raster import Grid, read_values
from skhsi.io._vectors import drawn, in_pixels, near

_EQUAL = 0.05  # Pixels whose areas differ by more than this share are not equally likely samples.
_TRUE_TO_AREA = 0.005  # A projection such as UTM is, and its pixels keep their nominal area.


def map_paths(maps: PathLike | Sequence[PathLike]) -> list[Path]:
    """The maps among files and in folders, without their marks and probabilities."""
    paths = []
    for path in map(Path, [maps] if isinstance(maps, str | os.PathLike) else maps):
        if path.is_dir() and not any(path.glob("*_map.tif")):
            raise ValueError(f"{path} holds no map, whose name would end in _map.tif.")
        paths += sorted(path.glob("*_map.tif")) if path.is_dir() else [path]
    return [path for path in paths if not is_companion(path)] or paths


def model_of(path: Path) -> Path | None:
    """The model file that a map's tags name, if it is at hand and unchanged."""
    with closing(open_raster(path)) as raster:
        name, digest = (raster.metadata.get(f"skhsi model {key}", "") for key in ("file", "sha256"))
    candidates = (folder / Path(name).name for folder in (path.parent, path.parent / "..", Path()))
    return next((file for file in candidates if file.is_file() and checksum(file) == digest), None)


class Maps(Tiles):
    """The maps of one model.

    Attributes
    ----------
    band_names : list of str
    legend : dict
        The name of each class, as far as the maps give them.
    holds_integers : bool
    """

    kind = "maps"

    def __init__(self, maps: PathLike | Sequence[PathLike]) -> None:
        super().__init__(map_paths(maps), open_raster)

    def read(self, tile: int, window: Window) -> Floats:
        return read_values(self[tile], window, np.arange(self[tile].count))

    def at(self, pixels: Ints) -> Floats:
        """The values of these pixels, of shape (n, n_bands)."""
        values = np.empty((len(pixels), self[0].count))
        for tile, window, members, inner in by_tile(pixels, 256):
            values[members] = self.read(tile, window)[inner]
        return values

    @property
    def title(self) -> str:
        return self.name if len(self) > 1 else f"the map {self.name}"

    def name_of(self, code: int) -> str:
        return self.legend.get(code, str(code))

    def census(self) -> Census:
        """The mapped pixels of each class."""
        if not self.holds_integers:
            raise ValueError(f"{self.names[0]} is no map of classes, so it has no strata.")
        found = Census(self, lambda tile, window: (self.read(tile, window)[:, :, 0], np.ones(1)))
        if not 0 < len(found.totals) <= MAX_CLASSES:
            raise ValueError(f"{self.name} must hold from 1 to {MAX_CLASSES} classes.")
        return found

    def pixel_hectares(self) -> float:
        """The area of a pixel on the ground, which must be about the same everywhere."""
        first = self.grids[0]
        if not first.is_placed:
            raise ValueError(f"{self.name} has no CRS and position.")
        areas = np.array([_ground_areas(grid) for grid in self.grids])
        if areas.max() > (1 + _EQUAL) * areas.min():
            raise ValueError(
                f"The pixels of {self.name} measure from {areas.min():.4g} to {areas.max():.4g} "
                "m², and areas need pixels of one size. Warp to one grid of equal areas."
            )
        unit = first.crs.linear_units_factor[1] if first.crs.is_projected else 0
        nominal, mean = abs(first.transform.determinant) * unit**2, float(areas.mean())
        return (nominal if abs(nominal / mean - 1) < _TRUE_TO_AREA else mean) / 1e4

    def trained_on(self, pixels: Ints, model: Any) -> Bools:
        """Which of these pixels the model took, or lie in its plots."""
        import geopandas

        found = np.zeros(len(pixels), bool)
        if (places := self._training_places(model)) is None:
            return found
        points = geopandas.GeoSeries.from_xy(*places["xy"].T, crs=places["crs"])
        plots = geopandas.GeoSeries.from_wkt(places["plots"], crs=places["crs"]).explode()
        shapes, source = pd.concat([points, plots], ignore_index=True), "the training samples"
        framed = in_pixels(shapes, self.frame, source, self.name).bounds.to_numpy()
        for tile in np.unique(pixels[:, 0]).tolist():
            own = np.flatnonzero(pixels[:, 0] == tile)
            placed = shapes[near(framed, self.window_of(tile))]
            placed = in_pixels(placed, self.grids[tile], source, self.names[tile])
            bounds = placed.bounds.to_numpy()
            for _, window, members, inner in by_tile(pixels[own], 1024):
                found[own[members]] = drawn(placed, bounds, window)[inner]
        return found

    def _training_places(self, model: Any) -> Any:
        if (model := model or model_of(Path(self.names[0]))) is None:
            note(
                f"The model of {self.name} is not at hand, so make sure that it was not trained on "
                "these plots. `model` checks that."
            )
            return None
        predictor, files = predictor_for(model, None, None, None)
        if files and self._digest and checksum(files[0]) != self._digest:
            raise ValueError(
                f"{model} is not the model that made {self.name}, so its training plots say "
                "nothing here. Name that model, or map again with this one."
            )
        return predictor.training_places

    def _inspect(self, tile: int) -> None:
        raster = self[tile]
        names = list(raster.metadata.get("band names", []))
        own = raster.class_names, names, raster.metadata.get("skhsi model sha256")
        if not tile:
            self.legend, self.band_names, self._digest = own
            stored = raster.read(Window(0, 0, 1, 1), np.arange(1))[0]
            self.holds_integers = bool(self.legend) or stored.dtype.kind in "iu"
        elif own != (self.legend, self.band_names, self._digest):
            raise ValueError(
                f"{self.names[0]} and {self.names[tile]} are maps of different models."
            )


def _ground_areas(grid: Grid) -> list[float]:
    """Those of the first, the middle and the last pixel, in m²."""
    import pyproj

    to_degrees = pyproj.Transformer.from_crs(grid.crs.to_wkt(), "EPSG:4326", always_xy=True)
    ring, earth = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]), pyproj.Geod(ellps="WGS84")
    corners = (
        ring + share * np.array([[grid.width - 1], [grid.height - 1]]) for share in (0, 0.5, 1)
    )
    rings = (to_degrees.transform(*grid.transform @ tuple(own)) for own in corners)
    return [abs(earth.polygon_area_perimeter(*own)[0]) for own in rings]
