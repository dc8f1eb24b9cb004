"""Write files atomically, and refuse to replace an input or a file that skhsi did not write."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
_TRIAL_BYTES = 4096  # One block of most disks. Writing it shows that the disk is not full.


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs by any name or link."""
    path = Path(path)
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"The folder of the output {path} does not exist.")
    if path.exists():
        if not path.is_file():
            raise ValueError(f"The output {path} is a folder or a device, not a file.")
        check_not_input(path, inputs)
        # The system would replace a write-protected file, since a rename needs only permission for
        # the folder. The mode is checked too, because os.access is always true for root.
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise PermissionError(f"{path} is write-protected. Name another output.")
    with _temporary_file_beside(path) as trial:
        trial.write_bytes(bytes(_TRIAL_BYTES))


def check_not_input(path: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse a path that is one of the inputs by any name or link."""
    for source in inputs:
        if path.exists() and os.path.exists(source) and path.samefile(source):
            raise ValueError(
                f"Writing {path} would replace the input {source}. Name another output."
            )


def check_replaceable(path: PathLike, is_earlier: Callable[[Path], bool], overwrite: bool) -> None:
    """Refuse to replace an existing file, unless it is empty or ``overwrite`` is set.

    A file that ``is_earlier`` recognises as an earlier output of skhsi may always be replaced.
    """
    path = Path(path)
    if not overwrite and path.is_file() and path.stat().st_size and not is_earlier(path):
        raise ValueError(
            f"{path} exists, and is not recognisably an earlier output of skhsi. Name another "
            "output, or replace it with `overwrite=True`."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file to write, which replaces ``path`` if the block raises no error.

    The temporary file lies in the same folder, so that the replacement is atomic.
    """
    check_output(path)
    final = Path(path).resolve()
    with _temporary_file_beside(Path(path)) as partial:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)


@contextmanager
def _temporary_file_beside(path: Path) -> Iterator[Path]:
    """Yield an empty, hidden file in the folder of ``path``, and delete it afterwards.

    An error in writing it is reported under ``path``, which is the name that the user knows.
    """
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
    """The error for an output that could not be written for lack of disk space."""
    return OSError(f"{path} could not be written. Is the disk full?")
