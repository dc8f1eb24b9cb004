"""What the readers of HDF5 products have in common. NetCDF-4 is HDF5 too."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from skhsi.io._rasters.raster import MAX_BLOCK_BYTES, Grid, check_size

_CACHE_BYTES = 2**27
_SIDE = 128  # The chunks under a square of this many pixels fit in the cache.


class Hdf5Raster:
    """A product whose spectra are a data set of shape (rows, columns, bands)."""

    grid: Grid
    metadata: dict[str, Any]

    def __init__(self, path: Path, cube: h5py.Dataset) -> None:
        if cube.ndim != 3 or cube.dtype.kind not in "iuf":
            raise ValueError(f"{path}: {cube.name} is not an array of rows, columns and bands.")
        check_size(path, *cube.shape)
        chunk = cube.chunks or (1, 1, 1)
        if np.prod(chunk) * cube.dtype.itemsize > MAX_BLOCK_BYTES:
            raise ValueError(
                f"{path} is stored in chunks of over 512 MB, the limit. Rewrite it in smaller "
                "ones, as h5repack does."
            )
        self._path, self._cube, self._file = path, cube, cube.file
        self.files, self.count = [path], cube.shape[2]
        self.block = (_SIDE + -_SIDE % chunk[0], _SIDE + -_SIDE % chunk[1])
        self.class_names: dict[int, str] = {}
        self.class_colours: dict[int, tuple[int, ...]] = {}

    def close(self) -> None:
        self._file.close()

    def _member(self, holder: Any, name: str) -> list[str]:
        """A data set or an attribute that the product must have, as text."""
        if name not in holder:
            raise ValueError(f"{self._path} has no '{name}', which this product must have.")
        return as_text(holder[name])


def as_text(values: Any) -> list[str]:
    """The items of a data set or an attribute. Writers store one value as a list or as itself."""
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in np.ravel(values)
    ]


def open_hdf5(path: Path) -> h5py.File:
    """With a bounded cache of unpacked chunks."""
    with reading(path):
        return h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=100_003)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever h5py raises on damage."""
    try:
        yield
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is cut off or damaged, or is being written: {error}.") from None
