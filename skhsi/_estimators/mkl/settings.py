"""What a fit of the classifier takes, and what it gives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from skhsi._estimators.mkl.expansion import Expansion, Logits
from skhsi._utils.typing import Floats, Ints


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
    verbose: bool

    def report(self, progress: str) -> None:
        if self.verbose:
            print(progress, flush=True)


class Fit(NamedTuple):
    """The decision function, and the estimator's other attributes.

    ``support`` holds positions among the samples.
    """

    expansion: Expansion | Logits
    kernels: list[tuple[str, Any, Any]]
    support: Ints
    n_inducing: int | None
    weights: Floats
    C: float
    objective: float
    gap: float
    n_iter: int
    width_scores: dict[str, float] | None = None
