"""Images without a CRS: labels in pixel coordinates or as a PNG, and several captures at once."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from skhsi.campaigns import from_scene

NM = np.arange(400, 1000, 50)
KINDS = np.zeros((12, 16), int)
KINDS[1:5, 1:5] = KINDS[7:11, 10:15] = 1
KINDS[1:5, 9:13] = KINDS[7:11, 2:6] = 2
REFERENCES = "--white a_white.hdr --white b_white.hdr --dark dark.hdr"


@pytest.fixture
def truth(envi):
    """Two captures under different lamps, of which the second is mirrored."""
    rng, found = np.random.default_rng(0), {}
    envi(np.full((2, 16, len(NM)), 200, "u2"), "dark", wavelength=NM)
    for name, kinds in (("a", KINDS), ("b", KINDS[:, ::-1])):
        spectra = 0.2 + 0.1 * kinds[:, :, None] * np.sin(NM / 200) ** 2 + NM / 5000
        found[name] = spectra + rng.normal(0, 0.003, spectra.shape)
        lamp = rng.uniform(1000, 3000, (16, len(NM)))
        envi((200 + lamp * found[name]).astype("f4"), name, wavelength=NM)
        envi((200 + lamp[None]).astype("f4"), f"{name}_white", wavelength=NM)
        Image.fromarray(kinds.astype("u1")).save(f"{name}.png")
    return found


def both(labels, *targets):
    white = ["a_white.hdr", "b_white.hdr"]
    return from_scene(["a.hdr", "b.hdr"], labels, *targets, white=white, dark="dark.hdr")


def test_captures_train_and_map_together(truth, run, read_map):
    training = both(["a.png", "b.png"])
    expected = np.vstack([truth["a"][KINDS > 0], truth["b"][KINDS[:, ::-1] > 0]])
    assert_allclose(np.sort(training.X, axis=0), np.sort(expected, axis=0), atol=1e-6)
    assert len(set(training.groups)) == 8
    run(f"fit a.hdr b.hdr --labels a.png --labels b.png {REFERENCES} -o m.skhsi")
    run(f"predict m.skhsi a.hdr b.hdr {REFERENCES} -o maps")
    for name, kinds in (("a", KINDS), ("b", KINDS[:, ::-1])):
        assert_array_equal(read_map(f"maps/{name}_map.tif")[kinds > 0, 0], kinds[kinds > 0])
    assert "counts need --white" in run("predict m.skhsi a.hdr -o raw.tif", fails=True)
    assert "1 is 100%" in run("info a.hdr --white a_white.hdr")


@pytest.mark.parametrize("line", ["predict {} --plots a.png -o rows.csv", "suggest {}"])
def test_a_note_on_the_references_is_given_once(truth, envi, run, caplog, line):
    run(f"fit a.hdr b.hdr --labels a.png --labels b.png {REFERENCES} -o m.skhsi")
    white = np.full((1, 16, len(NM)), 2200, "u2")
    white[:, :, -1] = 4095
    envi(white, "bright", wavelength=NM)
    run(line.format("m.skhsi a.hdr --white bright.hdr --dark dark.hdr"))
    assert caplog.text.count("is saturated") == 1


@pytest.mark.parametrize("mode", ["I;16", "P", "grey as RGB", "RGB", "RGBA"])
def test_a_mask_as_editors_save_it(truth, mode):
    colours = np.array([[0, 0, 0, 0], [255, 0, 0, 255], [0, 128, 255, 255]], "u1")
    if mode == "P":
        image = Image.fromarray(KINDS.astype("u1"))
        image.putpalette(colours[:, :3].tobytes())
    elif mode == "I;16":
        image = Image.fromarray(KINDS.astype("u2"))
    elif mode == "grey as RGB":
        image = Image.fromarray(KINDS.astype("u1")).convert("RGB")
    else:
        colours[0, :3] = 255 * (mode == "RGBA")  # What lies under a transparent pixel is no class.
        image = Image.fromarray(colours[KINDS][:, :, : len(mode)])
    image.save("mask.png")
    training = from_scene("a.hdr", "mask.png")
    painted = KINDS[KINDS > 0]
    if mode.startswith("RGB"):
        names = np.array(["", "#ff0000", "#0080ff"])[painted]
        assert [training.class_names[code] for code in training.y] == names.tolist()
    else:
        assert_array_equal(training.y, painted)
    if mode in ("P", "RGB", "RGBA"):
        assert training.class_colours[training.y[0]] == (255, 0, 0)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("form", ["xy.csv", "rows.csv", "p.geojson", "p.gpkg", "from_a_gis.shp"])
def test_plots_in_pixel_coordinates(truth, form):
    rows, columns, kinds = np.array([2, 8, 3, 9]), np.array([1, 14, 12, 2]), ["u", "u", "v", "v"]
    if form == "xy.csv":
        pd.DataFrame({"x": columns, "y": rows, "kind": kinds}).to_csv(form, index=False)
    elif form == "rows.csv":
        pd.DataFrame({"row": rows, "col": columns, "kind": kinds}).to_csv(form, index=False)
    else:
        sign = -1 if "gis" in form else 1
        boxes = shapely.box(columns, sign * rows, columns + 1, sign * (rows + 1))
        gpd.GeoDataFrame({"kind": kinds}, geometry=boxes).to_file(form)
    training = from_scene("a.hdr", form, "kind", white="a_white.hdr", dark="dark.hdr")
    order = np.argsort(rows)
    assert_allclose(training.X, truth["a"][rows, columns][order], atol=1e-6)
    assert training.y.tolist() == np.array(kinds)[order].tolist()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_gis_places_plots_by_the_transform_and_a_table_by_pixels(truth, geotiff):
    geotiff(truth["a"], crs=None, transform=rasterio.Affine(1, 0, 0, 0, -1, 12))
    table = pd.DataFrame({"x": [1.5, 2.5], "y": [2.5, 3.5], "kind": ["u", "v"]})
    table.to_csv("p.csv", index=False)
    gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(table.x, table.y)).to_file("p.gpkg")
    assert from_scene("scene.tif", "p.csv", "kind").coordinates.tolist() == [[2, 1], [3, 2]]
    assert from_scene("scene.tif", "p.gpkg", "kind").coordinates.tolist() == [[8, 2], [9, 1]]


def test_plots_of_several_captures(truth):
    table = pd.DataFrame({"x": [2, 10, 3], "y": [2, 2, 8], "oil": [1.5, 2.5, 3.5]})
    table.assign(image=["a", "B.hdr", "b"]).to_csv("all.csv", index=False)
    table[:1].to_csv("a.csv", index=False)
    table[1:].to_csv("b.csv", index=False)
    expected = [truth["a"][2, 2], truth["b"][2, 10], truth["b"][8, 3]]
    for labels in ("all.csv", ["a.csv", "b.csv"]):
        training = both(labels, "oil")
        assert_allclose(training.X, expected, atol=1e-6)
        assert training.y["oil"].tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.hdr b.hdr --labels a.png", "once for each image"),
        ("a.hdr --labels a.png --labels b.png", "--labels is given 2 times for 1 image"),
        (f"a.hdr --labels a.png {REFERENCES}", "--white is given 2 times"),
        ("a.hdr b.hdr --labels p.csv -t kind", "needs a column named image"),
        ("a.hdr --labels gps.geojson -t kind", "a.hdr has no CRS"),
        ("a.hdr --labels photo.png", "each colour of a mask is a class"),
        ("a.hdr --labels small.png", "differ in size"),
        ("a.hdr --labels cut.png", "damaged"),
        ("p.csv -t kind --white a_white.hdr", "--white does not apply to a table"),
    ],
)
def test_refusals(truth, run, line, message):
    Path("p.csv").write_text("x,y,kind\n1,1,u\n2,2,v\n")
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 16, 3), "u1")).save("photo.png")
    Image.fromarray(KINDS[:5].astype("u1")).save("small.png")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:45])
    points = [{"type": "Point", "coordinates": [8 + step, 9 + step]} for step in (0.01, 0.02)]
    features = [{"type": "Feature", "geometry": p, "properties": {"kind": "u"}} for p in points]
    Path("gps.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert message in run(f"fit {line} -o m.skhsi", fails=True)
