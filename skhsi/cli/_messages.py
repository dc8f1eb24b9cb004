"""The library's messages in the command's own words.

The library names an option by its keyword in backticks, as in `bad_bands` or `encoding='cp1252'`.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from skhsi._utils.log import watching

_KEYWORD = re.compile(r"`([a-z_]+)(?:=([^`]+))?`")
_OTHERWISE_NAMED = {
    "`targets`": "--target",
    "`covariates`": "--with",
    "`target_names`": "--target",
    "`classes=True`": "--classes",
    "`classes=False`": "--regression",
}


def with_flags(message: str) -> str:
    """The message, with flags in place of keywords."""

    def flag(match: re.Match[str]) -> str:
        value = (match[2] or "").strip("'").removeprefix("True")
        if value.startswith("["):
            value = re.sub(r"[][ ]", "", value) or "none"
        value = f"'{value}'" if re.search(r"[\s()*;]|^\W$", value) else value
        return _OTHERWISE_NAMED.get(match[0], f"--{match[1].replace('_', '-')} {value}".strip())

    return _KEYWORD.sub(flag, message)


def notes_with_flags() -> AbstractContextManager[None]:
    """Have the logger's notes name flags too."""

    def reword(record: logging.LogRecord) -> None:
        record.msg = with_flags(str(record.msg))

    return watching(reword)


@contextmanager
def about(path: Path | None, option: str, keywords: Sequence[str]) -> Iterator[None]:
    """Have an error about the file of an option name its own flags, such as --traits-sheet."""
    try:
        yield
    except ValueError as error:
        if path is None or not re.search(rf"(^|of ){re.escape(str(path))}\W", str(error)):
            raise
        raise ValueError(re.sub(f"`(?={'|'.join(keywords)})", f"`{option}_", str(error))) from None
