from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import slogdet, solve
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from skhsi import BandGroupSelector, BandGroupTransformer
from skhsi._bands.selector import backward_ranking, class_gaussians


def test_scikit_learn_checks():
    check_estimator(BandGroupSelector(estimator=GaussianNB()), on_skip=None)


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

    ranking = backward_ranking(X, y).tolist()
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
    ]:
        with pytest.raises(ValueError, match=message):
            selector.fit(X, labels)


def test_column_names_show_the_gaps():
    X, y = make_classification(60, 12, random_state=0)
    frame = pd.DataFrame(X, columns=[f"X{w}" for w in np.r_[500:530:10, 800:890:10]])
    selector = BandGroupSelector(2, BandGroupTransformer(2)).fit(frame, y)
    assert_array_equal(selector.wavelength_ranges_, [[500, 520], [800, 880]])
    assert selector.get_feature_names_out().tolist() == ["X500-X520", "X800-X880"]
