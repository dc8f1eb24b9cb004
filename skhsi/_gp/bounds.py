"""The limits within which a trait's predictions lie."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skhsi._utils.typing import Floats
from skhsi._utils.validation import position

_MOST_OUTSIDE = 0.25  # Noise can take some values past a limit. More mean another unit.


def stated_bounds(bounds: Any, traits: Sequence[str | int]) -> Floats:
    """The ``bounds`` parameter, of shape (2, M), infinite where it says nothing."""
    limits = np.outer([-np.inf, np.inf], np.ones(len(traits)))
    pairs = dict.fromkeys(traits, bounds) if not isinstance(bounds, Mapping) else bounds
    for trait, pair in {} if bounds is None else pairs.items():
        task = position(trait, len(traits), traits, "A key of bounds")
        try:
            low, high = pair
            limits[:, task] = -np.inf if low is None else low, np.inf if high is None else high
        except (TypeError, ValueError):
            limits[:, task] = np.nan
        if not limits[0, task] < limits[1, task]:
            raise ValueError(
                f"bounds must be a pair (low, high) with low < high, or a dict of such pairs by "
                f"trait. None is no limit. Got {pair!r}."
            )
    return limits


def check_within(stated: Floats, Y: Floats, traits: Sequence[str | int]) -> None:
    """Refuse bounds that many of the training values lie outside."""
    for trait, values, (low, high) in zip(traits, Y.T, stated.T, strict=True):
        outside = np.sum((values < low) | (values > high))
        if outside > _MOST_OUTSIDE * np.sum(~np.isnan(values)):
            raise ValueError(
                f"Trait {trait!r} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, with "
                f"{outside} values outside its `bounds` of {low:g} to {high:g}."
            )
