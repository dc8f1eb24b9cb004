"""The precomputed kernels that predict, against one plain kernel matrix for each term."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.gaussian_process.kernels import RBF

from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi._utils.linalg import correlated, lower_root, times_lower
from skhsi._views.maps import Affine, Bins, Slope
from skhsi._views.steps import Whiten
from skhsi.kernels import Linear, NeuralNetwork

OWN = [
    ("pca", PCA(3), Linear()),
    ("some", [1, 5, 9], RBF()),
    ("all", "passthrough", NeuralNetwork()),
]


def plain(gp, X):
    """The mean and deviation, in double precision and with nothing precomputed."""
    model = gp._model
    features = model.support.views.transform(np.asarray(X, float))
    cross = list(model.support.views.grams(model.kernels, features, model.support.features))
    diagonals = [
        k.diag(F)
        for k, F in zip(model.kernels, model.support.views.per_term(features), strict=True)
    ]
    sd = np.sqrt(np.einsum("bii->bi", model.posterior.row_covariances(cross, diagonals)))
    mean = model.predictive.expectation(gaussian := model.posterior.mean(cross))
    return mean, model.predictive.deviation(gaussian, sd, mean)


@pytest.mark.parametrize("n_bands", [12, 120, 700])
@pytest.mark.parametrize(
    ("n_tasks", "settings"),
    [(1, {}), (3, {}), (3, {"n_inducing": 25}), (2, {"rank": 1}), (2, {"kernels": OWN})],
)
def test_the_regressor(mixtures, n_bands, n_tasks, settings):
    X, Y = mixtures(240, n_bands=n_bands)
    Y[:15, 0] = np.nan
    gp = MultitaskGPRegressor(**settings).fit(1000 * X[:40], Y[:40, :n_tasks])
    new = np.round(1000 * X[40:] * np.linspace(0.98, 1.02, 200)[:, None])
    mean, std = plain(gp, new)
    for dtype, tolerance in (np.float64, 1e-6), (np.float32, 0.01), (np.int16, 0.01):
        found = [gp.predict(new.astype(dtype)), *gp.predict(new.astype(dtype), return_std=True)]
        assert (np.abs(np.subtract(found, [mean, mean, std])) < tolerance * std).all()


def test_the_default_regressor_keeps_single_precision_and_one_kernel_a_task(gappy):
    precomputed = (
        MultitaskGPRegressor().fit(*gappy)._model._precomputed_for(gappy[0].astype(np.float32))
    )
    assert precomputed.kernels.dtype == np.float32
    assert len(precomputed.posterior.B) == 3 + 1


@pytest.mark.parametrize("n_bands", [12, 120, 700])
def test_the_classifier(mixtures, n_bands):
    X, Y = mixtures(2080, n_bands=n_bands)
    X = X.astype(np.float32)
    model = LpMKLClassifier().fit(X[:80], pd.qcut(Y[:80, 0], 4, labels=False))
    own = model._model
    views, kernels = own.support.views, [term.kernel for term in own.kernels]
    grams = views.grams(kernels, views.transform(X[80:].astype(float)), own.support.features)
    K = sum(term.factor * K for term, K in zip(own.kernels, grams, strict=True))
    expected = softmax(K @ own.coefficients + own.intercept, axis=1)
    assert_allclose(model.predict_proba(X[80:].astype(float)), expected, atol=1e-8)
    assert_allclose(model.predict_proba(X[80:]), expected, atol=2e-3)
    assert np.mean(model.predict(X[80:]) == expected.argmax(axis=1)) >= 0.999


@pytest.mark.parametrize(
    "step",
    [Slope(0.001), Slope(0.2), Bins(17, 5), Affine(1.0, np.arange(17.0)), Whiten(0.1, n_windows=3)],
)
def test_pulling_back_is_the_jacobian(step):
    fitted = step.fit(np.random.default_rng(0).normal(size=(9, 17)), None, None)[0]
    jacobian = fitted(np.eye(17)) - fitted(np.zeros((1, 17)))
    assert_allclose(fitted.pull_back(np.eye(jacobian.shape[1])), jacobian, atol=1e-12)


def test_the_factors_give_the_task_matrices(gappy):
    gp = MultitaskGPRegressor().fit(*gappy)
    A, v = gp._model.factors
    assert_allclose(A * v[:, None] @ A.T, gp.task_covariances_, atol=1e-12)


@pytest.mark.parametrize("n_rows", [20, 300])
def test_a_triangular_root_keeps_lengths(n_rows):
    rng = np.random.default_rng(0)
    F, x = rng.normal(size=(n_rows, 150)), rng.normal(size=(5, 150))
    found = times_lower(lower_root(F), x)
    assert_allclose(np.linalg.norm(found, axis=1), np.linalg.norm(x @ F.T, axis=1))


def test_draws_have_a_singular_covariance():
    rng = np.random.RandomState(0)
    F = rng.normal(size=(5, 2))
    assert_allclose(np.cov(correlated(F @ F.T, 40_000, rng).T), F @ F.T, atol=0.1)


@pytest.mark.parametrize("noise", [1e-5, 3e-4, 3e-3])
def test_single_precision_gives_way_where_deviations_are_tiny(noise):
    rng = np.random.default_rng(0)
    Y = rng.uniform(1, 3, (300, 2))
    dips = np.exp(-(((np.arange(60) - np.array([[15], [40]])) / 5) ** 2))
    X = np.float32(0.4 - 0.05 * Y @ dips + rng.normal(0, noise, (300, 60)))
    gp = MultitaskGPRegressor().fit(X[:100], Y[:100])
    mean, std = plain(gp, X)
    assert (np.abs(np.subtract(gp.predict(X, return_std=True), [mean, std])) < 0.01 * std).all()
