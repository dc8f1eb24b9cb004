import statistics

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.metrics import r2_score, root_mean_squared_error

from skhsi.metrics import (
    accuracy_report,
    masked_mean_absolute_error,
    masked_r2_score,
    masked_root_mean_squared_error,
    validation_scores,
)


@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(weighted):
    rng = np.random.default_rng(0)
    truth = rng.choice([2, 5, 11], 200, p=[0.7, 0.2, 0.1])
    pair = truth, np.where(rng.random(200) < 0.4, rng.permutation(truth), truth)
    options = {"sample_weight": rng.random(200) if weighted else None}
    report = accuracy_report(*pair, **options)
    assert_allclose(report.confusion, metrics.confusion_matrix(*pair, **options))
    assert_allclose(report.overall, metrics.accuracy_score(*pair, **options))
    assert_allclose(report.average, metrics.balanced_accuracy_score(*pair, **options))
    assert_allclose(report.kappa, metrics.cohen_kappa_score(*pair, **options))
    assert_allclose(report.producers, metrics.recall_score(*pair, average=None, **options))
    assert_allclose(report.users, metrics.precision_score(*pair, average=None, **options))


def test_classes_on_one_side_only():
    report = accuracy_report([1, 1, 2], [1, 3, 3], class_names=["", "oak", "ash", "elm"])
    assert_allclose(report.producers, [0.5, 0, np.nan])
    assert_allclose(report.users, [1, np.nan, 0])
    assert report.average == 0.25
    assert str(report).splitlines()[3].split() == ["elm", "0", "-", "0.0%"]
    assert np.isnan(accuracy_report([1], [1]).kappa)


def test_bad_input_names_the_cause():
    for pair, options, message in [
        (([], []), {}, "sample"),
        (([1, 2], [1]), {}, "inconsistent"),
        (([1, 2], ["1", "2"]), {}, "Mix of label"),
        (([1, 2], [1, 2]), {"class_names": {1: "oak"}}, "class_names must name"),
        (([1, 2], [1, 2]), {"sample_weight": [1, -1]}, "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            accuracy_report(*pair, **options)


def test_each_trait_is_scored_on_its_measured_cells():
    truth, predicted, weight = np.random.default_rng(0).uniform(size=(3, 12, 3))
    weight = weight[:, 0]
    truth[:5, 0] = truth[1:, 2] = np.nan
    expected = [
        metrics.r2_score(truth[5:, 0], predicted[5:, 0], sample_weight=weight[5:]),
        metrics.r2_score(truth[:, 1], predicted[:, 1], sample_weight=weight),
    ]
    raw = masked_r2_score(truth, predicted, sample_weight=weight, multioutput="raw_values")
    assert_allclose(raw, [*expected, np.nan])
    nullable = pd.DataFrame(truth).astype("Float64")
    assert_allclose(masked_r2_score(nullable, predicted, sample_weight=weight), np.mean(expected))


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([1, 2], [np.nan, 2], "NaN"),
        ([[1, 2], [3, 4]], [1, 2], "2 traits"),
    ],
)
def test_what_cannot_be_scored_is_refused(truth, predicted, message):
    with pytest.raises(ValueError, match=message):
        masked_r2_score(truth, predicted)


def test_a_fold_without_labels_counts_as_zero():
    with pytest.warns(UserWarning, match="two measured values"):
        assert masked_r2_score([np.nan, 1], [1, 2]) == 0


@pytest.mark.parametrize(
    ("metric", "power"), [(masked_root_mean_squared_error, 2), (masked_mean_absolute_error, 1)]
)
def test_masked_errors_match_their_formulas(metric, power):
    rng = np.random.default_rng(0)
    (truth, predicted), weight = rng.normal(size=(2, 20, 3)), rng.random(20)
    truth[::3, 0], truth[:, 2] = np.nan, np.nan
    total = np.nansum(weight[:, None] * np.abs(truth - predicted)[:, :2] ** power, axis=0)
    expected = (total / (weight @ np.isfinite(truth[:, :2]))) ** (1 / power)
    raw = metric(truth, predicted, sample_weight=weight, multioutput="raw_values")
    np.testing.assert_allclose(raw, [*expected, np.nan])
    assert metric(truth, predicted, sample_weight=weight) == pytest.approx(expected.mean())
    with pytest.raises(ValueError, match="no measured value"):
        metric(truth[:, 2], predicted[:, 2])


def test_validation_scores_follow_their_definitions():
    rng = np.random.default_rng(0)
    y = rng.gamma(2, size=41)
    predicted = 0.8 * y + rng.normal(0.5, 0.3, 41)
    gappy = pd.Series(y, dtype="Float64").mask(np.arange(41) == 40)
    scores = validation_scores(gappy, predicted, interval=(predicted - 0.4, predicted + 0.4))
    y, predicted = y[:40], predicted[:40]
    errors, rmse = predicted - y, root_mean_squared_error(y, predicted)
    expected = (
        *(40, r2_score(y, predicted), rmse, statistics.mean(errors), statistics.stdev(errors)),
        *(stats.linregress(predicted, y).slope, statistics.stdev(y) / rmse, stats.iqr(y) / rmse),
        np.mean(abs(errors) <= 0.4),
    )
    assert scores == pytest.approx(expected)
    assert scores.rmse**2 == pytest.approx(scores.bias**2 + scores.sep**2 * 39 / 40)


def test_undefined_validation_scores_are_nan():
    one = validation_scores([2], [3])
    assert (one.n, one.rmse, one.bias) == (1, 1, 1)
    assert np.isnan([one.r2, *one[4:]]).all()
    assert np.isnan(validation_scores([1, 2, 3], [0.1, 0.1, 0.1]).slope)
    assert validation_scores([1, 2], [1, 2]).rpd == np.inf
    with pytest.raises(ValueError, match="NaN for its prediction"):
        validation_scores([1, 2], [1, np.nan])
