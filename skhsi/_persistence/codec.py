"""Turn objects into JSON and plain arrays, and back.

Every value becomes a JSON scalar, or a dict whose first key names its kind, as in
``{"tuple": [1, 2]}``. An object or array also gets an ``"id"``. If it occurs again, it is stored as
``{"same": id}``, so that the parts of a model that shared it still do after loading.
"""

from collections import UserList
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skhsi._persistence import foreign, format1, format2
from skhsi._persistence.layouts import LAYOUTS, NAMES
from skhsi._persistence.values import Spectra
from skhsi._utils.typing import Floats

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}
_OURS = "skhsi."


class Encoder:
    """Turns a model into JSON, and gathers its arrays."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._seen: dict[int, tuple[Any, int]] = {}  # So that an object is stored once.
        # For each number of columns, a map from a spectrum's bytes to its row in the stored table.
        self._spectra: dict[int, dict[bytes, int]] = {}

    @property
    def parts(self) -> list[Any]:
        """Every object and array that has been encoded."""
        return [value for value, _ in self._seen.values()]

    def spectra(self) -> dict[int, Floats]:
        """For each number of columns, the table of all distinct spectra that were encoded."""
        return {
            width: np.frombuffer(b"".join(rows)).reshape(len(rows), width)
            for width, rows in self._spectra.items()
        }

    def encode(self, value: Any, where: str) -> Any:
        """The JSON for a value.

        ``where`` is its path in the model, such as "model.steps[0]", for use in an error message.
        """
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][1]}
        if kind is Spectra:
            return self._rows(value.rows)
        if kind in _SEQUENCES.values():
            return {kind.__name__: [self.encode(v, f"{where}[{i}]") for i, v in enumerate(value)]}
        if isinstance(value, UserList):  # A ColumnTransformer's remainder in scikit-learn 1.6.
            return self.encode(value.data, where)
        if kind is dict:
            return {"dict": [self.encode(item, f"{where}[{item[0]!r}]") for item in value.items()]}
        if kind in (slice, range):
            return {kind.__name__: self.encode([value.start, value.stop, value.step], where)}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value), where)}
        if isinstance(value, np.dtype) or any(value is known for known in foreign.TYPES):
            return {"dtype" if isinstance(value, np.dtype) else "type": np.dtype(value).str}
        if kind is sparse.csr_array:
            parts = (value.data, value.indices, value.indptr, value.shape)
            return {"sparse": self.encode(parts, where)}
        if kind is np.random.RandomState:
            return {"random": self.encode(value.get_state(), where)}
        if kind.__module__.startswith("pandas") and np.ndim(value) == 1:
            return self.encode(np.asarray(value), where)  # Wavelengths in an Index or a Series.
        if name := foreign.function_name(value):
            return {"function": name}
        number = len(self._seen)
        self._seen[id(value)] = value, number
        if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value):
            return self._array(value, where) | {"id": number}
        return self._object(value, where) | {"id": number}

    def _array(self, array: NDArray[Any], where: str) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": self.encode(array.ravel().tolist(), where), "shape": array.shape}
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}

    def _rows(self, spectra: Floats) -> dict[str, Any]:
        """Add spectra to the shared table of their width, and encode their positions in it."""
        table = self._spectra.setdefault(spectra.shape[1], {})
        rows = [table.setdefault(row.tobytes(), len(table)) for row in spectra]
        return {"spectra": spectra.shape[1], "rows": rows}

    def _object(self, value: Any, where: str) -> dict[str, Any]:
        if type(value) in NAMES:
            name, state = _OURS + NAMES[type(value)], LAYOUTS[NAMES[type(value)]].write(value)
        elif name := foreign.name_of(type(value)) or "":
            state = foreign.attributes_of(value)
        else:
            what = getattr(value, "__qualname__", type(value).__qualname__)
            raise ValueError(
                f"{what} (at {where}) cannot be saved: a model file holds only the estimators and "
                "steps that skhsi can load without running code. The manual's page on model files "
                "lists them. Store any other model with joblib.dump, and keep your own classes in "
                "a module that can be imported when it is loaded."
            )
        return {
            "object": name,
            "state": {k: self.encode(v, f"{where}.{k}") for k, v in state.items()},
        }


class Decoder:
    """Builds a model from its JSON, with ``array`` to fetch each array by its name."""

    def __init__(self, array: Callable[[Any], NDArray[Any]], format_version: int) -> None:
        self._fetch, self._version = array, format_version
        self._seen: dict[int, Any] = {}
        self._spectra = cache(lambda width: array(f"spectra{width}"))
        self._rows = cache(lambda width, rows: self._spectra(width)[list(rows)])
        self._migration = format2.Migration()

    def model(self, node: Any) -> Any:
        """The model of a file, migrated to the current format."""
        model = self.decode(node)
        self._migration.finish(model)
        return model

    def decode(self, node: Any) -> Any:
        """The value that a piece of JSON stands for."""
        if not isinstance(node, dict):
            return node
        value = self._build(node)
        if "id" in node:
            self._seen[node["id"]] = value
        return value

    def _build(self, node: dict[str, Any]) -> Any:
        kind, content = next(iter(node.items()))
        match kind:
            case "same":
                return self._seen[content]
            case "list" | "tuple" | "set":
                return _SEQUENCES[kind](map(self.decode, content))
            case "dict":
                return dict(map(self.decode, content))
            case "slice" | "range":
                return (slice if kind == "slice" else range)(*self.decode(content))
            case "scalar":
                return self.decode(content)[()]
            case "dtype" | "type":
                return np.dtype(content) if kind == "dtype" else np.dtype(content).type
            case "sparse":
                *parts, shape = self.decode(content)
                matrix = sparse.csr_array(tuple(parts), shape=shape)
                matrix.check_format(full_check=True)
                return matrix
            case "random":
                generator = np.random.RandomState()
                generator.set_state(self.decode(content))
                return generator
            case "function":
                return foreign.function_named(content)
            case "array":
                return self._fetch(content)
            case "spectra":
                return self._rows(content, tuple(node["rows"]))
            case "objects":
                return np.fromiter(self.decode(content), dtype=object).reshape(node["shape"])
            case "object":
                state = {key: self.decode(item) for key, item in node["state"].items()}
                return self._instance(content, state)
        raise ValueError(f"it holds an unknown kind of value, {kind!r}.")

    def _instance(self, name: str, state: dict[str, Any]) -> Any:
        """Build an object of skhsi by its layout or a migration, or else a foreign object."""
        own = name.removeprefix(_OURS)
        if name != own and self._version == 1:
            return format1.migrated(own, state, self._migration)
        if name != own and own in LAYOUTS:
            is_current = self._version > 2
            return LAYOUTS[own].read(state) if is_current else self._migration.built(own, state)
        return foreign.from_attributes(name, state)
