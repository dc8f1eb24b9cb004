"""Data frames, in place of a file of spectra or a lab's sheet."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skhsi._spectral.wavelengths import Family
from skhsi._utils.typing import Floats
from skhsi._utils.validation import label_text
from skhsi.io._tables.header import Naming

#: What messages call a data frame.
FRAME = Path("the data frame")


def frame_bands(frame: pd.DataFrame, naming: Naming) -> tuple[Family, list[int]]:
    """The columns that are bands, and the positions of the others."""
    names = list(map(label_text, frame.columns))
    if (bands := naming.bands(names, str(frame.columns.name or ""))) is None:
        raise ValueError(
            "The data frame has no columns that name wavelengths, such as 500, X500 or 0.5 µm, or "
            "not those of `band_columns`. If its index does, say `bands_in='rows'`."
        )
    others = np.delete(np.arange(len(names)), bands.positions).tolist()
    naming.check(FRAME, names, bands, others)
    return bands, others


def frame_spectra(frame: pd.DataFrame) -> Floats:
    """Columns of bands as numbers, NaN where missing."""
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = frame[name]
            if (text := cells.notna() & pd.to_numeric(cells, errors="coerce").isna()).any():
                raise ValueError(
                    f"The data frame, row {text.idxmax()}, column {name}: "
                    f"{cells[text].iloc[0]!r} is not a number."
                )
    return frame.to_numpy(np.float64, copy=True, na_value=np.nan)


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells as text. A named index, such as the samples' identifiers, is a column too."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = as_text(frame.reset_index(named) if named else frame)
    plain = frame.index.is_unique and frame.index.nlevels == 1
    return cells.set_axis(pd.Index(frame.index if plain else range(len(frame)), name="row"))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Values as a file would hold them."""

    def text(value: Any) -> str:
        if np.ndim(value) == 0 and pd.isna(value):
            return ""
        # One missing value turns a column of integers into floats.
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()

    return frame.astype(object).map(text).astype(object).rename(columns=str)
