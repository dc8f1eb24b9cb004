"""The solvers of the squared loss, against naive formulas, refits and finite differences."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel

from skhsi._mkl.probabilities import HeldOutScores, fit_confidence, fit_discriminant
from skhsi._mkl.ridge import HeldOutCriterion, Labels, Ridge, SparseRidge, ridge_fitter
from skhsi._mkl.squared import learn_variances
from skhsi._mkl.weights import equal_weights, learn_weights, with_prior
from skhsi._views.prior import TermPrior

RNG = np.random.default_rng(0)
Y = np.arange(36) % 3
X = RNG.normal(size=(36, 3)) + np.outer(Y, [1.5, 0, 0])
GRAMS = np.array([rbf_kernel(X[:, [j]], gamma=0.3) for j in range(3)])
K = GRAMS.sum(axis=0)
LABELS = Labels(
    Y, RNG.uniform(0.5, 2, 36), np.arange(36) // 4, np.full(36, 2), 3, np.ones(36, bool)
)
PRIOR = TermPrior.of(np.full(3, -1.0), np.arange(3), np.full(3, np.nan))


def naive_scores(train, test):
    """Ordinary kriging, from its bordered system."""
    labels, ones = LABELS.at(train), np.ones((len(train), 1))
    system = np.block([[K[np.ix_(train, train)] + labels.noise, ones], [ones.T, 0]])
    solved = np.linalg.solve(system, np.vstack([labels.indicators, np.zeros(3)]))
    return K[np.ix_(test, train)] @ solved[:-1] + solved[-1]


def test_the_regression_and_its_held_out_scores_equal_refits():
    ridge, rows = Ridge(K.copy(), LABELS), np.arange(36)
    assert_allclose(K @ ridge.alpha + ridge.intercept, naive_scores(rows, rows), atol=1e-10)
    for groups, found in (rows, ridge.without_each_row()), (rows // 4, ridge.without_each_group()):
        for group in np.unique(groups):
            expected = naive_scores(rows[groups != group], rows[groups == group])
            assert_allclose(found[groups == group], expected, atol=1e-10)


def test_the_criterion_has_the_gradient_that_it_gives():
    criterion, x = HeldOutCriterion(GRAMS, LABELS), np.array([0.5, -1, 0.2])
    assert_allclose(criterion(x)[1], approx_fprime(x, lambda x: criterion(x)[0]), rtol=1e-3)


def test_the_variances_are_the_optimum_of_a_search_without_gradients():
    criterion = HeldOutCriterion(GRAMS, LABELS)
    mean, root = (part[:-1] - part[-1] for part in PRIOR)
    best = minimize(lambda u: criterion(mean + root @ u)[0] + u @ u / 2, np.zeros(4))
    found = learn_variances(criterion, PRIOR, 1e7)
    assert_allclose(np.log(found), mean + root @ best.x, atol=0.3)
    assert found[0] > 3 * found[1:].max()
    assert learn_variances(criterion, PRIOR, 0.05).sum() == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("p", [1, 1.3, 2, 100])
def test_the_weights_and_their_gap_agree_with_the_whole_primal_in_cvxpy(p):
    C, counts, offset = 3.0, np.array([6.0, 0.1, 2.0]), 1 / 3
    factors = [np.linalg.cholesky(G + 1e-9 * np.eye(36)) for G in GRAMS]
    theta, b = cp.Variable(3, nonneg=True), cp.Variable((1, 3))
    W = [cp.Variable((36, 3)) for _ in factors]
    scores = sum(F @ w for F, w in zip(factors, W, strict=True)) + np.ones((36, 1)) @ b
    whitening = np.linalg.inv(np.linalg.cholesky(LABELS.noise))
    objective = sum(cp.quad_over_lin(w, t) for w, t in zip(W, theta, strict=True)) / 2
    objective += C * cp.sum_squares(whitening @ (LABELS.indicators - scores)) / 2
    objective += counts @ (np.log(1 + offset) - cp.log(theta + offset))
    whole = cp.Problem(cp.Minimize(objective), [cp.pnorm(theta, p, approx=False) <= 1])
    whole.solve(cp.CLARABEL)

    fitter = with_prior(ridge_fitter(GRAMS, LABELS, C), counts, offset)
    found, early = (learn_weights(fitter, equal_weights(3, p), p, 1e-7, n) for n in (30, 1))
    assert found.gap <= 1e-7
    assert_allclose(found.objective, whole.value, rtol=1e-5)
    assert_allclose(found.weights, theta.value, atol=2e-3)
    assert early.objective * (1 - early.gap) <= whole.value <= early.objective


def test_with_every_row_inducing_the_normal_equations_are_exact_and_unlearn_exactly():
    rows, equations = np.arange(36), SparseRidge(K, 3)
    equations.add((K[part], LABELS.at(part)) for part in np.split(rows, 3))
    equations.add([(K[:8], LABELS.at(rows[:8]))], -1)
    alpha, intercept = equations.solve()
    assert_allclose(K @ alpha + intercept, naive_scores(rows[8:], rows), atol=1e-4)


def test_a_class_between_two_others_is_not_masked():
    y = np.arange(3000) % 3
    x = y + np.random.default_rng(0).normal(0, 0.4, 3000)
    design = np.column_stack([x, np.ones(3000)])
    scores = design @ np.linalg.lstsq(design, np.eye(3)[y])[0]
    assert np.mean(scores.argmax(axis=1)[y == 1] == 1) < 0.2
    labels = Labels(y, np.ones(3000), np.arange(3000), np.ones(3000), 3, np.ones(3000, bool))
    W, b = fit_discriminant(scores, labels)
    logits = scores @ W + b
    factor, _ = fit_confidence(HeldOutScores(logits, logits), labels)
    truth = softmax(-((x[:, None] - np.arange(3)) ** 2) / 0.32, axis=1)
    assert np.abs(softmax(factor * logits, axis=1) - truth).mean() < 0.03
