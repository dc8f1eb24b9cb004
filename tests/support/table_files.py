"""Small tables for the tests of the table readers, and functions that write them."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from skhsi.io import read_table

CLEAN = "id,N,500,500.5,501\n007,1.5,4.25,4.5,4.75\n=A1,,5.25,5.5,5.75\nNA,2,6.25,6.5,6.75\n"
SPECTRA = [[4.25, 4.5, 4.75], [5.25, 5.5, 5.75], [6.25, 6.5, 6.75]]
HEAD, *BODY = CLEAN.splitlines(keepends=True)
NM = np.arange(600, 1000, 10)
IDS = [f"leaf{i}" for i in range(12)]


def table_of(text, encoding_used="utf-8", **options):
    Path("t.csv").write_bytes(text.encode(encoding_used))
    return read_table("t.csv", **options)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return book


def assert_clean(table):
    assert_array_equal(table.spectra, SPECTRA)
    assert_allclose(table.bands.wavelengths, [500, 500.5, 501])
    assert list(table.column("id")) == ["007", "=A1", "NA"]
    assert_array_equal(table.traits(["N"])["N"], [1.5, np.nan, 2])


def write(X, names=NM, before=None, after=None, name="t.csv", **options):
    parts = [pd.DataFrame(before), pd.DataFrame(X, columns=names), pd.DataFrame(after)]
    pd.concat(parts, axis=1).to_csv(name, index=False, **options)
    return name


def lines(X, separator=",", head=("id", *NM), first=IDS):
    rows = [head, *([name, *row] for name, row in zip(first, X, strict=True))]
    return [separator.join(map(str, row)) for row in rows]


def read(rows, name="t.csv", **options):
    Path(name).write_text("\n".join(rows) + "\n", "utf-8")
    return read_table(name, **options)
