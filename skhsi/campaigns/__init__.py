"""Field campaigns as they arrive: scans, a lab's sheet and plots. Needs the ``files`` extra.

:func:`from_table` and :func:`from_scene` gather a :class:`TrainingSet`, which can be fitted, or
cross-validated by :func:`evaluate` without splitting a sample, a plot or a site.
"""

from skhsi._utils.extras import needing

with needing("files"):
    from skhsi.campaigns._evaluation.cross_validation import evaluate
    from skhsi.campaigns._evaluation.map_check import check_map
    from skhsi.campaigns._evaluation.map_sample import sample_map
    from skhsi.campaigns._evaluation.model_check import check_model
    from skhsi.campaigns._evaluation.scores import Evaluation
    from skhsi.campaigns._suggestion import suggest
    from skhsi.campaigns._training.samples import TrainingSet
    from skhsi.campaigns._training.scenes import from_scene
    from skhsi.campaigns._training.tables import from_table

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
]
