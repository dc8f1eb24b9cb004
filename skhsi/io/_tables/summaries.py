"""Rows that sum up others, as a spreadsheet's mean does. Their numbers tell, not their names."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from skhsi._utils.typing import Floats

_WORD = re.compile(r"(?i)(grand |sub)?(totals?|sum|mean|average|avg|median|sd|st[d. ]*dev|std)\W*")
_AT_AN_END = 8  # The most rows of statistics above or below a table.
_UNDER_A_GROUP = 4
_LARGEST_GROUP = 50
_NAMING_COLUMNS, _MOST_NAMED = 3, 50
_JUDGED_VALUES = 300_000
# A row must agree with a statistic in this many digits in which samples differ, over all its bands.
_DIGITS = 6


def summary_rows(values: Floats, cells: pd.DataFrame, header: Floats) -> list[int]:
    """The rows that are statistics of all below them, of all above, or of each group in turn.

    A formula over a whole column takes in the number in its ``header`` too.
    """
    count, width = values.shape
    if count < 3:
        return []
    judged = min(width, int(np.clip(_JUDGED_VALUES // count, 8, 100)))
    with warnings.catch_warnings(action="ignore"):  # Of bands without values, and zero spreads.
        columns = np.linspace(0, width - 1, judged).astype(int)
        table = _Table(values[:, columns], cells, header[columns])
        return table.statistics_at_an_end() or table.statistics_of_groups() or table.named_ones()


class _Table:
    def __init__(self, values: Floats, cells: pd.DataFrame, header: Floats) -> None:
        self._header = header
        self._values, self._steps, self._cells = values, _rounding(values), cells
        blank = (cells.iloc[:, :1] == "").to_numpy().any(axis=1)
        self._unnamed = blank & (blank.mean() < 0.5)

    def statistics_at_an_end(self) -> list[int]:
        count, best = len(self._values), list[int]()
        for size in range(1, min(_AT_AN_END, count - 3) + 1):
            for block, rows in (
                (slice(-size), range(count - size, count)),
                (slice(size, None), range(size)),
            ):
                found = self._statistics_of(block, rows)
                if len(found) > max(len(best), (size - 1) // 2):
                    best = found
        return best

    def named_ones(self) -> list[int]:
        """Those with a name such as Mean or with none, anywhere under the rows they sum up."""
        words = self._cells.iloc[:, :_NAMING_COLUMNS].map(lambda cell: bool(_WORD.fullmatch(cell)))
        named = np.flatnonzero(words.any(axis=1).to_numpy() | self._unnamed)[:_MOST_NAMED]
        found, start = list[int](), 0
        for row in named.tolist():
            under = range(row, min(row + _UNDER_A_GROUP, len(self._values)))
            if row - start > 1 and (statistics := self._statistics_of(slice(start, row), under)):
                found, start = found + statistics, statistics[-1] + 1
        return found

    def _statistics_of(self, block: slice, rows: range) -> list[int]:
        """Those of the rows that equal a statistic of the block, but for rounding."""
        samples, found, proven = self._values[block], [], False
        spread = np.nanstd(samples, axis=0)
        statistics = list(_statistics(samples, self._header, np.median(self._steps[block], axis=0)))
        for row in rows:
            own, step = self._values[row], self._steps[row]
            known = np.isfinite(own + spread)
            # A name such as Mean allows for one that was worked out before a row was corrected.
            slack = step / 2 + (spread / 4 if (worded := self._is_worded(row)) else 0)
            errors = [
                e for value, e in statistics if (np.abs(own - value) <= slack + e)[known].all()
            ]
            if not (known.any() and errors):
                continue
            reach = np.maximum(spread, np.abs(own - np.nanmean(samples, axis=0)))
            digits = np.log10(np.maximum(reach / step, 1))[known]
            if worded or self._unnamed[row] or (len(digits) > 2 and digits.sum() >= _DIGITS):
                found.append(row)
                # One that is nearly a copy of a sample may agree with a statistic by chance.
                near = 2 * (step + errors[0])
                proven |= worded or not (np.abs(samples - own) <= near)[:, known].all(axis=1).any()
        return found if proven else []

    def statistics_of_groups(self) -> list[int]:
        """The rows from the mean or total under each group on, if most of the table is so."""
        if self._values.size > _JUDGED_VALUES:  # Nobody lays out so long a table by hand.
            return []
        values, sizes = np.nan_to_num(self._values), np.zeros(len(self._values), int)
        sums = np.cumsum(np.vstack([0 * values[0], values]), axis=0)
        for size in range(2, min(_LARGEST_GROUP, len(values) - 1) + 1):
            total, step = sums[size:-1] - sums[: -size - 1], self._steps[size:]
            for factor in (1, size):
                agrees = np.abs(values[size:] - total * factor / size) <= step * factor
                sizes[size:][agrees.all(axis=1) & (sizes[size:] == 0)] = size
        rows, found, covered = np.flatnonzero(sizes).tolist(), [], 0
        if len(rows) < 2 or 2 * (sizes[rows] + _UNDER_A_GROUP).sum() < len(values):
            return []
        for row in rows:
            under = range(row, min(row + _UNDER_A_GROUP, len(values)))
            if statistics := self._statistics_of(slice(row - sizes[row], row), under):
                found += statistics
                covered += sizes[row] + len(statistics)
        return sorted(set(found)) if len(found) > 1 and 2 * covered >= len(values) else []

    def _is_worded(self, row: int) -> bool:
        """Whether a row alone has a name such as Mean. A class called "average" recurs."""
        return any(
            _WORD.fullmatch(cell) and (self._cells.iloc[:, i] == cell).sum() == 1
            for i, cell in enumerate(self._cells.iloc[row])
        )


def _statistics(samples: Floats, header: Floats, step: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Each with the error that rounding the samples afterwards may have caused in it."""
    n, mean = np.isfinite(samples).sum(axis=0), np.nanmean(samples, axis=0)
    spread = np.nanstd(samples, axis=0)
    error, deviation = step * np.minimum(1.2 / np.sqrt(n), 0.5), spread * np.sqrt(n / (n - 1))
    for total, count in ((mean * n, n), (mean * n + header, n + 1)):
        yield total / count, error
        yield total, error * n
    yield spread, 1.5 * error
    # The standard deviation, the standard error, the coefficient of variation and the variance.
    for factor in (1, 1 / np.sqrt(n), 1 / mean, 100 / mean, deviation):
        yield factor * deviation, 3 * np.abs(factor) * error
    for statistic in (np.nanmin, np.nanmax, np.nanmedian):
        yield statistic(samples, axis=0), step / 2


def _rounding(values: Floats) -> Floats:
    """The last digit of each value, in a row of fixed decimals or of fixed significant digits."""
    size = np.abs(values)
    leading = 10 ** np.floor(np.log10(np.where(size > 0, size, np.nan)))
    steps = np.nan_to_num(1e-6 * size) + 1e-12  # What float32 keeps.
    for first in (np.ones(values.shape), leading):
        coarsest = np.zeros(values.shape)
        for digits in range(9, -1, -1):
            counts = values / (step := first / 10**digits)
            whole = ~(np.abs(counts - np.rint(counts)) > 1e-6).any(axis=1)
            coarsest[whole] = step[whole]
        steps = np.fmax(steps, coarsest)
    return steps
