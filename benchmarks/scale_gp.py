"""The Gaussian process on whole libraries. Run a part alone to see its own peak of memory."""

from functools import partial

import numpy as np
from sklearn.model_selection import train_test_split
from timing import peak_gb, run, timed
from trait_tables import load

from skhsi import MultitaskGPRegressor


def quality(gp: MultitaskGPRegressor, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, float]:
    """Each trait's RMSE, and the coverage of the 90% intervals."""
    lower, upper = gp.predict_interval(X)
    covered = np.sum((lower <= Y) & (upper >= Y)) / np.sum(~np.isnan(Y))
    return np.sqrt(np.nanmean((gp.predict(X) - Y) ** 2, axis=0)), covered


def diesel() -> None:
    """The default fit on all of the diesel table"""
    seconds, gp = timed(partial(MultitaskGPRegressor().fit, *load("diesel_swri")))
    print(f"{seconds:.0f} s, {peak_gb():.1f} GB, inducing samples: {gp.n_inducing_}")


def sparse() -> None:
    """The sparse model beside the exact one, on 588 diesel samples"""
    X, X_test, Y, Y_test = train_test_split(*load("diesel_swri"), random_state=0)
    exact, covered = quality(MultitaskGPRegressor().fit(X, Y), X_test, Y_test)
    print(f"exact: coverage {covered:.1%}")
    for m in (400, 200, 100):
        gp = MultitaskGPRegressor(n_inducing=m, random_state=0).fit(X, Y)
        error, covered = quality(gp, X_test, Y_test)
        mean, worst = np.exp(np.log(error / exact).mean()), max(error / exact)
        print(f"{m} inducing: RMSE {mean:.3f} of exact (worst {worst:.3f}), coverage {covered:.1%}")


def draws() -> None:
    """sample_y at its limit of 10,000 cells"""
    X, Y = simulated(5200)
    gp = MultitaskGPRegressor().fit(X[:200], Y[:200, :2])
    print(f"{timed(partial(gp.sample_y, X[200:], 10))[0]:.0f} s, {peak_gb():.1f} GB")


def simulated(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Reflectance of twelve absorbers at 200 bands; ten traits with a noise of 0.1."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, 200) - rng.uniform(size=(12, 1))) / 0.06) ** 2))
    mixing, amounts = rng.normal(size=(2, 12, 10)), rng.uniform(size=(n, 12))
    X = np.exp(-amounts @ peaks / 2) + rng.normal(0, 0.002, (n, 200))
    return X, amounts @ mixing[0] + np.sin(amounts @ mixing[1]) + rng.normal(0, 0.1, (n, 10))


def library() -> None:
    """Simulated libraries of ten traits, with 30% of the values missing"""
    X, Y = simulated(22_000)
    Y[np.random.default_rng(1).uniform(size=Y.shape) < 0.3] = np.nan
    for n in (5_000, 20_000):
        seconds, gp = timed(partial(MultitaskGPRegressor(random_state=0).fit, X[:n], Y[:n]))
        error, covered = quality(gp, X[20_000:], Y[20_000:])
        print(
            f"{n:,} samples: {seconds:.0f} s, {peak_gb():.1f} GB, {gp.n_inducing_} inducing, "
            f"RMSE {error.mean():.3f}, coverage {covered:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    run(__doc__, diesel, sparse, draws, library)
