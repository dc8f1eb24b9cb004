"""The logger for what a run decided or left out. Unless configured, Python prints it to stderr."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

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
