import io
import json
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import kernels as their_kernels
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators

import skhsi
from skhsi._persistence import classes

HERE = Path(__file__).parent
FIXTURES = runpy.run_path(HERE / "write_fixtures.py")
X, TRAITS, CLASSES, NEW = FIXTURES["data"]()
Y = X[:, 3] * 10 - X[:, 7]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("models"), FIXTURES["models"]()
    for name, model in models.items():
        skhsi.save(model, folder / name)
    return {folder / name: model for name, model in models.items()}


@pytest.fixture
def path(tmp_path):
    """A saved pipeline."""
    skhsi.save(make_pipeline(StandardScaler(), Ridge()).fit(X, Y), tmp_path / "m.skhsi")
    return tmp_path / "m.skhsi"


def rewrite(path, old="", new="", **members):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()} | members
    assert old.encode() in content["model.json"]
    content["model.json"] = content["model.json"].replace(old.encode(), new.encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def test_what_is_loaded_answers_as_what_was_saved(fresh):
    for path, model in fresh.items():
        loaded = skhsi.load(path)
        assert repr(loaded) == repr(model)
        assert_answers(loaded, FIXTURES["answers"](model), rtol=1e-12)


def assert_answers(model, expected, rtol):
    found = FIXTURES["answers"](model, expected)
    for name, values in expected.items():
        if name == "predict" and is_classifier(model):
            assert found[name] == values
        else:
            assert_allclose(found[name], values, rtol=rtol)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version_*/*.skhsi")), ids=lambda path: str(path.relative_to(HERE))
)
def test_files_of_every_format_version_still_load(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert_answers(skhsi.load(path), expected, rtol=1e-5)


def test_no_stored_class_changes_without_a_migration(fresh):
    kept = FIXTURES["layouts"](HERE.glob(f"version_{classes.FORMAT_VERSION}/*.skhsi"))
    assert FIXTURES["layouts"](fresh) == kept, "See write_fixtures.py."
    assert set(kept) == {name for name in classes._CLASSES if name.startswith("skhsi.")}
    assert set(classes.MIGRATIONS) == set(range(1, classes.FORMAT_VERSION))


def test_a_migration_is_applied(path, monkeypatch):
    def renamed(name, state):
        return name, {key.replace("weights_", "coef_"): value for key, value in state.items()}

    expected = skhsi.load(path).predict(NEW)
    rewrite(path, '"coef_"', '"weights_"')
    monkeypatch.setattr(classes, "FORMAT_VERSION", classes.FORMAT_VERSION + 1)
    monkeypatch.setitem(classes.MIGRATIONS, classes.FORMAT_VERSION - 1, renamed)
    assert_array_equal(skhsi.load(path).predict(NEW), expected)


def their_estimators():
    needed = {
        "FeatureUnion": lambda kind: make_union(StandardScaler(), FunctionTransformer(np.log)),
        "MultiOutputRegressor": lambda kind: kind(Ridge()),
        "Pipeline": lambda kind: kind([("skip", "passthrough"), ("ridge", Ridge())]),
        "TransformedTargetRegressor": lambda kind: kind(func=np.log, inverse_func=np.exp),
    }
    for name, kind in all_estimators():
        if classes.name_of(kind):
            yield pytest.param(needed.get(name, lambda kind: kind())(kind), id=name)


@pytest.mark.parametrize("estimator", list(their_estimators()))
def test_each_allowed_scikit_learn_estimator(tmp_path, estimator):
    name = type(estimator).__name__
    y = CLASSES if is_classifier(estimator) or name == "SelectKBest" else Y
    columns = FIXTURES["NM"].astype(str)
    estimator.fit(pd.DataFrame(X, columns=columns), np.c_[y, y] if "Multi" in name else y)
    skhsi.save(estimator, tmp_path / "m")
    method, new = "predict" if hasattr(estimator, "predict") else "transform", pd.DataFrame(NEW)
    new.columns = columns
    loaded = skhsi.load(tmp_path / "m")
    ours, theirs = getattr(loaded, method)(new), getattr(estimator, method)(new)
    (assert_array_equal if is_classifier(estimator) else assert_allclose)(ours, theirs)


def test_scikit_learn_kernels_and_shared_views_survive_a_refit(tmp_path):
    k, view = their_kernels, StandardScaler()
    kernel = k.Matern(4.0) * k.ConstantKernel() + k.DotProduct() ** 2 + k.RationalQuadratic()
    model = skhsi.MultitaskGPRegressor([("a", view, kernel), ("b", view, k.RBF([4.0] * 16))])
    model.set_params(random_state=np.random.RandomState(0))
    skhsi.save(model, tmp_path / "unfitted")
    loaded = skhsi.load(tmp_path / "unfitted")
    assert loaded.kernels[0][1] is loaded.kernels[1][1]
    skhsi.save(loaded.fit(X, Y), tmp_path / "fitted")
    assert_allclose(
        skhsi.load(tmp_path / "fitted").predict(NEW), clone(model).fit(X, Y).predict(NEW)
    )


def test_a_search_is_saved_as_its_best_estimator(path):
    search = GridSearchCV(Ridge(), {"alpha": [1e-3, 1]}, cv=2).fit(X, Y)
    skhsi.save(search, path)
    assert_array_equal(skhsi.load(path).predict(NEW), search.predict(NEW))


class Own(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestRegressor(2), "RandomForestRegressor"),
        (Own(), "Own"),
        (make_pipeline(FunctionTransformer(lambda x: x), Ridge()), r"lambda.*steps\[0\]\[1\].func"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(path, model, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{message}.* cannot be saved"):
        skhsi.save(model.fit(X, Y), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_failed_write_leaves_the_earlier_file(path, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        skhsi.save(Ridge().fit(X, Y), path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 99', "newer skhsi.*version 99"),
        ("skhsi model", "other", "not a skhsi model"),
        ("sklearn.Ridge", "fractions.Fraction", "not on skhsi's list of safe classes"),
        ('"alpha": 1.0', '"alpha": {"function": "print"}', "not on skhsi's list of safe functions"),
        ('"alpha"', '"predict"', "not data"),
        ('"with_mean": true', '"with_mean": false', "does not repeat its stored predictions"),
        ('"coef_"', '"weights_"', "does not repeat its stored predictions"),
        ('"state"', '"estate"', "damaged"),
    ],
)
def test_a_file_that_is_not_right_is_refused(path, old, new, message):
    rewrite(path, old, new)
    with pytest.raises(ValueError, match=message):
        skhsi.load(path)


def test_an_array_of_pickles_is_refused(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([None]))
    rewrite(path, **{"0.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle"):
        skhsi.load(path)


def test_a_parameter_that_the_file_predates_takes_its_default(path):
    rewrite(path, '"positive": false, ', "")
    assert skhsi.load(path)[-1].get_params()["positive"] is False


def test_steps_as_scikit_learn_1_6_stored_them(path):
    model = make_pipeline(SimpleImputer(), SVC()).fit(X, CLASSES)
    skhsi.save(model, path)
    for added_since in ("_fill_dtype", "_effective_probability"):
        if any(added_since in vars(step) for step in model):
            rewrite(path, added_since, f"{added_since}_unused")
    assert_array_equal(skhsi.load(path).decision_function(NEW), model.decision_function(NEW))


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_cut_off_file_is_refused(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="cut off"):
        skhsi.load(path)


def test_a_changed_byte_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"NUMPY") + 128] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        skhsi.load(path)
