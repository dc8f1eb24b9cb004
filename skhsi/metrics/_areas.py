"""The accuracy of a classification, and the areas of a map's classes from a stratified sample.

The equations are numbered as in Olofsson et al. (2014), Remote Sensing of Environment 148, 42–57.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv
from sklearn.metrics import confusion_matrix
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from skhsi._utils.text import natural_key
from skhsi._utils.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class AccuracyReport:
    """A confusion matrix and the accuracies that follow from it. ``print`` gives a table.

    Accuracies run from 0 to 1. With ``mapped_area`` they are estimates for the whole map. The
    areas, the standard errors and the intervals exist only in that case.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        Every class in the reference or the prediction, sorted. Numbers in text sort as numbers.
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
        return self._share_right(self._matrix.sum(axis=1))

    @property
    def users(self) -> Floats:
        """For each class, the share of its predictions that are right; NaN if there is none."""
        return self._share_right(self._matrix.sum(axis=0))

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

    @property
    def area_intervals(self) -> Floats:
        """The 95% confidence limits of :attr:`areas`, of shape (n_classes, 2)."""
        return self._intervals.areas

    @property
    def overall_interval(self) -> Floats:
        """The two 95% confidence limits of :attr:`overall`."""
        return self._intervals.overall

    @property
    def producers_intervals(self) -> Floats:
        """The 95% confidence limits of :attr:`producers`, of shape (n_classes, 2)."""
        return self._intervals.producers

    @property
    def users_intervals(self) -> Floats:
        """The 95% confidence limits of :attr:`users`, of shape (n_classes, 2)."""
        return self._intervals.users

    def __str__(self) -> str:
        if self.mapped_area is not None:
            return self._text_with_intervals(self.mapped_area)
        table = _table(
            ["class", *self.names],
            ["reference", *(f"{count:.9g}" for count in self.confusion.sum(axis=1))],
            ["producer's", *map(_percent, self.producers)],
            ["user's", *map(_percent, self.users)],
        )
        return (
            f"{table}\noverall accuracy {self.overall:.1%}, average accuracy {self.average:.1%}, "
            f"kappa {self.kappa:.3f}"
        )

    @property
    def _matrix(self) -> NDArray[Any]:
        return self.confusion if self.mapped_area is None else self.proportions

    @property
    def _sample(self) -> tuple[NDArray[Any], Floats]:
        if self.mapped_area is None:
            raise AttributeError("Areas, standard errors and intervals need `mapped_area`.")
        return self.confusion, self.mapped_area

    @property
    def _estimates(self) -> "StratifiedEstimates":
        return stratified_estimates(*self._sample)

    @property
    def _intervals(self) -> "StratifiedIntervals":
        return stratified_intervals(*self._sample)

    def _share_right(self, totals: NDArray[Any]) -> Floats:
        return self._matrix.diagonal() / np.where(totals > 0, totals, np.nan)

    def _text_with_intervals(self, mapped: Floats) -> str:
        # Show enough decimals for three significant digits of the smallest class.
        area = f".{max(0, 2 - int(np.floor(np.log10(mapped[mapped > 0].min()))))}f"
        areas = _table(
            ["class", *self.names],
            ["samples", *map(str, self.confusion.sum(axis=0))],
            ["mapped area", *(f"{value:{area}}" for value in mapped)],
            ["estimated area", *(f"{value:{area}}" for value in self.areas)],
            ["1.96 SE", *(f"± {1.96 * error:{area}}" for error in self.area_errors)],
            ["95% interval", *(_span(limits, area) for limits in self.area_intervals)],
        )
        accuracies = _table(
            ["class", *self.names],
            ["producer's", *map(_percent, self.producers)],
            ["95% interval", *map(_span, self.producers_intervals)],
            ["user's", *map(_percent, self.users)],
            ["95% interval", *map(_span, self.users_intervals)],
        )
        overall = f"{self.overall:.1%}, 95% interval {_span(self.overall_interval)}"
        return f"{areas}\n\n{accuracies}\noverall accuracy {overall}"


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
        report estimates the classes' true areas and the map's accuracies, with standard errors and
        confidence intervals.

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
    if classes.dtype.kind in "OU":
        classes = np.array(sorted(classes, key=natural_key), classes.dtype)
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


def _table(names: list[str], *columns: list[str]) -> str:
    cells = [[name.ljust(max(map(len, names))) for name in names]]
    cells += [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(map("  ".join, zip(*cells, strict=True)))


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def _span(limits: Floats, form: str = ".1%") -> str:
    return "-" if np.isnan(limits).any() else f"{limits[0]:{form}} to {limits[1]:{form}}"


class StratifiedEstimates(NamedTuple):
    """The shares of the map by [reference, mapped], the classes' areas, and standard errors."""

    proportions: Floats
    areas: Floats
    area_errors: Floats
    overall_error: float
    producers_errors: Floats
    users_errors: Floats


def stratified_estimates(counts: Ints, mapped_area: Floats) -> StratifiedEstimates:
    """The estimates from a random sample within each class of the map.

    ``counts`` is by [reference, mapped]. Every class that has an area needs at least two samples.
    """
    total, sizes = mapped_area.sum(), counts.sum(axis=0)
    weights, shares = mapped_area / total, counts / np.maximum(sizes, 1)
    share_variances = shares * (1 - shares) / np.maximum(sizes - 1, 1)
    proportions, variances = weights * shares, weights**2 * share_variances  # Eq. 4.
    reference = proportions.sum(axis=1)  # Eq. 9.
    right = variances.diagonal()
    omitted = (variances - np.diag(right)).sum(axis=1)
    present = np.where(reference > 0, reference, np.nan)
    found = proportions.diagonal() / present
    return StratifiedEstimates(
        proportions,
        areas=total * reference,
        area_errors=total * np.sqrt(right + omitted),  # Eqs. 10 and 11.
        overall_error=float(np.sqrt(right.sum())),  # Eq. 5.
        producers_errors=np.sqrt((1 - found) ** 2 * right + found**2 * omitted) / present,  # Eq. 7.
        users_errors=np.where(sizes > 0, np.sqrt(share_variances.diagonal()), np.nan),  # Eq. 6.
    )


_TAIL = 0.025  # On each side of a 95% interval.


class StratifiedIntervals(NamedTuple):
    """95% confidence intervals, with the lower and the upper limit along the last axis."""

    areas: Floats
    overall: Floats
    producers: Floats
    users: Floats


def stratified_intervals(counts: Ints, mapped_area: Floats) -> StratifiedIntervals:
    """The intervals for ``counts`` by [reference, mapped].

    Each cell's share of its stratum gets a Jeffreys interval. Those are combined into intervals of
    sums and ratios by the method of variance estimates recovery (MOVER).
    """
    sizes = counts.sum(axis=0)
    shares = counts / np.maximum(sizes, 1)
    low, high = (betaincinv(counts + 0.5, sizes - counts + 0.5, p) for p in (_TAIL, 1 - _TAIL))
    limits = np.array([np.where(counts == 0, 0, low), shares, np.where(counts == sizes, 1, high)])
    cells = limits * mapped_area
    right = cells.diagonal(axis1=1, axis2=2)
    omitted = _summed(cells * (1 - np.eye(len(sizes))))
    areas = _summed(cells)
    producers = np.column_stack(
        [_lower_limit_of_share(right, omitted), 1 - _lower_limit_of_share(omitted, right)]
    )
    return StratifiedIntervals(
        areas=areas[::2].T,
        overall=_summed(right)[::2] / mapped_area.sum(),
        producers=np.where(areas[1, :, None] > 0, producers, np.nan),
        users=np.where(sizes[:, None] > 0, limits[::2].diagonal(axis1=1, axis2=2).T, np.nan),
    )


def _summed(terms: Floats) -> Floats:
    """The lower limit, the estimate and the upper limit of a sum of independent terms.

    ``terms`` has those three along its first axis, and the terms along its last. The distances from
    the estimates to the limits add in squares.
    """
    below, above = np.linalg.norm(np.diff(terms, axis=0), axis=-1)
    total = terms[1].sum(axis=-1)
    return np.array([np.maximum(total - below, 0), total, total + above])


def _lower_limit_of_share(part: Floats, rest: Floats) -> Floats:
    """The lower limit of a / (a + b), where ``part`` and ``rest`` hold the limits of a and b.

    It is r / (1 + r) for the ratio r at which the lower limit of a − r b is zero.
    """
    (a_low, a, _), (_, b, b_high) = part, rest
    numerator = a_low * (2 * a - a_low)
    discriminant = (a * b) ** 2 - numerator * b_high * (2 * b - b_high)
    whole = numerator + a * b + np.sqrt(np.maximum(discriminant, 0))
    return numerator / np.where(whole > 0, whole, 1)
