"""A fit that leaves out gross errors, and names the values that it doubts."""

from collections.abc import Callable, Sequence

import numpy as np

from skhsi._estimators.gp.model import Model
from skhsi._estimators.suspects import Suspect
from skhsi._solvers.gp.outliers import gross_errors, residual_scores
from skhsi._utils.typing import Floats

_ROUNDS = 3  # A very wrong value can hide a less wrong one.
_DOUBTFUL = 3.5  # Standard deviations.


def without_gross_errors(fit: Callable[[Floats], Model], Y: Floats) -> tuple[Model, Floats]:
    """The model of the values that are left, and those values."""
    model = fit(Y)
    for _ in range(_ROUNDS):
        gross = model.by_given_row(gross_errors(model.fit)) == 1
        if not gross.any():
            break
        model = fit(Y := np.where(gross, np.nan, Y))
    return model, Y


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
        )
        for i, t in np.argwhere(left_out | (scores > _DOUBTFUL)).tolist()
    ]
