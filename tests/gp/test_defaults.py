"""What the bare constructor promises."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV

from skhsi import MultitaskGPRegressor
from skhsi._views.steps import Chain, Whiten
from skhsi.kernels import Linear


def predictions(X, Y, X_new):
    gp = MultitaskGPRegressor().fit(X, Y)
    return np.array([*gp.predict(X_new, return_std=True), *gp.predict_interval(X_new)])


@pytest.fixture(scope="module")
def problem(gappy, mixtures):
    X_new = mixtures(10, seed=4)[0]
    return *gappy, X_new, predictions(*gappy, X_new)


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (1e4, 500)])
def test_units_do_not_matter(problem, gain, offset):
    X, Y, X_new, expected = problem
    scale, shift = np.array([1e-6, 1.8, 1e5]), np.array([0, 32, -7])
    mean, std, *ends = predictions(gain * X + offset, Y * scale + shift, gain * X_new + offset)
    found = [(mean - shift) / scale, std / scale, *((ends - shift) / scale)]
    assert (np.abs(found - expected) < 1e-4 * expected[1]).all()


def test_the_order_of_rows_tasks_and_bands_does_not_matter(problem):
    X, Y, X_new, expected = problem
    rows, tasks = np.random.default_rng(0).permutation(len(X)), [2, 0, 1]
    found = predictions(X[rows, ::-1], Y[rows][:, tasks], X_new[:, ::-1])
    assert (np.abs(found - expected[..., tasks]) < 1e-4 * expected[1][:, tasks]).all()


def test_a_related_trait_helps_and_intervals_hold(mixtures):
    errors, covered = [], []
    for seed in range(16):
        X, Y = mixtures(160, seed)
        train, known, truth = Y[:60, :2].copy(), Y[60:, :2] * [np.nan, 1], Y[60:, 0]
        train[7:, 0] = np.nan
        alone, gp = (MultitaskGPRegressor().fit(X[:60], y) for y in (train[:, :1], train))
        found = alone.predict(X[60:]), gp.predict(X[60:]), gp.predict(X[60:], y_known=known)
        errors.append([rmse(truth, table[:, 0]) for table in found])
        lower, upper = gp.predict_interval(X[60:])
        covered.append((lower[:, 0] < truth) & (truth < upper[:, 0]))
    alone, together, informed = np.mean(errors, axis=0)
    assert informed < together < 0.8 * alone
    assert 0.85 < np.mean(covered) < 0.97


def test_a_skewed_trait_gets_lopsided_intervals_and_an_unbiased_mean(mixtures):
    X, Y = mixtures(600)
    y = np.exp(0.7 * (Y[:, 0] - 5))
    gp = MultitaskGPRegressor().fit(X[:150], y[:150])
    mean, (lower, upper) = gp.predict(X[150:]), gp.predict_interval(X[150:])
    assert mean.mean() == pytest.approx(y[150:].mean(), rel=0.05)
    high = mean > np.median(mean)
    assert np.mean((upper - lower)[high]) > 1.5 * np.mean((upper - lower)[~high])
    assert np.mean(upper - mean) > np.mean(mean - lower)


@pytest.mark.parametrize("n_bands", [40, 450])
def test_relevance_peaks_at_each_traits_absorber(mixtures, n_bands):
    X, Y = mixtures(60, n_bands=n_bands)
    relevance = MultitaskGPRegressor().fit(X, Y[:, ::2]).band_relevance()
    # The first trait follows two absorbers, and the last one.
    grid = np.linspace(0, 1, n_bands)
    halves = [(0, grid < 0.28), (0, grid > 0.28), (1, grid >= 0)]
    peaks = [grid[(relevance[task] * part).argmax()] for task, part in halves]
    assert_allclose(peaks, [0.15, 0.4, 0.9], atol=0.04)
    assert_allclose(np.mean(relevance**2, axis=1), 1)


@pytest.mark.parametrize("shape", [(12, 30), (30, 6)])
def test_whitening_matches_the_inverse_covariance(shape):
    X, X_new = np.random.default_rng(0).normal(size=(2, *shape)) * np.arange(1, shape[1] + 1)
    view = Chain([Whiten(0.01, standardise=False)]).fit(X)
    C, A, B = np.cov(X.T), X - X.mean(axis=0), X_new - X.mean(axis=0)
    metric = np.linalg.inv(C + 0.01 * np.trace(C) * np.eye(len(C)))
    metric /= np.trace(A @ metric @ A.T) / len(X)
    assert_allclose(view.transform(X_new) @ view.transform(X_new).T, B @ metric @ B.T, atol=1e-9)


def test_beats_pls_on_real_leaves(shared_data):
    table = pd.read_csv(shared_data / "ely_leaves.csv").sample(frac=1, random_state=0)
    X, Y = table.filter(like="Wave_").to_numpy()[:, ::5], table[["C", "LMA"]].to_numpy()
    train = Y[:100].copy()
    train[15:, 0] = np.nan
    ours = MultitaskGPRegressor().fit(X[:100], train).predict(X[100:])[:, 0]
    pls = GridSearchCV(PLSRegression(), {"n_components": range(1, 11)}).fit(X[:15], Y[:15, 0])
    assert rmse(Y[100:, 0], ours) < 0.75 * rmse(Y[100:, 0], pls.predict(X[100:]))


def test_a_table_given_twice_changes_nothing(problem):
    X, Y, X_new, expected = problem
    rows = np.r_[0:45, 0:45]
    assert_allclose(predictions(X[rows], Y[rows], X_new), expected)
    loo = MultitaskGPRegressor().fit(X[rows], Y[rows]).predict_loo()
    assert_allclose(loo, MultitaskGPRegressor().fit(X, Y).predict_loo()[rows])


def scans(X, Y, rng):
    sample = np.repeat(np.arange(len(X)), 3)
    return X[sample] + rng.normal(0, 0.005, X[sample].shape), Y[sample, :2], None


def spectra_twice(X, Y, rng):
    return np.vstack([X, X]), np.vstack([Y[:, :2], Y[:, :2] * [1, np.nan]]), None


def one_site(X, Y, rng):
    return X, Y[:, :2], ["north"] * len(X)


@pytest.mark.parametrize("arrange", [scans, spectra_twice, one_site])
def test_intervals_hold_when_rows_are_not_independent(mixtures, arrange):
    covered = []
    for seed in range(5):
        X, Y = mixtures(230, seed)
        gp = MultitaskGPRegressor().fit(*arrange(X[:30], Y[:30], np.random.default_rng(seed)))
        lower, upper = np.array(gp.predict_interval(X[30:]))[:, :, 0]
        covered.append((lower < Y[30:, 0]) & (Y[30:, 0] < upper))
    assert 0.84 < np.mean(covered) < 0.97


def test_groups_widen_intervals_for_an_effect_of_the_site(mixtures):
    X, Y = mixtures(60)
    site, rng = np.arange(60) % 6, np.random.default_rng(0)
    X, y = X + rng.normal(0, 0.2, (6, 40))[site], Y[:, 0] + rng.normal(0, 0.7, 6)[site] * 2
    plain, grouped = (MultitaskGPRegressor().fit(X, y, groups) for groups in (None, site))
    assert (grouped.predict(X, return_std=True)[1] > plain.predict(X, return_std=True)[1]).all()


def test_a_supervised_view_does_not_fool_the_calibration(mixtures):
    covered = []
    for seed in range(4):
        X, Y = mixtures(230, seed)
        y = np.where(np.arange(30) < 24, Y[:30, 0], np.nan)
        gp = MultitaskGPRegressor([("pls", PLSRegression(8), Linear(1.0, "fixed"))]).fit(X[:30], y)
        lower, upper = gp.predict_interval(X[30:])
        covered.append((lower < Y[30:, 0]) & (Y[30:, 0] < upper))
    assert np.mean(covered) > 0.84


def test_a_nearly_dead_band_is_not_blown_up(mixtures):
    X, Y = mixtures(100)
    X[:, 20], X[3, 20], X[50:, 20] = 0, 1e-5, 0.01
    assert MultitaskGPRegressor().fit(X[:50], Y[:50, 0]).score(X[50:], Y[50:, 0]) > 0.9


def test_a_trait_of_pure_noise_does_no_harm(mixtures):
    ratios = []
    for seed in range(6):
        X, Y = mixtures(200, seed)
        train = np.column_stack([Y[:100, 0], np.random.default_rng(seed + 50).normal(size=100)])
        train[15:, 0] = np.nan
        alone, paired = (
            rmse(Y[100:, 0], MultitaskGPRegressor().fit(X[:100], y).predict(X[100:])[:, 0])
            for y in (train[:, :1], train)
        )
        ratios.append(paired / alone)
    assert np.mean(ratios) < 1.05


def test_more_traits_than_samples_inform_each_other_honestly(mixtures):
    X, Y = mixtures(225)
    normal = np.random.default_rng(0).normal
    Y = Y / Y.std(axis=0) @ normal(size=(3, 30)) + normal(0, 0.4, (225, 30))
    gp, known = MultitaskGPRegressor().fit(X[:25], Y[:25]), Y[25:].copy()
    known[:, :15] = np.nan
    lower, upper = gp.predict_interval(X[25:], y_known=known)
    assert 0.85 < ((lower < Y[25:]) & (Y[25:] < upper))[:, :15].mean() < 0.96
    alone, helped = (gp.predict(X[25:], y_known=given)[:, :15] for given in (None, known))
    assert rmse(Y[25:, :15], helped) < rmse(Y[25:, :15], alone)


@pytest.mark.parametrize("others_known", [False, True])
def test_replicate_scans_do_not_give_each_other_away(mixtures, others_known):
    X, Y = mixtures(40)
    scans = np.repeat(X, 3, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (120, X.shape[1]))
    Y = np.column_stack([Y[:, 0], np.random.default_rng(1).normal(size=40)]).repeat(3, axis=0)
    gp = MultitaskGPRegressor().fit(scans, Y)
    errors = rmse(Y, gp.predict_loo(others_known=others_known), multioutput="raw_values")
    assert 0.15 < errors[0] < 0.4  # Its noise is 0.2.
    assert errors[1] > 0.8 * Y[:, 1].std()


def test_grouped_replicate_scans_do_not_prove_the_lab_exact(mixtures):
    X, Y = mixtures(260, n_bands=200)
    scans = X[:60].repeat(3, axis=0) + np.random.default_rng(0).normal(0, 0.01, (180, 200))
    once = MultitaskGPRegressor().fit(scans[::3], Y[:60, 0])
    thrice = MultitaskGPRegressor().fit(scans, Y[:60, 0].repeat(3), np.arange(180) // 3)
    assert 0.5 < thrice.noise_covariance_[0, 0] / once.noise_covariance_[0, 0] < 2
    assert rmse(Y[60:, 0], thrice.predict(X[60:])) < 1.05 * rmse(Y[60:, 0], once.predict(X[60:]))
