"""A stratified random sample of a class map, and how such a sample is known again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skhsi._utils.outputs import PathLike
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.text import plain
from skhsi._utils.typing import Ints
from skhsi.campaigns._evaluation.maps import Maps
from skhsi.io import Plots
from skhsi.io._vectors import check_points_output, write_points

STRATUM, SIZE = "stratum", "stratum_px"  # A shapefile keeps ten letters.
_LEAST = 4  # Points for each class, of which at least half are its own.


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
        maps.pixel_hectares()  # No areas could follow from a map that has none.
        totals = dict(sorted(census.totals.items()))
        if n_points < _LEAST * len(totals):
            raise ValueError(f"{len(totals)} classes need at least {_LEAST * len(totals)} points.")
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
    """Whether plots have the columns of a sample that was drawn here."""
    return plots.has(STRATUM) and plots.has(SIZE)


def is_sample_of(plots: Plots, rows: Ints, mapped: Sequence[str], sizes: Mapping[str, int]) -> bool:
    """Whether these rows lie in their strata, and those have as many pixels as when drawn."""
    strata, own = (
        [plain(name).removesuffix(".0") for name in names]  # Some programs save 4 as 4.0.
        for names in (plots.column(STRATUM).iloc[rows], mapped)
    )
    counts = plots.traits([SIZE])[SIZE].iloc[rows].tolist()
    return strata == own and counts == [sizes[n] for n in mapped]


def _allocation(totals: Ints, n_points: int) -> Ints:
    sizes = stratified_counts(totals, n_points).copy()
    for _ in range(min(n_points, totals.sum()) - sizes.sum()):  # What rounding down left over.
        sizes[np.argmax(totals - sizes)] += 1
    return sizes
