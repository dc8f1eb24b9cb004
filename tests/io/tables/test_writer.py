"""Tables are written so that text stays text."""

import numpy as np
import openpyxl
import pandas as pd

from skhsi.io import read_sheet, write_table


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
