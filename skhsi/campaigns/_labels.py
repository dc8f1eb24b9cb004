"""The labelled pixels of a scene: a random sample under a label image, or those in plots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy import ndimage

from skhsi._utils.groups import connected
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.campaigns._training_set import MAX_CLASSES, draw_positions
from skhsi.io import Layer, Plots
from skhsi.io._rasters.mosaic import Tiles, by_tile
from skhsi.io._rasters.raster import OutsideError
from skhsi.io._tables.join import Join
from skhsi.io._vectors import footprints

# Pixels are counted in squares of this side, so that the sample does not depend on a file's blocks.
_SIDE = 128
_MAX_PLOT_PIXELS = 10**7


class PixelDraw(NamedTuple):
    """Sampled pixels, each with its label, its field, and how many pixels it stands for."""

    pixels: Ints
    labels: Floats
    fields: Ints
    weights: Floats


class Census:
    """Counts the labelled pixels of some tiles by class, so that a sample of them can be drawn.

    ``read`` gives the labels in a window of a tile, with NaN for none, and the fraction of each
    pixel that its label covers. If the labels are values and not classes, all count as class 0.
    Counting stops as soon as there are too many classes.

    Attributes
    ----------
    totals : Counter
    n_mixed : int
        The pixels whose label covers too little of them.
    """

    def __init__(
        self,
        tiles: Tiles,
        read: Callable[[int, Window], tuple[Floats, Floats]],
        are_classes: bool = True,
        min_cover: float = 0.0,
    ) -> None:
        self._tiles, self._read = tiles, read
        self._are_classes, self._min_cover = are_classes, min_cover
        self._windows: list[tuple[int, Window]] = []
        self.totals: Counter[int] = Counter()
        self.n_mixed = 0
        for tile, grid in enumerate(tiles.grids):
            for top, left in product(range(0, grid.height, _SIDE), range(0, grid.width, _SIDE)):
                window = Window(
                    left, top, min(_SIDE, grid.width - left), min(_SIDE, grid.height - top)
                )
                _, strata, n_mixed = self._labels(tile, window)
                found, counts = np.unique(strata[~np.isnan(strata)].astype(int), return_counts=True)
                self.totals.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
                self.n_mixed += n_mixed
                if len(found):
                    self._windows.append((tile, window))
                if len(self.totals) > MAX_CLASSES:
                    return

    def draw(self, sizes: Mapping[int, int], seed: int) -> PixelDraw:
        """Draw ``sizes[label]`` pixels of each class, at random and without replacement."""
        # Number the pixels of each class in the order in which they were counted, and choose
        # numbers.
        chosen = {
            label: draw_positions(total, sizes[label], seed) for label, total in self.totals.items()
        }
        n_passed: Counter[int] = Counter()
        fields, parts = _Fields(), []
        for tile, window in self._windows:
            labels, strata, _ = self._labels(tile, window)
            weights = np.zeros(strata.shape)
            for label in _classes_in(strata):
                here, start = np.flatnonzero(strata == label), n_passed[label]
                first, last = np.searchsorted(chosen[label], [start, start + len(here)])
                picks = here[chosen[label][first:last] - start]
                weights.flat[picks] = self.totals[label] / sizes[label]
                n_passed[label] += len(here)
            wanted, corner = weights > 0, np.array([window.row_off, window.col_off])
            pixels = np.insert(np.argwhere(wanted) + corner, 0, tile, axis=1)
            pieces = fields.pieces(tile, window, strata)
            parts.append((pixels, labels[wanted], pieces[wanted], weights[wanted]))
        found = PixelDraw(*map(np.concatenate, zip(*parts, strict=True)))
        return found._replace(fields=fields.of(found.fields))

    def _labels(self, tile: int, window: Window) -> tuple[Floats, Floats, int]:
        """The labels that count in a window, their strata, and the number of too mixed pixels."""
        labels, cover = self._read(tile, window)
        labelled = ~np.isnan(labels)
        centres = np.argwhere(labelled) + np.array([window.row_off, window.col_off]) + 0.5
        labelled[labelled.copy()] = self._tiles.counted(tile, centres)
        labels = np.where(labelled & (cover >= self._min_cover), labels, np.nan)
        n_mixed = int((labelled & np.isnan(labels)).sum())
        return labels, labels if self._are_classes else labels * 0, n_mixed


def census_of(tiles: Tiles, images: Sequence[Layer], are_classes: bool, min_cover: float) -> Census:
    """The census of one label image for all tiles, or of one for each.

    Each pixel of the scene has its majority class or its mean value.
    """
    image = images[0]
    if tiles.are_separate and len(images) == 1:
        raise ValueError(
            f"The images have no CRS and position, so {image.path} cannot label them all. Give "
            "`labels` once for each image, in the same order."
        )
    layers, aligned = {}, image
    for tile, (grid, name) in enumerate(zip(tiles.grids, tiles.names, strict=True)):
        if len(images) > 1:
            layers[tile] = images[tile].on(grid, name)
            continue
        try:
            layers[tile] = aligned = aligned.on(grid, name)
        except OutsideError:
            if tile == len(tiles) - 1 and not layers:
                raise

    def read(tile: int, window: Window) -> tuple[Floats, Floats]:
        if tile not in layers:
            return (nothing := np.full((window.height, window.width), np.nan)), nothing
        return layers[tile].majority(window) if are_classes else layers[tile].mean(window)

    census = Census(tiles, read, are_classes, min_cover)
    if census.n_mixed:
        note(
            f"Left out {census.n_mixed:,} of {census.n_mixed + census.totals.total():,} pixels "
            f"under {image.path}, as no {'one class' if are_classes else 'value'} covers "
            f"{min_cover:.0%} of them. `min_cover` changes this."
        )
    if not census.totals:
        raise ValueError(f"{image.path} labels no pixel of {tiles.name}.")
    if are_classes and census.totals[0]:
        note(
            f"0 is a class in {image.path}, as {image.unlabelled:g} marks no label. If 0 does too, "
            "open it with `unlabelled=0`."
        )
    return census


def _classes_in(classes: Floats) -> list[int]:
    return np.unique(classes[~np.isnan(classes)]).astype(int).tolist()


class _Fields:
    """Finds fields, which are areas of one class whose pixels share sides, one window at a time.

    A piece is the part of a field within one window. Pieces that touch across an edge are paired.
    """

    def __init__(self) -> None:
        self._count = 0
        self._edges: dict[tuple[int, int, int, int], Any] = {}
        self._pairs = [np.empty((2, 0), np.intp)]

    def pieces(self, tile: int, window: Window, classes: Floats) -> Ints:
        """Number the pieces within a window. The windows must come in reading order."""
        pieces = np.zeros(classes.shape, np.intp)
        for label in _classes_in(classes):
            numbers, count = ndimage.label(classes == label)
            pieces[numbers > 0] = numbers[numbers > 0] + self._count - 1
            self._count += count
        classes_and_pieces, top, left = np.array([classes, pieces]), window.row_off, window.col_off
        for axis, next_corner in ((1, (top + _SIDE, left)), (2, (top, left + _SIDE))):
            # Compare this window's first row or column with the last of the window before it.
            edge = classes_and_pieces.take(0, axis)
            if (previous := self._edges.pop((tile, axis, top, left), None)) is not None:
                same_class = edge[0] == previous[0]
                pairs = np.array([edge[1, same_class], previous[1, same_class]], dtype=np.intp)
                self._pairs.append(np.unique(pairs, axis=1))
            self._edges[tile, axis, *next_corner] = classes_and_pieces.take(-1, axis)
        return pieces

    def of(self, pieces: Ints) -> Ints:
        """The field of each of these pieces."""
        pairs = np.concatenate(self._pairs, axis=1)
        used, numbers = np.unique(np.concatenate([*pairs, pieces]), return_inverse=True)
        left, right, own = np.split(numbers, [pairs.shape[1], 2 * pairs.shape[1]])
        return connected(len(used), left, right)[own]


class PlacedPlots:
    """The plots that have a target, laid on an image as pairs of a plot and one of its pixels.

    Features with the same identifier are one plot.

    Attributes
    ----------
    targets : Targets
        With a row for every plot.
    plot : ndarray of shape (n_pairs,)
    pixels : ndarray of shape (n_pairs, 3)
        In the order in which a label image is read.
    overlaps : ndarray of shape (n_plots,)
        Equal for plots that share a pixel, once :meth:`resolve_overlaps` has run.
    first : ndarray of shape (n_plots,)
        The position of each plot's first feature in the file.
    remaining : ndarray of shape (n_plots,)
        The plots that are not left out.
    left_out : dict
        The number of the others, by the first reason that labelled for each.
    """

    def __init__(
        self,
        plots: Plots,
        join: Join,
        names: Sequence[str],
        classes: bool | None,
        tiles: Tiles,
        min_cover: float,
        std: Any = None,
    ) -> None:
        self.path, self._plots, self._ids = plots.path, plots, join.ids
        self._owner, self._crs = join.owner, tiles.frame.crs if tiles.frame.is_placed else None
        self.first = np.unique(join.owner, return_index=True)[1]
        self.targets = targets = join.targets(names, classes, std)
        feature, pixels = _pixels_under(plots, tiles, min_cover)
        plot, self.count = join.owner[feature], len(targets.values)
        # Sort by tile, then by square, then by row and column, and last by plot.
        tile, row, column = pixels.T
        order = np.lexsort((plot, column, row, column // _SIDE, row // _SIDE, tile))
        self.plot, self.pixels = plot[order], pixels[order]
        # Two features of one plot may cover the same pixel.
        self._keep(~self._repeats_previous_pixel() | (self.plot != np.roll(self.plot, 1)))
        self.remaining = np.ones(self.count, bool)
        self.left_out: dict[str, int] = {}
        shaped = self.mask_of(join.owner[~(plots.geometry.isna() | plots.geometry.is_empty)])
        self.leave_out(~shaped, "have no position")
        self.leave_out(~self.mask_of(plot), f"lie outside {tiles.name}")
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

    def resolve_overlaps(self) -> None:
        """Link the plots that share a pixel.

        For classes, a shared pixel is then kept only once, and not at all if the classes differ.
        """
        plot, repeated = self.plot, self._repeats_previous_pixel()
        previous_plot, linking = np.roll(plot, 1), repeated
        if self.targets.are_classes:
            label = pd.factorize(self.targets.values.iloc[:, 0])[0]
            pixel = np.cumsum(~repeated)
            disputed = np.isin(pixel, pixel[repeated & (label[plot] != label[previous_plot])])
            if disputed.any():
                note(
                    f"Left out {how_many((disputed & ~repeated).sum(), 'pixel')} in plots of "
                    f"different classes: {self._names(self.mask_of(plot[disputed]))}."
                )
            linking = repeated & ~disputed
            self._keep(~repeated & ~disputed)
            self.leave_out(~self.mask_of(plot[~disputed]), "share all pixels with other classes")
            self.leave_out(~self.mask_of(self.plot), "only repeat the pixels of other plots")
            if not len(self.plot):
                raise ValueError(f"Every pixel of {self.path} lies in plots of different classes.")
        self.overlaps = connected(self.count, plot[linking], previous_plot[linking])

    def mask_of(self, plots: Ints) -> Bools:
        """A mask of shape (n_plots,) that is True for these plots."""
        return np.bincount(plots, minlength=self.count) > 0

    def leave_out(self, which: Bools, reason: str) -> None:
        """Leave out the marked plots, and say why. Those that are already left out do not count."""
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
        """The features of each of these plots, as WKT in the image's CRS if it has one."""
        if self._crs is None:
            return np.full(len(plots), None)
        shapes = self._plots.geometry.to_crs(self._crs.to_wkt())
        placed = np.isfinite(shapes.bounds.to_numpy()).all(axis=1)
        features = shapes[placed].force_2d().to_wkt(rounding_precision=-1)
        joined = features.groupby(self._owner[placed]).agg(", ".join)
        return np.array([f"GEOMETRYCOLLECTION ({text})" for text in joined[plots]], dtype=object)

    def means(self, read: Callable[[int, Window], Floats], which: Bools) -> tuple[Ints, Floats]:
        """Those of the marked plots that have a pixel with data, and their means over such pixels.

        ``read`` is like :meth:`Tiles.read`.
        """
        plot, pixels = self.plot[which[self.plot]], self.pixels[which[self.plot]]
        sums: dict[np.integer, Floats] = {}
        counts = np.zeros(self.count, int)
        for tile, window, members, inner in by_tile(pixels):
            values = read(tile, window)[inner]
            has_data = ~np.isnan(values).any(axis=1)
            for number in np.unique(plot[members][has_data]):
                own = values[has_data & (plot[members] == number)]
                sums[number] = sums.get(number, 0) + own.sum(axis=0)
                counts[number] += len(own)
        found = np.flatnonzero(counts)
        return found, np.array([sums[number] / counts[number] for number in found])

    def _names(self, which: Bools) -> str:
        return listed(map(self.name, np.flatnonzero(which)))

    def _repeats_previous_pixel(self) -> Bools:
        """The pairs whose pixel is that of the pair before."""
        return (np.diff(self.pixels, axis=0, prepend=-1) == 0).all(axis=1)

    def _keep(self, pairs: Bools) -> None:
        self.plot, self.pixels = self.plot[pairs], self.pixels[pairs]


def _pixels_under(plots: Plots, tiles: Tiles, min_cover: float) -> tuple[Ints, Ints]:
    """Every pair of a feature and one of its pixels, as two arrays."""
    source, area, parts = plots.path, 0.0, []
    for tile, (grid, placed) in enumerate(zip(tiles.grids, plots.on_tiles(tiles), strict=True)):
        boxes = np.clip(placed.bounds.to_numpy(), 0, [grid.width, grid.height] * 2)
        area += np.minimum(placed.area, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)).sum()
        if area > _MAX_PLOT_PIXELS:
            raise ValueError(
                f"{source} covers about {area:,.0f} pixels of {tiles.name} or more; the limit is "
                f"{_MAX_PLOT_PIXELS:,}. Use fewer or smaller plots."
            )
        feature, positions = footprints(placed, grid, min_cover)
        kept = tiles.counted(tile, positions)
        parts.append((feature[kept], np.insert(positions[kept].astype(np.intp), 0, tile, axis=1)))
    feature, pixels = map(np.concatenate, zip(*parts, strict=True))
    if not len(feature):
        crs = plots.geometry.crs
        position = "their pixel coordinates" if crs is None else f"their CRS ({crs.name})"
        raise ValueError(
            f"No plot of {source} lies in {tiles.name}. Check {position}, and that x and y are not "
            "swapped."
        )
    return feature, pixels
