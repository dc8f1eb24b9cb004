"""An estimator together with what it takes to apply it to another instrument's data."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.fingerprints import Fingerprints, rounding_of
from skhsi._spectral.summary import TrainingSummary, filled
from skhsi._spectral.units import NM, Axis, axis_of
from skhsi._spectral.wavelengths import named_bands
from skhsi._training_record import training_spectra
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats
from skhsi._utils.validation import as_traits, labelled, trait_names, value_range
from skhsi._views.covariates import Covariates, are_derived, covariates_of
from skhsi.resampling import SpectralResampler, WaterBandRemover

CHANGES_BANDS = SpectralResampler | WaterBandRemover
_MOST_FINGERPRINTS = 10_000
_ROUTED = ("fit", "predict", "predict_proba", "decision_function", "score")
_OPTIONAL = (
    "target_names_",
    "target_range_",
    "covariate_range_",
    "training_places_",
    "training_samples_",
    "scene_summary_",
)
_WITH_GAPS = {"ensure_all_finite": "allow-nan"}


def _delegate(name: str) -> Any:
    def method(self: "SpectralModel", X: ArrayLike, *args: Any, **options: Any) -> Any:
        spectra = self._spectra(X)
        return getattr(self.estimator_, name)(spectra, *args, **self._routed(name, options))

    def has(self: "SpectralModel") -> bool:
        return hasattr(getattr(self, "estimator_", self.estimator), name)

    method.__name__, method.__doc__ = name, f"Call the fitted estimator's ``{name}``."
    return available_if(has)(method)


class SpectralModel(MetaEstimatorMixin, BaseEstimator):
    """Any estimator, with a memory of its bands, their unit and what its spectra were like.

    ``skhsi fit`` saves one of these. It predicts as its estimator does. What it remembers lets
    :func:`~skhsi.predict_image` match another instrument's bands, check the scale and mark
    spectra unlike the training set. In a data frame, the columns beside the bands are covariates.

    It holds no training spectrum and no sample's identifier. The estimator inside may: a kernel
    model keeps its support, as ``SVC`` does.

    Parameters
    ----------
    estimator : estimator
    wavelengths : array-like of shape (n_bands,), optional
        By default the column names of ``X`` give them, if they can.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        That of the wavelengths. By default the one in the column names, or else nm or µm by their
        size. "cm-1" is for wavenumbers, and "raman" for Raman shifts.
    fwhm : array-like of shape (n_bands,), optional
        In nm, or in cm⁻¹ for Raman shifts. A finer instrument is brought to these widths by their
        Gaussian response.
    reflectance_scale : float, optional
        The value of a perfect reflector in ``X``: 1 for fractions, 100 for percent.
    band_mask : array-like of bool, optional
        For data without wavelengths: which of a file's bands are the columns of ``X``.
    spatial : LocalMeans, optional
        The spatial features that ``X`` holds. By default, those that the estimator declares.
    class_names, class_colours : dict, optional
        For a map's legend: a name and a (red, green, blue) from 0 to 255, by class.

    Attributes
    ----------
    estimator_ : estimator
    wavelengths_ : ndarray of shape (n_bands,) or None
        In nm, unless ``unit_`` is "raman" or "unknown".
    unit_ : str
        The unit that they came in, and are shown in. Column names that reach past 3,000 without
        one could be in nm or cm⁻¹, and so it is "unknown".
    target_names_ : ndarray of str
        Only if ``y`` had names.
    target_range_ : ndarray of shape (2, n_tasks)
        Only for a regressor: the least and the greatest value that it learned from.
    covariate_range_ : ndarray of shape (2, n)
        Only if some covariates are numbers: the least and the greatest of each.
    n_samples_ : int
    training_summary_ : TrainingSummary
        Statistics of the training spectra. A band may be NaN, if the estimator drops or fills it.
    fingerprints_ : Fingerprints
        Salted digests of up to 10,000 training spectra, by which
        :func:`~skhsi.campaigns.check_model` knows them again.
    training_places_ : dict
        Only if skhsi took the samples from a scene: their ``"xy"``, and the ``"plots"`` that they
        lie in as WKT, both in ``"crs"``.
    scene_summary_ : TrainingSummary
        Likewise: statistics of that scene's spectra, labelled or not, for :meth:`is_shifted`.
    training_samples_ : dict
        Only if skhsi took the samples from tables: salted digests of their scans and identifiers,
        and the mean spectrum of each of several tables. If every sample is in the estimator's
        support, also their targets, groups and covariates, for the peers of ``check_model``.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> model = SpectralModel(LinearRegression(), wavelengths=[0.5, 0.6])
    >>> model.fit([[1, 2], [2, 1], [3, 3]], [3, 3, 6]).predict([[2, 2]]).round(6)
    array([4.])
    >>> model.wavelengths_
    array([500., 600.])
    """

    wavelengths_: Floats | None
    training_summary_: TrainingSummary
    scene_summary_: TrainingSummary
    training_places_: dict[str, Any]
    training_samples_: dict[str, Any]

    predict: Callable[..., Any] = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_interval = _delegate("predict_interval")
    decision_function = _delegate("decision_function")

    def __init__(
        self,
        estimator: Any,
        *,
        wavelengths: ArrayLike | None = None,
        unit: str | None = None,
        fwhm: ArrayLike | None = None,
        reflectance_scale: float | None = None,
        band_mask: ArrayLike | None = None,
        spatial: Any = None,
        class_names: Mapping[Any, str] | None = None,
        class_colours: Mapping[Any, tuple[int, ...]] | None = None,
    ) -> None:
        self.estimator = estimator
        self.wavelengths = wavelengths
        self.unit = unit
        self.fwhm = fwhm
        self.reflectance_scale = reflectance_scale
        self.band_mask = band_mask
        self.spatial = spatial
        self.class_names = class_names
        self.class_colours = class_colours

    def fit(self, X: ArrayLike, y: Any, **params: Any) -> Self:
        """Fit a clone of the estimator, to which ``params`` go."""
        spatial = declared_spatial(self)
        self._covariates = covariates = Covariates.of(X) if spatial is None else Covariates()
        encoded = covariates.encoded(self, X, True, **_WITH_GAPS)
        features = covariates.spectra(encoded)
        n_bands = features.shape[1] // (1 if spatial is None else spatial.n_blocks)
        axis, spectra = self._axis(n_bands), self._passed_on(X, features)
        self.estimator_ = clone(self.estimator).fit(spectra, y, **self._routed("fit", params))
        self.wavelengths_, self.unit_ = axis or (None, NM)
        self.n_samples_ = len(features)
        steps = _steps(self.estimator_)
        _check_covariates_apart(steps[0], covariates)
        inner: Any = getattr(self.estimator_, "training_summary_", None)
        shared = inner is not None and inner.n_bands == n_bands
        self.training_summary_ = inner if shared else TrainingSummary.of(features[:, :n_bands])
        self.fingerprints_ = fingerprints_of(features[:, :n_bands], self.estimator_)
        for stale in _OPTIONAL:
            self.__dict__.pop(stale, None)
        if names := trait_names(y):
            self.target_names_ = np.array(names, dtype=object)
        pairs = zip(covariates.positions, covariates.levels, strict=True)
        if numbers := [column for column, levels in pairs if levels is None]:
            self.covariate_range_ = value_range(encoded[:, numbers])
        if is_regressor(self.estimator_):
            own = getattr(steps[-1], "target_range_", None)
            self.target_range_ = value_range(as_traits(y, "y")) if own is None else own
        return self

    @available_if(lambda self: hasattr(self.estimator, "score"))
    def score(self, X: ArrayLike, y: Any, **options: Any) -> float:
        """The fitted estimator's score."""
        spectra = self._spectra(X)
        return self.estimator_.score(spectra, y, **self._routed("score", options))

    def novelty_score(self, X: ArrayLike) -> Floats:
        """How far each spectrum lies outside the training set. Above 1 means unlike it."""
        return self.training_summary_.novelty_score(self._features(X))

    def is_shifted(self, X: ArrayLike) -> bool:
        """Whether ten or more spectra as a whole differ from the training set.

        Those of another instrument, site or season can, even if none has a high novelty score.
        """
        features, summary = self._features(X), self.training_summary_
        sources = getattr(self, "training_samples_", {}).get("source_means")
        training, scene = (
            training_spectra(self.estimator_, summary),
            getattr(self, "scene_summary_", None),
        )
        return summary.is_shifted(features, training, sources, scene)

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata goes to the estimator's method of the same name."""
        mapping = MethodMapping()
        for method in _ROUTED:
            mapping.add(caller=method, callee=method)
        return MetadataRouter(type(self).__name__).add(
            estimator=self.estimator, method_mapping=mapping
        )

    @property
    def classes_(self) -> Any:
        """The classes of a classifier."""
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags

    def _features(self, X: ArrayLike, dtype: Any = np.float64) -> Floats:
        check_is_fitted(self, "estimator_")
        covariates = covariates_of(self)
        return covariates.spectra(covariates.encoded(self, X, False, dtype=dtype, **_WITH_GAPS))

    def _spectra(self, X: ArrayLike) -> Any:
        dtype = "numeric" if takes_float32(self.estimator) else np.float64
        return self._passed_on(X, self._features(X, dtype))

    def _passed_on(self, X: ArrayLike, features: Floats) -> Any:
        # A view or a resampler inside may need the column names.
        return labelled(self, X, reset=False) if hasattr(self, "feature_names_in_") else features

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """With routing on, metadata comes under the names that the estimator asked for."""
        if method not in _ROUTED or not get_config()["enable_metadata_routing"]:
            return params
        return process_routing(self, method, **params)["estimator"][method]

    def _axis(self, n_bands: int) -> Axis | None:
        for name in ("wavelengths", "fwhm"):
            if (value := getattr(self, name)) is not None and np.shape(value) != (n_bands,):
                raise ValueError(f"X has {n_bands} bands, but {name} has shape {np.shape(value)}.")
        if self.wavelengths is None:
            return axis_in(band_names(self)[:n_bands], self.unit)
        return axis_of(self.wavelengths, self.unit)


def takes_float32(estimator: Any) -> bool:
    """Whether single precision is known to be safe. Other estimators get what they learned from."""
    return isinstance(estimator, MultitaskGPRegressor | LpMKLClassifier)


def band_steps(steps: Sequence[Any]) -> list[Any]:
    """The first of these steps, as long as they only drop or resample bands."""
    return list(takewhile(lambda step: isinstance(step, CHANGES_BANDS), steps))


def fingerprints_of(spectra: Floats, estimator: Any) -> Fingerprints:
    """Taken after the estimator's :func:`band_steps`, since a table needs only what those leave."""
    spectra = subsampled(spectra, _MOST_FINGERPRINTS)
    for step in band_steps(_steps(estimator)):
        if spectra.shape[1] == step.n_features_in_:  # Not if it takes spatial features.
            spectra = step._at_new_bands(spectra)
    spectra = filled(spectra)[0]
    return Fingerprints.of(spectra, rounding_of(spectra))


def declared_spatial(model: Any) -> Any:
    """The ``spatial`` parameter of a model or of any estimator inside it, or None."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    found = (value for key, value in params.items() if key.rpartition("__")[2] == "spatial")
    return next((value for value in found if hasattr(value, "halo")), None)


def band_names(estimator: Any) -> list[str]:
    """The names of a fitted estimator's columns, if it has any, less its covariates."""
    names = getattr(estimator, "feature_names_in_", [])
    return [names[j] for j in covariates_of(estimator).bands(len(names))]


def axis_in(names: list[Any], unit: str | None = None) -> Axis | None:
    """The axis that feature names give. Other features among them are an error."""
    bands = None if are_derived(names) else named_bands(names, unit)
    if bands is None or bands.axis is None:
        return None
    if others := [str(name) for name in np.delete(np.array(names, object), bands.positions)]:
        raise ValueError(
            f"Beside the bands, the model takes {', '.join(others[:5])}, which no spectrum holds. "
            "Fit it on the spectral columns alone or, if these are covariates, inside "
            "skhsi.SpectralModel."
        )
    return bands.axis


def _steps(estimator: Any) -> list[Any]:
    """A fitted estimator, or the steps of its pipeline or of its search's best one."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _check_covariates_apart(first: Any, covariates: Covariates) -> None:
    summary = getattr(first, "training_summary_", None)
    if covariates.positions and summary and summary.n_bands == first.n_features_in_:
        names = ", ".join(first.feature_names_in_[covariates.positions[:5]])
        raise ValueError(
            f"{type(first).__name__} would take {names} for bands. Leave them out, or make it a "
            "view in the estimator's kernels, where it sees only the spectrum."
        )


def unwrap(model: Any) -> tuple[list[Any], Any, SpectralModel | None]:
    """The transformers, the last estimator, and the wrapper that describes their input."""
    steps: list[Any] = []
    known = None
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, SpectralModel) and hasattr(model, "estimator_") and not steps:
            model, known = model.estimator_, known or model
        elif isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            model = model.steps[-1][1]
        else:
            return steps, model, known


def entry(model: Any) -> Any:
    """What describes the input of a model: its wrapper, or else its first step."""
    steps, final, known = unwrap(model)
    return known or [*steps, final][0]


def entry_summary(model: Any) -> TrainingSummary | None:
    """The summary of the spectra that a model takes."""
    return getattr(entry(model), "training_summary_", None)
