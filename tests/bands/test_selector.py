from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import slogdet, solve
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from skhsi import BandGroupSelector, BandGroupTransformer
from skhsi._bands.ranking import class_gaussians, class_ranking, likeliest_penalty, trait_ranking


@pytest.mark.parametrize(
    "options", [{"estimator": GaussianNB()}, {"classes": False}, {"n_kept": 1}]
)
def test_scikit_learn_checks(options):
    check_estimator(BandGroupSelector(**options), on_skip=None)


def test_ranking_agrees_with_recomputing_the_bound():
    X, y = make_classification(
        150, 7, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0
    )
    means, covariances = class_gaussians(X, y)
    counts = np.bincount(y)

    def bound(kept):
        total = 0
        for c, d in combinations(range(3), 2):
            A, B = (covariances[k][np.ix_(kept, kept)] for k in (c, d))
            gap, S = (means[c] - means[d])[kept], (A + B) / 2
            spread = slogdet(S)[1] - (slogdet(A)[1] + slogdet(B)[1]) / 2
            total += np.sqrt(counts[c] * counts[d]) * np.exp(-gap @ solve(S, gap) / 8 - spread / 2)
        return total

    ranking = class_ranking(X, y).tolist()
    for size in range(7, 1, -1):
        rivals = [bound(list(kept)) for kept in combinations(ranking[:size], size - 1)]
        assert_allclose(bound(ranking[: size - 1]), min(rivals))


def test_finds_the_wavelengths_that_matter_and_how_many():
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(200, 6))
    y = np.array(list("abcd"))[2 * (sources[:, 1] > 0) + (sources[:, 4] > 0)]
    X = pd.DataFrame(sources.repeat(5, axis=1) + rng.normal(0, 0.05, (200, 30))).add_prefix("b")
    selector = BandGroupSelector("auto", BandGroupTransformer(6), wavelengths=range(400, 700, 10))
    features = selector.set_output(transform="pandas").fit_transform(X, y)
    assert_array_equal(selector.wavelength_ranges_, [[450, 490], [600, 640]])
    assert_array_equal(selector.band_ranges_, [[5, 9], [20, 24]])
    assert list(features) == ["450-490", "600-640"]
    assert_allclose(features["600-640"], X.iloc[:, 20:25].mean(axis=1))
    assert selector.scores_[1] < 0.6 < 0.9 < selector.scores_[2]


def test_scores_gain_nothing_from_the_ranking_or_from_replicates():
    plots, scores = np.arange(120) // 2, []
    for rng in map(np.random.default_rng, range(4)):  # One draw's mean has a deviation of 0.07.
        X, y = rng.normal(size=(60, 25))[plots] + rng.normal(0, 0.01, (120, 25)), plots % 2
        scores += BandGroupSelector().fit(X, y, groups=plots).scores_.values()
    assert np.mean(scores) < 0.56


def test_bad_input_names_the_cause():
    X, y = np.random.default_rng(0).normal(size=(10, 4)), np.arange(10) % 2
    for selector, labels, message in [
        (BandGroupSelector(0), y, "n_kept must be"),
        (BandGroupSelector(5), y, "exceeds the 4 candidate groups"),
        (BandGroupSelector(2, 3), y, "band_groups must be"),
        (BandGroupSelector(), 0 * y, "one class"),
        (BandGroupSelector(), 0 * y + 0.5, "No trait of y varies"),
        (BandGroupSelector(), np.c_[y, np.nan * y], "Task 1 has no measured value"),
        (BandGroupSelector(), X[1:, 0], "inconsistent numbers of samples"),
        (BandGroupSelector(classes="yes"), y, "classes must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            selector.fit(X, labels)


def test_column_names_show_the_gaps():
    X, y = make_classification(60, 12, random_state=0)
    frame = pd.DataFrame(X, columns=[f"X{w}" for w in np.r_[500:530:10, 800:890:10]])
    selector = BandGroupSelector(2, BandGroupTransformer(2)).fit(frame, y)
    assert_array_equal(selector.wavelength_ranges_, [[500, 520], [800, 880]])
    assert selector.get_feature_names_out().tolist() == ["X500-X520", "X800-X880"]


def test_ranking_of_traits_agrees_with_refitting_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 7)) @ rng.normal(size=(7, 7))
    Y = X @ rng.normal(size=(7, 2)) + rng.normal(0, 2, (50, 2))
    Y[:20, 0] = Y[35:, 1] = np.nan
    Z = X / X.std(axis=0)

    def criterion(kept):
        total = 0
        for values in Y.T:
            rows, y = Z[~np.isnan(values)], values[~np.isnan(values)]
            penalty = 0.1 * likeliest_penalty(rows - rows.mean(axis=0), y - y.mean())
            ridge = Ridge(penalty).fit(rows[:, kept], y)
            errors = y - ridge.predict(rows[:, kept])
            total += np.log(errors @ errors + penalty * ridge.coef_ @ ridge.coef_)
        return total

    ranking = trait_ranking(X, Y).tolist()
    for size in range(7, 1, -1):
        rivals = [criterion(list(kept)) for kept in combinations(ranking[:size], size - 1)]
        assert_allclose(criterion(ranking[: size - 1]), min(rivals))


def test_the_penalty_maximises_the_density_of_the_values():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(30, 5))
    y = Z @ rng.normal(size=5) + rng.normal(size=30)
    contrasts = null_space(np.ones((1, 30))).T

    def density(penalty):
        z, K = contrasts @ y, contrasts @ Z @ Z.T @ contrasts.T / penalty + np.eye(29)
        return multivariate_normal(cov=K * (z @ solve(K, z)) / 29).logpdf(z)

    found = likeliest_penalty(Z - Z.mean(axis=0), y - y.mean())
    assert density(found) > max(density(found * 10**0.25), density(found / 10**0.25))


@pytest.fixture
def sources():
    """Six independent sources, and spectra in which each fills five bands."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(150, 6))
    return values, values.repeat(5, axis=1) + rng.normal(0, 0.2, (150, 30))


def test_traits_that_share_no_sample_each_get_their_group(sources):
    values, X = sources
    Y = pd.DataFrame({"N": 1e-3 * values[:, 1], "LMA": 1e3 * values[:, 4], "same": 1.0})
    Y.loc[:60, "N"] = Y.loc[60:, "LMA"] = np.nan
    selector = BandGroupSelector("auto", BandGroupTransformer(6)).fit(X, Y)
    assert_array_equal(selector.band_ranges_, [[5, 9], [20, 24]])
    assert selector.scores_[1] < 0.7 < 0.95 < selector.scores_[2]


def test_scores_of_traits_gain_nothing_from_the_ranking_or_from_replicates():
    rng, plots = np.random.default_rng(0), np.arange(120) // 3
    X, y = rng.normal(size=(40, 25))[plots] + rng.normal(0, 0.01, (120, 25)), rng.normal(size=40)
    assert max(BandGroupSelector().fit(X, y[plots], groups=plots).scores_.values()) < 0.1


@pytest.mark.parametrize("factor", [1, 3, 30])
@pytest.mark.parametrize("dtype", [int, float])
def test_a_rounded_trait_is_a_trait(sources, factor, dtype):
    values, X = sources
    y = np.rint(factor * values[:, 2]).astype(dtype)
    selector = BandGroupSelector(1, BandGroupTransformer(6)).fit(X, y)
    assert not selector.are_classes_
    assert_array_equal(selector.band_ranges_, [[10, 14]])
    assert BandGroupSelector(1, classes=True).fit(X, y.clip(-3, 3)).are_classes_
    assert BandGroupSelector(1).fit(X, pd.Series(y.clip(-3, 3), dtype="category")).are_classes_


def test_numbers_that_the_spectra_show_to_be_codes_are_classes(sources):
    values, X = sources
    y = values[:, :4].argmax(axis=1)
    by_code, by_name = (BandGroupSelector(3).fit(X, own) for own in (y, y.astype(str)))
    assert by_code.are_classes_
    assert_array_equal(by_code.ranking_, by_name.ranking_)
    assert not BandGroupSelector(3, classes=False).fit(X, y).are_classes_
    assert not BandGroupSelector(3, estimator=Ridge()).fit(X, y).are_classes_
