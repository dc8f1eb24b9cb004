"""The classifier and the detector beside their peers, on Indian Pines and on tables of classes.

    python benchmarks/classes.py pines|paper|groups [--splits 5]
    python benchmarks/classes.py weights|labels|authenticity|lidar FOLDER

tables.py describes the folder, and measures accuracy, confidence, sets and unknown classes on it.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM
from tables import fitted, scored, split
from threadpoolctl import threadpool_limits

from skhsi import BandGroupSelector, BandGroupTransformer, LpMKLClassifier, SpectralNoveltyDetector
from skhsi._views.prior import TermPrior
from skhsi._views.terms import term_prior
from skhsi.datasets import load_indian_pines
from skhsi.kernels import Correlation, SquaredExponential
from skhsi.model_selection import SpatialBlockKFold
from skhsi.spatial import cube_to_samples

Array = np.ndarray

PAPER_CLASSES = [2, 3, 5, 6, 8, 10, 11, 12, 14]
PAPER_WIDTHS = 2.0 ** np.arange(-3, 7)
PAPER_GROUPS = {"sqeuclidean": 11, "correlation": 16}
PAPER_KERNELS = {"RBF": SquaredExponential, "correlation": Correlation}
paper_mkl = partial(LpMKLClassifier, C=100, probability=False)


def spread(percentages: list[float]) -> str:
    return f"{np.mean(percentages):.1f} ± {np.std(percentages):.1f}"


def show(title: str, scores: dict[str, list[float]]) -> None:
    print(f"{title}:", "; ".join(f"{key} {spread(own)}" for key, own in scores.items()), flush=True)


# Indian Pines.


@cache
def pixels(sensor: str = "as it is") -> tuple[Array, Array, Array]:
    """The labelled pixels, their classes and their coordinates."""
    scene, rng = load_indian_pines(), np.random.default_rng(0)
    cube = scene.cube
    if sensor == "the first 60 bands":
        cube = cube[:, :, :60]
    elif sensor == "8 broad bands":
        cube = cube.reshape(145, 145, 8, 25).mean(axis=3)
    elif sensor == "noise and shading":
        cube = (cube + rng.normal(0, 60, cube.shape)) * rng.lognormal(0, 0.1, (145, 145, 1))
    return cube_to_samples(cube, scene.labels)


def pines_split(protocol: str | int, seed: int, sensor: str = "as it is") -> list[Array]:
    """X, X_test, y, y_test for "random", "blocks", or a number of labels a class.

    The first two train on a fifth of the pixels of the paper's nine classes.
    """
    X, y, coordinates = pixels(sensor)
    rng, large = np.random.default_rng(seed), np.flatnonzero(np.isin(y, PAPER_CLASSES))
    if protocol == "random":
        train, test = train_test_split(large, train_size=0.2, stratify=y[large], random_state=seed)
    elif protocol == "blocks":
        train, test = list(SpatialBlockKFold().split(large, y[large], coordinates[large]))[seed]
        train, test = large[rng.permutation(train)[: len(large) // 5]], large[test]
    else:
        classes = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
        train = np.concatenate([rows[: min(protocol, len(rows) // 2)] for rows in classes])
        test = np.setdiff1d(np.arange(len(y)), train)
    return [X[train], X[test], y[train], y[test]]


def tuned_svm(X: Array, y: Array, X_test: Array) -> Array:
    """The answers of an RBF SVM on standardised bands, from a 5 × 5 grid with five folds."""
    Z, Z_test = map(StandardScaler().fit(X).transform, (X, X_test))
    folds, searches = StratifiedKFold(5, shuffle=True, random_state=0), {}
    for gamma in 3.0 ** np.arange(-3, 2) / X.shape[1]:
        search = GridSearchCV(SVC(kernel="precomputed"), {"C": 10.0 ** np.arange(5)}, cv=folds)
        searches[gamma] = search.fit(rbf_kernel(Z, gamma=gamma), y)
    best = max(searches, key=lambda gamma: searches[gamma].best_score_)
    return searches[best].predict(rbf_kernel(Z_test, Z, gamma=best))


def beside_peers(protocol: str | int, sensor: str, n_splits: int) -> None:
    scores = defaultdict(list)
    for seed in range(5 if protocol == "blocks" else n_splits):
        X, X_test, y, y_test = pines_split(protocol, seed, sensor)
        model = LpMKLClassifier().fit(X, y)
        probabilities = model.predict_proba(X_test)
        answers = {
            "skhsi": model.classes_[probabilities.argmax(axis=1)],
            "SVM": tuned_svm(X, y, X_test),
            "forest": RandomForestClassifier(200, random_state=seed).fit(X, y).predict(X_test),
        }
        for name, predicted in answers.items():
            scores[name].append(100 * np.mean(predicted == y_test))
        scores["skhsi's confidence"].append(100 * probabilities.max(axis=1).mean())
    show(f"{protocol}, {sensor}", scores)


def pines(n_splits: int) -> None:
    """The default beside an SVM and a forest. Blocks always have five folds."""
    for protocol in "random", "blocks", 5, 15, 50:
        beside_peers(protocol, "as it is", n_splits)
    for sensor in "the first 60 bands", "8 broad bands", "noise and shading":
        beside_peers(15, sensor, n_splits)


def ranked_kernels(X: Array, y: Array, proximity: str, seed: int, **options: int) -> list[tuple]:
    """Both kinds of kernel at every width on one set of groups, best first on the training set."""
    groups = BandGroupTransformer(PAPER_GROUPS[proximity], proximity, standardize=True, **options)
    kernels = [(f"{proximity} {name}", groups, kind()) for name, kind in PAPER_KERNELS.items()]
    n_all = len(kernels) * len(PAPER_WIDTHS)
    ranking = paper_mkl(kernels, p=np.inf, width_grid=PAPER_WIDTHS, n_best=n_all, random_state=seed)
    return [(name, groups, kernel) for name, _, kernel in ranking.fit(X, y).kernels_]


def paper_models(X: Array, y: Array, seed: int) -> Iterator[tuple[str, LpMKLClassifier]]:
    """The rows of the paper's table. "2+0" has the best two kernels of the first set of groups."""
    first, second = ranked = [ranked_kernels(X, y, proximity, seed) for proximity in PAPER_GROUPS]
    for proximity, terms in zip(PAPER_GROUPS, ranked, strict=True):
        for name, kind in PAPER_KERNELS.items():
            best = next(term for term in terms if isinstance(term[2], kind))
            yield f"one {name} kernel on {proximity} groups", paper_mkl([best])
    for a, b in (1, 1), (2, 0), (0, 2), (2, 2):
        for p in 1.1, 2, 100:
            yield f"{a}+{b}, p = {p}", paper_mkl(first[:a] + second[:b], p=p)
    yield "2+2, plain sum", paper_mkl(first[:2] + second[:2], p=np.inf)
    first, second = (ranked_kernels(X, y, own, seed, min_size=1) for own in PAPER_GROUPS)
    yield "2+2, p = 100, groups of any size", paper_mkl(first[:2] + second[:2], p=100)


def paper(n_splits: int) -> None:
    """The table of Islam, Anderson, Ball and Younan: each class, their mean, and overall."""
    by_class, overall = defaultdict(list), defaultdict(list)
    for seed in range(n_splits):
        X, X_test, y, y_test = pines_split("random", seed)
        for name, model in paper_models(X, y, seed):
            predicted = model.fit(X, y).predict(X_test)
            by_class[name].append(100 * recall_score(y_test, predicted, average=None))
            overall[name].append(100 * np.mean(predicted == y_test))
    table = pd.DataFrame({name: np.mean(own, axis=0) for name, own in by_class.items()}).T
    table = table.set_axis(PAPER_CLASSES, axis=1).assign(mean=table.mean(axis=1)).round(1)
    print(table.assign(overall=[spread(own) for own in overall.values()]).to_string())


def equal_groups(X: Array, count: int) -> Array:
    return np.column_stack([bands.mean(axis=1) for bands in np.array_split(X, count, axis=1)])


def groups(n_splits: int) -> None:
    """BandGroupSelector beside as many groups of equal width."""
    for count in 4, 8, 16, "auto":
        scores = defaultdict(list)
        for seed in range(n_splits):
            X, X_test, y, y_test = pines_split("random", seed)
            selector = BandGroupSelector(count, classes=True).fit(X, y)
            equal = partial(equal_groups, count=selector.n_kept_)
            for name, features in ("selected", selector.transform), ("equal width", equal):
                model = LpMKLClassifier(loss="hinge", p=np.inf, C=10, probability=False).fit(
                    features(X), y
                )
                scores[name].append(100 * model.score(features(X_test), y_test))
            scores["% of bands"].append(
                100 * selector.support_[selector.band_groups_.labels_].mean()
            )
            scores["groups"].append(selector.n_kept_)
        show(str(count), scores)


# Tables.


def fixed_proportions(terms: list) -> TermPrior:
    """The default prior, under which only a common factor on the kernels' variances can vary."""
    mean, root = term_prior(terms)
    return TermPrior(mean, np.vstack([np.tile(root[:-1].mean(axis=0), (len(terms), 1)), root[-1]]))


def by_weighting(name: str, table: dict, rng: np.random.Generator) -> Iterator[dict]:
    """The accuracy of each kind of weights, on the training sets of tables.classes."""
    group, pool, test = split(name, table, rng)
    X, y = table["X"].astype(float), table["labels"]
    kinds = {
        "equal": (partial(LpMKLClassifier, p=np.inf), nullcontext()),
        "prior": (LpMKLClassifier, patch("skhsi._mkl.squared.term_prior", fixed_proportions)),
        "learned": (LpMKLClassifier, nullcontext()),
        "p=1": (partial(LpMKLClassifier, p=1), nullcontext()),
    }
    for case, each in ("6 a class", 6), ("300", max(8, 300 // len(set(y)))):
        train = np.concatenate([pool[y[pool] == label][:each] for label in np.unique(y)])
        row = {"case": case}
        for weighting, (kind, context) in kinds.items():
            with context:
                model, _ = fitted(kind, X[train], y[train], group[train])
            row[weighting] = model.score(X[test], y[test])
        yield {**row, "zeros at p=1": np.mean(model.weights_ == 0)}


def with_wrong_labels(name: str, table: dict, rng: np.random.Generator) -> Iterator[dict]:
    """Which rows suspects() lists, when 3% of up to 200 labels are changed to another class."""
    group, pool, _ = split(name, table, rng)
    X, y = table["X"][pool[:200]].astype(float), table["labels"][pool[:200]]
    changed, classes = np.arange(len(y)) < np.ceil(0.03 * len(y)), np.unique(y)
    y[changed] = [rng.choice(classes[classes != label]) for label in y[changed]]
    model, _ = fitted(LpMKLClassifier, X, y, group[pool[:200]])
    listed = np.isin(range(len(y)), [own.row for own in model.suspects() if own.kind == "label"])
    yield {"case": "3%", "changed": listed[changed].mean(), "others": listed[~changed].mean()}


def show_tables(scores: pd.DataFrame) -> None:
    for part in scores, scores.groupby("case").mean(), scores.agg(["mean", "median"]):
        print((100 * part).round(1).to_string(), end="\n\n")


def weights(folder: Path) -> None:
    """Equal weights, weights in the proportions of their prior, and learned weights."""
    show_tables(scored(by_weighting, folder, of_classes=True))


def labels(folder: Path) -> None:
    """The shares of the changed labels and of the others that are listed as suspects."""
    show_tables(scored(with_wrong_labels, folder, of_classes=True))


def simca_distance(train: Array, X: Array, n_components: int) -> Array:
    """Data-driven SIMCA (Pomerantsev and Rodionova 2014), over its limit for 5% false alarms."""
    pca = PCA(n_components, whiten=True, svd_solver="full").fit(train)

    def distances(rows: Array) -> Array:
        scores = pca.transform(rows)
        residuals = rows - pca.inverse_transform(scores)
        return np.array([np.sum(scores**2, axis=1), np.sum(residuals**2, axis=1)])

    mean, variance = distances(train).mean(axis=1), distances(train).var(axis=1)
    freedom = np.maximum(np.round(2 * mean**2 / variance), 1)
    return (freedom / mean) @ distances(X) / chi2.ppf(0.95, freedom.sum())


def authenticity(folder: Path) -> None:
    """Other purees that are caught after training on 150 strawberry purees, in 50 draws."""
    table, scores = np.load(folder / "strawberry.npz"), defaultdict(lambda: defaultdict(list))
    X, is_other = table["X"].astype(float), table["labels"] != "Strawberry"
    for seed in range(50):
        train = np.random.default_rng(seed).permutation(np.flatnonzero(~is_other))[:150]
        test = np.delete(np.arange(len(X)), train)
        excess = {"skhsi": -SpectralNoveltyDetector().fit(X[train]).decision_function(X[test])}
        for n in 5, 10, 20, 40:
            excess[f"SIMCA, {n} components"] = simca_distance(X[train], X[test], n) - 1
        for gamma in 0.1, 1, 10:
            svm = make_pipeline(StandardScaler(), OneClassSVM(nu=0.05, gamma=gamma / X.shape[1]))
            name = f"one-class SVM, gamma {gamma} / bands"
            excess[name] = -svm.fit(X[train]).decision_function(X[test])
        for name, own in excess.items():
            others, authentic = own[is_other[test]], own[~is_other[test]]
            scores[name]["caught"].append(100 * np.mean(others > 0))
            scores[name]["false alarms"].append(100 * np.mean(authentic > 0))
            scores[name]["caught at 5%"].append(
                100 * np.mean(others > np.quantile(authentic, 0.95))
            )
    for name, own in scores.items():
        show(name, own)
        print(f"  median caught at 5%: {np.median(own['caught at 5%']):.1f}")


def lidar(folder: Path) -> None:
    """Houston's pixels at 15 labels a class, without and with the lidar as covariates."""
    table = np.load(folder / "pixels_houston.npz")
    y, spectra = table["labels"], pd.DataFrame(table["X"], columns=table["wavelengths"].astype(str))
    both = spectra.join(pd.DataFrame(table["lidar"]).add_prefix("lidar_"))
    splits = StratifiedShuffleSplit(10, train_size=15 * len(set(y)), random_state=1)
    for name, X in ("spectra", spectra), ("with lidar", both):
        show(name, {"accuracy": 100 * cross_val_score(LpMKLClassifier(), X, y, cv=splits)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    for part in pines, paper, groups, weights, labels, authenticity, lidar:
        command = parts.add_parser(part.__name__, help=part.__doc__)
        command.set_defaults(part=part)
        if part in (pines, paper, groups):
            command.add_argument("--splits", type=int, default=5)
        else:
            command.add_argument("folder", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        args.part(args.folder if "folder" in args else args.splits)
