"""The whole way through the ``skhsi`` command, on real data.

    python benchmarks/table_to_map.py ../shared/data

Leaves: fit on 130 at 1 nm, then predict the other 48 from a table and from an int16 ENVI scene at
10 nm. Indian Pines: fit on a GeoTIFF and a random 20% of its labels, then map it.
"""

import io
import logging
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from sklearn.metrics import r2_score

import skhsi
from skhsi.campaigns import from_scene
from skhsi.cli import main
from skhsi.datasets import load_indian_pines

TRAITS = ["N", "C", "LMA", "water", "CN"]
FINE, COARSE = np.arange(500, 2401), np.arange(500, 2401, 10)
TRIALS = 5


def run(line: str) -> None:
    with redirect_stdout(io.StringIO()):
        assert main(line.split()) == 0


def read(path: str) -> np.ndarray:
    with rasterio.open(path) as dataset:
        return dataset.read()


def leaf_trial(leaves: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    leaves = leaves.sample(frac=1, random_state=seed)
    held_out = leaves[:48]
    leaves[48:].to_csv("train.csv", index=False)
    held_out.drop(columns=TRAITS).to_csv("new.csv", index=False)
    run(f"fit train.csv -t {' -t '.join(TRAITS)} -o m.skhsi")
    run("predict m.skhsi new.csv -o p.csv")
    predictions = {"table": pd.read_csv("p.csv")[TRAITS]}
    response = np.exp(-4 * np.log(2) * ((FINE[:, None] - COARSE) / 10) ** 2)
    percent = held_out.iloc[:, -len(FINE) :].to_numpy() @ (response / response.sum(axis=0))
    Path("scene.hdr").write_text(
        f"ENVI\nsamples = 8\nlines = 6\nbands = {len(COARSE)}\ndata type = 2\nbyte order = 0\n"
        "interleave = bip\nreflectance scale factor = 10000\n"
        f"wavelength = {{{', '.join(map(str, COARSE))}}}\n"
    )
    covered = {}
    for name, noise in (("map", 0), ("map, noise of 0.2%", 0.2)):
        noisy = percent + np.random.default_rng(seed).normal(0, noise, percent.shape)
        np.rint(100 * noisy).astype("<i2").tofile("scene.img")
        run("predict m.skhsi scene.hdr -o map.tif")
        predictions[name], std = read("map.tif").reshape(len(TRAITS), 2, -1).transpose(1, 2, 0)
        inside = np.abs(predictions[name] - held_out[TRAITS].to_numpy()) < 1.645 * std
        covered[f"{name}: within 1.645 std"] = inside.mean(axis=0)
    run(f"fit train.csv -t {' -t '.join(TRAITS)} --like scene.hdr -o like.skhsi")
    run("predict like.skhsi scene.hdr -o map.tif")
    predictions["that map, with --like"] = read("map.tif")[::2].reshape(len(TRAITS), -1).T
    interpolated = [np.interp(FINE, COARSE, spectrum) for spectrum in percent]
    predictions["plain interpolation"] = skhsi.load("m.skhsi").predict(interpolated)
    return covered | {
        name: r2_score(held_out[TRAITS], values, multioutput="raw_values")
        for name, values in predictions.items()
    }


def leaves_report(leaves: pd.DataFrame) -> None:
    trials = [leaf_trial(leaves, seed) for seed in range(TRIALS)]
    scores = {name: np.array([trial[name] for trial in trials]) for name in trials[0]}
    rows = {name: values.mean(axis=0) for name, values in scores.items()}
    rows["largest |map - table|"] = np.abs(scores["map"] - scores["table"]).max(axis=0)
    print(f"R², mean of {TRIALS} splits\n{pd.DataFrame(rows, TRAITS).T.round(3)}")


def indian_pines_report() -> None:
    scene = load_indian_pines()
    cube, labels = scene.cube, scene.labels
    train = (labels > 0) & (np.random.default_rng(0).random(labels.shape) < 0.2)
    test = (labels > 0) & ~train
    for name, planes in (("scene", cube.transpose(2, 0, 1)), ("truth", (labels * train)[None])):
        with rasterio.open(f"{name}.tif", "w", "GTiff", 145, 145, len(planes), dtype="uint16") as f:
            f.write(planes.astype("uint16"))
    run("fit scene.tif --labels truth.tif -o m.skhsi")
    run("predict m.skhsi scene.tif -o map.tif")
    fields = from_scene("scene.tif", "truth.tif").groups
    direct = skhsi.LpMKLClassifier(random_state=0).fit(cube[train], labels[train], groups=fields)
    mapped, predicted = read("map.tif")[0][test], direct.predict(cube[test])
    print(
        f"Indian Pines, {test.sum():,} test pixels: the map is right for "
        f"{(mapped == labels[test]).mean():.1%}, the classifier on arrays for "
        f"{(predicted == labels[test]).mean():.1%}; they differ at {(mapped != predicted).sum()}."
    )


if __name__ == "__main__":
    logging.getLogger("skhsi").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    table = pd.read_csv(Path(sys.argv[1]) / "ely_leaves.csv")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        leaves_report(table)
        indian_pines_report()
