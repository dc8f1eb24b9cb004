"""The logger for what a run decided or left out. Unless configured, Python prints it to stderr."""

import logging
from collections.abc import Iterable

note = logging.getLogger("skhsi").warning


def listed(names: Iterable[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
