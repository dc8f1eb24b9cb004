"""Text as people mean it."""

import unicodedata
from typing import Any

#: UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"


def plain(text: Any) -> str:
    """Text without the differences that nobody means: case, outer space, Unicode form."""
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()
