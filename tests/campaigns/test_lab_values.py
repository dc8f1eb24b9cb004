"""Detection limits and known errors, from a lab's cells to models, scores and reports."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skhsi
from skhsi import MultitaskGPRegressor, SpectralModel
from skhsi.campaigns import check_map, check_model, from_scene, from_table, suggest
from skhsi.io import read_sheet
from skhsi.io._tables.writer import check_table_output

NM = np.arange(500, 940, 20)
LIMIT = 2.0


@pytest.fixture
def lab(leaves):
    """Write a table in which N is censored below 2, and every third LMA has a stated error."""

    def write(name="leaves.csv", n=36, seed=0):
        X, truth = leaves(n, NM, seed)
        std = np.where(np.arange(n) % 3 == 0, 6.0, 0.0)
        truth = truth.assign(LMA=truth.LMA + std * np.random.default_rng(seed).normal(size=n))
        truth = truth.round(4)
        cells = truth.assign(N=truth.N.astype(str).mask(truth.N < LIMIT, f"<{LIMIT}"))
        cells = cells.assign(
            LMA_sd=np.where(std > 0, std, np.nan), id=[f"{name}{i}" for i in range(n)]
        )
        pd.concat([cells, pd.DataFrame(X, columns=NM)], axis=1).to_csv(name, index=False)
        given = {
            "y": truth.assign(N=truth.N.clip(lower=LIMIT)),
            "y_std": np.column_stack([0 * std, std]),
            "censored": np.column_stack([-1 * (truth.N < LIMIT), 0 * std]),
        }
        return X, given

    return write


def sheet_of(text):
    Path("lab.csv").write_text(text, "utf-8")
    return read_sheet("lab.csv", "N")


@pytest.mark.parametrize(
    ("cell", "value", "side"),
    [
        ("<0.5", 0.5, -1), ("< 0,5", 0.5, -1), ("<=.5", 0.5, -1), ("≤5e-3", 0.005, -1),
        ("<-20", -20, -1), (">100", 100, 1), ("≥ 100", 100, 1), ("＞100", 100, 1),
    ],
)  # fmt: skip
def test_the_spellings_of_a_limit(cell, value, side):
    read = sheet_of(f"id;N\na;{cell}\nb;7\nc;\n").lab_values("N")
    assert_array_equal(read["y"].N, [value, 7, np.nan])
    assert_array_equal(read["censored"].N, [side, 0, 0])


@pytest.mark.parametrize(
    ("row", "std", "message"),
    [
        ("<LOD,1", None, "line 3, column N: '<LOD' is not a number.* as in <0.5"),
        ("n.d.,1", None, "line 3, column N: 'n.d.' is not a number.* as in <0.5"),
        ("<,1", None, "line 3, column N: '<' is not a number"),
        ("2,-1", "sd", "line 3, column sd: '-1' is no standard error"),
        ("2,<1", "sd", "line 3, column sd: '<1' is no standard error"),
        ("2,1", {"P": "sd"}, "names P, but the targets are N"),
        ("2,1", {"N": "N"}, "must name a column of errors for N"),
        ("2,1", {"N": "se"}, "has no column 'se'"),
    ],
)
def test_what_is_refused(row, std, message):
    with pytest.raises(ValueError, match=message):
        sheet_of(f"N,sd\n1.5,0.1\n{row}\n").lab_values(["N"], std)


def test_the_command_fits_what_the_estimator_would(lab, run):
    X, given = lab()
    run("fit leaves.csv -t N -t LMA --std LMA=LMA_sd -o m.skhsi")
    expected = MultitaskGPRegressor(random_state=0).fit(X, **given).predict(X)
    assert_allclose(skhsi.load("m.skhsi").predict(X), expected, rtol=1e-5)
    assert expected[:, 0].min() < 1.4  # Far below the limit, and yet not unlike the training set.
    assert not skhsi.predict_table("m.skhsi", "leaves.csv").unlike_training.any()
    assert "whose errors LMA_sd holds" in run(
        "fit leaves.csv -t N -t LMA --std LMA_sd -o m.skhsi", fails=True
    )
    assert "holds classes" in run("fit leaves.csv -t id --std LMA_sd -o m.skhsi", fails=True)
    assert "only a limit" in run("fit leaves.csv -t LMA --with N -o m.skhsi", fails=True)


def test_scores_leave_out_the_limits_and_say_so(lab, run):
    _, given = lab()
    n_below = np.count_nonzero(given["censored"])
    printed = run(
        "evaluate leaves.csv -t N -t LMA --std LMA=LMA_sd --folds 2 -o s.csv --predictions p.csv "
        "--report r.html"
    )
    scores, rows = (
        pd.read_csv("s.csv", index_col="trait"),
        pd.read_csv("p.csv").query("trait == 'N'"),
    )
    below, detected = rows.query("censored == -1"), rows.query("censored == 0")
    assert scores[["n", "censored"]].to_numpy().tolist() == [[36 - n_below, n_below], [36, 0]]
    assert pytest.approx(r2_score(detected.measured, detected.predicted), abs=1e-4) == scores.R2.N
    assert pytest.approx(np.mean(below.predicted <= LIMIT), abs=1e-4) == scores["right side"].N
    assert scores.RMSE.N < 0.5 * scores["PLS RMSE"].N
    for name in "s.csv", "p.csv":
        check_table_output(name, [], overwrite=False)  # A second run may replace them.
    for text in printed, Path("r.html").read_text("utf-8"):
        assert f"only limits: {n_below} of 72" in text
        assert "stated error: 12 of 72" in text


def test_check_widens_intervals_by_the_stated_errors(lab):
    lab()
    X, given = lab("new.csv", 24, seed=1)
    model = from_table("leaves.csv", ["N", "LMA"], std={"lma": "LMA_sd"}).fit()
    result = check_model(model, "new.csv", std={"LMA": "LMA_sd"})
    rows = result.predictions.query("trait == 'LMA'")
    own = model.predict_interval(X)[1][:, 1] - model.predict(X)[:, 1]
    assert_allclose(
        rows.upper - rows.predicted, np.hypot(own, 1.64485 * given["y_std"][:, 1]), 1e-4
    )
    assert not (result.suspects.kind == "value").any()

    table = pd.read_csv("new.csv")
    only_limits = check_model(model, table[table.N.str.startswith("<")], "N").scores
    assert (only_limits.n[0], only_limits["right side"][0]) == (0, 1)
    table.loc[given["y"].N.idxmax(), "N"] = "<1.0"
    assert check_model(model, table, "N").suspects.query("kind == 'value'").value.tolist() == [1]


def test_limits_and_errors_follow_their_samples(lab):
    X, given = lab()
    table = pd.read_csv("leaves.csv")
    scans, sheet = table.iloc[:, 3:], table.iloc[::-1, :4]
    joined = from_table(
        pd.concat([scans, scans]), ["N", "LMA"], traits=sheet, id="id", std={"LMA": "LMA_sd"}
    )
    apart = [table[:20], table[20:].drop(columns=["LMA_sd"])]
    stacked = from_table(apart, ["N", "LMA"], std={"LMA": "LMA_sd"})
    for samples in joined, stacked:
        assert_allclose(samples.X, X)
        assert_array_equal(samples.y, given["y"])
        assert_array_equal(samples.censored, given["censored"])
    assert_array_equal(joined.y_std, given["y_std"])
    assert_array_equal(stacked.y_std, given["y_std"] * (np.arange(36) < 20)[:, None])
    with pytest.raises(ValueError, match="no value of LMA has an error"):
        from_table(apart, "LMA", std="misspelt")

    repeated = pd.concat([sheet, sheet.assign(N=sheet.N.str.lstrip("<"))])
    with pytest.raises(ValueError, match=r"conflicting values of N .*<2\.0"):
        from_table(scans, "N", traits=repeated, id="id")


def test_whole_numbers_with_a_limit_are_no_classes(leaves):
    table = pd.DataFrame(leaves(12, NM)[0], columns=NM).assign(count=["<1", "2", "3"] * 4)
    assert from_table(table, "count").has_traits


def test_another_estimator_needs_the_substitutes(lab):
    _, given = lab()
    samples = from_table("leaves.csv", "N")
    with pytest.raises(ValueError, match="PLSRegression does not take censored"):
        samples.fit(PLSRegression())
    assert_array_equal(samples.substituted().y.N, given["y"].N.replace(LIMIT, LIMIT / 2))


def test_limits_and_errors_pass_through_a_search(lab):
    X, given = lab()
    pipeline = make_pipeline(StandardScaler(), MultitaskGPRegressor())
    model = SpectralModel(GridSearchCV(pipeline, {}, cv=KFold(2))).fit(X, **given)
    Z = StandardScaler().fit_transform(X)
    gp = MultitaskGPRegressor().fit(Z, **given)
    assert_allclose(model.predict(X), gp.predict(Z))
    detected = given["censored"][:, 0] == 0
    by_trait = [
        r2_score(given["y"].N[detected], gp.predict(Z)[detected, 0]),
        r2_score(given["y"].LMA, gp.predict(Z)[:, 1]),
    ]
    assert gp.score(Z, given["y"], censored=given["censored"]) == pytest.approx(np.mean(by_trait))
    assert (
        model.estimator_.best_score_ > 0.7
    )  # Taken for values, the limits would make it negative.


def test_a_sample_with_a_limit_is_not_suggested_again(lab):
    lab()
    lab("new.csv", 12, seed=1)
    table = pd.read_csv("new.csv")
    table["N"] = table.N.where(table.N.str.startswith("<"))
    rows = suggest(from_table("leaves.csv", "N").fit(), table, 12)
    assert sorted(rows.id) == sorted(table.id[table.N.isna()])


def test_plots_may_have_limits(lab, geotiff):
    X, given = lab()
    geotiff(X.reshape(6, 6, -1), wavelengths=NM)
    row, column = np.divmod(np.arange(36), 6)
    points = geopandas.points_from_xy(5e5 + 20 * column + 10, 4.5e6 - 20 * row - 10)
    plots = geopandas.GeoDataFrame(
        pd.read_csv("leaves.csv").iloc[:, :4], geometry=points, crs=32616
    )
    samples = from_scene("scene.tif", plots[:24], ["N", "LMA"], std={"LMA": "LMA_sd"})
    assert_array_equal(samples.censored, given["censored"][:24])
    assert_array_equal(samples.y_std, given["y_std"][:24])
    skhsi.predict_image(samples.fit(), "scene.tif", "map.tif")
    result = check_map("map.tif", plots[24:], "N")
    assert result.scores.censored[0] == np.count_nonzero(given["censored"][24:])
    assert result.scores.RMSE[0] < 0.1
    assert "only limits" in result.remark
