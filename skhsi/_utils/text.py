"""Compare and sort names without regard to case, outer spaces or Unicode form."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

#: UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"


def plain(text: Any) -> str:
    """Normalise text for comparison: Unicode form NFKC, no outer spaces, and no case."""
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()


def spelled_as(name: Any, known: Iterable[str]) -> Any:
    """The known name that equals ``name`` after :func:`plain`. With none or several, ``name``."""
    alike = [own for own in known if plain(own) == plain(name)]
    return alike[0] if len(alike) == 1 else name


def as_list(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def natural_key(text: Any) -> tuple[Any, ...]:
    """A key that sorts numbers as numbers, even within text: plot2 comes before plot10."""
    text = str(text)
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return "", float(text)
    parts = re.split(r"(\d+)", text)  # Text and digits take turns, starting with text.
    return tuple(int(part) if position % 2 else part for position, part in enumerate(parts))
