"""A format of images is one reader and one row in the registry."""

import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine
from rasterio.crs import CRS
from sklearn.linear_model import LinearRegression

import skhsi
from skhsi.campaigns import from_scene
from skhsi.io import open_scene
from skhsi.io._rasters import formats
from skhsi.io._rasters.raster import Grid, Raster

CUBE = np.random.default_rng(0).integers(100, 9000, (6, 8, 4)).astype("<i2")
NM = [500, 600, 700, 800]
PLACE = Affine(20, 0, 5e5, 0, -20, 4.5e6)


class ToyRaster(Raster):
    """TOY1, three sizes, then reflectance × 10,000. The wavelengths are in NAME.bands."""

    def __init__(self, path, request):
        content = path.read_bytes()
        height, width, self.count = struct.unpack_from("<3H", content, 4)
        self._cube = np.frombuffer(content, "<i2", offset=10).reshape(height, width, -1)
        self.files, self.grid = [path], Grid(height, width, CRS.from_epsg(32616), PLACE)
        wavelengths = path.with_suffix(".bands").read_text().split()
        self.metadata = {"wavelength": wavelengths, "reflectance scale factor": "10000"}

    def read(self, window, bands):
        stored = self._cube[window.toslices()][:, :, bands]
        return stored, np.ones(stored.shape[:2], bool)


@pytest.fixture(autouse=True)
def _toy_format(monkeypatch):
    row = formats.Format(
        name="Toy",
        description="Toy cubes (.toy)",
        open=ToyRaster,
        endings=(".toy",),
        signatures=(b"TOY1",),
        side_files=("{stem}.bands",),
    )
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, row])


def toy(name, cube=CUBE):
    Path(name).write_bytes(b"TOY1" + struct.pack("<3H", *cube.shape) + cube.tobytes())
    Path(name).with_suffix(".bands").write_text(" ".join(map(str, NM[: cube.shape[2]])))
    return name


@pytest.mark.parametrize("name", ["scene.toy", "scene.other", "scene.tif"])
def test_it_is_recognised_by_its_signature(run, name):
    with open_scene(toy(name)) as scene:
        assert_allclose(scene.read(), CUBE / 1e4)
        assert_array_equal(scene.bands.wavelengths, NM)
    assert "500–800 nm" in run(f"info {name}")


def test_it_is_mapped(read_map):
    X = CUBE.reshape(-1, 4) / 1e4
    model = skhsi.SpectralModel(LinearRegression(), wavelengths=NM).fit(X, X[:, 1])
    skhsi.predict_image(model, toy("scene.toy"), "map.tif")
    assert_allclose(read_map()[:, :, 0], CUBE[:, :, 1] / 1e4, rtol=1e-5)


def test_its_side_files_are_never_replaced(run, geotiff):
    geotiff((1 + (CUBE[:, :, 0] > 4000)).astype("u1"), "labels.tif")
    line = f"fit {toy('scene.toy')} --labels labels.tif -o scene.bands --overwrite"
    assert "would replace the input scene.bands" in run(line, fails=True)


def test_messages_name_it(run):
    Path("unknown.xyz").write_bytes(bytes(100))
    assert "Toy cubes (.toy)" in run("info unknown.xyz", fails=True)
    Path("damaged.toy").write_bytes(bytes(100))
    assert "damaged.toy is not a Toy file" in run("info damaged.toy", fails=True)
    assert "a Toy file states its own" in run(f"info {toy('a.toy')} --byte-order big", fails=True)


def test_it_can_be_a_tile(geotiff):
    Path("height").mkdir()
    toy("height/a.toy", CUBE[:, :, :1])
    Path("m.vrt").write_text(
        '<VRTDataset rasterXSize="8" rasterYSize="6"><VRTRasterBand band="1"><SimpleSource>'
        "<SourceFilename>height/a.toy</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with open_scene("m.vrt") as mosaic:
        assert_allclose(mosaic.read(), CUBE[:, :, :1] / 1e4)
    labels = geotiff((1 + (CUBE[:, :, 0] > 4000)).astype("u1"), "labels.tif")
    training = from_scene(toy("scene.toy"), labels, covariates="height")
    assert_array_equal(training.covariates["height"], CUBE[:, :, 0].ravel())
