"""The products of NEON, EMIT and EnMAP, written here in their makers' layouts."""

import os
import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import transform
from rasterio.windows import Window
from sklearn.cross_decomposition import PLSRegression

import skhsi
from skhsi.io import is_table, open_scene

NM = np.arange(450.25, 1000, 25)
GOOD = (NM < 760) | (NM > 810)
UTM = "UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84"
ENMAP = "ENMAP01-____L2A-DT0000001867_20220724T104526Z_008_V010302_20230628T165614Z"
XML = f"{ENMAP}-METADATA.XML"


@pytest.fixture
def cube(leaves):
    """Reflectance × 10,000, with noise in the bad bands."""
    stored = np.rint(1e4 * leaves(40 * 9, NM)[0]).astype("i2").reshape(40, 9, -1)
    stored[:, :, ~GOOD] = np.random.default_rng(0).integers(0, 15_000, (40, 9, 2))
    return stored


@pytest.fixture
def same_as_envi(envi, leaves, read_map):
    X, traits = leaves(30, NM[GOOD], seed=1)
    model = skhsi.SpectralModel(PLSRegression(3), wavelengths=NM[GOOD]).fit(X, traits)

    def check(product, stored, **entries):
        bands = {"wavelength": NM, "fwhm": [8.5] * len(NM), "bbl": GOOD.astype(int)}
        header = envi(stored, **bands | {"map_info": f"{{{UTM}}}"} | entries)
        assert not is_table(product)
        with open_scene(product) as scene, open_scene(header) as expected:
            assert_allclose(scene.read(), expected.read(), rtol=1e-12)
            part = Window(2, 3, 5, 30), [9, 4]
            assert_allclose(scene.read(*part), expected.read(*part), rtol=1e-12)
            for name in ("wavelengths", "fwhm", "good", "reflectance_scale"):
                assert_array_equal(getattr(scene.usable, name), getattr(expected.usable, name))
        skhsi.predict_image(model, header, "envi.tif")
        skhsi.predict_image(model, product, "map.tif", window_size=16)
        assert_allclose(read_map(), read_map("envi.tif"), rtol=1e-6)
        assert 0 < np.isnan(read_map()).mean() < 0.9
        with rasterio.open("map.tif") as ours, rasterio.open("envi.tif") as theirs:
            assert (ours.crs, ours.transform) == (theirs.crs, theirs.transform)

    return check


def neon(cube, info=f"{UTM}, units=Meters, 0"):
    with h5py.File("neon.h5", "w") as file:
        group = file.create_group("SERC/Reflectance")
        group.attrs["Band_Window_1_Nanometers"] = [760, 790]
        group.attrs["Band_Window_2_Nanometers"] = [795, 810]
        data = group.create_dataset("Reflectance_Data", data=cube, chunks=(7, 4, 5), compression=4)
        data.attrs.update({"Scale_Factor": 10_000.0, "Data_Ignore_Value": -9999.0})
        group["Metadata/Spectral_Data/Wavelength"] = NM.astype("f4")
        group["Metadata/Spectral_Data/FWHM"] = np.full(len(NM), 8.5, "f4")
        group["Metadata/Coordinate_System/Map_Info"] = info
        group["Metadata/Coordinate_System/EPSG Code"] = "32616"
    return "neon.h5"


def emit(cube):
    """A granule whose swath is sheared and mirrored on the map, and its lookup table from 1."""
    down, across = np.mgrid[:48, :9]
    rows, columns = down - across + 1, 9 - across
    outside = (rows < 1) | (rows > 40)
    rows[outside] = columns[outside] = 0
    with h5py.File("emit.nc", "w") as file:
        file.attrs["geotransform"] = [-117.25, 0.0005, 0, 34.5, 0, -0.0005]
        file.attrs["spatial_ref"] = np.bytes_(rasterio.CRS.from_epsg(4326).to_wkt())
        file["reflectance"] = cube
        file["reflectance"].attrs["_FillValue"] = np.float32([-9999])
        file["location/glt_x"], file["location/glt_y"] = columns.astype("i4"), rows.astype("i4")
        file["sensor_band_parameters/wavelengths"] = NM.astype("f4")
        file["sensor_band_parameters/fwhm"] = np.full(len(NM), 8.5, "f4")
        file["sensor_band_parameters/good_wavelengths"] = GOOD.astype("u1")
    return "emit.nc"


def enmap(gains=1e-4, offset=0):
    bands = "".join(
        f'<bandID number="{number}"><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand>'
        f"<FWHMOfBand>8.5</FWHMOfBand><GainOfBand>{gain}</GainOfBand>"
        f"<OffsetOfBand>{offset}</OffsetOfBand></bandID>\n"
        for number, (nm, gain) in enumerate(np.broadcast(NM, gains), start=1)
    )
    Path(XML).write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<level_X><base><level>L2A</level></base><specific>'
        f"<bandCharacterisation>{bands}</bandCharacterisation>"
        "<backgroundValue>-32000</backgroundValue></specific>"
        '<product><bandStatistics><bandID number="1"/></bandStatistics></product></level_X>'
    )
    return XML


def test_neon(cube, same_as_envi):
    cube[3, 4] = -9999
    same_as_envi(neon(cube), cube, reflectance_scale_factor=1e4)


def test_the_real_neon_tile_lies_where_its_makers_say(shared_data):
    """It is the north-west corner of NEON_D17_SJER_DP3_257000_4111000, a tile of 1 km."""
    path = shared_data / "scenes" / "neon_reflectance.h5"
    with open_scene(path) as scene, h5py.File(path) as file:
        assert scene.grid.extent == "257000 4111970 257030 4112000"  # As neonhs tests it.
        stored = file["SJER/Reflectance/Reflectance_Data"][()]
        assert_allclose(scene.read(), stored / 1e4)
        assert scene.bands.wavelengths[[0, 1, 49, 399]].round().tolist() == [384, 389, 629, 2382]
        place = transform(scene.grid.crs, "EPSG:4326", [257_000], [4_112_000])
    assert_allclose(np.ravel(place), [-119.73, 37.11], atol=0.02)  # San Joaquin, California.


def test_emit(cube, same_as_envi):
    swath = (cube / 1e4).astype("f4")
    swath[3, 4] = -9999
    placed = np.full((48, 9, len(NM)), -9999, "f4")
    for column in range(9):
        placed[column : column + 40, column] = swath[:, 8 - column]
    info = "{Geographic Lat/Lon, 1, 1, -117.25, 34.5, 0.0005, 0.0005, WGS-84, units=Degrees}"
    same_as_envi(emit(swath), placed, map_info=info, reflectance_scale_factor=1)


@pytest.mark.parametrize(
    "named", ["METADATA.XML", "SPECTRAL_IMAGE.TIF", "SPECTRAL_IMAGE_COG.tiff", "SPECTRAL_IMAGE.HDR"]
)
def test_enmap(cube, envi, geotiff, same_as_envi, named):
    gains = np.linspace(1e-4, 2e-4, len(NM))
    stored = np.rint((cube / 1e4 - 0.01) / gains).astype("i2")
    stored[3, 4] = stored[5, 6, 0] = stored[:, :, ~GOOD] = -32000
    if named.endswith("HDR"):
        envi(stored, "e", map_info=f"{{{UTM}}}", reflectance_scale_factor=1e4)
        os.rename("e.hdr", f"{ENMAP}-{named}")
        os.rename("e.img", f"{ENMAP}-SPECTRAL_IMAGE.BSQ")
    else:
        geotiff(stored, f"{ENMAP}-{named.replace('METADATA.XML', 'SPECTRAL_IMAGE.TIF')}")
    enmap(gains, 0.01)
    entries = {"data_gain_values": gains, "data_offset_values": [0.01] * len(NM)}
    same_as_envi(f"{ENMAP}-{named}", stored, data_ignore_value=-32000, **entries)
    with open_scene(f"{ENMAP}-{named}") as scene:
        assert Path(XML) in scene.files


@pytest.mark.parametrize(
    ("write", "old", "new", "message"),
    [
        (neon, "SERC/Reflectance", "SERC/Radiance", "NEON's radiance"),
        (neon, "SERC/Reflectance", "SERC/Lidar", "neither NEON's .* It holds: SERC"),
        (neon, "SERC/Reflectance/Metadata/Spectral_Data", "x", "has no '.*Wavelength'"),
        (neon, "SERC/Reflectance/Metadata/Coordinate_System", "x", "has no '.*Map_Info'"),
        (emit, "reflectance", "radiance", "EMIT's radiance, not reflectance"),
        (emit, "reflectance", "reflectance_uncertainty", "reflectance_uncertainty, not"),
        (emit, "location", "x", "no lookup table"),
    ],
)
def test_other_products_and_incomplete_ones_are_refused(cube, write, old, new, message):
    with h5py.File(path := write(cube), "a") as file:
        file.move(old, new)
    with pytest.raises(ValueError, match=message):
        open_scene(path)
    h5py.File(path, "a").close()  # It was not left open.


@pytest.mark.parametrize("write", [neon, emit])
def test_a_failed_download_is_refused(cube, write):
    path = Path(write(cube))
    for content, message in [(path.read_bytes()[:-900], "cut off"), (b"<html>", "is not")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"{path} .*{message}"):
            open_scene(path)


def test_damage_within_is_refused(cube):
    with h5py.File(neon(cube), "a") as file:
        file["SERC/Reflectance/Reflectance_Data"].id.write_direct_chunk((7, 4, 5), b"damage")
    for path, message in [("neon.h5", "damaged"), (emit(cube[:30]), "points outside")]:
        with open_scene(path) as scene, pytest.raises(ValueError, match=message):
            scene.read()
    for info, message in [("UTM, 1, 1", "no position"), (f"{UTM}, units=Meters, 12", "north up")]:
        with pytest.raises(ValueError, match=message):
            open_scene(neon(cube, info))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">L2A<", ">L1C<", "level L1C, not reflectance"),
        ("</level_X>", "", "cut off"),
        ("bandCharacterisation", "other", "not EnMAP's metadata"),
        ("GainOfBand", "other", "no GainOfBand for band 1"),
    ],
)
def test_wrong_enmap_metadata_are_refused(cube, geotiff, old, new, message):
    image = geotiff(cube, f"{ENMAP}-SPECTRAL_IMAGE.TIF")
    Path(XML).write_text(Path(enmap()).read_text().replace(old, new))
    for path in (XML, image):
        with pytest.raises(ValueError, match=message):
            open_scene(path)


@pytest.mark.parametrize("named", [f"order/{ENMAP}", "order", "whole.zip", "flat.ZIP"])
def test_enmap_as_its_folder_or_zip(run, cube, geotiff, same_as_envi, named):
    stored, folder = np.where(GOOD, cube, -32000).astype("i2"), Path("order", ENMAP)
    stored[3, 4] = -32000
    folder.mkdir(parents=True)
    for name in geotiff(stored, f"{ENMAP}-SPECTRAL_IMAGE.TIF"), enmap():
        shutil.move(name, folder)
    shutil.make_archive("whole", "zip", "order")
    os.rename(shutil.make_archive("flat", "zip", folder), "flat.ZIP")
    same_as_envi(named, stored, data_ignore_value=-32000, data_gain_values=[1e-4] * len(NM))
    assert "40 rows, 9 columns" in run(f"info {named}")


def test_an_archive_leaves_nothing_behind(cube, geotiff, monkeypatch):
    for name in "product", "scratch":
        Path(name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    shutil.move(enmap(), "product")
    with pytest.raises(FileNotFoundError, match=r"beside .*p\.zip.ENMAP01"):
        open_scene(shutil.make_archive("p", "zip", "product"))
    shutil.move(geotiff(cube, f"{ENMAP}-SPECTRAL_IMAGE.TIF"), "product")
    open_scene(shutil.make_archive("p", "zip", "product")).close()
    assert not os.listdir("scratch")


def test_another_missions_metadata_are_left_alone(cube, geotiff):
    image = geotiff(cube, "DESIS-HSI-L2A-DT1-SPECTRAL_IMAGE.tif")
    Path("DESIS-HSI-L2A-DT1-METADATA.xml").write_text("<hsi_doc><specific/></hsi_doc>")
    with open_scene(image) as scene:
        assert_array_equal(scene.read(), cube)
    with pytest.raises(ValueError, match=r"not EnMAP's metadata\. Name the image"):
        open_scene("DESIS-HSI-L2A-DT1-METADATA.xml")


def test_enmap_metadata_need_their_image(cube, geotiff):
    with pytest.raises(FileNotFoundError, match="SPECTRAL_IMAGE in GeoTIFF"):
        open_scene(enmap())
    geotiff(cube[:, :, 1:], f"{ENMAP}-SPECTRAL_IMAGE.TIF")
    with pytest.raises(ValueError, match=r"describes 22 bands, but .* has 21"):
        open_scene(XML)
