import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE, SelectFromModel

import skhsi
from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi._spectral.relevance import VarianceShares
from skhsi.spatial import LocalMeans


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(60, 8))


def test_a_linear_model_gets_pratts_measure_for_bands_and_covariates(X):
    rng = np.random.default_rng(1)
    X, slopes = X @ rng.normal(size=(8, 8)), rng.normal(size=(8, 2))
    pratt = np.abs(slopes * (np.cov(X.T) @ slopes)).T
    found = VarianceShares.of(lambda rows: rows @ slopes, X, np.arange(6).reshape(2, 3))
    fractions = pratt / pratt.sum(axis=1, keepdims=True)
    assert_allclose(found.feature_importances(), fractions.mean(axis=0), rtol=1e-6)
    by_band = pratt[:, :3] + pratt[:, 3:6]
    assert_allclose(found.band_relevance() ** 2, by_band / by_band.mean(axis=1)[:, None], rtol=1e-6)


@pytest.mark.parametrize(
    "model", [MultitaskGPRegressor(), LpMKLClassifier(), LpMKLClassifier(loss="hinge")], ids=repr
)
def test_scikit_learns_selectors_find_the_columns_that_matter(X, model):
    y = X[:, 2] - X[:, 5]
    y = y if isinstance(model, MultitaskGPRegressor) else np.digitize(y, [-0.6, 0.6])
    for selector in (
        SelectFromModel(model, max_features=2),
        RFE(model, n_features_to_select=2, step=3),
    ):
        assert_array_equal(selector.fit(X, y).get_support(indices=True), [2, 5])
    assert not hasattr(model, "feature_importances_")


@pytest.mark.parametrize("model", [MultitaskGPRegressor(), LpMKLClassifier()], ids=repr)
def test_importances_follow_a_new_fit_and_a_file(X, model, tmp_path):
    for column in 1, 6:
        assert model.fit(X, np.sign(X[:, column])).feature_importances_.argmax() == column
    assert model.band_relevance().shape == (8,)
    assert_allclose(model.feature_importances_, model.band_relevance() ** 2 / 8, atol=1e-9)
    skhsi.save(model, tmp_path / "model.skhsi")
    loaded = skhsi.load(tmp_path / "model.skhsi")
    assert_allclose(loaded.feature_importances_, model.feature_importances_, atol=1e-6)


def test_a_category_has_an_importance(X):
    frame = pd.DataFrame(X, columns=range(500, 580, 10)).assign(kind=list("abc") * 20)
    parts = np.array([X[:, 0], 2 * (frame["kind"] == "b")])
    model = MultitaskGPRegressor().fit(frame, parts.sum(axis=0))
    shares = np.cov(parts).sum(axis=0) / np.cov(parts).sum()
    assert_allclose(model.feature_importances_[[0, 8]], shares, atol=0.01)


def test_each_class_has_its_own_bands_and_spatial_features_count_with_theirs():
    spatial, y = LocalMeans(), np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, spatial.n_blocks, 6)) + 10
    X[np.arange(60), :, 2 * y] += 3
    model = LpMKLClassifier(spatial=spatial).fit(X.reshape(60, -1), y)
    assert model.band_relevance().shape == (3, 6)
    assert_array_equal(model.band_relevance().argmax(axis=1), [0, 2, 4])
    assert model.feature_importances_.shape == (6 * spatial.n_blocks,)
