"""Whether a path names a table, a file of plots or an image, and which kind of table."""

from pathlib import Path

from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING
from skhsi.io._instruments.formats import INSTRUMENT_KINDS, TEXT_ENDINGS, format_of
from skhsi.io._rasters import enmap
from skhsi.io._rasters.envi import Header, header_of

WORKBOOKS = (".xlsx", ".xlsm")
#: These are recognised only to tell the user how to convert them.
UNSUPPORTED_WORKBOOKS = (".xls", ".ods")
PARQUET = (".parquet", ".pq")
VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".zip")
TABLE_KINDS = (
    f"Tables are CSV or other text ({', '.join(TEXT_ENDINGS)}; also with .gz), xlsx, Parquet, ENVI "
    f"libraries (.sli), or instrument files ({INSTRUMENT_KINDS}) and folders of them."
)


def is_table(path: PathLike) -> bool:
    """Whether a path is a table, a spectral library or instrument files, and not an image."""
    return holds_cells(path) or is_spectral_library(Path(path)) or is_instrument_data(Path(path))


def is_plots(path: PathLike) -> bool:
    """Whether a file of labels holds points or polygons, and is not a label image."""
    return (ending(path) in VECTORS and not enmap.is_packed(Path(path))) or holds_cells(path)


def ending(path: PathLike) -> str:
    """A file's ending in lower case. For compressed text such as a.csv.gz, it is ".csv"."""
    name = Path(path).name.lower()
    inner = Path(name.removesuffix(".gz")).suffix
    return inner if inner in TEXT_ENDINGS else Path(name).suffix


def holds_cells(path: PathLike) -> bool:
    """Whether a file is delimited text, a workbook or Parquet."""
    path = Path(path)
    if path.suffix.lower() == ".dat" and path.is_file():  # ENVI's data files may end in .dat too.
        with path.open("rb") as file:
            return not header_of(path) and b"\0" not in file.read(4096)
    return ending(path) in (*TEXT_ENDINGS, *WORKBOOKS, *UNSUPPORTED_WORKBOOKS, *PARQUET)


def is_spectral_library(path: Path) -> bool:
    """Whether a path is the header or the data file of an ENVI spectral library."""
    if ending(path) == ".sli":
        return True
    return ending(path) == ".hdr" and path.is_file() and Header(path).is_library


def is_instrument_data(path: Path, encoding: str = ENCODING) -> bool:
    """Whether a path is a file that a spectrometer wrote, or a folder that is no image."""
    return (path.is_dir() and not enmap.is_packed(path)) or format_of(path, encoding) is not None
