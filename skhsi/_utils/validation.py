"""scikit-learn's input checks, extended to columns that are labelled with numbers."""

import re
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import validate_data


def validated(estimator: Any, X: Any, *y: Any, reset: bool = True, **options: Any) -> Any:
    """As ``validate_data``, in float64 by default. Numbers as labels are checked as names are."""
    options.setdefault("dtype", np.float64)
    return validate_data(estimator, labelled(estimator, X, reset), *y, reset=reset, **options)


def labelled(estimator: Any, X: Any, reset: bool) -> Any:
    """``X`` with its column labels as plain text, unless they only count the columns."""
    labels = list(X.columns) if hasattr(X, "set_axis") and hasattr(X, "columns") else []
    is_plain = not any(isinstance(label, Real | np.str_) for label in labels)
    if is_plain or labels == [*range(len(labels))]:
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
