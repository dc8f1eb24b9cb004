"""A row for each polygon, or for each object in an image of numbers."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import BayesianRidge, RidgeClassifier

import skhsi

rng = np.random.default_rng(0)
NM, PLACE = [500, 600, 700], rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)
CUBE = rng.uniform(0.1, 0.5, (14, 20, 3))
X = CUBE.reshape(-1, 3)
KINDS = np.array(["oak", "ash", "elm"])[X.argmax(axis=1)]
# Rows and columns of three rectangles, of which the last two overlap.
PARTS = [np.s_[1:12, 1:12], np.s_[2:6, 13:18], np.s_[4:9, 15:19]]


def polygon(rows, columns):
    return shapely.box(*PLACE @ (columns.start, rows.stop), *PLACE @ (columns.stop, rows.start))


@pytest.fixture
def fields(geotiff):
    geotiff(CUBE, wavelengths=NM)
    columns = {"name": ["a", "b", "c"], "N": [1.5, 2.5, np.nan], "fid": ["x", "x", "y"]}
    return gpd.GeoDataFrame(columns, geometry=[polygon(*part) for part in PARTS], crs=32616)


@pytest.fixture(scope="module")
def trait():
    y = pd.Series(X @ [3, 1, 0] + rng.normal(0, 0.1, len(X)), name="N")
    return skhsi.SpectralModel(BayesianRidge(), wavelengths=NM).fit(X, y)


@pytest.fixture(scope="module")
def classifier():
    return skhsi.SpectralModel(LinearDiscriminantAnalysis(), wavelengths=NM).fit(X, KINDS)


def pooled(classifier, part):
    """A rectangle's probabilities, by the squared distance of each pixel from its outside."""
    spectra = CUBE[part]
    rows, columns = np.indices(spectra.shape[:2]) + 1
    depth = np.min([rows, rows[::-1], columns, columns[:, ::-1], np.full_like(rows, 4)], axis=0)
    return np.average(classifier.predict_proba(spectra.reshape(-1, 3)), 0, depth.ravel() ** 2)


@pytest.mark.parametrize("options", [{}, {"window_size": 3, "n_jobs": 2}])
def test_a_trait_is_the_mean_and_its_error_does_not_shrink(fields, trait, options):
    rows = skhsi.predict_plots(trait, "scene.tif", fields.to_crs(4326), "out.gpkg", **options)
    pixels = [trait.predict(CUBE[part].reshape(-1, 3), return_std=True) for part in PARTS]
    mean, std = np.array([np.mean(own, axis=1) for own in pixels]).T
    assert_allclose(rows[["N", "N_std"]], np.column_stack([mean, std]))
    assert_allclose(rows["N_upper"] - mean, 1.6449 * std, rtol=1e-4)
    assert_allclose(mean - rows["N_lower"], 1.6449 * std, rtol=1e-4)
    assert rows["pixels"].tolist() == [121, 20, 20]
    saved = gpd.read_file("out.gpkg")
    assert_allclose(saved["N_measured"], fields["N"])
    assert saved["fid"].tolist() == ["x", "x", "y"]
    assert saved.geom_equals_exact(fields.to_crs(4326), 1e-9).all()


@pytest.mark.parametrize("options", [{}, {"window_size": 3}])
def test_classes_by_polygons_and_by_numbers(fields, classifier, geotiff, options):
    expected = np.array([pooled(classifier, part) for part in PARTS])
    options = options | {"probabilities": True}
    rows = skhsi.predict_plots(classifier, "scene.tif", fields, **options)
    assert_allclose(rows.filter(like="probability_"), expected)
    assert_allclose(rows["confidence"], expected.max(axis=1))
    assert rows["class"].tolist() == classifier.classes_[expected.argmax(axis=1)].tolist()
    numbers = np.zeros((14, 20), "u2")
    numbers[PARTS[0]], numbers[PARTS[1]] = 10, 2
    rows = skhsi.predict_plots(classifier, "scene.tif", geotiff(numbers, "n.tif"), **options)
    assert rows["object"].tolist() == [2, 10]
    assert_allclose(rows.filter(like="probability_"), expected[[1, 0]])
    assert rows.distance(fields.centroid[[1, 0]], align=False).max() < 1e-6


def test_a_classifier_without_probabilities_votes(fields):
    model = skhsi.SpectralModel(RidgeClassifier(), wavelengths=NM).fit(X, KINDS)
    point = gpd.GeoDataFrame(geometry=[shapely.Point(PLACE @ (3.2, 2.7))], crs=32616)
    rows = skhsi.predict_plots(model, "scene.tif", point)
    assert rows["class"].tolist() == model.predict(CUBE[2, 3][None]).tolist()
    assert "confidence" not in rows


def test_overlapping_tiles_count_each_place_once(fields, trait, geotiff):
    whole = skhsi.predict_plots(trait, "scene.tif", fields)
    left, right = CUBE[:, :9].copy(), CUBE[:, 5:].copy()
    left[:7, 5:], right[7:, :4] = 0.9 - left[:7, 5:], np.nan  # The last tile with data counts.
    shift = rasterio.Affine.translation
    tiles = [
        geotiff(left, "left.tif", NM),
        geotiff(right, "right.tif", NM, transform=PLACE @ shift(5, 0)),
        geotiff(CUBE, "far.tif", NM, transform=PLACE @ shift(500, 0)),
    ]
    pd.testing.assert_frame_equal(skhsi.predict_plots(trait, tiles, fields), whole)


def test_tiny_outlying_masked_and_unlike_plots(fields, trait, geotiff, caplog):
    cube = CUBE.copy()
    cube[2, 13:18] *= [4, 0.1, 4]
    geotiff(cube, wavelengths=NM)
    speck = shapely.Point(PLACE @ (3.1, 2.1)).buffer(1)
    shapes = [speck, fields.geometry[1], shapely.affinity.translate(speck, 9000), None]
    rows = skhsi.predict_plots(trait, "scene.tif", gpd.GeoDataFrame(geometry=shapes, crs=32616))
    assert rows["pixels"].tolist() == [1, 20, 0, 0]
    assert rows["N"][0] == pytest.approx(trait.predict(CUBE[2, 3][None])[0])
    assert rows["unlike_share"][1] == 0.25
    assert rows["N"][2:].isna().all()
    assert "No prediction for 2 of 4 plots" in caplog.text
    mask = geotiff((np.indices((14, 20))[0] < 3).astype("u1"), "mask.tif")
    masked = skhsi.predict_plots(trait, "scene.tif", fields, mask=mask)
    assert masked["pixels"].tolist() == [22, 5, 0]


def test_an_interval_keeps_within_stated_bounds(fields):
    cover = pd.Series(np.clip(5 * X[:40, 0] - 2 + rng.normal(0, 0.2, 40), 0, 1), name="cover")
    gp = skhsi.MultitaskGPRegressor(bounds={"cover": (0, 1)})
    model = skhsi.SpectralModel(gp, wavelengths=NM).fit(X[:40], cover)
    assert skhsi.predict_plots(model, "scene.tif", fields)["cover_lower"].min() == 0


def test_the_command_on_captures_and_its_refusals(fields, classifier, envi, run):
    skhsi.save(classifier, "m.skhsi")
    for name, part in zip("ab", PARTS, strict=False):
        numbers = np.zeros((14, 20), "u1")
        numbers[part] = 1
        Image.fromarray(numbers).save(f"{name}.png")
        envi(CUBE, name, wavelength=NM)
    line = "predict m.skhsi a.hdr b.hdr --plots a.png"
    for _ in range(2):  # An earlier table is replaced.
        assert "2 rows" in run(f"{line} --plots b.png -o seeds.csv")
    seeds = pd.read_csv("seeds.csv")
    assert seeds[["image", "object", "pixels"]].to_numpy().tolist() == [
        ["a.hdr", 1, 121],
        ["b.hdr", 1, 20],
    ]
    assert seeds[["row", "column"]].to_numpy().tolist() == [[6.5, 6.5], [4, 15.5]]
    assert_allclose(seeds["confidence"], [pooled(classifier, part).max() for part in PARTS[:2]])
    fields.drop(columns="fid").to_file("fields.gpkg")
    before = Path("fields.gpkg").read_bytes()
    for arguments, message in [
        (f"{line} -o seeds.csv", "once for each image"),
        (f"{line} --plots b.png -o seeds.gpkg", "no CRS"),
        ("predict m.skhsi scene.tif --plots fields.gpkg -o fields.gpkg --overwrite", "the input"),
        ("predict m.skhsi scene.tif --plots fields.gpkg -o map.tif", "must end in"),
        ("predict m.skhsi scene.tif --plots fields.gpkg -o p.csv --report r.html", "no map"),
        ("predict m.skhsi seeds.csv --plots fields.gpkg -o p.csv", "does not apply to a table"),
    ]:
        assert message in run(arguments, fails=True)
    assert Path("fields.gpkg").read_bytes() == before
