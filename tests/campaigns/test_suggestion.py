"""Which samples to measure first, and where to label a scene next."""

from copy import copy

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import skhsi
from skhsi.campaigns import from_scene, suggest_first, suggest_points
from skhsi.model_selection import select_samples
from skhsi.spatial import RandomWalker

NM, PLACE = np.arange(500, 900, 50), rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)
# The share of one surface rises from the left to the right.
SHARE = np.linspace(0, 1, 40) + np.zeros((30, 1))
CUBE = 0.3 + 0.1 * SHARE[:, :, None] * np.sin(NM / 60) + NM / 5000
CUBE += np.random.default_rng(0).normal(0, 0.02, CUBE.shape)


@pytest.fixture
def classifier(geotiff):
    labels = np.zeros((30, 40), "u1")
    labels[::5, 2:12:3], labels[::5, 28:38:3] = 1, 2
    scene = geotiff(CUBE, wavelengths=NM)
    skhsi.save(model := from_scene(scene, geotiff(labels, "labels.tif")).fit(), "m.skhsi")
    return model


def test_points_lie_between_the_classes_whatever_the_windows_and_tiles(classifier, geotiff):
    points = suggest_points(classifier, "scene.tif", 4, "visit.gpkg")
    rows, columns = points["row"].to_numpy(), points["column"].to_numpy()
    assert abs(SHARE[rows[0], columns[0]] - 0.5) < 0.2
    margins = np.abs(classifier.decision_function(CUBE.reshape(-1, len(NM)))).reshape(30, 40)
    assert margins[rows, columns].max() < np.quantile(margins, 0.25)
    assert pdist(suggest_points(classifier, "scene.tif", 12)[["row", "column"]]).min() >= 4
    probabilities = classifier.predict_proba(CUBE[rows, columns])
    assert_allclose(points["confidence"], probabilities.max(axis=1), atol=1e-4)
    saved = gpd.read_file("visit.gpkg")
    assert_allclose(saved.get_coordinates().T, PLACE @ (columns + 0.5, rows + 0.5))
    assert saved["rank"].tolist() == [1, 2, 3, 4]
    assert suggest_points(classifier, "scene.tif", 4, window_size=7).geom_equals(points).all()
    lower = PLACE @ rasterio.Affine.translation(0, 12)
    tiles = [geotiff(CUBE[:20], "a.tif", NM), geotiff(CUBE[12:], "b.tif", NM, transform=lower)]
    assert suggest_points(classifier, tiles, 4).geom_equals(points).all()


def test_the_points_of_a_smoothed_map_show_its_predictions(classifier, read_map):
    model = copy(classifier)
    model.walker_ = RandomWalker(strength=25).fit(CUBE)
    points = suggest_points(model, "scene.tif", 200)
    assert not points.duplicated(["row", "column"]).any()
    skhsi.predict_image(model, "scene.tif", "map.tif")
    confidence = read_map()[points["row"], points["column"], 1]
    assert_allclose(100 * points["confidence"], confidence, atol=0.51)


def test_a_mask_limits_them_and_training_pixels_are_never_chosen(classifier, geotiff, caplog):
    mask = np.zeros((30, 40), "u1")
    mask[0, 1:4] = 1
    points = suggest_points(classifier, "scene.tif", 5, mask=geotiff(mask, "mask.tif"))
    assert sorted(points["column"]) == [1, 3]
    assert "Only 2 pixels" in caplog.text


def test_a_trait_is_to_be_measured_where_nothing_is_known(geotiff, run):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, 30, 15), rng.integers(0, 12, 15)
    places = shapely.points(np.transpose(PLACE @ (columns + 0.5, rows + 0.5)))
    values = {"N": np.sin(6 * SHARE[rows, columns]) + rng.normal(0, 0.02, 15)}
    plots = gpd.GeoDataFrame(values, geometry=places, crs=32616)
    skhsi.save(from_scene(geotiff(CUBE, wavelengths=NM), plots, "N").fit(), "m.skhsi")
    assert "N_std" in run("suggest m.skhsi scene.tif -n 3 -o visit.csv")
    visit = pd.read_csv("visit.csv")
    assert (visit["column"] >= 12).all()
    assert {"longitude", "latitude", "reference"} <= set(visit)
    assert "field work" in run("suggest m.skhsi scene.tif -o visit.csv", fails=True)


def test_the_points_of_a_capture_can_be_trained_on(classifier, envi, run):
    envi(CUBE, "capture", wavelength=NM)
    assert "no CRS" in run("suggest m.skhsi capture.hdr -o visit.gpkg", fails=True)
    assert "predicts classes" in run("suggest m.skhsi capture.hdr -t N", fails=True)
    run("suggest m.skhsi capture.hdr -n 6 -o visit.csv")
    visit = pd.read_csv("visit.csv").assign(reference=list("uvuvuv"))
    visit.to_csv("visit.csv", index=False)
    training = from_scene("capture.hdr", "visit.csv", "reference")
    assert sorted(training.coordinates.tolist()) == sorted(visit[["row", "column"]].values.tolist())


def test_a_classifier_with_a_table_is_told_what_works(classifier, run):
    pd.DataFrame(CUBE[0], columns=NM).to_csv("scans.csv", index=False)
    assert "For classes, give images" in run("suggest m.skhsi scans.csv", fails=True)


def test_first_samples_need_no_model(leaves, run, caplog):
    X, _ = leaves(20, NM)
    scans = pd.DataFrame(np.vstack([X - 1e-3, X + 1e-3]), columns=NM)
    scans.insert(0, "sample", 2 * [f"leaf{i}" for i in range(20)])
    scans.iloc[[0, 20], 3] = np.nan
    scans.to_csv("scans.csv", index=False)
    run("suggest scans.csv --id sample --count 5 --output first.csv")
    listed = pd.read_csv("first.csv")
    assert list(listed) == ["rank", "line", "sample"]
    assert listed["sample"].tolist() == [f"leaf{1 + i}" for i in select_samples(X[1:], 5)]
    assert "empty bands or look like a white reference: line 2" in caplog.text
    assert len(suggest_first(scans, 50, id="sample")) == 19
    assert "--target does not apply" in run("suggest scans.csv --target N", fails=True)
