"""What an expert would run: PLS, ridge, PCA-LDA and an SVM, each tuned by cross-validation.

All work on Gram matrices, so that a choice among nine pretreatments stays cheap. Their answers
are cached in the temporary folder.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from joblib import Memory
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVC

cached = Memory(Path(tempfile.gettempdir()) / "skhsi-benchmarks", verbose=0).cache


def snv(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(1, keepdims=True)) / np.maximum(X.std(1, keepdims=True), 1e-12)


def pretreated(X: np.ndarray, X_test: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each pretreatment's name, and both tables stacked and centred on the training rows."""
    n, n_bands = X.shape
    raw = np.vstack([X, X_test]).astype(float)
    versions = {"raw": raw, "scaled": raw / np.maximum(raw[:n].std(0), 1e-12)}
    if n_bands >= 24:
        narrow, wide = max(5, int(0.012 * n_bands) | 1), max(11, int(0.04 * n_bands) | 1)
        for name, base in ("raw", raw), ("snv", snv(raw)):
            versions[name] = base
            for window, order in (narrow, 1), (wide, 1), (wide, 2):
                derivative = savgol_filter(base, window, 2, deriv=order)
                versions[f"{name}, derivative {order} over {window}"] = derivative
    for name, Z in versions.items():
        yield name, Z - Z[:n].mean(0)


def centred(K: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The training and test blocks of a Gram matrix, about the training rows' mean."""
    A, B = K[np.ix_(train, train)], K[np.ix_(test, train)]
    mean = A.mean(0)
    return A - mean - mean[:, None] + mean.mean(), B - mean - B.mean(1)[:, None] + mean.mean()


def fold_splits(fold_of_row: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in np.unique(fold_of_row)
    ]


def group_numbers(groups: np.ndarray | None, n: int) -> np.ndarray:
    return np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]


# Traits -----------------------------------------------------------------------------------------


def pls_path(A: np.ndarray, B: np.ndarray, y: np.ndarray, most: int = 25) -> np.ndarray:
    """Predictions of PLS1 with 1 to ``most`` components, from centred Gram matrices."""
    residual, prediction = y - y.mean(), np.full(len(B), y.mean())
    scores, weights, path = [], [], []
    for _ in range(most):
        weight, score = residual.copy(), A @ residual
        for _pass in range(2):  # Gram-Schmidt needs a second pass to stay orthogonal.
            for earlier_score, earlier_weight in zip(scores, weights, strict=True):
                overlap = earlier_score @ score
                score, weight = score - overlap * earlier_score, weight - overlap * earlier_weight
        size = np.linalg.norm(score)
        if len(scores) < len(y) - 2 and size > 1e-13 * np.trace(A) * np.linalg.norm(residual):
            scores.append(score / size)
            weights.append(weight / size)
            loading = scores[-1] @ residual
            prediction = prediction + loading * (B @ weights[-1])
            residual = residual - loading * scores[-1]
        path.append(prediction)
    return np.array(path).T


def ridge_path(A: np.ndarray, B: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Predictions of ridge regression with 31 penalties, from centred Gram matrices."""
    values, V = np.linalg.eigh(A)
    penalties = np.logspace(-9, 1, 31) * max(np.trace(A), 1e-300)
    shrunk = (V.T @ (y - y.mean()))[:, None] / (np.maximum(values, 0)[:, None] + penalties)
    return y.mean() + (B @ V) @ shrunk


@cached
def regressors(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, groups: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Predictions of "pls" on raw spectra, and of the "expert".

    The expert is the mean of PLS and ridge, each with its best pretreatment, which beats either.
    """
    n, numbers = len(y), group_numbers(groups, len(y))
    splits = fold_splits(np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % 5)
    candidates = {pls_path: [], ridge_path: []}
    for _, Z in pretreated(X, X_test):
        K = Z @ Z[:n].T
        grams = [centred(K, train, test) for train, test in splits]
        final = centred(K, np.arange(n), np.arange(n, len(K)))
        for path, found in candidates.items():
            loss = sum(
                np.sum((path(*gram, y[train]) - y[test, None]) ** 2, axis=0)
                for gram, (train, test) in zip(grams, splits, strict=True)
            )
            found.append((loss.min(), path(*final, y)[:, loss.argmin()]))
    best = [min(found, key=lambda candidate: candidate[0])[1] for found in candidates.values()]
    return {"expert": np.mean(best, axis=0), "pls": candidates[pls_path][0][1]}


@cached
def local_pls(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """For each test row, the mean of PLS models of 8 to 20 components on its 200 neighbours."""
    n, raw = len(y), np.vstack([X, X_test]).astype(float)
    window = max(5, int(0.012 * raw.shape[1]) | 1)
    for_distances, for_models = [], []
    for V in raw, *(savgol_filter(base, window, 2, deriv=1) for base in (snv(raw), raw)):
        bin_size = V.shape[1] // 250 or 1
        V = V[:, : V.shape[1] // bin_size * bin_size].reshape(len(V), -1, bin_size).mean(2)
        sd = V[:n].std(0)
        V = (V - V[:n].mean(0)) / np.maximum(sd, 0.05 * np.median(sd))
        values, axes = (part[..., ::-1] for part in np.linalg.eigh(V[:n].T @ V[:n]))
        for views, k, shrinkage in (for_distances, 25, 1e-3), (for_models, 60, 0.1):
            F = V @ axes[:, :k] / np.sqrt(np.maximum(values[:k], 0) + shrinkage * values.sum())
            views.append(F / np.linalg.norm(F[:n]))
    position, F, predictions = np.hstack(for_distances), np.hstack(for_models), []
    for row in range(n, len(raw)):
        near = np.argsort(np.sum((position[:n] - position[row]) ** 2, axis=1))[:200]
        centre = F[near].mean(0)
        G = F[near] - centre
        path = pls_path(G @ G.T, (G @ (F[row] - centre))[None], y[near], 20)
        predictions.append(path[0, 7:].mean())
    return np.array(predictions)


@cached
def network(X: np.ndarray, Y: np.ndarray, X_test: np.ndarray, noise: float) -> np.ndarray:
    """A perceptron of two layers, on 30 principal components that are whitened above the noise."""
    pca, centre, sd = PCA(30, random_state=0).fit(X), Y.mean(0), Y.std(0)
    scale = np.sqrt(pca.explained_variance_ + 30 * noise**2)
    perceptron = MLPRegressor(
        hidden_layer_sizes=(128, 128),
        activation="tanh",
        batch_size=128,
        learning_rate_init=2e-3,
        max_iter=3_000_000 // len(X),
        early_stopping=True,
        n_iter_no_change=10**6,
        random_state=0,
    )
    perceptron.fit((pca.transform(X) / scale).astype("f4"), ((Y - centre) / sd).astype("f4"))
    return perceptron.predict(pca.transform(X_test) / scale) * sd + centre


# Classes ----------------------------------------------------------------------------------------


def lda_path(K: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The classes that LDA gives on 2 to 70 principal components."""
    A, B = centred(K, train, test)
    values, V = (part[..., ::-1] for part in np.linalg.eigh(A))
    present, own = np.unique(y[train], return_inverse=True)
    most = min(int(0.7 * (len(train) - len(present))), np.sum(values > 1e-12 * values[0]))
    path = []
    for k in np.clip([2, 4, 6, 9, 12, 16, 22, 30, 45, 70], 1, max(most, 1)):
        scores, test_scores = V[:, :k], B @ V[:, :k] / values[:k]
        means = np.array([scores[own == c].mean(0) for c in range(len(present))])
        within = np.cov((scores - means[own]).T).reshape(k, k) + 1e-9 * np.eye(k)
        W = np.linalg.solve(within, means.T)
        evidence = test_scores @ W - (means.T * W).sum(0) / 2 + np.log(np.bincount(own))
        path.append(present[evidence.argmax(1)])
    return np.array(path).T


def svm_path(squares: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The classes that an RBF SVM gives with four widths and four values of C."""
    path = []
    for gamma in (1, 0.1, 0.01, 0.001):
        K = np.exp(-gamma * squares[:, train])
        for C in (1, 30, 1e3, 3e4):
            path.append(SVC(C=C, kernel="precomputed").fit(K[train], y[train]).predict(K[test]))
    return np.array(path).T


@cached
def classifiers(
    X: np.ndarray, labels: np.ndarray, X_test: np.ndarray, groups: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The labels from PCA-"lda" with its best pretreatment, and from a tuned RBF "svm"."""
    classes, y = np.unique(labels, return_inverse=True)
    n, numbers = len(y), group_numbers(groups, len(y))
    first_rows = np.unique(numbers, return_index=True)[1]
    by_class = np.lexsort((np.random.default_rng(0).random(len(first_rows)), y[first_rows]))
    fold_of_group = np.argsort(by_class) % 5
    splits = [pair for pair in fold_splits(fold_of_group[numbers]) if len(set(y[pair[0]])) > 1]

    def tuned(path, matrix: np.ndarray) -> tuple[int, np.ndarray]:
        wrong = sum((path(matrix, y, a, b) != y[b, None]).sum(0) for a, b in splits)
        final = path(matrix, y, np.arange(n), np.arange(n, len(matrix)))
        return wrong.min(), classes[final[:, wrong.argmin()]]

    versions = dict(pretreated(X, X_test))
    ldas = [tuned(lda_path, Z @ Z[:n].T) for Z in versions.values()]
    Z = versions["scaled"]
    norms = np.sum(Z**2, axis=1)
    squares = np.maximum(norms[:, None] + norms[:n] - 2 * Z @ Z[:n].T, 0) / norms[:n].mean()
    return {"lda": min(ldas, key=lambda lda: lda[0])[1], "svm": tuned(svm_path, squares)[1]}
