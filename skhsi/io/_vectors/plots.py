"""Plots on the ground: points and polygons with their attributes, read through geopandas."""

import json
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from skhsi._utils.extras import needing
from skhsi._utils.text import ENCODING
from skhsi.io._kinds import VECTORS, ending
from skhsi.io._tables.frame import as_text
from skhsi.io._tables.limits import check_table_size
from skhsi.io._tables.sheet import Sheet, read_sheet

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
