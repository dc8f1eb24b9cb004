"""Checks of ``X`` and ``y`` beyond scikit-learn's: numeric column labels, and traits with gaps."""

import re
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skhsi._utils.typing import Floats, Ints


def validated(estimator: Any, X: Any, *y: Any, reset: bool = True, **options: Any) -> Any:
    """As ``validate_data``, in float64 by default. Numbers as labels are checked as names are."""
    options.setdefault("dtype", np.float64)
    if not (reset or y) and has_fitted_names(estimator, X):
        return check_array(as_numbers(X), input_name="X", estimator=estimator, **options)
    return validate_data(estimator, labelled(estimator, X, reset), *y, reset=reset, **options)


def has_fitted_names(estimator: Any, X: Any) -> bool:
    """Whether ``X`` is a data frame with the columns that the estimator was fitted on.

    scikit-learn's own checks of such a frame take much longer than a prediction for a few rows.
    """
    if not (hasattr(X, "columns") and hasattr(estimator, "feature_names_in_")):
        return False
    labels, names = _labels(X), estimator.feature_names_in_.tolist()
    return labels == names or (_need_text(labels) and list(map(label_text, labels)) == names)


def as_numbers(X: Any) -> Any:
    """A data frame of plain numbers as an array, which is quicker to check. Otherwise ``X``."""
    values = X.to_numpy() if hasattr(X, "to_numpy") else None
    return values if values is not None and values.dtype.kind in "fiu" else X


def _labels(frame: Any) -> list[Any]:
    return frame.columns.tolist() if hasattr(frame.columns, "tolist") else list(frame.columns)


def _need_text(labels: list[Any]) -> bool:
    """Whether some labels are numbers or NumPy's strings, and do more than count the columns."""
    is_plain = not any(issubclass(kind, Real | np.str_) for kind in set(map(type, labels)))
    return not is_plain and labels != [*range(len(labels))]


def labelled(estimator: Any, X: Any, reset: bool) -> Any:
    """``X`` with its column labels as plain text, unless they only count the columns."""
    labels = _labels(X) if hasattr(X, "set_axis") and hasattr(X, "columns") else []
    if not _need_text(labels):
        return X
    if reset or hasattr(estimator, "feature_names_in_"):
        return X.set_axis([label_text(label) for label in labels], axis=1)
    if set(labels) == set(range(len(labels))):
        raise ValueError(
            f"The columns of X are numbered out of order, but {type(estimator).__name__} was "
            "fitted on columns in order. Sort them."
        )
    return X


def input_names(transformer: Any, input_features: Any) -> Any:
    """The names of a fitted transformer's columns, once ``input_features`` is checked against them.

    A ColumnTransformer passes x0, x1, ... for columns that are labelled with numbers.
    """
    own = getattr(transformer, "feature_names_in_", None)
    if own is not None and input_features is not None and len(own) == len(input_features):
        are_placeholders = all(re.fullmatch(r"x\d+", str(name)) for name in input_features)
        if are_placeholders and all(re.fullmatch(r"[-+.\de]+", name) for name in own):
            return own
    return OneToOneFeatureMixin.get_feature_names_out(transformer, input_features)


def label_text(label: Any) -> str:
    """One spelling for 500 and 500.0."""
    return f"{label:.10g}" if isinstance(label, float | np.floating) else str(label)


def as_traits(y: Any, name: str) -> Floats:
    """A copy of ``y`` in floats, of one or two dimensions."""
    traits = check_array(
        y.astype("Float64") if hasattr(y, "iloc") else y,  # pandas.NA may stand in any column.
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite="allow-nan",
        input_name=name,
    )
    return np.where(np.isnan(traits), np.nan, traits)  # R's NA is a NaN that makes NumPy warn.


def trait_names(y: Any) -> list[str] | None:
    """The names that a data frame or series gives its traits, if they are all text."""
    names: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) for name in names) else None


def require_values(Y: Floats, names: list[str] | None) -> None:
    """Refuse a task that was never measured."""
    if (empty := np.isnan(Y).all(axis=0)).any():
        task = int(empty.argmax())
        label = repr(names[task]) if names else task
        raise ValueError(f"Task {label} has no measured value: its column of y is all NaN.")


def value_range(Y: Floats) -> Floats:
    """The least and the greatest measured value of each task, of shape (2, n_tasks)."""
    return np.array([np.fmin.reduce(Y), np.fmax.reduce(Y)]).reshape(2, -1)


def aligned_traits(y: Any, name: str, shape: tuple[int, int], fitted_names: Any) -> Floats:
    """``y`` as a table of all tasks. Where both it and the model name traits, names decide."""
    table = np.full(shape, np.nan)
    if y is None:
        return table
    given = as_traits(y, name)
    given, names = given.reshape(len(given), -1), trait_names(y)
    columns = list(range(shape[1]))
    if names and fitted_names is not None:
        fitted = list(fitted_names)
        if unknown := [trait for trait in names if trait not in fitted]:
            raise ValueError(f"{name} has the traits {unknown}, but the model has {fitted}.")
        columns = [fitted.index(trait) for trait in names]
    if given.shape != (shape[0], len(columns)):
        raise ValueError(
            f"{name} must have a row for each of the {shape[0]} samples and a column for each "
            f"of the {len(columns)} tasks, with NaN for the unknown; its shape is {given.shape}."
        )
    table[:, columns] = given
    return table


def position(task: int | str, n_tasks: int, names: Any, what: str = "task") -> int:
    """The column of a task that is given by name or position."""
    named = [] if names is None else list(names)
    if task in named:
        return named.index(task)
    if isinstance(task, int | np.integer) and 0 <= task < n_tasks:
        return int(task)
    raise ValueError(
        f"{what} must be one of {list(dict.fromkeys([*range(n_tasks), *named]))}; got {task!r}."
    )


def checked_weights(sample_weight: ArrayLike | None, n_samples: int) -> Floats:
    """``sample_weight`` as floats of shape (n_samples,). None is a weight of 1 for each."""
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weight = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weight.shape != (n_samples,):
        raise ValueError(f"sample_weight must have shape ({n_samples},); got {weight.shape}.")
    if (weight < 0).any():
        raise ValueError("sample_weight must not be negative.")
    if not weight.any():
        raise ValueError("Every sample_weight is zero.")
    return weight


def group_codes(groups: ArrayLike, n_samples: int) -> Ints:
    """Number the groups from zero."""
    names = np.asarray(groups)
    if names.shape != (n_samples,):
        raise ValueError(f"groups must have shape ({n_samples},); got {names.shape}.")
    try:
        if not (names != names).any():
            return np.unique(names, return_inverse=True)[1]
    except TypeError:
        pass
    raise ValueError("groups must be all numbers or all text, with no missing value.")
