"""Chosen samples and chosen bands, beside the usual choices, on a folder of tables of traits.

Each ``.npz`` file holds ``X`` and ``Y``, and perhaps ``groups`` and ``domain``. A split holds out a
third of the groups. The figures are ratios of the default regressor's RMSE on those.
"""

import argparse
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from skhsi import BandGroupSelector, MultitaskGPRegressor
from skhsi.model_selection import select_samples

N_SAMPLES, MOST_CANDIDATES, N_RANDOM = 25, 300, 2
N_GROUPS, N_TRAIN = 12, 100
N_TRAITS, MOST_TEST = 3, 300


class Split(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    pool: np.ndarray
    test: np.ndarray

    def log_error(self, train: np.ndarray, features: np.ndarray) -> float:
        """The logarithm of the RMSE, as a mean over the traits."""
        gp = MultitaskGPRegressor(random_state=0).fit(features[train], self.Y[train])
        errors = gp.predict(features[self.test]) - self.Y[self.test]
        return np.nanmean(np.log(np.nanmean(errors**2, axis=0))) / 2


def splits(folder: Path, seeds: list[int]) -> Iterator[tuple[str, Split]]:
    for path in sorted(folder.glob("*.npz")):
        table = np.load(path)
        if "Y" not in table:
            continue
        X, Y = table["X"].astype(float), table["Y"][:, :N_TRAITS]
        rows = np.flatnonzero(~np.isnan(Y).all(axis=1))
        if path.stem == "corn" or "_idrc" in path.stem:  # The same samples on several instruments.
            rows = rows[table["domain"][rows] == table["domain"][0]]
        groups = np.unique(table.get("groups", np.arange(len(X))), return_inverse=True)[1]
        for seed in seeds:
            rng = np.random.default_rng([seed, zlib.crc32(path.stem.encode())])
            rank = rng.permutation(groups.max() + 1)[groups[rows]]
            tested = rank >= np.sort(rank)[len(rows) * 2 // 3]
            pool, test = rng.permutation(rows[~tested]), rng.permutation(rows[tested])
            yield path.stem, Split(X, Y, pool, test[:MOST_TEST])


def kennard_stone(X: np.ndarray, count: int) -> list[int]:
    """The two spectra furthest apart, and then each time the one furthest from all picks."""
    distance = squareform(pdist(X))
    picks = list(np.unravel_index(distance.argmax(), distance.shape))
    while len(picks) < count:
        picks.append(distance[picks].min(axis=0).argmax())
    return picks


def samples(split: Split) -> dict[str, float]:
    """The candidates are the samples that have all of the best measured traits."""
    counts = (~np.isnan(split.Y[split.pool])).sum(axis=0)
    split = split._replace(Y=split.Y[:, counts >= 0.8 * counts.max()])
    pool = split.pool[~np.isnan(split.Y[split.pool]).any(axis=1)][:MOST_CANDIDATES]
    if len(pool) < N_RANDOM * N_SAMPLES:
        return {}
    X, random = split.X, pool[: N_RANDOM * N_SAMPLES].reshape(N_RANDOM, -1)
    return {
        "chosen": split.log_error(pool[select_samples(X[pool], N_SAMPLES)], X),
        "random": np.mean([split.log_error(train, X) for train in random]),
        "Kennard-Stone": split.log_error(pool[kennard_stone(X[pool], N_SAMPLES)], X),
    }


def bands(split: Split) -> dict[str, float]:
    X, train = split.X, split.pool[:N_TRAIN]
    split = split._replace(Y=split.Y[:, (~np.isnan(split.Y[train])).sum(axis=0) >= 20])
    if X.shape[1] < 4 * N_GROUPS or not split.Y.size:
        return {}
    selector = BandGroupSelector(N_GROUPS, classes=False).fit(X[train], split.Y[train])
    equal = np.column_stack([run.mean(axis=1) for run in np.array_split(X, N_GROUPS, axis=1)])
    designs = {"chosen": selector.transform(X), "equal widths": equal, "all bands": X}
    return {name: split.log_error(train, features) for name, features in designs.items()}


def summary(log_errors: pd.DataFrame) -> pd.DataFrame:
    """The chosen design's RMSE over each other's. Every table counts once."""
    by_table = log_errors.groupby("table").mean().dropna()
    logs = by_table.rsub(by_table.pop("chosen"), axis=0)
    figures = {"tables": logs.count(), "won": (logs < 0).sum(), "worst": np.exp(logs.max())}
    return pd.DataFrame({"ratio": np.exp(logs.mean()), "standard error": logs.sem(), **figures})


if __name__ == "__main__":
    parts = {"samples": samples, "bands": bands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        cases = splits(options.folder, options.seeds)
        rows = [{"table": name, **parts[part](split)} for name, split in cases]
        print(f"## {part}\n{summary(pd.DataFrame(rows)).round(3).to_string()}", flush=True)
