"""Read back a band of one of our maps, small enough to look at."""

import os
from typing import Any

import numpy as np
import rasterio

from skhsi.io._rasters.raster import gdal


def read_preview(
    path: str | os.PathLike, band: str | None, longest_side: int
) -> tuple[Any, str, dict[int, tuple[str, Any]], Any]:
    """The masked values, the band's name, each class's name and colour, and the transform."""
    with gdal(aux_xml=True), rasterio.open(path) as dataset:
        names = dataset.descriptions
        if band is not None and band not in names:
            raise ValueError(f"{path} has no band {band!r}; it has {', '.join(map(str, names))}.")
        index = 1 if band is None else names.index(band) + 1
        step = max(1, max(dataset.shape) / longest_side)
        height, width = (max(1, round(size / step)) for size in dataset.shape)
        values = dataset.read(index, out_shape=(height, width), masked=True)
        labels = {
            int(key.removeprefix("CLASS_")): name
            for key, name in dataset.tags(index).items()
            if key.startswith("CLASS_")
        }
        colours = dataset.colormap(index) if labels else {}
        classes = {code: (labels[code], np.divide(colours[code], 255)) for code in sorted(labels)}
        coarser = rasterio.Affine.scale(dataset.width / width, dataset.height / height)
        transform = None if dataset.transform.is_identity else dataset.transform @ coarser
    return values, names[index - 1] or "", classes, transform
