"""The regressor's speed beside its peers and the bare linear algebra, and both models' threads.

    python benchmarks/speed_models.py [--parts predictions threads]

The spectra are simulated canopies, except for the paper's model, which gets real leaves.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import GPy
import numpy as np
from simulated import canopies
from sklearn.cross_decomposition import PLSRegression
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits
from timing import run, timed

from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi.datasets import fetch_ely_leaves
from skhsi.kernels import NeuralNetwork, SquaredExponential

PAPER = {"rank": 1, "noise": "independent", "inference": "likelihood", "warp": False}
COMP = MultitaskGPRegressor([SquaredExponential(), NeuralNetwork()], **PAPER)


def table(n: int, n_traits: int) -> tuple[np.ndarray, np.ndarray]:
    X, parameters = canopies(22_000)
    return X[:n], standardised(parameters[:n, :n_traits])


def pixels(n: int) -> np.ndarray:
    X, _ = canopies(22_000)
    return np.resize(X.astype(np.float32), (n, X.shape[1]))


def standardised(Y: np.ndarray) -> np.ndarray:
    return (Y - np.nanmean(Y, axis=0)) / np.nanstd(Y, axis=0)


def gpy_model(X: np.ndarray, Z: np.ndarray):
    """MTGP-COMP before fitting. GPy's MLP kernel is the arcsine kernel."""
    d, seen = X.shape[1], ~np.isnan(Z.T)
    lcm = GPy.util.multioutput.LCM(d, len(seen), [GPy.kern.RBF(d), GPy.kern.MLP(d)], W_rank=1)
    inputs, outputs = [X[s] for s in seen], [z[s, None] for z, s in zip(Z.T, seen, strict=True)]
    model = GPy.models.GPCoregionalizedRegression(inputs, outputs, kernel=lcm)
    mlp = model.kern.parts[1].parts[0]
    mlp.bias_variance.fix(1 / np.median(1 + np.sum(X**2, axis=1)))
    return model


def gpy_fit(X: np.ndarray, Z: np.ndarray) -> float:
    """Fit, and return the log likelihood."""
    model = gpy_model(X, Z)
    model.optimize()
    return float(model.log_likelihood())


def gpy_predict(model, X: np.ndarray, n_tasks: int) -> tuple[np.ndarray, np.ndarray]:
    task = np.repeat(np.arange(n_tasks), len(X))[:, None]
    inputs = np.hstack([np.tile(X, (n_tasks, 1)), task])
    return model.predict(inputs, Y_metadata={"output_index": task})


def fits() -> None:
    """Default fits, beside a search over PLS and scikit-learn's GP, each once for every trait"""
    for n, n_traits in (30, 1), (200, 2), (200, 10), (1000, 2):
        X, Y = table(n, n_traits)
        search = GridSearchCV(PLSRegression(), {"n_components": range(1, 21)})
        gp = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(0.1))
        ours, _ = timed(partial(MultitaskGPRegressor().fit, X, Y), 2)
        pls, rbf = (sum(timed(partial(peer.fit, X, y))[0] for y in Y.T) for peer in (search, gp))
        print(f"{n} × {n_traits}: {ours:.2f} s, {ours / pls:.2f} of PLS, {ours / rbf:.2f} of GP")


def paper_fit() -> None:
    """MTGP-COMP on N and C of 178 leaves at 1,901 bands, a third of N held out, one start"""
    leaves = fetch_ely_leaves()
    X, Z = leaves.data / 100, leaves.target[:, :2].copy()
    Z[::3, 0] = np.nan
    Z = standardised(Z)
    ours, _ = timed(partial(COMP.fit, X, Z), 3)
    print(f"skhsi: {ours:.2f} s, log likelihood {COMP.log_marginal_likelihood_value_:.2f}")
    seconds, value = timed(partial(gpy_fit, X, Z))
    print(f"GPy: {seconds:.1f} s, {seconds / ours:.0f}×, log likelihood {value:.2f}")


def predictions() -> None:
    """Two traits from 200 samples: microseconds a pixel, beside the bare products and two peers"""
    (X, Y), scene = table(200, 2), pixels(20_000)
    model, (n, bands), cells = MultitaskGPRegressor().fit(X, Y), X.shape, Y.size

    def microseconds(predict: Callable, count: int = len(scene)) -> float:
        return 1e6 * timed(partial(predict, scene[:count]), 5)[0] / count

    # The shapes of the matrices that a pixel is multiplied by. A triangular one counts as half.
    features = [(bands, 45)] * 3 + [(bands, 95)] * 2
    for_means = features + [(45, n)] * 3 + [(95, n)] + [(19, n)] * 5 + [(n, 2)] * 11
    for_deviations = [(bands, n)] * 4 + [(bands, bands // 2)] * 4 + [(cells, cells // 2)]

    def bare(operands: list, rows: np.ndarray) -> None:
        for _ in range(len(rows) // 500):
            for left, right in operands:
                left @ right

    for return_std, shapes in (False, for_means), (True, for_means + for_deviations):
        operands = [(np.ones((500, i), "f4"), np.ones((i, j), "f4")) for i, j in shapes]
        ours = microseconds(partial(model.predict, return_std=return_std))
        floor = microseconds(partial(bare, operands))
        print(f"{return_std=}: {ours:.1f} µs, {ours / floor:.1f}× the bare products")

    kernel = 1.0 * RBF() + WhiteKernel(0.1)
    singles = [GaussianProcessRegressor(kernel, optimizer=None).fit(X, y) for y in Y.T]
    sklearn = microseconds(lambda rows: [gp.predict(rows, return_std=True) for gp in singles])
    gpy = microseconds(partial(gpy_predict, gpy_model(X, Y), n_tasks=2), 1000)
    comp = microseconds(partial(COMP.fit(X, Y).predict, return_std=True))
    print(f"scikit-learn, RBF: {sklearn:.1f} µs; MTGP-COMP: {comp:.1f} µs, in GPy {gpy:.0f} µs")


def jobs() -> Iterator[tuple[str, Callable]]:
    def classes(n: int) -> tuple[np.ndarray, np.ndarray]:
        X, Y = table(n, 2)
        return X, np.digitize(Y[:, 0], [-0.6, 0.6]) + 3 * (Y[:, 1] > 0)

    gp, mkl, scene = MultitaskGPRegressor(random_state=0), LpMKLClassifier(), pixels(100_000)
    yield "regressor, fit of 100", partial(gp.fit, *table(100, 2))
    yield "regressor, 100 deviations", partial(gp.predict, scene[:100], return_std=True)
    yield "regressor, 100,000 means", partial(gp.predict, scene)
    yield "regressor, 100,000 deviations", partial(gp.predict, scene, return_std=True)
    yield (
        "regressor, search on 60",
        partial(GridSearchCV(gp, {"warp": [False, True]}, cv=3).fit, *table(60, 1)),
    )
    yield "regressor, fit of 1,500", partial(gp.fit, *table(1500, 2))
    yield "regressor, fit of 10,000", partial(gp.fit, *table(10_000, 3))
    yield "classifier, fit of 100", partial(mkl.fit, *classes(100))
    yield "classifier, 100,000 probabilities", partial(mkl.predict_proba, scene)
    yield "classifier, fit of 4,000", partial(mkl.fit, *classes(4000))


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def threads() -> None:
    """The time with a thread for each core over that with one, alone and beside a busy process"""

    def ratio(work: Callable, repeats: int) -> float:
        seconds = []
        for n_threads in os.cpu_count(), 1:
            with threadpool_limits(n_threads):
                seconds.append(timed(work, repeats)[0])
        return seconds[0] / seconds[1]

    for name, work in jobs():
        seconds, _ = timed(work)
        repeats = int(np.clip(2 / seconds, 1, 20))
        alone = ratio(work, repeats)
        with busy_process():
            beside = ratio(work, repeats)
        print(f"{name}: {seconds:.3g} s; alone {alone:.2f}, beside {beside:.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run(__doc__, fits, paper_fit, predictions, threads)
