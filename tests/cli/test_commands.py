import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import skhsi
from skhsi._spectral.noise import excess_noise
from skhsi.campaigns import from_scene, from_table, suggest
from skhsi.cli import main
from skhsi.cli._commands import skhsi as skhsi_command
from skhsi.datasets import load_indian_pines

NM = np.arange(600, 1000, 4)


def through(centres, fwhm, wavelengths):
    """Each band's Gaussian response, of shape (n_wavelengths, n_bands)."""
    weights = np.exp(-4 * np.log(2) * ((wavelengths[:, None] - centres) / fwhm) ** 2)
    return weights / weights.sum(axis=0)


@pytest.fixture
def table(leaves):
    X, traits = leaves(30, NM)
    ids = ["007", "=A1", *(f"leaf{i}" for i in range(28))]
    frame = pd.concat([traits, pd.DataFrame(100 * X, columns=NM.astype(str))], axis=1)
    frame.insert(0, "kind", np.where(traits.N > 2, "rich", "poor"))
    frame.insert(0, "id", ids)
    frame.loc[3:6, "LMA"] = np.nan
    frame.to_csv("leaves.csv", index=False)
    return frame


@pytest.fixture
def fields(leaves, geotiff):
    """A scene of two crops in stripes, and its labels."""
    X, traits = leaves(48 * 48, NM[::10])
    order = np.argsort(traits.N.to_numpy()).reshape(4, 12, 48)[[0, 3, 0, 3]].reshape(48, 48)
    labels = np.where(traits.N.to_numpy()[order] > 2, 9, 4).astype("u1")
    geotiff(X[order], wavelengths=NM[::10])
    geotiff(labels, "truth.tif")
    return labels


def test_fit_then_predict_a_table(run, table):
    assert "N, LMA" in run("fit leaves.csv --target N --target LMA --output m.skhsi")
    table.iloc[:, ::-1].to_excel("new.xlsx", index=False)
    run("predict m.skhsi leaves.csv --output p.csv")
    run("predict m.skhsi new.xlsx --output p.xlsx")
    result = pd.read_csv("p.csv", dtype={"id": str})
    assert list(result) == [
        *["id", "kind", "N_measured", "LMA_measured"],
        *["N", "N_std", "LMA", "LMA_std", "unlike_training"],
    ]
    assert list(result.id) == list(table.id)
    X = table.iloc[:, 4:].to_numpy()
    mean, std = skhsi.load("m.skhsi").predict(X, return_std=True)
    assert_allclose(result[["N", "LMA", "N_std", "LMA_std"]], np.hstack([mean, std]))
    direct = skhsi.MultitaskGPRegressor(random_state=0).fit(X, table[["N", "LMA"]])
    assert_allclose(mean, direct.predict(X), rtol=1e-3)
    assert_allclose(pd.read_excel("p.xlsx").N, result.N)
    cell = openpyxl.load_workbook("p.xlsx").active["D3"]
    assert (cell.value, cell.data_type) == ("=A1", "s")


def test_classes_from_a_table_and_rows_without_a_spectrum(run, table):
    run("fit leaves.csv -t KIND -o m.skhsi")
    table.iloc[2, 10] = np.nan
    table.to_csv("new.csv", index=False)
    run("predict m.skhsi new.csv -o p.csv")
    result = pd.read_csv("p.csv")
    assert result["class"].isna().tolist() == [row == 2 for row in range(30)]
    assert (result["class"] == table.kind).sum() >= 28
    assert "line 4: band 7 (624 nm) is empty" in run("fit new.csv -t N -o m.skhsi", fails=True)


def test_fit_like_a_scene_that_lacks_bands(run, table, leaves, envi, read_map):
    centres = np.arange(1050, 620, -15.0)
    X, traits = leaves(64, np.arange(500, 1200))
    stored = np.rint(1e4 * X @ through(centres, 15, np.arange(500, 1200))).astype("i2")
    good = (centres < 760) | (centres > 800)
    stored[:, ~good] = 30_000
    bands = {"wavelength": centres, "fwhm": [15] * len(centres), "bbl": good * 1}
    envi(stored.reshape(8, 8, -1), reflectance_scale_factor=1e4, **bands)
    run("fit leaves.csv -t N -o m.skhsi")
    assert "--like scene.hdr" in run("predict m.skhsi scene.hdr -o map.tif", fails=True)
    run("fit leaves.csv -t N --like scene.hdr -o m.skhsi")
    assert_array_equal(skhsi.load("m.skhsi").wavelengths_, centres[good & (centres < 990)])
    run("predict m.skhsi scene.hdr -o map.tif")
    assert r2_score(traits.N, read_map()[:, :, 0].ravel()) > 0.99
    run("predict m.skhsi leaves.csv -o p.csv")
    assert r2_score(table.N, pd.read_csv("p.csv").N) > 0.99


def test_options_supply_what_a_conversion_lost(run, table, geotiff, read_map):
    stored = np.rint(100 * table.iloc[:, 4:].to_numpy()).astype("i2").reshape(5, 6, -1)
    stored[0, 0, 5] = -7
    geotiff(stored)
    Path("bands.csv").write_text("nm,fwhm\n" + "".join(f"{value},4\n" for value in NM))
    run("fit leaves.csv -t N -o m.skhsi")
    line = "predict m.skhsi scene.tif -o map.tif --nodata -7"
    assert "--wavelengths" in run(line, fails=True)
    line += " --wavelengths bands.csv --fwhm bands.csv"
    assert "--scale" in run(line, fails=True)
    assert "at 608–612 nm" in run(f"{line} --scale 10000 --bad-bands 3-4", fails=True)
    assert "1 without data" in run(f"{line} --scale 10000")
    assert r2_score(table.N[1:], read_map()[:, :, 0].ravel()[1:]) > 0.99


def test_the_scale_beside_like_is_the_scenes(run, table, envi, read_map):
    envi(10 * table.iloc[:, 4:].to_numpy().reshape(5, 6, -1), wavelength=NM)
    run("fit leaves.csv -t N --like scene.hdr --scale 1000 -o m.skhsi")
    run("predict m.skhsi scene.hdr --scale 1000 -o map.tif")
    assert r2_score(table.N, read_map()[:, :, 0].ravel()) > 0.99


def test_outputs_of_one_name_are_refused(run, table):
    table.rename(columns={"LMA": "N_std"}).to_csv("t.csv", index=False)
    run("fit t.csv -t N -t N_std -o m.skhsi")
    assert "have the same name" in run("predict m.skhsi t.csv -o p.csv", fails=True)
    run("predict m.skhsi t.csv -t N -t spread -o p.csv")


def test_a_warning_is_a_plain_note(run, table, caplog, monkeypatch):
    monkeypatch.setattr(
        "skhsi.cli._commands.save", lambda *_, **__: warnings.warn("Mind the gap.", stacklevel=1)
    )
    with warnings.catch_warnings(action="always"):
        run("fit leaves.csv -t N -o m.skhsi")
    assert "Warning: Mind the gap." in caplog.messages


@pytest.mark.parametrize("option", ["", "--spatial"])
def test_fit_on_a_scene_keeps_the_legend(run, fields, read_map, option):
    with rasterio.open("truth.tif", "r+") as truth:
        truth.write_colormap(1, {4: (1, 2, 3), 9: (200, 100, 0)})
        truth.update_tags(1, CLASS_4="barley", CLASS_9="rye")
    assert "barley, rye" in run(f"fit scene.tif --labels truth.tif --max-samples 90 -o m {option}")
    run("predict m scene.tif -o map.tif")
    assert (read_map()[:, :, 0] == fields).mean() > 0.98
    with rasterio.open("map.tif") as result:
        assert (result.tags(1)["CLASS_9"], result.colormap(1)[4][:3]) == ("rye", (1, 2, 3))


def test_a_percent_table_against_a_model_from_a_scene(run, table, envi, geotiff):
    stored = np.rint(100 * table.iloc[:, 4:].to_numpy()).astype("i2").reshape(5, 6, -1)
    envi(stored, wavelength=NM, reflectance_scale_factor=1e4)
    geotiff((1 + (table.N > 2)).to_numpy("u1").reshape(5, 6), "truth.tif")
    run("fit scene.hdr --labels truth.tif -o m.skhsi")
    run("predict m.skhsi leaves.csv -o p.csv")
    chances = skhsi.load("m.skhsi").predict_proba(stored.reshape(30, -1) / 1e4)
    found = pd.read_csv("p.csv")
    assert found["class"].tolist() == (1 + chances.argmax(axis=1)).tolist()
    assert found["class"].nunique() == 2
    assert_allclose(found["confidence"], chances.max(axis=1), atol=0.01)


def test_evaluate_holds_out(run, table, fields):
    table.assign(LMA=np.random.default_rng(0).normal(size=30)).to_csv("t.csv", index=False)
    assert "PLS R2" in run("evaluate t.csv -t N -t LMA --folds 3 -o scores.csv")
    scores = pd.read_csv("scores.csv", index_col="trait")[["R2", "PLS R2"]]
    assert (scores.loc["N"] > 0.95).all()
    assert (scores.loc["LMA"] < 0.2).all()
    run("evaluate scene.tif --labels truth.tif --max-samples 120 --folds 2 -o scores.csv")
    scores = pd.read_csv("scores.csv", index_col="model")
    assert (scores.loc[["skhsi", "RBF SVM"], "overall accuracy"] > 0.9).all()


def test_info_and_help(run, table, fields):
    assert "LMA (26)" in run("info leaves.csv")
    assert "EPSG:32616" in run("info scene.tif")
    run("fit leaves.csv -t N -o m.skhsi")
    assert "100, 600–996 nm" in run("info m.skhsi")
    for command in ("fit", "evaluate", "predict"):
        assert f"skhsi {command} " in run(f"{command} --help").split("\n", 1)[1]


@pytest.mark.parametrize("name", skhsi_command.commands)
def test_the_help_lists_each_option_once_and_the_main_ones_first(run, name):
    command, text = skhsi_command.commands[name], run(f"{name} --help")
    listed = re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", text)
    flags = {own.name: max(own.opts, key=len) for own in command.params if own.opts[0][0] == "-"}
    assert sorted(listed) == sorted([*flags.values(), "--help"])
    assert len(command.main_options) <= 6
    assert listed[: len(command.main_options)] == [flags[own] for own in command.main_options]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -t N -o m", "does not exist"),
        ("fit leaves.csv -o m", "--target: id, kind, N, LMA"),
        ("fit leaves.csv -t P -o m", "no column 'P'"),
        ("fit leaves.csv -t N -t n -o m", "named twice"),
        ("fit leaves.csv -t N -t kind -o m", "only target"),
        ("fit leaves.csv -t N -o leaves.csv", "would replace the input"),
        ("fit leaves.csv -t N -o scene.tif", "named like data"),
        ("fit leaves.csv -t N --like scene.tif -o scene.tif", "would replace the input"),
        ("fit leaves.csv -t N -o absent/m", "folder of the output"),
        ("fit leaves.csv -t N --spatial -o m", "--spatial does not apply to a table"),
        ("fit leaves.csv -t N --bad-bands 0 -o m", "from 1 to 100"),
        ("fit scene.tif -o m", "--labels"),
        ("fit scene.tif --labels truth.tif -o truth.tif", "would replace the input"),
        ("evaluate leaves.csv -t N -o leaves.csv", "would replace the input"),
        ("predict leaves.csv leaves.csv -o p.csv", "not a skhsi model file"),
        ("predict leaves.csv scene.tif truth.tif -o maps", "Error: leaves.csv is not a skhsi"),
        ("suggest leaves.csv scene.tif", "or a model and then scans or images"),
        ("suggest scene.tif leaves.csv", "not a skhsi model file"),
        ("frobnicate", "No such command"),
    ],
)
def test_errors_are_one_line_and_change_nothing(run, table, fields, line, message):
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert message in run(line, fails=True)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_the_limits_of_a_fit(run, geotiff, monkeypatch):
    monkeypatch.setattr("skhsi.campaigns._training_set.MAX_TRAIT_VALUES", 200_000)
    rng, traits = np.random.default_rng(0), list("abcdefghij")
    table = pd.DataFrame(rng.random((20_001, 12)).round(6), columns=[*traits, 500, 510])
    table.to_csv("t.csv", index=False)
    line = f"fit t.csv -t {' -t '.join(traits)} -o m"
    assert "limit for one fit is 200,000" in run(line, fails=True)
    assert from_table("t.csv", traits, max_samples=20_000).y.shape == (20_000, 10)
    kinds = table[[500, 510]].assign(kind=np.where(table.a > 0.5, "x", "y"))
    assert 9998 <= len(from_table(kinds, "kind").X) <= 10_000

    geotiff(rng.random((250, 250, 2)))
    geotiff(np.ones((250, 250), "u1") + (np.arange(250) > 99), "truth.tif")
    line = "fit scene.tif --labels truth.tif --max-samples 50001 -o m"
    assert "at most 50,000" in run(line, fails=True)
    for asked, taken in ((None, 3000), (50_000, 50_000)):
        assert taken - 2 <= len(from_scene("scene.tif", "truth.tif", max_samples=asked).X) <= taken


@pytest.mark.parametrize(
    ("line", "progress"),
    [
        ("fit -t N -o m", "step 1"),
        ("fit -t kind -o m", "C = "),
        ("evaluate -t N --folds 2", "step"),
    ],
)
def test_progress_goes_to_standard_error_when_asked(table, capsys, line, progress):
    assert main([*line.split(), "leaves.csv"]) == 0
    quiet = capsys.readouterr()
    assert main([*line.split(), "leaves.csv", "--verbose"]) == 0
    out, err = capsys.readouterr()
    assert out == quiet.out
    assert progress in err
    assert progress not in quiet.err


def test_models_of_inducing_samples_are_saved_and_used(run, table):
    table.assign(N=table.N.where(table.index < 20)).to_csv("part.csv", index=False)
    table.drop(columns="N").to_csv("scans.csv", index=False)
    for target, large in (
        ("kind", skhsi.LpMKLClassifier(n_inducing=10, random_state=0)),
        ("N", skhsi.MultitaskGPRegressor(n_inducing=10, random_state=0)),
    ):
        model = from_table("part.csv", target).fit(large)
        skhsi.save(model, "m.skhsi")
        run("predict m.skhsi scans.csv -o p.csv")
        predicted = pd.read_csv("p.csv")["N" if target == "N" else "class"]
        expected = model.predict(table.iloc[:, 4:].to_numpy())
        assert list(predicted) == pytest.approx(list(expected))


def test_a_model_of_inducing_samples_suggests_what_the_lab_lacks(table):
    table.assign(N=table.N.where(table.index < 20)).to_csv("part.csv", index=False)
    large = skhsi.MultitaskGPRegressor(n_inducing=10, random_state=0)
    model = from_table("part.csv", ["N", "LMA"]).fit(large)
    assert set(suggest(model, "part.csv", 30, target="N")["id"]) == set(table.id[20:])


def test_extras_load_only_when_used_and_name_their_install_command():
    program = """
import sys, skhsi
from skhsi.cli import main
assert callable(skhsi.save) and callable(skhsi.load) and "predict_image" in dir(skhsi)
assert not {"click", "cvxpy", "openpyxl", "rasterio", "tqdm"} & set(sys.modules)
sys.modules["rasterio"] = None
try:
    skhsi.predict_image("m", "scene.hdr", "map.tif")
except ImportError as error:
    print(error)
sys.exit(main(["info", "x"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 1
    for text, extra in ((done.stdout, "[files]"), (done.stderr, "[cli]")):
        assert all(part in text for part in ("needs rasterio", "pip install", "file://", extra))


def test_real_leaves_map_at_10_nm_as_well_as_their_table(run, shared_data, envi, read_map):
    leaves = pd.read_csv(shared_data / "ely_leaves.csv").sample(frac=1, random_state=0)
    held_out, traits = leaves[:48], ["N", "C", "LMA", "water", "CN"]
    leaves[48:].to_csv("train.csv", index=False)
    held_out.drop(columns=traits).to_csv("new.csv", index=False)
    run(f"fit train.csv -t {' -t '.join(traits)} -o m.skhsi")
    run("predict m.skhsi new.csv -o p.csv")
    of_table = r2_score(held_out[traits], pd.read_csv("p.csv")[traits], multioutput="raw_values")
    assert of_table.mean() > 0.8
    # The header's width is the same each time; the true response and the range are not.
    for first, fwhm in ((500, 10), (500, 0.1), (505, 7)):
        centres = np.arange(first, 2401, 10)
        spectra = held_out.iloc[:, 7:].to_numpy() @ through(centres, fwhm, np.arange(500, 2401))
        stored = np.rint(100 * spectra).astype("i2").reshape(6, 8, -1)
        envi(stored, wavelength=centres, fwhm=[10] * len(centres), reflectance_scale_factor=1e4)
        run("predict m.skhsi scene.hdr -o map.tif")
        mapped = read_map().reshape(48, -1)[:, ::2]
        assert_allclose(
            r2_score(held_out[traits], mapped, multioutput="raw_values"), of_table, atol=0.05
        )
        assert read_map("map_unlike.tif").mean() < 0.1


@pytest.mark.parametrize("option", ["", "--like scene.hdr"])
def test_real_leaves_in_a_noisy_scene(run, shared_data, envi, read_map, option):
    leaves = pd.read_csv(shared_data / "ely_leaves.csv").sample(frac=1, random_state=0)
    leaves[48:].to_csv("train.csv", index=False)
    centres = np.arange(500, 2401, 10)
    spectra = leaves.iloc[:48, 7:].to_numpy() @ through(centres, 10, np.arange(500, 2401))
    spectra += np.random.default_rng(0).normal(0, 0.2, spectra.shape)
    envi(spectra.reshape(6, 8, -1), wavelength=centres, reflectance_scale_factor=100)
    run(f"fit train.csv -t LMA -o m.skhsi {option}")
    run("predict m.skhsi scene.hdr -o map.tif")
    assert r2_score(leaves.LMA[:48], read_map()[:, :, 0].ravel()) > 0.8


def test_the_noise_of_a_scene_is_measured(leaves):
    wavelengths, rng = np.arange(600, 1000, 4), np.random.default_rng(0)
    training, deviation = leaves(200, wavelengths)[0], np.linspace(0.003, 0.006, 100)
    clean = leaves(2000, wavelengths, seed=1)[0]
    assert not excess_noise(clean, training).any()
    noisy = clean + deviation * rng.normal(size=clean.shape)
    assert_allclose(excess_noise(noisy, training).diagonal(), deviation, rtol=0.1)


def test_indian_pines_from_geotiffs_to_a_class_map(run, geotiff, read_map):
    scene = load_indian_pines()
    cube, labels = scene.cube[:80, :80], scene.labels[:80, :80]
    train = (labels > 0) & (np.random.default_rng(0).random(labels.shape) < 0.1)
    geotiff(cube.astype("u2"))
    geotiff((labels * train).astype("u1"), "truth.tif")
    run("fit scene.tif --labels truth.tif --output crops.skhsi")
    run("predict crops.skhsi scene.tif --output map.tif")
    mapped, test = read_map()[:, :, 0], (labels > 0) & ~train
    fields = from_scene("scene.tif", "truth.tif").groups
    direct = skhsi.LpMKLClassifier(random_state=0).fit(cube[train], labels[train], groups=fields)
    assert (mapped[test] == direct.predict(cube[test])).mean() > 0.999
    assert (mapped[test] == labels[test]).mean() > 0.75


@pytest.mark.parametrize(
    "text",
    [
        "band,nm,fwhm\n1,500,8\n2,510,9\n3,520,10\n",
        "0 0.5 0.008\n1 0.51 0.009\n2 0.52 0.01\n",
        "FWHM;centre\n8;500\n9;510\n10;520\n",
    ],
)
def test_a_file_of_bands_may_count_them_or_start_with_their_widths(run, geotiff, text):
    geotiff(np.random.default_rng(0).random((4, 4, 3)))
    Path("bands.txt").write_text(text)
    out = run("info scene.tif --wavelengths bands.txt --fwhm bands.txt")
    assert "500–520 nm" in out
    assert "8 to 10 nm" in out
    Path("bands.txt").write_text("band,nm\n1,500\n2,510\n3,520\n")
    assert "500–520 nm" in run("info scene.tif --wavelengths bands.txt")


def test_messages_name_the_commands_flags(run, table, caplog):
    line = "fit leaves.csv --traits lab.csv --id id -t P -t P2 -o m"
    Path("lab.csv").write_text("id;P;P2\nleaf1;1.234;1\nleaf2;987;2\n")
    assert "give --traits-decimal '.' if" in run(line, fails=True)
    Path("lab.csv").write_bytes("id;P;P2;é\n".encode("cp1252"))
    assert "--traits-encoding cp1252" in run(line, fails=True)
    table.assign(N=np.arange(30) % 3).to_csv("t.csv", index=False)
    run("fit t.csv -t N -o m")
    assert "give --regression." in caplog.text
