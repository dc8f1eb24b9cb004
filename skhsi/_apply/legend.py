"""The bands of a map, and how predictions are stored in them."""

import colorsys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skhsi._apply.predictor import Predictor
from skhsi._utils.typing import Floats
from skhsi.io._rasters.maps import MapLayout

UNLIKE = MapLayout(
    ["unlike_training"],
    "uint8",
    255,
    {0: "like the training spectra", 1: "unlike the training spectra"},
    {0: (230, 230, 230), 1: (213, 94, 0)},
)


class Legend:
    """Traits are float32. Classes are integers, with their confidence and probabilities in percent.

    ``names`` are the bands of ``layout``, and then any of ``probabilities``.
    """

    def __init__(self, model: Predictor, n_columns: int) -> None:
        self.names = names = model.names(n_columns)
        self.probabilities: MapLayout | None = None
        self._codes = None if model.classes is None else _codes(model.classes)
        if self._codes is None or model.classes is None:
            self.layout = MapLayout(names, "float32", np.nan)
            return
        labels, codes = model.classes.tolist(), self._codes.tolist()
        dtype = "uint8" if max(codes) < 255 else "uint16"
        if each := names[2:]:
            self.probabilities = MapLayout(each, "uint8", 255, units=dict.fromkeys(each, "percent"))
        self.layout = MapLayout(
            names[:2],
            dtype,
            np.iinfo(dtype).max,
            {code: model.class_names.get(c, str(c)) for code, c in zip(codes, labels, strict=True)},
            {
                code: model.class_colours.get(label) or _colour(position)
                for position, (code, label) in enumerate(zip(codes, labels, strict=True))
            },
            {"confidence": "percent"},
        )

    def encode(self, values: Floats) -> NDArray[Any]:
        """The values to store, of the same shape (n, n_columns)."""
        if self._codes is None:
            return values
        return np.column_stack(
            [self._codes[values[:, 0].astype(int)], np.rint(100 * values[:, 1:])]
        )


def _codes(classes: NDArray[Any]) -> NDArray[Any]:
    """Whole-number classes keep their value. Others are numbered from 1."""
    if classes.dtype.kind in "biuf" and np.isin(classes, np.arange(2**16 - 1)).all():
        return classes.astype(int)
    return np.arange(1, len(classes) + 1)


def _colour(position: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep any number of hues apart.
    hue, value = position * 0.618034 % 1, (0.9, 0.65, 0.8)[position % 3]
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.7, value))
