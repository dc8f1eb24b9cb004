"""A random sample of the pixels of a label image of any size, and the fields that they lie in."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from skhsi._utils.groups import connected
from skhsi._utils.log import note
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._training.limits import MAX_CLASSES, drawn
from skhsi.io import Layer
from skhsi.io._rasters.mosaic import Tiles
from skhsi.io._rasters.raster import OutsideError

#: Pixels are counted by squares of this side, so that the choice does not depend on the storage.
SIDE = 128


class Drawn(NamedTuple):
    """For each pixel, its label, its field, and how many labelled pixels it stands for."""

    pixels: Ints
    labels: Floats
    fields: Ints
    weights: Floats


class Census:
    """The labelled pixels of some tiles, counted by class. Values count as the one class 0.

    ``read`` gives the labels in a window of a tile, with NaN for none, and the share of each pixel
    that they cover. Counting stops once there are too many classes.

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
            for top, left in product(range(0, grid.height, SIDE), range(0, grid.width, SIDE)):
                window = Window(
                    left, top, min(SIDE, grid.width - left), min(SIDE, grid.height - top)
                )
                _, strata, n_mixed = self._labels(tile, window)
                found, counts = np.unique(strata[~np.isnan(strata)].astype(int), return_counts=True)
                self.totals.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
                self.n_mixed += n_mixed
                if len(found):
                    self._windows.append((tile, window))
                if len(self.totals) > MAX_CLASSES:
                    return

    def draw(self, sizes: Mapping[int, int], seed: int) -> Drawn:
        """So many pixels of each class, at random and without replacement."""
        chosen = {label: drawn(total, sizes[label], seed) for label, total in self.totals.items()}
        passed: Counter[int] = Counter()
        fields, parts = _Fields(), []
        for tile, window in self._windows:
            labels, strata, _ = self._labels(tile, window)
            weights = np.zeros(strata.shape)
            for label in _present(strata):
                own = np.flatnonzero(strata == label)
                first, last = np.searchsorted(
                    chosen[label], passed[label] + np.array([0, len(own)])
                )
                picks = own[chosen[label][first:last] - passed[label]]
                weights.flat[picks] = self.totals[label] / sizes[label]
                passed[label] += len(own)
            wanted, corner = weights > 0, np.array([window.row_off, window.col_off])
            pixels = np.insert(np.argwhere(wanted) + corner, 0, tile, axis=1)
            pieces = fields.pieces(tile, window, strata)
            parts.append((pixels, labels[wanted], pieces[wanted], weights[wanted]))
        found = Drawn(*map(np.concatenate, zip(*parts, strict=True)))
        return found._replace(fields=fields.of(found.fields))

    def _labels(self, tile: int, window: Window) -> tuple[Floats, Floats, int]:
        labels, cover = self._read(tile, window)
        held = ~np.isnan(labels)
        centres = np.argwhere(held) + np.array([window.row_off, window.col_off]) + 0.5
        held[held.copy()] = self._tiles.counted(tile, centres)
        labels = np.where(held & (cover >= self._min_cover), labels, np.nan)
        n_mixed = int((held & np.isnan(labels)).sum())
        return labels, labels if self._are_classes else labels * 0, n_mixed


def census_of(tiles: Tiles, image: Layer, are_classes: bool, min_cover: float) -> Census:
    """That of a label image, in which each pixel has its majority class or its mean value."""
    layers, aligned = {}, image
    for tile, (grid, name) in enumerate(zip(tiles.grids, tiles.names, strict=True)):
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


def _present(classes: Floats) -> list[int]:
    return np.unique(classes[~np.isnan(classes)]).astype(int).tolist()


class _Fields:
    """Areas of one class whose pixels share sides, pieced together across a tile's windows."""

    def __init__(self) -> None:
        self._count = 0
        self._edges: dict[tuple[int, int, int, int], Any] = {}
        self._pairs = [np.empty((2, 0), np.intp)]

    def pieces(self, tile: int, window: Window, classes: Floats) -> Ints:
        """Number the areas within a window. Windows must come in reading order."""
        pieces = np.zeros(classes.shape, np.intp)
        for label in _present(classes):
            numbers, count = ndimage.label(classes == label)
            pieces[numbers > 0] = numbers[numbers > 0] + self._count - 1
            self._count += count
        both, top, left = np.array([classes, pieces]), window.row_off, window.col_off
        for axis, following in ((1, (top + SIDE, left)), (2, (top, left + SIDE))):
            own = both.take(0, axis)
            if (before := self._edges.pop((tile, axis, top, left), None)) is not None:
                touching = own[0] == before[0]
                pairs = np.array([own[1, touching], before[1, touching]], dtype=np.intp)
                self._pairs.append(np.unique(pairs, axis=1))
            self._edges[tile, axis, *following] = both.take(-1, axis)
        return pieces

    def of(self, pieces: Ints) -> Ints:
        """The field of each of these pieces."""
        pairs = np.concatenate(self._pairs, axis=1)
        used, numbers = np.unique(np.concatenate([*pairs, pieces]), return_inverse=True)
        left, right, own = np.split(numbers, [pairs.shape[1], 2 * pairs.shape[1]])
        return connected(len(used), left, right)[own]
