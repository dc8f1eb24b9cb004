"""Training samples that are probably wrong, and how the user hears of them."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skhsi._spectral.junk import UNUSUAL, Scans

_MOST_NAMED = 10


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
        Whether the fit went without it. Only a value is left out, never a scan.
    trait : str, int or None
    value, expected : float or None
    gross : bool
        Whether it is bad enough for a warning: a scan that looks like a white panel, a dark scan or
        a saturated one, or a value that is left out or lies over 8 standard deviations off.
    """

    row: int
    kind: str
    score: float
    left_out: bool
    trait: str | int | None = None
    value: float | None = None
    expected: float | None = None
    gross: bool = False

    def described(self, name: str) -> str:
        """What is wrong, and what the fit did about it. ``name`` identifies the sample."""
        if self.kind == "scan":
            return f"the scan of {name} is unlike the others, and was kept"
        fate = "left out" if self.left_out else "kept with less weight"
        return (
            f"trait {self.trait!r} of {name} is {self.value:g} where about {self.expected:.3g} is "
            f"expected, and was {fate}"
        )


class SuspectsMixin:
    """For an estimator whose fit calls :meth:`_keep_suspects`."""

    _suspects: list[list[Any]]

    def suspects(self) -> list[Suspect]:
        """The training samples to look at again: the gross ones first, then by falling score.

        ``pandas.DataFrame(model.suspects())`` makes a table of them.
        """
        check_is_fitted(self)
        if not hasattr(self, "_suspects"):
            raise ValueError("This model's file holds no list of suspects. Fit it again.")
        found = [Suspect(*fields) for fields in self._suspects]
        return [own._replace(gross=own.gross or own.left_out) for own in found]

    def _keep_suspects(self, suspects: Sequence[Suspect], X: Any, warn: bool) -> None:
        self._suspects = [list(suspect) for suspect in ranked(suspects)]
        if warn:
            labels = list(X.index) if hasattr(X, "iloc") else None
            warn_of_gross(ranked(suspects), lambda row: _row_name(row, labels))


class SuspectWarning(UserWarning):
    """A fit has met a strange scan, or a lab value that the other samples contradict."""


def ranked(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Those left out first, then the other gross ones, and each kind by falling score."""
    return sorted(suspects, key=lambda own: (not own.left_out, not own.gross, -own.score))


def warn_of_gross(suspects: Sequence[Suspect], name_of: Callable[[int], str]) -> None:
    """Name the gross suspects in one warning."""
    if gross := [suspect.described(name_of(suspect.row)) for suspect in suspects if suspect.gross]:
        more = f"; and {len(gross) - _MOST_NAMED} more" if len(gross) > _MOST_NAMED else ""
        message = f"Check the training data: {'; '.join(gross[:_MOST_NAMED])}{more}."
        warnings.warn(message, SuspectWarning, stacklevel=4)


def suspect_scans(scans: Scans) -> list[Suspect]:
    """The junk, and the other scans that are unusual."""
    rows = np.flatnonzero(scans.junk | (scans.scores > UNUSUAL)).tolist()
    return [
        Suspect(row, "scan", scans.scores.item(row), False, gross=scans.junk.item(row))
        for row in rows
    ]


def _row_name(row: int, labels: list[Any] | None) -> str:
    has_own_label = labels and labels[row] != row
    return f"row {row} (index {labels[row]!r})" if labels and has_own_label else f"row {row}"
