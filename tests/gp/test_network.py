"""The network as the prior mean, against finite differences and textbook conditioning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error as rmse

import skhsi
from skhsi import MultitaskGPRegressor
from skhsi._gp import constants, network
from skhsi._views.maps import Slope
from skhsi._views.steps import PrincipalComponents


def ratios(n, seed=0):
    """Spectra of eight absorbers, and traits that are strongly non-linear in three of them."""
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(0.2, 1, (n, 8))
    dips = np.exp(-(((np.arange(30) - np.linspace(2, 27, 8)[:, None]) / 2) ** 2))
    X = 1 - 0.1 * amounts @ dips + rng.normal(0, 2e-4, (n, 30))
    a, b, c = amounts.T[:3]
    Y = np.column_stack([3 * np.abs(a - b), 3 * np.abs(a - b) + 3 * np.abs(c - a)])
    return X, Y + rng.normal(0, 0.1, Y.shape)


X, Y = ratios(300)
Y[:100, 1] = np.nan
NEW, TRUTH = ratios(1500, seed=1)


@pytest.fixture(scope="module")
def gp():
    return MultitaskGPRegressor().fit(X, Y)


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(2, *shape)) for shape in [(3, 4), (4, 4), (4, 2)]]
    biases = [rng.normal(size=(2, 1, W.shape[2])) for W in weights]
    x, z = rng.normal(size=(2, 6, 3)), rng.normal(size=(2, 6, 2))
    z[0, :2, 1] = np.nan

    def loss():
        a = x
        for W, b in zip(weights[:-1], biases[:-1], strict=True):
            a = (a @ W + b) / (1 + np.exp(-(a @ W + b)))
        error, width = np.abs(a @ weights[-1] + biases[-1] - z), constants.HUBER_WIDTH
        return 0.5 * np.nansum(np.where(error < width, error**2 / 2, width * (error - width / 2)))

    found = network.gradients(weights, biases, x, z, np.full(z.shape, 0.5))
    for values, gradient in zip(weights + biases, found, strict=True):
        for index in np.ndindex(values.shape):
            values[index] += 1e-6
            above = loss()
            values[index] -= 2e-6
            assert (above - loss()) / 2e-6 == pytest.approx(gradient[index], abs=1e-5)
            values[index] += 1e-6


def test_it_learns_what_the_kernels_miss_and_stays_honest(gp, monkeypatch):
    monkeypatch.setattr(constants, "LEAST_SAMPLES_FOR_NETWORK", 1000)
    plain = MultitaskGPRegressor().fit(X, Y)
    assert (gp.network_weights_ > 0.3).all()
    assert not plain.network_weights_.any()
    assert rmse(TRUTH, gp.predict(NEW)) < 0.92 * rmse(TRUTH, plain.predict(NEW))
    for known in (None, TRUTH * [1, np.nan]):
        lower, upper = gp.predict_interval(NEW, y_known=known)
        assert 0.86 < np.mean(((lower < TRUTH) & (upper > TRUTH))[:, 1]) < 0.97
    # Leave-one-out errors come from perceptrons that have not seen the row.
    assert rmse(Y[:, 0], gp.predict_loo()[:, 0]) > 0.9 * rmse(TRUTH[:, 0], gp.predict(NEW)[:, 0])


def test_it_earns_nothing_on_labels_that_are_noise():
    y = np.random.default_rng(0).normal(size=len(X))
    gp = MultitaskGPRegressor().fit(X, y)
    assert gp.predict(NEW).std() < 0.2
    assert np.corrcoef(gp.predict_loo(), y)[0, 1] < 0.15


def test_replicates_without_groups_do_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    scans = np.repeat(X[:100], 3, axis=0) + rng.normal(0, 2e-4, X.shape)
    gp = MultitaskGPRegressor().fit(scans, np.repeat(Y[:100, 0], 3))
    lower, upper = gp.predict_interval(NEW)
    assert np.mean((lower < TRUTH[:, 0]) & (upper > TRUTH[:, 0])) > 0.82


def test_the_posterior_is_the_textbook_one_with_a_prior_mean(gp):
    model = gp._model
    B, support, Z = model.posterior.B, model.support, model.fit.Z

    def covariance(rows):
        cross, _ = support.kernels_with(model.kernels, rows)
        terms = sum(np.kron(K, own) for K, own in zip(cross, B, strict=False))
        return terms + np.kron(np.full_like(cross[0], constants.MEAN_VARIANCE), np.eye(2))

    seen = ~np.isnan(Z).ravel()
    noise = np.kron(np.eye(len(Z)), B[-1]) + np.diag(model.fit.observations.added_noise.ravel())
    sigma = (covariance(support.spectra) + noise)[np.ix_(seen, seen)]
    alpha = np.linalg.solve(sigma, (Z - model.network(support.spectra)).ravel()[seen])
    mean = model.network(NEW[:9]) + (covariance(NEW[:9])[:, seen] @ alpha).reshape(-1, 2)
    assert_allclose(gp.predict(NEW[:9]), model.predictive.expectation(mean), atol=1e-4)


def test_a_sparse_fit_through_every_sample_weighs_it_as_the_exact_one_does(gp):
    sparse = MultitaskGPRegressor(n_inducing=len(X), random_state=0).fit(X, Y)
    assert_allclose(sparse.network_weights_, gp.network_weights_, atol=0.01)
    assert_allclose(sparse.predict(NEW[:50]), gp.predict(NEW[:50]), atol=0.01)


def test_a_dominant_network_needs_few_inducing_samples(monkeypatch):
    monkeypatch.setattr(constants, "MOST_SUBSAMPLE_ROWS", 200)
    monkeypatch.setattr(constants, "INDUCING_CELLS", 200)
    gp = MultitaskGPRegressor(memory_gb=0.03, random_state=0).fit(*ratios(1000))
    assert gp.n_inducing_ == constants.LEAST_INDUCING
    assert rmse(TRUTH, gp.predict(NEW)) < 0.16
    lower, upper = gp.predict_interval(NEW)
    assert 0.87 < np.mean((lower < TRUTH) & (upper > TRUTH)) < 0.95


def test_units_order_and_jitter_change_next_to_nothing(gp):
    rng = np.random.default_rng(0)
    order, jitter = rng.permutation(len(X)), 1e-6 * rng.normal(size=Y.shape)
    other = MultitaskGPRegressor().fit(100 * X[order], 7 * (Y + jitter)[order] - 3)
    assert_allclose((other.predict(100 * NEW) + 3) / 7, gp.predict(NEW), atol=0.02)


def test_single_precision_and_a_model_file_give_its_answers(gp, tmp_path):
    expected = gp.predict(NEW, return_std=True)
    assert_allclose(gp.predict(NEW.astype("f4"), return_std=True), expected, atol=2e-3)
    skhsi.save(gp, tmp_path / "model.skhsi")
    loaded = skhsi.load(tmp_path / "model.skhsi")
    assert_allclose(loaded.predict(NEW, return_std=True), expected, atol=1e-8)
    assert_allclose(loaded.predict_loo(), gp.predict_loo(), atol=1e-8)
    assert_array_equal(loaded.network_weights_, gp.network_weights_)


@pytest.mark.parametrize("shape", [(400, 60), (60, 400)])
def test_principal_components_leave_out_white_noise(shape):
    rng = np.random.default_rng(0)
    F = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + rng.normal(size=shape)
    step = PrincipalComponents(40, 1e-3, 2.0, Slope(1e-3))
    scores = step.fit(F, None, None)[0](F)
    assert 3 <= scores.shape[1] <= 3 + 3 + 12
    assert np.mean(np.sum(scores[:, :3] ** 2, axis=1)) == pytest.approx(4)


def test_known_traits_fix_one_that_completes_their_sum():
    X, parts = ratios(300)
    whole, truth = (np.column_stack([own, 10 - own.sum(axis=1)]) for own in (parts, TRUTH))
    gp = MultitaskGPRegressor(warp=False).fit(X, whole)
    assert gp.network_weights_.any()
    known = truth * [1, 1, np.nan]
    alone, helped = (gp.predict(NEW, y_known=own)[:, 2] for own in (None, known))
    assert rmse(truth[:, 2], helped) < 0.1 * rmse(truth[:, 2], alone)
    lower, upper = gp.predict_interval(NEW, y_known=known)
    assert np.mean(((lower < truth) & (upper > truth))[:, 2]) > 0.85
