"""The speed of the classifier and the detector, beside libsvm and the bare products.

Run the part ``large`` alone to see its own peak of memory.
"""

from functools import partial

import numpy as np
import pandas as pd
from classes import pines_split, pixels, tuned_svm
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM
from timing import peak_gb, run, timed

from skhsi import BandGroupTransformer, LpMKLClassifier, SpectralNoveltyDetector
from skhsi.kernels import Correlation, Linear, SquaredExponential

Array = np.ndarray

C = 100
WIDTH_FACTORS = {4: [1], 20: [0.5, 0.7, 1, 1.4, 2]}  # By the number of kernels.


def workloads() -> dict[str, tuple[Array, Array, Array]]:
    """Training pixels of Indian Pines, their classes, and new pixels, all as float32."""
    few, _, few_classes, _ = pines_split(10, 0)
    many, new, many_classes, _ = pines_split("random", 0)
    few, many, new = (X.astype(np.float32) for X in (few, many, new))

    def finer(X: Array) -> Array:
        at = np.linspace(0, X.shape[1] - 1, 2000)
        return np.array([np.interp(at, range(X.shape[1]), x) for x in X], dtype=np.float32)

    return {
        "160 × 200": (few, few_classes, new),
        "160 × 2,000": (finer(few), few_classes, finer(new[:2000])),
        "1,846 × 200": (many, many_classes, new),
    }


def bare_products(model: LpMKLClassifier, X: Array) -> float:
    """The seconds of the matrix products that the model's scores need, and nothing else.

    The linear terms take two products, of the spectra and of their shapes. Each other term takes
    one for its features, one for its distances to the support, and one for its scores.
    """
    n_support, n_classes = len(model.support_), len(model.classes_)
    shapes = [(X.shape[1], n_classes)] * 2
    for _, view, kernel in model.kernels_:
        if not isinstance(kernel, Linear):
            width = view.transform(X[:1].astype(float)).shape[1]
            shapes += [(X.shape[1], width), (width, n_support), (n_support, n_classes)]
    pairs = [(np.ones((256, m), X.dtype), np.ones((m, n), X.dtype)) for m, n in shapes]
    return timed(lambda: [A @ B for A, B in pairs], 20)[0] * len(X) / 256


def defaults() -> None:
    """Fits in seconds, and predictions in microseconds a row, by training samples × bands"""
    fits, predictions = {}, {}
    for name, (X, y, new) in workloads().items():
        model, detector = LpMKLClassifier(), SpectralNoveltyDetector()
        svm = make_pipeline(StandardScaler(), SVC(C=C))
        one_class = make_pipeline(StandardScaler(), OneClassSVM(nu=0.05))
        work = {
            "classifier": partial(model.fit, X, y),
            "one SVC": partial(svm.fit, X, y),
            "detector": partial(detector.fit, X),
            "OneClassSVM": partial(one_class.fit, X),
        }
        fits[name] = {key: timed(own, 2)[0] for key, own in work.items()}
        fits[name]["tuned SVC"] = timed(partial(tuned_svm, X, y, X[:1]))[0]
        methods = {
            **{own: getattr(model, own) for own in ("predict", "predict_proba", "predict_set")},
            "predict, p=1": LpMKLClassifier(p=1).fit(X, y).predict,
            "SVC.predict": svm.predict,
            "novelty_score": model.novelty_score,
            "detector": detector.predict,
            "OneClassSVM": one_class.predict,
        }
        seconds = {key: timed(partial(own, new), 3)[0] for key, own in methods.items()}
        seconds["predict, float64"] = timed(partial(model.predict, new.astype(float)), 3)[0]
        seconds["bare products"] = bare_products(model, new)
        predictions[name] = {key: 1e6 * own / len(new) for key, own in seconds.items()}
        for key in "predict", "SVC.predict":
            predictions[name][f"{key}, one row"] = 1e6 * timed(partial(methods[key], new[:1]), 9)[0]
    print(pd.DataFrame(fits).round(3), pd.DataFrame(predictions).round(1), sep="\n")


def paper_terms(n_kernels: int) -> list[tuple]:
    """The paper's two kinds of kernel on its two groupings, at one width or at five."""
    views = [
        BandGroupTransformer(11, "sqeuclidean", min_size=10, standardize=True),
        BandGroupTransformer(16, "correlation", min_size=8, standardize=True),
    ]
    return [
        (f"{view.proximity}-{kind.__name__}-{factor}", view, kind(factor * width))
        for view in views
        for kind, width in ((SquaredExponential, 2.0), (Correlation, 0.5))
        for factor in WIDTH_FACTORS[n_kernels]
    ]


def one_svm(n_kernels: int, X: Array, y: Array) -> None:
    """The least that any fit must do: the normalised Gram matrices, and one SVM on their sum."""
    terms = paper_terms(n_kernels)
    features = {view: view.fit_transform(X) for view in {view for _, view, _ in terms}}
    total = np.zeros((len(X), len(X)))
    for _, view, kernel in terms:
        K = kernel(features[view])
        total += np.divide(K, 1 - K.mean(), out=K)
    SVC(C=C, kernel="precomputed").fit(total, y)


def hinge() -> None:
    """Fits at C = 100 on the paper's protocol, over the Gram matrices and one SVM fit"""
    X, _, y, _ = pines_split("random", 0)
    for n_kernels in WIDTH_FACTORS:
        floor, _ = timed(partial(one_svm, n_kernels, X, y), 3)
        print(f"{n_kernels} kernels: Gram matrices and one SVM fit {floor:.2f} s")
        for p in 2, 1.1:
            for probability in True, False:
                model = LpMKLClassifier(paper_terms(n_kernels), p=p, C=C, probability=probability)
                seconds, _ = timed(partial(model.fit, X, y), 2)
                print(f"  p = {p}, probability={probability}: {seconds / floor:.1f}×", flush=True)


def show_fit(
    title: str, model: LpMKLClassifier, X: Array, X_test: Array, y: Array, y_test: Array
) -> None:
    seconds, _ = timed(partial(model.fit, X, y))
    print(
        f"{title}: {seconds:.1f} s, peak so far {peak_gb():.1f} GB, {len(model.support_):,} "
        f"support vectors, accuracy {model.score(X_test, y_test):.1%}",
        flush=True,
    )


def inducing() -> None:
    """The sparse model beside the exact one, on the paper's protocol"""
    for size in None, 1000, 500, 250:
        show_fit(f"n_inducing={size}", LpMKLClassifier(n_inducing=size), *pines_split("random", 0))


def large() -> None:
    """50,000 noisy blends of two pixels of one class, tested on other pixels"""
    X, y, _ = pixels()
    X, X_test, y, y_test = train_test_split(X, y, test_size=3000, stratify=y, random_state=0)
    rng = np.random.default_rng(0)
    first = rng.integers(len(y), size=50_000)
    members = {label: np.flatnonzero(y == label) for label in np.unique(y)}
    second = [rng.choice(members[label]) for label in y[first]]
    share = rng.uniform(0, 0.3, (len(first), 1))
    blends = (1 - share) * X[first] + share * X[second]
    X, X_test = (A + rng.normal(0, 30, A.shape) for A in (blends, X_test))
    print(f"detector: {timed(partial(SpectralNoveltyDetector().fit, X))[0]:.1f} s")
    show_fit("classifier", LpMKLClassifier(), X, X_test, y[first], y_test)


if __name__ == "__main__":
    LpMKLClassifier().fit(np.eye(8), [0, 1] * 4)  # Keeps the import of cvxpy out of the timings.
    run(__doc__, defaults, hinge, inducing, large)
