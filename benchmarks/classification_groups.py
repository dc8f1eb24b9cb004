"""Accuracy against the number of kept band groups, beside as many groups of equal width.

python benchmarks/classification_groups.py [--wavelengths CSV]

The table's first column gives the scene's 200 wavelengths, so that ranges print in its unit.
"""

import argparse

import numpy as np
from classification import SPLITS, print_head, print_row, spread
from indian_pines import paper_split
from threadpoolctl import threadpool_limits

from skhsi import BandGroupSelector, LpMKLClassifier

COUNTS = [3, 4, 6, 8, 12, 16]


def equal_groups(X, count):
    return np.column_stack([bands.mean(axis=1) for bands in np.array_split(X, count, axis=1)])


def accuracy(Z, y, Z_test, y_test):
    model = LpMKLClassifier(p=np.inf, C=10, probability=False)
    return 100 * model.fit(Z, y).score(Z_test, y_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wavelengths")
    path = parser.parse_args().wavelengths
    wavelengths = np.loadtxt(path, delimiter=",", skiprows=1, usecols=0) if path else None
    print_head("groups", "selected", "share of the bands", "equal width")
    for count in [*COUNTS, "auto"]:
        selected, equal, shares, kept = [], [], [], []
        for seed in SPLITS:
            X, X_test, y, y_test = paper_split(seed)
            selector = BandGroupSelector(count, classes=True, wavelengths=wavelengths).fit(X, y)
            n = selector.n_kept_
            selected.append(accuracy(selector.transform(X), y, selector.transform(X_test), y_test))
            equal.append(accuracy(equal_groups(X, n), y, equal_groups(X_test, n), y_test))
            shares.append(selector.support_[selector.band_groups_.labels_].mean())
            kept.append(n)
            if (count, seed) == (8, 0):
                example = ", ".join(selector.get_feature_names_out())
        label = f"auto: {min(kept)} to {max(kept)}" if count == "auto" else count
        print_row(label, spread(selected), f"{np.mean(shares):.0%}", spread(equal))
    print(f"\nThe eight groups of the first split: {example}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
