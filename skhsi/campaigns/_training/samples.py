"""A training set, and the default model for it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.suspects import Suspect, SuspectWarning, warn_of_gross
from skhsi._spectral.units import in_unit
from skhsi._spectral_model import SpectralModel, unwrap
from skhsi._training_record import Labels, sample_record, support_labels
from skhsi._utils.log import listed
from skhsi._utils.text import spelled_as
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import label_text
from skhsi._views.covariates import Covariates
from skhsi.campaigns._training.suspects import suspect_table
from skhsi.io import Bands
from skhsi.io._rasters.raster import Grid

_BY_SAMPLE = ["X", "y", "groups", "ids", "coordinates", "outlines"]
_BY_SAMPLE += ["covariates", "sources", "places", "digests", "centres", "weights"]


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
        For a scene, the row and column in ``grid`` of each pixel, or of one pixel of each plot.
    grid : Grid or None
        The scene's. Of several tiles, the first one's, widened to hold them all.
    centres : ndarray of shape (n, 2) or None
        Those pixels' centres, which for tiles on other grids lie anywhere in a row and column.
    weights : ndarray of shape (n,) or None
        Where classes were sampled, how many labelled samples each one stands for in a score.
    scene_sample : ndarray of shape (m, n_good_bands) or None
        Spectra from all over the scene, labelled or not.
    outlines : ndarray of shape (n,) or None
        The shape of each sample's plot, as WKT in the scene's CRS.
    covariates : DataFrame or None
        Numbers and categories that the model takes beside the spectra.
    sources : ndarray of shape (n,) or None
        Of several tables, the one that each sample is from.
    places : ndarray of shape (n,) or None
        Where each sample is in its table, as in "line 7", or among several tiles.
    digests : ndarray of shape (n,) or None
        For each sample of a table, a list of numbers by which its scans are known again.
    class_column : str or None
        The name of the column of a table that held the classes.
    notes : tuple of str
        What was decided or left out in gathering the samples.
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
    covariates: pd.DataFrame | None = None
    sources: Any = None
    places: Any = None
    digests: Any = None
    class_column: str | None = None
    centres: Floats | None = None
    weights: Floats | None = None
    scene_sample: Floats | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_traits(self) -> bool:
        return isinstance(self.y, pd.DataFrame)

    @property
    def features(self) -> Any:
        """What a model takes: ``X``, or a data frame of it and the covariates."""
        if self.covariates is None:
            return self.X
        numbers = [] if (axis := self._axis) is None else list(map(label_text, axis))
        if len(set(numbers)) < self.X.shape[1]:
            numbers = [f"band_{band + 1}" for band in range(self.X.shape[1])]
        categories = dict.fromkeys(self.covariates.select_dtypes(object), "category")
        frame = pd.concat(
            [pd.DataFrame(self.X, columns=numbers), self.covariates.astype(categories)], axis=1
        )
        if Covariates.of(frame[:1]).positions != list(range(len(numbers), frame.shape[1])):
            raise ValueError(
                f"The covariates {listed(self.covariates)} cannot be told from the bands by their "
                "names. Rename any that is named like a band."
            )
        return frame

    @property
    def names(self) -> pd.DataFrame:
        """Each sample's ``id``, or else its place, and any ``source`` and ``place``."""
        places = self.places
        if places is None and self.coordinates is not None:
            places = [f"row {row}, column {column}" for row, column in self.coordinates.tolist()]
        elif places is None:
            places = [f"row {row}" for row in range(len(self.X))]
        ids = places if self.ids is None else np.where(pd.isna(self.ids), places, self.ids)
        columns = {"id": ids, "source": self.sources, "place": places}
        if self.sources is None:
            del columns["source"]
        if np.array_equal(ids, places):
            del columns["place"]
        return pd.DataFrame(columns, dtype=object)

    def take(self, rows: Ints) -> "TrainingSet":
        """The samples at these positions."""
        parts = {
            name: own.iloc[rows].reset_index(drop=True) if hasattr(own, "iloc") else own[rows]
            for name in _BY_SAMPLE
            if (own := getattr(self, name)) is not None
        }
        return replace(self, **parts)

    def fit(
        self,
        estimator: Any = None,
        *,
        bounds: Any = None,
        outliers: str = "robust",
        random_state: int = 0,
        verbose: bool = False,
    ) -> SpectralModel:
        """Fit a model that remembers its bands, its scale and the places it was trained on.

        By default it is a ``MultitaskGPRegressor`` or an ``LpMKLClassifier``, with this
        ``bounds``, ``outliers``, ``random_state`` and ``verbose``. An estimator whose ``fit`` takes
        ``groups`` is given them. With one trait, the model predicts a vector.
        """
        if estimator is not None and outliers != "robust":
            raise ValueError("`outliers` applies only to the default models. Set it on your own.")
        settings: dict[str, Any] = {
            "outliers": outliers,
            "random_state": random_state,
            "verbose": verbose,
        }
        if estimator is None and self.has_traits:
            if isinstance(bounds, Mapping):
                bounds = {spelled_as(key, self.y): pair for key, pair in bounds.items()}
            estimator = MultitaskGPRegressor(bounds=bounds, **settings)
        elif bounds is not None:
            raise ValueError("`bounds` applies only to traits, with the default regressor.")
        elif estimator is None:
            estimator = LpMKLClassifier(spatial=self.spatial, **settings)
        bands, good = self.bands, self.bands.good
        model = SpectralModel(
            estimator,
            wavelengths=self._axis,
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
        with warnings.catch_warnings():
            if hasattr(unwrap(estimator)[1], "suspects"):  # Its own warning can only count rows.
                warnings.simplefilter("ignore", SuspectWarning)
            model.fit(self.features, y, **({"groups": self.groups} if grouped else {}))
        if getattr(unwrap(model)[1], "outliers", None) != "keep":
            warn_of_gross(self._suspects(model), self._name_of)
        if self.digests is not None:
            model.training_samples_ = self._record(model)
        if self.scene_sample is not None and len(self.scene_sample):
            model.scene_summary_ = TrainingSummary.of(self.scene_sample)
        if self.grid and self.grid.is_placed and self.coordinates is not None:
            rows, columns = (self.coordinates + 0.5 if self.centres is None else self.centres).T
            places = np.column_stack(self.grid.transform @ (columns, rows))
            plots = [] if self.outlines is None else list(dict.fromkeys(self.outlines))
            model.training_places_ = {"crs": self.grid.crs.to_wkt(), "xy": places, "plots": plots}
        return model

    def suspects(self, model: Any) -> pd.DataFrame:
        """The scans and lab values that a model of these samples doubts, by identifier.

        The columns are those of :attr:`names` and of :class:`~skhsi.Suspect`. The index holds the
        samples' positions. Of a scene's spectra, only the gross suspects are listed.
        """
        return suspect_table(self._suspects(model), self.names)

    def screened(self, model: Any) -> "TrainingSet":
        """The samples as an expert would clean them for a model that is less robust than this one.

        The values that it left out are gaps, and the scans that it warned of are gone.
        """
        suspects, y = self.suspects(model), self.y.copy()
        for sample, trait in suspects.loc[suspects["left_out"], "trait"].dropna().items():
            y.loc[sample, trait] = np.nan
        strange = suspects.index[suspects["gross"] & (suspects["kind"] == "scan")].tolist()
        return replace(self, y=y).take(np.delete(np.arange(len(y)), strange))

    def _suspects(self, model: Any) -> list[Suspect]:
        found: list[Suspect] = getattr(unwrap(model)[1], "suspects", list)()
        if self.has_traits:  # A pipeline may have lost their names.
            named: dict[Any, str] = dict(enumerate(self.y))
            found = [
                suspect._replace(trait=named.get(suspect.trait, suspect.trait)) for suspect in found
            ]
        if self.grid is not None:  # Shade and water are unusual, and no pixel is scanned again.
            found = [suspect for suspect in found if suspect.gross or suspect.kind != "scan"]
        return found

    def _name_of(self, sample: int) -> str:
        row = self.names.iloc[sample]
        return f"{row['id']} in {row['source']}" if "source" in row else str(row["id"])

    @property
    def _axis(self) -> Floats | None:
        bands = self.bands
        return (
            None
            if bands.wavelengths is None
            else in_unit(bands.wavelengths[bands.good], bands.unit)
        )

    def _record(self, model: SpectralModel) -> dict[str, Any]:
        """What a model keeps of these samples, for ``check_model`` and the batch test."""
        ids = np.full(len(self.X), None) if self.ids is None else self.ids
        scans = [digest for own in self.digests for digest in own]
        used = self.screened(model)
        covariates = None if used.covariates is None else _columns(used.covariates)
        return sample_record(self.X, ids, labels_of(self.y), scans) | {
            "class_column": self.class_column,
            "source_means": self._source_means(),
            "support": support_labels(
                model.estimator_, used.X, labels_of(used.y), used.groups, covariates
            ),
        }

    def _source_means(self) -> Floats | None:
        """The mean spectrum of each of several tables.

        A table of one or two samples counts as part of the largest, or its mean would show them.
        """
        if self.sources is None:
            return None
        _, codes, sizes = np.unique(self.sources, return_inverse=True, return_counts=True)
        codes[sizes[codes] < 3] = sizes.argmax()
        return pd.DataFrame(self.X).groupby(codes).mean().to_numpy()


def labels_of(y: Any) -> Labels:
    """A training set's targets as plain arrays."""
    return _columns(y) if isinstance(y, pd.DataFrame) else y


def _columns(frame: pd.DataFrame) -> dict[str, Any]:
    return {str(name): cells.to_numpy() for name, cells in frame.items()}
