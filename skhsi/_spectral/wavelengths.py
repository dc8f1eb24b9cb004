"""Find the bands, and their wavelengths, among the names of a table's columns or an image's bands.

Names that differ only in a number, such as X500 and X510, form a family. The bands are usually the
largest family. Its numbers are either positions on a spectral axis, or merely count the bands.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.units import (
    DIVIDE,
    MANY_BANDS,
    MICRONS,
    NM,
    RAMAN,
    UNKNOWN,
    WAVENUMBER,
    Axis,
    axis_of,
    checked_unit,
    could_be_wavenumbers,
    spelled_out,
    unit_in,
    words_beside_unit,
)
from skhsi._utils.typing import Bools, Floats, Ints

# The text before a name's number. R's janitor package writes 2.49 as X2_490, so the 2 there belongs
# to the number. In S2_490 or rep2_490, the 2 belongs to the prefix, and the number is 490.
_PREFIX = r"(?!x\d)[^\W\d_]+\d\d?(?=_\d{3})|[^\W\d_]\D*?"
_NAME = re.compile(
    rf"(?:#\s*)?(?:(?P<minus>[-−])|(?P<prefix>{_PREFIX})??[\s_.(\[]*)"
    r"(?P<number>\d+(?:[.,_]\d+)?(?:e[+-]?\d+)?)(?P<suffix>\D*)"
)
_SPACED_THOUSANDS = re.compile(r"^(\d\d?)[ '’](?=\d{3}\b)")
#: The name of a column whose numbers are samples, and not wavelengths.
IDENTIFIER = re.compile(r"(?i)id\b|sample|name|plot")
#: The shortest usual wavelength, in nm. Numbers that all lie below it more likely count something.
SHORTEST = 180
_USUAL_PREFIXES = ("", "b", "band", "v", "wl", "x")
_WIDEST_STEP = 50  # In nm, between the bands of a hyperspectral camera.
#: Consecutively numbered columns with an unusual prefix are bands only if there are this many.
#: Other numbered columns, such as rep1 to rep3, are fewer.
LONG_COUNT = 10


class BandColumns(NamedTuple):
    """The positions of the names that are bands, and their wavelengths in nm if they give any."""

    positions: Ints
    wavelengths: Floats | None


class Family(NamedTuple):
    """Names that differ only in a number. ``axis`` is None if the numbers merely count bands."""

    positions: Ints
    numbers: Floats
    axis: Axis | None
    example: str


def band_columns(names: Iterable[Any]) -> BandColumns | None:
    """Find the bands among column names: the largest family with one prefix and a number each.

    ``D4052`` beside ``750, 752, ...`` is thus a trait. Names that merely count, such as ``band1,
    band2, ...``, are bands of unknown wavelength.

    >>> band_columns(["id", "BP50", "X0.5", "X0.51"])
    BandColumns(positions=array([2, 3]), wavelengths=array([500., 510.]))
    """
    found = named_bands(names)
    return found and BandColumns(found.positions, found.axis and found.axis.wavelengths)


def named_bands(
    names: Iterable[Any], unit: str | None = None, stated: str | None = None
) -> Family | None:
    """The family of names that are the bands, if any. The options are those of :func:`families`."""
    return main_family(families(names, unit, stated))


def main_family(found: list[Family]) -> Family | None:
    """The largest family that has an axis or, if none has one, the largest of all."""
    with_axis = [family for family in found if family.axis]
    return only_family(with_axis) if with_axis else next(iter(found), None)


def axis_of_all(names: Sequence[Any], unit: str | None = None) -> Axis | None:
    """The axis of these names, if each of them gives a position on it."""
    found = named_bands(names, unit)
    return found.axis if found and len(found.positions) == len(names) else None


def families(
    names: Iterable[Any], unit: str | None = None, stated: str | None = None
) -> list[Family]:
    """Each set of names that could be bands, the largest first.

    Columns such as yield_2019 and yield_2020 are not bands if there is a larger set. ``unit``
    overrules any unit in the names. So does a unit ``stated`` in a heading, unless the size of the
    numbers shows that it confuses nm and µm.
    """
    members, unit = defaultdict(list), checked_unit(unit)
    for position, name in enumerate(names):
        if match := _NAME.fullmatch(_SPACED_THOUSANDS.sub(r"\1", spelled_out(name))):
            number = float(re.sub("[,_]", ".", match["number"])) * (-1 if match["minus"] else 1)
            key, own = _pattern(match["prefix"] or "", match["suffix"])
            fits = stated != (NM if number < DIVIDE else MICRONS)
            members[key].append((position, number, unit or (fits and stated) or own, str(name)))
    found: list[Family] = []
    for rank, (key, alike) in enumerate(sorted(members.items(), key=lambda item: -len(item[1]))):
        try:
            family = _family(key, alike)
        except ValueError:
            if rank == 0:
                raise
            continue
        if family and not (found and are_years(family.numbers)):
            found.append(family)
    return found


def only_family(found: list[Family]) -> Family:
    """The first and largest of these families. Raise an error if another may also be bands."""
    best, *others = found
    if rival := next((other for other in others if _may_also_be_bands(other, best)), None):
        raise ValueError(
            f"Two sets of columns name bands, like {best.example!r} and {rival.example!r}. Keep or "
            "rename one set. In reading a table, `band_columns` takes one or both, as ranges "
            "FIRST:LAST or patterns with *."
        )
    return best


def _may_also_be_bands(other: Family, best: Family) -> bool:
    """Whether the ``other`` family may be bands too, beside the ``best`` one.

    It may if it has too many columns to be traits, or if its wavelengths are closely spaced and
    extend the range of the best family, as those of a second camera do.
    """
    size, best_size = len(other.positions), len(best.positions)
    if size >= min(max(5, best_size // 10), best_size, MANY_BANDS):
        return True
    if not (other.axis and best.axis):
        return False
    own, theirs = other.axis.wavelengths, best.axis.wavelengths
    beyond = np.maximum(own - theirs.max(), theirs.min() - own)
    are_close = np.median(np.abs(np.diff(own))) <= _WIDEST_STEP
    return bool(are_close and beyond.max() > 0 and (size > 2 or beyond.min() <= _WIDEST_STEP))


def bare_axis(numbers: Floats) -> Axis:
    """The axis of numbers that a file gives without a unit."""
    return axis_of(numbers, UNKNOWN if could_be_wavenumbers(numbers) else None)


def monotonicity(numbers: Floats) -> float:
    """|fraction of steps up − fraction of steps down|: 1 for sorted numbers, near 0 for noise."""
    return float(abs(np.sign(np.diff(numbers)).mean()))


def is_axis(numbers: Floats) -> bool:
    """Whether numbers could be a spectral axis.

    They must be sorted, except for a few steps back where detectors overlap. The first step must
    also be like the others. A far larger one suggests that the first number is an identifier.
    """
    if len(numbers) < 3 or not monotonicity(numbers) > 0.8:
        return False
    first, *others = np.abs(np.diff(numbers))
    return bool(first <= 5 * max(others))


def are_years(numbers: Floats) -> bool:
    """Whether there are at most 30 numbers, and all of them could be years."""
    return len(numbers) <= 30 and bool(_is_year(numbers).all())


def _is_year(numbers: Floats) -> Bools:
    return np.isin(numbers, np.arange(1950, 2060))


@lru_cache(maxsize=256)
def _pattern(prefix: str, suffix: str) -> tuple[tuple[str, str], str | None]:
    """The key that a family's names share, which is their text, and the unit that it states."""
    return (prefix, " ".join(words_beside_unit(suffix))), unit_in(f"{prefix} {suffix}")


def _family(key: tuple[str, str], members: list[tuple[int, float, Any, str]]) -> Family | None:
    """The family of the names that share ``key``, or None if they cannot be bands.

    Each member is a name's position, its number, its unit or None, and the name itself.
    """
    positions, numbers, units, names = (np.array(part) for part in zip(*members, strict=True))
    kept = _of_similar_magnitude(numbers)
    positions, numbers, units, example = positions[kept], numbers[kept], units[kept], names[kept][0]
    if len(numbers) < 2:
        return None
    steps, named = np.diff(numbers), set(units.tolist()) - {None}
    # Rising whole numbers that start below 100 may only count the bands, as in band1, band2, ...
    if (numbers % 1 == 0).all() and 0 <= numbers[0] < DIVIDE and (steps > 0).all():
        from_one, by_one = numbers[0] <= 1, np.median(steps) == 1
        has_unit = named and not (from_one and key[0])
        usual = key[0] in _USUAL_PREFIXES and not key[1]
        if not has_unit and (
            (usual and from_one) or (by_one and len(numbers) >= (3 if usual else LONG_COUNT))
        ):
            return Family(positions, numbers, None, str(example))
        if from_one and not has_unit:
            return None
    if named & {WAVENUMBER, RAMAN}:
        _check_no_thousands(numbers, names)
    if len(named) > 1:
        parts = map(axis_of, numbers[:, None], units)
        axis: Axis | None = Axis(np.concatenate([part.wavelengths for part in parts]), NM)
    else:
        axis = axis_of(numbers, str(named.pop())) if named else _axis_without_unit(numbers)
    return axis and Family(positions, numbers, axis, str(example))


def _check_no_thousands(numbers: Floats, names: Iterable[str]) -> None:
    """Refuse wavenumbers with a thousands separator, where 1.010 stands for 1010 cm⁻¹."""
    leaps = len(numbers) > 2 and np.abs(np.diff(numbers)).max() > 0.8 * np.ptp(numbers)
    marked = [name for name in names if re.search(r"(?<![\d.,])[1-9]\d?[.,]\d{3}", name)]
    if marked and (leaps or numbers.max() < 30):
        raise ValueError(f"{marked[0]} has a thousands separator. Save the axis without one.")


def _of_similar_magnitude(numbers: Floats) -> Bools:
    """A mask without the few numbers whose magnitude shows that they are not bands.

    X1 is not a band beside X500 and X510, and 2023 is not a band beside 0.5 and 0.51.
    """
    small = (numbers < DIVIDE) & (numbers % 1 == 0)
    large = numbers >= max(DIVIDE, 1.8 * numbers[small].max(initial=0))
    if (small | large).all() and large.sum() > small.sum():
        return large
    small, years = numbers < DIVIDE, _is_year(numbers)
    if (small | years).all() and small.sum() > years.sum():
        return small
    return np.ones(len(numbers), bool)


def _axis_without_unit(numbers: Floats) -> Axis | None:
    """The axis of numbers whose names state no unit, or None if they cannot be one."""
    if numbers.min() >= DIVIDE:
        return bare_axis(numbers)
    # Bare small numbers are an axis only if they run in order; a row of data does not.
    order = monotonicity(numbers)
    if order > 0.8 and numbers.min() >= 0.1 and numbers.max() < 30 and (numbers % 1).any():
        return axis_of(numbers)
    if order == 1 and len(numbers) >= MANY_BANDS and numbers.max() >= DIVIDE:
        return axis_of(numbers, UNKNOWN)
    return None
