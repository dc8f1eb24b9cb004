import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skhsi._compose.replicates import linked, replicate_groups


def test_linked_groups_split_no_grouping():
    assert linked([5, 5, 7, 8, 9], list("abbcc")).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("scatter", [0.01, 0.3])
def test_scans_are_found_even_where_another_samples_lie_nearer(scatter):
    rng, sample = np.random.default_rng(0), np.arange(120) // 3
    X = rng.normal(size=(40, 2))[sample] + rng.normal(0, scatter, (120, 2))
    assert_array_equal(replicate_groups(X, rng.normal(size=(40, 1))[sample]), sample)


def test_levels_of_a_coarse_trait_are_no_replicates():
    y = np.arange(60.0)[:, None] % 3
    X = y + np.random.default_rng(0).normal(0, 0.01, (60, 4))
    assert_array_equal(replicate_groups(X, y), np.arange(60))
