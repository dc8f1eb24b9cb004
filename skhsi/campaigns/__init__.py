"""Field campaigns as they arrive: scans, a lab's sheet and plots. Needs the ``files`` extra.

:func:`from_table` and :func:`from_scene` gather a :class:`TrainingSet`, which can be fitted, or
cross-validated by :func:`evaluate` without splitting a sample, a plot or a site.
"""

from skhsi._utils.extras import needing

with needing("files"):
    from skhsi.campaigns._cross_validation import evaluate
    from skhsi.campaigns._map_check import check_map
    from skhsi.campaigns._maps import sample_map
    from skhsi.campaigns._model_check import check_model
    from skhsi.campaigns._scenes import from_scene
    from skhsi.campaigns._scores import Evaluation
    from skhsi.campaigns._suggestion import suggest, suggest_first, suggest_points
    from skhsi.campaigns._tables import from_table
    from skhsi.campaigns._training_set import TrainingSet

__all__ = [
    "Evaluation",
    "TrainingSet",
    "check_map",
    "check_model",
    "evaluate",
    "from_scene",
    "from_table",
    "sample_map",
    "suggest",
    "suggest_first",
    "suggest_points",
]
