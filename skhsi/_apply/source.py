"""What a table, an image and a cube have in common before any model sees them."""

from typing import NamedTuple

from skhsi._utils.typing import Floats
from skhsi.io import Bands, Scene, SpectralTable
from skhsi.io._values import without_blank_bands


class Source(NamedTuple):
    """Spectra to predict from.

    Attributes
    ----------
    name : str
    bands : Bands
        As declared.
    sample : ndarray of shape (n, len(bands))
        Some of the spectra that hold data.
    stored_scale : float
        What the values of the file were divided by in reading them.
    """

    name: str
    bands: Bands
    sample: Floats
    stored_scale: float = 1.0

    @classmethod
    def of(cls, data: Scene | SpectralTable) -> "Source":
        stored_scale = data.encoding.stored_scale if isinstance(data, Scene) else 1.0
        return cls(str(data.path), data.bands, data.sample, stored_scale)

    @property
    def usable(self) -> Bands:
        """The bands, less the blank ones."""
        return without_blank_bands(self.bands, self.sample)
