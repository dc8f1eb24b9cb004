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
from scipy.stats import chi2
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM
from timing import run
from trait_tables import DATA

import skhsi
from skhsi._views.prior import TermPrior
from skhsi._views.terms import term_prior

sys.path.append(str(DATA.parent / "yardstick"))
import run as yardstick

SPLITS = {"development": (0, 1), "fresh": (4, 5)}
PICTURE = Path(__file__).parents[1] / "doc" / "_static" / "tables.png"


def scored(job: Callable, trials: tuple[int, ...]) -> pd.DataFrame:
    """A row for each table and case."""
    rows = []
    for path in sorted((DATA / "tables").glob("*.npz")):
        name, table = path.stem, dict(np.load(path))
        if ("labels" in table) == (job in (yardstick.classes, yardstick.unknown)):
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


def prior_weights() -> None:
    """The classifier with its kernels' variances held in the proportions of their prior"""

    def proportions_only(terms: list) -> TermPrior:
        mean, root = term_prior(terms)
        common = np.tile(root[:-1].mean(axis=0), (len(terms), 1))
        return TermPrior(mean, np.vstack([common, root[-1]]))

    with patch("skhsi._mkl.squared.term_prior", proportions_only):
        for name, trials in SPLITS.items():
            print(name, yardstick.summary(scored(yardstick.classes, trials)), flush=True)


def unknown() -> None:
    """A class that was left out of training"""
    reported(yardstick.unknown)


def simca_distance(train: np.ndarray, X: np.ndarray, n_components: int) -> np.ndarray:
    """Data-driven SIMCA (Pomerantsev and Rodionova 2014), over its limit for 5% false alarms."""
    pca = PCA(n_components, whiten=True, svd_solver="full").fit(train)

    def distances(rows: np.ndarray) -> np.ndarray:
        scores = pca.transform(rows)
        residuals = rows - pca.inverse_transform(scores)
        return np.array([np.sum(scores**2, axis=1), np.sum(residuals**2, axis=1)])

    mean, variance = distances(train).mean(axis=1), distances(train).var(axis=1)
    freedom = np.maximum(np.round(2 * mean**2 / variance), 1)
    return (freedom / mean) @ distances(X) / chi2.ppf(0.95, freedom.sum())


def authenticity() -> None:
    """Other purees caught after training on 150 strawberry purees, in 20 draws"""
    table = np.load(DATA / "tables" / "strawberry.npz")
    X, is_other, rows = table["X"].astype(float), table["labels"] != "Strawberry", []
    for seed in range(20):
        train = np.random.default_rng(seed).permutation(np.flatnonzero(~is_other))[:150]
        test = np.delete(np.arange(len(X)), train)
        detector = skhsi.SpectralNoveltyDetector().fit(X[train])
        excess = {"skhsi": -detector.decision_function(X[test])}
        for n in (5, 10, 20, 40):
            excess[f"SIMCA, {n} components"] = simca_distance(X[train], X[test], n) - 1
        for gamma in (0.1, 1, 10):
            svm = make_pipeline(StandardScaler(), OneClassSVM(nu=0.05, gamma=gamma / X.shape[1]))
            name = f"one-class SVM, gamma {gamma} / bands"
            excess[name] = -svm.fit(X[train]).decision_function(X[test])
        for name, own in excess.items():
            others, authentic = own[is_other[test]], own[~is_other[test]]
            at_5 = np.mean(others > np.quantile(authentic, 0.95))
            rows.append((name, at_5, np.mean(others > 0), np.mean(authentic > 0)))
    scores = pd.DataFrame(rows, columns=["model", "caught at 5%", "caught", "false alarms"])
    print(scores.groupby("model", sort=False).agg(["mean", "median"]).round(3).to_string())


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
    for_classes = equal_weights, prior_weights, unknown, authenticity, lidar
    run(__doc__, traits, classes, shift, picture, *for_classes, peers)
