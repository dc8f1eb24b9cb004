"""The views and kernels of a classifier that is given none."""

from skhsi._compose.steps import SpectralView
from skhsi._compose.terms import Term
from skhsi.kernels import Matern32
from skhsi.spatial import LocalMeans

# In median distances between training samples.
_WIDTH = 0.7


def default_terms(n_columns: int, spatial: LocalMeans | None) -> list[Term]:
    """Four views of the spectra, and one of each further block of columns from ``spatial``."""
    blocks = ["spectra"] if spatial is None else spatial.block_names
    n_blocks = len(blocks)
    views = {
        "groups": SpectralView(20, "sqeuclidean", n_blocks=n_blocks),
        "shape": SpectralView(25, "spectral_angle", "dropped", "within", n_blocks=n_blocks),
        "whitened": SpectralView(40, "correlation", "apart", "within", n_blocks=n_blocks),
        "discriminant": SpectralView(60, "sqeuclidean", "apart", "discriminant", n_blocks=n_blocks),
    }
    if n_columns // n_blocks <= 3:  # So few values have next to no shape.
        del views["shape"]
    for block, name in enumerate(blocks[1:], start=1):
        views[name] = SpectralView(40, "correlation", "apart", "within", block, n_blocks)
    return [Term(name, view, Matern32(_WIDTH)) for name, view in views.items()]
