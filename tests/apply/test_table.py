"""Covariates at prediction, predictions past the training values, and shifted batches."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

import skhsi
from skhsi import MultitaskGPRegressor, SpectralModel, SuspectWarning
from skhsi._apply.predictor import Predictor
from skhsi.preprocessing import SNV

NM = np.arange(600, 1000, 10)


@pytest.fixture
def frame(leaves):
    """Spectra between two covariates, and a trait that needs both."""
    X, traits = leaves(60, NM)
    frame = pd.DataFrame(X, columns=NM.astype(str)).assign(height=np.arange(60) * 7 % 11.0)
    frame.insert(0, "species", ["oak", "ash", "elm"] * 20)
    return frame, (traits.N + 2 * (frame.species == "oak") + frame.height / 5).rename("N")


@pytest.mark.parametrize("wrap", [SpectralModel, lambda model: model], ids=["wrapped", "bare"])
def test_a_saved_model_finds_its_covariates_by_name(frame, wrap, caplog):
    X, y = frame
    new = X[40:].assign(
        species=X.species.where(X.index != 41, "yew"), height=X.height.where(X.index != 42)
    )
    skhsi.save(wrap(MultitaskGPRegressor()).fit(X[:40], y[:40]), "m.skhsi")
    written = new.assign(species=new.species.str.upper()).rename(columns={"height": "Height"})
    written.iloc[:, ::-1].to_csv("new.csv", index=False)
    expected = MultitaskGPRegressor().fit(X[:40], y[:40]).predict(new, return_std=True)
    assert_allclose(skhsi.predict_table("m.skhsi", "new.csv")[["N", "N_std"]].T, expected, 1e-4)
    assert "no effect for species 'YEW'" in caplog.text
    assert "height is empty for 1 of 20" in caplog.text


def test_what_lacks_a_covariate_is_refused(frame, geotiff):
    X, y = frame
    model = SpectralModel(MultitaskGPRegressor()).fit(X, y)
    assert_array_equal(model.wavelengths_, NM)
    with pytest.raises(ValueError, match="takes height, which the data frame does not hold"):
        skhsi.predict_table(model, X.drop(columns="height"))
    with pytest.raises(ValueError, match="row 0, column height: 'tall' is not a number"):
        skhsi.predict_table(model, X.assign(height="tall"))
    cube = X.iloc[:, 1:-1].to_numpy().reshape(6, 10, -1)
    with pytest.raises(ValueError, match=r"takes species, height, which scene\.tif does not"):
        skhsi.predict_image(model, geotiff(cube, wavelengths=NM), "map.tif")
    with pytest.raises(ValueError, match="takes species, height"):
        skhsi.predict_cube(model, xr.DataArray(cube, {"wl": NM}, ("y", "x", "wl")).chunk())


def test_any_wrapped_estimator_takes_covariates_but_not_as_bands(frame):
    X, y = frame[0].drop(columns="species"), frame[1]
    skhsi.save(SpectralModel(Ridge(1e-3)).fit(X, y), "m.skhsi")
    assert_allclose(skhsi.predict_table("m.skhsi", X).N, Ridge(1e-3).fit(X, y).predict(X))
    with pytest.raises(ValueError, match="SNV would take height for bands"):
        SpectralModel(make_pipeline(SNV(), Ridge())).fit(X, y)


def test_covariates_go_with_restored_bands(frame):
    X, y = frame
    model = SpectralModel(MultitaskGPRegressor()).fit(X[:40], y[:40])
    coarse = X[40:][["species", "height", *map(str, [*NM[::2], NM[-1]])]]
    assert_allclose(skhsi.predict_table(model, coarse).N, y[40:], atol=0.3)


@pytest.mark.filterwarnings("ignore", category=SuspectWarning)
@pytest.mark.parametrize(
    ("model", "slip"),
    [
        (MultitaskGPRegressor(), 100),
        (SpectralModel(make_pipeline(StandardScaler(), MultitaskGPRegressor())), 100),
        (SpectralModel(LinearRegression()), 1),
    ],
    ids=["bare", "pipeline", "foreign"],
)
def test_a_prediction_far_past_the_training_values_is_marked(model, slip, geotiff, read_map):
    # The trait is a narrow dip, which leaves a spectrum well within the others' scatter.
    rng, nm = np.random.default_rng(0), NM[:12]
    y = pd.Series(np.r_[np.linspace(10, 11, 80), 9.6, 9.97, 10.5, 11.03, 11.4, 10.2], name="N")
    X = (
        0.4
        + rng.normal(0, 0.02, (86, 1)) * np.r_[np.arange(86) < 80][:, None]
        + rng.normal(0, 1e-5, (86, 12))
    )
    X[:, 4] -= 1e-3 * y
    X = pd.DataFrame(X, columns=nm.astype(str))
    skhsi.save(model.fit(X[:80], y[:80] * np.where(np.arange(80) == 7, slip, 1)), "m.skhsi")
    assert model.novelty_score(X[80:]).max() < 1
    cube, expected = X[80:].to_numpy().reshape(2, 3, -1), [1, 0, 0, 0, 1, 0]
    assert list(skhsi.predict_table("m.skhsi", X[80:]).unlike_training) == expected
    skhsi.predict_image("m.skhsi", geotiff(cube, wavelengths=nm), "map.tif")
    assert list(read_map("map_unlike.tif").ravel()) == expected
    result = skhsi.predict_cube("m.skhsi", xr.DataArray(cube, {"wl": nm}, ("y", "x", "wl")))
    assert list(result.unlike_training.values.ravel()) == expected


def test_a_batch_is_shifted_though_no_spectrum_is_unlike(caplog):
    rng = np.random.default_rng(0)
    old, new = np.split(0.4 + NM / 1e4 + rng.normal(0, 0.01, (260, len(NM))), [200])
    shifted = new.mean(axis=0) + 0.7 * (new - new.mean(axis=0)) + 0.006 * np.sign(np.sin(NM / 20))
    model = SpectralModel(Ridge(), wavelengths=NM).fit(old, old[:, 3])
    assert model.novelty_score(shifted).max() < 1
    assert not skhsi.predict_table(model, pd.DataFrame(new, columns=NM)).attrs["shifted"]
    assert "As a batch" not in caplog.text
    assert skhsi.predict_table(model, pd.DataFrame(shifted, columns=NM)).attrs["shifted"]
    assert "five or more of these samples" in caplog.text
    assert not model.is_shifted(shifted[:9])
    assert not model.is_shifted(np.vstack([new, np.ones((6, len(NM))) + new[:6]]))
    assert not model.is_shifted(np.repeat(new[:4], 5, axis=0) + rng.normal(0, 1e-4, (20, len(NM))))


def test_saved_predictions_identify_their_row(leaves):
    X, traits = leaves(12, NM)
    model = SpectralModel(Ridge(), wavelengths=NM).fit(X, traits.N)
    pd.DataFrame(X, columns=NM).assign(site="a").to_csv("t.csv", index=False)
    skhsi.predict_table(model, "t.csv", "p.csv", skip_rows=[4])
    assert list(pd.read_csv("p.csv").line) == [2, 3, *range(5, 14)]


def test_the_batch_test_runs_on_one_thread(leaves, monkeypatch):
    X, traits = leaves(40, NM)
    model, seen = SpectralModel(Ridge(), wavelengths=NM).fit(X, traits.N), []
    monkeypatch.setattr(Predictor, "is_shifted", lambda *_: seen.extend(threadpool_info()))
    with threadpool_limits(2):
        skhsi.predict_table(model, pd.DataFrame(X, columns=NM))
    assert {pool["num_threads"] for pool in seen} == {1}
