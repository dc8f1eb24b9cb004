from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel

from skhsi._mkl.hinge import svm_fitter
from skhsi._mkl.svm import fit_svms, kernel_margins, weight_hessian
from skhsi._mkl.weights import equal_weights, learn_weights, multiplicative_step


def solve(grams, y, cost, p, tol, max_iter):
    start = equal_weights(len(grams), p)
    return learn_weights(svm_fitter(grams, y, cost, tol), start, p, tol, max_iter)


def problem(n_classes, kind="rbf", n=36):
    """Factors F_m of four Gram matrices F_m F_mᵀ, the matrices, sorted labels and costs."""
    X, y = make_classification(n, 8, n_informative=5, n_classes=n_classes, random_state=n_classes)
    X, y = X[np.argsort(y)], np.sort(y)
    factors = np.hsplit(X, 4)
    if kind == "rbf":
        factors = [np.linalg.cholesky(rbf_kernel(F) + 1e-9 * np.eye(n)) for F in factors]
    cost = np.random.default_rng(0).uniform(1, 4, n)
    return factors, np.array([F @ F.T for F in factors]), y, cost


@pytest.mark.parametrize("p", [1, 1.1, 2, 100, 5000])
@pytest.mark.parametrize("orders", [0, 8, 16])
def test_weight_step_agrees_with_the_closed_form(p, orders):
    rng = np.random.default_rng(orders)
    for n_kernels in (1, 2, 5, 20):
        norms = rng.permutation(np.logspace(0, orders, n_kernels)) * 10 ** rng.uniform(-9, 9)
        expected = norms ** (1 / (p + 1)) / np.sum(norms ** (p / (p + 1))) ** (1 / p)
        assert_allclose(multiplicative_step(norms, p), expected, rtol=1e-5)


def test_weight_step_at_the_edges():
    assert_allclose(multiplicative_step(np.array([4.0, 0, 1]), 1), [2 / 3, 0, 1 / 3], rtol=1e-6)
    assert_allclose(multiplicative_step(np.array([4.0, 1]), np.inf), [1, 1])


def test_a_wrong_answer_from_cvxpy_is_refused(monkeypatch):
    honest = cp.Problem.solve

    def wrong(self, *args, **options):
        honest(self, *args, **options)
        self.variables()[0].value = self.variables()[0].value + np.array([0.01, 0])

    monkeypatch.setattr(cp.Problem, "solve", wrong)
    with pytest.raises(RuntimeError, match="no accurate kernel weights"):
        multiplicative_step(np.array([4.0, 1]), 2)


@pytest.mark.parametrize("p", [1, 1.1, 2, 100])
@pytest.mark.parametrize(("n_classes", "kind"), [(2, "rbf"), (3, "rbf"), (3, "linear")])
def test_optimum_agrees_with_the_whole_primal_in_cvxpy(p, n_classes, kind):
    factors, grams, y, cost = problem(n_classes, kind)
    pairs = list(combinations(range(n_classes), 2))
    theta, bias = cp.Variable(4, nonneg=True), cp.Variable(len(pairs))
    W = [cp.Variable((F.shape[1], len(pairs))) for F in factors]
    objective = sum(cp.quad_over_lin(w, t) for w, t in zip(W, theta, strict=True)) / 2
    for k, (c, d) in enumerate(pairs):
        sign = 1.0 * (y == c) - (y == d)
        decision = sum(F @ w[:, k] for F, w in zip(factors, W, strict=True)) + bias[k]
        objective += (cost * np.abs(sign)) @ cp.pos(1 - cp.multiply(sign, decision))
    whole = cp.Problem(cp.Minimize(objective), [cp.pnorm(theta, p, approx=False) <= 1])
    whole.solve(cp.CLARABEL)

    solution = solve(grams, y, cost, p, tol=1e-6, max_iter=30)
    assert solution.gap <= 1e-6
    assert_allclose(solution.objective, whole.value, rtol=3e-6)
    assert_allclose(solution.weights, theta.value, atol=2e-3)
    early = solve(grams, y, cost, p, tol=1e-6, max_iter=2)
    assert early.objective * (1 - early.gap) <= whole.value * (1 + 1e-6)


def test_the_hessian_agrees_with_finite_differences():
    _, grams, y, cost = problem(3)

    def derivatives(theta):
        K = np.tensordot(theta, grams, 1)
        alpha = fit_svms(K, y, cost, tol=1e-9).alpha
        parts = kernel_margins(grams, y, alpha)
        return -np.tensordot(parts, alpha) / 2, weight_hessian(K, y, cost, alpha, parts)

    theta = np.array([0.3, 0.5, 0.7, 0.4])
    steps = 3e-4 * np.eye(4)
    expected = [(derivatives(theta + h)[0] - derivatives(theta - h)[0]) / 6e-4 for h in steps]
    assert_allclose(derivatives(theta)[1], expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize(("p", "most"), [(1, 8), (1.1, 7), (2, 4), (100, 2)])
def test_few_svm_fits(p, most):
    _, grams, y, cost = problem(3, n=150)
    assert solve(grams, y, cost, p, tol=1e-4, max_iter=most).gap <= 1e-4


@pytest.mark.parametrize("p", [1, 1.1, 2, 100, 5000])
def test_converges_on_kernels_of_very_different_size(p):
    _, grams, y, cost = problem(3)
    solution = solve(grams * np.logspace(-4, 4, 4)[:, None, None], y, cost, p, 1e-4, 30)
    assert solution.gap <= 1e-4
    assert_allclose(np.sum(solution.weights**p), 1)
