"""The estimator's parameters, as the numerics receive them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Settings:
    """All that defines a fit, apart from its kernels and its seed."""

    rank: Any
    noise: Literal["correlated", "independent"]
    inference: Literal["bayesian", "likelihood"]
    outliers: Literal["robust", "keep"]
    warp: bool
    n_restarts: int
    n_inducing: int | None
    memory_gb: float
    n_jobs: int | None
    report: Callable[[str], None]

    @property
    def bayesian(self) -> bool:
        return self.inference == "bayesian"

    @property
    def robust(self) -> bool:
        """Whether outlying values and scans count for less than the others."""
        return self.bayesian and self.outliers == "robust"

    @property
    def decouples(self) -> bool:
        """Whether the tasks, noise and all, are mixtures of independent processes."""
        return self.bayesian and self.rank is None and self.noise == "correlated"
