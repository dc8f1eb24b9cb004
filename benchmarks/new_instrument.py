"""The batch test, and five more samples, on tables with several sites, seasons or instruments.

    python benchmarks/new_instrument.py rates ../shared/data/tables
    python benchmarks/new_instrument.py tablets ../shared/data/tables

rates: each domain in turn is new to a model of up to 120 samples of the others.
tablets: the commands of doc/calibration.md, on the two instruments of the IDRC 2002 shoot-out,
and then the first model's scores on the same tablets as the second's.
"""

import re
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from skhsi import MultitaskGPRegressor, SpectralModel
from skhsi.campaigns import from_table
from skhsi.cli import main
from skhsi.metrics import validation_scores

GUIDE = Path(__file__).resolve().parents[1] / "doc" / "calibration.md"
TRIALS, LEAST = 4, 40


def apart(rows, groups, share, rng):
    """The rows in two shuffled parts of whole groups, the first with this share of them."""
    rank = rng.permutation(groups.max() + 1)[groups[rows]]
    first = rank < np.quantile(rank, share)
    return rng.permutation(rows[first]), rng.permutation(rows[~first])


def trial(X, y, groups, there, rng):
    def frame(rows):
        return pd.DataFrame(X[rows]).add_prefix("band_").assign(y=y[rows])

    def scores(model, spectra):
        interval = model.predict_interval(spectra)
        return validation_scores(y[new], model.predict(spectra), interval=interval)

    new, others = (np.flatnonzero(side & ~np.isnan(y)) for side in (there, ~there))
    if np.isin(groups[new], groups[others]).any():  # Samples that both domains hold.
        new = apart(new, groups, 0.5, rng)[0]
        others = others[~np.isin(groups[others], groups[new])]
    old, usual = apart(others, groups, 0.7, rng)
    old, usual, (five, new) = old[:120], usual[:100], np.split(rng.permutation(new)[:105], [5])
    model = SpectralModel(MultitaskGPRegressor(random_state=0)).fit(X[old], y[old])
    both = from_table([frame(old), frame(five)], "y", classes=False)
    mended, kept = both.fit(), X[new][:, both.bands.good]
    before, after = scores(model, X[new]), scores(mended, kept)
    return {
        "new": model.is_shifted(X[new]),
        "new, 10": model.is_shifted(X[new[:10]]),
        "usual": model.is_shifted(X[usual]),
        "usual, 10": model.is_shifted(X[usual[:10]]),
        "after five": mended.is_shifted(kept),
        "marked": np.mean(model.novelty_score(X[new]) > 1),
        "covered": before.coverage,
        "covered after": after.coverage,
        "log RMSE ratio": np.log(after.rmse / before.rmse),
    }


def rates(folder):
    warnings.simplefilter("ignore")
    rows = []
    for path in sorted(folder.glob("*.npz")):
        table = dict(np.load(path))
        if "domain" not in table or "Y" not in table:
            continue
        X, y = table["X"].astype(float), table["Y"][:, -1 if "idrc" in path.name else 0]
        groups = np.unique(table.get("groups", np.arange(len(X))), return_inverse=True)[1]
        sizes = pd.Series(table["domain"][~np.isnan(y)]).value_counts()
        large = sorted(sizes.index[sizes.between(LEAST, sizes.sum() - LEAST)])
        for seed in range(TRIALS if large else 0):
            there = table["domain"] == large[seed % len(large)]
            found = trial(X, y, groups, there, np.random.default_rng(100 + seed))
            rows.append({"table": path.stem} | found)
    results = pd.DataFrame(rows).set_index("table")
    print(results.groupby("table").mean().round(2).to_string())
    poor = results["covered"] < 0.8
    kinds = {"all": slice(None), "covered under 80%": poor, "the rest": ~poor}
    kinds["under 80%, under 10% marked"] = poor & (results["marked"] < 0.1)
    parts = {f"{name} ({len(results[own])})": results[own].mean() for name, own in kinds.items()}
    print(pd.DataFrame(parts).round(3).to_string())


def tablets(folder):
    table = np.load(folder / "tablets_idrc2002.npz")
    scans = pd.DataFrame(table["X"], columns=table["wavelengths"].astype(int))
    scans = scans.assign(tablet=table["groups"], assay=table["Y"][:, -1])
    first, calibration = table["domain"] == "instrument1", scans["tablet"].str.startswith("cal")
    new = scans[~first & ~calibration]
    section = GUIDE.read_text("utf-8").split("## A new instrument")[1]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        scans[first & calibration].to_csv("old.csv", index=False)
        new.to_csv("new.csv", index=False)
        five = new.sample(5, random_state=0)
        five.to_csv("five.csv", index=False)
        new.drop(five.index).to_csv("others.csv", index=False)
        lines = re.findall(r"^skhsi ([^#\n]+)", section, re.MULTILINE)
        for line in [*lines, "check old.skhsi others.csv"]:
            print(f"\n$ skhsi {line}", flush=True)
            assert main(line.split()) == 0


if __name__ == "__main__":
    {"rates": rates, "tablets": tablets}[sys.argv[1]](Path(sys.argv[2]).resolve())
