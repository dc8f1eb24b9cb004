"""What the states of a model file are made of."""

from typing import Any, NamedTuple, TypeAlias

from skhsi._utils.typing import Floats

State: TypeAlias = dict[str, Any]


class Spectra(NamedTuple):
    """Rows that other parts of the model may hold too. A file has each spectrum once."""

    rows: Floats
