import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern, PairwiseKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC

import skhsi
from skhsi import kernels
from skhsi._utils.pairs import Pairs
from skhsi._views.grams import checked_gram, gram, gram_and_gradients
from skhsi.kernels import (
    Correlation,
    Linear,
    Matern32,
    NeuralNetwork,
    SpectralAngle,
    SquaredExponential,
)

FORMULAS = {
    SquaredExponential: lambda x, z, s: np.exp(-np.sum((x - z) ** 2) / (2 * s**2)),
    Matern32: lambda x, z, s: Matern(s, nu=1.5)([x], [z])[0, 0],
    NeuralNetwork: lambda x, z, s: np.arcsin(
        (1 + x @ z) / np.sqrt((s**2 + 1 + x @ x) * (s**2 + 1 + z @ z))
    ),
    Correlation: lambda x, z, s: np.exp(-(1 - np.corrcoef(x, z)[0, 1]) / (2 * s**2)),
    SpectralAngle: lambda x, z, s: np.exp(-np.arccos(x @ z / np.sqrt((x @ x) * (z @ z))) / s),
    Linear: lambda x, z, s: x @ z / s**2,
}
COMPOSITES = [
    SquaredExponential(2.0) + 0.5 * NeuralNetwork(0.7),
    Correlation(0.8) * Linear(3.0, "fixed") + Matern(1.5) + WhiteKernel(0.1),
    SpectralAngle(0.6) ** 2,
]
each_kind = pytest.mark.parametrize("kind", FORMULAS)


@pytest.fixture
def X():
    return np.random.default_rng(0).uniform(size=(14, 6))


@each_kind
def test_values_follow_the_formula(kind, X):
    expected = [[FORMULAS[kind](x, z, 0.7) for z in X[5:]] for x in X[:5]]
    assert_allclose(kind(0.7)(X[:5], X[5:]), expected, rtol=1e-10)
    assert_allclose(kind(0.7).diag(X), np.diag(kind(0.7)(X)))


@pytest.mark.parametrize("kernel", [kind(0.7) for kind in FORMULAS] + COMPOSITES, ids=repr)
def test_gradients_match_finite_differences(kernel, X):
    K, tensor = kernel(X, eval_gradient=True)
    shared, gradients = gram_and_gradients(kernel, Pairs(X))
    assert_allclose(shared, K)
    assert_allclose(gram(kernel, Pairs(X[:3], X)), kernel(X[:3], X))
    assert len(gradients) == kernel.n_dims
    for i, step in enumerate(1e-6 * np.eye(kernel.n_dims)):
        up, down = (kernel.clone_with_theta(kernel.theta + s)(X) for s in (step, -step))
        assert_allclose(tensor[:, :, i], (up - down) / 2e-6, atol=1e-7)
        assert_allclose(gradients[i], tensor[:, :, i], atol=1e-12)


@each_kind
def test_valid_on_zero_flat_and_repeated_spectra(kind, X):
    X = np.vstack([X, X[:2], 3 * X[:1], np.zeros((2, 6)), np.full((1, 6), 0.1)])
    K = kind(0.5)(X)
    assert_allclose(K, K.T, atol=1e-14)
    assert_allclose(K, kind(0.5)(X, X), atol=1e-7)
    assert np.linalg.eigvalsh(K)[0] > -1e-7


@each_kind
def test_int16_does_not_overflow(kind, X):
    counts = (X * 30000).astype(np.int16)
    kernel = kind(kind().typical_length_scale(Pairs(counts)))
    assert_allclose(kernel(counts), kernel(counts.astype(float)))
    assert_allclose(kernel.diag(counts), kernel.diag(counts.astype(float)))


def test_distances_survive_a_large_offset(X):
    assert_allclose(SquaredExponential()(X + 1e7), RBF()(X), atol=1e-7)


@each_kind
def test_works_in_scikit_learn_estimators(kind, X):
    y, kernel = X[:, 0] - X[:, 1], kind(0.9)
    K = kernel(X)
    expected = K @ np.linalg.solve(K + 0.1 * np.eye(len(X)), y)
    assert_allclose(KernelRidge(0.1, kernel=kernel).fit(X, y).predict(X), expected, atol=1e-6)
    gp = GaussianProcessRegressor(kernel, alpha=0.1).fit(X, y)
    assert gp.log_marginal_likelihood_value_ > gp.log_marginal_likelihood(kernel.theta)
    assert_allclose(
        SVC(kernel=kernel).fit(X, y > 0).decision_function(X),
        SVC(kernel="precomputed").fit(K, y > 0).decision_function(K),
        atol=1e-3,
    )


@pytest.mark.parametrize("value", [None, 0, -1.0, np.nan, [1.0, 2.0]])
def test_bad_length_scale_is_named(value, X):
    with pytest.raises(ValueError, match="length_scale of SquaredExponential"):
        SquaredExponential(value)(X)


def test_repr_shows_the_length_scale_itself():
    assert repr(Correlation(0.5)) == "Correlation(length_scale=0.5)"


def test_indefinite_kernel_is_refused(X):
    with pytest.raises(ValueError, match="'odd' is indefinite"):
        checked_gram("odd", PairwiseKernel(metric="additive_chi2"), Pairs(X))


class Cauchy(kernels.RadialKernel):
    """It returns new values, and is not 1 at a distance of zero."""

    def profile(self, squares):
        return 2 / (1 + squares)


class Quadratic(kernels.IsotropicKernel):
    def gram(self, pairs):
        return (1 + pairs.dot / self.length_scale**2) ** 2


def test_one_method_gives_a_kernel_its_gradient_and_diagonal(X):
    squares, dot = cdist(X, X, "sqeuclidean") / 9, X @ X.T / 9
    for kernel, by_log_scale in [
        (Cauchy(3.0), 4 * squares / (1 + squares) ** 2),
        (Quadratic(3.0), -4 * dot * (1 + dot)),
    ]:
        K, gradient = kernel(X, eval_gradient=True)
        assert_allclose(gradient[:, :, 0], by_log_scale, rtol=1e-6, atol=1e-9)
        assert_allclose(kernel.diag(X), K.diagonal())


def test_saving_a_kernel_of_ones_own_says_how_to_store_it(mixtures, tmp_path):
    X, Y = mixtures(20)
    gp = skhsi.MultitaskGPRegressor([Cauchy()]).fit(X, Y[:, 0])
    with pytest.raises(ValueError, match=r"Cauchy .* cannot be saved.*joblib\.dump"):
        skhsi.save(gp, tmp_path / "model.skhsi")


class Doubled(kernels.SquaredExponential):
    """Its profile no longer gives its values."""

    def gram(self, pairs):
        return super().gram(pairs) ** 2


@pytest.mark.parametrize("kernel", [Cauchy(3.0, "fixed"), Doubled(5.0, "fixed")])
def test_a_radial_kernel_of_ones_own_predicts_as_it_trains(mixtures, kernel):
    X, Y = mixtures(50)
    plain = 1 * kernel  # A product is evaluated through the public call alone.
    plain.k1.constant_value_bounds = "fixed"
    found, expected = (
        skhsi.MultitaskGPRegressor([k]).fit(X[:40], Y[:40, 0]).predict(X[40:], return_std=True)
        for k in (kernel, plain)
    )
    assert_allclose(found, expected, rtol=1e-5)
    for loss in ("hinge", "squared"):
        found, expected = (
            skhsi.LpMKLClassifier([k], loss=loss)
            .fit(X[:40], Y[:40, 0] > 5)
            .decision_function(X[40:])
            for k in (kernel, plain)
        )
        assert_allclose(found, expected, atol=1e-3)
