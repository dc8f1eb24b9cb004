import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhsi import MultitaskGPRegressor
from skhsi._spectral.novelty import Novelty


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
