"""The accuracy of a classification, in the terms of remote sensing."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import confusion_matrix
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from skhsi._solvers.stratified import StratifiedEstimates, stratified_estimates
from skhsi._utils.typing import Floats

_Z = 1.96  # Standard errors on each side of a 95% interval.


@dataclass(frozen=True, eq=False)
class AccuracyReport:
    """A confusion matrix and the accuracies, from 0 to 1, that follow. ``print`` gives a table.

    With ``mapped_area`` the accuracies are estimates for the whole map. The areas and the standard
    errors exist only then.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        Every class in the reference or the prediction, sorted.
    names : list of str
    confusion : ndarray of shape (n_classes, n_classes)
        Counts or summed weights, by [reference, predicted].
    mapped_area : ndarray of shape (n_classes,) or None
        The area that the map gives to each class.
    """

    classes: NDArray[Any]
    names: list[str]
    confusion: NDArray[Any]
    mapped_area: Floats | None = None

    @property
    def proportions(self) -> Floats:
        """The confusion matrix as shares of all samples or, with ``mapped_area``, of the map."""
        if self.mapped_area is None:
            return self.confusion / self.confusion.sum()
        return self._estimates.proportions

    @property
    def overall(self) -> float:
        """The share of samples that are right."""
        return float(self._matrix.trace() / self._matrix.sum())

    @property
    def average(self) -> float:
        """The mean producer's accuracy of the classes in the reference."""
        return float(np.nanmean(self.producers))

    @property
    def kappa(self) -> float:
        """Cohen's (overall − chance) / (1 − chance); NaN if there is only one class."""
        shares = self.proportions
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.overall - chance) / (1 - chance) if chance < 1 else np.nan

    @property
    def producers(self) -> Floats:
        """For each class, the share of its samples that were found; NaN if it has none."""
        return self._right_among(self._matrix.sum(axis=1))

    @property
    def users(self) -> Floats:
        """For each class, the share of its predictions that are right; NaN if there is none."""
        return self._right_among(self._matrix.sum(axis=0))

    @property
    def areas(self) -> Floats:
        """The estimated true area of each class, in the unit of ``mapped_area``."""
        return self._estimates.areas

    @property
    def area_errors(self) -> Floats:
        """The standard errors of :attr:`areas`."""
        return self._estimates.area_errors

    @property
    def overall_error(self) -> float:
        """The standard error of :attr:`overall`."""
        return self._estimates.overall_error

    @property
    def producers_errors(self) -> Floats:
        """The standard errors of :attr:`producers`."""
        return self._estimates.producers_errors

    @property
    def users_errors(self) -> Floats:
        """The standard errors of :attr:`users`."""
        return self._estimates.users_errors

    def __str__(self) -> str:
        if self.mapped_area is not None:
            return self._with_intervals(self.mapped_area)
        width = max(map(len, ["class", *self.names]))
        lines = [f"{'class':<{width}}  reference  producer's  user's"]
        rows = zip(self.names, self.confusion.sum(axis=1), self.producers, self.users, strict=True)
        for name, count, *shares in rows:
            found, right = ("-" if np.isnan(share) else f"{share:.1%}" for share in shares)
            lines.append(f"{name:<{width}}  {count:9.9g}  {found:>10}  {right:>6}")
        lines.append(
            f"overall accuracy {self.overall:.1%}, average accuracy {self.average:.1%}, "
            f"kappa {self.kappa:.3f}"
        )
        return "\n".join(lines)

    @property
    def _matrix(self) -> NDArray[Any]:
        return self.confusion if self.mapped_area is None else self.proportions

    @property
    def _estimates(self) -> StratifiedEstimates:
        if self.mapped_area is None:
            raise AttributeError("Areas and standard errors need `mapped_area`.")
        return stratified_estimates(self.confusion, self.mapped_area)

    def _right_among(self, totals: NDArray[Any]) -> Floats:
        return self._matrix.diagonal() / np.where(totals > 0, totals, np.nan)

    def _with_intervals(self, mapped: Floats) -> str:
        # Three digits of the smallest class, whatever the unit.
        area = f".{max(0, 2 - int(np.floor(np.log10(mapped[mapped > 0].min()))))}f"
        columns = [
            ["samples", *map(str, self.confusion.sum(axis=0))],
            ["mapped area", *(format(value, area) for value in mapped)],
            ["estimated area", *_intervals(self.areas, self.area_errors, area)],
            ["producer's", *_intervals(self.producers, self.producers_errors, ".1%")],
            ["user's", *_intervals(self.users, self.users_errors, ".1%")],
        ]
        names = ["class", *self.names]
        lines = [name.ljust(max(map(len, names))) for name in names]
        for column in columns:
            width = max(map(len, column))
            lines = [f"{line}  {cell:>{width}}" for line, cell in zip(lines, column, strict=True)]
        lines.append(
            f"overall accuracy {self.overall:.1%} ± {_Z * self.overall_error:.1%}; "
            "each ± gives a 95% confidence interval"
        )
        return "\n".join(lines)


def accuracy_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    class_names: Mapping[Any, str] | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    mapped_area: Mapping[Any, float] | None = None,
) -> AccuracyReport:
    """Overall and average accuracy, kappa, and each class's producer's and user's accuracy.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    class_names : mapping or sequence, optional
        ``class_names[label]`` names a class in the table.
    sample_weight : array-like of shape (n,), optional
    mapped_area : mapping, optional
        The area of each class in the map, by label, in any one unit. The samples must then have
        been drawn at random from the map or within each of its classes, at least two in each. The
        report estimates the classes' true areas and the map's accuracies, with standard errors.

    References
    ----------
    Olofsson, Foody, Herold, Stehman, Woodcock and Wulder (2014). Good practices for estimating
    area and assessing accuracy of land change. Remote Sensing of Environment 148, 42–57.

    Examples
    --------
    >>> print(accuracy_report(["corn", "corn", "corn", "soy"], ["corn", "corn", "soy", "soy"]))
    class  reference  producer's  user's
    corn           3       66.7%  100.0%
    soy            1      100.0%   50.0%
    overall accuracy 75.0%, average accuracy 83.3%, kappa 0.500
    """
    truth, predicted = column_or_1d(y_true), column_or_1d(y_pred)
    weight = None if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
    check_consistent_length(truth, predicted, weight)
    if not len(truth):
        raise ValueError("An accuracy report needs at least one sample.")
    if weight is not None and not ((weight >= 0).all() and 0 < weight.sum() < np.inf):
        raise ValueError("sample_weight must be finite, not negative and not all zero.")
    if weight is not None and mapped_area is not None:
        raise ValueError("Give `sample_weight` or `mapped_area`: the areas set the weights.")
    classes = unique_labels(truth, predicted)
    with warnings.catch_warnings(action="ignore"):  # It warns of a single class.
        confusion = confusion_matrix(truth, predicted, labels=classes, sample_weight=weight)
    try:
        names = [str(c if class_names is None else class_names[c]) for c in classes.tolist()]
    except (LookupError, TypeError):
        raise ValueError(f"class_names must name each of {classes.tolist()}.") from None
    if mapped_area is None:
        return AccuracyReport(classes, names, confusion)
    sizes = dict(zip(classes.tolist(), confusion.sum(axis=0).tolist(), strict=True))
    return AccuracyReport(classes, names, confusion, _areas_of_strata(mapped_area, sizes))


def _areas_of_strata(mapped_area: Mapping[Any, float], sizes: dict[Any, int]) -> Floats:
    """The areas in the order of ``sizes``, which counts the samples in each class of the map."""
    try:
        areas = {label: float(area) for label, area in mapped_area.items()}
    except (AttributeError, TypeError, ValueError):
        raise ValueError("`mapped_area` must give a number for each class, as a dict.") from None
    if not all(0 <= area < np.inf for area in areas.values()):
        raise ValueError("The areas in `mapped_area` must be finite and not negative.")
    if lacking := [label for label, size in sizes.items() if size and not areas.get(label)]:
        raise ValueError(
            f"Samples are mapped as {lacking}, to which `mapped_area` gives no area. It lists "
            f"{list(areas)}."
        )
    if unsampled := [label for label, area in areas.items() if area and not sizes.get(label)]:
        raise ValueError(
            f"No sample lies in the area mapped as {unsampled}, so nothing tells what is there. "
            "Draw at least two samples in every class of the map."
        )
    if single := [label for label, size in sizes.items() if size == 1]:
        raise ValueError(
            f"Only one sample lies in the area mapped as {single}, which gives no standard error. "
            "Draw at least two samples in every class of the map."
        )
    return np.array([areas.get(label, 0.0) for label in sizes])


def _intervals(values: Floats, errors: Floats, form: str) -> list[str]:
    halves = [format(_Z * error, form) for error in errors]
    return [
        "-" if np.isnan(value) else f"{value:{form}} ± {half:>{max(map(len, halves))}}"
        for value, half in zip(values, halves, strict=True)
    ]
