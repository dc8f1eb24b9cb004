"""Maps from few labels, where to label next, and a row for each crown, all through files."""

import argparse
import logging
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from rasterio.features import rasterize
from shapely import box

import skhsi
from skhsi.campaigns import from_scene, suggest_points
from skhsi.datasets import load_indian_pines
from skhsi.io import open_scene

PLACE = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4e6)}


def write(name, image):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    count, height, width = planes.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=image.dtype, **PLACE
    ) as file:
        file.write(planes)
    return name


def few_labels(labels, each, rng):
    train = np.zeros(labels.shape, "u1")
    for label in np.unique(labels[labels > 0]):
        own = rng.permutation(np.flatnonzero(labels == label))
        train.flat[own[: min(each, len(own) // 2)]] = label
    return train


def mapped(train, test, spatial):
    """A model of scene.tif, and its accuracy and mean confidence at the test pixels."""
    model = from_scene("scene.tif", write("labels.tif", train.astype("u1")), spatial=spatial).fit()
    skhsi.predict_image(model, "scene.tif", "map.tif", progress=False)
    with rasterio.open("map.tif") as file:
        classes, confidence = file.read()[:, test > 0]
    return model, {
        "accuracy": 100 * np.mean(classes == test[test > 0]),
        "confidence": confidence.mean(),
    }


def pines(folder, seeds):
    scene = load_indian_pines()
    write("scene.tif", scene.cube)
    splits = np.load(folder / "indian_pines_splits.npz")
    cases = [(name, splits[f"{name}_train"], splits[f"{name}_test"]) for name in ("hong", "dase")]
    for each in 5, 10:
        for seed in seeds:
            train = few_labels(scene.labels, each, np.random.default_rng(seed))
            cases.append((f"{each} a class", train, scene.labels * (train == 0)))
    for name, train, test in cases:
        for spatial in None, True:
            yield {"case": f"{name}, spatial={spatial}"} | mapped(train, test, spatial)[1]


def suggestions(folder, seeds):
    """40 more labels, among the pixels whose class is known. The new labels are not scored."""
    scene = load_indian_pines()
    write("scene.tif", scene.cube)
    known = write("known.tif", (scene.labels > 0).astype("u1"))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train = few_labels(scene.labels, 5, rng)
        random = rng.choice(np.flatnonzero(scene.labels * (train == 0)), 40, replace=False)
        for spatial in None, True:
            model = mapped(train, scene.labels * (train == 0), spatial)[0]
            points = suggest_points(model, "scene.tif", 40, mask=known, progress=False)
            suggested = np.ravel_multi_index((points["row"], points["column"]), train.shape)
            for name, pixels in ("random", random), ("suggested", suggested):
                more = train.copy()
                more.flat[pixels] = scene.labels.flat[pixels]
                scores = mapped(more, scene.labels * (more == 0), spatial)[1]
                yield {"case": f"{name}, spatial={spatial}", "errors": 100 - scores["accuracy"]}


def neon_splits(folder, seeds):
    """Each third of the tiles in turn is held out, with the crowns whose centres lie in it."""
    trees = pd.read_csv(folder / "trees.csv").drop_duplicates("indvdID")[["indvdID", "taxonID"]]
    crowns = gpd.read_file(folder / "crowns.shp").merge(trees, on="indvdID")
    tiles = sorted(folder.glob("MLBS_*.tif"))
    for first in seeds[:3]:
        tested = np.zeros(len(crowns), bool)
        for tile in tiles[first::3]:
            with rasterio.open(tile) as file:
                tested |= crowns.centroid.within(box(*file.bounds))
        yield tiles, tiles[first::3], crowns[~tested], crowns[tested].reset_index(drop=True)


def values_in(crowns, paths):
    """For each crown, the values of the first band at the pixels whose centres it holds."""
    found = [[] for _ in range(len(crowns))]
    for path in paths:
        with rasterio.open(path) as file:
            values = file.read(1, masked=True)
            for row, shape in crowns.geometry[crowns.intersects(box(*file.bounds))].items():
                inside = rasterize([shape], file.shape, transform=file.transform) > 0
                found[row] += values[inside].compressed().tolist()
    return found


def crowns(folder, seeds):
    folder = folder / "neon_mlbs"
    options = {"wavelengths": np.loadtxt(folder / "wavelengths.txt")}
    for tiles, held_out, train, test in neon_splits(folder, seeds):
        scenes = [open_scene(tile, **options) for tile in tiles]
        model = from_scene(scenes, train, "taxonID", id="indvdID").fit()
        rows = skhsi.predict_plots(model, held_out, test, progress=False, **options)
        maps = skhsi.predict_images(model, held_out, "maps", progress=False, **options)
        codes = values_in(test, [report.path for report in maps])
        votes = [model.classes_[np.bincount(own).argmax() - 1] for own in codes]
        right = {"rows": rows["class"] == test["taxonID"], "vote": votes == test["taxonID"]}
        scores = {name: 100 * own.mean() for name, own in right.items()}
        yield {
            "case": "crowns",
            "n": len(test),
            **scores,
            "confidence": 100 * rows["confidence"].mean(),
        }


def heights(folder, seeds):
    """A crown's mean lidar height, from a model of single pixels and from one of crowns."""
    folder = folder / "neon_mlbs"
    options = {"wavelengths": np.loadtxt(folder / "wavelengths.txt")}
    for tiles, held_out, train, test in neon_splits(folder, seeds):
        others = [tile for tile in tiles if tile not in held_out]
        lidar = [folder / "height" / tile.name for tile in others]
        train = train.reset_index(drop=True)
        train["height"] = [np.mean(own) for own in values_in(train, lidar)]
        truth = [
            np.mean(own) for own in values_in(test, [folder / "height" / t.name for t in held_out])
        ]
        for name, labels in ("pixels", lidar), ("crowns", train):
            scenes = [open_scene(tile, **options) for tile in others]
            model = from_scene(scenes, labels, "height", classes=False, max_samples=1000).fit()
            rows = skhsi.predict_plots(model, held_out, test, progress=False, **options)
            lower, upper = rows["height_lower"], rows["height_upper"]
            yield {
                "case": f"trained on {name}",
                "coverage": 100 * np.mean((lower <= truth) & (truth <= upper)),
                "half width": np.mean(upper - lower) / 2,
                "RMSE": np.sqrt(np.mean((rows["height"] - truth) ** 2)),
            }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pines, suggestions, crowns, heights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("scenes", type=Path, help="the folder of the real scenes")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    arguments = parser.parse_args()
    scenes = arguments.scenes.resolve()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        results = pd.DataFrame(parts[arguments.part](scenes, arguments.seeds))
    print(results.groupby("case", sort=False).mean().round(1).to_string())
