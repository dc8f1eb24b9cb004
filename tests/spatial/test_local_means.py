import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skhsi import LpMKLClassifier
from skhsi.spatial import LocalMeans, cube_to_samples


def scene(height=17, width=13):
    rng = np.random.default_rng(0)
    cube = rng.normal(size=(height, width, 3))
    cube[2, 3, 1], cube[0, 0, 0] = np.nan, np.inf
    valid = rng.random((height, width)) > 0.2
    cube[~valid] = -3e38
    return cube, valid


def test_means_agree_with_a_loop_over_the_usable_pixels():
    cube, valid = scene()
    before = cube.copy()
    features = LocalMeans([3, 31], preserve_edges=False).transform(cube, valid)
    usable = valid & np.isfinite(cube).all(axis=2)
    assert np.isnan(features[~usable]).all()
    for row, column in np.argwhere(usable):
        distance = np.abs(np.argwhere(usable) - [row, column]).max(axis=1)
        expected = [cube[usable][distance <= reach].mean(axis=0) for reach in (0, 1, 15)]
        assert_allclose(features[row, column], np.concatenate(expected))
    assert_array_equal(cube, before)


def test_edge_preserving_means_agree_with_a_loop():
    cube, valid = scene()
    cube = cube.repeat(20, axis=2) * np.random.default_rng(0).uniform(1, 2, (17, 13, 60))
    features = LocalMeans([7, 3]).transform(cube, valid)
    usable = valid & np.isfinite(cube).all(axis=2)
    assert np.isnan(features[~usable]).all()
    for row, column in np.argwhere(usable):
        expected = [cube[row, column]]
        for reach in (3, 1):
            near = cube[usable][np.abs(np.argwhere(usable) - [row, column]).max(axis=1) <= reach]
            squares = np.sum((near - expected[0]).reshape(-1, 20, 3).mean(axis=2) ** 2, axis=1)
            width = np.sort(squares)[min(4 * reach + 2, len(near) // 2)] or 1
            expected.append(np.average(near, axis=0, weights=np.exp(-squares / width)))
        assert_allclose(features[row, column], np.concatenate(expected), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_means_remove_noise_but_keep_a_boundary(unit):
    truth = np.where(np.arange(24) < 12, 1.0, 2.0)[None, :, None] + np.zeros((20, 1, 8))
    cube = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    errors = LocalMeans([11]).transform(unit * cube)[:, :, 8:] / unit - truth
    assert errors[:, 11:13].std() < 0.05
    assert_allclose(LocalMeans([11]).transform(unit * truth)[:, :, 8:], unit * truth)


@pytest.mark.parametrize("preserve_edges", [True, False])
def test_a_tile_with_its_halo_is_exact(preserve_edges):
    cube, valid = scene(40, 30)
    cube = cube.repeat(15, axis=2) * np.linspace(1, 2, 45)
    means = clone(LocalMeans(preserve_edges=preserve_edges))
    halo = means.halo
    window = np.s_[12 - halo : 20 + halo, : 9 + halo]
    tile = means.transform(cube[window], valid[window])[halo:-halo, :-halo]
    assert_array_equal(tile, means.transform(cube, valid)[12:20, :9])


def test_masked_int16_does_not_overflow():
    cube = np.ma.masked_equal(np.array([[[32000], [31000], [-9999]]], dtype=np.int16), -9999)
    means = LocalMeans([3], preserve_edges=False)
    assert_array_equal(means.transform(cube)[0, :, 1], [31500, 31500, np.nan])
    assert np.isnan(LocalMeans().transform(cube[:, 2:])).all()


@pytest.mark.parametrize("spatial", [None, LocalMeans()])
def test_samples_across_tiles_match_the_whole_cube(spatial):
    cube, valid = scene(140, 270)
    labels = np.random.default_rng(1).choice([0, 1, 5, np.nan], valid.shape)
    labels[:128, 128:256], labels[2, 3] = 0, 1
    X, y, coordinates = cube_to_samples(cube, labels, spatial, valid)
    wanted = (labels > 0) & valid & np.isfinite(cube).all(axis=2)
    assert_array_equal(X, (cube if spatial is None else spatial.transform(cube, valid))[wanted])
    assert_array_equal(y, labels[wanted])
    assert_array_equal(coordinates, np.argwhere(wanted))


def test_other_marks_for_unlabelled():
    cube = np.ones((1, 3, 2))
    assert cube_to_samples(cube, [[0, 255, 1]], unlabelled=255)[1].tolist() == [0, 1]
    assert cube_to_samples(cube, [["a", "", "b"]], unlabelled="")[1].tolist() == ["a", "b"]
    assert cube_to_samples(cube, np.ma.masked_equal([[3, 9, 0]], 9))[1].tolist() == [3]


def test_bad_input_names_the_cause():
    cube = np.ones((4, 5, 3))
    for sizes in ([], [4], [1], [3, 3], 3, [3.0]):
        with pytest.raises(ValueError, match="distinct odd integers"):
            LocalMeans(sizes).transform(cube)
    with pytest.raises(ValueError, match="height, width, n_bands"):
        LocalMeans().transform(cube[0])
    with pytest.raises(ValueError, match="labels must have the cube's height and width"):
        cube_to_samples(cube, np.ones((5, 3)))
    with pytest.raises(ValueError, match="No pixel has both a label and data"):
        cube_to_samples(cube * np.nan, np.ones((4, 5)))
    with pytest.raises(ValueError, match="not the 4 blocks"):
        LpMKLClassifier(spatial=LocalMeans()).fit(np.eye(6), [0, 1] * 3)


def test_spatial_kernels_see_through_noise():
    rng = np.random.default_rng(0)
    labels = 1 + np.arange(60)[:, None] // 20 + np.zeros(40, dtype=int)
    cube = 10 + np.sin(labels[:, :, None] * np.linspace(0, 2, 12)) + rng.normal(0, 2, (60, 40, 12))
    scores = []
    for spatial in (None, LocalMeans()):
        X, y, coordinates = cube_to_samples(cube, labels, spatial)
        train, test = coordinates[:, 1] % 40 < 3, coordinates[:, 1] > 20
        model = LpMKLClassifier(spatial=spatial).fit(X[train], y[train])
        scores.append(model.score(X[test], y[test]))
    assert model.kernel_names_[2:5] == ["mean3", "mean5", "mean11"]
    assert scores[0] < 0.7 < 0.85 < scores[1]
