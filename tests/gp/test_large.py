"""The fast and the sparse paths, against the dense one."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error as rmse

from skhsi import MultitaskGPRegressor
from skhsi._gp.likelihood import Decoupled, Dense, Kronecker
from skhsi._gp.plan import make_plan
from skhsi._utils.log import Progress
from skhsi.kernels import Linear, SquaredExponential


@pytest.mark.parametrize("mean_variance", [0.0, 4.0])
def test_kronecker_equals_dense(mean_variance):
    rng = np.random.default_rng(0)
    K, further = (A @ A.T for A in rng.normal(size=(2, 12, 5)))
    B, Z = np.array([A @ A.T for A in rng.normal(size=(2, 3, 3))]), rng.normal(size=(12, 3))
    results = []
    for solver in (Kronecker(), Dense(np.ones(Z.shape, dtype=bool))):
        solver.use([K], [further])
        results.append(solver(B, mean_variance, Z))
    for fast, dense in zip(*results, strict=True):
        assert_allclose(fast, dense, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_decoupled_equals_dense(gaps):
    rng = np.random.default_rng(0)
    *grams, further = (F @ F.T for F in rng.normal(size=(3, 12, 5)))
    A, v, Z = rng.normal(size=(3, 3)), rng.uniform(0.1, 1, (3, 3)), rng.normal(size=(12, 3))
    Z[rng.random(Z.shape) < gaps] = np.nan
    fast, dense, added = Decoupled(~np.isnan(Z)), Dense(~np.isnan(Z)), 2.0 * (Z > 1)
    for solver in (fast, dense):
        solver.use(grams, [further])
        solver.set_noise(added, np.linspace(0.5, 3, 12))
    found, expected = fast(A, v, 4.0, Z), dense(A * v[:, None] @ A.T, 4.0, Z)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood)
    assert_allclose(found.alpha, expected.alpha, atol=1e-9)
    assert_allclose(found.by_v, np.sum(expected.by_B @ A * A, axis=1))
    assert_allclose(found.by_A, 2 * np.sum(expected.by_B[:3] @ A * v[:, None], axis=0))


def answers(gp, X, Y):
    known = Y * [np.nan, 1, 1]
    return [
        *gp.predict(X, return_std=True),
        *gp.predict(X, return_cov=True, y_known=known),
        *gp.predict_loo(return_std=True),
        gp.log_marginal_likelihood_value_,
    ]


@pytest.mark.parametrize(
    ("kernels", "n_inducing", "used"),
    [([SquaredExponential(1.0, "fixed")], 45, None), ([Linear(1.0, "fixed")], 20, 9)],
    ids=["every sample induces", "Woodbury"],
)
def test_sparse_equals_exact_where_it_must(gappy, mixtures, kernels, n_inducing, used):
    X, Y = gappy[0][:, ::5] - 10, gappy[1]
    X_new, Y_new = mixtures(5, seed=2)
    exact = MultitaskGPRegressor(kernels).fit(X, Y)
    sparse = MultitaskGPRegressor(kernels, n_inducing=n_inducing, random_state=0).fit(X, Y)
    assert exact.n_inducing_ is None
    assert sparse.n_inducing_ == (used or (~np.isnan(Y)).any(axis=1).sum())
    both = (answers(gp, X_new[:, ::5] - 10, Y_new) for gp in (sparse, exact))
    for found, expected in zip(*both, strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_small_budget_turns_sparse_and_stays_honest(mixtures, capsys):
    errors, covered = [], []
    for seed in range(4):  # With 40 values of the first trait, one draw's coverage varies by 0.04.
        X, Y = mixtures(1500, seed)
        train, truth = Y[:1000].copy(), Y[1000:]
        train[40:, 0] = np.nan
        gp = MultitaskGPRegressor(memory_gb=0.02, verbose=True, random_state=0).fit(X[:1000], train)
        assert gp.n_inducing_ < 200
        assert "Conditioning on sample" in capsys.readouterr().out
        errors.append(rmse(truth, gp.predict(X[1000:]), multioutput="raw_values"))
        lower, upper = gp.predict_interval(X[1000:])
        covered.append(((lower < truth) & (truth < upper)).mean(axis=0))
    assert (np.mean(errors, axis=0) < [0.25, 3.2, 23]).all()
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.06)


def test_a_scarce_trait_is_never_sampled_away():
    observed = np.ones((50_000, 10), dtype=bool)
    observed[30:, 3] = False
    plan = make_plan(
        observed,
        observed,
        200,
        7,
        MultitaskGPRegressor()._settings(10, Progress(False)),
        np.random.RandomState(0),
    )
    assert set(range(30)) <= set(plan.subsample[plan.subsets[0]])


def test_what_cannot_fit_is_refused_with_its_size():
    X, Y = np.random.default_rng(0).normal(size=(2, 20_000, 10))
    with pytest.raises(ValueError, match=r"would need [\d.]+ GB of memory, but memory_gb is 2"):
        MultitaskGPRegressor(n_inducing=2000).fit(X, Y)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_restarts_give_the_same_model(gappy, backend):
    gp = MultitaskGPRegressor([SquaredExponential()], n_restarts=3, random_state=0)
    expected = gp.fit(*gappy).predict(gappy[0])
    with parallel_config(backend):
        assert_allclose(gp.set_params(n_jobs=2).fit(*gappy).predict(gappy[0]), expected, rtol=1e-6)


def test_replicate_scans_beyond_the_subsample_count_as_one_measurement():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y, sample = X[:, 0] + 0.3 * rng.normal(size=200), np.arange(200).repeat(5)
    scans = X[sample] + 0.01 * rng.normal(size=(1000, 3))
    options = {"n_inducing": 20, "memory_gb": 0.005, "outliers": "keep", "random_state": 0}
    gp = MultitaskGPRegressor([Linear(1.0, "fixed")], **options).fit(scans, y[sample], sample)
    noise = gp.noise_covariance_[0, 0]
    n_measurements = np.sum(noise / (noise + gp._model.fit.observations.added_noise))
    assert n_measurements == pytest.approx(200)
