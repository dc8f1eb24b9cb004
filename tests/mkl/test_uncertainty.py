"""What the classifier says about itself: confidence, sets, doubtful labels and suggestions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

import skhsi
from skhsi import LpMKLClassifier
from skhsi._mkl.probabilities import HeldOut
from skhsi._mkl.uncertainty import SetThresholds
from skhsi.datasets import load_indian_pines
from skhsi.kernels import SquaredExponential

MODELS = [{"loss": "squared"}, {"loss": "hinge"}, {"n_inducing": 100}]


def plots(n_plots, size, seed, spread=1.0):
    """Rows in plots of one class each. Classes have 40%, 30%, 20% and 10% of the plots."""
    rng, plot = np.random.default_rng(seed), np.arange(n_plots * size) // size
    y = np.array([0, 1, 2, 3, 0, 1, 2, 0, 1, 0])[plot % 10]
    X = 2 * np.eye(8)[y] + spread * rng.normal(size=(n_plots, 8))[plot]
    return X + 0.3 * rng.normal(size=X.shape), y, plot


def excess_confidence(model, X, y):
    return model.predict_proba(X).max(axis=1).mean() - model.score(X, y)


def test_confidence_and_sets_hold_on_new_plots_beside_classes_of_one_plot():
    new, truth, _ = plots(2000, 1, seed=9)
    excess, covered = [], []
    for seed in range(4):
        X, y, plot = plots(50, 6, seed)
        y = np.where(plot < 2, 4 + plot, y)
        model = LpMKLClassifier().fit(X, y, groups=plot)
        excess.append(excess_confidence(model, new, truth))
        covered.append(model.predict_set(new)[np.arange(2000), truth].mean())
    assert abs(np.mean(excess)) < 0.1
    assert np.mean(covered) > 0.83


def test_few_labels_that_mean_nothing_give_little_confidence():
    rng, y = np.random.default_rng(0), np.arange(14) % 2
    sets = rng.normal(size=(6, 214, 120)).cumsum(axis=2)
    sure = [LpMKLClassifier().fit(X[:14], y).predict_proba(X[14:]).max(axis=1) for X in sets]
    assert np.mean(sure) < 0.65


def test_large_fields_as_groups_cost_no_accuracy():
    scene = load_indian_pines()
    rows, columns = np.nonzero(np.isin(scene.labels, [2, 3, 10, 11, 12]))
    X, y = scene.cube[rows, columns], scene.labels[rows, columns]
    plain = LpMKLClassifier().fit(X[::12], y[::12]).score(X, y)
    for fields in (y, y * 2 + (columns > 60)):
        grouped = LpMKLClassifier().fit(X[::12], y[::12], groups=fields[::12])
        assert grouped.score(X, y) > plain - 0.02


@pytest.mark.parametrize("options", MODELS)
def test_sets_cover_at_their_rate_and_are_nested(options, tmp_path):
    rates, covered = (0.8, 0.9, 0.97), []
    for seed in range(4):  # One training set's coverage has a standard deviation of about 0.02.
        X, y = make_classification(2300, 8, n_informative=5, n_classes=5, random_state=seed)
        y = np.array(list("ecadb"))[y]
        model = LpMKLClassifier(**options).fit(X[:300], y[:300])
        sets = np.array([model.predict_set(X[300:], rate) for rate in rates])
        covered.append(sets[:, y[300:, None] == model.classes_].mean(axis=1))
        assert (sets[1:] >= sets[:-1]).all()
        assert sets[0, model.predict(X[300:])[:, None] == model.classes_].all()
    assert_allclose(np.mean(covered, axis=0), rates, atol=0.03)
    skhsi.save(model, tmp_path / "model.skhsi")
    assert_array_equal(skhsi.load(tmp_path / "model.skhsi").predict_set(X[300:], 0.97), sets[2])


def test_thresholds_are_conformal_quantiles():
    own = np.random.default_rng(0).random(19)
    held_out = HeldOut(np.arange(19), np.column_stack([own, 1 - own]), np.ones(19))
    quantiles = SetThresholds.of(held_out, np.zeros(19, int)).quantiles
    assert_allclose(quantiles[25:-1:25], np.sort(own))


def test_sets_without_evidence_hold_every_class_and_bad_rates_are_refused():
    model = LpMKLClassifier().fit(np.eye(3), list("abc"))
    assert model.predict_set(np.eye(3)).all()
    for coverage in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="coverage"):
            model.predict_set(np.eye(3), coverage)
    assert not hasattr(LpMKLClassifier(probability=False), "predict_set")


@pytest.mark.parametrize("options", MODELS)
def test_wrong_labels_are_listed_with_the_likely_class(options):
    X, codes, _ = plots(200, 1, seed=0, spread=0.2)
    y = np.array(list("dbca"))[codes]
    assert not LpMKLClassifier(**options).fit(X, y).suspects()
    y[[0, 11, 103]] = "a", "c", "b"
    found = LpMKLClassifier(**options).fit(X, y).suspects()
    assert len(found) <= 5
    assert sorted((s.row, s.kind, s.value, s.expected) for s in found[:3]) == [
        (0, "label", "a", "d"),
        (11, "label", "c", "b"),
        (103, "label", "b", "a"),
    ]


def test_classes_that_overlap_are_not_suspect():
    X, y, _ = plots(300, 1, seed=0, spread=1.5)
    model = LpMKLClassifier().fit(X, y)
    assert model.score(*plots(1000, 1, seed=1, spread=1.5)[:2]) < 0.75
    assert len(model.suspects()) <= 3


@pytest.mark.parametrize("options", [{}, {"loss": "hinge", "probability": False}])
def test_suggestions_are_doubtful_distinct_and_new(options):
    X, y, _ = plots(40, 1, seed=0, spread=0.6)
    pool = plots(600, 1, seed=1, spread=0.6)[0]
    model = LpMKLClassifier(**options).fit(X, y)
    picks = model.suggest_samples(np.vstack([pool, pool, X[model.support_]]), 20)
    assert len(set(picks)) == 20
    assert picks.max() < 600
    margins = np.ptp(np.sort(LpMKLClassifier().fit(X, y).decision_function(pool))[:, -2:], axis=1)
    assert np.median(margins[picks]) < np.quantile(margins, 0.3)
    assert sorted(model.suggest_samples(X[:3], 3)) == [0, 1, 2]
    with pytest.raises(ValueError, match="n_samples"):
        model.suggest_samples(X[:3], 4)


def test_each_suggestion_removes_the_most_doubtful_variance():
    (X, y, _), pool = plots(20, 1, seed=0), plots(25, 1, seed=1)[0]
    kernel = SquaredExponential(3.0)
    model = LpMKLClassifier([kernel], loss="squared", C=5, normalization=None).fit(X, y)
    second, first = np.sort(model.predict_proba(pool))[:, -2:].T

    def variances(picks):
        known = np.vstack([X, pool[picks]])
        cross, K = 1 + 5 * kernel(pool, known), 1 + 5 * kernel(known) + np.eye(len(known))
        return 7 - np.diag(cross @ np.linalg.solve(K, cross.T))

    picks = []
    for _ in range(4):
        removed = [variances(picks) - variances([*picks, c]) for c in range(len(pool))]
        gains = second / first * removed / variances([]) * (1 - np.eye(len(pool)))
        picks.append(next(c for c in np.argsort(-np.sum(gains, axis=1)) if c not in picks))
    assert_array_equal(model.suggest_samples(pool, 4), picks)


def test_suggested_labels_beat_random_ones_on_a_scene():
    scene, rng = load_indian_pines(), np.random.default_rng(0)
    X, y = scene.cube[scene.labels > 0][::5], scene.labels[scene.labels > 0][::5]
    gains = []
    for _ in range(3):
        first = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:3] for c in set(y)])
        rest = np.setdiff1d(np.arange(len(y)), first)
        picks = rest[LpMKLClassifier().fit(X[first], y[first]).suggest_samples(X[rest], 40)]
        suggested, random = (
            LpMKLClassifier().fit(X[[*first, *more]], y[[*first, *more]]).score(X, y)
            for more in (picks, rng.choice(rest, 40, replace=False))
        )
        gains.append(suggested - random)
    assert np.mean(gains) > 0.01
