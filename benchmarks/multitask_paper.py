"""The ten models of Gewali and Monteiro, under their protocol, on the leaves of Ely et al.

A third of the primary trait is held out; the secondary trait stays known for every leaf.
"""

import argparse

import experts
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import r2_score

from skhsi import MultitaskGPRegressor
from skhsi.datasets import fetch_ely_leaves
from skhsi.kernels import NeuralNetwork, SquaredExponential

SE, NN = SquaredExponential(), NeuralNetwork()
KERNELS = {"SE": SE, "NN": NN, "sum": SE + 1.0 * NN}
# For each model: its kernels, its noise, and whether it sees the secondary trait.
MODELS = {
    f"{family} ({name})": ([kernel], noise, family != "GP")
    for family, noise in [
        ("GP", "independent"),
        ("MTGP-SC", "independent"),
        ("MTGP-SN", "correlated"),
    ]
    for name, kernel in KERNELS.items()
} | {"MTGP-COMP": ([SE, NN], "independent", True)}
PAPER = {"rank": "auto", "inference": "likelihood", "warp": False, "n_restarts": 4}


def trial(X: np.ndarray, Y: np.ndarray, seed: int) -> dict[str, dict[str, float]]:
    Y = Y.copy()
    held = np.random.default_rng(seed).permutation(len(X)) < len(X) // 3
    truth = Y[held, 0]
    Y[held, 0] = np.nan

    predictions = {}
    for name, (kernels, noise, multitask) in MODELS.items():
        gp = MultitaskGPRegressor(kernels, noise=noise, random_state=seed, **PAPER)
        predictions[name] = gp.fit(X, Y if multitask else Y[:, :1]).predict(X[held])[:, 0]
    predictions["PLS"] = experts.regressors(X[~held], Y[~held, 0], X[held])["pls"]
    predictions["default"] = MultitaskGPRegressor().fit(X, Y).predict(X, y_known=Y)[held, 0]
    return {
        name: {"r²": np.corrcoef(truth, values)[0, 1] ** 2, "R²": r2_score(truth, values)}
        for name, values in predictions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traits", nargs=2, default=["N", "C"], metavar=("PRIMARY", "SECONDARY"))
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    leaves = fetch_ely_leaves()
    Y = leaves.target[:, [leaves.target_names.index(name) for name in options.traits]]
    trials = Parallel(options.jobs)(
        delayed(trial)(leaves.data / 100, Y, seed) for seed in range(options.trials)
    )
    scores = pd.concat(pd.DataFrame(scores).T for scores in trials)
    print("{} given {}".format(*options.traits), f"in {options.trials} trials")
    print(scores.groupby(level=0, sort=False).agg(["mean", "std"]).round(3))


if __name__ == "__main__":
    main()
