"""Samples of a map, its areas, reference images, and the count of plots that are left out."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import skhsi
from skhsi.campaigns import check_map, from_scene, sample_map

UTM = "EPSG:32616"
PLACE = Affine(20, 0, 5e5, 0, -20, 4.5e6)
NAMES = np.array(["", "=oak", "pine", "water"])
RNG = np.random.default_rng(0)
MAPPED = RNG.choice([1, 2, 3], (30, 40), p=[0.7, 0.27, 0.03]).astype("u1")
TRUTH = np.where(RNG.random((30, 40)) < 0.8, MAPPED, RNG.integers(1, 4, (30, 40))).astype("u1")


def at(values, points):
    points = points.to_crs(UTM).geometry
    return values[tuple(np.array(rasterio.transform.rowcol(PLACE, points.x, points.y), int))]


@pytest.fixture
def maps(geotiff):
    """Two maps that overlap by ten columns."""
    Path("maps").mkdir()
    for name, left, right in (("a", 0, 25), ("b", 15, 40)):
        place = PLACE @ Affine.translation(left, 0)
        geotiff(MAPPED[:, left:right], f"maps/{name}_map.tif", transform=place, nodata=255)
        with rasterio.open(f"maps/{name}_map.tif", "r+") as file:
            file.update_tags(1, **{f"CLASS_{code}": NAMES[code] for code in (1, 2, 3)})
    return "maps"


def test_a_sample_gives_olofssons_estimates(maps):
    points = sample_map(maps, 200)
    mapped, truth, sizes = at(MAPPED, points), at(TRUTH, points), np.bincount(MAPPED.ravel())
    assert len(points) == len(set(points.geometry)) == 200
    assert_array_equal(points.stratum, NAMES[mapped])
    assert np.bincount(mapped)[1:].min() >= 33
    report = check_map(maps, points.assign(reference=NAMES[truth]), "reference").report
    n = confusion_matrix(mapped, truth)
    share, hectares = n / n.sum(axis=1, keepdims=True), 0.04 * sizes[1:]
    variance = hectares**2 @ (share * (1 - share) / (n.sum(axis=1, keepdims=True) - 1))
    assert_allclose(report.areas, hectares @ share)
    assert_allclose(report.area_errors, np.sqrt(variance))


def test_each_pixel_of_a_stratum_is_as_likely_as_the_next(maps):
    drawn = pd.concat([sample_map(maps, 400, random_state=seed) for seed in range(5)])
    columns = at(np.indices((30, 40))[1], drawn)
    assert np.mean((columns >= 15) & (columns < 25)) == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("name", ["p.gpkg", "p.geojson", "p.csv", "p.xlsx"])
def test_a_sample_goes_to_the_field_and_back(run, maps, name):
    run(f"sample maps -n 60 -o {name}")
    assert "may hold field work" in run(f"sample maps -o {name}", fails=True)
    lab = sample_map(maps, 60)
    lab.assign(seen=at(TRUTH, lab))[["id", "seen"]][1:].to_csv("lab.csv", index=False)
    crs = "--crs EPSG:4326" if name.endswith(("csv", "xlsx")) else ""
    line = f"check maps --labels {name} --traits lab.csv --id id -t seen {crs} -o s.csv"
    out = run(line)
    assert all(part in out for part in ("estimated area", "hectares", "the 1 points left out"))
    assert "estimated area" not in run(f"{line} --not-stratified")


def test_only_a_known_design_gets_intervals(run, maps, geotiff, caplog):
    points = sample_map(maps, 60)
    points["reference"] = NAMES[at(TRUTH, points)]
    plain, moved = points[["reference", "geometry"]], points.set_geometry(points.translate(20, 0))
    for map, plots in ((maps, plain), (maps, moved), ("maps/a_map.tif", points)):
        result = check_map(map, plots, "reference")
        assert result.report.mapped_area is None
        assert "interval" not in str(result)
    assert "are not those of maps/a_map.tif" in caplog.text
    plain.to_file("p.gpkg")
    run("check maps --labels p.gpkg -t reference --stratified --report r.html")
    assert "area, 95% interval" in Path("r.html").read_text("utf-8")
    for plots, message in (
        (plain.set_geometry(plain.buffer(5)), "single points"),
        (moved, "strata"),
        (plain[points.stratum != "water"], "No sample lies in the area mapped as"),
    ):
        with pytest.raises(ValueError, match=message):
            check_map(maps, plots, "reference", stratified=True)
    geotiff(MAPPED / 3, "cover.tif")
    assert "no map of classes" in run("sample cover.tif -o q.gpkg", fails=True)


def test_areas_are_those_on_the_ground(geotiff):
    """A class of one pixel is no obstacle."""
    classes = np.where(np.arange(1200).reshape(30, 40), MAPPED, 4).astype("u1")
    geotiff(classes, "map.tif", crs="EPSG:4326", transform=Affine(1e-3, 0, 10, 0, -1e-3, 60.015))
    points = sample_map("map.tif", 40)
    report = check_map("map.tif", points, "stratum").report
    # At 60° north a degree measures 55.80 km from west to east, and 111.41 km from south to north.
    assert_allclose(
        report.areas, np.bincount(classes.ravel())[1:] * 55.80 * 111.41 / 1e4, rtol=1e-3
    )


def test_a_reference_image_is_compared_without_the_training_pixels(run, geotiff, read_map):
    geotiff(MAPPED[:, :, None] * [0.1, 0.2, 0.15])
    geotiff(np.where(np.arange(40) < 5, MAPPED, 0).astype("u1"), "train.tif")
    reference = np.kron(TRUTH, np.ones((2, 2), "u1"))
    reference[-2:, -2:] = [[1, 2], [3, 0]]
    geotiff(reference, "reference.tif", transform=PLACE @ Affine.scale(0.5))
    model = from_scene("scene.tif", "train.tif").fit(DecisionTreeClassifier())
    skhsi.predict_image(
        model, "scene.tif", "map.tif", bbox=(5e5, 4.5e6 - 600, 5e5 + 800, 4.5e6 - 20)
    )
    result = check_map(["map.tif", "map_unlike.tif"], "reference.tif", model=model)
    expected = confusion_matrix(TRUTH[1:, 5:].ravel()[:-1], MAPPED[1:, 5:].ravel()[:-1])
    assert_array_equal(result.report.confusion, expected)
    assert "1 that are too mixed; 0 that are not mapped; 145 that" in result.method["left out"]
    for _ in range(2):  # The second run replaces the first one's files.
        run("check map.tif --labels reference.tif -o s.csv --predictions p.csv --plots f.png")


def test_each_plot_is_tested_or_left_out_for_one_reason(geotiff):
    cube = MAPPED[:, :, None] * [0.1, 0.2, 0.15]
    cube[20] = np.nan
    places = [(1, 1), (1, 2), (1, 1), (5, 5), (5, 5), (7, 7), (7, 7), (20, 3), (20, 3), (9, 9)]
    points = [shapely.Point(PLACE @ (column + 0.5, row + 0.5)) for row, column in places]
    crops = [1, 2, 2, 1, 2, 1, 1, 1, 2, None, 1, None, 1]
    far = shapely.Point(0, 0)
    plots = gpd.GeoDataFrame({"crop": crops}, geometry=[*points, far, far, None], crs=UTM)
    model = from_scene(geotiff(cube), plots[:2], "crop", classes=True).fit(DecisionTreeClassifier())
    skhsi.predict_image(model, "scene.tif", "map.tif")
    result = check_map("map.tif", plots, "crop", model=model)
    assert result.scores.plots[0] == 1
    assert result.method["left out"].split("; ") == [
        "of 13 plots, 1 that have no position",
        "2 that lie outside map.tif",
        "1 that have no target value",
        "2 that lie on no-data in map.tif",
        "3 that the model was trained on",
        "2 that share all pixels with other classes",
        "1 that only repeat the pixels of other plots",
    ]


def test_a_sample_is_known_after_its_classes_were_saved_as_floats(geotiff):
    points = sample_map(geotiff(MAPPED, "map.tif"), 40)
    saved = points.assign(stratum=points.stratum.astype(float).astype(str), seen=at(TRUTH, points))
    assert check_map("map.tif", saved, "seen").report.areas.sum() == pytest.approx(1200 * 0.04)


def test_numbers_are_paired_with_named_classes_only_by_a_legend(geotiff, envi, run):
    cube = np.random.default_rng(0).uniform(0.1, 0.5, (9, 11, 3))
    X, codes, names = cube.reshape(-1, 3), 1 + cube.argmax(axis=2), ["water", "grass", "soil"]
    geotiff(cube, wavelengths=[500, 600, 700])
    geotiff(codes.astype("u1"), "numbers.tif")
    envi(codes[:, :, None].astype("u1"), "legend", class_names=["Unclassified", *names])
    model = skhsi.SpectralModel(KNeighborsClassifier(1), wavelengths=[500, 600, 700])
    skhsi.predict_image(model.fit(X, np.array(names)[codes.ravel() - 1]), "scene.tif", "map.tif")
    assert "which number means" in run("check map.tif --labels numbers.tif", fails=True)
    assert "overall accuracy 100.0%" in run("check map.tif --labels legend.hdr")
    # If the model was trained on these very numbers, they need no legend.
    model.set_params(class_names=dict(enumerate(names, 1))).fit(X, codes.ravel())
    skhsi.predict_image(model, "scene.tif", "map.tif")
    assert "overall accuracy 100.0%" in run("check map.tif --labels numbers.tif")


@pytest.mark.parametrize("output", ["areas.csv", "areas.xlsx"])
def test_the_areas_are_written_in_the_order_of_their_numbers(geotiff, run, output):
    geotiff(np.repeat([10, 2, 1], [20, 30, 50]).reshape(10, 10).astype("u1"), "map.tif")
    run("sample map.tif --count 30 --output points.gpkg")
    points = gpd.read_file("points.gpkg")
    points.assign(reference=points["stratum"]).to_file("seen.gpkg")
    for _ in range(2):  # An earlier table is replaced.
        run(f"check map.tif --labels seen.gpkg --target reference --output {output}")
    table = pd.read_csv(output) if output.endswith("csv") else pd.read_excel(output)
    assert table["overall accuracy"][0] == 1
    assert table["class"][1:].tolist() == [1, 2, 10]
    assert table["area (ha)"][1:].tolist() == pytest.approx([2, 1.2, 0.8])
    assert (table["area from"][1:] < table["area to"][1:]).all()
