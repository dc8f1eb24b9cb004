import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import check_estimator

from skhsi import SpectralModel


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
    assert (model.novelty_score([[0.5, 0.5, 0.5], [5, 0, 0]]) > 1).tolist() == [False, True]
    assert not hasattr(model, "predict_proba")
