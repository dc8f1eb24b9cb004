"""A trial on part of a scene, several scenes at once, and what a map says of itself."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.spatial import LocalMeans

PLACE = rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)


@pytest.fixture
def cube(geotiff):
    cube = np.random.default_rng(0).uniform(0.1, 0.5, (40, 600, 3))
    geotiff(cube)
    skhsi.save(skhsi.SpectralModel(LinearRegression()).fit(cube[0], cube[0].sum(axis=1)), "m.skhsi")
    return cube


@pytest.mark.parametrize("angle", [0, 20])
def test_a_box_is_that_part_of_the_whole_map(cube, geotiff, read_map, angle):
    place, means = PLACE @ rasterio.Affine.rotation(angle), LocalMeans([5])
    geotiff(cube, transform=place)
    features = means.transform(cube)[0]
    model = skhsi.SpectralModel(LinearRegression(), spatial=means).fit(features, features[:, 4])
    x, y = place @ (50, 20)
    skhsi.predict_image(model, "scene.tif", "whole.tif")
    skhsi.predict_image(
        model, "scene.tif", "map.tif", bbox=(x - 100, y - 60, x + 100, y + 60), window_size=7
    )
    with rasterio.open("map.tif") as part:
        left, top = np.rint(~place @ (part.transform @ (0, 0))).astype(int)
        assert part.shape == ((10, 12) if angle else (6, 10))
        expected = read_map("whole.tif")[top : top + part.height, left : left + part.width]
    assert_allclose(read_map(), expected, rtol=1e-6)


def test_a_box_outside_names_the_extent(run, cube):
    error = run("predict m.skhsi scene.tif --bbox -87 40 -86 41 -o map.tif", fails=True)
    assert "500000 4499200 512000 4500000" in error


def test_several_maps_are_counted_together(run, cube, geotiff):
    geotiff(cube[:2], "short.tif")
    wrote, mapped = run("predict m.skhsi scene.tif short.tif -o maps").splitlines()
    assert wrote.startswith("Wrote 2 maps to maps,")
    assert mapped.startswith("Mapped 25,200 pixels.")


def test_several_lines_and_one_that_fails(run, cube, geotiff, envi, read_map):
    envi(cube[::-1], "north")
    geotiff(cube[:, :, :2], "odd.tif")
    error = run("predict m.skhsi scene.tif odd.tif north.hdr -o maps", fails=True)
    assert "Mapped 2 of 3 scenes. odd.tif: " in error
    assert_allclose(read_map("maps/scene_map.tif")[:, :, 0], cube.sum(axis=2), rtol=1e-6)
    assert_array_equal(read_map("maps/north_map.tif"), read_map("maps/scene_map.tif")[::-1])
    run("predict m.skhsi scene.tif north.hdr --bbox 0 0 5 5 -o trial")
    assert sorted(os.listdir("trial")) == ["north_map.tif", "north_map_unlike.tif"]


def test_no_map_replaces_another_line(run, cube, geotiff):
    geotiff(cube, "scene_map.tif")
    assert "replace the input" in run("predict m.skhsi scene.tif scene_map.tif -o .", fails=True)
    assert "one name" in run("predict m.skhsi scene.tif scene.tif -o maps", fails=True)


def test_a_map_has_overviews_and_names_its_model(run, cube, read_map):
    run("predict m.skhsi scene.tif -o map.tif")
    with rasterio.open("map.tif") as result, rasterio.open("map.tif", overview_level=1) as small:
        assert result.overviews(1) == [2, 4]
        assert np.isin(small.read(), read_map()).all()
        tags = result.tags()
    assert (tags["SKHSI_MODEL"], tags["SKHSI_MODEL_FILE"]) == ("LinearRegression", "m.skhsi")
    assert tags["SKHSI_MODEL_SHA256"] == hashlib.sha256(Path("m.skhsi").read_bytes()).hexdigest()
    assert tags["SKHSI_VERSION"] == skhsi.__version__
