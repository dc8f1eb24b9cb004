"""What the states of a model file are made of."""

from typing import Any, NamedTuple, TypeAlias

from skhsi._utils.typing import Floats
from skhsi._views.views import Support, Views

State: TypeAlias = dict[str, Any]


class Spectra(NamedTuple):
    """Rows that other parts of the model may hold too. A file has each spectrum once."""

    rows: Floats


def write_support(support: Support) -> State:
    views = support.views
    state = {"names": views.names, "views": views.transformers, "view_of_term": views.index}
    state["windows"] = [list(window) for window in views.windows]
    if support.spectra is None:
        return state | {"features": support.features}
    return state | {"spectra": Spectra(support.spectra)}


def read_support(state: State) -> Support:
    views = Views(state["names"], state["views"], state["view_of_term"], state.get("windows", ()))
    return (
        Support.of(views, state["spectra"])
        if "spectra" in state
        else Support(views, state["features"])
    )
