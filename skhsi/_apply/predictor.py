"""One face for any fitted estimator or pipeline: what it expects, and all that it can predict."""

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.resampling import SAME
from skhsi._spectral.summary import filled
from skhsi._spectral.units import NM, unit_of
from skhsi._spectral_model import (
    CHANGES_BANDS,
    axis_in,
    band_names,
    band_steps,
    declared_spatial,
    entry_summary,
    takes_float32,
    unwrap,
)
from skhsi._training_record import training_spectra
from skhsi._utils.log import listed, note
from skhsi._utils.typing import Bools, Floats
from skhsi._views.covariates import covariates_of
from skhsi.io import Bands
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler

PROBABILITY = "probability_"  # Before the name of a class.
_RANGE_MARGIN = 0.1  # How far past the training values a value may lie, as a share of them.


class Prediction(NamedTuple):
    """``values`` has a column for each of the predictor's names; a class is its position."""

    values: Floats
    unlike: Bools | None


class Predictor:
    """What a fitted model tells about itself. Anything that it does not tell is None.

    Attributes
    ----------
    model, final : estimator
        The whole, and its last step.
    description : str
        The class of each step.
    training_places, training_samples : dict
    n_bands : int
    covariates : dict
        The columns that it takes beside the spectrum: each one's categories, or None for numbers.
    wavelengths, fwhm : ndarray of shape (n_bands,)
    unit : str
    band_mask : ndarray of bool
    reflectance_scale : float
    summary : TrainingSummary
        Of the spectra or, for a model that was not told of its spatial features, of all features.
    fingerprints : Fingerprints
    target_range : ndarray of shape (2, n_tasks)
    ignores_scale : bool
        Whether each spectrum is divided by its own size before anything is learned from it.
    spatial : LocalMeans
    classes : ndarray
    class_names, class_colours : dict
    dtype : type
        The precision to read a scene in.
    probabilities : bool
        Whether a prediction ends with the probability of each class.
    """

    def __init__(
        self, model: Any, spatial: Any = None, target_names: Sequence[str] | None = None
    ) -> None:
        if not hasattr(model, "predict"):
            raise TypeError(f"A model needs a predict method; got {type(model).__name__}.")
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
        self.model = model
        self._steps, self.final, known = unwrap(model)
        first = [*self._steps, self.final][0]
        self.description = ", ".join(type(step).__name__ for step in [*self._steps, self.final])
        self.training_places = getattr(known, "training_places_", None)
        self.training_samples = getattr(known, "training_samples_", None)
        self.fingerprints = getattr(known, "fingerprints_", None)
        self._source_means = (self.training_samples or {}).get("source_means")
        self._scene = getattr(known, "scene_summary_", None)
        self._columns = band_names(known or first) or None
        self._beside = beside = covariates_of(known or first)
        names = [(known or first).feature_names_in_[j] for j in beside.positions]
        self.covariates = dict(zip(names, beside.levels, strict=True))
        self.spatial = spatial or declared_spatial(getattr(model, "best_estimator_", model))
        self.n_blocks = 1 if self.spatial is None else self.spatial.n_blocks
        self.halo = 0 if self.spatial is None else self.spatial.halo
        n_features = getattr(known or first, "n_features_in_", None)
        if n_features and n_features % self.n_blocks:
            raise ValueError(
                f"The model takes {n_features} features, which {self.spatial} cannot give."
            )
        self.n_bands = n_features and n_features // self.n_blocks - len(self.covariates)
        self.wavelengths: Any = getattr(known or first, "wavelengths_", None)
        self.unit = unit_of(known or first)
        if self._columns is not None and not hasattr(known or first, "wavelengths_"):
            self.wavelengths, self.unit = axis_in(list(self._columns[: self.n_bands])) or (None, NM)
        self.fwhm = _array(getattr(known, "fwhm", None), float)
        self.band_mask = _array(getattr(known, "band_mask", None), bool)
        self.reflectance_scale = getattr(known, "reflectance_scale", None)
        self.class_names = dict(getattr(known, "class_names", None) or {})
        self.class_colours = dict(getattr(known, "class_colours", None) or {})
        self.summary = entry_summary(model)
        self._present: Bools | None = None
        past_linear = dropwhile(lambda s: isinstance(s, CHANGES_BANDS | SavitzkyGolay), self._steps)
        self.ignores_scale = isinstance(next(past_linear, None), SNV | ContinuumRemoval)
        self.classes = getattr(self.final, "classes_", None)
        if isinstance(self.classes, list):
            raise ValueError("A classifier with several outputs cannot be mapped.")
        named = getattr(known, "target_names_", getattr(self.final, "target_names_", None))
        self.target_names = named if target_names is None else target_names
        self.target_range = getattr(known or self.final, "target_range_", None)
        self._covariate_range = getattr(known, "covariate_range_", None)
        last = unwrap(self.final)[1]
        self.dtype = np.float32 if takes_float32(first) else np.float64
        self.probabilities = False
        self._has_std = "return_std" in inspect.signature(last.predict).parameters

    @property
    def marks_unlike(self) -> bool:
        return self.summary is not None or hasattr(self.final, "novelty_score")

    @property
    def training_spectra(self) -> Floats | None:
        """The training spectra at the model's bands, if its last step keeps them as its support."""
        if self._steps or self.summary is None:
            return None
        return training_spectra(self.final, self.summary)

    def with_probabilities(self, wanted: bool) -> Self:
        """The model, predicting each class's probability too if that is wanted."""
        if wanted and (self.classes is None or not hasattr(self.final, "predict_proba")):
            raise ValueError(
                f"`probabilities=True` needs a classifier that gives them; got {self.description}."
            )
        model = copy(self)
        model.probabilities = wanted
        return model

    def for_bands(self, bands: Bands) -> Self:
        """The model for a source with these bands, asking for none that it has no use for.

        It starts past any first steps that drop bands, or that resample bands which the source
        lacks. A source then needs only what those steps leave, and is not blurred twice.
        """
        model = self
        while model._steps and not self.spatial and isinstance(model._steps[0], CHANGES_BANDS):
            if bands.wavelengths is None or _is_fed_by(model._steps[0], bands):
                break
            model = model._past_first_step()
        if model.summary is None or model.summary.measured.all():
            return model
        # The other bands were NaN in training.
        summary, model = model.summary, copy(model)
        model._present = present = summary.measured[: model.n_bands]
        model.summary = replace(summary, measured=np.ones(len(summary.mean), dtype=bool))
        model.wavelengths, model.fwhm = _at(model.wavelengths, present), _at(model.fwhm, present)
        mask = np.ones(len(present), bool) if model.band_mask is None else model.band_mask.copy()
        mask[mask] = present
        model.band_mask, model.n_bands = mask, int(present.sum())
        return model

    def _past_first_step(self) -> Self:
        step, rest = self._steps[0], copy(self)
        rest._source_means = rest._scene = None
        rest._steps, rest.unit = self._steps[1:], unit_of(step)
        first = [*rest._steps, self.final][0]
        rest._columns = band_names(first) or None
        if isinstance(step, SpectralResampler):
            rest.wavelengths, rest.fwhm = step.target_, step.fwhm_
        else:
            rest.wavelengths, rest.fwhm = step.wavelengths_[step.kept_], _at(self.fwhm, step.kept_)
        rest.summary = getattr(step, "output_summary_", None) or entry_summary(first)
        rest.n_bands = len(rest.wavelengths)
        return rest

    def n_columns(self, n_bands: int) -> int:
        """The number of values in a prediction, found by making one."""
        trial = (
            np.ones((1, n_bands))
            if self.summary is None
            else self.summary.mean[None, : self.n_bands]
        )
        return self._values(self.transform(np.tile(trial, self.n_blocks))).shape[1]

    def names(self, n_columns: int) -> list[str]:
        """The name of each column of a prediction's values."""
        if self.classes is not None:
            each = (f"{PROBABILITY}{self.class_names.get(c, c)}" for c in self.classes.tolist())
            return ["class", "confidence", *each][:n_columns]
        count = n_columns // (1 + self._has_std)
        targets = self.target_names
        if targets is None:
            targets = ["y"] if count == 1 else [f"y{number + 1}" for number in range(count)]
        targets = [targets] if isinstance(targets, str) else list(targets)
        if len(targets) != count:
            raise ValueError(f"The model predicts {count} targets, but {len(targets)} are named.")
        names = [f"{name}{end}" for name in targets for end in ["", "_std"][: 1 + self._has_std]]
        if len(set(names)) < len(names):
            raise ValueError(
                f"Two of the outputs {', '.join(names)} have one name. Name the traits anew with "
                "`target_names`."
            )
        return names

    def trait_names(self, n_columns: int) -> list[str]:
        """Those of :meth:`names` that are no deviations."""
        return self.names(n_columns)[:: 1 + self._has_std]

    def count_negative(self, values: Floats) -> Counter[str]:
        """How often each trait that was never negative in training is predicted so."""
        if self.target_range is None:
            return Counter()
        counts = np.sum(values[:, :: 1 + self._has_std] < 0, axis=0) * (self.target_range[0] >= 0)
        return +Counter(dict(zip(self.trait_names(values.shape[1]), counts.tolist(), strict=True)))

    def __call__(
        self,
        features: Floats,
        observed: Floats,
        added_variance: Floats | None = None,
        covariates: pd.DataFrame | None = None,
    ) -> Prediction:
        """Predict from ``features``, and judge the ``observed`` spectra that they came from."""
        X, unlike = self.transform(features, covariates), None
        if self._judges_itself:
            unlike = self.final.novelty_score(X) > 1
        elif self.summary is not None:
            unlike = self.summary.is_unlike(self._summarised(features, observed))
        values = self._values(X)
        if unlike is not None and self.target_range is not None:
            unlike |= _far_outside(values[:, :: 1 + self._has_std], *self.target_range)
        if unlike is not None and covariates is not None and self._covariate_range is not None:
            numbers = [name for name, levels in self.covariates.items() if levels is None]
            unlike |= _far_outside(covariates[numbers].to_numpy(float), *self._covariate_range)
        if added_variance is not None:
            values[:, 1::2] = np.sqrt(values[:, 1::2] ** 2 + added_variance)
        return Prediction(values, unlike)

    def is_shifted(self, features: Floats, observed: Floats) -> bool:
        """Whether a batch as a whole differs from the training set."""
        if self._judges_itself:
            own, X = entry_summary(self.final), np.asarray(self.transform(features))
            spectra = covariates_of(self.final).spectra(X).astype(float)
            return bool(own and own.is_shifted(spectra, training_spectra(self.final, own)))
        if self.summary is None:
            return False
        known = self.training_spectra, self._source_means, self._scene
        return self.summary.is_shifted(self._summarised(features, observed), *known)

    def _summarised(self, features: Floats, observed: Floats) -> Floats:
        """Whichever of the two the summary describes."""
        covers_all = self.summary and self.summary.n_bands > observed.shape[1]
        return features if covers_all else observed

    @property
    def _judges_itself(self) -> bool:
        """A model that ignores brightness is the better judge of what is new to it."""
        return hasattr(self.final, "novelty_score") and (self.ignores_scale or self.summary is None)

    def labels(self, values: Floats) -> NDArray[Any]:
        """The predicted classes, by name if they have one."""
        assert self.classes is not None
        classes = self.classes[values[:, 0].astype(int)].tolist()
        return np.array([self.class_names.get(c, c) for c in classes], dtype=object)

    def added_variance(self, spectra: Floats, errors: Floats) -> Floats | None:
        """What such errors in these spectra add to each trait's variance, if there is one."""
        if self.classes is not None or not self._has_std:
            return None
        given, true = (
            self._values(self.transform(np.tile(X, self.n_blocks)))
            for X in (spectra, spectra + errors)
        )
        # The law of total variance, less the part that the model reports by itself.
        moved, wider = (true[:, ::2] - given[:, ::2]) ** 2, true[:, 1::2] ** 2 - given[:, 1::2] ** 2
        return np.maximum(np.mean(moved + wider, axis=0), 0)

    def transform(self, features: Floats, covariates: pd.DataFrame | None = None) -> Any:
        """The features as the last estimator takes them. Covariates not given are typical ones."""
        X: Any = self._with_gaps(features)
        if self._columns is not None:
            X = pd.DataFrame(X, columns=self._columns, copy=False)
        beside = self._beside
        for j, mean, (name, levels) in zip(
            beside.positions, beside.means, self.covariates.items(), strict=True
        ):
            typical = levels[0] if levels else mean
            X.insert(j, name, typical if covariates is None else covariates[name].to_numpy())
        for step in self._steps:
            X = step.transform(X)
        return X

    def after_band_steps(self, spectra: Floats) -> Floats:
        """The measured bands that are left after any first steps that drop or resample bands."""
        spectra = self._with_gaps(spectra)
        for step in band_steps(self._steps):
            spectra = step._at_new_bands(spectra)
        return filled(spectra)[0]

    def _with_gaps(self, features: Floats) -> Floats:
        """The features, with NaN in the bands that were NaN in training."""
        if self._present is None:
            return features
        X = np.full((len(features), len(self._present) * self.n_blocks), np.nan, features.dtype)
        X[:, np.tile(self._present, self.n_blocks)] = features
        return X

    def _values(self, X: Any) -> Floats:
        if self.classes is not None:
            return self._classify(X, self.classes)
        parts = self.final.predict(X, return_std=True) if self._has_std else [self.final.predict(X)]
        columns = [np.asarray(part, np.float64).reshape(X.shape[0], -1) for part in parts]
        return np.stack(np.broadcast_arrays(*columns), axis=2).reshape(X.shape[0], -1)

    def _classify(self, X: Any, classes: NDArray[Any]) -> Floats:
        chances = self.final.predict_proba(X) if hasattr(self.final, "predict_proba") else None
        if isinstance(self.final, LpMKLClassifier) and chances is not None:
            position = chances.argmax(axis=1)  # Its largest is always the predicted class.
        else:
            order = np.argsort(classes)
            position = order[np.searchsorted(classes[order], np.ravel(self.final.predict(X)))]
        if chances is None:
            return position[:, None].astype(np.float64)
        columns = [position, np.asarray(chances)[np.arange(len(position)), position]]
        return np.column_stack([*columns, chances] if self.probabilities else columns)


def note_negative(counts: Mapping[str, int], total: str) -> None:
    """Report the result of :meth:`Predictor.count_negative`, out of a total such as "9 pixels"."""
    if counts:
        each = listed(f"{name} for {count:,} of {total}" for name, count in counts.items())
        note(
            f"Predicted negative, although never negative in training: {each}. If a trait cannot "
            "be negative, fit the model again with `bounds`."
        )


def _far_outside(values: Floats, low: Floats, high: Floats) -> Bools:
    rounding = 1e-9 * np.abs(high)  # A constant trait has no range.
    margin = np.maximum(_RANGE_MARGIN * (high - low), rounding)
    return np.sum((values < low - margin) | (values > high + margin), axis=1) > 0


def _is_fed_by(step: Any, bands: Bands) -> bool:
    """Whether a step is a resampler whose input bands are all among these."""
    held = _at(bands.wavelengths, bands.good)
    resamples = isinstance(step, SpectralResampler)
    return resamples and all(np.abs(held - centre).min() <= SAME for centre in step.wavelengths_)


def _at(values: Any, kept: Bools) -> Any:
    return None if values is None else values[kept]


def _array(values: Any, dtype: type) -> Any:
    return None if values is None else np.asarray(values, dtype)
