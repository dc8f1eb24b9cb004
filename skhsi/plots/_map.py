"""One band of a map."""

import os
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from skhsi._utils.extras import needing
from skhsi.plots._display import Display

_MOST_PIXELS_A_SIDE = 2000


@dataclass
class MapDisplay(Display):
    """A trait with a colour bar, or classes with a legend. No-data stays blank.

    Parameters
    ----------
    values : array of shape (height, width)
        Masked or NaN where there is no data.
    name : str
    classes : dict, optional
        For each class value, its name and its matplotlib colour.
    transform : affine.Affine, optional
        From column and row to map coordinates.
    """

    values: Any
    name: str = ""
    classes: dict[int, tuple[str, Any]] = field(default_factory=dict)
    transform: Any = None

    @classmethod
    def from_file(
        cls, path: str | os.PathLike, band: str | None = None, *, ax: Axes | None = None
    ) -> Self:
        """Show a band of a map from :func:`~skhsi.predict_image`: the first, or one by name.

        A large map is thinned to 2,000 pixels a side. This needs the ``files`` extra too.
        """
        with needing("files"):
            from skhsi.io._rasters.maps import read_preview
        return cls(*read_preview(path, band, _MOST_PIXELS_A_SIDE)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        values = np.ma.masked_invalid(self.values)
        if self.classes:
            picture, key = np.zeros((*values.shape, 4)), []
            for value, (name, colour) in self.classes.items():
                picture[(values == value).filled(False)] = to_rgba(colour)
                key.append(Patch(color=colour, label=name))
            image = ax.imshow(picture, interpolation="nearest")
            names = [name for name, _ in self.classes.values()]
            ax.legend(key, names, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
        else:
            # A few wild pixels must not take the whole colour scale.
            low, high = np.percentile(values.compressed(), [1, 99]) if values.count() else (0, 1)
            image = ax.imshow(values, vmin=low, vmax=high, interpolation="nearest")
            ax.figure.colorbar(image, ax=ax, extend="both")
        ax.set_title(self.name)
        if self.transform is not None:
            height, width = values.shape
            to_map = Affine2D(np.reshape(self.transform, (3, 3)))
            image.set(extent=(0, width, height, 0), transform=to_map + ax.transData)
            x, y = to_map.transform([(0, 0), (width, 0), (0, height), (width, height)]).T
            ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
            ax.ticklabel_format(useOffset=False, style="plain")
            ax.locator_params(nbins=4)
