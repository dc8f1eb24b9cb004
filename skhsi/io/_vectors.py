"""Plots on the ground: read points and polygons, write points, and find the pixels under them."""

import io
import json
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from skhsi._utils.text import ENCODING, plain
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._kinds import VECTORS, ending
from skhsi.io._rasters.mosaic import Tiles
from skhsi.io._rasters.raster import Grid, gdal, inside
from skhsi.io._tables.cells import as_text, check_table_size
from skhsi.io._tables.sheet import Sheet, read_sheet
from skhsi.io._tables.summaries import summary_rows
from skhsi.io._tables.writer import check_table_output, write_table

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
# The usual names of a table's columns of coordinates.
_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_PROJECTED = [("easting", "northing")]
_EITHER = [("x", "y"), ("point_x", "point_y")]
_PIXELS = [("column", "row"), ("col", "row")]
# The usual names of a column that says which of several captures a plot lies in.
_IMAGE_COLUMNS = ("image", "capture", "file")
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
        With its CRS. Without one, the plots can lie only on an image that has none either.
    files : list of Path
    attributes : DataFrame or None
        For a file that has types, the same columns with their own types.
    crs_is_assumed : bool
        Whether it is GeoJSON that names no CRS. That means degrees, except on an image without one.
    """

    geometry: Any
    files: list[Path]
    attributes: Any = None
    crs_is_assumed: bool = False

    def on(self, grid: Grid, name: str, rows: Any = slice(None)) -> Any:
        """These rows of the geometry in the pixel coordinates of the image called ``name``."""
        shapes = self.geometry[rows]
        is_camera = not (grid.is_placed or grid.gcps or grid.rpcs)
        left, bottom, right, top = self.geometry.total_bounds
        # A field campaign in degrees would fall into a single pixel.
        may_be_pixels = self.crs_is_assumed and max(right - left, top - bottom) >= 1
        if is_camera and (shapes.crs is None or may_be_pixels):
            prefer_transform = ending(self.path) in VECTORS
            return _on_camera_image(
                shapes.set_crs(None, allow_override=True), grid, prefer_transform
            )
        if shapes.crs is None:
            raise _no_crs_error(self.path)
        return in_pixels(shapes, grid, str(self.path), name)

    def on_tiles(self, tiles: Tiles) -> Iterator[Any]:
        """For each tile, the shapes that may reach into it, in its pixel coordinates."""
        if tiles.are_separate:
            tile_of_plot = self._tiles_named(tiles.names)
        else:
            framed = self.on(tiles.frame, tiles.name)
            bounds = framed.bounds.to_numpy()
        for tile, (grid, name) in enumerate(zip(tiles.grids, tiles.names, strict=True)):
            rows = (
                tile_of_plot == tile if tiles.are_separate else near(bounds, tiles.window_of(tile))
            )
            yield framed[rows] if grid is tiles.frame else self.on(grid, name, rows)

    def _tiles_named(self, names: list[str]) -> Ints:
        """Which of several images without a position each plot names, or −1 if none of them."""
        column = next(filter(self.has, _IMAGE_COLUMNS), None)
        if column is None:
            raise ValueError(
                f"The images have no CRS and position, so {self.path} needs a column named image "
                "that holds the name of each plot's image."
            )
        tiles_called: dict[str, set[int]] = defaultdict(set)
        for tile, name in enumerate(names):
            for spelling in (name, Path(name).name, Path(name).stem):
                tiles_called[plain(spelling)].add(tile)
        found = [tiles_called[plain(cell)] for cell in self.column(column)]
        if ambiguous := [row for row, own in enumerate(found) if len(own) > 1]:
            raise ValueError(
                f"{self.path}, {self.place(ambiguous[0])}: several images have that name. Give "
                "their paths."
            )
        return np.array([min(own, default=-1) for own in found])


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
        The coordinate reference system, such as "EPSG:4326". It replaces the file's own. Plots
        without one are in pixel coordinates, for an image that has no CRS: x is the column and y
        the row, both from 0.
    layer : str, optional
        The layer to read. Needed only if the file has several.
    xy : pair of str, optional
        A table's columns of easting or longitude, and of northing or latitude. Needed only if
        they are not named x and y, easting and northing, lon and lat, or column and row.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    try:
        crs = crs and pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"{crs!r} is not a CRS. Write it like EPSG:4326.") from None
    frame, crs_is_assumed = None, False
    if isinstance(source, geopandas.GeoDataFrame):
        frame = source
        table, shapes = _attributes(Path("the plots"), source, decimal), source.geometry
    elif ending(source) in VECTORS:
        frame = _read_layer(Path(source), layer, encoding)
        table, shapes = _attributes(Path(source), frame, decimal), frame.geometry
        crs_is_assumed = not crs and frame.attrs["crs_is_assumed"]
    else:
        pairs = [(xy[0], xy[1])] if xy else _DEGREES + _PROJECTED + _EITHER
        names = [x for x, _ in pairs + ([] if xy or crs else _PIXELS)]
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
    is_undefined = shapes.crs is not None and shapes.crs.name.lower().startswith("undefined")
    if is_undefined or (crs_is_assumed and _beyond_degrees(shapes).any()):
        shapes = shapes.set_crs(None, allow_override=True)
    _check_shapes(table, shapes)
    path = table.path
    parts = [path.with_suffix(end) for end in _SHAPEFILE_PARTS if path.suffix.lower() == ".shp"]
    files = [path, *parts]
    typed = None if frame is None else pd.DataFrame(frame.drop(columns=frame.geometry.name))
    return Plots(
        path, table.columns, table.decimal, table.separator, shapes, files, typed, crs_is_assumed
    )


def plots_of_each(parts: Sequence[Plots], images: Sequence[str]) -> Plots:
    """The plots of several images without a position as one set, with the column ``image``."""
    if any(part.geometry.crs is not None and not part.crs_is_assumed for part in parts):
        raise ValueError(
            "A file of plots for each image must be in pixel coordinates, with no CRS."
        )
    tables = [part.columns.assign(image=name) for part, name in zip(parts, images, strict=True)]
    columns = pd.concat(tables, ignore_index=True).fillna("")
    columns.index = pd.RangeIndex(1, len(columns) + 1, name="plot")
    shapes = [part.geometry.set_crs(None, allow_override=True) for part in parts]
    return replace(
        parts[0],
        path=Path(" and ".join(str(part.path) for part in parts)),
        columns=columns,
        attributes=None,
        geometry=pd.concat(shapes, ignore_index=True),
        files=[file for part in parts for file in part.files],
    )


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
        content = json.loads(path.read_bytes()) if is_json else {}
        n_listed = len(content.get("features", []))
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Name its `encoding`.") from None
    # pyogrio's errors are RuntimeErrors.
    except (RuntimeError, json.JSONDecodeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} does not open as points or polygons: {error}") from None
    if len(frame) < n_listed:  # GDAL silently skips such features.
        raise ValueError(f'{path}: {n_listed - len(frame)} features lack "type": "Feature".')
    frame.attrs["crs_is_assumed"] = is_json and "crs" not in content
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
    if not found and not crs and len(pairs) > 1:
        found = [pair for pair in _PIXELS if all(map(table.has, pair))]
    if len(found) > 1 and crs:
        found = [
            pair for pair in found if pair not in (_PROJECTED if crs.is_geographic else _DEGREES)
        ]
    if len(found) == 1 and not crs and found[0] in _DEGREES + _PROJECTED:
        raise _no_crs_error(table.path)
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

    if (other := present & ~shapes.geom_type.isin(_GEOMETRY_TYPES)).any():
        row = other.argmax()
        raise ValueError(
            f"{table.path}, {table.place(row)} is a {shapes.geom_type[row]}, but a plot is a point "
            "or a polygon. Give it a width with a buffer, or delete it."
        )
    if shapes.crs is not None and shapes.crs.is_geographic:
        beyond = _beyond_degrees(shapes)
        if beyond.any():
            row = beyond.argmax()
            raise ValueError(
                f"{table.path}, {table.place(row)} is not a longitude and a latitude, although its "
                f"CRS ({shapes.crs.name}) is in degrees. Correct the coordinates, or give the true "
                "CRS with `crs`."
            )


def _beyond_degrees(shapes: Any) -> Any:
    return (shapes.bounds.abs() > [360, 90, 360, 90]).any(axis=1)


def _no_crs_error(path: Path) -> ValueError:
    return ValueError(
        f"{path} does not say which CRS its coordinates are in. Give it with `crs`, such as "
        "`crs='EPSG:4326'` for the longitude and latitude of a GPS."
    )


def check_features_output(
    path: PathLike, inputs: Iterable[PathLike], overwrite: bool, has_geometry: bool = True
) -> None:
    """Check that a table or a vector file can be written to this path, before the work."""
    path = Path(path)
    if path.suffix.lower() in TABLE_ENDINGS:
        check_table_output(path, inputs, overwrite)
    elif has_geometry:
        check_points_output(path, inputs, overwrite)
    else:
        raise ValueError(
            f"The image has no CRS and position, so {path} must end in .csv or .xlsx instead."
        )


def check_points_output(path: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Check that points can be written to this path, before the work of choosing them.

    Even an earlier output of skhsi is not replaced, because users enter their field notes in it.
    """
    path = Path(path)
    check_output(path, inputs)
    if path.suffix.lower() not in (*_DRIVERS, *TABLE_ENDINGS):
        raise ValueError(f"The output must end in .gpkg, .geojson, .csv or .xlsx; got {path}.")
    if path.exists() and path.stat().st_size and not overwrite:
        raise ValueError(
            f"{path} exists, and may hold field work. Name another output, or replace it with "
            "`overwrite=True`."
        )


def write_points(points: Any, path: PathLike, overwrite: bool) -> None:
    """Write a GeoDataFrame. If it has a CRS, a table gets the longitude and latitude for a GPS."""
    check_points_output(path, (), overwrite)
    if Path(path).suffix.lower() in TABLE_ENDINGS and points.crs is not None:
        degrees = points.geometry.to_crs("EPSG:4326")
        points = points.assign(longitude=degrees.x, latitude=degrees.y)
    write_features(points, path, "points")


def write_features(features: Any, path: PathLike, layer: str) -> None:
    """Write a GeoDataFrame to a path that has been checked. A table goes without the geometry."""
    suffix, content = Path(path).suffix.lower(), io.BytesIO()
    if suffix in TABLE_ENDINGS:
        table = pd.DataFrame(features.drop(columns="geometry", errors="ignore"))
        write_table(table, path, overwrite=True)
        return
    if suffix == ".geojson" and features.crs is not None:
        features = features.to_crs("EPSG:4326")
    # GeoPackage would take a column named fid for its own numbering of the features.
    has_fid = suffix == ".gpkg" and "fid" in map(plain, features.columns)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Pixels have no CRS.
        options = {"FID": "feature_number"} if has_fid else {}
        features.to_file(content, driver=_DRIVERS[suffix], layer=layer, **options)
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
        raise ValueError(
            f"{name} has no CRS and position, so {source} cannot be placed on it. Give the plots "
            "in pixel coordinates and without a CRS, or as a mask."
        )
    try:
        moved = shapes.to_crs(grid.crs.to_wkt())
    except RuntimeError:  # The base of pyproj's errors.
        raise ValueError(f"The CRS of {source} cannot be converted to that of {name}.") from None
    with np.errstate(invalid="ignore"):  # A place that the projection cannot reach is infinite.
        placed = moved.affine_transform((~grid.transform).to_shapely())
    return placed.set_crs(None, allow_override=True)


def _on_camera_image(shapes: Any, grid: Grid, prefer_transform: bool) -> Any:
    """Convert shapes without a CRS to the pixel coordinates of an image without one.

    Usually they are pixel coordinates already. But a GIS shows such an image through its transform
    or, if it has none, with the rows along the negative y axis. Of the two readings, this takes the
    one that puts more shapes on the image. If they tie, a GIS's file is read as a GIS shows it.
    """
    shown_by_gis = Affine.scale(1, -1) if grid.transform.is_identity else grid.transform
    readings = [shapes, shapes.affine_transform((~shown_by_gis).to_shapely())]
    if prefer_transform and not grid.transform.is_identity:
        readings.reverse()
    image = Window(0, 0, grid.width, grid.height)
    return max(readings, key=lambda reading: near(reading.bounds.to_numpy(), image).sum())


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
