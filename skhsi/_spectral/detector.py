"""The detector of spectra that do not belong to one known class."""

from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from skhsi._spectral.novelty import ClassNovelty
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.suspects import row_name, screen_scans, suspect_scans, warn_of_gross
from skhsi._utils.groups import class_strata, distinct_rows, inner_folds, linked
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import group_codes, validated

# With many folds, each fold's model has nearly all rows, so its distances are near those of the
# final one. With thousands of groups that hardly matters, and the folds fall to the second number.
_N_FOLDS, _GROUPS_FOR_FOLDS = (30, 5), (500, 3000)
_MIN_SAMPLES = 5


class SpectralNoveltyDetector(OutlierMixin, BaseEstimator):
    """Learn one class, such as an authentic product, and flag the spectra that are not of it.

    A spectrum is flagged if P(d(z) > d(x)) < ``false_alarm_rate`` for a new member z of the class.
    Here d is a regularised Mahalanobis distance from the class's mean, over the binned spectrum,
    its standard normal variate and the slopes of both. The chance is estimated on held-out training
    rows. It needs no preprocessing, and keeps a mean and a covariance, but no spectrum.

    It judges new spectra. The training rows shape the model and nearly always pass, even those of
    another kind, so ``fit_predict`` does not clean a training set.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of new members of the class that will be flagged. A rate below 1 / n_samples is
        extrapolated.

    Attributes
    ----------
    offset_ : float
        The logarithm of that rate. ``decision_function`` is ``score_samples`` minus this.
    training_summary_ : TrainingSummary
        Statistics of the training spectra.

    Examples
    --------
    >>> authentic = np.random.default_rng(0).normal(size=(100, 30)).cumsum(axis=1)
    >>> new = np.zeros((2, 30))
    >>> new[1, 10] = 9
    >>> SpectralNoveltyDetector().fit(authentic).predict(new)
    array([ 1, -1])
    """

    offset_: float
    _class_novelty: ClassNovelty

    def __init__(self, false_alarm_rate: float = 0.05) -> None:
        self.false_alarm_rate = false_alarm_rate

    @own_threads()
    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Learn from members of the class, of shape (n_samples, n_bands). ``y`` is ignored.

        Rows that share a value in ``groups``, such as the scans of one batch, are held out
        together, so that the rate holds for new groups. A strange scan, such as one of the white
        panel, is left out with a ``SuspectWarning``.
        """
        rate = self.false_alarm_rate
        if not (isinstance(rate, Real) and 0 < float(rate) < 1):
            raise ValueError(f"false_alarm_rate must lie between 0 and 1; got {rate!r}.")
        spectra = validated(self, X)
        # Sorted distinct rows: their order has no effect, and no repeat vouches for itself.
        rows, spectrum = distinct_rows(spectra)
        units = spectrum if groups is None else linked(spectrum, group_codes(groups, len(spectra)))
        scans = screen_scans(spectra[rows])
        strange = [
            own._replace(row=int(rows[own.row]), left_out=True)
            for own in suspect_scans(scans)
            if own.gross
        ]
        warn_of_gross(strange, partial(row_name, X=X), stacklevel=4)
        rows = rows[~scans.strange]
        spectra, units = spectra[rows], linked(units[rows])
        if len(rows) < _MIN_SAMPLES:
            raise ValueError(
                f"The detector needs {_MIN_SAMPLES} distinct spectra; got n_samples={len(rows)}."
            )
        if units.max() == 0:
            raise ValueError("All samples are in one group, so none can be held out.")
        one_class = np.zeros(len(rows), dtype=np.intp)
        n_folds = round(np.interp(units.max() + 1, _GROUPS_FOR_FOLDS, _N_FOLDS))
        folds = inner_folds(class_strata(one_class), units, n_folds, np.random.RandomState(0))
        self._class_novelty = ClassNovelty.fit(spectra, one_class, folds)
        self.offset_ = float(np.log(rate))
        self.training_summary_ = TrainingSummary.of(spectra)
        return self

    @own_threads()
    def score_samples(self, X: ArrayLike) -> Floats:
        """The logarithm of the share of the class that lies further out. Lower is stranger."""
        check_is_fitted(self, "offset_")
        return -self._class_novelty.surprise(validated(self, X, reset=False))

    def decision_function(self, X: ArrayLike) -> Floats:
        """``score_samples`` minus ``offset_``, which is negative for a spectrum that is flagged."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Ints:
        """1 for a member of the class, and −1 for a spectrum that is flagged."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def novelty_score(self, X: ArrayLike) -> Floats:
        """``score_samples`` over ``offset_``, which is above 1 for a spectrum that is flagged."""
        return self.score_samples(X) / self.offset_
