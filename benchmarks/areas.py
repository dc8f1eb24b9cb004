"""How often the 95% intervals of areas and accuracies hold the truth, on Indian Pines.

python benchmarks/areas.py

An SVM maps the labelled pixels, so every true figure is known.
"""

import numpy as np
from sklearn.metrics import accuracy_score, precision_score, recall_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skhsi.datasets import load_indian_pines
from skhsi.metrics import accuracy_report

DRAWS = 2000
SIZES = (25, 50, 100)
FIGURES = ("area", "producer's accuracy", "user's accuracy", "overall accuracy")


def truth_and_map() -> tuple[np.ndarray, np.ndarray]:
    scene = load_indian_pines()
    X, y = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
    X_train, _, y_train, _ = train_test_split(X, y, train_size=0.1, stratify=y, random_state=0)
    return y, make_pipeline(StandardScaler(), SVC(C=100)).fit(X_train, y_train).predict(X)


def estimates(y: np.ndarray, mapped: np.ndarray, size: int, rng: np.random.Generator) -> list:
    """For each figure, rows of its estimate, standard error, lower limit and upper limit."""
    strata = {label: np.flatnonzero(mapped == label) for label in np.unique(mapped)}
    drawn = np.concatenate([rng.permutation(pixels)[:size] for pixels in strata.values()])
    areas = {label: len(pixels) for label, pixels in strata.items()}
    r = accuracy_report(y[drawn], mapped[drawn], mapped_area=areas)
    return [
        np.vstack([r.areas, r.area_errors, r.area_intervals.T]),
        np.vstack([r.producers, r.producers_errors, r.producers_intervals.T]),
        np.vstack([r.users, r.users_errors, r.users_intervals.T]),
        np.vstack([r.overall, r.overall_error, *r.overall_interval]),
    ]


def coverage(held: np.ndarray) -> str:
    return f"{held.mean():.1%} ({held.mean(axis=0).min():.0%})"


def main() -> None:
    (y, mapped), rng = truth_and_map(), np.random.default_rng(0)
    areas = np.unique(y, return_counts=True)[1]
    shares = [score(y, mapped, average=None) for score in (recall_score, precision_score)]
    truths = [areas, *shares, accuracy_score(y, mapped)]
    counted = np.abs(np.unique(mapped, return_counts=True)[1] / areas - 1)
    print(f"The map is {truths[-1]:.1%} right, and its areas are off by up to {counted.max():.0%}.")
    print("Coverage is the mean over the classes, and in brackets that of the worst.")
    print("| samples a class | figure | interval | ± 1.96 SE | width against ± 1.96 SE |")
    for size in SIZES:
        draws = [estimates(y, mapped, size, rng) for _ in range(DRAWS)]
        for name, truth, *found in zip(FIGURES, truths, *draws, strict=True):
            value, error, low, high = np.stack(found, axis=1)
            held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
            plain = np.abs(value - truth) <= 1.96 * error + 1e-9
            width = np.mean(high - low) / np.mean(3.92 * error)
            print(f"| {size} | {name} | {coverage(held)} | {coverage(plain)} | {width:.1f} |")
        bias = np.abs(np.mean([draw[0][0] for draw in draws], axis=0) / areas - 1)
        print(f"The mean estimate of an area is off by up to {bias.max():.1%}.")


if __name__ == "__main__":
    main()
