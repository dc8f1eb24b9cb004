"""What stated errors, weights and detection limits gain, on a folder of tables.

    python benchmarks/lab_values.py errors|limits FOLDER [--trials 1]

A table is an .npz file with spectra ``X``, traits ``Y`` and optionally ``groups``. Its first trait
is used. A third of the groups is held out, and ratios are geometric means over the tables.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error as rmse

from skhsi import MultitaskGPRegressor as GP


def splits(folder: Path, trials: int, least: int) -> Iterator[tuple]:
    """Each table's name, up to 150 training rows, up to 300 test rows, and a generator."""
    for path in sorted(folder.glob("*.npz")):
        table = np.load(path)
        if "Y" not in table:
            continue
        measured = ~np.isnan(table["Y"][:, 0])
        X, y = table["X"][measured].astype(float), table["Y"][measured, 0]
        groups = table["groups"][measured] if "groups" in table else np.arange(len(y))
        groups = np.unique(groups, return_inverse=True)[1]
        for trial in range(trials):
            rng = np.random.default_rng(trial)
            rank = rng.permutation(groups.max() + 1)[groups]
            held_out = rank >= np.sort(rank)[2 * len(y) // 3]
            train = rng.permutation(np.flatnonzero(~held_out))[:150]
            test = rng.permutation(np.flatnonzero(held_out))[:300]
            if len(train) >= least:
                yield path.stem, X[train], y[train], X[test], y[test], rng


def errors(X, y, X_test, y_test, rng) -> Iterator[dict]:
    """Two thirds of the values get an error of a half or a whole standard deviation."""
    poor = np.arange(len(y)) >= len(y) // 3
    for size in (0.5, 1.0):
        std = size * y.std() * poor
        noisy = y + std * rng.standard_normal(len(y))
        good_only = GP().fit(X[~poor], y[~poor])
        # The weights of someone who knows how well the good values alone are predicted.
        usual = np.mean((good_only.predict_loo() - y[~poor]) ** 2)
        models = {
            "stated": GP().fit(X, noisy, y_std=std),
            "weighted": GP().fit(X, noisy, sample_weight=1 / (usual + std**2)),
            "ignored": GP().fit(X, noisy),
            "dropped": good_only,
        }
        error = {name: rmse(y_test, model.predict(X_test)) for name, model in models.items()}
        ends = {name: model.predict_interval(X_test) for name, model in models.items()}
        for name in ("stated", "weighted"):
            low, high = ends[name]
            yield {
                "case": f"{name}, error {size}",
                "/ignored": error[name] / error["ignored"],
                "/dropped": error[name] / error["dropped"],
                "/width ignored": np.mean(high - low) / np.ptp(ends["ignored"], axis=0).mean(),
                "covered": np.mean((low <= y_test) & (y_test <= high)),
            }


def limits(X, y, X_test, y_test, rng) -> Iterator[dict]:
    """Values below a quantile are censored. The scores are those of the test values above it."""
    zero = min(y.min(), 0)
    for share in (0.5, 0.8):
        limit = np.quantile(y, share)
        below, detected = y < limit, y_test >= limit
        if detected.sum() < 5:
            continue
        models = {
            "censored": GP().fit(X, np.maximum(y, limit), censored=-below.astype(int)),
            "half": GP().fit(X, np.where(below, (limit + zero) / 2, y)),
            "uncensored": GP().fit(X, y),
        }
        truth, row = y_test[detected], {"case": f"{share:.0%} censored"}
        error = {name: rmse(truth, own.predict(X_test[detected])) for name, own in models.items()}
        row["/half"] = error["censored"] / error["half"]
        row["/uncensored"] = error["censored"] / error["uncensored"]
        for name, model in models.items():
            low, high = model.predict_interval(X_test[detected])
            row[f"covered, {name}"] = np.mean((low <= truth) & (truth <= high))
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["errors", "limits"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    job = {"errors": errors, "limits": limits}[args.job]
    scores = pd.DataFrame(
        {"table": name} | row
        for name, *split in splits(args.folder, args.trials, least=60)
        for row in job(*split)
    ).set_index(["table", "case"])
    ratios = [name for name in scores if name.startswith("/")]
    scores[ratios] = np.log(scores[ratios])
    summary = scores.groupby("case").mean()
    summary[ratios] = np.exp(summary[ratios])
    print(f"{scores.index.levshape[0]} tables\n{summary.round(3).to_string()}")
