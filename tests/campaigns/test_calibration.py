"""Intervals on the scores of classes, calibration, and sets of classes in tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

import skhsi
from skhsi.campaigns import check_model, evaluate, from_table
from skhsi.campaigns._calibration import reliability, score_intervals, share_with_interval
from skhsi.cli import main
from skhsi.plots import save_report

NM = [str(nm) for nm in range(500, 620, 10)]


def leaves(n, seed):
    rng, codes = np.random.default_rng(seed), np.arange(n) % 3
    X = 0.4 + 0.03 * np.eye(12)[3 * codes] + rng.normal(0, 0.02, (n, 12))
    species = np.array(["oak", "ash", "pine"])[codes]
    return pd.DataFrame(X, columns=NM).assign(species=species, site=np.arange(n) // 6)


def test_independent_rows_get_wilsons_interval():
    found = share_with_interval(np.arange(900) < 700, np.ones(900), np.arange(900))
    assert_allclose(found[1:], binomtest(700, 900).proportion_ci(method="wilson"), atol=2e-4)
    perfect = share_with_interval(np.ones(90, bool), np.ones(90), np.arange(90) // 10)
    assert perfect[1] < 0.7 < perfect[0] == 1
    assert np.isnan(share_with_interval(np.ones(9, bool), np.ones(9), np.zeros(9))[1])


def test_the_interval_covers_when_groups_succeed_or_fail_together():
    rng, groups = np.random.default_rng(0), np.arange(600) // 30
    draws = (rng.random(600) < rng.beta(1.4, 0.6, 20)[groups] for _ in range(400))
    found = np.array([share_with_interval(hits, np.ones(600), groups) for hits in draws])
    assert 0.92 < np.mean((found[:, 1] < 0.7) & (found[:, 2] > 0.7)) < 0.99


def test_the_figures_are_those_of_scikit_learn_and_show_a_model_that_is_too_sure():
    rng = np.random.default_rng(0)
    measured, sure = rng.choice(3, 20_000, p=[0.7, 0.2, 0.1]), rng.uniform(0.3, 1, 20_000)
    predicted = (measured + (rng.random(20_000) > sure - 0.1)) % 3
    weight = rng.uniform(1, 3, 20_000)
    columns = {"measured": measured, "predicted": predicted, "confidence": sure, "weight": weight}
    found = score_intervals(pd.DataFrame(columns), 0.9).set_index("figure")
    scores = balanced_accuracy_score, cohen_kappa_score
    expected = [score(measured, predicted, sample_weight=weight) for score in scores]
    assert_allclose(found["estimate"][:2], expected)
    assert found.iloc[2]["95% from"] < 0.1 < found.iloc[2]["to"]
    table = reliability(pd.DataFrame(columns))
    assert table["n"].sum() == 20_000
    assert_allclose(table["mean confidence"] - table["accuracy"], 0.1, atol=0.03)


def test_evaluate_and_its_report_show_calibration_and_intervals(tmp_path):
    result = evaluate(from_table(leaves(90, 0), "species", group="site"), n_folds=3)
    scores = result.scores
    assert (scores["95% from"] < scores["overall accuracy"]).all()
    assert (scores["overall accuracy"] < scores["to"]).all()
    assert result.predictions["group"].nunique() == 15
    assert result.calibration["n"].sum() == 90
    save_report(result, tmp_path / "report.html")
    for text in (str(result), (tmp_path / "report.html").read_text("utf-8")):
        assert all(part in text for part in ("mean confidence", "in 90% set", "minus accuracy"))


def test_check_and_predict_give_the_models_own_confidence_and_sets(tmp_path):
    model, new = from_table(leaves(150, 0), "species").fit(), leaves(300, 1)
    sets = model.predict_set(new[NM].to_numpy(), 0.9)
    checked = check_model(model, new).predictions
    assert_allclose(checked["confidence"], model.predict_proba(new[NM].to_numpy()).max(axis=1))
    assert_array_equal(checked["in_set"], sets[new[["species"]].to_numpy() == model.classes_])

    skhsi.save(model, tmp_path / "m.skhsi")
    new.to_csv(tmp_path / "new.csv", index=False)
    files = [str(tmp_path / name) for name in ("m.skhsi", "new.csv", "out.csv")]
    main(["predict", *files[:2], "--sets", "0.9", "--output", files[2]])
    written = pd.read_csv(files[2])
    assert written["class_set"].tolist() == [" | ".join(model.classes_[own]) for own in sets]
    assert written["set_size"].max() > 1


def test_another_classifier_has_calibration_and_no_sets():
    model = from_table(leaves(90, 0), "species").fit(LogisticRegression())
    result = check_model(model, leaves(60, 1))
    assert result.calibration is not None
    assert "in_set" not in result.predictions
    with pytest.raises(ValueError, match="needs an LpMKLClassifier"):
        skhsi.predict_table(model, leaves(9, 1), sets=0.9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        skhsi.predict_table(model, leaves(9, 1), sets=90)


def test_a_map_has_the_models_sets_and_marks_and_a_later_map_removes_the_sets(geotiff, read_map):
    model, X = from_table(leaves(150, 0), "species").fit(), leaves(300, 1)[NM].to_numpy()
    skhsi.save(model, "m.skhsi")
    geotiff(X.reshape(15, 20, 12), wavelengths=NM)
    command = ["predict", "m.skhsi", "scene.tif", "--output", "map.tif"]
    main([*command, "--sets", "0.9", "--probabilities"])
    assert np.mean(read_map("map_sets.tif").reshape(300, 3) == model.predict_set(X, 0.9)) > 0.995
    percent = read_map("map_probabilities.tif").reshape(300, 3)
    assert_allclose(percent, 100 * model.predict_proba(X), atol=0.6)
    assert_array_equal(read_map("map_unlike.tif").ravel(), model.novelty_score(X) > 1)
    main(command)
    assert not Path("map_sets.tif").exists()
    with pytest.raises(ValueError, match="unknown for objects"):
        skhsi.predict_plots(model, "scene.tif", "fields.gpkg", sets=0.9)
