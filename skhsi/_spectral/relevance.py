"""Which bands a model's predictions depend on."""

from collections.abc import Callable

import numpy as np

from skhsi._utils.typing import Floats, Ints

_MOST_KNOTS = 100
_MOST_ROWS = 128
_NUDGE = 1e-4


def band_relevance(predict: Callable[[Floats], Floats], X: Floats, columns: Ints) -> Floats:
    """The root of each band's share in the variance of each trait's predictions.

    A band's contribution to a prediction is the model's slope times the band's departure from
    its mean. Its share is the covariance of that with the prediction: for a linear model, Pratt's
    β · cov(x, ŷ). Slopes alone would mislead, as a model is free to have steep ones that cancel.

    Beyond 100 bands, neighbours count together under triangular windows. The result has shape
    (M, n_bands), for the bands at ``columns``. Like the VIP of PLS, it has a
    mean square of 1 for each trait.
    """
    bands, nudge = np.arange(len(columns)), np.zeros(X.shape[1])
    knots = np.linspace(0, bands[-1], min(len(bands), _MOST_KNOTS))
    windows = np.array([np.interp(bands, knots, peak) for peak in np.eye(len(knots))])
    by_brightness = np.argsort(X[:, columns].sum(axis=1))
    rows = X[by_brightness[np.linspace(0, len(X) - 1, min(len(X), _MOST_ROWS)).astype(int)]]
    base, step = predict(rows), _NUDGE * (rows - rows.mean(axis=0))
    centred = base - base.mean(axis=0)
    shares = np.empty((len(windows), base.shape[1]))
    for share, window in zip(shares, windows, strict=True):
        nudge[columns] = window
        share[:] = np.sum((predict(rows + step * nudge) - base) * centred, axis=0) / window.sum()
    squares = np.abs(shares.T) @ windows
    size = squares.mean(axis=1, keepdims=True)
    return np.sqrt(squares / np.where(size > 0, size, 1))
