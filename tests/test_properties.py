"""What must not matter to the two default estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skhsi import BandGroupTransformer, LpMKLClassifier, MultitaskGPRegressor

rng = np.random.default_rng(0)
AMOUNTS = rng.normal(size=(72, 3))
PEAKS = np.exp(-(((np.arange(32) - np.array([[6], [16], [25]])) / 4) ** 2))
# Rounded to single precision, so that float32 input is the same data.
SPECTRA = (5 + AMOUNTS @ PEAKS + rng.normal(0, 0.05, (72, 32))).astype(np.float32).astype(float)
X, X_NEW = SPECTRA[:60], SPECTRA[60:]
TRAITS = AMOUNTS[:60, :2] + rng.normal(0, 0.1, (60, 2))
TRAITS[20:, 0] = np.nan
CLASSES = AMOUNTS[:60].argmax(axis=1)


def regress(X, X_new, rows=slice(None)):
    gp = MultitaskGPRegressor().fit(X, TRAITS[rows])
    return [np.hstack(gp.predict(part, return_std=True)) for part in X_new]


def classify(X, X_new, rows=slice(None), classes=CLASSES):
    model = LpMKLClassifier().fit(X, classes[rows])
    return [model.predict_proba(part) for part in X_new]


def group(X, X_new, rows=slice(None)):
    groups = BandGroupTransformer(standardize=True).fit(X)
    return [groups.transform(part) for part in X_new]


@pytest.fixture(scope="module", params=[regress, classify, group])
def case(request):
    return request.param, request.param(X, [X_NEW])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "float32": lambda values: values.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "read-only": read_only,
    "data frame": lambda values: pd.DataFrame(values).add_prefix("band"),
    "percent": lambda values: 100 * values,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_and_unit_of_the_spectra(case, form):
    run, expected = case
    # The SVM stops at a tolerance of 1e-4, so a change in the last bit can show up to that.
    assert_allclose(run(form(X), [form(X_NEW)]), expected, atol=1e-4)


def test_the_order_of_the_rows(case):
    run, expected = case
    rows = np.random.default_rng(1).permutation(len(X))
    assert_allclose(run(X[rows], [X_NEW], rows), expected, atol=1e-5)


def test_the_rest_of_the_batch(case):
    run, expected = case
    assert_allclose(np.vstack(run(X, X_NEW[:, None])), expected[0], atol=1e-7)


def test_the_names_of_the_classes():
    renamed = classify(X, [X_NEW], classes=np.array(["wheat", "corn", "oats"])[CLASSES])[0]
    assert_allclose(renamed[:, [2, 0, 1]], classify(X, [X_NEW])[0], atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "y", "method"),
    [(MultitaskGPRegressor, TRAITS, "predict"), (LpMKLClassifier, CLASSES, "predict_proba")],
)
def test_columns_beside_those_of_the_default_terms(estimator, y, method):
    wider = np.column_stack([SPECTRA, AMOUNTS[:, 0]])  # Last: folds follow the sorted rows.
    picked = estimator([("spectra", slice(-1), "default")]).fit(wider[:60], y)
    expected = getattr(estimator().fit(X, y), method)(X_NEW)
    assert_allclose(getattr(picked, method)(wider[60:]), expected, atol=1e-4)
