"""The page that shows the maps of a run, and their colours."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import Image
from scipy.spatial.distance import pdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import BayesianRidge

import skhsi

NM, PLACE = [500, 600, 700], rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)
CUBE = np.random.default_rng(0).uniform(0.1, 0.5, (10, 12, 3))
X = CUBE.reshape(-1, 3)


def pictures(page):
    found = re.findall(r"base64,([^\"]+)", page)
    return [np.array(Image.open(io.BytesIO(base64.b64decode(own))))[:, :, :3] for own in found]


def palette(path):
    with rasterio.open(path) as file:
        names = {int(key[6:]): name for key, name in file.tags(1).items() if "CLASS" in key}
        return {names[code]: file.colormap(1)[code][:3] for code in sorted(names)}


@pytest.mark.parametrize(("step", "is_mosaic"), [(12, True), (900, False)])
def test_many_tiles_get_one_page_and_one_summary(geotiff, run, caplog, step, is_mosaic):
    y = np.array(["plot10", "plot2", "<b>"])[X.argmax(axis=1)]
    model = skhsi.SpectralModel(LinearDiscriminantAnalysis(), wavelengths=NM, reflectance_scale=100)
    skhsi.save(model.fit(100 * X, y), "m.skhsi")
    shift = rasterio.Affine.translation
    tiles = [geotiff(CUBE, f"t{i}.tif", NM, transform=PLACE @ shift(step * i, 0)) for i in range(6)]
    run(f"predict m.skhsi {' '.join(tiles)} --scale 1 -o maps --report maps.html")
    converted, unlike = caplog.messages
    assert converted.endswith("Likewise for t1.tif, t2.tif, t3.tif and 2 more.")
    assert "a file beside each map" in unlike
    page = Path("maps.html").read_text("utf-8")
    assert ("side by side" not in page) == is_mosaic
    assert page.count("Converted the reflectance") == 1
    assert "<b>" not in page
    assert page.index("<td>plot2") < page.index("<td>plot10")
    classes, _, _ = pictures(page)
    colours = palette("maps/t0_map.tif")
    assert list(colours) == ["<b>", "plot2", "plot10"]
    areas = np.array([np.all(classes == colour, axis=2).sum() for colour in colours.values()])
    expected = np.array([np.sum(model.predict(100 * X) == name) for name in colours])
    assert areas / areas.sum() == pytest.approx(expected / len(X), abs=0.02)
    assert f'<td>plot2</td><td class="number">{6 * expected[1]}<' in page


def test_a_trait_is_shown_with_its_deviation(geotiff, run):
    model = skhsi.SpectralModel(BayesianRidge(), wavelengths=NM)
    skhsi.save(model.fit(X, pd.Series(X[:, 0], name="N")), "m.skhsi")
    line = f"predict m.skhsi {geotiff(CUBE, wavelengths=NM)} -o map.tif --report"
    assert "must end in .html" in run(f"{line} map.pdf", fails=True)
    assert not Path("map.tif").exists()
    run(f"{line} map.html")
    page = Path("map.html").read_text("utf-8")
    assert "Map of N" in page
    assert len(pictures(page)) == 3


@pytest.mark.parametrize("given", [None, {0: (9, 9, 9), 1: (9, 9, 9)}])
def test_thirty_classes_have_distinct_colours(geotiff, given):
    model = skhsi.SpectralModel(LinearDiscriminantAnalysis(), wavelengths=NM, class_colours=given)
    skhsi.predict_image(model.fit(X, np.arange(120) % 30), geotiff(CUBE, wavelengths=NM), "m.tif")
    colours = list(palette("m.tif").values())
    assert pdist([*colours, (255, 255, 255)]).min() > 35
    assert given is None or colours[0] == (9, 9, 9)


def test_the_legend_of_a_narrow_strip_shows_every_class(geotiff, run):
    model = skhsi.SpectralModel(LinearDiscriminantAnalysis(), wavelengths=NM)
    skhsi.save(model.fit(X, np.arange(120) % 30), "m.skhsi")
    run(f"predict m.skhsi {geotiff(X[None], wavelengths=NM)} -o m.tif --report m.html")
    picture = pictures(Path("m.html").read_text("utf-8"))[0]
    assert all(np.all(picture == colour, axis=2).any() for colour in palette("m.tif").values())
