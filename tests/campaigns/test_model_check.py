"""Several tables, covariates and bounds, and the validation of a model."""

import re
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import skhsi
from skhsi.campaigns import check_model, evaluate, from_table, suggest
from skhsi.io import read_table
from skhsi.preprocessing import SNV
from skhsi.resampling import WaterBandRemover

NM = np.arange(600, 1000, 20)
BANDS = list(NM.astype(str))


@pytest.fixture
def table(leaves):
    """60 leaves, of which old.csv has the first 36 and new.csv the last 28."""
    X, traits = leaves(60, NM)
    table = pd.concat([traits, pd.DataFrame(X, columns=BANDS)], axis=1)
    table.insert(0, "kind", np.where(traits.N > 2, "rich", "poor"))
    table.insert(0, "leaf", [f"L{number}" for number in range(60)])
    table[:36].to_csv("old.csv", index=False)
    table[32:].to_csv("new.csv", index=False)
    return table


def test_a_model_is_scored_on_what_it_has_not_seen(run, table, caplog):
    run("fit old.csv -t N -t LMA -o m.skhsi")
    run("check m.skhsi new.csv -o scores.csv --predictions p.csv")
    assert "4 of 28 samples that the model was trained on: L32, L33, L34, L35." in caplog.text
    model, new = skhsi.load("m.skhsi"), table[36:]
    X, y = new[BANDS].to_numpy(), new[["N", "LMA"]].to_numpy()
    (low, high), errors = model.predict_interval(X), model.predict(X) - y
    scores = pd.read_csv("scores.csv")
    assert_allclose(scores["bias"], errors.mean(axis=0), rtol=1e-6)
    assert_allclose(scores["SEP"], errors.std(axis=0, ddof=1), rtol=1e-6)
    assert_allclose(scores["in 90% interval"], np.mean((low <= y) & (y <= high), axis=0))
    assert (scores["PLS R2"] > 0.95).all()
    saved = pd.read_csv("p.csv").query("trait == 'LMA'")
    assert list(saved.id) == list(new.leaf)
    assert list(saved.place) == [f"line {line}" for line in range(6, 30)]
    assert "trained on every sample" in run("check m.skhsi old.csv", fails=True)
    run("check m.skhsi new.csv -t lma -o scores.csv --predictions p.csv")
    assert list(pd.read_csv("scores.csv").trait) == ["LMA"]


def test_training_samples_are_known_however_they_come(table):
    def tested(model, frame, *target):
        return check_model(model, frame, *target).scores.n[0]

    rng, new = np.random.default_rng(0), table[32:]
    model = from_table("old.csv", "N").fit(Ridge(1e-4))
    again = new.assign(**(new[BANDS] + rng.normal(0, 1e-3, (28, len(NM)))))
    assert tested(model, again) == 24  # Scanned again.
    assert tested(model, new.drop(columns="leaf").round(4)) == 24
    assert tested(model, table[36:].assign(leaf=list(table.leaf[:24]))) == 24  # Only namesakes.
    twice = pd.concat([table[:32], new[:4], again[:4]], ignore_index=True)
    averaged = from_table(twice, "N", id="leaf").fit(Ridge(1e-4))
    assert tested(averaged, again.drop(columns="leaf")) == 24
    own = skhsi.SpectralModel(Ridge(1e-4)).fit(table[BANDS][:36], table.N[:36].to_numpy())
    assert tested(own, new, "N") == 24
    gp, remover = skhsi.MultitaskGPRegressor(), WaterBandRemover([(900, 1000)])
    for other in (
        gp,
        make_pipeline(SNV(), gp),
        skhsi.SpectralModel(make_pipeline(remover, Ridge())),
    ):
        assert tested(other.fit(table[BANDS][:36], table.N[:36]), new.round(4), "N") == 24


def test_a_classifier_is_checked(run, table, caplog):
    run("fit old.csv -t kind -o m.skhsi")
    new = table[32:].assign(kind=table.kind.str.upper().where(table.index != 40, "dead"))
    result = check_model("m.skhsi", new)
    right = skhsi.load("m.skhsi").predict(new[BANDS][4:].to_numpy()) == new.kind[4:].str.lower()
    assert result.report.overall == right.mean() < 1
    assert list(result.scores.model) == ["skhsi", "RBF SVM", "PCA-LDA"]
    assert "no class dead" in caplog.text
    numbered = table.assign(kind=(table.kind == "rich") + 1)
    model = from_table(numbered[:36], "kind").fit()
    odd = numbered[36:].assign(kind=numbered.kind.astype(str).where(table.index != 40, "x"))
    right = model.predict(odd[BANDS].to_numpy()).astype(str) == odd.kind
    assert check_model(model, odd).report.overall == right.mean() > 0.7


def test_suspects_are_listed_by_identifier(run, table, caplog):
    table.loc[[7, 50], "N"] *= 10
    table.loc[20, BANDS] = np.random.default_rng(0).normal(1, 0.002, len(NM))
    table.loc[2, "N"] = np.nan  # So that a sample's position is not its row.
    table[:36].to_csv("old.csv", index=False)
    with warnings.catch_warnings(action="always"):
        out = run("fit old.csv -t N -o m.skhsi")
    assert all(f" {name} " in f" {out}".replace("\n", " ") for name in ("L7", "L20"))
    assert "'N' of L7 is 24.59" in caplog.text
    assert "row 6" not in caplog.text
    result = evaluate(from_table("old.csv", "N"), n_folds=3)
    gross = result.suspects[result.suspects.gross].sort_index()
    assert gross[["id", "place", "kind"]].values.tolist() == [
        ["L7", "line 9", "value"],
        ["L20", "line 22", "scan"],
    ]
    kept = result.predictions.query("id not in ['L7', 'L20']")
    assert (result.scores.n[0], result.subsets.n[0]) == (35, 33)
    assert result.subsets.R2[0] == pytest.approx(r2_score(kept.measured, kept.predicted))
    assert result.subsets["PLS R2"][0] > 0.95
    suspects = check_model("m.skhsi", table[36:]).suspects
    assert list(suspects.id[suspects.gross]) == ["L50"]


def test_several_tables_share_bands_scale_and_folds(table, leaves, caplog):
    fine = np.arange(590, 1000, 5)
    X, traits = leaves(8, fine, seed=1)
    other = pd.DataFrame(100 * X, columns=fine).assign(n=traits.N, Leaf=list("abcdefgh"))
    other.loc[0, ["n", "Leaf"]] = table.N[0], "L0"
    other.to_csv("other.csv", sep=";", decimal=",", index=False)
    with pytest.raises(ValueError, match=r"scales disagree: old\.csv .* other\.csv"):
        from_table(["old.csv", "other.csv"], "N")
    tables = [read_table("old.csv", scale=1), read_table("other.csv", scale=100)]
    training = from_table(tables, ["N", "LMA"])
    assert_allclose(training.X, np.vstack([table[BANDS][:36], X[:, np.isin(fine, NM)]]))
    assert_allclose(training.y[36:], np.column_stack([other.n, np.full(8, np.nan)]))
    assert "other.csv has no values of LMA" in caplog.text
    assert list(training.sources) == ["old.csv"] * 36 + ["other.csv"] * 8
    assert np.flatnonzero(training.groups == training.groups[0]).tolist() == [0, 36]
    with pytest.raises(ValueError, match=r"old\.csv .* coarser than .* Give that table first"):
        from_table(tables[::-1], "N")
    short = table[36:].drop(columns=BANDS[:5])
    assert_allclose(from_table(["old.csv", short], "N").X, table[BANDS[5:]])
    assert "5 bands that not every file has: 600–680 nm" in caplog.text
    with pytest.raises(ValueError, match="cover too few"):
        from_table(["old.csv", table[36:].drop(columns=BANDS[:12])], "N")
    with pytest.raises(ValueError, match="'rich' and 'Rich'"):
        from_table(["old.csv", table[36:].assign(kind=table.kind.str.title())[3:]], "kind")


def test_each_table_is_scored_and_may_be_held_out(run, table):
    table[36:].drop(columns="N").to_csv("new.csv", index=False)
    table[36:][["leaf", "N"]].to_csv("lab.csv", index=False)
    line = "evaluate old.csv new.csv --traits lab.csv --id leaf -t N --group source"
    out = run(f"{line} --predictions p.csv")
    saved = pd.read_csv("p.csv")
    assert_allclose(saved.measured, table.N)
    assert saved.groupby("source").fold.agg(["nunique", "count"]).values.tolist() == [
        [1, 24],
        [1, 36],
    ]
    assert all(word in out for word in ("old.csv", "new.csv", "by source", "RPIQ"))


def test_five_samples_mend_a_shifted_batch(run, leaves, caplog):
    X, traits = leaves(100, NM)
    X[50:] -= 0.004 * np.exp(-(((NM - 660) / 60) ** 2)) - 0.004 * np.sin(NM / 15)
    table = pd.DataFrame(X, columns=BANDS).assign(assay=traits.N, tablet=range(100))
    for name, rows in {"old": table[:50], "new": table[50:], "five": table[50:55]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    guide = Path(__file__).parents[2] / "doc" / "calibration.md"
    section = guide.read_text("utf-8").split("## A new instrument")[1]
    warned = []
    for line in section.splitlines():
        if line.startswith("skhsi "):
            caplog.clear()
            run(line.removeprefix("skhsi ").partition("#")[0])
            warned.append("As a batch" in caplog.text)
    assert warned == [False, True, False, False]
    before, after = (check_model(f"{name}.skhsi", "new.csv").scores for name in ("old", "both"))
    assert (before.n[0], after.n[0]) == (50, 45)
    assert after.RMSE[0] < before.RMSE[0] / 2


def test_covariates_come_from_either_file(run, table):
    table = table.assign(site=["a", "b", "c"] * 20, height=np.arange(60) * 7 % 11.0)
    table["N"] += 2 * (table.site == "a") + table.height / 5
    table[["leaf", "height", *BANDS]].to_csv("scans.csv", index=False)
    table[["leaf", "site", "N"]].assign(N=table.N[:40])[::-1].to_csv("lab.csv", index=False)
    line = "scans.csv --traits lab.csv --id leaf"
    assert "site, height" in run(f"fit {line} -t N --with site --with height -o m.skhsi")
    run(f"predict m.skhsi {line} -o p.csv")
    predicted = pd.read_csv("p.csv").N
    assert r2_score(table.N[40:], predicted[40:]) > 0.98
    assert_allclose(
        skhsi.load("m.skhsi").predict(table[[*BANDS, "site", "height"]]), predicted, 1e-4
    )
    assert "--traits" in run("predict m.skhsi scans.csv -o p.csv", fails=True)
    picked = suggest("m.skhsi", "scans.csv", 5, traits="lab.csv", id="leaf")
    assert_allclose(picked.N, predicted[picked.line - 2], 1e-4)
    assert (check_model("m.skhsi", table).scores[["R2", "PLS R2"]] > 0.9).all(axis=None)
    run(f"evaluate {line} -t N --with site --with height --folds 3 -o scores.csv")
    assert (pd.read_csv("scores.csv")[["R2", "PLS R2"]] > 0.9).all(axis=None)


def test_bounds_reach_fit_and_evaluate(run, table):
    table.assign(N=(table.N - 1.5).clip(0, 1)).to_csv("t.csv", index=False)
    run("fit t.csv -t N -t LMA --bounds n=0:1 --bounds LMA=: -o m.skhsi")
    assert skhsi.load("m.skhsi").estimator_.bounds == {"N": (0, 1), "LMA": (None, None)}
    run("evaluate t.csv -t N --bounds 0:1 --folds 2 --predictions p.csv")
    assert pd.read_csv("p.csv").upper.max() == 1


def test_outliers_reach_fit_and_evaluate(run, table):
    table.assign(N=table.N.mask(table.index == 7, -999)).to_csv("t.csv", index=False)
    for target in ("kind", "N"):
        run(f"fit t.csv -t {target} --outliers keep -o m.skhsi")
        assert skhsi.load("m.skhsi").estimator_.outliers == "keep"
    assert skhsi.load("m.skhsi").target_range_.min() == -999
    run("evaluate t.csv -t N --outliers keep --folds 2 --report r.html")
    assert re.search("outliers=.{1,6}keep", Path("r.html").read_text("utf-8"))
    with pytest.raises(ValueError, match="only to the default models"):
        from_table("t.csv", "N").fit(Ridge(), outliers="keep")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit old.csv -t N --with n -o m", "n is a target, so it cannot be one of --with"),
        ("fit old.csv -t N --with height -o m", "no column 'height'"),
        ("fit old.csv -t N --bounds N=1 -o m", "is not like cover=0:1"),
        ("fit old.csv -t N --bounds N=0:9 --bounds 0:5 -o m", "at most one for each"),
        ("fit old.csv -t N --bounds P=0:1 -o m", "got 'P'"),
        ("fit old.csv -t N --bounds 0:1 -o m", "outside its --bounds"),
        ("fit old.csv -t kind --bounds 0:1 -o m", "--bounds applies only to traits"),
        ("fit old.csv m.skhsi -t N -o m", "m.skhsi is no table"),
        ("fit old.csv new.csv -t N -o new.csv", "would replace the input"),
        ("predict m.skhsi new.csv --traits old.csv --id leaf -o p.csv", "this model takes none"),
        ("check m.skhsi", "a model and a table"),
        ("check m.skhsi new.csv old.csv", "one table"),
        ("check m.skhsi new.csv --labels old.csv", "--labels does not apply"),
        ("check m.skhsi new.csv -t kind -t N", "does not predict kind"),
        ("check m.skhsi new.csv -o new.csv", "would replace the input"),
        ("check m.skhsi new.csv --report report.pdf", "must end in .html"),
    ],
)
def test_refusals(run, table, line, message):
    skhsi.save(from_table("old.csv", "N").fit(Ridge()), "m.skhsi")
    assert message in run(line, fails=True)


def test_a_model_of_the_first_release_is_checked():
    folder = Path(__file__).parents[1] / "persistence"
    fixtures = runpy.run_path(folder / "write_fixtures.py")
    X, traits, _, new = fixtures["data"]()
    table = pd.DataFrame(np.vstack([X, new]), columns=fixtures["NM"]).join(traits).fillna(1)
    assert list(check_model(folder / "version_1" / "traits.skhsi", table).scores.n) == [4, 4]
