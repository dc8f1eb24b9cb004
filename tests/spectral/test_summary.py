import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhsi import MultitaskGPRegressor
from skhsi._spectral.fingerprints import Fingerprints, rounding_of
from skhsi._spectral.novelty import Novelty
from skhsi._spectral.summary import TrainingSummary


def spectra(n, n_bands, seed):
    rng = np.random.default_rng(seed)
    shapes = np.sin(np.outer([1, 2, 5], np.linspace(0, 3, n_bands)))
    return 10 + rng.normal(size=(n, 3)) @ shapes + 0.05 * rng.normal(size=(n, n_bands))


@pytest.mark.parametrize("n_bands", [5, 60])
def test_matches_mahalanobis_distances_left_out_one_by_one(n_bands):
    X, X_new = spectra(25, n_bands, 0), spectra(4, n_bands, 1)
    Z, Z_new = X / X.std(axis=0), X_new / X.std(axis=0)

    def distance(z, rest):
        centred, offset = rest - rest.mean(axis=0), z - rest.mean(axis=0)
        scatter = centred.T @ centred + 1e-3 * Z.size * np.eye(n_bands)
        return np.sqrt(offset @ np.linalg.solve(scatter, offset))

    limit = max(distance(z, np.delete(Z, i, axis=0)) for i, z in enumerate(Z))
    expected = [distance(z, Z) / limit for z in Z_new]
    assert_allclose(Novelty.fit(np.vstack([X, X])).score(X_new), expected)


def test_flags_few_ordinary_spectra_and_all_strange_ones():
    X, ordinary = spectra(150, 200, 0), spectra(2000, 200, 1)
    gp = MultitaskGPRegressor().fit(X, X[:, 50])
    assert np.mean(gp.novelty_score(ordinary) > 1) < 0.04
    new_absorber = ordinary - 3 * np.exp(-(((np.arange(200) - 80) / 8) ** 2))
    for strange in (new_absorber, ordinary / 100, 0 * ordinary):
        assert (gp.novelty_score(strange) > 1).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_quick_marks_are_those_of_the_full_score(dtype):
    novelty, new = Novelty.fit(spectra(200, 60, 0)), spectra(3000, 60, 1)
    new += 0.1 * np.random.default_rng(2).normal(size=new.shape)  # Many lie near the limit.
    scores = novelty.score(new)
    assert 0.2 < np.mean(scores > 1) < 0.8
    assert_allclose(novelty.score(new.astype(dtype)), scores, rtol=2e-3)
    assert np.array_equal(novelty.is_unlike(new), scores > 1)
    assert novelty.is_unlike(np.full((1, 60), 1e29, dtype)).all()


@pytest.mark.parametrize(("n", "n_bands"), [(150, 40), (150, 600), (3000, 100)])
@pytest.mark.parametrize("noise", [0, 2])
def test_about_one_percent_are_marked_although_axes_are_dropped(n, n_bands, noise):
    rates = []
    for seed in range(4):
        X = spectra(n + 1000, n_bands, seed)
        X += noise * np.random.default_rng(seed + 9).normal(size=X.shape)
        rates.append(TrainingSummary.of(X[:n]).is_unlike(X[n:]).mean())
    assert 0.001 < np.mean(rates) < 0.025


def test_simulated_spectra_vary_as_the_training_ones_do():
    X = np.cumsum(np.random.default_rng(0).normal(size=(24, 80)), axis=1)  # Of high rank.
    simulated = TrainingSummary.of(X).simulate(5000)
    assert_allclose(simulated.std(axis=0), X.std(axis=0), rtol=0.05)
    assert_allclose(np.diff(simulated).std(axis=0), np.diff(X).std(axis=0), rtol=0.05)


def test_a_strange_scan_changes_no_statistic():
    X = spectra(60, 700, 0)
    clean, spoiled = (TrainingSummary.of(own) for own in (X, np.vstack([X, np.full(700, 100.0)])))
    assert spoiled.levels == clean.levels
    assert_allclose(spoiled.novelty_score(X), clean.novelty_score(X))


def test_a_summary_scores_without_screening_again(monkeypatch):
    X = spectra(60, 50, 0)
    summary = TrainingSummary.of(X)
    expected = TrainingSummary.of(X).novelty_score(X + 0.1)
    monkeypatch.delattr("skhsi._spectral.summary.screen_scans")
    monkeypatch.delattr("skhsi._spectral.summary.low_noise_bands")
    assert np.array_equal(summary.novelty_score(X + 0.1), expected)


def test_a_batch_is_tested_without_the_training_spectra():
    summary, batch = TrainingSummary.of(spectra(100, 60, 0)), spectra(40, 60, 1)
    shifted = batch + 0.1 * np.cos(np.arange(60))
    assert not summary.is_shifted(batch)
    assert summary.is_unlike(shifted).mean() < 0.5
    assert summary.is_shifted(shifted)


@pytest.mark.parametrize("n_bands", [10, 900])
def test_fingerprints_know_rounded_copies_and_no_new_scans(n_bands):
    X, rng = spectra(500, n_bands, 0) / 30, np.random.default_rng(1)
    fingerprints = Fingerprints.of(X, rounding_of(X))
    assert fingerprints.match(X.round(4)).all()
    assert fingerprints.match(X.astype("f4")).all()
    assert not fingerprints.match(X + rng.normal(0, 1e-3, X.shape)).any()
    assert not fingerprints.match(spectra(500, n_bands, 2) / 30).any()
