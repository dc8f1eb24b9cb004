import io
import json
import re
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import kernels as their_kernels
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators

import skhsi
from skhsi._persistence import foreign
from skhsi._persistence.archive import FORMAT_VERSION
from skhsi._persistence.layouts import LAYOUTS
from skhsi.campaigns import check_model
from skhsi.kernels import SquaredExponential
from skhsi.preprocessing import SNV, SavitzkyGolay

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
    skhsi.save(skhsi.load(path), "again")
    assert_answers(skhsi.load("again"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version_1/further/*.skhsi")), ids=lambda p: p.stem
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_further_files_of_format_1(path):
    """Also written by the first release: wide, sparse and wrapped models, with constant bands."""
    stored = json.loads(path.with_name("answers.json").read_text())
    rows, first = np.array(stored["rows"]), skhsi.load(path)
    skhsi.save(first, "again")
    for model in (first, skhsi.load("again")):
        last = getattr(model, "estimator_", model)
        last = last[-1] if hasattr(last, "steps") else last
        for name, expected in stored[path.stem].items():
            if name == "std":
                found = model.predict(rows, return_std=True)[1]
            elif name in ("predict_loo", "band_relevance"):
                found = getattr(last, name)()
            else:
                found = getattr(model, name)(rows)
            if name == "predict" and is_classifier(model):
                assert found.tolist() == expected
            else:
                assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_model_of_format_1_still_makes_its_map():
    frame = pd.DataFrame(NEW, columns=FIXTURES["NM"])
    expected = json.loads((HERE / "version_1" / "answers.json").read_text())["traits"]
    found = skhsi.predict_table(HERE / "version_1" / "traits.skhsi", 100 * frame, scale=100)
    assert_allclose(found[["N", "LMA"]], expected["predict"], rtol=1e-5)
    assert_array_equal(found.unlike_training, np.array(expected["novelty_score"]) > 1)


def test_the_digests_in_a_file_still_find_its_samples():
    table = pd.DataFrame(np.vstack([X, NEW]), columns=FIXTURES["NM"]).join(TRAITS).fillna({"N": 1})
    rescanned = table.assign(leaf=[f"L{number}" for number in range(len(table))])
    rescanned[FIXTURES["NM"]] += 0.01
    for again in (table, table.round(4), rescanned):
        tested = check_model(HERE / "version_3" / "traits_of_tables.skhsi", again).predictions
        assert len(tested) == len(NEW)


def test_the_fixtures_hold_every_class_under_the_names_that_are_written(fresh):
    kept = FIXTURES["layouts"](HERE.glob(f"version_{FORMAT_VERSION}/*.skhsi"))
    assert FIXTURES["layouts"](fresh) == kept, "See write_fixtures.py."
    assert set(kept) == {f"skhsi.{name}" for name in LAYOUTS}


def test_a_parameter_of_ours_that_the_file_predates_takes_its_default(path):
    skhsi.save(skhsi.MultitaskGPRegressor(n_jobs=3).fit(X, Y), path)
    rewrite(path, '{"tuple": ["n_jobs", 3]}, ', "")
    assert skhsi.load(path).n_jobs is None


@pytest.mark.parametrize("shape", [(100, 900), (400, 100)], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        skhsi.SpectralModel(skhsi.MultitaskGPRegressor()),
        skhsi.SpectralModel(skhsi.LpMKLClassifier(C=10)),
        make_pipeline(SNV(), SavitzkyGolay(), skhsi.MultitaskGPRegressor()),
    ],
    ids=["traits", "classes", "pipeline"],
)
def test_a_file_takes_at_most_three_times_its_spectra(mixtures, model, shape):
    spectra, traits = mixtures(shape[0], n_bands=shape[1])
    traits[::3] = traits[1::3, 1:] = np.nan
    y = spectra[:, 15] > spectra[:, 15].mean() if is_classifier(model) else traits
    skhsi.save(clone(model).fit(spectra, y), "m")
    assert Path("m").stat().st_size < 3 * spectra.nbytes


def change(path, key, factor):
    """Multiply the last number or array that is stored under a name."""
    with zipfile.ZipFile(path) as archive:
        pattern = rf'"{key}"[:,] (?:{{"scalar": )?(?:{{"array": (\d+)|([\d.]+))'
        *_, found = re.finditer(pattern, archive.read("model.json").decode())
        stored = found[1] and np.load(archive.open(f"{found[1]}.npy"))
    if found[2]:
        rewrite(path, found[0], found[0].replace(found[2], str(float(found[2]) * factor)))
    else:
        np.save(changed := io.BytesIO(), stored * factor)
        rewrite(path, **{f"{found[1]}.npy": changed.getvalue()})


@pytest.mark.parametrize("unit", [1, 37])
@pytest.mark.parametrize(
    ("model", "key"),
    [
        (skhsi.MultitaskGPRegressor(), "shrinkage"),
        (skhsi.MultitaskGPRegressor([SquaredExponential()]), "length_scale"),
        (skhsi.MultitaskGPRegressor([SquaredExponential()]), "dof"),
        (skhsi.SpectralModel(make_pipeline(SNV(), skhsi.MultitaskGPRegressor())), "dof"),
        (skhsi.LpMKLClassifier(), "length_scale"),
        (skhsi.LpMKLClassifier(), "coefficients"),
        (skhsi.LpMKLClassifier(loss="hinge"), "slope"),
        (SVC(), "_gamma"),
    ],
)
def test_the_check_notices_a_changed_width_deviation_or_probability(path, model, key, unit):
    y = CLASSES if is_classifier(model) else 1000 + Y + np.sin(np.arange(len(Y))) / 10
    skhsi.save(clone(model).fit(unit * X, y), path)
    change(path, key, 0.5)
    with pytest.raises(ValueError, match="does not repeat its stored predictions"):
        skhsi.load(path)


def their_estimators():
    needed = {
        "ColumnTransformer": lambda kind: kind([("few", StandardScaler(), ["1240", "1250"])]),
        "OneHotEncoder": lambda kind: kind(handle_unknown="ignore", sparse_output=False),
        "OrdinalEncoder": lambda kind: kind(handle_unknown="use_encoded_value", unknown_value=-1),
        "FeatureUnion": lambda kind: make_union(StandardScaler(), FunctionTransformer(np.log)),
        "MultiOutputRegressor": lambda kind: kind(Ridge()),
        "Pipeline": lambda kind: kind([("skip", "passthrough"), ("ridge", Ridge())]),
        "TransformedTargetRegressor": lambda kind: kind(func=np.log, inverse_func=np.exp),
    }
    for name, kind in all_estimators():
        if foreign.name_of(kind):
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
        ('"format_version": 3', '"format_version": 99', "newer skhsi.*version 99"),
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


def test_a_file_opens_while_metadata_is_routed(tmp_path):
    model = make_pipeline(SNV(), BayesianRidge()).fit(X, Y)
    skhsi.save(model, tmp_path / "m.skhsi")
    with config_context(enable_metadata_routing=True):
        loaded = skhsi.load(tmp_path / "m.skhsi")
    assert_allclose(loaded.predict(NEW), model.predict(NEW))
