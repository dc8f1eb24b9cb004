"""Answers that can be true."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skhsi import MultitaskGPRegressor


@pytest.fixture(scope="module")
def table(mixtures):
    X, Y = mixtures(90)
    cover = np.clip((Y[:, 0] - 4.5) / 1.5, 0, 1)
    return X[:40], pd.DataFrame({"cover": cover, "change": Y[:, 1]})[:40], X[40:]


def answers(table, **settings):
    """By [answer, trait]."""
    X, Y, new = table
    gp = MultitaskGPRegressor(**settings).fit(X, Y)
    draws = np.moveaxis(gp.sample_y(new, 20, random_state=0), 2, 0)
    means = gp.predict(new), gp.predict(new, return_std=True)[0], gp.predict_loo()
    return np.vstack([*means, *gp.predict_interval(new), *draws])


def test_bounds_cut_every_answer_and_change_nothing_else(table):
    free = answers(table)
    assert free[:, 0].min() < 0 < 1 < free[:, 0].max()
    assert_allclose(answers(table, bounds=(None, None)), free)
    for bounds in ({"cover": (0, 1)}, {0: [0, 1]}):
        assert_allclose(answers(table, bounds=bounds), np.clip(free, [0, -np.inf], [1, np.inf]))


@pytest.mark.parametrize("bounds", [(0, 1), (0, None), (None, 1)])
def test_a_bounded_deviation_is_that_of_the_draws(table, bounds):
    X, Y, new = table
    gp, new = MultitaskGPRegressor(bounds=bounds).fit(X, Y.cover), np.vstack([new, new[:9, ::-1]])
    std = gp.predict(new, return_std=True)[1]
    assert_allclose(std, gp.sample_y(new, 40_000).std(axis=1), rtol=0.05, atol=0.005)
    assert_allclose(np.diag(gp.predict(new, return_cov=True)[1]), std**2)
    assert std.min() > 0


def test_a_trait_that_was_never_negative_may_be_predicted_so(mixtures):
    X, Y = mixtures(90)
    y = Y[:, 0] - 4.5
    gp = MultitaskGPRegressor().fit(X[y > 0], y[y > 0])
    assert gp.predict(X[y < -0.7]).max() < 0


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"covr": (0, 1)}, "key of bounds must be one of.*'cover'"),
        ({"cover": (1, 0)}, "low < high"),
        (1, "must be a pair"),
        ({"change": (0, 1)}, "Trait 'change' runs from"),
    ],
)
def test_wrong_bounds_are_refused(table, bounds, message):
    with pytest.raises(ValueError, match=message):
        MultitaskGPRegressor(bounds=bounds).fit(*table[:2])


@pytest.mark.parametrize("value", [0, 0.05])
def test_the_deviation_of_equal_values_shrinks_as_they_grow_in_number(table, value):
    X, Y, new = table
    few, many = (
        MultitaskGPRegressor()
        .fit(X, Y.assign(cover=np.where(Y.index < n, value, np.nan)))
        .predict(new, return_std=True)[1][:, 0]
        for n in (4, 40)
    )
    assert (few > many).all()
    assert (many > 0).all()
