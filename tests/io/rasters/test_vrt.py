"""VRT mosaics, written as gdalbuildvrt writes them, with GDAL as the oracle of where pixels go."""

import os
import select
import socket
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.windows import Window
from sklearn.cross_decomposition import PLSRegression

import skhsi
from skhsi.io import is_table, open_layer, open_scene

NM = np.linspace(450.25, 950.25, 12).round(2)
CUBE = np.random.default_rng(0).integers(100, 9000, (10, 12, 12)).astype("i2")
PLACE = "{UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84}"


def vrt(tiles, size=(10, 12), count=12, name="m.vrt", band="", source="", shape=(10, 12)):
    """``tiles`` has each file's left and top in the mosaic, and perhaps its width and height."""
    bands = ""
    for number in range(1, count + 1):
        bands += f'<VRTRasterBand dataType="Int16" band="{number}">{band.format(number)}\n'
        for tile, place in tiles.items():
            left, top, width, height = (*place, *shape[::-1])[:4]
            bands += f"""<ComplexSource>
              <SourceFilename relativeToVRT="1">{escape(tile)}</SourceFilename>
              <SourceBand>{number}</SourceBand>
              <SrcRect xOff="0" yOff="0" xSize="{shape[1]}" ySize="{shape[0]}" />
              <DstRect xOff="{left}" yOff="{top}" xSize="{width}" ySize="{height}" />{source}
            </ComplexSource>"""
        bands += "</VRTRasterBand>\n"
    Path(name).write_text(
        f'<VRTDataset rasterXSize="{size[1]}" rasterYSize="{size[0]}"><SRS>EPSG:32616</SRS>'
        f"<GeoTransform>500000, 20, 0, 4500000, 0, -20</GeoTransform>\n{bands}</VRTDataset>",
        "utf-8",
    )
    return name


def ours(path="m.vrt", **options):
    with open_scene(path, **options) as scene:
        return scene, scene.read()


def edit(old, new, name="m.vrt"):
    Path(name).write_text(Path(name).read_text("utf-8").replace(old, new), "utf-8")


@pytest.mark.parametrize(
    "place", [(5, 4), (-3, -2), (5.3, 3.8), (2, 1, 24, 20), (7, 3, 4, 2), (30, 0), (1, 1, 16, 14)]
)
def test_pixels_go_where_gdal_puts_them(geotiff, place):
    tiles = {geotiff(CUBE, "a.tif"): (0, 0), geotiff(CUBE[::-1], "b.tif"): place}
    with rasterio.open(vrt(tiles, (16, 20))) as dataset, open_scene("m.vrt") as scene:
        expected = dataset.read().transpose(1, 2, 0)
        whole, part = scene.read(), scene.read(Window(4, 3, 9, 8), [7, 2])
        assert (scene.grid.crs, scene.grid.transform) == (dataset.crs, dataset.transform)
    # GDAL also fills the pixels that a tile only grazes.
    inner = np.s_[5:13, 6:17] if place[0] == 5.3 else np.s_[:]
    assert_array_equal(whole[inner], np.where(expected == 0, np.nan, expected)[inner])
    assert_array_equal(part, whole[3:11, 4:13, [7, 2]])


def test_a_mosaic_gives_the_map_of_the_same_values_in_envi(envi, leaves, read_map):
    X, traits = leaves(240, NM)
    cube = np.rint(2e4 * X - 200).astype("i2").reshape(10, 24, 12)
    cube[2, 3] = cube[7, 20] = -1
    cube[:, :, 5] = CUBE[:, :, :2].reshape(10, 24)
    entries = {"wavelength": NM, "fwhm": [10.25] * 12, "data_ignore_value": -1, "map_info": PLACE}
    entries |= {"data_gain_values": [0.5] * 12, "data_offset_values": [100] * 12}
    entries |= {"reflectance_scale_factor": 1e4, "bbl": (np.arange(12) != 5).astype(int)}
    os.mkdir("tiles")
    envi(cube[:, :12], "tiles/a", **entries | {"bbl": None})
    envi(cube[:, 12:], "tiles/b", "bil", ">", **entries)
    vrt({"a.img": (0, 0), "b.img": (14, 0)}, (10, 26), name="tiles/m.vrt")
    envi(np.insert(cube, [12, 12], -1, axis=1), **entries)
    (mosaic, values), (whole, expected) = ours("tiles/m.vrt"), ours("scene.hdr")
    assert_array_equal(values, expected)
    for name in ("wavelengths", "fwhm", "good", "reflectance_scale"):
        assert_array_equal(getattr(mosaic.bands, name), getattr(whole.bands, name))
    assert {Path("tiles/a.hdr"), Path("tiles/b.img")} < set(mosaic.files)
    assert not is_table("tiles/m.vrt")

    model = skhsi.SpectralModel(PLSRegression(2), wavelengths=np.delete(NM, 5))
    model.fit(np.delete(X, 5, axis=1), traits)
    skhsi.predict_image(model, "scene.hdr", "envi.tif")
    skhsi.predict_image(model, "tiles/m.vrt", "map.tif", window_size=2)
    assert_allclose(read_map(), read_map("envi.tif"), rtol=1e-6)


@pytest.mark.parametrize(("fill", "declared"), [(7, 7), (0, None), (-9999, None)])
def test_fill_in_an_overlap_does_not_hide_the_tile_below(geotiff, fill, declared):
    upper = CUBE[::-1].copy()
    upper[:4] = fill
    upper[5, 5, 3] = -9999
    vrt({geotiff(CUBE, "a.tif"): (0, 0), geotiff(upper, "b.tif", nodata=declared): (0, 0)})
    expected = np.concatenate([CUBE[:4], upper[4:]]).astype(float)
    expected[5, 5, 3] = np.nan  # No spectrum is pieced together from two tiles.
    with open_scene("m.vrt") as scene:
        assert_array_equal(scene.read(), expected)
        assert_array_equal(scene.read(bands=[1]), expected[:, :, [1]])


def test_what_the_vrt_says_comes_first_but_a_copy_displaces_nothing(envi):
    entries = {"data_gain_values": [2] * 12, "reflectance_scale_factor": 100, "fwhm": [9.25] * 12}
    envi(CUBE, wavelength=NM / 1000, wavelength_units="Micrometers", map_info=PLACE, **entries)
    rasterio.shutil.copy("scene.img", "m.vrt", driver="VRT")
    scene, values = ours()
    assert_allclose(values, CUBE / 50)
    assert_allclose([scene.bands.wavelengths, scene.bands.fwhm], [NM, [9.25] * 12])
    own = '<Scale>0.001</Scale><Metadata><MDI key="wavelength">5{:02}</MDI></Metadata>'
    vrt({"scene.img": (0, 0)}, band=f"{own}<NoDataValue>{CUBE[0, 0, 0]}</NoDataValue>")
    scene, values = ours()
    assert_allclose(values, np.where(CUBE[0, 0, 0] == CUBE, np.nan, CUBE / 1000))
    assert_allclose(scene.bands.wavelengths, np.arange(501, 513))


def test_a_subset_and_a_stack_of_bands(geotiff):
    vrt({geotiff(CUBE, "a.tif", NM): (0, 0)}, count=2)
    edit("<SourceBand>1<", "<SourceBand>9<")
    assert_allclose(ours()[0].bands.wavelengths, NM[[8, 1]])
    edit("a.tif", geotiff(CUBE[:, :, 4], "b.tif", [777]))
    edit("<SourceBand>9<", "<SourceBand>1<")
    Path("m.vrt").write_text("a.tif".join(Path("m.vrt").read_text().rsplit("b.tif", 1)))
    scene, values = ours()
    assert_array_equal(values, CUBE[:, :, [4, 1]])
    assert_allclose(scene.bands.wavelengths, [777, NM[1]])


def test_an_alpha_band_is_a_mask(geotiff):
    rgba = (CUBE[:, :, :4] % 200 + 1).astype("u1")
    rgba[:3, :, 3] = 0
    vrt({geotiff(rgba, photometric="RGB", alpha="YES"): (0, 0)}, count=4)
    edit('band="4">', 'band="4"><ColorInterp>Alpha</ColorInterp>')
    assert_array_equal(ours()[1], np.where(rgba[:, :, 3:], rgba[:, :, :3], np.nan))


def test_far_flung_tiles_are_all_sampled(geotiff):
    tiles = {geotiff(CUBE + 9000 * (i == 19), f"{i}.tif"): (997 * i, 1009 * i) for i in range(20)}
    with open_scene(vrt(tiles, (20_000, 20_000))) as scene:
        assert (len(scene.sample), scene.sample.max()) == (20 * 120, CUBE.max() + 9000)
        assert_array_equal(scene.read(Window(0, 0, 12, 10)), CUBE)
        assert scene.is_gap(Window(12, 0, 50, 50))
        assert not scene.is_gap(Window(11, 9, 50, 50))


def test_a_nested_mosaic_of_labels(envi, geotiff):
    labels = (CUBE[:, :, :1] % 3).astype("u1")
    envi(labels, "a", class_names=["Unclassified", "oak", "ash"])
    vrt({vrt({"a.img": (0, 0)}, count=1, name="inner.vrt"): (2, 0)}, count=1)
    with open_scene(geotiff(CUBE)) as scene, open_layer("m.vrt", scene) as layer:
        assert_array_equal(layer.read(Window(2, 0, 10, 10)), labels[:, :10, 0])
        assert layer.class_names[2] == "ash"
    envi(labels, "b", class_names=["Unclassified", "ash", "oak"])
    with pytest.raises(ValueError, match=r"1 means 'ash' in b\.img, but 'oak'"):
        ours(vrt({"a.img": (0, 0), "b.img": (2, 0)}, count=1))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"wavelength": NM + 3}, r"b\.img differs .* wavelengths"),
        ({"reflectance_scale_factor": 100}, "differs .* reflectance scale"),
        ({"wavelength": NM[:5]}, r"b\.img: 'wavelength' does not list"),
        ({"lines": 11}, r"b\.img holds .* cut off"),
    ],
)
def test_tiles_that_do_not_fit_are_refused(envi, entries, message):
    envi(CUBE, "a", wavelength=NM)
    envi(CUBE, "b", **entries)
    with pytest.raises(ValueError, match=message):
        ours(vrt({"a.img": (0, 0), "b.img": (2, 0)}))


def test_a_missing_tile_is_named(geotiff):
    with pytest.raises(FileNotFoundError, match=r"m\.vrt lists gone\.tif, which is not there"):
        ours(vrt({geotiff(CUBE): (0, 0), "gone.tif": (2, 0)}))


@pytest.mark.parametrize(
    "name", ["/vsizip/tiles.zip/a.tif", "/vsimem/a.tif", "vrt://scene.tif", "GTIFF_DIR:1:scene.tif"]
)
def test_a_source_that_is_no_plain_file_is_refused_by_name(geotiff, name):
    vrt({geotiff(CUBE): (0, 0), name: (2, 0)}, name="inner.vrt")
    for path in ("inner.vrt", vrt({"inner.vrt": (0, 0)})):
        with pytest.raises(ValueError, match=f"inner.vrt lists '{name}', which is not a plain"):
            ours(path)


@pytest.fixture
def server():
    """An address on a socket of our own, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as listener, rasterio.Env(GDAL_HTTP_TIMEOUT=1):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/a.tif"
        assert not select.select([listener], [], [], 0)[0]


def test_nothing_is_fetched(geotiff, server):
    for name in (server, f"/vsicurl/{server}"):
        with pytest.raises(ValueError, match="not a plain local file"):
            ours(vrt({name: (0, 0)}))
    vrt({f"/vsicurl/{server}": (0, 0)}, name="disguised.tif")
    with pytest.raises(ValueError, match=r"disguised\.tif is not a GeoTIFF"):
        ours(vrt({"disguised.tif": (0, 0)}))
    Path("service.xml").write_text(
        f"<GDAL_WMTS><GetCapabilitiesUrl>{server}</GetCapabilitiesUrl></GDAL_WMTS>"
    )
    with pytest.raises(ValueError, match=r"service\.xml, but a tile must be one of .*GeoTIFF"):
        ours(vrt({"service.xml": (0, 0)}))

    elsewhere = (
        f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">/vsicurl/{server}</MDI></Metadata>'
    )
    vrt({geotiff(CUBE): (0, 0)})
    edit("<SRS>", f"{elsewhere}<SRS>")
    assert_array_equal(ours()[1], CUBE)
    for ending, text in [
        (".aux.xml", f"<PAMDataset>{elsewhere}</PAMDataset>"),
        (".ovr", Path("service.xml").read_text()),
        (".msk", Path("service.xml").read_text()),
    ]:
        Path(f"scene.tif{ending}").write_text(text)
        with pytest.raises(ValueError, match=r"scene\.tif"):
            ours()
        os.remove(f"scene.tif{ending}")
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("scene.tif", "r+") as dataset:
        dataset.build_overviews([2])
    assert Path("scene.tif.ovr") in ours()[0].files


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('band="1"', 'band="1" subClass="VRTDerivedRasterBand"', "uses VRTDerivedRasterBand"),
        ('band="1"', 'band="1" subClass="VRTRawRasterBand"', "uses VRTRawRasterBand"),
        ("<VRTDataset", '<VRTDataset subClass="VRTWarpedDataset"', "uses VRTWarpedDataset"),
        ("ComplexSource", "KernelFilteredSource", "uses KernelFilteredSource"),
        ("</SourceBand>", "</SourceBand><ScaleRatio>2</ScaleRatio>", "uses ScaleRatio"),
        ("<ComplexSource", '<ComplexSource resampling="cubic"', "uses cubic resampling"),
        ("</VRTDataset>", "", "cut off"),
        ('xOff="0.5"', 'xOff="left"', "damaged where it lists scene.tif"),
        ('rasterXSize="12"', 'rasterXSize="0"', "damaged"),
        ('rasterXSize="12"', 'rasterXSize="900000000"', "limits"),
        ("<SourceBand>2<", "<SourceBand>13<", "band 13 of scene.tif, which has 12"),
        ("scene.tif", "m.vrt", "lists itself"),
        ("VRTRasterBand", "OGRVRTLayer", "not a VRT mosaic"),
    ],
)
def test_what_is_no_mosaic_is_refused(geotiff, old, new, message):
    vrt({geotiff(CUBE): (0.5, 0)})
    edit(old, new)
    with pytest.raises(ValueError, match=message):
        ours()


def test_real_tiles_keep_their_bands(shared_data):
    first, second = sorted((shared_data / "scenes" / "enmap_potsdam").glob("*.tif"))[:2]
    vrt({str(first): (0, 0), str(second): (32, 0)}, (32, 64), 224, shape=(32, 32))
    (mosaic, values), (tile, expected) = ours(), ours(second)
    assert_array_equal(values[:, 32:], expected)
    assert_array_equal(mosaic.bands.fwhm, tile.bands.fwhm)
    assert mosaic.bands.good.sum() == 218
