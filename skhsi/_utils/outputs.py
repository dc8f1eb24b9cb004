"""Write a file so that it appears whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs by any name or link."""
    path = Path(path)
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"The folder of the output {path} does not exist.")
    if not path.exists():
        return
    if not path.is_file():
        raise ValueError(f"The output {path} is a folder or a device, not a file.")
    for source in inputs:
        if os.path.exists(source) and path.samefile(source):
            raise ValueError(
                f"Writing {path} would replace the input {source}. Name another output."
            )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden file beside ``path``, which takes its place if the block ends well."""
    check_output(path)
    final = Path(path).resolve()
    partial = final.with_name(f".{final.name[:80]}.{secrets.token_hex(4)}.part")
    try:
        try:
            partial.touch(exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
