"""Clean data of many shapes loses nothing, and the last digits of y change nothing."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhsi import LpMKLClassifier, MultitaskGPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::skhsi.SuspectWarning")


def high(z, share):
    return z > np.quantile(z, 1 - share)


#: Each turns a normal trait, which the spectra tell, into one of another shape.
SHAPES = {
    "skewed": lambda z, rng: np.exp(1.5 * z),
    "skewed, and not told": lambda z, rng: np.exp(1.5 * rng.normal(size=len(z))),
    "zero-inflated": lambda z, rng: np.maximum(z - 0.8, 0),
    "rarely present": lambda z, rng: 100.0 * high(z, 0.1),
    "rarely present, and not told": lambda z, rng: 100.0 * (rng.random(len(z)) < 0.1),
    "contaminated": lambda z, rng: np.where(
        high(z, 0.15), rng.lognormal(5, 0.6, len(z)), rng.uniform(0, 4, len(z))
    ),
    "graded": lambda z, rng: np.digitize(z, [-1, 0, 0.7, 1.4]) * 1.0,
    "rounded": lambda z, rng: (7 + 0.5 * z).round(1),
    "designed": lambda z, rng: np.array([0, 1, 3, 10, 30, 100.0])[
        np.digitize(z, [-1, -0.4, 0, 0.4, 1])
    ],
}


@pytest.fixture(params=SHAPES)
def shaped(request, mixtures):
    seed = list(SHAPES).index(request.param)
    X, Y = mixtures(120, seed)
    z = (Y[:, 0] - Y[:, 0].mean()) / Y[:, 0].std()
    return X[:90], SHAPES[request.param](z, np.random.default_rng(seed))[:90], X[90:]


def answers(X, y, X_new, groups=None):
    gp = MultitaskGPRegressor().fit(X, y, groups)
    return np.array([gp.predict(X_new), *gp.predict_interval(X_new)])


def test_no_value_is_left_out(shaped):
    X, y, _ = shaped
    gp = MultitaskGPRegressor().fit(X, y)
    assert not any(suspect.left_out for suspect in gp.suspects())
    assert_allclose(gp.target_range_[:, 0], [y.min(), y.max()])


@pytest.mark.parametrize("groups", [None, np.arange(90) % 6], ids=["alone", "in sites"])
def test_a_millionth_of_noise_changes_next_to_nothing(shaped, groups):
    X, y, X_new = shaped
    jittered = y + 1e-6 * y.std() * np.random.default_rng(0).normal(size=len(y))
    found, expected = (answers(X, values, X_new, groups) for values in (jittered, y))
    assert_allclose(found, expected, rtol=0.02, atol=0.02 * y.std())


def test_a_shift_and_a_scale_carry_through(shaped):
    X, y, X_new = shaped
    found = (answers(X, 30 * y - 500, X_new) + 500) / 30
    assert_allclose(found, answers(X, y, X_new), rtol=0.02, atol=0.02 * y.std())


def test_a_minority_that_the_spectra_tell_is_predicted(mixtures):
    X = mixtures(400)[0]
    rare = np.arange(400) % 25 == 0
    X[rare, 5:12] += 3
    gp = MultitaskGPRegressor().fit(X[:150], 100.0 * rare[:150])
    assert gp.predict(X[150:][rare[150:]]).mean() > 70


def test_the_guess_at_replicates_widens_intervals_and_moves_no_prediction(mixtures):
    X, Y = mixtures(60)
    rng, y = np.random.default_rng(0), np.exp(0.5 * Y[:30, 0]).repeat(3)
    scans = X[:30].repeat(3, axis=0) + rng.normal(0, 0.005, (90, X.shape[1]))
    tied = answers(scans, y, X[30:])
    apart = answers(scans, y + 1e-3 * y.std() * np.tile([-1, 0, 1], 30), X[30:])
    assert_allclose(tied[0], apart[0], atol=0.02 * y.std())
    assert (tied[2] - tied[1] > apart[2] - apart[1]).all()


def test_an_exact_fit_does_not_depend_on_the_seed():
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = np.sin(X[:, 0]) + np.random.default_rng(1).normal(0, 0.2, 800)
    first, second = (MultitaskGPRegressor(random_state=s).fit(X, y) for s in (None, 1))
    assert_allclose(first.predict(X[:20]), second.predict(X[:20]))


@pytest.mark.parametrize("n_traits", [1, 3])
def test_a_sparse_fit_keeps_to_its_memory(mixtures, n_traits):
    X, Y = mixtures(1200)
    tracemalloc.start()
    gp = MultitaskGPRegressor(memory_gb=0.03, random_state=0).fit(X, Y[:, :n_traits])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert gp.n_inducing_
    assert peak < 1.3 * 0.03e9


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (MultitaskGPRegressor(), 60),
        (MultitaskGPRegressor(n_inducing=20), 20),
        (LpMKLClassifier(n_inducing=20), 20),
    ],
)
def test_a_model_holds_only_the_spectra_of_its_support(mixtures, model, most):
    X, Y = mixtures(90)
    is_classifier = isinstance(model, LpMKLClassifier)
    y = Y[:, 0] > 5 if is_classifier else np.where(np.arange(90) < 60, Y[:, 0], np.nan)
    stored = pickle.dumps(model.fit(X, y))
    assert sum(row.tobytes() in stored for row in X) <= most
