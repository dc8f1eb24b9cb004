"""What a run tells its user: notes, and the progress of a slow fit."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from time import monotonic
from typing import Any, ParamSpec, Self, TypeVar

_LOGGER = logging.getLogger("skhsi")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Any)

note = _LOGGER.warning


@contextmanager
def watching(watch: Callable[[logging.LogRecord], Any]) -> Iterator[None]:
    """Show each note to ``watch`` before it is printed."""

    def passes(record: logging.LogRecord) -> bool:
        watch(record)
        return True

    _LOGGER.addFilter(passes)
    try:
        yield
    finally:
        _LOGGER.removeFilter(passes)


@contextmanager
def kept_notes() -> Iterator[list[str]]:
    """A list that grows by each note."""
    notes: list[str] = []
    with watching(lambda record: notes.append(record.getMessage())):
        yield notes


def with_notes(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Put the notes of a call in ``notes`` of the dataclass that it returns."""

    @wraps(function)
    def noted(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with kept_notes() as notes:
            result = function(*args, **kwargs)
        return replace(result, notes=tuple(notes))

    return noted


def listed(names: Iterable[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def how_many(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


_PATIENCE = 3.0  # Seconds.


class Progress:
    """Prints every message if ``verbose``. If not, a slow fit shows the latest on a terminal."""

    def __init__(self, verbose: bool) -> None:
        self._verbose, self._start, self._shown = verbose, monotonic(), 0

    def __call__(self, message: str) -> None:
        if self._verbose:
            print(message, flush=True)
        elif monotonic() - self._start > _PATIENCE and sys.stderr and sys.stderr.isatty():
            self._show(message)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._shown:
            self._show("")

    def _show(self, message: str) -> None:
        print(f"\r{message:{self._shown}}\r", end="", file=sys.stderr, flush=True)
        self._shown = len(message)
