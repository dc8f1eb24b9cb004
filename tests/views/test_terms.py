from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from skhsi._views.terms import KernelsEstimator, Table, parse_terms, resolve_terms
from skhsi._views.views import fit_views
from skhsi.kernels import Correlation, Linear, SquaredExponential


class Holder(KernelsEstimator):
    def __init__(self, kernels=None, p=1):
        self.kernels = kernels
        self.p = p


def views_of(kernels, X, names=None):
    return fit_views(
        resolve_terms(
            kernels,
            None,
            Table(X, frame=SimpleNamespace(columns=[] if names is None else names)),
            0,
        ),
        X,
        np.arange(len(X)),
    )[0]


X = np.random.default_rng(0).normal(size=(8, 4))


def test_bare_kernels_are_named_by_class():
    names = [term.name for term in parse_terms([Linear(), Correlation(), Linear()])]
    assert names == ["linear-1", "correlation", "linear-2"]


def test_nested_parameters_leave_the_callers_objects_alone():
    pca, kernel = PCA(2), SquaredExponential(2.0)
    kernels = [("coarse", pca, kernel), Linear()]
    model = Holder(kernels).set_params(
        coarse__transformer__n_components=3,
        coarse__kernel__length_scale=5.0,
        linear__kernel__length_scale=4.0,
        linear__kernel=Correlation(),
        p=2,
    )
    params = clone(model).get_params()
    assert params["coarse__transformer__n_components"] == 3
    assert params["coarse__kernel__length_scale"] == 5.0
    assert params["linear__kernel"] == Correlation(4.0)
    assert params["p"] == 2
    assert (pca.n_components, kernel.length_scale, kernels[1]) == (2, 2.0, Linear())


@pytest.mark.parametrize("key", ["other__kernel", "linear__scale", "linear__transformer__x"])
def test_unknown_nested_parameter_is_refused(key):
    with pytest.raises(ValueError, match="Invalid parameter"):
        Holder([Linear()]).set_params(**{key: 1})


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        ([], "non-empty list"),
        (["rbf"], "Each item"),
        ([("a", [0], Linear()), ("a", [1], Linear())], "unique"),
        ([("a__b", [0], Linear())], "must not contain"),
    ],
)
def test_malformed_kernels_are_refused(kernels, message):
    with pytest.raises(ValueError, match=message):
        parse_terms(kernels)


def test_column_selections_share_one_view():
    selections = [[1, 2], slice(1, 3), [False, True, True, False], ["b", "c"]]
    terms = [(str(i), s, Linear()) for i, s in enumerate(selections)]
    views = views_of(terms, X, np.array(list("abcd"), dtype=object))
    assert views.index == [0, 0, 0, 0]
    assert_allclose(views.transform(X)[0], X[:, 1:3])


@pytest.mark.parametrize("selection", [[9], ["lidar"], [], None, [True]])
def test_bad_selection_names_its_view(selection):
    with pytest.raises(ValueError, match="View 'v'"):
        views_of([("v", selection, Linear())], X)


def test_a_transformer_cannot_write_into_the_input():
    data = X.copy()
    views_of([("v", StandardScaler(copy=False), Linear())], data).transform(data)
    assert_allclose(data, X)
