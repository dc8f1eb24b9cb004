"""Weights, stated errors and detection limits, against other libraries and numerical integrals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import root_mean_squared_error as rmse

import skhsi
from skhsi import MultitaskGPRegressor as GP
from skhsi._gp.observations import Observations
from skhsi.kernels import SquaredExponential

PLAIN = {"kernels": [SquaredExponential(1.5, "fixed")], "inference": "likelihood", "warp": False}


def wave(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, 5 + 2 * np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n)


def covered(gp, X, y):
    lower, upper = gp.predict_interval(X)
    return np.mean((lower < y) & (y < upper))


@pytest.mark.parametrize("n_inducing", [None, 30])
def test_weights_and_errors_equal_scikit_learns_noise_of_each_sample(n_inducing):
    (X, y), new = wave(30), wave(5, 1)[0]
    weight, std = np.r_[np.ones(20), np.full(10, 0.2)], np.linspace(0, 0.5, 30)
    y += np.sqrt(std**2 + 0.09 * (1 / weight - 1)) * np.random.default_rng(1).normal(size=30)
    gp = GP(**PLAIN, n_inducing=n_inducing).fit(X, y, sample_weight=7 * weight, y_std=std)
    signal, noise = gp.task_covariances_.item() * y.var(), gp.noise_covariance_.item() * y.var()

    def theirs(signal, noise):
        alpha = noise / weight + std**2
        model = GaussianProcessRegressor(signal * RBF(1.5), alpha=alpha, optimizer=None)
        return model.fit(X, y - y.mean())

    mean, sd = theirs(signal, noise).predict(new, return_std=True)
    expected = mean + y.mean(), np.sqrt(sd**2 + noise)
    assert_allclose(gp.predict(new, return_std=True), expected, rtol=1e-4)
    best = theirs(signal, noise).log_marginal_likelihood_value_
    assert gp.log_marginal_likelihood_value_ == pytest.approx(best, abs=1e-3)
    for a, b in [(1.3, 1), (0.7, 1), (1, 1.3), (1, 0.7)]:
        assert theirs(a * signal, b * noise).log_marginal_likelihood_value_ < best


def test_a_weight_is_copies_and_zero_is_none(gappy):
    X, Y = gappy
    weight = np.arange(len(X)) % 4
    rows = np.repeat(np.arange(len(X)), weight)
    weighted, repeated = GP().fit(X, Y, sample_weight=weight), GP().fit(X[rows], Y[rows])
    assert_allclose(weighted.predict(X, return_std=True), repeated.predict(X, return_std=True))
    assert_allclose(weighted.predict_loo()[rows], repeated.predict_loo())
    assert np.isnan(weighted.predict_loo()[weight == 0]).all()


@pytest.mark.parametrize("side", [-1, 1])
def test_a_pseudo_value_gives_the_moments_of_the_truncated_normal(side):
    limits, ones = np.array([[-3.0, -0.5, 0.2, 1.0, 4.0]]), np.ones((1, 5))
    observations = Observations(limits, side * ones, 0 * ones, np.ones(1), 0 * ones, ones)
    for _ in range(40):
        observations = observations.propagated(0.3 * ones, 2 * ones)
    precision = 1 / 2 + 1 / observations.added_noise
    mean = (0.3 / 2 + observations.Z / observations.added_noise) / precision
    a = (limits - 0.3) / 2**0.5
    truth = stats.truncnorm(*((a, np.inf) if side > 0 else (-np.inf, a)), 0.3, 2**0.5)
    assert_allclose([mean, 1 / precision], [truth.mean(), truth.var()], atol=1e-3)
    assert_allclose(observations.imputed(0.3 * ones, 2 * ones), truth.mean())


def test_censored_predictions_equal_those_of_rejection_sampling():
    (X, y), new = wave(14), wave(4, 1)[0]
    low, high = np.sort(y)[[3, -3]]
    sides = (y > high) * 1 - (y < low)
    given = np.clip(y, low, high)
    gp = GP(**PLAIN).fit(X, given, censored=sides)
    covariance = gp.task_covariances_.item() * RBF(1.5)(np.vstack([X, new]))
    covariance = given.var() * (covariance + gp.noise_covariance_.item() * np.eye(18))
    seen = np.r_[sides == 0, np.zeros(4, bool)]
    gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, ~seen]).T
    draws = np.random.default_rng(0).multivariate_normal(
        given.mean() + gain @ (y[sides == 0] - given.mean()),
        covariance[~seen][:, ~seen] - gain @ covariance[seen][:, ~seen],
        200_000,
    )
    kept = draws[(sides[sides != 0] * (draws[:, :-4] - given[sides != 0]) > 0).all(axis=1), -4:]
    assert_allclose(gp.predict(new, return_std=True), [kept.mean(0), kept.std(0)], atol=0.03)


@pytest.mark.filterwarnings("ignore::skhsi.SuspectWarning")  # Half the limit is far off.
@pytest.mark.parametrize(("n", "settings"), [(120, {}), (300, {}), (300, {"n_inducing": 40})])
def test_limits_beat_half_the_limit_and_stay_honest(n, settings):
    (X, y), (new, truth) = wave(n), wave(1500, 1)
    limit = np.quantile(y, 0.7)
    gp = GP(**settings, random_state=0).fit(X, np.maximum(y, limit), censored=-1 * (y < limit))
    half = GP(**settings, random_state=0).fit(X, np.where(y < limit, limit / 2, y))
    uncensored = GP(**settings, random_state=0).fit(X, y)
    new, truth = new[truth > limit], truth[truth > limit]
    assert rmse(truth, gp.predict(new)) < 0.6 * rmse(truth, half.predict(new))
    assert rmse(truth, gp.predict(new)) < 1.25 * rmse(truth, uncensored.predict(new))
    assert 0.82 < covered(gp, new, truth) < 0.97
    assert not any(suspect.gross for suspect in gp.suspects())


def test_poor_values_help_once_their_errors_are_stated(mixtures):
    X, Y = mixtures(700)
    y, std = Y[:150, 0], np.where(np.arange(150) < 12, 0, 0.7 * Y[:, 0].std())
    noisy = y + std * np.random.default_rng(0).normal(size=150)
    stated = GP().fit(X[:150], noisy, y_std=std)
    others = GP().fit(X[:150], noisy), GP().fit(X[:12], y[:12])
    ours, *theirs = (rmse(Y[150:, 0], gp.predict(X[150:])) for gp in (stated, *others))
    assert ours < min(theirs)
    assert covered(stated, X[150:], Y[150:, 0]) > 0.85
    assert stated.predict(X, return_std=True)[1].mean() < 0.7 * std.max()


def test_a_value_with_a_huge_error_changes_nothing(gappy):
    X, Y = gappy
    wild, std, gap = Y.copy(), np.zeros_like(Y), Y.copy()
    wild[0, 1], std[0, 1], gap[0, 1] = 1e6, 1e7, np.nan
    assert_allclose(GP().fit(X, wild, y_std=std).predict(X), GP().fit(X, gap).predict(X))


def test_frames_are_matched_by_name_and_a_file_keeps_it_all(gappy, tmp_path):
    X, Y = gappy
    traits, std, sides = pd.DataFrame(Y, columns=list("abc")), np.zeros_like(Y), np.zeros_like(Y)
    std[::2, 2], sides[:, 1] = 3.0, -1 * (Y[:, 1] < np.nanmedian(Y[:, 1]))
    weight = 1 + np.arange(len(X)) % 2
    by_name = {
        "y_std": pd.DataFrame({"c": std[:, 2]}),
        "censored": pd.Series(sides[:, 1], name="b"),
    }
    gp = GP().fit(X, traits, sample_weight=weight, **by_name)
    expected = GP().fit(X, Y, sample_weight=weight, y_std=std, censored=sides)
    skhsi.save(gp, tmp_path / "model.skhsi")
    loaded = skhsi.load(tmp_path / "model.skhsi")
    assert_allclose(loaded.predict(X, return_std=True), expected.predict(X, return_std=True))
    assert_allclose(loaded.predict_loo(True), expected.predict_loo(True))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("sample_weight", -np.ones(9), "sample_weight must not be negative"),
        ("sample_weight", np.ones(8), "sample_weight must have shape"),
        ("y_std", -np.ones(9), "y_std must not be negative"),
        ("y_std", np.ones((9, 2)), "y_std must have a row for each"),
        ("y_std", 0.1, "y_std must be shaped like y"),
        ("y_std", np.full(9, np.inf), "y_std contains infinity"),
        ("censored", np.ones(8), "censored must have a row for each"),
        ("censored", np.arange(9), "censored must be −1"),
        ("censored", np.arange(9) < 3, "do not say which side"),
        ("censored", -np.ones(9), "Every value of task 0 is censored"),
    ],
)
def test_bad_input_is_refused_by_name(name, value, message):
    with pytest.raises(ValueError, match=message):
        GP().fit(*wave(9), **{name: value})
