"""The forms in which a table may be saved."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    BODY,
    CLEAN,
    HEAD,
    IDS,
    NM,
    SPECTRA,
    assert_clean,
    lines,
    read,
    table_of,
    workbook,
)

from skhsi.io import is_table, open_scene, read_sheet, read_table


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "".join(
            ",".join(f'"{c.replace(".", ",")}"' for c in r.split(",")) + "\n" for r in CLEAN.split()
        ),
        "Leaves, 2024\n\nRange,350\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace("\n", ",\n"),
        HEAD.swapcase() + "".join(BODY),
    ],
)
def test_forms_of_one_file_read_alike(text):
    assert_clean(table_of(text))


def test_workbook_with_a_title_typed_cells_and_a_formula():
    rows = [[7, 1.5, *SPECTRA[0]], ["=A1", None, *SPECTRA[1]], [], ["NA", 2, *SPECTRA[2]]]
    book = workbook([["Read me"]], [["Leaves"], [], ["id", "N", 500, 500.5, 501], *rows])
    book.worksheets[1]["A4"].number_format = "000"
    book.save("t.xlsx")
    assert_clean(read_table("t.xlsx"))


@pytest.mark.parametrize("cell", ["#DIV/0!", "=B1*2"])
def test_a_cell_without_a_result_is_not_a_gap(cell):
    workbook([["N", 500, 510], [cell, 1, 2]]).save("t.xlsx")
    with pytest.raises(ValueError, match="line 2, column N"):
        read_table("t.xlsx").traits(["N"])


def test_several_sheets_and_a_cut_off_workbook():
    workbook([[500, 510], [1, 2]], [[500, 510], [3, 4]]).save("t.xlsx")
    with pytest.raises(ValueError, match="`sheet`"):
        read_table("t.xlsx")
    assert read_table("t.xlsx", sheet="sheet1").spectra.tolist() == [[3, 4]]
    Path("t.xlsx").write_bytes(Path("t.xlsx").read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut off"):
        read_table("t.xlsx")


def test_a_table_past_the_limit_is_refused_unread():
    with open("t.csv", "wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(ValueError, match="limit for a table is 256 MB"):
        read_table("t.csv")


def test_header_row(run, X):
    rows = ["old," + ",".join(map(str, NM + 5)), *["# remark"] * 120, *lines(X)]
    assert_array_equal(read(rows, header_row=122).bands.wavelengths, NM)
    assert "12 samples" in run("info t.csv --header-row 122")
    table = read(lines(X)[1:], header_row=0, band_columns="2:41")
    assert_array_equal(table.spectra, X)
    assert (list(table.column("1")), table.place(0)) == (IDS, "line 1")


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("column", [0, 1, 41])
@pytest.mark.parametrize("marked", [(3, 4), (3, 9), (3,)])
def test_ditto_marks_swallow_no_rows(X, separator, column, marked):
    rows = [line.split(",") for line in lines(X)]
    for number, row in enumerate(rows):
        row.insert(column, '"' if number in marked else "note")
    with pytest.raises(ValueError, match="line 4 opens a quote"):
        read([separator.join(row) for row in rows])


def test_ditto_marks_in_one_row_and_as_a_class():
    with pytest.raises(ValueError, match="line 3 ends after 5 of 6"):
        read(["site,day,500,510,N,C", "a,1,2,3,4,5", '",",6,7,8,9'])
    with pytest.raises(ValueError, match="line 3, column crop: '\"' is a ditto mark"):
        read(["crop,500,510", "rye,1,2", '"""",3,4']).classes("crop")
    Path("lab.csv").write_text('id,N,note\na,1,ok\nb,2,"\nc,3,"\nd,4,ok\n')
    with pytest.raises(ValueError, match="line 3 opens a quote"):
        read_sheet("lab.csv", "id")


def test_a_note_of_several_lines_is_one_cell():
    table = read(["id,500,510,note", 'a,1,2,"torn, dry\nand old"', 'b,3,5,5" long'])
    assert list(table.column("note")) == ["torn, dry\nand old", '5" long']


def saved(X, name):
    frame = pd.DataFrame(X, pd.Index(IDS, name="id"), NM.astype(str))
    if name.endswith("parquet"):
        frame.to_parquet(name)
    else:
        frame.to_csv(name, sep=" " if "dat" in name else ",")
    return name


@pytest.mark.parametrize("name", ["t.csv.gz", "t.dat", "t.dat.gz", "t.parquet", "t.prn"])
def test_kinds_of_table(run, X, name):
    table = read_table(saved(X, name))
    assert_array_equal(table.spectra, X)
    assert list(table.column("id")) == list(read_sheet(name, "id").column("id")) == IDS
    assert "12 samples" in run(f"info {name}")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_a_cut_off_file_is_named(X, name):
    Path(name).write_bytes(Path(saved(X, name)).read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"{name} is cut off"):
        read_table(name)


def test_the_limit_holds_once_unpacked(monkeypatch):
    monkeypatch.setattr("skhsi.io._tables.cells.MAX_TABLE_BYTES", 5000)
    Path("t.csv.gz").write_bytes(gzip.compress(b"500,510\n" + b"1,2\n" * 2000))
    with pytest.raises(ValueError, match="too large"):
        read_table("t.csv.gz")


@pytest.mark.parametrize(
    ("separator", "quote", "decimal"),
    [(" ", '"', "."), (" ", "", "."), ("\t", "", "."), (",", '"', "."), (" ", '"', ",")],
)
@pytest.mark.parametrize("row_names", [range(1, 13), IDS])
def test_write_table_of_r(X, separator, quote, decimal, row_names):
    head = [f"{quote}{name}{quote}" for name in ["N", *(f"X{nm}" for nm in NM)]]
    values = np.char.replace(np.column_stack([np.arange(12) / 4, X]).astype(str), ".", decimal)
    rows = lines(values, separator, head, [f"{quote}{name}{quote}" for name in row_names])
    table = read(rows, "t.txt")
    assert_array_equal(table.spectra, X)
    assert_array_equal(table.traits(["N"]).N, np.arange(12) / 4)


def test_a_decimal_comma_is_not_taken_for_row_names():
    with pytest.raises(ValueError, match="line 2 has 5 cells"):
        read(["id,N,500,510", "1,1,5,20,30", "2,2,5,21,33"])


def test_a_gap_between_spaces_is_refused():
    with pytest.raises(ValueError, match="line 3 ends after 4 of 5"):
        read(["id N 500 510 C", "a  1 2 3 4", "b    6 7 8"], "t.dat")


def test_envi_data_may_end_in_dat_too(envi):
    envi(np.full((2, 2, 3), 49, "u1"))
    Path("scene.img").rename("scene.dat")
    assert not is_table("scene.dat")
    open_scene("scene.dat").close()


def test_an_irregular_row_far_down_keeps_its_line(monkeypatch, X):
    monkeypatch.setattr("skhsi.io._tables.cells._BLOCK_CHARACTERS", 1000)
    rows = lines(X, first=[*IDS[:7], '"two\nlines"', *IDS[8:]])
    table = read([*rows[:3], "", *rows[3:]])
    assert_array_equal(table.spectra, X)
    assert list(table.columns.index) == [2, 3, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15]
    with pytest.raises(ValueError, match="line 15 ends after 40 of 41"):
        read([*rows, rows[1].rpartition(",")[0]])
