import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from skhsi.model_selection import SpatialBlockKFold, _prior_covariance, select_samples

PLACES = np.argwhere(np.random.default_rng(0).random((40, 60)) < 0.4)


@pytest.mark.parametrize("buffer", [0, 3])
@pytest.mark.parametrize("y", [None, PLACES[:, 0] // 20, PLACES[:, 0] / 7])
def test_whole_blocks_are_tested_once_and_just_the_buffer_is_dropped(buffer, y):
    splitter = SpatialBlockKFold(4, block_size=10, buffer=buffer)
    folds, block = list(splitter.split(PLACES, y, PLACES)), PLACES // 10 @ [6, 1]
    assert_array_equal(splitter.blocks(PLACES), block)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), range(len(PLACES)))
    for train, test in folds:
        assert_array_equal(np.flatnonzero(np.isin(block, block[test])), test)
        distance = cdist(PLACES, PLACES[test], "chebyshev").min(axis=1)
        assert_array_equal(train, np.flatnonzero(distance > buffer))


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_is_spread_over_the_folds(seed):
    y = np.where((PLACES[:, 1] < 10) & (PLACES[:, 0] < 30), "rare", "common")
    splitter = SpatialBlockKFold(3, block_size=10, buffer=0, random_state=seed)
    assert all("rare" in y[test] for _, test in splitter.split(PLACES, y, PLACES))


def test_position_alone_no_longer_predicts_with_or_without_routing():
    y = np.random.default_rng(0).integers(0, 4, (8, 12))[tuple((PLACES // 5).T)]
    model, splitter = KNeighborsClassifier(1), SpatialBlockKFold(block_size=10, buffer=2)
    scores = cross_val_score(model, PLACES, y, groups=PLACES, cv=splitter)
    assert scores.mean() < 0.4 < 0.7 < model.fit(PLACES[::2], y[::2]).score(PLACES[1::2], y[1::2])
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(model, PLACES, y, params={"groups": PLACES}, cv=splitter)
    assert_array_equal(routed, scores)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({}, None, "groups must be coordinates"),
        ({}, PLACES[:, 0], "groups must be coordinates"),
        ({}, PLACES * np.nan, "NaN"),
        ({}, PLACES, "4 block"),
        ({"block_size": 0}, PLACES, "block_size must be"),
        ({"buffer": -1}, PLACES, "buffer must be"),
        ({"n_splits": 1}, PLACES, "n_splits must be"),
        ({"block_size": 10, "buffer": 99}, PLACES, "no training sample"),
    ],
)
def test_bad_input_names_the_cause(options, groups, message):
    with pytest.raises(ValueError, match=message):
        list(SpatialBlockKFold(**options).split(PLACES, None, groups))


@pytest.fixture
def spectra():
    rng = np.random.default_rng(0)
    peaks = np.exp(-(((np.arange(40) - np.array([[8], [18], [30]])) / 5) ** 2))
    return 0.3 + rng.uniform(0.2, 0.6, (50, 3)) @ peaks + rng.normal(0, 1e-3, (50, 40))


def test_each_pick_leaves_the_others_the_least_variance(spectra):
    K, picks = _prior_covariance(spectra), select_samples(spectra, 6).tolist()

    def variances(known):
        return np.diag(K - K[:, known] @ np.linalg.solve(K[np.ix_(known, known)], K[known]))

    for count, pick in enumerate(picks):
        before, earlier = variances(picks[:count]), picks[:count]
        gains = {
            row: np.delete(before - variances([*earlier, row]), row).sum()
            for row in set(range(50)) - set(earlier)
        }
        assert pick == max(gains, key=gains.get)


def test_the_choice_ignores_order_unit_and_covariates(spectra):
    picks, order = select_samples(spectra, 10), np.random.default_rng(1).permutation(50)
    assert order[select_samples(100 * spectra[order], 10)].tolist() == picks.tolist()
    frame = pd.DataFrame(spectra, columns=range(500, 900, 10)).assign(site="a", depth=order)
    assert select_samples(frame, 10).tolist() == picks.tolist()


def test_repeats_and_a_white_panel_come_last(spectra):
    X = np.vstack([np.full(40, 3.0), spectra, spectra[:5]])
    picks = select_samples(X, 56)
    assert (sorted(picks[:50]), sorted(picks[50:])) == ([*range(1, 51)], [0, *range(51, 56)])


@pytest.mark.parametrize("shape", [(1, 30), (2, 1), (3, 30), (9, 1), (9, 30)])
def test_tiny_and_constant_tables_give_every_row(shape):
    for X in np.ones(shape), np.random.default_rng(0).random(shape):
        assert sorted(select_samples(X, len(X))) == list(range(len(X)))


def test_a_bad_request_for_samples_names_the_cause(spectra):
    for X, count, message in [
        (spectra, 0, "n_samples == 0"),
        (spectra, 51, "n_samples == 51, must be <= 50"),
        (np.where(spectra > 0.8, np.nan, spectra), 5, "X contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            select_samples(X, count)
