"""Wavelengths as people write them: in column names, in band names and in several units."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skhsi._utils.typing import Floats, Ints

_NANO = r"nm|nanomet(?:er|re)s?"
_MICRO = r"[uμ]m|microns?|micromet(?:er|re)s?"
_NAME = re.compile(
    r"(?P<prefix>[^\W\d_][^\d]*?)??[\s_.(\[]*(?P<number>\d+(?:[.,_]\d+)?(?:e[+-]?\d+)?)"
    rf"[\s_.(\[]*(?P<unit>{_NANO}|{_MICRO})?[.)\]\s]*"
)
# No optical spectrum lies below 100 nm or above 100 µm, so a bare number tells its unit.
_DIVIDE = 100


class BandColumns(NamedTuple):
    """The positions of the names that are bands, and their wavelengths in nm if they give any."""

    positions: Ints
    wavelengths: Floats | None


def plain(text: Any) -> str:
    """Text without the differences that nobody means: case, outer space, Unicode form."""
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()


def nanometres_per_unit(values: Floats, unit: str | None = None) -> float:
    """The factor that turns these wavelengths into nm. Without a unit, their size decides."""
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError("Wavelengths must be positive numbers.")
    span = f"{values.min():g} to {values.max():g}"
    if values.min() < _DIVIDE <= values.max():
        raise ValueError(f"Wavelengths from {span} are neither all nm nor all µm.")
    factor, named = (1000.0, _MICRO) if values.max() < _DIVIDE else (1.0, _NANO)
    if unit and plain(unit) != "unknown" and not re.fullmatch(named, plain(unit)):
        raise ValueError(f"Wavelengths from {span} in {unit!r} are not optical ones in nm or µm.")
    return factor


def in_nanometres(values: Floats, unit: str | None = None) -> Floats:
    """These wavelengths in nm, without the rounding error of a conversion from µm."""
    return np.round(values * nanometres_per_unit(values, unit), 6)


def band_columns(names: Iterable[Any]) -> BandColumns | None:
    """Find the bands among column names: the largest family with one prefix and a number each.

    ``D4052`` beside ``750, 752, ...`` is thus a trait. Numbers that count from 0 or 1 are bands
    of unknown wavelength.

    >>> band_columns(["id", "BP50", "X0.5", "X0.51"])
    BandColumns(positions=array([2, 3]), wavelengths=array([500., 510.]))
    """
    families = defaultdict(list)
    for position, name in enumerate(names):
        if match := _NAME.fullmatch(plain(name)):
            number = float(re.sub("[,_]", ".", match["number"]))
            families[match["prefix"] or ""].append((position, number, match["unit"]))
    found = {prefix: _bands(prefix, members) for prefix, members in families.items()}
    ranked = sorted(
        ((prefix, bands) for prefix, bands in found.items() if bands),
        key=lambda item: (item[1].wavelengths is None, -len(item[1].positions)),
    )
    if not ranked:
        return None
    (prefix, best), *others = ranked
    for other, rival in others:
        # A few columns such as yield_2019 are no rival to hundreds of bands.
        least = min(max(5, len(best.positions) // 10), len(best.positions))
        if rival.wavelengths is not None and len(rival.positions) >= least:
            raise ValueError(
                f"Two sets of columns name wavelengths, like '{prefix}500' and '{other}500'. "
                "Keep one set, or name both alike."
            )
    return best


def _bands(prefix: str, members: list[tuple[int, float, str | None]]) -> BandColumns | None:
    if len(members) < 2:
        return None
    positions, numbers, units = (np.array(part) for part in zip(*members, strict=True))
    named = any(units)
    if not named and (numbers % 1 == 0).all() and numbers.min() < _DIVIDE:
        counts = numbers[0] <= 1 and (np.diff(numbers) > 0).all()
        return BandColumns(positions, None) if counts and prefix in ("", "b", "band", "x") else None
    if not named and numbers.min() < _DIVIDE:
        # Bare small numbers are µm only if they run in order; a row of data does not.
        in_order = abs(np.sign(np.diff(numbers)).mean()) > 0.8
        if not (in_order and numbers.min() >= 0.1 and numbers.max() < 30):
            return None
    factors = [
        nanometres_per_unit(number, unit)
        for number, unit in zip(numbers[:, None], units, strict=True)
    ]
    return BandColumns(positions, np.round(numbers * factors, 6))


def describe(wavelengths: Floats, chosen: Any = None) -> str:
    """Name the chosen wavelengths by their runs, as in "1350–1450, 2400 nm"."""
    order = np.argsort(wavelengths, kind="stable")
    marked = np.ones(len(order), bool) if chosen is None else np.asarray(chosen)[order]
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    ends = [(wavelengths[order[start]], wavelengths[order[stop - 1]]) for start, stop in edges]
    runs = [f"{low:g}" if low == high else f"{low:g}–{high:g}" for low, high in ends]
    return ", ".join([*runs[:6], "..."] if len(runs) > 6 else runs) + " nm"
