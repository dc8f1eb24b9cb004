"""ENVI spectral libraries."""

from pathlib import Path

import pandas as pd

from skhsi.io._rasters.envi import EnviRaster, Header, header_of
from skhsi.io._rasters.scene import Scene
from skhsi.io._tables.limits import check_table_size
from skhsi.io._tables.spectral_table import NAMES, SpectralTable
from skhsi.io._values import Given


def read_library(path: Path, given: Given, encoding: str, byte_order: str | None) -> SpectralTable:
    """Read it as an image one pixel wide, so that its header means what an image's does."""
    named_header = path.suffix.lower() == ".hdr"
    found = path if named_header else header_of(path)
    header = found and Header(found, encoding)
    data = header.data_file() if header and named_header else path
    check_table_size(path, data.stat().st_size)
    if not (header and header.is_library):
        raise ValueError(f"No header with 'file type = ENVI Spectral Library' lies beside {path}.")
    raster = EnviRaster(header, data, byte_order)
    scene = Scene(path, raster, given)
    count = raster.grid.height
    names = header.names("spectra names") or [""] * count
    if len(names) != count:
        raise ValueError(
            f"{header.path} has {len(names)} spectra names for {count} spectra. Is a comma in one?"
        )
    columns = pd.DataFrame(
        {NAMES: names}, pd.RangeIndex(1, count + 1, name="spectrum"), dtype=object
    )
    return SpectralTable(path, columns, ".", None, scene.read()[:, 0], scene.bands, raster.files)
