import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from skhsi import MultitaskGPRegressor, SpectralModel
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
