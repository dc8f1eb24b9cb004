"""The regressor as scikit-learn and its users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, PairwiseKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhsi import BandGroupTransformer, MultitaskGPRegressor
from skhsi.kernels import Linear, NeuralNetwork, SquaredExponential
from skhsi.metrics import masked_r2_score, masked_r2_scorer

PAPER = {"rank": 1, "noise": "independent", "inference": "likelihood", "warp": False}
each_model = pytest.mark.parametrize(
    "settings", [{}, {"kernels": [SquaredExponential(), NeuralNetwork()], **PAPER}], ids=len
)


@parametrize_with_checks([MultitaskGPRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def fitted(gappy):
    return MultitaskGPRegressor().fit(*gappy)


@pytest.mark.parametrize("columns", [0, [0], [0, 1]], ids=str)
def test_results_are_shaped_like_y(gappy, columns):
    X, y = gappy[0], gappy[1][:, columns]
    gp, shape = MultitaskGPRegressor().fit(X, y), (5, *y.shape[1:])
    for table in (*gp.predict(X[:5], return_std=True), *gp.predict_interval(X[:5])):
        assert table.shape == shape
    assert gp.predict(X[:5], return_cov=True)[1].shape == 2 * shape
    assert gp.sample_y(X[:5], 7).shape == (*shape, 7)
    assert gp.predict_loo().shape == y.shape
    assert gp.band_relevance().shape == (*shape[1:], X.shape[1])


def test_every_way_to_predict_agrees(fitted, mixtures):
    X, Y = mixtures(4, seed=3)
    Y[:, ::2] = np.nan
    assert_allclose(fitted.predict(X, y_known=Y * np.nan), fitted.predict(X))
    for known in (None, Y):
        mean, std = fitted.predict(X, return_std=True, y_known=known)
        assert_allclose(fitted.predict(X, y_known=known), mean)
        cov = fitted.predict(X, return_cov=True, y_known=known)[1]
        assert_allclose(np.einsum("itit->it", cov), std**2, atol=1e-12)
        draws = fitted.sample_y(X, 40_000, y_known=known)
        assert (np.abs(draws.mean(axis=-1) - mean) <= 0.03 * std + 1e-9).all()
        assert_allclose(draws.std(axis=-1), std, rtol=0.03, atol=1e-9)
        ends = np.quantile(draws, [0.05, 0.95], axis=-1)
        assert (np.abs(ends - fitted.predict_interval(X, 0.9, known)) <= 0.06 * std + 1e-9).all()
    flat = cov.reshape(12, 12)
    assert np.abs(np.cov(draws.reshape(12, -1)) - flat).max() < 0.03 * flat.max()


def test_grid_search_reaches_inside_with_missing_targets(gappy, mixtures):
    kernel, groups = SquaredExponential(1.0, "fixed"), BandGroupTransformer(n_groups=2)
    pipeline = make_pipeline(StandardScaler(), MultitaskGPRegressor([("coarse", groups, kernel)]))
    grid = {
        "multitaskgpregressor__coarse__transformer__n_groups": [1, 8],
        "multitaskgpregressor__coarse__kernel__length_scale": [1e-3, 5.0],
    }
    for scoring in (None, masked_r2_scorer):
        search = GridSearchCV(pipeline, grid, cv=3, scoring=scoring).fit(*gappy)
        assert sorted(search.best_params_.values()) == [5.0, 8]
    assert (groups.n_groups, kernel.length_scale) == (2, 1.0)
    X, Y = mixtures(50, seed=2)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert masked_r2_score(Y, best.predict(X)) > 0.7
    std = best.predict(X, return_std=True)[1]
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(best.predict(X, return_std=True)[1], std)


@pytest.mark.parametrize(
    "kernel", [RBF(), 2.0 * Matern() + DotProduct() + WhiteKernel(), RBF([1.0] * 8)], ids=type
)
def test_scikit_learn_kernels_learn_in_any_units(mixtures, kernel):
    X, Y = mixtures(90, n_bands=8)
    X = 1000 * (X - 10)
    gp = MultitaskGPRegressor([kernel]).fit(X[:50], Y[:50, 0])
    assert gp.score(X[50:], Y[50:, 0]) > 0.75


def test_automatic_rank_finds_two_factors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 25))
    Y = X @ rng.normal(size=(25, 2)) @ [[1, 0, 1, 1], [0, 1, 1, -1]]
    Y += 0.05 * rng.normal(size=Y.shape)
    Y[rng.uniform(size=Y.shape) < 0.4] = np.nan
    settings = {**PAPER, "rank": "auto", "random_state": 0}
    assert MultitaskGPRegressor([Linear(1.0, "fixed")], **settings).fit(X, Y).rank_ >= 2


@each_model
def test_task_correlations_have_the_right_signs(gappy, settings):
    correlations = MultitaskGPRegressor(**settings).fit(*gappy).task_correlations_
    assert correlations[0, 1] < -0.6
    assert abs(correlations[0, 2]) < 0.5


def test_independent_noise_is_diagonal(gappy, fitted):
    noise = MultitaskGPRegressor(noise="independent").fit(*gappy).noise_covariance_
    assert_allclose(noise, np.diag(np.diag(noise)))
    assert fitted.noise_covariance_[0, 1] < 0


def test_restarts_are_reproducible_and_leave_global_state_alone(gappy):
    def fit(**settings):
        return MultitaskGPRegressor([SquaredExponential()], **PAPER, **settings).fit(*gappy)

    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, second = fit(n_restarts=2, random_state=3), fit(n_restarts=2, random_state=3)
    assert_array_equal(first.predict(gappy[0]), second.predict(gappy[0]))
    assert fit(n_restarts=1).log_marginal_likelihood_value_ >= fit().log_marginal_likelihood_value_
    first.sample_y(gappy[0][:2], random_state=None)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_data_frames_name_the_traits(gappy, fitted):
    X, Y = gappy
    frame = pd.DataFrame(Y, columns=["N", "LMA", "water"]).astype("Float64")
    gp = MultitaskGPRegressor().fit(X, frame)
    expected = fitted.predict(X + 0.1, y_known=Y * [np.nan, 1, 1])
    assert_allclose(gp.predict(X + 0.1, y_known=frame[["water", "LMA"]]), expected, rtol=1e-6)
    assert_allclose(gp.predict(X + 0.1, y_known=frame.assign(N=pd.NA)), expected, rtol=1e-6)
    assert gp.score(X, frame.iloc[:, ::-1]) == pytest.approx(fitted.score(X, Y))
    assert_array_equal(gp.suggest_samples(X, 2, "LMA"), fitted.suggest_samples(X, 2, 1))
    with pytest.raises(ValueError, match=r"traits \['C'\]"):
        gp.predict(X, y_known=frame.rename(columns={"N": "C"}))
    with pytest.raises(ValueError, match="Task 'LMA' has no measured value"):
        gp.fit(X, frame.assign(LMA=np.nan))


@each_model
def test_constant_targets(gappy, settings):
    X, Y = gappy[0], gappy[1].copy()
    Y[:, 1] = Y[:, 1] * 0 + 0.1
    for y in (Y, Y[:, 1:2]):
        gp = MultitaskGPRegressor(**settings).fit(X, y)
        mean, std = gp.predict(X + 1, return_std=True, y_known=y * 1.1 if y is Y else None)
        column = 1 if y is Y else 0
        missing = np.isnan(y[:, column])
        assert_allclose(mean[missing, column], 0.1)
        assert (std[missing, column] > 0).all()
        assert std[:, column].max() < 0.1
        assert np.isfinite(mean).all()
        assert_allclose(gp.predict_loo()[:, column], y[:, column])


def test_one_value_is_not_taken_for_certainty(gappy):
    X, Y = gappy[0], gappy[1].copy()
    Y[:, 0] = np.nan
    Y[3, 0] = 2.0
    mean, std = MultitaskGPRegressor().fit(X, Y).predict(X[10:], return_std=True)
    assert_allclose(mean[:, 0], 2.0, atol=0.5)
    assert (std[:, 0] > 0.5).all()


@each_model
def test_repeats_zeros_and_int16(mixtures, settings):
    X, Y = mixtures(80)
    X = (2000 * X).astype(np.int16)
    X[:, 7] = 0
    rows = [*range(40), *range(10)]
    gp = MultitaskGPRegressor(**settings).fit(X[rows], Y[rows])
    assert gp.score(X[40:], Y[40:]) > 0.8
    mean, std = gp.predict(X.astype(float), return_std=True)
    assert (np.abs(gp.predict(X) - mean) < 0.01 * std).all()
    X[0] = 0
    gp.fit(X[:40], Y[:40])
    assert np.isfinite(gp.predict(X, return_std=True)).all()
    assert gp.score(X[40:], Y[40:]) > 0.7


@each_model
def test_identical_spectra_give_the_mean(settings):
    y = np.random.default_rng(0).normal(3, 1, 30)
    X = np.full((30, 30), 0.1)
    mean, std = MultitaskGPRegressor(**settings).fit(X, y).predict(X[:1], return_std=True)
    assert mean[0] == pytest.approx(y.mean(), abs=0.02)
    assert 0.99 < std[0] / y.std() < 1.25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 0}, "rank must be"),
        ({"rank": 4}, "rank must be"),
        ({"noise": "full"}, "noise must be"),
        ({"inference": "mcmc"}, "inference must be"),
        ({"n_restarts": -1}, "n_restarts"),
        ({"kernels": [PairwiseKernel(metric="additive_chi2")]}, "indefinite"),
    ],
)
def test_bad_parameters_are_named(gappy, settings, message):
    with pytest.raises(ValueError, match=message):
        MultitaskGPRegressor(**settings).fit(*gappy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gp, X, Y: sklearn.clone(gp).fit(X, Y * [1, np.nan, 1]), "Task 1 has no measured"),
        (lambda gp, X, Y: sklearn.clone(gp).fit(X, Y + np.inf), "y contains infinity"),
        (lambda gp, X, Y: gp.predict(X * np.nan), "X contains NaN"),
        (lambda gp, X, Y: gp.predict(X[:, 1:]), "39 features"),
        (lambda gp, X, Y: gp.predict(X, y_known=Y[:, :2]), "y_known must have"),
        (lambda gp, X, Y: gp.predict(X, return_std=True, return_cov=True), "At most one"),
        (lambda gp, X, Y: gp.predict(np.tile(X, (80, 1)), return_cov=True), "limited to 10,000"),
        (lambda gp, X, Y: gp.predict_interval(X, 90), "between 0 and 1"),
        (lambda gp, X, Y: gp.suggest_samples(X, task=3), "task must be"),
        (lambda gp, X, Y: gp.suggest_samples(X, 46), "n_samples"),
    ],
)
def test_bad_input_is_named(fitted, gappy, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted, *gappy)
