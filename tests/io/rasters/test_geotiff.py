"""GeoTIFF images, with their side files, masks and alpha bands."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.io import open_scene

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("u2")
NM = [500.25, 510.75, 505.5, 800.125]
PLACE = "{UTM, 1, 1, 400000, 4500000, 30, 30, 17, North, WGS-84}"
# The traps were observed in this version. Our own results must hold in every version.
TRAPS = rasterio.__gdal_version__.startswith("3.10.")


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


def test_a_cut_off_or_oversized_geotiff_is_refused(geotiff):
    os.truncate(geotiff(np.tile(CUBE, (20, 1, 1))), 10_000)
    with pytest.raises(ValueError, match="cut off"):
        ours("scene.tif")
    tiles = {"tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True}
    rasterio.open("big.tif", "w", "GTiff", 50_000, 50_000, 1, dtype="uint8", **tiles).close()
    with pytest.raises(ValueError, match="limits are 2,000,000,000 pixels"):
        ours("big.tif")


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


def test_control_points_without_a_crs(geotiff):
    points = [GroundControlPoint(r, c, 10 * c, 500 - r) for r, c in ((0, 0), (9, 0), (0, 9))]
    with mapped(geotiff(CUBE, gcps=points, crs=rasterio.CRS(), transform=None)) as result:
        assert [(p.x, p.y) for p in result.gcps[0]] == [(p.x, p.y) for p in points]
