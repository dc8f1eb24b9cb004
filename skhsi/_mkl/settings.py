"""What a fit of the classifier takes, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from skhsi._mkl.expansion import Expansion, Logits
from skhsi._mkl.held_out_weights import Weights
from skhsi._utils.typing import Ints


@dataclass(frozen=True)
class Settings:
    """All that defines a fit, apart from its kernels and its seed."""

    p: float
    C: float | str
    probability: bool
    normalization: str | None
    width_grid: Any
    n_best: int
    tol: float
    max_iter: int
    n_inducing: int | None
    memory_gb: float
    report: Callable[[str], None]


class Fit(NamedTuple):
    """The decision function, and the estimator's other attributes.

    ``support`` holds positions among the samples.
    """

    expansion: Expansion | Logits
    kernels: list[tuple[str, Any, Any]]
    support: Ints
    n_inducing: int | None
    found: Weights
    width_scores: dict[str, float] | None = None
