"""Write and read the archive."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from math import prod
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from skhsi._persistence.check import make_check, reproduces_answers
from skhsi._persistence.codec import Decoder, Encoder
from skhsi._utils.outputs import PathLike, check_replaceable, replacing
from skhsi._utils.threads import own_threads

FORMAT_VERSION = 3
_FORMAT = "skhsi model"
_MANIFEST = "model.json"
#: The most that a model file may hold once unpacked.
MAX_MODEL_BYTES = 4 * 2**30


@own_threads()
def save(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Save an estimator or a pipeline to a file that :func:`load` reads without running any code.

    Of a fitted search, its ``best_estimator_`` is saved. A model that could not be loaded again
    is refused, and an earlier file at ``path`` stays until the new one is complete. An existing
    file that is not a model file is replaced only with ``overwrite=True``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.linear_model import Ridge
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.skhsi")
    ...     save(Ridge(alpha=0).fit([[0], [1]], [1, 3]), path)
    ...     load(path).predict([[2]]).round(6)
    array([5.])
    """
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "get_params"):
        raise TypeError(f"save takes an estimator, then a path; got {type(model).__name__} first.")
    check_replaceable(path, is_model_file, overwrite)
    encoder = Encoder()
    encoded = encoder.encode(model, "model")
    check = make_check(model, encoder.parts)
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "versions": _versions(),
        "model": encoded,
        "check": encoder.encode(check, "check"),
    }
    arrays = {str(number): array for number, array in enumerate(encoder.arrays)}
    arrays |= {f"spectra{width}": rows for width, rows in encoder.spectra().items()}
    with replacing(path) as partial:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest), zipfile.ZIP_DEFLATED)
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)
        try:
            load(partial)
        except ValueError as error:
            reason = str(error).replace(str(partial), "the file")
            raise ValueError(f"The model was not saved, as it would not load: {reason}") from None


@own_threads()
def load(path: PathLike) -> Any:
    """Load a model that :func:`save` or ``skhsi fit`` wrote.

    Only classes on a fixed list are built, from plain arrays and JSON. The model then has to
    reproduce the predictions that the file stores for a few simulated spectra. So an upgrade of
    skhsi or scikit-learn cannot change a model's predictions unnoticed.
    """
    with _opened(path) as (archive, manifest):
        decoder = Decoder(lambda name: _read_array(archive, name), manifest["format_version"])
        model, check = decoder.model(manifest["model"]), decoder.decode(manifest["check"])
        if check is not None and not reproduces_answers(model, *check):
            then, now = (
                ", ".join(f"{name} {number}" for name, number in versions.items())
                for versions in (manifest["versions"], _versions())
            )
            raise ValueError(
                f"it does not repeat its stored predictions. It was saved with {then}, and this "
                f"is {now}. Fit it again, or load it with those versions."
            )
    return model


def is_model_file(path: PathLike) -> bool:
    """Whether a file is a model file in a format that this version of skhsi can read."""
    try:
        return bool(read_manifest(path))
    except ValueError:
        return False


def read_manifest(path: PathLike) -> dict[str, Any]:
    """The file's format version, and the versions of the libraries that wrote it."""
    with _opened(path) as (_, manifest):
        return {key: manifest[key] for key in ("format_version", "versions")}


@contextmanager
def _opened(path: PathLike) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """The open archive and its manifest.

    An error in reading them, also within the caller's block, becomes a ValueError that names the
    file. So the messages raised in this package continue the words "<path> cannot be loaded:".
    """
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a skhsi model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive, _checked_manifest(archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
            raise ValueError(f"{path} is cut off or damaged. Copy or save it again.") from None
        except ValueError as error:
            raise ValueError(f"{path} cannot be loaded: {error}") from None
        except (LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}.") from None


def _checked_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
        raise ValueError(f"it unpacks to over {MAX_MODEL_BYTES / 2**30:g} GB, the limit.")
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else {}
    if manifest.get("format") != _FORMAT:
        raise ValueError("it is not a skhsi model file.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"a newer skhsi wrote it, in format version {manifest['format_version']}, and this "
            f"one reads up to version {FORMAT_VERSION}. Upgrade skhsi."
        )
    return manifest


def _read_array(archive: zipfile.ZipFile, name: int | str) -> NDArray[Any]:
    """Read one array. A header that claims more data than the archive holds counts as damage."""
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if prod(shape) * dtype.itemsize > info.file_size:
            raise zipfile.BadZipFile
    with archive.open(info) as member:
        return npy.read_array(member, allow_pickle=False)


def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("skhsi", "scikit-learn", "numpy")}
