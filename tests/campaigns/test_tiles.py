"""Tiles and flight lines, a second sensor beside them, and labels on a finer grid."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from rasterio.windows import Window
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.campaigns import check_map, evaluate, from_scene, from_table
from skhsi.io import open_layer, open_scene

UTM = "EPSG:32616"
PLACE = Affine(20, 0, 5e5, 0, -20, 4.5e6)
CUBE = np.random.default_rng(0).uniform(0.1, 0.5, (12, 20, 4))


def cells(top, left, height, width):
    return shapely.box(*PLACE @ (left, top + height), *PLACE @ (left + width, top))


def plots_of(geometry, **attributes):
    return gpd.GeoDataFrame(attributes, geometry=list(geometry), crs=UTM)


@pytest.fixture
def cut(geotiff):
    """Write columns of an image as a tile."""

    def write(values, name, left, right, **profile):
        place = PLACE @ Affine.translation(left, 0)
        return geotiff(values[:, left:right], name, transform=place, **profile)

    return write


@pytest.mark.parametrize("target", ["crop", "N", "image"])
def test_overlapping_tiles_give_the_samples_of_their_mosaic(geotiff, cut, target):
    holed = CUBE.copy()
    holed[:3, 9:12] = np.nan
    tiles = [
        cut(CUBE, "a.tif", 0, 13),
        cut(holed, "b.tif", 8, 20),
        cut(holed * np.nan, "c.tif", 2, 9),
    ]
    labels = plots_of([cells(1, 6, 4, 9), cells(7, 0, 3, 20)], crop=["a", "b"], N=[0.5, 1.5])
    labels = pd.concat([labels, plots_of([cells(11, 9, 1, 2)], crop=["a"], N=[2.5])])
    if target == "image":
        labels, target = geotiff(np.indices((12, 20))[0].astype("u1") // 4, "truth.tif"), ()
    whole, tiled = (from_scene(scene, labels, target) for scene in (geotiff(CUBE), tiles))
    assert_allclose(tiled.X, whole.X)
    assert_array_equal(tiled.y, whole.y)
    if target != "N":
        assert_array_equal(tiled.coordinates, whole.coordinates)


@pytest.mark.parametrize("use", ["vrt", "scenes", "covariates", "maps"])
@pytest.mark.parametrize("order", ["abc", "cba", "bca"])
def test_the_last_tile_with_data_wins_as_in_gdal(geotiff, cut, use, order):
    """Three tiles with different values and holes overlap in up to three layers."""
    spans = {"a": (0, 13), "b": (5, 16), "c": (9, 20)}
    rng, tiles = np.random.default_rng(2), []
    Path("tiles").mkdir()
    for number, name in enumerate(order):
        values = rng.uniform(0.1, 0.5, CUBE.shape)
        values[rng.random((12, 20)) < 0.3] = np.nan
        tiles.append(cut(values, f"tiles/{number}_map.tif", *spans[name], nodata=np.nan))
    sources = "".join(
        f"<ComplexSource><SourceFilename>{tile}</SourceFilename><SourceBand>BAND</SourceBand>"
        f'<SrcRect xOff="0" yOff="0" xSize="{right - left}" ySize="12"/>'
        f'<DstRect xOff="{left}" yOff="0" xSize="{right - left}" ySize="12"/>'
        "<NODATA>nan</NODATA></ComplexSource>"
        for tile, (left, right) in zip(tiles, map(spans.get, order), strict=True)
    )
    band = f'<VRTRasterBand dataType="Float64"><NoDataValue>nan</NoDataValue>{sources}'
    Path("m.vrt").write_text(
        f'<VRTDataset rasterXSize="20" rasterYSize="12"><SRS>{UTM}</SRS>'
        "<GeoTransform>500000, 20, 0, 4500000, 0, -20</GeoTransform>"
        + "".join(band.replace("BAND", n) + "</VRTRasterBand>" for n in "1234")
        + "</VRTDataset>"
    )
    with rasterio.open("m.vrt") as gdal:
        expected = gdal.read().reshape(4, -1).T
    held = ~np.isnan(expected[:, 0])
    truth = geotiff(np.arange(240).reshape(12, 20) + 0.5, "truth.tif")
    if use == "maps":
        for tile in tiles:
            with rasterio.open(tile, "r+") as file:
                file.descriptions = ["N", "C", "P", "K"]
        result = check_map("tiles", truth, "N").predictions.sort_values("measured")
        pixels, found, expected = result["measured"], result[["predicted"]], expected[:, :1]
    else:
        scene = {"vrt": "m.vrt", "scenes": tiles, "covariates": geotiff(CUBE)}[use]
        training = from_scene(scene, truth, covariates="tiles" if use == "covariates" else None)
        pixels = training.y["truth"]
        found = training.covariates if use == "covariates" else training.X
    assert_array_equal(pixels, np.flatnonzero(held) + 0.5)
    assert_array_equal(found, expected[held])


def test_covariates_are_not_pieced_together_from_two_tiles(geotiff):
    below, above = CUBE[:, :, :2], CUBE[:, :, 2:].copy()
    above[:6, :, 1] = np.nan
    Path("lidar").mkdir()
    geotiff(below, "lidar/a.tif"), geotiff(above, "lidar/b.tif")
    truth = geotiff(CUBE[:, :, 0], "truth.tif")
    found = from_scene(geotiff(CUBE), truth, covariates="lidar").covariates
    assert_array_equal(found, np.concatenate([below[:6], above[6:]]).reshape(-1, 2))
    geotiff(CUBE, "lidar/c.tif")
    with pytest.raises(ValueError, match=r"c\.tif differ in their number of bands"):
        from_scene("scene.tif", truth, covariates="lidar")


def test_a_point_takes_one_pixel_of_the_last_line_that_holds_it(geotiff):
    turned = PLACE @ Affine.translation(11.3, -2.6) @ Affine.rotation(25)
    lines = [geotiff(CUBE, "a.tif"), geotiff(CUBE[::-1], "b.tif", transform=turned)]
    x, y = PLACE @ np.random.default_rng(1).uniform(0, [[30], [16]], (2, 300))
    points = plots_of(shapely.points(x, y), N=np.arange(300) + 0.5)
    expected = np.full((300, 4), np.nan)
    for line in lines:
        with rasterio.open(line) as file:
            values = np.array(list(file.sample(zip(x, y, strict=True))))
        expected = np.where(values > 0, values, expected)
    training = from_scene(lines, points, "N")
    assert_array_equal(training.X, expected[~np.isnan(expected[:, 0])])
    skhsi.predict_images(model := training.fit(LinearRegression()), lines, "maps")
    with pytest.raises(ValueError, match="trained on every plot"):
        check_map("maps", points, "N", model=model)


def test_tiles_are_brought_to_one_scale_and_one_set_of_bands(run, cut):
    nm = np.array([500.0, 510, 520, 530])
    ramps = CUBE[:, :, :1] + CUBE[:, :, 1:2] * (nm - 500) / 100
    others = CUBE[:, :, :1] + CUBE[:, :, 1:2] * (np.arange(498, 539, 10) - 500) / 100
    first = cut(ramps, "a.tif", 0, 10, wavelengths=nm)
    second = cut(100 * others, "b.tif", 10, 20, wavelengths=range(498, 539, 10))
    rows = plots_of([cells(0, 0, 6, 20), cells(6, 0, 6, 20)], crop=["a", "b"])
    with pytest.raises(ValueError, match=r"scales disagree: a\.tif"):
        from_scene([first, second], rows, "crop")
    with open_scene(first, scale=1) as a, open_scene(second, scale=100) as b:
        assert_allclose(from_scene([a, b], rows, "crop").X, ramps.reshape(-1, 4))
    rows.to_file("p.gpkg")
    cut(CUBE[:, :, 0], "height.tif", 0, 10)
    cut(CUBE, "nowhere.tif", 0, 10, crs=None)
    for other, message in (("height", "cannot be matched"), ("nowhere", "has no CRS")):
        assert message in run(f"fit a.tif {other}.tif --labels p.gpkg -t crop -o m", fails=True)


def test_heights_tell_apart_what_the_spectra_do_not(run, geotiff, cut, read_map):
    tall = np.random.default_rng(1).random((12, 20)) < 0.5
    fine = np.kron(5 + 10.0 * tall, np.ones((2, 2))) + np.tile([[9, -3], [-3, -3]], (12, 20))
    fine[:2, :2] = -9999
    Path("height").mkdir()
    for name, left, right in (("a", 0, 10), ("b", 10, 20)):
        cut(CUBE, f"{name}.tif", left, right)
        place = PLACE @ Affine.translation(left, 0) @ Affine.scale(0.5)
        geotiff(fine[:, 2 * left : 2 * right], f"height/{name}.tif", transform=place)
    geotiff(fine, "chm.tif", transform=PLACE @ Affine.scale(0.5))
    geotiff((1 + tall[:6]).astype("u1"), "truth.tif")
    heights = from_scene(["a.tif", "b.tif"], "truth.tif", covariates="height").covariates
    assert_allclose(heights["height"], (5 + 10 * tall[:6]).ravel()[1:])
    run("fit a.tif b.tif --labels truth.tif --with height -o m.skhsi")
    assert "--with" in run("predict m.skhsi a.tif -o map.tif", fails=True)
    run("predict m.skhsi a.tif b.tif --with chm.tif --window-size 7 -o maps")
    mapped = np.hstack([read_map(f"maps/{name}_map.tif")[:, :, 0] for name in "ab"])
    assert_array_equal(mapped.ravel(), [255, *(1 + tall).ravel()[1:]])
    geotiff(1000.0 + tall, "surface.tif")
    assert (
        skhsi.predict_image("m.skhsi", "a.tif", "map.tif", covariates="surface.tif").n_unlike == 120
    )
    for line, message in (
        ("predict m.skhsi a.tif --with height/b.tif -o map.tif", "lies outside a.tif"),
        ("predict m.skhsi a.tif --with chm.tif --with surface.tif -o map.tif", "takes height"),
        ("predict m.skhsi a.tif --with chm.tif -o chm.tif --overwrite", "replace the input"),
        ("fit a.tif --labels truth.tif --with height/b.tif -o m", "lies outside a.tif"),
        ("fit a.tif --labels truth.tif --with species -o m", "no file species"),
        ("fit a.tif --labels truth.tif --with chm.tif --spatial -o m", "not both"),
    ):
        assert message in run(line, fails=True)


def test_covariates_are_matched_by_name_and_band(run, geotiff, read_map):
    u, pair = (np.random.default_rng(n).random((12, 20, n)) for n in (1, 2))
    truth = u[:, :, 0] + pair @ [2, 4] + CUBE[:, :, 0]
    images = [geotiff(u, "u.tif"), geotiff(pair, "lidar.tif")]
    training = from_scene(geotiff(CUBE), geotiff(truth, "mass.tif"), covariates=images)
    assert (list(training.covariates), list(training.y)) == (["u", "lidar_1", "lidar_2"], ["mass"])
    skhsi.save(training.fit(LinearRegression()), "m.skhsi")
    geotiff(u, "v.tif"), geotiff(pair, "w.tif")
    assert "model's name" in run(
        "predict m.skhsi scene.tif --with w.tif --with v.tif -o map.tif", True
    )
    run("predict m.skhsi scene.tif --with lidar=w.tif --with u=v.tif -o map.tif")
    assert_allclose(read_map()[:, :, 0], truth, rtol=1e-6)


@pytest.mark.parametrize("min_cover", [0, 0.5, 0.8])
def test_a_finer_label_image_gives_the_majority(geotiff, min_cover):
    rng = np.random.default_rng(0)
    fine = np.array([rng.choice(4, 25, p=rng.dirichlet([0.5] * 4)) for _ in range(240)], "u1")
    counts = np.array([np.bincount(points, minlength=4)[1:] for points in fine])
    second, most = np.sort(counts)[:, -2:].T
    kept = (most > second) & (most >= 25 * min_cover)
    # In a CRS with another origin.
    crs = "+proj=tmerc +lon_0=-87 +k=0.9996 +x_0=0 +datum=WGS84"
    image = fine.reshape(12, 20, 5, 5).swapaxes(1, 2).reshape(60, 100)
    geotiff(image, "truth.tif", crs=crs, transform=Affine(4, 0, 0, 0, -4, 4.5e6))
    training = from_scene(geotiff(CUBE), "truth.tif", min_cover=min_cover)
    assert_array_equal(training.y, 1 + counts.argmax(axis=1)[kept])
    assert_array_equal(training.X, CUBE.reshape(-1, 4)[kept])


@pytest.mark.parametrize("min_cover", [0.2, 0.5, 0.9])
def test_a_polygon_takes_the_pixels_that_it_covers_enough(geotiff, min_cover):
    ring = shapely.Point(PLACE @ (6.3, 5.8)).buffer(95).difference(cells(4.2, 5.1, 2.6, 2.2))
    tiny, sliver = cells(2.1, 15.1, 0.2, 0.2), cells(3, 19.9, 5, 5)
    plots = plots_of([ring, tiny, sliver], crop=list("abc"))
    training = from_scene(geotiff(CUBE), plots, "crop", min_cover=min_cover)
    cover = np.array([ring.intersection(cells(*at, 1, 1)).area / 400 for at in np.ndindex(12, 20)])
    taken = np.isin(np.arange(240), training.coordinates[training.y == "a"] @ [20, 1])
    clear = np.abs(cover - min_cover) > 0.03
    assert_array_equal(taken[clear], cover[clear] >= min_cover)
    assert training.coordinates[training.y != "a"].tolist() == [[2, 15]]


def test_an_image_of_values_is_a_trait(run, geotiff, read_map, caplog):
    cover = np.rint(250 * (CUBE[:, :, 0] - 0.1))
    cover[0, 0] = 0
    geotiff(CUBE), geotiff(cover.astype("u1"), "percent.tif")
    assert "--regression" in run("fit scene.tif --labels percent.tif -t cover -o m", fails=True)
    from_scene("scene.tif", "percent.tif")
    assert "If it holds a quantity" in caplog.text
    assert_array_equal(
        from_scene("scene.tif", "percent.tif", classes=False).y.percent, cover.ravel()
    )
    with rasterio.open("percent.tif", "r+") as file:
        file.scales = [0.01]
    line = "scene.tif --labels percent.tif -t cover --bounds 0:1 --max-samples 60"
    run(f"fit {line} -o m.skhsi")
    run("predict m.skhsi scene.tif -o map.tif")
    mapped = read_map()[:, :, 0]
    assert 0 <= mapped.min() < mapped.max() <= 1
    scores = check_map("map.tif", "percent.tif").scores.iloc[0]
    assert (scores["n"], scores["R2"] > 0.9) == (180, True)
    assert "blocks" in run(f"evaluate {line} --folds 2")


@pytest.mark.parametrize("kind", ["image", "plots", "table"])
def test_scores_describe_all_labelled_samples(geotiff, kind):
    """One common class is easy, and three rare ones are alike."""
    classes = np.ones((40, 40), "u1")
    classes[::10] = 2 + np.arange(40) % 3
    cube = np.random.default_rng(0).normal(0.3, 0.01, (40, 40, 3)) + 0.2 * (classes > 1)[..., None]
    if kind == "table":
        table = pd.DataFrame(cube.reshape(-1, 3), columns=[500, 600, 700]).assign(c=classes.ravel())
        training = from_table(table, "c", max_samples=100)
    else:
        labels = [geotiff(classes, "truth.tif")]
        if kind == "plots":
            x, y = PLACE @ (np.indices((40, 40)).reshape(2, -1)[::-1] + 0.5)
            labels = [plots_of(shapely.points(x, y), c=classes.ravel()), "c"]
        training = from_scene(geotiff(cube), *labels, max_samples=100)
    assert_allclose(np.bincount(training.y, training.weights), np.bincount(classes.ravel()))
    if kind == "image":
        result = evaluate(training, n_folds=2)
        assert (result.predictions.measured == result.predictions.predicted).mean() < 0.85
        assert_allclose(result.scores["overall accuracy"], 0.9 + 0.1 / 3, atol=0.025)
        assert "all 1,600 labelled" in str(result)


def test_berlins_labels_are_the_majority_of_their_pixels(shared_data):
    folder, window = shared_data / "scenes" / "berlin", Window(0, 100, 220, 60)
    with rasterio.open(fine := folder / "landcover_polygon_1m.tif") as file:
        points = file.read(1, window=Window(0, 3000, 6600, 1800)).reshape(60, 30, 220, 30)
    counts = np.array([(points == label).sum(axis=(1, 3)) for label in range(1, 7)])
    second, most = np.sort(counts, axis=0)[-2:]
    expected = np.where((most >= 450) & (most > second), 1 + counts.argmax(axis=0), np.nan)
    assert np.isfinite(expected).sum() > 50
    with open_scene(folder / "landcover_map_l3.tif") as scene, open_layer(fine, scene) as layer:
        assert_array_equal(layer.labels(window), expected)


def test_a_library_is_foreign_to_a_scene_whose_own_plots_are_not(shared_data):
    berlin, enmap = (shared_data / "scenes" / name for name in ("berlin", "enmap_potsdam"))
    tiles = sorted(enmap.glob("*.tif"))
    join = {"traits": berlin / "library_berlin.csv", "id": "spectra names"}
    library = from_table(berlin / "library_berlin.sli", "level_2", **join, like=tiles[0])
    points = from_scene(tiles[::2], enmap / "labels" / "landcover_potsdam_point.gpkg", "level_2")
    for training, shifted in ((library, True), (points, False)):
        model = training.fit(DummyClassifier())
        reports = skhsi.predict_images(model, tiles[-5::2], "maps")
        assert [report.shifted for report in reports] == [shifted] * 3


def test_unusual_pixels_are_no_suspects_unless_the_fit_left_them_out(geotiff, leaves):
    X, traits = leaves(60, np.arange(500, 900, 20))
    X[5:11] *= 0.2  # Shade.
    X[31] = 1 + 0.001 * X[31]  # A white panel.
    geotiff(X.reshape(6, 10, -1))
    geotiff(traits.N.to_numpy().reshape(6, 10), "N.tif")
    training = from_scene("scene.tif", "N.tif")
    with pytest.warns(UserWarning, match="row 3, column 1"):
        model = training.fit()
    assert {7, 31} <= {own.row for own in model.estimator_.suspects() if own.kind == "scan"}
    assert training.suspects(model).query("kind == 'scan'").index.tolist() == [31]
