"""A few stored answers, by which a loaded model proves that it is the one that was saved."""

import inspect
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context

from skhsi._compose.covariates import covariates_of
from skhsi._estimators.wrappers import entry, unwrap
from skhsi._spectral.summary import TrainingSummary
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Floats

_METHODS = ("decision_function", "predict_proba", "predict", "transform", "novelty_score")
_STD = "std"
_N_ROWS = 4
# Another machine rounds otherwise. A deviation is a small difference of large variances.
_OF_THE_SPREAD, _OF_THE_VALUE, _OF_A_DEVIATION = 1e-3, 1e-6, 1e-2


def make_check(
    model: Any, summary: TrainingSummary | None, arrays: Sequence[NDArray[Any]]
) -> tuple[Floats, dict[str, Floats]] | None:
    """A few rows, and each method's answer for them. None for a model that is not fitted.

    ``arrays`` are those that the model is stored as.
    """
    if not hasattr(model, "n_features_in_"):
        return None
    covariates = covariates_of(entry(model))
    rows, answers = _rows(model.n_features_in_ - len(covariates.positions), summary, arrays), {}
    before = np.array(covariates.positions, dtype=int) - np.arange(len(covariates.positions))
    rows = np.insert(rows, before, covariates.means, axis=1)
    methods = [method for method in _METHODS if hasattr(model, method)]
    predict = getattr(unwrap(unwrap(model)[1])[1], "predict", None)
    if predict and "return_std" in inspect.signature(predict).parameters:
        methods.append(_STD)
    for method in methods:
        with suppress(ValueError):  # A step rejects made-up spectra, or the answer is text.
            answers[method] = _answer(model, method, rows)
    if answers.keys() & {"decision_function", "predict_proba"}:
        answers.pop("predict", None)  # Rounding can tip a tie between classes.
    return rows, answers


def repeats(model: Any, rows: Floats, answers: dict[str, Floats]) -> bool:
    """Whether the model gives the stored answers, to within another machine's rounding."""
    try:
        stored = [method for method in (*_METHODS, _STD) if method in answers]
        return all(_agree(m, _answer(model, m, rows), answers[m]) for m in stored)
    except (AttributeError, TypeError, LookupError, ValueError):
        return False


def _rows(width: int, summary: TrainingSummary | None, arrays: Sequence[NDArray[Any]]) -> Floats:
    """Rows near enough to the training set for every part of the model to matter."""
    rng = np.random.default_rng(0)
    if summary is not None:
        some = thinned(summary.spectra, _N_ROWS)
        others = summary.spectra[rng.integers(len(summary.spectra), size=len(some))]
        return np.tile(0.7 * some + 0.3 * others, width // summary.n_bands)
    # Any stored array of that width may be training rows or their mean. Noise covers the rest.
    wide = [a for a in arrays if a.dtype.kind == "f" and a.ndim <= 2 and a.shape[-1:] == (width,)]
    rows = [thinned(np.atleast_2d(array), 2) for array in wide[:_N_ROWS]]
    rows = [some * rng.uniform(0.98, 1.02, some.shape) for some in rows if np.isfinite(some).all()]
    return np.vstack([*rows, rng.uniform(0.2, 0.4, (3, width)) * [[1], [100], [10_000]]])


def _agree(method: str, answer: Floats, expected: Floats) -> bool:
    finite = np.where(np.isfinite(expected), expected, 0)
    spread = np.median(np.abs(finite - np.median(finite, axis=0)), axis=0)
    relative = _OF_A_DEVIATION if method == _STD else _OF_THE_VALUE
    allowed = _OF_THE_SPREAD * spread + 1e-9 * np.abs(finite).max(axis=1, keepdims=True)
    return answer.shape == expected.shape and np.allclose(answer, expected, relative, allowed, True)


def _answer(model: Any, method: str, rows: Floats) -> Floats:
    unrouted = config_context(enable_metadata_routing=False)  # No step has to ask for return_std.
    with unrouted, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # The rows have no column names.
        if method == _STD:
            answer = model.predict(rows.copy(), return_std=True)[1]
        else:
            answer = getattr(model, method)(rows.copy())
        return np.asarray(answer, dtype=np.float64).reshape(len(rows), -1)
