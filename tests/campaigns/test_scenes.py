"""Points and polygons on a scene, and the check of a map."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import shapes
from shapely import LineString, Point, box
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import skhsi
from skhsi.campaigns import check_map, evaluate, from_scene
from skhsi.campaigns._cross_validation import grouped_folds
from skhsi.datasets import load_indian_pines
from skhsi.io import Scene, read_plots
from skhsi.spatial import LocalMeans

UTM = "EPSG:32616"
PLACE = rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)


def cells(top, left, height=2, width=2):
    return box(*PLACE @ (left, top + height), *PLACE @ (left + width, top))


def plots_of(geometry, **attributes):
    return gpd.GeoDataFrame(attributes, geometry=geometry, crs=UTM)


def polygons_of(labels, transform=PLACE):
    found = shapes(labels, labels > 0, transform=transform)
    features = [{"geometry": shape, "properties": {"crop": int(crop)}} for shape, crop in found]
    return gpd.GeoDataFrame.from_features(features, crs=UTM)


@pytest.fixture
def cube(geotiff):
    cube = np.random.default_rng(0).uniform(0.1, 0.5, (40, 50, 4))
    cube[30:, :10] = cube[0, 0] = np.nan
    geotiff(cube)
    return cube


@pytest.fixture
def farm(geotiff):
    """36 fields of 4 × 4 pixels, each with its own spectrum and a crop that is drawn by lot."""
    rng = np.random.default_rng(0)
    own = rng.uniform(0.1, 0.5, (6, 6, 5))
    geotiff(own.repeat(4, 0).repeat(4, 1) + rng.normal(0, 0.002, (24, 24, 5)))
    fields = [cells(4 * row, 4 * column, 4, 4) for row, column in np.ndindex(6, 6)]
    crops, N = rng.permutation(["rye", "oat"] * 18), 10 * own[:, :, 0].ravel()
    return plots_of(fields, crop=crops, N=N, site=np.repeat(list("abc"), 12))


def test_a_wrongly_labelled_plot_is_listed_once_and_a_stray_pixel_not_at_all(geotiff):
    rng, is_rye = np.random.default_rng(0), np.arange(36).reshape(6, 6) % 2
    cube = (0.2 + 0.1 * is_rye[:, :, None] * np.arange(5)).repeat(4, 0).repeat(4, 1)
    cube[9, 9] = cube[9, 13]
    geotiff(cube + rng.normal(0, 0.02, cube.shape))
    crops = np.array(["oat", "rye"])[is_rye.ravel()]
    crops[7] = "oat"
    fields = [cells(4 * row, 4 * column, 4, 4) for row, column in np.ndindex(6, 6)]
    plots_of(fields, crop=crops, name=[f"F{n}" for n in range(36)]).to_file("p.gpkg")
    training = from_scene("scene.tif", "p.gpkg", "crop", id="name")
    found = training.suspects(training.fit())
    assert found[["id", "value", "expected"]].to_numpy().tolist() == [["F7", "oat", "rye"]]


@pytest.mark.parametrize("name", ["p.gpkg", "p.shp", "p.geojson"])
def test_a_trait_takes_the_mean_of_a_plot_in_any_crs(name, cube, caplog):
    tiny = Point(PLACE @ (7.2, 9.2)).buffer(1)
    areas = [
        cells(0, 0),
        cells(30, 31, 5, 4),
        cells(38, 48, 4, 4),
        tiny,
        cells(60, 0),
        cells(32, 2),
    ]
    plots_of([*areas, None], N=np.arange(7) + 0.5).to_crs(4326).to_file(name)
    training = from_scene("scene.tif", name, "n")
    windows = [cube[:2, :2], cube[30:35, 31:35], cube[38:, 48:], cube[9:10, 7:8]]
    assert_allclose(training.X, [np.nanmean(window, axis=(0, 1)) for window in windows])
    assert list(training.y.n) == [0.5, 1.5, 2.5, 3.5]
    for reason in ("outside scene.tif: feature 5", "no-data in scene.tif: feature 6", "position"):
        assert reason in caplog.text


def test_a_table_of_coordinates_with_lab_values_apart(run, cube):
    rows, columns = np.array([[3, 9, 20, 39, 9], [4, 9, 49, 20, 9]])
    points = gpd.GeoSeries.from_xy(*PLACE @ (columns + 0.1, rows + 0.9), crs=UTM).to_crs(4326)
    frame = pd.DataFrame({"Lat": points.y, "Lon": points.x, "plot": list("abcde")})
    frame.to_csv("p.csv", sep=";", decimal=",", index=False)
    Path("lab.csv").write_text("plot,N\ne,5.5\nd,4.5\nc,3.5\nb,2.5\na,1.5\n")
    training = from_scene(
        "scene.tif", read_plots("p.csv", crs=4326), "N", traits="lab.csv", id="plot"
    )
    assert_allclose(training.X, cube[rows, columns])
    assert list(training.y.N) == [1.5, 2.5, 3.5, 4.5, 5.5]
    assert list(training.groups) == [0, 1, 2, 3, 1]
    line = "fit scene.tif --labels p.csv --traits lab.csv --id plot -t N -o m"
    assert "--crs" in run(line, fails=True)
    assert "not swapped" in run(f"{line} --crs EPSG:4326 --xy Lat Lon", fails=True)
    assert "samples:      5" in run(f"{line} --crs EPSG:4326")


def test_classes_leave_out_disputed_pixels_and_report_no_data(cube, caplog):
    areas = [cells(2, 2), cells(3, 3), cells(10, 10), cells(11, 11), cells(32, 2)]
    training = from_scene("scene.tif", plots_of(areas, crop=list("abaab")), "crop")
    assert [3, 3] not in training.coordinates.tolist()
    assert np.bincount(training.groups).tolist() == [3, 3, 7]
    assert_allclose(training.X, cube[tuple(training.coordinates.T)])
    assert "1 pixel in plots of different classes" in caplog.text
    assert "1 of 5 plots that lie on no-data" in caplog.text


def test_only_the_windows_of_the_plots_are_read(geotiff, monkeypatch):
    geotiff(np.random.default_rng(0).uniform(1, 2, (600, 600, 2)).astype("f4"))
    read, sizes = Scene.read, []

    def counted(scene, window, bands=None, dtype=float):
        sizes.append(window.height * window.width * (bands is not None))
        return read(scene, window, bands, dtype)

    monkeypatch.setattr(Scene, "read", counted)
    from_scene("scene.tif", plots_of([cells(2, 2), cells(590, 500)], crop=["a", "b"]), "crop")
    assert sum(sizes) == 8


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_plots_that_cannot_be_placed_are_refused(run, cube, geotiff):
    plots = plots_of([cells(2, 2), cells(9, 9)], crop=["a", "b"])
    for name in ("bare.shp", "bare.gpkg", "bare.geojson"):
        plots.set_crs(None, allow_override=True).to_file(name)
        assert "--crs" in run(f"fit scene.tif --labels {name} -t crop -o m", fails=True)
        assert read_plots(name, crs=UTM).geometry.geom_equals(plots.geometry).all()
    plots.to_file("two.gpkg", layer="may")
    plots.set_geometry([LineString([(0, 0), (1, 1)])] * 2, crs=UTM).to_file(
        "two.gpkg", layer="paths"
    )
    Path("cut.gpkg").write_bytes(Path("two.gpkg").read_bytes()[:5000])
    Path("odd.json").write_text(plots.to_crs(4326).to_json().replace('"Feature"', '"feature"', 1))
    Path("mean.csv").write_text("crop,x,y\na,500010,4499950\nb,500050,4499950\nMean,500030,4499950")
    geotiff(cube, "nowhere.tif", crs=None)
    for line, message in (
        ("scene.tif --labels two.gpkg -o m", "layers may, paths"),
        ("scene.tif --labels two.gpkg --layer paths -o m", "feature 1 is a LineString"),
        ("scene.tif --labels two.gpkg --layer may --crs EPSG:32610 -o m", "No plot"),
        ("nowhere.tif --labels two.gpkg --layer may -o m", "nowhere.tif has no CRS"),
        ("scene.tif --labels odd.json -o m", '1 features lack "type"'),
        (f"scene.tif --labels mean.csv --crs {UTM} -o m", "line 4 is a total or a mean"),
        ("scene.tif --labels cut.gpkg -o m", "does not open"),
        (f"scene.tif --labels bare.shp --crs {UTM} -o bare.dbf", "would replace the input"),
    ):
        assert message in run(f"fit {line} -t crop", fails=True)


@pytest.mark.parametrize("max_samples", [None, 12_000])
def test_indian_pines_as_polygons_gives_the_pixels_of_its_label_image(geotiff, max_samples):
    scene, turned = load_indian_pines(), PLACE @ rasterio.Affine.rotation(12)
    geotiff(scene.cube[:, :, ::20].astype("u2"), transform=turned)
    geotiff(scene.labels.astype("u1"), "truth.tif", transform=turned)
    polygons_of(scene.labels.astype("u1"), turned).to_crs(4326).to_file("fields.gpkg")
    image = from_scene("scene.tif", "truth.tif", max_samples=max_samples)
    plots = from_scene("scene.tif", "fields.gpkg", "crop", max_samples=max_samples)
    for name in ("coordinates", "X", "y", "groups"):
        assert_array_equal(getattr(plots, name), getattr(image, name))
    if max_samples:
        assert_array_equal(plots.coordinates, np.argwhere(scene.labels))
        assert_array_equal(plots.X, scene.cube[scene.labels > 0][:, ::20])


def test_a_random_split_of_pixels_is_optimistic(farm):
    result = evaluate(
        from_scene("scene.tif", farm, "crop", max_samples=200), n_folds=3, compare_random=True
    )
    assert (result.predictions.groupby("id").fold.nunique() == 1).all()
    scores = result.scores.set_index("held out")["overall accuracy"]
    assert (scores["by plot"] < 0.7).all()
    # PCA-LDA is linear, and cannot learn the plots by heart.
    assert (scores["random (optimistic)"][:2] > 0.9).all()


def test_folds_of_spatial_features_share_no_window(farm):
    training = from_scene("scene.tif", farm, "crop", group="site", spatial=LocalMeans([3]))
    folds, _ = grouped_folds(training, 5, 0)
    rows = training.coordinates[:, 0]
    assert sorted(rows[test].min() for _, test in folds) == [0, 8, 16]
    assert [np.abs(rows[a, None] - rows[b]).min() for a, b in folds] == [3, 3, 3]


def test_a_class_map_is_checked_on_plots_that_its_model_has_not_seen(run, farm, read_map, caplog):
    farm[:24].to_file("train.gpkg")
    farm.to_crs(4326).to_file("all.geojson")
    run("fit scene.tif --labels train.gpkg -t crop --max-samples 150 -o m.skhsi")
    run("predict m.skhsi scene.tif -o map.tif")
    run("check map.tif --labels all.geojson -t crop -o s.csv --plots f.svg")
    truth = (1 + (farm.crop == "rye")).to_numpy().reshape(6, 6).repeat(4, 0).repeat(4, 1)
    scores = pd.read_csv("s.csv").iloc[0]
    assert (scores["plots"], scores["n"]) == (12, 192)
    assert_allclose(scores["overall accuracy"], (read_map()[16:, :, 0] == truth[16:]).mean())
    assert "24 of 36 plots that the model was trained on" in caplog.text
    assert "trained on every plot" in run("check map.tif --labels train.gpkg -t crop", fails=True)


def test_a_trait_map_is_checked_by_plot_means(farm, read_map):
    farm["N"] += np.random.default_rng(0).normal(0, 0.3, 36)
    model = from_scene("scene.tif", farm[:18], "N").fit(LinearRegression())
    skhsi.predict_image(model, "scene.tif", "map.tif")
    result = check_map("map.tif", farm, "N", model=model)
    means = read_map().reshape(6, 4, 6, 4).mean(axis=(1, 3)).ravel()[18:]
    assert_allclose(result.predictions.predicted, means, rtol=1e-5)
    assert_allclose(result.scores.R2, r2_score(farm.N[18:], means), rtol=1e-5)


@pytest.mark.parametrize("target", ["N", "crop"])
def test_a_point_in_a_training_plot_is_no_independent_check(run, farm, target):
    farm[:18].to_crs(4326).to_file("train.gpkg")
    farm.set_geometry(farm.centroid.translate(5, -5)).to_file("points.gpkg")
    run(f"fit scene.tif --labels train.gpkg -t {target} --max-samples 100 -o m.skhsi")
    run("predict m.skhsi scene.tif -o map.tif")
    tested = check_map("map.tif", "points.gpkg", target).predictions["id"]
    assert list(tested) == [f"feature {number}" for number in range(19, 37)]
    skhsi.save(from_scene("scene.tif", farm[18:], "N").fit(LinearRegression()), "other.skhsi")
    line = f"check map.tif --labels points.gpkg -t {target} --model"
    assert "not the model that made map.tif" in run(f"{line} other.skhsi", fails=True)
    run(f"{line} m.skhsi")


def test_info_describes_plots(run, farm):
    farm.to_file("p.gpkg")
    Path("p.csv").write_text("crop,lon,lat\nrye,-87,40\n,-87.5,41\n")
    assert all(part in run("info p.gpkg") for part in ("Polygon (36)", "zone 16N", "crop (36)"))
    assert all(part in run("info p.csv --crs 4326") for part in ("-87.5 40 -87 41", "crop (1)"))


def test_a_model_maps_every_tile_that_it_was_trained_on(shared_data):
    """The first band is zero throughout 18 of these tiles."""
    tiles = sorted((shared_data / "scenes" / "neon_mlbs").glob("*.tif"))
    X = []
    for tile in tiles:
        with rasterio.open(tile) as dataset:
            X.append(dataset.read()[:, ::7, ::7].reshape(dataset.count, -1).T)
    X = np.concatenate(X)
    model = skhsi.SpectralModel(LinearRegression()).fit(X, X[:, 100])
    assert [report.n_mapped for report in skhsi.predict_images(model, tiles, "maps")] == [400] * 46


def test_undeclared_fill_in_a_label_image_is_no_class(cube, geotiff):
    labels = np.full(cube.shape[:2], -9999, "i2")
    labels[2:4, 2:4], labels[10:12, 10:12] = 1, 2
    assert list(from_scene("scene.tif", geotiff(labels, "truth.tif")).y) == [1] * 4 + [2] * 4
