"""Both estimators seed, share and distrust views alike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhsi import BandGroupTransformer, LpMKLClassifier, MultitaskGPRegressor
from skhsi._views.terms import Table, resolve_terms
from skhsi._views.views import fit_views
from skhsi.kernels import Correlation, Linear, SquaredExponential

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 12)).cumsum(axis=1)
CLASSES = (X[:, 3] > X[:, 8]) * 1


class MostCorrelated(TransformerMixin, BaseEstimator):
    """It learns from y, and declares nothing."""

    def fit(self, X, y):
        y = y.reshape(len(y), -1)[:, 0]
        assert np.isfinite(y).all()
        self.columns_ = np.argsort(-np.abs((X - X.mean(axis=0)).T @ (y - y.mean())))[:10]
        return self

    def transform(self, X):
        return X[:, self.columns_]


def test_a_clone_and_a_search_fit_as_the_original_does():
    groups = BandGroupTransformer(4, standardize=True)
    terms = [("rbf", groups, SquaredExponential()), ("shape", groups, Correlation())]
    model = LpMKLClassifier(terms, width_grid=[0.25, 1, 4], n_best=2, random_state=0)
    search = GridSearchCV(clone(model).set_params(kernels=None), {"kernels": [terms]}, cv=2)
    expected = model.fit(X, CLASSES).decision_function(X)
    assert len(model.kernel_names_) == 2
    for other in (clone(model), search):
        assert_array_equal(other.fit(X, CLASSES).decision_function(X), expected)


def test_only_views_that_would_fit_alike_are_shared():
    double, triple = (
        FunctionTransformer(function) for function in (lambda X: 2 * X, lambda X: 3 * X)
    )
    frozen = [FrozenEstimator(PCA(2).fit(rows)) for rows in (X[:30], X[30:])]
    views = [PCA(2), PCA(2), PCA(3), double, clone(double), triple, *frozen]
    terms = resolve_terms([(str(i), v, Linear()) for i, v in enumerate(views)], None, Table(X), 0)
    assert fit_views(terms, X, CLASSES)[0].index == [0, 0, 1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("kind", "method"), [(MultitaskGPRegressor, "predict"), (LpMKLClassifier, "decision_function")]
)
def test_the_seed_reaches_into_a_view(kind, method):
    view = make_pipeline(RBFSampler(gamma=0.01, n_components=8))
    first, again, other = (
        getattr(kind([("random", view, Linear())], random_state=seed).fit(X, CLASSES), method)(X)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert view[0].random_state is None


@pytest.mark.parametrize(
    "view", [MostCorrelated(), make_pipeline(MostCorrelated(), PCA(5)), PLSRegression(2)]
)
@pytest.mark.parametrize(
    "options", [{}, {"inference": "likelihood", "warp": False}, {"n_inducing": 15}]
)
def test_a_view_that_learns_from_y_finds_no_signal_in_noise(view, options):
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(1050, 300)), rng.normal(size=1050)
    known = np.where(np.arange(50) < 40, y[:50], np.nan)
    gp = MultitaskGPRegressor([("top", view, Linear())], random_state=0, **options).fit(
        noise[:50], known
    )
    lower, upper = gp.predict_interval(noise[50:])
    assert 0.84 < np.mean((lower < y[50:]) & (y[50:] < upper)) < 0.99
    mean, std = gp.predict_loo(return_std=True)
    assert np.isnan(mean[40:]).all()
    assert r2_score(y[:40], mean[:40]) < 0.2
    assert np.mean(np.abs(mean - known)[:40] < 1.645 * std[:40]) > 0.8


def test_refits_keep_a_real_signal_and_use_the_other_traits(mixtures):
    X, Y = mixtures(50)
    gp = MultitaskGPRegressor([("pls", PLSRegression(4), Linear(1.0, "fixed"))]).fit(X, Y[:, :2])
    alone, informed = (r2_score(Y[:, :2], gp.predict_loo(others_known=k)) for k in (False, True))
    assert 0.8 < alone < informed


def test_an_unsupervised_view_sees_the_rows_without_a_value():
    y = np.where(np.arange(60) < 20, X[:, 0], np.nan)
    views, supervised = fit_views(resolve_terms([("v", PCA(2), Linear())], None, Table(X), 0), X, y)
    assert not supervised
    assert_allclose(views.transformers[0].mean_, X.mean(axis=0))


class RandomMix(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mix_ = np.random.normal(size=(X.shape[1], 3))  # noqa: NPY002
        return self

    def transform(self, X):
        return X @ self.mix_


@pytest.mark.parametrize("view", [RandomMix(), FunctionTransformer(np.frompyfunc(abs, 1, 1))])
def test_an_odd_view_is_not_taken_for_a_supervised_one(view):
    y = np.where(np.arange(60)[:, None] % 2 == [0, 1], X[:, :2], np.nan)
    model = MultitaskGPRegressor([("odd", view, Linear())]).fit(X, y)
    assert np.isfinite(model.predict(X)).all()


def test_a_view_that_overfits_does_not_spoil_the_regressors_true_term():
    losses = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(540, 300))
        y = table[:, :4].sum(axis=1) / 2 + rng.normal(size=540)
        true = "true", [0, 1, 2, 3], Linear(1.0, "fixed")
        overfitting = "overfitting", MostCorrelated(), Linear(1.0, "fixed")
        alone, both = (
            MultitaskGPRegressor(terms).fit(table[:40], y[:40]).score(table[40:], y[40:])
            for terms in ([true], [true, overfitting])
        )
        losses.append(alone - both)
    assert np.mean(losses) < 0.1
