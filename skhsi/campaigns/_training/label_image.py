"""The pixels to train on in a label image of any size, and the fields that they lie in."""

from collections import Counter
from typing import Any

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from skhsi._compose.replicates import connected
from skhsi._utils.log import note
from skhsi._utils.typing import Floats, Ints
from skhsi.campaigns._training.limits import MAX_CLASSES, chosen_of_each
from skhsi.io import Layer, Scene

#: Pixels are counted by squares of this side, so that the choice does not depend on the storage.
SIDE = 128


def labelled_pixels(
    scene: Scene, labels: Layer, max_samples: int | None, seed: int
) -> tuple[Ints, Ints, Ints]:
    """The row and column, the class and the field of each chosen pixel."""
    totals: Counter[int] = Counter()
    windows = []
    for window in scene.windows(1, size=SIDE):
        values = labels.labels(window)
        values = values[~np.isnan(values)]
        if (values % 1).any():
            raise ValueError(f"{labels.files[0]} holds fractions, but classes are whole numbers.")
        found, counts = np.unique(values.astype(int), return_counts=True)
        totals.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        if len(found):
            windows.append(window)
        if len(totals) > MAX_CLASSES:
            break
    if totals[0]:
        note(
            f"0 is a class in {labels.files[0]}, as {labels.unlabelled:g} marks no label. If 0 "
            "does too, open it with `unlabelled=0`."
        )
    chosen = chosen_of_each(totals, max_samples, seed, labels.files[0])
    passed: Counter[int] = Counter()
    fields, parts = _Fields(), []
    for window in windows:
        classes = labels.labels(window)
        wanted = np.zeros(classes.shape, bool)
        for label in _present(classes):
            ordinals = passed[label] + np.arange((classes == label).sum())
            wanted[classes == label] = np.isin(ordinals, chosen[label])
            passed[label] += len(ordinals)
        places = np.argwhere(wanted) + np.array([window.row_off, window.col_off])
        parts.append((places, classes[wanted].astype(int), fields.pieces(window, classes)[wanted]))
    pixels, y, pieces = map(np.concatenate, zip(*parts, strict=True))
    return pixels, y, fields.of(pieces)


def _present(classes: Floats) -> list[int]:
    return np.unique(classes[~np.isnan(classes)]).astype(int).tolist()


class _Fields:
    """Areas of one class whose pixels share sides, pieced together across windows."""

    def __init__(self) -> None:
        self._count = 0
        self._edges: dict[tuple[int, int, int], Any] = {}
        self._pairs = [np.empty((2, 0), np.intp)]

    def pieces(self, window: Window, classes: Floats) -> Ints:
        """Number the areas within a window. Windows must come in reading order."""
        pieces = np.zeros(classes.shape, np.intp)
        for label in _present(classes):
            numbers, count = ndimage.label(classes == label)
            pieces[numbers > 0] = numbers[numbers > 0] + self._count - 1
            self._count += count
        both, top, left = np.array([classes, pieces]), window.row_off, window.col_off
        for axis, following in ((1, (top + SIDE, left)), (2, (top, left + SIDE))):
            own = both.take(0, axis)
            if (before := self._edges.pop((axis, top, left), None)) is not None:
                touching = own[0] == before[0]
                pairs = np.array([own[1, touching], before[1, touching]], dtype=np.intp)
                self._pairs.append(np.unique(pairs, axis=1))
            self._edges[axis, *following] = both.take(-1, axis)
        return pieces

    def of(self, pieces: Ints) -> Ints:
        """The field of each of these pieces."""
        pairs = np.concatenate(self._pairs, axis=1)
        used, numbers = np.unique(np.concatenate([*pairs, pieces]), return_inverse=True)
        left, right, own = np.split(numbers, [pairs.shape[1], 2 * pairs.shape[1]])
        return connected(len(used), left, right)[own]
