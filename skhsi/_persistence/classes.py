"""The classes that a model file may hold, and how older files are brought up to date.

A file names a class by its short name here, so a class may move between modules freely. Changing
which attributes one stores needs a new ``FORMAT_VERSION`` and an entry in ``MIGRATIONS``.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

FORMAT_VERSION = 1

State = dict[str, Any]
#: ``MIGRATIONS[v]`` turns a class name and state of version v into those of version v + 1.
MIGRATIONS: dict[int, Callable[[str, State], tuple[str, State]]] = {}

_ALLOWED = {
    "skhsi._estimators.band_group_selector": "BandGroupSelector",
    "skhsi._estimators.band_groups": "BandGroupTransformer",
    "skhsi._estimators.defaults": "WhitenedView",
    "skhsi._solvers.gp.errors": "Errors",
    "skhsi._solvers.gp.likelihood": "Cells",
    "skhsi._estimators.gp.model": "Model",
    "skhsi._solvers.gp.posterior": "Posterior TrainingFit",
    "skhsi._solvers.gp.warp": "Warp",
    "skhsi._estimators.gp.regressor": "MultitaskGPRegressor",
    "skhsi._solvers.mkl.calibration": "Calibration",
    "skhsi._estimators.mkl.expansion": "Expansion",
    "skhsi._estimators.mkl.normalization": "NormalizedKernel",
    "skhsi._compose.steps": "SpectralView",
    "skhsi._estimators.mkl.classifier": "LpMKLClassifier",
    "skhsi._spectral.novelty": "Novelty",
    "skhsi._estimators.spectral_model": "SpectralModel",
    "skhsi._compose.views": "OnColumns Views",
    "skhsi.kernels": "Correlation Linear Matern32 NeuralNetwork SpectralAngle SquaredExponential",
    "skhsi.preprocessing": "ContinuumRemoval SNV SavitzkyGolay",
    "skhsi.resampling": "SpectralResampler WaterBandRemover",
    "skhsi.spatial": "LocalMeans",
    "sklearn.compose": "TransformedTargetRegressor",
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
    "RobustScaler StandardScaler",
    "sklearn.svm": "SVC SVR",
}
_CLASSES = {
    f"{module.partition('.')[0]}.{name}": (module, name)
    for module, names in _ALLOWED.items()
    for name in names.split()
}
_FUNCTIONS = {
    name: module
    for module, names in {
        "numpy": "absolute exp expm1 log log10 log1p negative reciprocal sqrt square",
        "sklearn.feature_selection": "f_classif f_regression",
    }.items()
    for name in names.split()
}
TYPES = (float, int, np.float32, np.float64)
# Metadata requests and callbacks serve a fit, and are private objects of scikit-learn.
NOT_STORED = frozenset(["_metadata_request", "_skl_callbacks"])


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


def migrated(name: str, state: State, format_version: int) -> tuple[str, State]:
    """A stored object as the current format version would hold it."""
    for step in range(format_version, FORMAT_VERSION):
        name, state = MIGRATIONS[step](name, state)
    return name, state


def complete(name: str, instance: Any) -> None:
    """Give a scikit-learn object what later versions expect and earlier ones did not store."""
    state = vars(instance)
    if name == "sklearn.SimpleImputer" and "_fit_dtype" in state:
        state.setdefault("_fill_dtype", state["_fit_dtype"])
    elif name in ("sklearn.SVC", "sklearn.SVR") and "support_" in state:
        state.setdefault("_effective_probability", state.get("probability") is True)
    elif name == "sklearn.Pipeline":
        state["memory"] = None  # A cache folder holds pickles, so a file must not name one.
