"""Test rows and a model's answers for them, which ``save`` stores and ``load`` verifies.

An answer is the output of one of the model's methods, such as ``predict`` or ``transform``.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.compose import ColumnTransformer

from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral_model import ModelRecord, unwrap
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats

_METHODS = ("decision_function", "predict_proba", "predict", "transform", "novelty_score")
_STD = "std"  # The key of the standard deviations from predict(X, return_std=True).
_N_ROWS = 4
# Rounding differs between machines. An answer may differ from the stored one by the first share of
# that output's spread over the test rows, plus the second share of its own value.
_SPREAD_TOLERANCE, _VALUE_TOLERANCE = 1e-3, 1e-6
# This replaces the second share for a predicted standard deviation. It has fewer accurate digits,
# because a posterior variance is a small difference between two large numbers.
_STD_TOLERANCE = 1e-2


def make_check(model: Any, parts: Sequence[Any]) -> tuple[Any, ...] | None:
    """The test rows, the model's answers by method, and the categories that the rows need.

    These are the arguments of :func:`reproduces_answers` after the model. The result is None for a
    model that is not fitted. ``parts`` are the objects and arrays that the model is stored as.
    """
    if not hasattr(model, "n_features_in_"):
        return None
    record = ModelRecord.of(model)
    covariates, summary = record.covariates, record.summary
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    rows = _test_rows(model.n_features_in_ - len(covariates.positions), summary, arrays)
    # Give each covariate its training mean. np.insert counts positions among the bands alone.
    before = np.array(covariates.positions, dtype=int) - np.arange(len(covariates.positions))
    rows = np.insert(rows, before, covariates.means, axis=1)
    categories = _categories(parts, model.n_features_in_)
    X = _as_input(model, rows, categories)
    methods = [method for method in _METHODS if hasattr(model, method)]
    if unwrap(model).gives_std:
        methods.append(_STD)
    answers = {}
    for method in methods:
        with suppress(ValueError):  # A step rejects made-up spectra, or the answer is text.
            answers[method] = _answer(model, method, X)
    if answers.keys() & {"decision_function", "predict_proba"}:
        answers.pop("predict", None)  # Rounding can tip a tie between classes.
    return rows, answers, categories


def reproduces_answers(
    model: Any, rows: Floats, answers: dict[str, Floats], categories: dict[int, Any] | None = None
) -> bool:
    """Whether the model gives the stored answers, apart from differences in rounding."""
    try:
        X = _as_input(model, rows, categories)
        stored = [method for method in (*_METHODS, _STD) if method in answers]
        return all(_agree(m, _answer(model, m, X), answers[m]) for m in stored)
    except (AttributeError, TypeError, LookupError, ValueError):
        return False


def _test_rows(
    width: int, summary: TrainingSummary | None, arrays: Sequence[NDArray[Any]]
) -> Floats:
    """Test rows that lie near the training set, so that every part of the model affects them.

    Far from the training set, a kernel is zero, and an error in its weights would not show.
    """
    rng = np.random.default_rng(0)
    if summary is not None:
        simulated = np.full((_N_ROWS, summary.n_bands), np.nan)
        simulated[:, summary.measured] = summary.simulate(_N_ROWS)
        return np.tile(simulated, width // summary.n_bands)
    # Without a summary, use the stored arrays that have as many columns as the input, since they
    # may be training rows or their mean. Add random rows on three usual scales of reflectance.
    like_rows = [
        a for a in arrays if a.dtype.kind == "f" and a.ndim <= 2 and a.shape[-1:] == (width,)
    ]
    rows = [subsampled(np.atleast_2d(array), 2) for array in like_rows[:_N_ROWS]]
    rows = [some * rng.uniform(0.98, 1.02, some.shape) for some in rows if np.isfinite(some).all()]
    return np.vstack([*rows, rng.uniform(0.2, 0.4, (3, width)) * [[1], [100], [10_000]]])


def _categories(parts: Sequence[Any], width: int) -> dict[int, Any] | None:
    """A known category for each column that a ColumnTransformer encodes. None if there is none."""
    fitted = [p for p in parts if isinstance(p, ColumnTransformer) and hasattr(p, "transformers_")]
    if not (selectors := [own for own in fitted if own.n_features_in_ == width]):
        return None
    found = {}
    for selector in selectors:
        names = list(getattr(selector, "feature_names_in_", []))
        for _, transformer, columns in selector.transformers_:
            steps = [step for _, step in getattr(transformer, "steps", [("", transformer)])]
            for encoder in (step for step in steps if hasattr(step, "categories_")):
                if names:
                    columns = [
                        names.index(n) for n in getattr(transformer, "feature_names_in_", [])
                    ]
                for j, known in zip(
                    np.arange(width)[columns].tolist(), encoder.categories_, strict=False
                ):
                    found[j] = known[(len(known) - 1) // 2]
    return found


def _as_input(model: Any, rows: Floats, categories: dict[int, Any] | None) -> Any:
    """The rows as a ColumnTransformer needs them: with categories, and with any column names."""
    if categories is None:
        return rows
    table = rows.astype(object)
    for j, category in categories.items():
        table[:, j] = category
    if not hasattr(model, "feature_names_in_"):
        return table
    import pandas as pd

    return pd.DataFrame(table, columns=model.feature_names_in_).infer_objects()


def _agree(method: str, answer: Floats, expected: Floats) -> bool:
    """Whether an answer equals the stored one within the tolerances."""
    finite = np.where(np.isfinite(expected), expected, 0)
    spread = np.median(np.abs(finite - np.median(finite, axis=0)), axis=0)
    relative = _STD_TOLERANCE if method == _STD else _VALUE_TOLERANCE
    allowed = _SPREAD_TOLERANCE * spread + 1e-9 * np.abs(finite).max(axis=1, keepdims=True)
    return answer.shape == expected.shape and np.allclose(answer, expected, relative, allowed, True)


def _answer(model: Any, method: str, rows: Any) -> Floats:
    """The output of one method, as a table with a row for each test row."""
    unrouted = config_context(enable_metadata_routing=False)  # No step has to ask for return_std.
    with unrouted, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # The rows have no column names.
        if method == _STD:
            answer = model.predict(rows.copy(), return_std=True)[1]
        else:
            answer = getattr(model, method)(rows.copy())
        return np.asarray(answer, dtype=np.float64).reshape(len(rows), -1)
