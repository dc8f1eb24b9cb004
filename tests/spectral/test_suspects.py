"""Wrong lab values, junk scans and bands of noise are survived and named."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import root_mean_squared_error as rmse

import skhsi
from skhsi import LpMKLClassifier, MultitaskGPRegressor, SuspectWarning
from skhsi.kernels import SquaredExponential

NM = np.arange(500, 1000, 8)
OLD, NEW = slice(60), slice(60, None)


@pytest.fixture(scope="module")
def table(leaves):
    X, traits = leaves(160, NM)
    noise = np.random.default_rng(0).normal(0, 0.1 * traits.std(), traits.shape)
    return X, traits + noise


@pytest.mark.parametrize(
    ("wrong", "rows"),
    [
        (lambda v: 10 * v, [7]),
        (lambda v: -9999, list(range(0, 60, 2))),
        (lambda v: 1000 * v, [7, 30, 31]),
        (lambda v: -999, list(range(7, 60, 5))),
        (lambda v: [20 * v[0], -1e6], [7, 8]),
    ],
    ids=["slip up", "half are codes", "another unit", "a code for missing", "one hides another"],
)
def test_a_gross_value_is_named_and_counts_as_missing(table, wrong, rows):
    X, Y = table
    spoiled, gappy = Y[OLD].copy(), Y[OLD].copy()
    spoiled.loc[rows, "N"], gappy.loc[rows, "N"] = wrong(Y.N[rows].to_numpy()), np.nan
    with pytest.warns(SuspectWarning, match=r"trait 'N' of row \d+ is .* left out"):
        model = MultitaskGPRegressor().fit(X[OLD], spoiled)
    expected = MultitaskGPRegressor().fit(X[OLD], gappy)
    assert_allclose(model.predict_interval(X[NEW]), expected.predict_interval(X[NEW]))
    found = pd.DataFrame(model.suspects()).query("left_out").sort_values("row")
    assert (found.row.tolist(), set(found.trait), set(found.kind)) == (rows, {"N"}, {"value"})
    assert_array_equal(found.value, spoiled.N[rows])
    assert_allclose(found.expected, Y.N[rows], atol=0.6 * Y.N.std())


def test_a_point_that_slipped_down_is_named_and_costs_little(table):
    X, y = table[0], table[1].N.to_numpy()
    clean = MultitaskGPRegressor().fit(X[OLD], y[OLD])
    with pytest.warns(SuspectWarning, match="of row 7 is"):
        model = MultitaskGPRegressor().fit(X[OLD], y[OLD] / np.where(np.arange(60) == 7, 1000, 1))
    assert rmse(y[NEW], model.predict(X[NEW])) < 1.05 * rmse(y[NEW], clean.predict(X[NEW]))


@pytest.mark.parametrize("grouped", [False, True])
def test_replicate_scans_do_not_vouch_for_their_slipped_value(table, grouped):
    sample = np.arange(120) // 3
    X = table[0][sample] + np.random.default_rng(0).normal(0, 1e-4, (120, len(NM)))
    y = table[1].N.to_numpy()[sample] * np.where(sample == 7, 10, 1)
    with pytest.warns(SuspectWarning):
        model = MultitaskGPRegressor().fit(X, y, sample if grouped else None)
    assert sorted(s.row for s in model.suspects() if s.left_out) == [21, 22, 23]


@pytest.mark.parametrize("code", [-999, 30])
def test_every_value_is_kept_on_request(table, code):
    X, y = table[0][OLD], table[1].N[OLD].mask(np.arange(60) == 7, code)
    with warnings.catch_warnings(action="error"):
        model = MultitaskGPRegressor(outliers="keep").fit(X, y)
    assert code in model.target_range_
    assert model.suspects()[0][:2] == (7, "value")
    assert not model.suspects()[0].left_out
    assert np.isfinite(model._model.predictive.dof).all()  # The intervals are still calibrated.


def test_a_milder_slip_costs_little_and_heads_the_list(table):
    X, y = table[0], table[1].N.to_numpy()
    clean = MultitaskGPRegressor().fit(X[OLD], y[OLD])
    spoiled = y[OLD] + 0.7 * y.std() * (np.arange(60) == 7)
    model = MultitaskGPRegressor().fit(X[OLD], spoiled)
    assert rmse(y[NEW], model.predict(X[NEW])) < 1.05 * rmse(y[NEW], clean.predict(X[NEW]))
    assert model.suspects()[0][:2] == (7, "value")


def test_the_warning_gives_a_frames_own_label(table):
    X, Y = table
    frame = pd.DataFrame(X[OLD], [f"leaf{i}" for i in range(60)], NM)
    with pytest.warns(SuspectWarning, match=r"row 3 \(index 'leaf3'\) is -999"):
        MultitaskGPRegressor().fit(frame, Y.N[OLD].mask(np.arange(60) == 3, -999))


def test_a_wrong_known_value_does_not_drag_the_other_traits(table):
    X, Y = table
    model = MultitaskGPRegressor().fit(X[OLD], Y[OLD])
    filled = model.predict(X[NEW], y_known=pd.DataFrame({"N": np.full(100, -999.0)}))
    assert_allclose(filled[:, 1], model.predict(X[NEW])[:, 1])


def junk(kind, X):
    noise = np.random.default_rng(0).normal(0, 0.002, X.shape)
    return {"white": 1 + noise, "dark": noise, "zero": 0 * X, "saturated": np.minimum(2 * X, 0.6)}[
        kind
    ]


@pytest.mark.parametrize("kind", ["white", "dark", "zero", "saturated"])
@pytest.mark.parametrize("estimator", [MultitaskGPRegressor(), LpMKLClassifier()])
def test_junk_scans_are_named_and_kept_and_cost_little(table, kind, estimator):
    X, y, rows = table[0], table[1].N.to_numpy(), [5, 15, 25, 35]
    y = y if isinstance(estimator, MultitaskGPRegressor) else y > np.median(y)
    spoiled = X[OLD].copy()
    spoiled[rows] = junk(kind, X[rows])
    estimator.fit(np.delete(X[OLD], rows, axis=0), np.delete(y[OLD], rows))
    score, novelty = estimator.score(X[NEW], y[NEW]), estimator.novelty_score(X[NEW])
    with pytest.warns(SuspectWarning, match="the scan of row 15 .* kept"):
        estimator.fit(spoiled, y[OLD])
    assert sorted(s.row for s in estimator.suspects() if s.gross) == rows
    assert not any(s.left_out for s in estimator.suspects())
    assert estimator.score(X[NEW], y[NEW]) > score - 0.025
    assert_allclose(estimator.novelty_score(X[NEW]), novelty)


@pytest.mark.parametrize("estimator", [MultitaskGPRegressor(), LpMKLClassifier()])
def test_single_precision_survives_a_scan_that_is_far_too_bright(table, estimator):
    X, y = table[0].copy(), table[1].N.to_numpy()
    y = y if isinstance(estimator, MultitaskGPRegressor) else y > np.median(y)
    score = estimator.fit(X[OLD], y[OLD]).score(X[NEW], y[NEW])
    X[5] *= 1e4
    with pytest.warns(SuspectWarning):
        estimator.fit(X[OLD], y[OLD])
    assert estimator.score(X[NEW].astype(np.float32), y[NEW]) > score - 0.025


@pytest.mark.parametrize("noise", [1e-4, 1e-3, 1e-2])
def test_blanks_are_samples(noise):
    amount = np.r_[np.repeat([0, 1, 2, 4, 6, 8, 10.0], 3), np.zeros(50)]
    X = 0.1 * np.outer(amount, np.exp(-(((NM - 620) / 60) ** 2)))
    X += np.random.default_rng(0).normal(0, noise, X.shape)
    with warnings.catch_warnings(action="ignore", category=SuspectWarning):
        model = MultitaskGPRegressor().fit(X[:21], amount[:21])
    assert np.abs(model.predict(X[21:])).mean() < 0.3  # The lowest standard is 1.


def test_a_panel_does_not_switch_off_the_scale_check_of_any_model(table):
    from sklearn.linear_model import Ridge

    X, y = table[0].copy(), table[1].N
    X[:8] = 10  # Panels in another unit.
    model = skhsi.SpectralModel(Ridge(), wavelengths=NM).fit(X, y)
    with pytest.raises(ValueError, match="scales disagree"):
        skhsi.predict_table(model, pd.DataFrame(100 * X[8:], columns=NM))


def test_a_class_of_panels_is_no_junk(table):
    X, labels = table[0][OLD].copy(), np.repeat(["panel", "oak", "ash"], [6, 27, 27])
    X[:6] = junk("white", X[:6])
    with warnings.catch_warnings(action="error", category=SuspectWarning):
        assert set(LpMKLClassifier().fit(X, labels).predict(X[:6])) == {"panel"}


@pytest.mark.parametrize("noise", ["standard_cauchy", "standard_normal"])
def test_bands_of_noise_have_no_weight(table, noise):
    X, y = table[0], table[1].N
    water = (NM > 900) & (NM < 960)
    noisy = X + water * 0.2 * getattr(np.random.default_rng(0), noise)(size=X.shape)
    model = MultitaskGPRegressor().fit(noisy[OLD], y[OLD])
    expected = MultitaskGPRegressor().fit(X[OLD, ~water], y[OLD])
    assert_array_equal(model.noise_bands_, np.flatnonzero(water))
    assert not len(MultitaskGPRegressor(outliers="keep").fit(noisy[OLD], y[OLD]).noise_bands_)
    classifier = LpMKLClassifier().fit(noisy[OLD], y[OLD] > 2)
    assert_array_equal(classifier.noise_bands_, np.flatnonzero(water))
    assert_allclose(model.predict(noisy[NEW]), expected.predict(X[NEW, ~water]))
    assert_allclose(model.novelty_score(noisy[NEW]), expected.novelty_score(X[NEW, ~water]))


@pytest.mark.parametrize(
    "effect",
    [lambda C: C[:, 2], lambda C: C[:, 2] ** 2, lambda C: 0.2 * C[:, 2], lambda C: C.sum(axis=1)],
    ids=["straight", "curved", "slight", "all together"],
)
def test_columns_that_look_like_noise_stay_if_they_tell_of_y(table, effect):
    columns = np.random.default_rng(1).normal(size=(160, 12))
    X, y = np.hstack([table[0], columns]), table[1].N + 0.5 * effect(columns)
    assert len(NM) + 2 not in MultitaskGPRegressor().fit(X, y).noise_bands_
    assert len(NM) + 2 in MultitaskGPRegressor().fit(X, table[1].N).noise_bands_


def test_a_table_that_is_no_spectrum_keeps_what_it_needs():
    cancer = load_breast_cancer(as_frame=True)
    X, y = cancer.data.drop(columns="worst area"), cancer.data["worst area"]
    assert MultitaskGPRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.9
    assert (
        LpMKLClassifier().fit(X[:200], cancer.target[:200]).score(X[200:], cancer.target[200:])
        > 0.94
    )


def test_suspects_are_saved(table, tmp_path):
    X, Y = table
    with pytest.warns(SuspectWarning):
        model = MultitaskGPRegressor().fit(X[OLD], Y[OLD].mask(np.eye(60, 2, dtype=bool), -999))
    skhsi.save(model, tmp_path / "m.skhsi")
    assert skhsi.load(tmp_path / "m.skhsi").suspects() == model.suspects()


@pytest.mark.parametrize(("width", "fault"), [(1e-5, "too small"), (1e7, "too large")])
def test_a_useless_fixed_length_scale_warns(table, width, fault):
    with pytest.warns(UserWarning, match=fault):
        MultitaskGPRegressor([SquaredExponential(width, "fixed")]).fit(table[0], table[1].N)
