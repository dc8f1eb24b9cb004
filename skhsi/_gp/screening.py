"""A fit that leaves out gross errors, and names the values that it doubts."""

from collections.abc import Callable, Sequence

import numpy as np

from skhsi._gp import outliers
from skhsi._gp.model import Model
from skhsi._gp.outliers import residual_scores
from skhsi._spectral.suspects import Suspect
from skhsi._utils.typing import Bools, Floats

_ROUNDS = 3  # A very wrong value can hide a less wrong one.
_DOUBTFUL, _GROSS = 3.5, 8.0  # Standard deviations.


def without_gross_errors(
    fit: Callable[[Floats], Model], fit_scores: Callable[[Floats], Model], Y: Floats, unusual: Bools
) -> tuple[Model, Floats]:
    """The model of the values that are left, and those values.

    ``fit_scores`` fits one column of normal scores. The other samples say nothing of the value of
    an ``unusual`` scan, so that stays.
    """
    Y = np.where(np.transpose([outliers.missing_codes(y) for y in Y.T]), np.nan, Y)
    model = fit(Y)
    for _ in range(_ROUNDS):
        tasks = range(Y.shape[1])
        gross = np.transpose([_gross_errors(model, fit_scores, Y, task) for task in tasks])
        gross[unusual] = False
        if not gross.any():
            break
        Y = np.where(gross, np.nan, Y)
        model = fit(Y)
    return model, Y


def _gross_errors(
    model: Model, fit_scores: Callable[[Floats], Model], Y: Floats, task: int
) -> Bools:
    """The rows whose value of a trait lies far out, and is contradicted by the other samples."""
    y, gross = Y[:, task], np.zeros(len(Y), dtype=bool)
    measured = np.flatnonzero(~np.isnan(y))
    # One scan stands for each sample, so that a value cannot vouch for itself.
    samples = model.samples[model.origin[measured]]
    _, first, sample_of = np.unique(samples, return_index=True, return_inverse=True)
    rows = measured[first]
    far = outliers.far_values(y[rows])
    if not far.any():
        return gross
    # A far value stays if its spectrum takes the prediction at least halfway there.
    errors = np.abs(y[rows] - model.leave_one_out(False)[0, rows, task])
    foretold = errors < np.abs(y[rows] - np.median(y[rows])) / 2
    if foretold[far].all():
        return gross
    scores = np.full(len(y), np.nan)
    scores[rows] = outliers.normal_scores(y[rows])
    mean, sd = fit_scores(scores).leave_one_out(False)[:, rows, 0]
    gross[measured] = (outliers.contradicted(y[rows], far, mean, sd) & ~foretold)[sample_of]
    return gross


def suspect_values(
    model: Model, X: Floats, Y: Floats, kept: Floats, traits: Sequence[str | int]
) -> list[Suspect]:
    """The values of ``Y`` that are not ``kept``, and those that the other samples contradict."""
    scores, expected = model.by_given_row(residual_scores(model.fit)), model.leave_one_out(False)[0]
    left_out = np.isnan(kept) & ~np.isnan(Y)
    if (rows := left_out.any(axis=1)).any():
        scores[left_out] = model.standardised_errors(X[rows], Y[rows])[left_out[rows]]
        expected[left_out] = model.mean(X[rows])[left_out[rows]]
    scores = np.abs(scores) / model.errors.widening
    return [
        Suspect(
            i,
            "value",
            scores.item(i, t),
            left_out.item(i, t),
            traits[t],
            Y.item(i, t),
            expected.item(i, t),
            left_out.item(i, t) or scores.item(i, t) > _GROSS,
        )
        for i, t in np.argwhere(left_out | (scores > _DOUBTFUL)).tolist()
    ]
