"""Find the rows of a table that are statistics of other rows, such as a spreadsheet's mean.

Such a row may have no label, or one in any language, and a real sample may be called "average". So
it is recognised by its numbers, which equal a statistic of other rows to within their rounding. A
label such as Mean, or a missing one, only lowers the evidence that is needed.
"""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from skhsi._utils.typing import Floats

_LABEL = re.compile(r"(?i)(grand |sub)?(totals?|sum|mean|average|avg|median|sd|st[d. ]*dev|std)\W*")
_MAX_ROWS_AT_AN_END = 8  # Rows of statistics above or below the whole table.
_MAX_ROWS_UNDER_A_GROUP = 4
_MAX_GROUP_SIZE = 50
_N_LABEL_COLUMNS = 3  # The first columns, in which labelled rows are sought.
_MAX_LABELLED_ROWS = 50
_MAX_VALUES = 300_000  # A larger table is examined in fewer bands.
# A row with an ordinary label must agree with a statistic in this many digits, summed over the
# bands. Only the digits in which the samples differ count.
_MIN_DIGITS = 6


def summary_rows(values: Floats, cells: pd.DataFrame, header: Floats) -> list[int]:
    """The positions of rows that are statistics of the whole table, or of a group of its rows.

    ``cells`` holds the text beside the ``values``. ``header`` holds the number at the top of each
    column, which a spreadsheet's formula over the whole column takes in too.
    """
    n_rows, n_bands = values.shape
    if n_rows < 3:
        return []
    n_examined = min(n_bands, int(np.clip(_MAX_VALUES // n_rows, 8, 100)))
    bands = np.linspace(0, n_bands - 1, n_examined).astype(int)
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of empty bands and zero spreads.
        search = _Search(values[:, bands], cells, header[bands])
        return search.at_an_end() or search.under_each_group() or search.at_labelled_rows()


class _Search:
    """Three places to look for statistics. Each method returns the rows that it finds."""

    def __init__(self, values: Floats, cells: pd.DataFrame, header: Floats) -> None:
        self._values, self._cells, self._header = values, cells, header
        self._precision = _precision(values)
        # An empty first cell marks a row only if most rows have one that is filled.
        blank = (cells.iloc[:, :1] == "").to_numpy().any(axis=1)
        self._unnamed = blank & (blank.mean() < 0.5)

    def at_an_end(self) -> list[int]:
        """Look in the last or first few rows, for statistics of all the other rows."""
        n_rows, best = len(self._values), list[int]()
        for size in range(1, min(_MAX_ROWS_AT_AN_END, n_rows - 3) + 1):
            for block, candidates in (
                (slice(-size), range(n_rows - size, n_rows)),
                (slice(size, None), range(size)),
            ):
                found = self._statistics_of(block, candidates)
                if len(found) > max(len(best), (size - 1) // 2):  # At least half the candidates.
                    best = found
        return best

    def under_each_group(self) -> list[int]:
        """Look for a mean or total under each group, if most of the table is laid out like that."""
        if self._values.size > _MAX_VALUES:  # Nobody lays out so long a table by hand.
            return []
        values = np.nan_to_num(self._values)
        # For each row, the smallest number of rows right above it whose mean or total it is.
        group_size = np.zeros(len(values), int)
        running_sums = np.cumsum(np.vstack([0 * values[0], values]), axis=0)
        for size in range(2, min(_MAX_GROUP_SIZE, len(values) - 1) + 1):
            total_above = running_sums[size:-1] - running_sums[: -size - 1]
            for factor in (1, size):  # The mean, and then the total.
                error = np.abs(values[size:] - total_above * factor / size)
                agrees = (error <= self._precision[size:] * factor).all(axis=1)
                group_size[size:][agrees & (group_size[size:] == 0)] = size
        rows = np.flatnonzero(group_size).tolist()
        if len(rows) < 2 or 2 * (group_size[rows] + _MAX_ROWS_UNDER_A_GROUP).sum() < len(values):
            return []
        found, n_covered = [], 0
        for row in rows:
            group = slice(row - group_size[row], row)
            if statistics := self._statistics_of(group, self._rows_from(row)):
                found += statistics
                n_covered += group_size[row] + len(statistics)
        return sorted(set(found)) if len(found) > 1 and 2 * n_covered >= len(values) else []

    def at_labelled_rows(self) -> list[int]:
        """Look at rows that are unnamed or labelled like Mean, for statistics of the rows above."""
        labels = self._cells.iloc[:, :_N_LABEL_COLUMNS]
        labelled = labels.map(lambda cell: bool(_LABEL.fullmatch(cell))).any(axis=1).to_numpy()
        found, start = list[int](), 0
        for row in np.flatnonzero(labelled | self._unnamed)[:_MAX_LABELLED_ROWS].tolist():
            if row - start < 2:
                continue
            if statistics := self._statistics_of(slice(start, row), self._rows_from(row)):
                found, start = found + statistics, statistics[-1] + 1
        return found

    def _rows_from(self, row: int) -> range:
        return range(row, min(row + _MAX_ROWS_UNDER_A_GROUP, len(self._values)))

    def _statistics_of(self, block: slice, candidates: range) -> list[int]:
        """The candidate rows that equal a statistic of the block's rows, to within rounding."""
        samples, found, is_certain = self._values[block], [], False
        spread = np.nanstd(samples, axis=0)
        usual_precision = np.median(self._precision[block], axis=0)
        statistics = list(_statistics(samples, self._header, usual_precision))
        for row in candidates:
            own, precision = self._values[row], self._precision[row]
            known, is_labelled = np.isfinite(own + spread), self._has_unique_label(row)
            # A row labelled Mean may be out of date, if a sample was corrected afterwards.
            tolerance = precision / 2 + (spread / 4 if is_labelled else 0)
            errors_of_matches = [
                error
                for statistic, error in statistics
                if (np.abs(own - statistic) <= tolerance + error)[known].all()
            ]
            if not (known.any() and errors_of_matches):
                continue
            variation = np.maximum(spread, np.abs(own - np.nanmean(samples, axis=0)))
            digits = np.log10(np.maximum(variation / precision, 1))[known]
            has_enough_digits = len(digits) > 2 and digits.sum() >= _MIN_DIGITS
            if is_labelled or self._unnamed[row] or has_enough_digits:
                found.append(row)
                # A row that is nearly a copy of a sample may equal the median or an extreme by
                # chance. It is reported only together with a row that is not.
                close = np.abs(samples - own) <= 2 * (precision + errors_of_matches[0])
                copies_a_sample = close[:, known].all(axis=1).any()
                is_certain |= is_labelled or not copies_a_sample
        return found if is_certain else []

    def _has_unique_label(self, row: int) -> bool:
        """Whether only this row has a label such as Mean. A class called "average" would recur."""
        return any(
            _LABEL.fullmatch(cell) and (self._cells.iloc[:, i] == cell).sum() == 1
            for i, cell in enumerate(self._cells.iloc[row])
        )


def _statistics(
    samples: Floats, header: Floats, precision: Floats
) -> Iterator[tuple[Floats, Floats]]:
    """Yield each statistic of the samples, with a bound on its error.

    The error arises if the samples were rounded to ``precision`` after the statistic was computed.
    """
    n, mean = np.isfinite(samples).sum(axis=0), np.nanmean(samples, axis=0)
    population_sd = np.nanstd(samples, axis=0)
    sd = population_sd * np.sqrt(n / (n - 1))
    # Four standard errors of a mean of uniform rounding errors, which is at most half a digit.
    error = precision * np.minimum(1.2 / np.sqrt(n), 0.5)
    for total, count in ((mean * n, n), (mean * n + header, n + 1)):
        yield total / count, error
        yield total, error * n
    yield population_sd, 1.5 * error
    # The standard deviation, the standard error, the coefficient of variation as a fraction and in
    # percent, and the variance.
    for factor in (1, 1 / np.sqrt(n), 1 / mean, 100 / mean, sd):
        yield factor * sd, 3 * np.abs(factor) * error
    for statistic in (np.nanmin, np.nanmax, np.nanmedian):
        yield statistic(samples, axis=0), precision / 2


def _precision(values: Floats) -> Floats:
    """The place value of each number's last digit, such as 0.001 for 0.123.

    Each row is taken to be rounded to a fixed number of decimals, or of significant digits.
    """
    magnitude = np.abs(values)
    leading_place = 10 ** np.floor(np.log10(np.where(magnitude > 0, magnitude, np.nan)))
    precision = np.nan_to_num(1e-6 * magnitude) + 1e-12  # No finer than float32.
    for first_place in (np.ones(values.shape), leading_place):
        coarsest = np.zeros(values.shape)
        for digits in range(9, -1, -1):
            place = first_place / 10**digits
            multiples = values / place
            is_rounded = ~(np.abs(multiples - np.rint(multiples)) > 1e-6).any(axis=1)
            coarsest[is_rounded] = place[is_rounded]
        precision = np.fmax(precision, coarsest)
    return precision
