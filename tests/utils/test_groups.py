import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skhsi._utils.groups import declared_samples, likely_replicates, linked, without_copies

SAMPLE = np.arange(120) // 3
ROWS = np.arange(120)


def test_linked_groups_split_no_grouping():
    assert linked([5, 5, 7, 8, 9], list("abbcc")).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_scans_that_are_each_others_neighbours_look_like_replicates(jitter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 8))[SAMPLE] + rng.normal(0, 0.1, (120, 8))
    Y = rng.normal(size=(40, 1))[SAMPLE] + jitter * rng.random((120, 1))
    assert_array_equal(likely_replicates(X, Y), SAMPLE)


def test_levels_of_a_coarse_trait_are_no_replicates():
    y = ROWS[:, None] % 3.0
    X = y + np.random.default_rng(0).normal(0, 0.01, (120, 4))
    assert_array_equal(likely_replicates(X, y), ROWS)
    assert_array_equal(declared_samples(ROWS % 3, y), ROWS)


def test_values_that_are_equal_by_rounding_are_no_replicates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 8))
    assert_array_equal(likely_replicates(X, (X[:, :1] + rng.normal(size=(120, 1))).round(1)), ROWS)


def test_groups_are_samples_only_if_each_has_one_result():
    Y = np.random.default_rng(0).normal(size=(40, 2))[SAMPLE]
    assert_array_equal(declared_samples(SAMPLE, Y), SAMPLE)
    assert_array_equal(declared_samples(SAMPLE // 4, Y), ROWS)
    assert_array_equal(declared_samples(None, Y), ROWS)


def test_a_copy_repeats_both_the_spectrum_and_the_values():
    X, Y = np.array([[1.0], [1], [1], [2], [1]]), np.array([[5], [5 + 1e-7], [6], [5], [np.nan]])
    first, origin = without_copies(X, Y)
    assert first[origin].tolist() == [0, 0, 2, 3, 4]
