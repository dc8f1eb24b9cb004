"""The defaults beside an expert's models, on any folder of tables.

    python benchmarks/tables.py traits|known|large|curve|shift|classes|unknown FOLDER

A table is an .npz file with spectra ``X``, and either traits ``Y`` (NaN where not measured) or
``labels``. It may have ``groups``, which are never split, and a ``domain`` for each row: its site,
season or instrument. Each trial holds out a third of a table. ``--save FILE`` keeps the scores,
from which ``pictures.py`` draws.
"""

import argparse
import time
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import experts
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from skhsi import LpMKLClassifier, MultitaskGPRegressor

Generator = np.random.Generator


def tables(folder: Path, of_classes: bool = False) -> Iterator[tuple[str, dict]]:
    """The name and arrays of each table of traits, or of each table of classes."""
    for path in sorted(Path(folder).glob("*.npz")):
        with np.load(path) as table:
            if ("labels" in table) == of_classes:
                yield path.stem, dict(table)


def rmse(a: np.ndarray, b: np.ndarray) -> float:
    return np.sqrt(np.mean((a - b) ** 2))


def usable(groups: np.ndarray) -> np.ndarray | None:
    """The groups, if they tie some rows together and leave enough to make folds of."""
    return groups if 5 <= len(set(groups)) < len(groups) else None


def split(name: str, table: dict, rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's group, two thirds of the rows to train from, and up to 300 to test on."""
    rows = np.arange(len(table["X"]))
    groups = experts.group_numbers(table.get("groups"), len(rows))
    if name == "corn" or "_idrc" in name:  # These hold the same samples on several instruments.
        rows = rows[table["domain"] == table["domain"][0]]
    rank = rng.permutation(groups.max() + 1)[groups[rows]]
    tested = rank >= np.sort(rank)[len(rows) * 2 // 3]
    return groups, rng.permutation(rows[~tested]), rng.permutation(rows[tested])[:300]


def fitted(kind: type, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> tuple:
    """A default estimator, and the seconds of processor time that its fit took."""
    start = time.process_time()
    model = kind(random_state=0).fit(X, y, groups=usable(groups))
    return model, time.process_time() - start


def trait_scores(
    X: np.ndarray,
    groups: np.ndarray,
    train: np.ndarray,
    Y_train: np.ndarray,
    test: np.ndarray,
    Y_test: np.ndarray,
    scored: Iterable[int],
    with_local_pls: bool = False,
) -> Iterator[dict]:
    """One fit of all traits, and the scores of some beside an expert who fits each alone."""
    model, seconds = fitted(MultitaskGPRegressor, X[train], Y_train, groups[train])
    mean, (low, high) = model.predict(X[test]), model.predict_interval(X[test])
    for trait in scored:
        seen, known = ~np.isnan(Y_train[:, trait]), ~np.isnan(Y_test[:, trait])
        if known.sum() < 8:
            continue
        data = X[train[seen]], Y_train[seen, trait], X[test[known]]
        peers = experts.regressors(*data, usable(groups[train[seen]]))
        if with_local_pls:
            peers["expert"] = (peers["expert"] + experts.local_pls(*data)) / 2
        y = Y_test[known, trait]
        error = rmse(mean[known, trait], y)
        yield {
            "/expert": np.log(error / rmse(peers["expert"], y)),
            "/pls": np.log(error / rmse(peers["pls"], y)),
            "covered": np.mean((low[known, trait] <= y) & (y <= high[known, trait])),
            "error": error / y.std(),
            "seconds": seconds,
        }


def traits(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """Up to four traits from 30 samples, from up to 150, and with one trait scarce."""
    groups, pool, test = split(name, table, rng)
    X = table["X"].astype(float)
    for case, size in ("30", 30), ("150", 150), ("scarce", 100):
        train = pool[:size]
        truth = table["Y"][:, :4][:, (~np.isnan(table["Y"][train, :4])).sum(0) >= 12]
        if (size > 30 and len(train) < 50) or truth.shape[1] < 1 + (case == "scarce"):
            continue
        Y, scored = truth[train], range(truth.shape[1])
        if case == "scarce":  # One trait keeps 15 values, and the others keep all.
            scored = [rng.integers(Y.shape[1])]
            Y[np.flatnonzero(~np.isnan(Y[:, scored[0]]))[15:], scored[0]] = np.nan
        for scores in trait_scores(X, groups, train, Y, test, truth[test], scored):
            yield {"case": case, **scores}


def known(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """Each trait with the test samples' other traits as ``y_known``, beside without them."""
    groups, pool, test = split(name, table, rng)
    X = table["X"].astype(float)
    for case, train in ("100", pool[:100]), ("all, from 300", pool if len(pool) >= 300 else []):
        Y = table["Y"][:, :4][:, (~np.isnan(table["Y"][train, :4])).sum(0) >= 12]
        if Y.shape[1] < 2:
            continue
        model, _ = fitted(MultitaskGPRegressor, X[train], Y[train], groups[train])
        for trait, hidden in enumerate(np.eye(Y.shape[1], dtype=bool)):
            rows = test[~np.isnan(Y[test, trait])]
            if len(rows) < 8:
                continue
            y, others = Y[rows, trait], np.where(hidden, np.nan, Y[rows])
            alone, helped = (model.predict(X[rows], y_known=own) for own in (None, others))
            low, high = model.predict_interval(X[rows], y_known=others)
            yield {
                "case": case,
                "/alone": np.log(rmse(helped[:, trait], y) / rmse(alone[:, trait], y)),
                "covered": np.mean((low[:, trait] <= y) & (y <= high[:, trait])),
            }


def large(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """All that a table has to train on, if 300 samples or more. The expert adds local PLS."""
    groups, train, test = split(name, table, rng)
    X, Y = table["X"].astype(float), table["Y"][:, :4]
    Y = Y[:, (~np.isnan(Y[train])).sum(0) >= 200]
    if len(train) < 300 or not Y.size:
        return
    case, every_trait = "900 or more" if len(train) >= 900 else "300 or more", range(Y.shape[1])
    for scores in trait_scores(X, groups, train, Y[train], test, Y[test], every_trait, True):
        yield {"case": case, **scores}


def curve(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """As ``large``, from more and more of the samples. The case is their number."""
    groups, pool, test = split(name, table, rng)
    X, Y = table["X"].astype(float), table["Y"][:, :4]
    for size in [size for size in (30, 100, 300, 1000) if size < len(pool)] + [len(pool)]:
        train, every_trait = pool[:size], range(Y.shape[1])
        for scores in trait_scores(X, groups, train, Y[train], test, Y[test], every_trait, True):
            yield {"case": size, **scores}


def shift(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """A site, season or instrument that was not trained on; then with five of its samples."""
    if "domain" not in table:
        return
    X, domain = table["X"].astype(float), table["domain"]
    groups = experts.group_numbers(table.get("groups"), len(X))
    y = table["Y"][:, -1 if name == "tablets_idrc2002" else 0]
    measured = ~np.isnan(y)
    domains, sizes = np.unique(domain[measured], return_counts=True)
    offered = domains[(sizes >= 40) & (sizes <= measured.sum() - 40)]
    if not len(offered):
        return
    there = measured & (domain == rng.choice(offered))
    new = np.flatnonzero(there)
    new = new[np.argsort(rng.permutation(groups.max() + 1)[groups[new]], kind="stable")]
    shares_samples = set(groups[new]) & set(groups[~there])
    new = rng.permutation(new[: min(105, len(new) // 2 if shares_samples else len(new))])
    old = rng.permutation(np.flatnonzero(measured & ~there & ~np.isin(groups, groups[new])))[:120]
    five, test = new[:5], new[5:]
    guess = experts.regressors(X[old], y[old], X[new])["expert"]
    corrected = guess[5:] + np.mean(y[five] - guess[:5])
    for case, train, expert in ("as is", old, guess[5:]), ("five more", [*old, *five], corrected):
        sites = domain[train] if len(set(domain[train])) > 1 else None
        model = MultitaskGPRegressor(random_state=0).fit(X[train], y[train], groups=sites)
        low, high = model.predict_interval(X[test])
        yield {
            "case": case,
            "/expert": np.log(rmse(model.predict(X[test]), y[test]) / rmse(expert, y[test])),
            "covered": np.mean((low <= y[test]) & (y[test] <= high)),
        }


def classes(name: str, table: dict, rng: Generator, kind: type = LpMKLClassifier) -> Iterator[dict]:
    """Six samples a class, and about 300 in all."""
    groups, pool, test = split(name, table, rng)
    X, y = table["X"].astype(float), table["labels"]
    for case, each in ("6 a class", 6), ("300", max(8, 300 // len(set(y)))):
        train = np.concatenate([pool[y[pool] == label][:each] for label in np.unique(y)])
        model, seconds = fitted(kind, X[train], y[train], groups[train])
        peers = experts.classifiers(X[train], y[train], X[test], usable(groups[train]))
        right, sets = np.mean(model.predict(X[test]) == y[test]), model.predict_set(X[test])
        yield {
            "case": case,
            "skhsi": right,
            **{peer: np.mean(labels == y[test]) for peer, labels in peers.items()},
            "too_sure": model.predict_proba(X[test]).max(1).mean() - right,
            "sets_cover": (sets & (y[test, None] == model.classes_)).any(1).mean(),
            "sets_share": sets.mean(),
            "seconds": seconds,
        }


def unknown(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """A class is left out of training. Does ``novelty_score`` tell it from the others?"""
    groups, pool, test = split(name, table, rng)
    X, y = table["X"].astype(float), table["labels"]
    labels = np.unique(y[pool])
    for absent in rng.permutation(labels)[: 2 * (len(labels) > 2)]:
        each = max(8, 200 // len(labels))
        train = np.concatenate([pool[y[pool] == own][:each] for own in labels if own != absent])
        model, _ = fitted(LpMKLClassifier, X[train], y[train], groups[train])
        rows = np.r_[test[y[test] != absent], rng.permutation(np.flatnonzero(y == absent))[:100]]
        score, is_new = model.novelty_score(X[rows]), y[rows] == absent
        yield {
            "case": "one class",
            "auroc": roc_auc_score(is_new, score),
            "caught": np.mean(score[is_new] > 1),
            "false": np.mean(score[~is_new] > 1),
        }


def scored(
    job: Callable,
    folder: Path,
    trials: Iterable[int] = (0, 1),
    of_classes: bool = False,
    only: Collection[str] | None = None,
) -> pd.DataFrame:
    """A row for each table and case. Columns that start with / hold logarithms of ratios."""
    rows = []
    for name, table in tables(folder, of_classes):
        for trial in trials if only is None or name in only else ():
            rng = np.random.default_rng([trial, zlib.crc32(name.encode())])
            rows += [{"table": name, **row} for row in job(name, table, rng)]
    return pd.DataFrame(rows).groupby(["table", "case"]).mean()


def shown(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores with ratios in place of their logarithms."""
    return scores.apply(lambda column: np.exp(column) if column.name.startswith("/") else column)


def summary(scores: pd.DataFrame) -> dict[str, float]:
    """Every table and case counts once."""
    figures, by_table = (
        dict(shown(scores.mean().to_frame().T).iloc[0]),
        scores.groupby("table").mean(),
    )
    if "skhsi" in scores:
        figures["worst"] = (by_table["skhsi"] - by_table[["lda", "svm"]].max(axis=1)).min()
        figures["most_too_sure"] = by_table["too_sure"].max()
        figures["most_unsure"] = by_table["too_sure"].min()
    if "/expert" in scores:
        figures["won"] = (scores["/expert"] < 0).mean()
        figures["worst"] = np.exp(by_table["/expert"].max())
        figures["least_covered"] = by_table["covered"].min()
    return {"tables": len(by_table)} | {name: round(float(x), 3) for name, x in figures.items()}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (traits, known, large, curve, shift, classes, unknown)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=list(jobs))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--first-trial", type=int, default=0, help="0 and 1 shaped the defaults")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--save", type=Path, metavar="FILE")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = range(args.first_trial, args.first_trial + args.trials)
    of_classes = args.job in ("classes", "unknown")
    scores = scored(jobs[args.job], args.folder, trials, of_classes, args.only)
    if args.save:
        scores.to_csv(args.save)
    print(shown(scores).round(3).to_string(), end="\n\n")
    print(shown(scores.groupby("case").mean()).round(3).to_string())
    print(summary(scores))
