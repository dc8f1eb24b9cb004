"""Whether the spectra of a table or a scene as a whole differ from the training set."""

import numpy as np
from rasterio.windows import Window

from skhsi._apply.matching import Match
from skhsi._apply.predictor import Predictor
from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Floats

_SIZE = 500  # Pixels.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: its multiples spread evenly.


def is_shifted(predictor: Predictor, match: Match, spectra: Floats, name: str, remedy: str) -> bool:
    """Test some spectra at the matched bands, with a note if they are shifted."""
    features = np.tile(match.for_model(spectra), predictor.n_blocks)
    if shifted := predictor.is_shifted(features, match.observed(spectra)):
        note(
            f"As a batch, the spectra of {name} are shifted from the training set. They differ "
            "from it as a whole, as those of another instrument, site or season do. The "
            f"predictions may share an error that their stated uncertainty leaves out. {remedy}"
        )
    return shifted


class PixelBatch:
    """An even sample of the pixels that a run maps, the same whatever its windows."""

    def __init__(self, width: int, n_bands: int) -> None:
        self._width, self._ranks = width, np.empty(0, np.uint64)
        self.spectra = np.empty((0, n_bands))

    def add(self, window: Window, wanted: Bools, cube: Floats) -> None:
        rows, columns = np.nonzero(wanted)
        numbers = (rows + window.row_off) * self._width + columns + window.col_off
        ranks = numbers.astype(np.uint64) * _SCATTER
        new = ranks < self._ranks[-1] if len(self._ranks) == _SIZE else slice(None)
        ranks = np.concatenate([self._ranks, ranks[new]])
        first = np.argsort(ranks)[:_SIZE]
        self._ranks = ranks[first]
        self.spectra = np.concatenate([self.spectra, cube[rows[new], columns[new]]])[first]
