"""ENVI images. A test of a GDAL trap first shows the trap, if this GDAL has it, then our result."""

import os
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.campaigns import from_scene
from skhsi.io import open_scene

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("i2")
NM = [500.25, 510.75, 505.5, 800.125]
PLACE = "{UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84}"
# The traps were observed in this version. Our own results must hold in every version.
TRAPS = rasterio.__gdal_version__.startswith("3.10.")


def ours(path="scene.hdr", **options):
    with open_scene(path, **options) as scene:
        return scene, scene.read()


def mapped(scene, **options):
    pixels = CUBE.reshape(-1, 4)
    model = skhsi.SpectralModel(LinearRegression()).fit(pixels, pixels[:, 1])
    skhsi.predict_image(model, scene, "map.tif", **options)
    return rasterio.open("map.tif")


def gdal(path="scene.img"):
    return rasterio.open(path)


def edit(old, new):
    header = Path("scene.hdr")
    header.write_bytes(header.read_bytes().replace(old, new))


@pytest.mark.parametrize("layout", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i2", "u2", "f4", "f8"])
def test_every_layout_equals_gdal(envi, layout, order, dtype):
    envi(CUBE.astype(dtype), layout=layout, order=order, header_offset=7)
    Path("scene.img").write_bytes(bytes(7) + Path("scene.img").read_bytes())
    with gdal() as dataset, open_scene("scene.img") as scene:
        assert_array_equal(dataset.read().transpose(1, 2, 0), CUBE)
        assert_array_equal(scene.read(), CUBE)
        assert_array_equal(scene.read(Window(3, 2, 5, 4), [3, 0]), CUBE[2:6, 3:8, [3, 0]])


@pytest.mark.parametrize(
    ("header", "data"), [("s.hdr", "s"), ("s.bil.hdr", "s.bil"), ("s.HDR", "s.DAT")]
)
def test_named_by_header_or_data_file(envi, header, data):
    envi(CUBE)
    with pytest.raises(rasterio.RasterioIOError):
        gdal("scene.hdr")
    os.rename("scene.hdr", header)
    os.rename("scene.img", data)
    assert_array_equal(ours(header)[1], CUBE)
    assert_array_equal(ours(data)[1], CUBE)


def test_a_header_with_no_data_file_or_two(envi):
    envi(CUBE)
    os.link("scene.img", "scene.dat")
    with pytest.raises(ValueError, match="Name the data file"):
        ours()
    for name in ("scene.img", "scene.dat"):
        os.remove(name)
    with pytest.raises(FileNotFoundError, match="No data file"):
        ours()


@pytest.mark.parametrize("key", ["byte_order", "interleave"])
def test_a_missing_layout_key_is_refused(envi, key):
    envi(CUBE, layout="bil", order=">", **{key: None})
    with gdal() as dataset:
        assert not TRAPS or not np.array_equal(dataset.read().transpose(1, 2, 0), CUBE)
    with pytest.raises(ValueError, match=f"has no '{key.replace('_', ' ')}'"):
        ours()


@pytest.mark.parametrize("share", [0.6, 0.9])
def test_a_short_data_file_is_refused(envi, share):
    envi(CUBE)
    os.truncate("scene.img", int(CUBE.nbytes * share))
    if TRAPS:
        with gdal() as dataset:
            assert not dataset.read(4)[-1].any()
    with pytest.raises(ValueError, match=r"describes 960 bytes.*cut off"):
        ours()


@pytest.mark.parametrize("entries", [{"lines": 10**12}, {"bands": 10**9}, {"data_type": 2}])
def test_a_header_that_does_not_fit_its_file_is_refused(envi, entries):
    envi(CUBE.astype("f4"), **entries)
    with pytest.raises(ValueError, match="holds 1,920"):
        ours()


def test_a_long_line_loses_nothing(envi):
    nm = np.round(400.1234 + np.arange(1200), 4)
    envi(np.ones((2, 2, 1200), "i2"), wavelength=nm, data_ignore_value=-1, map_info=PLACE)
    if TRAPS:
        with gdal() as dataset:
            assert (dataset.nodata, dataset.crs) == (None, None)
    scene, _ = ours()
    assert_array_equal(scene.bands.wavelengths, nm)
    assert (scene.nodata, scene.grid.crs.to_epsg()) == (-1, 32616)


@pytest.mark.parametrize(
    "change",
    [
        (b"ENVI", b"\xef\xbb\xbfENVI"),
        (b"\n", b"\r\n"),
        (b"wavelength", b"WAVELENGTH"),
        (b"reflectance scale factor", b"Reflectance Scale Factor"),
        (b", ", b",\n  "),
        (b"ENVI\n", b"ENVI\n; bands = 9\ndescription = {at 20 \xb0C,\n bands = 7}\n"),
    ],
)
def test_headers_as_they_are_saved(envi, change):
    envi(CUBE, wavelength=NM, reflectance_scale_factor=10000, map_info=PLACE)
    edit(*change)
    if TRAPS and change[1].startswith(b"\xef"):
        with pytest.raises(rasterio.RasterioIOError):
            gdal()
    scene, values = ours()
    assert_array_equal(scene.bands.wavelengths, NM)
    assert_allclose(values, CUBE / 10000)
    assert scene.grid.transform == rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("Nanometers", 1), ("Nanometer", 1), ("Unknown", 1), (None, 1)]
    + [(unit, 1000) for unit in ("Micrometers", "Microns", "um", "Unknown", None)],
)
def test_wavelengths_are_exact_in_any_unit(envi, unit, factor):
    fwhm = np.array([9.78, 9.82, 9.85, 0.4])
    envi(CUBE, wavelength=np.divide(NM, factor), fwhm=fwhm / factor, wavelength_units=unit)
    if TRAPS:
        with gdal() as dataset:
            rounded = "0.500" if unit in ("Nanometers", "Micrometers", "um") else None
            assert dataset.tags(1, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM") == rounded
    bands = ours()[0].bands
    assert_allclose(bands.wavelengths, NM, rtol=1e-12)
    assert_allclose(bands.fwhm, fwhm, rtol=1e-12)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"wavelength": NM[:3]}, "'wavelength' lists 3 values for 4 bands.*`wavelengths`"),
        ({"wavelength": NM, "wavelength_units": "Micrometers"}, "`wavelengths`"),
        ({"wavelength": NM, "wavelength_units": "GHz"}, "`wavelengths`"),
        ({"wavelength": "{500, 510"}, "no closing brace"),
        ({"fwhm": [1, 2]}, "`fwhm`"),
        ({"bbl": [1, 0]}, "`bad_bands`"),
        ({"data_gain_values": [2, 2]}, "'data gain values' lists 2 values"),
        ({"reflectance_scale_factor": 0}, "must be positive"),
        ({"file_compression": 1}, "file compression"),
        ({"map_info": "{UTM, 1}"}, "'map info' is incomplete"),
    ],
)
def test_broken_metadata_is_refused(envi, entries, message):
    envi(CUBE, **entries)
    if TRAPS and "data_gain_values" in entries:
        with gdal() as dataset:
            assert dataset.scales == (1, 1, 1, 1)
    with pytest.raises(ValueError, match=message):
        ours()


def test_gain_offset_and_scale_apply_to_data_but_not_to_no_data(envi):
    cube = CUBE.copy()
    cube[0, 0, 1] = 55
    gain, offset = np.array([1, 2, 30, 4]), np.array([0, -5, 5, 10])
    scaling = {"data_gain_values": gain, "data_offset_values": offset}
    envi(cube, bbl=[1, 1, 0.0, 1], reflectance_scale_factor=1e4, data_ignore_value=55, **scaling)
    with gdal() as dataset:
        assert_array_equal(dataset.read().transpose(1, 2, 0), cube)
        assert dataset.dataset_mask()[0, 0]
    scene, values = ours()
    assert_allclose(values, np.where(cube == 55, np.nan, (cube * gain + offset) / 1e4))
    assert scene.bands.good.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", -0.1, "-0.1"),
        ("f4", np.nan, "NaN"),
        ("i2", -9999, None),
        ("i2", 0, None),
        ("u2", 65535, None),
    ],
)
def test_fill_is_no_data(envi, dtype, fill, declared):
    cube = CUBE.astype(dtype)
    cube[3] = fill
    envi(cube, data_ignore_value=declared)
    assert_array_equal(np.isnan(ours()[1]), cube[3, 0, 0] == cube if fill == fill else cube != cube)


def test_a_stale_sidecar_does_not_override_the_header(envi):
    envi(CUBE, data_ignore_value=1, wavelength=NM)
    Path("scene.img.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue><Metadata>'
        '<MDI key="wavelength">900</MDI></Metadata></PAMRasterBand></PAMDataset>'
    )
    with gdal() as dataset:
        assert not TRAPS or dataset.nodata == 7
    scene, _ = ours()
    assert (scene.nodata, scene.bands.wavelengths[0]) == (1, NM[0])


@pytest.mark.parametrize("rotation", ["rotation=30", "Rotation=30", "rotation = 30"])
@pytest.mark.parametrize(
    "start", ["1, 1, 500000, 4500000, 20, 20", "3, 5, 500000, 4500000, 20, 10"]
)
def test_the_position_is_gdals(envi, caplog, rotation, start):
    envi(CUBE, map_info=f"{{UTM, {start}, 16, North, WGS-84, {rotation}}}")
    grid = ours()[0].grid
    with gdal() as dataset:
        assert (grid.transform, grid.crs) == (dataset.transform, dataset.crs)
    assert (grid.transform.b == 0) == ("GDAL ignores" in caplog.text)


def test_geotiff_copied_to_envi_keeps_wavelengths_as_names(envi):
    envi(CUBE, wavelength=NM, wavelength_units="Nanometers")
    rasterio.shutil.copy("scene.img", "copy.tif", driver="GTiff")
    rasterio.shutil.copy("copy.tif", "back.img", driver="ENVI")
    assert not TRAPS or "wavelength =" not in Path("back.hdr").read_text()
    assert ours("back.hdr")[0].bands.wavelengths.tolist() == NM


@pytest.mark.parametrize(
    ("form", "found"), [("Band {i} ({w} Nanometers)", NM), ("{w} nm", NM), ("Band 10{i}", None)]
)
def test_band_names(envi, form, found):
    envi(CUBE, band_names=[form.format(i=i + 1, w=w) for i, w in enumerate(NM)])
    assert_array_equal(ours()[0].bands.wavelengths, found)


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


@pytest.mark.parametrize(("order", "word"), [("<", "little"), (">", "big")])
def test_a_hyspex_file_without_a_byte_order(run, envi, geotiff, order, word):
    envi(CUBE, layout="bil", order=order, byte_order=None)
    Path("scene.img").rename("scene.hyspex")
    assert "--byte-order" in run("info scene.hdr", fails=True)
    assert f"{CUBE.min()} to {CUBE.max()}" in run(f"info scene.hyspex --byte-order {word}")
    with mapped("scene.hdr", byte_order=word) as result:
        assert_allclose(result.read(1), CUBE[:, :, 1], rtol=1e-6)
    assert "does not apply" in run(f"info {geotiff(CUBE)} --byte-order big", fails=True)
