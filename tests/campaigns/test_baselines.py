import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

from skhsi.campaigns import TrainingSet, _baselines
from skhsi.campaigns._baselines import baseline_classes, baseline_trait, lda_path, pls_path
from skhsi.io import Bands


def halves(X, y, covariates=None):
    samples = TrainingSet(X, y, Bands(np.ones(X.shape[1], bool)), covariates=covariates)
    return [samples.take(rows) for rows in np.array_split(np.arange(len(X)), 2)]


@pytest.mark.parametrize("n_bands", [6, 80])
def test_pls_is_scikit_learns(mixtures, n_bands):
    X, Y = mixtures(50, n_bands=n_bands)
    path = pls_path(X[:40], Y[:40, 0], X[40:])
    for count in (1, 5, 20):
        pls = PLSRegression(min(count, n_bands), scale=False).fit(X[:40], Y[:40, 0])
        assert_allclose(path[:, count - 1], pls.predict(X[40:]), rtol=1e-6)


def test_pls_stops_at_the_rank():
    X = np.outer(np.arange(12.0), [1, 2, 3]) + 5
    assert_allclose(
        pls_path(X[:9], X[:9, 0] ** 2, X[9:]).T,
        [np.polyval(np.polyfit(X[:9, 0], X[:9, 0] ** 2, 1), X[9:, 0])] * 20,
    )
    assert_allclose(pls_path(X[:9], np.ones(9), X[9:]), 1)


def test_pca_lda_is_scikit_learns(mixtures):
    X, Y = mixtures(300)
    y = np.digitize(Y[:, 0], [4.5, 6])
    path = lda_path(X[:100], y[:100], X[100:])
    for column, count in ((0, 2), (4, 15)):
        lda = make_pipeline(PCA(count), LinearDiscriminantAnalysis(solver="lsqr"))
        assert_array_equal(path[:, column], lda.fit(X[:100], y[:100]).predict(X[100:]))


def test_the_baselines_choose_a_pretreatment(mixtures):
    X, Y = mixtures(80)
    X = X + 30 * np.linspace(0, 1, 40)
    X *= np.exp(np.random.default_rng(1).normal(0, 1, (80, 1)))  # Only SNV undoes this.
    train, test = halves(X, pd.DataFrame({"y": Y[:, 2]}))
    plain = PLSRegression(6).fit(train.X, train.y).predict(test.X)
    assert (
        r2_score(test.y, plain) < 0.8 < 0.9 < r2_score(test.y, baseline_trait(train, test, "y", 0))
    )
    train, test = halves(X, Y[:, 2] > -40)
    assert np.mean(baseline_classes(train, test, 0)["PCA-LDA"] == test.y) > 0.85


def test_the_baselines_use_covariates(mixtures):
    X, rng = mixtures(120)[0], np.random.default_rng(2)
    covariates = pd.DataFrame(
        {"kind": rng.choice(["a", "b"], 120), "height": rng.normal(9e3, 50, 120)}
    )
    y = 100 * (covariates.kind == "a") + covariates.height
    covariates.loc[70, "kind"], covariates.loc[3, "height"] = "new", np.nan
    train, test = halves(X, y.to_frame("y"), covariates)
    assert r2_score(test.y, baseline_trait(train, test, "y", 0)) > 0.9
    train, test = halves(X, y.to_numpy() > 9050, covariates)
    assert all(np.mean(own == test.y) > 0.85 for own in baseline_classes(train, test, 0).values())


def test_the_baselines_run_on_one_thread(mixtures, monkeypatch):
    """Their many small products take several times as long on threads that share a busy core."""
    X, Y = mixtures(40)
    seen, autoscaling = [], _baselines._autoscaling

    def watched(rows):
        seen.extend(pool["num_threads"] for pool in threadpool_info())
        return autoscaling(rows)

    monkeypatch.setattr(_baselines, "_autoscaling", watched)
    with threadpool_limits(2):
        baseline_trait(*halves(X, pd.DataFrame({"N": Y[:, 0]})), "N", 0)
        baseline_classes(*halves(X, np.arange(40) % 2), 0)
    assert set(seen) == {1}
