"""Data frames, fill, second headers, and the errors for a table that is ambiguous."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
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
    write,
)

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import read_table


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


@pytest.mark.parametrize(
    ("cell", "options"),
    [("-9999", {}), ("-1.23e34", {}), ("2e20", {}), ("Inf", {}), ("7", {"nodata": 7})],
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


@pytest.mark.parametrize(("name", "n_other"), [("ely_plsr_data", 7), ("nirsoil", 3)])
def test_real_tables_equal_pandas(shared_data, name, n_other):
    table, frame = read_table(shared_data / f"{name}.csv"), pd.read_csv(shared_data / f"{name}.csv")
    assert_allclose(table.spectra, frame.iloc[:, n_other:], rtol=1e-12)
    last = frame.columns[n_other - 1]
    assert_allclose(table.traits([last])[last], frame[last], rtol=1e-12)


@pytest.mark.parametrize(
    ("label", "row"),
    [
        ("Wavenumber", [f"{1e7 / nm:.2E}" for nm in NM]),
        ("id", (1e7 / NM).round(1)),
        ("other unit", NM / 1000),
        ("", (1e7 / 532 - 1e7 / NM).round(1)),
        ("band", range(1, 41)),
        ("FWHM (nm)", 9 + np.sin(NM).round(2)),
        ("", ["nm"] * 40),
    ],
)
def test_a_second_header_is_no_sample(X, label, row):
    head, *body = lines(X)
    table = read([head, ",".join(map(str, [label, *row])), *body])
    assert_array_equal(table.spectra, X)
    assert_array_equal(table.bands.wavelengths, NM)
    assert list(table.column("id")) == IDS


def test_wavelengths_under_a_count_of_the_bands(X):
    head, *body = lines(X, head=["id", *(f"Band {i + 1}" for i in range(40))])
    table = read([head, "," + ",".join(map(str, NM)), *body])
    assert_array_equal(table.spectra, X)
    assert_array_equal(table.bands.wavelengths, NM)


def test_a_frame_with_a_second_header_keeps_its_index(X):
    frame = pd.DataFrame([1e7 / NM, *X], ["cm-1", *IDS], NM).assign(N=[None, *X[:, 8]])
    result = skhsi.predict_table(from_table(frame, "N").fit(), frame)
    assert list(result.index) == IDS
    assert_array_equal(result.N_measured, X[:, 8])


def test_a_straight_spectrum_is_a_sample(X):
    assert len(read(["state,500,510", "NM,1,2", "AZ,4,3", "NM,7,9"]).spectra) == 3
    assert len(read(lines([np.linspace(0.1, 0.45, 40), *X[1:]])).spectra) == 12


def test_honey_has_two_headers(shared_data):
    path = shared_data / "instruments" / "Honey2021.csv"
    expected = pd.read_csv(path, sep=";", skiprows=[1], index_col=0)
    for table in read_table(path), read_table(path, header_row=2, unit="cm-1"):
        assert_allclose(table.spectra, expected)
        assert_allclose(table.bands.wavelengths, expected.columns.astype(float), rtol=5e-3)


@pytest.mark.parametrize(
    "line",
    ["info {}", "fit {} -t N -o m", "fit t.csv -t N --like {} -o m", "predict m {} -o p.csv"],
)
@pytest.mark.parametrize("name", ["x.mat", "x.dat", "x"])
def test_a_file_of_no_known_kind(run, X, line, name):
    skhsi.save(from_table(write(X, after={"N": X[:, 0]}), "N").fit(), "m")
    Path(name).write_bytes(bytes(range(256)))
    error = run(line.format(name), fails=True)
    assert all(kind in error for kind in ("no kind", "CSV", "Parquet", "GeoTIFF", "ENVI"))


def test_polars_frames_serve_as_scans_and_as_a_labs_sheet(X):
    scans = pl.DataFrame({"id": IDS} | {str(nm): X[:, i] for i, nm in enumerate(NM)})
    training = from_table(scans, "N", id="id", traits=pl.DataFrame({"id": IDS, "N": X[:, 8]}))
    assert_array_equal(training.X, X)
    assert_array_equal(training.y.N, X[:, 8])
    down = pl.DataFrame({"Wavelength": NM} | dict(zip(IDS, X, strict=True)))
    for options in {}, {"bands_in": "rows"}:
        assert_array_equal(read_table(down, **options).spectra, X)


def test_reading_leaves_a_frame_as_it_was(X):
    frame = pd.DataFrame(np.where(X[0, 0] == X, -9999, X), columns=NM)
    assert np.isnan(read_table(frame).spectra[0, 0])
    assert frame.iloc[0, 0] == -9999


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_large_table_takes_little_memory(name):
    values = np.random.default_rng(0).random((4000, 500)).round(4)
    frame = pd.DataFrame(values, columns=list(map(str, range(400, 900)))).assign(id="a, b")
    frame.iloc[3000, 7] = values[3000, 7] = np.nan
    frame.to_csv(name, index=False) if name == "t.csv" else frame.to_parquet(name)
    tracemalloc.start()
    table = read_table(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(table.spectra, values)
    assert table.place(3999) == "line 4001"
    assert peak < 4 * values.nbytes
