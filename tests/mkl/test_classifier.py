import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, PairwiseKernel
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from skhsi import BandGroupTransformer, LpMKLClassifier
from skhsi._mkl.model import ScaledKernel, SummedKernel
from skhsi._views.views import Support, Views
from skhsi.datasets import load_indian_pines
from skhsi.kernels import Correlation, Linear, Matern32, SpectralAngle, SquaredExponential
from skhsi.spatial import LocalMeans

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def data(n_classes=3, n=90):
    """Training rows, their labels and new rows."""
    X, y = make_classification(
        2 * n, 8, n_informative=4, n_redundant=0, n_classes=n_classes, shuffle=False, random_state=0
    )
    return X[::2], y[::2], X[1::2]


def test_scikit_learn_checks():
    check_estimator(LpMKLClassifier(), on_skip=None)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("normalization", ["multiplicative", "spherical", None])
def test_decisions_are_an_svm_on_the_weighted_kernels(n_classes, normalization):
    X, y, new = data(n_classes)
    terms = [("a", [0, 1, 2], SquaredExponential(2.0)), ("b", slice(2, 8), Linear() + 1)]
    terms.append(("c", slice(None), 3 * Matern(4.0)))
    class_weight = {0: 2.5}
    model = LpMKLClassifier(
        terms, C=3, normalization=normalization, class_weight=class_weight, tol=1e-8
    ).fit(X, y)
    K, n = 0, len(X)
    for weight, (_, columns, kernel) in zip(model.weights_, terms, strict=True):
        G = kernel(np.vstack([X, new])[:, columns])
        if normalization == "multiplicative":
            G /= G.diagonal()[:n].mean() - G[:n, :n].mean()
        if normalization == "spherical":
            G /= np.sqrt(np.outer(G.diagonal(), G.diagonal()))
        K += weight * G
    svc = SVC(C=3, kernel="precomputed", class_weight=class_weight, break_ties=True, tol=1e-8)
    svc.fit(K[:n, :n], y)
    assert_allclose(model.decision_function(new), svc.decision_function(K[n:, :n]), atol=1e-3)
    assert_array_equal(model.predict(new), svc.predict(K[n:, :n]))
    assert set(model.support_) == set(svc.support_)


def test_linear_kernel_far_from_the_origin_keeps_its_precision():
    X, y, new = data(2)
    model = LpMKLClassifier([Linear()], C=1, tol=1e-7)
    expected = model.fit(X, y).decision_function(new)
    assert_allclose(model.fit(X + 1e4, y).decision_function(new + 1e4), expected, atol=1e-3)


def test_p_runs_from_sparse_weights_to_the_plain_sum():
    X, _, new = data()
    y = X[:, 4] > 0
    X[y, 4] += 3
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    terms = [("signal", ["e", "f"], RBF(2.0)), ("noise", ["g", "h"], RBF(2.0))]
    sparse = LpMKLClassifier(terms, p=1).fit(table, y)
    assert sparse.kernel_names_ == ["signal", "noise"]
    assert_array_equal(sparse.weights_, [1, 0])
    assert len(sparse._model.kernels) == 1
    alone = LpMKLClassifier(terms[:1]).fit(table, y)
    new = pd.DataFrame(new, columns=table.columns)
    assert_allclose(sparse.decision_function(new), alone.decision_function(new))
    assert_array_equal(LpMKLClassifier(terms, p=np.inf).fit(table, y).weights_, [1, 1])


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_p_and_c_mean_the_same_under_both_losses(loss, mixtures):
    X, Y = mixtures(90, n_bands=120)
    y, seen = pd.qcut(Y[:, 0], 3, labels=False), []
    for p, C in [(1, 1), (1.3, 1), (2, 1), (np.inf, 1), (1.3, 0.01), (1.3, 1e5)]:
        model = LpMKLClassifier(loss=loss, p=p, C=C).fit(X, y)
        assert (model.loss_, model.C_) == (loss, C)
        assert np.linalg.norm(model.weights_, p) == pytest.approx(1)
        assert model.duality_gap_ <= model.tol
        assert (p == np.inf) == (np.ptp(model.weights_) == 0)
        assert len(model._model.kernels) == np.count_nonzero(model.weights_)
        if p == 1 and loss == "squared":
            assert np.mean(model.weights_ == 0) > 0.5
        assert not any(np.allclose(model.decision_function(X), other) for other in seen)
        seen.append(model.decision_function(X))


def test_cvxpy_chooses_the_weights_by_default(monkeypatch):
    honest, calls = cp.Problem.solve, []
    monkeypatch.setattr(cp.Problem, "solve", lambda *a, **k: calls.append(honest(*a, **k)))
    model = LpMKLClassifier().fit(*data()[:2])
    assert len(calls) >= model.n_iter_ - 1 >= 1


@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_warns_if_the_gap_stays_open(loss):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = LpMKLClassifier(loss=loss, p=1, max_iter=2).fit(*data()[:2])
    assert model.n_iter_ == 2
    assert model.duality_gap_ > model.tol


def test_warns_of_a_width_in_the_wrong_units():
    X, y, _ = data()
    with pytest.warns(UserWarning, match="length scale is too small"):
        LpMKLClassifier([SquaredExponential(2.0)]).fit(1000 * X, y)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced", "width_grid": [0.5, 2]}])
def test_weights_equal_repeats(options):
    X, y, new = data(4)
    weight = np.random.default_rng(0).integers(0, 4, len(y)) * (y != 2)
    model = LpMKLClassifier(C=1, random_state=0, **options)
    expected = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).decision_function(new)
    assert_allclose(model.fit(X, y, sample_weight=weight).decision_function(new), expected)
    assert_array_equal(model.classes_, [0, 1, 3])


def test_sample_and_balanced_class_weights_agree_with_svc():
    X, y, new = data(2)
    X, y = X[20:], y[20:]
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    for class_weight, sample_weight in [("balanced", None), (None, weight)]:
        options = {"C": 1, "class_weight": class_weight, "tol": 1e-8}
        ours = LpMKLClassifier([RBF(2.0)], normalization=None, **options).fit(X, y, sample_weight)
        svc = SVC(gamma=1 / 8, **options).fit(X, y, sample_weight)
        assert_allclose(ours.decision_function(new), svc.decision_function(new), atol=1e-4)


def test_width_selection_finds_each_view_its_scale():
    rng = np.random.default_rng(0)
    plane = rng.uniform(-1, 1, (200, 2))
    X, y = np.hstack([plane, 1000 * plane]), np.sin(5 * plane[:, 0]) * plane[:, 1] > 0
    terms = [("small", [0, 1], SquaredExponential()), ("large", [2, 3], 2 * RBF([1.0, 1.0]))]
    model = LpMKLClassifier(terms, width_grid=[3e-4, 0.3, 300, 3e5], random_state=0).fit(X, y)
    assert model.kernel_names_ == ["small*0.3", "large*300"]
    assert model.kernels_[0][2].length_scale == 0.3
    assert len(model.width_scores_) == 8
    assert model.width_scores_["small*0.0003"] < 0.7  # It fits, but only what it has seen.
    model.set_params(n_best=2, width_grid=[0.3, 1, 300, 1000]).fit(X, y)
    assert sorted(model.kernel_names_) == ["large*1000", "large*300", "small*0.3", "small*1"]


def test_width_selection_with_a_class_of_one_sample():
    X, y, _ = data(2, n=12)
    y = np.where(np.arange(12) == 5, 2, y)
    assert_array_equal(LpMKLClassifier(width_grid=[0.5, 1]).fit(X, y).predict(X), y)


def test_grid_search_reaches_inside_a_pipeline_and_pickles():
    X, y, new = data()
    groups, kernel = BandGroupTransformer(2), SquaredExponential(2.0)
    mkl = LpMKLClassifier([("coarse", groups, kernel), ("shape", "passthrough", Correlation(0.5))])
    grid = {
        "lpmklclassifier__coarse__transformer__n_groups": [1, 8],
        "lpmklclassifier__coarse__kernel__length_scale": [1.0, 3.0],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), mkl), grid, cv=2).fit(X, y)
    _, fitted_groups, fitted_kernel = search.best_estimator_[-1].kernels_[0]
    assert {fitted_groups.n_groups_, fitted_kernel.length_scale} == {*search.best_params_.values()}
    assert (groups.n_groups, kernel.length_scale, hasattr(groups, "labels_")) == (2, 2.0, False)
    restored = pickle.loads(pickle.dumps(search))
    assert_array_equal(restored.decision_function(new), search.decision_function(new))


def test_a_seed_reproduces_and_nothing_outside_changes():
    X, y, new = data()
    X.flags.writeable = y.flags.writeable = False
    terms = [("random", GaussianRandomProjection(3), RBF(3.0)), SpectralAngle()]
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, second, unseeded = (
        LpMKLClassifier(terms, width_grid=[1, 2], random_state=seed).fit(X, y)
        for seed in (0, 0, None)
    )
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert_array_equal(first.decision_function(new), second.decision_function(new))
    assert not np.allclose(first.decision_function(new), unseeded.decision_function(new))


@pytest.mark.parametrize("options", [{}, {"kernels": [Linear()], "normalization": "spherical"}])
def test_int16_with_dead_bands_dead_pixels_and_contradictions(options):
    X, y, _ = data()
    X = (3000 * X).astype(np.int16)
    X[:, 5], X[[0, -1]] = 0, 0
    model = LpMKLClassifier(**options)
    decisions = model.fit(X, y).decision_function(X)
    assert np.isfinite(decisions).all()
    assert_array_equal(decisions, model.fit(1.0 * X, y).decision_function(X))
    assert_allclose(decisions, model.decision_function(1.0 * X), atol=1e-5)


def test_a_frame_with_a_gap_in_its_wavelengths_and_its_array_give_one_model():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    X = rng.normal(size=(60, 90)).cumsum(axis=1) + y[:, None]
    frame = pd.DataFrame(X, columns=np.r_[400:447, 900:943].astype(str))
    expected = LpMKLClassifier().fit(X, y).predict_proba(X)
    assert_allclose(LpMKLClassifier().fit(frame, y).predict_proba(frame), expected)


def test_default_ignores_the_unit():
    X, y, new = data()
    expected = LpMKLClassifier().fit(X, y).predict(new)
    for unit in (1e-6, 1e6):
        assert_array_equal(LpMKLClassifier().fit(unit * X, y).predict(unit * new), expected)


def test_constant_kernels_are_harmless():
    X, y, new = data()
    model = LpMKLClassifier([RBF(3.0), ConstantKernel(5.0)]).fit(X, y)
    assert_array_equal(model.weights_, [1, 0])
    majority = LpMKLClassifier().fit(np.ones((5, 6)), list("abbbc")).predict(new[:, :6])
    assert set(majority) == {"b"}


def test_prediction_memory_is_bounded():
    X, y, new = data(n=400)
    model = LpMKLClassifier().fit(X, y)
    many = np.tile(new, (100, 1))
    tracemalloc.start()
    predicted = model.predict(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(many) * len(model.support_) / 2
    assert_array_equal(predicted, np.tile(model.predict(new), 100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": 0.5}, "p must be at least 1"),
        ({"p": np.nan}, "p must be at least 1"),
        ({"C": 0}, "C must be a positive"),
        ({"max_iter": 0}, "max_iter must be a positive"),
        ({"n_inducing": 2.5}, "n_inducing must be a positive"),
        ({"n_inducing": 2}, "less than the 3 classes"),
        ({"memory_gb": 0}, "memory_gb"),
        ({"normalization": "trace"}, "normalization must be one of"),
        ({"width_grid": [1, -1]}, "width_grid must list positive"),
        ({"width_grid": "auto"}, "width_grid must list positive"),
        ({"class_weight": {0: -1}}, "class_weight must be finite and not negative"),
        ({"class_weight": {0: 0, 1: 0}}, "one class"),
        ({"kernels": [PairwiseKernel(metric="sigmoid")]}, "indefinite"),
    ],
)
def test_bad_parameters_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        LpMKLClassifier(**options).fit(*data()[:2])


def test_bad_data_names_the_cause():
    X, y, _ = data()
    model = LpMKLClassifier()
    for arguments, message in [
        ((np.where(X > 2, np.nan, X), y), "NaN"),
        ((np.where(X > 2, np.inf, X), y), "infinity"),
        ((X, 0 * y), "one class"),
        ((X, y, y - 1), "sample_weight must not be negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="7 features"):
        model.fit(X, y).predict(X[:, 1:])


def test_default_beats_an_svm_on_indian_pines():
    scene = load_indian_pines()
    assert np.count_nonzero(scene.labels == scene.class_names.index("Oats")) == 20
    X, y = scene.cube[scene.labels > 0], scene.labels[scene.labels > 0]
    X, X_test, y, y_test = train_test_split(X, y, train_size=600, test_size=2000, random_state=0)
    svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(X, y)
    assert LpMKLClassifier().fit(X, y).score(X_test, y_test) > svm.score(X_test, y_test)


def test_the_summed_kernel_agrees_with_the_kernels_one_by_one():
    rng = np.random.default_rng(0)
    new, rows = (1e4 + rng.normal(size=(n, 6)) for n in (600, 530))
    kernels = [Matern32(2.0), SquaredExponential(0.5), Correlation(), Linear(1e4), RBF(3.0)]
    views = Views(["a", "b"], [np.arange(3), np.arange(3, 6)], [0, 0, 0, 1, 1])
    scaled = [ScaledKernel(k, f, False) for k, f in zip(kernels, [3, 0.1, 1, 2, 0.5], strict=True)]
    expected = sum(
        term.factor * term.kernel(new[:, columns], rows[:, columns])
        for term, columns in zip(scaled, np.array(views.transformers)[views.index], strict=True)
    )
    blocks = SummedKernel(Support.of(views, rows), scaled).in_blocks(new)
    assert_allclose(np.vstack([K for _, K in blocks]), expected, rtol=1e-10)


def test_novelty_marks_spectra_unlike_the_training_ones():
    X, y, new = data(n=400)
    model = LpMKLClassifier(C=1, probability=False).fit(X, y)
    assert np.mean(model.novelty_score(new) > 1) < 0.05
    assert model.novelty_score(new + 20).min() > 1
    spatial = clone(model).set_params(spatial=LocalMeans([3])).fit(np.hstack([X, -X]), y)
    assert_allclose(spatial.novelty_score(np.hstack([new, new + 20])), model.novelty_score(new))
