"""A folded model must give what the model itself gives for the restored spectra."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi._apply.matching import match_source
from skhsi._apply.predictor import Predictor
from skhsi._apply.scale import Source
from skhsi.io import Bands
from skhsi.preprocessing import SNV

FINE, COARSE = np.arange(590, 1001, 2), np.arange(590, 1001, 10)


@pytest.fixture(scope="module")
def coarse(leaves):
    """Spectra at the coarse bands. Some are much darker, and some have a foreign shape."""
    spectra = leaves(200, COARSE, seed=1)[0]
    spectra[:20] *= np.linspace(0.2, 1, 20)[:, None]
    spectra[20:60] += np.outer(np.linspace(0, 0.4, 40), np.sin(COARSE / 20))
    return spectra


def matched(model, coarse, **options):
    predictor, bands = Predictor(model, **options), Bands(COARSE > 0, COARSE.astype(float))
    return predictor, match_source(predictor, Source("scene", bands, coarse), None)


def frame(leaves, n):
    X, traits = leaves(n, FINE)
    return pd.DataFrame(X, columns=FINE.astype(str)), traits


@pytest.mark.parametrize("n_samples", [60, 260], ids=["kernels", "network"])
def test_traits(leaves, coarse, n_samples):
    X, traits = frame(leaves, n_samples)
    if n_samples == 260:
        traits = np.abs(traits.N - traits.LMA / 22).to_frame("bent")
    model = MultitaskGPRegressor(random_state=0).fit(X, traits)
    assert model.network_weights_.any() == (n_samples == 260)
    predictor, match = matched(model, coarse)
    assert match.depth(predictor) == len(COARSE)

    restored = pd.DataFrame(match.for_model(coarse), columns=X.columns)
    mean, std = model.predict(restored, return_std=True)
    mean, std = mean.reshape(len(coarse), -1), std.reshape(len(coarse), -1)
    std = np.sqrt(std**2 + match.added_variance)
    expected = predictor(restored.to_numpy(), match.observed(coarse))
    assert 0.1 < expected.unlike.mean() < 0.9
    match = pickle.loads(pickle.dumps(match))  # As Dask sends it to a worker.
    for dtype, tolerance in (np.float64, 1e-6), (np.float32, 5e-3):
        values, unlike = match.predict(predictor, coarse.astype(dtype))
        assert_allclose((values[:, ::2] - mean) / std, 0, atol=tolerance)
        assert_allclose(values[:, 1::2], std, rtol=tolerance)
        assert unlike.tolist() == expected.unlike.tolist()


@pytest.mark.parametrize("n_samples", [8, 90], ids=["summary's novelty", "classes' novelty"])
def test_classes(leaves, coarse, n_samples):
    X, traits = frame(leaves, n_samples)
    model = LpMKLClassifier().fit(X, pd.qcut(traits.N, 3, labels=False))
    predictor, match = matched(model, coarse, probabilities=True)
    assert match.depth(predictor) == len(COARSE)

    restored = pd.DataFrame(match.for_model(coarse), columns=X.columns)
    values, unlike = match.predict(predictor, coarse)
    assert_allclose(values[:, 2:], model.predict_proba(restored), atol=1e-6)
    assert unlike.any()
    expected = predictor(restored.to_numpy(), match.observed(coarse)).unlike
    assert unlike.tolist() == expected.tolist()


def test_a_pipeline_gets_the_restored_spectra(leaves, coarse):
    X, traits = frame(leaves, 40)
    model = make_pipeline(SNV(), MultitaskGPRegressor()).fit(X, traits.N)
    predictor, match = matched(model, coarse)
    assert match.depth(predictor) == len(FINE)
    expected = model.predict(pd.DataFrame(match.for_model(coarse), columns=X.columns))
    assert_allclose(match.predict(predictor, coarse).values[:, 0], expected)
