"""Scans and lab values in separate files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skhsi
from skhsi.campaigns import evaluate, from_table, suggest
from skhsi.io import open_scene, read_table

NM = np.arange(600, 1000, 20)
SCANS = "sample,500,510\n007,1,2\nb,5,5\n007,3,6\nc,7,8\nd,9,9\nspare,1,1\n"
LAB = "sample,N\nd,4\nc,3.25\nlost,9\nb,2\n007,1.5\n"
DOWN = "Wavelength (nm),S101,S102,S101\n500,1.5,2,3\n510,4,5.25,6\n520,7,8,9\n"


def joined(lab=LAB, scans=SCANS, **options):
    Path("scans.csv").write_text(scans)
    Path("lab.csv").write_text(lab)
    return from_table("scans.csv", "N", traits="lab.csv", id="sample", **options)


@pytest.fixture
def campaign(leaves):
    """Three scans of each of 24 leaves from three sites. ``luck`` is a trait that is pure noise."""
    X, lab = leaves(24, NM)
    rng = np.random.default_rng(1)
    lab = lab.assign(luck=rng.normal(size=24), site=list("abc") * 8)
    lab.insert(0, "sample", [f"leaf{i}" for i in range(24)])
    X = np.repeat(X + rng.normal(0, 3e-3, X.shape), 3, axis=0) + rng.normal(0, 1e-4, (72, len(NM)))
    scans = pd.DataFrame(X, columns=NM).assign(sample=np.repeat(lab["sample"].to_numpy(), 3))
    scans.sample(frac=1, random_state=0).to_csv("scans.csv", index=False)
    lab.to_excel("lab.xlsx", index=False)
    return scans, lab


@pytest.mark.parametrize(
    "lab",
    [
        LAB,
        "\ufeff" + LAB.replace("\n", "\r\n"),
        LAB.replace(",", ";").replace(".", ","),
        LAB.replace(",", "\t"),
        "Results, May\n\n" + LAB.replace("\n", "\n\n"),
        LAB.upper(),
        LAB.replace("007", "7"),
        LAB + "b,2.0\nc,\n",
    ],
)
def test_join_averages_and_lists_what_has_no_partner(lab, caplog):
    training = joined(lab)
    assert list(training.ids) == ["007", "b", "c", "d"]
    assert_array_equal(training.X, [[2, 4], [5, 5], [7, 8], [9, 9]])
    assert list(training.y.N) == [1.5, 2, 3.25, 4]
    assert "not in lab.csv (1): spare" in caplog.text
    assert "not in scans.csv (1): lost" in caplog.text.lower()


def test_identifiers_that_differ_by_zeros_stay_apart_where_both_exist():
    training = joined(LAB.replace("007", "7"), SCANS.replace("spare", "7"))
    assert training.X[list(training.ids).index("7")].tolist() == [1, 1]
    assert "007" not in training.ids


@pytest.mark.parametrize(
    ("lab", "message"),
    [
        (LAB + "b,2.5\n", r"conflicting values of N for 'b': 2 \(line 5\), 2.5 \(line 7\)"),
        (LAB.replace("3.25", "<LOD"), "lab.csv, line 3, column N: '<LOD'"),
        ("sample,N\nb,<1\nc,<2\n", "N has 0 measured values; a fit needs three"),
        ("sample,N\nb,1.5 mg\nc,2.5 mg\n", "line 2, column N: '1.5 mg'"),
        ("sample;N\nb;1.234\nc;987\n", "lab.csv: 1.234 may be.*`decimal='.'`"),
        (LAB.replace("sample", "id"), "no column 'sample', only: id, N"),
        ("sample,N\nx,1\ny,2\n", "No identifier of scans.csv"),
        (LAB + "B,7\n", "'b' and 'B'"),
        (LAB + "b.,7\n", "'b' and 'b.'"),
        (LAB + "e\n", "line 7 ends after"),
    ],
)
def test_a_doubtful_lab_sheet_is_refused(lab, message):
    with pytest.raises(ValueError, match=message):
        joined(lab)


def test_an_accent_joins_however_it_is_composed():
    assert "é" in joined(LAB.replace("b,", "e\u0301,"), SCANS.replace("b,", "é,")).ids


def test_a_pattern_finds_the_identifier_in_a_scan_name():
    scans = "sample,500,510\nb_1,1,2\nb_2,3,4\nc_1,5,6\nd_1,7,8\n"
    assert joined(scans=scans, id_pattern="(.*)_").X.tolist() == [[2, 3], [5, 6], [7, 8]]


@pytest.mark.parametrize(
    "text",
    [
        DOWN,
        "Export of 3 scans\n\n" + DOWN.replace(",", ";").replace(".", ","),
        DOWN.replace("Wavelength (nm)", ""),
        DOWN.replace("\n5", "\n0.5"),
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(DOWN.splitlines())),
        "".join("{1},{0},{2},{3}\n".format(*line.split(",")) for line in DOWN.splitlines()),
        DOWN.replace("\n500", "\nspecies,oak,ash,oak\n500"),
    ],
)
def test_wavelengths_down_the_rows(text):
    Path("t.csv").write_text(text)
    table = read_table("t.csv")
    assert_allclose(table.bands.wavelengths, [500, 510, 520])
    assert table.spectra.tolist() == [[1.5, 4, 7], [2, 5.25, 8], [3, 6, 9]]
    assert list(table.identifiers("sample")) == ["S101", "S102", "S101"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DOWN.replace("5.25", "<0.01"), "line 3, column S102: '<0.01'"),
        (DOWN + "53O,1,2,3\n", "line 5 stands among the spectra"),
        (DOWN.split("\n", 1)[1], "no header to name the scans"),
        (DOWN[:-3], "line 4 ends after"),
        (DOWN.replace("S102", "wavelength"), "column 3 must be a scan"),
        (DOWN.replace("S101,S102,S101", "701,702,703"), "`bands_in="),
    ],
)
def test_a_doubtful_transposed_table_is_refused(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_table("t.csv")


def test_numbered_samples_are_not_wavelengths():
    Path("t.csv").write_text("id,700,710\n501,1,2\n502,3,4\n503,5,6\n")
    assert list(read_table("t.csv").bands.wavelengths) == [700, 710]
    assert list(read_table("t.csv", bands_in="rows").bands.wavelengths) == [501, 502, 503]


@pytest.mark.parametrize("name", ["lib.sli", "lib.hdr"])
def test_an_envi_spectral_library(name, envi):
    stored = np.array([[100, 200, 300], [400, -1, 600]], "i2")
    entries = {"wavelength": [0.5, 0.6, 0.7], "bbl": [1, 1, 0], "data_ignore_value": -1}
    entries |= {"file_type": "ENVI Spectral Library", "reflectance_scale_factor": 1000}
    envi(stored[:, :, None], "lib", order=">", spectra_names=["007", "oak 2"], **entries)
    Path("lib.img").rename("lib.sli")
    table = read_table(name)
    assert_allclose(table.spectra, [[0.1, 0.2, 0.3], [0.4, np.nan, 0.6]])
    assert (list(table.bands.wavelengths), list(table.bands.good)) == ([500, 600, 700], [1, 1, 0])
    assert list(table.identifiers("sample")) == ["007", "oak 2"]
    with pytest.raises(ValueError, match="spectral library, not an image"):
        open_scene(name)
    Path("lib.hdr").write_text(Path("lib.hdr").read_text().replace("oak 2", "oak, 2"))
    with pytest.raises(ValueError, match="3 spectra names for 2"):
        read_table(name)


@pytest.mark.parametrize(
    ("values", "option", "are_classes"),
    [
        ([10, 20, 10, 20, 30, 30], None, True),
        ([1, 2, 3, 4, 5, 6], None, True),
        ([12, 20, 31, 20, 47, 58], None, False),
        ([1.5, 2, 1.5, 2, 2, 2], None, False),
        ([10, 20, 10, 20, 30, 30], False, False),
        ([12, 20, 31, 20, 47, 58], True, True),
    ],
)
def test_the_rule_for_a_numeric_target(values, option, are_classes):
    pd.DataFrame({"y": values, 500: range(1, 7), 510: 2}).to_csv("t.csv", index=False)
    training = from_table("t.csv", "y", classes=option)
    assert training.has_traits != are_classes
    assert np.ravel(training.y).tolist() == values


def test_replicates_with_a_column_of_identifiers_stay_in_one_fold(campaign):
    scans, lab = campaign
    table = scans.merge(lab)
    table[["sample", "luck", *NM]].to_csv("t.csv", index=False)
    result = evaluate(from_table("t.csv", "luck"), n_folds=3, compare_random=True)
    assert (result.predictions.groupby(table["sample"].to_numpy()).fold.nunique() == 1).all()
    honest, leaky = result.scores.R2
    assert honest < 0.2 < 0.4 < leaky


def test_values_that_recur_by_rounding_are_no_replicates(leaves):
    X, traits = leaves(80, NM)
    pd.DataFrame(X, columns=NM).assign(y=np.arange(80) % 20 / 8).join(traits.round(2)).to_csv(
        "t.csv"
    )
    assert from_table("t.csv", "y").groups is None


def test_evaluate_by_site_writes_its_results(run, campaign):
    line = "evaluate scans.csv --traits lab.xlsx --id sample -t N -t LMA --group site"
    out = run(f"{line} -o s.csv --predictions p.csv --plots f.png")
    assert all(word in out for word in ("PLS R2", "in 90% interval", "by site"))
    tested = pd.read_csv("p.csv").merge(campaign[1], left_on="id", right_on="sample")
    assert len(tested) == 48
    assert len(tested.groupby(["site", "fold"])) == tested.fold.nunique() == 3
    part = tested[tested.trait == "N"]
    assert_allclose(part.measured, part.N)
    r2 = 1 - ((part.predicted - part.N) ** 2).mean() / part.N.var(ddof=0)
    assert_allclose(pd.read_csv("s.csv").R2[0], r2)
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")
    assert "would replace the input" in run(f"{line} -o lab.xlsx", fails=True)


def test_the_fit_is_given_the_groups(campaign):
    training = from_table("scans.csv", "N", traits="lab.xlsx", id="sample", group="site")
    sites = campaign[1].set_index("sample").site[training.ids]
    # Each site has its own error and its own mark in the spectra, so a new one is a surprise.
    number = pd.factorize(sites)[0]
    training.y["N"] += np.array([0, 1, -2])[number]
    training.X[np.arange(24), number] += 0.1
    spreads = [
        skhsi.MultitaskGPRegressor()
        .fit(training.X, training.y.N, groups)
        .predict(training.X, True)[1]
        for groups in (sites, None)
    ]
    assert_allclose(training.fit().predict(training.X, return_std=True)[1], spreads[0])
    assert (spreads[0] > spreads[1]).all()


def test_suggest_and_predict_by_identifier(run, campaign):
    scans, lab = campaign
    lab.loc[12:, "N"] = np.nan
    lab[:18].to_csv("lab.csv", index=False)
    run("fit scans.csv --traits lab.csv --id sample -t N -t LMA -o m.skhsi")
    assert "--target" in run("suggest m.skhsi scans.csv", fails=True)
    run("suggest m.skhsi scans.csv --traits lab.csv --id sample -t N -n 4 -o next.csv")
    X = scans.groupby("sample").mean().loc[lab["sample"]].to_numpy()
    gp, known = skhsi.load("m.skhsi").estimator_, lab[["N", "LMA"]][:18].reindex(range(24))
    expected = lab["sample"][gp.suggest_samples(X, 4, "N", known)]
    assert list(pd.read_csv("next.csv")["sample"]) == list(expected)
    # Without the lab's sheet, the model's own samples are still passed over.
    rest = suggest("m.skhsi", "scans.csv", 99, target="N", id="sample")
    assert set(rest["sample"]) == set(lab["sample"][12:])
    run("predict m.skhsi scans.csv --id sample -o p.csv")
    assert_allclose(pd.read_csv("p.csv", index_col="sample").N[lab["sample"]], gp.predict(X)[:, 0])


def test_real_leaves_apart_equal_their_joined_table(run, shared_data):
    leaves = pd.read_csv(shared_data / "ely_leaves.csv")
    lab, spectra = leaves[["sample", "N", "LMA"]], leaves.iloc[:, 7::10]
    scans = pd.concat([spectra] * 3)
    scans += np.random.default_rng(0).normal(0, 0.1, scans.shape)
    scans = pd.concat([pd.concat([lab["sample"]] * 3), scans], axis=1)
    scans.sample(frac=1, random_state=0).to_csv("scans.csv", index=False)
    lab.to_excel("lab.xlsx", index=False)
    lab.merge(scans.groupby("sample").mean(), on="sample").to_csv("joined.csv", index=False)
    for name, data in (("a", "scans.csv --traits lab.xlsx --id sample"), ("b", "joined.csv")):
        run(f"fit {data} -t N -o {name}.skhsi")
        run(f"evaluate {data} -t N --folds 3 -o {name}.csv")
    apart, whole = (skhsi.load(f"{n}.skhsi").predict(spectra.to_numpy(), True) for n in "ab")
    assert_allclose(apart, whole, rtol=1e-4)
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"), atol=1e-4)


def test_data_frames_give_the_training_set_of_their_files(campaign):
    scans, lab = campaign
    options = {"targets": ["N", "LMA"], "id": "sample", "group": "site"}
    files = from_table("scans.csv", traits="lab.xlsx", **options)
    frames = from_table(
        scans.sample(frac=1, random_state=0), traits=lab.set_index("sample"), **options
    )
    assert_allclose(frames.X, files.X)
    pd.testing.assert_frame_equal(frames.y, files.y)
    assert_array_equal([frames.ids, frames.groups], [files.ids, files.groups])


def test_like_in_python_is_the_commands(run, campaign, leaves, envi):
    centres = np.arange(650, 950, 50)
    envi(leaves(64, centres)[0].reshape(8, 8, -1), wavelength=centres, bbl=(centres != 800) * 1)
    run("fit scans.csv --traits lab.xlsx --id sample -t N --like scene.hdr -o m.skhsi")
    training = from_table("scans.csv", "N", traits="lab.xlsx", id="sample", like="scene.hdr")
    model = training.fit()
    assert model.wavelengths_.tolist() == [650, 700, 750, 850, 900]
    assert_allclose(model.predict(training.X), skhsi.load("m.skhsi").predict(training.X))


def test_fill_and_constant_bands_are_not_trained_on(campaign, caplog):
    table = campaign[0].merge(campaign[1])[["N", *NM]].copy()
    table[800], table.iloc[4, 1:] = -0.01, -9999
    training = from_table(table, "N")
    assert training.X.shape == (71, len(NM) - 1)
    assert "without a spectrum: row 4" in caplog.text
