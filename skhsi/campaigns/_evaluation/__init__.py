"""Accuracy on samples that a model has not seen: by cross-validation, or on a finished map."""
