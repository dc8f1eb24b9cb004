"""Plots on the ground: read points and polygons, write points, and find the pixels under them."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyproj
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from skhsi._utils.outputs import PathLike, check_output, replacing
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._kinds import VECTORS, ending
from skhsi.io._rasters.raster import Grid, gdal, inside
from skhsi.io._tables.cells import as_text, check_table_size
from skhsi.io._tables.sheet import Sheet, read_sheet
from skhsi.io._tables.summaries import summary_rows
from skhsi.io._tables.writer import write_table

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
# The usual names of a table's columns of coordinates.
_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_PROJECTED = [("easting", "northing")]
_EITHER = [("x", "y"), ("point_x", "point_y")]
_GEOMETRY_TYPES = ("Point", "MultiPoint", "Polygon", "MultiPolygon")

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
TABLE_ENDINGS = (".csv", ".xlsx")

_SQUARE_SIDE = 128  # A polygon is rasterised in squares with this many pixels a side.
_POINTS_PER_SIDE = 20  # A pixel's cover is measured at 20 × 20 points.


@dataclass(frozen=True)
class Plots(Sheet):
    """Points or polygons, and their attributes as text. Get them from :func:`read_plots`.

    Attributes
    ----------
    geometry : geopandas.GeoSeries
        With its CRS.
    files : list of Path
    """

    geometry: Any
    files: list[Path]


def read_plots(
    source: Any,
    *,
    crs: Any = None,
    layer: str | None = None,
    xy: Sequence[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Plots:
    """Read a GeoPackage, a shapefile, GeoJSON, or a table of coordinates.

    Parameters
    ----------
    source : path or geopandas.GeoDataFrame
    crs : optional
        The coordinate reference system, such as "EPSG:4326". It replaces the file's own, and a
        table always needs it.
    layer : str, optional
        The layer to read. Needed only if the file has several.
    xy : pair of str, optional
        A table's columns of easting or longitude, and of northing or latitude. Needed only if
        they are not named x and y, easting and northing, or lon and lat.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    try:
        crs = crs and pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"{crs!r} is not a CRS. Write it like EPSG:4326.") from None
    if isinstance(source, geopandas.GeoDataFrame):
        table, shapes = _attributes(Path("the plots"), source, decimal), source.geometry
    elif ending(source) in VECTORS:
        frame = _read_layer(Path(source), layer, encoding)
        table, shapes = _attributes(Path(source), frame, decimal), frame.geometry
    else:
        pairs = [(xy[0], xy[1])] if xy else _DEGREES + _PROJECTED + _EITHER
        names = [x for x, _ in pairs]
        table = read_sheet(
            source, names, sheet=sheet, decimal=decimal, encoding=encoding or ENCODING
        )
        places = table.traits(_coordinate_columns(table, pairs, crs)).to_numpy()
        if rows := summary_rows(places, table.columns):
            place = f"{table.path}, {table.place(rows[0])}"
            raise ValueError(f"{place} is a total or a mean of other plots. Delete it.")
        shapes = geopandas.GeoSeries.from_xy(*places.T)
        shapes[np.isnan(places).any(axis=1)] = None
    shapes = shapes.reset_index(drop=True)
    shapes = shapes.set_crs(crs, allow_override=True) if crs else shapes
    _check_shapes(table, shapes)
    path = table.path
    parts = [path.with_suffix(end) for end in _SHAPEFILE_PARTS if path.suffix.lower() == ".shp"]
    return Plots(path, table.columns, table.decimal, table.separator, shapes, [path, *parts])


def _read_layer(path: Path, layer: str | None, encoding: str | None) -> Any:
    check_table_size(path, path.stat().st_size)
    try:
        # Whatever GDAL warns of is refused with a clearer message, below or when the cell is used.
        with warnings.catch_warnings(action="ignore"):
            layers = _layers(path)
            if layer not in layers and (layer or len(layers) != 1):
                found = f"the layers {', '.join(layers)}. Choose one with `layer`"
                raise ValueError(f"{path} has {found if layers else 'no points or polygons'}.")
            source, name = layers[layer or next(iter(layers))]
            # JSON has no dates, so what looks like one is text, and often an identifier.
            as_written = {"DATE_AS_STRING": "YES"} if source.lower().endswith("json") else {}
            frame = geopandas.read_file(source, layer=name, encoding=encoding, **as_written)
        is_json = path.suffix.lower().endswith("json")
        n_listed = len(json.loads(path.read_bytes()).get("features", [])) if is_json else 0
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Name its `encoding`.") from None
    # pyogrio's errors are RuntimeErrors.
    except (RuntimeError, json.JSONDecodeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} does not open as points or polygons: {error}") from None
    if len(frame) < n_listed:  # GDAL silently skips such features.
        raise ValueError(f'{path}: {n_listed - len(frame)} features lack "type": "Feature".')
    return frame


def _layers(path: Path) -> dict[str, tuple[str, str]]:
    """Map each value that ``layer`` can take to a path for GDAL, and the layer's name there."""
    # Absolute, so that GDAL cannot take the name for a URL or a driver's prefix.
    sources = {"": str(path.absolute())}
    if ending(path) == ".zip":
        with zipfile.ZipFile(path) as archive:
            check_table_size(path, sum(member.file_size for member in archive.infolist()))
            members = map(PurePosixPath, archive.namelist())
        sources = {
            str(member): f"/vsizip/{{{path.absolute()}}}/{member}"
            for member in members
            # macOS adds a file ._NAME for each NAME.
            if member.suffix.lower() in (".shp", ".gpkg", ".geojson")
            and not member.name.startswith(".")
        }
    found = [
        (member, source, name)
        for member, source in sources.items()
        for name in geopandas.list_layers(source).dropna()["name"]
    ]
    names = [name for *_, name in found]
    return {
        name if names.count(name) == 1 else f"{member}:{name}": (source, name)
        for member, source, name in found
    }


def _attributes(path: Path, frame: Any, decimal: str | None) -> Sheet:
    others = frame.drop(columns=frame.geometry.name)
    index = pd.RangeIndex(1, len(others) + 1, name="feature")
    cells = pd.DataFrame(as_text(others.to_numpy(object)), index, list(map(str, others)), object)
    return Sheet(path, cells, decimal, None)


def _coordinate_columns(table: Sheet, pairs: list[tuple[str, str]], crs: Any) -> tuple[str, str]:
    found = [pair for pair in pairs if all(map(table.has, pair))]
    if len(found) > 1 and crs:
        found = [
            pair for pair in found if pair not in (_PROJECTED if crs.is_geographic else _DEGREES)
        ]
    if len(found) != 1:
        raise ValueError(
            f"Name the two columns of coordinates in {table.path} with `xy`. It has: "
            f"{', '.join(table.columns.columns[:30])}."
        )
    return found[0]


def _check_shapes(table: Sheet, shapes: Any) -> None:
    present = ~(shapes.isna() | shapes.is_empty)
    if not present.any():
        raise ValueError(f"{table.path} has no points or polygons.")
    if shapes.crs is None or shapes.crs.name.lower().startswith("undefined"):
        raise ValueError(
            f"{table.path} does not say which CRS its coordinates are in. Give it with `crs`, such "
            "as `crs='EPSG:4326'` for the longitude and latitude of a GPS."
        )
    if (other := present & ~shapes.geom_type.isin(_GEOMETRY_TYPES)).any():
        row = other.argmax()
        raise ValueError(
            f"{table.path}, {table.place(row)} is a {shapes.geom_type[row]}, but a plot is a point "
            "or a polygon. Give it a width with a buffer, or delete it."
        )
    if shapes.crs.is_geographic:
        beyond = (shapes.bounds.abs() > [360, 90, 360, 90]).any(axis=1)
        if beyond.any():
            row = beyond.argmax()
            raise ValueError(
                f"{table.path}, {table.place(row)} is not a longitude and a latitude, although its "
                f"CRS ({shapes.crs.name}) is in degrees. Correct the coordinates, or give the true "
                "CRS with `crs`."
            )


def check_points_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Check that points can be written to this path, before the work of choosing them.

    Even an earlier output of skhsi is not replaced, because users enter their field notes in it.
    """
    path = Path(path)
    check_output(path, inputs)
    if path.suffix.lower() not in (*_DRIVERS, *TABLE_ENDINGS):
        raise ValueError(
            f"A file of points must end in .gpkg, .geojson, .csv or .xlsx; got {path}."
        )
    if path.exists() and path.stat().st_size and not overwrite:
        raise ValueError(
            f"{path} exists, and may hold field work. Name another output, or replace it with "
            "`overwrite=True`."
        )


def write_points(points: Any, path: PathLike, overwrite: bool) -> None:
    """Write a GeoDataFrame. Tables and GeoJSON get longitude and latitude, which a GPS takes."""
    check_points_output(path, (), overwrite)
    suffix, content = Path(path).suffix.lower(), io.BytesIO()
    if suffix != ".gpkg":
        points = points.to_crs("EPSG:4326")
    if suffix in TABLE_ENDINGS:
        table = pd.DataFrame(points.drop(columns=points.geometry.name))
        table = table.assign(longitude=points.geometry.x, latitude=points.geometry.y)
        write_table(table, path, overwrite=True)
        return
    points.to_file(content, driver=_DRIVERS[suffix], layer="points")
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def footprints(shapes: Any, grid: Grid, min_cover: float) -> tuple[Ints, Floats]:
    """Find the pixels under shapes that :func:`in_pixels` has converted.

    A polygon takes each pixel of which it covers at least the fraction ``min_cover``. A point takes
    the pixel that it lies in, and so does a polygon that covers that much of no pixel.

    For each pair of a shape and a pixel, this returns the shape's index, and a row and column. They
    are those of the pixel's centre for a polygon, and those of the point itself for a point.
    """
    shapes = shapes[near(shapes.bounds.to_numpy(), Window(0, 0, grid.width, grid.height))]
    with gdal():
        found = [_positions_under(shape, grid, min_cover) for shape in shapes]
    index = np.repeat(shapes.index.to_numpy(np.intp), list(map(len, found)))
    return index, np.concatenate([np.empty((0, 2)), *found])


def near(bounds: Floats, window: Window) -> Bools:
    """Which shapes may reach into a window, judged by their bounding boxes in pixels."""
    left, top, width, height = window.flatten()
    reaching = (bounds[:, 2:] >= (left, top)) & (bounds[:, :2] < (left + width, top + height))
    return np.asarray(np.isfinite(bounds).all(axis=1) & reaching.all(axis=1))


def drawn(shapes: Any, bounds: Floats, window: Window) -> Bools:
    """Which pixels of a window hold one of the points, or have their centre in a polygon.

    ``shapes`` come from :func:`in_pixels`, and ``bounds`` are their bounding boxes.
    """
    size, corner = (window.height, window.width), Affine.translation(window.col_off, window.row_off)
    if not (chosen := near(bounds, window)).any():
        return np.zeros(size, bool)
    with gdal():
        return rasterize(shapes[chosen], size, transform=corner, dtype="u1") > 0


def in_pixels(shapes: Any, grid: Grid, source: str, name: str) -> Any:
    """Convert a GeoSeries to a grid's pixel coordinates, in which x is the column and y the row.

    An error calls the shapes ``source``, and the image ``name``.
    """
    if not grid.is_placed and (grid.gcps or grid.rpcs):
        raise ValueError(
            f"{name} is placed only by control points or RPCs, so {source} cannot be laid on it. "
            "Warp it to a grid first, as gdalwarp does."
        )
    if not grid.is_placed:
        raise ValueError(f"{name} has no CRS and position, so {source} cannot be placed on it.")
    try:
        moved = shapes.to_crs(grid.crs.to_wkt())
    except RuntimeError:  # The base of pyproj's errors.
        raise ValueError(f"The CRS of {source} cannot be converted to that of {name}.") from None
    with np.errstate(invalid="ignore"):  # A place that the projection cannot reach is infinite.
        placed = moved.affine_transform((~grid.transform).to_shapely())
    return placed.set_crs(None, allow_override=True)


def _positions_under(shape: Any, grid: Grid, min_cover: float) -> Floats:
    if shape.geom_type.endswith("Polygon"):
        centres = _covered_pixels(shape, grid, min_cover).astype(np.float64) + 0.5
        if len(centres):
            return centres
        shape = shape.representative_point()
    points = np.array([(point.y, point.x) for point in getattr(shape, "geoms", [shape])])
    return points[inside(grid, points)]


def _covered_pixels(polygon: Any, grid: Grid, min_cover: float) -> Ints:
    """The rows and columns of the pixels of which a polygon covers enough."""
    box = np.floor(polygon.bounds) + np.array([0, 0, 1, 1])
    left, top, right, bottom = np.clip(box, 0, [grid.width, grid.height] * 2).astype(int).tolist()
    side = _SQUARE_SIDE
    corners = list(product(range(top, bottom, side), range(left, right, side)))
    parts = [np.empty((0, 2), np.intp)]
    for row, column in corners:
        window = Window(column, row, min(side, right - column), min(side, bottom - row))
        # A long, thin polygon misses most squares of its bounding box, which is quick to find out.
        if len(corners) == 1 or _touches(polygon, window):
            cover = _cover(polygon, window)
            parts.append(np.argwhere((cover >= min_cover) & (cover > 0)) + np.array([row, column]))
    return np.concatenate(parts)


def _touches(polygon: Any, window: Window) -> bool:
    left, top, width, height = window.flatten()
    corner = Affine.translation(left, top)
    return bool(rasterize([polygon], (height, width), transform=corner, all_touched=True).any())


def _cover(polygon: Any, window: Window) -> Floats:
    """The fraction of each pixel that lies in a polygon."""
    left, top, width, height = window.flatten()
    n = _POINTS_PER_SIDE
    transform = Affine.translation(left, top) @ Affine.scale(1 / n)
    points = rasterize([polygon], (height * n, width * n), transform=transform, dtype="u1")
    row_sums = points.reshape(height, n, -1).sum(axis=1, dtype="u1")
    return row_sums.reshape(height, width, n).sum(axis=2) / n**2
