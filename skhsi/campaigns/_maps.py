"""Finished maps, read as one image, and stratified random samples of their pixels."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from skhsi._apply.map_files import OWN_NUMBERS_TAG, is_companion
from skhsi._apply.predictor import Predictor, checksum
from skhsi._utils.log import note
from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.text import plain
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._labels import Census
from skhsi.campaigns._seen import pixels_trained_on
from skhsi.campaigns._training_set import MAX_CLASSES
from skhsi.io import Plots
from skhsi.io._rasters.formats import open_raster
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._rasters.raster import Grid, read_values
from skhsi.io._vectors import check_points_output, write_points

# If the pixels' areas differ by more than this fraction, they are not equally likely samples.
_AREA_TOLERANCE = 0.05
# A projection that distorts areas by less than this, as UTM does, gives pixels their nominal area.
_MAX_DISTORTION = 0.005
STRATUM, SIZE = "stratum", "stratum_px"  # A shapefile cuts the names of columns to ten letters.
# A sample needs this many points for each class, so that every class gets at least two.
_MIN_POINTS_PER_CLASS = 4


def map_paths(maps: PathLike | Sequence[PathLike]) -> list[Path]:
    """The maps among these files and in these folders, without their companion files."""
    paths = []
    for path in map(Path, [maps] if isinstance(maps, str | os.PathLike) else maps):
        if path.is_dir() and not any(path.glob("*_map.tif")):
            raise ValueError(f"{path} holds no map, whose name would end in _map.tif.")
        paths += sorted(path.glob("*_map.tif")) if path.is_dir() else [path]
    return [path for path in paths if not is_companion(path)] or paths


def model_of(path: Path) -> Path | None:
    """The model file that a map's tags name, if it is nearby and has not changed since."""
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
    codes_are_arbitrary : bool
        Whether skhsi numbered the classes itself, so that no other file can mean the same numbers.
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
        if areas.max() > (1 + _AREA_TOLERANCE) * areas.min():
            raise ValueError(
                f"The pixels of {self.name} measure from {areas.min():.4g} to {areas.max():.4g} "
                "m², and areas need pixels of one size. Warp to one grid of equal areas."
            )
        unit = first.crs.linear_units_factor[1] if first.crs.is_projected else 0
        nominal, mean = abs(first.transform.determinant) * unit**2, float(areas.mean())
        return (nominal if abs(nominal / mean - 1) < _MAX_DISTORTION else mean) / 1e4

    def trained_on(self, pixels: Ints, model: Any) -> Bools:
        """Which of these pixels the model was trained on, or lie in its training plots."""
        places = self._training_places(model)
        if places is None:
            return np.zeros(len(pixels), bool)
        return pixels_trained_on(places, self, pixels)

    def _training_places(self, model: Any) -> Any:
        if (model := model or model_of(Path(self.names[0]))) is None:
            note(
                f"The model of {self.name} is not at hand, so make sure that it was not trained on "
                "these plots. `model` checks that."
            )
            return None
        predictor = Predictor(model)
        if predictor.files and self._digest and checksum(predictor.files[0]) != self._digest:
            raise ValueError(
                f"{model} is not the model that made {self.name}, so its training plots say "
                "nothing here. Name that model, or map again with this one."
            )
        if not self.frame.is_placed:
            note(
                f"{self.name} has no CRS and position, so make sure that its model was not trained "
                "on these labels."
            )
            return None
        return predictor.record.training_places

    def _inspect(self, tile: int) -> None:
        raster = self[tile]
        names = list(raster.metadata.get("band names", []))
        own = raster.class_names, names, raster.metadata.get("skhsi model sha256")
        if not tile:
            self.legend, self.band_names, self._digest = own
            has_own_numbers = OWN_NUMBERS_TAG.lower().replace("_", " ") in raster.metadata
            self.codes_are_arbitrary = "skhsi version" in raster.metadata and not has_own_numbers
            stored = raster.read(Window(0, 0, 1, 1), np.arange(1))[0]
            self.holds_integers = bool(self.legend) or stored.dtype.kind in "iu"
        elif own != (self.legend, self.band_names, self._digest):
            raise ValueError(
                f"{self.names[0]} and {self.names[tile]} are maps of different models."
            )


def _ground_areas(grid: Grid) -> list[float]:
    """The true areas of the first, the middle and the last pixel, in m²."""
    import pyproj

    to_degrees = pyproj.Transformer.from_crs(grid.crs.to_wkt(), "EPSG:4326", always_xy=True)
    ring, earth = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]), pyproj.Geod(ellps="WGS84")
    corners = (
        ring + share * np.array([[grid.width - 1], [grid.height - 1]]) for share in (0, 0.5, 1)
    )
    rings = (to_degrees.transform(*grid.transform @ tuple(own)) for own in corners)
    return [abs(earth.polygon_area_perimeter(*own)[0]) for own in rings]


def sample_map(
    map: PathLike | Sequence[PathLike],
    n_points: int = 500,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    random_state: int = 0,
) -> Any:
    """Draw a stratified random sample of a map's pixels, for :func:`check_map` to estimate areas.

    Each class gets up to 50 points, or half of an equal share if that is less. The rest are shared
    out by area, as Olofsson et al. (2014) advise.

    Parameters
    ----------
    map : path, or list of path
        A map of classes, or the maps of several tiles or their folder.
    n_points : int, default=500
    output : path, optional
        A ``.gpkg``, ``.geojson``, ``.csv`` or ``.xlsx`` file to write the points to.
    overwrite : bool, default=False
        Replace that file. An earlier sample may hold field work, so it is not replaced otherwise.
    random_state : int, default=0

    Returns
    -------
    GeoDataFrame
        The pixels' centres in random order: ``id``, the mapped class as ``stratum``, its number of
        pixels as ``stratum_px``, and an empty column ``reference`` for the true class.
    """
    import geopandas

    with Maps(map) as maps:
        if output is not None:
            check_points_output(output, maps.files, overwrite)
        census = maps.census()
        maps.pixel_hectares()  # This refuses a map from which no areas could be estimated.
        totals = dict(sorted(census.totals.items()))
        if n_points < _MIN_POINTS_PER_CLASS * len(totals):
            raise ValueError(
                f"{len(totals)} classes need at least {_MIN_POINTS_PER_CLASS * len(totals)} points."
            )
        sizes = _allocation(np.array(list(totals.values())), n_points)
        found = census.draw(dict(zip(totals, sizes.tolist(), strict=True)), random_state)
    order = np.random.default_rng(random_state).permutation(len(found.pixels))
    codes, centres = found.labels[order].astype(int).tolist(), maps.centres(found.pixels[order])
    columns = {
        "id": np.arange(1, len(codes) + 1),
        STRATUM: [maps.name_of(code) for code in codes],
        SIZE: [totals[code] for code in codes],
        "reference": "",
    }
    places = geopandas.points_from_xy(*maps.frame.transform @ tuple(centres.T[::-1]))
    points = geopandas.GeoDataFrame(columns, geometry=places, crs=maps.frame.crs.to_wkt())
    if output is not None:
        write_points(points, output, overwrite)
    return points


def has_strata(plots: Plots) -> bool:
    """Whether plots have the columns that :func:`sample_map` writes."""
    return plots.has(STRATUM) and plots.has(SIZE)


def is_sample_of(plots: Plots, rows: Ints, mapped: Sequence[str], sizes: Mapping[str, int]) -> bool:
    """Whether these rows of the plots were drawn from this very map.

    Each must lie in the class that it names as its stratum, and that class must still have as many
    pixels as it had then. ``mapped`` has each row's class in the map, and ``sizes`` those counts.
    """
    strata, own = (
        [plain(name).removesuffix(".0") for name in names]  # Some programs save 4 as 4.0.
        for names in (plots.column(STRATUM).iloc[rows], mapped)
    )
    counts = plots.traits([SIZE])[SIZE].iloc[rows].tolist()
    return strata == own and counts == [sizes[n] for n in mapped]


def _allocation(totals: Ints, n_points: int) -> Ints:
    sizes = stratified_counts(totals, n_points).copy()
    for _ in range(min(n_points, totals.sum()) - sizes.sum()):  # Hand out what rounding left over.
        sizes[np.argmax(totals - sizes)] += 1
    return sizes
