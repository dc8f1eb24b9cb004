"""The speed of the jobs on tables, each beside a peer in the same run. The data are made up.

    python benchmarks/speed_tables.py [--parts reading memory one_row steps commands]

Times are seconds of processor time, the least of some repeats.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from scipy.spatial.distance import cdist
from sklearn.cluster import FeatureAgglomeration
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale
from timing import run

import skhsi
from skhsi.io import read_table
from skhsi.model_selection import select_samples
from skhsi.preprocessing import SNV, SavitzkyGolay


def seconds(work: Callable, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def report(job: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{job:<42}{ours:9.4f} s  {ours / theirs:6.2f} of {peer} ({theirs:.4f} s)", flush=True)


def samples(n_samples: int, n_bands: int, seed: int = 0) -> pd.DataFrame:
    """A table with identifiers, sites, two traits, and noisy mixtures of twelve absorptions."""
    rng, nm = np.random.default_rng(seed), np.linspace(500, 2400, n_bands).round()
    peaks = np.exp(-(((nm - np.linspace(500, 2400, 12)[:, None]) / 120) ** 2))
    amounts = rng.uniform(size=(n_samples, 12))
    X = 0.6 - 0.2 * amounts @ peaks + rng.normal(0, 1e-3, (n_samples, n_bands))
    traits = 1 + amounts[:, [2, 7]] ** 2 + rng.normal(0, 0.03, (n_samples, 2))
    columns = {"id": [f"leaf{seed}_{i}" for i in range(n_samples)]}
    columns |= {"site": rng.choice(list("abcd"), n_samples), "N": traits[:, 0], "LMA": traits[:, 1]}
    spectra = pd.DataFrame(X, columns=[f"{band:g}" for band in nm])
    return pd.concat([pd.DataFrame(columns).round(3), spectra.round(5)], axis=1)


def layouts() -> dict[str, pd.DataFrame]:
    """Tables that are each about 30 MB as CSV."""
    wide = samples(2000, 1901)
    long = samples(550, 1901).drop(columns=["site", "LMA"])
    long = long.melt(["id", "N"], var_name="wavelength", value_name="reflectance")
    return {
        "2,000 rows of 1,901 bands": wide,
        "36,000 rows of 100 bands": samples(36_000, 100),
        "1,901 bands down the rows": wide.set_index("id").iloc[:, 3:].T.reset_index(names="nm"),
        "long, a million rows": long.astype({"wavelength": int}),
    }


def reading() -> None:
    """Reading 30 MB"""
    for name, table in layouts().items():
        table.to_csv("t.csv", index=False)
        table.to_parquet("t.parquet")
        for path, peer in ("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet):
            ours, theirs = seconds(partial(read_table, path)), seconds(partial(peer, path))
            report(f"{name}, {path[2:]}", ours, "pandas", theirs)


def memory() -> None:
    """The growth of a fresh process's peak memory, over the spectra as float64"""
    program = """
import re, sys, pandas, skhsi.io
read = skhsi.io.read_table if sys.argv[1] == "skhsi" else getattr(pandas, "read_" + sys.argv[2])
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
read("small." + sys.argv[2])
before = peak()
read("t." + sys.argv[2])
print(peak() - before)
"""
    tables = layouts()
    for name in "2,000 rows of 1,901 bands", "long, a million rows":
        for stem, table in ("small", samples(5, 20)), ("t", tables[name]):
            table.to_csv(f"{stem}.csv", index=False)
            table.to_parquet(f"{stem}.parquet")
        size = read_table("t.csv").spectra.nbytes
        for kind in "csv", "parquet":
            ours, theirs = (
                int(subprocess.check_output([sys.executable, "-c", program, reader, kind])) / size
                for reader in ("skhsi", "pandas")
            )
            print(f"{name + ', ' + kind:<42}{ours:5.1f}; pandas {theirs:.1f}", flush=True)


def one_row() -> None:
    """Predicting one row of 1,901 bands, from a frame and from an array"""
    samples(100, 1901).to_csv("t.csv", index=False)
    table = pd.read_csv("t.csv")
    X, names = table.iloc[:, 4:].to_numpy(), table.columns[4:]
    frames = {
        "named columns": pd.DataFrame(X, columns=names),
        "numbers as labels": pd.DataFrame(X, columns=names.astype(float)),
        "from read_csv": table[names],  # It keeps each column apart, so pandas must gather them.
    }
    for kind, frame in frames.items():
        for model, y in (
            (skhsi.MultitaskGPRegressor(), table["N"]),
            (skhsi.LpMKLClassifier(), table["N"] > 1.3),
            (skhsi.SpectralModel(skhsi.MultitaskGPRegressor()), table["N"]),
        ):
            ours = seconds(partial(model.fit(frame, y).predict, frame[:1]), 50)
            theirs = seconds(partial(model.fit(X, y).predict, X[:1]), 50)
            report(f"{type(model).__name__}, {kind}", ours, "the array", theirs)


def kennard_stone(X: np.ndarray, count: int) -> None:
    """From the spectrum furthest from the mean, each time the one furthest from all picks."""
    nearest = cdist(X, X.mean(axis=0, keepdims=True))[:, 0]
    for _ in range(count):
        nearest = np.minimum(nearest, cdist(X, X[[nearest.argmax()]])[:, 0])


def steps() -> None:
    """Transformers, with their fit, and the choice of bands and of samples"""
    for n_samples, n_bands in (100, 200), (5000, 1901):
        table = samples(n_samples, n_bands)
        X, y = table.iloc[:, 4:].to_numpy(), table["N"].to_numpy()
        elimination = RFE(Ridge(1e-3), n_features_to_select=12, step=n_bands // 20)
        jobs = {
            "SNV": (partial(SNV().fit_transform, X), "scale", partial(scale, X, axis=1)),
            "SavitzkyGolay": (
                partial(SavitzkyGolay(11, 2, deriv=1).fit_transform, X),
                "savgol_filter",
                partial(savgol_filter, X, 11, 2, deriv=1),
            ),
            "BandGroupTransformer": (
                partial(skhsi.BandGroupTransformer(20).fit_transform, X),
                "FeatureAgglomeration",
                partial(FeatureAgglomeration(20).fit_transform, X),
            ),
            "BandGroupSelector": (
                partial(skhsi.BandGroupSelector(12).fit, X, y),
                "RFE with ridge",
                partial(elimination.fit, X, y),
            ),
            "select_samples": (
                partial(select_samples, X, 25),
                "Kennard-Stone",
                partial(kennard_stone, X, 25),
            ),
        }
        repeats = 5 if n_samples < 1000 else 1
        for name, (ours, peer, theirs) in jobs.items():
            job = f"{name}, {n_samples:,} by {n_bands:,}"
            report(job, seconds(ours, repeats), peer, seconds(theirs, repeats))


def child_seconds(*arguments: str) -> float:
    before = os.times()
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
    after = os.times()
    return after.children_user + after.children_system - sum(before[2:4])


def commands() -> None:
    """Whole commands on two traits, beside a script that reads the table and tunes PLS"""
    script = """
import pandas
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
table = pandas.read_csv("train.csv")
X, Y = table.iloc[:, 4:].to_numpy(), table[["N", "LMA"]].to_numpy()
for y in Y.T:
    GridSearchCV(PLSRegression(), {"n_components": range(1, 21)}).fit(X, y)
"""
    imports = min(child_seconds("-c", "import pandas, sklearn.cross_decomposition") for _ in "123")
    start = min(child_seconds("-m", "skhsi", "--help") for _ in "123")
    report("skhsi --help", start, "importing pandas and scikit-learn", imports)
    for n_samples, n_bands, n_new in (100, 200, 100), (400, 1901, 2000):
        samples(n_samples, n_bands).to_csv("train.csv", index=False)
        samples(n_new, n_bands, seed=1).to_csv("new.csv", index=False)
        peer = child_seconds("-c", script)
        print(f"{n_samples:,} samples of {n_bands:,} bands, and {n_new:,} new ones")
        for line in (
            "fit train.csv -t N -t LMA -o m.skhsi",
            "evaluate train.csv -t N -t LMA",
            "predict m.skhsi new.csv -o p.csv",
            "check m.skhsi new.csv",
        ):
            report(line, child_seconds("-m", "skhsi", *line.split()), "the script", peer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run(__doc__, reading, memory, one_row, steps, commands)
