"""Look inside fitted searches, pipelines and wrappers."""

from typing import Any

from sklearn.pipeline import Pipeline

from skhsi._estimators.spectral_model import SpectralModel
from skhsi._spectral.summary import TrainingSummary


def unwrap(model: Any) -> tuple[list[Any], Any, SpectralModel | None]:
    """The transformers, the last estimator, and the wrapper that describes their input."""
    steps: list[Any] = []
    known = None
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, SpectralModel) and hasattr(model, "estimator_") and not steps:
            model, known = model.estimator_, known or model
        elif isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            model = model.steps[-1][1]
        else:
            return steps, model, known


def entry(model: Any) -> Any:
    """What describes the input of a model: its wrapper, or else its first step."""
    steps, final, known = unwrap(model)
    return known or [*steps, final][0]


def entry_summary(model: Any) -> TrainingSummary | None:
    """The summary of the spectra that a model takes."""
    return getattr(entry(model), "training_summary_", None)
