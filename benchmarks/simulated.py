"""Does the regressor keep learning? Canopies simulated by PROSAIL, beside a small neural network.

    python benchmarks/simulated.py [--sizes 1000 4000 20000] [--traits 4] [--save FILE]

An error is the RMSE over the trait's standard deviation, as a mean over leaf area, chlorophyll,
water, dry matter and, as a fifth trait, leaf structure. Seconds are processor time.
"""

import argparse
import time
import warnings
from pathlib import Path

import experts
import numpy as np
import pandas as pd
import prosail
from sklearn.cross_decomposition import PLSRegression
from timing import peak_gb

from skhsi import MultitaskGPRegressor

RANGES = {
    "lai": (0.3, 7), "cab": (10, 80), "cw": (0.003, 0.035), "cm": (0.002, 0.016),
    "n": (1.2, 2.2), "car": (2, 18), "cbrown": (0, 0.4), "lidfa": (30, 70), "hspot": (0.02, 0.2),
    "tts": (20, 50), "tto": (0, 15), "psi": (0, 180), "rsoil": (0.5, 1.4), "psoil": (0, 1),
}  # fmt: skip
NOISE, N_TEST = 0.002, 2000


@experts.cached
def canopies(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Noisy reflectance in bands of 10 nm, without the water bands, and the parameters."""
    rng = np.random.default_rng(seed)
    drawn = rng.uniform(*np.array(list(RANGES.values())).T, (n, len(RANGES)))
    X = np.empty((n, 210))
    for spectrum, values in zip(X, drawn, strict=True):
        fine = prosail.run_prosail(**dict(zip(RANGES, values, strict=True)), typelidf=2)
        spectrum[:] = fine[:2100].reshape(210, 10).mean(axis=1)
    nm = np.arange(404.5, 2500, 10)
    X = X[:, (abs(nm - 1395) > 55) & (abs(nm - 1875) > 85) & (nm < 2420)]
    return X * rng.normal(1, 0.01, (n, 1)) + rng.normal(0, NOISE, X.shape), drawn


def scores(X: np.ndarray, Y: np.ndarray, X_test: np.ndarray, Y_test: np.ndarray) -> dict:
    def error(predicted: np.ndarray) -> float:
        return np.mean(np.sqrt(np.mean((predicted - Y_test) ** 2, axis=0)) / Y_test.std(axis=0))

    start = time.process_time()
    model = MultitaskGPRegressor(random_state=0).fit(X, Y)
    fitted = time.process_time()
    low, high = model.predict_interval(X_test)
    done = time.process_time()
    ours, network = error(model.predict(X_test)), error(experts.network(X, Y, X_test, NOISE))
    return {
        "skhsi": ours,
        "network": network,
        "PLS": error(PLSRegression(min(25, len(X) // 10)).fit(X, Y).predict(X_test)),
        "/network": ours / network,
        "covered": np.mean((low <= Y_test) & (Y_test <= high)),
        "seconds": fitted - start,
        "µs an interval": 1e6 * (done - fitted) / len(X_test),
        "peak GB": peak_gb(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 4000, 20000])
    parser.add_argument("--traits", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, metavar="FILE")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    X, parameters = canopies(max(args.sizes) + N_TEST, args.seed)
    Y = parameters[:, : args.traits]
    test = X[-N_TEST:].astype(np.float32), Y[-N_TEST:]
    table = pd.DataFrame({n: scores(X[:n], Y[:n], *test) for n in args.sizes}).T
    if args.save:
        table.to_csv(args.save, index_label="samples")
    print(table.round(3).to_string())
