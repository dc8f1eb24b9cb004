import pickle
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial.distance import cityblock, pdist, squareform
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale
from sklearn.utils import estimator_checks

from skhsi import BandGroupTransformer
from skhsi._bands.partition import dissimilarity
from skhsi.datasets import load_indian_pines

PROXIMITIES = ["sqeuclidean", "correlation", "spectral_angle", "bhattacharyya", "jeffries_matusita"]


def spectra(n_bands, n_samples=30, seed=0):
    return 5 + np.random.default_rng(seed).normal(size=(n_samples, n_bands)).cumsum(axis=1)


def blocks(sizes, noise=0.05):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    sources = rng.normal(size=(200, len(sizes)))
    return sources[:, labels] + noise * rng.normal(size=(200, len(labels))), labels


@pytest.mark.parametrize(
    "options",
    [{}, {"n_groups": 2, "feature": "discriminant"}, {"feature": "weighted_mean"}],
    ids=str,
)
def test_scikit_learn_checks(options):
    groups = BandGroupTransformer(**options)
    estimator_checks.check_estimator(groups, on_skip=None)
    estimator_checks.check_transformer_get_feature_names_out("groups", groups)
    estimator_checks.check_transformer_get_feature_names_out_pandas("groups", groups)
    estimator_checks.check_dataframe_column_names_consistency("groups", groups)


@pytest.mark.parametrize("proximity", PROXIMITIES)
@pytest.mark.parametrize(
    ("smallest", "largest", "gap"), [(1, 12, None), (2, 4, None), (2, 6, 5), (1, 12, 1)]
)
def test_partition_agrees_with_brute_force(proximity, smallest, largest, gap):
    X = spectra(12, seed=largest)
    D = dissimilarity(X, proximity)
    wavelengths = np.arange(12.0) + 10 * (np.arange(12) >= (gap or 0))

    def cost(cuts):
        groups = list(pairwise([0, *cuts, 12]))
        sizes_fit = all(smallest <= b - a <= largest for a, b in groups)
        if not sizes_fit or (gap and gap not in cuts):
            return np.inf
        return sum(D[a:b, a:b].sum() / (b - a) for a, b in groups)

    best = min(combinations(range(1, 12), 3), key=cost)
    groups = BandGroupTransformer(
        4, proximity, min_size=smallest, max_size=largest, wavelengths=wavelengths
    )
    assert_array_equal(np.flatnonzero(np.diff(groups.fit(X).labels_)) + 1, best)


def test_proximities_agree_with_their_definitions():
    X = spectra(6)
    for name in ("sqeuclidean", "correlation"):
        assert_allclose(dissimilarity(X, name), squareform(pdist(X.T, name)), atol=1e-12)
    angles = np.arccos(1 - squareform(pdist(X.T, "cosine")))
    assert_allclose(dissimilarity(X, "spectral_angle"), angles, atol=1e-9)
    assert_allclose(dissimilarity(X, cityblock)[1, 4], np.abs(X[:, 1] - X[:, 4]).sum())
    a, b = (stats.norm(X[:, band].mean(), X[:, band].std()) for band in (0, 5))
    grid = np.linspace(-40, 50, 4001)
    overlap = integrate.trapezoid(np.sqrt(a.pdf(grid) * b.pdf(grid)), grid)
    assert_allclose(dissimilarity(X, "bhattacharyya")[0, 5], -np.log(overlap))
    assert_allclose(dissimilarity(X, "jeffries_matusita")[0, 5], 2 * (1 - overlap))


def test_combined_proximities_count_equally_in_any_unit():
    X = spectra(8)
    parts = [squareform(pdist(X.T, name)) for name in ("sqeuclidean", "correlation")]
    expected = sum(part / part.mean() for part in parts) / 2
    assert_allclose(dissimilarity(1e4 * X, ["sqeuclidean", "correlation"]), expected, atol=1e-12)


@pytest.mark.parametrize("proximity", ["sqeuclidean", "correlation", "spectral_angle"])
@pytest.mark.parametrize("n_groups", [4, "auto"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_finds_planted_groups(proximity, n_groups, noise):
    X, labels = blocks([6, 24, 10, 20], noise)
    assert_array_equal(BandGroupTransformer(n_groups, proximity).fit(X).labels_, labels)


@pytest.mark.parametrize("proximity", ["sqeuclidean", "correlation"])
def test_noisy_bands_do_not_use_up_the_groups(proximity):
    X = spectra(120, 200) + 10 * spectra(1, 200, seed=2)
    X[:, 50:60] += 100 * np.random.default_rng(1).normal(size=(200, 10))

    def spent(**options):
        labels = BandGroupTransformer(10, proximity, **options).fit(X).labels_
        return len(set(labels) - set(labels[:50]) - set(labels[60:]))

    assert spent(min_size=1) >= 6
    assert spent() <= 2


@pytest.mark.parametrize("unit", [1, 1e-3])
@pytest.mark.parametrize("order", [1, -1])
def test_real_wavelengths_split_at_water_bands_and_not_at_overlaps(shared_data, unit, order):
    wavelengths = pd.read_csv(shared_data / "indian_pines_bands.csv")["wavelength_nm"].to_numpy()
    X = load_indian_pines().cube[::8, ::8].reshape(-1, 200)
    groups = BandGroupTransformer(3, wavelengths=unit * wavelengths[::order]).fit(X[:, ::order])
    expected = [[400.02, 1352.68], [1412.39, 1809.19], [1943.27, 2489.11]]
    assert_allclose(groups.wavelength_ranges_[::order], unit * np.array(expected))


def test_a_coarser_detector_is_no_gap():
    wavelengths = np.concatenate([np.arange(400, 460), np.arange(460, 600, 10)])
    X = spectra(len(wavelengths))
    assert BandGroupTransformer(1, wavelengths=wavelengths).fit(X).n_groups_ == 1
    assert BandGroupTransformer(wavelengths=wavelengths, max_gap=5).fit(X).n_groups_ >= 14


def test_means_and_standardised_means():
    X = spectra(20)
    groups = BandGroupTransformer(4).fit(X)
    means = np.column_stack([X[:, groups.labels_ == g].mean(axis=1) for g in range(4)])
    assert_allclose(pickle.loads(pickle.dumps(groups)).transform(X), means)
    assert_allclose(groups.set_params(standardize=True).fit_transform(X), scale(means))


def test_the_noise_weighted_mean_is_nearer_the_signal_than_the_mean():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(300, 1))
    X = signal + np.repeat([0.01, 0.3], 20) * rng.normal(size=(300, 40))
    features = BandGroupTransformer(1, feature="noise_weighted_mean").fit_transform(X)
    assert np.std(features - signal) < np.std(X.mean(axis=1, keepdims=True) - signal) / 3


def test_weighted_mean_discounts_a_noisy_band():
    X, _ = blocks([8])
    clean = X.mean(axis=1)
    X[:, 3] += np.random.default_rng(1).normal(size=len(X))
    weighted = BandGroupTransformer(1, feature="weighted_mean").fit(X)
    assert_allclose(weighted.components_.sum(), 1)
    assert np.std(weighted.transform(X)[:, 0] - clean) < np.std(X.mean(axis=1) - clean) / 3


def test_discriminant_agrees_with_lda():
    X, y = spectra(6, 3000), np.arange(3000) % 3
    X[:, [1, 4]] += y[:, None]
    groups = BandGroupTransformer(2, feature="discriminant", min_size=3).fit(X, y)
    for feature, bands in zip(groups.transform(X).T, np.hsplit(X, 2), strict=True):
        oracle = LinearDiscriminantAnalysis().fit_transform(bands, y)[:, 0]
        assert abs(np.corrcoef(feature, oracle)[0, 1]) > 0.999


def test_names_say_which_bands():
    X, _ = blocks([3, 1, 2])
    groups = BandGroupTransformer(3).set_output(transform="pandas")
    assert list(groups.fit_transform(X)) == ["x0-x2", "x3", "x4-x5"]
    table = pd.DataFrame(X, columns=["500", "510", "520", "530", "540", "550"])
    assert list(groups.fit_transform(table)) == ["500-520", "530", "540-550"]
    groups.set_params(wavelengths=[0.9, 0.8, 0.7, 0.6, 0.5, 0.4])
    assert list(groups.fit_transform(table)) == ["0.7-0.9", "0.6", "0.4-0.5"]
    groups.set_params(n_groups=6, wavelengths=[500, 510, 520, 510, 520, 530])
    assert groups.fit_transform(table).columns.is_unique


@pytest.mark.parametrize("proximity", PROXIMITIES)
@pytest.mark.parametrize("feature", ["mean", "weighted_mean", "discriminant"])
def test_int16_with_dead_bands_and_pixels(proximity, feature):
    X, y = (2000 * spectra(24)).clip(0, 32767).astype(np.int16), np.arange(30) % 2
    X[:, 8:16], X[3] = 0, 0
    X.flags.writeable = False
    groups = BandGroupTransformer(6, proximity, feature=feature, standardize=True)
    features = groups.fit_transform(X, y)
    assert np.isfinite(features).all()
    assert_array_equal(features, groups.fit_transform(X.astype(float), y))
    assert_array_equal(groups.fit_transform(0 * X, y), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_groups": 0}, "n_groups must be a positive integer"),
        ({"n_groups": 2.5}, "n_groups must be a positive integer"),
        ({"n_groups": 11}, "exceeds the bands"),
        ({"n_groups": 4, "min_size": 3}, "n_groups must be from 1 to 3"),
        ({"n_groups": 2, "max_size": 3}, "n_groups must be from 4 to 10"),
        ({"min_size": 4, "max_size": 4}, "Cannot split"),
        ({"n_groups": 1, "wavelengths": [*range(5), *range(50, 55)]}, "1 wavelength gap"),
        ({"wavelengths": [1, 2]}, "each of the 10 bands"),
        ({"wavelengths": [np.nan] * 10}, "wavelengths contains NaN"),
        ({"max_gap": 5}, "needs wavelengths"),
        ({"proximity": "euclid"}, "proximity must be one of"),
        ({"proximity": lambda a, b: -1.0}, "negative"),
        ({"feature": "median"}, "feature must be one of"),
        ({"feature": "discriminant"}, "one class"),
    ],
)
def test_bad_parameters_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        BandGroupTransformer(**options).fit(spectra(10), np.zeros(30))


def test_column_names_show_the_gaps():
    nm = np.r_[500:530:10, 800:890:10]
    frame = pd.DataFrame(blocks([6, 6])[0], columns=[f"X{w}" for w in nm])
    groups = BandGroupTransformer(2).fit(frame)
    assert_array_equal(groups.wavelength_ranges_, [[500, 520], [800, 880]])
    assert groups.get_feature_names_out().tolist() == ["X500-X520", "X800-X880"]
    for across in (groups.fit(frame.to_numpy()), BandGroupTransformer(2, max_gap=300).fit(frame)):
        assert np.bincount(across.labels_).tolist() == [6, 6]
