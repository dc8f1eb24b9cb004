"""Bands along the header, down a column, or in a long table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    IDS,
    NM,
    lines,
    read,
)

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import read_table


def test_a_row_of_text_is_named_and_can_be_skipped(X):
    head, *body = lines(X)
    rows = [head, "-" + ",%" * 40, *body]
    with pytest.raises(ValueError, match=r"line 2, column 600.*`skip_rows`"):
        read(rows)
    assert_array_equal(read(rows, skip_rows=[2]).spectra, X)


def test_remarks_beside_scans_that_run_down(caplog):
    table = read(["nm,a,remarks,b", "500,1,checked,2", "510,3,,5"])
    assert table.spectra.tolist() == [[1, 3], [2, 5]]
    assert "no number: remarks" in caplog.text


def test_text_that_numpy_saves(X):
    for separator in " ,":
        np.savetxt("t.dat", X, delimiter=separator, header=separator.join(map(str, NM)))
        assert_array_equal(read_table("t.dat").spectra, X)
    np.savetxt("t.dat", np.column_stack([NM, X.T]), "%12.5f")
    with pytest.raises(ValueError, match="`header_row=0`"):
        read_table("t.dat")
    assert_array_equal(read_table("t.dat", header_row=0).spectra, X)


def test_scans_without_a_header_are_not_taken_for_bands():
    counts = np.column_stack([NM, *(1500 + 10 * i + NM for i in range(4))])
    np.savetxt("t.csv", counts, "%g", ",", header="Exported counts", comments="")
    pd.DataFrame(counts[:, :2]).to_excel("t.xlsx", header=False, index=False)
    for name, n_scans in ("t.csv", 4), ("t.xlsx", 1):
        with pytest.raises(ValueError, match="`header_row=0`"):
            read_table(name)
        assert_array_equal(read_table(name, header_row=0).spectra, counts.T[1 : 1 + n_scans])


@pytest.mark.parametrize("heading", ["Wavelength", "", "x"])
def test_an_axis_may_start_below_180_nm(X, heading):
    frame = pd.DataFrame(X, list("abcdefghijkl"), pd.Index(NM - 430, name=heading))
    frame.T.to_csv("down.csv")
    frame.rename(columns="X{}".format).assign(X1=1).to_csv("across.csv")
    for name in "down.csv", "across.csv":
        assert_array_equal(read_table(name).bands.wavelengths, NM - 430)


def test_a_column_of_the_lasers_wavelength_is_no_axis(X):
    frame = pd.DataFrame(X, columns=NM).assign(id=IDS)
    frame.insert(0, "Wavelength", 785)
    frame.to_csv("t.csv", index=False)
    assert_array_equal(read_table("t.csv").spectra, X)


@pytest.fixture
def long(X):
    wide = pd.DataFrame(X, columns=NM).assign(sample=range(101, 113), N=np.arange(12) / 4)
    return wide.melt(
        ["sample", "N"], var_name="wavelength", value_name="reflectance"
    ).infer_objects()


def by_sample(frame):
    return frame.sort_values(["sample", "wavelength"])


LONG_FORMS = {
    "by wavelength": lambda f: f,
    "by sample": by_sample,
    "shuffled": lambda f: f.sample(frac=1, random_state=0),
    "axis first": lambda f: by_sample(f).iloc[:, [2, 3, 0, 1]],
    "any name": lambda f: f.rename(columns={"reflectance": "R", "wavelength": "nm"}),
    "melted": lambda f: f.rename(columns={"reflectance": "value", "wavelength": "variable"}),
    "microns": lambda f: f.assign(wavelength=f.wavelength / 1000),
    "labels": lambda f: by_sample(f).assign(wavelength=lambda f: "X" + f.wavelength.astype(str)),
    "band numbers": lambda f: f.assign(band=f.wavelength // 10, unit="%"),
    "deviations": lambda f: f.assign(sd=f.reflectance / 7),
    "trait once": lambda f: f.assign(N=f.N.where(f.wavelength == 600)),
}


@pytest.mark.parametrize("form", LONG_FORMS)
@pytest.mark.parametrize("saved", ["csv", "semicolons", "parquet", "pandas", "polars"])
def test_a_long_table(X, long, form, saved):
    frame = LONG_FORMS[form](long)
    frame.to_csv("csv")
    frame.to_csv("semicolons", sep=";", decimal=",", index=False)
    frame.to_parquet("t.parquet")
    sources = {"parquet": "t.parquet", "pandas": frame, "polars": pl.from_pandas(frame)}
    table = read_table(sources.get(saved, saved))
    order = np.argsort(table.column("sample").to_numpy())
    assert_array_equal(table.spectra[order], X)
    assert_array_equal(table.bands.wavelengths, NM)
    assert_array_equal(table.traits(["N"]).N.iloc[order], np.arange(12) / 4)


def test_a_long_table_of_one_scan_with_gaps_or_with_replicates(X, long):
    assert_array_equal(read_table(long[long["sample"] == 101]).spectra, X[:1])
    assert_array_equal(read_table(long[::-1]).spectra, X[::-1, ::-1])
    gappy = read_table(long.drop(index=13)).spectra
    assert np.argwhere(np.isnan(gappy)).tolist() == [[1, 1]]
    assert_array_equal(read_table(pd.concat([by_sample(long)] * 2)).spectra, [*X, *X])


def test_a_doubtful_long_table_is_refused(X, long):
    both = long.assign(transmittance=1 - long.reflectance)
    with pytest.raises(ValueError, match="`band_columns='reflectance'`"):
        read_table(both)
    assert_array_equal(read_table(both, band_columns="transmittance").spectra, 1 - X)
    for faulty in (
        long.assign(N=long.N.mask(long.index == 30, 9.5)),
        long.assign(wavelength=long.wavelength + long.N / 10).sort_values(["N", "wavelength"]),
        pd.concat([long, long]).sample(frac=1, random_state=0),
    ):
        with pytest.raises(ValueError, match="lacks most wavelengths, or repeats some"):
            read_table(faulty)


def test_a_long_frame_gets_a_prediction_for_each_scan(X, long):
    model = from_table(long, "N").fit()
    for frame in by_sample(long), pl.from_pandas(long):
        result = skhsi.predict_table(model, frame)
        assert list(result["sample"].astype(int)) == list(range(101, 113))
        np.testing.assert_allclose(result.N, model.predict(X))


@pytest.mark.parametrize("corner", ["Wavelength", "Wavelength (nm)", "name"])
@pytest.mark.parametrize("form", ["{}", "X{}", "refl.{}"])
def test_numbered_samples_under_a_heading_are_no_axis(X, corner, form):
    rows = lines(X, head=[corner, *map(form.format, NM)], first=range(1, 13))
    assert_array_equal(read(rows).spectra, X)


@pytest.mark.parametrize("corner", ["", "sample", "band", "Wavelength", "nm"])
@pytest.mark.parametrize("label", ["{}", "X{}"])
@pytest.mark.parametrize(
    "names",
    [list("abcdefghijkl"), range(12), range(101, 113), range(1001, 1013), IDS],
    ids=lambda names: str(names[0]),
)
def test_a_transposed_table_is_read_rightly_or_asks(leaves, corner, label, names):
    X, traits = leaves(12, NM)
    X *= np.random.default_rng(0).uniform(0.8, 1.2, (12, 1))
    bands = pd.DataFrame(X.round(5), columns=list(map(label.format, NM)))
    table = pd.concat([traits.round(2).assign(species="oak"), bands], axis=1).set_axis(names)
    table.T.to_csv("t.csv", index_label=corner)
    try:
        found, message = read_table("t.csv"), None
    except ValueError as error:
        found, message = read_table("t.csv", bands_in="rows"), str(error)
    may_be_bands = names[0] != "a" and corner not in ("Wavelength", "nm")
    assert message is None or (may_be_bands and "`bands_in='rows'`" in message)
    assert_array_equal(found.spectra, bands)
    assert_array_equal(found.bands.wavelengths, NM)
    assert_array_equal(found.traits(["N", "LMA"]), traits.round(2))
    assert list(found.column("name")) == list(map(str, names))


def test_evenly_spaced_numbers_are_no_identifiers_even_if_the_spectra_are_rough():
    X = np.random.default_rng(0).random((6, 8)).round(3)
    pd.DataFrame(X, list("abcdef"), NM[:8]).T.to_csv("t.csv", index_label="sample")
    assert_array_equal(read_table("t.csv").spectra, X)
    pd.DataFrame(X, range(201, 207), NM[:8]).T.to_csv("t.csv", index_label="sample")
    with pytest.raises(ValueError, match="`bands_in='rows'`"):
        read_table("t.csv")


def test_a_sorted_trait_does_not_turn_a_table_round(leaves):
    X = leaves(30, NM)[0].round(5)
    table = pd.DataFrame(X, columns=NM).assign(day=np.arange(30) * 10)
    table.set_axis([f"leaf{201 + i}" for i in range(30)]).to_csv("t.csv", index_label="sample")
    assert_array_equal(read_table("t.csv").spectra, X)


def test_a_trait_under_the_wavelengths_is_named(X):
    pd.DataFrame(X, IDS, NM).assign(N=2.5).T.to_csv("t.csv", index_label="nm")
    with pytest.raises(ValueError, match=r"line 42 .*'N' is not a wavelength.* move it above"):
        read_table("t.csv")
