"""The classifier on large training sets. Run a part alone to see its own peak of memory."""

from functools import partial

import numpy as np
from classification import calibration_error
from indian_pines import paper_split
from sklearn.model_selection import train_test_split
from speed_mkl import terms
from timing import peak_gb, run, timed

from skhsi import LpMKLClassifier
from skhsi.datasets import load_indian_pines


def labelled_pixels(test_size: int) -> list[np.ndarray]:
    """X_train, X_test, y_train, y_test, of all 16 classes."""
    scene = load_indian_pines()
    X, y = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
    return train_test_split(X, y, test_size=test_size, stratify=y, random_state=0)


def show(title: str, model: LpMKLClassifier, X, X_test, y, y_test) -> None:
    seconds, _ = timed(partial(model.fit, X, y))
    probabilities = model.predict_proba(X_test)
    right = model.classes_[probabilities.argmax(axis=1)] == y_test
    print(
        f"{title}: {seconds:.1f} s, peak so far {peak_gb():.1f} GB, {len(model.support_):,} "
        f"vectors, accuracy {right.mean():.1%}, ECE {calibration_error(probabilities, right):.3f}",
        flush=True,
    )


def forced() -> None:
    """The large model beside the exact one, on the paper's protocol (1,846 pixels)"""
    for m in (None, 1000, 500, 250):
        show(f"n_inducing={m}", LpMKLClassifier(n_inducing=m), *paper_split(0))


def pixels() -> None:
    """50,000 noisy blends of two pixels of one class, tested on others"""
    # The test pixels are not blends, and are harder than the rows that calibrate: hence the ECE.
    X, X_test, y, y_test = labelled_pixels(3000)
    rng = np.random.default_rng(0)
    first = rng.integers(len(y), size=50_000)
    members = {label: np.flatnonzero(y == label) for label in np.unique(y)}
    second = [rng.choice(members[label]) for label in y[first]]
    share = rng.uniform(0, 0.3, (len(first), 1))
    blends = (1 - share) * X[first] + share * X[second]
    X, X_test = (A + rng.normal(0, 30, A.shape) for A in (blends, X_test))
    show("50,000 pixels, default", LpMKLClassifier(), X, X_test, y[first], y_test)
    show("50,000 pixels, 20 kernels", LpMKLClassifier(terms(20)), X, X_test, y[first], y_test)


def bands() -> None:
    """100 samples of ever more bands"""
    rng = np.random.default_rng(0)
    y = np.arange(200) % 4
    LpMKLClassifier().fit(np.eye(8), y[:8])  # Keeps the import of cvxpy out of the timings.
    for n_bands in 1000, 10_000:
        X = rng.normal(size=(200, n_bands)).cumsum(axis=1) + rng.normal(size=(4, n_bands))[y]
        show(f"{n_bands:,} bands", LpMKLClassifier(), X[:100], X[100:], y[:100], y[100:])


if __name__ == "__main__":
    run(__doc__, bands, forced, pixels)
