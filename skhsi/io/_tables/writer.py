"""Write a table as CSV or xlsx, such that users' text stays text and is never run as a formula.

In xlsx, each cell of text is given that type. CSV has no cell types. An apostrophe in front stops a
formula there, but other programs read it as part of the text. So only text that could call a
function, or reach another file or program, gets one, and skhsi's readers take it off again. Names
such as =A1 and +N stay as they are.
"""

import csv
import io
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from skhsi._utils.log import listed, note
from skhsi._utils.outputs import PathLike, check_output, check_replaceable, replacing

# The limits of an xlsx sheet: its rows below the header, its columns and the characters in a cell.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
# Our workbooks carry this as the comment of their zip archive, so a later run may replace them.
# A program that edits one writes a new archive without it, which protects the edits.
_MARK = b"Written by skhsi"
# CSV has no place for a mark, so our files are known by their columns.
_OWN_HEADER = re.compile(
    r"(?s).+,unlike_(training|share)"  # Predictions.
    r"|rank,(line|row|column|spectrum|file)(,.*)?"  # Suggestions.
    r"|(trait|model|plots),n,(R2,RMSE|overall accuracy),(.*,)?"
    r"(bias|RPIQ|in 90% interval|right side|kappa|held out|user's to)"
    r"|(id,)?(source,)?(place,)?(trait,)?measured,predicted(,lower,upper)?"
    r"(,PLS|,RBF SVM(,PCA-LDA)?)?(,weight)?(,censored)?(,measured_std)?"
    r"(,confidence)?(,in_set,set_size)?(,group)?(,fold)?"
)

# Text that a spreadsheet would evaluate.
_FORMULA = re.compile(r"\s*(?:[=@]\s*\S|[+-][^\W\d])")
# A formula that calls a function or refers to another file or program. After a sign, a function's
# name has at least two characters, so that treatments such as "+N (high)" do not match.
_CALL = re.compile(
    r"\s*(?:[=@].*[(|!\[#]|[+-].*(?:[a-z]\w[\w.]{0,30}\s?\(|[|!].))", re.DOTALL | re.IGNORECASE
)


def check_table_output(
    path: PathLike, inputs: Iterable[PathLike], overwrite: bool, n_rows: int = 0
) -> None:
    """Check that a table can be written to this path, before the work of computing it."""
    _check_file(path, inputs, n_rows)
    check_replaceable(path, _is_earlier_output, overwrite)


def write_table(table: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a table as CSV or xlsx, according to the ending of ``path``.

    An existing file stays in place until the new one is complete. Without ``overwrite``, it is
    replaced only if skhsi wrote it, or if it is a CSV file with the same columns.
    """
    _check_file(path, (), len(table))
    names = [str(escaped(name)) for name in table.columns]
    check_replaceable(path, lambda own: _is_earlier_output(own) or _header(own) == names, overwrite)
    with replacing(path) as partial:
        if _is_workbook(path):
            partial.write_bytes(_workbook(table, path))
            return
        _escaped_table(table).to_csv(partial, index=False, encoding="utf-8")
    cells = [*table.columns, *table.select_dtypes(exclude="number").to_numpy().flat]
    if found := dict.fromkeys(filter(looks_like_formula, cells)):
        note(
            f"A spreadsheet will not show {listed(map(repr, found), 3)} in {path} as given, but "
            "take it for a formula, because CSV cannot mark a cell as text. To avoid that, write "
            ".xlsx."
        )


def _is_workbook(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def _check_file(path: PathLike, inputs: Iterable[PathLike], n_rows: int) -> None:
    check_output(path, inputs)
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"The output for a table must end in .csv or .xlsx; got {path}.")
    _check_fits(path, n_rows, _MOST_ROWS, "rows")


def _check_fits(path: PathLike, count: int, most: int, what: str) -> None:
    if count > most and _is_workbook(path):
        raise ValueError(
            f"{path} would have {count:,} {what}, and xlsx holds at most {most:,}. Write .csv."
        )


def _is_earlier_output(path: Path) -> bool:
    if not _is_workbook(path):
        return bool(_OWN_HEADER.fullmatch(",".join(_header(path))))
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK
    except zipfile.BadZipFile:
        return False


def _header(path: Path) -> list[str]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return next(csv.reader(file), [])
        except csv.Error:
            return []


def _escaped_table(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=escaped)
    for position, (_, cells) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(cells):
            table.isetitem(position, np.array([escaped(cell) for cell in cells], dtype=object))
    return table


def _workbook(table: pd.DataFrame, path: PathLike) -> bytes:
    def storable(cell: object) -> object:
        # XML forbids control characters, so xlsx spells them like _x0007_.
        if isinstance(cell, str):
            text = ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", cell)
            _check_fits(path, len(text), _MOST_CHARACTERS, "characters in one cell")
            return text
        return cell

    _check_fits(path, table.shape[1], _MOST_COLUMNS, "columns")
    cells, content = table.map(storable).rename(columns=storable), io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as book:
        cells.to_excel(book, index=False)
        for row in book.book.active.iter_rows():
            for cell in row:
                if cell.value == "":
                    cell.value = None
                elif isinstance(cell.value, str):
                    cell.data_type, cell.number_format = "s", "@"
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = _MARK
    return content.getvalue()


def looks_like_formula(cell: Any) -> bool:
    """Whether a spreadsheet would show something other than this text."""
    return isinstance(cell, str) and bool(_FORMULA.match(cell) or _CALL.match(cell))


def escaped(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet could run."""
    return f"'{cell}" if isinstance(cell, str) and _CALL.match(cell) else cell


def unescaped(cell: str) -> str:
    """Undo :func:`escaped`."""
    return cell[1:] if cell.startswith("'") and _CALL.match(cell, 1) else cell
