"""A ColumnTransformer in a model file, as a view and as a step."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import skhsi
from skhsi import LpMKLClassifier, MultitaskGPRegressor, SpectralModel
from skhsi.kernels import Linear
from skhsi.preprocessing import SNV

BANDS = [str(nm) for nm in range(600, 1000, 20)]
SCALED = StandardScaler()
SELECTORS = {
    "names": make_column_transformer((SCALED, ["height"]), (SNV(), pd.Index(BANDS))),
    "positions": make_column_transformer((SCALED, np.array([3, 20])), (OneHotEncoder(), [-1])),
    "slices": make_column_transformer((SCALED, slice(5)), (SNV(), slice("700", "900"))),
    "mask": make_column_transformer((SCALED, np.arange(22) < 21)),
    "selectors": make_column_transformer(
        (SCALED, make_column_selector("^h|6", dtype_include=np.number)),
        (OneHotEncoder(drop="first"), make_column_selector(dtype_include=[object, "string"])),
    ),
    "remainder": make_column_transformer((OrdinalEncoder(), ["site"]), remainder="passthrough"),
    "scaled remainder": ColumnTransformer([("no", "drop", ["site"])], remainder=SCALED),
    "nested": make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(dtype=int)),
            ["site"],
        ),
        ("passthrough", ["height"]),
    ),
}
USES = {
    "view": lambda own: MultitaskGPRegressor([("own", own, Linear()), ("snv", SNV(), Linear())]),
    "classifier's view": lambda own: LpMKLClassifier([("own", own, Linear())]),
    "step": lambda own: make_pipeline(own, Ridge()),
    "in a union": lambda own: make_pipeline(make_union(own), Ridge()),
    "wrapped": lambda own: SpectralModel(make_pipeline(own, Ridge())),
}


@pytest.fixture(scope="module")
def table(leaves):
    X, traits = leaves(30, np.array(BANDS, float))
    frame = pd.DataFrame(X, columns=BANDS).assign(height=traits.LMA, site=["a", "b", "c"] * 10)
    return frame, traits.N + (frame.site == "a")


def stored_answers(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("model.json").decode().partition('"check":')[2].count('"array"') - 1


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("selector", SELECTORS)
def test_it_is_saved_checked_and_can_be_fitted_again(table, selector, use):
    frame, y = table
    model, method = USES[use](clone(SELECTORS[selector])), "predict"
    if isinstance(model, LpMKLClassifier):
        y, method = y > y.median(), "decision_function"
    expected = getattr(model.fit(frame, y), method)(frame)
    skhsi.save(model, "m.skhsi")
    assert stored_answers("m.skhsi") > 0
    loaded = skhsi.load("m.skhsi")
    assert_allclose(getattr(loaded, method)(frame), expected, rtol=1e-9)
    assert_allclose(getattr(clone(loaded).fit(frame, y), method)(frame), expected, rtol=1e-6)


def test_on_an_array_of_coded_categories(table):
    frame, y = table
    X = frame.assign(site=pd.factorize(frame.site)[0]).to_numpy()
    model = make_pipeline(clone(SELECTORS["positions"]), Ridge()).fit(X, y)
    skhsi.save(model, "m.skhsi")
    assert stored_answers("m.skhsi") > 0
    assert_allclose(skhsi.load("m.skhsi").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "part", [(SCALED, lambda frame: ["height"]), (FunctionTransformer(lambda x: x), ["height"])]
)
def test_code_inside_it_is_still_refused(table, part):
    with pytest.raises(ValueError, match=r"lambda.* cannot be saved"):
        skhsi.save(make_pipeline(make_column_transformer(part), Ridge()).fit(*table), "m.skhsi")
