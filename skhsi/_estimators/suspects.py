"""Training samples that are probably wrong, and how the user hears of them."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skhsi._spectral.junk import UNUSUAL, Scans
from skhsi._utils.log import listed


class Suspect(NamedTuple):
    """A scan or a lab value that the rest of the training set makes doubtful.

    Attributes
    ----------
    row : int
        Its position in the training data, from 0.
    kind : {"scan", "value"}
    score : float
        How many standard deviations it lies from what is expected.
    left_out : bool
        Whether the fit went without it.
    trait : str, int or None
    value, expected : float or None
    """

    row: int
    kind: str
    score: float
    left_out: bool
    trait: str | int | None = None
    value: float | None = None
    expected: float | None = None


class SuspectsMixin:
    """For an estimator whose fit calls :meth:`_keep_suspects`."""

    _suspects: list[list[Any]]

    def suspects(self) -> list[Suspect]:
        """The training samples to look at again: those left out first, then by falling score.

        ``pandas.DataFrame(model.suspects())`` makes a table of them.
        """
        check_is_fitted(self)
        if not hasattr(self, "_suspects"):
            raise ValueError("This model's file holds no list of suspects. Fit it again.")
        return [Suspect(*fields) for fields in self._suspects]

    def _keep_suspects(self, suspects: Sequence[Suspect], X: Any) -> None:
        ranked = sorted(suspects, key=lambda suspect: (not suspect.left_out, -suspect.score))
        self._suspects = [list(suspect) for suspect in ranked]
        labels = list(X.index) if hasattr(X, "iloc") else None
        if left_out := [_described(suspect, labels) for suspect in ranked if suspect.left_out]:
            message = f"Left out of the fit: {listed(left_out)}. `suspects()` lists what to check."
            warnings.warn(message, SuspectWarning, stacklevel=3)


class SuspectWarning(UserWarning):
    """A fit has left out a junk scan or a grossly wrong lab value."""


def suspect_scans(scans: Scans) -> list[Suspect]:
    """The junk, and the other scans that are unusual."""
    rows = np.flatnonzero(scans.junk | (scans.scores > UNUSUAL)).tolist()
    return [Suspect(row, "scan", float(scans.scores[row]), bool(scans.junk[row])) for row in rows]


def _described(suspect: Suspect, labels: list[Any] | None) -> str:
    row = f"row {suspect.row}"
    if labels and labels[suspect.row] != suspect.row:
        row += f" (index {labels[suspect.row]!r})"
    if suspect.kind == "scan":
        return f"the scan in {row}, which is like no other sample"
    found = f"{suspect.value:g} and not about {suspect.expected:.3g}"
    return f"trait {suspect.trait!r} in {row}, which is {found}"
