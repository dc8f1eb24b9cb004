"""One interface to any fitted estimator or pipeline: what it takes, and what it predicts."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import wraps
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skhsi._apply.folding import can_fold, folded_estimator, folded_novelty
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._persistence import load
from skhsi._spectral.resampling import SAME, Reconstruction
from skhsi._spectral.summary import filled
from skhsi._spectral.units import NM, unit_of
from skhsi._spectral_model import (
    BAND_STEPS,
    ModelRecord,
    axis_in,
    band_steps,
    declared_spatial,
    gives_sets,
    has_class_novelty,
    takes_float32,
    unwrap,
)
from skhsi._training_record import training_spectra
from skhsi._utils.log import listed, note
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Bands
from skhsi.io._bands import positive_scale
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler

#: The name of a class's probability is this, followed by the class's name.
PROBABILITY = "probability_"
#: Likewise for whether a class is in the set of classes.
IN_SET = "in_set_"
# A value is unlike the training set if it lies outside their range by this share of the range.
_RANGE_MARGIN = 0.1


class Prediction(NamedTuple):
    """What a model says about some spectra.

    Attributes
    ----------
    values : ndarray of shape (n, n_columns)
        The columns are those of :meth:`Predictor.names`. A class is its position in ``classes``.
    unlike : ndarray of bool of shape (n,), or None
        Which spectra are unlike the training set, if the model can tell.
    """

    values: Floats
    unlike: Bools | None


def _with_callers_config(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def configured(self: "Predictor", *args: Any) -> Any:
        with config_context(**self._config):
            return method(self, *args)

    return configured


class Predictor:
    """A fitted model, ready to be applied to a table or an image.

    Parameters
    ----------
    model : estimator or path
    spatial, target_names, model_scale, probabilities, sets : optional
        As in :func:`skhsi.predict_image`.

    Attributes
    ----------
    model, final : estimator
        The whole model, and its last step.
    files : list of Path
        The model's file, if it came from one. No output may replace it.
    description : str
        The class name of each step.
    record : ModelRecord
        What the model knows about its input and its training set.
    n_bands : int or None
    spatial : LocalMeans or None
    classes : ndarray or None
        None for a regressor.
    ignores_scale : bool
        Whether the model divides each spectrum by its own size before learning from it.
    walker : RandomWalker or None
        If there is one, a prediction holds only its input, until :meth:`smoothed` has been applied.
    dtype : type
        The precision in which to read a scene.
    """

    def __init__(
        self,
        model: Any,
        *,
        spatial: Any = None,
        target_names: Sequence[str] | None = None,
        model_scale: float | None = None,
        probabilities: bool = False,
        sets: float | None = None,
    ) -> None:
        self.files = [Path(model)] if isinstance(model, str | os.PathLike) else []
        self.model = model = load(model) if self.files else model
        if not hasattr(model, "predict"):
            raise TypeError(f"A model needs a predict method; got {type(model).__name__}.")
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
        parts, record = unwrap(model), ModelRecord.of(model)
        self._steps, self.final, self.description = parts.steps, parts.final, parts.description
        self.gives_std = parts.gives_std
        # scikit-learn's configuration belongs to one thread, so it must be carried to any worker.
        self._config = get_config()
        self.dtype = np.float32 if takes_float32(parts.first) else np.float64
        nonlinear = dropwhile(lambda s: isinstance(s, BAND_STEPS | SavitzkyGolay), parts.steps)
        self.ignores_scale = isinstance(next(nonlinear, None), SNV | ContinuumRemoval)

        self.spatial = spatial or declared_spatial(getattr(model, "best_estimator_", model))
        self.n_blocks = 1 if self.spatial is None else self.spatial.n_blocks
        self.halo = 0 if self.spatial is None else self.spatial.halo
        self.n_bands: Any = None
        if record.n_features:
            if record.n_features % self.n_blocks:
                raise ValueError(
                    f"The model takes {record.n_features} features, which {self.spatial} cannot "
                    "give."
                )
            self.n_bands = record.n_features // self.n_blocks - len(record.covariate_names)

        # A plain estimator that was fitted on a data frame has only its column names to go by.
        if record.band_columns and not hasattr(parts.entry, "wavelengths_"):
            wavelengths, unit = axis_in(record.band_columns[: self.n_bands]) or (None, NM)
            record = replace(record, wavelengths=wavelengths, unit=unit)
        if target_names is not None:
            record = replace(record, target_names=target_names)
        if model_scale is not None:
            record = replace(record, reflectance_scale=positive_scale(model_scale, "model_scale"))
        self.record = record
        # The bands that were not NaN throughout training, once :meth:`for_bands` drops the others.
        self._measured_bands: Bools | None = None
        self._folded_novelty: Callable[[Floats], Bools] | None = None

        self.classes = getattr(self.final, "classes_", None)
        if isinstance(self.classes, list):
            raise ValueError("A classifier with several outputs cannot be mapped.")
        self.gives_probabilities = self.classes is not None and hasattr(self.final, "predict_proba")
        if probabilities and not self.gives_probabilities:
            raise ValueError(
                f"`probabilities=True` needs a classifier that gives them; got {self.description}."
            )
        self.probabilities, self.sets, self.walker = probabilities, sets, record.walker
        if sets is not None:
            self._check_sets(sets)

    def _check_sets(self, coverage: float) -> None:
        if isinstance(coverage, bool) or not 0 < coverage < 1:
            raise ValueError(
                f"`sets` is a coverage between 0 and 1, such as 0.9; got {coverage!r}."
            )
        if not gives_sets(self.final):
            raise ValueError(
                "`sets` needs an LpMKLClassifier with probabilities, fitted by this version of "
                f"skhsi; got {self.description}."
            )
        if self.walker is not None:
            raise ValueError(
                "This model smooths its maps, and the coverage of `sets` is not known after that. "
                "Fit a model without spatial features."
            )

    @property
    def covariates(self) -> dict[str, list[str] | None]:
        """The columns that the model takes beside the spectrum, each with its categories if any."""
        return self.record.covariate_levels

    @property
    def marks_unlike(self) -> bool:
        """Whether the model can tell which spectra are unlike its training set."""
        return self.record.summary is not None or hasattr(self.final, "novelty_score")

    @property
    def training_spectra(self) -> Floats | None:
        """The training spectra at the model's bands, if its only step keeps them as its support."""
        if self._steps or self.record.summary is None:
            return None
        return training_spectra(self.final, self.record.summary)

    def for_bands(self, bands: Bands) -> Self:
        """A predictor that asks a source with these bands only for what the model really uses.

        It skips any first steps that drop bands, or that resample from bands which the source
        lacks. The source is then matched to the output of those steps, so it needs no band that
        they drop, and is not blurred twice. It also skips the bands that were NaN in training.
        """
        predictor = self
        while (
            bands.wavelengths is not None
            and self.spatial is None
            and band_steps(predictor._steps)
            and not _resamples_from(predictor._steps[0], bands)
        ):
            predictor = predictor._without_first_step()
        return predictor._without_unmeasured_bands()

    def _without_first_step(self) -> Self:
        step, rest = self._steps[0], copy(self)
        rest._steps = self._steps[1:]
        following = ModelRecord.of([*rest._steps, self.final][0])
        if isinstance(step, SpectralResampler):
            wavelengths, fwhm = step.target_, step.fwhm_
        else:
            wavelengths, fwhm = step.wavelengths_[step.kept_], _at(self.record.fwhm, step.kept_)
        rest.n_bands = len(wavelengths)
        rest.record = replace(
            self.record,
            band_columns=following.band_columns,
            wavelengths=wavelengths,
            fwhm=fwhm,
            unit=unit_of(step),
            summary=getattr(step, "output_summary_", None) or following.summary,
            # These two describe spectra at the bands before the step.
            source_means=None,
            scene_summary=None,
        )
        return rest

    def _without_unmeasured_bands(self) -> Self:
        record, summary = self.record, self.record.summary
        if summary is None or summary.measured.all():
            return self
        rest, measured = copy(self), summary.measured[: self.n_bands]
        mask = np.ones(len(measured), bool) if record.band_mask is None else record.band_mask.copy()
        mask[mask] = measured
        rest._measured_bands, rest.n_bands = measured, int(measured.sum())
        rest.record = replace(
            record,
            summary=replace(summary, measured=np.ones(len(summary.mean), dtype=bool)),
            wavelengths=_at(record.wavelengths, measured),
            fwhm=_at(record.fwhm, measured),
            band_mask=mask,
        )
        return rest

    def folded(self, reconstruction: Reconstruction, weights: Any) -> Self | None:
        """A predictor with the same answers that takes coarse spectra, or None if there is none.

        This one takes the ``reconstruction`` of those spectra, and tests their interpolation by
        the ``weights``. Both are linear, so they fold into the matrices of skhsi's default views.
        """
        has_other_input = self.spatial is not None or bool(self.covariates)
        if self._steps or has_other_input or self._measured_bands is not None:
            return None
        if self.record.summary is None or not can_fold(self.final):
            return None
        rest = copy(self)
        rest.final = folded_estimator(self.final, reconstruction)
        rest.record = replace(self.record, band_columns=None)
        rest._folded_novelty = folded_novelty(
            self.final, self.record.summary, reconstruction, weights
        )
        return rest

    def n_columns(self, n_bands: int) -> int:
        """The number of values in a prediction. This finds out by predicting for one spectrum."""
        summary = self.record.summary
        trial = np.ones((1, n_bands)) if summary is None else summary.mean[None, : self.n_bands]
        return self._values(self.transform(np.tile(trial, self.n_blocks))).shape[1]

    def names(self, n_columns: int) -> list[str]:
        """The name of each column of a prediction.

        For traits those are such as N and N_std. For classes they are class and confidence, and
        then, if they were asked for, each class's probability and whether it is in the set.
        """
        if self.classes is not None:
            kinds = [PROBABILITY] * self.probabilities + [IN_SET] * (self.sets is not None)
            per_class = [f"{kind}{name}" for kind in kinds for name in self.class_labels]
            return ["class", "confidence", *per_class][:n_columns]
        endings = ["", "_std"] if self.gives_std else [""]
        n_traits, traits = n_columns // len(endings), self.record.target_names
        if traits is None:
            traits = ["y"] if n_traits == 1 else [f"y{number + 1}" for number in range(n_traits)]
        traits = [traits] if isinstance(traits, str) else list(traits)
        if len(traits) != n_traits:
            raise ValueError(f"The model predicts {n_traits} targets, but {len(traits)} are named.")
        names = [f"{trait}{ending}" for trait in traits for ending in endings]
        if len(set(names)) < len(names):
            raise ValueError(
                f"Two of the outputs {', '.join(names)} have the same name. Give the traits other "
                "names with `target_names`."
            )
        return names

    def trait_names(self, n_columns: int) -> list[str]:
        """The :meth:`names` without those of the standard deviations."""
        return self.names(n_columns)[self.trait_columns]

    @property
    def trait_columns(self) -> slice:
        """The columns of a prediction that hold the traits themselves."""
        return slice(None, None, 2 if self.gives_std else 1)

    @property
    def class_labels(self) -> NDArray[Any]:
        """Each of the ``classes`` by its name if it has one, and otherwise as it is."""
        assert self.classes is not None
        names = self.record.class_names
        return np.array([names.get(c, c) for c in self.classes.tolist()], dtype=object)

    def count_negative(self, values: Floats) -> Counter[str]:
        """For each trait that was never negative in training, count its negative predictions."""
        if self.record.target_range is None:
            return Counter()
        never_negative = self.record.target_range[0] >= 0
        counts = np.sum(values[:, self.trait_columns] < 0, axis=0) * never_negative
        pairs = zip(self.trait_names(values.shape[1]), counts.tolist(), strict=True)
        return Counter({trait: count for trait, count in pairs if count})

    @_with_callers_config
    def __call__(
        self,
        features: Floats,
        observed: Floats,
        added_variance: Floats | None = None,
        covariates: pd.DataFrame | None = None,
    ) -> Prediction:
        """Predict from ``features``, and test whether the ``observed`` spectra are unusual.

        The two differ if the features include local means, or detail that was restored from the
        training set. ``added_variance`` is added to the variance of each trait.
        """
        record, X = self.record, self.transform(features, covariates)
        unlike = self._unlike_spectra(X, features, observed)
        if self.walker is not None:
            inputs = [self.final.predict_proba(X), self.walker._guide(observed)]
            return Prediction(np.hstack(inputs), unlike)
        values = self._values(X)
        if unlike is not None and record.target_range is not None:
            unlike |= _far_outside(values[:, self.trait_columns], *record.target_range)
        if unlike is not None and covariates is not None and record.covariate_range is not None:
            numeric = [name for name, levels in self.covariates.items() if levels is None]
            unlike |= _far_outside(covariates[numeric].to_numpy(float), *record.covariate_range)
        if added_variance is not None:
            values[:, 1::2] = np.sqrt(values[:, 1::2] ** 2 + added_variance)
        return Prediction(values, unlike)

    def _unlike_spectra(self, X: Any, features: Floats, observed: Floats) -> Bools | None:
        if self._folded_novelty is not None:
            return self._folded_novelty(observed)
        knows_classes = has_class_novelty(self.final)
        if self._uses_own_novelty_score or (knows_classes and not self._steps):
            return self.final.novelty_score(X) > 1
        if self.record.summary is None:
            return None
        unlike = self.record.summary.is_unlike(self._for_summary(features, observed))
        if knows_classes:  # It sees only what the earlier steps have kept.
            unlike |= self.final.novelty_score(X) > 1
        return unlike

    @property
    def n_walker_inputs(self) -> int:
        """The number of values in a prediction that has yet to be smoothed."""
        return len(self.class_labels) + len(self.walker.components_)

    def smoothed(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """Turn an image of the walker's inputs into one of predictions. NaN is no data."""
        probabilities = self.walker._smooth(*np.split(inputs, [len(self.class_labels)], axis=2))
        confidence = probabilities.max(axis=2)
        position = np.where(np.isnan(confidence), np.nan, probabilities.argmax(axis=2))
        layers = [position.astype(np.float32), confidence]
        return np.dstack([*layers, probabilities] if self.probabilities else layers)

    def is_shifted(self, features: Floats, observed: Floats) -> bool:
        """Whether a batch differs as a whole from the training set."""
        if self._uses_own_novelty_score:
            last = ModelRecord.of(self.final)
            if last.summary is None:
                return False
            spectra = last.covariates.spectra(np.asarray(self.transform(features))).astype(float)
            return last.summary.is_shifted(spectra, training_spectra(self.final, last.summary))
        record = self.record
        return record.summary is not None and record.summary.is_shifted(
            self._for_summary(features, observed),
            self.training_spectra,
            record.source_means,
            record.scene_summary,
        )

    def _for_summary(self, features: Floats, observed: Floats) -> Floats:
        """The observed spectra, unless the summary describes the spatial features too."""
        summary = self.record.summary
        return features if summary and summary.n_bands > observed.shape[1] else observed

    @property
    def _uses_own_novelty_score(self) -> bool:
        """Whether the last step, and not the summary of the raw spectra, says what is unusual.

        If the model ignores brightness, a brighter spectrum is not unusual to it.
        """
        summary_is_unsuitable = self.ignores_scale or self.record.summary is None
        return summary_is_unsuitable and hasattr(self.final, "novelty_score")

    @_with_callers_config
    def added_variance(self, spectra: Floats, errors: Floats) -> Floats | None:
        """How much these errors in the spectra add to each trait's variance.

        By the law of total variance, that is the mean squared change in the prediction plus the
        mean change in the model's own variance. It is None if the model gives no variance.
        """
        if self.classes is not None or not self.gives_std:
            return None
        before, after = (
            self._values(self.transform(np.tile(X, self.n_blocks)))
            for X in (spectra, spectra + errors)
        )
        squared_change = (after[:, ::2] - before[:, ::2]) ** 2
        change_in_variance = after[:, 1::2] ** 2 - before[:, 1::2] ** 2
        return np.maximum(np.mean(squared_change + change_in_variance, axis=0), 0)

    def transform(self, features: Floats, covariates: pd.DataFrame | None = None) -> Any:
        """The input of the last step. Without ``covariates``, each gets a typical value."""
        X: Any = self._with_unmeasured_bands(features)
        if self.record.band_columns is not None:
            X = pd.DataFrame(X, columns=self.record.band_columns, copy=False)
        coding = self.record.covariates
        for position, mean, (name, levels) in zip(
            coding.positions, coding.means, self.covariates.items(), strict=True
        ):
            typical = levels[0] if levels else mean
            X.insert(position, name, typical if covariates is None else covariates[name].to_numpy())
        for step in self._steps:
            X = step.transform(X)
        return X

    def after_band_steps(self, spectra: Floats) -> Floats:
        """The spectra after any first steps that drop or resample bands, without empty bands."""
        spectra = self._with_unmeasured_bands(spectra)
        for step in band_steps(self._steps):
            spectra = step._at_new_bands(spectra)
        return filled(spectra)[0]

    def _with_unmeasured_bands(self, features: Floats) -> Floats:
        """Put back the bands that were NaN in training, as NaN."""
        if self._measured_bands is None:
            return features
        measured = np.tile(self._measured_bands, self.n_blocks)
        X = np.full((len(features), len(measured)), np.nan, features.dtype)
        X[:, measured] = features
        return X

    def _values(self, X: Any) -> Floats:
        if self.classes is not None:
            return self._class_values(X, self.classes)
        n_rows, predict = X.shape[0], self.final.predict
        parts = predict(X, return_std=True) if self.gives_std else [predict(X)]
        tables = [np.asarray(part, np.float64).reshape(n_rows, -1) for part in parts]
        # Interleave them, so that each trait is followed by its standard deviation.
        return np.stack(np.broadcast_arrays(*tables), axis=2).reshape(n_rows, -1)

    def _class_values(self, X: Any, classes: NDArray[Any]) -> Floats:
        probabilities = self.final.predict_proba(X) if self.gives_probabilities else None
        if isinstance(self.final, LpMKLClassifier) and probabilities is not None:
            # This saves a second pass. Others, such as SVC, may not predict their likeliest class.
            position = probabilities.argmax(axis=1)
        else:
            order = np.argsort(classes)
            position = order[np.searchsorted(classes[order], np.ravel(self.final.predict(X)))]
        if probabilities is None:
            return position[:, None].astype(np.float64)
        columns = [position, np.asarray(probabilities)[np.arange(len(position)), position]]
        if self.probabilities:
            columns.append(probabilities)
        if self.sets is not None:
            columns.append(self.final.predict_set(X, self.sets))
        return np.column_stack(columns)


def note_negative(counts: Mapping[str, int], total: str) -> None:
    """Report the result of :meth:`Predictor.count_negative`, out of a total such as "9 pixels"."""
    if counts:
        each = listed(f"{name} for {count:,} of {total}" for name, count in counts.items())
        note(
            f"Predicted negative, although never negative in training: {each}. If a trait cannot "
            "be negative, fit the model again with `bounds`."
        )


def checksum(path: Path) -> str:
    """A file's SHA-256, which distinguishes a model from a later one of the same name."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _far_outside(values: Floats, low: Floats, high: Floats) -> Bools:
    """Which rows have a value that lies well outside its column's range."""
    rounding = 1e-9 * np.abs(high)  # A constant trait has a range of zero.
    margin = np.maximum(_RANGE_MARGIN * (high - low), rounding)
    return np.sum((values < low - margin) | (values > high + margin), axis=1) > 0


def _resamples_from(step: Any, bands: Bands) -> bool:
    """Whether a step is a resampler whose input bands are all among these good bands."""
    if not isinstance(step, SpectralResampler):
        return False
    available = _at(bands.wavelengths, bands.good)
    return all(np.abs(available - centre).min() <= SAME for centre in step.wavelengths_)


def _at(values: Any, kept: Bools) -> Any:
    return None if values is None else values[kept]
