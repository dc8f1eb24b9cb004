import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, get_config
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from skhsi import LpMKLClassifier, MultitaskGPRegressor, SpectralModel
from skhsi.model_selection import SpatialBlockKFold
from skhsi.resampling import WaterBandRemover


@pytest.mark.parametrize("inner", [Ridge(), LogisticRegression()])
def test_it_is_a_scikit_learn_estimator(inner):
    check_estimator(SpectralModel(inner), on_skip=None)


def test_it_remembers_names_and_predicts_as_its_estimator():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((30, 3)), columns=[0.5, 0.6, 0.7])
    y = pd.Series(rng.random(30), name="N")
    model = SpectralModel(Ridge()).fit(X, y)
    assert (model.wavelengths_.tolist(), model.target_names_.tolist()) == ([500, 600, 700], ["N"])
    np.testing.assert_allclose(model.predict(X), Ridge().fit(X, y).predict(X))
    assert (
        model.novelty_score(pd.DataFrame([[0.5, 0.5, 0.5], [5, 0, 0]], columns=X.columns)) > 1
    ).tolist() == [False, True]
    assert not hasattr(model, "predict_proba")


def test_metadata_is_routed(mixtures):
    X, Y = mixtures(30)
    site, weight = np.arange(30) % 5, np.linspace(0.1, 5, 30)
    expected = MultitaskGPRegressor().fit(X, Y, site).predict(X, return_std=True)
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(SpectralModel(MultitaskGPRegressor().set_fit_request(groups="site")))
        assert_allclose(model.fit(X, Y, site=site).predict(X, return_std=True), expected)
        ridge = SpectralModel(Ridge().set_fit_request(sample_weight=True))
        found = make_pipeline(ridge).fit(X, Y, sample_weight=weight).predict(X)
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            make_pipeline(SpectralModel(Ridge())).fit(X, Y, sample_weight=weight)
    assert_allclose(found, Ridge().fit(X, Y, weight).predict(X))


def test_its_pipeline_may_drop_bands_of_nan(mixtures):
    X, Y = mixtures(30)
    frame = pd.DataFrame(X, columns=np.arange(1200, 1600, 10))
    frame.loc[:, 1350:1450], frame.loc[3, 1460] = np.nan, np.nan
    pipeline = make_pipeline(WaterBandRemover(), Ridge())
    model = SpectralModel(pipeline).fit(frame, Y)
    assert_allclose(model.predict(frame), pipeline.fit(frame, Y).predict(frame))
    assert model.novelty_score(frame).max() < 1 < model.novelty_score(frame + 9).min()
    with pytest.raises(ValueError, match="NaN"):
        SpectralModel(Ridge()).fit(frame, Y)


@pytest.mark.parametrize("piped", [False, True])
def test_a_search_inside_gets_the_groups_and_gives_intervals(piped):
    rng, site = np.random.default_rng(0), np.arange(36) // 6
    X = rng.normal(size=(36, 4)) + rng.normal(size=(6, 4))[site]
    y = X[:, 0] + rng.normal(size=6)[site] + rng.normal(0, 0.1, 36)
    inner = MultitaskGPRegressor(random_state=0)
    inner = make_pipeline(StandardScaler(), inner) if piped else inner
    search = GridSearchCV(inner, {}, cv=GroupKFold(2))
    model = SpectralModel(search).fit(X, y, groups=site)
    Z = StandardScaler().fit_transform(X) if piped else X
    grouped, plain = (MultitaskGPRegressor(random_state=0).fit(Z, y, own) for own in (site, None))
    assert_allclose(model.predict_interval(X, 0.8), grouped.predict_interval(Z, 0.8))
    assert_allclose(model.predict(X, return_std=True), grouped.predict(Z, return_std=True))
    assert not np.allclose(model.predict_interval(X), plain.predict_interval(Z), atol=0.01)
    assert model.novelty_score(X[:1] + 50) > 1
    assert not hasattr(model, "predict_set")
    assert not get_config()["enable_metadata_routing"]


def test_a_pipeline_inside_gives_sets_and_still_takes_prefixed_parameters():
    X, plot = np.random.default_rng(0).normal(size=(40, 4)), np.arange(40) // 2
    y, Z = X[:, 0] > 0, StandardScaler().fit_transform(X)
    expected = LpMKLClassifier().fit(Z, y, groups=plot)
    for name in "groups", "lpmklclassifier__groups":
        model = SpectralModel(make_pipeline(StandardScaler(), LpMKLClassifier()))
        model.fit(X, y, **{name: plot})
        assert_allclose(model.predict_proba(X), expected.predict_proba(Z))
        assert (model.predict_set(X, 0.99) == expected.predict_set(Z, 0.99)).all()


def test_coordinates_go_to_the_splitter_alone():
    X, places = np.random.default_rng(0).normal(size=(32, 3)), np.argwhere(np.ones((4, 8)))
    search = GridSearchCV(
        MultitaskGPRegressor(), {}, cv=SpatialBlockKFold(2, block_size=4, buffer=0)
    )
    assert SpectralModel(search).fit(X, X[:, 0], groups=places).estimator_.best_score_ > 0.9
