"""The pretreatments among which an expert would choose, and covariates as plain columns."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter

from skhsi._spectral.transforms import band_scales, standard_normal_variate
from skhsi._utils.typing import Floats

_LEAST_BANDS = 24  # Fewer do not trace a curve.
# Savitzky-Golay derivatives: the order, and the window's least width and share of the bands.
_DERIVATIVES = ((1, 5, 0.01), (1, 11, 0.04), (2, 11, 0.04))

Pretreatment = Callable[[Floats], Floats]


def autoscaling(X: Floats) -> Pretreatment:
    """Divide each column by its spread in these rows."""
    scales = band_scales(X)
    return lambda rows: rows / scales


def pretreatments(X: Floats, is_spectrum: bool = True) -> list[Pretreatment]:
    """None, autoscaling and SNV, and three derivatives each without and with SNV."""
    found: list[Pretreatment] = [np.asarray, autoscaling(X)]
    if is_spectrum and X.shape[1] >= _LEAST_BANDS:
        found.append(standard_normal_variate)
        for order, least, share in _DERIVATIVES:
            window = max(least, int(share * X.shape[1]) // 2 * 2 + 1)
            found += [partial(_derivative, order, window, snv) for snv in (False, True)]
    return found


def covariate_columns(
    train: pd.DataFrame | None, new: pd.DataFrame | None, counts: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Standardised numbers, with the training mean in gaps, and a column for each category."""
    if train is None or new is None:
        return np.empty((counts[0], 0)), np.empty((counts[1], 0))
    numbers = train.select_dtypes("number")
    mean, spread = numbers.mean(), numbers.std().replace(0, 1)
    known = pd.get_dummies(train).columns

    def encoded(frame: pd.DataFrame) -> Floats:
        frame = frame.copy()
        frame[numbers.columns] = (frame[numbers.columns] - mean) / spread
        return pd.get_dummies(frame).reindex(columns=known).astype(float).fillna(0).to_numpy()

    return encoded(train), encoded(new)


def _derivative(order: int, window: int, snv: bool, X: Floats) -> Floats:
    return savgol_filter(standard_normal_variate(X) if snv else X, window, 2, deriv=order)
