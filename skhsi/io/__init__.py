"""Read tables, images and plots, and write predictions and maps. Needs the ``files`` extra."""

from skhsi._utils.extras import needing

with needing("files"):
    from skhsi.io._bands import Bands
    from skhsi.io._kinds import is_table
    from skhsi.io._rasters.layers import Layer, open_layer
    from skhsi.io._rasters.scene import Scene, open_scene
    from skhsi.io._reader import read_table
    from skhsi.io._tables.sheet import Sheet, read_sheet
    from skhsi.io._tables.spectral_table import SpectralTable
    from skhsi.io._tables.writer import write_table
    from skhsi.io._vectors import Plots, read_plots

__all__ = [
    "Bands",
    "Layer",
    "Plots",
    "Scene",
    "Sheet",
    "SpectralTable",
    "is_table",
    "open_layer",
    "open_scene",
    "read_plots",
    "read_sheet",
    "read_table",
    "write_table",
]
