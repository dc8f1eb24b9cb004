"""Time this checkout beside the first release, on one thread.

Get that with ``git worktree add ../first 48f1b39``, and pass its folder.
"""

import argparse
import json
import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from timing import timed
from trait_tables import soil_pixels, soils

import skhsi
from skhsi.datasets import load_indian_pines


def predictions() -> dict[str, float]:
    """Microseconds for a float32 pixel of 200 bands."""
    X, Y = soils(200)
    gp, pixels = skhsi.MultitaskGPRegressor().fit(X, Y), soil_pixels(X, 30_000)
    calls = {"mean": gp.predict, "mean and deviation": partial(gp.predict, return_std=True)}
    seconds = {
        name: timed(partial(call, pixels), 7)[0] / len(pixels) for name, call in calls.items()
    }
    scene = load_indian_pines()
    pixels, y = scene.cube.reshape(-1, 200).astype(np.float32), scene.labels.ravel()
    for n in 300, 1800:
        rows = np.random.default_rng(0).choice(np.flatnonzero(y), n, replace=False)
        model = skhsi.LpMKLClassifier(random_state=0).fit(pixels[rows], y[rows])
        taken = timed(partial(model.predict_proba, pixels), 3)[0]
        seconds[f"probabilities, {n} samples"] = taken / len(pixels)
    return {name: 1e6 * value for name, value in seconds.items()}


def mixtures(n: int, n_traits: int) -> tuple[np.ndarray, np.ndarray]:
    """Spectra of eight absorbers, and traits that follow them with partly shared errors."""
    normal = np.random.default_rng(0).normal
    amounts, absorbers = normal(size=(n, 8)), gaussian_filter1d(normal(size=(8, 200)), 6)
    X = 0.5 + 0.1 * amounts @ absorbers + normal(0, 0.004, (n, 200))
    causes = np.column_stack([amounts, np.tanh(amounts[:, 0] * amounts[:, 1]), normal(size=(n, 2))])
    return X, causes @ normal(0, 0.3, (11, n_traits)) + normal(0, 0.2, (n, n_traits))


def fits() -> dict[str, float]:
    """Seconds for a fit. The first release takes minutes for some."""
    fit = skhsi.MultitaskGPRegressor(random_state=0).fit
    sizes = (200, 10), (40, 50), (1000, 5)
    return {f"{M} traits, {n} samples": timed(partial(fit, *mixtures(n, M)))[0] for n, M in sizes}


def measured_in(checkout: Path, part: str) -> dict[str, float]:
    """A part's figures, from a process that imports that checkout's skhsi."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    environment = os.environ | threads | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, __file__, "--here", part]
    return json.loads(subprocess.check_output(command, env=environment))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (predictions, fits)}
    parser = argparse.ArgumentParser(description=__doc__)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("first", nargs="?", type=Path, help="a checkout of the first release")
    where.add_argument("--here", choices=list(parts), help="time one part of the installed skhsi")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.here:
        print(json.dumps(parts[options.here]()))
        sys.exit()
    for part in options.parts:
        print(f"## {parts[part].__doc__}")
        roots = options.first, Path(__file__).parents[1]
        # Short timings take turns, so that a busy moment does not fall on one side alone.
        turns = range(3 if part == "predictions" else 1)
        runs = [[measured_in(root, part) for root in roots] for _ in turns]
        for name in runs[0][0]:
            old, new = np.min([[side[name] for side in run] for run in runs], axis=0)
            print(f"{name}: {new:.2f}, first {old:.2f}, {old / new:.1f}×")
