"""Named columns of text, as in a lab's sheet, and how they become numbers, classes or identifiers.

Every cell stays text until a column is asked for as something else, so that 007 stays 007.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._utils.log import listed
from skhsi._utils.outputs import PathLike
from skhsi._utils.text import ENCODING, as_list, plain, spelled_as
from skhsi._utils.typing import Bools, Ints
from skhsi.io._tables.cells import Options, read_grids
from skhsi.io._tables.numbers import decimal_mark, is_missing, is_number, parse_numbers
from skhsi.io._values import HUGE

# Cells that are not plain numbers, but are no class names either: 1.5 mg, $2.50, 12%.
_QUANTITY = re.compile(r"[^\w\s]?\s*\d*[.,]\d|\d+\s*%")
_LIMIT = re.compile(r"^[<≤＜>≥＞]=?\s*(?=[-+−]?[.,]?\d)")  # The sign in <0.5 or >= 100.
_TRUTH = {"false": "0", "true": "1"}
_DITTO = ('"', "''", "”", "〃")
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,14})([.,]0{1,2})?")


@dataclass(frozen=True)
class Sheet:
    """Named columns of text. Get a sheet from :func:`read_sheet`.

    Attributes
    ----------
    columns : DataFrame
        Its index says where each row is in the file, such as on which line.
    decimal : str or None
        The decimal mark. If None, it is inferred from the columns that are read as numbers.
    separator : str or None
        The separator of a text file.
    """

    path: Path
    columns: pd.DataFrame
    decimal: str | None
    separator: str | None

    def has(self, name: str) -> bool:
        """Whether there is a column of this name, in any letter case."""
        return plain(name) in map(plain, self.columns.columns)

    def column(self, name: str) -> "pd.Series[str]":
        """The column of this name. If no name matches exactly, letter case is ignored."""
        names = list(self.columns.columns)
        found = [i for i, own in enumerate(names) if own == name]
        found = found or [i for i, own in enumerate(names) if plain(own) == plain(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename one.")
        if not found:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns, apart from any spectra, are: "
                f"{', '.join(names[:30]) or 'nothing'}."
            )
        return self.columns.iloc[:, found[0]]

    def place(self, row: int | np.integer) -> str:
        """Where the row at this position is in the file, as in "line 7"."""
        return f"{self.columns.index.name} {self.columns.index[row]}"

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds any number or quantity, and so cannot be a list of names."""
        return any(map(_is_quantity, self.column(name)))

    def traits(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as numbers, with NaN where not measured. Any other text is an error."""
        for name in names:
            problem = "is only a limit. Only a target can be one, and lab_values() reads it"
            self._refuse(name, self._sides(name) != 0, problem)
        return self._numbers(names)

    def lab_values(
        self, names: str | Sequence[str], std: str | Mapping[str, str] | None = None
    ) -> dict[str, pd.DataFrame]:
        """Traits with their detection limits and known errors, as in ``gp.fit(X, **values)``.

        ``std`` names the column of each trait's standard errors, as in ``{"N": "N_sd"}``. For one
        trait, the column's name is enough.

        Returns
        -------
        dict of DataFrame
            ``y``, as from :meth:`traits`. If any cell is a limit, such as <0.5 or >100, ``y`` holds
            that number, and ``censored`` has −1 or +1 there. With ``std``, there is ``y_std`` too.
        """
        names = as_list(names)
        of_trait = error_columns(std, names)
        numbers = self._numbers([*names, *of_trait.values()])
        found = {"y": numbers[names]}
        if of_trait:
            for name in of_trait.values():
                is_wrong = (numbers[name] < 0).to_numpy() | (self._sides(name) != 0)
                self._refuse(name, is_wrong, "is no standard error. Give 0 or a positive number")
            errors = pd.DataFrame({trait: numbers[name] for trait, name in of_trait.items()})
            found["y_std"] = errors.reindex(columns=names)
        sides = pd.DataFrame({name: self._sides(name) for name in names}, numbers.index)
        return found | ({"censored": sides} if sides.to_numpy().any() else {})

    def _sides(self, name: str) -> Ints:
        """For each cell, −1 if it is like <0.5, +1 if it is like >100, and otherwise 0."""
        cells = self.column(name)
        return np.array([(-1 if c[0] in "<≤＜" else 1) if _LIMIT.match(c) else 0 for c in cells])

    def _numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as numbers. A limit gives its number."""
        cells = {name: [_LIMIT.sub("", cell) for cell in self.column(name)] for name in names}
        every = [cell for own in cells.values() for cell in own]
        mark = self.decimal or decimal_mark(self.path, every, self.separator)
        remedy = "write a detection limit with its number, as in <0.5"
        columns = {}
        for name, own in cells.items():
            values = parse_numbers(own, mark, partial(self._where, name), remedy)
            problem = "is not a measurement. Empty the cell if nothing was measured"
            self._refuse(name, np.isinf(values) | (values == -9999), problem)
            columns[name] = np.where(np.abs(values) > HUGE, np.nan, values)
        return pd.DataFrame(columns, self.columns.index)

    def _where(self, name: str, row: int) -> str:
        return f"{self.path}, {self.place(row)}, column {name}"

    def _refuse(self, name: str, is_wrong: Bools, problem: str) -> None:
        if is_wrong.any():
            row = int(is_wrong.argmax())
            cell = self.column(name).iloc[row]
            raise ValueError(f"{self._where(name, row)}: {cell!r} {problem}.")

    def classes(self, name: str) -> NDArray[Any]:
        """A column as labels, with None where empty. If all are whole numbers, they are ints."""
        cells = self._normalised_cells(name)
        # "None" and "null" mean a missing trait, but people do use them as names of classes.
        labels = [None if is_missing(c) and c.lower() not in ("none", "null") else c for c in cells]
        whole = {label: _WHOLE.fullmatch(label) for label in labels if label}
        if all(whole.values()):
            codes = {label: int(match[1]) for label, match in whole.items() if match}
            return np.array([codes[label] if label else None for label in labels], dtype=object)
        self._check_spelling(labels, name, "class")
        return np.array(labels, dtype=object)

    def covariate(self, name: str, numeric: bool | None = None) -> NDArray[Any]:
        """A column as numbers or as categories, by default whichever most of its cells hold."""
        cells = self.column(name)
        if numeric is None:
            counted = [_is_quantity(cell) for cell in cells if not is_missing(cell)]
            numeric = 2 * sum(counted) > len(counted)
        if not numeric:
            labels = self.classes(name)
            return np.array([None if c is None else str(c) for c in labels], dtype=object)
        as_numbers = cells.map(lambda cell: _TRUTH.get(cell.lower(), cell)).to_frame(name)
        return replace(self, columns=as_numbers).traits([name])[name].to_numpy()

    def row_names(self, without: Sequence[str] = ()) -> NDArray[Any] | None:
        """The first column that tells all rows apart and holds no measurements, if there is one."""
        for name, cells in self.columns.items():
            if are_names(cells) and cells.is_unique and plain(name) not in map(plain, without):
                return cells.to_numpy(object)
        return None

    def identifiers(self, name: str, pattern: str | None = None) -> NDArray[Any]:
        """A column as text, None where it is empty.

        If the regular expression ``pattern`` is given, the identifier is the part of the cell that
        its first group matches or, if it has no group, that the whole pattern matches.
        """
        cells = self._normalised_cells(name)
        try:
            search = re.compile(pattern or "(?s).+").search
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
        found = []
        for row, cell in enumerate(cells):
            match = search(cell)
            if cell and not match:
                raise ValueError(
                    f"{self.path}, {self.place(row)}: {cell!r} does not match the pattern "
                    f"{pattern!r}."
                )
            found.append((match[min(match.re.groups, 1)] or None) if match else None)
        self._check_spelling(found, name, "identifier")
        return np.array(found, dtype=object)

    def _normalised_cells(self, name: str) -> list[str]:
        """A column's cells in one Unicode form, since macOS writes é as two characters."""
        cells = self.column(name)
        problem = "is a ditto mark. Write out what it stands for"
        self._refuse(name, cells.isin(_DITTO).to_numpy(), problem)
        return [unicodedata.normalize("NFC", cell) for cell in cells]

    def _check_spelling(self, labels: Sequence[str | None], name: str, what: str) -> None:
        """Refuse two labels that differ only in case, spacing or a final full stop."""
        spellings: dict[str, str] = {}
        for label in filter(None, labels):
            key = " ".join(plain(label).rstrip(".").split())
            if (first := spellings.setdefault(key, label)) != label:
                raise ValueError(
                    f"{self.path}, column {name}: are {first!r} and {label!r} the same {what}? "
                    "If so, spell them alike. If not, make them differ by more than case or "
                    "punctuation."
                )


def read_sheet(
    path: PathLike | pd.DataFrame,
    column: str | Sequence[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = ENCODING,
) -> Sheet:
    """Read a table without spectra, such as the results from a lab.

    Parameters
    ----------
    path : str, path, or pandas or polars DataFrame
    column : str or sequence of str
        The name of a column, by which the header's row is found. If several names are given, the
        table must have at least one of them.
    sheet, decimal, encoding : optional
        As in :func:`read_table`.
    """
    source = Path(path) if isinstance(path, str | os.PathLike) else path
    grids = read_grids(source, Options(sheet, decimal, encoding))
    wanted = [column] if isinstance(column, str) else list(column)
    # A line above the table, such as "Sample, leaves", is narrower than the header.
    found = [
        (grid, i)
        for grid in grids
        for i, cells in enumerate(grid.top)
        if set(map(plain, wanted)) & set(map(plain, cells))
    ]
    if not found:
        first = max((grid.top[i] for grid in grids for i in grid.wide[:1]), key=len, default=[])
        raise ValueError(
            f"{grids[0].path} has no column {' or '.join(map(repr, wanted))}, only: "
            f"{', '.join(filter(None, first[:30])) or 'nothing'}."
        )
    grid, position = max(found, key=lambda pair: pair[0].widths[pair[1]])
    if len(sheets := dict.fromkeys(str(own.options.sheet) for own, _ in found)) > 1:
        raise ValueError(
            f"{grid.path} has that column in several sheets: {', '.join(sheets)}. Choose one "
            "with `sheet`."
        )
    return Sheet(
        grid.path, grid.body(position, []).named(grid.top[position]), decimal, grid.separator
    )


def error_columns(std: str | Mapping[str, str] | None, traits: Sequence[str]) -> dict[str, str]:
    """The option ``std`` as the column of standard errors for each trait that has one."""
    if isinstance(std, str) and len(traits) != 1:
        raise ValueError(f"`std` must say whose errors {std} holds: one of {listed(traits, 30)}.")
    given = {traits[0]: std} if isinstance(std, str) else std or {}
    columns = {spelled_as(trait, traits): name for trait, name in given.items()}
    for trait, name in columns.items():
        if trait not in traits:
            raise ValueError(f"`std` names {trait}, but the targets are {listed(traits, 30)}.")
        if not isinstance(name, str) or plain(name) in map(plain, traits):
            raise ValueError(f"`std` must name a column of errors for {trait}; got {name!r}.")
    return columns


def samples_of(ids: Any, n_rows: int) -> Ints:
    """Each row's sample, numbered as they appear. A row without an identifier is a sample."""
    own = np.arange(n_rows)
    return own if ids is None else pd.factorize(np.where(pd.isna(ids), own, ids))[0]


def are_names(cells: Iterable[str]) -> bool:
    """Whether each cell is text or a whole number, as identifiers are and measurements are not."""
    return all(cell and (cell.isdecimal() or not is_number(cell)) for cell in cells)


def _is_quantity(cell: str) -> bool:
    return is_number(cell) or bool(_QUANTITY.match(cell) or _LIMIT.match(cell))
