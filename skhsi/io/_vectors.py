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

import numpy as np
import pandas as pd
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from skhsi._utils.extras import needing
from skhsi._utils.outputs import PathLike, check_output, replacing
from skhsi._utils.text import ENCODING
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._kinds import VECTORS, ending
from skhsi.io._rasters.raster import Grid, gdal, inside
from skhsi.io._tables.cells import as_text, check_table_size
from skhsi.io._tables.sheet import Sheet, read_sheet
from skhsi.io._tables.writer import write_table

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_PROJECTED = [("easting", "northing")]
_EITHER = [("x", "y"), ("point_x", "point_y")]
_KINDS = ("Point", "MultiPoint", "Polygon", "MultiPolygon")

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
TABLE_ENDINGS = (".csv", ".xlsx")

_SIDE = 128  # Of the square of pixels that is drawn at once.
_POINTS = 20  # Along the side of a pixel, to measure its cover.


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
        Such as "EPSG:4326", in place of the file's own. A table always needs it.
    layer : str, optional
        Needed only if the file has several.
    xy : pair of str, optional
        A table's columns of easting or longitude, and of northing or latitude. Needed only if
        they are not named x and y, easting and northing, or lon and lat.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    with needing("files"):  # Not at the top: it takes a third of a second.
        import geopandas
        import pyproj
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
        table.check_no_summary(places)
        shapes = geopandas.GeoSeries.from_xy(*places.T)
        shapes[np.isnan(places).any(axis=1)] = None
    shapes = shapes.reset_index(drop=True)
    shapes = shapes.set_crs(crs, allow_override=True) if crs else shapes
    _check(table, shapes)
    path = table.path
    parts = [path.with_suffix(end) for end in _SHAPEFILE_PARTS if path.suffix.lower() == ".shp"]
    return Plots(path, table.columns, table.decimal, table.separator, shapes, [path, *parts])


def _read_layer(path: Path, layer: str | None, encoding: str | None) -> Any:
    import geopandas

    check_table_size(path, path.stat().st_size)
    try:
        # What GDAL warns of is either an error below, or a cell that is named when it is read.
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
        claimed = len(json.loads(path.read_bytes()).get("features", [])) if is_json else 0
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Name its `encoding`.") from None
    except (
        RuntimeError,
        json.JSONDecodeError,
        zipfile.BadZipFile,
    ) as error:  # The first is pyogrio's.
        raise ValueError(f"{path} does not open as points or polygons: {error}") from None
    if len(frame) < claimed:  # GDAL skips them without a word.
        raise ValueError(f'{path}: {claimed - len(frame)} features lack "type": "Feature".')
    return frame


def _layers(path: Path) -> dict[str, tuple[str, str]]:
    """By the name that chooses it, each layer's address for GDAL and its name there."""
    import geopandas

    # Absolute, so that GDAL cannot take the name for an address or a driver's prefix.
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
    cells = as_text(pd.DataFrame(frame.drop(columns=frame.geometry.name)))
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="feature")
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


def _check(table: Sheet, shapes: Any) -> None:
    drawn = ~(shapes.isna() | shapes.is_empty)
    if not drawn.any():
        raise ValueError(f"{table.path} has no points or polygons.")
    if shapes.crs is None or shapes.crs.name.lower().startswith("undefined"):
        raise ValueError(
            f"{table.path} does not say which CRS its coordinates are in. Give it with `crs`, such "
            "as `crs='EPSG:4326'` for the longitude and latitude of a GPS."
        )
    if (other := drawn & ~shapes.geom_type.isin(_KINDS)).any():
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
                f"{table.path}, {table.place(row)} is not a longitude and a latitude, as its CRS "
                f"({shapes.crs.name}) has it. Correct it, or give the true CRS with `crs`."
            )


def check_points_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Refuse, before the work, a file that could not be written, or that holds anything."""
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
    """A table and GeoJSON get longitude and latitude, as a GPS takes them."""
    check_points_output(path, (), overwrite)
    ending, content = Path(path).suffix.lower(), io.BytesIO()
    if ending != ".gpkg":
        points = points.to_crs("EPSG:4326")
    if ending in TABLE_ENDINGS:
        table = pd.DataFrame(points.drop(columns=points.geometry.name))
        table = table.assign(longitude=points.geometry.x, latitude=points.geometry.y)
        write_table(table, path, overwrite=True)
        return
    points.to_file(content, driver=_DRIVERS[ending], layer="points")
    with replacing(path) as partial:
        partial.write_bytes(content.getvalue())


def footprints(shapes: Any, grid: Grid, min_cover: float) -> tuple[Ints, Floats]:
    """Each pair of a shape and a pixel: the shape's index, and a row and column in the pixel.

    A polygon takes the pixels of which it covers ``min_cover``, by their centres. A point, or a
    polygon that covers so much of none, takes the pixel that it lies in. ``shapes`` are in pixels.
    """
    shapes = shapes[near(shapes.bounds.to_numpy(), Window(0, 0, grid.width, grid.height))]
    with gdal():
        found = [_positions(shape, grid, min_cover) for shape in shapes]
    index = np.repeat(shapes.index.to_numpy(np.intp), list(map(len, found)))
    return index, np.concatenate([np.empty((0, 2)), *found])


def near(bounds: Floats, window: Window) -> Bools:
    """Which shapes, by their bounds in pixels, may reach into a window."""
    left, top, width, height = window.flatten()
    reaching = (bounds[:, 2:] >= (left, top)) & (bounds[:, :2] < (left + width, top + height))
    return np.asarray(np.isfinite(bounds).all(axis=1) & reaching.all(axis=1))


def drawn(shapes: Any, bounds: Floats, window: Window) -> Bools:
    """Which pixels hold a point, or have their centre in a polygon. ``shapes`` are in pixels."""
    size, corner = (window.height, window.width), Affine.translation(window.col_off, window.row_off)
    if not (chosen := near(bounds, window)).any():
        return np.zeros(size, bool)
    with gdal():
        return rasterize(shapes[chosen], size, transform=corner, dtype="u1") > 0


def in_pixels(shapes: Any, grid: Grid, source: str, name: str) -> Any:
    """A GeoSeries with columns for its x and rows for its y."""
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


def _positions(shape: Any, grid: Grid, min_cover: float) -> Floats:
    if shape.geom_type.endswith("Polygon"):
        limits = [grid.width, grid.height] * 2
        box = np.clip(np.floor(shape.bounds) + np.array([0, 0, 1, 1]), 0, limits)
        left, top, right, bottom = box.astype(int).tolist()
        parts = []
        for row, column in product(range(top, bottom, _SIDE), range(left, right, _SIDE)):
            window = Window(column, row, min(_SIDE, right - column), min(_SIDE, bottom - row))
            cover = _cover(shape, window)
            parts.append(np.argwhere((cover >= min_cover) & (cover > 0)) + np.array([row, column]))
        if sum(map(len, parts)):
            return np.concatenate(parts) + 0.5
        shape = shape.representative_point()
    points = np.array([(point.y, point.x) for point in getattr(shape, "geoms", [shape])])
    return points[inside(grid, points)]


def _cover(shape: Any, window: Window) -> Floats:
    """The share of each pixel that lies in a polygon."""
    left, top, width, height = window.flatten()
    coarse = Affine.translation(left, top)
    if not rasterize([shape], (height, width), transform=coarse, all_touched=True).any():
        return np.zeros((height, width))
    size, fine = (height * _POINTS, width * _POINTS), coarse @ Affine.scale(1 / _POINTS)
    points = rasterize([shape], size, transform=fine, dtype="u1")
    rows = points.reshape(height, _POINTS, -1).sum(axis=1, dtype="u1")
    return rows.reshape(height, width, _POINTS).sum(axis=2) / _POINTS**2
