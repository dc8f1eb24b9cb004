"""Plots laid on an image: their targets, their pixels and the means over them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from skhsi._utils.groups import connected
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training.label_image import SIDE
from skhsi.io import Plots
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._tables.join import Join
from skhsi.io._vectors import footprints, in_pixels, near

MAX_PLOT_PIXELS = 10**7


class PlacedPlots:
    """The plots that have a target, as pairs of a plot and a pixel. Features of one id are one.

    Attributes
    ----------
    targets : Targets
        With a row for every plot.
    plot : ndarray of shape (n_pairs,)
    pixels : ndarray of shape (n_pairs, 3)
        In the order in which a label image is read.
    overlaps : ndarray of shape (n_plots,)
        Equal for plots that share a pixel, once :meth:`settle_overlaps` has run.
    first : ndarray of shape (n_plots,)
        The position of each plot's first feature in the file.
    remaining : ndarray of shape (n_plots,)
        The plots that are not left out.
    left_out : dict
        The number of the others, by the first reason that held for each.
    """

    def __init__(
        self,
        plots: Plots,
        join: Join,
        names: Sequence[str],
        classes: bool | None,
        tiles: Tiles,
        min_cover: float,
    ) -> None:
        self.path, self._plots, self._ids = plots.path, plots, join.ids
        self._owner, self._crs = join.owner, tiles.frame.crs
        self.first = np.unique(join.owner, return_index=True)[1]
        self.targets = targets = join.targets(names, classes)
        feature, pixels = _laid_on(plots, tiles, min_cover)
        plot, self.count = join.owner[feature], len(targets.values)
        order = np.lexsort((plot, *pixels.T[:0:-1], *(pixels // SIDE).T[:0:-1], pixels[:, 0]))
        self.plot, self.pixels = plot[order], pixels[order]
        self._keep(~self._again() | (self.plot != np.roll(self.plot, 1)))
        self.remaining = np.ones(self.count, bool)
        self.left_out: dict[str, int] = {}
        shaped = self.among(join.owner[~(plots.geometry.isna() | plots.geometry.is_empty)])
        self.leave_out(~shaped, "have no position")
        self.leave_out(~self.among(plot), f"lie outside {tiles.name}")
        self.leave_out(~targets.labelled, "have no target value")
        if not len(self.plot):
            raise ValueError(
                f"No plot of {plots.path} that has a target value lies in {tiles.name}."
            )

    @property
    def are_points(self) -> bool:
        """Whether each remaining plot is one point, on one pixel."""
        kinds = self._plots.geometry.geom_type[self.remaining[self._owner]]
        return bool(kinds.str.endswith("Point").all()) and len(self.plot) == self.remaining.sum()

    def settle_overlaps(self) -> None:
        """Link the plots that share a pixel. For classes, a pixel is then left in at most one."""
        plot, again = self.plot, self._again()
        before, shared = np.roll(plot, 1), again
        if self.targets.are_classes:
            label = pd.factorize(self.targets.values.iloc[:, 0])[0]
            pixel = np.cumsum(~again)
            disputed = np.isin(pixel, pixel[again & (label[plot] != label[before])])
            if disputed.any():
                note(
                    f"Left out {how_many((disputed & ~again).sum(), 'pixel')} in plots of "
                    f"different classes: {self._names(self.among(plot[disputed]))}."
                )
            shared = again & ~disputed
            self._keep(~again & ~disputed)
            self.leave_out(~self.among(plot[~disputed]), "share all pixels with other classes")
            self.leave_out(~self.among(self.plot), "only repeat the pixels of other plots")
            if not len(self.plot):
                raise ValueError(f"Every pixel of {self.path} lies in plots of different classes.")
        self.overlaps = connected(self.count, plot[shared], before[shared])

    def among(self, plots: Ints) -> Bools:
        """Mark these plots."""
        return np.bincount(plots, minlength=self.count) > 0

    def leave_out(self, which: Bools, reason: str) -> None:
        """Drop those of these plots that remain, and say why."""
        if count := int((which := which & self.remaining).sum()):
            note(f"Left out {count} of {self.count} plots that {reason}: {self._names(which)}.")
            self.left_out[reason] = count
            self.remaining &= ~which
            self._keep(self.remaining[self.plot])

    def name(self, plot: int | np.integer) -> str:
        """A plot's identifier, or else its place in the file."""
        known = None if self._ids is None else self._ids[plot]
        return known or self._plots.place(self.first[plot])

    def outlines(self, plots: Ints) -> Any:
        """The features of each of these plots, as WKT in the image's CRS."""
        shapes = self._plots.geometry.to_crs(self._crs.to_wkt())
        placed = np.isfinite(shapes.bounds.to_numpy()).all(axis=1)
        features = shapes[placed].force_2d().to_wkt(rounding_precision=-1)
        joined = features.groupby(self._owner[placed]).agg(", ".join)
        return np.array([f"GEOMETRYCOLLECTION ({text})" for text in joined[plots]], dtype=object)

    def means(self, read: Callable[[int, Window], Floats], which: Bools) -> tuple[Ints, Floats]:
        """Those of these plots that have a pixel with data, and the means over such pixels.

        ``read`` is like that of :class:`Tiles`.
        """
        plot, pixels = self.plot[which[self.plot]], self.pixels[which[self.plot]]
        sums: dict[np.integer, Floats] = {}
        counts = np.zeros(self.count, int)
        for tile, window, members, inner in by_tile(pixels):
            values = read(tile, window)[inner]
            whole = ~np.isnan(values).any(axis=1)
            for number in np.unique(plot[members][whole]):
                own = values[whole & (plot[members] == number)]
                sums[number] = sums.get(number, 0) + own.sum(axis=0)
                counts[number] += len(own)
        found = np.flatnonzero(counts)
        return found, np.array([sums[number] / counts[number] for number in found])

    def _names(self, which: Bools) -> str:
        return listed(map(self.name, np.flatnonzero(which)), 20)

    def _again(self) -> Bools:
        """The pairs whose pixel is that of the pair before."""
        return (np.diff(self.pixels, axis=0, prepend=-1) == 0).all(axis=1)

    def _keep(self, pairs: Bools) -> None:
        self.plot, self.pixels = self.plot[pairs], self.pixels[pairs]


def _laid_on(plots: Plots, tiles: Tiles, min_cover: float) -> tuple[Ints, Ints]:
    """Each pair of a feature and a pixel."""
    source, shapes = str(plots.path), plots.geometry
    framed = in_pixels(shapes, tiles.frame, source, tiles.name)
    bounds, area, parts = framed.bounds.to_numpy(), 0.0, []
    for tile, (grid, name) in enumerate(zip(tiles.grids, tiles.names, strict=True)):
        own = near(bounds, tiles.window_of(tile))
        placed = framed[own] if grid is tiles.frame else in_pixels(shapes[own], grid, source, name)
        boxes = np.clip(placed.bounds.to_numpy(), 0, [grid.width, grid.height] * 2)
        area += np.minimum(placed.area, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).sum()
        if area > MAX_PLOT_PIXELS:
            raise ValueError(
                f"{source} covers about {area:,.0f} pixels of {tiles.name} or more; the limit is "
                f"{MAX_PLOT_PIXELS:,}. Use fewer or smaller plots."
            )
        feature, positions = footprints(placed, grid, min_cover)
        kept = tiles.counted(tile, positions)
        parts.append((feature[kept], np.insert(positions[kept].astype(np.intp), 0, tile, axis=1)))
    feature, pixels = map(np.concatenate, zip(*parts, strict=True))
    if not len(feature):
        raise ValueError(
            f"No plot of {source} lies in {tiles.name}. Check their CRS ({shapes.crs.name}), and "
            "that x and y are not swapped."
        )
    return feature, pixels
