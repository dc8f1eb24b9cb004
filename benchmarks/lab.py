"""The jobs of a lab, on any folder of tables of traits. ``tables.py`` describes the files.

    python benchmarks/lab.py PART FOLDER [--trials 2]

errors   stated errors and weights, beside ignoring the errors and dropping the poor values
limits   censored values, beside half the detection limit
first    25 samples chosen by their spectra, beside random ones and Kennard-Stone's
further  15 more samples chosen by a model, beside random ones
bands    12 chosen groups of bands, beside 12 of equal width and all bands
useless  a fit with a second trait of pure noise, beside one without it
batch    the test for a shifted batch, and the remedy of five more samples

Each trial holds out a third of a table's groups. A figure whose name starts with / is a ratio of
the default regressor's RMSE, as a geometric mean in which every table counts once.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from experts import group_numbers
from scipy.spatial.distance import pdist, squareform
from tables import Generator, rmse, shown, split, tables

from skhsi import BandGroupSelector, SpectralModel
from skhsi import MultitaskGPRegressor as GP
from skhsi.campaigns import from_table
from skhsi.model_selection import select_samples


def first_trait(table: dict, rng: Generator) -> tuple[np.ndarray, ...]:
    """Up to 150 training spectra with their values of the first trait, and the same for a test."""
    measured = ~np.isnan(table["Y"][:, 0])
    own = {key: table[key][measured] for key in ("X", "Y", "groups") if key in table}
    _, pool, test = split("", own, rng)
    X, y = own["X"].astype(float), own["Y"][:, 0]
    return X[pool[:150]], y[pool[:150]], X[test], y[test]


def log_error(X: np.ndarray, Y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """The logarithm of the test RMSE, as a mean over the traits."""
    errors = GP(random_state=0).fit(X[train], Y[train]).predict(X[test]) - Y[test]
    return np.nanmean(np.log(np.nanmean(errors**2, axis=0))) / 2


def coverage(model: GP, X: np.ndarray, y: np.ndarray) -> float:
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


def errors(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """Two thirds of the values get an error of a half or a whole standard deviation."""
    X, y, X_test, y_test = first_trait(table, rng)
    if len(y) < 60:
        return
    poor = np.arange(len(y)) >= len(y) // 3
    good_only = GP().fit(X[~poor], y[~poor])
    # The weights are those of someone who knows how well the good values alone are predicted.
    usual = np.mean((good_only.predict_loo() - y[~poor]) ** 2)
    for size in 0.5, 1.0:
        std = size * y.std() * poor
        noisy = y + std * rng.standard_normal(len(y))
        models = {
            "stated": GP().fit(X, noisy, y_std=std),
            "weighted": GP().fit(X, noisy, sample_weight=1 / (usual + std**2)),
            "ignored": GP().fit(X, noisy),
            "dropped": good_only,
        }
        error = {key: rmse(y_test, own.predict(X_test)) for key, own in models.items()}
        width = {key: np.ptp(own.predict_interval(X_test), 0).mean() for key, own in models.items()}
        for key in "stated", "weighted":
            yield {
                "case": f"{key}, error {size}",
                "/ignored": np.log(error[key] / error["ignored"]),
                "/dropped": np.log(error[key] / error["dropped"]),
                "/width ignored": np.log(width[key] / width["ignored"]),
                "covered": coverage(models[key], X_test, y_test),
            }


def limits(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """Values below a quantile are censored. The scores are those of the test values above it."""
    X, y, X_test, y_test = first_trait(table, rng)
    if len(y) < 60:
        return
    zero, uncensored = min(y.min(), 0), GP().fit(X, y)
    for share in 0.5, 0.8:
        limit = np.quantile(y, share)
        below, detected = y < limit, y_test >= limit
        if detected.sum() < 5:
            continue
        models = {
            "censored": GP().fit(X, np.maximum(y, limit), censored=-below.astype(int)),
            "half": GP().fit(X, np.where(below, (limit + zero) / 2, y)),
            "uncensored": uncensored,
        }
        spectra, truth = X_test[detected], y_test[detected]
        error = {key: rmse(truth, own.predict(spectra)) for key, own in models.items()}
        yield {
            "case": f"{share:.0%} censored",
            "/half": np.log(error["censored"] / error["half"]),
            "/uncensored": np.log(error["censored"] / error["uncensored"]),
            **{f"covered, {key}": coverage(own, spectra, truth) for key, own in models.items()},
        }


def kennard_stone(X: np.ndarray, count: int) -> list[int]:
    """The two spectra furthest apart, and then each time the one furthest from all picks."""
    distance = squareform(pdist(X))
    picks = list(np.unravel_index(distance.argmax(), distance.shape))
    while len(picks) < count:
        picks.append(distance[picks].min(axis=0).argmax())
    return picks


def first(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """The candidates are up to 300 samples that have all of up to three well-measured traits."""
    _, pool, test = split(name, table, rng)
    X, Y = table["X"].astype(float), table["Y"][:, :3]
    counts = (~np.isnan(Y[pool])).sum(axis=0)
    Y = Y[:, counts >= 0.8 * counts.max()]
    pool = pool[~np.isnan(Y[pool]).any(axis=1)][:300]
    if len(pool) < 50:
        return
    chosen = log_error(X, Y, pool[select_samples(X[pool], 25)], test)
    random = np.mean([log_error(X, Y, train, test) for train in (pool[:25], pool[25:50])])
    spread = log_error(X, Y, pool[kennard_stone(X[pool], 25)], test)
    yield {"case": "25 samples", "/random": chosen - random, "/Kennard-Stone": chosen - spread}


def further(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """From 15 random values of the first trait, add 15 of up to 135 candidates."""
    X, y, X_test, y_test = first_trait(table, rng)
    if len(y) < 60:
        return
    picks = 15 + GP(random_state=0).fit(X[:15], y[:15]).suggest_samples(X[15:], 15)
    chosen, random = (
        rmse(GP(random_state=0).fit(X[train], y[train]).predict(X_test), y_test)
        for train in (np.r_[:15, picks], np.r_[:30])
    )
    yield {"case": "15 more", "/random": np.log(chosen / random)}


def bands(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """Up to three traits from up to 100 samples, which also choose the bands."""
    _, pool, test = split(name, table, rng)
    X, Y, train = table["X"].astype(float), table["Y"][:, :3], pool[:100]
    Y = Y[:, (~np.isnan(Y[train])).sum(axis=0) >= 20]
    if X.shape[1] < 48 or not Y.size:
        return
    selected = BandGroupSelector(12, classes=False).fit(X[train], Y[train]).transform(X)
    equal = np.column_stack([run.mean(axis=1) for run in np.array_split(X, 12, axis=1)])
    chosen, even, every = (log_error(features, Y, train, test) for features in (selected, equal, X))
    yield {"case": "12 groups", "/equal widths": chosen - even, "/all bands": chosen - every}


def useless(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """The first trait from 30 samples."""
    X, y, X_test, y_test = first_trait(table, rng)
    X, Y = X[:30], np.column_stack([y, rng.standard_normal(len(y))])[:30]
    paired = GP(random_state=0).fit(X, Y).predict(X_test)[:, 0]
    alone = GP(random_state=0).fit(X, Y[:, 0]).predict(X_test)
    yield {"case": "30 samples", "/alone": np.log(rmse(paired, y_test) / rmse(alone, y_test))}


def apart(rows: np.ndarray, groups: np.ndarray, share: float, rng: Generator) -> tuple:
    """The rows in two shuffled parts of whole groups, the first with this share of them."""
    rank = rng.permutation(groups.max() + 1)[groups[rows]]
    is_first = rank < np.quantile(rank, share)
    return rng.permutation(rows[is_first]), rng.permutation(rows[~is_first])


def batch(name: str, table: dict, rng: Generator) -> Iterator[dict]:
    """One site, season or instrument is new to a model of up to 120 samples of the others."""
    X, y = table["X"].astype(float), table["Y"][:, -1 if "_idrc" in name else 0]
    groups, measured = group_numbers(table.get("groups"), len(X)), ~np.isnan(y)
    domain = table.get("domain", np.zeros(len(X)))
    domains, sizes = np.unique(domain[measured], return_counts=True)
    if not len(offered := domains[(sizes >= 40) & (sizes <= measured.sum() - 40)]):
        return
    there = domain == rng.choice(offered)
    new, others = np.flatnonzero(measured & there), np.flatnonzero(measured & ~there)
    if np.isin(groups[new], groups[others]).any():  # Both hold the same samples.
        new = apart(new, groups, 0.5, rng)[0]
        others = others[~np.isin(groups[others], groups[new])]
    old, usual = apart(others, groups, 0.7, rng)
    old, usual, (five, new) = old[:120], usual[:100], np.split(rng.permutation(new)[:105], [5])

    model = SpectralModel(GP(random_state=0)).fit(X[old], y[old])
    frames = [pd.DataFrame(X[rows]).add_prefix("band_").assign(y=y[rows]) for rows in (old, five)]
    both = from_table(frames, "y", classes=False)
    mended, kept = both.fit(), X[new][:, both.bands.good]
    before, after = rmse(model.predict(X[new]), y[new]), rmse(mended.predict(kept), y[new])
    scores = {
        "false alarm": model.is_shifted(X[usual]),
        "false alarm, 10": model.is_shifted(X[usual[:10]]),
        "shifted": model.is_shifted(X[new]),
        "shifted, 10": model.is_shifted(X[new[:10]]),
        "shifted after": mended.is_shifted(kept),
        "covered": coverage(model, X[new], y[new]),
        "covered after": coverage(mended, kept, y[new]),
        "/before": np.log(after / before),
    }
    yield {"case": "all"} | scores
    if scores["covered"] < 0.8:
        yield {"case": "covered under 80%"} | scores


def summary(trials: pd.DataFrame) -> str:
    """Each case's means over the tables, and for each ratio how the tables scatter."""
    by_table = trials.groupby(["case", "table"]).mean()
    means = shown(by_table.groupby("case").mean())
    means.insert(0, "trials", trials.groupby("case").size())
    logs = by_table.filter(regex="^/").stack().groupby(level=[0, 2])
    scatter = {
        "tables": logs.size(),
        "won": logs.agg(lambda own: (own < 0).sum()),
        "worst": np.exp(logs.max()),
        "standard error of the log": logs.sem(),
    }
    return "\n\n".join(table.round(3).to_string() for table in (means, pd.DataFrame(scatter)))


if __name__ == "__main__":
    parts = {own.__name__: own for own in (errors, limits, first, further, bands, useless, batch)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--first-trial", type=int, default=0)
    parser.add_argument("--save", type=Path, metavar="FILE", help="for the scores of each trial")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    trials = pd.DataFrame(
        {"table": name} | scores
        for name, table in tables(args.folder)
        for trial in range(args.first_trial, args.first_trial + args.trials)
        for scores in parts[args.part](name, table, np.random.default_rng(trial))
    )
    if args.save:
        trials.to_csv(args.save, index=False)
    print(summary(trials))
