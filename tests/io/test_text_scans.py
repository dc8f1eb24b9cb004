"""One scan in a text file, and the tables that resemble one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skhsi.io import is_table, read_table

NM = np.arange(170.5, 570, 10)
Y = (1500 + 400 * np.sin(NM / 50)).round(2)


def rows(separator="\t", x=NM, y=Y):
    return "".join(f"{a:g}{separator}{b:g}\n" for a, b in zip(x, y, strict=True))


def read(text, name="scan.txt", **options):
    Path(name).write_text(text, options.get("encoding", "utf-8"))
    return read_table(name, **options)


@pytest.mark.parametrize(
    "above",
    [
        "",
        "\ufeff",
        "Wavelength\tCounts\n",
        "x,y\n",
        '# Sample: leaf, 5" long; "torn\n# 1 2\n\n',
        "Sample,leaf\nPixels,40\n",
        "Wavelength Range: VSWIR\nNumber of X Values: 40\n",
        "Setting 1 of many, with a value\n" * 300 + ">>>>>Begin Spectral Data<<<<<\n",
    ],
)
@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";", "   "])
@pytest.mark.parametrize("below", ["", "\n>>>>>End Spectral Data<<<<<\nPeaks\n300,2\n"])
def test_two_columns_under_any_preamble(above, separator, below):
    table = read(above + rows(separator) + below)
    assert_array_equal(table.spectra, [Y])
    assert_array_equal(table.bands.wavelengths, NM)
    assert list(table.column("name")) == ["scan"]


@pytest.mark.parametrize("name", ["a.dpt", "a.csv", "a.asc", "a.001"])
def test_endings_decimal_commas_and_encodings(name):
    assert_array_equal(read(rows(";").replace(".", ","), name).spectra, [Y])
    assert is_table(name)
    assert_array_equal(read(rows(), name, encoding="utf-16").spectra, [Y])


@pytest.mark.parametrize(
    ("above", "x", "options", "expected", "unit"),
    [
        ("X Units: Wavelength (micrometers)\n", NM[::-1] / 50, {}, 20 * NM[::-1], "um"),
        ("X Units: Wavelength (micrometers)\n", NM / 2, {}, 500 * NM, "um"),
        ("", NM / 100, {"unit": "um"}, 10 * NM, "um"),
        ("Wavelength (nm)\tA\n", NM - 100, {}, NM - 100, "nm"),
        ("Wavenumber\tA\n", 10 * NM, {}, 1e6 / NM, "cm-1"),
        ("", 10 * NM, {}, 10 * NM, "unknown"),
        ("", 10 * NM, {"unit": "cm-1"}, 1e6 / NM, "cm-1"),
        ("XAxis mode: Raman Shifts\n", NM - 200, {}, NM - 200, "raman"),
    ],
)
def test_units(above, x, options, expected, unit):
    bands = read(above + rows(x=x), **options).bands
    assert_allclose(bands.wavelengths, expected)
    assert bands.unit == unit


@pytest.mark.parametrize(
    ("columns", "expected", "quantity"),
    [
        (["Sample", "Dark", "Reference", "Reflectance [%]"], Y / 40, "reflectance"),
        (["Dark", "Ref", "Sample"], (Y - 100) / 4000, "sample over reference"),
        (["Sample", "Dark"], Y - 100, "counts"),
    ],
)
def test_named_columns_are_one_scan(columns, expected, quantity):
    known = {"Sample": Y, "Dark": 100, "Ref": 4100, "Reference": 4100, "Reflectance [%]": Y / 40}
    table = read(
        pd.DataFrame({"Wave": NM} | known)[["Wave", *columns]].to_csv(sep=";", index=False)
    )
    assert_allclose(table.spectra, [expected])
    assert table.quantity == quantity


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (rows().replace("\n300.5", "\nError\n300.5"), "'Error' does not hold 2 numbers"),
        ("160.5\t#DIV/0!\n" + rows(), "at 160.5: '#DIV/0!' is not a number"),
        (rows() + "570", "'570' does not hold 2 numbers"),
        ("Number of X Values: 50\n" + rows(), "40 of its 50 values"),
        (rows() + "Second scan\n" + rows(), "'Second scan' does not hold"),
        (rows() + "57O.5\t1400", "'57O.5.*' does not hold"),
        (rows() * 2, "repeats its wavelengths"),
        ("400;1.234\n410;987\n420;1.500\n", "1.234 may be a decimal.*`decimal='.'`"),
    ],
)
def test_a_damaged_scan_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_row_numbers_deviations_and_doubled_tabs_are_no_scans():
    frame = pd.DataFrame({"Wavelength": NM, "Reflectance": Y})
    for text in (
        frame.to_csv(),
        frame.assign(StdDev=Y / 9).to_csv(index=False),
        "#Wave\t\t#Intensity\n" + rows(),
        "#Wave\t\t#Intensity\n" + rows("\t\t"),
    ):
        table = read(text)
        assert (table.spectra.tolist(), list(table.column("name"))) == ([list(Y)], ["scan"])


def test_spaces_between_thousands():
    table = read("990;9 000,5\n1 000;12 000,5\n1\u202f010;3,5\n")
    assert table.spectra.tolist() == [[9000.5, 12000.5, 3.5]]
    assert table.bands.wavelengths.tolist() == [990, 1000, 1010]


def test_a_gap_and_fill():
    table = read("400,1\n410,NaN\n420,3\n430,4\n440,\n450,-1.23e34\n")
    assert_array_equal(table.spectra, [[1, np.nan, 3, 4, np.nan, np.nan]])


def test_tables_of_two_or_three_columns_stay_tables():
    values = rows(",", np.linspace(0.1, 0.5, 40))
    for header in "500,510\n", "R500,R510\n":
        assert read(header + values).spectra.shape == (40, 2)
    assert read("nm,a,b\n400,1,\n410,2,\n420,3,\n430,5,6\n").spectra.shape == (2, 4)
    assert list(read("nm,leaf7\n" + rows(","), bands_in="rows").column("name")) == ["leaf7"]
    with pytest.raises(ValueError, match="no row that names wavelengths"):
        read("sample_id,N\n" + rows(",", range(501, 541)))


def test_a_folder_or_list_is_a_table_named_after_its_files(run, caplog):
    Path("scans").mkdir()
    files = [Path(f"scans/leaf{number}.txt") for number in (1, 2, 10)]
    for number, file in enumerate(files):
        file.write_text(f"Integration Time (usec): {10 + number}\n" + rows(y=Y + number))
    Path("scans/lab.csv").write_text("id,N\n" + rows(",", range(101, 141)))
    Path("scans/notes.txt").write_text("Taken at noon")
    for source in "scans", files:
        table = read_table(source)
        assert_allclose(table.spectra, [Y, Y + 1, Y + 2])
        assert list(table.column("name")) == ["leaf1", "leaf2", "leaf10"]
    assert "scans: lab.csv, notes.txt." in caplog.text
    assert "not comparable: Integration Time (usec): 10, " in caplog.text
    assert "3 samples" in run("info scans")


def test_percent_and_fractions_are_not_mixed():
    Path("a.txt").write_text("nm\tReflectance (%)\n" + rows())
    Path("b.txt").write_text("nm\tReflectance\n" + rows())
    with pytest.raises(ValueError, match=r"reflectance in %, unlike b\.txt"):
        read_table(["a.txt", "b.txt"])


def test_exports_beside_their_originals_are_left_out():
    Path("a.sig").write_text("data=\n" + "".join(f"{nm} 2 1 {nm / 10}\n" for nm in NM))
    Path("a.txt").write_text(rows())
    assert read_table(".").files == [Path("a.sig")]


@pytest.mark.parametrize(
    ("name", "layout", "quantity", "scale"),
    [
        ("ecostress_b.spectrum.txt", {"skip_header": 21}, "reflectance", 100),
        ("avasoft8.txt", {"skip_header": 8, "delimiter": ";"}, "reflectance", 100),
        ("OOusb4000.txt", {"skip_header": 17, "skip_footer": 1}, None, None),
        ("OceanView.txt", {"skip_header": 16}, None, None),
        ("RS-1.dpt", {"delimiter": ","}, None, None),
    ],
)
def test_real_exports(shared_data, name, layout, quantity, scale):
    path = shared_data / "instruments" / "text" / name
    table, (x, *_, y) = read_table(path), np.genfromtxt(path, **layout).T
    assert_array_equal(table.spectra, [y])
    assert_allclose(table.bands.wavelengths, x * (1000 if x[0] < 1 else 1))
    assert (table.quantity, table.bands.reflectance_scale) == (quantity, scale)
