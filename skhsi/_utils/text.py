"""Text as people mean it."""

import unicodedata
from collections.abc import Iterable
from typing import Any

#: UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"


def plain(text: Any) -> str:
    """Text without the differences that nobody means: case, outer space, Unicode form."""
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()


def spelled_as(name: Any, known: Iterable[str]) -> Any:
    """The known name that this one means, or else itself."""
    alike = [own for own in known if plain(own) == plain(name)]
    return alike[0] if len(alike) == 1 else name


def as_list(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)
