"""A training set, and the default model for it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._estimators.mkl.classifier import LpMKLClassifier
from skhsi._estimators.spectral_model import SpectralModel
from skhsi._spectral.units import in_unit
from skhsi._utils.typing import Floats, Ints
from skhsi.io import Bands
from skhsi.io._rasters.raster import Grid


@dataclass(frozen=True)
class TrainingSet:
    """Spectra and their targets, ready to fit or to evaluate.

    Attributes
    ----------
    X : ndarray of shape (n, n_features)
        The good ones of ``bands``, once for each spatial block.
    y : DataFrame of traits, or ndarray of classes
    bands : Bands
    files : list of Path
        What it was read from.
    groups : ndarray of shape (n,) or None
        Equal for samples that must be held out together.
    grouped_by : str or None
        What a group is, such as "plot". None for a label image, whose groups are its fields and
        which is evaluated by blocks.
    ids : ndarray of shape (n,) or None
        The identifier of each sample or of its plot.
    coordinates : ndarray of shape (n, 2) or None
        For a scene, the row and column of each pixel, or of one pixel of each plot.
    grid : Grid or None
        The scene's.
    outlines : ndarray of shape (n,) or None
        The shape of each sample's plot, as WKT in the scene's CRS.
    """

    X: Floats
    y: Any
    bands: Bands
    files: list[Path] = field(default_factory=list)
    groups: Ints | None = None
    grouped_by: str | None = None
    ids: Any = None
    coordinates: Ints | None = None
    grid: Grid | None = None
    spatial: Any = None
    outlines: Any = None
    class_names: dict[Any, str] = field(default_factory=dict)
    class_colours: dict[Any, tuple[int, ...]] = field(default_factory=dict)

    @property
    def has_traits(self) -> bool:
        return isinstance(self.y, pd.DataFrame)

    def take(self, rows: Ints) -> "TrainingSet":
        """The samples at these positions."""
        y = self.y.iloc[rows].reset_index(drop=True) if self.has_traits else self.y[rows]
        names = ("X", "groups", "ids", "coordinates", "outlines")
        parts = {name: own[rows] for name in names if (own := getattr(self, name)) is not None}
        return replace(self, y=y, **parts)

    def fit(
        self, estimator: Any = None, *, random_state: int = 0, verbose: bool = False
    ) -> SpectralModel:
        """Fit a model that remembers its bands, its scale and the places it was trained on.

        By default it is a ``MultitaskGPRegressor`` or an ``LpMKLClassifier``, with this
        ``random_state`` and ``verbose``. An estimator whose ``fit`` takes ``groups`` is given them.
        With one trait, the model predicts a vector.
        """
        settings: dict[str, Any] = {"random_state": random_state, "verbose": verbose}
        if estimator is None and self.has_traits:
            estimator = MultitaskGPRegressor(**settings)
        elif estimator is None:
            estimator = LpMKLClassifier(spatial=self.spatial, **settings)
        bands, good = self.bands, self.bands.good
        model = SpectralModel(
            estimator,
            wavelengths=None
            if bands.wavelengths is None
            else in_unit(bands.wavelengths[good], bands.unit),
            unit=bands.unit,
            fwhm=None if bands.fwhm is None else bands.fwhm[good],
            reflectance_scale=bands.reflectance_scale,
            band_mask=good if bands.wavelengths is None else None,
            spatial=self.spatial,
            class_names=self.class_names or None,
            class_colours=self.class_colours or None,
        )
        y = self.y.iloc[:, 0] if self.has_traits and self.y.shape[1] == 1 else self.y
        grouped = self.groups is not None and has_fit_parameter(estimator, "groups")
        model.fit(self.X, y, **({"groups": self.groups} if grouped else {}))
        if self.grid and self.grid.is_placed and self.coordinates is not None:
            rows, columns = self.coordinates.T + 0.5
            places = np.column_stack(self.grid.transform @ (columns, rows))
            plots = [] if self.outlines is None else list(dict.fromkeys(self.outlines))
            model.training_places_ = {"crs": self.grid.crs.to_wkt(), "xy": places, "plots": plots}
        return model
