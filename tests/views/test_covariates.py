"""Columns of a data frame beside the spectrum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

import skhsi
from skhsi import LpMKLClassifier, MultitaskGPRegressor
from skhsi.kernels import Linear, Matern32
from skhsi.preprocessing import SNV

NM = np.arange(500, 1000, 16)
OLD, NEW = slice(70), slice(70, None)
BANDS = [f"{nm}" for nm in NM]


@pytest.fixture(scope="module")
def table(leaves):
    """A trait that follows the spectrum, the species and the height about equally."""
    X, traits = leaves(170, NM)
    rng = np.random.default_rng(1)
    species, height = rng.choice(["oak", "ash", "elm"], 170), rng.uniform(0, 900, 170)
    y = traits.N / traits.N.std() + 2.0 * (species == "elm") + np.sin(height / 200)
    frame = pd.DataFrame(X, columns=BANDS).assign(height=height)
    frame.insert(0, "species", species)
    return frame, y.to_numpy() + rng.normal(0, 0.1, 170)


@pytest.fixture(params=["regressor", "classifier"])
def job(request, table):
    frame, y = table
    if request.param == "regressor":
        return MultitaskGPRegressor(), frame, y
    return LpMKLClassifier(), frame, y > np.median(y)


def test_covariates_help(job):
    model, frame, y = job
    alone, beside = (
        clone(model).fit(data[OLD], y[OLD]).score(data[NEW], y[NEW])
        for data in (frame[BANDS], frame)
    )
    assert beside > max(alone + 0.12, 0.85)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda s: s.astype("category"),
        lambda s: s.astype(object),
        lambda s: s.map({"ash": 10, "elm": 20, "oak": 30}).astype("category"),
    ],
)
def test_any_kind_of_category_in_any_place(table, spelled):
    frame, y = table
    other = frame.assign(species=spelled(frame.species))[[*BANDS, "species", "height"]]
    found, expected = (
        MultitaskGPRegressor().fit(data[OLD], y[OLD]).predict(data[NEW]) for data in (other, frame)
    )
    assert_allclose(found, expected, rtol=1e-5)


def test_an_unknown_category_and_a_missing_number(table):
    frame, y = table
    model, new = MultitaskGPRegressor().fit(frame[OLD], y[OLD]), frame[NEW]
    usual = model.predict(new, return_std=True)[1]
    pine, nothing = (model.predict(new.assign(species=s), return_std=True) for s in ("pine", None))
    assert_allclose(pine, nothing)
    assert (pine[1] > 2 * usual).all()
    typical = new.assign(height=frame.height[OLD].mean())
    assert_allclose(model.predict(new.assign(height=pd.NA)), model.predict(typical))
    with pytest.raises(ValueError, match="covariate 'height' must hold finite numbers"):
        model.predict(new.assign(height="tall"))
    with pytest.raises(ValueError, match="species"):
        model.predict(new.drop(columns="species"))


def test_only_the_spectrum_counts_as_novel_or_relevant(table):
    frame, y = table
    model, alone = (MultitaskGPRegressor().fit(data, y) for data in (frame, frame[BANDS]))
    assert_allclose(model.novelty_score(frame), alone.novelty_score(frame[BANDS]))
    assert model.band_relevance().shape == (len(NM),)


def test_such_a_model_is_saved_and_cross_validated(job, tmp_path):
    model, frame, y = job
    skhsi.save(model.fit(frame[OLD], y[OLD]), tmp_path / "m.skhsi")
    assert_array_equal(
        skhsi.load(tmp_path / "m.skhsi").predict(frame[NEW]), model.predict(frame[NEW])
    )
    assert cross_val_score(model, frame, y, cv=2).min() > 0.8


@pytest.mark.parametrize(
    "view",
    [
        "species",
        [0],
        make_column_selector(dtype_exclude="number"),
        make_column_transformer((OneHotEncoder(), ["species"])),
    ],
)
def test_views_select_columns_and_transformers_see_the_spectrum(table, view):
    frame, y = table
    kernel = Linear(1.0, "fixed")
    found = MultitaskGPRegressor([("snv", SNV(), Matern32()), ("kind", view, kernel)]).fit(frame, y)
    by_hand = np.hstack([SNV().fit_transform(frame[BANDS]), pd.get_dummies(frame.species)])
    terms = [("snv", slice(-3), Matern32()), ("kind", slice(-3, None), kernel)]
    expected = MultitaskGPRegressor(terms).fit(by_hand, y).predict(by_hand)
    assert_allclose(found.predict(frame), expected, rtol=1e-4)


def test_without_wavelengths_all_numbers_are_the_spectrum(table):
    frame, y = table
    renamed = frame.rename(columns={name: f"channel {chr(65 + i)}" for i, name in enumerate(BANDS)})
    model = MultitaskGPRegressor().fit(renamed.drop(columns="height"), y)
    assert model.training_summary_.n_bands == len(NM)
    assert model.kernel_names_[-1] == "species"


def test_column_names_from_a_numpy_array_mix_with_others(mixtures):
    X, Y = mixtures(20)
    names = [*np.arange(400, 440).astype(str), "height"]
    frame = pd.DataFrame(np.column_stack([X, Y[:, 1]]), columns=pd.Index(names, dtype=object))
    gp = MultitaskGPRegressor().fit(frame, Y[:, 0])
    assert gp.feature_names_in_.tolist() == names
    assert gp.score(frame, Y[:, 0]) > 0.8
