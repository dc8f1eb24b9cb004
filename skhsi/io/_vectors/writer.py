"""Write points, for a GIS or as a table of coordinates."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from skhsi._utils.outputs import PathLike, check_output, replacing
from skhsi.io._tables.writer import write_table

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
TABLE_ENDINGS = (".csv", ".xlsx")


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
