"""Novelty within known classes: the metric, the tails, the detector and the classifier's score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import skhsi
from skhsi import LpMKLClassifier, SpectralModel, SpectralNoveltyDetector
from skhsi._spectral import novelty
from skhsi._spectral.suspects import SuspectWarning

NM = np.linspace(400, 1000, 120)


def spectra(y, seed):
    """Spectra that vary much in level and tilt. A class has a faint dip at its own wavelength."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 120)
    dips = np.exp(-(((x - 0.15 - 0.2 * np.asarray(y)[:, None]) / 0.04) ** 2))
    level, tilt = rng.normal(0, 0.1, (2, len(dips), 1))
    return 1 + x + level + tilt * x - 0.02 * dips + rng.normal(0, 0.003, dips.shape)


def test_scikit_learn_checks():
    check_estimator(SpectralNoveltyDetector(), on_skip=None)


def test_the_metric_agrees_with_the_plain_formula():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    F, new = (rng.normal(size=(n, 6)).cumsum(axis=1) for n in (60, 9))
    F += y[:, None] ** np.arange(6) / 8
    means = np.array([F[y == c].mean(axis=0) for c in range(3)])
    scale = np.sqrt(np.mean((F - means[y]) ** 2, axis=0) + 0.01 * F.var(axis=0))
    scatter = ((F - means[y]) / scale).T @ ((F - means[y]) / scale)
    precision = np.linalg.inv(np.eye(6) + scatter / (novelty._CLASS_RIDGE * scatter.trace()))
    gaps = (new[:, None] - means) / scale
    squares = np.einsum("ica,ab,icb->ic", gaps, precision, gaps)
    nearest, axes = gaps[np.arange(9), squares.argmin(axis=1)], (means[1:] - means[0]) / scale
    along = nearest @ precision @ axes.T
    between = np.sum(along @ np.linalg.inv(axes @ precision @ axes.T) * along, axis=1)
    found = novelty.ClassMetric.fit([F], y).log_distances(new)
    assert_allclose(np.exp(found), [squares.min(axis=1), between], rtol=1e-6)


def test_a_tail_is_the_log_survival_function_within_and_beyond_its_values():
    tail = novelty.Tail.of(stats.expon.ppf(np.arange(1, 500) / 500, scale=3))
    x = np.array([0.5, 3, 12, 30, 60])
    assert_allclose(tail(x), -stats.expon.logsf(x, scale=3), rtol=0.03)


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.2])
def test_the_detector_keeps_its_rate_and_finds_a_faint_dip(rate):
    members, others = spectra(np.zeros(2000), 99), spectra(np.ones(200), 98)
    fits = [SpectralNoveltyDetector(rate).fit(spectra(np.zeros(200), seed)) for seed in range(5)]
    assert 0.4 * rate < np.mean([fit.predict(members) == -1 for fit in fits]) < 1.3 * rate
    assert np.mean(fits[0].predict(others) == -1) > 0.95
    assert_array_equal(fits[0].novelty_score(members) > 1, fits[0].predict(members) == -1)


def test_the_rate_holds_with_the_fewer_folds_of_a_large_table():
    detector = SpectralNoveltyDetector().fit(spectra(np.zeros(3000), 0))
    assert 0.035 < np.mean(detector.predict(spectra(np.zeros(5000), 1)) == -1) < 0.06


def test_groups_keep_the_rate_for_new_batches():
    batch = np.arange(150) // 5
    noise = np.random.default_rng(0).normal(0, 0.0003, (150, 120))
    X, new = spectra(np.zeros(30), 0)[batch] + noise, spectra(np.zeros(500), 1)
    assert np.mean(SpectralNoveltyDetector().fit(X).predict(new) == -1) > 0.5
    assert np.mean(SpectralNoveltyDetector().fit(X, groups=batch).predict(new) == -1) < 0.15
    with pytest.raises(ValueError, match="one group"):
        SpectralNoveltyDetector().fit(X, groups=0 * batch)


def test_order_repeats_the_unit_a_white_panel_and_a_file_change_nothing(tmp_path):
    X, new = spectra(np.zeros(80), 0), spectra(np.arange(40) % 2, 1)
    expected = SpectralNoveltyDetector().fit(X).score_samples(new)
    with_panel = 1e4 * np.vstack([X[::-1], X[:30], np.full((1, 120), 9)])
    with pytest.warns(SuspectWarning, match="scan of row 110 .* left out"):
        other = SpectralNoveltyDetector().fit(with_panel)
    skhsi.save(other, tmp_path / "detector.skhsi")
    assert_allclose(
        skhsi.load(tmp_path / "detector.skhsi").score_samples(1e4 * new), expected, 1e-6
    )
    extremes = np.outer([0, 9, 1e300], np.ones(120))
    assert (other.predict(extremes) == -1).all()


def test_bad_input_names_the_cause():
    for rate in (0, 1, 5, "auto"):
        with pytest.raises(ValueError, match="false_alarm_rate"):
            SpectralNoveltyDetector(rate).fit(spectra(np.zeros(20), 0))
    with pytest.raises(ValueError, match="5 distinct spectra"):
        SpectralNoveltyDetector().fit(np.tile(spectra(np.zeros(3), 0), (9, 1)))


@pytest.mark.parametrize("options", [{}, {"loss": "hinge", "probability": False}])
def test_the_classifier_flags_a_mixture_of_its_classes_and_a_new_class(options):
    y = np.arange(150) % 3
    model = LpMKLClassifier(**options).fit(spectra(y, 0), y)
    known = spectra(np.arange(900) % 3, 1)
    mixed = (spectra(np.zeros(100), 2) + spectra(np.ones(100), 3)) / 2
    assert np.mean(model.novelty_score(known) > 1) < 0.06
    assert np.mean(model.novelty_score(spectra(np.full(100, 3), 4)) > 1) > 0.95
    assert np.mean(model.novelty_score(mixed) > 1) > 0.6
    assert np.mean(model.training_summary_.novelty_score(mixed) > 1) < 0.05


@pytest.mark.parametrize("steps", [[], [PCA(8, random_state=0)]])
def test_a_table_is_marked_by_the_score(steps, tmp_path):
    y = np.arange(120) % 3
    estimator = make_pipeline(*steps, LpMKLClassifier())
    model = SpectralModel(estimator, wavelengths=NM).fit(spectra(y, 0), y)
    new = spectra(np.arange(120) % 3, 1)
    new[:20] = (spectra(np.zeros(20), 2) + spectra(np.ones(20), 3)) / 2
    skhsi.save(model, tmp_path / "model.skhsi")
    table = skhsi.predict_table(tmp_path / "model.skhsi", pd.DataFrame(new, columns=NM))
    assert_array_equal(table["unlike_training"], model.novelty_score(new) > 1)
    assert table["unlike_training"][:20].sum() >= 10
