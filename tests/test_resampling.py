import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skhsi.resampling import SpectralResampler, WaterBandRemover

RNG = np.random.default_rng(0)
# Two detectors that overlap by three bands.
OVERLAPPING = np.concatenate([np.arange(400, 700, 10.0), np.arange(667, 1000, 10.0)])


@pytest.mark.parametrize("source", [OVERLAPPING, OVERLAPPING[::-1], np.arange(1000, 399, -5.0)])
@pytest.mark.parametrize("unit", [1, 1000])
def test_linear_equals_numpy(source, unit):
    X, target, order = RNG.random((3, len(source))), RNG.uniform(400, 990, 200), np.argsort(source)
    ours = SpectralResampler(target / unit, wavelengths=source / unit).fit_transform(X)
    assert_allclose(ours, [np.interp(target, source[order], x[order]) for x in X], atol=1e-4)


def test_bands_at_one_wavelength_are_averaged():
    resampler = SpectralResampler([510], wavelengths=[500, 510, 510, 520])
    assert resampler.fit_transform([[0, 2, 4, 0]]).item() == 3


@pytest.mark.parametrize(
    "source", [np.arange(400, 900.0), np.append(np.arange(400, 650, 0.5), np.arange(650, 900, 2.0))]
)
def test_a_gaussian_line_widens_as_the_convolution_says(source):
    target, fwhm, line = np.arange(600, 700, 7.0), np.linspace(8, 20, 15), 12.0
    spectrum = np.exp(-(((source - 650) / line) ** 2) / 2)
    width = np.hypot(line, fwhm / 2.354820045)
    exact = line / width * np.exp(-(((target - 650) / width) ** 2) / 2)
    ours = SpectralResampler(target, fwhm=fwhm, wavelengths=source).fit_transform([spectrum])
    assert_allclose(ours[0], exact, atol=3e-3)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"target": [499, 550]}, "499 nm"),
        ({"target": [550, 610, 620]}, "610–620 nm"),
        ({"target": [550, 598], "fwhm": 10}, "598 nm"),
    ],
)
def test_nothing_is_extrapolated_or_bridged(options, named):
    source = np.append(np.arange(500, 601), np.arange(630, 700))
    with pytest.raises(ValueError, match=f"do not cover {named}"):
        SpectralResampler(**options, wavelengths=source).fit(np.ones((1, len(source))))


def test_max_gap_bridges():
    source = np.array([500, 501, 502, 503, 533, 534, 535])
    resampler = SpectralResampler([510], wavelengths=source, max_gap=30)
    assert_allclose(resampler.fit_transform([source]), 510)


def test_column_names_flow_through_a_pipeline():
    source = np.arange(1300, 2000, 10)
    X = pd.DataFrame([np.where(source == 1400, np.nan, source)], columns=[f"X{w}" for w in source])
    steps = make_pipeline(WaterBandRemover(), SpectralResampler([1305, 1500.5]))
    result = steps.set_output(transform="pandas").fit_transform(X)
    assert result.to_dict("list") == {"1305": [1305], "1500.5": [1500.5]}
    water = (abs(source - 1400) <= 60) | (abs(source - 1875) <= 85)
    assert_array_equal(steps[0].kept_, ~water)


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (SpectralResampler([500]), "Set wavelengths"),
        (SpectralResampler([500], wavelengths=[500, 510, 520]), "X has 2 bands"),
        (SpectralResampler([500], fwhm=-1, wavelengths=[500, 510]), "fwhm"),
        (SpectralResampler([0.5, 510], wavelengths=[500, 510]), "neither all nm nor all µm"),
        (WaterBandRemover([(1.3, 1.5)], wavelengths=[500, 510]), "in nm"),
        (WaterBandRemover(wavelengths=[1400, 1410]), "Every band"),
    ],
)
def test_bad_parameters_are_named(transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit([[1, 2]])


@parametrize_with_checks(
    [
        SpectralResampler([500, 525, 600], wavelengths=(500, 600)),
        WaterBandRemover(wavelengths=(1000, 1400)),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_two_wavelengths_are_the_ends_of_even_steps():
    remover = WaterBandRemover(wavelengths=(1.3, 1.5)).fit(np.ones((1, 5)))
    assert remover.wavelengths_.tolist() == [1300, 1350, 1400, 1450, 1500]
