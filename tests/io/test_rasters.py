"""Each test of a GDAL trap first shows the trap, where the locked GDAL has it, then our result."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window

from skhsi.io import open_layer, open_scene

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("i2")
NM = [500.25, 510.75, 505.5, 800.125]
PLACE = "{UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84}"
# The traps were observed in this version. Our own results must hold in every version.
TRAPS = rasterio.__gdal_version__.startswith("3.10.")


def ours(path="scene.hdr", **options):
    with open_scene(path, **options) as scene:
        return scene, scene.read()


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


def test_a_cut_off_or_oversized_geotiff_is_refused(geotiff):
    os.truncate(geotiff(np.tile(CUBE, (20, 1, 1))), 10_000)
    with pytest.raises(ValueError, match="cut off"):
        ours("scene.tif")
    tiles = {"tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True}
    rasterio.open("big.tif", "w", "GTiff", 50_000, 50_000, 1, dtype="uint8", **tiles).close()
    with pytest.raises(ValueError, match="limits are 2,000,000,000 pixels"):
        ours("big.tif")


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


def test_options_take_the_place_of_metadata(envi):
    envi(CUBE, wavelength=NM[:3], bbl=[1], reflectance_scale_factor=3, data_ignore_value=1)
    given = {"wavelengths": NM, "fwhm": 5, "bad_bands": [2], "scale": 100, "nodata": CUBE[0, 0, 0]}
    scene, values = ours(**given)
    assert_allclose(values, np.where(CUBE[0, 0, 0] == CUBE, np.nan, CUBE / 100))
    assert scene.bands.good.tolist() == [True, False, True, True]
    assert (scene.bands.wavelengths.tolist(), scene.bands.fwhm.tolist()) == (NM, [5] * 4)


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


def test_envi_copied_to_geotiff(envi):
    cube = CUBE * np.array([1, 1, 0, 1], "i2")
    lost = {"bbl": [1, 1, 0, 1], "fwhm": [9.78] * 4, "reflectance_scale_factor": 1e4}
    kept = {"wavelength": NM, "wavelength_units": "Nanometers", "data_ignore_value": -1}
    envi(cube, data_gain_values=[2] * 4, **kept, **lost)
    rasterio.shutil.copy("scene.img", "copy.tif", driver="GTiff")
    with open_scene("copy.tif") as scene:
        assert (scene.bands.wavelengths.tolist(), scene.nodata) == (NM, -1)
        assert_array_equal(scene.read(), 2 * cube)
        assert scene.usable.good.tolist() == [True, True, False, True]
        if TRAPS:
            assert scene.bands.good.all()
            assert (scene.bands.fwhm[0], scene.bands.reflectance_scale) == (10, None)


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


def test_a_copied_profile_has_no_wavelengths_or_scales(geotiff):
    with rasterio.open(geotiff(CUBE, wavelengths=NM), "r+") as source:
        source.scales, source.offsets = [1e-4] * 4, [0.01] * 4
        with rasterio.open("copy.tif", "w", **source.profile) as copy:
            copy.write(source.read())
    scene, values = ours("scene.tif")
    assert_allclose(values, CUBE * 1e-4 + 0.01)
    assert (scene.bands.wavelengths.tolist(), scene.bands.reflectance_scale) == (NM, 1)
    bands = ours("copy.tif")[0].bands
    assert (bands.wavelengths, bands.reflectance_scale) == (None, None)


def test_an_internal_mask_is_no_data(geotiff):
    shown = CUBE[:, :, 0] > 4000
    with rasterio.open(geotiff(CUBE), "r+") as dataset:
        dataset.write_mask(shown)
    assert_array_equal(~np.isnan(ours("scene.tif")[1][:, :, 2]), shown)


@pytest.mark.parametrize("tiles", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 32}])
@pytest.mark.parametrize(("depth", "size", "halo"), [(4, None, 0), (2**16, None, 1), (4, 7, 0)])
def test_windows_cover_each_pixel_once(geotiff, tiles, depth, size, halo):
    visits = np.zeros((70, 4200 if size is None else 50), "u1")
    with open_scene(geotiff(visits, **tiles)) as scene:
        for window in scene.windows(depth, size, halo):
            visits[window.toslices()] += 1
    assert (visits == 1).all()


def test_a_layer_on_another_grid_is_aligned(geotiff):
    labels = np.arange(120, dtype="u1").reshape(10, 12)
    # Twice as fine, starting three scene pixels further east, and in a CRS with another origin.
    crs = "+proj=tmerc +lon_0=-87 +k=0.9996 +x_0=0 +datum=WGS84"
    fine = np.kron(labels[:, 3:], np.ones((2, 2), "u1"))
    geotiff(fine, "l.tif", crs=crs, transform=rasterio.Affine(10, 0, 60, 0, -10, 4.5e6), nodata=5)
    with open_scene(geotiff(CUBE)) as scene, open_layer("l.tif", scene) as layer:
        expected = np.where((np.arange(12) >= 3) & (labels != 5), labels, 0)
        assert_array_equal(layer.read(Window(0, 0, 12, 10)), expected)
        assert_array_equal(layer.read(Window(0, 4, 2, 3)), expected[4:7, :2])


@pytest.mark.parametrize(
    ("shape", "profile", "message"),
    [
        ((10, 12), {"transform": rasterio.Affine(20, 0, 6e5, 0, -20, 4.5e6)}, "lies outside"),
        ((10, 12), {"crs": "EPSG:32617"}, "lies outside"),
        ((12, 10), {"crs": None, "transform": None}, "differ in size"),
        ((5, 6), {"crs": None}, "no CRS"),
        ((10, 12, 2), {}, "one band"),
    ],
)
def test_a_layer_that_cannot_be_aligned_is_refused(geotiff, shape, profile, message):
    geotiff(np.ones(shape, "u1"), "l.tif", **profile)
    with open_scene(geotiff(CUBE)) as scene, pytest.raises(ValueError, match=message):
        open_layer("l.tif", scene)


@pytest.mark.parametrize("kind", ["bsq", "bil", "bip", "tif"])
def test_a_window_must_be_whole_pixels_of_the_image(envi, geotiff, kind):
    with open_scene(geotiff(CUBE) if kind == "tif" else envi(CUBE, layout=kind)) as scene:
        assert_array_equal(scene.read(Window(7.0, 6.0, 5.0, 4.0)), CUBE[6:, 7:])
        for window in (Window(7, 6, 5, 5), Window(7, 6, 6, 4), Window(-1, 0, 2, 2)):
            with pytest.raises(ValueError, match="12 pixels wide and 10 high"):
                scene.read(window)
        with pytest.raises(ValueError, match="cuts through pixels"):
            scene.read(Window(0.5, 0, 2, 2))
