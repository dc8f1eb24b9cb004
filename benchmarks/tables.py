"""The defaults on all real tables, beside an expert's models, by the yardstick beside the checkout.

The first two splits are those that the defaults were developed on, and the other two are fresh.
"""

import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedShuffleSplit, cross_val_score
from timing import run
from trait_tables import DATA

import skhsi

sys.path.append(str(DATA.parent / "yardstick"))
import run as yardstick

SPLITS = {"development": (0, 1), "fresh": (4, 5)}
PICTURE = Path(__file__).parents[1] / "doc" / "_static" / "tables.png"


def scored(job: Callable, trials: tuple[int, ...]) -> pd.DataFrame:
    """A row for each table and case."""
    rows = []
    for path in sorted((DATA / "tables").glob("*.npz")):
        name, table = path.stem, dict(np.load(path))
        if ("labels" in table) == (job is yardstick.classes):
            for trial in trials:
                rng = np.random.default_rng([trial, zlib.crc32(name.encode())])
                rows += [{"table": name, **row} for row in job(name, table, rng)]
    return pd.DataFrame(rows).groupby(["table", "case"]).mean()


@cache
def reported(job: Callable) -> pd.DataFrame:
    """Print each set of splits' figures, and return each table's over all."""
    parts = [scored(job, trials) for trials in SPLITS.values()]
    for name, scores in zip(SPLITS, parts, strict=True):
        print(name, yardstick.summary(scores))
        print(yardstick.shown(scores.groupby("case").mean()).round(3).to_string(), flush=True)
    by_table = yardstick.shown(pd.concat(parts).groupby("table").mean())
    print(by_table.round(3).to_string(), flush=True)
    return by_table


def traits() -> None:
    """Traits"""
    reported(yardstick.traits)


def classes() -> None:
    """Classes"""
    reported(yardstick.classes)


def shift() -> None:
    """A site, season or instrument that was not trained on"""
    reported(yardstick.shift)


def picture() -> None:
    """Each table's lead over the expert, drawn into the manual"""
    errors, right = reported(yardstick.traits), reported(yardstick.classes)
    leads = {
        "Traits: % less RMSE\nthan tuned PLS and ridge": 100 * (1 - errors["/expert"]),
        "Classes: points more accuracy\nthan the better of PCA-LDA and SVM": 100
        * (right["skhsi"] - right[["lda", "svm"]].max(axis=1)),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 6.5), layout="constrained")
    for ax, (title, lead) in zip(axes, leads.items(), strict=True):
        lead = lead.sort_values()
        bars = ax.barh(lead.index, lead, color=np.where(lead < 0, "#d55e00", "#0072b2"))
        ax.bar_label(bars, fmt="%.1f", fontsize=7, padding=2)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_title(title, fontsize=11)
        ax.margins(x=0.14, y=0.01)
        ax.tick_params(axis="y", labelsize=8, length=0)
        ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PICTURE, dpi=110)


def equal_weights() -> None:
    """The classifier with the plain sum of its kernels"""
    with patch.object(skhsi, "LpMKLClassifier", partial(skhsi.LpMKLClassifier, p=np.inf)):
        for name, trials in SPLITS.items():
            print(name, yardstick.summary(scored(yardstick.classes, trials)), flush=True)


def lidar() -> None:
    """Houston's pixels at 15 labels a class, without and with the lidar as covariates"""
    table = np.load(DATA / "tables" / "pixels_houston.npz")
    y, spectra = table["labels"], pd.DataFrame(table["X"], columns=table["wavelengths"].astype(str))
    for X in spectra, spectra.join(pd.DataFrame(table["lidar"]).add_prefix("lidar_")):
        splits = StratifiedShuffleSplit(20, train_size=15 * len(set(y)), random_state=1)
        scores = cross_val_score(skhsi.LpMKLClassifier(), X, y, cv=splits)
        print(f"{X.shape[1]} columns: {scores.mean():.2%} ± {scores.std():.2%}")


def beside_peers(name: str, table: dict, rng: np.random.Generator) -> Iterator[dict]:
    groups, pool, test = yardstick.split(name, table, rng)
    X, train = table["X"].astype(float), pool[:150]
    Y = table["Y"][:, :4][:, (~np.isnan(table["Y"][train, :4])).sum(0) >= 12]
    if len(train) < 50 or not Y.size:
        return
    gp = skhsi.MultitaskGPRegressor(random_state=0)
    ours = gp.fit(X[train], Y[train], groups=yardstick.usable(groups[train])).predict(X[test])
    for y, predicted in zip(Y.T, ours.T, strict=True):
        seen, known = train[~np.isnan(y[train])], ~np.isnan(y[test])
        if known.sum() >= 8:
            error = partial(yardstick.rmse, y[test][known])
            theirs = {
                key: np.ravel(peer.fit(X[seen], y[seen]).predict(X[test][known]))
                for key, peer in other_peers().items()
            }
            ratios = {key: error(predicted[known]) / error(own) for key, own in theirs.items()}
            yield {"case": "150", **ratios}


def other_peers() -> dict:
    """Both are in the peers group."""
    from aom_nirs.ridge import AOMRidgeRegressor
    from cubist import Cubist

    folds = KFold(5, shuffle=True, random_state=0)
    return {
        "Cubist": Cubist(n_committees=10, random_state=0),
        "AOM-Ridge": AOMRidgeRegressor(selection="global", operator_bank="compact", cv=folds),
    }


def peers() -> None:
    """RMSE over that of Cubist and of AOM-Ridge, with up to 150 samples, on a fresh split"""
    ratios = scored(beside_peers, SPLITS["fresh"][:1])
    print(np.exp(np.log(ratios).mean()), (ratios < 1).mean(), ratios.max(), len(ratios), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run(__doc__, traits, classes, shift, picture, equal_weights, lidar, peers)
