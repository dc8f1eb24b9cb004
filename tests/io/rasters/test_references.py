"""A camera's counts become reflectance."""

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose
from rasterio.windows import Window

from skhsi.io import open_scene

rng = np.random.default_rng(0)
NM = np.arange(400, 1000, 50)
TRUTH = rng.uniform(0.05, 0.9, (7, 9, len(NM)))
GAIN, OFFSET = rng.uniform(1000, 3000, (9, len(NM))), rng.uniform(100, 300, (9, len(NM)))
WOBBLE = np.array([-5, 0, 5])[:, None, None]  # It averages out over a reference's rows.
BOTH = {"white": "white.hdr", "dark": "dark.hdr"}


@pytest.fixture
def write(envi):
    def call(cube, name, **entries):
        return envi(np.asarray(cube, "f4"), name, "bil", **({"wavelength": NM} | entries))

    call(OFFSET + GAIN * TRUTH, "capture")
    call(OFFSET + GAIN + WOBBLE, "white")
    call(OFFSET + WOBBLE[::2], "dark")
    return call


def test_a_line_scanner_is_corrected_column_by_column(write):
    with open_scene("capture.hdr", **BOTH) as scene:
        assert_allclose(scene.read(), TRUTH, rtol=1e-5)
        part = scene.read(Window(3, 2, 4, 5), [7, 1], np.float32)
        assert_allclose(part, TRUTH[2:, 3:7][:, :, [7, 1]], rtol=1e-5)
        assert part.dtype == np.float32
        assert_allclose(scene.sample, TRUTH.reshape(63, -1), rtol=1e-5)
        assert scene.bands.reflectance_scale == 1
        assert {"white.img", "dark.hdr"} <= {path.name for path in scene.files}


def test_a_frame_camera_is_corrected_pixel_by_pixel(write):
    light = GAIN * np.linspace(0.5, 1, 7)[:, None, None]
    write(light * TRUTH, "capture")
    with open_scene("capture.hdr", white=write(light, "white")) as scene:
        assert_allclose(scene.read(), TRUTH, rtol=1e-5)


def test_a_cropped_capture_and_another_integration_time(write, caplog):
    write((OFFSET + 3 * GAIN * TRUTH)[:, 2:6], "capture", x_start=3, tint=30)
    write(OFFSET + GAIN + WOBBLE, "white", tint=10)
    with open_scene("capture.hdr", **BOTH) as scene:
        assert_allclose(scene.read(), TRUTH[:, 2:6], rtol=1e-5)
    assert "multiplied by 0.333" in caplog.text


def test_a_dead_detector_gives_no_data(write, caplog):
    white = OFFSET + GAIN + WOBBLE
    white[:, 4, 2] = 0
    write(white, "white")
    with open_scene("capture.hdr", **BOTH) as scene:
        assert np.argwhere(np.isnan(scene.read()).any(axis=0)).tolist() == [[4, 2]]
    assert "In 1 column" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dark": "dark.hdr"}, "needs a white reference"),
        ({"white": "dark.hdr", "dark": "white.hdr"}, "swapped"),
        ({"white": "white.hdr", "scale": 100}, "does not apply"),
        ({"white": "narrow.hdr"}, "9 columns and the reference narrow.hdr has 5"),
        ({"white": "few.hdr"}, "12 bands, but the reference few.hdr has 3"),
        ({"white": "shifted.hdr"}, "other wavelengths"),
    ],
)
def test_refusals(write, options, message):
    write(GAIN[None, :5], "narrow")
    write(GAIN[None, :, :3], "few", wavelength=NM[:3])
    write(GAIN[None], "shifted", wavelength=NM + 600)
    with pytest.raises(ValueError, match=message):
        open_scene("capture.hdr", **options)


def test_a_real_capture_gives_its_makers_reflectance(shared_data, caplog):
    folder = shared_data / "scenes" / "camera"
    with rasterio.open(folder / "REFLECTANCE_CORE_XYZ_ROI_1.tif") as file:
        expected, box = file.read().transpose(1, 2, 0), file.bounds
    references = {kind: folder / f"{kind.upper()}REF_CORE_XYZ.tif" for kind in ("white", "dark")}
    with open_scene(folder / "CORE_XYZ.tif", **references) as scene:
        found = scene.read(scene.grid.window(box, "the capture"))
    assert_allclose(found.clip(0), expected, atol=1e-6)  # Its makers set negative values to 0.
    assert "saturated at 4095 in 2 bands" in caplog.text
