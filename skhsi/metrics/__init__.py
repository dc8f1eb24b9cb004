"""Scores for predictions of traits, and the accuracy and areas of a map of classes."""

from skhsi.metrics._areas import AccuracyReport, accuracy_report
from skhsi.metrics._traits import (
    ValidationScores,
    masked_mean_absolute_error,
    masked_r2_score,
    masked_r2_scorer,
    masked_root_mean_squared_error,
    validation_scores,
)

__all__ = [
    "AccuracyReport",
    "ValidationScores",
    "accuracy_report",
    "masked_mean_absolute_error",
    "masked_r2_score",
    "masked_r2_scorer",
    "masked_root_mean_squared_error",
    "validation_scores",
]
