"""Lab values that the other samples contradict, by their leave-one-out residuals."""

import numpy as np
from scipy import stats

from skhsi._gp.posterior import TrainingFit
from skhsi._spectral.noise import beyond_a_gap
from skhsi._utils.typing import Bools, Floats

_PLAUSIBLE = 2.5  # Standard deviations.
_FAR, _GAP = 8.0, 2.0  # Robust standard deviations; times the distance of any other value.
_LEAST_VALUES = 7  # Fewer cannot show what is usual.
_MISSING_CODES = (
    -99,
    -999,
    -9999,
    -99999,
    -999999,
    -32767,
    -32768,
    999,
    9999,
    99999,
    999999,
    65535,
)
_SIGNIFICANCE, _LEAST_CORRELATION = 0.02, 0.5
_WIDTHS_OUTSIDE, _SCORES_OUTSIDE = 3.0, 5.0
# The range of the other values, as a share of their distance from the far ones.
_OUT_OF_ALL_PROPORTION, _CONSTANT = 3e-3, 1e-5
_STEEPEST_TAIL = 2.0  # That of a lognormal distribution with this σ.


def residual_scores(fit: TrainingFit) -> Floats:
    """Each cell's residual with its row left out, in standard deviations."""
    mean, variance = fit.leave_one_out(others_known=False)
    return (fit.Z - mean) / np.sqrt(variance)


def added_noise(fit: TrainingFit) -> Floats:
    """The noise variance that each cell needs beside its task's, for its residual to be plausible.

    Refitting with it is a step of reweighted least squares for errors with heavy tails.
    """
    mean, variance = fit.leave_one_out(others_known=False)
    return np.fmax(((fit.Z - mean) / _PLAUSIBLE) ** 2 - variance, 0)


def missing_codes(y: Floats) -> Bools:
    """The values such as −999 that stand for "not measured", being far from all the others."""
    is_code = np.isin(y, _MISSING_CODES) | (np.abs(y) >= 1e20)
    others = y[~is_code & ~np.isnan(y)]
    if len(others) < 2 or not np.ptp(others):
        return np.zeros(len(y), dtype=bool)
    outside = np.maximum(y - others.max(), others.min() - y)
    # Below a trait that is never negative, a code need not be far to be no measurement.
    return is_code & ((outside > _GAP * np.ptp(others)) | ((y < 0) & (others.min() >= 0)))


def far_values(y: Floats) -> Bools:
    """The values, up to a third of all, that a gap sets apart from the rest. ``y`` has no NaN."""
    if len(y) < _LEAST_VALUES:
        return np.zeros(len(y), dtype=bool)
    distance = np.abs(y - np.median(y))
    return beyond_a_gap(distance, _FAR * np.median(distance) / 0.6745, _GAP, len(y) // 3)


def normal_scores(y: Floats) -> Floats:
    """The quantile of the standard normal distribution at each value's rank."""
    return stats.norm.ppf((stats.rankdata(y) - 0.5) / len(y))


def contradicted(y: Floats, far: Bools, mean: Floats, sd: Floats) -> Bools:
    """Which of the ``far`` values of a trait the other samples contradict.

    ``mean`` and ``sd`` are leave-one-out predictions of the trait's normal scores, which no wrong
    value can drag far. Far values on one side are a population of their own, such as contaminated
    samples, if the spectra tell them from the rest. They may also be one if the spectra tell
    nothing of the rest either. Only the most extreme value of a population is then in doubt.
    """
    wrong = np.zeros(len(y), dtype=bool)
    rest_is_predicted = _rises_with(mean[~far], y[~far])
    for side in (-1, 1):
        values, expected = side * y, side * mean
        high = far & (values > np.median(values))
        if not high.any():
            continue
        distance = values[high].min() - np.median(values)
        rest = np.ptp(values[~far]) / distance
        is_accident = high.sum() <= 2 or rest < _OUT_OF_ALL_PROPORTION
        test = stats.mannwhitneyu(expected[high], expected[~far], alternative="greater")
        if test.pvalue > _SIGNIFICANCE and (
            rest_is_predicted or (is_accident and rest > _CONSTANT)
        ):
            reference = values[~far]
        else:
            high = np.arange(len(y)) == values.argmax()
            reference = values[~high & (values >= values[~far].min())]
        if rest_is_predicted or np.ptp(reference) > _CONSTANT * distance:
            wrong[high] = _too_high(values[high], expected[high], sd[high], np.sort(reference))
    return wrong


def _rises_with(a: Floats, b: Floats) -> bool:
    """Whether the ranks of a and b are strongly and significantly correlated."""
    if not (np.ptp(a) and np.ptp(b)):
        return False
    test = stats.spearmanr(a, b, alternative="greater")
    return bool(test.statistic > _LEAST_CORRELATION and test.pvalue < _SIGNIFICANCE)


def _too_high(values: Floats, mean: Floats, sd: Floats, reference: Floats) -> Bools:
    """Whether values lie far above their predictions, both in trait units and in normal scores.

    The sorted ``reference`` values map scores to units. Past the largest, the map goes on as the
    tail of Tukey's g-distribution, (exp(g z) − 1) / g, with g from the deciles (Hoaglin 1985). So
    the next value of a long tail is no surprise.
    """
    scores = normal_scores(np.arange(len(reference), dtype=float))
    lower, upper = (np.interp(mean + k * sd, scores, reference) for k in (-_PLAUSIBLE, _PLAUSIBLE))
    low, median, high = np.quantile(reference, [0.1, 0.5, 0.9])
    tiny = 1e-4 * np.ptp(reference)
    g = np.log((high - median + tiny) / (median - low + tiny)) / stats.norm.ppf(0.9)
    g = np.clip(g, 1e-3, _STEEPEST_TAIL)
    times_largest = (values - median) / max(reference[-1] - median, median - low, tiny)
    score = np.log1p(times_largest * np.expm1(g * scores[-1])) / g
    far_in_units = (times_largest > _GAP) & (values > upper + _WIDTHS_OUTSIDE * (upper - lower))
    return far_in_units & (score > mean + _SCORES_OUTSIDE * sd)
