"""Training samples that are probably wrong, and how the user hears of them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skhsi._spectral.noise import beyond_a_gap, low_noise_bands
from skhsi._spectral.transforms import standard_normal_variate
from skhsi._utils.pairs import row_squares
from skhsi._utils.typing import Bools, Floats

# A smaller table is not screened.
_MIN_SPECTRA, _MIN_BANDS = 8, 10
#: A scan with a higher score is listed as a suspect. Few real spectra reach it.
UNUSUAL = 5.0
# A scan is far from all others if its score is above the first number, and above the second number
# times the score of any ordinary scan.
_FAR_SCORE, _GAP_RATIO = 12.0, 3.0
# A scan is flat if its relative variation along the bands is below this share of the median scan's.
_FLAT = 0.2
# A scan is noise if the noise's share of its variance exceeds the median scan's share by this much.
_NOISE = 0.5
# A scan is clipped if the share of its bands at its maximum exceeds the median scan's by this much.
_CLIPPED = 0.1
_MOST_NAMED = 10  # Suspects in one warning.


class Scans(NamedTuple):
    """The result of screening some scans.

    Attributes
    ----------
    scores : ndarray of shape (n,)
        A fifth of the scan's bands lie at least this many robust standard deviations from the
        median spectrum, either as measured or after the standard normal variate.
    strange : ndarray of bool, of shape (n,)
        The scans that are probably invalid, such as one of a white panel.
    """

    scores: Floats
    strange: Bools


def screen_scans(X: Floats, labels: Any = None) -> Scans:
    """Find the scans that are probably invalid, such as white, dark or saturated ones.

    A scan is strange if it has a high score and is also flat, noise or clipped, or if it is one of
    very few that lie far from all others. A distinct kind of sample, such as water among fields,
    meets neither test. If such scans make up half of a class in ``labels``, they are that class's
    usual spectra, and are not marked.
    """
    if len(X) < _MIN_SPECTRA or X.shape[1] < _MIN_BANDS:
        return Scans(np.zeros(len(X)), np.zeros(len(X), dtype=bool))
    X = X[:, low_noise_bands(X)]
    scores = np.maximum(_distance(X), _distance(standard_normal_variate(X)))
    variance, tiny = X.var(axis=1), np.finfo(float).tiny
    variation = np.sqrt(variance / (row_squares(X) / X.shape[1] + tiny))
    noise = np.diff(X).var(axis=1) / (2 * variance + tiny)
    at_maximum = np.mean(X.max(axis=1, keepdims=True) == X, axis=1)
    featureless = (variation < _FLAT * np.median(variation)) | (noise > _NOISE + np.median(noise))
    clipped = at_maximum > _CLIPPED + np.median(at_maximum)
    strange = featureless & (scores > UNUSUAL) | clipped & (scores > UNUSUAL / 2)
    strange[~strange] = beyond_a_gap(scores[~strange], _FAR_SCORE, _GAP_RATIO, 1 + len(X) // 50)
    if labels is not None:
        codes = np.unique(labels, return_inverse=True)[1]
        strange &= (2 * np.bincount(codes, strange) < np.bincount(codes))[codes]
    return Scans(scores, strange)


def _distance(F: Floats) -> Floats:
    """For each row, the 80th percentile over the columns of |value − median| / spread."""
    deviation = np.abs(F - np.median(F, axis=0))
    # An upper quantile leaves room for a second kind of sample.
    spread = np.quantile(deviation, 0.68, axis=0)
    varies = spread > 1e-9 * np.abs(F).max(axis=0)
    if not varies.any():
        return np.zeros(len(F))
    return np.quantile(deviation[:, varies] / spread[varies], 0.8, axis=1)


class Suspect(NamedTuple):
    """A scan, a lab value or a class label that the rest of the training set makes doubtful.

    Attributes
    ----------
    row : int
        Its position in the training data, from 0.
    kind : {"scan", "value", "label"}
    score : float
        How many standard deviations it lies from what is expected.
    left_out : bool
        Whether the fit went without it. The regressor and the classifier keep every scan.
    trait : str, int or None
    value, expected : float, class or None
        What the sample was given, and what the other samples predict for it.
    gross : bool
        Whether it is bad enough for a warning: a scan that looks like a white panel, a dark scan or
        a saturated one, or a value that is left out or lies over 8 standard deviations off.
    """

    row: int
    kind: str
    score: float
    left_out: bool
    trait: str | int | None = None
    value: Any = None
    expected: Any = None
    gross: bool = False

    def described(self, name: str) -> str:
        """What is wrong, and what the fit did about it. ``name`` identifies the sample."""
        if self.kind == "scan":
            fate = "left out" if self.left_out else "kept"
            return f"the scan of {name} is unlike the others, and was {fate}"
        if self.kind == "label":
            return (
                f"{name} is labelled {self.value!r} but looks like {self.expected!r}, and was kept"
            )
        fate = "left out" if self.left_out else "kept with less weight"
        return (
            f"trait {self.trait!r} of {name} is {self.value:g} where about {self.expected:.3g} is "
            f"expected, and was {fate}"
        )


class SuspectsMixin:
    """Gives :meth:`suspects` to an estimator whose fit calls :meth:`_keep_suspects`."""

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
            warn_of_gross(ranked(suspects), partial(row_name, X=X))


class SuspectWarning(UserWarning):
    """A fit has met a strange scan, or a lab value that the other samples contradict."""


def ranked(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Sort the suspects: left out, then gross, then the rest, each by falling score."""
    return sorted(suspects, key=lambda own: (not own.left_out, not own.gross, -own.score))


def warn_of_gross(
    suspects: Sequence[Suspect], name_of: Callable[[int], str], stacklevel: int = 5
) -> None:
    """Name the gross suspects in one warning."""
    if gross := [suspect.described(name_of(suspect.row)) for suspect in suspects if suspect.gross]:
        more = f"; and {len(gross) - _MOST_NAMED} more" if len(gross) > _MOST_NAMED else ""
        message = f"Check the training data: {'; '.join(gross[:_MOST_NAMED])}{more}."
        warnings.warn(message, SuspectWarning, stacklevel=stacklevel)


def suspect_scans(scans: Scans) -> list[Suspect]:
    """A suspect for each scan that is strange or has an unusually high score."""
    rows = np.flatnonzero(scans.strange | (scans.scores > UNUSUAL)).tolist()
    return [
        Suspect(row, "scan", scans.scores.item(row), False, gross=scans.strange.item(row))
        for row in rows
    ]


def row_name(row: int, X: Any) -> str:
    """A row's position in ``X``, and its label in a data frame's index if that is different."""
    label = X.index[row : row + 1].tolist()[0] if hasattr(X, "iloc") else row
    return f"row {row}" if label == row else f"row {row} (index {label!r})"
