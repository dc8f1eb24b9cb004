"""Files of points and polygons."""

import json
import zipfile
from pathlib import Path

import geopandas as gpd
import pytest

from skhsi.io import read_plots


@pytest.mark.parametrize(
    "ids",
    [["2021-03-04", "2021-03-05"], ["2021/03/04", "1203/11/02"], ["12:30:01", "01:02:03.50"]],
)
def test_identifiers_like_dates_stay_text(ids):
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [{"type": "Feature", "properties": {"id": id}, "geometry": point} for id in ids]
    Path("p.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert list(read_plots("p.geojson").column("id")) == ids


@pytest.mark.parametrize("folder", ["", "plots/", "my plots/2024/"])
def test_a_zipped_shapefile(folder):
    plots = gpd.GeoDataFrame({"id": ["a"]}, geometry=gpd.points_from_xy([1], [2]), crs=4326)
    plots.to_file("may.shp")
    parts = list(Path().glob("may.*"))
    with zipfile.ZipFile("p.zip", "w") as archive:
        for part in parts:
            archive.write(part, folder + part.name)
            archive.writestr(f"__MACOSX/{folder}._{part.name}", b"\0\5")
    assert read_plots("p.zip").geometry.geom_equals(plots.geometry).all()
    with zipfile.ZipFile("p.zip", "a") as archive:
        for part in parts:
            archive.write(part, f"other/june{part.suffix}")
    with pytest.raises(ValueError, match=r"layers may, june.*`layer`"):
        read_plots("p.zip")
    assert read_plots("p.zip", layer="june").geometry.crs == plots.crs


def test_the_centre_of_four_plots_is_a_plot():
    corners = "".join(f"p{x}{y},{500 + x},{900 + y}\n" for x in (0, 20) for y in (0, 20))
    Path("p.csv").write_text(f"id,x,y\n{corners}centre,510,910\n")
    assert len(read_plots("p.csv", crs=32616).geometry) == 5
