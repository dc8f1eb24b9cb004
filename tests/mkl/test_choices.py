"""What the classifier decides for itself: views, C, honest weights and probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhsi import LpMKLClassifier
from skhsi._mkl.probabilities import fit_coupling
from skhsi._spectral.noise import noise_variance
from skhsi._utils.groups import class_strata, inner_folds
from skhsi._views.views import cross_fitted
from skhsi.kernels import SquaredExponential

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def spectra(counts, seed=0):
    """Smooth spectra with a small dip for each class, under strong shading."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    x = np.linspace(0, 1, 48)
    dips = np.exp(-(((x - (y[:, None] + 0.5) / len(counts)) / 0.1) ** 2))
    X = (1 + x - 0.05 * dips) * rng.lognormal(0, 0.3, (len(y), 1))
    return X + rng.normal(0, 0.005, X.shape), y


def overfitted_view():
    """Two columns of signal, and a discriminant of noise that separates its training rows."""
    rng = np.random.default_rng(0)
    y = np.arange(1100) % 2
    X = rng.normal(size=(1100, 72))
    X[:, :2] += 2 * y[:, None]
    noise = make_pipeline(FunctionTransformer(lambda X: X[:, 2:]), LinearDiscriminantAnalysis())
    terms = [("signal", [0, 1], SquaredExponential(2.0)), ("noise", noise, SquaredExponential(3.0))]
    return terms, X[:100], y[:100], X[100:], y[100:]


def test_a_supervised_view_does_not_fool_the_weights():
    terms, X, y, X_test, y_test = overfitted_view()
    model = LpMKLClassifier(terms, p=1, C=1).fit(X, y)
    assert model.weights_[0] > 0.9
    assert model.score(X_test, y_test) > 0.85


def test_a_supervised_view_fools_neither_widths_nor_probabilities():
    terms, X, y, X_test, _ = overfitted_view()
    model = LpMKLClassifier(terms[1:], width_grid=[1, 2]).fit(X, y)
    assert model.score(X, y) > 0.85
    assert max(model.width_scores_.values()) < 0.65
    assert model.predict_proba(X_test).max(axis=1).mean() < 0.65


def test_cross_fitting_undoes_each_folds_axes():
    rng = np.random.RandomState(0)
    final, y = rng.normal(size=(30, 3)), np.arange(30) % 3
    folds = inner_folds(class_strata(y), np.arange(30), 5, rng)
    by_fold = [7 * final @ np.linalg.qr(rng.normal(size=(4, 3)))[0].T + 2 for _ in folds]
    assert_allclose(cross_fitted(final, by_fold, folds, np.ones(len(final), bool)), final)


@pytest.mark.parametrize("seed", range(10))
def test_inner_folds_split_no_group_and_lose_no_class(seed):
    rng = np.random.RandomState(seed)
    y = np.repeat(np.arange(4), [30, 8, 2, 1])
    groups = np.unique(rng.randint(12, size=len(y)), return_inverse=True)[1]
    folds = inner_folds(class_strata(y), groups, 5, rng)
    assert len(folds) >= 3
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(len(y)))
        assert not set(groups[train]) & set(groups[test])
        assert set(y[train]) == {0, 1, 2, 3}


def test_groups_keep_replicates_from_vouching_for_each_other():
    rng, plots = np.random.default_rng(0), np.arange(160) // 4
    X, y = rng.normal(size=(40, 5))[plots] + rng.normal(0, 0.01, (160, 5)), plots % 2
    new, model = rng.normal(size=(300, 5)), LpMKLClassifier(width_grid=[1])
    assert model.fit(X, y).predict_proba(new).max(axis=1).mean() > 0.8
    model.fit(X, y, groups=[f"plot {plot}" for plot in plots])
    assert model.predict_proba(new).max(axis=1).mean() < 0.65
    assert max(model.width_scores_.values()) < 0.7
    for groups, message in [(plots[1:], "shape"), (plots * np.nan, "missing")]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, groups=groups)


def test_c_follows_the_noise_in_the_labels_and_the_size_of_the_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    clean = X[:, 0] > X[:, 1] ** 2 - 1
    noisy = clean ^ (rng.random(300) < 0.25)
    model = LpMKLClassifier([SquaredExponential(0.7)], normalization=None)
    assert model.fit(X, clean).C_ > 3 * model.fit(X, noisy).C_
    larger = LpMKLClassifier([1000 * SquaredExponential(0.7)], normalization=None)
    assert_allclose(1000 * larger.fit(X, noisy).C_, model.C_)
    assert model.set_params(C=3).fit(X, noisy).C_ == 3


@pytest.mark.parametrize("counts", [[5] * 8, [20, 20, 1], [200, 3], [1, 1, 1], [2] * 12])
def test_few_and_imbalanced_labels(counts):
    X, y = spectra(counts)
    X_test, y_test = spectra([40] * len(counts), seed=1)
    model = LpMKLClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.score(X_test, y_test) > (0.8 if min(counts) > 2 else 0.5)
    assert_allclose(model.predict_proba(X_test).sum(axis=1), 1)


@pytest.mark.parametrize(("loss", "size"), [("squared", 1), ("hinge", 8)])
def test_the_weights_stay_equal_if_nothing_can_be_held_out(loss, size):
    X, y = spectra([size] * 3)
    model = LpMKLClassifier(loss=loss, p=2).fit(X, y, groups=y)
    assert_allclose(model.weights_, len(model.weights_) ** -0.5)
    assert model.score(*spectra([20, 20, 20], seed=1)) > (0.9 if size > 1 else 0.5)


def test_one_group_a_class_still_teaches_the_default_its_weights():
    X, y = spectra([8, 8, 8])
    model = LpMKLClassifier().fit(X, y, groups=y)
    assert np.ptp(model.weights_) > 0.1
    assert model.score(*spectra([20, 20, 20], seed=1)) > 0.9


@pytest.mark.parametrize("loss", ["squared", "hinge"])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_probabilities_are_calibrated_and_agree_with_predict(n_classes, loss):
    X, y = make_classification(
        4300, 8, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    model = LpMKLClassifier(loss=loss).fit(X[:300], y[:300])
    probabilities, predicted = model.predict_proba(X[300:]), model.predict(X[300:])
    assert_array_equal(probabilities.argmax(axis=1), predicted)
    assert_array_equal(probabilities.astype(np.float32).argmax(axis=1), predicted)
    excess = probabilities.max(axis=1) - (predicted == y[300:])
    bins = (probabilities.max(axis=1) * 5).astype(int)
    assert np.abs(np.bincount(bins, excess)).sum() / len(excess) < 0.07


def test_calibration_recovers_the_model_that_made_the_labels():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(8000, 3, 3))
    margins -= margins.transpose(0, 2, 1)
    truth = softmax(-0.6 * np.log(np.exp(-2 * margins).sum(axis=2)), axis=1)
    y = (rng.random((8000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    found, _ = fit_coupling(margins, y, np.ones(8000))
    assert_allclose([found.slope, found.power], [2, 0.6], rtol=0.25)


def test_probability_can_be_turned_off():
    X, y = spectra([6, 6])
    model = LpMKLClassifier(probability=False).fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert_array_equal(model.decision_function(X), LpMKLClassifier().fit(X, y).decision_function(X))
    model.set_params(loss="hinge").fit(X, y)
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


def test_noise_is_recovered_band_by_band():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 80)
    signal = rng.normal(size=(500, 6)) @ np.cos(np.outer(np.arange(6), x))
    noise = np.where(x < 0.5, 0.01, 0.1)
    estimate = noise_variance(signal + noise * rng.normal(size=signal.shape)) ** 0.5
    assert_allclose(np.median((estimate / noise).reshape(2, 40), axis=1), 1, atol=0.3)


def test_default_survives_dead_and_wild_bands():
    def spoiled(seed):
        X, y = spectra([10] * 4, seed)
        X[:, 10], X[:, 11] = 0, 0.7
        X[:, 30] = 1e4 * np.random.default_rng(seed).normal(size=len(y))
        return X, y

    assert LpMKLClassifier().fit(*spoiled(0)).score(*spoiled(1)) > 0.9
