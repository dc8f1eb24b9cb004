"""The transformer that merges neighbouring bands."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skhsi._bands.partition import FEATURES, Proximity, group_bands, stretches
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.transforms import band_scales
from skhsi._spectral.wavelengths import families
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import input_names, validated
from skhsi._views.covariates import feature_names


class BandGroupTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Merge neighbouring bands that are alike into one feature for each group.

    Among all partitions into contiguous groups G, dynamic programming finds the one that
    minimises Σ_G Σ_{i<j in G} d(i, j) / size(G), where d is the dissimilarity of two bands over
    the training samples.

    Parameters
    ----------
    n_groups : int or "auto", default="auto"
        "auto" adds groups, up to 50, while each cuts the remaining dissimilarity by 1% (by
        2 / n_bands, if that is more).
    proximity : str, callable or list of these, default="sqeuclidean"
        "sqeuclidean", "correlation", "spectral_angle", "bhattacharyya", "jeffries_matusita", or a
        function of two bands' values that returns their dissimilarity. The items of a list count
        equally, whatever their units.
    feature : {"mean", "weighted_mean", "noise_weighted_mean", "discriminant"}, default="mean"
        The weighted mean gives less weight to a band unlike the rest of its group. The
        noise-weighted mean weights each band by the inverse of its noise variance, which is
        estimated from its neighbours. The discriminant is Fisher's leading direction within the
        group, and needs classes in ``y``.
    standardize : bool, default=False
        Give each feature zero mean and unit variance over the training samples.
    min_size : int or "auto", default="auto"
        The fewest bands in a group. "auto" is a third of the mean size, so that noisy bands
        cannot take a group each; it is lowered if gaps or ``max_size`` demand it.
        With an automatic
        number of groups it is a fortieth of the bands, and at least 3 from 30 bands on.
    max_size : int, optional
        The most bands in a group.
    wavelengths : array-like of shape (n_bands,), optional
        In any unit, in the order of the columns. No group crosses a gap in them. By default, the
        numbers in a data frame's column names, if all are named like ``500`` or ``X500``.
    max_gap : float, optional
        The longest step within a group, in the unit of ``wavelengths``. By default, 2.5 times the
        usual step nearby.

    Attributes
    ----------
    labels_ : ndarray of shape (n_bands,)
        The group of each band, numbered in band order.
    n_groups_ : int
    components_ : ndarray of shape (n_groups, n_bands)
        The features are ``(X @ components_.T - mean_) / scale_``.
    mean_, scale_ : ndarray of shape (n_groups,)
        0 and 1 unless ``standardize`` is set.
    wavelength_ranges_ : ndarray of shape (n_groups, 2) or None
        The shortest and longest wavelength of each group.
    training_summary_ : TrainingSummary
        Statistics of the training spectra, by which a pipeline that starts here can make a map.
        They hold none of the spectra.

    References
    ----------
    Islam, Anderson, Ball and Younan, Fusion of diverse features and kernels using ℓp-norm based
    multiple kernel learning in hyperspectral image processing.

    Examples
    --------
    >>> X = [[1, 1, 5, 5, 5], [2, 2, 3, 4, 5]]
    >>> groups = BandGroupTransformer(2, wavelengths=[500, 510, 520, 530, 540]).fit(X)
    >>> groups.get_feature_names_out().tolist()
    ['500-510', '520-540']
    >>> groups.transform(X)
    array([[1., 5.],
           [2., 4.]])
    """

    def __init__(
        self,
        n_groups: int | str = "auto",
        proximity: Proximity | Sequence[Proximity] = "sqeuclidean",
        *,
        feature: str = "mean",
        standardize: bool = False,
        min_size: int | str = "auto",
        max_size: int | None = None,
        wavelengths: ArrayLike | None = None,
        max_gap: float | None = None,
    ) -> None:
        self.n_groups = n_groups
        self.proximity = proximity
        self.feature = feature
        self.standardize = standardize
        self.min_size = min_size
        self.max_size = max_size
        self.wavelengths = wavelengths
        self.max_gap = max_gap

    @own_threads()
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the groups in ``X``, of shape (n_samples, n_bands)."""
        n_groups = _count("n_groups", self.n_groups, "auto")
        min_size = _count("min_size", self.min_size, "auto")
        max_size = _count("max_size", self.max_size, None)
        if self.feature not in FEATURES:
            raise ValueError(f"feature must be one of {FEATURES}; got {self.feature!r}.")
        spectra, classes = self._training_data(X, y)
        n_bands = spectra.shape[1]
        if n_groups is not None and n_groups > n_bands:
            raise ValueError(f"n_groups={n_groups} exceeds the bands of X (n_features={n_bands}).")
        wavelengths = self._checked_wavelengths(n_bands)
        self.labels_, self.components_ = group_bands(
            spectra,
            n_groups,
            self.proximity,
            self.feature,
            min_size=min_size,
            max_size=max_size,
            stretch=None if wavelengths is None else stretches(wavelengths, self.max_gap),
            classes=classes,
        )
        self.n_groups_ = len(self.components_)
        self.mean_, self.scale_ = np.zeros(self.n_groups_), np.ones(self.n_groups_)
        if self.standardize:
            features = spectra @ self.components_.T
            self.mean_, self.scale_ = features.mean(axis=0), band_scales(features)
        self.wavelength_ranges_ = None
        if wavelengths is not None:
            ranges = [
                np.sort(wavelengths[self.labels_ == g])[[0, -1]] for g in range(self.n_groups_)
            ]
            self.wavelength_ranges_ = np.array(ranges)
        self.training_summary_ = TrainingSummary.of(spectra)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The features of ``X``, of shape (n_samples, n_groups)."""
        check_is_fitted(self, "components_")
        spectra = validated(self, X, reset=False)
        return (spectra @ self.components_.T - self.mean_) / self.scale_

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Name each group by its range of ``wavelengths``, or else by its first and last column."""
        check_is_fitted(self, "components_")
        columns = input_names(self, input_features)
        return feature_names(self, group_names(self, columns, self.wavelengths is not None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.feature == "discriminant"
        return tags

    def _training_data(self, X: ArrayLike, y: ArrayLike | None) -> tuple[Floats, Ints | None]:
        if self.feature != "discriminant":
            return validated(self, X), None
        spectra, labels = validated(self, X, y)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("A discriminant needs at least two classes; y has only one class.")
        return spectra, codes

    def _checked_wavelengths(self, n_bands: int) -> Floats | None:
        if self.max_gap is not None and not (isinstance(self.max_gap, Real) and self.max_gap > 0):
            raise ValueError(f"max_gap must be a positive number or None; got {self.max_gap!r}.")
        if self.wavelengths is None:
            if (named := named_wavelengths(self)) is None and self.max_gap is not None:
                raise ValueError("max_gap needs wavelengths.")
            return named
        wavelengths = np.asarray(self.wavelengths, dtype=np.float64)
        if wavelengths.shape != (n_bands,):
            raise ValueError(
                f"wavelengths must hold one value for each of the {n_bands} bands of X; "
                f"got shape {wavelengths.shape}."
            )
        if not np.isfinite(wavelengths).all():
            raise ValueError("wavelengths contains NaN or infinity.")
        return wavelengths


def named_wavelengths(estimator: Any) -> Floats | None:
    """The wavelengths in a fitted estimator's column names, or None unless every column has one."""
    names = getattr(estimator, "feature_names_in_", [])
    for family in families(names):
        if family.axis and len(family.positions) == len(names):
            return family.numbers
    return None


def group_names(groups: BandGroupTransformer, columns: Any, by_wavelength: bool) -> NDArray[Any]:
    """Name each group by its range of wavelengths, or by the first and last of its ``columns``."""
    if by_wavelength and groups.wavelength_ranges_ is not None:
        ends = [(f"{low:g}", f"{high:g}") for low, high in groups.wavelength_ranges_]
    else:
        ends = [columns[groups.labels_ == group][[0, -1]] for group in range(groups.n_groups_)]
    names = [str(first) if first == last else f"{first}-{last}" for first, last in ends]
    uses = Counter(names)  # Overlapping detectors can repeat a wavelength.
    unique = [name if uses[name] == 1 else f"{name}_group{i}" for i, name in enumerate(names)]
    return np.array(unique, dtype=object)


def _count(name: str, value: Any, unset: str | None) -> int | None:
    """A parameter that is a positive integer, or None if it has the value ``unset``."""
    if isinstance(value, Integral) and int(value) >= 1:
        return int(value)
    if isinstance(value, type(unset)) and value == unset:
        return None
    raise ValueError(f"{name} must be a positive integer or {unset!r}; got {value!r}.")
