"""The estimator's parameters, as the numerics receive them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from sklearn.utils import check_scalar

from skhsi._utils.memory import check_budget


@dataclass(frozen=True)
class Settings:
    """All that defines a fit, apart from its kernels and its seed."""

    rank: Any
    noise: Literal["correlated", "independent"]
    inference: Literal["bayesian", "likelihood"]
    warp: bool
    n_restarts: int
    n_inducing: int | None
    memory_gb: float
    n_jobs: int | None
    verbose: bool

    @classmethod
    def of(cls, estimator: Any, n_tasks: int) -> "Settings":
        """Read an estimator's parameters, and refuse a value that is out of range."""
        choices = {
            "rank": (None, "auto", *range(1, n_tasks + 1)),
            "noise": ("correlated", "independent"),
            "inference": ("bayesian", "likelihood"),
            "warp": (True, False),
        }
        for name, allowed in choices.items():
            value = getattr(estimator, name)
            if isinstance(value, float) or value not in allowed:
                raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")
        check_scalar(estimator.n_restarts, "n_restarts", Integral, min_val=0)
        if estimator.n_inducing is not None:
            check_scalar(estimator.n_inducing, "n_inducing", Integral, min_val=1)
        check_budget(estimator.memory_gb)
        return cls(*(getattr(estimator, name) for name in cls.__dataclass_fields__))

    @property
    def bayesian(self) -> bool:
        return self.inference == "bayesian"
