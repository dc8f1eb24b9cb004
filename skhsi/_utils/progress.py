"""How a long fit says what it is doing."""

import sys
from time import monotonic
from typing import Self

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
