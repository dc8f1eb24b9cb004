"""Peak memory and time of ``skhsi predict`` on a 0.4 GB and a 4 GB scene of made-up leaves.

    python benchmarks/large_scene.py [--layout bsq|bil|bip|tiff] [--model pls|gp] [--gigabytes 4]
        [--beside CHECKOUT]

With --beside, a checkout of another release fits its own model and maps the same scenes.
The scenes go to a temporary folder and are deleted afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window

NM = np.arange(450, 2450, 10)
WIDTH = 2000
ROWS = 16
HERE = Path(__file__).resolve().parents[1]
FIT = """
import sys, numpy, skhsi
from sklearn.cross_decomposition import PLSRegression
benchmarks, kind, path = sys.argv[1:]
sys.path.append(benchmarks)
from large_scene import NM, leaves
estimator = skhsi.MultitaskGPRegressor(random_state=0) if kind == "gp" else PLSRegression(3)
model = skhsi.SpectralModel(estimator, wavelengths=NM)
skhsi.save(model.fit(*leaves(200, numpy.random.default_rng(1))), path)
"""


def leaves(n: int, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    """Reflectance from 0 to 1, and two traits that are the depths of two absorptions."""
    traits = pd.DataFrame(rng.uniform(1, 3, (n, 2)), columns=["N", "LMA"])
    dips = np.exp(-(((NM - np.array([[680], [1700]])) / 60) ** 2))
    X = rng.uniform(0.3, 0.4, (n, 1)) - 0.05 * traits.to_numpy() @ dips
    return X + rng.normal(0, 0.001, X.shape), traits


def write_scene(folder: Path, layout: str, height: int, rows: np.ndarray) -> Path:
    """Repeat ``rows``, of shape (ROWS, WIDTH, n_bands), down the scene."""
    planes, repeats = rows.transpose(2, 0, 1), height // ROWS
    if layout == "tiff":
        profile = {"crs": "EPSG:32616", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6)}
        profile |= {"dtype": "int16", "tiled": True, "bigtiff": "yes"}
        with rasterio.open(
            folder / "s.tif", "w", "GTiff", WIDTH, height, len(NM), **profile
        ) as out:
            out.descriptions, out.scales = [f"{value} nm" for value in NM], [1e-4] * len(NM)
            strip = np.tile(planes, (1, 256 // ROWS, 1))
            for top in range(0, height, 256):
                count = min(256, height - top)
                out.write(strip[:, :count], window=Window(0, top, WIDTH, count))
        return folder / "s.tif"
    with (folder / "s.img").open("wb") as file:
        for part in {"bsq": planes, "bil": [rows.transpose(0, 2, 1)], "bip": [rows]}[layout]:
            file.writelines([part.tobytes()] * repeats)
    (folder / "s.hdr").write_text(
        f"ENVI\nsamples = {WIDTH}\nlines = {height}\nbands = {len(NM)}\ndata type = 2\n"
        f"byte order = 0\ninterleave = {layout}\nreflectance scale factor = 10000\n"
        f"wavelength = {{{', '.join(map(str, NM))}}}\n"
    )
    return folder / "s.hdr"


def python(checkout: Path, program: str, *arguments: object) -> bytes:
    """Run a program on the skhsi of a checkout, with one thread for linear algebra."""
    settings = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.check_output(command, cwd=checkout, env=os.environ | settings)


def fit(folder: Path, kind: str, checkout: Path = HERE) -> Path:
    """A model file, fitted by that checkout."""
    path = folder / f"{'own' if checkout == HERE else 'other'}.skhsi"
    python(checkout, FIT, Path(__file__).resolve().parent, kind, path)
    return path


def measure(model: Path, scene: Path, jobs: int, checkout: Path = HERE) -> tuple[float, ...]:
    """Seconds on the clock, seconds of CPU, and peak resident megabytes."""
    # Linux carries a parent's peak over into a child's rusage, so the child reports its own.
    program = (
        "import logging, sys; from skhsi.cli import main; logging.disable();"
        "assert main(sys.argv[1:]) == 0;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [
        "predict",
        model,
        scene,
        "-o",
        model.with_suffix(".tif"),
        "-j",
        jobs,
        "--no-progress",
    ]
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    printed = python(checkout, program, *command)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
    return seconds, cpu, int(printed.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layout", default="bil", choices=["bsq", "bil", "bip", "tiff"])
    parser.add_argument("--model", default="pls", choices=["pls", "gp"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    rows = np.rint(1e4 * leaves(ROWS * WIDTH, rng)[0]).astype("<i2").reshape(ROWS, WIDTH, -1)
    tenth = int(np.ceil(options.gigabytes * 1e8 / rows.nbytes)) * ROWS
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checkouts = [HERE, *([options.beside.resolve()] if options.beside else [])]
        models = {checkout: fit(folder, options.model, checkout) for checkout in checkouts}
        print("      GB      pixels  seconds  CPU seconds  peak MB  checkout")
        for height in (ROWS, tenth, 10 * tenth):  # The first shows the cost of starting.
            scene = write_scene(folder, options.layout, height, rows)
            size, pixels = height / ROWS * rows.nbytes / 1e9, height * WIDTH
            for checkout, model in models.items():
                seconds, cpu, peak = measure(model, scene, options.jobs, checkout)
                figures = f"{size:8.2f} {pixels:11,} {seconds:8.1f} {cpu:12.1f} {peak:8.0f}"
                print(f"{figures}  {checkout}", flush=True)


if __name__ == "__main__":
    main()
