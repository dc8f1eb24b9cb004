"""The real tables of spectra and traits, and the splits that the trait benchmarks share."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
TRAITS = {
    "ely_leaves": ["N", "C", "LMA", "water", "CN"],
    "nirsoil": ["Nt", "Ciso", "CEC"],
    "diesel_swri": ["BP50", "CN", "D4052", "FLASH", "FREEZE", "TOTAL", "VISC"],
}
N_TRAIN = 100
MOST_TEST = 200


@cache
def load(table: str) -> tuple[np.ndarray, np.ndarray]:
    """A table's spectra, of shape (n, n_bands), and traits, of shape (n, n_traits)."""
    frame = pd.read_csv(DATA / f"{table}.csv")
    return frame.filter(regex=r"^(Wave_)?\d+$").to_numpy(), frame[TRAITS[table]].to_numpy()


@dataclass
class Split:
    """Training samples, few of them labelled for the trait in column ``task``, and test samples."""

    X: np.ndarray
    Y: np.ndarray
    X_test: np.ndarray
    Y_known: np.ndarray  # The test samples' other traits; NaN in column `task`.
    truth: np.ndarray
    task: int

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.Y[:, self.task])


def split(X: np.ndarray, Y: np.ndarray, task: int, n_labels: int, seed: int) -> Split:
    """Draw training and test samples from those with the trait; no spectrum is on both sides."""
    rows = np.random.default_rng([seed, task]).permutation(np.flatnonzero(~np.isnan(Y[:, task])))
    train, rest = rows[:N_TRAIN], rows[N_TRAIN:]
    seen = {x.tobytes() for x in X[train]}
    test = [row for row in rest if X[row].tobytes() not in seen][:MOST_TEST]
    Y_train, Y_known = Y[train], Y[test]
    Y_train[n_labels:, task] = Y_known[:, task] = np.nan
    return Split(X[train], Y_train, X[test], Y_known, Y[test, task], task)


def soils(n: int) -> tuple[np.ndarray, np.ndarray]:
    """200 bands and two traits of n soils, for timings."""
    X, Y = load("nirsoil")
    rows = np.flatnonzero(~np.isnan(Y[:, :2]).any(axis=1))[:n]
    return X[rows][:, np.linspace(0, 699, 200).astype(int)], Y[rows, :2]


def soil_pixels(X: np.ndarray, n: int) -> np.ndarray:
    """n of these spectra in single precision, each a little brighter or darker."""
    rng = np.random.default_rng(0)
    return (X[rng.integers(len(X), size=n)] * rng.normal(1, 0.01, (n, 1))).astype(np.float32)
