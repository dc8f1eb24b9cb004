"""Plots laid on an image: their targets, their pixels and the means over them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from skhsi._compose.replicates import connected
from skhsi._utils.log import listed, note
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training.label_image import SIDE
from skhsi.io import Plots
from skhsi.io._rasters.raster import Grid
from skhsi.io._tables.join import Join
from skhsi.io._vectors.footprints import by_window, footprints


class PlacedPlots:
    """The plots that have a target, as pairs of a plot and a pixel. Features of one id are one.

    Attributes
    ----------
    targets : Targets
        With a row for every plot.
    plot : ndarray of shape (n_pairs,)
    pixels : ndarray of shape (n_pairs, 2)
        In the order in which a label image is read. For classes, each appears once.
    overlaps : ndarray of shape (n_plots,)
        Equal for plots that share a pixel.
    """

    def __init__(
        self,
        plots: Plots,
        join: Join,
        names: Sequence[str],
        classes: bool | None,
        grid: Grid,
        image: str,
    ) -> None:
        self.path, self._plots, self._ids = plots.path, plots, join.ids
        self._owner, self._crs = join.owner, grid.crs
        self._first = np.unique(join.owner, return_index=True)[1]
        self.targets = targets = join.targets(names, classes)
        feature, pixels = footprints(plots, grid, image)
        plot, self.count = join.owner[feature], len(targets.values)
        drawn = self.among(join.owner[~(plots.geometry.isna() | plots.geometry.is_empty)])
        self.report(~targets.labelled, "have no target value")
        self.report(targets.labelled & ~drawn, "have no position")
        self.report(targets.labelled & drawn & ~self.among(plot), f"lie outside {image}")
        plot, pixels = plot[targets.labelled[plot]], pixels[targets.labelled[plot]]
        if not len(plot):
            raise ValueError(f"No plot of {plots.path} that has a target value lies in {image}.")
        order = np.lexsort((plot, *pixels.T[::-1], *(pixels // SIDE).T[::-1]))
        plot, pixels = plot[order], pixels[order]
        again = np.append(False, (pixels[1:] == pixels[:-1]).all(axis=1))
        before = np.roll(plot, 1)
        kept, shared = ~(again & (plot == before)), again
        if targets.are_classes:
            self.class_codes = label = pd.factorize(targets.values.iloc[:, 0])[0]
            pixel = np.cumsum(~again)
            disputed = np.isin(pixel, pixel[again & (label[plot] != label[before])])
            if disputed.any():
                note(
                    f"Left out {(disputed & ~again).sum():,} pixels that lie in plots of different "
                    f"classes: {self._names(self.among(plot[disputed]))}."
                )
            kept, shared = ~again & ~disputed, again & ~disputed
        self.overlaps = connected(self.count, plot[shared], before[shared])
        self.plot, self.pixels = plot[kept], pixels[kept]

    def among(self, plots: Ints) -> Bools:
        """Mark these plots."""
        return np.bincount(plots, minlength=self.count) > 0

    def report(self, which: Bools, reason: str) -> None:
        """Say that these plots are left out, and why."""
        if count := which.sum():
            note(f"Left out {count} of {self.count} plots that {reason}: {self._names(which)}.")

    def name(self, plot: int | np.integer) -> str:
        """A plot's identifier, or else its place in the file."""
        known = None if self._ids is None else self._ids[plot]
        return known or self._plots.place(self._first[plot])

    def outlines(self, plots: Ints) -> Any:
        """The features of each of these plots, as WKT in the image's CRS."""
        shapes = self._plots.geometry.to_crs(self._crs.to_wkt())
        placed = np.isfinite(shapes.bounds.to_numpy()).all(axis=1)
        features = shapes[placed].force_2d().to_wkt(rounding_precision=-1)
        joined = features.groupby(self._owner[placed]).agg(", ".join)
        return np.array([f"GEOMETRYCOLLECTION ({text})" for text in joined[plots]], dtype=object)

    def means(self, read: Callable[[Window], Floats], which: Bools) -> tuple[Ints, Floats]:
        """Those of these plots that have a pixel with data, and the means over such pixels.

        ``read`` gives a window's values, of shape (height, width, depth), with NaN for no data.
        """
        plot, pixels = self.plot[which[self.plot]], self.pixels[which[self.plot]]
        sums: dict[np.integer, Floats] = {}
        counts = np.zeros(self.count, int)
        for window, members, inner in by_window(pixels):
            values = read(window)[inner]
            whole = ~np.isnan(values).any(axis=1)
            for number in np.unique(plot[members][whole]):
                own = values[whole & (plot[members] == number)]
                sums[number] = sums.get(number, 0) + own.sum(axis=0)
                counts[number] += len(own)
        found = np.flatnonzero(counts)
        return found, np.array([sums[number] / counts[number] for number in found])

    def _names(self, which: Bools) -> str:
        return listed(map(self.name, np.flatnonzero(which)), 20)
