"""The parts that the stored states of several classes have in common."""

from typing import Any, NamedTuple, TypeAlias

from skhsi._utils.typing import Floats
from skhsi._views.views import Support, Views

State: TypeAlias = dict[str, Any]


class Spectra(NamedTuple):
    """Marks an array as spectra, which the encoder stores in one table for the whole file.

    The support and several views may hold the same training spectra. Each is then stored once.
    """

    rows: Floats


def write_support(support: Support) -> State:
    """The state of a support: its views and its spectra, from which loading computes the features.

    A model from format 1 may have no spectra. Its features are then stored instead.
    """
    views = support.views
    state = {"names": views.names, "views": views.transformers, "view_of_term": views.index}
    state["windows"] = [list(window) for window in views.windows]
    if support.spectra is None:
        return state | {"features": support.features}
    return state | {"spectra": Spectra(support.spectra)}


def read_support(state: State) -> Support:
    """The support that :func:`write_support` stored."""
    views = Views(state["names"], state["views"], state["view_of_term"], state.get("windows", ()))
    return (
        Support.of(views, state["spectra"])
        if "spectra" in state
        else Support(views, state["features"])
    )
