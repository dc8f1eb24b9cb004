"""Which columns of a table are bands, and which rows are samples."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import is_table, open_scene, read_plots, read_sheet, read_table

NM = np.arange(600, 1000, 10)
IDS = [f"leaf{i}" for i in range(12)]


@pytest.fixture(scope="module")
def X(leaves):
    return leaves(12, NM)[0].round(5)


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


def test_header_row(run, X):
    rows = ["old," + ",".join(map(str, NM + 5)), *["# remark"] * 120, *lines(X)]
    assert_array_equal(read(rows, header_row=122).bands.wavelengths, NM)
    assert "12 samples" in run("info t.csv --header-row 122")
    table = read(lines(X)[1:], header_row=0, band_columns="2:41")
    assert_array_equal(table.spectra, X)
    assert (list(table.column("1")), table.place(0)) == (IDS, "line 1")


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


def test_a_row_of_text_is_named_and_can_be_skipped(X):
    head, *body = lines(X)
    rows = [head, "-" + ",%" * 40, *body]
    with pytest.raises(ValueError, match=r"line 2, column 600.*`skip_rows`"):
        read(rows)
    assert_array_equal(read(rows, skip_rows=[2]).spectra, X)


def test_honey_has_two_headers(shared_data):
    path = shared_data / "instruments" / "Honey2021.csv"
    expected = pd.read_csv(path, sep=";", skiprows=[1], index_col=0)
    for table in read_table(path), read_table(path, header_row=2, unit="cm-1"):
        assert_allclose(table.spectra, expected)
        assert_allclose(table.bands.wavelengths, expected.columns.astype(float), rtol=5e-3)


STATISTICS = {
    "mean": lambda X: [X.mean(0)],
    "whole column": lambda X: [X.sum(0) + NM],
    "sd": lambda X: [X.std(0, ddof=1)],
    "median": lambda X: [np.median(X, 0)],
    "many": lambda X: [X.min(0), X.max(0), X.sum(0), X.std(0), 100 * X.std(0, ddof=1) / X.mean(0)],
}


@pytest.mark.parametrize("kind", STATISTICS)
@pytest.mark.parametrize("form", ["%.17g", "%.4f", "%.3E"])
@pytest.mark.parametrize(("name", "on_top"), [("", False), ("Mittel", False), ("x", True)])
def test_statistics_are_told_by_their_numbers(X, kind, form, name, on_top):
    added = STATISTICS[kind](X)
    names = [name and f"{name}{i}" for i in range(len(added))]
    values, ids = ([*added, *X], names + IDS) if on_top else ([*X, *added], IDS + names)
    write(values, before={"id": ids}, float_format=form)
    places = [(2 if on_top else 14) + i for i in range(len(added))]
    with pytest.raises(ValueError, match=rf"line {places[0]} is a total or a mean") as error:
        read_table("t.csv")
    assert f"`skip_rows={places}`" in str(error.value)
    assert list(read_table("t.csv", skip_rows=places).column("id")) == IDS
    assert len(read_table("t.csv", skip_rows=[]).spectra) == len(ids)


def test_a_mean_under_each_group(run, X):
    groups = X.reshape(4, 3, -1)
    rows = np.hstack([groups, groups.mean(1, keepdims=True)]).reshape(16, -1)
    write(rows, before={"id": np.repeat(list("abcd"), 4)}, float_format="%.5f")
    error = run("info t.csv", fails=True)
    assert "--skip-rows 5,9,13,17" in error
    assert "--skip-rows none" in error
    assert "12 samples" in run("info t.csv --skip-rows 5,9,13,17")


def test_a_named_mean_amid_a_long_table(leaves):
    X = leaves(150, NM)[0]
    ids = [f"leaf{i}" for i in range(150)]
    write([*X[:70], X[:70].mean(0), *X[70:]], before={"id": [*ids[:70], "Avg", *ids[70:]]})
    with pytest.raises(ValueError, match=r"`skip_rows=\[72\]`"):
        read_table("t.csv")


def test_skipping_one_row_does_not_hide_a_mean(X):
    with pytest.raises(ValueError, match="line 15 is a total"):
        read(lines([X[0] * 0, *X, X.mean(0)], first=["dark", *IDS, "all"]), skip_rows=[2])


def test_remarks_beside_scans_that_run_down(caplog):
    table = read(["nm,a,remarks,b", "500,1,checked,2", "510,3,,5"])
    assert table.spectra.tolist() == [[1, 3], [2, 5]]
    assert "no number: remarks" in caplog.text


def test_a_mean_beside_scans_that_run_down(X):
    frame = pd.DataFrame([*X, X.mean(0)], [*IDS, "all"], pd.Index(NM, name="nm")).T
    frame.to_csv("t.csv")
    with pytest.raises(ValueError, match=r"column 14 is a total.*`skip_columns=\[14\]`"):
        read_table("t.csv")
    assert_array_equal(read_table("t.csv", skip_columns=[14]).spectra, X)


@pytest.mark.parametrize(
    "names", [["good", "poor", "average"] * 4, [*IDS[:11], "Total"], ["mean", *IDS[1:]]]
)
def test_a_word_alone_makes_no_summary(X, names):
    assert list(read(lines(X, first=names)).column("id")) == names


def test_copies_and_coarse_values_make_no_summary(X):
    parallel = np.outer([3.3, 1, 2.1, 5.7, 4.6, 1], X[0])
    for values in parallel, np.outer(range(1, 9), X[0]), np.tile(X, (3, 1)), X.round(2), X.round(1):
        assert len(read_table(write(values)).spectra) == len(values)


def test_the_centre_of_four_plots_is_a_plot():
    corners = "".join(f"p{x}{y},{500 + x},{900 + y}\n" for x in (0, 20) for y in (0, 20))
    Path("p.csv").write_text(f"id,x,y\n{corners}centre,510,910\n")
    assert len(read_plots("p.csv", crs=32616).geometry) == 5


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
    with pytest.raises(ValueError, match="line 3, column crop has a ditto mark"):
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


def test_text_that_numpy_saves(X):
    for separator in " ,":
        np.savetxt("t.dat", X, delimiter=separator, header=separator.join(map(str, NM)))
        assert_array_equal(read_table("t.dat").spectra, X)
    np.savetxt("t.dat", np.column_stack([NM, X.T]), "%12.5f")
    with pytest.raises(ValueError, match="`header_row=0`"):
        read_table("t.dat")
    assert_array_equal(read_table("t.dat", header_row=0).spectra, X)


def test_a_gap_between_spaces_is_refused():
    with pytest.raises(ValueError, match="line 3 ends after 4 of 5"):
        read(["id N 500 510 C", "a  1 2 3 4", "b    6 7 8"], "t.dat")


def test_envi_data_may_end_in_dat_too(envi):
    envi(np.full((2, 2, 3), 49, "u1"))
    Path("scene.img").rename("scene.dat")
    assert not is_table("scene.dat")
    open_scene("scene.dat").close()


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


def test_usgs_no_data():
    table = read(["id,N,500,510,520", "a,-1.23e34,1,-1.2300000e+034,3", "b,2,4,5,7"])
    assert_array_equal(table.spectra[0], [1, np.nan, 3])
    assert_array_equal(table.traits(["N"]).N, [np.nan, 2])
