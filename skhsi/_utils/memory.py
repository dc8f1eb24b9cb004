"""Refusing work that would not fit in memory, before anything is allocated for it."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar


def check_budget(memory_gb: float) -> None:
    """Refuse a ``memory_gb`` that is no positive number."""
    check_scalar(memory_gb, "memory_gb", Real, min_val=0, include_boundaries="neither")


def fits(n_values: float, memory_gb: float) -> bool:
    """Whether this many float64 values fit into the budget."""
    return 8e-9 * n_values <= memory_gb


def require(n_values: float, memory_gb: float, what: str, remedy: str) -> None:
    """Refuse ``what`` unless its float64 values fit into the budget."""
    if not fits(n_values, memory_gb):
        raise ValueError(
            f"{what} would need {8e-9 * n_values:.3g} GB of memory, but memory_gb is "
            f"{memory_gb:g}. Raise that, or {remedy}."
        )


class Cache:
    """What a fitted model works out on first use. A copy or a pickle starts empty."""

    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}

    def get_or(self, key: Any, make: Callable[[Any], Any]) -> Any:
        if key not in self._values:
            self._values[key] = make(key)
        return self._values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()
