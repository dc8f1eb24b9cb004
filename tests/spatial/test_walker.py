import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from skhsi.spatial import RandomWalker


def scene(height, width, seed=0):
    """Two fields whose spectra differ, and noisy probabilities of three classes."""
    rng = np.random.default_rng(seed)
    field = (np.indices((height, width))[1] > width // 2).astype(int)
    cube = rng.normal(size=(height, width, 12)) + 9 * field[:, :, None] * np.linspace(0, 1, 12)
    logits = rng.normal(size=(height, width, 3)) + np.eye(3)[field]
    return cube, softmax(logits, axis=2), field


@pytest.mark.parametrize("strength", [0, 1, 30])
def test_it_solves_the_stated_system(strength):
    cube, probabilities, _ = scene(9, 8)
    cube[2, 3, 0] = probabilities[5, 5] = np.nan
    walker = RandomWalker(strength, inverse_temperature=2).fit(cube)
    has_data = np.isfinite(cube.sum(axis=2) + probabilities.sum(axis=2))
    places, guide = np.argwhere(has_data), cube[has_data] @ walker.components_.T
    neighbours = np.abs(places[:, None] - places).sum(axis=2) == 1
    weights = neighbours * np.exp(-np.sum((guide[:, None] - guide) ** 2, axis=2))
    system = np.eye(len(places)) + strength * (np.diag(weights.sum(axis=1)) - weights)
    scores = np.linalg.solve(system, np.log(probabilities[has_data] + 1e-3))
    result = walker.transform(probabilities, cube)
    assert_allclose(result[has_data], softmax(2 * scores, axis=1), atol=0.03 if strength else 1e-6)
    assert np.isnan(result[~has_data]).all()


def test_the_median_squared_distance_is_one_in_any_unit():
    cube, probabilities, _ = scene(30, 30)
    walker = RandomWalker().fit(cube)
    guide = cube @ walker.components_.T
    squares = [np.sum(np.diff(guide, axis=axis) ** 2, axis=2).ravel() for axis in (0, 1)]
    assert np.median(np.concatenate(squares)) == pytest.approx(1)
    rescaled = cube * np.geomspace(1e3, 1e4, 12)
    other = RandomWalker().fit(rescaled).transform(probabilities, rescaled)
    assert_allclose(other, walker.transform(probabilities, cube), atol=1e-3)


def test_noise_goes_and_the_boundary_stays():
    cube, probabilities, field = scene(30, 30)
    smoothed = RandomWalker().fit(cube).transform(probabilities, cube)
    assert np.mean(probabilities.argmax(axis=2) == field) < 0.7
    assert np.mean(smoothed.argmax(axis=2) == field) > 0.99


def test_tiles_leave_no_seam(monkeypatch):
    cube, probabilities, _ = scene(70, 60)
    walker = RandomWalker(3).fit(cube)
    whole = walker.transform(probabilities, cube)
    monkeypatch.setattr("skhsi.spatial._walker._TILE_VALUES", 1)
    assert_array_equal(walker.transform(probabilities, cube), whole)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (2, 2)])
def test_thin_images(shape):
    cube, probabilities, _ = scene(*shape)
    result = RandomWalker(1).fit(cube).transform(probabilities, cube)
    assert_allclose(result.sum(axis=2), 1, rtol=1e-5)


def test_refusals():
    cube, probabilities, _ = scene(5, 6)
    walker = RandomWalker().fit(cube)
    for call, message in [
        (lambda: RandomWalker().fit(np.ones((4, 4, 3))), "no two neighbouring pixels"),
        (lambda: RandomWalker(-1).fit(cube).transform(probabilities, cube), "strength must"),
        (lambda: walker.transform(probabilities[:4], cube), "must have the shape"),
        (lambda: walker.transform(probabilities, cube[:, :, :5]), "fitted on 12 bands"),
        (lambda: walker.transform(-probabilities, cube), "not be negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
