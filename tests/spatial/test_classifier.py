"""Learning from the unlabelled pixels: on arrays, and through the files of a map."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC

import skhsi
from skhsi.campaigns import evaluate, from_scene
from skhsi.spatial import LocalMeans, SpatialClassifier

NM = np.arange(500, 900, 50)


def scene(field_side, seed=0, n_labels=90):
    """Square fields of three classes that overlap from pixel to pixel, and scattered labels."""
    rng = np.random.default_rng(seed)
    count = 60 // field_side
    truth = rng.integers(1, 4, (count, count)).repeat(field_side, 0).repeat(field_side, 1)
    cube = 20 + 1.5 * np.eye(len(NM))[truth] + rng.normal(size=(60, 60, len(NM)))
    labels = np.zeros_like(truth)
    chosen = rng.choice(truth.size, n_labels, replace=False)
    labels.flat[chosen] = truth.flat[chosen]
    return cube, labels, truth


def lda():
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")


@pytest.mark.parametrize("seed", range(3))
def test_fields_are_smoothed_with_honest_confidence(seed):
    cube, labels, truth = scene(15, seed)
    cube[3, 4] = np.nan
    model = SpatialClassifier(lda()).fit(cube, labels)
    has_data = np.isfinite(cube[:, :, 0])
    alone = lda().fit(cube[has_data & (labels > 0)], labels[has_data & (labels > 0)])
    predicted = model.predict(cube)
    accuracy = np.mean(predicted == truth)
    assert accuracy > alone.score(cube[has_data], truth[has_data]) + 0.12
    assert abs(np.nanmean(model.predict_proba(cube).max(axis=2)) - accuracy) < 0.07
    assert_array_equal(predicted.mask, ~has_data)
    assert model.n_added_ <= 4 * 90


@pytest.mark.parametrize(("n_labels", "least", "most"), [(160, 321, 480), (321, 0, 0)])
def test_self_training_keeps_the_model_small(n_labels, least, most):
    cube, labels, _ = scene(15, 1, n_labels)
    model = SpatialClassifier(lda()).fit(cube, labels)
    assert model.walker_ is not None
    assert least <= model.n_added_ <= most


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_smoothed_if_neighbours_are_unrelated(seed):
    cube, labels, _ = scene(1, seed)
    model = SpatialClassifier(lda()).fit(cube, labels)
    assert model.walker_ is None
    assert model.n_added_ == 0
    alone = lda().fit(cube[labels > 0], labels[labels > 0])
    assert_allclose(model.predict_proba(cube)[7], alone.predict_proba(cube[7]))


def test_one_field_a_class_cannot_be_held_out():
    cube, _, _ = scene(15)
    labels = np.zeros((60, 60), int)
    labels[:4, :4], labels[-4:, -4:] = 1, 2
    assert SpatialClassifier(lda()).fit(cube, labels).walker_ is None
    with pytest.raises(ValueError, match="predict_proba"):
        SpatialClassifier(LinearSVC()).fit(cube, labels)


def test_a_map_is_the_same_whatever_its_windows(geotiff, read_map, monkeypatch, caplog):
    cube, labels, truth = scene(15, n_labels=150)
    cube = (cube + np.random.default_rng(1).normal(0, 2, cube.shape)).astype("f4")
    cube[20:23, 30:50] = np.nan
    geotiff(cube, wavelengths=NM)
    means = LocalMeans([3])
    training = from_scene("scene.tif", geotiff(labels.astype("u1"), "labels.tif"), spatial=means)
    skhsi.save(training.fit(lda()), "m.skhsi")
    assert "maps will be smoothed" in caplog.text
    model = skhsi.load("m.skhsi")
    model.walker_.strength = 3.0  # Its halo is then much less than the image.

    features, has_data = means.transform(cube), np.isfinite(cube[:, :, 0])
    unsmoothed = np.full((60, 60, 3), np.nan)
    unsmoothed[has_data] = model.predict_proba(features[has_data])
    expected = model.walker_.transform(unsmoothed, cube)[has_data]
    report = skhsi.predict_image(model, "scene.tif", "map.tif", probabilities=True)
    whole = read_map()
    assert_allclose(read_map("map_probabilities.tif")[has_data], 100 * expected, atol=0.51)
    assert_array_equal(whole[has_data, 0], 1 + expected.argmax(axis=1))
    assert np.mean(whole[:, :, 0] == truth) > np.mean(1 + unsmoothed.argmax(axis=2) == truth)

    monkeypatch.setattr("skhsi.spatial._walker._TILE_VALUES", 1)
    tiled = skhsi.predict_image(model, "scene.tif", "map.tif", window_size=17, n_jobs=2)
    assert_array_equal(read_map(), whole)
    assert (tiled.n_mapped, tiled.n_no_data) == (has_data.sum(), 60)
    assert tiled.n_unlike == report.n_unlike
    box = (5e5 + 20 * 10, 4.5e6 - 20 * 40, 5e5 + 20 * 35, 4.5e6 - 20 * 25)
    assert skhsi.predict_image(model, "scene.tif", "map.tif", bbox=box).n_mapped == 15 * 25
    assert_array_equal(read_map(), whole[25:40, 10:35])

    data = xr.DataArray(cube, {"wavelength": NM}, ("y", "x", "wavelength"))
    for version in (data, data.chunk({"y": 13, "x": 31})):
        result = skhsi.predict_cube(model, version).compute(scheduler="sync")
        layers = np.dstack([result["class"], result["confidence"]])
        assert_array_equal(np.nan_to_num(layers, nan=255), whole)


def test_evaluate_says_that_it_does_not_smooth(geotiff):
    cube, labels, _ = scene(15)
    geotiff(cube, wavelengths=NM)
    labels = geotiff(labels.astype("u1"), "labels.tif")
    result = evaluate(from_scene("scene.tif", labels, spatial=LocalMeans([3])), n_folds=2)
    assert "before any smoothing" in str(result)
