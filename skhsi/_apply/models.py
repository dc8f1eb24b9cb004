"""Take a model as an object or as a file."""

import hashlib
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from skhsi._apply.predictor import Predictor
from skhsi._persistence import load
from skhsi.io._bands import positive_scale


class Loaded(NamedTuple):
    """A model with any file that it came from, so that many scenes share one reading of it."""

    model: Any
    files: tuple[Path, ...]

    @classmethod
    def of(cls, model: Any) -> "Loaded":
        if isinstance(model, str | os.PathLike):
            return cls(load(model), (Path(model),))
        return model if isinstance(model, cls) else cls(model, ())


def predictor_for(
    model: Any, spatial: Any, target_names: Sequence[str] | None, model_scale: float | None
) -> tuple[Predictor, list[Path]]:
    """The model's predictor, and the file that it came from, which no output may replace."""
    model, files = Loaded.of(model)
    predictor = Predictor(model, spatial, target_names)
    if model_scale is not None:
        predictor.reflectance_scale = positive_scale(model_scale, "model_scale")
    return predictor, list(files)


def model_tags(predictor: Predictor, files: list[Path]) -> dict[str, str]:
    """What a map records of the model and the program that made it."""
    tags = {
        "TIFFTAG_SOFTWARE": f"skhsi {version('skhsi')}",
        "SKHSI_VERSION": version("skhsi"),
        "SKHSI_MODEL": predictor.description,
    }
    for path in files:
        tags |= {"SKHSI_MODEL_FILE": path.name, "SKHSI_MODEL_SHA256": checksum(path)}
    return tags


def checksum(path: Path) -> str:
    """A file's SHA-256, which tells a model from a later one of the same name."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
