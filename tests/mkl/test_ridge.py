"""The solvers of the squared loss, against naive formulas, refits and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax
from sklearn.metrics.pairwise import rbf_kernel

from skhsi._mkl.held_out_weights import learn_weights
from skhsi._mkl.probabilities import fit_discriminant
from skhsi._mkl.ridge import HeldOutCriterion, Labels, Ridge, SparseRidge
from skhsi._views.prior import TermPrior

RNG = np.random.default_rng(0)
Y = np.arange(36) % 3
X = RNG.normal(size=(36, 3)) + np.outer(Y, [1.5, 0, 0])
GRAMS = np.array([rbf_kernel(X[:, [j]], gamma=0.3) for j in range(3)])
K = GRAMS.sum(axis=0)
LABELS = Labels(Y, RNG.uniform(0.5, 2, 36), np.arange(36) // 4, 3, np.ones(36, bool))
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


def test_the_weights_are_the_optimum_that_scipy_finds():
    criterion = HeldOutCriterion(GRAMS, LABELS)
    mean, root = (part[:-1] - part[-1] for part in PRIOR)
    best = minimize(lambda u: criterion(mean + root @ u)[0] + u @ u / 2, np.zeros(4))
    found = learn_weights(criterion, PRIOR, 1e7, 1.3, 1e-10, 100, lambda _: None)
    assert_allclose(found.C * found.weights, np.exp(mean + root @ best.x), rtol=0.01)
    assert found.weights[0] > 3 * found.weights[1:].max()


@pytest.mark.parametrize("p", [1, 2, 100, np.inf])
def test_the_weights_keep_within_the_ball_of_a_given_cost(p):
    found = learn_weights(
        HeldOutCriterion(GRAMS, LABELS), PRIOR, 0.005, p, 1e-8, 100, lambda _: None
    )
    assert np.linalg.norm(found.C * found.weights, p) == pytest.approx(0.005, rel=1e-3)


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
    W, b = fit_discriminant(
        scores, scores, Labels(y, np.ones(3000), np.arange(3000), 3, np.ones(3000, bool))
    )
    truth = softmax(-((x[:, None] - np.arange(3)) ** 2) / 0.32, axis=1)
    assert np.abs(softmax(scores @ W + b, axis=1) - truth).mean() < 0.03
