"""The same values as a table, a data frame, an image and a cube give the same answers."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import Ridge

import skhsi
from skhsi import MultitaskGPRegressor, SpectralModel

NM = np.arange(600, 1000, 10)
SHAPE = (12, 10)


@pytest.fixture(params=["table", "frame", "image", "cube", "chunks"])
def predict(request, envi, read_map):
    """Each output of a model, by [row, column, output], from values at some wavelengths."""

    def run(model, values, wavelengths=NM, **options):
        rows = pd.DataFrame(values.reshape(-1, len(wavelengths)), columns=wavelengths)
        if request.param == "image":
            skhsi.predict_image(model, envi(values, wavelength=wavelengths), "map.tif", **options)
            return read_map()
        if request.param in ("cube", "chunks"):
            cube = xr.DataArray(values, {"wavelength": wavelengths}, ("y", "x", "wavelength"))
            cube = cube.chunk(y=5, x=4) if request.param == "chunks" else cube
            result = skhsi.predict_cube(model, cube, **options).compute(scheduler="sync")
            return np.dstack([result[name] for name in result if name != "unlike_training"])
        if request.param == "table":
            rows.rename_axis("pixel").to_csv("t.csv")
        result = skhsi.predict_table(
            model, "t.csv" if request.param == "table" else rows, **options
        )
        result = result.drop(columns=["pixel", "unlike_training"], errors="ignore")
        return result.to_numpy(float).reshape(*values.shape[:2], -1)

    return run


@pytest.fixture(scope="module")
def fit(leaves):
    def fitted(change=lambda X: X, **options):
        X, traits = leaves(60, NM)
        X = change(X)
        return SpectralModel(Ridge(1e-4 * X.var()), wavelengths=NM, **options).fit(X, traits.N)

    return fitted


@pytest.fixture
def cube(leaves):
    return leaves(np.prod(SHAPE), NM, seed=1)[0].reshape(*SHAPE, -1)


def direct(model, values):
    return model.predict(values.reshape(-1, len(NM))).reshape(*values.shape[:2], 1)


def test_one_awkward_input(predict, fit, cube):
    """Counts with five kinds of fill, in descending order, beside junk that the model can spare."""
    model, counts = fit(lambda X: 100 * X), np.rint(cube * 1e4)
    expected = direct(model, counts / 100)
    counts[0], counts[1], counts[2], counts[3, :, 7] = -9999, 0, 65535, -1234
    counts[4] = -9999 * np.linspace(1, 4, len(NM))
    counts[5, 0, 3], expected[:5], expected[5, 0] = np.nan, np.nan, np.nan
    junk = np.full((*SHAPE, 3), [-100, 0, np.nan])
    values, wavelengths = np.dstack([counts, junk])[..., ::-1], np.r_[NM, 1000:1030:10][::-1]
    found = predict(model, values, wavelengths, scale=1e4, nodata=-1234)
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("value", [0, -0.01, 0.5, "usual", -9999, np.nan])
def test_constant_bands_are_refused_or_bridged(predict, fit, cube, value):
    model, bridged = fit(), cube.copy()
    value = np.quantile(cube[:, :, 20], 0.2) if value == "usual" else value
    cube[:, :, 20], bridged[:, :, 20] = value, cube[:, :, [19, 21]].mean(axis=2)
    with pytest.raises(ValueError, match="lacks good bands at 800 nm"):
        predict(model, cube)
    assert_allclose(predict(model, cube, max_gap=20), direct(model, bridged), rtol=1e-5)


def test_blank_bands_are_found_in_a_single_spectrum(predict, fit, cube):
    cube[:, :, 20:22] = -0.01
    with pytest.raises(ValueError, match="lacks good bands at 800–810 nm"):
        predict(fit(), cube[:1, :1])


def test_a_blank_band_is_refused_without_wavelengths_too(predict, leaves, cube):
    X, traits = leaves(60, NM)
    with pytest.raises(ValueError, match=r"takes bands that are blank .*\(1 in all\)"):
        predict(SpectralModel(Ridge()).fit(X, traits.N), cube * (NM != 800))


def test_a_band_that_was_often_as_dark_in_training_is_real(predict, fit, cube):
    model = fit(lambda X: np.where(NM == 660, np.maximum(X - 0.09, 0), X))
    cube[:, :, 6] = 0
    assert_allclose(predict(model, cube), direct(model, cube), rtol=1e-5)


def test_a_band_clipped_in_one_training_tile_of_many_is_real(predict, fit, cube):
    def with_one(spectrum):
        return lambda X: np.vstack([spectrum(X[0]), X[1:]])

    model = fit(with_one(lambda x: x * (NM != 600)))
    cube[:, :, 0] = 0
    assert_allclose(predict(model, cube), direct(model, cube), rtol=1e-5)
    with pytest.raises(ValueError, match="lacks good bands at 600 nm"):
        predict(fit(with_one(lambda x: x / 5 * (NM != 600))), cube)


@pytest.mark.parametrize("change", [np.log, lambda X: X - X.mean(axis=(0, -2))])
def test_spectra_that_are_meant_to_be_negative_are_no_fill(predict, fit, cube, change):
    model, values = fit(lambda X: change(X[None])[0]), change(cube)
    values[0, 0] = -np.abs(values[0, 0])
    assert_allclose(predict(model, values), direct(model, values), rtol=1e-4)


@pytest.mark.parametrize("rounding", [np.rint, np.asarray])
@pytest.mark.parametrize(("unit", "declared"), [(1, 1), (100, 100), (100, None)])
def test_0_to_255_is_not_taken_for_percent(predict, fit, cube, rounding, unit, declared):
    model, values = fit(lambda X: unit * X, reflectance_scale=declared), rounding(255 * cube)
    with pytest.raises(ValueError, match=r"two ways.*`scale`"):
        predict(model, values)
    assert_allclose(
        predict(model, values, scale=255), direct(model, values * unit / 255), rtol=1e-5
    )
    assert_allclose(predict(model, 100 * cube), direct(model, unit * cube), rtol=1e-5)


@pytest.mark.parametrize("rounding", [np.rint, np.asarray])
def test_a_model_of_0_to_255_is_not_taken_for_one_of_percent(predict, fit, cube, rounding):
    model = fit(lambda X: rounding(255 * X))
    for values, options in ((cube, {"scale": 1}), (100 * cube, {})):
        with pytest.raises(ValueError, match=r"two ways.*`model_scale`"):
            predict(model, values, **options)
    expected = direct(model, 255 * cube)
    assert_allclose(predict(model, cube, scale=1, model_scale=255), expected, rtol=1e-5)
    assert_allclose(predict(model, 255 * cube), expected, rtol=1e-5)


def test_a_dark_scene_of_0_to_255_is_not_taken_for_percent(predict, fit, cube):
    with pytest.raises(ValueError, match="two ways"):
        predict(fit(lambda X: 100 * X, reflectance_scale=100), np.rint(0.4 * 255 * cube))


def test_percent_is_not_taken_for_a_stated_0_to_255(predict, leaves, cube):
    X, traits = leaves(60, NM)
    with pytest.raises(ValueError, match="two ways"):
        predict(Ridge().fit(255 * X, traits.N), 100 * cube, model_scale=255)


def test_a_bright_scene_in_the_models_own_unit_is_taken(predict, fit, cube):
    model = fit(lambda X: 40 * X)
    assert_allclose(predict(model, 100 * cube), direct(model, 100 * cube), rtol=1e-5)


def test_a_single_negative_spectrum_is_no_fill(fit, cube):
    model, row = fit(np.log), np.log(cube[0, :1])
    assert_allclose(skhsi.predict_table(model, pd.DataFrame(row, columns=NM)).N, model.predict(row))


def test_a_canopy_darker_than_the_leaves_is_still_converted(predict, fit, cube):
    model = fit(lambda X: 100 * X)
    assert_allclose(predict(model, 0.4 * cube, scale=1), direct(model, 40 * cube), rtol=1e-5)


@pytest.mark.parametrize(("noise", "blur"), [(0.002, 0.01), (0.02, 0.01), (0.02, 1)])
def test_the_deviation_includes_the_error_of_restoring_bands(predict, leaves, noise, blur):
    fine, coarse, rng = np.arange(590, 1001, 2), np.arange(590, 1001, 10), np.random.default_rng(0)
    (X, traits), (new, truth) = leaves(60, fine), leaves(600, fine, seed=1)
    model = SpectralModel(MultitaskGPRegressor(), wavelengths=fine).fit(X, traits)
    response = np.exp(-4 * np.log(2) * ((fine[:, None] - coarse) / 10) ** 2)
    seen = new @ (response / response.sum(axis=0))
    seen += gaussian_filter1d(rng.normal(0, noise, seen.shape), blur)
    found = predict(model, seen.reshape(30, 20, -1), coarse).reshape(600, 2, 2)
    covered = np.abs(found[:, :, 0] - truth) < 1.645 * found[:, :, 1]
    assert_allclose(covered.mean(axis=0), 0.9, atol=0.05)


def test_a_data_frame_keeps_its_index_and_its_columns(fit, cube):
    frame = pd.DataFrame(cube[0], pd.Index(list("abcdefghij"), name="leaf"), NM)
    frame = frame.assign(N=np.arange(10), day=pd.Timestamp("2024-05-01"))
    frame.loc["c", 700] = np.nan
    before, model = frame.copy(), fit()
    result = skhsi.predict_table(model, frame, "p.csv")
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(
        result.iloc[:, :2],
        frame[["N", "day"]].set_axis(["N_measured", "day"], axis=1),
        check_column_type=False,
    )
    assert_allclose(result.N, np.where(frame.index == "c", np.nan, model.predict(cube[0])))
    assert_array_equal(pd.read_csv("p.csv").leaf, frame.index)


@pytest.mark.parametrize(("stated", "whose"), [(100, "the model's scale"), (None, "as the train")])
def test_a_scale_that_was_inferred_is_not_called_the_models(fit, leaves, caplog, stated, whose):
    model = fit(lambda X: 100 * X, reflectance_scale=stated)
    skhsi.predict_table(model, pd.DataFrame(leaves(5, NM)[0], columns=NM), scale=1)
    assert f"from a fraction to percent, {whose}" in caplog.text
