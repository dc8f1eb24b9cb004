"""Write a file so that it appears whole or not at all, and in place of nothing but its like."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
_LEAST_ROOM = 4096  # Bytes: one block of most disks.


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs by any name or link."""
    path = Path(path)
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"The folder of the output {path} does not exist.")
    if path.exists():
        if not path.is_file():
            raise ValueError(f"The output {path} is a folder or a device, not a file.")
        check_not_input(path, inputs)
        # Replacing a file asks only for the folder's permission, and root has that of any file.
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise PermissionError(f"{path} is write-protected. Name another output.")
    with _hidden_beside(path) as trial:
        trial.write_bytes(bytes(_LEAST_ROOM))


def check_not_input(path: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse a path that is one of the inputs by any name or link."""
    for source in inputs:
        if path.exists() and os.path.exists(source) and path.samefile(source):
            raise ValueError(
                f"Writing {path} would replace the input {source}. Name another output."
            )


def check_replaceable(path: PathLike, is_earlier: Callable[[Path], bool], overwrite: bool) -> None:
    """Refuse to replace a file that holds anything but an earlier output."""
    path = Path(path)
    if not overwrite and path.is_file() and path.stat().st_size and not is_earlier(path):
        raise ValueError(
            f"{path} exists, and is not recognisably an earlier output of skhsi. Name another "
            "output, or replace it with `overwrite=True`."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden file beside ``path``, which takes its place if the block ends well."""
    check_output(path)
    final = Path(path).resolve()
    with _hidden_beside(Path(path)) as partial:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)


@contextmanager
def _hidden_beside(path: Path) -> Iterator[Path]:
    """An empty file that is gone afterwards. An error in writing it names ``path``."""
    final = path.resolve()
    hidden = final.with_name(f".{final.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        hidden.touch(exist_ok=False)
        try:
            yield hidden
        finally:
            hidden.unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise disk_full(path) from error
        if error.filename == str(hidden):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def disk_full(path: Path) -> OSError:
    """The error for an output that did not fit."""
    return OSError(f"{path} could not be written. Is the disk full?")
