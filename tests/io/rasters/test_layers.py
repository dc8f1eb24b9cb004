"""Label images: their alignment to a scene, their names, and which value means no class."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_array_equal
from rasterio.windows import Window

from skhsi.campaigns import from_scene
from skhsi.io import open_layer, open_scene, read_table

CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 4)).astype("u2")
LABELS = (np.arange(120).reshape(10, 12) // 30).astype("u1")


def sidecar(name, *bands, more=""):
    parts = (f'<PAMRasterBand band="{i}">{xml}</PAMRasterBand>' for i, xml in enumerate(bands, 1))
    Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{more}{''.join(parts)}</PAMDataset>", "utf-8")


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


def test_a_sidecar_holds_the_no_data_and_names_of_labels(geotiff):
    names = "".join(f"<Category>{name}</Category>" for name in ("water", "forêt", "rye"))
    band = f"<NoDataValue>3</NoDataValue><CategoryNames>{names}</CategoryNames>"
    sidecar(geotiff(LABELS, "l.tif"), band)
    training = from_scene(geotiff(CUBE), "l.tif")
    assert_array_equal(training.y, LABELS[LABELS < 3])
    assert training.class_names == {0: "water", 1: "forêt", 2: "rye"}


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
