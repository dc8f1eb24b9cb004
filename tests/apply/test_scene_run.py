"""Each class's probability, polygons as a mask, and a scene that is shifted as a whole."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skhsi

PLACE = rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)
CUBE = np.random.default_rng(0).uniform(0.1, 0.5, (9, 11, 3))
X, NM = CUBE.reshape(-1, 3), [500, 600, 700]


def test_each_class_has_a_band_of_its_probability(geotiff, read_map):
    y = np.array(["oak", "ash", "elm"])[X.argmax(axis=1)]
    model = skhsi.SpectralModel(LinearDiscriminantAnalysis(), wavelengths=NM).fit(X, y)
    expected, names = model.predict_proba(X), [f"probability_{c}" for c in ("ash", "elm", "oak")]
    scene = geotiff(CUBE, wavelengths=NM)
    report = skhsi.predict_image(model, scene, "map.tif", probabilities=True, window_size=4)
    with rasterio.open(report.probabilities_path) as file:
        assert list(file.descriptions) == names
        assert_allclose(file.read().reshape(3, -1).T, 100 * expected, atol=0.5)
    table = skhsi.predict_table(model, pd.DataFrame(X, columns=NM), probabilities=True)
    assert_allclose(table[names], expected)
    cube = xr.DataArray(CUBE, {"wavelength": NM}, ("y", "x", "wavelength"))
    layers = skhsi.predict_cube(model, cube, probabilities=True)
    assert_array_equal(layers[names[2]], read_map(report.probabilities_path)[:, :, 2])
    with_them = read_map()
    skhsi.predict_image(model, scene, "map.tif")
    assert_array_equal(read_map(), with_them)
    assert not report.probabilities_path.exists()
    geotiff(CUBE, "map_probabilities.tif")
    skhsi.predict_image(model, scene, "map.tif")
    with pytest.raises(ValueError, match="not an earlier map of probabilities"):
        skhsi.predict_image(model, scene, "map.tif", probabilities=True)
    with pytest.raises(ValueError, match="needs a classifier"):
        skhsi.predict_image(LinearRegression().fit(X, X[:, 0]), scene, "m.tif", probabilities=True)


def test_polygons_are_a_mask(run, geotiff, read_map):
    skhsi.save(skhsi.SpectralModel(LinearRegression()).fit(X, X[:, 0]), "m.skhsi")
    geotiff(CUBE), geotiff(CUBE, "far.tif", transform=PLACE @ rasterio.Affine.translation(50, 0))
    area = shapely.Point(PLACE @ (4.2, 3.9)).buffer(70)
    gpd.GeoSeries([area, None], crs=32616).to_crs(4326).to_file("area.gpkg")
    run("predict m.skhsi scene.tif far.tif --mask area.gpkg --window-size 4 -o maps")
    inside = shapely.contains_xy(area, *PLACE @ (np.indices((9, 11))[::-1] + 0.5))
    assert_array_equal(np.isfinite(read_map("maps/scene_map.tif")[:, :, 0]), inside)
    assert not Path("maps/far_map.tif").exists()
    assert "lies outside" in run("predict m.skhsi far.tif --mask area.gpkg -o map.tif", fails=True)


def test_the_mapped_pixels_are_tested_as_a_batch(geotiff, leaves, caplog):
    nm = np.arange(500, 1000, 10)
    (spectra, traits), new = leaves(80, nm), leaves(1200, nm, seed=1)[0].reshape(30, 40, -1)
    model = skhsi.SpectralModel(LinearRegression(), wavelengths=nm).fit(spectra, traits.N)
    new[5:] += 0.01 * np.sign(np.sin(nm / 20))
    scene, top = geotiff(new, wavelengths=nm), geotiff(np.ones((5, 40), "u1"), "top.tif")
    assert not skhsi.predict_image(model, scene, "map.tif", mask=top).shifted
    assert "as a whole" not in caplog.text
    assert skhsi.predict_image(model, scene, "map.tif", window_size=7).shifted
    assert "as a whole" in caplog.text


def test_workers_see_the_callers_configuration(geotiff, read_map):
    steps = StandardScaler(), make_column_transformer(("passthrough", ["500"])), LinearRegression()
    with sklearn.config_context(transform_output="pandas"):
        model = skhsi.SpectralModel(make_pipeline(*steps))
        model.fit(pd.DataFrame(X, columns=list(map(str, NM))), X[:, 0])
        skhsi.predict_image(
            model, geotiff(CUBE, wavelengths=NM), "map.tif", n_jobs=2, window_size=4
        )
        cube = xr.DataArray(CUBE, {"wavelength": NM}, ("y", "x", "wavelength")).chunk({"y": 3})
        result = skhsi.predict_cube(model, cube).compute(scheduler="threads")
    assert_allclose(read_map()[:, :, 0], CUBE[:, :, 0], rtol=1e-6)
    assert_allclose(result["predicted_y"], CUBE[:, :, 0], rtol=1e-6)


@pytest.mark.parametrize("stated", [{"scale": 1}, {}])
@pytest.mark.parametrize(("training", "scene"), [(0.02, 1), (1, 0.02)])
def test_stated_scales_are_believed_for_dark_water(envi, read_map, caplog, stated, training, scene):
    model = skhsi.SpectralModel(LinearRegression(), wavelengths=NM)
    model.fit(100 * training * X, training * X[:, 0])
    envi(scene * CUBE, wavelength=NM, reflectance_scale_factor=None if stated else 1)
    skhsi.predict_image(model, "scene.hdr", "map.tif", model_scale=100, **stated)
    assert_allclose(read_map()[:, :, 0], scene * CUBE[:, :, 0], rtol=1e-5)
    assert "On the stated scales" in caplog.text


def test_stated_scales_are_believed_for_data_that_are_no_reflectance(envi, read_map):
    model = skhsi.SpectralModel(LinearRegression(), wavelengths=NM).fit(1e3 * X, X[:, 0])
    envi(1e4 * CUBE, wavelength=NM)
    skhsi.predict_image(model, "scene.hdr", "map.tif", scale=1, model_scale=1)
    assert_allclose(read_map()[:, :, 0], 10 * CUBE[:, :, 0], rtol=1e-5)
