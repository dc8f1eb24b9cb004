"""Learning from hyperspectral data with many bands and few labels."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from skhsi._bands.selector import BandGroupSelector
from skhsi._bands.transformer import BandGroupTransformer
from skhsi._gp.regressor import MultitaskGPRegressor
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._persistence import load, save
from skhsi._spectral.detector import SpectralNoveltyDetector
from skhsi._spectral.suspects import Suspect, SuspectWarning
from skhsi._spectral_model import SpectralModel
from skhsi._utils.extras import needing

if TYPE_CHECKING:
    from skhsi._apply.cube import predict_cube
    from skhsi._apply.image import predict_image, predict_images
    from skhsi._apply.objects import predict_plots
    from skhsi._apply.table import predict_table

__all__ = [
    "BandGroupSelector",
    "BandGroupTransformer",
    "LpMKLClassifier",
    "MultitaskGPRegressor",
    "SpectralModel",
    "SpectralNoveltyDetector",
    "Suspect",
    "SuspectWarning",
    "load",
    "predict_cube",
    "predict_image",
    "predict_images",
    "predict_plots",
    "predict_table",
    "save",
]
__version__ = version("skhsi")

# These load their module and its extra on first use.
_LAZY = {
    "predict_cube": ("skhsi._apply.cube", "dask"),
    "predict_image": ("skhsi._apply.image", "files"),
    "predict_images": ("skhsi._apply.image", "files"),
    "predict_plots": ("skhsi._apply.objects", "files"),
    "predict_table": ("skhsi._apply.table", "files"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'skhsi' has no attribute {name!r}")
    module, extra = _LAZY[name]
    try:
        with needing(extra):
            return getattr(import_module(module), name)
    except ImportError as error:
        advice = str(error)

    # Fail on the call, so that help(skhsi) and "import *" work without the extra.
    def missing(*args: Any, **options: Any) -> None:
        raise ImportError(advice)

    return missing


def __dir__() -> list[str]:
    return sorted([*globals(), *_LAZY])
