"""Scenes as they are delivered, through the ``skhsi`` command.

    python benchmarks/scenes.py PART ../shared/data/scenes [FOLDER]

maps: NEON's tiles, crowns and lidar, and EnMAP's tiles, to maps and a picture of them in FOLDER.
lidar: the accuracy on NEON's crowns with the lidar heights and without.
labels: Berlin's labels at 1 m on its 30 m grid, beside a count of all their pixels.
weights: the accuracy from a sample of the labelled pixels, beside that at all of them.
shift: how often a scene is said to differ from a training set that is its own, alike, or foreign.
"""

import logging
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import rasterio
from rasterio.merge import merge
from rasterio.windows import Window
from sklearn.dummy import DummyClassifier, DummyRegressor

import skhsi
from skhsi.campaigns import evaluate, from_scene, from_table
from skhsi.cli import main
from skhsi.datasets import load_indian_pines
from skhsi.io import open_layer, open_scene


def run(*parts: object) -> None:
    assert main([str(word) for part in parts for word in np.atleast_1d(part)]) == 0


def tiles(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.tif"))


def crowns(data: Path) -> list[object]:
    neon = data / "neon_mlbs"
    labels = ["--labels", neon / "crowns.shp", "--traits", neon / "trees.csv"]
    return [*tiles(neon), *labels, "--id", "indvdID", "--target", "taxonID"]


def maps(data: Path) -> None:
    neon, enmap = data / "neon_mlbs", data / "enmap_potsdam"
    beside = ["--wavelengths", neon / "wavelengths.txt", "--with", neon / "height"]
    run("fit", crowns(data), beside, "-o", "trees.skhsi")
    run("predict", "trees.skhsi", tiles(neon), beside, "-o", "trees")
    points = enmap / "labels" / "veg-cover-fraction_potsdam_point.gpkg"
    for name, labels in {
        "classes": [enmap / "labels" / "landcover.tif"],
        "cover": [points, "--target", "vegetation_fraction", "--bounds", "0:1"],
    }.items():
        run("fit", tiles(enmap), "--labels", labels, "-o", f"{name}.skhsi")
        run("predict", f"{name}.skhsi", tiles(enmap), "-o", name)
    picture()


def picture() -> None:
    figure, axes = plt.subplots(3, figsize=(11, 17), layout="constrained")
    trees = [rasterio.open(path).read(1) for path in sorted(Path("trees").glob("*_map.tif"))]
    framed = [np.pad(tree.astype(float), 1, constant_values=np.nan) for tree in trees]
    framed += [framed[0] * np.nan] * (-len(framed) % 10)
    axes[0].imshow(np.block([framed[i : i + 10] for i in range(0, len(framed), 10)]), cmap="tab20")
    for ax, name, colours in zip(axes[1:], ("classes", "cover"), ("tab10", "YlGn"), strict=True):
        paths = sorted(Path(name).glob("*_map.tif"))
        values = np.ma.masked_invalid(merge(paths, masked=True)[0][0])
        print(f"{name}: {values.count():,} pixels from {values.min():.4g} to {values.max():.4g}")
        figure.colorbar(ax.imshow(values, cmap=colours, interpolation="nearest"))
    figure.savefig("maps.png", dpi=80)


def lidar(data: Path) -> None:
    for beside in ([], ["--with", data / "neon_mlbs" / "height"]):
        run("evaluate", crowns(data), beside, "--max-samples", 1500)


def labels(data: Path) -> None:
    fine, coarse = (data / "berlin" / f"landcover_{end}.tif" for end in ("polygon_1m", "map_l3"))
    with rasterio.open(fine) as file:
        cells = file.read(1).reshape(400, 30, 220, 30)
    cover = np.array([(cells == label).mean(axis=(1, 3)) for label in range(1, 7)])
    with open_scene(coarse) as scene, open_layer(fine, scene) as layer:
        ours = np.nan_to_num(layer.labels(Window(0, 0, 220, 400))).astype(int)
    for name, found in (("the centre's class", cells[:, 15, :, 15]), ("skhsi", ours)):
        own = np.take_along_axis(cover, np.maximum(found, 1)[None] - 1, 0)[0][found > 0]
        print(
            f"{name}: {len(own):,} labels; {np.mean(own < 0.5):.1%} cover under half their pixel; "
            f"{np.mean(own < cover.max(axis=0)[found > 0]):.1%} are not its commonest class"
        )


def weights(data: Path) -> None:
    """Each fold's model is scored again at all labelled pixels of its plots."""
    neon = data / "neon_mlbs"
    join = {"traits": neon / "trees.csv", "id": "indvdID"}
    every, some = (
        from_scene(tiles(neon), neon / "crowns.shp", "taxonID", **join, max_samples=most)
        for most in (50_000, 1000)
    )
    result = evaluate(some)
    tested = result.predictions
    fold_of, right = dict(zip(tested["id"], tested["fold"], strict=True)), []
    folds = np.array([fold_of.get(name, 1 + i % 5) for i, name in enumerate(every.ids)])
    for fold in range(1, 6):
        model = some.take(tested.index[tested["fold"] != fold].to_numpy()).fit()
        right += list(model.predict(every.X[folds == fold]) == every.y[folds == fold])
    print(
        f"unweighted {np.mean(tested['measured'] == tested['predicted']):.1%}, weighted "
        f"{result.report.overall:.1%}, at all {len(right):,} pixels {np.mean(right):.1%}"
    )


def shift(data: Path) -> None:
    logging.getLogger("skhsi").setLevel(logging.ERROR)
    neon, enmap, berlin = (data / name for name in ("neon_mlbs", "enmap_potsdam", "berlin"))
    join, known = {"traits": neon / "trees.csv", "id": "indvdID"}, enmap / "labels"

    def rate(training, scenes) -> np.ndarray:
        model = training.fit(DummyRegressor() if training.has_traits else DummyClassifier())
        reports = skhsi.predict_images(model, scenes, "shift")
        return np.array([sum(report.shifted for report in reports), len(reports)])

    for name, scenes, labels, options in (
        ("EnMAP, label image", tiles(enmap), [known / "landcover.tif"], {}),
        ("EnMAP, 57 points", tiles(enmap), [known / "landcover_potsdam_point.gpkg", "level_2"], {}),
        ("EnMAP, cover", tiles(enmap), [next(known.glob("veg*")), "vegetation_fraction"], {}),
        ("NEON, crowns", tiles(neon), [neon / "crowns.shp", "taxonID"], join),
    ):
        own = rate(from_scene(scenes, *labels, **options), scenes)
        halves = [scenes[::2], scenes[1::2]]
        alike = sum(rate(from_scene(a, *labels, **options), b) for a, b in (halves, halves[::-1]))
        print(f"{name}: {own[0]} of {own[1]} own tiles, {alike[0]} of {alike[1]} held out")
    library = from_table(
        berlin / "library_berlin.sli", "level_2", traits=berlin / "library_berlin.csv",
        id="spectra names", like=tiles(enmap)[0],
    )  # fmt: skip
    print("Berlin's library: {} of {} EnMAP tiles".format(*rate(library, tiles(enmap))))
    pines, place = load_indian_pines(), rasterio.Affine(20, 0, 5e5, 0, -20, 4.48e6)
    cube = pines.cube.transpose(2, 0, 1)
    gains = 1 + 0.02 * np.random.default_rng(0).normal(size=(200, 1, 1))
    for name, planes in (("own", cube), ("gains", cube * gains), ("truth", pines.labels[None])):
        size = (145, 145, len(planes))
        with rasterio.open(
            f"{name}.tif", "w", "GTiff", *size, "EPSG:32616", place, "uint16"
        ) as file:
            file.write(planes.astype("u2"))
    for most in (100, 3000):
        training = from_scene("own.tif", "truth.tif", max_samples=most)
        own, other = (bool(rate(training, [f"{name}.tif"])[0]) for name in ("own", "gains"))
        print(f"Indian Pines, {most} pixels: own {own}, with gains that are off by 2% {other}")


if __name__ == "__main__":
    part, scenes = sys.argv[1], Path(sys.argv[2]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir([*sys.argv[3:], scratch][0]):
        {own.__name__: own for own in (maps, lidar, labels, weights, shift)}[part](scenes)
