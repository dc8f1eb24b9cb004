"""One face for any fitted estimator or pipeline: what it expects, and all that it can predict."""

import inspect
from collections.abc import Sequence
from copy import copy
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skhsi._apply import traces
from skhsi._apply.scale import Levels
from skhsi._estimators.mkl.classifier import LpMKLClassifier
from skhsi._estimators.spectral_model import declared_spatial, wavelengths_in
from skhsi._estimators.wrappers import unwrap
from skhsi._spectral.band_weights import SAME
from skhsi._spectral.wavelengths import nanometres_per_unit
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Bands
from skhsi.resampling import SpectralResampler


class Prediction(NamedTuple):
    """``values`` has a column for each of the predictor's names; a class is its position."""

    values: Floats
    unlike: Bools | None


class Predictor:
    """What a fitted model tells about itself. Anything that it does not tell is None.

    Attributes
    ----------
    final : estimator
        The last step.
    description : str
        The class of each step.
    training_places : dict
    n_bands : int
    wavelengths, fwhm : ndarray of shape (n_bands,)
    band_mask : ndarray of bool
    reflectance_scale : float
    training : Novelty
        The distribution of the training spectra.
    levels : Levels
    spatial : LocalMeans
    classes : ndarray
    class_names, class_colours : dict
    """

    def __init__(
        self, model: Any, spatial: Any = None, target_names: Sequence[str] | None = None
    ) -> None:
        if not hasattr(model, "predict"):
            raise TypeError(f"A model needs a predict method; got {type(model).__name__}.")
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
        self._steps, self.final, known = unwrap(model)
        first = [*self._steps, self.final][0]
        self.description = ", ".join(type(step).__name__ for step in [*self._steps, self.final])
        self.training_places = getattr(known, "training_places_", None)
        self._columns = getattr(first, "feature_names_in_", None)
        self.spatial = spatial or declared_spatial(getattr(model, "best_estimator_", model))
        self.n_blocks = 1 if self.spatial is None else self.spatial.n_blocks
        self.halo = 0 if self.spatial is None else self.spatial.halo
        n_features = getattr(known or first, "n_features_in_", None)
        if n_features and n_features % self.n_blocks:
            raise ValueError(
                f"The model takes {n_features} features, which {self.spatial} cannot give."
            )
        self.n_bands = n_features and n_features // self.n_blocks
        if known:
            self.wavelengths = known.wavelengths_
        elif self._columns is not None and not hasattr(first, "wavelengths_"):
            self.wavelengths = wavelengths_in(list(self._columns[: self.n_bands]))
        else:
            self.wavelengths = getattr(first, "wavelengths_", None)
        self.fwhm = _array(getattr(known, "fwhm", None), float)
        self.band_mask = _array(getattr(known, "band_mask", None), bool)
        self.reflectance_scale = getattr(known, "reflectance_scale", None)
        self.class_names = dict(getattr(known, "class_names", None) or {})
        self.class_colours = dict(getattr(known, "class_colours", None) or {})
        self.training = traces.remembered(known or first, self.n_bands)
        self.levels: Levels | None = traces.training_levels(self.training, first, self.n_bands)
        if self.levels is None and self.spatial is None:
            self.levels = traces.inner_levels([*self._steps, self.final])
        self.ignores_scale = traces.ignores_scale([*self._steps, self.final])
        self.classes = getattr(self.final, "classes_", None)
        if isinstance(self.classes, list):
            raise ValueError("A classifier with several outputs cannot be mapped.")
        named = getattr(known, "target_names_", getattr(self.final, "target_names_", None))
        self.target_names = named if target_names is None else target_names
        last = unwrap(self.final)[1]
        self._has_std = "return_std" in inspect.signature(last.predict).parameters
        self.marks_unlike = self.training is not None or hasattr(self.final, "novelty_score")

    def for_bands(self, bands: Bands) -> Self:
        """For another instrument, the model past the steps that resample or drop bands.

        It then needs only the bands that those steps leave, and they are not blurred twice.
        """
        skipped = list(takewhile(traces.changes_bands, self._steps))
        if not skipped or self.training is not None or self.spatial or bands.wavelengths is None:
            return self
        held, centres = bands.wavelengths[bands.good], skipped[0].wavelengths_
        if all(np.abs(held - centre).min() <= SAME for centre in centres):
            return self
        rest = copy(self)
        for step in skipped:
            if isinstance(step, SpectralResampler):
                unit = nanometres_per_unit(_array(step.target, float))
                widths = np.full(len(step.target_), unit)
                centres = step.target_
                rest.fwhm = None if step.fwhm is None else widths * _array(step.fwhm, float)
            else:
                centres = centres[step.kept_]
                rest.fwhm = None if rest.fwhm is None else rest.fwhm[step.kept_]
        rest.wavelengths, rest.n_bands = centres, len(centres)
        rest._steps = self._steps[len(skipped) :]
        first = [*rest._steps, self.final][0]
        rest._columns = getattr(first, "feature_names_in_", None)
        rest.training = traces.remembered(first, rest.n_bands)
        rest.marks_unlike |= rest.training is not None
        return rest

    def names(self, n_columns: int) -> list[str]:
        """The name of each column of a prediction's values."""
        if self.classes is not None:
            return ["class", "confidence"][:n_columns]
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
                "target_names (--target)."
            )
        return names

    def __call__(self, features: Floats, observed: Floats) -> Prediction:
        """Predict from ``features``, and judge the ``observed`` spectra that they came from."""
        unlike = None if self.training is None else self.training.score(observed) > 1
        X = self.transform(features)
        if unlike is None and self.marks_unlike:
            unlike = self.final.novelty_score(X) > 1
        if self.classes is not None:
            return Prediction(self._classify(X, self.classes), unlike)
        parts = self.final.predict(X, return_std=True) if self._has_std else [self.final.predict(X)]
        columns = [np.asarray(part, np.float64).reshape(len(features), -1) for part in parts]
        values = np.stack(np.broadcast_arrays(*columns), axis=2)
        return Prediction(values.reshape(len(features), -1), unlike)

    def transform(self, features: Floats) -> Any:
        """The features as the last estimator takes them."""
        X = self._named(features)
        for step in self._steps:
            X = step.transform(X)
        return X

    def derivative_ratio(self, spectra: Floats) -> float | None:
        """The size of their derivatives over those in training, if the model kept only those."""
        if self.levels or self.spatial:
            return None
        return traces.derivative_ratio([*self._steps, self.final], self._named(spectra))

    def _named(self, features: Floats) -> Any:
        if self._columns is None:
            return features
        return pd.DataFrame(features, columns=self._columns, copy=False)

    def _classify(self, X: Any, classes: NDArray[Any]) -> Floats:
        if isinstance(self.final, LpMKLClassifier) and self.final.probability:
            chances = self.final.predict_proba(X)  # Its largest is always the predicted class.
            return np.column_stack([chances.argmax(axis=1), chances.max(axis=1)])
        order = np.argsort(classes)
        position = order[np.searchsorted(classes[order], np.ravel(self.final.predict(X)))]
        if not hasattr(self.final, "predict_proba"):
            return position[:, None].astype(np.float64)
        chance = np.asarray(self.final.predict_proba(X))[np.arange(len(position)), position]
        return np.column_stack([position, chance])


def _array(values: Any, dtype: type) -> Any:
    return None if values is None else np.asarray(values, dtype)
