"""Lab values that the other samples contradict, by their leave-one-out residuals."""

import numpy as np

from skhsi._solvers.gp.posterior import TrainingFit
from skhsi._utils.robust import beyond_a_gap
from skhsi._utils.typing import Bools, Floats

_PLAUSIBLE = 2.5  # Standard deviations.
_GROSS, _GAP = 8.0, 2.0
_GAP_IN_VALUE = 8.0
_LEAST_VALUES = 6  # Distinct ones. Fewer cannot show what is usual.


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


def gross_errors(fit: TrainingFit) -> Bools:
    """The cells that lie far from all others of their task, in residual or in value.

    They have inflated the fit's own variance, so the others' spread is the yardstick. The long tail
    of a skewed trait has no gap, and stays. So do far values that the spectra foretell.
    """
    gross, (mean, _) = np.zeros(fit.Z.shape, dtype=bool), fit.leave_one_out(others_known=False)
    for task, scores in enumerate(residual_scores(fit).T):
        if len(rows := np.flatnonzero(~np.isnan(scores))) > _LEAST_VALUES:
            z = fit.Z[rows, task]
            # A code for missing values can be so frequent that the fit chases it.
            far = _far(z, _GAP_IN_VALUE)
            if (
                not far.any()
                or np.median(np.abs(z - mean[rows, task])[far] / np.abs(z - np.median(z))[far])
                < 0.5
            ):
                far = _far(scores[rows], _GAP)
            gross[rows, task] = far & (len(np.unique(z[~far])) >= _LEAST_VALUES)
    return gross


def _far(values: Floats, gap: float) -> Bools:
    size = np.abs(values - np.median(values))
    return beyond_a_gap(size, _GROSS * np.median(size) / 0.6745, gap, len(values) // 3)
