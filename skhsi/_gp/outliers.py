"""Wrong lab values: the loop around a fit that leaves them out, and the list of suspects.

A value is left out if it is a code for "not measured", or if all of these hold:

1. A gap sets it far apart from the rest of its trait.
2. Its spectrum does not take the prediction even halfway there.
3. It lies far above what a second model expects. That model is fitted to the normal scores of the
   trait's ranks, which no wrong value can drag far.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from skhsi._gp import constants
from skhsi._gp.fit import fit_model
from skhsi._gp.inputs import Settings, TrainingData
from skhsi._gp.model import Model
from skhsi._spectral.noise import beyond_a_gap
from skhsi._spectral.suspects import Suspect
from skhsi._utils.sampling import own_random_state
from skhsi._utils.typing import Bools, Floats, Seed
from skhsi._views.steps import Chain
from skhsi._views.terms import Term

_NEGATIVE_CODES = -99, -999, -9999, -99999, -999999, -32767, -32768
_POSITIVE_CODES = 999, 9999, 99999, 999999, 65535
_MAD_OF_A_NORMAL = 0.6745


def fit_without_wrong_values(
    terms: Sequence[Term],
    network_inputs: Sequence[Chain],
    data: TrainingData,
    unusual: Bools,
    settings: Settings,
    seed: Seed,
) -> tuple[Model, Floats]:
    """The model of the values that are kept, and the table of those values.

    The other samples say nothing of the value of an ``unusual`` scan, so that is always kept.
    """

    def fit(Y: Floats) -> Model:
        kept = replace(data, y=Y.reshape(data.y.shape))
        return fit_model(terms, kept, settings, own_random_state(seed), network_inputs)

    def predict_scores(scores: Floats) -> Floats:
        """The leave-one-out mean and deviation of one column of normal scores, of shape (2, n)."""
        rank = None if settings.rank is None else 1
        plain = replace(settings, outliers="keep", warp=False, rank=rank)
        nothing, y = np.zeros((len(data), 1)), scores if data.y.ndim == 1 else scores[:, None]
        ranks = replace(data, y=y, groups=None, errors=nothing, censored=nothing)
        return fit_model(terms, ranks, plain, own_random_state(seed)).leave_one_out(False)[:, :, 0]

    is_code = np.transpose([missing_codes(y) for y in data.Y.T]) & (data.censored == 0)
    Y = np.where(is_code, np.nan, data.Y)
    model = fit(Y)
    for _ in range(constants.OUTLIER_ROUNDS):
        wrong = np.zeros(Y.shape, dtype=bool)
        for task, y in enumerate(Y.T):
            measured = np.flatnonzero(~np.isnan(y))
            # One scan stands for each sample, so that a value cannot vouch for itself.
            samples = model.replicates[model.row_of_given[measured]]
            _, first, sample_of_row = np.unique(samples, return_index=True, return_inverse=True)
            rows = measured[first]
            distance = np.abs(y[rows] - np.median(y[rows]))
            explained = distance < constants.STATED_ERRORS_TO_BE_FAR * data.errors[rows, task]
            far = far_values(y[rows]) & ~explained & (data.censored[rows, task] == 0)
            if not far.any():
                continue
            errors = np.abs(y[rows] - model.leave_one_out(False)[0, rows, task])
            predicted_halfway = errors < distance / 2
            if predicted_halfway[far].all():
                continue
            scores = np.full(len(y), np.nan)
            scores[rows] = normal_scores(y[rows])
            mean, sd = predict_scores(scores)[:, rows]
            wrong[measured, task] = (contradicted(y[rows], far, mean, sd) & ~predicted_halfway)[
                sample_of_row
            ]
        wrong[unusual] = False
        if not wrong.any():
            break
        Y = np.where(wrong, np.nan, Y)
        model = fit(Y)
    return model, Y


def suspect_values(
    model: Model, data: TrainingData, kept: Floats, traits: Sequence[str | int]
) -> list[Suspect]:
    """The values that are not ``kept``, and those with a large leave-one-out residual."""
    X, Y = data.X, data.Y
    scores = model.by_given_row(model.fit.standardised_residuals())
    expected = model.leave_one_out(False)[0]
    left_out = np.isnan(kept) & data.measured
    if (rows := left_out.any(axis=1)).any():
        scores[left_out] = model.standardised_errors(data.take(rows))[left_out[rows]]
        expected[left_out] = model.mean(X[rows])[left_out[rows]]
    scores = np.abs(scores) / model.predictive.sd_factor
    dof, tail = constants.MOST_DOF, constants.FALSE_WARNING_RATE / (2 * data.measured.sum())
    by_chance = stats.t.isf(tail, dof) / stats.t.std(dof)
    gross = left_out | (scores > max(constants.GROSS_RESIDUAL, by_chance))
    return [
        Suspect(
            row=row,
            kind="value",
            score=scores.item(row, task),
            left_out=left_out.item(row, task),
            trait=traits[task],
            value=Y.item(row, task),
            expected=expected.item(row, task),
            gross=gross.item(row, task),
        )
        for row, task in np.argwhere(left_out | (scores > constants.DOUBTFUL_RESIDUAL)).tolist()
    ]


def missing_codes(y: Floats) -> Bools:
    """The values such as −999 that stand for "not measured", being far from all the others."""
    is_code = np.isin(y, _NEGATIVE_CODES + _POSITIVE_CODES) | (np.abs(y) >= 1e20)
    others = y[~is_code & ~np.isnan(y)]
    if len(others) < 2 or not np.ptp(others):
        return np.zeros(len(y), dtype=bool)
    is_far = np.maximum(y - others.max(), others.min() - y) > constants.FAR_GAP * np.ptp(others)
    # Below a trait that is never negative, a code need not be far to be no measurement.
    is_the_only_negative = (y < 0) & (others.min() >= 0)
    return is_code & (is_far | is_the_only_negative)


def far_values(y: Floats) -> Bools:
    """The values, up to a third of all, that a gap sets apart from the rest. ``y`` has no NaN."""
    if len(y) < constants.LEAST_VALUES_TO_JUDGE:
        return np.zeros(len(y), dtype=bool)
    distance = np.abs(y - np.median(y))
    least = constants.FAR_DISTANCE * np.median(distance) / _MAD_OF_A_NORMAL
    return beyond_a_gap(distance, least, constants.FAR_GAP, len(y) // 3)


def normal_scores(y: Floats) -> Floats:
    """The quantile of the standard normal distribution at each value's rank."""
    return stats.norm.ppf((stats.rankdata(y) - 0.5) / len(y))


def contradicted(y: Floats, far: Bools, mean: Floats, sd: Floats) -> Bools:
    """Which of the ``far`` values of a trait the other samples contradict.

    ``mean`` and ``sd`` are leave-one-out predictions of the trait's normal scores. Far values on
    one side are a population of their own, such as contaminated samples, if the spectra tell them
    from the rest. They may also be one if the spectra tell nothing of the rest either. Only the
    most extreme value of a population is then in doubt.
    """
    wrong = np.zeros(len(y), dtype=bool)
    spectra_predict_the_rest = _rises_with(mean[~far], y[~far])
    for side in (-1, 1):  # Low values are judged as the high values of −y.
        values, expected = side * y, side * mean
        high = far & (values > np.median(values))
        if not high.any():
            continue
        distance = values[high].min() - np.median(values)
        relative_range = np.ptp(values[~far]) / distance
        test = stats.mannwhitneyu(expected[high], expected[~far], alternative="greater")
        spectra_cannot_tell = test.pvalue > constants.SIGNIFICANCE
        looks_accidental = high.sum() <= 2 or relative_range < constants.OUT_OF_PROPORTION
        rest_varies = relative_range > constants.AS_GOOD_AS_CONSTANT
        if spectra_cannot_tell and (spectra_predict_the_rest or (looks_accidental and rest_varies)):
            in_doubt, reference = high, values[~far]
        else:
            in_doubt = np.arange(len(y)) == values.argmax()
            reference = values[~in_doubt & (values >= values[~far].min())]
        if spectra_predict_the_rest or np.ptp(reference) > constants.AS_GOOD_AS_CONSTANT * distance:
            prediction = expected[in_doubt], sd[in_doubt]
            wrong[in_doubt] = _too_high(values[in_doubt], *prediction, np.sort(reference))
    return wrong


def _rises_with(a: Floats, b: Floats) -> bool:
    """Whether the ranks of a and b are strongly and significantly correlated."""
    if not (np.ptp(a) and np.ptp(b)):
        return False
    test = stats.spearmanr(a, b, alternative="greater")
    is_strong = test.statistic > constants.LEAST_RANK_CORRELATION
    return bool(is_strong and test.pvalue < constants.SIGNIFICANCE)


def _too_high(values: Floats, mean: Floats, sd: Floats, reference: Floats) -> Bools:
    """Whether values lie far above their predictions, both in trait units and in normal scores.

    The sorted ``reference`` values map scores to units. Past the largest, the map goes on as the
    tail of Tukey's g-distribution, (exp(g z) − 1) / g, with g from the deciles (Hoaglin 1985). So
    the next value of a long tail is no surprise.
    """
    scores = normal_scores(np.arange(len(reference), dtype=float))
    reach = constants.PLAUSIBLE_RESIDUAL * sd
    lower, upper = (np.interp(end, scores, reference) for end in (mean - reach, mean + reach))
    low, median, high = np.quantile(reference, [0.1, 0.5, 0.9])
    tiny = 1e-4 * np.ptp(reference)
    g = np.log((high - median + tiny) / (median - low + tiny)) / stats.norm.ppf(0.9)
    g = np.clip(g, 1e-3, constants.STEEPEST_TAIL)
    times_the_largest = (values - median) / max(reference[-1] - median, median - low, tiny)
    own_scores = np.log1p(times_the_largest * np.expm1(g * scores[-1])) / g
    far_in_units = values > upper + constants.WIDTHS_OUTSIDE * (upper - lower)
    far_in_scores = own_scores > mean + constants.SCORES_OUTSIDE * sd
    return (times_the_largest > constants.FAR_GAP) & far_in_units & far_in_scores
