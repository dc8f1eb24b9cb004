"""Write a table of predictions in which text stays text."""

from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from skhsi._utils.log import listed, note
from skhsi._utils.outputs import PathLike, replacing
from skhsi.io._tables.formulas import escaped, looks_like_formula


def check_table_name(path: PathLike) -> None:
    """Refuse a name that promises a format other than those written here."""
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"The output for a table must end in .csv or .xlsx; got {path}.")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write CSV or xlsx, by the name's ending. An earlier file stays until this one is whole."""
    check_table_name(path)
    with replacing(path) as partial:
        if Path(path).suffix.lower() == ".xlsx":
            _write_workbook(table, partial)
            return
        _escaped(table).to_csv(partial, index=False, encoding="utf-8")
    cells = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().flat]
    if found := dict.fromkeys(filter(looks_like_formula, cells)):
        note(
            f"A spreadsheet will not show {listed(map(repr, found), 3)} in {path} as given, since "
            "CSV has no cells of text. For one, write .xlsx."
        )


def _escaped(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=escaped)
    for position, (_, cells) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(cells):
            table.isetitem(position, np.array([escaped(cell) for cell in cells], dtype=object))
    return table


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    def storable(cell: object) -> object:
        # The format's own escape for the control characters that XML forbids.
        if isinstance(cell, str):
            return ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)
        return cell

    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        table.map(storable).rename(columns=storable).to_excel(book, index=False)
        for row in book.book.active.iter_rows():
            for cell in row:
                if cell.value == "":
                    cell.value = None
                elif isinstance(cell.value, str):
                    cell.data_type, cell.number_format = "s", "@"
