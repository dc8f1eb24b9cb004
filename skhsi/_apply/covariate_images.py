"""Images of another sensor, such as lidar heights, as covariates of a scene's pixels."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from rasterio.windows import Window

from skhsi._utils.log import listed, note
from skhsi._utils.text import spelled_as
from skhsi._utils.typing import Floats
from skhsi.io import Layer
from skhsi.io._rasters.raster import Grid, overlap

_IMAGE_ENDINGS = (".tif", ".tiff", ".hdr", ".vrt")


class _Image(NamedTuple):
    """One file, or the tiles in a folder, with a name for each band."""

    path: Path
    names: list[str]
    tiles: dict[Path, Grid]
    files: list[Path]


@dataclass(frozen=True)
class CovariateImages:
    """Each band is a covariate, named after its file or folder. No file is kept open."""

    images: list[_Image]

    @classmethod
    def of(cls, given: Any) -> Self:
        """From None, a path, a list of paths or of (name, path), or a dict of paths by name."""
        if isinstance(given, cls):
            return given
        if isinstance(given, Mapping):
            given = list(given.items())
        elif not isinstance(given, list | tuple):
            given = [] if given is None else [given]
        pairs = (item if isinstance(item, tuple) else (None, item) for item in given)
        found = cls([_image(name, Path(path)) for name, path in pairs])
        if len(set(found.names)) < len(found.names):
            raise ValueError(f"Two of the covariates {listed(found.names)} have one name.")
        return found

    @property
    def names(self) -> list[str]:
        return [name for image in self.images for name in image.names]

    @property
    def files(self) -> list[Path]:
        return [file for image in self.images for file in image.files]

    def named_as(self, taken: Mapping[str, Any]) -> Self:
        """Under the names of a model's covariates. One image may have another name than in it."""
        if not self.images:
            return self
        if not taken:
            raise ValueError("This model takes only spectra, so `covariates` does not apply.")
        if categories := [name for name, levels in taken.items() if levels is not None]:
            raise ValueError(f"The model takes {listed(categories)} as categories, from a table.")
        images = [
            image._replace(names=[spelled_as(name, taken) for name in image.names])
            for image in self.images
        ]
        known = [image for image in images if set(image.names) <= set(taken)]
        others = [image for image in images if not set(image.names) <= set(taken)]
        lacking = [name for name in taken if not any(name in image.names for image in known)]
        if [len(image.names) for image in others] != ([len(lacking)] if lacking else []):
            raise ValueError(
                f"The model takes {listed(taken)}, but `covariates` gives {listed(self.names)}. "
                "Give an image for each, under the model's name for it."
            )
        for image in others:
            note(f"{image.path} is taken as the model's {listed(lacking)}.")
        return replace(self, images=known + [image._replace(names=lacking) for image in others])

    def missing_from(self, grid: Grid) -> list[str]:
        """The images that lie outside a grid."""
        return [str(image.path) for image in self.images if not _tiles_on(image, grid)]

    @contextmanager
    def on(self, grid: Grid, name: str) -> Iterator[Callable[[Window], Floats]]:
        """A reader of a scene's windows. It gives (height, width, n), with NaN for no data."""
        with ExitStack() as stack:
            layers = [
                [stack.enter_context(Layer(tile, one_band=False)).on(grid, name) for tile in tiles]
                for tiles in (_tiles_on(image, grid) for image in self.images)
            ]
            bands = [
                (tiles, band)
                for image, tiles in zip(self.images, layers, strict=True)
                for band in range(len(image.names))
            ]

            def read(window: Window) -> Floats:
                values = np.full((window.height, window.width, len(bands)), np.nan)
                for position, (tiles, band) in enumerate(bands):
                    part, plane = grid.part(window), values[:, :, position]
                    for tile in tiles:
                        if len(tiles) == 1 or overlap(part, tile.grid):
                            np.copyto(plane, tile.mean(window, band)[0], where=np.isnan(plane))
                return values

            yield read


def _image(name: str | None, path: Path) -> _Image:
    if not path.exists():
        raise ValueError(f"The covariates of an image are images, and there is no file {path}.")
    paths = [path]
    if path.is_dir():
        paths = [own for own in sorted(path.glob("[!.]*")) if own.suffix.lower() in _IMAGE_ENDINGS]
    tiles, files, counts = {}, [], set()
    for own in paths:
        with Layer(own, one_band=False) as layer:
            if len(paths) > 1 and not layer.grid.is_placed:
                raise ValueError(f"{own} has no CRS and position, so it cannot be a tile.")
            tiles[own] = layer.grid
            files += layer.files
            counts.add(layer.count)
    if len(counts) != 1:
        raise ValueError(f"{path} holds {'images of unlike bands' if counts else 'no image'}.")
    name, count = name or (path.resolve().name if path.is_dir() else path.stem), counts.pop()
    names = [name] if count == 1 else [f"{name}_{band + 1}" for band in range(count)]
    return _Image(path, names, tiles, files)


def _tiles_on(image: _Image, grid: Grid) -> list[Path]:
    """One without a position is kept, for its layer to judge."""
    return [
        path
        for path, own in image.tiles.items()
        if not (own.is_placed and grid.is_placed) or overlap(grid, own)
    ]
