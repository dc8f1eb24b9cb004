"""The classes and functions of other libraries that a model file may hold.

scikit-learn offers no other way to restore a fitted estimator, so its objects are stored by their
attributes. The check on loading notices if a later version reads them differently.
"""

import inspect
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

_ALLOWED = {
    "sklearn.compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "sklearn.cross_decomposition": "PLSRegression",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.feature_selection": "SelectKBest VarianceThreshold",
    "sklearn.gaussian_process": "GaussianProcessRegressor",
    "sklearn.gaussian_process.kernels": "ConstantKernel DotProduct ExpSineSquared Exponentiation "
    "Matern PairwiseKernel Product RBF RationalQuadratic Sum WhiteKernel",
    "sklearn.impute": "SimpleImputer",
    "sklearn.kernel_ridge": "KernelRidge",
    "sklearn.linear_model": "BayesianRidge ElasticNet Lasso LinearRegression LogisticRegression "
    "Ridge RidgeCV",
    "sklearn.multioutput": "MultiOutputRegressor",
    "sklearn.pipeline": "FeatureUnion Pipeline",
    "sklearn.preprocessing": "FunctionTransformer MaxAbsScaler MinMaxScaler Normalizer "
    "OneHotEncoder OrdinalEncoder RobustScaler StandardScaler",
    "sklearn.svm": "SVC SVR",
}
_CLASSES = {
    f"sklearn.{name}": (module, name)
    for module, names in _ALLOWED.items()
    for name in names.split()
}
_FUNCTIONS = {
    name: module
    for module, names in {
        # The first six names are types, by which make_column_selector chooses columns.
        "builtins": "bool object str",
        "numpy": "floating integer number "
        "absolute exp expm1 log log10 log1p negative reciprocal sqrt square",
        "skhsi._views.covariates": "as_frame",
        "sklearn.feature_selection": "f_classif f_regression",
    }.items()
    for name in names.split()
}
TYPES = (float, int, np.bool_, np.float32, np.float64, np.int8, np.int32, np.int64, np.uint8)
# Metadata requests and callbacks serve a fit, and are private objects of scikit-learn.
_NOT_STORED = {"_metadata_request", "_skl_callbacks"}
# PLS keeps each training row's scores. With the loadings, they would reveal the training spectra.
_NOT_STORED |= {"x_scores_", "y_scores_", "_x_scores", "_y_scores"}


def name_of(kind: type) -> str | None:
    """The name under which a class is stored, or None if it is not allowed."""
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    return name if name in _CLASSES and class_named(name) is kind else None


@cache
def class_named(name: str) -> Any:
    """An allowed class. Nothing that a file names is imported unless it is on the list."""
    if name not in _CLASSES:
        raise ValueError(f"it holds a {name}, which is not on skhsi's list of safe classes.")
    module, attribute = _CLASSES[name]
    return getattr(import_module(module), attribute)


def function_name(value: Any) -> str | None:
    """The name under which a function is stored, or None if it is not allowed."""
    name = getattr(value, "__name__", None) if callable(value) else None
    return name if name in _FUNCTIONS and function_named(name) is value else None


def function_named(name: str) -> Any:
    """An allowed function."""
    if name not in _FUNCTIONS:
        raise ValueError(f"it holds {name!r}, which is not on skhsi's list of safe functions.")
    return getattr(import_module(_FUNCTIONS[name]), name)


def attributes_of(value: Any) -> dict[str, Any]:
    """The attributes that are stored for an object."""
    return {key: item for key, item in vars(value).items() if key not in _NOT_STORED}


def from_attributes(name: str, attributes: dict[str, Any]) -> Any:
    """Build an object of an allowed class from its stored attributes, without its constructor."""
    kind = class_named(name)
    # An attribute must not shadow a method, or a file could choose which code gets called.
    for key in attributes:
        if key.startswith("__") or inspect.isroutine(inspect.getattr_static(kind, key, None)):
            raise ValueError(f"it sets {name}.{key}, which is not data.")
    instance: Any = object.__new__(kind)
    state = vars(instance)
    # A parameter that a later scikit-learn adds takes its default.
    for parameter in inspect.signature(kind).parameters.values():
        if parameter.default is not parameter.empty:
            state[parameter.name] = parameter.default
    state.update(attributes)
    # Add the attributes that later versions of scikit-learn expect, and earlier ones did not have.
    if name == "sklearn.SimpleImputer" and "_fit_dtype" in state:
        state.setdefault("_fill_dtype", state["_fit_dtype"])
    elif name in ("sklearn.SVC", "sklearn.SVR") and "support_" in state:
        state.setdefault("_effective_probability", state.get("probability") is True)
    elif name == "sklearn.Pipeline":
        state["memory"] = None  # A cache folder holds pickles, so a file must not name one.
    return instance
