"""Displays in scikit-learn's style. They need the ``plots`` extra.

Each is made by a ``from_...`` method, which draws it on ``ax`` or in a new figure. It keeps its
data, so ``plot(ax)`` draws it again, and ``ax_`` and ``figure_`` are there to adjust or save.
"""

from skhsi._utils.extras import needing

with needing("plots"):
    from skhsi.plots._bands import BandGroupsDisplay, BandRelevanceDisplay, ProximityDisplay
    from skhsi.plots._displays import (
        KernelWeightsDisplay,
        MapDisplay,
        PredictionIntervalDisplay,
        TaskCorrelationDisplay,
    )
    from skhsi.plots._map_report import save_map_report
    from skhsi.plots._report import save_evaluation, save_report

__all__ = [
    "BandGroupsDisplay",
    "BandRelevanceDisplay",
    "KernelWeightsDisplay",
    "MapDisplay",
    "PredictionIntervalDisplay",
    "ProximityDisplay",
    "TaskCorrelationDisplay",
    "save_evaluation",
    "save_map_report",
    "save_report",
]
