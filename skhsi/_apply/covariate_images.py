"""Images of another sensor, such as lidar heights, as covariates of a scene's pixels."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from rasterio.windows import Window

from skhsi._utils.log import listed, note
from skhsi._utils.text import spelled_as
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Layer
from skhsi.io._rasters.formats import tiles_in_folder
from skhsi.io._rasters.mosaic import Piece, Tiles, overlay
from skhsi.io._rasters.raster import Grid, overlap

_open_layer = partial(Layer, one_band=False)


class _Image(NamedTuple):
    """One file, or the tiles in one folder. ``names`` has the covariate's name for each band."""

    path: Path
    names: list[str]
    tiles: Tiles

    def tiles_on(self, grid: Grid) -> list[str]:
        """The tiles that overlap a grid. A tile is always included if either has no position."""
        return [
            path
            for path, own in zip(self.tiles.names, self.tiles.grids, strict=True)
            if not (own.is_placed and grid.is_placed) or overlap(grid, own)
        ]


@dataclass(frozen=True)
class CovariateImages:
    """Each band of each image is a covariate, which is named after the file or the folder.

    Files are open only within :meth:`on`.
    """

    images: list[_Image]

    @classmethod
    def of(cls, given: Any) -> Self:
        """Take None, a path, a list of paths or of (name, path), or a dict of paths by name."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Mapping):
            given = list(given.items())
        elif not isinstance(given, list | tuple):
            given = [] if given is None else [given]
        pairs = (item if isinstance(item, tuple) else (None, item) for item in given)
        found = cls([_image(name, Path(path)) for name, path in pairs])
        if len(set(found.names)) < len(found.names):
            raise ValueError(f"Two of the covariates {listed(found.names)} have the same name.")
        return found

    @property
    def names(self) -> list[str]:
        return [name for image in self.images for name in image.names]

    @property
    def files(self) -> list[Path]:
        return [file for image in self.images for file in image.tiles.files]

    def named_as(self, expected: Mapping[str, Any]) -> Self:
        """Match the images to a model's covariates, and give them the model's names.

        ``expected`` maps the name of each covariate to its categories, or to None for a number. If
        a single image has an unknown name, it is taken for the covariates that remain.
        """
        if not self.images:
            return self
        if not expected:
            raise ValueError("This model takes only spectra, so `covariates` does not apply.")
        if categorical := [name for name, levels in expected.items() if levels is not None]:
            raise ValueError(
                f"The model takes {listed(categorical)} as categories, which only a table can "
                "supply, and not an image."
            )
        images = [
            image._replace(names=[spelled_as(name, expected) for name in image.names])
            for image in self.images
        ]
        known = [image for image in images if set(image.names) <= set(expected)]
        unknown = [image for image in images if not set(image.names) <= set(expected)]
        lacking = [name for name in expected if not any(name in image.names for image in known)]
        if not unknown and not lacking:
            return replace(self, images=known)
        if len(unknown) != 1 or len(unknown[0].names) != len(lacking):
            raise ValueError(
                f"The model takes {listed(expected)}, but `covariates` gives {listed(self.names)}. "
                "Give an image for each, under the model's name for it."
            )
        note(f"{unknown[0].path} is taken as the model's {listed(lacking)}.")
        return replace(self, images=[*known, unknown[0]._replace(names=lacking)])

    def missing_from(self, grid: Grid) -> list[str]:
        """The paths of the images that lie wholly outside a grid."""
        return [str(image.path) for image in self.images if not image.tiles_on(grid)]

    @contextmanager
    def on(self, grid: Grid, name: str) -> Iterator[Callable[[Window], Floats]]:
        """Yield a function that reads the covariates in a window of the scene called ``name``.

        Its result has the shape (height, width, n_covariates), with NaN for no data.
        """
        with ExitStack() as stack:
            layers = [
                [stack.enter_context(_open_layer(tile)).on(grid, name) for tile in tiles]
                for tiles in (image.tiles_on(grid) for image in self.images)
            ]

            def read(window: Window) -> Floats:
                size = (window.height, window.width)
                planes = [
                    overlay((*size, len(image.names)), _pieces(tiles, grid, window))
                    for image, tiles in zip(self.images, layers, strict=True)
                ]
                return np.dstack([np.empty((*size, 0)), *planes])

            yield read


def _pieces(tiles: list[Layer], grid: Grid, window: Window) -> Iterator[Piece]:
    """The tiles' means over the pixels in a window. A tile has data where all its bands have."""
    for tile in tiles:
        if len(tiles) == 1 or overlap(grid.part(window), tile.grid):
            means = np.dstack([tile.mean(window, band)[0] for band in range(tile.count)])
            yield Piece(np.s_[:], means, partial(_are_complete, means))


def _are_complete(values: Floats, pixels: Bools) -> Bools:
    return np.asarray(~np.isnan(values[pixels]).any(axis=1))


def _image(name: str | None, path: Path) -> _Image:
    if not path.exists():
        raise ValueError(f"A scene's covariates must be images, but there is no file {path}.")
    paths = tiles_in_folder(path) if path.is_dir() else [path]
    if not paths:
        raise ValueError(f"The folder {path} holds no image.")
    with _CovariateTiles(paths, _open_layer) as tiles:
        n_bands = tiles.n_bands
    name = name or (path.resolve().name if path.is_dir() else path.stem)
    names = [name] if n_bands == 1 else [f"{name}_{band + 1}" for band in range(n_bands)]
    return _Image(path, names, tiles)


class _CovariateTiles(Tiles):
    """Tiles that must all have the same number of bands."""

    def _inspect(self, tile: int) -> None:
        if tile == 0:
            self.n_bands = self[tile].count
        elif self[tile].count != self.n_bands:
            raise ValueError(
                f"{self.names[0]} and {self.names[tile]} differ in their number of bands, so they "
                "cannot be tiles of one image."
            )
