"""The Gaussian process beside its peers and beside the bare linear algebra."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gp_peers
import numpy as np
import rasterio
from scipy.linalg import lapack
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from timing import run, timed
from trait_tables import load, soil_pixels, soils

from skhsi import MultitaskGPRegressor, predict_image
from skhsi._gp.inputs import training_data
from skhsi._gp.objective import Objective
from skhsi._gp.warp import Warp
from skhsi._utils.log import Progress
from skhsi._views.covariates import Covariates
from skhsi._views.defaults import regressor_terms
from skhsi._views.grams import TunableKernels
from skhsi._views.terms import Table, in_windows, resolve_terms, term_prior
from skhsi._views.views import fit_views
from skhsi.kernels import NeuralNetwork, SquaredExponential

PAPER = {"rank": 1, "noise": "independent", "inference": "likelihood", "warp": False}
COMP = MultitaskGPRegressor([SquaredExponential(), NeuralNetwork()], **PAPER)


def standardised(Y: np.ndarray) -> np.ndarray:
    return (Y - np.nanmean(Y, axis=0)) / np.nanstd(Y, axis=0)


def fit() -> None:
    """MTGP-COMP on N and C of 178 leaves at 1,901 bands, a third of N held out, one start"""
    import gpytorch  # noqa: F401 (loaded before the clock starts)

    X, Y = load("ely_leaves")
    X, Z = X / 100, Y[:, :2].copy()
    Z[::3, 0] = np.nan
    Z = standardised(Z)
    ours, _ = timed(partial(COMP.fit, X, Z), 3)
    print(f"skhsi: {ours:.2f} s, log likelihood {COMP.log_marginal_likelihood_value_:.2f}")
    for peer in (gp_peers.gpytorch_fit, gp_peers.gpy_fit):
        seconds, value = timed(partial(peer, X, Z))
        print(
            f"{peer.__name__}: {seconds:.1f} s, {seconds / ours:.0f}×, log likelihood {value:.2f}"
        )


def likelihood() -> None:
    """One likelihood and gradient, as a multiple of a Cholesky factor and inverse"""
    rng = np.random.default_rng(0)
    for cells in (300, 1000, 3000):
        n = cells * 3 // 5
        X, Y = rng.normal(size=(n, 200)).cumsum(axis=1), rng.normal(size=(n, 2))
        Y[: n // 3, 0] = np.nan
        sigma = np.cov(rng.normal(size=(cells, 50))) + np.eye(cells)
        repeats = max(3, 10**7 // cells**2)
        floor, _ = timed(lambda s=sigma: lapack.dpotri(lapack.dpotrf(s.T)[0]), repeats)
        for name, model in [("MTGP-COMP", COMP), ("default", MultitaskGPRegressor())]:
            terms = resolve_terms(model.kernels, regressor_terms, Table(X, Covariates(), X), 0)
            terms = in_windows(terms)
            views, _ = fit_views(terms, X, Y)
            grams = TunableKernels(
                [t.kernel for t in terms], [views.pairs(views.transform(X))], np.ones(len(X), bool)
            )
            rest = Warp.standardising(Y), model._settings(2, Progress(False))
            data, _ = training_data(X, Y, None, None, None, None, None, merge_copies=False)
            objective = Objective(grams, term_prior(terms), [data], *rest)
            seconds, _ = timed(partial(objective, objective.starts()[0]), repeats)
            print(f"{cells} cells, {name}: {1e3 * seconds:.1f} ms, {seconds / floor:.2f}×")


def products() -> None:
    """The default's predictions, as a multiple of the bare matrix products that they hold"""
    X, Y = soils(200)
    scene, model = soil_pixels(X, 50_000), MultitaskGPRegressor().fit(X, Y)
    bands, n, cells = X.shape[1], len(X), Y.size
    views = [(bands, 45)] * 3 + [(bands, 95)] * 2
    mean = views + [(45, n)] * 3 + [(95, n)] + [(19, n)] * 5 + [(n, 2)] * 11
    # A triangular product counts as half.
    more = [(bands, n)] * 4 + [(bands, bands // 2)] * 4 + [(cells, cells // 2)] * 2

    def bare(operands: list) -> None:
        for _ in range(len(scene) // 500):
            for left, right in operands:
                left @ right

    for name, shapes in ("mean", mean), ("mean and deviation", mean + more):
        operands = [(np.ones((500, i), "f4"), np.ones((i, j), "f4")) for i, j in shapes]
        seconds, _ = timed(partial(model.predict, scene, return_std=name != "mean"), 5)
        floor, _ = timed(partial(bare, operands), 5)
        print(f"{name}: {len(scene) / seconds:,.0f} pixels/s, {seconds / floor:.1f}×")


def std_map() -> None:
    """Means and deviations of two traits, in pixels a second"""
    X, Z = soils(200)
    Z = standardised(Z)
    scene = soil_pixels(X, 20_000)

    def rate(predict, n: int) -> float:
        return n / timed(partial(predict, scene[:n]), 3)[0]

    def with_std(*models):
        return lambda pixels: [model.predict(pixels, return_std=True) for model in models]

    kernel = 1.0 * RBF() + WhiteKernel(0.1)
    singles = [GaussianProcessRegressor(kernel, optimizer=None).fit(X, z) for z in Z.T]
    gpy = rate(partial(gp_peers.gpy_predict, gp_peers.gpy_model(X, Z), n_tasks=2), 1000)
    sklearn = rate(with_std(*singles), len(scene))
    print(f"GPy, MTGP-COMP: {gpy:,.0f}; scikit-learn, SE once a trait: {sklearn:,.0f}")
    for name, model in [
        ("MTGP-SC (SE)", MultitaskGPRegressor([SquaredExponential()], **PAPER)),
        ("MTGP-COMP", COMP),
        ("default", MultitaskGPRegressor()),
    ]:
        ours = rate(with_std(model.fit(X, Z)), len(scene))
        print(f"{name}: {ours:,.0f}, {ours / gpy:.0f}× GPy, {ours / sklearn:.1f}× scikit-learn")


def workers() -> None:
    """A GeoTIFF of 160,000 pixels mapped by the default model, with one worker and with two"""
    X, Z = soils(200)
    Z = standardised(Z)
    model, cube = MultitaskGPRegressor().fit(X, Z), soil_pixels(X, 400**2).T.reshape(-1, 400, 400)
    with TemporaryDirectory() as folder:
        scene, output = Path(folder) / "scene.tif", Path(folder) / "map.tif"
        grid = "EPSG:32616", rasterio.Affine(1, 0, 5e5, 0, -1, 4e6)
        with rasterio.open(scene, "w", "GTiff", 400, 400, 200, *grid, "float32") as dataset:
            dataset.write(cube)
        work = partial(predict_image, model, scene, output, progress=False)
        one, two = (timed(partial(work, n_jobs=n), 2)[0] for n in (1, 2))
    print(f"{one:.1f} s and {two:.1f} s: {one / two:.2f}×")


if __name__ == "__main__":
    run(__doc__, fit, likelihood, products, std_map, workers)
