"""What a run tells its user: notes, and the progress of a slow fit.

A note is a message at the level WARNING on the logger "skhsi".
"""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from time import monotonic
from typing import Any, ParamSpec, Self, TypeVar

_LOGGER = logging.getLogger("skhsi")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Any)

note = _LOGGER.warning

_N_EXAMPLES = 3


@contextmanager
def watching(watch: Callable[[logging.LogRecord], Any]) -> Iterator[None]:
    """Within the block, call ``watch`` with each note before the note is printed."""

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
    """Yield a list that collects the text of each note given within the block."""
    notes: list[str] = []
    with watching(lambda record: notes.append(record.getMessage())):
        yield notes


@contextmanager
def notes_summarised(names: Sequence[str]) -> Iterator[None]:
    """Hold back the notes of a run over many files, and then give each kind of note once.

    ``names`` are the names of the files. Notes are of one kind if they differ only in their numbers
    and in the file that they name. The first is given in full, followed by the other files' names.
    """
    by_length = sorted(names, key=len, reverse=True)
    any_name = re.compile("|".join(map(re.escape, by_length)))
    kinds: dict[str, list[str]] = {}

    def hold(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        kinds.setdefault(re.sub(r"\d[\d.,]*", "#", any_name.sub("", message)), []).append(message)
        return False

    _LOGGER.filters.insert(0, hold)  # First, so that no watcher sees a note twice.
    try:
        yield
    finally:
        _LOGGER.removeFilter(hold)
        for messages in kinds.values():
            first, *others = dict.fromkeys(messages)
            files = dict.fromkeys(match[0] for text in others if (match := any_name.search(text)))
            if len(files) < len(others):  # Some share a file or name none, so give them all.
                for message in (first, *others):
                    note(message)
            else:
                note(f"{first} Likewise for {listed(files, _N_EXAMPLES)}." if files else first)


def with_notes(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function that returns a dataclass, to fill its ``notes`` with the call's notes."""

    @wraps(function)
    def noted(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with kept_notes() as notes:
            result = function(*args, **kwargs)
        return replace(result, notes=tuple(notes))

    return noted


def listed(names: Iterable[str], most: int = 10) -> str:
    """The names or, if there are more than ``most``, three of them and how many more there are."""
    names = list(names)
    if len(names) <= most:
        return ", ".join(names)
    shown = names[: min(most, _N_EXAMPLES)]
    return f"{', '.join(shown)} and {len(names) - len(shown):,} more"


def how_many(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun in the singular or plural, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


_PATIENCE = 3.0  # The seconds after which a fit counts as slow, and starts to show its progress.


class Progress:
    """Reports the steps of a fit.

    If ``verbose``, it prints every message. Otherwise, once the fit has run for a few seconds, it
    shows the latest message on one line of a terminal. Leaving its context clears that line.
    """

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
