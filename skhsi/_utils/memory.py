"""Size work to a memory budget before anything is allocated, and cache what models compute."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar


def check_budget(memory_gb: float) -> None:
    """Refuse a ``memory_gb`` that is not a positive number."""
    check_scalar(memory_gb, "memory_gb", Real, min_val=0, include_boundaries="neither")


def fits(n_values: float, memory_gb: float) -> bool:
    """Whether this many float64 values fit into the budget."""
    return 8e-9 * n_values <= memory_gb


def require(n_values: float, memory_gb: float, what: str, remedy: str) -> None:
    """Raise a ValueError unless ``n_values`` float64 values fit into the budget.

    In the message, ``what`` names the work, and ``remedy`` says how to make it smaller.
    """
    if not fits(n_values, memory_gb):
        raise ValueError(
            f"{what} would need {8e-9 * n_values:.3g} GB of memory, but memory_gb is "
            f"{memory_gb:g}. Raise that, or {remedy}."
        )


def largest_size(
    most: int,
    least: int,
    n_values: Callable[[int], float],
    memory_gb: float,
    what: Callable[[int], str],
    remedy: str,
) -> int:
    """The largest size from ``least`` to ``most`` whose work fits into the budget, to within 5%.

    ``n_values(size)`` counts the float64 values that the work holds at its peak. If even ``least``
    is too large, the error calls the work ``what(size)`` and advises the ``remedy``.
    """
    size = most
    while size > least and not fits(n_values(size), memory_gb):
        size = max(int(0.95 * size), least)
    require(n_values(size), memory_gb, what(size), remedy)
    return size


class Cache:
    """Values that a fitted model computes on first use.

    A pickled or copied cache is empty, so that these values never make a stored model larger.
    """

    def __init__(self) -> None:
        self._values: dict[Any, Any] = {}

    def get_or(self, key: Any, make: Callable[[Any], Any]) -> Any:
        """The value for ``key``, which ``make(key)`` computes the first time."""
        if key not in self._values:
            self._values[key] = make(key)
        return self._values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()
