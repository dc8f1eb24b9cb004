"""A scene's windows, and the options that replace its metadata."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window

from skhsi.io import open_scene

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("i2")
NM = [500.25, 510.75, 505.5, 800.125]


def ours(path="scene.hdr", **options):
    with open_scene(path, **options) as scene:
        return scene, scene.read()


def test_options_take_the_place_of_metadata(envi):
    envi(CUBE, wavelength=NM[:3], bbl=[1], reflectance_scale_factor=3, data_ignore_value=1)
    given = {"wavelengths": NM, "fwhm": 5, "bad_bands": [2], "scale": 100, "nodata": CUBE[0, 0, 0]}
    scene, values = ours(**given)
    assert_allclose(values, np.where(CUBE[0, 0, 0] == CUBE, np.nan, CUBE / 100))
    assert scene.bands.good.tolist() == [True, False, True, True]
    assert (scene.bands.wavelengths.tolist(), scene.bands.fwhm.tolist()) == (NM, [5] * 4)


@pytest.mark.parametrize("tiles", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 32}])
@pytest.mark.parametrize(("depth", "size", "halo"), [(4, None, 0), (2**16, None, 1), (4, 7, 0)])
def test_windows_cover_each_pixel_once(geotiff, tiles, depth, size, halo):
    visits = np.zeros((70, 4200 if size is None else 50), "u1")
    with open_scene(geotiff(visits, **tiles)) as scene:
        for window in scene.windows(depth, size, halo):
            visits[window.toslices()] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("kind", ["bsq", "bil", "bip", "tif"])
def test_a_window_must_be_whole_pixels_of_the_image(envi, geotiff, kind):
    with open_scene(geotiff(CUBE) if kind == "tif" else envi(CUBE, layout=kind)) as scene:
        assert_array_equal(scene.read(Window(7.0, 6.0, 5.0, 4.0)), CUBE[6:, 7:])
        for window in (Window(7, 6, 5, 5), Window(7, 6, 6, 4), Window(-1, 0, 2, 2)):
            with pytest.raises(ValueError, match="12 pixels wide and 10 high"):
                scene.read(window)
        with pytest.raises(ValueError, match="cuts through pixels"):
            scene.read(Window(0.5, 0, 2, 2))
