"""What lies beside an image or inside an archive, and what a label image or a header declares."""

import json
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.campaigns import from_scene
from skhsi.io import open_layer, open_scene, read_plots, read_table

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("u2")
LABELS = (np.arange(120).reshape(10, 12) // 30).astype("u1")
NM = [500.25, 510.75, 505.5, 800.125]
PLACE = "{UTM, 1, 1, 400000, 4500000, 30, 30, 17, North, WGS-84}"


def ours(path="scene.tif", **options):
    with open_scene(path, **options) as scene:
        return scene, scene.read()


def sidecar(name, *bands, more=""):
    parts = (f'<PAMRasterBand band="{i}">{xml}</PAMRasterBand>' for i, xml in enumerate(bands, 1))
    Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{more}{''.join(parts)}</PAMDataset>", "utf-8")


def mapped(scene, **options):
    pixels = CUBE.reshape(-1, 4)
    model = skhsi.SpectralModel(LinearRegression()).fit(pixels, pixels[:, 1])
    skhsi.predict_image(model, scene, "map.tif", **options)
    return rasterio.open("map.tif")


def test_a_sidecar_corrects_a_geotiff_as_gdal_shows_it(geotiff):
    with rasterio.open(geotiff(CUBE, nodata=1), "r+") as dataset:
        dataset.scales = [5] * 4
    band = f"<NoDataValue>{CUBE[0, 0, 0]}</NoDataValue><Offset>0.5</Offset><Scale>2</Scale>"
    tags = '<Metadata><MDI key="wavelength">{}</MDI>{}</Metadata>'
    bad = ["", "", '<MDI key="bbl">0</MDI>', ""]
    place = "<SRS>EPSG:32617</SRS><GeoTransform>4e5, 30, 0, 5e6, 0, -30</GeoTransform>"
    sidecar(
        "scene.tif", *(band + tags.format(*own) for own in zip(NM, bad, strict=True)), more=place
    )
    before = Path("scene.tif.aux.xml").read_bytes()
    scene, values = ours()
    with rasterio.open("scene.tif") as shown:
        assert (scene.grid.crs, scene.grid.transform) == (shown.crs, shown.transform)
        assert shown.crs == "EPSG:32617"
        stored = shown.read(masked=True).transpose(1, 2, 0)
        assert_allclose(values, (stored * shown.scales + shown.offsets).filled(np.nan))
    assert np.isnan(values[0, 0, 0])
    assert (scene.bands.wavelengths.tolist(), scene.bands.good.tolist()) == (NM, [1, 1, 0, 1])
    assert Path("scene.tif.aux.xml").read_bytes() == before


def test_a_sidecar_gives_each_band_its_own_no_data(geotiff):
    cube = CUBE.copy()
    cube[0, 0, :2], cube[0, 1, :2] = (7, 8), (8, 7)
    sidecar(geotiff(cube), "<NoDataValue>7</NoDataValue>", "<NoDataValue>8</NoDataValue>")
    assert np.argwhere(np.isnan(ours()[1])).tolist() == [[0, 0, 0], [0, 0, 1]]


def test_a_broken_sidecar_is_named(geotiff):
    Path(geotiff(CUBE) + ".aux.xml").write_text("<PAMDataset><SRS>EPSG")
    with pytest.raises(ValueError, match=r"scene.tif.aux.xml is cut off"):
        ours()


def test_a_sidecar_holds_the_no_data_and_names_of_labels(geotiff):
    names = "".join(f"<Category>{name}</Category>" for name in ("water", "forêt", "rye"))
    band = f"<NoDataValue>3</NoDataValue><CategoryNames>{names}</CategoryNames>"
    sidecar(geotiff(LABELS, "l.tif"), band)
    training = from_scene(geotiff(CUBE), "l.tif")
    assert_array_equal(training.y, LABELS[LABELS < 3])
    assert training.class_names == {0: "water", 1: "forêt", 2: "rye"}


@pytest.mark.parametrize(
    ("header", "kind", "named"),
    [
        ("scene.hdr", "TIFF", "scene.hdr"),
        ("scene.hdr", "GeoTIFF", "scene.tif"),
        ("scene.tif.hdr", None, "scene.tif.hdr"),
        ("scene.tif.hdr", "ENVI Standard", "scene.tif"),
    ],
)
@pytest.mark.parametrize("placed", [True, False])
def test_a_header_that_describes_a_tiff(envi, geotiff, header, kind, named, placed):
    entries = {"wavelength": NM, "bbl": [1, 0, 1, 1], "reflectance_scale_factor": 1e4}
    Path(envi(CUBE, file_type=kind, map_info=PLACE, **entries)).rename(header)
    Path("scene.img").unlink()
    own = {} if placed else {"crs": None, "transform": None}
    with rasterio.open(geotiff(CUBE, compress="lzw", **own), "r+") as dataset:
        dataset.scales = [1e-4] * 4
    scene, values = ours(named)
    assert_allclose(values, CUBE / 1e4)
    assert (scene.bands.wavelengths.tolist(), scene.bands.good.tolist()) == (NM, [1, 0, 1, 1])
    assert scene.grid.crs.to_epsg() == (32616 if placed else 32617)
    geotiff(CUBE[:5])
    with pytest.raises(ValueError, match="describes 10 × 12 pixels"):
        ours(named)


def test_the_header_of_the_original_is_not_the_copys(envi, geotiff):
    envi(CUBE, reflectance_scale_factor=1e4)
    assert_array_equal(ours(geotiff(CUBE))[1], CUBE)


@pytest.mark.parametrize("n_bands", [1, 3, 4])
def test_an_alpha_band_is_a_mask_and_no_band(geotiff, n_bands):
    shown = CUBE[:, :, 0] > 3000
    values = np.dstack([CUBE[:, :, :n_bands], shown * 255]).astype("u2")
    with rasterio.open(geotiff(values, wavelengths=NM[:n_bands]), "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:-1], ColorInterp.alpha]
    scene, found = ours()
    assert_array_equal(found, np.where(shown[:, :, None], CUBE[:, :, :n_bands], np.nan))
    assert scene.bands.wavelengths.tolist() == NM[:n_bands]


def test_the_near_infrared_that_gdal_calls_alpha_is_a_band(geotiff):
    cube = (CUBE % 9 + [1, 20, 40, 0]).astype("u1")
    with rasterio.open(geotiff(cube, wavelengths=NM)) as dataset:
        assert dataset.colorinterp[3] == ColorInterp.alpha
    assert_array_equal(ours()[1], cube)


@pytest.mark.parametrize("count", [4, 900])
def test_geo_points_place_the_map(run, envi, count):
    points = np.random.default_rng(0).uniform([1, 1, 39, -87], [12, 10, 40, -86], (count, 4))
    envi(CUBE, geo_points=points.round(6).ravel())
    assert f"{count} control points" in run("info scene.hdr")
    with mapped("scene.hdr", bbox=(2, 3, 9, 9)) as result:
        found, crs = result.gcps
    assert crs.to_epsg() == 4326
    assert_allclose([(p.col + 3, p.row + 4, p.y, p.x) for p in found], points, atol=1e-6)
    plots = gpd.GeoDataFrame({"N": [1.5]}, geometry=gpd.points_from_xy([-86.5], [39.5]), crs=4326)
    with pytest.raises(ValueError, match="only by control points"):
        from_scene("scene.hdr", plots, "N")


def test_control_points_without_a_crs(geotiff):
    points = [GroundControlPoint(r, c, 10 * c, 500 - r) for r, c in ((0, 0), (9, 0), (0, 9))]
    with mapped(geotiff(CUBE, gcps=points, crs=rasterio.CRS(), transform=None)) as result:
        assert [(p.x, p.y) for p in result.gcps[0]] == [(p.x, p.y) for p in points]


def test_rpc_info_places_the_map(envi):
    coefficients = np.random.default_rng(0).normal(size=80).round(8)
    envi(CUBE, rpc_info=[5, 6, 40, -87, 100, 5, 6, 0.1, 0.1, 500, *coefficients, 0, 0, 1])
    with rasterio.open("scene.img") as source, mapped("scene.hdr") as result:
        for name in ("line_off", "samp_off", "long_off", "line_num_coeff", "samp_den_coeff"):
            assert_allclose(getattr(result.rpcs, name), getattr(source.rpcs, name))


@pytest.mark.parametrize("key", ["geo_points", "rpc_info"])
def test_an_incomplete_position_is_refused(envi, key):
    with pytest.raises(ValueError, match=f"'{key.replace('_', ' ')}' is incomplete"):
        ours(envi(CUBE, **{key: [1, 2, 3]}))


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 255), ("i2", -9999), ("f4", np.nan)])
def test_zero_is_a_class_beside_another_no_data(run, geotiff, read_map, caplog, dtype, nodata):
    geotiff(CUBE // 10 + 2000 * LABELS[:, :, None].astype("u2"))
    geotiff(np.where(LABELS < 3, LABELS, np.array(nodata, dtype)), "l.tif", nodata=nodata)
    training = from_scene("scene.tif", "l.tif")
    assert_array_equal(training.y, LABELS[LABELS < 3])
    assert len(set(training.groups)) == 3
    assert "0, 1, 2" in run("fit scene.tif --labels l.tif -o m")
    assert "--unlabelled 0" in caplog.text
    run("predict m scene.tif --mask l.tif -o map.tif")
    assert_array_equal(read_map()[:, :, 0] == 255, LABELS % 3 == 0)
    run("predict m scene.tif -o map.tif")
    assert_array_equal(read_map()[:2, :, 0], 0)
    assert "classes:      1, 2\n" in run("fit scene.tif --labels l.tif --unlabelled 0 -o m")


def test_zero_is_no_class_otherwise(envi, geotiff):
    geotiff(CUBE)
    names = ["Unclassified", "a", "b", "c"]
    named = envi(LABELS[:, :, None], "l", data_ignore_value=255, class_names=names)
    for labels in geotiff(LABELS, "a.tif"), geotiff(LABELS, "b.tif", nodata=0), named:
        assert set(from_scene("scene.tif", labels).y) == {1, 2, 3}
    with open_scene("scene.tif") as scene, open_layer("a.tif", scene, unlabelled=3) as layer:
        assert set(from_scene(scene, layer).y) == {0, 1, 2}


def test_beyond_a_smaller_label_image_is_no_class_zero(geotiff):
    geotiff(LABELS[:5], "l.tif", nodata=255)
    assert_array_equal(from_scene(geotiff(CUBE), "l.tif").y, LABELS[:5].ravel())


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "forêt"), ("cp1251", "лес")])
def test_names_in_another_encoding_are_never_garbled(run, envi, geotiff, encoding, name):
    envi(LABELS[:, :, None], "l", class_names=["Unclassified", name, "b", "c"])
    envi(CUBE[:2, :, :1], "s", file_type="ENVI Spectral Library", spectra_names=[name, "b"])
    Path("s.img").rename("s.sli")
    for header in Path("l.hdr"), Path("s.hdr"):
        header.write_bytes(header.read_text("utf-8").encode(encoding))
    line = f"fit {geotiff(CUBE)} --labels l.hdr -o m"
    assert "'class names' is not utf-8" in run(line, fails=True)
    assert f"{name}, b, c" in run(f"{line} --encoding {encoding}")
    run("predict m scene.tif --mask l.hdr -o map.tif")
    with pytest.raises(ValueError, match="`encoding="):
        read_table("s.sli")
    assert read_table("s.sli", encoding=encoding).column("name").iloc[0] == name


@pytest.mark.parametrize(("order", "word"), [("<", "little"), (">", "big")])
def test_a_hyspex_file_without_a_byte_order(run, envi, geotiff, order, word):
    envi(CUBE, layout="bil", order=order, byte_order=None)
    Path("scene.img").rename("scene.hyspex")
    assert "--byte-order" in run("info scene.hdr", fails=True)
    assert f"{CUBE.min()} to {CUBE.max()}" in run(f"info scene.hyspex --byte-order {word}")
    with mapped("scene.hdr", byte_order=word) as result:
        assert_allclose(result.read(1), CUBE[:, :, 1], rtol=1e-6)
    assert "does not apply" in run(f"info {geotiff(CUBE)} --byte-order big", fails=True)


@pytest.mark.parametrize(
    "ids",
    [["2021-03-04", "2021-03-05"], ["2021/03/04", "1203/11/02"], ["12:30:01", "01:02:03.50"]],
)
def test_identifiers_like_dates_stay_text(ids):
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [{"type": "Feature", "properties": {"id": id}, "geometry": point} for id in ids]
    Path("p.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert list(read_plots("p.geojson").column("id")) == ids


@pytest.mark.parametrize("folder", ["", "plots/", "my plots/2024/"])
def test_a_zipped_shapefile(folder):
    plots = gpd.GeoDataFrame({"id": ["a"]}, geometry=gpd.points_from_xy([1], [2]), crs=4326)
    plots.to_file("may.shp")
    parts = list(Path().glob("may.*"))
    with zipfile.ZipFile("p.zip", "w") as archive:
        for part in parts:
            archive.write(part, folder + part.name)
            archive.writestr(f"__MACOSX/{folder}._{part.name}", b"\0\5")
    assert read_plots("p.zip").geometry.geom_equals(plots.geometry).all()
    with zipfile.ZipFile("p.zip", "a") as archive:
        for part in parts:
            archive.write(part, f"other/june{part.suffix}")
    with pytest.raises(ValueError, match=r"layers may, june.*`layer`"):
        read_plots("p.zip")
    assert read_plots("p.zip", layer="june").geometry.crs == plots.crs
