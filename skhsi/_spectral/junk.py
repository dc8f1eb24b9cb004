"""Scans that are of no sample: a white panel, the dark current, a saturated detector."""

from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.corrections import standard_normal_variate
from skhsi._spectral.noise import quiet_bands
from skhsi._spectral.pairs import row_squares
from skhsi._utils.robust import beyond_a_gap
from skhsi._utils.typing import Bools, Floats

_LEAST_SPECTRA, _LEAST_BANDS = 8, 10
UNUSUAL = 5.0  # A score that few real spectra reach.
_WILD, _GAP = 12.0, 3.0
_FLAT = 0.2  # Of the usual relief.
_NOISE = 0.5  # The share of its variance along the bands that is noise, above the usual share.
_CLIPPED = 0.1  # The share of a spectrum's bands that stand at its maximum.


class Scans(NamedTuple):
    """``scores`` say how many robust deviations a fifth of a scan's bands lie from the usual."""

    scores: Floats
    junk: Bools


def screen_scans(X: Floats, labels: Any = None) -> Scans:
    """Junk is unusual and also flat, mere noise or clipped, or is one of very few far from all.

    A distinct kind of sample, such as water among fields, is neither. Nor is what makes up half of
    one of the classes in ``labels``.
    """
    if len(X) < _LEAST_SPECTRA or X.shape[1] < _LEAST_BANDS:
        return Scans(np.zeros(len(X)), np.zeros(len(X), dtype=bool))
    X = X[:, quiet_bands(X)]
    scores = np.maximum(_distance(X), _distance(standard_normal_variate(X)))
    variance, tiny = X.var(axis=1), np.finfo(float).tiny
    relief = np.sqrt(variance / (row_squares(X) / X.shape[1] + tiny))
    noise = np.diff(X).var(axis=1) / (2 * variance + tiny)
    at_maximum = np.mean(X.max(axis=1, keepdims=True) == X, axis=1)
    featureless = (relief < _FLAT * np.median(relief)) | (noise > _NOISE + np.median(noise))
    clipped = at_maximum > _CLIPPED + np.median(at_maximum)
    junk = featureless & (scores > UNUSUAL) | clipped & (scores > UNUSUAL / 2)
    junk[~junk] = beyond_a_gap(scores[~junk], _WILD, _GAP, 1 + len(X) // 50)
    if labels is not None:
        codes = np.unique(labels, return_inverse=True)[1]
        junk &= (2 * np.bincount(codes, junk) < np.bincount(codes))[codes]
    return Scans(scores, junk)


def _distance(F: Floats) -> Floats:
    deviation = np.abs(F - np.median(F, axis=0))
    # An upper quantile leaves room for a second kind of sample.
    spread = np.quantile(deviation, 0.68, axis=0)
    varies = spread > 1e-9 * np.abs(F).max(axis=0)
    if not varies.any():
        return np.zeros(len(F))
    return np.quantile(deviation[:, varies] / spread[varies], 0.8, axis=1)
