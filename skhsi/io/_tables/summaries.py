"""Find the rows of a table that are not samples: a second header, or a spreadsheet's statistics.

A sample may be called "average", and one of a series of standards may equal the mean of others. So
a statistic needs both: the right numbers, and a label, more digits than the samples, or
samples that vary as standards do not.
"""

import re
import warnings

import numpy as np
import pandas as pd

from skhsi._spectral.units import is_heading
from skhsi._spectral.wavelengths import is_axis
from skhsi._utils.typing import Bools, Floats
from skhsi.io._values import is_count

_LABEL = re.compile(
    r"(?i)((grand |sub)?totals?|sum|mean|average|avg|median|min|max|sd|st[d. ]*dev|std|se|cv)\W*"
)
_MAX_STATISTICS, _MAX_GROUP_SIZE = 8, 50  # In rows.
_MAX_VALUES = 50_000  # A larger table is examined in fewer bands.


def is_second_header(spectra: Floats, cells: pd.DataFrame, wavelengths: Floats | None) -> bool:
    """Whether the first row holds the bands' widths, their numbers or their positions."""
    row, labels = spectra[0], list(cells.iloc[0])
    if any(re.match(r"(?i)(fwhm|band ?widths?)\b", label) for label in labels[:1]):
        return True
    if not is_axis(row):
        return False
    # A label such as "nm" marks the row only if it occurs once. A site called NM would recur.
    if any(is_heading(label) and (cells.to_numpy() == label).sum() == 1 for label in labels):
        return True
    if len(row) < 10:  # So short a spectrum can be sorted by chance.
        return False
    is_unnamed = bool(labels) and not any(labels)
    if wavelengths is None:
        is_huge = row.max() > 10 * np.fmax.reduce(np.abs(spectra[1:]), axis=None)
        return is_count(row) or is_huge or (is_unnamed and not is_axis(spectra[-1]))
    for axis in wavelengths, 1e7 / np.maximum(wavelengths, 1):  # In any multiple of nm or cm⁻¹.
        power = 10 ** np.rint(np.log10(np.abs(row).sum() / np.abs(axis).sum()))
        if np.abs(row - power * axis).max() < 0.01 * np.ptp(row):
            return True
    return is_count(row) or (is_unnamed and row.max() > 10 * np.abs(spectra[1]).max())


def summary_rows(values: Floats, cells: pd.DataFrame) -> list[int]:
    """The positions of the rows that are statistics of all the others, or of the group above."""
    n_rows, n_bands = values.shape
    step = max(n_bands // np.clip(_MAX_VALUES // n_rows, 5, 100), 1)
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of empty bands and zero spreads.
        search = _Search(np.asfortranarray(values[:, ::step]), cells)
        found = [search.under_groups()]
        for size in range(1, min(_MAX_STATISTICS, n_rows - 2) + 1):
            found.append(search.statistics_of(slice(-size), range(n_rows - size, n_rows)))
            found.append(search.statistics_of(slice(size, None), range(size)))
    return max(found, key=len)


class _Search:
    def __init__(self, values: Floats, cells: pd.DataFrame) -> None:
        self._values, self._precision = values, _precision(values)
        names = cells.iloc[:, :3]
        words = list(filter(_LABEL.fullmatch, set(names.to_numpy().flat)))
        labels = names.isin(words).to_numpy(bool)
        # A class called "average" would recur. A missing name counts if most rows have one.
        recurs = names.apply(pd.Series.duplicated, keep=False).to_numpy(bool)
        self._has_unique_label = (labels & ~recurs).any(axis=1)
        is_unnamed = (names.iloc[:, :1] == "").to_numpy().any(axis=1)
        self._is_labelled = labels.any(axis=1) | (is_unnamed & (is_unnamed.mean() < 0.5))
        # Standards of one or two substances have rank 2 at most, apart from the rounding errors,
        # whose standard deviation is 0.3 of the last digit.
        digits = (values - np.nanmean(values, axis=0))[:200] / np.median(self._precision[:200], 0)
        floor, min_rank = 0.6 * np.sqrt(digits.shape).sum(), 2 if len(values) > 4 else 1
        self._is_varied = np.linalg.matrix_rank(np.nan_to_num(digits), tol=floor) > min_rank

    def under_groups(self) -> list[int]:
        """Find labelled statistics of the rows above, or a mean under most groups of rows."""
        values = np.nan_to_num(self._values[:3000, ::4])  # Nobody lays out more by hand.
        sums, starts = np.cumsum(np.vstack([0 * values[0], values]), axis=0), dict[int, int]()
        for size in range(min(_MAX_GROUP_SIZE, len(values) - 1), 1, -1):
            error = np.abs(values[size:] - (sums[size:-1] - sums[: -size - 1]) / size)
            is_mean = (error <= self._precision[size : len(values), ::4]).all(axis=1)
            starts |= {row + size: row for row in np.flatnonzero(is_mean).tolist()}
        found, start, n_covered = list[int](), 0, 0
        for row in sorted({*starts, *np.flatnonzero(self._is_labelled)[:50].tolist()}):
            group = slice(max(starts.get(row, 0), start), row)
            below = range(row, min(row + 4, len(self._values)))
            if row - group.start > 1 and (rows := self.statistics_of(group, below)):
                found, start = found + rows, rows[-1] + 1
                n_covered += start - group.start
        is_layout = len(found) > 1 and n_covered > 0.7 * len(values)
        return found if is_layout or self._is_labelled[found].any() else []

    def statistics_of(self, block: slice, candidates: range) -> list[int]:
        """The candidates that equal the block's mean, total or deviation, or are labelled so."""
        samples, rows = self._values[block], self._values[candidates]
        mean, deviation = np.nanmean(samples, axis=0), np.nanstd(samples, axis=0, ddof=1)
        # The samples may have been rounded after the statistic was computed.
        error = np.median(self._precision[block][:200], axis=0) / 2

        def near(statistic: Floats, tolerance: Floats) -> Bools:
            excess = np.abs(rows - statistic) - tolerance - self._precision[candidates] / 2
            return np.nanmax(excess, axis=1) <= 0

        is_exact = near(mean, error * min(2.4 / len(samples) ** 0.5, 1)) | near(deviation, error)
        is_exact |= near(np.nansum(samples, axis=0), 2 * error * np.sqrt(len(samples)))
        has_more_digits = (self._precision[candidates] < error / 2).all(axis=1)
        is_exact &= self._is_varied | self._is_labelled[candidates] | has_more_digits
        is_exact &= np.nanmax(deviation / error) > 4  # Copies of one spectrum equal their mean.
        is_named = self._has_unique_label[candidates]
        if not (is_exact | is_named).any():
            return []
        # A label suffices for a median, a mean that is out of date, or a row outside the samples'
        # range. So does the company of exact statistics of a whole table.
        is_extreme = ((rows <= np.nanmin(samples, 0)) | (rows >= np.nanmax(samples, 0))).all(axis=1)
        is_central = near(mean, deviation / 4) | near(np.nanmedian(samples, axis=0), error)
        has_company = is_exact.any() and len(samples) + len(rows) == len(self._values)
        is_found = is_exact | ((is_named | has_company) & (is_extreme | is_central))
        return np.array(candidates)[is_found].tolist()


def _precision(values: Floats) -> Floats:
    """The place value of each number's last digit, such as 0.001 for 0.123.

    Each row is taken to be rounded to a fixed number of decimals, or of significant digits.
    """
    magnitude = np.nan_to_num(np.abs(values))
    precision = 1e-6 * magnitude + 1e-12  # No finer than float32.
    for first_place in 1, 10 ** np.floor(np.log10(magnitude + 1e-30)):
        for digits in range(8):
            multiples = magnitude * (10**digits / first_place)
            is_rounded = (np.abs(multiples - np.rint(multiples)) < 1e-6).all(axis=1, keepdims=True)
            precision = np.maximum(precision, is_rounded * first_place / 10**digits)
    return precision
