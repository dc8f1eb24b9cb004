"""Which columns of a table are bands."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_files import (
    BODY,
    IDS,
    NM,
    assert_clean,
    table_of,
    write,
)

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import read_table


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


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("others", [[2023], [2021, 2022, 2024], range(2012, 2024), [280], [1500]])
@pytest.mark.parametrize("prefix", ["", "X"])
def test_a_number_beside_the_spectra_is_no_band(X, side, others, prefix):
    names = [f"{prefix}{nm}" for nm in NM]
    write(X, names, **{side: {f"{prefix}{other}": np.arange(12) / 4 for other in others}})
    with pytest.raises(ValueError, match=f"stands apart.*`band_columns='{names[0]}:{names[-1]}'`"):
        read_table("t.csv")
    table = read_table("t.csv", band_columns=f"{names[0]}:{names[-1]}")
    assert_array_equal(table.spectra, X)
    assert_array_equal(table.bands.wavelengths, NM)
    assert table.traits([f"{prefix}{others[0]}"]).iloc[3, 0] == 0.75


@pytest.mark.parametrize("names", [[475, 560, 668, 717, 840], range(1981, 2021), range(80, 120)])
def test_a_year_beside_other_axes(X, names):
    write(X[:, : len(names)], names, after={2023: range(12)})
    with pytest.raises(ValueError, match="column 2023 is named like a wavelength"):
        read_table("t.csv")


@pytest.mark.parametrize(
    ("names", "other"),
    [([f"X{nm}" for nm in NM], "X1"), (NM, "1"), (NM, "15"), (NM / 1000, "2023")],
)
@pytest.mark.parametrize("side", ["before", "after"])
def test_a_number_of_another_size_is_an_ordinary_column(X, names, other, side):
    table = read_table(write(X, names, **{side: {other: range(12)}}))
    assert_allclose(table.bands.wavelengths, NM)
    assert list(table.columns) == [other]


@pytest.mark.parametrize(
    "nm",
    [
        [350, 351, *range(378, 1000)],
        [*range(400, 2415), 2418, 2430],
        [*range(400, 690, 10), *range(665, 1000, 10)],
        [443, 490, 560, 665, 705, 740, 783, 842, 865, 945, 1375, 1610, 2190],
        [645, 858, 469, 555, 1240, 1640, 2130],
        [*range(1500, 1790, 10), *range(1960, 2060, 10)],
        np.rint(np.arange(400, 500, 1.4)),
    ],
)
def test_real_gaps_and_overlaps_are_no_strays(nm):
    values = np.random.default_rng(0).random((3, len(nm)))
    assert_array_equal(read_table(write(values, [f"R{n:g}" for n in nm])).bands.wavelengths, nm)


@pytest.mark.parametrize(("form", "first"), [("V{}", 1), ("wl{}", 1), ("{}", 2), ("att_{}", 5)])
def test_bands_that_are_counted(X, form, first):
    names = [form.format(first + i) for i in range(len(NM))]
    beside = {"N": 1.5, "rep1": range(12), "rep2": 2, "yield_2019": 3, "yield_2020": 4}
    table = read_table(write(X, names, beside))
    assert_array_equal(table.spectra, X)
    assert table.bands.wavelengths is None
    assert list(table.columns) == list(beside)


@pytest.mark.parametrize("form", ["scan_visnir.{}_ref", "{}_mean", "R{} (%)", "nm_{}", "S2_{}"])
def test_words_around_a_wavelength(X, form):
    table = read_table(write(X, [form.format(nm) for nm in NM], {"clay.tot_usda.a334_w.pct": IDS}))
    assert_array_equal(table.bands.wavelengths, NM)


def test_band_columns_chooses_a_set(run, X):
    names = [f"S2_{nm}_{part}" for nm in NM for part in ("mean", "sd")]
    write(np.dstack([X, X / 10]).reshape(12, -1), names, {"id": IDS})
    assert "--band-columns" in run("info t.csv", fails=True)
    assert "600–990 nm" in run("info t.csv --band-columns *_mean")
    assert_array_equal(read_table("t.csv", band_columns="*_mean").spectra, X)
    write(np.hstack([X, X]), [f"{kind}{nm}" for kind in "RT" for nm in NM])
    assert "like 'R600' and 'T600'" in run("info t.csv", fails=True)
    assert "12, of which" in run("info t.csv --band-columns T600:T700 --band-columns T900")
    table = read_table("t.csv", band_columns=["T600:T620", "t900"])
    assert table.bands.wavelengths.tolist() == [600, 610, 620, 900]
    with pytest.raises(ValueError, match="no row with the columns T600:T5"):
        read_table("t.csv", band_columns="T600:T5")


def test_bands_with_any_names_and_a_frame(X):
    frame = pd.DataFrame(X[:, :3], columns=["red", "edge", "nir"]).assign(N=X[:, 8])
    options = {"band_columns": "red:nir", "wavelengths": [660, 720, 800]}
    model = from_table(read_table(frame, **options), "N").fit()
    result = skhsi.predict_table(model, frame, **options)
    assert list(result)[:2] == ["N_measured", "N"]
    assert_allclose(result.N, model.predict(X[:, :3]))


@pytest.mark.parametrize("n_second", [2, 3, 16, 100])
def test_the_bands_of_a_second_camera_are_not_dropped(n_second):
    nm = np.arange(400, 2500, 10)
    names = [f"{'VNIR' if i < len(nm) - n_second else 'SWIR'}_{w}" for i, w in enumerate(nm)]
    values = np.random.default_rng(0).random((3, len(nm)))
    with pytest.raises(ValueError, match=r"Two sets of columns.*`band_columns`"):
        read_table(write(values, names))
    for both in "VNIR_400:SWIR_2490", ["VNIR_*", "SWIR_*"]:
        table = read_table("t.csv", band_columns=both)
        assert_allclose(table.spectra, values)
        assert_array_equal(table.bands.wavelengths, nm)


def test_traits_named_like_bands_are_named(X, caplog):
    traits = {"NDVI705": 1, "NDVI750": 2, "D1000": 3, "D2000": 4, "D4000": range(12)}
    assert list(read_table(write(X, before=traits)).columns) == list(traits)
    assert "D1000, D2000, D4000, NDVI705, NDVI750 are not taken as bands" in caplog.text
