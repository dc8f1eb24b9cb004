"""ENVI spectral libraries."""

from pathlib import Path

import pandas as pd

from skhsi.io._metadata import Given, split
from skhsi.io._rasters.envi import EnviRaster, data_of, header_of, is_library, parse_header
from skhsi.io._rasters.scene import Scene
from skhsi.io._tables.cells import check_table_size
from skhsi.io._tables.spectral_table import NAMES, SpectralTable


def names_library(path: Path) -> bool:
    """Whether a path is a library's header or its data file."""
    if path.suffix.lower() == ".sli":
        return True
    return path.suffix.lower() == ".hdr" and path.is_file() and is_library(parse_header(path))


def read_library(path: Path, given: Given) -> SpectralTable:
    """Read it as an image one pixel wide, so that its header means what an image's does."""
    named_header = path.suffix.lower() == ".hdr"
    header, data = (path, data_of(path)) if named_header else (header_of(path), path)
    check_table_size(path, data.stat().st_size)
    if header is None or not is_library(parse_header(header)):
        raise ValueError(f"No header with 'file type = ENVI Spectral Library' lies beside {path}.")
    raster = EnviRaster(header, data)
    scene = Scene(path, raster, given)
    count = raster.grid.height
    names = split(raster.metadata.get("spectra names", "")) or [""] * count
    if len(names) != count:
        raise ValueError(
            f"{header} has {len(names)} spectra names for {count} spectra. Is a comma in a name?"
        )
    columns = pd.DataFrame(
        {NAMES: names}, pd.RangeIndex(1, count + 1, name="spectrum"), dtype=object
    )
    return SpectralTable(path, columns, ".", None, scene.read()[:, 0], scene.bands, raster.files)
