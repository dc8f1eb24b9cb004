"""Plots on the ground: points and polygons with their attributes, read through geopandas."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.extras import needing
from skhsi._utils.outputs import PathLike
from skhsi.io._tables.cells import ENCODING, TEXT_TABLES, WORKBOOKS, check_table_size
from skhsi.io._tables.frame import as_text
from skhsi.io._tables.sheet import Sheet, read_sheet

_VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".zip")
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_DEGREES = [("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat")]
_PROJECTED = [("easting", "northing")]
_EITHER = [("x", "y"), ("point_x", "point_y")]
_KINDS = ("Point", "MultiPoint", "Polygon", "MultiPolygon")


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


def is_plots(path: PathLike) -> bool:
    """Whether a file's name says that it holds plots and not a label image."""
    return Path(path).suffix.lower() in (*_VECTORS, *TEXT_TABLES, *WORKBOOKS)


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
    """Read a GeoPackage, a shapefile, GeoJSON, or a CSV or xlsx table of coordinates.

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
    elif Path(source).suffix.lower() in _VECTORS:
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
            # Absolute, so that GDAL cannot take the name for an address or a driver's prefix.
            names = list(geopandas.list_layers(path.absolute()).dropna()["name"])
            if layer not in names and (layer or len(names) != 1):
                found = f"the layers {', '.join(names)}. Choose one with `layer`"
                raise ValueError(f"{path} has {found if names else 'no points or polygons'}.")
            frame = geopandas.read_file(path.absolute(), layer=layer or names[0], encoding=encoding)
        is_json = path.suffix.lower().endswith("json")
        claimed = len(json.loads(path.read_bytes()).get("features", [])) if is_json else 0
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Name its `encoding`.") from None
    except (RuntimeError, json.JSONDecodeError) as error:  # The former is pyogrio's.
        raise ValueError(f"{path} does not open as points or polygons: {error}") from None
    if len(frame) < claimed:  # GDAL skips them without a word.
        raise ValueError(f'{path}: {claimed - len(frame)} features lack "type": "Feature".')
    return frame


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
