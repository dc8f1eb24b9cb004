"""Checks on what comes with the spectra: traits, where NaN means not measured, and groups."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skhsi._utils.typing import Floats, Ints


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
