"""A wrapper that remembers what an estimator was trained on, and ways to look inside a model."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.detector import SpectralNoveltyDetector
from skhsi._spectral.fingerprints import Fingerprints, rounding_of
from skhsi._spectral.summary import TrainingSummary, filled
from skhsi._spectral.units import NM, Axis, axis_of, unit_of
from skhsi._spectral.wavelengths import named_bands
from skhsi._training_record import training_spectra
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats
from skhsi._utils.validation import aligned_traits, as_traits, labelled, trait_names, value_range
from skhsi._views.covariates import Covariates, are_derived, covariates_of
from skhsi.resampling import SpectralResampler, WaterBandRemover

#: The transformers that only drop or resample bands.
BAND_STEPS = SpectralResampler | WaterBandRemover
_MAX_FINGERPRINTS = 10_000
_ROUTED_METHODS = ("fit", "predict", "predict_proba", "decision_function", "score")
_REQUESTED_BY_OUR_STEPS = {"groups", "y_std", "censored"}
_OPTIONAL_ATTRIBUTES = (
    "target_names_",
    "target_range_",
    "covariate_range_",
    "training_places_",
    "training_samples_",
    "scene_summary_",
    "walker_",
)
_ALLOW_NAN = {"ensure_all_finite": "allow-nan"}


def _delegate(name: str) -> Any:
    """A method that checks ``X``, and then calls the fitted estimator's method of this name."""

    def method(self: "SpectralModel", X: ArrayLike, *args: Any, **options: Any) -> Any:
        spectra = self._checked_input(X)
        estimator = getattr(self.estimator_, "best_estimator_", self.estimator_)
        return getattr(estimator, name)(spectra, *args, **self._routed(name, options))

    def has(self: "SpectralModel") -> bool:
        return hasattr(getattr(self, "estimator_", self.estimator), name)

    method.__name__, method.__doc__ = name, f"Call the fitted estimator's ``{name}``."
    return available_if(has)(method)


def _delegate_to_last_step(name: str) -> Any:
    """Like :func:`_delegate`, for a method that pipelines and searches do not pass on."""

    def method(self: "SpectralModel", X: ArrayLike, *args: Any, **options: Any) -> Any:
        features = self._last_step_input(X)
        return getattr(unwrap(self.estimator_).final, name)(features, *args, **options)

    def has(self: "SpectralModel") -> bool:
        return hasattr(unwrap(getattr(self, "estimator_", self.estimator)).final, name)

    method.__name__ = name
    method.__doc__ = f"Call ``{name}`` of the last step, inside any pipeline or search."
    return available_if(has)(method)


class SpectralModel(MetaEstimatorMixin, BaseEstimator):
    """Any estimator, together with a record of its bands and of what its spectra were like.

    ``skhsi fit`` saves one of these. It predicts exactly as its estimator does. The record lets
    :func:`~skhsi.predict_image` match another instrument's bands, check the reflectance scale, and
    mark spectra that are unlike the training set. If ``X`` is a data frame, the columns that are
    not bands are covariates.

    Around a pipeline or a search, it also offers the last step's intervals and sets, and passes
    ``groups``, ``y_std`` and ``censored`` to the steps' ``fit``.

    The wrapper holds no training spectrum and no sample's identifier. The estimator inside it may
    hold spectra: a kernel model keeps its support, as ``SVC`` does.

    Parameters
    ----------
    estimator : estimator
    wavelengths : array-like of shape (n_bands,), optional
        By default the column names of ``X`` give them, if they can.
    unit : {"nm", "um", "cm-1", "raman"}, optional
        The unit of the wavelengths. By default it is the one in the column names, or else nm or
        µm, depending on their size. "cm-1" is for wavenumbers, and "raman" for Raman shifts.
    fwhm : array-like of shape (n_bands,), optional
        The widths of the bands, in nm, or in cm⁻¹ for Raman shifts. The spectra of a finer
        instrument are resampled to these widths with a Gaussian response.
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
        The unit in which the wavelengths were given, and in which they are shown. It is "unknown"
        for column names without a unit that exceed 3,000, because those could be nm or cm⁻¹.
    target_names_ : ndarray of str
        Only if ``y`` had names.
    target_range_ : ndarray of shape (2, n_tasks)
        Only for a regressor: the least and the greatest value that it learned from. A censored
        value counts with both its limit and its prediction.
    covariate_range_ : ndarray of shape (2, n)
        Only if some covariates are numbers: the least and the greatest of each.
    n_samples_ : int
    training_summary_ : TrainingSummary
        Statistics of the training spectra. A band may be NaN, if the estimator drops or fills it.
    fingerprints_ : Fingerprints
        Salted digests of up to 10,000 training spectra, by which
        :func:`~skhsi.campaigns.check_model` recognises them.
    training_places_ : dict
        Only if skhsi took the samples from a scene. ``"xy"`` holds their coordinates, and
        ``"plots"`` the outlines of their plots as WKT. Both are in the CRS ``"crs"``.
    scene_summary_ : TrainingSummary
        Only if skhsi took the samples from a scene: statistics of its spectra, whether labelled or
        not, for :meth:`is_shifted`.
    walker_ : RandomWalker
        Only if skhsi fitted it on a scene with spatial features, and smoothing helped. A map's
        probabilities are smoothed with it. ``predict`` and ``predict_proba`` do not use it.
    training_samples_ : dict
        Only if skhsi took the samples from tables: salted digests of their scans and identifiers,
        and the mean spectrum of each table if there were several. If every sample is in the
        estimator's support, it also holds their targets, groups and covariates, so that
        ``check_model`` can fit its baselines.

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
    fingerprints_: Fingerprints

    predict: Callable[..., Any] = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_interval = _delegate_to_last_step("predict_interval")
    predict_set = _delegate_to_last_step("predict_set")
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
        """Fit a clone of the estimator. ``params`` are passed to its ``fit``.

        In a pipeline or a search, ``groups`` reach the splitter and every step that asks for them,
        as skhsi's do. Likewise ``y_std`` and ``censored`` reach the regressor. That turns on
        scikit-learn's metadata routing for this fit.
        """
        if _needs_routing(self.estimator, params):
            with config_context(enable_metadata_routing=True):
                return self.fit(X, y, **params)
        spatial = declared_spatial(self)
        self._covariates = covariates = Covariates.of(X) if spatial is None else Covariates()
        encoded = covariates.encoded(self, X, True, **_ALLOW_NAN)
        features = covariates.spectra(encoded)
        n_bands = features.shape[1] // (1 if spatial is None else spatial.n_blocks)
        spectra, axis = features[:, :n_bands], self._axis(n_bands)

        self.estimator_ = clone(self.estimator).fit(
            self._frame_or_array(X, features), y, **self._routed("fit", params)
        )
        inside = unwrap(self.estimator_)
        _check_covariates_are_not_bands(inside.first, covariates)

        self.wavelengths_, self.unit_ = axis or (None, NM)
        self.n_samples_ = len(features)
        summary: Any = getattr(self.estimator_, "training_summary_", None)
        can_share_summary = summary is not None and summary.n_bands == n_bands
        self.training_summary_ = summary if can_share_summary else TrainingSummary.of(spectra)
        self.fingerprints_ = fingerprints_of(spectra, self.estimator_)
        for name in _OPTIONAL_ATTRIBUTES:  # An earlier fit may have set them.
            self.__dict__.pop(name, None)
        if names := trait_names(y):
            self.target_names_ = np.array(names, dtype=object)
        columns = zip(covariates.positions, covariates.levels, strict=True)
        if numeric := [column for column, levels in columns if levels is None]:
            self.covariate_range_ = value_range(encoded[:, numeric])
        if is_regressor(self.estimator_):
            # The estimator's own range leaves out any values that it rejected.
            learned = getattr(inside.final, "target_range_", None)
            self.target_range_ = value_range(as_traits(y, "y")) if learned is None else learned
            if np.any(params.get("censored")):
                self.target_range_ = self._range_beyond_limits(X, params["censored"], names)
        return self

    @available_if(lambda self: hasattr(self.estimator, "score"))
    def score(self, X: ArrayLike, y: Any, **options: Any) -> float:
        """The fitted estimator's score."""
        spectra = self._checked_input(X)
        return self.estimator_.score(spectra, y, **self._routed("score", options))

    def novelty_score(self, X: ArrayLike) -> Floats:
        """How far each spectrum lies outside the training set. Above 1 means unlike it.

        An ``LpMKLClassifier`` measures that within its classes. If other steps come before it, the
        score is the greater of its own and that of the raw spectra.
        """
        spectra = self._encoded_spectra(X)
        steps, final, _ = unwrap(self.estimator_)
        if not has_class_novelty(final):
            return self.training_summary_.novelty_score(spectra)
        own = final.novelty_score(self._last_step_input(X))
        return np.maximum(own, self.training_summary_.novelty_score(spectra)) if steps else own

    def is_shifted(self, X: ArrayLike) -> bool:
        """Whether a batch of ten or more spectra differs as a whole from the training set.

        The spectra of another instrument, site or season can do so, even if none of them has a high
        novelty score.
        """
        spectra, summary = self._encoded_spectra(X), self.training_summary_
        record = ModelRecord.of(self)
        training = training_spectra(self.estimator_, summary)
        return summary.is_shifted(spectra, training, record.source_means, record.scene_summary)

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata goes to the estimator's method of the same name."""
        mapping = MethodMapping()
        for method in _ROUTED_METHODS:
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

    def _range_beyond_limits(self, X: ArrayLike, censored: Any, names: Any) -> Floats:
        """``target_range_`` with the censored values' predictions, which must not count as unlike.

        The range of a trait without negative values ends at zero.
        """
        predicted = np.reshape(self.predict(X), (self.n_samples_, -1))
        sides = np.nan_to_num(aligned_traits(censored, "censored", predicted.shape, names))
        floor = np.where(self.target_range_[0] >= 0, 0, -np.inf)
        beyond = np.where(sides == 0, np.nan, np.maximum(predicted, floor))
        return value_range(np.vstack([self.target_range_, beyond]))

    def _remember_origin(
        self,
        samples: dict[str, Any] | None,
        places: dict[str, Any] | None,
        scene_spectra: Floats | None,
        walker: Any,
    ) -> None:
        """Add what is known about the files that the samples came from. Call it after ``fit``."""
        if samples is not None:
            self.training_samples_ = samples
        if places is not None:
            self.training_places_ = places
        if scene_spectra is not None and len(scene_spectra):
            self.scene_summary_ = TrainingSummary.of(scene_spectra)
        if walker is not None:
            self.walker_ = walker

    def _encoded_spectra(self, X: ArrayLike, dtype: Any = np.float64) -> Floats:
        check_is_fitted(self, "estimator_")
        covariates = covariates_of(self)
        return covariates.spectra(covariates.encoded(self, X, False, dtype=dtype, **_ALLOW_NAN))

    def _checked_input(self, X: ArrayLike) -> Any:
        check_is_fitted(self, "estimator_")
        if takes_float32(self.estimator) and hasattr(self.estimator_, "feature_names_in_"):
            return X  # skhsi's estimators make the same checks of a data frame.
        dtype = "numeric" if takes_float32(self.estimator) else np.float64
        return self._frame_or_array(X, self._encoded_spectra(X, dtype))

    def _last_step_input(self, X: ArrayLike) -> Any:
        features = self._checked_input(X)
        for step in unwrap(self.estimator_).steps:
            features = step.transform(features)
        return features

    def _frame_or_array(self, X: ArrayLike, features: Floats) -> Any:
        """A data frame stays one, because a view or a resampler may need its column names."""
        return labelled(self, X, reset=False) if hasattr(self, "feature_names_in_") else features

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """With routing on, metadata comes under the names that the estimator asked for."""
        if method not in _ROUTED_METHODS or not get_config()["enable_metadata_routing"]:
            return params
        return process_routing(self, method, **params)["estimator"][method]

    def _axis(self, n_bands: int) -> Axis | None:
        for name in ("wavelengths", "fwhm"):
            if (value := getattr(self, name)) is not None and np.shape(value) != (n_bands,):
                raise ValueError(f"X has {n_bands} bands, but {name} has shape {np.shape(value)}.")
        if self.wavelengths is None:
            return axis_in(band_names(self)[:n_bands], self.unit)
        return axis_of(self.wavelengths, self.unit)


def _needs_routing(estimator: Any, params: Mapping[str, Any]) -> bool:
    """Whether routing is off, but a pipeline or a search is given only what skhsi's steps ask for.

    Groups of two columns are the coordinates of a spatial splitter, which no step can take.
    """
    if get_config()["enable_metadata_routing"] or np.ndim(params.get("groups", ())) > 1:
        return False
    if not params or not params.keys() <= _REQUESTED_BY_OUR_STEPS:
        return False
    return isinstance(get_routing_for_object(estimator), MetadataRouter)


def fit_takes(estimator: Any, name: str) -> bool:
    """Whether this argument of ``SpectralModel.fit`` reaches the estimator, or one inside it."""
    if has_fit_parameter(estimator, name):
        return True
    return bool(get_routing_for_object(estimator).consumes("fit", [name]))


def gives_sets(model: Any) -> bool:
    """Whether a model's last step can predict sets of classes. One from an older file cannot."""
    final = unwrap(model).final
    is_old = isinstance(final, LpMKLClassifier) and final._set_thresholds is None
    return hasattr(final, "predict_set") and not is_old


def has_class_novelty(estimator: Any) -> bool:
    """Whether an estimator's ``novelty_score`` says more than its training summary does."""
    is_own = isinstance(estimator, LpMKLClassifier | SpectralNoveltyDetector)
    return is_own and estimator._class_novelty is not None


class Unwrapped(NamedTuple):
    """The parts of a model. Get them from :func:`unwrap`.

    Attributes
    ----------
    steps : list
        The transformers, in order.
    final : estimator
        The last step. It is a ``SpectralModel`` itself if one comes after a transformer.
    wrapper : SpectralModel or None
        The outermost one that comes before all the steps, and so describes their input.
    """

    steps: list[Any]
    final: Any
    wrapper: SpectralModel | None

    @property
    def first(self) -> Any:
        """The first step, which may also be the last."""
        return self.steps[0] if self.steps else self.final

    @property
    def entry(self) -> Any:
        """The estimator whose attributes describe the input: the wrapper, or the first step."""
        return self.wrapper or self.first

    @property
    def innermost(self) -> Any:
        """The last step, looking inside it if it is a ``SpectralModel``."""
        inner = unwrap(self.final)
        return inner.innermost if inner.wrapper else self.final

    @property
    def description(self) -> str:
        """The class name of each step."""
        return ", ".join(type(step).__name__ for step in [*self.steps, self.final])

    @property
    def gives_std(self) -> bool:
        """Whether ``predict`` takes ``return_std``."""
        predict = getattr(self.innermost, "predict", None)
        return predict is not None and "return_std" in inspect.signature(predict).parameters


def unwrap(model: Any) -> Unwrapped:
    """Take apart any nesting of searches, pipelines and fitted ``SpectralModel`` wrappers."""
    steps: list[Any] = []
    wrapper = None
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, SpectralModel) and hasattr(model, "estimator_") and not steps:
            model, wrapper = model.estimator_, wrapper or model
        elif isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                inner = unwrap(step)
                # "passthrough" and None are steps that do nothing.
                steps += [s for s in [*inner.steps, inner.final] if hasattr(s, "transform")]
            model = model.steps[-1][1]
        else:
            return Unwrapped(steps, model, wrapper)


@dataclass(frozen=True)
class ModelRecord:
    """What a fitted model knows about its input and its training set. None means unknown.

    This is the one place that reads the optional attributes of estimators. Most fields are the
    parameter or attribute of :class:`SpectralModel` with the same name. A model without that
    wrapper knows only what its first and last steps do.

    Attributes
    ----------
    n_features : int or None
        The number of input columns, including any covariates and spatial features.
    band_columns : list of str or None
        The names of the columns that are not covariates, if the model was fitted on a data frame.
    covariates : Covariates
    covariate_names : list of str
    summary : TrainingSummary or None
        It describes the spectra. If the model was not told about its spatial features, it describes
        all the features.
    """

    n_features: int | None
    band_columns: list[str] | None
    covariates: Covariates
    covariate_names: list[str]
    wavelengths: Any
    unit: str
    summary: TrainingSummary | None
    target_names: Any
    target_range: Floats | None
    fwhm: Any = None
    band_mask: Any = None
    reflectance_scale: float | None = None
    class_names: dict[Any, str] = field(default_factory=dict)
    class_colours: dict[Any, tuple[int, ...]] = field(default_factory=dict)
    covariate_range: Floats | None = None
    n_samples: int | None = None
    fingerprints: Fingerprints | None = None
    training_places: dict[str, Any] | None = None
    training_samples: dict[str, Any] | None = None
    source_means: Floats | None = None
    scene_summary: TrainingSummary | None = None
    walker: Any = None

    @classmethod
    def of(cls, model: Any) -> "ModelRecord":
        parts = unwrap(model)
        entry, wrapper, covariates = parts.entry, parts.wrapper, covariates_of(parts.entry)
        record = cls(
            n_features=getattr(entry, "n_features_in_", None),
            band_columns=band_names(entry) or None,
            covariates=covariates,
            covariate_names=[entry.feature_names_in_[j] for j in covariates.positions],
            wavelengths=getattr(entry, "wavelengths_", None),
            unit=unit_of(entry),
            summary=getattr(entry, "training_summary_", None),
            target_names=getattr(parts.final, "target_names_", None),
            target_range=getattr(wrapper or parts.final, "target_range_", None),
        )
        if wrapper is None:
            return record
        fitted = vars(wrapper)
        return replace(
            record,
            target_names=fitted.get("target_names_", record.target_names),
            fwhm=None if wrapper.fwhm is None else np.asarray(wrapper.fwhm, float),
            band_mask=None if wrapper.band_mask is None else np.asarray(wrapper.band_mask, bool),
            reflectance_scale=wrapper.reflectance_scale,
            class_names=dict(wrapper.class_names or {}),
            class_colours=dict(wrapper.class_colours or {}),
            covariate_range=fitted.get("covariate_range_"),
            n_samples=fitted.get("n_samples_"),
            fingerprints=fitted.get("fingerprints_"),
            training_places=fitted.get("training_places_"),
            training_samples=fitted.get("training_samples_"),
            source_means=fitted.get("training_samples_", {}).get("source_means"),
            scene_summary=fitted.get("scene_summary_"),
            walker=fitted.get("walker_"),
        )

    @property
    def covariate_levels(self) -> dict[str, list[str] | None]:
        """The categories of each covariate by its name, or None if it holds numbers."""
        return dict(zip(self.covariate_names, self.covariates.levels, strict=True))


def takes_float32(estimator: Any) -> bool:
    """Whether an estimator is known to be safe in single precision. Others are given float64."""
    return isinstance(estimator, MultitaskGPRegressor | LpMKLClassifier)


def band_steps(steps: Sequence[Any]) -> list[Any]:
    """The steps at the start of a pipeline that only drop or resample bands."""
    return list(takewhile(lambda step: isinstance(step, BAND_STEPS), steps))


def fingerprints_of(spectra: Floats, estimator: Any) -> Fingerprints:
    """The fingerprints of the spectra as they are after the estimator's :func:`band_steps`.

    A table that is checked later may hold only the bands that those steps keep.
    """
    spectra = subsampled(spectra, _MAX_FINGERPRINTS)
    for step in band_steps(unwrap(estimator).steps):
        if spectra.shape[1] == step.n_features_in_:  # They differ if there are spatial features.
            spectra = step._at_new_bands(spectra)
    spectra = filled(spectra)[0]
    return Fingerprints.of(spectra, rounding_of(spectra))


def declared_spatial(model: Any) -> Any:
    """The ``spatial`` parameter of a model or of any estimator inside it, or None."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    found = (value for key, value in params.items() if key.rpartition("__")[2] == "spatial")
    return next((value for value in found if hasattr(value, "halo")), None)


def band_names(estimator: Any) -> list[str]:
    """The names of a fitted estimator's input columns, without its covariates. It may be empty."""
    names = getattr(estimator, "feature_names_in_", [])
    return [names[j] for j in covariates_of(estimator).bands(len(names))]


def axis_in(names: list[Any], unit: str | None = None) -> Axis | None:
    """The spectral axis that column names give, if any. Columns beside the bands are an error."""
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


def _check_covariates_are_not_bands(first: Any, covariates: Covariates) -> None:
    """Refuse a first step of skhsi that would treat the covariates as part of the spectrum."""
    summary = getattr(first, "training_summary_", None)
    if covariates.positions and summary and summary.n_bands == first.n_features_in_:
        names = ", ".join(first.feature_names_in_[covariates.positions[:5]])
        raise ValueError(
            f"{type(first).__name__} would take {names} for bands. Leave them out, or make it a "
            "view in the estimator's kernels, where it sees only the spectrum."
        )
