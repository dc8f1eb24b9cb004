"""Which kind of file a name stands for."""

from pathlib import Path

from skhsi._utils.outputs import PathLike
from skhsi.io._instruments.formats import INSTRUMENT_KINDS, format_of
from skhsi.io._rasters.header import Header, header_of

WORKBOOKS = (".xlsx", ".xlsm")
UNREAD_WORKBOOKS = (".xls", ".ods")
PARQUET = (".parquet", ".pq")
VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".zip")
_TEXT = (".csv", ".tsv", ".txt", ".tab", ".prn", ".dat")
TABLE_KINDS = (
    f"Tables are CSV or other text ({', '.join(_TEXT)}; also with .gz), xlsx, Parquet, ENVI "
    f"libraries (.sli), or instrument files ({INSTRUMENT_KINDS}) and folders of them."
)


def ending(path: PathLike) -> str:
    """The ending in lower case; of compressed text, the one before .gz."""
    name = Path(path).name.lower()
    inner = Path(name.removesuffix(".gz")).suffix
    return inner if inner in _TEXT else Path(name).suffix


def holds_cells(path: PathLike) -> bool:
    """Whether a file is text, a workbook or Parquet. ENVI's data files may end in .dat too."""
    path = Path(path)
    if path.suffix.lower() == ".dat" and path.is_file():
        with path.open("rb") as file:
            return not header_of(path) and b"\0" not in file.read(4096)
    return ending(path) in (*_TEXT, *WORKBOOKS, *UNREAD_WORKBOOKS, *PARQUET)


def names_library(path: Path) -> bool:
    """Whether a path is a spectral library's header or its data file."""
    if ending(path) == ".sli":
        return True
    return ending(path) == ".hdr" and path.is_file() and Header(path).is_library


def names_instruments(path: Path) -> bool:
    """Whether a path is a folder, or a file that a spectrometer wrote."""
    return path.is_dir() or format_of(path) is not None


def is_table(path: PathLike) -> bool:
    """Whether a path is a table, a spectral library or instrument files, and not an image."""
    return holds_cells(path) or names_library(Path(path)) or names_instruments(Path(path))


def is_plots(path: PathLike) -> bool:
    """Whether a file holds plots and not a label image."""
    return ending(path) in VECTORS or holds_cells(path)


def of_no_known_kind(path: Path) -> ValueError:
    """The error that lists the kinds."""
    return ValueError(
        f"{path} is of no kind that skhsi reads here. {TABLE_KINDS} Images are GeoTIFF, ENVI "
        "with a header (.hdr) beside the data, VRT mosaics of those, or the reflectance of NEON "
        "(.h5), EMIT (.nc) or EnMAP (-METADATA.XML). "
        "Plots are GeoPackage, shapefiles, GeoJSON or tables."
    )
