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
    has_covariates : bool
        Whether the covariates that the model takes come with the spectra.
    """

    name: str
    bands: Bands
    sample: Floats
    stored_scale: float = 1.0
    has_covariates: bool = False

    @classmethod
    def of(cls, data: Scene | SpectralTable) -> "Source":
        if isinstance(data, Scene):
            return cls(str(data.path), data.bands, data.sample, data.encoding.stored_scale)
        return cls(str(data.path), data.bands, data.sample, has_covariates=True)

    @property
    def usable(self) -> Bands:
        """The bands, less the blank ones."""
        return without_blank_bands(self.bands, self.sample)
