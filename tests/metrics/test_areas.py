"""Areas and accuracies from a stratified sample."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn import metrics

from skhsi.metrics import AccuracyReport, accuracy_report

# Table 8 of Olofsson et al. (2014), by [mapped, reference], and the mapped areas in hectares.
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
HECTARES = np.array([18_000, 13_500, 288_000, 580_500])
MAPPED, TRUTH = np.divmod(np.repeat(np.arange(16), COUNTS.ravel()), 4)


@pytest.fixture
def report():
    return accuracy_report(TRUTH, MAPPED, mapped_area=dict(reversed(list(enumerate(HECTARES)))))


def test_the_published_example(report):
    assert_allclose(report.areas, [21_158, 11_686, 285_770, 581_386], atol=0.5)
    assert_allclose(1.96 * report.area_errors, [6158, 3756, 15_510, 16_282], atol=0.5)
    assert_allclose([report.overall, 1.96 * report.overall_error], [0.95, 0.02], atol=0.005)
    assert_allclose(report.users, [0.88, 0.73, 0.93, 0.96], atol=0.005)
    assert_allclose(1.96 * report.users_errors, [0.07, 0.10, 0.04, 0.02], atol=0.005)
    assert_allclose(report.producers, [0.75, 0.85, 0.93, 0.96], atol=0.005)
    assert_allclose(1.96 * report.producers_errors[[0, 2]], [0.21, 0.03], atol=0.005)
    assert_allclose(report.confusion, COUNTS.T)
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert lines[1].startswith(
        "0 75 18000 21158 ± 6158 {:.0f} to".format(*report.area_intervals[0])
    )
    assert lines[7].startswith(
        "0 74.9% {:.1%} to {:.1%} 88.0%".format(*report.producers_intervals[0])
    )
    assert lines[-1].startswith("overall accuracy 94.7%, 95% interval 9")


def test_intervals_hold_for_a_rare_class_where_those_of_the_standard_error_do_not():
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    cells = HECTARES[:, None] * shares
    areas, rng = cells.sum(axis=0), np.random.default_rng(0)
    truth = np.array(
        [*areas, cells.trace() / cells.sum(), *cells.diagonal() / areas, *shares.diagonal()]
    )
    held, held_by_error = [], []
    for counts in rng.multinomial(50, shares, (600, 4)):
        r = AccuracyReport(np.arange(4), list("abcd"), counts.T, HECTARES)
        limits = [r.area_intervals, r.overall_interval, r.producers_intervals, r.users_intervals]
        low, high = np.vstack(limits).T
        held.append((low <= truth) & (truth <= high))
        held_by_error.append(abs(r.areas - areas) <= 1.96 * r.area_errors)
    assert_allclose(np.mean(held, axis=0), 0.955, atol=0.04)
    assert np.mean(held_by_error, axis=0)[0] < 0.6


def test_in_a_large_sample_an_interval_is_two_standard_errors_on_each_side():
    r = AccuracyReport(np.arange(4), list("abcd"), 10_000 * COUNTS.T, HECTARES)
    for value, error, limits in [
        (r.areas, r.area_errors, r.area_intervals),
        (r.overall, r.overall_error, r.overall_interval),
        (r.producers, r.producers_errors, r.producers_intervals),
        (r.users, r.users_errors, r.users_intervals),
    ]:
        assert_allclose(((limits.T - value) / error).T / [-1.96, 1.96], 1, atol=0.01)


def test_accuracies_are_those_of_samples_weighted_by_the_area_they_stand_for(report):
    weighted = {"sample_weight": (HECTARES / COUNTS.sum(axis=1))[MAPPED]}
    assert_allclose(report.kappa, metrics.cohen_kappa_score(TRUTH, MAPPED, **weighted))
    assert_allclose(report.average, metrics.balanced_accuracy_score(TRUTH, MAPPED, **weighted))


def test_producers_errors_follow_from_the_delta_method(report):
    sizes = COUNTS.sum(axis=1)
    for k, shares in enumerate(COUNTS.T / sizes):
        slopes = approx_fprime(shares, lambda p, k=k: HECTARES[k] * p[k] / (HECTARES @ p))
        variance = slopes**2 @ (shares * (1 - shares) / (sizes - 1))
        assert_allclose(report.producers_errors[k], np.sqrt(variance), rtol=1e-4)


def test_areas_and_their_variances_are_unbiased_over_every_possible_sample():
    reports = [
        accuracy_report([*first, *second], [0, 0, 1, 1], mapped_area={0: 30, 1: 8})
        for first in itertools.product([0, 0, 1], repeat=2)
        for second in itertools.product([0, 1], repeat=2)
    ]
    areas = np.array([report.areas for report in reports])
    assert_allclose(areas.mean(axis=0), [20 + 4, 10 + 4])
    assert_allclose(np.mean([report.area_errors**2 for report in reports], axis=0), areas.var(0))


def test_classes_on_one_side_only():
    areas = pd.Series({"oak": 0.6, "elm": 0.2, "yew": 0})
    truth, mapped = ["oak", "ash", "oak", "oak"], ["oak", "oak", "elm", "elm"]
    report = accuracy_report(truth, mapped, mapped_area=areas)
    assert_allclose(report.areas, [0.3, 0, 0.5])
    assert_allclose(report.users_errors, [np.nan, 0, 0.5])
    assert np.isnan(report.producers_errors).tolist() == [False, True, False]
    assert_allclose(report.producers_intervals[:2], [[0, 0], [np.nan] * 2])
    assert np.isnan(report.users_intervals).any(axis=1).tolist() == [True, False, False]
    assert_allclose(accuracy_report([1, 1], [1, 1], mapped_area={1: 5}).producers_intervals, 1)
    assert " ".join(str(report).splitlines()[1].split()).startswith("ash 0 0.000 0.300 ± 0.588")


@pytest.mark.parametrize(
    ("mapped", "options", "message"),
    [
        ([1, 1, 2, 2], {"mapped_area": {1: 5}}, r"mapped as \[2\], to which .* no area"),
        ([1, 1, 2, 2], {"mapped_area": {1: 5, 2: 0}}, r"mapped as \[2\], to which .* no area"),
        ([1, 1, 2, 2], {"mapped_area": {"1": 5, "2": 1}}, r"It lists \['1', '2'\]"),
        ([1, 1, 2, 2], {"mapped_area": {1: 5, 2: 1, 3: 1}}, r"No sample .* as \[3\]"),
        ([1, 1, 1, 1], {"mapped_area": {1: 5, 2: 1}}, r"No sample .* as \[2\]"),
        ([1, 1, 1, 2], {"mapped_area": {1: 5, 2: 1}}, r"Only one sample .* as \[2\]"),
        ([1, 1, 2, 2], {"mapped_area": {1: 5, 2: -1}}, "not negative"),
        ([1, 1, 2, 2], {"mapped_area": {1: 5, 2: np.nan}}, "finite"),
        ([1, 1, 2, 2], {"mapped_area": [5, 1]}, "as a dict"),
        ([1, 1, 2, 2], {"mapped_area": {1: 5, 2: 1}, "sample_weight": [1] * 4}, "set the weights"),
    ],
)
def test_what_cannot_be_estimated_is_refused(mapped, options, message):
    with pytest.raises(ValueError, match=message):
        accuracy_report([1, 1, 2, 2], mapped, **options)


def test_there_are_no_areas_without_the_mapped_ones():
    with pytest.raises(AttributeError, match="mapped_area"):
        _ = accuracy_report([1, 2], [1, 2]).areas
