from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhsi.io import read_sheet, read_table, write_table

CLEAN = "id,N,500,500.5,501\n007,1.5,4.25,4.5,4.75\n=A1,,5.25,5.5,5.75\nNA,2,6.25,6.5,6.75\n"
SPECTRA = [[4.25, 4.5, 4.75], [5.25, 5.5, 5.75], [6.25, 6.5, 6.75]]
HEAD, *BODY = CLEAN.splitlines(keepends=True)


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


@pytest.mark.parametrize(
    ("form", "unit"),
    [(form, 1) for form in ["X{}", "Wave_{}", "WAVE {}", "{} nm", "{}nm", "R({} nm)", "X{}.nm"]]
    + [(form, 1000) for form in ["{}", "{} µm", "{} μm", "{}um", "X{}", "{} Micrometers"]],
)
def test_wavelengths_as_people_name_them(form, unit):
    names = ",".join(form.format(f"{value / unit:g}") for value in (500, 500.5, 501))
    assert_clean(table_of(f"id,N,{names}\n" + "".join(BODY)))


def test_traits_with_numbers_in_their_names_are_not_bands():
    table = table_of("BP50,D4052,N15,rep1,rep2,750,752\n1,2,3,4,5,6.5,7\n")
    assert list(table.columns) == ["BP50", "D4052", "N15", "rep1", "rep2"]


def test_numbered_bands_have_no_wavelengths():
    assert table_of("id,Band_1,Band_2,Band_3\na,1,2,3\n").bands.wavelengths is None


def test_a_repeated_wavelength_is_not_renamed():
    assert list(table_of("500,510,510,520\n1,2,3,4\n").bands.wavelengths) == [500, 510, 510, 520]


def test_an_empty_band_is_bad():
    assert list(table_of("500,510,520\n1,,3\n4,NA,6\n").bands.good) == [True, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row that names wavelengths"),
        (HEAD, "no rows of data"),
        ("id,red,green\na,812,977\nb,1033,870\n", "no row that names wavelengths"),
        (CLEAN.replace("5.5", "ca. 5.5"), r"line 3, column 500.5: 'ca. 5.5' is not a number"),
        (HEAD + ",g,%,%,%\n" + "".join(BODY), "line 2, column 500: '%'"),
        (HEAD + "".join(BODY).replace(".", ","), "line 2 has 9 cells"),
        (CLEAN.replace(",", ";").replace("5.5", "5,5"), "line 3, column 500.5: '5,5' is ambiguous"),
        ("500;510\n1.234;987\n", "1.234 may be a decimal.*`decimal="),
        ('500,510\n"1,234","2,500"\n', "1,234 may be a decimal"),
        (CLEAN + "Total,3.5,15.75,16.5,17.25\n", "line 5 is a total"),
        (CLEAN + ",3.5,15.75,16.5,17.25\n", "line 5 is a total"),
        (CLEAN + "Source: the lab\n", "line 5 ends after 1 of 5 cells"),
        (CLEAN[:-9], "line 4 ends after 4 of 5 cells"),
        ("id,X500,X51O,X520\na,1,2,3\n", "column 3 stands among the spectra"),
        ("id,X500,X510,\na,1,2,3\n", "column 4 stands among the spectra"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        ("R500,R510,T500,T510\n1,2,3,4\n", "Two sets of columns"),
        ("2019,id,N,500,510,520,530\n1,a,1,2,3,4,5\n", "column 2019 is named like a wavelength"),
    ],
)
def test_ambiguity_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        table_of(text)


@pytest.mark.parametrize("cell", ["<0.01", "-9999"])
def test_a_lab_value_that_is_no_number_is_named(cell):
    with pytest.raises(ValueError, match=f"line 2, column N: '{cell}'"):
        table_of(CLEAN.replace("1.5", cell)).traits(["N"])


@pytest.mark.parametrize(
    ("cell", "options"), [("-9999", {}), ("-1.23e34", {}), ("7", {"nodata": 7})]
)
def test_fill_in_a_spectrum_is_a_gap(cell, options):
    assert np.argwhere(
        np.isnan(table_of(CLEAN.replace("5.5", cell), **options).spectra)
    ).tolist() == [[1, 1]]


@pytest.mark.parametrize("labels", [["X500", "X500.5", "X501"], [500, 500.5, 501]])
@pytest.mark.parametrize("dtype", ["float32", "Float64", "object"])
def test_a_data_frame_reads_as_its_file(labels, dtype):
    frame = pd.DataFrame(SPECTRA, pd.Index(["007", "=A1", "NA"], name="id"), labels).astype(dtype)
    assert_clean(read_table(frame.assign(N=[1.5, None, 2])))
    assert_array_equal(read_table(frame.T, bands_in="rows").spectra, SPECTRA)


def test_text_among_a_data_frames_spectra_is_named():
    with pytest.raises(ValueError, match="row b, column 510: 'dark' is not a number"):
        read_table(pd.DataFrame({500: [1, 2], 510: [3, "dark"]}, list("ab")))


def test_options_settle_ambiguity():
    assert table_of("500;510\n1.234;987\n", decimal=".").spectra[0, 0] == 1.234
    with pytest.raises(ValueError, match="`encoding="):
        table_of(CLEAN, "utf-16")
    assert_clean(table_of(CLEAN, "utf-16", encoding="utf-16"))


def test_names_that_differ_only_by_case():
    table = table_of("n,N,Lma,LMA,500,510\n1,2,3,4,5,6\n")
    assert table.traits(["N", "n"]).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="2 columns named 'lma'"):
        table.column("lma")
    with pytest.raises(ValueError, match="'Corn' and 'corn' the same class"):
        table_of("crop,500,510\nCorn,1,2\ncorn,3,4\n").classes("crop")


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


def test_written_text_stays_text():
    texts = ["007", "=A1", "#N/A", "1e5", 'a,"b"\nc']
    table = pd.DataFrame({"=id": texts, "N": [1.5, np.nan, 3, 4, 5]})
    write_table(table, "p.xlsx")
    sheet = openpyxl.load_workbook("p.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(t, "s") for t in ["=id", *texts]]
    assert [c.value for c in sheet["B"]] == ["N", 1.5, None, 3, 4, 5]
    write_table(table, "p.csv")
    assert list(pd.read_csv("p.csv", dtype=str, keep_default_na=False)["=id"]) == texts


def test_a_csv_file_holds_no_call_and_reads_back_as_the_same_text():
    calls = ['=HYPERLINK("a"&B2)', "@SUM(A1)", "+SUM(A1)", "-1+prog|x!A0", "=[b.xlsx]S!A1"]
    names = ["=A1", "+N (high)", "-P(low)", "-1.5", "'t Veld", "oak (red)"]
    counts = pd.array([None, *range(10)], dtype="Int64")
    table = pd.DataFrame({"id": calls + names, "=NOW()": counts})
    write_table(table, "p.csv")
    plain = pd.read_csv("p.csv", dtype=str, keep_default_na=False)
    assert list(plain["id"]) == [f"'{text}" for text in calls] + names
    assert list(plain["'=NOW()"])[:3] == ["", "0", "1"]
    sheet = read_sheet("p.csv", "id")
    assert list(sheet.columns) == list(table)
    assert list(sheet.column("id")) == list(table["id"]) == calls + names


@pytest.mark.parametrize(("name", "n_other"), [("ely_plsr_data", 7), ("nirsoil", 3)])
def test_real_tables_equal_pandas(shared_data, name, n_other):
    table, frame = read_table(shared_data / f"{name}.csv"), pd.read_csv(shared_data / f"{name}.csv")
    assert_allclose(table.spectra, frame.iloc[:, n_other:], rtol=1e-12)
    last = frame.columns[n_other - 1]
    assert_allclose(table.traits([last])[last], frame[last], rtol=1e-12)
