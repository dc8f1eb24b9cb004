"""The classifier on inducing samples, and the memory budget that chooses it."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel

from skhsi import LpMKLClassifier
from skhsi._mkl import constants
from skhsi._mkl.sparse_svm import Design, fit_primal_svm
from skhsi.datasets import load_indian_pines
from skhsi.kernels import Linear, Matern32, SquaredExponential

pytestmark = pytest.mark.filterwarnings("error")
KERNELS = [Matern32(4.0), ("half", slice(0, 4), SquaredExponential(3.0))]


def data(n, n_classes=3, **options):
    """Training rows and labels, and 2,000 test rows and labels."""
    X, y = make_classification(
        n + 2000, 6, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0, **options
    )
    return X[:n], y[:n], X[n:], y[n:]


def peak_gb(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e9
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("C", [0.01, 1, 1000])
def test_newton_agrees_with_cvxpy(C):
    X, y, _, _ = data(120, 2, flip_y=0.1)
    A, sign = rbf_kernel(X, X[:25], gamma=0.1), 2.0 * y - 1
    cost = C * np.random.default_rng(0).integers(0, 3, len(y))
    design = Design([np.hsplit(rows, [10]) for rows in np.split(A, [50])])
    machine = fit_primal_svm(design, A[:25], sign, cost, np.zeros(26), 1e-14)
    beta, b, h = cp.Variable(25), cp.Variable(), constants.HINGE_ROUNDING
    loss = cp.huber(cp.pos(1 - cp.multiply(sign, A @ beta + b)), h) / (2 * h)
    cp.Problem(cp.Minimize(cp.quad_form(beta, A[:25]) / 2 + cost @ loss)).solve(cp.CLARABEL)
    assert machine.converged
    assert_allclose(design.times(machine.coefficients), A @ beta.value + b.value, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_with_room_for_every_support_vector_it_is_the_exact_model(n_classes, monkeypatch):
    X, y, new, _ = data(200, n_classes)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y))
    options = {"C": 10, "class_weight": {1: 2}, "tol": 1e-8}
    exact = LpMKLClassifier(KERNELS, **options).fit(X, y, weight)
    large = LpMKLClassifier(KERNELS, n_inducing=200, **options).fit(X, y, weight)
    assert exact.n_inducing_ is None
    assert_allclose(large.weights_, exact.weights_)
    assert np.mean(large.predict(new) == exact.predict(new)) > 0.97
    monkeypatch.setattr(constants, "HINGE_ROUNDING", 0.01)  # The only difference that is left.
    found, expected = (
        model._model.map_margins(new, np.copy) for model in (large.fit(X, y, weight), exact)
    )
    assert_allclose(found, expected, atol=0.02)
    assert set(large.support_) >= set(exact.support_)


@pytest.mark.parametrize("kernel", [Linear(), SquaredExponential(300.0)])
def test_kernels_of_low_rank_far_from_the_origin(kernel):
    X, y, new, _ = data(300)
    exact, large = (
        LpMKLClassifier([kernel], C=1, n_inducing=m).fit(X + 1000, y) for m in (None, 60)
    )
    assert np.mean(large.predict(new + 1000) == exact.predict(new + 1000)) > 0.95


def test_a_budget_chooses_the_large_model_which_learns_from_every_row():
    X, y, new, truth = data(6000, flip_y=0.05)
    few = LpMKLClassifier(KERNELS, C=3, memory_gb=0.02).fit(X[:500], y[:500])
    model = LpMKLClassifier(KERNELS, C=3, memory_gb=0.02)
    assert peak_gb(lambda: model.fit(X, y)) < 0.025
    assert few.n_inducing_ is None
    assert len(model.support_) <= model.n_inducing_ < 500
    assert model.score(new, truth) > few.score(new, truth) + 0.03
    probabilities = model.predict_proba(new)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(new))
    assert abs(probabilities.max(axis=1).mean() - model.score(new, truth)) < 0.025


def test_the_exact_model_keeps_to_its_budget():
    X, y, _, _ = data(500)
    model = LpMKLClassifier(memory_gb=0.021).fit(X[:30], y[:30])  # Imports cvxpy.
    assert peak_gb(lambda: model.fit(X, y)) < 1.2 * 0.021
    assert model.n_inducing_ is None


@pytest.mark.parametrize(("loss", "memory_gb"), [("hinge", 0.002), ("squared", 0.012)])
def test_rare_classes_groups_and_order(loss, memory_gb):
    X, y, new, _ = data(900)
    X[0], y[0] = 9, 3
    groups, order = np.arange(900) // 30, np.random.default_rng(0).permutation(900)
    model = LpMKLClassifier(loss=loss, C=30, n_inducing=40, memory_gb=memory_gb)
    expected = model.fit(X, y, groups=groups).predict_proba(new)
    assert model.predict(X[:1]) == 3
    assert_array_equal(
        model.fit(X[order], y[order], None, groups[order]).predict_proba(new), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"n_inducing": 20_000, "loss": "hinge"},
            r"20,000 samples through 20,000 inducing samples would need 16 GB",
        ),
        ({"n_inducing": 20_000}, r"through 20,000 inducing samples would need 22.8 GB"),
        (
            {"memory_gb": 0.01, "loss": "hinge"},
            r"would need 0.03\d* GB of memory, but memory_gb is 0.01",
        ),
        ({"memory_gb": 0.01}, r"would need 0.016\d* GB of memory, but memory_gb is 0.01"),
        ({"memory_gb": 0.01, "n_inducing": 9, "kernels": [Linear()] * 500}, "500 kernel.*0.04"),
    ],
)
def test_refusal_gives_the_size_and_allocates_nothing(options, message):
    X, y, _, _ = data(20_000)

    def fit():
        with pytest.raises(ValueError, match=message):
            LpMKLClassifier(**options).fit(X, y)

    assert peak_gb(fit) < 0.01


def test_progress_is_printed_only_when_asked(capsys):
    X, y, _, _ = data(60)
    model = LpMKLClassifier(KERNELS, C=1, n_inducing=20).fit(X, y)
    assert not capsys.readouterr().out
    model.set_params(verbose=True).fit(X, y)
    printed = capsys.readouterr().out
    assert printed.count("duality gap") == model.n_iter_
    assert "20 inducing samples" in printed


@pytest.mark.parametrize(("loss", "n_inducing"), [("hinge", 350), ("squared", 600)])
def test_within_a_point_of_the_exact_model_on_indian_pines(loss, n_inducing):
    scene = load_indian_pines()
    used = np.isin(scene.labels, [2, 3, 10, 11])
    X, y = scene.cube[used], scene.labels[used]
    exact, large = (
        LpMKLClassifier(loss=loss, p=np.inf, C=10, probability=False, n_inducing=m).fit(
            X[::7], y[::7]
        )
        for m in (None, n_inducing)
    )
    assert len(large.support_) < len(exact.support_)
    assert large.score(X, y) > exact.score(X, y) - 0.01
