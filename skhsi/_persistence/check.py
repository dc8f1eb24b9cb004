"""A few stored predictions, by which a loaded model proves that it is the one that was saved."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from skhsi._utils.typing import Floats

_METHODS = ("decision_function", "predict_proba", "predict", "transform")


def make_check(model: Any) -> tuple[Floats, dict[str, Floats]] | None:
    """A few rows, and each method's answer for them. None for a model that is not fitted."""
    if not hasattr(model, "n_features_in_"):
        return None
    # A row at each usual scale, so that one is near enough to the training set to matter.
    rows = np.random.default_rng(0).uniform(0.2, 0.4, (3, model.n_features_in_))
    rows *= [[1], [100], [10_000]]
    answers = {}
    for method in filter(partial(hasattr, model), _METHODS):
        with suppress(ValueError):  # A step rejects made-up spectra, or the answer is text.
            answers[method] = _answer(model, method, rows)
    if answers.keys() & {"decision_function", "predict_proba"}:
        answers.pop("predict", None)  # Rounding can tip a tie between classes.
    return rows, answers


def repeats(model: Any, rows: Floats, answers: dict[str, Floats]) -> bool:
    """Whether the model gives the stored answers, to within another machine's rounding."""
    try:
        return all(_agree(_answer(model, m, rows), answers[m]) for m in _METHODS if m in answers)
    except (AttributeError, TypeError, LookupError, ValueError):
        return False


def _agree(answer: Floats, expected: Floats) -> bool:
    size = np.abs(np.where(np.isfinite(expected), expected, 0)).max(axis=1, keepdims=True)
    return answer.shape == expected.shape and np.allclose(answer, expected, 0, 1e-4 * size, True)


def _answer(model: Any, method: str, rows: Floats) -> Floats:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # The rows have no column names.
        answer = getattr(model, method)(rows.copy())
        return np.asarray(answer, dtype=np.float64).reshape(len(rows), -1)
