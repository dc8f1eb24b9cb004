"""A training set: how large it may be, the default model for it, and its suspect samples."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._spectral.suspects import Suspect, SuspectWarning, warn_of_gross
from skhsi._spectral.units import in_unit
from skhsi._spectral_model import SpectralModel, fit_takes, unwrap
from skhsi._training_record import Labels, sample_record, support_labels
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.text import spelled_as
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import label_text
from skhsi._views.covariates import Covariates
from skhsi.io import Bands
from skhsi.io._rasters.raster import Grid
from skhsi.spatial._classifier import LabelledPatch, learn_from_surroundings

# The fields of a training set that have an entry for each sample.
_PER_SAMPLE_FIELDS = [
    "X", "y", "groups", "ids", "coordinates", "outlines", "covariates", "sources", "places",
    "digests", "centres", "weights", "y_std", "censored",
]  # fmt: skip

_MAX_SUSPECTS_SHOWN = 30
# At these sizes a fit through inducing samples takes minutes, within the estimators' memory budget.
MAX_TRAIT_VALUES = 1_000_000
MAX_CLASS_SAMPLES = 50_000
# Fewer pixels are taken than rows of a table, because neighbouring pixels largely repeat each
# other.
DEFAULT_PIXELS, DEFAULT_ROWS = 3000, 10_000
MAX_CLASSES = 250


@dataclass(frozen=True)
class TrainingSet:
    """Spectra and their targets, ready to fit or to evaluate.

    Attributes
    ----------
    X : ndarray of shape (n, n_features)
        The values in the good ``bands``, followed by any local means.
    y : DataFrame of traits, or ndarray of classes
    y_std, censored : DataFrame or None
        The traits' known errors and their limits, as :meth:`skhsi.MultitaskGPRegressor.fit` takes
        them. Where a value is censored, ``y`` holds its limit.
    bands : Bands
    files : list of Path
        The files that the samples were read from.
    groups : ndarray of shape (n,) or None
        Equal for samples that must be held out together.
    grouped_by : str or None
        What a group is, such as "plot". It is None for a label image, whose groups are its
        connected fields, and which is evaluated by blocks.
    ids : ndarray of shape (n,) or None
        The identifier of each sample or of its plot.
    coordinates : ndarray of shape (n, 2) or None
        For a scene, the row and column in ``grid`` of each pixel, or of one pixel of each plot.
    grid : Grid or None
        The scene's grid. For several tiles it is the first tile's, extended to hold them all.
    centres : ndarray of shape (n, 2) or None
        The exact centres of those pixels in ``grid``. They matter for tiles on other grids.
    weights : ndarray of shape (n,) or None
        If only some samples of each class were taken, how many each one stands for in a score.
    scene_sample : ndarray of shape (m, n_good_bands) or None
        Spectra from all over the scene, whether labelled or not.
    surroundings : list or None
        With spatial features, patches of the scene around the samples. From those, :meth:`fit`
        learns how much to smooth a map. :meth:`take` drops them.
    means_are_optional : bool
        Whether the default classifier may go without the local means in ``X``, if they do not help.
    outlines : ndarray of shape (n,) or None
        The shape of each sample's plot, as WKT in the scene's CRS.
    covariates : DataFrame or None
        Numbers and categories that the model takes beside the spectra.
    sources : ndarray of shape (n,) or None
        If there are several tables, the one that each sample comes from.
    places : ndarray of shape (n,) or None
        Where each sample is in its file, such as "line 7" or "a.tif, row 3, column 1".
    digests : ndarray of shape (n,) or None
        For each sample of a table, a list of numbers by which its scans can be recognised.
    class_column : str or None
        The name of the table's column that held the classes.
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
    surroundings: list[LabelledPatch] | None = None
    means_are_optional: bool = False
    y_std: pd.DataFrame | None = None
    censored: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_traits(self) -> bool:
        return isinstance(self.y, pd.DataFrame)

    @property
    def stated(self) -> dict[str, pd.DataFrame]:
        """``y_std`` and ``censored`` by name, as far as any of these samples has them."""
        tables = {"y_std": self.y_std, "censored": self.censored}
        return {key: own for key, own in tables.items() if own is not None and own.any(axis=None)}

    @property
    def measured(self) -> pd.DataFrame:
        """The traits, with NaN in place of the censored values."""
        return self.y if self.censored is None else self.y.mask(self.censored != 0)

    @property
    def features(self) -> Any:
        """What a model takes: ``X``, or a data frame of ``X`` and the covariates.

        The frame's bands are named by wavelength, as a user's own frame for the model would be.
        """
        if self.covariates is None:
            return self.X
        names = [] if self._wavelengths is None else list(map(label_text, self._wavelengths))
        if len(set(names)) < self.X.shape[1]:
            names = [f"band_{band + 1}" for band in range(self.X.shape[1])]
        categories = dict.fromkeys(self.covariates.select_dtypes(object), "category")
        frame = pd.concat(
            [pd.DataFrame(self.X, columns=names), self.covariates.astype(categories)], axis=1
        )
        if Covariates.of(frame[:1]).positions != list(range(len(names), frame.shape[1])):
            raise ValueError(
                f"The covariates {listed(self.covariates)} cannot be told from the bands by their "
                "names. Rename any that is named like a band."
            )
        return frame

    @property
    def names(self) -> pd.DataFrame:
        """The columns that identify each sample: ``id``, and perhaps ``source`` and ``place``.

        A sample without an identifier has its place as its ``id``.
        """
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
        taken: dict[str, Any] = {"surroundings": None}
        for name in _PER_SAMPLE_FIELDS:
            values = getattr(self, name)
            if isinstance(values, pd.DataFrame):
                taken[name] = values.iloc[rows].reset_index(drop=True)
            elif values is not None:
                taken[name] = values[rows]
        return replace(self, **taken)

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
        ``groups`` is given them. It must take ``y_std`` and ``censored`` if the samples have those.
        With one trait, the model predicts a vector.

        With spatial features, a classifier that gives probabilities also learns from the unlabelled
        pixels, as :class:`~skhsi.spatial.SpatialClassifier` describes.
        """
        if estimator is not None and outliers != "robust":
            raise ValueError("`outliers` applies only to the default models. Set it on your own.")
        settings: dict[str, Any] = {
            "outliers": outliers,
            "random_state": random_state,
            "verbose": verbose,
        }
        is_default = estimator is None
        if estimator is None and self.has_traits:
            if isinstance(bounds, Mapping):
                bounds = {spelled_as(key, self.y): pair for key, pair in bounds.items()}
            estimator = MultitaskGPRegressor(bounds=bounds, **settings)
        elif bounds is not None:
            raise ValueError("`bounds` applies only to traits, with the default regressor.")
        elif estimator is None:
            estimator = LpMKLClassifier(spatial=self.spatial, **settings)
        training, estimator, walker = self._with_surroundings(estimator, is_default, random_state)
        bands, good = self.bands, self.bands.good
        model = SpectralModel(
            estimator,
            wavelengths=self._wavelengths,
            unit=bands.unit,
            fwhm=None if bands.fwhm is None else bands.fwhm[good],
            reflectance_scale=bands.reflectance_scale,
            band_mask=good if bands.wavelengths is None else None,
            spatial=training.spatial,
            class_names=self.class_names or None,
            class_colours=self.class_colours or None,
        )
        y = training.y.iloc[:, 0] if self.has_traits and self.y.shape[1] == 1 else training.y
        params: dict[str, Any] = self.stated
        for name in params:
            if not fit_takes(estimator, name):
                raise ValueError(
                    f"The samples have limits or known errors, but {type(estimator).__name__} does "
                    f"not take {name}. Fit a MultitaskGPRegressor, or the samples' substituted()."
                )
        if self.groups is not None and has_fit_parameter(estimator, "groups"):
            params["groups"] = training.groups
        with warnings.catch_warnings():
            # The estimator's own warning gives row numbers. The one below gives identifiers.
            if hasattr(unwrap(estimator).final, "suspects"):
                warnings.simplefilter("ignore", SuspectWarning)
            model.fit(training.features, y, **params)
        if getattr(unwrap(model).final, "outliers", None) != "keep":
            warn_of_gross(self._suspects(model), self._name_of, stacklevel=4)
        model._remember_origin(
            self._sample_record(model), self._places(), self.scene_sample, walker
        )
        return model

    def suspects(self, model: Any) -> pd.DataFrame:
        """The scans, lab values and labels that a model of these samples doubts, by identifier.

        The columns are those of :attr:`names` and of :class:`~skhsi.Suspect`. The index holds the
        samples' positions. The spectra of a scene are listed only if they are gross suspects.
        """
        return suspect_table(self._suspects(model), self.names)

    def substituted(self) -> "TrainingSet":
        """The samples for a model that knows neither limits nor errors, such as PLS.

        As is the custom, a value below a positive limit becomes half of it. Any other censored
        value becomes its limit.
        """
        y = (
            self.y
            if self.censored is None
            else self.y.mask((self.censored < 0) & (self.y > 0), self.y / 2)
        )
        return replace(self, y=y, y_std=None, censored=None)

    def screened(self, model: Any) -> "TrainingSet":
        """The samples as an expert would clean them, for a baseline that is less robust.

        The values that ``model`` left out become NaN, and the scans that it warned of are removed.
        Censored values are :meth:`substituted`.
        """
        suspects, plain = self.suspects(model), self.substituted()
        y = plain.y.copy()
        for sample, trait in suspects.loc[suspects["left_out"], "trait"].dropna().items():
            y.loc[sample, trait] = np.nan
        strange = suspects.index[suspects["gross"] & (suspects["kind"] == "scan")].tolist()
        return replace(plain, y=y).take(np.delete(np.arange(len(y)), strange))

    def _with_surroundings(
        self, estimator: Any, is_default: bool, seed: int
    ) -> tuple["TrainingSet", Any, Any]:
        """The samples, the estimator and the walker that do best on held-out labels."""
        if self.surroundings is None or not hasattr(estimator, "predict_proba"):
            return self, estimator, None
        learned = learn_from_surroundings(
            estimator,
            self.spatial,
            self.X,
            self.y,
            np.arange(len(self.X)) if self.groups is None else self.groups,
            self.surroundings,
            np.random.RandomState(seed),
            weights=self.weights,
            means_are_optional=self.means_are_optional and is_default,
        )
        (before, after), walker, changes = learned.accuracies, learned.walker, []
        if learned.spatial is None:
            changes.append("the local means are left out")
        if walker is not None:
            changes.append(f"maps will be smoothed with a strength of {walker.strength:g}")
        if n_added := len(learned.X) - len(self.X):
            changes.append(f"{how_many(n_added, 'pixel')} beside the labels will train too")
        if changes:
            note(
                f"The accuracy on held-out labels goes from {before:.1%} to {after:.1%} with these "
                f"choices: {'; '.join(changes)}."
            )
        if walker is None:
            untested = "No label can be held out to test smoothing"
            reason = untested if np.isnan(before) else "Smoothing does not help on held-out labels"
            note(f"{reason}, so maps will not be smoothed.")
        training = replace(self.take(learned.rows), X=learned.X, spatial=learned.spatial)
        return training, learned.estimator, walker

    def _suspects(self, model: Any) -> list[Suspect]:
        found: list[Suspect] = getattr(unwrap(model).final, "suspects", list)()
        # Any further rows are unlabelled pixels that the fit added.
        found = [suspect for suspect in found if suspect.row < len(self.X)]
        if self.has_traits:  # Inside a pipeline, the estimator may know only their positions.
            named: dict[Any, str] = dict(enumerate(self.y))
            found = [
                suspect._replace(trait=named.get(suspect.trait, suspect.trait)) for suspect in found
            ]
        if self.grid is not None:  # Shade and water are unusual, but real, and cannot be rescanned.
            found = [suspect for suspect in found if suspect.gross or suspect.kind != "scan"]
            found = self._one_for_each_plot(found)
        return found

    def _one_for_each_plot(self, suspects: list[Suspect]) -> list[Suspect]:
        """Doubt the label of a plot, once, if most of its pixels are suspect. Some always are."""
        if self.has_traits or self.groups is None:
            return suspects
        plots = pd.factorize(
            pd.MultiIndex.from_arrays([self.groups if self.ids is None else self.ids, self.y])
        )[0]
        labels = [suspect for suspect in suspects if suspect.kind == "label"]
        counts = np.bincount(plots[[own.row for own in labels]], minlength=plots.max() + 1)
        is_doubted = 2 * counts > np.bincount(plots)
        # Suspects come by falling score, so this keeps the worst pixel of each plot.
        worst = {plots[own.row]: own for own in reversed(labels) if is_doubted[plots[own.row]]}
        return [own for own in suspects if own.kind != "label" or own in worst.values()]

    def _name_of(self, sample: int) -> str:
        row = self.names.iloc[sample]
        return f"{row['id']} in {row['source']}" if "source" in row else str(row["id"])

    @property
    def _wavelengths(self) -> Floats | None:
        """The good wavelengths, in the unit in which the file gave them."""
        if self.bands.wavelengths is None:
            return None
        return in_unit(self.bands.wavelengths[self.bands.good], self.bands.unit)

    def _places(self) -> dict[str, Any] | None:
        """A model's ``training_places_``, if the samples come from a scene that has a position."""
        if not (self.grid and self.grid.is_placed) or self.coordinates is None:
            return None
        rows, columns = (self.coordinates + 0.5 if self.centres is None else self.centres).T
        return {
            "crs": self.grid.crs.to_wkt(),
            "xy": np.column_stack(self.grid.transform @ (columns, rows)),
            "plots": [] if self.outlines is None else list(dict.fromkeys(self.outlines)),
        }

    def _sample_record(self, model: SpectralModel) -> dict[str, Any] | None:
        """A model's ``training_samples_``, if the samples come from tables."""
        if self.digests is None:
            return None
        ids = np.full(len(self.X), None) if self.ids is None else self.ids
        scans = [digest for sample in self.digests for digest in sample]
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

        A table of one or two samples is pooled with the largest, because its mean would reveal
        them.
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


def suspect_table(suspects: Sequence[Suspect], names: pd.DataFrame) -> pd.DataFrame:
    """The suspects beside their rows of ``names``. The index holds the samples' positions."""
    table = pd.DataFrame(suspects, columns=list(Suspect._fields)).set_index("row")
    table = table.astype({"score": float, "gross": bool, "left_out": bool})
    if not (table["kind"] == "label").any():
        table = table.astype({"value": float, "expected": float})
    table = table[["kind", "trait", "value", "expected", "score", "gross", "left_out"]]
    identifiers = names.iloc[table.index].set_axis(table.index)
    return pd.concat([identifiers, table], axis=1).rename_axis("sample")


def suspects_text(suspects: pd.DataFrame) -> str:
    """The first suspects, under a line that says what they are."""
    shown = suspects[:_MAX_SUSPECTS_SHOWN].dropna(axis=1, how="all")
    more = f"\nand {len(suspects) - len(shown):,} more" if len(suspects) > len(shown) else ""
    answers = {name: shown[name].map({True: "yes", False: "no"}) for name in ("gross", "left_out")}
    table = table_text(shown.assign(**answers))
    return f"Suspect scans, lab values and labels, scored in standard deviations:\n{table}{more}"


def table_text(table: pd.DataFrame) -> str:
    """A table of results for a terminal."""
    return table.fillna(float("nan")).to_string(
        index=False, float_format="{:.4g}".format, na_rep="-"
    )


def within_limits(
    training: TrainingSet, max_samples: int | None, seed: int, source: Path
) -> TrainingSet:
    """At most ``max_samples`` random samples. Too many or too few for a fit are an error."""
    if not training.has_traits:
        rows, weights = stratified_rows(training.y, max_samples, seed, source)
        return replace(training.take(rows), weights=score_weights(training.y[rows], weights))
    if max_samples and (count := len(training.X)) > max_samples:
        note(f"Training on a random {max_samples:,} of {count:,} samples.")
        rng = np.random.default_rng(seed)
        training = training.take(np.sort(rng.choice(count, max_samples, replace=False)))
    if (counts := training.measured.count()).min() < 3:
        values = how_many(counts.min(), "value" if training.censored is None else "measured value")
        raise ValueError(f"{counts.idxmin()} has {values}; a fit needs three.")
    if (counts := training.y.count()).sum() > MAX_TRAIT_VALUES:
        raise ValueError(
            f"{source} has {counts.sum():,} values of these targets, and the limit for one fit is "
            f"{MAX_TRAIT_VALUES:,}. Fit fewer targets, or a random part with `max_samples`."
        )
    return training


def stratified_rows(
    y: Any, max_samples: int | None, seed: int, source: Path
) -> tuple[Ints, Floats]:
    """Choose among the labels ``y``. Returns their positions, and how many each stands for."""
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    totals = dict(zip(classes.tolist(), counts.tolist(), strict=True))
    sizes = class_sizes(totals, max_samples, source)
    picks = [np.flatnonzero(y == c)[draw_positions(totals[c], sizes[c], seed)] for c in totals]
    rows = np.sort(np.concatenate(picks))
    return rows, (counts / list(sizes.values()))[codes[rows]]


def class_sizes(totals: Mapping[Any, int], max_samples: int | None, source: Path) -> dict[Any, int]:
    """How many samples to take of each class: the same fraction of each, but more of a rare one."""
    if not 2 <= len(totals) <= MAX_CLASSES:
        found = f"over {MAX_CLASSES}" if len(totals) > MAX_CLASSES else len(totals)
        raise ValueError(f"{source} has {found} classes; a classifier takes 2 to {MAX_CLASSES}.")
    counts = np.array(list(totals.values()))
    most = min(max_samples or DEFAULT_PIXELS, counts.sum())
    if most > MAX_CLASS_SAMPLES:
        raise ValueError(f"`max_samples` may be at most {MAX_CLASS_SAMPLES:,} for classes.")
    kept = stratified_counts(counts, most)
    note_subsample(kept.sum(), counts.sum())
    return dict(zip(totals, kept.tolist(), strict=True))


def note_subsample(kept: int, total: int) -> None:
    """Say so if a fit takes only some of the samples."""
    if kept < total:
        note(
            f"Training on a random {kept:,} of {total:,} labelled samples. `max_samples` changes "
            "this."
        )


def draw_positions(total: int, size: int, seed: int) -> Ints:
    """The sorted positions of ``size`` of a class's samples. The class's name has no effect."""
    return np.sort(np.random.default_rng([seed, total]).choice(total, size, replace=False))


def score_weights(y: Any, weights: Floats) -> Floats | None:
    """The samples' weights in a score, or None if every sample was taken.

    They are rounded so that each class's weights add up to a whole number of samples.
    """
    if (weights == 1).all():
        return None
    codes = np.unique(y, return_inverse=True)[1]
    return (np.rint(np.bincount(codes, weights)) / np.bincount(codes))[codes]


def block_side(places: Ints, n_folds: int = 5) -> int:
    """The side of square blocks that gives about four a fold. It is less if labels are sparse."""
    side = max(int(np.sqrt(np.prod(np.ptp(places, axis=0) + 1.0) / (4 * n_folds))), 1)
    while side > 1 and len(np.unique(places // side, axis=0)) < 2 * n_folds:
        side //= 2
    return side
