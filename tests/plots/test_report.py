from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from skhsi.campaigns import check_model, evaluate, from_scene, from_table
from skhsi.io import Bands, read_plots
from skhsi.plots import save_report

NM = np.arange(600, 1000, 40)
MARKUP = '<script>alert("$a^^b$")</script><img/src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def table(leaves):
    X, traits = leaves(40, NM)
    table = pd.DataFrame(X, columns=NM).assign(id=[f"{MARKUP}{row}" for row in range(40)])
    table[MARKUP] = traits.N * np.where(table.index == 35, 10, 1)
    table.assign(kind=np.where(traits.N > 2, MARKUP, "poor")).to_csv("t.csv", index=False)
    return table


@pytest.mark.parametrize("target", [MARKUP, "kind"])
def test_a_report_holds_all_that_it_shows_and_text_stays_text(run, table, target):
    run(f"evaluate t.csv -t {target} --folds 2 -o scores.csv --report report.html")
    page, scores = Page("report.html"), pd.read_csv("scores.csv").select_dtypes(float)
    assert not page.tags & {"script", "link", "iframe"}
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * (
        3 if target == MARKUP else 4
    )
    assert {MARKUP, "t.csv", *(f"{score:.4g}" for score in scores.values.flat)} <= set(page.texts)
    assert (f"{MARKUP}35" in page.texts) == (target == MARKUP)
    assert any(text.startswith("skhsi evaluate t.csv -t") for text in page.texts)


def test_a_report_says_what_the_run_left_out(run, table):
    table[["id", MARKUP]][1:].to_csv("lab.csv", index=False)
    table.drop(columns=MARKUP).to_csv("scans.csv", index=False)
    lone = f"In scans.csv but not in lab.csv (1): {MARKUP}0."
    samples = from_table("scans.csv", MARKUP, traits="lab.csv", id="id", max_samples=20)
    save_report(evaluate(samples, n_folds=2), "report.html")
    assert lone in Page("report.html").texts
    joined = "--traits lab.csv --id id --max-samples 20"
    run(f"evaluate scans.csv {joined} -t {MARKUP} --folds 2 --report report.html")
    page = Page("report.html")
    assert page.texts.count(lone) == 1
    assert "Left out 1 sample of scans.csv without a target value." in page.texts
    assert "script" not in page.tags


def test_any_model_is_reported_and_only_a_report_is_replaced(table):
    result = check_model(from_table(table[:20], MARKUP).fit(Ridge(1e-4)), "t.csv")
    Path("report.html").write_text("<!DOCTYPE html><p>Mine")
    with pytest.raises(ValueError, match="`overwrite=True`"):
        save_report(result, "report.html")
    save_report(result, "report.html", overwrite=True)
    save_report(result, "report.html")
    assert {"20 samples of its training set", f"{MARKUP}35"} <= set(Page("report.html").texts)


def test_a_report_lists_each_file_once_and_only_those_that_exist(table, geotiff):
    geotiff(table[NM].to_numpy().reshape(5, 8, -1))
    Path("p.csv").write_text(
        "x,y,N\n" + "".join(f"{500010 + 20 * i},4499990,{i}.5\n" for i in range(8))
    )
    samples = from_scene("scene.tif", read_plots("p.csv", crs=32616), "N")
    save_report(evaluate(samples, n_folds=2), "report.html")
    assert "scene.tif, p.csv" in Page("report.html").texts


def test_a_map_is_reported(run, table, geotiff):
    run(f"fit t.csv -t {MARKUP} -o m.skhsi")
    geotiff(table[NM].to_numpy().reshape(5, 8, -1), wavelengths=NM)
    run("predict m.skhsi scene.tif -t N -o map.tif")
    Path("p.csv").write_text("x,y,N\n500010,4499990,1.5\n500030,4499990,2.5\n")
    run("check map.tif --labels p.csv --crs 32616 -t N --report report.html")
    assert "the map map.tif at the plots of p.csv" in Page("report.html").texts


def test_the_report_of_a_map_of_classes_has_no_empty_section(run, table, geotiff):
    geotiff(table[NM].to_numpy().reshape(5, 8, -1), wavelengths=NM)
    run("fit t.csv -t kind -o m.skhsi")
    run("predict m.skhsi scene.tif -o map.tif")
    Path("p.csv").write_text("x,y,kind\n500010,4499990,poor\n500030,4499990,poor\n")
    run("check map.tif --labels p.csv --crs 32616 -t kind --report report.html")
    assert "</h2>\n<h2>" not in Path("report.html").read_text("utf-8")


def test_every_gap_in_the_bands_is_listed():
    wavelengths = np.r_[400:1301:10, 1450:1801:10].astype(float)
    good = ~np.isin(wavelengths, [420, 440, 500, 600, 700, 800, 900, 1800])
    assert Bands(good, wavelengths).describe_good() == (
        "400–410, 430, 450–490, 510–590, 610–690, 710–790, 810–890, 910–1300, 1450–1790 nm"
    )
