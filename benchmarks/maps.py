"""The accuracy of maps, of rows for objects and of areas, on real scenes as they are delivered.

    python benchmarks/maps.py PART [PART ...] [--data ../shared/data] [--trials 5]

Each part prints one table of the manual's page on maps. Accuracies and shares are in percent.
"""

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
from matplotlib.figure import Figure
from PIL import Image
from rasterio.features import rasterize
from rasterio.warp import Resampling, reproject
from rasterio.windows import Window
from shapely import box
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import accuracy_score, precision_score, r2_score, recall_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skhsi
from skhsi.campaigns import from_scene, from_table, suggest_points
from skhsi.datasets import load_indian_pines
from skhsi.io import open_layer, open_scene
from skhsi.metrics import accuracy_report

PLACE = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4e6)}
NEON, POTSDAM = Path("scenes/neon_mlbs"), Path("scenes/enmap_potsdam")
TRAITS = ["N", "C", "LMA", "water", "CN"]
AREA_DRAWS = 2000
PICTURE = Path(__file__).resolve().parents[1] / "doc" / "_static" / "few_labels.png"


def write(name, image):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    count, height, width = planes.shape
    profile = {"dtype": image.dtype, **PLACE}
    with rasterio.open(name, "w", "GTiff", width, height, count, **profile) as file:
        file.write(planes)
    return name


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def tiles_in(folder):
    return sorted(folder.glob("*.tif"))


def map_scores(model, truths, **options):
    """The accuracy and the mean confidence of maps. ``truths`` has each scene's classes, or 0.

    The classes are numbered as in the map.
    """
    reports = skhsi.predict_images(model, list(truths), "maps", progress=False, **options)
    pairs = zip(reports, truths.values(), strict=True)
    classes, confidence = np.hstack([read(report.path)[:, own != 0] for report, own in pairs])
    truth = np.concatenate([own[own != 0] for own in truths.values()])
    return {"accuracy": 100 * np.mean(classes == truth), "confidence": confidence.mean()}


# Indian Pines -----------------------------------------------------------------------------------


def draw_labels(labels, per_class, rng):
    """A label image with this many random pixels of each class, but never over half of it."""
    train = np.zeros(labels.shape, "u1")
    for label in np.unique(labels[labels > 0]):
        own = rng.permutation(np.flatnonzero(labels == label))
        train.flat[own[: min(per_class, len(own) // 2)]] = label
    return train


def write_pines():
    scene = load_indian_pines()
    write("scene.tif", scene.cube.astype("u2"))
    return scene


def fit_pines(train, spatial):
    labels = write("labels.tif", train.astype("u1"))
    return from_scene("scene.tif", labels, spatial=spatial or None).fit()


def with_and_without_space(case, train, test):
    for spatial in False, True:
        scores = map_scores(fit_pines(train, spatial), {"scene.tif": test})
        yield {"case": f"{case}, spatial={spatial}"} | scores


def few_labels(per_class, seeds):
    truth = write_pines().labels
    for seed in seeds:
        train = draw_labels(truth, per_class, np.random.default_rng(seed))
        yield from with_and_without_space(f"{per_class} a class", train, truth * (train == 0))


def five(data, seeds):
    """Indian Pines from five labels a class."""
    return few_labels(5, seeds)


def ten(data, seeds):
    """Indian Pines from ten labels a class."""
    return few_labels(10, seeds)


def splits(data, seeds):
    """Indian Pines on two published splits."""
    write_pines()
    images = np.load(data / "scenes" / "indian_pines_splits.npz")
    for name in "hong", "dase":
        yield from with_and_without_space(name, images[f"{name}_train"], images[f"{name}_test"])


def picture(data, seeds):
    """Draw the README's maps, from the first draw of ten labels a class."""
    truth = write_pines().labels
    train = draw_labels(truth, 10, np.random.default_rng(0))
    panels = {f"The truth, and {np.count_nonzero(train)} labels": truth}
    for title, spatial in ("Pixels alone", False), ("With --spatial", True):
        scores = map_scores(fit_pines(train, spatial), {"scene.tif": truth * (train == 0)})
        panels[f"{title}: {scores['accuracy']:.0f}% right"] = read("maps/scene_map.tif")[0]
    with rasterio.open("maps/scene_map.tif") as file:
        colours = np.array([(255,) * 4, *map(file.colormap(1).get, range(1, 17))], "u1")
    figure = Figure((9, 3.4), layout="constrained")
    for ax, (title, classes) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        ax.imshow(colours[classes], interpolation="nearest")
        ax.set(title=title, xticks=[], yticks=[])
    figure.axes[0].plot(*np.nonzero(train.T), "k.", markersize=2.5)
    figure.savefig("picture.png", dpi=110)
    Image.open("picture.png").convert("RGB").quantize(64).save(PICTURE, optimize=True)
    return []


def suggestions(data, seeds):
    """The errors after 40 more labels than five a class. The new labels are not scored."""
    scene = write_pines()
    known = write("known.tif", (scene.labels > 0).astype("u1"))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train = draw_labels(scene.labels, 5, rng)
        random = rng.choice(np.flatnonzero(scene.labels * (train == 0)), 40, replace=False)
        for spatial in False, True:
            model = fit_pines(train, spatial)
            points = suggest_points(model, "scene.tif", 40, mask=known, progress=False)
            suggested = np.ravel_multi_index((points["row"], points["column"]), train.shape)
            for name, pixels in ("random", random), ("suggested", suggested):
                more = train.copy()
                more.flat[pixels] = scene.labels.flat[pixels]
                truths = {"scene.tif": scene.labels * (more == 0)}
                accuracy = map_scores(fit_pines(more, spatial), truths)["accuracy"]
                yield {"case": f"{name}, spatial={spatial}", "errors": 100 - accuracy}


def areas(data, seeds):
    """How often the 95% intervals of a stratified sample hold the truth, for an SVM's map."""
    scene, rng = load_indian_pines(), np.random.default_rng(0)
    X, y = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
    X_train, _, y_train, _ = train_test_split(X, y, train_size=0.1, stratify=y, random_state=0)
    mapped = make_pipeline(StandardScaler(), SVC(C=100)).fit(X_train, y_train).predict(X)
    truths = {
        "area": np.unique(y, return_counts=True)[1],
        "producer's": recall_score(y, mapped, average=None),
        "user's": precision_score(y, mapped, average=None),
        "overall": accuracy_score(y, mapped),
    }
    bias = np.abs(np.unique(mapped, return_counts=True)[1] / truths["area"] - 1).max()
    print(f"The map is {truths['overall']:.1%} right, and its areas are off by up to {bias:.0%}.")
    for size in 25, 100:
        draws = [area_estimates(y, mapped, size, rng) for _ in range(AREA_DRAWS)]
        for (name, truth), *found in zip(truths.items(), *draws, strict=True):
            value, error, low, high = np.stack(found, axis=1)
            held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
            plain = np.abs(value - truth) <= 1.96 * error + 1e-9
            yield {
                "case": f"{size} a class, {name}",
                "held": 100 * held.mean(),
                "held, worst class": 100 * held.mean(axis=0).min(),
                "± 1.96 SE": 100 * plain.mean(),
                "± 1.96 SE, worst class": 100 * plain.mean(axis=0).min(),
                "ratio of widths": np.mean(high - low) / np.mean(3.92 * error),
            }


def area_estimates(y, mapped, size, rng):
    """For each figure, rows of its estimate, standard error, lower limit and upper limit."""
    strata = {label: np.flatnonzero(mapped == label) for label in np.unique(mapped)}
    drawn = np.concatenate([rng.permutation(pixels)[:size] for pixels in strata.values()])
    sizes = {label: len(pixels) for label, pixels in strata.items()}
    report = accuracy_report(y[drawn], mapped[drawn], mapped_area=sizes)
    return [
        np.vstack([report.areas, report.area_errors, report.area_intervals.T]),
        np.vstack([report.producers, report.producers_errors, report.producers_intervals.T]),
        np.vstack([report.users, report.users_errors, report.users_intervals.T]),
        np.vstack([report.overall, report.overall_error, *report.overall_interval]),
    ]


# Tiles that were not trained on -----------------------------------------------------------------


def potsdam(data, seeds):
    """Land cover from EnMAP. Each third of the tiles is held out in turn."""
    tiles, reference = tiles_in(data / POTSDAM), data / POTSDAM / "labels" / "landcover.tif"
    for first in range(3)[seeds.start : seeds.stop]:
        truths = {}
        for tile in tiles[first::3]:
            with rasterio.open(tile) as image, rasterio.open(reference) as fine:
                labels = np.zeros(image.shape, "u1")
                grid = {"dst_transform": image.transform, "dst_crs": image.crs}
                reproject(rasterio.band(fine, 1), labels, resampling=Resampling.mode, **grid)
                truths[tile] = labels * (image.read_masks(1) > 0)
        others = [tile for tile in tiles if tile not in truths]
        for spatial in False, True:
            model = from_scene(others, reference, max_samples=1000, spatial=spatial or None).fit()
            yield {"case": f"spatial={spatial}"} | map_scores(model, truths)


def neon_splits(data, seeds):
    """Each third of the tiles in turn, with the crowns outside it and those inside."""
    trees = pd.read_csv(data / NEON / "trees.csv").drop_duplicates("indvdID")
    crowns = gpd.read_file(data / NEON / "crowns.shp").merge(trees[["indvdID", "taxonID"]])
    # A vote and a true height both need a pixel's centre in the crown.
    crowns = crowns[list(map(bool, values_in(crowns, tiles_in(data / NEON))))]
    for first in range(3)[seeds.start : seeds.stop]:
        held_out, tested = tiles_in(data / NEON)[first::3], np.zeros(len(crowns), bool)
        for tile in held_out:
            with rasterio.open(tile) as file:
                tested |= crowns.centroid.within(box(*file.bounds))
        yield held_out, *(crowns[own].reset_index(drop=True) for own in (~tested, tested))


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


def crowns(data, seeds):
    """NEON's species: the pixels of held-out crowns, the crowns' rows, and a vote of the pixels."""
    options = {"wavelengths": np.loadtxt(data / NEON / "wavelengths.txt")}
    for held_out, train, test in neon_splits(data, seeds):
        for spatial in False, True:
            scenes = [open_scene(tile, **options) for tile in tiles_in(data / NEON)]
            model = from_scene(
                scenes, train, "taxonID", id="indvdID", spatial=spatial or None
            ).fit()
            rows = skhsi.predict_plots(model, held_out, test, progress=False, **options)
            maps = skhsi.predict_images(model, held_out, "maps", progress=False, **options)
            codes = values_in(test, [report.path for report in maps])
            votes = [model.classes_[np.bincount(own).argmax() - 1] for own in codes]
            truth = np.repeat(test["taxonID"], list(map(len, codes)))
            yield {
                "case": f"spatial={spatial}",
                "crowns": len(test),
                "pixels": 100 * np.mean(model.classes_[np.concatenate(codes) - 1] == truth),
                "vote": 100 * np.mean(votes == test["taxonID"]),
                "rows": 100 * np.mean(rows["class"] == test["taxonID"]),
                "rows' confidence": 100 * rows["confidence"].mean(),
            }


def heights(data, seeds):
    """A crown's mean lidar height in metres, from a model of single pixels and one of crowns."""
    options = {"wavelengths": np.loadtxt(data / NEON / "wavelengths.txt")}
    for held_out, train, test in neon_splits(data, seeds):
        others = [tile for tile in tiles_in(data / NEON) if tile not in held_out]
        lidar, held_out_lidar = (
            [data / NEON / "height" / tile.name for tile in own] for own in (others, held_out)
        )
        train["height"] = list(map(np.mean, values_in(train, lidar)))
        truth = list(map(np.mean, values_in(test, held_out_lidar)))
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
                "standard deviation": np.std(truth),
            }


# Scenes as they are delivered -------------------------------------------------------------------


def neon_species(data, scenes):
    """The training set of NEON's crowns, joined with their sheet."""
    plots, sheet = data / NEON / "crowns.shp", data / NEON / "trees.csv"
    return from_scene(scenes, plots, "taxonID", traits=sheet, id="indvdID")


def labels(data, seeds):
    """Berlin's labels at 1 m on its 30 m grid, beside a count of all their pixels."""
    folder = data / "scenes" / "berlin"
    fine, coarse = folder / "landcover_polygon_1m.tif", folder / "landcover_map_l3.tif"
    cells = read(fine).reshape(400, 30, 220, 30)
    cover = np.array([(cells == label).mean(axis=(1, 3)) for label in range(1, 7)])
    with open_scene(coarse) as scene, open_layer(fine, scene) as layer:
        ours = np.nan_to_num(layer.labels(Window(0, 0, 220, 400))).astype(int)
    for name, found in ("the centre's class", cells[:, 15, :, 15]), ("skhsi", ours):
        own = np.take_along_axis(cover, np.maximum(found, 1)[None] - 1, 0)[0][found > 0]
        wrong = np.mean(own < cover.max(axis=0)[found > 0])
        yield {"case": name, "labels": len(own), "not the commonest class": 100 * wrong}


def shift(data, seeds):
    """How many tiles are said to differ from a training set that is their own, alike or foreign."""

    def n_shifted(training, scenes):
        model = training.fit(DummyRegressor() if training.has_traits else DummyClassifier())
        reports = skhsi.predict_images(model, scenes, "maps", progress=False)
        return sum(report.shifted for report in reports)

    enmap, known = tiles_in(data / POTSDAM), data / POTSDAM / "labels"
    points, cover = known / "landcover_potsdam_point.gpkg", next(known.glob("veg*"))
    for name, tiles, training_set in (
        ("EnMAP, label image", enmap, lambda own: from_scene(own, known / "landcover.tif")),
        ("EnMAP, points", enmap, lambda own: from_scene(own, points, "level_2")),
        ("EnMAP, cover", enmap, lambda own: from_scene(own, cover, "vegetation_fraction")),
        ("NEON, crowns", tiles_in(data / NEON), lambda own: neon_species(data, own)),
    ):
        even, odd = tiles[::2], tiles[1::2]
        own = n_shifted(training_set(tiles), tiles)
        held_out = n_shifted(training_set(even), odd) + n_shifted(training_set(odd), even)
        yield {"case": name, "tiles": len(tiles), "own": own, "held out": held_out}

    library = data / "scenes" / "berlin" / "library_berlin.sli"
    join = {"traits": library.with_suffix(".csv"), "id": "spectra names"}
    training = from_table(library, "level_2", like=enmap[0], **join)
    yield {"case": "Berlin's library", "tiles": len(enmap), "foreign": n_shifted(training, enmap)}

    scene = load_indian_pines()
    gains = 1 + 0.02 * np.random.default_rng(0).normal(size=scene.cube.shape[2])
    own, other = write("own.tif", scene.cube), write("other.tif", (scene.cube * gains).astype("u2"))
    training = from_scene(own, write("truth.tif", scene.labels.astype("u1")), max_samples=100)
    counts = {"own": n_shifted(training, [own]), "foreign": n_shifted(training, [other])}
    yield {"case": "Indian Pines, gains off by 2%", "tiles": 1} | counts


def camera(data, seeds):
    """A Specim scan's reflectance beside its makers', who set negative values to zero."""
    folder = data / "scenes" / "camera"
    with rasterio.open(folder / "REFLECTANCE_CORE_XYZ_ROI_1.tif") as file:
        expected, bounds = file.read().transpose(1, 2, 0), file.bounds
    references = {kind: folder / f"{kind.upper()}REF_CORE_XYZ.tif" for kind in ("white", "dark")}
    with open_scene(folder / "CORE_XYZ.tif", **references) as scene:
        found = scene.read(scene.grid.window(bounds, "the capture"))
    difference = np.abs(found.clip(0) - expected).max()
    print(f"{expected.size:,} values differ by at most {difference:.1g}.")
    return []


def leaves(data, seeds):
    """R² of a model of 130 leaves at 1 nm, on the other 48 as a table and as a scene at 10 nm."""
    table = pd.read_csv(data / "ely_leaves.csv")
    fine, coarse = np.arange(500, 2401), np.arange(500, 2401, 10)
    response = np.exp(-4 * np.log(2) * ((fine[:, None] - coarse) / 10) ** 2)
    Path("scene.hdr").write_text(
        f"ENVI\nsamples = 8\nlines = 6\nbands = {len(coarse)}\ndata type = 2\nbyte order = 0\n"
        "interleave = bip\nreflectance scale factor = 10000\n"
        f"wavelength = {{{', '.join(map(str, coarse))}}}\n"
    )

    def mapped(model):
        report = skhsi.predict_image(model, "scene.hdr", "map.tif", progress=False)
        return read(report.path).reshape(len(TRAITS), 2, -1).transpose(1, 2, 0)

    def row(case, scores):
        return {"case": case} | dict(zip(TRAITS, scores, strict=True))

    for seed in seeds:
        shuffled = table.sample(frac=1, random_state=seed)
        truth, spectra = shuffled[TRAITS][:48].to_numpy(), shuffled.iloc[:48, -len(fine) :]
        shuffled[48:].to_csv("train.csv", index=False)
        model = from_table("train.csv", TRAITS).fit()
        percent = spectra.to_numpy() @ (response / response.sum(axis=0))
        predictions = {
            "table": model.predict(spectra.to_numpy()),
            "plain interpolation": model.predict([np.interp(fine, coarse, x) for x in percent]),
        }
        for name, noise in ("map", 0), ("noisy map", 0.2):
            noisy = percent + np.random.default_rng(seed).normal(0, noise, percent.shape)
            np.rint(100 * noisy).astype("<i2").tofile("scene.img")
            predictions[name], std = mapped(model)
            covered = np.abs(predictions[name] - truth) < 1.645 * std
            yield row(f"{name}, share within 1.645 std", covered.mean(axis=0))
        like_the_scene = from_table("train.csv", TRAITS, like="scene.hdr").fit()
        predictions["noisy map, fitted like it"] = mapped(like_the_scene)[0]
        for name, values in predictions.items():
            yield row(name, r2_score(truth, values, multioutput="raw_values"))


PARTS = (
    five, ten, splits, picture, suggestions, areas, potsdam, crowns, heights, labels, shift, camera,
    leaves,
)  # fmt: skip

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--first-trial", type=int, default=0)
    parser.add_argument("--trials", type=int, default=5, help="tiles are split at most three ways")
    arguments = parser.parse_args()
    folder = arguments.data.resolve()
    seeds = range(arguments.first_trial, arguments.first_trial + arguments.trials)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        print(f"## {parts[name].__doc__}")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            rows = list(parts[name](folder, seeds))
        if rows:
            means = pd.DataFrame(rows).groupby("case", sort=False).mean()
            print(means.to_string(float_format="{:.4g}".format, na_rep=""), flush=True)
